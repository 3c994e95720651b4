//! A server at a URL is dialled as its host would dial it.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Home, assert_failed, outcome, rules, tool};
use crate::support::wire::{ClosedPort, Wire, chunk, chunked_head, sized};

/// Streamable HTTP at `/mcp`, the same behind a token at `/private`, and HTTP+SSE at `/sse`.
struct Remote {
    origin: String,
    /// The `Authorization` of each request that had one.
    tokens: Arc<Mutex<Vec<String>>>,
}

impl Remote {
    fn start() -> Remote {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let remote = Remote { origin: format!("http://{}", listener.local_addr().unwrap()), tokens: Arc::default() };
        let (tokens, stream) = (Arc::clone(&remote.tokens), Arc::new(Mutex::new(None)));
        std::thread::spawn(move || {
            for wire in listener.incoming().flatten().map(Wire::new) {
                let (tokens, stream) = (Arc::clone(&tokens), Arc::clone(&stream));
                std::thread::spawn(move || serve(wire, &tokens, &stream));
            }
        });
        remote
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }
}

fn serve(mut wire: Wire, tokens: &Mutex<Vec<String>>, stream: &Mutex<Option<Wire>>) {
    let request = wire.message();
    let token = request.header("Authorization");
    tokens.lock().unwrap().extend(token.map(str::to_owned));
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let result = match message["method"].as_str() {
        Some("initialize") => {
            let info = json!({"name": "remote", "version": "1"});
            Some(json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}))
        }
        Some("tools/list") => Some(json!({"tools": [tool("fetch")]})),
        _ => None,
    };
    let answer = result.map(|result| json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string());
    let reply = |status: &str, headers: &str, body: &str| {
        wire.send(sized(&format!("HTTP/1.1 {status}"), &format!("Connection: close\r\n{headers}"), body));
    };
    match (request.first_line.trim_end_matches(" HTTP/1.1"), answer) {
        ("POST /private", _) if token != Some("Bearer made-up-4711") => {
            reply("401 Unauthorized", "WWW-Authenticate: Bearer\r\n", "");
        }
        ("POST /mcp" | "POST /private", Some(answer)) => reply("200 OK", "Content-Type: application/json\r\n", &answer),
        ("POST /mcp" | "POST /private" | "POST /messages", None) => reply("202 Accepted", "", ""),
        ("POST /messages", Some(answer)) => {
            reply("202 Accepted", "", "");
            stream.lock().unwrap().as_ref().unwrap().send(chunk(format!("event: message\ndata: {answer}\n\n")));
        }
        ("GET /sse", _) => {
            let head = chunked_head("HTTP/1.1 200 OK", "Content-Type: text/event-stream\r\n");
            stream.lock().unwrap().insert(wire).send([head, chunk("event: endpoint\ndata: /messages\n\n")].concat());
        }
        _ => reply("405 Method Not Allowed", "Allow: POST\r\n", ""),
    }
}

#[test]
fn the_wrong_transport_fails_unless_the_host_tries_both() {
    let (home, remote) = (Home::new(), Remote::start());
    let old_as_new = json!({"type": "http", "url": remote.url("/sse")});
    home.claude_code(json!({"new": {"type": "sse", "url": remote.url("/mcp")}, "old": old_as_new}));
    let (code, report) = home.doctor("claude-code");
    assert_eq!((code, rules(&report, "error")), (1, vec!["wrong-transport"]));
    assert_failed(&report, "new", "but the server speaks Streamable HTTP");
    assert_eq!(
        (&outcome(&report, "old")["status"], &report["doctor"]["servers"][1]["transport"]),
        (&json!("worked"), &json!("sse"))
    );
    assert_eq!(home.captures().len(), 2);

    home.write(".codex/config.toml", format!("[mcp_servers.old]\nurl = '{}'", remote.url("/sse")));
    assert_failed(&home.doctor("codex").1, "old", "Codex has no HTTP+SSE");
}

#[test]
fn a_token_goes_to_its_own_server_and_a_needed_login_is_named() {
    let (home, remote, closed) = (Home::new().with("NOTES", "made-up-4711"), Remote::start(), ClosedPort::new());
    let private = |headers| json!({"type": "http", "url": remote.url("/private"), "headers": headers});
    home.claude_code(json!({
        "in": private(json!({"Authorization": "Bearer ${NOTES}", "Content-Type": "application/json"})),
        "out": private(json!({})),
        "stale": private(json!({"Authorization": "Bearer expired-0815"})),
        "down": {"type": "http", "url": closed.url()},
        "nowhere": {"type": "http", "url": "${BASE_URL}/mcp"},
    }));
    let (code, report) = home.doctor("claude-code");
    assert_eq!((code, &outcome(&report, "in")["status"]), (1, &json!("worked")), "{report:#}");
    assert_eq!(outcome(&report, "out")["stage"], "login");
    assert_failed(&report, "out", "--login");
    assert_failed(&report, "stale", "refuses its Authorization header");
    assert_eq!(outcome(&report, "down")["stage"], "reach");
    assert_failed(&report, "nowhere", "BASE_URL is not set");
    let captures = String::from_iter(home.captures().iter().map(|file| std::fs::read_to_string(file).unwrap()));
    assert!(!(captures + &report.to_string()).contains("made-up-4711"));

    remote.tokens.lock().unwrap().clear();
    let header = "--header 'Authorization: Bearer ${NOTES}'";
    assert_eq!(home.run(&format!("doctor claude-code {header}")).code, 2);
    assert_eq!(remote.tokens.lock().unwrap().len(), 0);
    assert_eq!(home.doctor(&format!("claude-code --server out {header}")).0, 0);
    assert_eq!(home.doctor(&format!("{} {header}", remote.url("/private"))).0, 0);
}

#[test]
fn a_server_that_never_answers_fails_on_either_transport() {
    let (home, mute) = (Home::new(), crate::support::wire::Server::new());
    let entry = |kind| json!({"type": kind, "url": mute.url()});
    home.claude_code(json!({"new": entry("http"), "old": entry("sse")}));
    let (code, report) = home.doctor("claude-code --timeout 2");
    assert_eq!(code, 1);
    ["new", "old"].into_iter().for_each(|name| assert_failed(&report, name, "no answer"));
}

#[test]
fn codex_takes_its_token_from_a_named_variable() {
    let (home, remote) = (Home::new().with("NOTES", "made-up-4711"), Remote::start());
    let entry = |name: &str, variable: &str| {
        format!("[mcp_servers.{name}]\nurl = '{}'\nbearer_token_env_var = '{variable}'\n", remote.url("/private"))
    };
    home.write(
        ".codex/config.toml",
        entry("set", "NOTES") + &entry("unset", "WIKI") + &entry("pasted", "made-up-4711"),
    );
    let (_, report) = home.doctor("codex");
    assert_eq!(outcome(&report, "set")["status"], "worked");
    assert_failed(&report, "unset", "WIKI is not set");
    assert!(!report.to_string().contains("made-up-4711"));
}
