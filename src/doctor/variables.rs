//! Fills in the variables of an entry as its host does, and notes those that the host cannot fill in.

use std::collections::BTreeMap;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::{Captures, Regex};

use super::environment::{Environment, read_text};
use super::fault::Fault;
use super::title;
use crate::capture::redact::is_secret_name;
use crate::host_config::{Entry, Host, Scope, json_at};
use crate::report::words::listed;
use crate::rulebook::Rule;
use crate::syntax::pattern::compile;
use crate::syntax::text::quote;

/// The references of every host, so that one in another host's syntax is noticed.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\$\{([^{}]*)\}|\$([A-Za-z_][A-Za-z0-9_]*)|\{((?:env|file):[^{}]+)\}"));
const EDITOR_NAMES: [&str; 7] =
    ["workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "userHome", "cwd", "pathSeparator", "/"];
const EXTENSION_NAMES: [&str; 4] = ["extensionPath", "workspacePath", "pathSeparator", "/"];

/// Where in the entry a text stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Field<'a> {
    /// A command, a folder, a file or a URL, without which nothing can be started.
    Location,
    Argument,
    /// The value of the variable of this name.
    Variable(&'a str),
    Header,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `${NAME}`
    Braced,
    /// `${NAME:-default}`
    Defaulted,
    /// `$NAME`
    Bare,
    /// `${env:NAME}`, `${input:ID}`, `${workspaceFolder}` and the like.
    Editor,
    /// `{env:NAME}` and `{file:PATH}`
    Opencode,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    Unset,
    Empty,
    NotExpanded,
}

pub struct Expander<'a> {
    entry: &'a Entry,
    /// Where the host runs.
    folder: &'a Path,
    variables: &'a Environment,
    inputs: &'a BTreeMap<String, String>,
    /// By whether it may be harmless, the names that have each problem. A whole reference would be redacted.
    problems: BTreeMap<(bool, Problem), IndexSet<String>>,
    faults: Vec<Fault>,
    /// The host would not get as far as the server.
    pub is_blocked: bool,
    /// Why only the host can start the server.
    pub unknown: Option<String>,
    /// The values of inputs and files, which exist to keep secrets out of the entry.
    pub secrets: Vec<String>,
    /// The values of the variables that were filled in.
    pub values: Vec<String>,
    /// The paths that the entry names, some of which are no files.
    pub files: Vec<PathBuf>,
}

impl<'a> Expander<'a> {
    pub fn new(
        entry: &'a Entry,
        folder: &'a Path,
        variables: &'a Environment,
        inputs: &'a BTreeMap<String, String>,
    ) -> Expander<'a> {
        let (problems, faults, secrets, values, files) = Default::default();
        Expander {
            entry,
            folder,
            variables,
            inputs,
            problems,
            faults,
            is_blocked: false,
            unknown: None,
            secrets,
            values,
            files,
        }
    }

    pub fn expand(&mut self, text: &str, field: Field) -> String {
        let replace = |found: &Captures| self.resolve(text, found, field).unwrap_or_else(|| found[0].to_owned());
        REFERENCE.replace_all(text, replace).into_owned()
    }

    /// For a member that holds a variable's name, as Codex has them.
    pub fn variable(&mut self, name: &str, field: Field) -> Option<String> {
        // A user may have put the token itself there.
        let is_name = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
        let value = self.variables.get(name).filter(|value| !value.is_empty());
        match &value {
            Some(value) => self.values.push(value.clone()),
            None => {
                let is_doubtful = field != Field::Location && !is_secret_name(name);
                self.note(Problem::Unset, if is_name { name } else { "…" }, field, is_doubtful);
            }
        }
        value
    }

    /// One for each kind of problem, with all the variables that have it.
    pub fn faults(&self) -> Vec<Fault> {
        let host = title(self.host());
        let fault = |(&(is_doubtful, problem), names): (&(bool, Problem), &IndexSet<String>)| {
            let subject = if names.len() == 1 { "the variable {} is" } else { "the variables {} are" };
            let names = listed(names.iter().map(|name| quote(name)));
            let (subject, export) = (subject.replace("{}", &names), format!("Set it where {host} is started."));
            let (cause, cure) = match problem {
                Problem::Unset => (format!("{subject} not set"), export),
                Problem::Empty => (format!("{subject} empty"), export),
                Problem::NotExpanded => {
                    (format!("{host} does not fill in {names} in this syntax"), self.own_syntax().to_owned())
                }
            };
            Fault::new(Rule::VariableMissing, cause, cure).doubtful_if(is_doubtful)
        };
        self.faults.iter().cloned().chain(self.problems.iter().map(fault)).collect()
    }

    fn host(&self) -> Option<Host> {
        self.entry.source.host
    }

    fn knows(&self, form: Form) -> bool {
        match self.host() {
            None => form != Form::Bare,
            Some(Host::ClaudeCode) => matches!(form, Form::Braced | Form::Defaulted),
            Some(Host::Gemini | Host::Copilot) => matches!(form, Form::Braced | Form::Defaulted | Form::Bare),
            Some(Host::Qwen) => matches!(form, Form::Braced | Form::Bare),
            // VS Code also reads the files of Claude Code and Copilot CLI, in their syntax.
            Some(Host::Vscode) if !self.entry.source.path.ends_with("mcp.json") => form != Form::Opencode,
            Some(Host::Vscode | Host::Cursor) => form == Form::Editor,
            Some(Host::Opencode) => form == Form::Opencode,
            Some(Host::Codex | Host::ClaudeDesktop) => false,
        }
    }

    fn own_syntax(&self) -> &'static str {
        match self.host() {
            Some(Host::Vscode | Host::Cursor) => "Write a variable as `${env:NAME}`.",
            Some(Host::Opencode) => "Write a variable as `{env:NAME}`.",
            Some(Host::Codex) => {
                "Write the value itself, or name the variable in `env_vars`, `bearer_token_env_var` or `env_http_headers`."
            }
            Some(Host::ClaudeDesktop) => "Write the value itself.",
            _ => "Write a variable as `${NAME}`, and a folder as its full path.",
        }
    }

    /// `None` leaves the reference as it is.
    fn resolve(&mut self, text: &str, found: &Captures, field: Field) -> Option<String> {
        let inner = (1..=3).find_map(|group| found.get(group))?.as_str();
        let is_extension = self.entry.scope == Scope::Extension || self.is_manifest();
        if is_extension && found.get(1).is_some() && EXTENSION_NAMES.contains(&inner) {
            return self.path_named(inner);
        }
        let (form, kind, name, default) = match (inner.split_once(":-"), inner.split_once(':')) {
            _ if found.get(2).is_some() => (Form::Bare, "env", inner, None),
            (_, Some((kind, name))) if found.get(3).is_some() => (Form::Opencode, kind, name, None),
            (Some((name, default)), _) if is_identifier(name) => (Form::Defaulted, "env", name, Some(default)),
            (_, Some((kind @ ("env" | "input" | "config" | "command"), name))) => (Form::Editor, kind, name, None),
            (_, Some(("workspaceFolder", _))) => (Form::Editor, "path", "workspaceFolder", None),
            _ if EDITOR_NAMES.contains(&inner) => (Form::Editor, "path", inner, None),
            _ if is_identifier(inner) => (Form::Braced, "env", inner, None),
            _ => return None,
        };
        // A password may hold a dollar sign, and no part of it may be shown.
        let begins_word = text[..found.get(0)?.start()].chars().next_back().is_none_or(|last| " =:/".contains(last));
        let is_shouted = !name.contains(|c: char| c.is_ascii_lowercase())
            && (name.contains('_') || !name.contains(|c: char| c.is_ascii_digit()));
        let is_meant = form != Form::Bare || begins_word && is_shouted;
        let is_shell_form = field == Field::Argument && matches!(form, Form::Braced | Form::Defaulted | Form::Bare);
        let is_own = is_shell_form && self.entry.env.iter().any(|(own, _)| own == name);
        let is_for_server = is_shell_form && self.is_filled_in_later(name, is_own);
        if !self.knows(form) || kind == "input" && self.host() == Some(Host::Cursor) {
            if is_meant && !is_for_server && self.host().is_some() {
                // Cursor was not measured, and other programs too may fill in a variable that they are given.
                self.note(Problem::NotExpanded, name, field, is_own || self.host() == Some(Host::Cursor));
            }
            return None;
        }
        match kind {
            "env" => {}
            "path" => return self.path_named(name),
            "file" => return self.file(name),
            _ => return self.asked_for(kind, name),
        }
        let is_gemini = self.host() == Some(Host::Gemini);
        let value = self.variables.get(name).filter(|value| !(is_gemini && default.is_some() && value.is_empty()));
        let is_credential = is_secret_name(name) || matches!(field, Field::Variable(own) if is_secret_name(own));
        if let Some(value) = value.or(default.map(str::to_owned)) {
            if value.is_empty() && is_credential && default.is_none() {
                self.note(Problem::Empty, name, field, false);
            }
            self.values.push(value.clone());
            return Some(value);
        }
        let becomes_empty = matches!(form, Form::Editor | Form::Opencode)
            || is_gemini && matches!(field, Field::Variable(_) | Field::Header);
        if is_meant && !is_for_server {
            let is_optional = is_own || becomes_empty && matches!(field, Field::Variable(_)) && !is_credential;
            self.note(Problem::Unset, name, field, is_optional);
        }
        becomes_empty.then(String::new)
    }

    fn note(&mut self, problem: Problem, name: &str, field: Field, is_doubtful: bool) {
        self.is_blocked |= field == Field::Location && !is_doubtful;
        // A user may have put the key itself between the braces.
        self.values.extend(name.contains(|c: char| c.is_ascii_lowercase()).then(|| name.to_owned()));
        self.problems.entry((is_doubtful, problem)).or_default().insert(name.to_owned());
    }

    fn is_manifest(&self) -> bool {
        self.entry.source.path.to_string_lossy().ends_with("-extension.json")
    }

    /// A shell fills in what the host has left in its arguments, and so does mcp-remote.
    fn is_filled_in_later(&self, name: &str, is_own: bool) -> bool {
        let mut words = self.entry.command.iter().chain(&self.entry.args);
        let is_shell_flag = |word: &String| ["-c", "-lc", "-ic", "-lic", "-ec", "-Command"].contains(&word.as_str());
        self.entry.args.iter().any(is_shell_flag)
            || words.any(|word| word.contains("mcp-remote"))
                && (is_own || self.variables.passed_on(self.host()).get(name).is_some())
    }

    fn path_named(&self, name: &str) -> Option<String> {
        let path = match name {
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            "userHome" => std::env::home_dir()?,
            "extensionPath" => self.entry.source.folder.clone(),
            "workspaceFolderBasename" => self.folder.file_name()?.into(),
            _ => self.folder.to_owned(),
        };
        Some(path.to_string_lossy().into_owned())
    }

    /// The content of a file, whose path opencode takes from the configuration's folder.
    fn file(&mut self, name: &str) -> Option<String> {
        let path = self.entry.source.path.parent()?.join(with_home(name));
        self.files.push(path.clone());
        match read_text(&path) {
            Ok(text) => {
                self.secrets.push(text.trim().to_owned());
                self.secrets.last().cloned()
            }
            Err(error) => {
                let cause = format!("cannot read `{}` ({error})", path.display());
                self.faults.push(Fault::new(Rule::VariableMissing, cause, "Create the file, or correct its path."));
                self.is_blocked = true;
                None
            }
        }
    }

    /// VS Code asks the user, a setting or an extension for these, and keeps the answers to itself.
    fn asked_for(&mut self, kind: &str, id: &str) -> Option<String> {
        let default = || {
            let root = json_at(&self.entry.source.path);
            let inputs = root["inputs"].as_array().or(root["mcp"]["inputs"].as_array())?;
            Some(inputs.iter().find(|input| input["id"] == id)?["default"].as_str()?.to_owned())
        };
        if let Some(given) = self.inputs.get(id) {
            self.secrets.push(given.clone());
            return Some(given.clone());
        }
        let value = default().filter(|_| kind == "input");
        self.values.extend(value.clone());
        if value.is_none() {
            let (reference, flag) = (quote(&format!("${{{kind}:{id}}}")), quote(&format!("--input {id}=…")));
            self.unknown.get_or_insert(format!("only {} knows {reference}; give it with {flag}", title(self.host())));
        }
        value
    }
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Puts the home folder in place of a leading `~`.
pub fn with_home(path: &str) -> PathBuf {
    let rest = path.strip_prefix("~/").or((path == "~").then_some(""));
    rest.zip(std::env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}
