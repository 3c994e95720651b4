//! `probe` and `replay`, against a fixture server with and without planted faults.

mod budget;
mod conformance;
mod fixture;
mod fuzz;
mod harm;
mod ledger;
mod lock;
mod mapping;
mod recheck;
mod replay;
mod robustness;
mod running;
mod saving;
mod security;

use std::collections::BTreeSet;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::isolated;
use fixture::{Era, Fixture, Hook, Listening};

fn tables() -> Vec<&'static Table> {
    vec![
        &conformance::TABLE,
        &robustness::TABLE,
        &fuzz::TABLE,
        &security::TABLE,
        &running::TABLE,
        &budget::TABLE,
        &harm::TABLE,
    ]
}

/// The faults that one suite has to find.
pub struct Table {
    pub suite: &'static str,
    /// Listed beside the fixture's own.
    pub tools: fn() -> Vec<Value>,
    /// Runs on every turn, with or without a fault.
    pub sound: Hook,
    pub faults: &'static [Fault],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    Http,
    Sse,
}

pub struct On;

impl On {
    pub const ALL: &[Transport] = &[Transport::Stdio, Transport::Http];
    pub const STDIO: &[Transport] = &[Transport::Stdio];
    pub const HTTP: &[Transport] = &[Transport::Http];
}

pub struct Fault {
    case: &'static str,
    rule: &'static str,
    plant: Hook,
    on: &'static [Transport],
    era: Era,
    /// Holds with and without the fault.
    given: Option<Hook>,
    args: &'static [&'static str],
}

impl Fault {
    pub const fn new(case: &'static str, rule: &'static str, plant: Hook) -> Fault {
        Fault { case, rule, plant, on: On::ALL, era: Era::Both, given: None, args: &[] }
    }

    pub const fn on(self, on: &'static [Transport]) -> Fault {
        Fault { on, ..self }
    }

    pub const fn era(self, era: Era) -> Fault {
        Fault { era, ..self }
    }

    pub const fn given(self, given: Hook) -> Fault {
        Fault { given: Some(given), ..self }
    }

    pub const fn args(self, args: &'static [&'static str]) -> Fault {
        Fault { args, ..self }
    }
}

/// Which fixture to serve. It reaches a stdio one as the text of a variable.
#[derive(Clone, Copy)]
struct Setup {
    table: &'static Table,
    /// An index into its faults, and whether that is planted or only its conditions hold.
    fault: Option<(usize, bool)>,
    era: Era,
}

const ERAS: [Era; 3] = [Era::Both, Era::Stateless, Era::Handshake];

impl Setup {
    fn sound(table: &'static Table, era: Era) -> Setup {
        Setup { table, fault: None, era }
    }

    /// With the first fault that is for `case` and `rule`.
    fn with(table: &'static Table, case: &str, rule: &str) -> Setup {
        let index = table.faults.iter().position(|fault| (fault.case, fault.rule) == (case, rule)).unwrap();
        Setup { table, fault: Some((index, true)), era: table.faults[index].era }
    }

    fn fixture(self) -> Arc<Fixture> {
        let mut hooks = vec![self.table.sound];
        if let Some((index, is_planted)) = self.fault {
            let fault = &self.table.faults[index];
            hooks.extend(fault.given.into_iter().chain(is_planted.then_some(fault.plant)));
        }
        Fixture::new(self.era, (self.table.tools)(), hooks)
    }

    fn serve(self, transport: Transport) -> Served {
        let listening = (transport != Transport::Stdio).then(|| Listening::start(self.fixture()));
        let words = match &listening {
            Some(listening) => vec![listening.url(if transport == Transport::Sse { "/sse" } else { "/mcp" })],
            None => {
                let era = ERAS.iter().position(|era| *era == self.era);
                let setup = serde_json::to_string(&(self.table.suite, self.fault, era)).unwrap();
                let script =
                    r#"FIXTURE=$1 exec "$0" --exact probe::stdio_fixture --ignored --nocapture 3>&1 >/dev/null"#;
                let program = std::env::current_exe().unwrap();
                ["--", "sh", "-c", script, program.to_str().unwrap(), &setup].map(str::to_owned).into()
            }
        };
        Served { words, home: TempDir::new().unwrap(), _listening: listening }
    }
}

#[test]
#[ignore = "it is the stdio server that other tests launch"]
fn stdio_fixture() {
    let Ok(setup) = std::env::var("FIXTURE") else { return };
    let (suite, fault, era): (String, _, usize) = serde_json::from_str(&setup).unwrap();
    let table = tables().into_iter().find(|table| table.suite == suite).unwrap();
    fixture::serve_stdio(&Setup { table, fault, era: ERAS[era] }.fixture());
}

struct Served {
    /// What names it on the command line.
    words: Vec<String>,
    home: TempDir,
    _listening: Option<Listening>,
}

impl Served {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(self.home.path());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).args(args);
        if !args.contains(&"--rate") {
            command.args(["--rate", "5000"]);
        }
        command.args(&self.words);
        command
    }

    fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    fn report(&self, args: &[&str]) -> Value {
        report_of(&self.run(&[&["probe", "--format", "json"], args].concat()))
    }
}

fn report_of(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn each<'a>(list: &'a Value, member: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[member].as_str().unwrap()).collect()
}

/// Without suite and subject.
fn bare(case: &Value) -> String {
    case["case"].as_str().unwrap().split(['/', ':']).nth(1).unwrap().to_owned()
}

/// One run of the prober, and the rule that it has to find; without one it has to find nothing.
struct Trial {
    setup: Setup,
    transport: Transport,
    args: Vec<String>,
    rule: Option<&'static str>,
}

fn trials(table: &'static Table) -> Vec<Trial> {
    let whole = |transport| {
        let args = ["--suites", table.suite, "--max-calls", "1000"].map(str::to_owned).into();
        Trial { setup: Setup::sound(table, Era::Both), transport, args, rule: None }
    };
    let mut trials = Vec::from([Transport::Stdio, Transport::Http, Transport::Sse].map(whole));
    for (index, fault) in table.faults.iter().enumerate() {
        let mut args = vec!["--case".to_owned(), format!("{}/{}", table.suite, fault.case)];
        args.extend(fault.args.iter().map(|arg| (*arg).to_owned()));
        let has_conditions = fault.given.is_some() || !fault.args.is_empty();
        for is_planted in [true, false].into_iter().filter(|is_planted| *is_planted || has_conditions) {
            let (setup, rule) =
                (Setup { table, fault: Some((index, is_planted)), era: fault.era }, is_planted.then_some(fault.rule));
            trials.extend(fault.on.iter().map(|&transport| Trial { setup, transport, args: args.clone(), rule }));
        }
    }
    trials
}

/// Each fault is found by its case, each case passes without it, and no case lacks a fault.
fn check(table: &'static Table) {
    const AT_ONCE: usize = 4;
    let (queue, reports) = (Mutex::new(trials(table).into_iter()), Mutex::new(Vec::new()));
    let work = || {
        for trial in std::iter::from_fn(|| queue.lock().unwrap().next()) {
            let args = trial.args.iter().map(String::as_str).chain(["--ignore", "sse-transport-deprecated"]);
            let report = trial.setup.serve(trial.transport).report(&Vec::from_iter(args));
            reports.lock().unwrap().push((trial, report));
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));

    let (mut problems, mut planned, mut passed) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (Trial { transport, args, rule, .. }, report) in reports.into_inner().unwrap() {
        let (found, cases) = (each(&report["findings"], "rule"), report["probe"]["cases"].as_array().unwrap());
        if !rule.map_or(found.is_empty(), |rule| found.contains(&rule)) {
            let (messages, failed) =
                (each(&report["findings"], "message"), cases.iter().filter(|case| case["status"] != "passed"));
            problems.push(format!(
                "{args:?} on {transport:?}: not {rule:?} but {found:?}\n  {messages:?}\n  {}",
                Value::from_iter(failed.cloned())
            ));
        }
        planned.extend(cases.iter().map(bare));
        passed.extend(cases.iter().filter(|case| rule.is_none() && case["status"] == "passed").map(bare));
    }
    let faulted = BTreeSet::from_iter(table.faults.iter().map(|fault| fault.case.to_owned()));
    problems.extend(planned.difference(&faulted).map(|case| format!("{case} has no planted fault")));
    problems.extend(faulted.difference(&passed).map(|case| format!("{case} never ran without a fault")));
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
