//! What the user asked for, and what all connections of one run share.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use url::Url;

use super::{Consent, Identity, Login, RateLimit, inherited_environment};
use crate::capture::file::private_options;
use crate::capture::record::Preamble;
use crate::capture::redact::Redactor;
use crate::engine::Engine;
use crate::report::probe::ToolCalls;
use crate::source::http::AddedHeader;
use crate::source::http::client::Client;
use crate::source::signals::Signals;
use crate::sync::lock;
use crate::syntax::pattern::Pattern;

/// However busy the machine is, no wait grows more than this many times.
const MAX_LOAD_FACTOR: f64 = 8.0;

#[derive(Clone)]
pub enum Target {
    Url(Url),
    Command(Vec<OsString>),
}

impl Target {
    pub fn url(&self) -> Option<&Url> {
        match self {
            Target::Url(url) => Some(url),
            Target::Command(_) => None,
        }
    }
}

pub struct Options {
    pub seed: u64,
    pub headers: Vec<AddedHeader>,
    /// The whole environment of a server that is launched.
    pub environment: Vec<(OsString, OsString)>,
    /// Where a server is launched, if not in our own folder.
    pub working_folder: Option<PathBuf>,
    pub identity: Identity,
    pub login: Option<Login>,
    /// Sent as `Origin`, for a server that demands one.
    pub origin: Option<String>,
    /// Each connection sends back the cookies that it was given.
    pub keeps_cookies: bool,
    pub allowed_tools: Vec<Pattern>,
    pub skipped_tools: Vec<Pattern>,
    pub allow_read_only: bool,
    pub allow_destructive: bool,
    pub consent: Consent,
    pub timeout: Duration,
    /// How long a server has to exit once its stdin is closed. The default is what the official SDKs give it.
    pub exit_grace: Duration,
    /// `None` for no limit.
    pub max_calls: Option<usize>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            seed: 0,
            headers: Vec::new(),
            environment: inherited_environment(),
            working_folder: None,
            identity: Identity::default(),
            login: None,
            origin: None,
            keeps_cookies: false,
            allowed_tools: Vec::new(),
            skipped_tools: Vec::new(),
            allow_read_only: false,
            allow_destructive: false,
            consent: Consent::default(),
            timeout: Duration::from_secs(60),
            exit_grace: Duration::from_secs(2),
            max_calls: None,
        }
    }
}

pub struct ProbeContext {
    pub target: Target,
    pub options: Arc<Options>,
    pub client: Client,
    pub runtime: Runtime,
    /// Takes the captures and the case files.
    pub folder: PathBuf,
    /// What the header of each capture starts from.
    pub preamble: Preamble,
    pub engine: Box<dyn Fn(String) -> Engine + Send + Sync>,
    pub redactor: Box<dyn Fn() -> Redactor + Send + Sync>,
    /// The session ids of a user's connections, and the codes and secrets of their logins.
    pub(super) met_secrets: Mutex<BTreeSet<String>>,
    pub deadline: Instant,
    /// The user chose the deadline, so waiting for the rate does not put it off.
    pub is_deadline_fixed: bool,
    pub is_interrupted: Arc<AtomicBool>,
    pub captures: AtomicUsize,
    pub request_rate: RateLimit,
    /// For the requests that a server passes on to its back end.
    pub call_rate: RateLimit,
    pub calls: Mutex<ToolCalls>,
}

impl ProbeContext {
    /// From here on, and for as long as this context lives, Ctrl-C sets `is_interrupted`.
    pub fn catch_signals(&self) -> anyhow::Result<()> {
        let (mut signals, flag) =
            (self.runtime.block_on(async { Signals::catch() })?, Arc::clone(&self.is_interrupted));
        self.runtime.spawn(async move {
            signals.next().await;
            flag.store(true, Ordering::Relaxed);
        });
        Ok(())
    }

    /// For a server's words that are shown outside the capture. It knows the secrets that the capture's redactor has
    /// learned from the traffic.
    pub fn text_redactor(&self) -> Redactor {
        let mut redactor = (self.redactor)();
        redactor.learn_command(match &self.target {
            Target::Url(url) => vec![url.to_string()],
            Target::Command(words) => words.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        });
        lock(&self.met_secrets).iter().for_each(|secret| redactor.learn("secret", secret));
        redactor
    }

    pub(super) fn note_secret(&self, secret: &str) {
        lock(&self.met_secrets).insert(secret.to_owned());
    }

    pub fn is_out_of_time(&self) -> bool {
        let waited = || self.request_rate.waited() + self.call_rate.waited();
        let is_late = |by: Duration| self.is_deadline_fixed || by >= waited();
        self.is_interrupted.load(Ordering::Relaxed)
            || Instant::now().checked_duration_since(self.deadline).is_some_and(is_late)
    }

    /// How long to wait for an answer.
    pub fn timeout(&self) -> Duration {
        load_adjusted(self.options.timeout)
    }

    /// Passes over the names that the user's own files have, or that another context has taken.
    pub fn next_capture(&self) -> PathBuf {
        loop {
            let path = self.folder.join(format!("capture-{}.jsonl", self.captures.fetch_add(1, Ordering::Relaxed) + 1));
            if !private_options()
                .create_new(true)
                .open(&path)
                .is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
            {
                return path;
            }
        }
    }
}

/// `span`, made longer by as much as the machine is overloaded, which is no fault of the server's.
pub fn load_adjusted(span: Duration) -> Duration {
    let load = std::fs::read_to_string("/proc/loadavg").ok().and_then(|text| text.split(' ').next()?.parse().ok());
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
    span.mul_f64(
        load.filter(|load: &f64| load.is_finite()).map_or(1.0, |load| (load / cores).clamp(1.0, MAX_LOAD_FACTOR)),
    )
}
