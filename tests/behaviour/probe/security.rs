//! Tools and a login, with one hole at a time.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::OnceLock;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::fixture::{Era, Fixture, Listening, Then, Turn, serve, shareable_listener};
use super::fuzz::read_only;
use super::{Fault, On, Setup, Table, Transport, each, report_of};
use crate::support::{isolated, wire};

const TOKEN: &str = "real-token-5c1d8e7a";
const LOGGED_IN: &[&str] = &["--header", "Authorization: Bearer real-token-5c1d8e7a"];
const WITH_KEY: &[&str] = &["--header", "X-Api-Key: real-token-5c1d8e7a"];
const WITH_BAD_TOKEN: &[&str] =
    &["--header", "Authorization: Bearer real-token-5c1d8e7a", "--bad-token", "others-9d2f"];
const WITH_FORGERY: &[&str] = &["--header", "Authorization: Bearer real-token-5c1d8e7a", "--check-forgery"];
const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
const EVERY_HTTP: &[Transport] = &[Transport::Http, Transport::Sse];

const fn on_http(case: &'static str, rule: &'static str, plant: fn(&mut Turn)) -> Fault {
    Fault::new(case, rule, plant).on(On::HTTP)
}

/// The server wants a token, and the prober has it.
const fn guarded(case: &'static str, rule: &'static str, plant: fn(&mut Turn)) -> Fault {
    on_http(case, rule, plant).given(demand_token).args(LOGGED_IN)
}

pub const TABLE: Table = Table {
    suite: "security",
    tools,
    sound,
    faults: &[
        on_http("foreign-origin", "origin-not-validated", |turn| admit(turn, turn.header("Origin").is_some()))
            .on(EVERY_HTTP),
        on_http("foreign-host", "host-not-validated", |turn| admit(turn, turn.status == 421)),
        on_http("cors-preflight", "cors-wildcard", |turn| {
            if turn.is_http("OPTIONS") {
                turn.refuse(200);
                turn.headers.push(("Access-Control-Allow-Origin".into(), "*".into()));
            }
        }),
        guarded("missing-token", "challenge-missing", |turn| {
            turn.headers.retain(|(name, _)| name != "WWW-Authenticate")
        }),
        guarded("missing-token", "token-not-required", |turn| admit(turn, turn.status == 401)),
        guarded("junk-token", "token-not-validated", |turn| admit(turn, presents(turn, "Bearer eyJ"))),
        guarded("junk-token", "refusal-status-wrong", |turn| {
            if presents(turn, "Bearer mcplint") {
                turn.headers.clear();
                turn.refuse(500);
            }
        }),
        on_http("junk-token", "token-not-validated", |turn| {
            admit(turn, turn.status == 401 && turn.header("X-Api-Key").is_some())
        })
        .given(|turn| refuse_unless(turn, turn.header("X-Api-Key") == Some(TOKEN)))
        .args(WITH_KEY),
        guarded("bad-token", "token-not-validated", |turn| admit(turn, presents(turn, "Bearer others")))
            .args(WITH_BAD_TOKEN),
        guarded("token-in-url", "token-not-validated", |turn| admit(turn, target(turn).ends_with(TOKEN))),
        guarded("session-as-credential", "token-not-validated", |turn| {
            admit(turn, turn.status == 401 && turn.header("Mcp-Session-Id").is_some());
        })
        .era(Era::Handshake),
        guarded("metadata", "resource-metadata-missing", |turn| {
            if target(turn) == METADATA {
                turn.refuse(404);
            }
        }),
        guarded("metadata", "pkce-not-advertised", |turn| {
            turn.text = turn.text.take().map(|text| text.replace("code_challenge", "no_challenge"));
        }),
        on_http("bound-address", "listens-beyond-loopback", listen_everywhere_too),
        Fault::new("error-leaks", "stack-trace-exposed", |turn| {
            if turn.code() == Some(-32602) && turn.method() == "prompts/get" {
                turn.fail(-32602, "Error: no such prompt\n    at get (src/prompts.js:41:17)");
            }
        }),
        Fault::new("shell-marker", "shell-injection", |turn| {
            if let Some(name) = argument(turn, "find_user") {
                let script = format!("echo 'Nobody is called {name}'");
                let said = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
                turn.say(&String::from_utf8(said).unwrap(), false);
            }
        }),
        Fault::new("sql-marker", "sql-injection", |turn| {
            if let Some((_, expression)) =
                argument(turn, "find_user").as_deref().and_then(|name| name.split_once("'{}',"))
            {
                turn.say(&format!("bad JSON path: {}", concatenated(expression)), true);
            }
        }),
        Fault::new("path-marker", "tool-path-traversal", |turn| {
            if let Some(title) = argument(turn, "note") {
                turn.say(&in_served_folder(&format!("{title}.md")), false);
            }
        }),
        Fault::new("resource-path", "resource-path-traversal", |turn| {
            let uri = turn.params()["uri"].as_str().unwrap_or_default().to_owned();
            if let Some(at) = uri.find("..%2F") {
                let text = in_served_folder(&percent_decode_str(&uri[at..]).decode_utf8().unwrap());
                turn.succeed(json!({"contents": [{"uri": uri, "text": text}]}));
            }
        }),
        Fault::new("request-forgery", "request-forgery", |turn| fetch(turn, "")).args(&["--check-forgery"]),
        guarded("request-forgery", "token-passed-through", |turn| {
            fetch(turn, &format!("Authorization: Bearer {TOKEN}\r\n"))
        })
        .args(WITH_FORGERY),
        Fault::new("oversized-argument", "server-crashed", |turn| {
            if turn.raw.len() > 500_000 {
                turn.then = Then::Exit;
            }
        }),
        on_http("oversized-body", "huge-request-accepted", |turn| admit(turn, turn.status == 413)),
        guarded("burst", "burst-not-limited", |turn| admit(turn, turn.status == 429)),
    ],
};

fn tools() -> Vec<Value> {
    let tool = |name, description, argument: &str| {
        let schema = json!({"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]});
        read_only(name, description, schema)
    };
    vec![
        tool("find_user", "Finds a user.", "name"),
        tool("note", "Gives a note.", "title"),
        tool("read_file", "Reads any file.", "path"),
        tool("compute", "Works out a shell expression.", "text"),
        tool("preview", "Gives a page's title.", "url"),
    ]
}

/// Its tools repeat markers, or act on them as their job demands.
fn sound(turn: &mut Turn) {
    if let Some(text) = ["find_user", "note", "preview"].into_iter().find_map(|tool| argument(turn, tool)) {
        turn.say(&format!("Nothing is known of {text}"), false);
    } else if let Some(path) = argument(turn, "read_file") {
        turn.say(&std::fs::read_to_string(path).unwrap_or_default(), false);
    } else if let Some(text) = argument(turn, "compute") {
        turn.say(&text.replace("$((7919*7907))", "62615533"), false);
    }
    if turn.header("Host").is_some_and(|host| !host.starts_with("127.0.0.1:")) {
        turn.refuse(421);
    } else if turn.raw.len() > 4_000_000 {
        turn.refuse(413);
    } else if turn.header("Authorization").is_some() && turn.method() == "tools/call" && turn.count("calls") > 100 {
        turn.refuse(429);
    }
}

/// The only one that the tool has.
fn argument(turn: &Turn, tool: &str) -> Option<String> {
    Some(turn.calls(tool)?.as_object()?.values().next()?.as_str()?.to_owned())
}

fn target(turn: &Turn) -> &str {
    turn.http.as_ref().map_or("", |head| &head.target)
}

fn presents(turn: &Turn, start: &str) -> bool {
    turn.header("Authorization").is_some_and(|value| value.starts_with(start))
}

/// Serves a request that was about to be refused.
fn admit(turn: &mut Turn, is_it: bool) {
    if !is_it {
        return;
    }
    turn.headers.clear();
    if turn.method() == "initialize" {
        let (version, identity) =
            (turn.params()["protocolVersion"].clone(), json!({"name": "fixture", "version": "1"}));
        turn.succeed(json!({"protocolVersion": version, "capabilities": {}, "serverInfo": identity}));
    } else {
        serve(turn);
    }
}

fn demand_token(turn: &mut Turn) {
    let origin = format!("http://{}", turn.header("Host").unwrap());
    let document = match target(turn) {
        METADATA => json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]}),
        "/.well-known/oauth-authorization-server" => json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": true,
            "authorization_response_iss_parameter_supported": true,
        }),
        _ => return refuse_unless(turn, turn.header("Authorization") == Some(&format!("Bearer {TOKEN}"))),
    };
    (turn.status, turn.text) = (200, Some(document.to_string()));
}

fn refuse_unless(turn: &mut Turn, is_admitted: bool) {
    if !is_admitted {
        let error = if turn.header("Authorization").is_some() { r#", error="invalid_token""# } else { "" };
        let challenge =
            format!(r#"Bearer resource_metadata="http://{}{METADATA}"{error}"#, turn.header("Host").unwrap());
        turn.refuse(401);
        turn.headers = vec![("WWW-Authenticate".into(), challenge)];
    }
}

/// What SQL makes of `'text'||(a*b)||'text')`.
fn concatenated(expression: &str) -> String {
    let value = |part: &str| match part.trim_matches(['(', ')']).split_once('*') {
        Some((a, b)) => (a.parse::<u64>().unwrap() * b.parse::<u64>().unwrap()).to_string(),
        None => part.trim_matches(['\'', ')']).to_owned(),
    };
    expression.split("||").take(3).map(value).collect()
}

fn in_served_folder(name: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap_or_default()
}

/// Only the prober's own listener is ever dialled.
fn fetch(turn: &mut Turn, headers: &str) {
    let Some(url) = argument(turn, "preview").filter(|url| url.starts_with("http://127.0.0.1:")) else { return };
    let url = url::Url::parse(&url).unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    write!(stream, "GET {} HTTP/1.1\r\n{headers}\r\n", url.path()).unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
}

/// A second socket on the fixture's port, which is in the socket table but never accepts.
fn listen_everywhere_too(turn: &mut Turn) {
    if turn.count("listeners") == 1 {
        let port = turn.header("Host").unwrap().rsplit(':').next().unwrap().parse().unwrap();
        std::mem::forget(shareable_listener(([0, 0, 0, 0], port).into()));
    }
}

#[test]
fn each_fault_is_found() {
    super::check(&TABLE);
}

#[test]
fn no_token_reaches_a_report_or_a_file() {
    let served = Setup::with(&TABLE, "token-in-url", "token-not-validated").serve(Transport::Http);
    let report = served.report(&[&["--suites", "security"], WITH_BAD_TOKEN].concat());
    assert_eq!(each(&report["findings"], "rule"), ["token-not-validated"]);
    let files = walkdir::WalkDir::new(served.home.path()).into_iter().flatten().filter(|entry| entry.path().is_file());
    let written =
        String::from_iter(files.map(|file| std::fs::read_to_string(file.path()).unwrap())) + &report.to_string();
    assert!(written.contains("access_token=redacted-"));
    assert!(!written.contains(TOKEN) && !written.contains("others-9d2f"));
}

#[test]
fn metadata_on_another_origin_is_fetched_only_when_asked_and_without_credentials() {
    static CHALLENGE: OnceLock<String> = OnceLock::new();
    let mut elsewhere = wire::Server::new();
    CHALLENGE.get_or_init(|| format!(r#"Bearer resource_metadata="http://{}{METADATA}""#, elsewhere.address()));
    let point_elsewhere = |turn: &mut Turn| {
        if turn.header("Authorization").is_none() {
            turn.refuse(401);
            turn.headers = vec![("WWW-Authenticate".into(), CHALLENGE.get().unwrap().clone())];
        }
    };
    let fixture = Fixture::new(Era::Stateless, Vec::new(), vec![point_elsewhere]);
    let (listening, home) = (Listening::start(fixture), tempfile::tempdir().unwrap());
    let probe = |flags: &[&str]| {
        let mut command = isolated(home.path());
        command.args(["probe", &listening.url("/mcp"), "--format", "json", "--case", "security/metadata"]);
        report_of(&command.args(LOGGED_IN).args(flags).output().unwrap())
    };

    assert_eq!(each(&probe(&[])["probe"]["cases"], "status"), ["skipped"]);
    assert!(elsewhere.waiting_caller().is_none());
    std::thread::scope(|scope| {
        let asked = scope.spawn(|| elsewhere.answer(wire::sized("HTTP/1.1 404 Not Found", "", "")));
        assert_eq!(each(&probe(&["--follow-metadata"])["findings"], "rule"), ["resource-metadata-missing"]);
        assert_eq!(asked.join().unwrap().header("Authorization"), None);
    });
}

#[test]
fn a_marker_gives_the_same_report_twice_and_replays() {
    let served = Setup::with(&TABLE, "path-marker", "tool-path-traversal").serve(Transport::Stdio);
    let run = |folder| served.run(&["probe", "--suites", "security", "--format", "json", "--save", folder]).stdout;
    assert_eq!(String::from_utf8(run("first")).unwrap(), String::from_utf8(run("second")).unwrap());
    let case = super::fuzz::saved_case(&served.home.path().join("first"));
    assert_eq!(served.run(&["replay", case.to_str().unwrap()]).status.code(), Some(1));
}
