//! A URL server's entry becomes a bridge and comes back whole, or `attach` says why not.

use serde_json::{Value, json};

use super::{Machine, own_path, read};
use crate::support::mcp::JSON as JSON_TYPE;
use crate::support::wire::{ClosedPort, Message, Server, sized};

const JSON: &str = r#"{
  "mcpServers": {
    "full": {
      "headers": { // keep
        "Authorization" : "Bearer hunter2hunter2", /* keep */
        "X-Team": "${TEAM}"
      },
      "type": "streamable-http",
      "timeout": 5,
      "url": "http://localhost/m\u0063p?key=hunter2hunter2" // keep
    },
    "bare": {"httpUrl":"http://localhost/mcp"},
    "empty": {"type": "sse", "url": "http://localhost/sse", "headers": {},},
  },
  "mcp": {"open": {"type": "remote", "url": "http://localhost/mcp", "oauth": false, "headers": {"A": "{env:B}"}}}
}"#;

const TOML: &str = r#"mcp_servers.dotted.url = 'http://localhost/mcp' # keep
mcp_servers.inline = { url = "http://localhost/mcp", bearer_token_env_var = 'TOKEN' }

[mcp_servers.full]
  bearer_token_env_var="TOKEN" # keep
  url = "http://localhost/mcp"
  startup_timeout_sec = 5

[mcp_servers.full.http_headers] # keep
  X-Key = "hunter2hunter2"
  'X.Team' = "a"

[mcp_servers.indirect]
url = "http://localhost/mcp"
env_http_headers = { "X-Key" = "KEY" }
"#;

#[test]
fn detach_restores_every_byte_of_a_bridged_entry() {
    for (name, clean) in [("mcp.json", JSON), ("config.toml", TOML)] {
        for original in [clean.to_owned(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
            let machine = Machine::new();
            let path = machine.write(&format!("project/{name}"), &original);
            let output = machine.succeed(&["attach", name, "--no-check"]);
            let attached = read(&path);
            assert_eq!(attached.matches("\"bridge\"").count(), 4, "{output}{attached}");
            assert_eq!(attached.matches("hunter2hunter2").count(), clean.matches("hunter2hunter2").count());
            assert!(!output.contains("hunter2") && attached.matches("keep").count() == 3, "{output}");
            assert!(machine.succeed(&["attach", name]).contains("Nothing to change"));

            machine.write(&format!("project/{name}"), attached.replace("hunter2hunter2", "rotated"));
            machine.succeed(&["detach"]);
            assert_eq!(read(&path), original.replace("hunter2hunter2", "rotated"));
        }
    }
}

#[test]
fn secrets_go_in_variables_and_survive_the_hosts_rewrite() {
    let machine = Machine::new();
    let path = machine.write(".codex/config.toml", TOML);
    machine.succeed(&["attach", "codex", "--no-check"]);
    let attached = toml::from_str::<Value>(&read(&path)).unwrap();
    let expected = json!({
        "command": own_path(),
        "args": ["bridge", "--name=full", "--transport=http", "--was=url,,http_headers", "--header=X-Key", "--header=X.Team", "--bearer-from=TOKEN"],
        "env": {"MCPLINT_URL": "http://localhost/mcp", "MCPLINT_HEADER_X_KEY": "hunter2hunter2", "MCPLINT_HEADER_X_TEAM": "a"},
        "env_vars": ["TOKEN"],
        "startup_timeout_sec": 5,
    });
    assert_eq!(attached["mcp_servers"]["full"], expected);
    assert_eq!(attached["mcp_servers"]["indirect"]["env_vars"], json!(["KEY"]));

    machine.write(".codex/config.toml", toml::to_string(&attached).unwrap());
    machine.succeed(&["detach"]);
    let (restored, original) = (toml::from_str::<Value>(&read(&path)).unwrap(), toml::from_str::<Value>(TOML).unwrap());
    for name in ["full", "indirect"] {
        assert_eq!(restored["mcp_servers"][name], original["mcp_servers"][name]);
    }
    assert_eq!(restored["mcp_servers"]["dotted"], json!({"url": "http://localhost/mcp", "http_headers": {}}));
}

#[test]
fn a_bridge_that_the_user_added_to_stays() {
    let machine = Machine::new();
    let path = machine.write("project/mcp.json", r#"{"servers": {"web": {"url": "http://localhost/mcp"}}}"#);
    machine.succeed(&["attach", "mcp.json", "--no-check"]);
    let edited = read(&path).replace("\"MCPLINT_URL\"", "\"SSL_CERT_FILE\": \"ca.pem\", \"MCPLINT_URL\"");
    machine.write("project/mcp.json", &edited);
    assert!(machine.succeed(&["detach"]).contains("wrapped by hand"));
    assert_eq!(read(&path), edited);
}

#[test]
fn an_entry_that_rules_out_a_bridge_says_why() {
    let port = ClosedPort::new();
    for (host, name, entry, why) in [
        ("cursor", ".cursor/mcp.json", json!({"auth": {"CLIENT_ID": "a"}}), "own login (`auth`)"),
        ("cursor", ".cursor/mcp.json", json!({"env": {}}), "`env` beside its `url`"),
        ("cursor", ".cursor/mcp.json", json!({"disabled": true}), "it is disabled"),
        ("cursor", ".cursor/mcp.json", json!({}), "or add --no-check"),
        ("claude-code", ".claude.json", json!({"type": "http", "headersHelper": "a"}), "(`headersHelper`)"),
        ("claude-code", ".claude.json", json!({}), "no `type`"),
        ("claude-code", ".claude.json", json!({"type": "ws"}), "its `type` is `ws`"),
    ] {
        let (machine, mut entry) = (Machine::new(), entry);
        entry["url"] = port.url().into();
        let original = json!({"mcpServers": {"web": entry}}).to_string();
        let path = machine.write(name, &original);
        let output = machine.succeed(&["attach", host]);
        assert!(output.contains("web: left alone") && output.contains(why) && read(&path) == original, "{output}");
    }
}

/// Runs `attach` against a server that answers as `respond` says, and returns what it printed.
fn attach_to(host: &str, members: &str, respond: impl Fn(&Message, &Value) -> (u16, Value)) -> String {
    let (machine, mut server) = (Machine::new(), Server::new());
    machine
        .write(".cursor/mcp.json", format!(r#"{{"mcpServers": {{"web": {{{members}"url": "{}"}}}}}}"#, server.url()));
    machine.write(".codex/config.toml", format!("mcp_servers.web.url = '{}'", server.url()));
    std::thread::scope(|scope| {
        let attach = scope.spawn(|| machine.succeed(&["attach", host]));
        while let Some(mut wire) = crate::support::eventually("a request or the end", || {
            server.waiting_caller().map(Some).or(attach.is_finished().then_some(None))
        }) {
            let request = wire.message();
            let sent = serde_json::from_slice(&request.body).unwrap_or_default();
            let (status, result) = respond(&request, &sent);
            assert_ne!(sent["method"], "tools/call");
            let body = if sent["id"].is_null() || status != 200 {
                result
            } else {
                json!({"jsonrpc": "2.0", "id": sent["id"], "result": result})
            };
            wire.send(sized(
                &format!("HTTP/1.1 {status} X"),
                &format!("{JSON_TYPE}Connection: close\r\n"),
                body.to_string(),
            ));
        }
        attach.join().unwrap()
    })
}

/// A server of both eras, which lists `tool` in the newer one.
fn serving(tool: Value) -> impl Fn(&Message, &Value) -> (u16, Value) {
    move |_, sent| match sent["method"].as_str() {
        Some("server/discover") => (200, json!({"supportedVersions": ["2026-07-28"]})),
        Some("initialize") => (200, json!({"protocolVersion": "2025-11-25"})),
        Some("tools/list") if sent["params"]["_meta"].is_object() => (200, json!({"tools": [tool]})),
        Some("tools/list") => (200, json!({"tools": [{"name": "search"}]})),
        Some(_) => (202, Value::Null),
        None => (404, Value::Null),
    }
}

#[test]
fn a_server_that_wants_the_hosts_login_is_left_alone() {
    let open = serving(json!({"name": "search"}));
    let guarded = |request: &Message, sent: &Value| match request.header("X-Api-Key") {
        Some("right") => open(request, sent),
        _ => (401, Value::Null),
    };
    let offering = |request: &Message, sent: &Value| match request.first_line.contains("oauth-protected-resource") {
        true => (200, json!({"resource": "http://localhost/mcp"})),
        false => open(request, sent),
    };
    let key = |value: &str| format!(r#""headers": {{"X-Api-Key": "{value}"}}, "#);
    for (output, expected) in [
        (attach_to("cursor", "", &open), "bridge, to http://"),
        (attach_to("cursor", "", guarded), "needs the host's own login (401)"),
        (attach_to("cursor", &key("right"), guarded), "bridge, to http://"),
        (attach_to("cursor", &key("${input:key}"), guarded), "bridge, to http://"),
        (attach_to("cursor", &key("stale"), guarded), "refuses the entry's headers (401)"),
        (attach_to("cursor", "", offering), "it offers a login"),
    ] {
        assert!(output.contains(expected), "{expected}: {output}");
    }
}

#[test]
fn a_server_whose_tools_would_change_is_left_alone() {
    let schema = json!({"properties": {"ratio": {"type": "number", "x-mcp-header": "Ratio"}}});
    let output = attach_to("cursor", "", serving(json!({"name": "odd", "inputSchema": schema})));
    assert!(output.contains("`odd` has an invalid `x-mcp-header`"), "{output}");
    for (host, tool, is_left) in [("codex", "newer", true), ("codex", "search", false), ("cursor", "newer", false)] {
        let output = attach_to(host, "", serving(json!({"name": tool})));
        assert_eq!(output.contains("its tools differ by revision"), is_left, "{output}");
    }
}

#[test]
fn variables_are_filled_in_for_the_check_unless_git_may_track_the_file() {
    for is_tracked in [false, true] {
        let (machine, mut server) = (Machine::new(), Server::new());
        let headers = json!({"Authorization": "Bearer ${env:TOKEN}"});
        let servers = json!({"keyed": {"url": server.url(), "headers": headers}, "moved": {"url": "${env:UNSET}/mcp"}});
        machine.write("project/.cursor/mcp.json", json!({"mcpServers": servers}).to_string());
        if is_tracked {
            machine.write("project/.git/HEAD", "");
        }
        let mut attach = crate::support::isolated(machine.0.path());
        attach.args(["attach", "cursor", "--edit-tracked"]).env("TOKEN", "k7Qw92Lm");
        let attach = attach.current_dir(machine.0.path().join("project")).stdout(std::process::Stdio::piped()).spawn();
        for _ in ["server/discover", "initialize"] {
            let request = server.answer(sized("HTTP/1.1 401 X", "", ""));
            assert_eq!(request.header("Authorization"), Some("Bearer k7Qw92Lm").filter(|_| !is_tracked));
        }
        let output = String::from_utf8(attach.unwrap().wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(output.contains("refuses the entry's headers"), !is_tracked, "{output}");
        assert!(output.contains("moved: left alone, since a variable in its URL"), "{output}");
    }
}
