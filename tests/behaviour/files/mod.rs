//! `lint` and `export`: the subcommands that read recordings.

mod export;
mod formats;
mod har;
mod recorders;
#[cfg(unix)]
mod replacing;
mod secrets;
mod skipped;
mod spans;
mod text;

use std::io::{Seek, Write};

use serde_json::{Value, json};

/// One conversation in every format, in which progress goes backwards once, and where that is.
const SAMPLES: [(&str, &str, u64); 7] = [
    ("capture-v1.jsonl", "line", 15),
    ("inspector-network.json", "entry", 2),
    ("inspector-protocol.json", "entry", 4),
    ("mcpsnoop.jsonl", "line", 7),
    ("session.har", "entry", 2),
    ("trace.jsonl", "line", 12),
    ("transcript.txt", "line", 6),
];

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn run(args: &[&str], stdin: impl AsRef<[u8]>) -> Run {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(stdin.as_ref()).unwrap();
    file.rewind().unwrap();
    let output = crate::support::mcplint().args(args).stdin(file).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn lint(content: impl AsRef<[u8]>) -> Value {
    let run = run(&["lint", "-", "--format", "json"], content);
    serde_json::from_str(&run.stdout).expect(&run.stderr)
}

/// The rules broken at the level of a MUST.
fn errors(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["level"] == "must").map(|finding| finding["rule"].as_str().unwrap()).collect()
}

fn messages(content: impl AsRef<[u8]>) -> Vec<Value> {
    let run = run(&["export", "-", "--format", "messages"], content);
    assert_eq!(run.code, 0, "{}", run.stderr);
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn pairs(headers: &[(&str, &str)]) -> Value {
    headers.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}
