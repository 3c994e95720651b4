mod sweep;
mod trial;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::destination::{self, Format};
use super::interrupt::Interrupt;
use super::output::{ReportArgs, print_error, print_line, print_stderr, shown};
use super::redaction::RedactionArgs;
use super::{Exit, compare, scenario};
use crate::bench::{Agent, Sandbox, content_digest};
use crate::capture::folder;
use crate::probe::map_in_parallel;
use crate::protocol::Revision;
use crate::report::bench::AgentResults;
use crate::report::exam::{ScenarioScore, percent};
use crate::report::words::counted;
use crate::report::{Report, escape};
use crate::syntax::duration::spoken;
use crate::syntax::text::{printable, quote};
use sweep::Sweep;
use trial::{Case, Trial, TrialRunner};

/// Measure how well a coding agent writes MCP, with and without documentation
///
/// Runs AGENT once for each scenario, condition and trial, in a fresh workspace inside a sandbox.
/// The task takes the place of {prompt}, or else is its stdin. Only the traffic is graded.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:
  mcplint bench --role client --dry-run
  mcplint bench --role client --scenario tools_call --trials 3 -- my-agent --task {prompt}
  mcplint bench --role server --docs specification/ --output agent.json -- my-agent
  mcplint bench --compare one.json --compare other.json --report both.html",
    mut_arg("revision", |arg| arg.help("Run only the scenarios of this revision").help_heading(None)),
    mut_arg("min_score", |arg| arg.help("Exit with 1 if the mean of a condition's trials is below this, from 0 to 100")),
    mut_arg("badge", |arg| arg.hide(true)),
    mut_arg("update_baseline", |arg| arg.hide(true))
)]
pub struct Args {
    /// What the agent is to write
    #[arg(long, value_enum, ignore_case = true, required_unless_present = "compare")]
    role: Option<Role>,
    /// Run only this scenario, as NAME or NAME@REVISION (repeatable)
    #[arg(long, value_name = "NAME")]
    scenario: Vec<String>,
    /// Run only the scenarios of these areas, separated by commas
    #[arg(long, value_name = "AREAS", value_delimiter = ',')]
    area: Vec<String>,
    /// Run each trial a second time, with a read-only copy of this folder
    #[arg(long, value_name = "FOLDER")]
    docs: Option<PathBuf>,
    /// How often to run each scenario in each condition
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=1000))]
    trials: u16,
    /// End the agent after this long in one trial
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = crate::cli::seconds::parse)]
    timeout: Duration,
    /// Run this many trials at once
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Show the number of trials and the prompts, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Start the agent's home as a copy of this folder, for its settings and login [default: an empty home]
    #[arg(long, value_name = "FOLDER")]
    home: Option<PathBuf>,
    /// Let the agent, and the server that it wrote, run with all your rights
    #[arg(long)]
    no_sandbox: bool,
    /// Keep the trials in this folder, and resume an earlier run in it [default: a folder in ~/.mcplint/benches]
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// What to call the agent in the report [default: the name of its program]
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// Compare with the results in this saved JSON report (repeatable)
    #[arg(long, value_name = "FILE")]
    compare: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    redaction: RedactionArgs,
    /// The agent's command
    #[arg(last = true, value_name = "AGENT")]
    agent: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Role {
    Client,
    Server,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    let revision = args.report.gate.take_revision();
    // A server's cases send it what a broken client would, and every MUST counts.
    args.report.gate.strict |= args.role == Some(Role::Server);
    args.check()?;
    let mut agents = compare::benchmarks(&args.compare)?;
    let Some(role) = args.role.filter(|_| args.dry_run || !args.agent.is_empty() || agents.is_empty()) else {
        ensure!(args.agent.is_empty(), "say what the agent is to write, with --role client or --role server");
        return args.report.write(&report_of(agents)).map(|()| Exit::Clean);
    };
    let trials = args.plan(role, revision)?;
    if args.dry_run {
        return args.list(&trials);
    }
    let agent = Agent::new(&args.agent)?;
    let (results, path) = args.perform(role, &agent, &trials)?;
    let own = AgentResults::new(args.label.clone().unwrap_or_else(|| agent.name()), role.to_string(), results);
    let exit = args.exit(&own);
    agents.iter_mut().for_each(|other| other.keep_scenarios_of(&own));
    agents.insert(0, own);
    let mut report = report_of(agents);
    report.scorecards.has_run_agent = true;
    args.report.write(&report)?;
    print_line(&format!("The trials are in {}", shown(&path)));
    Ok(exit)
}

fn report_of(agents: Vec<AgentResults>) -> Report {
    let mut report = Report::default();
    report.scorecards.others = agents.iter().flat_map(AgentResults::scorecards).collect();
    report.scorecards.agents = agents;
    report
}

impl Args {
    /// Fails before any money is spent.
    fn check(&self) -> anyhow::Result<()> {
        self.report.check()?;
        self.report.protect_command_files(&self.agent)?;
        self.compare.iter().try_for_each(|saved| self.report.protect_input(saved))?;
        let has_no_place = |format| matches!(format, Format::Sarif | Format::Junit | Format::Github);
        if self.report.formats().any(has_no_place) || self.report.has_badge() || self.report.gate.update_baseline {
            bail!(
                "a benchmark has the formats text, concise, json, markdown and html, and no badge or baseline to write"
            );
        }
        for (flag, folder) in [("--docs", &self.docs), ("--home", &self.home)] {
            let Some(folder) = folder else { continue };
            ensure!(folder.is_dir(), "{flag}: {} is not a folder", shown(folder));
            let holds = |path: PathBuf| {
                let is_folder = |above: &Path| same_file::is_same_file(above, folder).unwrap_or(false);
                std::path::absolute(path).is_ok_and(|path| path.ancestors().any(is_folder))
            };
            ensure!(
                !self.report.paths().any(holds),
                "{flag}: {} is an input; write the report elsewhere",
                shown(folder)
            );
            ensure!(
                !holds(self.save.clone().map_or_else(folder::home, Ok)?),
                "{flag}: {} would hold the trials themselves; name a smaller folder, or another with --save",
                shown(folder)
            );
        }
        Ok(())
    }

    /// Each round comes whole before the next, so that a sweep that is cut short still compares its conditions.
    fn plan(&self, role: Role, revision: Option<Revision>) -> anyhow::Result<Vec<Trial>> {
        let all = Case::all(role);
        let listing = format!("`mcplint bench --role {role} --dry-run` shows them all");
        let mut cases = scenario::pick(&all, Case::name, &self.scenario, &listing)?;
        let is_in = |case: &Case, area: &String| case.area().eq_ignore_ascii_case(area);
        if let Some(unknown) = self.area.iter().find(|area| !all.iter().any(|case| is_in(case, area))) {
            bail!("there is no area {}; {listing}", quote(unknown));
        }
        cases.retain(|case| self.area.is_empty() || self.area.iter().any(|area| is_in(case, area)));
        cases.retain(|case| revision.is_none_or(|revision| revision == case.revision()));
        ensure!(!cases.is_empty(), "no scenario fits all of --scenario, --area and --revision; {listing}");
        let conditions = &[false, true][..1 + usize::from(self.docs.is_some())];
        let of_case = |number, case| conditions.iter().map(move |&has_docs| Trial { case, has_docs, number });
        let round = |number| cases.iter().flat_map(move |&case| of_case(number, case));
        Ok((1..=self.trials).flat_map(round).collect())
    }

    fn summary(&self, trials: usize) -> String {
        format!("{}, of at most {} each", counted(trials as u64, "trial"), spoken(self.timeout))
    }

    fn list(&self, trials: &[Trial]) -> anyhow::Result<Exit> {
        let (mut text, mut prompts) = (String::new(), Vec::new());
        for trial in trials.iter().filter(|trial| trial.number == 1) {
            let (prompt, area) = (trial.sample_prompt()?, trial.case.area());
            text += &format!("== {} ({area}), {}\n{prompt}\n", trial.case.name(), trial.condition());
            prompts
                .push(json!({"scenario": trial.case.name(), "area": area, "docs": trial.has_docs, "prompt": prompt}));
        }
        let listing = match self.report.format() {
            Format::Json => {
                escape::json(&json!({"version": 1, "count": trials.len(), "prompts": Value::from(prompts)}))
            }
            _ => format!("{text}This would run {}.\n", self.summary(trials.len())),
        };
        destination::write_or_print(self.report.output.as_deref(), &listing)?;
        Ok(Exit::Clean)
    }

    /// Returns the results in the order of `trials`, and the folder that holds them.
    fn perform(&self, role: Role, agent: &Agent, trials: &[Trial]) -> anyhow::Result<(Vec<ScenarioScore>, PathBuf)> {
        agent.check_exists()?;
        // Once before there is a folder, so that a refusal leaves nothing behind.
        self.sandbox(agent, None)?;
        let sweep = Sweep::open(self.save.as_deref(), &self.identity(role, agent)?)?;
        let (sandbox, interrupt) = (self.sandbox(agent, Some(&sweep.path))?, Interrupt::catch()?);
        let earlier = trials.iter().map(|trial| sweep.result_of(trial)).collect::<anyhow::Result<Vec<_>>>()?;
        let done = earlier.iter().flatten().count();
        let resumed = if done > 0 { format!("; resuming, since {done} had run before") } else { String::new() };
        print_stderr(&format!("Running {}{resumed}\n", self.summary(trials.len() - done)));
        let runner = TrialRunner { args: self, agent, sandbox: sandbox.as_ref(), interrupt: &interrupt };
        let run = |trial: &Trial| {
            let score = runner.run(trial, &sweep.begin(trial)?)?;
            let Some(score) = score.filter(|_| !interrupt.is_set()) else { return Ok(None) };
            sweep.keep(trial, &score)?;
            let (name, figure) = (printable(&score.name).into_owned(), percent(score.score));
            print_stderr(&format!("{figure:>5}  {name}, {}, trial {}\n", trial.condition(), trial.number));
            anyhow::Ok(Some(score))
        };
        let results = map_in_parallel(trials.iter().zip(earlier).collect(), self.jobs.into(), |(trial, earlier)| {
            if earlier.is_some() || interrupt.is_set() {
                Ok(earlier)
            } else {
                run(trial).inspect_err(|_| interrupt.set())
            }
        });
        let results = results.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
        let results = results.into_iter().collect::<Option<Vec<_>>>().with_context(|| {
            format!("stopped; the same command resumes with the trials that are missing in {}", shown(&sweep.path))
        })?;
        Ok((results, sweep.finish()?))
    }

    fn sandbox(&self, agent: &Agent, sweep: Option<&Path>) -> anyhow::Result<Option<Sandbox>> {
        if self.no_sandbox {
            return Ok(None);
        }
        let results = self.report.paths().chain(self.compare.iter().cloned()).filter(|path| path.is_file());
        let own = sweep::default_parent().into_iter().chain(self.save.clone()).chain(sweep.map(Path::to_owned));
        let sandbox = Sandbox::new(own.chain(self.docs.clone()).chain(results))?;
        if let Some((file, hidden)) = agent.files().find_map(|file| Some((file, sandbox.hides(file)?))) {
            bail!("the agent cannot read {}, since the sandbox hides {}; move the file", shown(file), shown(hidden));
        }
        Ok(Some(sandbox))
    }

    /// Everything that has to be the same for earlier trials to count.
    fn identity(&self, role: Role, agent: &Agent) -> anyhow::Result<String> {
        let files =
            agent.files().filter_map(|file| file.metadata().ok()).map(|file| (file.len(), file.modified().ok()));
        let folder = |path: &Option<PathBuf>| path.as_ref().map(|path| path.canonicalize()).transpose();
        let settings = (self.timeout, self.no_sandbox, self.report.gate.strict, &self.label);
        let docs = self.docs.as_deref().map(content_digest).transpose().context("cannot read the folder of --docs")?;
        let folders = (docs, folder(&self.home)?);
        Ok(format!("{:?}", (role.to_string(), agent.words(), Vec::from_iter(files), folders, settings)))
    }

    fn exit(&self, own: &AgentResults) -> Exit {
        let worst = own.trials.iter().filter_map(ScenarioScore::harm).max();
        let threshold = self.report.threshold();
        let shortfalls = Vec::from_iter(own.scorecards().iter().filter_map(|card| threshold.exam_shortfall(card)));
        shortfalls.iter().for_each(|shortfall| print_error(&anyhow!("{shortfall}")));
        let has_failed = threshold.fail_on.is_some_and(|least| worst >= Some(least));
        if has_failed || !shortfalls.is_empty() { Exit::Findings } else { Exit::Clean }
    }
}
