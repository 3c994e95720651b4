//! What decides whether a run fails: flags, `mcplint.toml`, baselines and house rules.

mod baseline;
mod config;
mod flags;
mod house;
mod pedantic;
mod schemas;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support;

const BACKWARDS: &str = "progress-not-increasing";

/// A folder to work in. It starts with an empty `mcplint.toml`, which ends the search for one.
struct Project(TempDir);

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Project {
    fn new() -> Project {
        let project = Project(TempDir::new().unwrap());
        project.write("mcplint.toml", "");
        project
    }

    /// With `run.txt`.
    fn of(transcript: impl AsRef<[u8]>) -> Project {
        let project = Project::new();
        project.write("run.txt", transcript);
        project
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run_in(&self, folder: &str, line: &str) -> Run {
        let mut command = support::mcplint();
        command.args(line.split_whitespace()).current_dir(self.0.path().join(folder));
        let output = command.env_remove("MCPLINT_NO_CONFIG").env("MCPLINT_HOME", self.0.path()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn run(&self, line: &str) -> Run {
        self.run_in("", line)
    }

    fn lint(&self, flags: &str) -> Run {
        self.run(&format!("lint run.txt --format json {flags}"))
    }
}

impl Run {
    fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }

    /// One member of each item of a list in the report.
    fn each(&self, list: &str, member: &str) -> Vec<String> {
        let items = self.report().pointer(list).unwrap().as_array().unwrap().clone();
        items.iter().map(|item| item[member].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn finds(&self, code: i32, rules: &[&str]) {
        assert_eq!(self.each("/findings", "rule"), rules);
        assert_eq!(self.code, code, "{}", self.stderr);
    }

    #[track_caller]
    fn refuses(&self, complaint: &str) {
        assert!(self.code == 2 && self.stderr.contains(complaint), "{}: {}", self.code, self.stderr);
    }
}

fn repository_file(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// In 2025-06-18, where progress goes backwards once.
fn backwards() -> String {
    repository_file("tests/samples/transcript.txt")
}

/// A method, its params and its result.
type Call = (&'static str, Value, Value);

/// A handshake in 2025-06-18 and then `calls`, with ids from `first_id`.
fn transcript(first_id: u64, calls: &[Call]) -> String {
    let handshake: String = backwards().split_inclusive('\n').take(3).collect();
    (first_id..).zip(calls).fold(handshake, |text, (id, (method, params, result))| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        format!("{text}--> {request}\n<-- {}\n", json!({"jsonrpc": "2.0", "id": id, "result": result}))
    })
}

/// Of tools that lack their `inputSchema`.
fn faulty_listing<S: AsRef<str>>(names: &[S]) -> Call {
    let tools = names.iter().map(|name| json!({"name": name.as_ref(), "description": "Does one thing."}));
    ("tools/list", json!({}), json!({"tools": Value::from_iter(tools)}))
}

fn call(tool: &str, result: Value) -> Call {
    ("tools/call", json!({"name": tool}), result)
}

/// Its text block lacks the text.
fn faulty_call(tool: &str) -> Call {
    call(tool, json!({"content": [{"type": "text"}]}))
}
