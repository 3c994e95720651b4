//! `mcplint watch`, as captures come, grow and go.

use std::process::Stdio;

use rustix::process::Signal;

use super::*;
use crate::support::eventually;
use crate::support::traffic::RULE;

#[test]
fn captures_appear_as_they_start_and_can_be_switched() {
    let home = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::launch(home.path(), SMALL, &["watch"], &[]);
    terminal.shows("Waiting for a capture");
    let mut notes = recording(home.path(), "notes.js", "2026-01-02T03:04:05Z");
    terminal.shows("waiting for traffic");
    write!(notes, "{}", traffic::opening()).unwrap();
    terminal.press("]").shows("tools/list");

    let _mail = recording(home.path(), "mail.js", "2026-01-02T04:00:00Z");
    terminal.shows("node mail.js has started");
    terminal.press("[").shows("live  node mail.js");
    terminal.press("6j").press(ENTER).shows("live  node notes.js");
    notes.unlock().unwrap();
    terminal.shows("ended  node notes.js");
    let (code, left) = terminal.press("q").end();
    assert!(code == 0 && left.contains("captures/notes.js.jsonl") && left.contains("Checked 5 messages"), "{left}");
}

#[test]
fn a_pause_holds_the_view_and_loses_nothing() {
    let home = tempfile::tempdir().unwrap();
    let mut notes = recording(home.path(), "notes.js", "2026-01-02T03:04:05Z");
    write!(notes, "{}", traffic::opening()).unwrap();
    let mut terminal = Terminal::launch(home.path(), SMALL, &["watch"], &[]);
    terminal.shows("5 messages");
    terminal.press("1p").shows("paused, 0 new");
    write!(notes, "{}", traffic::calls(&[1])).unwrap();
    assert!(!terminal.shows("paused, 3 new").contains("tools/call"));
    terminal.press("p").shows("╭ tools/call count");
}

#[test]
fn a_capture_that_is_deleted_or_truncated_is_said_to_be() {
    let home = tempfile::tempdir().unwrap();
    let mut notes = recording(home.path(), "notes.js", "2026-01-02T03:04:05Z");
    write!(notes, "{}", traffic::opening()).unwrap();
    let mut terminal = Terminal::launch(home.path(), SMALL, &["watch", "captures/notes.js.jsonl"], &[]);
    terminal.shows("5 messages");
    std::fs::remove_file(home.path().join("captures/notes.js.jsonl")).unwrap();
    terminal.shows("the capture was deleted");
    terminal.press("g").shows("\"method\": \"initialize\"");
    notes.set_len(0).unwrap();
    terminal.shows("the capture was truncated");
    terminal.press("j").shows("no longer in the capture");
    signal(&terminal, Signal::HUP);
    assert_eq!(terminal.end().0, 0);
}

#[test]
fn a_readers_note_is_left_behind_once() {
    let folder = tempfile::tempdir().unwrap();
    let torn = traffic::preamble("notes.js", "2026-01-02T03:04:05Z") + &traffic::opening() + "{\"type\":";
    std::fs::write(folder.path().join("a.jsonl"), torn).unwrap();
    let mut terminal = Terminal::launch(folder.path(), LARGE, &["watch", "a.jsonl"], &[]);
    terminal.shows("is cut short");
    let mut headless = Terminal::launch(folder.path(), LARGE, &["watch", "a.jsonl", "--headless"], &[]);
    for (_, left) in [terminal.press("q").end(), headless.end()] {
        assert_eq!(left.matches("is cut short").count(), 1, "{left}");
    }
}

#[test]
fn an_imported_file_shows_its_bodies_and_a_bad_one_its_fault() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.txt"), "\u{feff}--> {\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"ping\"}\r\n")
        .unwrap();
    Terminal::launch(folder.path(), SMALL, &["watch", "a.txt"], &[]).shows("\"id\": 7,");
    std::fs::write(folder.path().join("b.txt"), "a shopping list\n").unwrap();
    let (code, left) = Terminal::launch(folder.path(), LARGE, &["watch", "b.txt"], &[]).end();
    assert!(code == 2 && left.contains("cannot read b.txt: it holds no MCP"), "{left}");
}

#[test]
fn headless_streams_each_finding_once_and_keeps_json_clean() {
    let home = tempfile::tempdir().unwrap();
    let mut notes = recording(home.path(), "notes.js", "2026-01-02T03:04:05Z");
    let said = || std::fs::read_to_string(home.path().join("stderr")).unwrap();
    let mut command = crate::support::mcplint();
    command
        .args(["watch", "--format", "json"])
        .current_dir(&home)
        .env_clear()
        .env("MCPLINT_NO_CONFIG", "1")
        .env("MCPLINT_HOME", home.path());
    let watcher =
        command.stdout(Stdio::piped()).stderr(File::create(home.path().join("stderr")).unwrap()).spawn().unwrap();
    write!(notes, "{}{}", traffic::opening(), traffic::calls(&[2, 2, 2])).unwrap();
    let heading = format!("error[{RULE}]");
    eventually("the finding", || said().contains(&heading).then_some(()));
    rustix::process::kill_process(rustix::process::Pid::from_child(&watcher), Signal::INT).unwrap();
    let output = watcher.wait_with_output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &report["summary"]["errors"], said().matches(&heading).count()),
        (Some(1), &1.into(), 1)
    );
}
