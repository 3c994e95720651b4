//! `mcplint doctor`, on scripted servers in a scratch home.

mod entries;
mod launch;
mod remote;
mod report;
mod safety;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support;

const PATH: &str = "/usr/bin:/bin";

/// A home folder, with the servers in `bin` and the current folder in `project`.
struct Home {
    path: PathBuf,
    variables: Vec<(&'static str, String)>,
    _folder: TempDir,
}

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Home {
    fn new() -> Home {
        let folder = tempfile::tempdir().unwrap();
        let home = Home { path: folder.path().canonicalize().unwrap(), variables: Vec::new(), _folder: folder };
        fs::create_dir_all(home.path.join("project/.git")).unwrap();
        home.write("bin/server", include_str!("server.sh"));
        fs::set_permissions(home.path.join("bin/server"), fs::Permissions::from_mode(0o755)).unwrap();
        home
    }

    fn with(mut self, name: &'static str, value: &str) -> Home {
        self.variables.push((name, value.to_owned()));
        self
    }

    fn write(&self, name: &str, content: impl ToString) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    fn program(&self) -> String {
        format!("{}/bin/server", self.path.display())
    }

    /// The entry of a server with tools of these names.
    fn server(&self, name: &str, tools: &[&str]) -> Value {
        self.write(&format!("bin/{name}.tools"), Value::from_iter(tools.iter().map(|name| tool(name))));
        json!({"command": self.program(), "args": [name]})
    }

    /// The same, with one tool of its own and these further members. `args` adds to its name.
    fn entry(&self, name: &str, members: Value) -> Value {
        let mut entry = self.server(name, &[name]);
        for (key, value) in members.as_object().unwrap() {
            match value.as_array().filter(|_| key == "args") {
                Some(more) => entry["args"].as_array_mut().unwrap().extend(more.clone()),
                None => entry[key] = value.clone(),
            }
        }
        entry
    }

    /// The server runs these commands before it reads.
    fn first(&self, name: &str, commands: &str) {
        self.write(&format!("bin/{name}.first"), commands);
    }

    fn claude_code(&self, servers: Value) {
        self.write("project/.mcp.json", json!({"mcpServers": servers}));
    }

    /// The lines that tell how the server was started, or `None` if it was not.
    fn start_of(&self, name: &str) -> Option<Vec<String>> {
        let text = fs::read_to_string(self.path.join(format!("bin/{name}.start"))).ok()?;
        Some(text.lines().map(str::to_owned).collect())
    }

    /// What the server had as a variable, as its `folder` or as each `argument` after its name.
    fn got(&self, server: &str, name: &str) -> Vec<String> {
        let lines = self.start_of(server).unwrap_or_else(|| panic!("{server} was not started"));
        let values = lines.iter().filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        values.skip(usize::from(name == "argument")).map(str::to_owned).collect()
    }

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = support::isolated(&self.path);
        command.current_dir(self.path.join("project")).env("PATH", PATH).envs(self.variables.clone());
        command.args(shlex::split(line).unwrap());
        command
    }

    fn run(&self, line: &str) -> Run {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The exit code and the JSON report of `mcplint doctor`.
    fn doctor(&self, line: &str) -> (i32, Value) {
        let run = self.run(&format!("doctor --format json {line}"));
        (run.code, serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("no report: {}", run.stderr)))
    }

    fn captures(&self) -> Vec<PathBuf> {
        let files = walkdir::WalkDir::new(self.path.join("doctor")).into_iter().flatten();
        files.map(walkdir::DirEntry::into_path).filter(|path| Path::is_file(path)).collect()
    }
}

fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Finds a note by its title.", "inputSchema": {"type": "object"}})
}

fn outcome<'a>(report: &'a Value, server: &str) -> &'a Value {
    let mut outcomes = report["outcomes"].as_array().unwrap().iter();
    outcomes.find(|outcome| outcome["server"] == server).unwrap_or_else(|| panic!("no {server} in {report:#}"))
}

/// The rules of the findings of this severity.
fn rules<'a>(report: &'a Value, severity: &str) -> Vec<&'a str> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == severity);
    findings.map(|finding| finding["rule"].as_str().unwrap()).collect()
}

/// `text` is looked for in the cause and in the help.
#[track_caller]
fn assert_failed(report: &Value, server: &str, text: &str) {
    let outcome = outcome(report, server);
    let said = format!("{} {}", outcome["cause"], outcome["help"]);
    assert!(outcome["status"] == "failed" && said.contains(text), "no {text} in {outcome:#}");
}
