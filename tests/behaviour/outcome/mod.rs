//! Whether each server worked, why not, and what that does to the gate.

mod grade;
mod http;
mod incomplete;
mod login;
mod stdio;
mod tasks;

use std::process::Output;

use serde_json::{Value, json};

use crate::support::isolated;

/// `lint` on some recordings, in a folder of their own.
struct Linted {
    folder: tempfile::TempDir,
    files: Vec<String>,
}

impl Linted {
    fn of(recordings: &[String]) -> Linted {
        let folder = tempfile::tempdir().unwrap();
        let files = Vec::from_iter((0..recordings.len()).map(|number| format!("{number}.jsonl")));
        files.iter().zip(recordings).for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Linted { folder, files }
    }

    fn run(&self, flags: &[&str]) -> Output {
        isolated(self.folder.path()).arg("lint").args(&self.files).args(flags).output().unwrap()
    }

    fn text(&self, flags: &[&str]) -> String {
        String::from_utf8(self.run(flags).stdout).unwrap()
    }

    fn exit(&self, flags: &[&str]) -> i32 {
        self.run(flags).status.code().unwrap()
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.text(&["--format", "json"])).unwrap()
    }

    /// The findings of the area `connection`, each as its severity and rule.
    fn failures(&self) -> Vec<String> {
        let report = self.report();
        let own = report["findings"].as_array().unwrap().iter().filter(|found| found["area"] == "connection");
        own.map(|found| format!("{} {}", found["severity"].as_str().unwrap(), found["rule"].as_str().unwrap()))
            .collect()
    }

    /// The only server failed at `stage`, and its cause and cure hold these words.
    #[track_caller]
    fn assert_failed(&self, stage: &str, words: &[&str]) {
        let report = self.report();
        let [outcome] = &report["outcomes"].as_array().unwrap()[..] else { panic!("{}", report["outcomes"]) };
        assert_eq!((&outcome["status"], &outcome["stage"]), (&json!("failed"), &json!(stage)), "{outcome}");
        let said = format!("{} {}", outcome["cause"].as_str().unwrap(), outcome["help"].as_str().unwrap());
        words.iter().for_each(|word| assert!(said.contains(word), "no {word:?} in {said:?}"));
        assert_eq!(self.failures().len(), 1, "{:?}", self.failures());
        assert_eq!(self.exit(&["--side", "server"]), 1);
    }

    #[track_caller]
    fn assert_worked(&self) {
        let report = self.report();
        let [outcome] = &report["outcomes"].as_array().unwrap()[..] else { panic!("{}", report["outcomes"]) };
        assert_eq!((&outcome["status"], &outcome["cause"]), (&json!("worked"), &Value::Null), "{outcome}");
        assert_eq!(self.exit(&["--side", "server"]), 0, "{}", self.text(&[]));
    }
}

/// A capture of HTTP traffic, written one exchange at a time.
#[derive(Default)]
struct Web {
    records: String,
    millis: u64,
    exchanges: u64,
}

const URL: &str = "https://mcp.example.com/mcp";
const JSON: &str = "Content-Type: application/json";
const SESSION: &str = "Mcp-Session-Id: 6f1d2c9a-83b7-4e55-a0c4-92de7b31f608";

fn rpc(members: Value) -> String {
    let mut message = json!({"jsonrpc": "2.0"});
    message.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    message.to_string()
}

fn initialize() -> String {
    let params =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}});
    rpc(json!({"id": 1, "method": "initialize", "params": params}))
}

fn call(id: u64) -> String {
    rpc(json!({"id": id, "method": "tools/call", "params": {"name": "search"}}))
}

impl Web {
    fn record(&mut self, mut record: Value) {
        self.millis += 1;
        (record["at"], record["exchange"]) = (json!(self.millis * 1000), json!(self.exchanges));
        self.records += &format!("{record}\n");
    }

    fn wait(&mut self, seconds: u64) -> &mut Web {
        self.millis += seconds * 1000;
        self
    }

    fn head(&mut self, mut record: Value, headers: &[&str], (from, body): (&str, &str)) {
        let header = |line: &&str| line.split_once(": ").map(|(name, value)| json!({"name": name, "value": value}));
        record["headers"] = headers.iter().filter_map(header).collect();
        self.record(record);
        if !body.is_empty() {
            self.record(json!({"type": "frame", "from": from, "kind": "body", "text": body}));
        }
    }

    fn request(&mut self, method: &str, url: &str, headers: &[&str], body: &str) -> &mut Web {
        self.exchanges += 1;
        self.head(json!({"type": "request", "method": method, "url": url}), headers, ("client", body));
        self
    }

    fn post(&mut self, url: &str, headers: &[&str], body: &str) -> &mut Web {
        let usual = [JSON, "Accept: application/json, text/event-stream", "MCP-Protocol-Version: 2025-11-25"];
        self.request("POST", url, &[&usual, headers].concat(), body)
    }

    fn stream(&mut self, event: &str) -> &mut Web {
        self.head(json!({"type": "response", "status": 200}), &["Content-Type: text/event-stream"], ("server", ""));
        self.record(json!({"type": "frame", "from": "server", "kind": "event", "text": event}));
        self
    }

    fn end(&mut self, reason: &str, by: &str) -> &mut Web {
        self.record(json!({"type": "end", "reason": reason, "by": by}));
        self
    }

    fn reply(&mut self, status: u16, headers: &[&str], body: &str) -> &mut Web {
        self.head(json!({"type": "response", "status": status}), headers, ("server", body));
        self.end("complete", "server")
    }

    fn result(&mut self, id: u64, result: Value) -> &mut Web {
        self.reply(200, &[JSON], &rpc(json!({"id": id, "result": result})))
    }

    fn accept(&mut self, version: &str, headers: &[&str]) -> &mut Web {
        let info = json!({"name": "shop", "version": "1"});
        let result = json!({"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info});
        self.reply(200, &[&[JSON, SESSION], headers].concat(), &rpc(json!({"id": 1, "result": result})))
    }

    fn open(&mut self, url: &str, headers: &[&str]) -> &mut Web {
        self.post(url, headers, &initialize()).accept("2025-11-25", &[]);
        let initialized = rpc(json!({"method": "notifications/initialized"}));
        self.post(url, &[&[SESSION], headers].concat(), &initialized).reply(202, &[], "")
    }

    fn call(&mut self, id: u64, headers: &[&str]) -> &mut Web {
        self.post(URL, &[&[SESSION], headers].concat(), &call(id))
    }

    fn lint(&self) -> Linted {
        let header =
            json!({"type": "capture", "version": 1, "creator": {"name": "mcplint", "version": "0"}, "source": "proxy"});
        Linted::of(&[format!("{header}\n{}", self.records)])
    }
}
