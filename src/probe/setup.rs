//! Makes the context of a run from plain values.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Login, Options, ProbeContext, RateLimit, Target};
use crate::capture::record::Preamble;
use crate::capture::redact::Redactor;
use crate::engine::Engine;
use crate::source::http::Trust;
use crate::source::http::client::Client;

/// What the official SDKs pass on to a server that they launch.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};
/// Requests a second that any server on this machine can take.
pub const LOCAL_RATE: NonZero<u32> = NonZero::new(2000).unwrap();
const TOTAL_TIMEOUT: Duration = Duration::from_hours(24);

pub struct Setup {
    pub target: Target,
    pub options: Options,
    pub trust: Trust,
    /// Takes the captures. It must exist, and several contexts may share it.
    pub folder: PathBuf,
    /// What the header of each capture starts from.
    pub preamble: Preamble,
    pub engine: Box<dyn Fn(String) -> Engine + Send + Sync>,
    /// The secrets in `options` are learned on top of it.
    pub redactor: Box<dyn Fn() -> Redactor + Send + Sync>,
    pub is_interrupted: Arc<AtomicBool>,
    pub total_timeout: Option<Duration>,
}

impl Setup {
    /// `source` names the subcommand in the captures.
    pub fn new(source: &str, target: Target, folder: impl Into<PathBuf>) -> Setup {
        Setup {
            target,
            options: Options::default(),
            trust: Trust::default(),
            folder: folder.into(),
            preamble: Preamble::new(source),
            engine: Box::new(Engine::new),
            redactor: Box::new(Redactor::new),
            is_interrupted: Arc::default(),
            total_timeout: None,
        }
    }

    pub fn build(self) -> anyhow::Result<Arc<ProbeContext>> {
        self.into_context().map(Arc::new)
    }

    /// Like [`Setup::build`], for a caller that goes on to set the rates or the deadline.
    pub fn into_context(self) -> anyhow::Result<ProbeContext> {
        let (options, redactor) = (Arc::new(self.options), self.redactor);
        Ok(ProbeContext {
            target: self.target,
            options: Arc::clone(&options),
            client: Client::new(&self.trust, false)?,
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
            folder: self.folder,
            preamble: self.preamble,
            engine: self.engine,
            redactor: Box::new(move || with_secrets(redactor(), &options)),
            met_secrets: Mutex::default(),
            deadline: Instant::now() + self.total_timeout.unwrap_or(TOTAL_TIMEOUT),
            is_deadline_fixed: self.total_timeout.is_some(),
            is_interrupted: self.is_interrupted,
            captures: AtomicUsize::new(0),
            request_rate: RateLimit::per_second(LOCAL_RATE),
            call_rate: RateLimit::per_second(LOCAL_RATE),
            calls: Mutex::default(),
        })
    }
}

/// The variables of this process that a launched server gets by default.
pub fn inherited_environment() -> Vec<(OsString, OsString)> {
    INHERITED.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?))).collect()
}

/// Whatever a header is called, it was given as a credential.
fn with_secrets(mut redactor: Redactor, options: &Options) -> Redactor {
    for header in &options.headers {
        let whole = String::from_utf8_lossy(header.value.as_bytes()).into_owned();
        header.secrets.iter().chain([&whole]).for_each(|secret| redactor.learn(header.name.as_str(), secret));
    }
    for (name, secret) in options.login.iter().flat_map(Login::secrets) {
        redactor.learn(name, &secret);
    }
    redactor.learn_environment(options.environment.iter().cloned());
    redactor
}
