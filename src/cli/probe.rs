mod folder;
mod login;
mod target;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::bail;
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::Exit;
use super::destination::{self, Format};
use super::output::{print_stderr, shown};
use super::save_folder::SaveFolder;
use crate::probe::{self, Budget, Detected, Era, History, Merged, ProbeContext, Suite};
use crate::report::probe::{CaseStatus, ProbeResults, ToolCalls};
use crate::report::{Report, cases, escape, tool_calls};
use crate::rulebook::Rule;
use crate::sync::lock;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::printable;

pub use target::{MAX_CALLS, TargetArgs};

/// Test a server by sending it valid and invalid requests
///
/// Detects the server's revisions and transports, and tests the features that it declares on each.
/// Only tools marked read-only and not open-world are called, at most 200 times in all.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcplint probe http://localhost:3000/mcp
  mcplint probe --env API_KEY -- node server.js
  mcplint probe https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}' --dry-run
  mcplint probe --suites conformance,robustness --format json --output probe.json -- python server.py")]
pub struct Args {
    /// The suites to run, separated by commas [default: all]
    #[arg(long, value_name = "SUITES", value_enum, value_delimiter = ',', ignore_case = true)]
    suites: Vec<Suite>,
    /// Run only this case, as --dry-run names it; * stands for any text (repeatable)
    #[arg(long = "case", value_name = "NAME")]
    cases: Vec<String>,
    /// The same seed gives the same traffic and the same JSON report
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let flags = &args.target;
    flags.check()?;
    let mut folder = flags.folder(None)?;
    let context = flags.context(args.seed, Some(MAX_CALLS), &folder)?;
    let mut run = Run::begin(&context, flags)?;
    for era in &mut run.eras {
        let suites =
            Suite::value_variants().iter().filter(|suite| args.suites.is_empty() || args.suites.contains(suite));
        era.cases = suites.flat_map(|suite| suite.cases(&era.server)).filter(|case| args.names(&case.name)).collect();
    }
    if run.eras.iter().all(|era| era.cases.is_empty()) {
        let no_tools = tool_calls::why_none_is_allowed(&run.plan()).map(|why| format!("No tool may be called: {why}"));
        run.abandon()?;
        let problem = if args.cases.is_empty() {
            "the chosen suites have no case for this server; --dry-run without --suites lists all cases"
        } else {
            "no case for this server has such a name; --dry-run without --case lists them"
        };
        bail!("{problem}{}", no_tools.map(|why| format!(". {why}")).unwrap_or_default());
    }
    if flags.dry_run {
        return run.list();
    }
    let (mut merged, history) = run.perform()?;
    history.annotate(&mut merged);
    // What was not sent cannot show that an entry of the baseline is stale.
    merged.report.excused.is_partial |= !args.suites.is_empty() || !args.cases.is_empty();
    merged.save(&context.folder, &mut (context.redactor)())?;
    commit(&context, &mut folder);
    flags.report.write(&merged.report)?;
    let folder = shown(&context.folder);
    print_stderr(&escape::text_in_log(
        &match merged.report.findings.iter().filter(|found| !found.is_pedantic).count() {
            0 => format!("The captures are in {folder}\n"),
            _ => format!("The captures and cases are in {folder}; `mcplint replay CASE` tells whether one is fixed\n"),
        },
    ));
    conclude(&context, flags, &merged.report)
}

impl Args {
    /// A name without a subject stands for the case of every tool.
    fn names(&self, case: &str) -> bool {
        let patterns = Vec::from_iter(self.cases.iter().cloned().map(Pattern));
        Pattern::admit(&patterns, Some(case)) || Pattern::admit(&patterns, case.split(':').next())
    }
}

/// A run that was interrupted does not replace the earlier one.
pub fn commit(context: &ProbeContext, folder: &mut SaveFolder) {
    if !context.is_interrupted.load(Ordering::Relaxed) {
        folder.commit();
    }
}

pub fn conclude(context: &ProbeContext, flags: &TargetArgs, report: &Report) -> anyhow::Result<Exit> {
    if context.is_interrupted.load(Ordering::Relaxed) {
        bail!("interrupted; the report holds the cases that had run");
    }
    flags.report.exit(report, "check the URL or the command")
}

/// A server that has been found to speak MCP.
pub struct Run<'a> {
    context: &'a Arc<ProbeContext>,
    flags: &'a TargetArgs,
    pub eras: Vec<Era>,
    runs_alone: bool,
    /// The report of the connection on which mcplint logged in.
    login: Option<crate::engine::Report>,
}

impl<'a> Run<'a> {
    /// If the server speaks no era, this writes what report there is.
    pub fn begin(context: &'a Arc<ProbeContext>, flags: &'a TargetArgs) -> anyhow::Result<Run<'a>> {
        Run::detect(context, flags, true)
    }

    /// For a later run of several, which share one report.
    pub fn begin_again(context: &'a Arc<ProbeContext>, flags: &'a TargetArgs) -> anyhow::Result<Run<'a>> {
        Run::detect(context, flags, false)
    }

    fn detect(context: &'a Arc<ProbeContext>, flags: &'a TargetArgs, may_report: bool) -> anyhow::Result<Run<'a>> {
        let detect = || {
            let _progress = progress_bar("{spinner} Detecting the server's revisions and transports ({elapsed})", 0);
            probe::detect(context)
        };
        let (login, detected) = match context.options.login.as_ref().map(|_| login::log_in(context)).transpose()? {
            Some(Err(nothing)) => (None, nothing),
            login => (login.and_then(Result::ok), detect()?),
        };
        match detected {
            Detected::Eras { eras, runs_alone } => Ok(Run { context, flags, eras, runs_alone, login }),
            Detected::Nothing { why, report } => {
                let report = flags.report.with_timeline(*report);
                if may_report && (!flags.report.is_text_on_stdout() || !report.findings.is_empty()) {
                    flags.report.write(&report)?;
                }
                // Only the engine has read the stderr of a server that exited.
                let exits = report.findings.iter().filter(|found| found.rule.is(Rule::ServerExited));
                let causes = report.notes.iter().chain(exits.map(|found| &found.message));
                bail!("{}", Vec::from_iter(causes.cloned().chain([why])).join("\n"))
            }
        }
    }

    fn plan(&self) -> ProbeResults {
        let probe = probe::list_cases(&self.eras, self.context.options.seed, |_, _| CaseStatus::Planned);
        ProbeResults { calls: self.planned_calls(), ..probe }
    }

    pub fn list(self) -> anyhow::Result<Exit> {
        let probe = self.plan();
        let report = &self.flags.report;
        self.abandon()?;
        let document = || escape::json(&json!({"version": 1, "probe": cases::json(&probe)}));
        let text = if report.format() == Format::Json { document() } else { escape::text_in_log(&cases::plan(&probe)) };
        destination::write_or_print(report.output.as_deref(), &text)?;
        Ok(Exit::Clean)
    }

    pub fn abandon(self) -> anyhow::Result<()> {
        self.eras.into_iter().try_for_each(Era::discard)
    }

    pub fn perform(mut self) -> anyhow::Result<(Merged, History)> {
        let count = self.eras.iter().flat_map(|era| &era.cases).filter(|case| case.skipped.is_none()).count();
        let progress = progress_bar("{bar:24} {pos}/{len} {wide_msg}", count as u64);
        let announce = |name: &str| {
            progress.set_message(printable(name).into_owned());
            progress.inc(1);
        };
        *lock(&self.context.calls) = self.planned_calls();
        let done = probe::run(self.context, &mut self.eras, self.runs_alone, &announce)?;
        let (history, calls) = (History::of(&self.eras, &done), lock(&self.context.calls).clone());
        let mut merged = probe::merge(&self.eras, done, self.context.options.seed);
        self.login.take().into_iter().for_each(|report| login::add_verdicts(&mut merged.report, report));
        merged.report = self.flags.report.with_timeline(merged.report);
        merged.report.excused.is_partial |= calls.is_over_budget;
        merged.report.probe.iter_mut().for_each(|probe| probe.calls = calls.clone());
        Ok((merged, history))
    }

    fn planned_calls(&self) -> ToolCalls {
        let (options, servers) = (&self.context.options, self.eras.iter().map(|era| &era.server));
        let barred = servers.clone().flat_map(|server| &server.tools).filter(|tool| tool.needs_allow_read_only());
        ToolCalls {
            budget: options.max_calls,
            planned: Budget::of_run(&self.eras, 0, options.seed).wanted(),
            allowed: servers.flat_map(|server| server.callable()).map(|tool| tool.name.clone()).collect(),
            barred_read_only: BTreeSet::from_iter(barred.map(|tool| &tool.name)).len(),
            ..ToolCalls::default()
        }
    }
}

/// Drawn only when stderr is a terminal, and cleared when it is dropped.
pub fn progress_bar(template: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
