//! Each host's files are found as that host finds them, and remembered for `detach`.

use serde_json::{Value, json};

use super::{Machine, own_path, read};

const JSON: &str = r#"{"mcpServers": {"notes": {"command": "node", "args": ["notes.js"]}}}"#;
const TOML: &str = "[mcp_servers.notes]\ncommand = 'node'\n";
const OPENCODE: &str =
    "{\"mcp\": {\n  \"notes\": {\"type\": \"local\", \"command\": [\n    \"node\", // keep\n    \"notes.js\"]}\n}}";

#[test]
fn a_projects_file_is_found_from_a_subfolder() {
    for (host, name, original, remark) in [
        ("claude-code", ".mcp.json", JSON, "Restart"),
        ("cursor", ".cursor/mcp.json", JSON, "Cursor will ask you to approve"),
        ("vscode", ".vscode/mcp.json", JSON, "VS Code may ask"),
        ("codex", ".codex/config.toml", TOML, "Restart"),
        ("gemini", ".gemini/settings.json", JSON, "only when it is started in"),
        ("qwen", ".qwen/settings.json", JSON, "Qwen Code will ask you to approve"),
        ("copilot", ".github/mcp.json", r#"{"notes": {"command": "node"}}"#, "Restart"),
        ("opencode", "opencode.jsonc", OPENCODE, "Restart"),
        ("opencode", ".opencode/opencode.json", OPENCODE, "Restart"),
    ] {
        let machine = Machine::new();
        machine.write("project/.git/HEAD", "");
        let (path, other) =
            (machine.write(&format!("project/{name}"), original), machine.write(&format!("other/{name}"), original));
        let (status, output) = machine.run_in("project/src/deep", &["attach", host, "--edit-tracked"]);
        assert!(status == 0 && output.contains(remark), "{host}: {output}");
        assert!(read(&path).contains("\"wrap\", \"--name=notes\", \"--\", ") && read(&other) == original, "{host}");
        assert_eq!(machine.run_in("elsewhere", &["detach"]).0, 0);
        assert_eq!(read(&path), original, "{host}");
    }
}

#[test]
fn only_some_hosts_look_above_the_repository() {
    let machine = Machine::new();
    machine.write("project/inner/.git/HEAD", "");
    machine.write("project/.mcp.json", JSON);
    for (host, status) in [("claude-code", 0), ("copilot", 2), ("vscode", 2), ("qwen", 2)] {
        assert_eq!(machine.run_in("project/inner", &["attach", host, "--dry-run"]).0, status, "{host}");
    }
}

#[test]
fn the_users_own_files_and_extensions_are_found() {
    let machine = Machine::new();
    let linked = machine.write("work/gemini-extension.json", JSON.replace("notes\"", "linked\""));
    let note = json!({"type": "link", "source": linked.parent()}).to_string();
    machine.write(".gemini/extensions/linked/.gemini-extension-install.json", note);
    machine.write(".gemini/extensions/cloned/.gemini-extension-install.json", r#"{"type": "git"}"#);
    machine.write(".gemini/extensions/cloned/.git/HEAD", "");
    let opencode = machine.write(".config/opencode/opencode.json", OPENCODE.replace("// keep", ""));
    let names = [".gemini/extensions/cloned/gemini-extension.json", ".qwen/settings.json", ".copilot/mcp-config.json"];
    let paths = names.map(|name| machine.write(name, JSON));
    let output = machine.succeed(&["attach", "gemini", "qwen", "copilot", "opencode"]);
    assert!(output.contains("An update of the extension") && !output.contains("approve"), "{output}");
    assert!(paths.iter().chain([&linked]).all(|path| read(path).contains("--name=")), "{output}");
    let command = &serde_json::from_str::<Value>(&read(&opencode)).unwrap()["mcp"]["notes"]["command"];
    assert_eq!(*command, json!([own_path(), "wrap", "--name=notes", "--", "node", "notes.js"]));
}

#[test]
fn a_server_that_the_host_does_not_start_is_pointed_out() {
    let extension = r#"{"name": "kit", "mcpServers": {"notes": {"command": "node"}}}"#;
    let excluding = JSON.replacen('{', r#"{"mcp": {"excluded": ["no*"]}, "#, 1);
    for (host, files, why) in [
        ("cursor", [(".cursor/mcp.json", JSON), ("project/.cursor/mcp.json", JSON)], "overrides it"),
        (
            "codex",
            [(".codex/config.toml", TOML), ("project/.codex/config.toml", "mcp_servers.notes.enabled = false")],
            "it is disabled",
        ),
        (
            "copilot",
            [(".copilot/mcp-config.json", JSON), (".copilot/settings.json", r#"{"disabledMcpServers": ["notes"]}"#)],
            "it is disabled",
        ),
        ("qwen", [(".qwen/settings.json", &excluding), ("unused", "")], "`mcp.excluded` names it"),
        (
            "cursor",
            [(".cursor/mcp.json", &JSON.replace("mcpServers", "servers")), ("unused", "")],
            "only the servers under `mcpServers`",
        ),
        (
            "gemini",
            [
                (".gemini/extensions/kit/gemini-extension.json", extension),
                (".gemini/extensions/extension-enablement.json", r#"{"kit": {"overrides": ["!/*"]}}"#),
            ],
            "its extension is disabled",
        ),
    ] {
        let machine = Machine::new();
        files.iter().for_each(|(name, text)| drop(machine.write(name, text)));
        let output = machine.succeed(&["attach", host]);
        assert!(output.matches("does not start it here").count() == 1 && output.contains(why), "{output}");
    }
}

#[test]
fn an_entry_that_is_merged_from_two_files_is_left_alone() {
    let machine = Machine::new();
    let path = machine.write(".codex/config.toml", TOML);
    machine.write("project/.codex/config.toml", "[mcp_servers.notes]\nargs = ['local.js']\n");
    let output = machine.succeed(&["attach", "codex"]);
    assert!(
        output.contains("holds a part of how it is started") && output.contains("No server was attached"),
        "{output}"
    );
    assert_eq!(read(&path), TOML);
}

#[test]
fn a_server_that_vs_code_debugs_keeps_its_command() {
    let machine = Machine::new();
    let debugged = |text: &str| text.replace(r#""command""#, r#""dev": {"debug": {"type": "node"}}, "command""#);
    let path = machine.write("project/.vscode/mcp.json", debugged(JSON));
    assert!(machine.succeed(&["attach", "vscode"]).contains("left alone, since VS Code debugs it"));
    assert_eq!(read(&path), debugged(JSON));

    machine.write("project/.vscode/mcp.json", JSON);
    machine.succeed(&["attach", "vscode"]);
    machine.write("project/.vscode/mcp.json", debugged(&read(&path)));
    assert!(machine.succeed(&["attach", "vscode"]).contains("detached, since VS Code debugs it"));
    assert_eq!(read(&path), debugged(JSON));
}

#[test]
fn an_earlier_or_renamed_entry_gets_its_name() {
    let machine = Machine::new();
    for words in [json!(["wrap", "--", "node"]), json!(["wrap", "--name=old", "--", "node"])] {
        let path = machine
            .write("project/a.json", json!({"servers": {"--": {"command": own_path(), "args": words}}}).to_string());
        machine.succeed(&["attach", "a.json"]);
        let servers = &serde_json::from_str::<Value>(&read(&path)).unwrap()["servers"];
        assert_eq!(servers["--"]["args"], json!(["wrap", "--name=--", "--", "node"]));
    }
}

#[test]
fn the_list_of_attached_files_is_a_stored_format() {
    let machine = Machine::new();
    let (path, gone) = (machine.write("project/named.json", JSON), machine.write("project/gone.json", JSON));
    machine.succeed(&["attach", "named.json", "gone.json"]);
    std::fs::remove_file(gone).unwrap();
    let sample =
        include_str!("../../samples/attached-v1.json").replace("\"/srv/agent/servers.json\"", &json!(path).to_string());
    let (attached, list) = (read(&path), machine.0.path().join("attached.json"));
    assert!(read(&list).contains("gone.json"));

    machine.write("attached.json", sample.replace("\"version\": 1", "\"version\": 2"));
    for arguments in [&["detach"][..], &["attach", "named.json"]] {
        let (status, output) = machine.run(arguments);
        assert!(status == 2 && output.contains("upgrade mcplint") && read(&path) == attached, "{output}");
    }
    machine.write("attached.json", format!("\u{feff}{sample}"));
    assert!(machine.run_in("elsewhere", &["attach"]).1.contains("notes: node, attached"));
    assert_eq!(machine.run_in("elsewhere", &["detach"]).0, 0);
    assert_eq!(
        (read(&path), serde_json::from_str(&read(&list)).unwrap()),
        (JSON.to_owned(), json!({"version": 1, "files": []}))
    );
}
