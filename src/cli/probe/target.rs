//! The flags that `probe` and `replay` share: which server, and what may be done to it.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use url::Url;

use super::folder::Folder;
use crate::capture::redact::Redactor;
use crate::cli::output::ReportArgs;
use crate::cli::redaction::RedactionArgs;
use crate::cli::save_folder::FolderArgs;
use crate::probe::{Consent, Options, ProbeContext, RateLimit, Target};
use crate::source::http::client::Client;
use crate::source::http::{AddedHeader, Trust, Upstream};
use crate::source::signals::Signals;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::quote;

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
/// Requests a second to another machine, and calls a second to any server, since its back end may be elsewhere.
const GENTLE_RATE: NonZero<u32> = NonZero::new(20).unwrap();
/// Other requests a second on this machine.
const LOCAL_RATE: NonZero<u32> = NonZero::new(2000).unwrap();
const TOTAL_TIMEOUT: Duration = Duration::from_secs(600);
pub const MAX_CALLS: usize = 200;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The server's Streamable HTTP or HTTP+SSE endpoint
    #[arg(value_name = "URL")]
    url: Option<String>,
    /// Send the server this header, filling in each ${VARIABLE} from the environment (repeatable)
    #[arg(long, short = 'H', value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// Give the server this variable; without a value, ours is passed on (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]", conflicts_with = "url")]
    env: Vec<String>,
    /// Trust the certificates in this PEM file as well as the platform's (repeatable)
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    ca_cert: Vec<PathBuf>,
    /// Accept any certificate from the server
    #[arg(long, conflicts_with = "command")]
    insecure: bool,
    /// Call this tool whatever it is marked as; * stands for any text (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Safety")]
    allow_tool: Vec<String>,
    /// Never call this tool; * stands for any text (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Safety")]
    skip_tool: Vec<String>,
    /// Call every tool that is marked read-only, including those that may reach other systems
    #[arg(long, help_heading = "Safety")]
    allow_read_only: bool,
    /// Call every tool that is not marked open-world, including those that write or delete
    #[arg(long, help_heading = "Safety")]
    allow_destructive: bool,
    /// Ask the server what it has, list the cases, and run none
    #[arg(long, help_heading = "Safety")]
    pub dry_run: bool,
    /// The most tool calls in the whole run [default: 200, or all those of a recording]
    #[arg(long, value_name = "N", help_heading = "Safety")]
    max_calls: Option<usize>,
    /// The most requests in a second [default: 20; on this machine, 2000 of those that reach no back end]
    #[arg(long, value_name = "N", help_heading = "Safety")]
    rate: Option<NonZero<u32>>,
    /// How long the server may take over one request
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = crate::cli::seconds::parse)]
    timeout: Duration,
    /// Stop after this long; the cases that are left are reported as out of time [default: 600, plus waits for --rate]
    #[arg(long, value_name = "SECONDS", value_parser = crate::cli::seconds::parse)]
    total_timeout: Option<Duration>,
    #[command(flatten)]
    folder: FolderArgs,
    /// Launch this stdio server
    #[arg(last = true, value_name = "SERVER", conflicts_with = "url")]
    command: Vec<OsString>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub redaction: RedactionArgs,
}

impl TargetArgs {
    /// Loads the settings, and refuses a report that has nowhere to go.
    pub fn check(&self) -> anyhow::Result<()> {
        self.report.protect_command_files(&self.command)?;
        self.report.check()
    }

    /// From here on, Ctrl-C ends the run and its servers in good order. `max_calls` holds unless the flag is given.
    pub fn context(&self, seed: u64, max_calls: Option<usize>, folder: &Folder) -> anyhow::Result<Arc<ProbeContext>> {
        let (target, rate) = self.target()?;
        let options = Arc::new(self.options(seed, self.max_calls.or(max_calls))?);
        let client = Client::new(&Trust { ca_files: self.ca_cert.clone(), insecure: self.insecure }, false)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut signals = runtime.block_on(async { Signals::catch() })?;
        let is_interrupted = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_interrupted);
        runtime.spawn(async move {
            signals.next().await;
            flag.store(true, Ordering::Relaxed);
        });
        let (report, redaction, secrets) = (self.report.clone(), self.redaction.clone(), Arc::clone(&options));
        Ok(Arc::new(ProbeContext {
            target,
            options,
            client,
            runtime,
            folder: folder.path.clone(),
            engine: Box::new(move |source| report.engine(source)),
            redactor: Box::new(move || redactor(&redaction, &secrets)),
            deadline: Instant::now() + self.total_timeout.unwrap_or(TOTAL_TIMEOUT),
            is_deadline_fixed: self.total_timeout.is_some(),
            is_interrupted,
            captures: AtomicUsize::new(0),
            request_rate: RateLimit::per_second(self.rate.unwrap_or(rate)),
            call_rate: RateLimit::per_second(self.rate.unwrap_or(GENTLE_RATE)),
            calls: Mutex::default(),
        }))
    }

    /// Returns the target and its default request rate.
    fn target(&self) -> anyhow::Result<(Target, NonZero<u32>)> {
        let Some(text) = &self.url else {
            if self.command.is_empty() {
                bail!("name the server: its URL, or its command after --");
            }
            return Ok((Target::Command(self.command.clone()), LOCAL_RATE));
        };
        if !text.contains("://") {
            bail!(
                "the server's URL must start with http:// or https://; a command goes after --, as in `-- node server.js`"
            );
        }
        let is_local = Upstream::parse(text)?.origin.is_this_machine();
        Ok((Target::Url(Url::parse(text)?), if is_local { LOCAL_RATE } else { GENTLE_RATE }))
    }

    fn options(&self, seed: u64, max_calls: Option<usize>) -> anyhow::Result<Options> {
        let patterns = |names: &[String]| names.iter().cloned().map(Pattern).collect();
        let headers = self.header.iter().map(|text| AddedHeader::parse(text, |name| std::env::var(name).ok()));
        let inherited = INHERITED.iter().filter_map(|name| Some(Ok((name.into(), std::env::var_os(name)?))));
        Ok(Options {
            seed,
            headers: headers.collect::<anyhow::Result<_>>()?,
            environment: inherited.chain(self.env.iter().map(|text| variable(text))).collect::<anyhow::Result<_>>()?,
            allowed_tools: patterns(&self.allow_tool),
            skipped_tools: patterns(&self.skip_tool),
            allow_read_only: self.allow_read_only,
            allow_destructive: self.allow_destructive,
            consent: self.consent.clone(),
            timeout: self.timeout,
            max_calls,
        })
    }

    /// `input` is the file that is being replayed.
    pub fn folder(&self, input: Option<&Path>) -> anyhow::Result<Folder> {
        self.ca_cert.iter().try_for_each(|file| self.report.protect_input(file))?;
        if self.dry_run { Folder::scratch() } else { Folder::create(&self.folder, input) }
    }
}

fn variable(text: &str) -> anyhow::Result<(OsString, OsString)> {
    match text.split_once('=') {
        Some(("", _)) => bail!("--env takes NAME or NAME=VALUE; give the name"),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => std::env::var_os(text)
            .map(|value| (text.into(), value))
            .with_context(|| format!("--env {} is not set here; export it, or write NAME=VALUE", quote(text))),
    }
}

/// Whatever a header is called, it was given as a credential.
fn redactor(flags: &RedactionArgs, options: &Options) -> Redactor {
    let mut redactor = flags.redactor();
    for header in &options.headers {
        let whole = String::from_utf8_lossy(header.value.as_bytes()).into_owned();
        header.secrets.iter().chain([&whole]).for_each(|secret| redactor.learn(header.name.as_str(), secret));
    }
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    redactor.learn_environment(options.environment.iter().map(|(name, value)| (text(name), text(value))));
    redactor
}
