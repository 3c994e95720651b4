//! What `doctor` runs, and what it says of the tools.

use std::fs;

use serde_json::{Value, json};

use super::{Home, PATH, assert_failed, outcome, rules, tool};
use crate::screen::terminal::Terminal;
use crate::support;

/// One is dead, two have a tool of one name, and Claude Code gives two tools of another the same name.
fn five_servers() -> Home {
    let home = Home::new();
    home.first("tickets", "echo \"Error: Cannot find module 'pg'\" >&2; exit 1");
    home.claude_code(json!({
        "notes": home.server("notes", &["search", "add_note"]),
        "wiki": home.server("wiki", &["search", "read_page"]),
        "tickets": home.server("tickets", &[]),
        "files": home.server("files", &["file.read", "file_read"]),
        "clock": home.server("clock", &["now"]),
    }));
    home
}

fn in_terminal(home: &Home, arguments: &[&str]) -> Terminal {
    let variables = [("HOME", home.path.to_str().unwrap()), ("PATH", PATH), ("MCPLINT_HOME", "")];
    Terminal::launch(&home.path.join("project"), (80, 24), arguments, &variables)
}

#[test]
fn one_screen_names_every_problem_of_five_servers() {
    let home = five_servers();
    // Real servers often start this slowly, which is a finding for each.
    ["notes", "wiki", "files"].into_iter().for_each(|name| home.first(name, "sleep 2.2"));
    let (code, screen) = in_terminal(&home, &["doctor", "claude-code"]).end();
    let words = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(code, 1, "{screen}");
    for part in [
        "The servers of Claude Code in .mcp.json",
        "Server Outcome Start-up Tools Tokens",
        "tickets failed - - -",
        "Total 4 of 5 worked 6 of 7",
        "Dearest tools:",
        "slow for a headless run",
        "`notes` and `wiki` both have `search`",
        "`mcp__files__file_read`",
        "Cannot find module 'pg'",
    ] {
        assert!(words.contains(part), "no {part} in\n{screen}");
    }
    let requests =
        ["notes", "wiki", "files"].map(|name| fs::read_to_string(home.path.join(format!("bin/{name}.requests"))));
    assert!(
        requests
            .into_iter()
            .flatten()
            .filter(|sent| sent.contains("tools/list") && !sent.contains("tools/call"))
            .count()
            == 3
    );
}

#[test]
fn every_format_has_the_failure_and_json_has_the_figures() {
    let home = five_servers();
    for format in ["concise", "sarif", "junit", "github", "markdown", "html"] {
        let run = home.run(&format!("doctor .mcp.json --format {format}"));
        let has_table = run.stdout.contains("Dearest tools") == ["markdown", "html"].contains(&format);
        let has_all = ["tickets", "server-exited", "tool-name-shared"].iter().all(|part| run.stdout.contains(part));
        assert!(run.code == 1 && has_all && has_table, "{format}: {}", run.stdout);
    }
    let (_, report) = home.doctor(".mcp.json");
    assert_failed(&report, "tickets", "exited with code 1");
    assert_eq!(outcome(&report, "clock")["cause"], Value::Null);
    assert_eq!(report["doctor"]["sharedNames"], json!([{"servers": ["notes", "wiki"], "tools": ["search"]}]));
    let tokens =
        report["doctor"]["servers"].as_array().unwrap().iter().map(|server| server["tokens"].as_u64().unwrap());
    let tokens = Vec::from_iter(tokens);
    assert!(tokens[0] > tokens[4] && tokens[4] > 0 && tokens[2] == 0, "{tokens:?}");
    assert_eq!(report["doctor"]["tokens"], tokens.iter().sum::<u64>());
}

#[test]
fn a_loss_is_an_error_only_for_the_host_that_has_it() {
    let home = Home::new();
    let mut open = tool("open");
    open["inputSchema"]["properties"] = json!({"filter[name]": {"type": "string"}});
    home.write("bin/odd.tools", json!([tool("plain"), open]));
    let run = |flags: &str| home.run(&format!("doctor {flags} -- {} odd", home.program()));
    let (anywhere, claude) = (run(""), run("--host claude-code --name odd"));
    assert!(anywhere.code == 0 && anywhere.stdout.contains("`open` is dropped in Claude Code"), "{}", anywhere.stdout);
    assert!(claude.code == 1 && claude.stdout.contains("odd: `open` is dropped:"), "{}", claude.stdout);
    assert!(claude.stdout.contains("1 of 2"), "{}", claude.stdout);
    assert_eq!(run("--host codex").code, 0);

    open["inputSchema"]["properties"] = json!({"anything": true});
    home.write("bin/odd.tools", json!([tool("plain"), open]));
    let gemini = run("--host gemini").stdout;
    assert!(gemini.contains("`open` takes the server down") && gemini.contains("0 of 2"), "{gemini}");
}

#[test]
fn a_tool_that_another_server_displaces_is_an_error() {
    let home = Home::new();
    let local = |name: &str, tool| {
        home.server(name, &[tool]);
        json!({"type": "local", "command": [home.program(), name]})
    };
    home.write(
        "project/opencode.json",
        json!({"mcp": {"git": local("git", "hub_list"), "git_hub": local("hub", "list")}}),
    );
    let (code, report) = home.doctor("opencode");
    assert_eq!((code, rules(&report, "error")), (1, vec!["tool-lost-to-other-server"]));
    assert!(home.run("doctor opencode").stdout.contains("`git_hub_list`"));
}

#[test]
fn a_tool_that_the_entry_leaves_out_costs_nothing_and_collides_with_none() {
    let home = Home::new();
    let long = |middle: &str| format!("{0}{middle}{0}", "x".repeat(40));
    let mut entry = home.server("a", &[&long("one"), &long("two")]);
    home.write(".gemini/settings.json", json!({"mcpServers": {"a": entry}}));
    assert_eq!(home.doctor("gemini").0, 1);
    entry["excludeTools"] = json!([long("two")]);
    home.write(".gemini/settings.json", json!({"mcpServers": {"a": entry}}));
    let (code, report) = home.doctor("gemini");
    let left_out = &report["doctor"]["servers"][0]["tools"][1];
    assert_eq!((code, &left_out["leftOut"], &left_out["tokens"]), (0, &json!(true), &json!(0)));
}

#[test]
fn every_view_that_a_tool_names_is_read() {
    let home = Home::new();
    let mut chart = tool("chart");
    chart["_meta"] = json!({"ui": {"resourceUri": "ui://chart/view.html"}});
    home.write("bin/app.tools", json!([chart]));
    home.doctor(&format!("-- {} app", home.program()));
    let sent = fs::read_to_string(home.path.join("bin/app.requests")).unwrap();
    assert!(sent.contains("io.modelcontextprotocol/ui") && sent.contains(r#""uri":"ui://chart/view.html""#), "{sent}");
}

#[test]
fn nothing_runs_until_it_is_named_or_chosen() {
    let home = five_servers();
    for (line, said) in [
        ("doctor", "`notes`, `wiki`"),
        ("doctor --host claude-code", "nothing was started"),
        ("doctor claude-cod", "did you mean `claude-code`?"),
        ("doctor codex", "no configuration"),
        ("doctor claude-code --server nots", "no server is called `nots`"),
        ("doctor claude-code --output .mcp.json", "a file of its own"),
    ] {
        let run = home.run(line);
        assert!(run.code == 2 && run.stderr.contains(said), "{line}: {}", run.stderr);
    }
    for (keys, code) in [("\r", 2), ("1\r", 1)] {
        assert_eq!(home.start_of("notes"), None);
        let mut terminal = in_terminal(&home, &["doctor"]);
        assert!(terminal.shows("which host?").contains("1. claude-code"));
        assert_eq!(terminal.press(keys).end().0, code);
    }
    assert!(home.start_of("notes").is_some());
}

#[test]
fn a_file_that_cannot_be_read_makes_the_run_incomplete() {
    let home = Home::new();
    home.claude_code(json!({"a": home.server("a", &["x"])}));
    home.write(".claude.json", "{\"mcpServers\": ");
    let (code, report) = home.doctor("claude-code");
    assert!(code == 2 && report["incomplete"].to_string().contains(".claude.json"), "{report:#}");
    assert_eq!(home.doctor("claude-code --allow-incomplete").0, 0);
}

#[test]
fn an_interruption_ends_the_servers_and_blames_none() {
    use rustix::process::{Pid, Signal, kill_process, test_kill_process};
    let home = Home::new();
    home.first("slow", "echo $$ >\"$own.pid\"; exec sleep 600");
    home.claude_code(json!({"slow": home.server("slow", &[])}));
    let mut command = home.command("doctor claude-code");
    let child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let started = || Pid::from_raw(fs::read_to_string(home.path.join("bin/slow.pid")).ok()?.trim().parse().ok()?);
    let server = support::eventually("the server", started);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    support::eventually("the server's end", || test_kill_process(server).err());
}

#[test]
fn a_list_that_never_came_has_no_count_and_every_finding_has_its_help() {
    let home = Home::new();
    home.claude_code(json!({"dying": home.server("dying", &["find"]), "noisy": home.server("noisy", &["add"])}));
    home.first("dying", r#"read() { command read "$@" && case $line in *tools/list*) exit 1 ;; esac; }"#);
    home.first("noisy", "echo starting");
    let text = home.run("doctor claude-code").stdout;
    let row = text.lines().find(|line| line.starts_with("dying")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().rev().take(2)), ["-", "-"], "{text}");
    assert!(text.split_once("Other findings").unwrap().1.contains("\n    help: "), "{text}");
}

#[test]
fn a_program_is_started_and_never_reached() {
    let home = Home::new();
    for (line, step) in [
        ("probe -- false", "  exited before it opened\n"),
        ("call -- false", "  exited before it opened\n"),
        ("call --timeout 0.2 --revision 2025-11-25 -- sleep 9", "  started, but not opened"),
        ("call -- no-such-program", "  not started"),
    ] {
        let run = home.run(line);
        let said = run.stdout + &run.stderr;
        assert!(said.contains(step), "{line}: {said}");
    }
}
