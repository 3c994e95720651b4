//! What the keys and the mouse do.

use serde_json::{Value, json};

use super::*;
use crate::support::traffic::{RULE, message};

#[test]
fn filters_by_field_and_by_text_in_bodies() {
    let (_folder, mut terminal) = watching(SMALL);
    let cases = [
        ("side:server tool:search level:must", "1 found", "2 of 4"),
        ("side:client level:must", "0 found", "Nothing matches"),
        ("FLOUR", "1 found", "eggs and flour"),
        ("status:error", "1 found", "index is locked"),
        ("-method:progress tool:search", "1 found", "shopping"),
    ];
    terminal.press("/");
    for (query, count, shown) in cases {
        let screen = terminal.press("\x15").press(query).shows(&format!("/{query}   {count}"));
        assert!(screen.contains(shown), "{screen}");
    }
    terminal.press("\x15side:host").shows("none of client, server");
    terminal.press("\x1b").shows("tools/list");
}

#[test]
fn a_finding_leads_to_its_messages_and_back() {
    let (_folder, mut terminal) = watching(SMALL);
    let screen = terminal.press("2").press(ENTER).shows(&format!("/rule:{RULE} side:server   1 found"));
    assert!(screen.contains("^ progress went from 2 to 2") && !screen.contains("tools/list"), "{screen}");
    terminal.press(BACK).shows("its messages");
    let screen = terminal.press("lG").shows("Clause");
    assert!(screen.contains("Send a larger") && screen.contains("https://modelcontextprotocol.io"), "{screen}");
}

#[test]
fn muting_clears_the_screen_but_not_the_summary() {
    let (_folder, mut terminal) = watching(SMALL);
    assert!(!terminal.press("nm").shows("1 muted").contains('✗'));
    let (code, left) = terminal.press("q").end();
    assert!(code == 0 && left.contains(&format!("error   {RULE}")), "{left}");
}

#[test]
fn groups_and_json_fold() {
    let (_folder, mut terminal) = watching(SMALL);
    let screen = terminal.press("jjj ").shows("▸ 3 more");
    assert!(screen.lines().any(|line| line.contains('✗') && line.contains("tools/call search")), "{screen}");
    terminal.press(ENTER).press("j ").shows("{ ▸ 4 members }");
}

#[test]
fn the_mouse_picks_tabs_and_rows() {
    let click = |column: u16, row: u16| format!("\x1b[<0;{column};{row}M\x1b[<0;{column};{row}m");
    let (_folder, mut terminal) = watching(SMALL);
    terminal.press(&click(30, 9)).shows("╭ tools/list");
    terminal.press("\x1b[<64;30;9M").shows("╭ initialize");
    terminal.press(&click(33, 4)).shows("2 tools listed");
}

#[test]
fn copies_a_message_and_saves_a_conversation_record_for_record() {
    let (folder, mut terminal) = watching(SMALL);
    let copied = terminal.press("ny").until("the clipboard", |display| display.parser.callbacks().clipboard.clone());
    assert_eq!(serde_json::from_str::<Value>(&copied).unwrap()["params"]["progress"], 2);
    let screen = terminal.press("s").shows("Saved this conversation as");
    let records = |name: &str| -> Vec<Value> {
        let text = std::fs::read_to_string(folder.path().join(name)).unwrap();
        text.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    assert_eq!(records(screen.split_whitespace().last().unwrap()), records("notes.jsonl"));
}

#[test]
fn round_trips_and_task_polls_group_under_their_call() {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let ask = |at, id, method, mut params: Value| {
        params["_meta"] = meta.clone();
        message(at, "client", json!({"id": id, "method": method, "params": params}))
    };
    let reply = |at, id, result: Value| message(at, "server", json!({"id": id, "result": result}));
    let task = |kind, status| json!({"resultType": kind, "taskId": "t", "status": status, "result": {"content": []}});
    let records = [
        traffic::preamble("trips.js", "2026-01-02T03:04:05Z"),
        ask(0, 1, "tools/call", json!({"name": "book"})),
        reply(10, 1, json!({"resultType": "input_required", "requestState": "s"})),
        ask(20, 2, "tools/call", json!({"name": "render"})),
        reply(30, 2, task("task", "working")),
        ask(40, 3, "tools/call", json!({"name": "book", "requestState": "s"})),
        reply(50, 3, json!({"resultType": "complete", "content": []})),
        ask(60, 4, "tasks/get", json!({"taskId": "t"})),
        reply(70, 4, task("complete", "working")),
        ask(80, 5, "tasks/get", json!({"taskId": "t"})),
        reply(90, 5, task("complete", "completed")),
    ];
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trips.jsonl"), records.concat()).unwrap();
    let screen = Terminal::launch(folder.path(), SMALL, &["watch", "trips.jsonl"], &[]).shows("ended");
    let words = |line: &str| {
        line.trim_matches('│').split_once("0:00").unwrap().1.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")
    };
    let rows: Vec<String> = screen.lines().filter(|line| line.contains("0:00.")).map(words).collect();
    let expected = [
        "→ tools/call book ok 50 ms",
        "└ → tools/call book ok 10 ms",
        "→ tools/call render ok 70 ms",
        "└ → tasks/get ok 10 ms",
        "└ → tasks/get ok 10 ms",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn wire_text_cannot_steer_the_terminal() {
    const HOSTILE: &str = "\x1b]0;owned\x07\x1b[2J\u{9b}H\u{202e}";
    let folder = tempfile::tempdir().unwrap();
    let records = traffic::preamble(HOSTILE, "2026-01-02T03:04:05Z")
        + &traffic::call(1, 1, HOSTILE, HOSTILE)
        + &traffic::frame(2, "server", "line", HOSTILE)
        + &traffic::frame(3, "server", "stderr", &format!("{HOSTILE}logged"));
    std::fs::write(folder.path().join("hostile.jsonl"), records).unwrap();
    let mut terminal = Terminal::launch(folder.path(), LARGE, &["watch", "hostile.jsonl"], &[]);
    terminal.shows("ended");
    terminal.press("G").shows(r"(not JSON) \u{1b}]0;owned\u{7}");
    terminal.press("5").press(ENTER).shows(r"\u{1b}[2J\u{9b}H\u{202e}logged");
    terminal.press("q").end();
    assert!(!terminal.until("the title", |display| Some(display.parser.callbacks().title_was_set)));
}

#[test]
fn it_survives_ctrl_z_and_a_stop_signal() {
    let folder = tempfile::tempdir().unwrap();
    traffic::capture(folder.path(), &[2, 2]);
    let mut shell = Terminal::run("/bin/sh", folder.path(), SMALL, &["-i"], &[("PS1", "ready> ")]);
    shell.shows("ready>");
    let start = format!("/bin/sh -c 'echo $$ > pid; exec {} watch notes.jsonl'\r", env!("CARGO_BIN_EXE_mcplint"));
    shell.press(&start).shows("■ ended");
    assert!(!shell.press("\x1a").hides("■ ended").contains('╭'));
    shell.until("the prompt", |display| (display.text().matches("ready>").count() == 2).then_some(()));
    shell.press("echo $((6 * 7))x\r").shows("42x");
    assert!(shell.press("fg\r").shows("■ ended").contains("tools/call search"));
    shell.press("3").shows("2 tools listed");

    let process = std::fs::read_to_string(folder.path().join("pid")).unwrap().trim().parse().unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_raw(process).unwrap(), rustix::process::Signal::STOP)
        .unwrap();
    shell.shows("ready>");
    shell.press("fg\n").hides("ready>");
    shell.shows("2 tools listed");
    shell.press("5").shows("is ready");
    shell.press("q").shows("Checked");
}
