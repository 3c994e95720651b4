//! All that a host would do to start one server, worked out before anything runs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::environment::Environment;
use super::fault::Fault;
use super::variables::Expander;
use super::{command, endpoint, title};
use crate::capture::redact::Redactor;
use crate::host_config::{Entry, Host, Scope, Transport, is_gone};
use crate::probe::{Opening, Setup, Target};
use crate::protocol::Revision;
use crate::rulebook::Rule;
use crate::rulebook::hosts::Host as Profile;
use crate::source::http::AddedHeader;

/// The shortest wait among the measured hosts, for a server whose host is not known.
const USUAL_LIMIT: Duration = Duration::from_secs(30);
/// The official SDKs' timeout, for a host whose own is not known.
const SDK_LIMIT: Duration = Duration::from_secs(60);
/// A server that ignores the end of its input does not hold up the report for longer.
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// What the user adds on the command line.
#[derive(Default)]
pub struct Given {
    pub inputs: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    pub has_headers: bool,
}

#[derive(Default)]
pub struct Launch {
    /// What the configuration calls the server.
    pub name: Option<String>,
    /// `None` if it cannot be started.
    pub target: Option<Target>,
    /// The files that its entry names, which no report may replace.
    pub files: Vec<PathBuf>,
    pub(super) entry: Option<Entry>,
    pub(super) host: Option<Host>,
    pub(super) opening: Opening,
    /// The entry or a variable has replaced the host's usual start-up limit.
    pub(super) has_own_limit: bool,
    pub(super) host_variables: Environment,
    pub(super) environment: Environment,
    pub(super) folder: Option<PathBuf>,
    pub(super) headers: Vec<AddedHeader>,
    pub(super) faults: Vec<Fault>,
    /// Why only the host can start it.
    pub(super) unknown: Option<String>,
    pub(super) secrets: Vec<String>,
    /// These are taken for secrets if they look random.
    pub(super) values: Vec<String>,
}

impl Launch {
    /// For a URL or a command from the command line.
    pub fn direct(target: Target, name: Option<String>, host: Option<Host>, given: &Given) -> Launch {
        let host_variables = Environment::of_host(host, &std::env::current_dir().unwrap_or_default());
        // Without a host, the server gets what the official SDKs pass on, as under `probe`.
        let environment = host_variables.passed_on(host.or(Some(Host::ClaudeDesktop)));
        let mut launch = Launch { name, target: Some(target), host, host_variables, environment, ..Launch::default() };
        launch.choose_opening(given);
        launch
    }

    pub fn of_entry(entry: Entry, given: &Given) -> Launch {
        let (host, folder) = (entry.source.host, folder_of_host(&entry));
        let mut variables = Environment::of_host(host, &folder);
        if entry.scope == Scope::Extension {
            variables.fill_from(&entry.source.folder.join(".env"));
        }
        let mut launch = Launch { name: Some(entry.name.clone()), host, ..Launch::default() };
        let mut expander = Expander::new(&entry, &folder, &variables, &given.inputs);
        let target = match &entry.transport {
            _ if entry.raw.get("type").is_some_and(|kind| kind == "ws") => {
                launch.unknown = Some("mcplint does not speak WebSocket".to_owned());
                Ok(None)
            }
            Transport::Unsupported(why) => {
                let cause = format!("{} cannot use its entry, since {why}", title(host));
                Err(Fault::invalid(cause, format!("Correct the entry in {}.", entry.source.path.display())))
            }
            Transport::Stdio => command::resolve(&entry, &folder, &variables, &mut expander, &mut launch),
            _ => endpoint::resolve(&entry, given, &mut expander, &mut launch),
        };
        launch.faults.splice(..0, expander.faults());
        launch.unknown = launch.unknown.take().or(expander.unknown);
        match target {
            _ if expander.is_blocked || launch.unknown.is_some() => {}
            Ok(target) => launch.target = target,
            Err(fault) => launch.faults.insert(0, fault),
        }
        if let Some(wrapper) = entry.wrapper.as_ref().filter(|wrapper| is_gone(wrapper)) {
            let cause = format!("`attach` put `{wrapper}` in front of it, and that file is gone");
            launch.faults.insert(
                0,
                Fault::new(Rule::CommandNotFound, cause, "Run `mcplint attach` again, or `mcplint detach`."),
            );
            launch.target = None;
        }
        launch.files = expander.files.into_iter().filter(|path| path.is_file()).collect();
        launch.secrets.append(&mut expander.secrets);
        launch.values.append(&mut expander.values);
        (launch.host_variables, launch.entry) = (variables, Some(entry));
        launch.choose_opening(given);
        launch
    }

    /// The URL and headers that the host would use, if all their variables could be filled in.
    pub fn dialled(&self) -> Option<(String, Vec<(String, String)>)> {
        let Some(Target::Url(url)) = &self.target else { return None };
        let text =
            |added: &AddedHeader| (added.name.to_string(), String::from_utf8_lossy(added.value.as_bytes()).into());
        self.faults.is_empty().then(|| (url.to_string(), self.headers.iter().map(text).collect()))
    }

    /// `redactor` gives the user's own redaction, to which the secrets of the configuration are added.
    pub fn setup(&self, captures: PathBuf, redactor: impl Fn() -> Redactor + Send + Sync + 'static) -> Setup {
        let mut setup = Setup::new("doctor", self.target.clone().unwrap_or(Target::Command(Vec::new())), captures);
        setup.preamble.name.clone_from(&self.name);
        let options = &mut setup.options;
        (options.environment, options.headers) = (self.environment.pairs(), self.headers.clone());
        (options.working_folder, options.timeout) = (self.folder.clone(), self.opening.limit);
        options.exit_grace = EXIT_GRACE;
        let (variables, secrets, values) = (self.host_variables.texts(), self.secrets.clone(), self.values.clone());
        setup.redactor = Box::new(move || {
            let mut redactor = redactor();
            redactor.learn_environment(variables.clone());
            secrets.iter().for_each(|secret| redactor.learn_value(secret, true));
            values.iter().for_each(|value| redactor.learn_value(value, false));
            redactor
        });
        setup
    }

    /// Returns true unless the entry's own list of tools leaves this one out.
    pub(super) fn admits(&self, tool: &str) -> bool {
        let (included, excluded) = match self.host {
            Some(Host::Gemini | Host::Qwen) => ("includeTools", "excludeTools"),
            Some(Host::Codex) => ("enabled_tools", "disabled_tools"),
            Some(Host::Copilot) => ("tools", "excludeTools"),
            _ => return true,
        };
        let lists = |key: &str| {
            let is_it =
                |name: &Value| name == "*" || name.as_str().and_then(|name| name.split('(').next()) == Some(tool);
            Some(self.entry.as_ref()?.raw.get(key)?.as_array()?.iter().any(is_it))
        };
        lists(included) != Some(false) && lists(excluded) != Some(true)
    }

    fn choose_opening(&mut self, given: &Given) {
        let own = given.timeout.or(self.configured_limit());
        let is_http = self.target.as_ref().is_some_and(|target| target.url().is_some());
        let of_host = |host: Host| Profile::named(host.name()).and_then(|it| it.start.limit(is_http, false));
        self.opening.limit = own.unwrap_or(self.host.map_or(USUAL_LIMIT, |host| of_host(host).unwrap_or(SDK_LIMIT)));
        self.has_own_limit = self.configured_limit().is_some();
        let lacks_stateless_era = matches!(self.host, Some(Host::Gemini | Host::Opencode | Host::Qwen))
            || self.host == Some(Host::Codex) && is_http;
        if lacks_stateless_era {
            self.opening.revisions = vec![Revision::V2025_11_25];
        }
    }

    fn configured_limit(&self) -> Option<Duration> {
        const LONGEST: Duration = Duration::from_hours(1);
        let member = |key: &str| self.entry.as_ref()?.raw.get(key)?.as_f64();
        let milliseconds = match self.host? {
            Host::ClaudeCode => self.host_variables.get("MCP_TIMEOUT")?.trim().parse().ok(),
            Host::Codex => {
                member("startup_timeout_sec").map(|seconds| seconds * 1000.0).or(member("startup_timeout_ms"))
            }
            Host::Opencode | Host::Gemini => member("timeout"),
            Host::Qwen => member("discoveryTimeoutMs"),
            _ => None,
        };
        Some(Duration::try_from_secs_f64(milliseconds? / 1000.0).ok().filter(|limit| !limit.is_zero())?.min(LONGEST))
    }
}

/// An editor runs in the project's folder, and a host for the terminal wherever it is started.
fn folder_of_host(entry: &Entry) -> PathBuf {
    let source = &entry.source;
    let is_of_project = match source.scope {
        Scope::Named => !source.is_the_users(),
        scope => scope == Scope::Project && matches!(source.host, Some(Host::Vscode | Host::Cursor)),
    };
    match std::env::current_dir() {
        _ if source.host == Some(Host::ClaudeDesktop) && cfg!(unix) => "/".into(),
        Ok(current) if !is_of_project => current,
        _ => source.folder.clone(),
    }
}
