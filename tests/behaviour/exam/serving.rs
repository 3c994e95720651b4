//! `--serve`, and what `probe` makes of the scenarios' servers.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::login::{CREDULITY, PRINTER};
use super::{CLIENT, FAULTS_VARIABLE, Room, items, json, text};
use crate::support::eventually;

const CONFORMANCE: [&str; 2] = ["--suites", "conformance"];

struct Served {
    room: Room,
    server: Child,
}

impl Served {
    fn start(name: &str) -> Served {
        let room = Room::new();
        let mut command = room.exam(&["--serve", name, "--output", "report.json"]);
        Served { server: command.stderr(File::create(room.path("stderr")).unwrap()).spawn().unwrap(), room }
    }

    /// The variables that it says a client wants, `MCP_URL` among them.
    fn variables(&self) -> Vec<(String, String)> {
        let read = || fs::read_to_string(self.room.path("stderr")).ok().filter(|said| said.contains("Listening on"));
        let said = eventually("the server", read);
        let exports = said.lines().filter_map(|line| shlex::split(line.strip_prefix("  export ")?)?.pop());
        exports.filter_map(|export| export.split_once('=').map(|(name, value)| (name.into(), value.into()))).collect()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn saved_mark(room: &Room) -> Value {
    serde_json::from_slice::<Value>(&fs::read(room.path("report.json")).unwrap()).unwrap()["scenarios"][0].take()
}

#[cfg(unix)]
#[test]
fn a_scenario_is_served_over_http_until_a_signal() {
    let mut served = Served::start("elicitation-form");
    let mut client = std::process::Command::new(std::env::current_exe().unwrap());
    assert!(client.args(CLIENT).envs(served.variables()).output().unwrap().status.success());
    rustix::process::kill_process(rustix::process::Pid::from_child(&served.server), rustix::process::Signal::INT)
        .unwrap();
    assert_eq!(served.server.wait().unwrap().code(), Some(0));
    let mark = saved_mark(&served.room);
    assert_eq!((&mark["name"], &mark["score"]), (&json!("elicitation-form@2025-11-25"), &json!(1.0)));
}

#[test]
fn a_scenario_is_served_over_stdio_until_stdin_closes() {
    let room = Room::new();
    let mut command = room.exam(&["--serve", "instructions@2025-11-25", "--stdio", "--report", "report.json"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdin, mut lines) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut send = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        writeln!(stdin, "{message}").unwrap();
        message.get("id").map(|_| serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap())
    };
    let params =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}});
    let opened = send(json!({"id": 1, "method": "initialize", "params": params})).unwrap();
    send(json!({"method": "notifications/initialized"}));
    let params = json!({"name": "submit", "arguments": {"text": opened["result"]["instructions"]}});
    let submitted = send(json!({"id": 2, "method": "tools/call", "params": params})).unwrap();
    assert_eq!(submitted["result"]["content"][0]["text"], "That is right. The task is done.");
    drop(stdin);
    assert!(lines.next().is_none(), "stdout holds only messages");
    assert_eq!((server.wait().unwrap().code(), &saved_mark(&room)["score"]), (Some(0), &json!(1.0)));
}

/// Logs in, and returns the flags that let `probe` in with the token.
fn login_flags(name: &str, variables: &[(String, String)]) -> Vec<String> {
    let mut client = std::process::Command::new(std::env::current_exe().unwrap());
    let faults = CREDULITY.map(|fault| format!("{name}={fault}")).join(" ");
    let output = client.args(PRINTER).envs(variables.to_vec()).env(FAULTS_VARIABLE, faults).output().unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    let headers = str::from_utf8(&output.stdout).unwrap().lines().filter(|line| line.starts_with("--header="));
    let trust = name.starts_with("auth/untrusted-certificate").then_some("--insecure");
    headers.chain(trust).chain(["--follow-metadata"]).map(str::to_owned).collect()
}

/// The broken MUSTs and SHOULDs that `probe` finds in a scenario's server beyond those that it declares.
fn undeclared_errors(scenario: &Value, flags: &[&str]) -> Vec<String> {
    let name = text(&scenario["name"]);
    let served = Served::start(name);
    let variables = served.variables();
    let (_, url) = variables.iter().find(|(name, _)| name == "MCP_URL").unwrap();
    let mut probe = served.room.mcplint();
    probe.args(["probe", url, "--format", "json", "--rate", "5000"]).args(flags).envs(variables.clone());
    if scenario["area"] == "authorization" {
        probe.args(login_flags(name, &variables));
    }
    let output = probe.output().unwrap();
    // That server is there to share no version with anyone, so probe gets no further.
    if output.status.code() == Some(2) && name != "unsupported-version@2026-07-28" {
        return vec![format!("{name}: {}", String::from_utf8_lossy(&output.stderr))];
    }
    let report = if output.stdout.is_empty() { Value::Null } else { json(&output) };
    let got_in = items(&report["peers"]).iter().any(|peer| peer["side"] == "server");
    assert!(got_in || scenario["area"] != "authorization", "{name} kept probe out");
    let errors = items(&report["findings"]).iter().filter(|finding| finding["level"] != "advice");
    let undeclared = errors.filter(|finding| !items(&scenario["server_faults"]).contains(&finding["rule"]));
    undeclared.map(|finding| format!("{name}: {} {}", finding["rule"], finding["message"])).collect()
}

fn probe_each(is_chosen: fn(&str) -> bool, flags: &[&str]) {
    let scenarios = Room::new().listed().into_iter().filter(|scenario| is_chosen(text(&scenario["name"])));
    let (queue, problems) = (Mutex::new(Vec::from_iter(scenarios)), Mutex::new(Vec::new()));
    assert!(!queue.lock().unwrap().is_empty());
    let work = || {
        for scenario in std::iter::from_fn(|| queue.lock().unwrap().pop()) {
            let errors = undeclared_errors(&scenario, flags);
            problems.lock().unwrap().extend(errors);
        }
    };
    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(problems.into_inner().unwrap().join("\n"), "");
}

#[test]
fn the_shared_server_passes_probe() {
    probe_each(|name| name.starts_with("pagination@") || name == "task-poll@2026-07-28", &CONFORMANCE);
}

#[test]
#[ignore = "it takes minutes in a debug build; CI runs it"]
fn every_server_passes_probe_apart_from_its_declared_faults() {
    probe_each(|_| true, &CONFORMANCE);
    probe_each(|name| name.starts_with("pagination@"), &[]);
}
