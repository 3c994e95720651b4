//! Faults: those that `--inject` causes, and those that mcplint has to survive.

#[cfg(debug_assertions)]
mod crashes;
mod inject;
mod messages;
mod peers;
#[cfg(target_os = "linux")]
mod resources;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{mcplint, traffic};

/// The exit code and JSON report of `mcplint lint`.
fn lint(capture: &Path, variables: &[(&str, &str)]) -> (i32, Value) {
    let output =
        mcplint().args(["lint", "--format", "json"]).arg(capture).envs(variables.iter().copied()).output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")))
}

/// The same, for these records after a faultless opening on stdio.
fn lint_after_opening(records: &str, variables: &[(&str, &str)]) -> (i32, Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, traffic::preamble("notes.js", "2026-01-02T03:04:05Z") + &traffic::opening() + records)
        .unwrap();
    lint(file.path(), variables)
}

/// `mcplint wrap` around a server that says back what it is told.
struct Echo {
    wrap: Child,
    capture: tempfile::NamedTempFile,
}

impl Echo {
    fn start(variables: &[(&str, &str)]) -> Echo {
        let (mut command, capture) = (mcplint(), tempfile::NamedTempFile::new().unwrap());
        command.args(["wrap", "--capture"]).arg(capture.path()).args(["--", "cat"]).envs(variables.iter().copied());
        Echo {
            wrap: command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
            capture,
        }
    }

    fn assert_relays(&mut self, line: &str) {
        let (stdin, mut back) = (self.wrap.stdin.as_mut().unwrap(), String::new());
        std::thread::scope(|scope| {
            scope.spawn(|| writeln!(stdin, "{line}").unwrap());
            BufReader::new(self.wrap.stdout.as_mut().unwrap()).read_line(&mut back).unwrap();
        });
        assert!(back.strip_suffix('\n') == Some(line));
    }

    /// What it said on stderr, and the report on its capture.
    fn end(self) -> (String, Value) {
        let output = self.wrap.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        (String::from_utf8(output.stderr).unwrap(), lint(self.capture.path(), &[]).1)
    }
}

const NOTIFICATION: &str = r#"{"jsonrpc":"2.0","method":"notifications/progress"}"#;

/// As "SIDE RULE", in the order found.
fn findings(report: &Value) -> Vec<String> {
    let describe = |found: &Value| format!("{} {}", found["side"].as_str().unwrap(), found["rule"].as_str().unwrap());
    report["findings"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
fn assert_noted(report: &Value, words: &str) {
    assert!(report["notes"].to_string().contains(words), "{words} is not in {}", report["notes"]);
}
