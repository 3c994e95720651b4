//! A running capture in the per-user folder stays within `retention.megabytes`.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{Server, sized};

const LIMIT: u64 = 1 << 20;
const SETTINGS: &str = "retention.megabytes = 1";
const OLDER: &str = ".mcplint/captures/wrap-20260101-000000-1.jsonl";

/// A wrapped server that the test plays, through two named pipes.
struct Session {
    project: Project,
    wrapped: Wrapped,
    answers: fs::File,
    heard: BufReader<fs::File>,
    id: u64,
}

impl Session {
    /// The opening comes after so much stderr that it is not simply the start of the capture.
    fn open() -> Session {
        let project = Project::new();
        project.write(".mcplint/settings.toml", SETTINGS);
        project.write(OLDER, &support::traffic::preamble("older.js", "2026-01-01T00:00:00Z"));
        project.write("server", "seq 400 >&2; cat answers & cat > heard; wait");
        project.run("mkfifo answers heard");
        let wrapped = project.wrap("-- sh server");
        let answers = fs::File::options().write(true).open(project.path("answers")).unwrap();
        let heard = BufReader::new(fs::File::open(project.path("heard")).unwrap());
        let mut session = Session { project, wrapped, answers, heard, id: 0 };
        session.project.wait_for(&session.name(), "\"400\"");
        let (version, info) = ("2025-11-25", json!({"name": "peer", "version": "1"}));
        let capabilities = json!({"tools": {"listChanged": true}});
        session.call(
            "initialize",
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": info}),
            json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info}),
        );
        session.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session.list("number");
        session
    }

    fn name(&self) -> String {
        let names = self.project.names(".mcplint/captures").into_iter().map(|name| format!(".mcplint/captures/{name}"));
        names.filter(|name| name != OLDER).find(|name| name.ends_with(".jsonl")).unwrap()
    }

    fn send(&mut self, message: &Value) {
        self.wrapped.send(&message.to_string());
        self.heard.read_line(&mut String::new()).unwrap();
    }

    fn say(&mut self, message: &Value) {
        writeln!(self.answers, "{message}").unwrap();
        self.wrapped.stdout.read_line(&mut String::new()).unwrap();
    }

    fn call(&mut self, method: &str, params: Value, result: Value) {
        self.id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}));
        self.say(&json!({"jsonrpc": "2.0", "id": self.id, "result": result}));
    }

    fn list(&mut self, kind: &str) {
        let output = json!({"type": "object", "properties": {"n": {"type": kind}}});
        let tool = json!({"name": "count", "inputSchema": {"type": "object"}, "outputSchema": output});
        self.call("tools/list", json!({}), json!({"tools": [tool]}));
    }

    fn count(&mut self, times: u32, value: Value) {
        let structured = json!({"n": value, "padding": "x".repeat(5000)});
        let content = json!([{"type": "text", "text": structured.to_string()}]);
        for _ in 0..times {
            self.call(
                "tools/call",
                json!({"name": "count"}),
                json!({"content": content, "structuredContent": structured}),
            );
        }
    }

    fn end(self) -> (Project, String) {
        let name = self.name();
        drop(self.answers);
        assert_eq!(self.wrapped.end().matches("retention.megabytes").count(), 1);
        (self.project, name)
    }
}

#[test]
fn it_stays_within_the_limit_and_later_messages_are_judged_by_its_opening() {
    let mut session = Session::open();
    for _ in 0..40 {
        session.count(10, json!(1));
        assert!(session.project.path(&session.name()).metadata().unwrap().len() <= LIMIT);
    }
    session.count(1, json!("one"));
    let (project, name) = session.end();
    project.run("mcplint wrap -- true");
    assert!(project.path(OLDER).exists());

    let verdict = project.lint(&name);
    assert_eq!(verdict.alarms(), [("structured-content-mismatch", 1)]);
    assert_eq!(verdict.report["findings"][0]["revision"], "2025-11-25");
    assert_eq!(verdict.count("messages") + verdict.count("unchecked"), 5 + 2 * 401);
    project.lint(&format!("{name} --side client")).assert_incomplete("retention.megabytes");
    assert!(project.run(&format!("mcplint export {name} && mcplint migrate {name}")).status.success());
}

#[test]
fn a_listing_that_changed_in_what_was_dropped_is_not_held_against_the_server() {
    let mut session = Session::open();
    session.count(30, json!(1));
    session.say(&json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
    session.count(200, json!("one"));
    let (project, name) = session.end();
    assert_eq!(project.lint(&name).alarms(), []);
}

#[test]
fn watch_misses_nothing_even_if_it_is_many_files_behind() {
    let mut session = Session::open();
    let script = format!("exec mcplint watch --format json {} 2> said", session.name());
    let watch = session.project.shell(&script).spawn().unwrap();
    session.count(1, json!("one"));
    session.project.wait_for("said", "structured-content-mismatch");
    kill_process(Pid::from_child(&watch), Signal::STOP).unwrap();
    for _ in 0..5 {
        session.count(60, json!(1));
        session.count(1, json!("one"));
    }
    let (project, _) = session.end();
    kill_process(Pid::from_child(&watch), Signal::CONT).unwrap();

    let verdict = Verdict::of(watch.wait_with_output().unwrap());
    verdict.assert(1, 5 + 2 * 306);
    assert_eq!((verdict.alarms(), verdict.count("unchecked")), (vec![("structured-content-mismatch", 6)], 0));
    assert_eq!(project.names(".mcplint/followers"), [""; 0]);
}

#[test]
fn a_capture_that_is_renamed_while_it_runs_is_kept_whole() {
    let mut session = Session::open();
    fs::rename(session.project.path(&session.name()), session.project.path("KEEP.jsonl")).unwrap();
    session.count(150, json!(1));
    drop(session.answers);
    session.wrapped.end();
    session.project.lint("KEEP.jsonl").assert(0, 305);
}

#[test]
fn the_proxy_judges_all_that_it_no_longer_keeps() {
    let home = Project::new();
    home.write("settings.toml", SETTINGS);
    let (server, variables) = (Server::new(), [("MCPLINT_HOME", home.0.path().to_str().unwrap())]);
    let mut rig = Rig::of(Proxy::launch_with(&server.url(), &[], &variables), server);
    for number in 0..300 {
        let (request, id) = rig.next_call("/mcp", "");
        rig.client.send(request);
        let result = mcp::result(id).replace('é', &"x".repeat(10_000));
        rig.server.answer(sized(OK, mcp::JSON, if number == 100 { result.replace("2.0", "1.0") } else { result }));
        rig.client.message();
    }
    assert_eq!(rig.proxy.stop(), 1);
    let summary = &rig.proxy.report()["summary"];
    assert_eq!([&summary["messages"], &summary["unchecked"], &summary["errors"]], [600, 0, 1]);
    assert!(home.path("captures").join(&home.names("captures")[0]).metadata().unwrap().len() <= LIMIT);
    home.lint("captures").assert_incomplete("retention.megabytes");
}
