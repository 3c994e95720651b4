//! The flags that `probe` and `replay` share: which server, and what may be done to it.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::folder;
use crate::cli::output::ReportArgs;
use crate::cli::redaction::RedactionArgs;
use crate::cli::save_folder::{FolderArgs, SaveFolder};
use crate::cli::server::ServerArgs;
use crate::probe::{Consent, LOCAL_RATE, Options, ProbeContext, RateLimit};
use crate::protocol::locality::is_this_machine;
use crate::syntax::pattern::Pattern;

/// Requests a second to another machine, and calls a second to any server, since its back end may be elsewhere.
const GENTLE_RATE: NonZero<u32> = NonZero::new(20).unwrap();
const TOTAL_TIMEOUT: Duration = Duration::from_secs(600);
pub const MAX_CALLS: usize = 200;

#[derive(clap::Args)]
pub struct TargetArgs {
    #[command(flatten)]
    server: ServerArgs,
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
        self.report.protect_command_files(&self.server.command)?;
        self.report.check()
    }

    /// From here on, Ctrl-C ends the run and its servers in good order. `max_calls` holds unless the flag is given.
    pub fn context(
        &self,
        seed: u64,
        max_calls: Option<usize>,
        folder: &SaveFolder,
    ) -> anyhow::Result<Arc<ProbeContext>> {
        let mut setup = self.server.setup("probe", &folder.path, &self.report, &self.redaction)?;
        let patterns = |names: &[String]| names.iter().cloned().map(Pattern).collect();
        setup.options = Options {
            seed,
            allowed_tools: patterns(&self.allow_tool),
            skipped_tools: patterns(&self.skip_tool),
            allow_read_only: self.allow_read_only,
            allow_destructive: self.allow_destructive,
            consent: self.consent.clone(),
            timeout: self.timeout,
            max_calls: self.max_calls.or(max_calls),
            ..setup.options
        };
        let rate = if setup.target.url().is_none_or(is_this_machine) { LOCAL_RATE } else { GENTLE_RATE };
        let mut context = setup.into_context()?;
        context.deadline = Instant::now() + self.total_timeout.unwrap_or(TOTAL_TIMEOUT);
        context.is_deadline_fixed = self.total_timeout.is_some();
        context.request_rate = RateLimit::per_second(self.rate.unwrap_or(rate));
        context.call_rate = RateLimit::per_second(self.rate.unwrap_or(GENTLE_RATE));
        context.catch_signals()?;
        Ok(Arc::new(context))
    }

    /// `input` is the file that is being replayed.
    pub fn folder(&self, input: Option<&Path>) -> anyhow::Result<SaveFolder> {
        if self.dry_run { SaveFolder::scratch() } else { folder::create(&self.folder, input) }
    }
}
