//! A file or an entry that the host cannot read does not pass.

use serde_json::json;

use super::{Home, assert_failed, outcome, tool};

#[test]
fn a_file_is_parsed_as_strictly_as_its_host_does() {
    let hosts = [
        ("claude-code", ".mcp.json", [false, false, false]),
        ("gemini", ".gemini/settings.json", [true, false, false]),
        ("vscode", ".vscode/mcp.json", [true, true, false]),
    ];
    for (host, file, is_taken) in hosts {
        for (after, is_taken) in ["/* a comment */", ",", r#" "other": 1"#].into_iter().zip(is_taken) {
            let home = Home::new();
            let servers = json!({"notes": home.server("notes", &["find"])});
            home.write(&format!("project/{file}"), format!("{{\"mcpServers\": {servers}\n{after}}}"));
            let (code, report) = home.doctor(host);
            assert_eq!((code, home.start_of("notes").is_some()), (i32::from(!is_taken), is_taken), "{host} {after}");
            if !is_taken {
                assert_failed(&report, "notes", "not valid JSON");
            }
        }
    }
}

#[test]
fn an_entry_of_the_wrong_shape_fails_unstarted() {
    let home = Home::new();
    home.claude_code(json!({
        "text": {"command": home.program(), "args": "text"},
        "number": home.entry("number", json!({"args": [8080]})),
        "list": {"command": [home.program(), "list"]},
        "typed": home.entry("typed", json!({"type": "http"})),
        "empty": {"command": ""},
    }));
    let (_, report) = home.doctor("claude-code");
    let causes = [
        ("text", "not a list"),
        ("number", "quotes"),
        ("list", "is a list"),
        ("typed", "has no url"),
        ("empty", "neither"),
    ];
    for (server, cause) in causes {
        assert_failed(&report, server, cause);
        assert_eq!(home.start_of(server), None);
    }
}

#[test]
fn of_two_entries_with_one_key_the_last_is_started() {
    for (host, file) in [("claude-code", ".mcp.json"), ("gemini", ".gemini/settings.json")] {
        let home = Home::new();
        let [first, last] = ["first", "last"].map(|name| home.server(name, &["find"]));
        home.write(&format!("project/{file}"), format!(r#"{{"mcpServers": {{"notes": {first}, "notes": {last}}}}}"#));
        let run = home.run(&format!("doctor {host}"));
        assert!(run.stdout.contains("a later entry has the same name"), "{}", run.stdout);
        assert!(home.start_of("first").is_none() && home.start_of("last").is_some());
    }
}

#[test]
fn a_tool_without_a_name_costs_the_others_in_the_table_too() {
    let home = Home::new();
    home.write("project/.gemini/settings.json", json!({"mcpServers": {"notes": home.server("notes", &[])}}));
    home.write("bin/notes.tools", json!([{"inputSchema": {"type": "object"}}, tool("find")]));
    let (code, report) = home.doctor("gemini");
    let tools = &report["doctor"]["servers"][0]["tools"];
    assert_eq!((code, &tools[1]["hosts"]["gemini"]["fate"]), (1, &json!("dropped")), "{}", outcome(&report, "notes"));
}
