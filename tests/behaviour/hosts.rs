//! What `lint --host` says of awkward tools and results, held to what real hosts were seen to do with them.

use std::fs;

use serde_json::{Value, json};

const HOSTS: [&str; 6] = ["claude-code", "codex", "gemini", "opencode", "copilot", "qwen"];

/// A capture of one stdio server, whose configured name is `notes` unless it is changed.
#[derive(Clone)]
struct Capture {
    records: Vec<Value>,
    at: u64,
}

impl Capture {
    fn opened(client: &str, seconds: u64) -> Capture {
        let header = json!({"type": "capture", "version": 1, "creator": {"name": "test", "version": "1"}, "source": "wrap",
            "startedDateTime": "2026-12-31T00:00:00Z", "fromStart": true, "name": "notes", "at": 0});
        let info = |name: &str| json!({"name": name, "version": "1"});
        let offer = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info(client)});
        let capabilities = json!({"tools": {"listChanged": true}});
        let agreed = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info("own")});
        let capture = Capture { records: vec![header], at: 0 };
        let mut capture = capture.send("client", json!({"id": 0, "method": "initialize", "params": offer}));
        capture.at = seconds * 1_000_000;
        capture
            .send("server", json!({"id": 0, "result": agreed}))
            .send("client", json!({"method": "notifications/initialized"}))
    }

    fn send(mut self, from: &str, mut message: Value) -> Capture {
        (message["jsonrpc"], self.at) = (json!("2.0"), self.at + 1000);
        self.records
            .push(json!({"type": "frame", "from": from, "kind": "line", "text": message.to_string(), "at": self.at}));
        self
    }

    fn exchange(self, method: &str, params: Value, result: Value) -> Capture {
        let id = self.records.len();
        let asked = self.send("client", json!({"id": id, "method": method, "params": params}));
        asked.send("server", json!({"id": id, "result": result}))
    }

    fn lists(self, tools: impl IntoIterator<Item = Value>) -> Capture {
        self.exchange("tools/list", json!({}), json!({"tools": Vec::from_iter(tools)}))
    }

    fn named(mut self, name: &str) -> Capture {
        self.records[0]["name"] = json!(name);
        self
    }

    fn lint(&self, flags: &[&str]) -> (i32, String) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.jsonl");
        fs::write(&path, String::from_iter(self.records.iter().map(|record| format!("{record}\n")))).unwrap();
        let run = crate::support::mcplint().arg("lint").arg(path).args(flags).output().unwrap();
        (run.status.code().unwrap(), String::from_utf8(run.stdout).unwrap())
    }

    fn report(&self, flags: &[&str]) -> Value {
        serde_json::from_str(&self.lint(&[flags, &["--format", "json"]].concat()).1).unwrap()
    }

    /// A letter for each of [`HOSTS`]: `E` for an error of the host's, `w` for a warning, and otherwise a dot.
    fn verdicts(&self) -> String {
        let report = self.report(&HOSTS.map(|host| ["--host", host]).concat());
        let findings = report["findings"].as_array().unwrap();
        let has = |host: &str, severity: &str| {
            findings.iter().any(|it| it["hosts"] == json!([host]) && it["severity"] == severity)
        };
        let letter = |host| [("error", 'E'), ("warning", 'w')].into_iter().find(|(severity, _)| has(host, severity));
        HOSTS.into_iter().map(|host| letter(host).map_or('.', |(_, letter)| letter)).collect()
    }

    /// Each tool's fate and the name that the model sees.
    fn fates(&self, host: &str) -> Vec<String> {
        let report = self.report(&["--host", host]);
        let tools = report["outcomes"][0]["hosts"][0]["tools"].as_array().unwrap();
        tools
            .iter()
            .map(|it| format!("{} {}", it["fate"].as_str().unwrap(), it["modelName"].as_str().unwrap_or("-")))
            .collect()
    }
}

fn opened() -> Capture {
    Capture::opened("peer", 0)
}

fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Finds notes.", "inputSchema": {"type": "object", "properties": {}}})
}

fn with(member: &str, value: Value) -> Value {
    let mut tool = tool("find");
    tool[member] = value;
    tool
}

fn taking(properties: Value) -> Value {
    with("inputSchema", json!({"type": "object", "properties": properties}))
}

fn named(names: &[&str]) -> Capture {
    opened().lists(names.iter().map(|name| tool(name)))
}

fn returning(result: Value) -> Capture {
    named(&["find"]).exchange("tools/call", json!({"name": "find"}), result)
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn assert_verdicts<const N: usize>(rows: [(&str, Capture, &str); N]) {
    let found = Vec::from_iter(rows.iter().map(|(what, capture, _)| (*what, capture.verdicts())));
    assert_eq!(found, rows.map(|(what, _, expected)| (what, expected.to_owned())));
}

#[test]
fn names_fail_only_where_a_tool_is_lost() {
    let twins = ["A", "B"].map(|middle| format!("{0}{middle}{0}", "x".repeat(40)));
    assert_verdicts([
        ("60 characters", named(&[&"n".repeat(60)]), "......"),
        ("128 with Claude Code's prefix", named(&[&"n".repeat(116)]), "......"),
        ("one more", named(&[&"n".repeat(117)]), "E....."),
        ("a longer server name", named(&[&"n".repeat(116)]).named("notes2"), "E....."),
        ("differ in the middle", named(&[&twins[0], &twins[1]]), "..E..."),
        ("a dot", named(&["note.list"]), "......"),
        ("a dot and an underscore", named(&["note.list", "note_list"]), "E..E.."),
        ("a dot and a dash", named(&["note.list", "note-list"]), "....E."),
        ("150 tools", opened().lists((0..150).map(|number| tool(&format!("tool_{number}")))), "......"),
    ]);
}

#[test]
fn definitions_fail_only_where_something_is_lost() {
    let one = |tool: Value| opened().lists([tool]);
    let string = json!({"type": "string"});
    let branches = json!([{"properties": {"id": string}}, {"properties": {"title": string}}]);
    let combined = |keyword: &str| {
        one(with("inputSchema", json!({"type": "object", "properties": {"all": string}, keyword: branches})))
    };
    let referring = json!({"type": "object", "$defs": {"id": string},
        "properties": {"id": {"$ref": "#/$defs/id"}, "kind": {"const": "note"}, "tag": {"type": ["string", "null"]}}});
    let described =
        (0..140).map(|number| (format!("field{number}"), json!({"type": "string", "description": "word ".repeat(32)})));
    assert_verdicts([
        ("oneOf", combined("oneOf"), ".E...."),
        ("anyOf", combined("anyOf"), ".E...."),
        ("allOf", combined("allOf"), ".E...."),
        ("$ref, const and null", one(with("inputSchema", referring)), "......"),
        ("no items", one(taking(json!({"tags": {"type": "array"}}))), ".E...."),
        ("minimum", one(taking(json!({"page": {"type": "integer", "minimum": 1}}))), ".w...."),
        ("pattern", one(taking(json!({"id": {"type": "string", "pattern": "^n"}}))), ".w...."),
        ("default", one(taking(json!({"page": {"type": "integer", "default": 1}}))), ".w...."),
        (
            "restated",
            one(taking(json!({"page": {"type": "integer", "minimum": 1, "description": "From 1."}}))),
            "......",
        ),
        ("brackets", one(taking(json!({"filter[tag]": string}))), "E....."),
        ("64 in a parameter", one(taking(json!({"p".repeat(64): string}))), "......"),
        ("65 in a parameter", one(taking(json!({"p".repeat(65): string}))), "E....."),
        ("boolean schema", one(taking(json!({"value": true}))), "..EE.."),
        ("null description", one(with("description", Value::Null)), "..EE.E"),
        ("long description", one(with("description", json!("word ".repeat(4000)))), "E....."),
        ("large schema", one(taking(Value::Object(described.collect()))), ".E...."),
    ]);
}

#[test]
fn results_fail_only_where_something_is_lost() {
    let (data, large) = (json!({"id": "n-17"}), json!({"id": (1_u64 << 53) + 1}));
    let both = |words: &str, data: &Value| returning(json!({"content": [text(words)], "structuredContent": data}));
    let link = json!({"type": "resource_link", "name": "note", "uri": "file:///note"});
    let sized =
        |kilobytes: usize| returning(json!({"content": [text(&"words of a note. ...".repeat(50 * kilobytes))]}));
    assert_verdicts([
        ("data only", returning(json!({"content": [], "structuredContent": data})), "..E..."),
        ("a summary", both("Found one.", &data), "EEEE.."),
        ("the same as text", both(r#"{ "id": "n-17" }"#, &data), "......"),
        ("a wrapped value", both("n-17", &json!({"result": "n-17"})), "......"),
        ("a large integer", both(&large.to_string(), &large), "E....w"),
        ("a link", returning(json!({"content": [link]})), "...EE."),
        ("a link in the text too", returning(json!({"content": [text("See file:///note"), link]})), "......"),
        ("a JSON array as text", returning(json!({"content": [text("[1, 2]")]})), "..E..."),
        ("10 kB", sized(10), "......"),
        ("30 kB", sized(30), ".w..EE"),
        ("60 kB", sized(60), "EEEEEE"),
    ]);
}

#[test]
fn late_tools_are_reported_where_they_are_missed() {
    let first = opened().exchange("tools/list", json!({}), json!({"tools": [tool("find")], "nextCursor": "2"}));
    let paged = first.exchange("tools/list", json!({"cursor": "2"}), json!({"tools": [tool("add")]}));
    assert_eq!(paged.fates("gemini"), ["fine mcp_notes_find", "dropped -"]);
    assert_verdicts([
        ("pages", paged, "..E..."),
        ("a change", named(&["find"]).send("server", json!({"method": "notifications/tools/list_changed"})), ".w...w"),
        ("3 s", Capture::opened("peer", 3).lists([tool("find")]), "ww...."),
        ("40 s", Capture::opened("peer", 40).lists([tool("find")]), "EE.E.E"),
    ]);
}

#[test]
fn an_unanswered_opening_fails_at_the_limit_of_the_host_that_waits() {
    let status = |client: &str| {
        let mut capture = Capture::opened(client, 0);
        capture.records.truncate(2);
        capture.records.push(json!({"type": "tick", "at": 45_000_000}));
        capture.report(&[])["outcomes"][0]["status"].clone()
    };
    assert_eq!([status("opencode"), status("gemini-cli-mcp-client")], ["failed", "unknown"]);
}

#[test]
fn each_tool_gets_its_fate_and_the_name_that_the_model_sees() {
    let twins = named(&["dup.name", "dup_name"]).named("odd");
    assert_eq!(twins.fates("claude-code"), ["renamed mcp__odd__dup_name", "dropped -"]);
    assert_eq!(twins.fates("opencode"), ["dropped -", "fine odd_dup_name"]);
    assert_eq!(twins.fates("qwen"), ["renamed mcp__odd__dup_name_1anvgby", "fine mcp__odd__dup_name"]);
    assert_eq!(twins.fates("codex")[0], "renamed mcp__odd__dup_name_8c8170a4fbaa");

    let poisoned = opened().lists([tool("add"), taking(json!({"value": true}))]);
    assert_eq!(poisoned.fates("gemini"), ["dropped -", "server-down -"]);
    let (_, text) = poisoned.lint(&["--host", "gemini"]);
    for words in ["1 takes the server down, 1 dropped", "`inputSchema.properties.value` is a boolean", "Write `{}`"] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_tool_for_a_view_costs_tokens_only_where_the_model_is_told_of_it() {
    let capture = opened().lists([with("_meta", json!({"ui": {"visibility": ["app"]}}))]);
    let tokens =
        |host| capture.report(&["--host", host])["outcomes"][0]["hosts"][0]["tools"][0]["tokens"].as_u64().unwrap();
    assert_eq!(tokens("claude-code"), 0);
    assert!((18..=24).contains(&tokens("gemini")));
}

#[test]
fn the_client_leads_and_other_hosts_are_folded() {
    let tools = [tool("note.list"), tool("note_list"), taking(json!({"tags": {"type": "array"}}))];
    let of = |client: &str| Capture::opened(client, 0).lists(tools.clone());
    let (code, text) = of("claude-code").lint(&[]);
    assert_eq!(code, 1);
    assert!(text.contains("error[host-tool-names-collide]: Claude Code drops the tool `note_list`"), "{text}");
    assert!(text.contains("other hosts") && !text.contains("[host-refuses-array-without-items]"), "{text}");
    assert!(of("claude-code").lint(&["--strict"]).1.contains("advice[host-refuses-array-without-items]"));

    // The user's choice goes before the client.
    assert_eq!(of("claude-code").lint(&["--host", "qwen"]).0, 0);

    let (code, text) = of("peer").lint(&[]);
    assert_eq!(code, 0);
    assert!(text.contains("advice[host-tool-names-collide]") && text.contains("advice[host-refuses-array-"), "{text}");
    // A limit that rests on a bug report fails only a run that asks for it.
    assert_eq!((of("claude-ai").lint(&[]).0, of("claude-ai").lint(&["--host", "claude-desktop"]).0), (0, 1));
}

#[test]
fn many_harmless_changes_hide_no_loss() {
    let harmless = (0..40).map(|number| {
        let mut tool = with("inputSchema", json!({"type": "object", "anyOf": [{"required": ["id"]}]}));
        tool["name"] = json!(format!("tool_{number}"));
        tool
    });
    let capture = opened().lists(harmless.chain([with("description", json!("word ".repeat(1000)))]));
    assert_eq!(capture.lint(&["--host", "claude-code"]).0, 1);
}

#[test]
fn the_manual_cites_every_measurement_and_report() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = fs::read_to_string(root.join("docs/hosts.md")).unwrap();
    for file in fs::read_dir(root.join("rules/hosts/profiles")).unwrap() {
        let profile: toml::Table = toml::from_str(&fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
        let name = format!("`{}`", profile["name"].as_str().unwrap());
        let limits = profile.get("limits").and_then(toml::Value::as_array).into_iter().flatten();
        for basis in limits.filter_map(|limit| limit.get("report")).chain(profile.get("measured")) {
            let facts = Vec::from_iter(basis.as_table().unwrap().values().filter_map(toml::Value::as_str));
            let has_row = manual.lines().any(|row| row.contains(&name) && facts.iter().all(|fact| row.contains(fact)));
            assert!(has_row, "docs/hosts.md has no row for {name} and {facts:?}");
        }
    }
}

#[test]
fn a_long_name_that_passes_says_that_the_servers_name_is_a_guess() {
    let folder = tempfile::tempdir().unwrap();
    for (length, is_said) in [(10, false), (50, true)] {
        let list = serde_json::json!({"tools": [{"name": "a".repeat(length), "inputSchema": {"type": "object"}}]});
        std::fs::write(folder.path().join("tools.json"), list.to_string()).unwrap();
        let output = crate::support::isolated(folder.path()).args(["lint", "tools.json", "--host", "gemini"]).output();
        assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap().contains("name is not known"), is_said);
    }
}
