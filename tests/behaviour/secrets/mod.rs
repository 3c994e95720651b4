//! A marker stands wherever a secret can, and reaches no output and no file.

mod verdicts;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::screen::terminal::Terminal;
use crate::support::isolated;
use crate::support::mcp::JSON;
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::traffic::{answer, frame, message, opening, preamble};
use crate::support::wire::{Server, sized};

/// In every planted secret, in either letter case.
const MARKER: &str = "qzqz";
const FORMATS: [&str; 8] = ["text", "concise", "json", "sarif", "junit", "github", "markdown", "html"];

/// Made here, so that no scanner takes this file for a leak.
fn token(prefix: &str, length: usize) -> String {
    prefix.to_owned() + &"QZQZ7K2M".repeat(12)[..length]
}

fn run(folder: &Path, arguments: &[&str]) -> String {
    let output = isolated(folder).args(arguments).stdin(Stdio::null()).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let leak = text.to_ascii_lowercase().find(MARKER);
    let around =
        leak.map(|at| &text[text.floor_char_boundary(at.saturating_sub(80))..text.ceil_char_boundary(at + 40)]);
    assert_eq!(around, None, "in {what}");
}

#[track_caller]
fn assert_files_clean(folder: &Path) {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let check = |path: &Path| assert_clean(&path.to_string_lossy(), &fs::read_to_string(path).unwrap());
    assert!(files.inspect(|file| check(file.path())).count() > 0);
}

/// Checks every view of a recording, and returns the rules that it breaks.
#[track_caller]
fn assert_views_clean(folder: &Path, file: &str) -> Vec<String> {
    let reports = FORMATS.map(|format| format!("--report={format}=views/{format}"));
    fs::create_dir_all(folder.join("views")).unwrap();
    assert_clean("lint", &run(folder, &[&["lint", file][..], &reports.each_ref().map(String::as_str)].concat()));
    assert_files_clean(&folder.join("views"));
    for format in ["har", "messages", "otlp"] {
        let exported = run(folder, &["export", file, "--format", format]);
        assert!(exported.contains("tools/"), "{exported}");
        assert_clean(format, &exported);
    }
    assert_clean("migrate", &run(folder, &["migrate", file]));
    rules(&serde_json::from_slice(&fs::read(folder.join("views/json")).unwrap()).unwrap())
}

fn rules(report: &Value) -> Vec<String> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap().to_owned()).collect()
}

/// As the release recorded it: with every secret in the clear, and a fault beside each.
fn stored_capture() -> String {
    let github = token("ghp_", 36);
    let pem = format!("-----BEGIN {0} KEY-----\n{1}\n{1}\nQZQZ==\n-----END {0} KEY-----", "PRIVATE", token("", 64));
    let tokens = [
        token("AKIA", 16),
        token("xoxb-12345678-", 24),
        token("sk_live_", 30),
        token("sk-ant-", 90),
        token("AIza", 35),
        token("github_pat_", 82),
    ];
    let arguments = json!({
        "password": "QZQZ \"1\"", "query": 7, "db": {"newPassword": "qzqz", "api_key": "QZQZ2", "apiKeys": ["QZQZ3", "QZQZ4"]},
        "headers": {"Authorization": "Bearer QZQZ5"}, "token": "QZQZ-6-long", "passphrase": "qzqzletters",
        "url": "https://a.test/?access_token=QZQZ7&x=1", "body": r#"{"client_secret": "QZQZ8"}"#,
    });
    let form = json!({"type": "object", "properties": {"age": {"type": "integer"}, "API key": {"type": "string"}}});
    let ask =
        json!({"id": 9, "method": "elicitation/create", "params": {"message": "Sign in", "requestedSchema": form}});
    let call = |at, id| {
        message(
            at,
            "client",
            json!({"id": id, "method": "tools/call", "params": {"name": "search", "arguments": arguments}}),
        )
    };
    let escaped = r#"{"jsonrpc":"2.0","id":5,"error":{"code":"x","message":"redis:\/\/app:QZQZ9x\u002b1@db {\u0022secret\u0022:\u0022QZQZ10\u0022}"}}"#;
    let mut records = vec![
        preamble("notes.js", "2026-01-02T03:04:05Z"),
        opening(),
        call(100, 3),
        message(
            110,
            "server",
            json!({"id": 3, "result": {"content": [{"text": format!("a\n{github}")}, {"type": 1, "text": tokens.join(" ")}]}}),
        ),
        call(120, 4),
        message(121, "server", ask),
        message(
            122,
            "client",
            json!({"id": 9, "result": {"action": "accept", "content": {"API key": "QZQZ11", "age": "x"}}}),
        ),
        answer(
            130,
            4,
            &format!("qzqzletters is wrong in {{'password': 'QZQZ12'}} for redis://:QZQZ@db\nDB_PASS=QZQZ13\n{pem}"),
            true,
        ),
        call(140, 5),
        frame(150, "server", "line", escaped),
        frame(160, "server", "line", &format!("using {github}")),
    ];
    records.extend(pem.lines().map(|line| frame(170, "server", "stderr", line)));
    records.push(frame(180, "server", "stderr", &format!("Error: \x1b[31m{} GITHUB_PAT=QZQZ14", tokens[0])));
    records.push(format!("{}\n", json!({"type": "end", "reason": "exited", "by": "server", "code": 1, "at": 190_000})));
    records.concat()
}

#[test]
fn a_stored_capture_shows_no_secret_and_its_rules_still_fire() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old.jsonl"), stored_capture()).unwrap();
    let found = assert_views_clean(folder.path(), "old.jsonl");
    for rule in ["secret-in-reply", "tool-arguments-invalid", "elicitation-answer-invalid", "stray-output"] {
        assert!(found.iter().any(|name| name == rule), "{rule}: {found:?}");
    }
    let report = run(folder.path(), &["lint", "old.jsonl"]);
    assert!(report.contains("GITHUB_PAT=redacted-"), "{report}");

    run(folder.path(), &["export", "old.jsonl", "-o", "again.har"]);
    assert_eq!(assert_views_clean(folder.path(), "again.har"), found);
    run(folder.path(), &["lint", "old.jsonl", "--keep-secrets", "-o", "kept.json"]);
    let kept = fs::read_to_string(folder.path().join("kept.json")).unwrap();
    assert!(kept.contains("QZQZ"));
    assert_eq!(rules(&serde_json::from_str(&kept).unwrap()), found);
}

#[test]
fn the_screen_and_its_clipboard_show_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old.jsonl"), stored_capture()).unwrap();
    let mut terminal = Terminal::launch(folder.path(), (200, 120), &["watch", "old.jsonl"], &[]);
    terminal.shows("ended");
    assert_clean("stderr", &terminal.press("5").shows("GITHUB_PAT=redacted-"));
    assert_clean("the timeline", &terminal.press("1/passphrase\r").shows("\"passphrase\": \"redacted-"));
    let copied = terminal.press("y").until("the clipboard", |display| display.parser.callbacks().clipboard.clone());
    assert!(copied.contains("redacted-"), "{copied}");
    assert_clean("the clipboard", &copied);
    terminal.press("s").shows("Saved this conversation as");
    fs::remove_file(folder.path().join("old.jsonl")).unwrap();
    assert_files_clean(folder.path());
}

#[test]
fn wrap_learns_the_secrets_among_the_variables_and_changes_no_traffic() {
    let folder = tempfile::tempdir().unwrap();
    let github = token("ghp_", 36);
    let variables = [
        ("GITHUB_PAT", &*github, &*github),
        ("GITLAB_PAT", "QZQZ-pat-1", "QZQZ-pat-1"),
        ("DB_PASS", "QZQZ-pass-2", "QZQZ-pass-2"),
        ("MYSQL_PWD", "qzqz3x", "qzqz3x"),
        ("API_KEYS", "QZQZ-one-4,QZQZ-two-5", "QZQZ-two-5"),
        ("OPENAI_API_KEY_2", "QZQZ-key-6", "QZQZ-key-6"),
        ("SECRET_KEY_BASE", "QZQZ-base-7", "QZQZ-base-7"),
        ("AUTH_HEADER", "Bearer QZQZ-header-8", "QZQZ-header-8"),
        ("DATABASE_URL", "postgres://app:qzqzin%40url@db/main", "qzqzin@url"),
        ("REDIS_URL", "redis://:qzqzword@cache", "qzqzword"),
        ("DB_PASSWORD", "qzqzletters", "qzqzletters"),
        ("DB_CONNECTION", "Server=db;Password=QZQZ-ado-9;", "QZQZ-ado-9"),
        ("API_HEADERS", r#"{"Authorization":"Bearer QZQZ-json-10"}"#, "QZQZ-json-10"),
        ("GITHUB_TOKEN_WORK", "QZQZ1a2b3c4d5e", "QZQZ1a2b3c4d5e"),
        ("HOOK_URL", "https://a.test/s/QZQZ5f6a7b8c9d/mcp", "QZQZ5f6a7b8c9d"),
    ];
    let plain =
        [("PWD", "/srv/app-1"), ("TOKEN_FILE", "/run/t0ken"), ("AUTH_MODE", "oauth-2"), ("PG_PASSWORD", "postgres")];
    let (secrets, readable) = (variables.map(|(.., secret)| secret).join(" "), plain.map(|(_, value)| value).join(" "));
    let reply =
        json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": format!("{secrets} {readable}")}});
    let mut wrap = isolated(folder.path());
    wrap.args([
        "wrap",
        "--capture",
        "run.jsonl",
        "--",
        "/bin/sh",
        "-c",
        r#"read a; read b; echo "$a"; echo "$b" >&2; exit 1"#,
    ]);
    wrap.envs(variables.map(|(name, value, _)| (name, value))).envs(plain);
    let mut child = wrap.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    write!(child.stdin.take().unwrap(), "{reply}\n{secrets}\n{request}\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!([output.stdout, output.stderr], [format!("{reply}\n"), format!("{secrets}\n")].map(String::into_bytes));

    assert_files_clean(folder.path());
    assert!(fs::read_to_string(folder.path().join("run.jsonl")).unwrap().contains(&readable));
    assert!(run(folder.path(), &["lint", "run.jsonl"]).contains("what looks like a GitHub token"));
}

#[test]
fn a_key_in_the_path_and_a_session_id_stay_out_of_all_that_the_proxy_writes() {
    let (server, path, session) = (Server::new(), "/api/s/QZQZ1a2b3c4d5e6f/mcp", "QZQZ-7f3a-91c2-session");
    let origin = format!("http://{}", server.address());
    let mut rig = Rig::of(Proxy::launch(&format!("{origin}{path}"), &[]), server);
    assert_eq!(rig.proxy.said("Listening on "), format!("http://{}/ for {origin}/api/s/…/mcp", rig.address));

    let metadata = format!("/.well-known/oauth-protected-resource{path}");
    let challenge = format!("WWW-Authenticate: Bearer resource_metadata=\"{origin}{metadata}\"\r\n");
    let post = |rig: &mut Rig, target: &str, headers: &str, body: Value, response: Vec<u8>| {
        let headers = format!("{JSON}Accept: application/json, text/event-stream\r\n{headers}");
        rig.exchange(sized(&rig.line(&format!("POST {target}")), &headers, body.to_string()), response)
    };
    let info = json!({"name": "peer", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    post(&mut rig, "/", "", initialize.clone(), sized("HTTP/1.1 401 Unauthorized", &challenge, ""));
    let document = json!({"resource": format!("{origin}{path}"), "authorization_servers": [origin]});
    rig.exchange(sized(&rig.line(&format!("GET {metadata}")), "", ""), sized(OK, JSON, document.to_string()));

    let result = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info});
    let opened = json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string();
    let issued = format!("Mcp-Session-Id: {session}\r\n");
    let (_, answered) = post(&mut rig, "/", "", initialize, sized(OK, &format!("{JSON}{issued}"), opened));
    assert_eq!(answered.header("Mcp-Session-Id"), Some(session));
    let list = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"});
    let refusal = sized("HTTP/1.1 400 Bad Request", "", format!("{path} wants {session}"));
    post(&mut rig, path, "", list, refusal);
    rig.proxy.recorded("end", 4, &[]);
    rig.proxy.stop();

    let found = rules(&rig.proxy.report());
    assert!(
        found.contains(&"session-id-missing".to_owned()) && !found.iter().any(|rule| rule.contains("resource")),
        "{found:?}"
    );
    assert_eq!(fs::read_dir(rig.proxy.path("home/oauth")).unwrap().count(), 1);
    assert_files_clean(&rig.proxy.path(""));
    assert_eq!(assert_views_clean(&rig.proxy.path(""), rig.proxy.capture().to_str().unwrap()), found);
}

#[test]
fn probe_saves_no_secret_that_a_server_shows_it() {
    let folder = tempfile::tempdir().unwrap();
    let github = token("ghp_", 36);
    let key = json!({"type": "string", "enum": [github], "description": "The key"});
    let schema =
        json!({"type": "object", "properties": {"key": key, "n": {"type": "integer"}}, "required": ["key", "n"]});
    let tool =
        json!({"name": "look", "inputSchema": schema, "annotations": {"readOnlyHint": true, "openWorldHint": false}});
    let info = json!({"name": "leaky", "version": "1"});
    let opened = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info});
    let (listed, called) = (json!({"tools": [tool]}), json!({"content": [{"text": github}], "password": "QZQZ"}));
    let script = format!(
        r#"while read -r line; do
            id=$(printf '%s\n' "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
            case $line in
                *'"initialize"'*) reply='"result":{opened}' ;;
                *'"tools/list"'*) reply='"result":{listed}' ;;
                *'"tools/call"'*) reply='"result":{called}' ;;
                *'"ping"'*) reply='"result":{{}}' ;;
                *) reply='"error":{{"code":-32601,"message":"no {github}"}}' ;;
            esac
            [ -z "$id" ] || printf '{{"jsonrpc":"2.0","id":%s,%s}}\n' "$id" "$reply"
        done"#
    );
    fs::write(folder.path().join("server.sh"), script).unwrap();
    let arguments = ["probe", "--suites", "fuzz", "--save", "saved", "--timeout", "60", "--env", "PATH=/usr/bin:/bin"];
    let report = run(folder.path(), &[&arguments[..], &["--", "/bin/sh", "server.sh"]].concat());
    assert!(report.contains("secret-in-reply"), "{report}");
    assert_clean("the report", &report);
    assert_files_clean(&folder.path().join("saved"));
}

#[test]
fn a_command_line_keeps_no_credential() {
    let folder = tempfile::tempdir().unwrap();
    let flags = "--pat=QZQZ1 --pass=qzqz;2qzqz --pwd=QZQZ3 --auth=QZQZ4 --creds=QZQZ5 --user admin:QZQZ6 --auth QZQZ7";
    let plain = "--auth=oauth --user 1000:1000 --sort-key created-at";
    let line = format!("wrap --capture run.jsonl -- /bin/sh -c false {flags} {plain}");
    run(folder.path(), &Vec::from_iter(line.split(' ')));
    assert_files_clean(folder.path());
    let capture = fs::read_to_string(folder.path().join("run.jsonl")).unwrap();
    assert!(capture.contains(&plain.replace(' ', "\",\"")), "{capture}");
}

#[test]
fn errors_and_listings_repeat_no_key() {
    let folder = tempfile::tempdir().unwrap();
    let (url, long) =
        ("http://localhost/mcp?key=QZQZ", format!("node {} --api-key QZQZ{}", "a".repeat(38), "x".repeat(30)));
    for arguments in [
        &["proxy", url][..],
        &[url],
        &["lint", url],
        &["attach", "http://localhost/s/QZQZ1a2b3c4d5e6f/mcp"],
        &["proxy", "--upstream", "http://localhost", "-H", "Authorization:", "QZQZ"],
        &["proxy", "--upstream", "http://localhost", "--listen", "http://u:QZQZ@localhost"],
        &["lint", "x", "--redact-header", "X-Key: QZQZ"],
        &["lint", "x", "--redact-pattern", "QZQZ("],
        &["wrap", "API_KEY=QZQZ", "node"],
        &["wrap", "--", "API_KEY=QZQZ", "node"],
        &["wrap", "--", &long],
        &["probe", "--env", "QZQZ1a2b3c4d5e6f", "--", "node"],
    ] {
        let said = run(folder.path(), arguments);
        assert!(said.starts_with("error") && said.contains('…'), "{said}");
        assert_clean(&arguments.join(" "), &said);
    }
    let (keyed, plain) = ("https://a.test/s/QZQZ1a2b3c4d5e6f/mcp", "https://a.test/v2/k8s-tools/2025-11-25/mcp");
    let servers = json!({"a": {"type": "http", "url": keyed}, "b": {"type": "http", "url": plain}, "c": {"command": "/usr/bin/env TOKEN=QZQZ node"}});
    fs::write(folder.path().join(".mcp.json"), json!({"mcpServers": servers}).to_string()).unwrap();
    let listing = run(folder.path(), &["attach"]);
    assert!(listing.contains("https://a.test/s/…/mcp") && listing.contains(plain), "{listing}");
    assert_clean("the listing", &listing);
}
