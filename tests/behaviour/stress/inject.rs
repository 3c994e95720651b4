//! `proxy --inject`, with a client that recovers and one that does not.

use std::time::Duration;

use serde_json::{Value, json};

use super::{assert_noted, findings};
use crate::support::mcp::{self, CALL_HEADERS, EVENT_STREAM, JSON};
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{Message, Server, Wire, chunk, chunked, chunked_head, sized};

const NONE: [&str; 0] = [];
const PRIMER: &str = "id: a-1\nretry: 1\ndata:\n\n";

/// The live report, which `lint` has to repeat from the capture.
fn report_of(mut rig: Rig) -> Value {
    rig.proxy.stop();
    let (live, (_, later)) = (rig.proxy.report(), rig.proxy.lint());
    assert_eq!((&later["findings"], &later["notes"]), (&live["findings"], &live["notes"]));
    live
}

/// What the client gets for a call that the server never sees.
fn refused_call(rig: &mut Rig, headers: &str) -> Message {
    let (request, _) = rig.next_call("/mcp", headers);
    rig.client.send(request);
    let refusal = rig.client.message();
    assert!(rig.server.waiting_caller().is_none());
    refusal
}

/// A client and a server of 2025-11-25.
struct Session {
    rig: Rig,
    /// The headers that name it.
    headers: String,
    opened: u64,
}

impl Session {
    fn new(injection: &str) -> Session {
        let mut session = Session { rig: Rig::new(&["--inject", injection]), headers: String::new(), opened: 0 };
        session.open();
        session
    }

    fn open(&mut self) {
        self.headers.clear();
        self.opened += 1;
        let (version, info) = ("2025-11-25", json!({"name": "peer", "version": "1.0.0"}));
        let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": info});
        let result = json!({"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info});
        let id = format!(
            "Mcp-Session-Id: {}\r\n",
            ["5b1e0c7a93d24f68a0c4e7d19b3f8265", "c90f4a17e8b3425d96e1f07a3d5c2b84"][self.opened as usize - 1]
        );
        let request = self.post(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}));
        let response = json!({"jsonrpc": "2.0", "id": 0, "result": result}).to_string();
        self.rig.exchange(request, sized(OK, &format!("{JSON}{id}"), response));
        self.headers = format!("{id}MCP-Protocol-Version: {version}\r\n");
        let request = self.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self.rig.exchange(request, sized("HTTP/1.1 202 Accepted", "", ""));
    }

    fn post(&self, message: Value) -> Vec<u8> {
        let headers = format!("{JSON}Accept: application/json, text/event-stream\r\n{}", self.headers);
        sized(&self.rig.line("POST /mcp"), &headers, message.to_string())
    }

    fn call(&self, id: u64) -> Vec<u8> {
        self.post(json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "search"}}))
    }

    fn served_call(&mut self, id: u64) {
        assert_eq!(self.rig.exchange(self.call(id), sized(OK, JSON, result(id))).1.text(), result(id));
    }

    fn status_of_call(&mut self, id: u64) -> u16 {
        self.rig.client.send(self.call(id));
        self.rig.client.message().status()
    }

    /// The server sends its whole stream, of which the client gets only the start.
    fn dropped_call(&mut self, id: u64) {
        self.rig.client.send(self.call(id));
        self.rig.server.answer(chunked(OK, EVENT_STREAM, format!("{PRIMER}id: a-2\n{}", mcp::event(&result(id)))));
        self.rig.client.head();
        assert_eq!(self.rig.client.chunks(), Err(PRIMER.into()));
        self.rig.client = Wire::dial(self.rig.address);
    }
}

fn result(id: u64) -> String {
    json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": "found"}]}}).to_string()
}

#[test]
fn a_dropped_stream_has_to_be_resumed() {
    let mut good = Session::new("drop");
    good.dropped_call(1);
    let headers = format!("Accept: text/event-stream\r\nLast-Event-ID: a-1\r\n{}", good.headers);
    let replay = chunked(OK, EVENT_STREAM, format!("id: a-2\n{}", mcp::event(&result(1))));
    good.rig.exchange(sized(&good.rig.line("GET /mcp"), &headers, ""), replay);
    let report = report_of(good.rig);
    assert_eq!(findings(&report), NONE);
    assert_noted(&report, "injected `drop` into 1 exchange");

    let mut bad = Session::new("drop");
    bad.dropped_call(1);
    std::thread::sleep(Duration::from_millis(600));
    bad.served_call(2);
    assert_eq!(findings(&report_of(bad.rig)), ["client stream-not-resumed"]);
}

#[test]
fn a_stateless_call_that_is_dropped_has_to_be_sent_again() {
    for resumes in [false, true] {
        let mut rig = Rig::new(&["--inject", "drop,events=1,tool=sea*"]);
        let (mut client, mut server) = rig.open_stream("");
        for piece in [": hello\n", "data", ":\n\n: unseen\n"] {
            server.send(chunk(piece));
        }
        assert_eq!(client.chunks(), Err(": hello\ndata:\n\n".into()));
        assert_eq!(server.rest(), b"");
        if resumes {
            let headers = "Accept: text/event-stream\r\nMCP-Protocol-Version: 2026-07-28\r\nLast-Event-ID: 1\r\n";
            rig.exchange(sized(&rig.line("GET /mcp"), headers, ""), sized("HTTP/1.1 405 No", "Allow: POST\r\n", ""));
        } else {
            rig.call("/mcp", "");
        }
        assert_eq!(findings(&report_of(rig)), Vec::from_iter(resumes.then_some("client stateless-stream-resumed")));
    }
}

#[test]
fn a_json_reply_is_dropped_before_its_body_and_a_listening_stream_at_once() {
    let mut session = Session::new("drop,on=*,nth=2-");
    session.rig.client.send(session.call(1));
    session.rig.server.answer(sized(OK, JSON, result(1)));
    assert_eq!((session.rig.client.head().status(), session.rig.client.rest()), (200, Vec::new()));

    let mut client = Wire::dial(session.rig.address);
    client.send(sized(&session.rig.line("GET /mcp"), &format!("Accept: text/event-stream\r\n{}", session.headers), ""));
    session.rig.server.answer(chunked_head(OK, EVENT_STREAM));
    assert_eq!((client.head().status(), client.chunks()), (200, Err(Vec::new())));
    let report = report_of(session.rig);
    assert_eq!(findings(&report), NONE);
    assert_noted(&report, "into 2 exchanges");
}

#[test]
fn an_expired_session_stays_so_until_the_client_opens_another() {
    let mut good = Session::new("expire,nth=2");
    good.served_call(1);
    assert_eq!(good.status_of_call(2), 404);
    good.open();
    good.served_call(3);
    assert_eq!(findings(&report_of(good.rig)), NONE);

    let mut bad = Session::new("expire");
    assert_eq!(bad.status_of_call(1), 404);
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!(bad.status_of_call(2), 404);
    assert_eq!(findings(&report_of(bad.rig)), ["client session-reused-after-404"]);
}

#[test]
fn a_refused_token_stays_so_and_the_server_is_not_blamed_for_having_no_login() {
    let [old, new] = ["3f8a61c2d94b7e05", "b27d90e4a1c6f358"].map(|token| format!("Authorization: Bearer {token}\r\n"));
    let mut good = Rig::new(&["--inject", "401"]);
    let refusal = refused_call(&mut good, &old);
    assert_eq!(refusal.status(), 401);
    assert_eq!(refusal.header("WWW-Authenticate"), Some(r#"Bearer realm="mcplint", error="invalid_token""#));
    for path in ["/mcp", ""] {
        let line = good.line(&format!("GET /.well-known/oauth-protected-resource{path}"));
        good.exchange(sized(&line, "MCP-Protocol-Version: 2026-07-28\r\n", ""), sized("HTTP/1.1 404 No", "", ""));
    }
    good.call("/mcp", &new);
    assert_eq!(findings(&report_of(good)), NONE);

    let mut bad = Rig::new(&["--inject", "401,nth=2"]);
    let metadata = format!("http://{}/.well-known/oauth-protected-resource", bad.server.address());
    let challenge = format!("WWW-Authenticate: Bearer resource_metadata=\"{metadata}\"\r\n");
    let (anonymous, _) = bad.next_call("/mcp", "");
    let (_, real) = bad.exchange(anonymous, sized("HTTP/1.1 401 Unauthorized", &challenge, ""));
    let pointer = real.header("WWW-Authenticate").unwrap().strip_prefix("Bearer ").unwrap();
    for _ in 0..5 {
        assert!(refused_call(&mut bad, &old).header("WWW-Authenticate").unwrap().ends_with(pointer));
    }
    assert_eq!(findings(&report_of(bad)), ["client unauthorized-retried-blindly"]);
}

#[test]
fn a_503_names_a_wait_that_has_to_be_kept() {
    for (seconds, expected) in [("0", None), ("600", Some("client retry-after-ignored"))] {
        let mut rig = Rig::new(&["--inject", &format!("503, Retry-After={seconds}")]);
        let refusal = refused_call(&mut rig, "");
        assert_eq!((refusal.status(), refusal.header("Retry-After")), (503, Some(seconds)));
        rig.call("/mcp", "");
        assert_eq!(findings(&report_of(rig)), Vec::from_iter(expected));
    }
}

#[test]
fn a_delay_holds_one_answer_while_others_pass() {
    let mut rig = Rig::new(&["--inject", "delay=1h", "--inject", "delay=10ms,nth=2"]);
    let mut waiting = Wire::dial(rig.address);
    waiting.send(rig.next_call("/mcp", "").0);
    rig.server.answer(sized(OK, JSON, mcp::result(1)));
    rig.call("/mcp", "");
    let report = report_of(rig);
    assert_eq!(waiting.rest(), b"");
    assert_eq!((findings(&report), &report["summary"]["messages"]), (Vec::new(), &3.into()));
}

#[test]
fn the_server_is_still_blamed_for_what_it_does_itself() {
    let mut rig = Rig::new(&["--inject", "503"]);
    refused_call(&mut rig, "");
    let (request, id) = rig.next_call("/mcp", "");
    rig.exchange(request, sized(OK, JSON, mcp::result(id).replace("2.0", "1.0")));
    assert_eq!(findings(&report_of(rig)), ["server jsonrpc-version-wrong"]);
}

#[test]
fn requests_that_no_fault_strikes_pass_unchanged_and_that_is_said() {
    let mut rig = Rig::new(&["--inject", "expire", "--inject", "503,on=prompts/get"]);
    let long = mcp::call(7) + &" ".repeat(5 << 20);
    for body in [mcp::call(7), long] {
        for request in
            [sized(&rig.line("POST /mcp"), CALL_HEADERS, &body), chunked(&rig.line("POST /mcp"), CALL_HEADERS, &body)]
        {
            assert!(rig.exchange(request, sized(OK, JSON, mcp::result(7))).0.text() == body);
        }
    }
    let report = report_of(rig);
    assert_noted(&report, "`expire` never fired");
    assert_noted(&report, "`503,on=prompts/get` never fired");
}

#[test]
fn a_mistyped_fault_is_refused_with_an_example() {
    let server = Server::new();
    for (injection, advice) in [
        ("500", "one of drop, delay=TIME"),
        ("delay=5", "as in delay=5s"),
        ("delay=-5s", "as in delay=5s"),
        ("drop,nth=0", "count from 1"),
        ("drop,on=", "a name after on="),
        ("drop,events=few", "a whole number"),
        ("401,events=1", "drop takes events"),
    ] {
        let mut proxy = Proxy::launch(&server.url(), &["--inject", injection]);
        assert_eq!(proxy.wait(), 2);
        assert!(proxy.stderr().contains(advice), "{}", proxy.stderr());
    }
}
