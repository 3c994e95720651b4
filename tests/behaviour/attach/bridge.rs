//! `bridge` carries a host's messages unchanged, and answers for its own HTTP.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::mcp::{self, EVENT_STREAM, JSON, event};
use crate::support::proxy::OK;
use crate::support::wire::{ClosedPort, Message, Server, chunk, chunked, chunked_head, sized};

const INITIALIZE: &str = r#"{ "jsonrpc":"2.0", "id":0, "method":"initialize", "params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"h\u00f6st","version":"1"}}}"#;
const OPENED: &str = r#"{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"own","version":"1"}}}"#;
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;
const SESSION: &str = "3f9c1b7e5a2d4c68b0e7a91d";
const KEY: &str = "k7Qw92LmXz04Rt8v";

struct Host {
    home: TempDir,
    bridge: Child,
    stdout: BufReader<ChildStdout>,
}

impl Host {
    fn start(url: &str, transport: &str) -> Host {
        let home = TempDir::new().unwrap();
        let mut command = crate::support::isolated(home.path());
        command.args(["bridge", "--name=tickets", "--transport", transport, "--header=X-Tenant"]);
        command.arg("--header=Content-Type").env("MCPLINT_HEADER_CONTENT_TYPE", "application/json");
        command.env("MCPLINT_URL", url).env("MCPLINT_HEADER_X_TENANT", KEY);
        let mut bridge = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Host { home, stdout: BufReader::new(bridge.stdout.take().unwrap()), bridge }
    }

    fn send(&mut self, line: &str) {
        writeln!(self.bridge.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn read(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.strip_suffix('\n').unwrap().to_owned()
    }

    /// Closes stdin, and returns the report on the latest run.
    fn finish(mut self) -> Value {
        assert!(self.bridge.wait().unwrap().success());
        for capture in std::fs::read_dir(self.home.path().join("captures")).unwrap() {
            let recorded = super::read(&capture.unwrap().path());
            assert!(!recorded.contains(KEY) && recorded.contains(r#""content-type","value":"application/json""#));
        }
        let lint = crate::support::isolated(self.home.path()).args(["lint", "--format", "json", "--strict"]).output();
        serde_json::from_slice(&lint.unwrap().stdout).unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.bridge.kill();
    }
}

fn status(code: u16) -> Vec<u8> {
    sized(&format!("HTTP/1.1 {code} X"), "", "")
}

fn ping(id: u64) -> (String, String) {
    (
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#),
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#),
    )
}

/// Answers the handshake, and returns its `initialize`.
fn open(server: &mut Server, session: &str) -> Message {
    let initialize = server.answer(sized(OK, &format!("{JSON}Mcp-Session-Id: {session}\r\n"), OPENED));
    let initialized = server.answer(status(202));
    assert_eq!((initialized.text(), initialized.header("Mcp-Session-Id")), (INITIALIZED, Some(session)));
    assert_eq!(initialized.header("MCP-Protocol-Version"), Some("2025-11-25"));
    initialize
}

fn assert_client_is_clean(report: &Value) {
    assert!(report["findings"].as_array().unwrap().iter().all(|found| found["side"] != "client"), "{report:#}");
}

#[test]
fn a_session_passes_unchanged_and_is_recorded_under_its_name() {
    let mut server = Server::new();
    let mut host = Host::start(&server.url(), "http");
    host.send(&format!("{INITIALIZE}\n{INITIALIZED}"));
    let initialize = open(&mut server, SESSION);
    assert_eq!((initialize.text(), initialize.header("X-Tenant")), (INITIALIZE, Some(KEY)));
    assert_eq!(host.read(), OPENED);

    let mut stream = server.caller();
    assert!(stream.message().first_line.starts_with("GET /mcp"));
    stream.send([chunked_head(OK, EVENT_STREAM), chunk(event(CHANGED))].concat());
    assert_eq!(host.read(), CHANGED);

    // The server ends this stream early, and has the client come back for the answer.
    let (request, answer) = ping(9_007_199_254_740_993);
    host.send(&request);
    server.answer(chunked(OK, EVENT_STREAM, "id: 7\nretry: 1\ndata:\n\n"));
    assert_eq!(server.answer(chunked(OK, EVENT_STREAM, event(&answer))).header("Last-Event-ID"), Some("7"));
    assert_eq!(host.read(), answer);

    let (request, answer) = ping(2);
    host.send(&request);
    server.answer(sized(OK, JSON, answer.replace(',', ",\n") + "\r\n"));
    assert_eq!(host.read(), answer.replace(',', ", "));

    host.bridge.stdin.take();
    assert!(server.answer(status(204)).first_line.starts_with("DELETE"));
    let report = host.finish();
    let outcome = &report["outcomes"][0];
    assert_eq!([&outcome["server"], &outcome["serverName"], &outcome["status"]], ["tickets", "own", "worked"]);
    assert_client_is_clean(&report);
}

#[test]
fn a_lost_session_is_replaced_without_the_host_noticing() {
    lose_session(&[404]);
    // The second refusal is that of a ping.
    lose_session(&[400, 400]);
}

#[test]
fn a_bad_request_costs_no_session() {
    let mut server = Server::new();
    let mut host = Host::start(&server.url(), "http");
    host.send(&format!("{INITIALIZE}\n{INITIALIZED}"));
    open(&mut server, SESSION);
    server.answer(status(405));
    let refusal = r#"{"id":1, "jsonrpc":"2.0", "error":{"code":-32602,"message":"no"}}"#;
    host.send(&ping(1).0);
    server.answer(sized("HTTP/1.1 400 X", JSON, refusal));
    server.answer(sized(OK, JSON, r#"{"jsonrpc":"2.0","id":"mcplint-1","result":{}}"#));
    assert_eq!([host.read(), host.read()], [OPENED, refusal]);
}

fn lose_session(refusals: &[u16]) {
    let mut server = Server::new();
    let mut host = Host::start(&server.url(), "http");
    host.send(&format!("{INITIALIZE}\n{INITIALIZED}"));
    open(&mut server, SESSION);
    server.answer(status(405));
    let ((request, answer), second) = (ping(1), SESSION.replace('3', "8"));
    host.send(&request);
    refusals.iter().for_each(|code| drop(server.answer(status(*code))));
    assert_eq!(open(&mut server, &second).text(), INITIALIZE);
    for _ in ["the GET", "the request"] {
        let mut wire = server.caller();
        let sent = wire.message();
        assert_eq!(sent.header("Mcp-Session-Id"), Some(second.as_str()));
        wire.send(if sent.text() == request { sized(OK, JSON, &answer) } else { status(405) });
    }
    assert_eq!([host.read(), host.read()], [OPENED, answer.as_str()]);
    assert_client_is_clean(&host.finish());
}

#[test]
fn the_stateless_era_gets_its_headers_and_cancels_by_hanging_up() {
    let mut server = Server::new();
    let mut host = Host::start(&server.url(), "either");
    host.send(&mcp::call(1).replace("tools/call", "tools/list"));
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let listed = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "search", "inputSchema": schema}]}});
    server.answer(sized("HTTP/1.1 307 X", "Location: /mcp/\r\n", ""));
    assert!(server.answer(sized(OK, JSON, listed.to_string())).first_line.starts_with("POST /mcp/ "));
    host.read();

    host.send(&mcp::call(2).replace(r#""arguments":{}"#, r#""arguments":{"region":"é"}"#));
    let mut wire = server.caller();
    let call = wire.message();
    let mirrors = ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-Region"].map(|name| call.header(name));
    assert_eq!(mirrors, ["2026-07-28", "tools/call", "search", "=?base64?w6k=?="].map(Some));
    host.send(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}"#);
    assert!(wire.rest().is_empty());

    let refusal = r#"{"jsonrpc":"2.0", "id":3, "error":{"code":-32602,"message":"no"}}"#;
    host.send(&mcp::call(3));
    assert_eq!(server.answer(sized("HTTP/1.1 400 X", JSON, refusal)).text(), mcp::call(3));
    assert_eq!(host.read(), refusal);
}

#[test]
fn an_older_server_is_reached_through_its_stream() {
    let mut server = Server::new();
    let mut host = Host::start(&server.url(), "either");
    host.send(INITIALIZE);
    server.answer(status(405));
    let mut stream = server.caller();
    stream.message();
    stream.send([chunked_head(OK, EVENT_STREAM), chunk("event: endpoint\ndata: /messages?s=1\n\n")].concat());
    assert!(server.answer(status(202)).first_line.starts_with("POST /messages?s=1 "));
    stream.send(chunk(event(OPENED)));
    assert_eq!(host.read(), OPENED);

    host.send(&ping(1).0);
    server.answer(status(202));
    drop(stream);
    assert!(host.read().contains("the server ended its stream"));
}

#[test]
fn a_request_that_gets_no_answer_gets_an_error() {
    let (mut server, mut elsewhere) = (Server::new(), Server::new());
    let mut host = Host::start(&server.url(), "http");
    for (reply, why) in [
        (status(401), "mcplint detach"),
        (sized(OK, "Content-Type: text/html\r\n", "<p>\n"), "does not answer the request"),
        (chunked(OK, EVENT_STREAM, ": hello\n\n"), "ended the stream without an answer"),
        (sized("HTTP/1.1 400 X", JSON, r#"{"id":null,"error":{"code":-32000,"message":"its own"}}"#), "its own"),
        (sized("HTTP/1.1 307 X", &format!("Location: {}\r\n", elsewhere.url()), ""), "another origin"),
    ] {
        host.send(&mcp::call(5));
        server.answer(reply);
        let response: Value = serde_json::from_str(&host.read()).unwrap();
        assert!(response["id"] == 5 && response["error"]["message"].as_str().unwrap().contains(why), "{response}");
    }
    assert!(elsewhere.waiting_caller().is_none());
}

#[test]
fn a_dead_server_fails_the_run_under_its_name() {
    let port = ClosedPort::new();
    let mut host = Host::start(&port.url(), "either");
    host.send(INITIALIZE);
    assert!(host.read().contains("mcplint bridge: "));
    let outcome = &host.finish()["outcomes"][0];
    assert_eq!([&outcome["server"], &outcome["status"], &outcome["stage"]], ["tickets", "failed", "reach"]);
}

#[test]
fn a_missing_token_fails_the_run_with_its_cause() {
    let (home, port) = (TempDir::new().unwrap(), ClosedPort::new());
    let mut bridge = crate::support::isolated(home.path());
    bridge.args(["bridge", "--name=tickets", "--bearer-from=TICKETS_TOKEN"]).env("MCPLINT_URL", port.url());
    assert_eq!(bridge.output().unwrap().status.code(), Some(2));
    let lint = crate::support::isolated(home.path()).arg("lint").output().unwrap();
    let first = lint.stdout.lines().next().unwrap().unwrap();
    assert!(first.starts_with("Server tickets") && first.contains("TICKETS_TOKEN is not set"), "{first}");
}
