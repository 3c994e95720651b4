//! Finds the servers in a host's file, and the edits that put `wrap` in front of one or take it out.
//!
//! The edits are exact inverses, and move the original command's spelling rather than rewrite it.
//! So nothing has to be remembered in between, and whatever else the user changes stays.

use std::ops::Range;
use std::path::Path;

use super::executable::{is_gone, is_mcplint, is_target_of};
use super::tree::{Node, Syntax};

/// The variable that marks a private copy of a shared entry. A host keeps `env` when it rewrites its file.
pub const COPY_MARK: &str = "MCPLINT_COPY_OF";

/// Replaces a span of the file.
pub type Edit = (Range<usize>, String);

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// With the path of the `mcplint` to run.
    Attach(&'a str),
    Detach,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Launch {
    /// A stdio server, and the program that it really is.
    Program {
        program: String,
        wrapper: Option<Wrapper>,
    },
    Url(String),
    /// Why it is left alone.
    Unsupported(&'static str),
}

/// The `mcplint wrap` in front of a server.
#[derive(Debug, PartialEq, Eq)]
pub struct Wrapper {
    /// The entry's command.
    pub mcplint: String,
    /// `attach` writes a full path and no options, so anything else is the user's, and stays.
    pub is_hand_written: bool,
}

pub struct Server<'a> {
    pub name: &'a str,
    /// The folder that it is for, in a file that covers several.
    pub project: Option<&'a str>,
    node: &'a Node,
}

impl<'a> Server<'a> {
    pub fn all_in(root: &'a Node) -> Vec<Server<'a>> {
        let projects = root.get("projects").map_or(&[][..], Node::members);
        let scopes = [Some(root), root.get("mcp")].into_iter().flatten().map(|scope| (None, scope));
        let scopes = scopes.chain(projects.iter().map(|(folder, scope)| (Some(folder.as_str()), scope)));
        let mut servers = Vec::new();
        for (project, scope) in scopes {
            for list in ["mcpServers", "servers", "mcp_servers"].into_iter().filter_map(|key| scope.get(key)) {
                servers.extend(list.members().iter().map(|(name, node)| Server { name, project, node }));
            }
        }
        servers
    }

    pub fn launch(&self) -> Launch {
        let Some(command) = self.node.get("command").and_then(Node::text) else {
            let url = ["httpUrl", "url", "serverUrl"].into_iter().find_map(|key| self.node.get(key)?.text());
            return url
                .map_or(Launch::Unsupported("it has neither a command nor a URL"), |url| Launch::Url(url.to_owned()));
        };
        let arguments = self.node.get("args");
        let first_word = command.split(' ').next().unwrap_or_default();
        if let Some((program, index)) =
            self.wrapped_program().and_then(|(all, index)| Some((all[index].text()?, index)))
        {
            let is_hand_written = index > 2 || !Path::new(command).is_absolute();
            let wrapper = Some(Wrapper { mcplint: command.to_owned(), is_hand_written });
            Launch::Program { program: program.to_owned(), wrapper }
        } else if arguments.is_some_and(|arguments| arguments.list().is_none()) {
            Launch::Unsupported("its `args` is not a list")
        } else if first_word != command && !first_word.contains(['/', '\\']) {
            Launch::Unsupported("its `command` holds arguments; move them to `args`")
        } else {
            Launch::Program { program: command.to_owned(), wrapper: None }
        }
    }

    pub fn is_program(&self) -> bool {
        matches!(self.launch(), Launch::Program { .. })
    }

    /// Returns true if `attach` made the whole entry, as a private copy of a shared one.
    pub fn is_copy(&self) -> bool {
        self.project.is_some() && self.node.get("env").is_some_and(|variables| variables.get(COPY_MARK).is_some())
    }

    /// A copy to which the user has added options is theirs.
    pub(super) fn is_removed_by(&self, change: Change) -> bool {
        matches!(change, Change::Detach) && self.is_copy() && !self.is_hand_written()
    }

    pub fn is_hand_written(&self) -> bool {
        matches!(self.launch(), Launch::Program { wrapper: Some(Wrapper { is_hand_written: true, .. }), .. })
    }

    pub(super) fn span(&self) -> Range<usize> {
        self.node.span.clone()
    }

    /// The entry's arguments, and which of them is the program behind `mcplint wrap`. A launcher such as `env` or
    /// `npx` may come first.
    fn wrapped_program(&self) -> Option<(&'a [Node], usize)> {
        let (command, arguments) = (self.node.get("command")?, self.node.get("args")?.list()?);
        let position = |word: &str| arguments.iter().position(|argument| argument.text() == Some(word));
        let wrap = position("wrap")?;
        let mut before = arguments[..wrap].iter().rev().chain([command]).filter_map(Node::text);
        let is_ours = before.find(|word| !word.starts_with('-')).is_some_and(is_mcplint);
        let index = wrap + arguments[wrap..].iter().position(|argument| argument.text() == Some("--"))? + 1;
        (is_ours && index < arguments.len()).then_some((arguments, index))
    }

    /// Empty if there is nothing to do, or the whole entry is to go.
    pub fn edits(&self, change: Change, text: &str, syntax: Syntax) -> Vec<Edit> {
        let (Launch::Program { wrapper, .. }, Some(command)) = (self.launch(), self.node.get("command")) else {
            return Vec::new();
        };
        let run = |mcplint: &str| (command.span.clone(), serde_json::Value::from(mcplint).to_string());
        match (change, wrapper) {
            (Change::Attach(mcplint), None) => vec![run(mcplint), self.prefix_arguments(command, text, syntax)],
            // It has moved since it was attached, or will with the next upgrade.
            (Change::Attach(mcplint), Some(Wrapper { mcplint: old, is_hand_written }))
                if is_mcplint(&old) && (is_gone(&old) || !is_hand_written && is_target_of(&old, mcplint)) =>
            {
                vec![run(mcplint)]
            }
            (Change::Detach, Some(Wrapper { is_hand_written: false, .. })) if !self.is_copy() => {
                self.restore(command, text, syntax).into_iter().flatten().collect()
            }
            _ => Vec::new(),
        }
    }

    fn prefix_arguments(&self, command: &Node, text: &str, syntax: Syntax) -> Edit {
        let insert = |at: usize, inserted: String| (at..at, inserted);
        let program = &text[command.span.clone()];
        let Some(arguments) = self.node.get("args") else {
            let key = if syntax == Syntax::Json { "\"args\":" } else { "args =" };
            return insert(
                command.key_start,
                format!("{key} {}{}", added_list(program), self.separator(command, text, syntax)),
            );
        };
        match arguments.list().and_then(<[Node]>::first) {
            Some(first) => insert(first.span.start, format!("{}, ", prefix(program))),
            None => insert(arguments.span.start + 1, prefix(program)),
        }
    }

    /// What goes between a new member and `next`, so that both are laid out as `next` was.
    fn separator(&self, next: &Node, text: &str, syntax: Syntax) -> String {
        let lead = text[..next.key_start].rsplit('\n').next().unwrap_or_default();
        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        match syntax {
            Syntax::Toml if !text[self.node.span.clone()].starts_with('{') => format!("{line_break}{lead}"),
            Syntax::Json if lead.trim().is_empty() => format!(",{line_break}{lead}"),
            _ => ", ".to_owned(),
        }
    }

    fn restore(&self, command: &Node, text: &str, syntax: Syntax) -> Option<[Edit; 2]> {
        let (arguments, index) = self.wrapped_program()?;
        let (list, program) = (self.node.get("args")?, &arguments[index]);
        let raw = &text[program.span.clone()];
        let as_added = added_list(raw) + &self.separator(command, text, syntax);
        let was_added = text.get(list.span.start..command.key_start) == Some(&as_added);
        let removed = match arguments.get(index + 1) {
            _ if was_added => list.key_start..command.key_start,
            Some(next) => arguments[0].span.start..next.span.start,
            None => {
                let rest = &text[program.span.end..];
                let after_comma = rest.trim_start().strip_prefix(',').unwrap_or(rest);
                arguments[0].span.start..text.len() - after_comma.len()
            }
        };
        Some([(command.span.clone(), raw.to_owned()), (removed, String::new())])
    }
}

fn prefix(program: &str) -> String {
    format!("\"wrap\", \"--\", {program}")
}

/// The padding tells a list that we added from one that was there but empty.
fn added_list(program: &str) -> String {
    format!("[ {} ]", prefix(program))
}
