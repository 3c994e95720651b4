//! The screen on a capture that has several launches, and on one that is trimmed while it is shown.

use std::process::Stdio;

use super::*;
use crate::support::{isolated, mcp};

#[test]
fn each_launch_has_its_own_calls_and_their_findings_fold() {
    let folder = tempfile::tempdir().unwrap();
    let launch = |query: &str| {
        let calls = traffic::calls(&[2, 2]).replace("shopping", query);
        traffic::preamble("notes.js", "2026-01-02T03:04:05Z") + &traffic::opening() + &calls
    };
    let (first, second) = (launch("shopping"), launch("gardening").replace("}\n", ",\"launch\":7}\n"));
    let mixed: String = first.lines().zip(second.lines()).map(|(a, b)| format!("{a}\n{b}\n")).collect();
    std::fs::write(folder.path().join("run.jsonl"), mixed).unwrap();
    let mut terminal = Terminal::launch(folder.path(), LARGE, &["watch", "run.jsonl"], &[]);
    terminal.shows("22 messages");
    terminal.shows("1 error");
    terminal.press("/gardening").press(ENTER).shows("\"query\": \"gardening\"");
    let (_, left) = terminal.press("q").end();
    assert!(left.contains("holds 2 launches") && left.contains("1 error"), "{left}");
}

#[test]
fn messages_that_were_trimmed_from_the_file_are_still_shown() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("settings.toml"), "retention.megabytes = 1").unwrap();
    let mut command = isolated(home.path());
    command.args(["wrap", "--", "/bin/sh", "-c", "/bin/cat > /dev/null"]);
    let mut wrap = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut terminal = Terminal::launch(home.path(), LARGE, &["watch"], &[]);
    terminal.shows("waiting for traffic");
    terminal.press("1");
    for id in 0..200 {
        let arguments = format!(r#""arguments":{{"word":"number{id}end","padding":"{}"}}"#, "x".repeat(10_000));
        writeln!(wrap.stdin.as_mut().unwrap(), "{}", mcp::call(id).replace(r#""arguments":{}"#, &arguments)).unwrap();
    }
    terminal.shows("200 messages");
    for id in [10, 100, 199] {
        terminal.press("/").press("\x15").press(&format!("number{id}end")).press(ENTER);
        terminal.shows(&format!("\"word\": \"number{id}end\""));
    }
    assert!(wrap.wait().unwrap().success());
    let capture = std::fs::read_dir(home.path().join("captures")).unwrap().next().unwrap().unwrap().path();
    assert!(!std::fs::read_to_string(capture).unwrap().contains("number100end"));
}
