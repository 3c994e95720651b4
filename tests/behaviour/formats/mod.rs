//! The formats of a report, and its scores. `tests/formats` checks them with outside parsers.

mod documents;
mod harm;
mod hostile;
mod locations;
mod page;
mod scores;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{self, traffic};

struct Folder(TempDir);

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    /// Holds `notes.jsonl`: an opening, and then `records`.
    fn with(records: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("notes.jsonl", &(preamble() + &traffic::opening() + records));
        folder
    }

    /// Its server breaks one MUST, on line 10.
    fn faulty() -> Folder {
        Folder::with(&traffic::calls(&[2, 2]))
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, arguments: &[&str]) -> Run {
        let mut command = support::isolated(self.0.path());
        let output = command.args(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// `flags` are separated by spaces.
    fn lint(&self, flags: &str) -> Run {
        self.run(&Vec::from_iter(["lint", "notes.jsonl"].into_iter().chain(flags.split_whitespace())))
    }
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }
}

fn preamble() -> String {
    traffic::preamble("notes.js", "2026-01-02T03:04:05Z")
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
