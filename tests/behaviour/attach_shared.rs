//! `attach` and `detach` harm nothing that is not theirs: hand-written entries, teammates, or the next upgrade.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::attach::{MCPLINT, Machine, read};
use crate::screen::terminal::Terminal;

const SHARED: &str = r#"{"mcpServers": {"notes": {"command": "node", "args": ["notes.js"], "env": {"A": "${B}"}}, "web": {"url": "https://a.test/mcp", "oauth": {}}}}"#;

fn git(folder: &Path, arguments: &[&str]) {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("HOME", folder);
    assert!(git.args(arguments).current_dir(folder).output().unwrap().status.success());
}

/// A project in which git tracks the file.
fn tracking(name: &str) -> Machine {
    let machine = Machine::new();
    machine.write(&format!("project/{name}"), SHARED);
    git(&machine.0.path().join("project"), &["init"]);
    git(&machine.0.path().join("project"), &["add", "."]);
    machine
}

fn local_scope(machine: &Machine) -> Value {
    let project = machine.0.path().join("project").canonicalize().unwrap();
    let user: Value = serde_json::from_str(&read(&machine.0.path().join(".claude.json"))).unwrap();
    user["projects"][project.to_str().unwrap()]["mcpServers"].clone()
}

#[test]
fn a_hand_written_wrap_stays() {
    let machine = Machine::new();
    let servers = json!({
        "options": {"command": MCPLINT, "args": ["wrap", "--redact-path", "$.params.arguments.pin", "--", "a"]},
        "bare": {"command": "mcplint", "args": ["wrap", "--", "b"]},
        "launched": {"command": "/usr/bin/env", "args": ["A=1", "mcplint", "-v", "wrap", "--", "c"]},
    });
    let original = json!({"mcpServers": servers}).to_string();
    let path = machine.write(".cursor/mcp.json", &original);
    for arguments in [&["detach"][..], &["attach", "cursor"], &["detach", "cursor"]] {
        assert_eq!(machine.succeed(arguments).matches("wrapped by hand").count(), 3);
        assert_eq!(read(&path), original);
    }
}

#[test]
fn claude_code_gets_a_private_copy_of_a_tracked_server() {
    for user_file in ["{}\n", "{\n  \"theme\": \"dark\"\n}", r#"{"projects": {"/other": {}}}"#, r#"{"projects": { }}"#]
    {
        let machine = tracking(".mcp.json");
        let (private, shared) = (machine.0.path().join(".claude.json"), machine.0.path().join("project/.mcp.json"));
        if user_file != "{}\n" {
            machine.write(".claude.json", user_file);
        }
        machine.succeed(&["attach", "claude-code", "--dry-run"]);
        assert!(fs::read_to_string(&private).ok().is_none_or(|text| text == user_file));
        machine.succeed(&["attach", "claude-code"]);
        assert_eq!(read(&shared), SHARED);
        let variables = json!({"A": "${B}", "MCPLINT_COPY_OF": ".mcp.json"});
        let copy =
            json!({"command": MCPLINT, "args": ["wrap", "--name=notes", "--", "node", "notes.js"], "env": variables});
        assert_eq!(local_scope(&machine), json!({"notes": copy}));
        assert!(machine.succeed(&["attach", "claude-code"]).contains("Nothing to change"));

        fs::write(&shared, SHARED.replace("notes.js", "new.js").replace(r#""url""#, r#""command""#)).unwrap();
        assert!(machine.succeed(&["attach"]).contains("out of date"));
        machine.succeed(&["attach", "claude-code"]);
        assert_eq!(local_scope(&machine)["notes"]["args"][4], "new.js");
        fs::write(&shared, SHARED).unwrap();
        machine.succeed(&["attach", "claude-code"]);
        assert_eq!(local_scope(&machine), json!({"notes": copy}));

        machine.succeed(&["detach"]);
        assert_eq!(read(&private), user_file);
    }
}

#[test]
fn a_declined_server_gets_no_copy_and_the_users_own_entry_is_not_taken_for_one() {
    let machine = tracking(".mcp.json");
    machine.write("project/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["notes"]}"#);
    assert!(machine.succeed(&["attach", "claude-code"]).contains("you declined it"));
    assert!(!machine.0.path().join(".claude.json").exists());

    let project = machine.0.path().join("project").canonicalize().unwrap();
    let own =
        json!({"projects": {project.to_str().unwrap(): {"mcpServers": {"notes": {"command": "mine", "args": []}}}}});
    let path = machine.write(".claude.json", own.to_string());
    machine.succeed(&["attach", "claude-code"]);
    assert_eq!(local_scope(&machine)["notes"]["args"], json!(["wrap", "--name=notes", "--", "mine"]));
    machine.succeed(&["detach"]);
    assert_eq!(read(&path), own.to_string());
}

#[test]
fn another_tracked_file_changes_only_with_consent() {
    let machine = tracking(".cursor/mcp.json");
    let (project, path) = (machine.0.path().join("project"), machine.0.path().join("project/.cursor/mcp.json"));
    let (status, output) = machine.run(&["attach", "cursor"]);
    assert!(status == 2 && output.contains("--edit-tracked") && read(&path) == SHARED, "{output}");
    for (answer, code) in [("\r", 2), ("y\r", 0)] {
        let mut terminal = Terminal::launch(&project, (200, 24), &["attach", ".cursor/mcp.json"], &[]);
        terminal.shows("[y/N]");
        assert_eq!((terminal.press(answer).end().0, read(&path).contains(MCPLINT)), (code, code == 0));
    }
    machine.succeed(&["detach"]);
    machine.succeed(&["attach", "cursor", "--edit-tracked"]);
    assert!(read(&path).contains(MCPLINT));

    machine.write("project/untracked.json", SHARED);
    let mut attach = crate::support::isolated(&project);
    attach.args(["attach", "untracked.json"]).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    assert!(attach.output().unwrap().status.success());
}

#[test]
fn the_link_to_mcplint_stays_and_a_lost_one_is_mended() {
    let machine = Machine::new();
    let path = machine.write(".cursor/mcp.json", SHARED);
    let link = machine.0.path().join("mcplint");
    symlink(MCPLINT, &link).unwrap();
    let command = || serde_json::from_str::<Value>(&read(&path)).unwrap()["mcpServers"]["notes"]["command"].clone();
    for called in [link.to_str().unwrap(), "mcplint"] {
        machine.succeed(&["attach", "cursor"]);
        let mut attach = Command::new(called);
        attach.env_clear().env("HOME", machine.0.path()).env("PATH", machine.0.path()).args(["attach", "cursor"]);
        assert!(attach.current_dir(machine.0.path().join("project")).output().unwrap().status.success());
        assert_eq!(command(), link.to_str().unwrap());
        machine.succeed(&["detach"]);
    }
    fs::write(&path, SHARED.replace(r#""node", "args": ["#, r#""/gone/mcplint", "args": ["wrap", "--", "node", "#))
        .unwrap();
    let listing = machine.succeed(&["attach"]);
    assert!(listing.contains("/gone/mcplint is gone") && !listing.contains("attached"), "{listing}");
    machine.succeed(&["attach", "cursor"]);
    assert_eq!(command(), MCPLINT);
}

#[test]
fn a_tracked_file_is_found_from_a_subfolder_and_another_project_is_left_alone() {
    let machine = tracking(".mcp.json");
    let user = json!({"projects": {"/other": {"mcpServers": {"theirs": {"command": "theirs"}}}}}).to_string();
    let path = machine.write(".claude.json", &user);
    let (status, output) = machine.run_in("project/src/deep", &["attach", "claude-code"]);
    assert!(status == 0 && !output.contains("theirs"), "{output}");
    assert_eq!(local_scope(&machine)["notes"]["command"], MCPLINT);
    assert_eq!(read(&path).matches(MCPLINT).count(), 1);
    machine.run_in("elsewhere", &["detach"]);
    assert_eq!(read(&path), user);

    let (status, output) = machine.run_in("elsewhere", &["attach", "claude-code"]);
    assert!(status == 2 && output.contains("no server to attach for this folder") && read(&path) == user, "{output}");
}

#[test]
fn no_host_is_left_pointing_into_a_package_runners_cache() {
    let machine = Machine::new();
    let (home, path) = (machine.0.path(), machine.write(".cursor/mcp.json", SHARED));
    let cached = home.join(".npm/_npx/0f1e/node_modules/.bin/mcplint");
    fs::create_dir_all(cached.parent().unwrap()).unwrap();
    symlink(MCPLINT, &cached).unwrap();
    let attach = |flags: &[&str]| {
        let mut command = Command::new(&cached);
        command.env_clear().env("HOME", home).args(["attach", "cursor"]).args(flags);
        assert!(command.current_dir(home.join("project")).output().unwrap().status.success());
    };
    attach(&["--dry-run"]);
    assert!(!home.join(".mcplint").exists());
    attach(&[]);
    fs::remove_dir_all(home.join(".npm")).unwrap();
    let kept = home.join(".mcplint/bin/mcplint");
    assert_eq!(serde_json::from_str::<Value>(&read(&path)).unwrap()["mcpServers"]["notes"]["command"], json!(kept));
    assert!(Command::new(kept).arg("--version").output().unwrap().status.success());
}
