//! A stdio server is started as its host would start it.

use std::fs;

use serde_json::json;

use super::{Home, assert_failed, outcome, rules};

const FORMS: [&str; 6] = ["${CITY}", "$CITY", "${env:CITY}", "{env:CITY}", "${NOWHERE:-Rome}", "~/x"];

#[test]
fn each_host_fills_in_its_own_syntax_and_no_other() {
    for (host, file, expected) in [
        ("claude-code", ".mcp.json", "Oslo $CITY ${env:CITY} {env:CITY} Rome ~/x"),
        ("gemini", ".gemini/settings.json", "Oslo Oslo ${env:CITY} {env:CITY} Rome ~/x"),
        ("qwen", ".qwen/settings.json", "Oslo Oslo ${env:CITY} {env:CITY} ${NOWHERE:-Rome} ~/x"),
        ("copilot", ".github/mcp.json", "Oslo Oslo ${env:CITY} {env:CITY} Rome ~/x"),
        ("vscode", ".vscode/mcp.json", "${CITY} $CITY Oslo {env:CITY} ${NOWHERE:-Rome} HOME/x"),
    ] {
        let home = Home::new().with("CITY", "Oslo");
        home.write(&format!("project/{file}"), json!({"mcpServers": {"a": home.entry("a", json!({"args": FORMS}))}}));
        let (code, report) = home.doctor(host);
        let got = home.got("a", "argument").join(" ").replace(home.path.to_str().unwrap(), "HOME");
        assert_eq!((code, got.as_str()), (1, expected), "{host}");
        assert_failed(&report, "a", "does not fill in CITY");
    }
}

#[test]
fn a_missing_variable_fails_a_server_that_starts_all_the_same() {
    let home = Home::new().with("BLANK_TOKEN", "");
    home.write(".claude/settings.json", json!({"env": {"IN_SETTINGS": "yes"}}));
    home.claude_code(json!({
        "unset": home.entry("unset", json!({"env": {"KEY": "${NOTES_TOKEN}"}})),
        "blank": home.entry("blank", json!({"env": {"KEY": "${BLANK_TOKEN}"}})),
        "sound": home.entry("sound", json!({
            "args": ["mcp-remote", "Authorization:${OWN}", "${IN_SETTINGS}"],
            "env": {"OWN": "x", "LEVEL": "${LEVEL:-info}", "PASSWORD": "pa$word$1"},
        })),
        "shell": {"command": "sh", "args": ["-c", format!("N=sound; exec {} ${{N}}2", home.program())]},
    }));
    home.server("sound2", &["other"]);
    let (code, report) = home.doctor("claude-code");
    assert_eq!((code, rules(&report, "error")), (1, vec!["variable-missing"; 2]));
    assert_failed(&report, "unset", "NOTES_TOKEN is not set");
    assert_failed(&report, "blank", "BLANK_TOKEN is empty");
    assert_eq!(home.got("unset", "KEY"), ["${NOTES_TOKEN}"]);
    assert_eq!(home.got("sound", "argument"), ["mcp-remote", "Authorization:${OWN}", "yes"]);
    assert!(["sound", "shell"].iter().all(|name| outcome(&report, name)["status"] == "worked"), "{report:#}");
    let (code, report) = home.doctor("claude-code --ignore variable-missing");
    assert_eq!((code, &outcome(&report, "unset")["status"]), (0, &json!("worked")));
}

#[test]
fn codex_passes_on_only_the_variables_that_are_named() {
    let home = Home::new().with("NOTES_TOKEN", "made-up");
    let entry = |name: &str, more: &str| {
        home.server(name, &[name]);
        home.first(name, r#"[ -n "$NOTES_TOKEN" ] || { echo "Error: NOTES_TOKEN is required" >&2; exit 1; }"#);
        format!("[mcp_servers.{name}]\ncommand = {:?}\nargs = [{name:?}]\n{more}\n", home.program())
    };
    home.write("project/sub/file", "");
    let entries = [
        entry("named", "env_vars = ['NOTES_TOKEN']\ncwd = 'sub'"),
        entry("unnamed", ""),
        entry("literal", "env = { NOTES_TOKEN = '${NOTES_TOKEN}' }"),
        entry("off", "enabled = false"),
    ];
    home.write(".codex/config.toml", entries.concat());
    let (_, report) = home.doctor("codex");
    assert_eq!(outcome(&report, "named")["status"], "worked");
    assert!(home.got("named", "folder")[0].ends_with("/project/sub"));
    assert_failed(&report, "unnamed", "Name it in `env_vars`");
    assert_failed(&report, "literal", "Codex does not fill in NOTES_TOKEN");
    assert_eq!((home.start_of("off"), &report["doctor"]["skipped"][0]["server"]), (None, &json!("off")));
}

#[test]
fn gemini_reads_a_dotenv_file_and_withholds_keys() {
    let home = Home::new().with("OTHER_TOKEN", "made-up");
    home.write("project/.env", "NOTES_TOKEN=abc\nCOLOUR=red\n");
    let entry = home.entry("a", json!({"env": {"KEY": "$NOTES_TOKEN", "LEVEL": "$LOG_LEVEL"}}));
    home.write(".gemini/settings.json", json!({"mcpServers": {"a": entry}}));
    let (code, report) = home.doctor("gemini");
    assert_eq!((code, rules(&report, "warning")), (0, vec!["variable-missing"]));
    let got = ["KEY", "COLOUR", "LEVEL", "OTHER_TOKEN"].map(|name| home.got("a", name));
    assert_eq!(got, [vec!["abc"], vec!["red"], vec![""], vec![]]);
}

#[test]
fn opencode_reads_files_and_merges_its_scopes() {
    let home = Home::new().with("CITY", "Oslo");
    home.server("a", &["a"]);
    home.write("project/key.txt", "from-a-file\n");
    let entry = |environment| json!({"type": "local", "command": [home.program(), "a"], "environment": environment});
    home.write(".config/opencode/opencode.json", json!({"mcp": {"a": entry(json!({"A": "{env:CITY}"}))}}));
    home.write("project/opencode.json", json!({"mcp": {"a": entry(json!({"B": "{file:key.txt}"}))}}));
    assert_eq!(home.doctor("opencode").0, 0);
    assert_eq!([home.got("a", "A"), home.got("a", "B")], [["Oslo"], ["from-a-file"]]);
}

#[test]
fn vscode_takes_inputs_an_env_file_and_its_workspace() {
    let home = Home::new();
    let file = "\u{feff}# Keys\r\nexport A = plain # why\r\n\r\nB=\"two\\nlines\"\r\nnot a setting\r\nC='#$kept'\r\n";
    home.write("project/keys.env", file);
    let members = json!({"args": ["${input:key}", "${input:city}"], "envFile": "${workspaceFolder}/keys.env"});
    let inputs = json!([{"id": "key", "password": true}, {"id": "city", "default": "Oslo"}]);
    home.write("project/.vscode/mcp.json", json!({"inputs": inputs, "servers": {"a": home.entry("a", members)}}));
    let (code, report) = home.doctor("vscode");
    assert_eq!((code, &outcome(&report, "a")["status"], home.start_of("a")), (2, &json!("unknown"), None));
    assert!(outcome(&report, "a")["doubt"].as_str().unwrap().contains("--input key="));

    assert_eq!(home.doctor("vscode --input key=k").0, 0);
    assert_eq!(home.got("a", "argument"), ["k", "Oslo"]);
    assert_eq!(["A", "B", "C"].map(|name| home.got("a", name)), [["plain"], ["two"], ["#$kept"]]);
    fs::remove_file(home.path.join("project/keys.env")).unwrap();
    assert_failed(&home.doctor("vscode --input key=k").1, "a", "envFile");
}

#[test]
fn a_command_that_cannot_run_is_told_its_cause() {
    let home = Home::new();
    home.write("project/script.py", "");
    home.claude_code(json!({
        "absent": {"command": "no-such-program"},
        "words": {"command": "sh -c true"},
        "tilde": {"command": "~/bin/server"},
        "script": {"command": "./script.py"},
        "narrow": {"command": "sh", "env": {"PATH": "/nowhere"}},
        "wrapped": {"command": "/gone/mcplint", "args": ["wrap", "--", home.program(), "wrapped"]},
        "untyped": {"url": "http://127.0.0.1:1/mcp"},
    }));
    let (code, report) = home.doctor("claude-code");
    assert_eq!(code, 1);
    for (server, text) in [
        ("absent", "no-such-program is not on the PATH of Claude Code"),
        ("words", "holds arguments"),
        ("tilde", "does not replace the ~"),
        ("script", "Make it executable"),
        ("narrow", "the PATH that its entry sets"),
        ("wrapped", "mcplint attach"),
        ("untyped", "no type"),
    ] {
        assert_failed(&report, server, text);
    }
    assert_eq!(rules(&report, "error").len(), 7);
}

#[test]
fn claude_desktop_has_neither_the_shells_folder_nor_its_variables() {
    let home = Home::new().with("CITY", "Oslo");
    let path = format!("{}/bin:/usr/bin:/bin", home.path.display());
    let home = home.with("PATH", &path);
    let entry = home.entry("a", json!({"command": "server"}));
    home.write("project/claude_desktop_config.json", json!({"mcpServers": {"a": entry}}));
    let (code, report) = home.doctor("claude_desktop_config.json");
    assert_eq!((code, rules(&report, "warning")), (0, vec!["command-not-found"]));
    assert_eq!([home.got("a", "folder"), home.got("a", "CITY")], [vec!["/"], vec![]]);
}

#[test]
fn only_the_entry_that_counts_is_started_and_without_its_wrapper() {
    let home = Home::new();
    home.write(".claude.json", json!({"mcpServers": {"a": home.server("user", &["x"])}}));
    home.claude_code(json!({"a": home.server("project", &["x"]), "b": home.server("b", &["y"])}));
    assert_eq!(home.run("attach claude-code").code, 0);
    let (code, report) = home.doctor("claude-code --server a");
    assert_eq!((code, report["outcomes"].as_array().unwrap().len()), (0, 1));
    assert!(home.start_of("project").is_some() && home.start_of("user").is_none() && home.start_of("b").is_none());
    assert!(report["doctor"]["skipped"][0]["reason"].as_str().unwrap().contains("overrides"));
    assert!(!home.path.join("captures").exists());

    let own = json!({home.path.join("project").to_str().unwrap(): {"mcpServers": {"a": home.server("own", &["x"])}}});
    home.write(".claude.json", json!({"mcpServers": {"a": home.server("user", &["x"])}, "projects": own}));
    assert_eq!(home.doctor("../.claude.json").0, 0);
    assert!(home.start_of("own").is_some() && home.start_of("user").is_none());
}

#[test]
fn a_silent_server_is_given_as_long_as_its_host_waits() {
    let home = Home::new().with("MCP_TIMEOUT", "1000");
    home.claude_code(json!({"mute": {"command": "sleep", "args": ["600"]}}));
    let (code, report) = home.doctor("claude-code");
    assert_eq!((code, &outcome(&report, "mute")["stage"]), (1, &json!("open")));
    assert_failed(&report, "mute", "no answer");
}

#[test]
fn all_servers_run_at_the_same_time() {
    let home = Home::new();
    for (name, other) in [("a", "b"), ("b", "a")] {
        home.first(name, &format!("until [ -f {}/bin/{other}.start ]; do sleep 0.05; done", home.path.display()));
    }
    home.claude_code(json!({"a": home.server("a", &["x"]), "b": home.server("b", &["y"])}));
    assert_eq!(home.doctor("claude-code").0, 0);
}

#[test]
fn no_secret_of_a_configuration_reaches_a_report_or_a_capture() {
    let secrets = [
        "Zq7xK2mP9vLw4Rt8",
        "tiger-lily-pond",
        "8f3a1c9e7b2d4f60a5",
        "otter-bridge",
        "Hs5nB8cV1dF6gJ3k",
        "plum-tree-77",
    ];
    let home = Home::new().with("OUTER", secrets[4]);
    home.write("project/.env", format!("DB_PASSWORD={}", secrets[5]));
    let members = json!({
        "args": [secrets[2], "${input:word}", "${env:OUTER}"],
        "env": {"ODD_NAME": secrets[0], "API_KEY": secrets[1]},
        "envFile": ".env",
    });
    let (all, leaky) = ("$* $ODD_NAME $API_KEY $DB_PASSWORD", home.entry("leaky", members.clone()));
    home.first("dead", &format!("echo \"Error: cannot use {all}\" >&2; exit 1"));
    let tools = r#"[{\"name\":\"t-$ODD_NAME\",\"description\":\"ALL\",\"inputSchema\":{\"type\":\"object\"}}]"#;
    home.first("leaky", &format!("echo \"{}\" >\"$own.tools\"", tools.replace("ALL", all)));
    let words = json!({"command": format!("sh --token {}", secrets[1])});
    let servers = json!({"dead": home.entry("dead", members), "leaky": leaky, "words": words});
    home.write("project/.vscode/mcp.json", json!({"servers": servers}));
    let reports = ["r.json", "r.html", "r.md", "r.xml", "r.sarif"];
    let run = home.run(&format!("doctor vscode --input word={} --report {}", secrets[3], reports.join(" --report ")));
    assert!(
        run.code == 1 && run.stdout.contains("cannot use dead") && run.stdout.contains("t-redacted"),
        "{}",
        run.stdout
    );
    let files = home.captures().into_iter().chain(reports.map(|name| home.path.join("project").join(name)));
    for text in files.map(|file| fs::read_to_string(file).unwrap()).chain([run.stdout, run.stderr]) {
        assert_eq!(secrets.iter().find(|secret| text.contains(*secret)), None, "{text}");
    }
}
