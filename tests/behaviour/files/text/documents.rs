use super::*;

#[test]
fn metadata_is_judged_without_its_login() {
    let server = text("server-metadata.json");
    assert_eq!(faults(&judge(&server)), [("endpoint-not-https", line_of(&server, "token_endpoint"))]);
    assert_eq!(faults(&judge(text("resource-metadata.json"))), [("resource-metadata-invalid", 3)]);
    let unlisted = server.replace("http:", "https:").replace("code_challenge_methods", "other");
    assert_eq!(faults(&judge(&unlisted)), [("pkce-not-advertised", 1)]);
    let plain = server.replace("http:", "https:").replace("S256", "plain");
    assert_eq!(faults(&judge(&plain)), [("pkce-not-advertised", line_of(&plain, "code_challenge"))]);
    let older = run(&["lint", "-", "--revision", "2025-06-18"], &unlisted);
    assert_eq!(older.code, 0, "{}{}", older.stdout, older.stderr);
}

#[test]
fn fetched_metadata_is_held_against_its_url() {
    let body = text("server-metadata.json").replace("http:", "https:");
    let fetched = format!("$ curl https://other.example/.well-known/oauth-authorization-server\n{body}");
    assert_eq!(faults(&judge(fetched)), [("issuer-mismatch", 3)]);
}

#[test]
fn a_tool_list_meets_the_hosts_rules_and_a_named_revision() {
    let tools = json!([{"name": "a b", "description": "Bakes.", "inputSchema": {"type": "object", "properties": {
        "trays": {"type": "array"}}}}]);
    let lint = |flags: &[&str]| run(&[&["lint", "-"], flags].concat(), tools.to_string());
    assert!(lint(&[]).code == 0 && lint(&[]).stdout.contains("tool-name-characters"));
    assert!(!lint(&["--revision", "2025-06-18"]).stdout.contains("tool-name-characters"));
    assert_eq!(lint(&["--revision", "2026-07-28"]).code, 0);
    assert_eq!(lint(&["--host", "vscode"]).code, 1);
    let answered = lint(&["--host", "gemini"]).stdout;
    assert!(answered.contains("Tools in Gemini CLI") && answered.contains("only a saved list"), "{answered}");
    assert_eq!(judge(tools.to_string())["outcomes"], json!([]));
}

#[test]
fn the_nulls_of_a_dumped_python_model_were_never_sent() {
    let mut tool = json!({"name": "a", "title": null, "description": "Bakes.", "inputSchema": {"type": "object"}});
    assert_eq!(errors(&judge(json!([tool]).to_string())), ["optional-member-null"]);
    tool["meta"] = Value::Null;
    assert_eq!(faults(&judge(json!([tool]).to_string())), []);
}

#[test]
fn what_is_no_tool_list_is_refused() {
    assert!(refusal(r#"[{"name": "a", "input_schema": {}}]"#).contains("no tool with an `inputSchema`"));
    assert!(refusal(&text("tools.json")[..90]).contains("shortened or not JSON, from line 1"));
    assert!(refusal(r#"{"jsonrpc":"2.0","id":1,"method":"eth_chainId"}"#).contains("no method of MCP's"));
}

#[test]
fn a_tools_own_words_do_not_make_its_list_look_shortened_or_like_a_log() {
    let sample = json!({"type": "object", "default": {"url": "https://..."}, "examples": [{"id": "<id>"}]});
    for words in ["Long output ends in ...[truncated].", "Reads 100 more characters.", "Calls CreateClient for you."] {
        let schema = json!({"type": "object", "properties": {"tray": sample}});
        let tools = json!([{"name": "a", "description": words, "inputSchema": schema, "title": 5}]);
        assert_eq!(errors(&judge(tools.to_string())), ["member-wrong-type"], "{words}");
        let spliced = tools.to_string().replace(words, "a...[9 chars truncated]...z");
        for shortened in [spliced, tools.to_string().replace("\"title\":5", "\"title\":5,\"icons\":[\"...\"]")] {
            assert!(refusal(&shortened).contains("shortened"), "{shortened}");
        }
    }
}

#[test]
fn a_resources_metadata_is_known_without_its_authorization_servers() {
    for rest in ["", r#","authorization_server":"https://a.example""#] {
        let metadata = format!(r#"{{"resource":"https://oven.example/mcp"{rest}}}"#);
        assert_eq!(errors(&judge(metadata)), ["resource-metadata-invalid"]);
    }
}

#[test]
fn tools_that_follow_each_other_are_one_list() {
    let tool =
        |name| format!("{:#}\n", json!({"description": "Bakes.", "inputSchema": {"type": "object"}, "name": name}));
    let printed = [tool("bake"), tool("cool"), tool("bake")].concat();
    assert_eq!(faults(&judge(&printed)), [("tool-name-duplicate", printed.lines().count() as u64 - 1)]);
    assert_eq!(faults(&judge([tool("bake"), tool("bake")].join("\n"))), []);
    assert_eq!(faults(&judge(format!("Before:\n{}After:\n{}", tool("bake"), tool("bake")))), []);
}
