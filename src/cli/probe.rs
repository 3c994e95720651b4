mod folder;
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
use super::output::{print, print_aside, shown};
use crate::engine::{CaseStatus, Probed, Report, ToolCalls};
use crate::probe::{self, Bench, Budget, Detected, Era, History, Settled, Suite};
use crate::report::{cases, escape, tool_calls};
use crate::rulebook::Rule;
use crate::sync::lock;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::printable;
pub use folder::Folder;
pub use target::{MAX_CALLS, TargetArgs};

/// Test a server with no client: send it what the specification allows, and what it forbids
///
/// Finds the eras and transports that the server speaks, and tests each with what the server declares.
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
    let bench = flags.bench(args.seed, Some(MAX_CALLS), &folder)?;
    let mut run = Run::begin(&bench, flags)?;
    for era in &mut run.eras {
        let suites =
            Suite::value_variants().iter().filter(|suite| args.suites.is_empty() || args.suites.contains(suite));
        era.cases = suites.flat_map(|suite| suite.cases(&era.server)).filter(|case| args.names(&case.name)).collect();
    }
    if run.eras.iter().all(|era| era.cases.is_empty()) {
        let no_tools = tool_calls::why_none_is_allowed(&run.plan()).map(|why| format!("No tool may be called: {why}"));
        run.abandon()?;
        let problem = if args.cases.is_empty() {
            "the chosen suites have no case for this server; --dry-run without --suites lists those of the others"
        } else {
            "no case for this server has such a name; --dry-run without --case lists them"
        };
        bail!("{problem}{}", no_tools.map(|why| format!(". {why}")).unwrap_or_default());
    }
    if flags.dry_run {
        return run.list();
    }
    let (mut settled, history) = run.perform()?;
    history.annotate(&mut settled);
    // What was not sent cannot show that an entry of the baseline is stale.
    settled.report.excused.is_partial |= !args.suites.is_empty() || !args.cases.is_empty();
    settled.save(&bench.folder, &mut (bench.redactor)())?;
    commit(&bench, &mut folder);
    flags.report.write(&settled.report)?;
    let folder = shown(&bench.folder);
    print_aside(&escape::text_in_log(&match settled.report.findings.len() {
        0 => format!("The captures are in {folder}\n"),
        _ => format!("The captures and cases are in {folder}; `mcplint replay CASE` tells whether one is fixed\n"),
    }));
    conclude(&bench, flags, &settled.report)
}

impl Args {
    /// A name without a subject stands for the case of every tool.
    fn names(&self, case: &str) -> bool {
        let patterns = Vec::from_iter(self.cases.iter().cloned().map(Pattern));
        Pattern::admit(&patterns, Some(case)) || Pattern::admit(&patterns, case.split(':').next())
    }
}

/// A run that was interrupted does not replace the earlier one.
pub fn commit(bench: &Bench, folder: &mut Folder) {
    if !bench.is_interrupted.load(Ordering::Relaxed) {
        folder.commit();
    }
}

pub fn conclude(bench: &Bench, flags: &TargetArgs, report: &Report) -> anyhow::Result<Exit> {
    if bench.is_interrupted.load(Ordering::Relaxed) {
        bail!("interrupted; the report holds the cases that had run");
    }
    flags.report.exit(report, "check the URL or the command")
}

/// A server that has been found to speak MCP.
pub struct Run<'a> {
    bench: &'a Arc<Bench>,
    flags: &'a TargetArgs,
    pub eras: Vec<Era>,
    runs_alone: bool,
}

impl<'a> Run<'a> {
    /// If the server speaks no era, this writes what report there is.
    pub fn begin(bench: &'a Arc<Bench>, flags: &'a TargetArgs) -> anyhow::Result<Run<'a>> {
        let progress = progress_bar("{spinner} Finding out what the server speaks ({elapsed})", 0);
        let detected = probe::detect(bench);
        drop(progress);
        match detected? {
            Detected::Eras { eras, runs_alone } => Ok(Run { bench, flags, eras, runs_alone }),
            Detected::Nothing { why, report } => {
                if !flags.report.is_text_on_stdout() || !report.findings.is_empty() {
                    flags.report.write(&report)?;
                }
                // Only the engine has read the stderr of a server that exited.
                let exits = report.findings.iter().filter(|found| found.rule.index == Rule::ServerExited as usize);
                let causes = report.notes.iter().chain(exits.map(|found| &found.message));
                bail!("{}", Vec::from_iter(causes.cloned().chain([why])).join("\n"))
            }
        }
    }

    fn plan(&self) -> Probed {
        let probed = probe::account(&self.eras, self.bench.options.seed, |_, _| CaseStatus::Planned);
        Probed { calls: self.planned_calls(), ..probed }
    }

    pub fn list(self) -> anyhow::Result<Exit> {
        let probed = self.plan();
        let report = &self.flags.report;
        self.abandon()?;
        let document = || escape::json(&json!({"version": 1, "probe": cases::json(&probed)}));
        let text =
            if report.format() == Format::Json { document() } else { escape::text_in_log(&cases::plan(&probed)) };
        report.output.as_ref().map_or_else(|| print(&text), |path| destination::write(path, &text))?;
        Ok(Exit::Clean)
    }

    pub fn abandon(self) -> anyhow::Result<()> {
        self.eras.into_iter().try_for_each(Era::discard)
    }

    pub fn perform(mut self) -> anyhow::Result<(Settled, History)> {
        let count = self.eras.iter().flat_map(|era| &era.cases).filter(|case| case.skipped.is_none()).count();
        let progress = progress_bar("{bar:24} {pos}/{len} {wide_msg}", count as u64);
        let announce = |name: &str| {
            progress.set_message(printable(name).into_owned());
            progress.inc(1);
        };
        *lock(&self.bench.calls) = self.planned_calls();
        let done = probe::run(self.bench, &mut self.eras, self.runs_alone, &announce)?;
        let (history, calls) = (History::of(&self.eras, &done), lock(&self.bench.calls).clone());
        let mut settled = probe::settle(&self.eras, done, self.bench.options.seed);
        settled.report.excused.is_partial |= calls.is_over_budget;
        settled.report.probed.iter_mut().for_each(|probed| probed.calls = calls.clone());
        Ok((settled, history))
    }

    fn planned_calls(&self) -> ToolCalls {
        let (options, servers) = (&self.bench.options, self.eras.iter().map(|era| &era.server));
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
fn progress_bar(template: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
