//! Redaction changes no verdict: each recording is judged with its secrets, and without.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

/// The rules that the records break, which have to be the same either way.
#[track_caller]
fn judged(records: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.jsonl"), records).unwrap();
    let [redacted, kept] = [&[][..], &["--keep-secrets"]].map(|flags| {
        let output = isolated(folder.path()).args(["lint", "run.jsonl", "--format", "json"]).args(flags).output();
        serde_json::from_slice::<Value>(&output.unwrap().stdout).unwrap()
    });
    assert_eq!((rules(&redacted), &redacted["notes"]), (rules(&kept), &kept["notes"]));
    assert_clean("the export", &run(folder.path(), &["export", "run.jsonl", "--format", "har"]));
    rules(&redacted)
}

fn has(found: &[String], rule: &str) -> bool {
    found.iter().any(|name| name == rule)
}

fn login(arguments: Value, text: &str) -> String {
    let password =
        json!({"type": "string", "maxLength": 12, "pattern": "^QZ", "format": "password", "description": "Yours"});
    let properties = json!({"password": password, "passcode": {"type": "integer", "minimum": 0}, "secret": {"enum": ["QZ"]}, "n": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["n"], "dependentRequired": {"password": ["n"]}});
    let tool = json!({"name": "login", "inputSchema": schema, "outputSchema": schema});
    let result = json!({"content": [{"type": "text", "text": text}], "structuredContent": arguments});
    [
        preamble("notes.js", "2026-01-02T03:04:05Z"),
        opening(),
        message(40, "server", json!({"method": "notifications/tools/list_changed"})),
        message(50, "client", json!({"id": 3, "method": "tools/list"})),
        message(60, "server", json!({"id": 3, "result": {"tools": [tool]}})),
        message(
            70,
            "client",
            json!({"id": 4, "method": "tools/call", "params": {"name": "login", "arguments": arguments}}),
        ),
        message(80, "server", json!({"id": 4, "result": result})),
    ]
    .concat()
}

#[test]
fn a_schema_and_a_text_copy_judge_all_but_the_replaced_value() {
    let valid = json!({"password": "QZQZ/é\"1", "passcode": 918273, "secret": "QZ", "n": 1});
    for copy in [format!("{valid:#}"), valid.to_string().replace('é', r"\u00e9").replace('/', r"\/")] {
        let found = judged(&login(valid.clone(), &copy));
        assert!(
            !found.iter().any(|rule| rule.starts_with("tool-arguments") || rule.starts_with("structured")),
            "{found:?}"
        );
    }
    assert!(has(&judged(&login(valid, "Done")), "structured-content-without-text"));
    for invalid in
        [json!({"password": "QZQZ", "n": "x"}), json!({"password": 918273, "n": 1}), json!({"password": "QZQZ"})]
    {
        let found = judged(&login(invalid.clone(), &invalid.to_string()));
        assert!(has(&found, "tool-arguments-invalid") && has(&found, "structured-content-mismatch"), "{invalid}");
    }
}

#[test]
fn a_password_that_is_a_word_changes_no_name() {
    let valid = json!({"password": "QZQZ", "n": 1, "customer_id": 1, "customer-no": 2, "a": {"password": "customer"}});
    let records = login(valid.clone(), &valid.to_string());
    let records = records.replace(r#"\"required\":[\"n\"]"#, r#"\"required\":[\"customer_id\",\"customer-no\"]"#);
    assert!(records.contains(r#"[\"customer_id"#));
    assert!(!has(&judged(&records), "structured-content-mismatch"));
}

/// A capture of HTTP, as it is built up.
struct Http(String, u64);

impl Http {
    fn new() -> Http {
        let creator = json!({"name": "mcplint", "version": "0"});
        Http(format!("{}\n", json!({"type": "capture", "version": 1, "creator": creator, "source": "proxy"})), 0)
    }

    fn add(&mut self, mut record: Value) {
        (record["exchange"], record["at"]) = (self.1.into(), (self.1 * 1000).into());
        self.0 += &format!("{record}\n");
    }

    fn post(&mut self, url: &str, sent: &[(&str, &str)], mut body: Value, received: &[(&str, &str)], result: Value) {
        let headers = |more: &[(&str, &str)]| {
            let usual = [("Content-Type", "application/json"), ("Accept", "application/json, text/event-stream")];
            Vec::from_iter(usual.iter().chain(more).map(|(name, value)| json!({"name": name, "value": value})))
        };
        self.1 += 1;
        (body["jsonrpc"], body["id"]) = ("2.0".into(), self.1.into());
        let reply = json!({"jsonrpc": "2.0", "id": self.1, "result": result});
        self.add(json!({"type": "request", "method": "POST", "url": url, "headers": headers(sent)}));
        self.add(json!({"type": "frame", "from": "client", "kind": "body", "text": body.to_string()}));
        self.add(json!({"type": "response", "status": 200, "headers": headers(received)}));
        self.add(json!({"type": "frame", "from": "server", "kind": "body", "text": reply.to_string()}));
        self.add(json!({"type": "end", "reason": "complete"}));
    }

    fn initialize(&mut self, url: &str, sent: &[(&str, &str)], session: &str) {
        let info = json!({"name": "peer", "version": "1"});
        let opening = |role: &str| json!({"protocolVersion": "2025-11-25", "capabilities": {}, role: info});
        let request = json!({"method": "initialize", "params": opening("clientInfo")});
        self.post(url, sent, request, &[("Mcp-Session-Id", session)], opening("serverInfo"));
    }
}

#[test]
fn the_session_rules_judge_an_id_that_they_cannot_see() {
    for (ids, rule) in [
        (&["QZQZ-8f3a91c2d4e6", "QZQZ-5b7c20e9a1f3"][..], None),
        (&["QZQZ8f3a9"], Some("session-id-guessable")),
        (&["qzqz-1767323045"], Some("session-id-guessable")),
        (&["QZQZ-8f3a91c2d4e6", "QZQZ-8f3a91c2d4f7"], Some("session-id-guessable")),
        (&["QZQZ-8f3a91c2d4e6", "QZQZ-8f3a91c2d4e6"], Some("session-id-guessable")),
        (&["QZQZ 8f3a91c2d4e6"], Some("session-id-invalid")),
        (&["QZQZé8f3a91c2d4e6"], Some("session-id-invalid")),
    ] {
        let mut http = Http::new();
        ids.iter().for_each(|id| http.initialize("https://a.test/mcp", &[], id));
        let found = judged(&http.0);
        assert_eq!(found.iter().map(String::as_str).find(|rule| rule.starts_with("session-id")), rule, "{ids:?}");
    }
}

#[test]
fn an_audience_still_names_an_endpoint_with_a_key_in_its_path() {
    let (url, folder) = ("https://a.test/QZQZ1a2b3c4d5e6f/run", tempfile::tempdir().unwrap());
    let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let bearer = format!("Bearer {}.{}.c2ln", part(json!({"alg": "ES256"})), part(json!({"aud": [url]})));
    let mut http = Http::new();
    http.initialize(url, &[("Authorization", &bearer)], "QZQZ-8f3a91c2d4e6");
    judged(&http.0);
    fs::write(folder.path().join("run.jsonl"), http.0).unwrap();
    let har: Value = serde_json::from_str(&run(folder.path(), &["export", "run.jsonl", "--format", "har"])).unwrap();
    let entry = &har["log"]["entries"][0];
    assert!(entry.to_string().contains(&format!(r#""aud":[{}]"#, entry["request"]["url"])), "{entry}");
}

#[test]
fn a_header_that_mirrors_a_credential_is_replaced_too() {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let mirrored = |header: &str| json!({"type": "string", "x-mcp-header": header});
    let properties =
        json!({"password": mirrored("Login"), "apiKey": mirrored("Api-Key"), "region": mirrored("Region")});
    let tool = json!({"name": "login", "inputSchema": {"type": "object", "properties": properties}});
    for (region, is_wrong) in [("eu", false), ("us", true)] {
        let (mut http, version) = (Http::new(), ("MCP-Protocol-Version", "2026-07-28"));
        let list = json!({"method": "tools/list", "params": {"_meta": meta}});
        let listed = json!({"resultType": "complete", "tools": [tool]});
        http.post("https://a.test/mcp", &[version, ("Mcp-Method", "tools/list")], list, &[], listed);
        let arguments = json!({"password": "QZQZ1", "apiKey": "QZQZ2", "region": "eu"});
        let call = json!({"method": "tools/call", "params": {"name": "login", "arguments": arguments, "_meta": meta}});
        let mirrors = [("Mcp-Param-Login", "QZQZ1"), ("Mcp-Param-Api-Key", "QZQZ2"), ("Mcp-Param-Region", region)];
        let headers = [&[version, ("Mcp-Method", "tools/call"), ("Mcp-Name", "login")][..], &mirrors].concat();
        http.post("https://a.test/mcp", &headers, call, &[], json!({"resultType": "complete", "content": []}));
        assert_eq!(has(&judged(&http.0), "param-header-wrong"), is_wrong);
    }
}
