//! Captures with several launches, `mcplint run`, and captures that run out of room.

mod cut;
mod latest;
mod launches;
mod retention;
mod run;
mod trimming;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{self, eventually, mcp};

/// A project with the scripts `good` and `broken`, which are stdio servers, and `client SERVER…`.
struct Project(TempDir);

impl Project {
    fn new() -> Project {
        let project = Project(TempDir::new().unwrap());
        project.write("good", &format!("read _; echo '{}'; read _; exit 0", mcp::result(1)));
        project.write("broken", "echo starting; . ./good");
        // As the SDKs do, it passes on no variables but these.
        let launch = r#"env -i HOME="$HOME" PATH="$PATH" "$@""#;
        project.write("client", &format!("echo '{}' | {launch} >/dev/null", mcp::call(1)));
        project.write("mcplint.toml", "");
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn shell(&self, script: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_mcplint")).parent().unwrap().display();
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        shell.env("PATH", format!("{binaries}:/usr/bin:/bin"));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        shell
    }

    fn run(&self, script: &str) -> Output {
        self.shell(script).output().unwrap()
    }

    /// The verdict of a script that ends in a command of mcplint's with `--format json`.
    fn judge(&self, script: &str) -> Verdict {
        Verdict::of(self.run(script))
    }

    fn lint(&self, file: &str) -> Verdict {
        self.judge(&format!("mcplint lint --format json {file}"))
    }

    /// Starts `mcplint wrap` with these arguments, and leaves it running.
    fn wrap(&self, arguments: &str) -> Wrapped {
        let mut child = self.shell(&format!("exec mcplint wrap {arguments}")).spawn().unwrap();
        Wrapped { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn wait_for(&self, name: &str, text: &str) {
        eventually(text, || fs::read_to_string(self.path(name)).ok().filter(|found| found.contains(text)));
    }

    /// The names in a folder, in order.
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }
}

struct Wrapped {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Wrapped {
    fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Sends a line, and returns the next one that comes back.
    fn ask(&mut self, line: &str) -> String {
        self.send(line);
        let mut answer = String::new();
        self.stdout.read_line(&mut answer).unwrap();
        answer
    }

    /// Returns its stderr.
    fn end(self) -> String {
        String::from_utf8(self.child.wait_with_output().unwrap().stderr).unwrap()
    }
}

#[derive(Debug)]
struct Verdict {
    code: i32,
    report: Value,
    stderr: String,
}

impl Verdict {
    fn of(output: Output) -> Verdict {
        let report = serde_json::from_slice(&output.stdout).unwrap_or_default();
        Verdict { code: output.status.code().unwrap(), report, stderr: String::from_utf8(output.stderr).unwrap() }
    }

    fn count(&self, what: &str) -> u64 {
        self.report["summary"][what].as_u64().unwrap_or_else(|| panic!("{self:#?}"))
    }

    /// The rules of the findings that are more than advice, each with its count.
    fn alarms(&self) -> Vec<(&str, u64)> {
        let findings = self.report["findings"].as_array().unwrap_or_else(|| panic!("{self:#?}"));
        let alarms = findings.iter().filter(|found| found["severity"] != "advice");
        alarms.map(|found| (found["rule"].as_str().unwrap(), found["count"].as_u64().unwrap())).collect()
    }

    #[track_caller]
    fn assert(&self, code: i32, messages: u64) {
        assert_eq!((self.code, self.count("messages")), (code, messages), "{self:#?}");
    }

    #[track_caller]
    fn assert_says(&self, words: &str) {
        assert!(self.report.to_string().contains(words) || self.stderr.contains(words), "{words}: {self:#?}");
    }

    #[track_caller]
    fn assert_incomplete(&self, words: &str) {
        assert!(self.count("unchecked") > 0 && self.alarms().is_empty(), "{self:#?}");
        assert_eq!(self.code, 2, "{self:#?}");
        self.assert_says(words);
    }
}
