//! One run of the agent, and its score.

use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};

use anyhow::Context;

use super::{Args, Role};
use crate::bench::{self, Agent, LaunchedServer, Sandbox, ServerCase, Verdict, Workspace, prompt};
use crate::capture::redact::Redactor;
use crate::cli::interrupt::{Interrupt, runtime};
use crate::cli::program_log::ProgramLog;
use crate::cli::runtime::wait_until_idle;
use crate::cli::scenario;
use crate::engine::Engine;
use crate::exam::{self, ClientProcess, ExamSession, ScenarioCase, exit_words};
use crate::probe::{Setup, Target};
use crate::protocol::{Revision, Side};
use crate::report::exam::{ScenarioScore, TrialFacts, is_unfinished_task, score_scenario};
use crate::report::outcomes;
use crate::rulebook::Level;
use crate::syntax::duration::spoken;

const AGENT_LOG: &str = "agent.log";

#[derive(Clone, Copy)]
pub enum Case {
    Client(ScenarioCase),
    Server(ServerCase),
}

impl Case {
    pub(super) fn all(role: Role) -> Vec<Case> {
        match role {
            Role::Client => exam::cases().map(Case::Client).collect(),
            Role::Server => bench::server_cases().map(Case::Server).collect(),
        }
    }

    pub fn revision(self) -> Revision {
        let (Case::Client(ScenarioCase { revision, .. }) | Case::Server(ServerCase { revision, .. })) = self;
        revision
    }

    pub fn area(self) -> String {
        match self {
            Case::Client(case) => case.scenario.area.to_string(),
            Case::Server(case) => case.scenario.area.to_owned(),
        }
    }

    pub fn name(self) -> String {
        match self {
            Case::Client(case) => case.name(),
            Case::Server(case) => format!("{}@{}", case.scenario.name, case.revision),
        }
    }
}

pub struct Trial {
    pub case: Case,
    pub has_docs: bool,
    /// Counted from 1.
    pub number: u16,
}

impl Trial {
    pub fn condition(&self) -> &'static str {
        if self.has_docs { "docs" } else { "no docs" }
    }

    /// A client's port and credentials are new in each run.
    pub fn sample_prompt(&self) -> anyhow::Result<String> {
        match self.case {
            Case::Server(case) => Ok(prompt::for_server(case, self.has_docs)),
            Case::Client(case) => runtime()?.block_on(async {
                let session = ExamSession::open(case, 0, None, Redactor::new(), mpsc::channel().0)?;
                let prompt = prompt::for_client(case, &session.setup, self.has_docs);
                session.close("").map(|_| prompt)
            }),
        }
    }
}

pub struct TrialRunner<'a> {
    pub args: &'a Args,
    pub agent: &'a Agent,
    pub sandbox: Option<&'a Sandbox>,
    pub interrupt: &'a Interrupt,
}

impl TrialRunner<'_> {
    /// Returns `None` if the trial was interrupted.
    pub fn run(&self, trial: &Trial, folder: &Path) -> anyhow::Result<Option<ScenarioScore>> {
        let docs = self.args.docs.as_deref().filter(|_| trial.has_docs);
        let workspace = Workspace::create(folder, docs, self.args.home.as_deref(), self.sandbox)?;
        let (side, verdict) = match trial.case {
            Case::Client(case) => (Side::Client, self.run_client(case, trial.has_docs, &workspace, folder)),
            Case::Server(case) => (Side::Server, self.run_server(case, trial.has_docs, &workspace, folder)),
        };
        if self.interrupt.is_set() {
            return Ok(None);
        }
        let Verdict { report, unfinished, unjudged } = verdict?;
        let mut score = score_scenario(&report, side, trial.case.name(), trial.case.area(), trial.case.revision());
        let mut failures = report.coverage.iter().filter(|tally| tally.failed && tally.side == side);
        let is_finished = unfinished.is_none() && !failures.clone().any(|tally| is_unfinished_task(tally.rule));
        let breaks_must =
            failures.any(|tally| tally.level == Level::Must && !tally.is_pedantic && !is_unfinished_task(tally.rule));
        let incomplete = || outcomes::incomplete(&report).filter(|_| report.is_inconclusive());
        if let Some(why) = unfinished.or(unjudged).or_else(incomplete).filter(|_| !breaks_must) {
            score.fail(why);
        }
        let cited = report.findings.iter().find(|finding| Some(finding.rule.name) == score.rule.as_deref());
        let source = cited.and_then(|finding| finding.occurrences.first()).map_or(0, |first| first.source);
        score.capture = report.sources.get(source).filter(|path| Path::new(path).is_file()).cloned();
        score.log = Some(folder.join(AGENT_LOG).display().to_string());
        let workspace = workspace.path.display().to_string();
        score.trial =
            Some(TrialFacts { number: trial.number, has_docs: trial.has_docs, is_finished, breaks_must, workspace });
        Ok(Some(score))
    }

    fn run_client(
        &self,
        case: ScenarioCase,
        has_docs: bool,
        workspace: &Workspace,
        folder: &Path,
    ) -> anyhow::Result<Verdict> {
        let capture = folder.join("capture.jsonl");
        let engine = Engine::new(capture.display().to_string()).with_policy(self.args.report.gate.policy().clone());
        let report = scenario::serve(case, 0, &capture, &self.args.redaction, engine, async |session| {
            let log = ProgramLog::create(&folder.join(AGENT_LOG))?;
            let prompt = prompt::for_client(case, &session.setup, has_docs);
            let mut process = self.agent.start(workspace, &prompt, &session.setup.variables, log.output()?)?;
            let (_, ending) = self.await_agent(&mut process).await?;
            wait_until_idle(session.recorder()).await;
            // In this order, so that the client is not blamed for how we end it.
            let feed = session.close(&ending);
            process.dismiss().await;
            log.save(self.args.redaction.redactor_for_command())?;
            feed
        })?;
        Ok(Verdict { report, unfinished: None, unjudged: None })
    }

    fn run_server(
        &self,
        case: ServerCase,
        has_docs: bool,
        workspace: &Workspace,
        folder: &Path,
    ) -> anyhow::Result<Verdict> {
        let (runtime, log) = (runtime()?, ProgramLog::create(&folder.join(AGENT_LOG))?);
        let variables = [
            ("MCP_CONFORMANCE_SCENARIO", case.scenario.name.into()),
            ("MCP_CONFORMANCE_PROTOCOL_VERSION", case.revision.name().into()),
        ];
        let (status, ending) = runtime.block_on(async {
            let mut process =
                self.agent.start(workspace, &prompt::for_server(case, has_docs), &variables, log.output()?)?;
            let ending = self.await_agent(&mut process).await;
            process.dismiss().await;
            ending
        })?;
        log.save(self.args.redaction.redactor_for_command())?;
        let log = ProgramLog::create(&folder.join("server.log"))?;
        let launched = runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.interrupt.wait() => Ok(Err(String::new())),
                launched = LaunchedServer::start(workspace, log.output()?) => launched,
            }
        })?;
        let verdict = match launched {
            Ok(server) => {
                let verdict = bench::try_server(case, &server, &|| self.setup(&server, folder));
                runtime.block_on(server.process.dismiss());
                verdict
            }
            Err(why) if status.is_some_and(|status| status.success()) => Ok(Verdict::without_traffic(why)),
            Err(why) => Ok(Verdict::without_traffic(format!("{why}; as for the agent, {ending}"))),
        };
        log.save(self.args.redaction.redactor_for_command())?;
        verdict
    }

    /// Returns the agent's exit status, if it has exited, and how its time ended in words.
    async fn await_agent(&self, process: &mut ClientProcess) -> anyhow::Result<(Option<ExitStatus>, String)> {
        let limit = self.args.timeout;
        Ok(tokio::select! {
            status = process.exit() => {
                let status = status.context("cannot wait for the agent")?;
                (Some(status), exit_words(status))
            }
            () = tokio::time::sleep(limit) => (None, format!("it was still running after {}", spoken(limit))),
            () = self.interrupt.wait() => (None, "it was stopped".to_owned()),
        })
    }

    fn setup(&self, server: &LaunchedServer, folder: &Path) -> Setup {
        let (policy, redaction) = (self.args.report.gate.policy().clone(), self.args.redaction.clone());
        let mut setup = Setup::new("bench", Target::Url(server.url.clone()), folder);
        setup.engine = Box::new(move |source| Engine::new(source).with_policy(policy.clone()));
        setup.redactor = Box::new(move || redaction.redactor_for_command());
        setup.is_interrupted = Arc::clone(&self.interrupt.flag);
        setup
    }
}
