mod listing;
mod runner;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};

use super::output::{ReportArgs, print_stderr, shown};
use super::redaction::RedactionArgs;
use super::save_folder::{FolderArgs, SaveFolder};
use super::{Exit, compare, scenario};
use crate::exam::{self, Area, ScenarioCase};
use crate::protocol::{Revision, Side};
use crate::report::exam::Scorecard;
use crate::report::threshold::NO_TRAFFIC;
use crate::report::{Report, words};
use runner::{ExamRunner, ScenarioResult};

/// Run a client through scenarios, and grade its traffic
///
/// For each scenario, starts its servers on loopback and runs CLIENT with the URL in place of
/// {url}, or else as the last argument. MCP_CONFORMANCE_SCENARIO names the scenario, MCPLINT_TASK
/// states its task, and MCP_CONFORMANCE_CONTEXT holds its steps and parameters as JSON.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:
  mcplint exam -- node client.js
  mcplint exam --scenario tools_call --revision 2025-11-25 -- python client.py --url {url}
  mcplint exam --list
  mcplint exam --serve elicitation-form@2025-11-25 --port 9000
  mcplint exam --compare old.json --compare new.json --report both.html",
    mut_arg("revision", |arg| arg.help("Run only the scenarios of this revision").help_heading(None)),
    mut_arg("min_score", |arg| arg.help("Exit with 1 if the mean of the scenarios is below this, from 0 to 100")),
    mut_arg("save", |arg| arg.help("Keep the captures and the client's output here [default: a new folder in ~/.mcplint/exams]")),
    mut_arg("badge", |arg| arg.help("Draw the exam's score as an SVG badge"))
)]
pub struct Args {
    /// Run only this scenario, as NAME or NAME@REVISION (repeatable)
    #[arg(long, value_name = "NAME")]
    scenario: Vec<String>,
    /// Run only the scenarios of these areas, separated by commas
    #[arg(long, value_name = "AREAS", value_enum, value_delimiter = ',', ignore_case = true)]
    area: Vec<Area>,
    /// Show the scenarios and their tasks, and run nothing
    #[arg(long, conflicts_with_all = ["client", "serve", "compare"])]
    list: bool,
    /// Keep this scenario running until Ctrl-C, for a client that you start yourself
    #[arg(long, value_name = "NAME", conflicts_with_all = ["client", "scenario", "area"])]
    serve: Option<String>,
    /// Serve on this port of loopback [default: a free one]
    #[arg(long, requires = "serve", conflicts_with = "stdio")]
    port: Option<u16>,
    /// Serve on stdin and stdout, until stdin closes
    #[arg(long, requires = "serve")]
    stdio: bool,
    /// End a scenario, and the client, after this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = crate::cli::seconds::parse)]
    timeout: Duration,
    /// Run this many scenarios at once
    #[arg(long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// What to call the client in the report [default: the name that it gives itself]
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// Compare with the results in this saved JSON report (repeatable)
    #[arg(long, value_name = "FILE")]
    compare: Vec<PathBuf>,
    #[command(flatten)]
    folder: FolderArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
    /// The client's command
    #[arg(last = true, value_name = "CLIENT")]
    client: Vec<OsString>,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    let revision = args.report.gate.take_revision();
    args.report.check()?;
    args.report.protect_command_files(&args.client)?;
    args.compare.iter().try_for_each(|saved| args.report.protect_input(saved))?;
    let cases = args.select(revision)?;
    if args.list {
        return listing::write(&cases, &args.report);
    }
    let mut report = Report::default();
    report.scorecards.others = compare::exams(&args.compare)?;
    // Unless this is the whole exam, the saved results of other scenarios are left out.
    for saved in report.scorecards.others.iter_mut().filter(|_| cases.len() < exam::cases().count()) {
        saved.scenarios.retain(|result| cases.iter().any(|case| scenario::is_named(&case.name(), &result.name)));
    }
    if args.client.is_empty() && args.serve.is_none() {
        if args.compare.is_empty() {
            bail!("name the client's command after --, as in `mcplint exam -- node client.js`, or use --list");
        }
        return args.report.write(&report).map(|()| Exit::Clean);
    }
    let mut runner = ExamRunner::open(&args.folder, &cases, &args.report, &args.redaction)?;
    let results = match cases.first().filter(|_| args.serve.is_some()) {
        Some(case) if args.stdio => vec![runner.serve_stdio(*case)?],
        Some(case) => vec![runner.serve_http(*case, args.port.unwrap_or(0))?],
        None => runner.run_all(&cases, &args.client, args.timeout, args.jobs.into())?,
    };
    runner.folder.commit();
    args.conclude(report, results, &runner.folder)
}

impl Args {
    fn select(&self, revision: Option<Revision>) -> anyhow::Result<Vec<ScenarioCase>> {
        let names = Vec::from_iter(self.scenario.iter().chain(&self.serve).cloned());
        let all = Vec::from_iter(exam::cases());
        let mut cases = scenario::pick(&all, ScenarioCase::name, &names, "`mcplint exam --list` shows them all")?;
        cases.retain(|case| self.area.is_empty() || self.area.contains(&case.scenario.area));
        cases.retain(|case| revision.is_none_or(|revision| revision == case.revision));
        let first = cases.first().context(
            "no scenario fits all of --scenario, --area and --revision; `mcplint exam --list` shows what there is",
        )?;
        if self.stdio && !first.scenario.works_on_stdio() {
            bail!("{} is about HTTP; serve it without --stdio", first.name());
        }
        if self.serve.is_some() {
            cases.truncate(1);
        }
        Ok(cases)
    }

    fn conclude(&self, mut report: Report, results: Vec<ScenarioResult>, folder: &SaveFolder) -> anyhow::Result<Exit> {
        let scenarios = Vec::from_iter(results.into_iter().map(|ScenarioResult { report: own, score }| {
            report.merge(own);
            score
        }));
        let mut report = self.report.with_timeline(report);
        report.excused.is_partial = scenarios.len() < exam::cases().count();
        report.scorecards.own = Some(Scorecard { label: self.label(&report), scenarios });
        // Silence is graded like any other failure, but no baseline makes it a pass.
        let is_silent = !std::mem::replace(&mut report.saw_traffic, true);
        if is_silent {
            report.note("the client sent no MCP request; check that it takes the URL from its last argument");
        }
        if self.stdio {
            print_stderr(&self.report.format().summary(&report));
            self.report.write_files(&report)?;
        } else {
            self.report.write(&report)?;
        }
        print_stderr(&format!("The captures are in {}\n", shown(&folder.path)));
        match self.report.exit(&report, "")? {
            Exit::Clean if is_silent => bail!("{NO_TRAFFIC}; see the client's output in the logs beside the captures"),
            exit => Ok(exit),
        }
    }

    fn label(&self, report: &Report) -> String {
        let named = Some(words::peers(&report.peers, Side::Client)).filter(|name| !name.is_empty());
        self.label.clone().or(named).unwrap_or_else(|| "the client".to_owned())
    }
}
