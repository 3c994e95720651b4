//! `mcplint exam`, taken by a client that is this test executable run again.

#[cfg(unix)]
mod bench;
mod choosing;
mod client;
mod faults;
mod http;
mod login;
mod own_client;
mod reports;
#[cfg(unix)]
mod running;
mod scenarios;
mod serving;

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::isolated;

/// Lists `SCENARIO=FAULT` pairs for the client, separated by spaces.
const FAULTS_VARIABLE: &str = "EXAM_FAULTS";
/// The arguments that make this executable the client.
const CLIENT: [&str; 4] = ["--exact", "exam::client::take_the_scenario", "--ignored", "--nocapture"];
const UNFINISHED: &str = "exam-task-unfinished";

/// A mistake that the client can be told to make, and the rule that has to catch it.
pub struct Fault {
    /// `name`, or `name@revision`.
    pub scenario: &'static str,
    pub name: &'static str,
    pub rule: &'static str,
}

/// Within the client: whether it is to make this mistake in its scenario.
pub fn has_fault(name: &str) -> bool {
    let pair =
        format!("{}@{}={name}", variable("MCP_CONFORMANCE_SCENARIO"), variable("MCP_CONFORMANCE_PROTOCOL_VERSION"));
    variable(FAULTS_VARIABLE).split(' ').any(|listed| listed == pair)
}

pub fn context() -> Value {
    serde_json::from_str(&variable("MCP_CONFORMANCE_CONTEXT")).unwrap()
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

/// A folder to run in, which is also the per-user folder.
struct Room(TempDir);

impl Room {
    fn new() -> Room {
        Room(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn mcplint(&self) -> Command {
        isolated(self.0.path())
    }

    fn exam(&self, flags: &[&str]) -> Command {
        let mut command = self.mcplint();
        command.arg("exam").args(flags);
        command
    }

    /// Has the test client take the exam with these `SCENARIO=FAULT` pairs.
    fn sit(&self, flags: &[&str], faults: &str) -> Output {
        let mut command = self.exam(flags);
        command.args(["--timeout", "120", "--"]).arg(std::env::current_exe().unwrap());
        command.args(CLIENT).env(FAULTS_VARIABLE, faults).output().unwrap()
    }

    fn listed(&self) -> Vec<Value> {
        items(&json(&self.exam(&["--list", "--format", "json"]).output().unwrap())["scenarios"]).to_vec()
    }
}

fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[track_caller]
fn assert_refused(output: &Output, complaint: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && said.contains(complaint), "{}: {said}", output.status);
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
