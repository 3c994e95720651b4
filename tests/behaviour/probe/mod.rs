//! `probe` and `replay`, against a fixture server with and without planted faults.

mod conformance;
mod fixture;
mod ledger;
mod replay;
mod robustness;
mod running;

use std::collections::BTreeSet;
use std::process::{Command, Output};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::isolated;
use fixture::{Era, Fixture, Hook, Listening};

fn tables() -> Vec<&'static Table> {
    vec![&conformance::TABLE, &robustness::TABLE, &running::TABLE]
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
    pub const SSE: &[Transport] = &[Transport::Sse];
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
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).args(args).args(&self.words);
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

/// Each fault is found by its case, each case passes without it, and no case lacks a fault.
fn check(table: &'static Table) {
    let (mut problems, mut planned, mut passed) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let mut expect_clean = |setup: Setup, transport, args: &[&str]| {
        let report = setup.serve(transport).report(&[args, &["--ignore", "sse-transport-deprecated"]].concat());
        for finding in report["findings"].as_array().unwrap() {
            let (rule, case) = (&finding["rule"], &finding["occurrences"][0]["case"]);
            problems.push(format!("sound on {transport:?}, {:?}: {rule} in {case}: {}", setup.era, finding["message"]));
        }
        let cases = report["probe"]["cases"].as_array().unwrap();
        planned.extend(cases.iter().map(bare));
        passed.extend(cases.iter().filter(|case| case["status"] == "passed").map(bare));
    };
    for (transport, era) in [(Transport::Stdio, Era::Both), (Transport::Http, Era::Both), (Transport::Sse, Era::Both)] {
        expect_clean(Setup::sound(table, era), transport, &["--suites", table.suite]);
    }
    let mut missed = Vec::new();
    for (index, fault) in table.faults.iter().enumerate() {
        let case = format!("{}/{}", table.suite, fault.case);
        let args = [&["--case", &case], fault.args].concat();
        let setup = |is_planted| Setup { table, fault: Some((index, is_planted)), era: fault.era };
        for &transport in fault.on {
            if fault.given.is_some() || !fault.args.is_empty() {
                expect_clean(setup(false), transport, &args);
            }
            let report = setup(true).serve(transport).report(&args);
            let (found, cases) = (each(&report["findings"], "rule"), &report["probe"]["cases"]);
            if !found.contains(&fault.rule) {
                missed.push(format!("{case} on {transport:?}: no {} in {found:?}; {cases}", fault.rule));
            }
        }
    }
    let faulted = BTreeSet::from_iter(table.faults.iter().map(|fault| fault.case.to_owned()));
    problems.append(&mut missed);
    problems.extend(planned.difference(&faulted).map(|case| format!("{case} has no planted fault")));
    problems.extend(faulted.difference(&passed).map(|case| format!("{case} never ran without a fault")));
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
