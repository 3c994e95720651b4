//! Starts the server that an agent wrote, checks its task, and runs the scenario's probe cases on it.

use std::ffi::OsString;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::ValueEnum;
use url::Url;

use super::dropped::DroppedCases;
use super::server_check::{Checked, Checker};
use super::{ServerCase, Workspace};
use crate::engine::Report;
use crate::exam::{ClientProcess, exit_words, fresh_value};
use crate::probe::{self, Detected, Opening, Setup, Suite, load_adjusted};
use crate::state::Transport;
use crate::syntax::duration::spoken;
use crate::syntax::pattern::Pattern;

pub(super) const SCRIPT: &str = "start.sh";
pub(super) const NOTE_VARIABLE: &str = "NOTE";
/// A script may lack the right to be executed, or may leave the server running in the background.
const LAUNCHER: &str = r#"if [ -x "$0" ]; then "./$0" "$1"; else sh "$0" "$1"; fi && exec sleep 86400"#;
/// A server that does not listen by then fails its trial.
const START_UP_LIMIT: Duration = Duration::from_secs(30);
/// A request times out after this long.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// The probe's remaining cases do not run after this long.
const PROBE_LIMIT: Duration = Duration::from_secs(120);

pub struct LaunchedServer {
    pub process: ClientProcess,
    pub url: Url,
    note: String,
}

pub struct Verdict {
    pub report: Report,
    /// What a server did not do of its task. For a client, the report says that.
    pub unfinished: Option<String>,
    /// Why one of a server's cases could not be judged.
    pub unjudged: Option<String>,
}

impl Verdict {
    pub fn without_traffic(unfinished: String) -> Verdict {
        Verdict { report: Report::new(String::new()), unfinished: Some(unfinished), unjudged: None }
    }
}

impl LaunchedServer {
    /// Returns once the server listens.
    pub async fn start(workspace: &Workspace<'_>, log: File) -> anyhow::Result<Checked<LaunchedServer>> {
        if !workspace.path.join(SCRIPT).is_file() {
            return Ok(Err(format!("the agent wrote no {SCRIPT}")));
        }
        let (address, note) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?, fresh_value());
        let port = address.port().to_string();
        let variables = [("PORT", port.as_str().into()), (NOTE_VARIABLE, note.as_str().into())];
        let mut command = workspace.command(&["sh", "-c", LAUNCHER, SCRIPT, &port].map(OsString::from), &variables)?;
        command.stdin(Stdio::null());
        let mut process = ClientProcess::spawn(command, log).with_context(|| format!("cannot run {SCRIPT} with sh"))?;
        let (started, limit) = (Instant::now(), load_adjusted(START_UP_LIMIT));
        while tokio::net::TcpStream::connect(address).await.is_err() {
            if let Ok(status) = tokio::time::timeout(Duration::from_millis(50), process.exit()).await {
                return Ok(Err(format!("{SCRIPT} started no server ({})", exit_words(status?))));
            }
            if started.elapsed() > limit {
                return Ok(Err(format!("{SCRIPT} started no server on its port within {}", spoken(START_UP_LIMIT))));
            }
        }
        Ok(Ok(LaunchedServer { process, url: format!("http://{address}/mcp").parse()?, note }))
    }
}

/// `setup` gives the settings for a client of the server's URL.
pub fn try_server(case: ServerCase, server: &LaunchedServer, setup: &dyn Fn() -> Setup) -> anyhow::Result<Verdict> {
    let ServerCase { scenario, revision } = case;
    let dropped = DroppedCases::default();
    let context = |origin: &Option<String>| {
        let mut setup = setup();
        let (engine, dropped) = (setup.engine, dropped.clone());
        setup.engine = Box::new(move |source| engine(source).observed_by(dropped.clone()));
        let options = &mut setup.options;
        (options.timeout, options.keeps_cookies) = (load_adjusted(ANSWER_LIMIT), true);
        (options.origin, options.allowed_tools) = (origin.clone(), vec![Pattern("*".to_owned())]);
        setup.total_timeout = Some(load_adjusted(PROBE_LIMIT));
        setup.build()
    };
    let transport = Some(Transport::StreamableHttp);
    let opening =
        Opening { revisions: vec![revision], transport, limit: load_adjusted(ANSWER_LIMIT), ..Opening::default() };
    let connect = |origin| {
        let mut checker = Checker::new(context(origin)?, opening.clone(), server.note.clone());
        anyhow::Ok((checker.connect(), checker, origin))
    };
    // A server may demand an `Origin` that it trusts. It loses nothing by refusing a client that has none.
    let port = server.url.port().unwrap_or_default();
    let origins = [None, Some(format!("http://127.0.0.1:{port}")), Some(format!("http://localhost:{port}"))];
    let (mut opened, mut checker, mut origin) = connect(&origins[0])?;
    for other in &origins[1..] {
        if checker.refusal == Some(403) {
            checker.close()?.iter().for_each(probe::delete_capture);
            (opened, checker, origin) = connect(other)?;
        }
    }
    let mut unfinished = opened.and_then(|()| (scenario.check)(&mut checker)).err();
    let mut reports = checker.close()?;
    let context = context(origin)?;
    if unfinished.is_none() {
        match run_cases(case, &context)? {
            Some(report) => reports.push(report),
            None => unfinished = Some("the server did its task, but then could not be opened again".to_owned()),
        }
    }
    // A connection may also be lost by chance, so only a case that loses it twice counts.
    let mut suspects = dropped.take();
    suspects.retain(|name| scenario.cases.contains(&name.as_str()));
    if !suspects.is_empty() {
        run_cases(case, &context)?;
    }
    let unjudged = suspects.intersection(&dropped.take()).next().cloned();
    let unjudged =
        unjudged.map(|name| format!("the server closed the connection without an answer in the case `{name}`"));
    let report = reports.into_iter().reduce(Report::merged);
    let unfinished = unfinished.map(|why| context.text_redactor().redact_text(why));
    Ok(Verdict { report: report.context("no traffic was recorded")?, unfinished, unjudged })
}

fn run_cases(case: ServerCase, context: &std::sync::Arc<probe::ProbeContext>) -> anyhow::Result<Option<Report>> {
    let Detected::Eras { eras, runs_alone } = probe::detect(context)? else { return Ok(None) };
    let (mut eras, others): (Vec<_>, Vec<_>) = eras
        .into_iter()
        .partition(|era| era.server.revision == case.revision && era.server.transport == Transport::StreamableHttp);
    others.into_iter().try_for_each(probe::Era::discard)?;
    let [era] = &mut eras[..] else { return Ok(None) };
    let is_wanted = |kind: &str| kind.split_once('/').is_some_and(|(_, name)| case.scenario.cases.contains(&name));
    let planned = Suite::value_variants().iter().flat_map(|suite| suite.cases(&era.server));
    era.cases = planned.filter(|planned| is_wanted(planned.kind())).collect();
    let done = probe::run(context, &mut eras, runs_alone, &|_| {})?;
    Ok(Some(Report::clone(&probe::merge(&eras, done, context.options.seed).report)))
}
