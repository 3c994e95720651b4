//! `watch` on several servers: the overview, and one timeline across them.

use serde_json::{Value, json};

use super::*;
use crate::support::traffic::{RULE, answer, call, frame, progress};

/// A running capture of the server that its host calls `name`, begun at so many seconds.
fn launched(home: &Path, name: &str, second: u32, records: &str) -> File {
    let mut header: Value =
        serde_json::from_str(&traffic::preamble("server.js", &format!("2026-01-02T03:04:0{second}Z"))).unwrap();
    (header["name"], header["hostProcess"]) = (json!(name), json!("host"));
    std::fs::create_dir_all(home.join("captures")).unwrap();
    let mut file = File::create(home.join(format!("captures/{name}-{second}.jsonl"))).unwrap();
    file.lock().unwrap();
    write!(file, "{header}\n{records}").unwrap();
    file
}

fn search(millis: u64, query: &str, steps: [u64; 2]) -> String {
    let updates: String = steps.iter().map(|step| progress(millis, 3, *step)).collect();
    call(millis, 3, "search", query) + &updates + &answer(millis + 1, 3, "eggs", false)
}

fn death() -> String {
    frame(5, "server", "stderr", "Error: TICKETS_KEY is not set")
        + "{\"type\":\"end\",\"reason\":\"exited\",\"by\":\"server\",\"code\":1,\"at\":6000}\n"
}

#[test]
fn it_opens_on_every_server_and_a_dead_one_is_red_with_its_cause() {
    let home = tempfile::tempdir().unwrap();
    let _notes = launched(home.path(), "diary", 0, &(traffic::opening() + &search(3000, "milk", [1, 1])));
    let _mail = launched(home.path(), "mail", 1, &(traffic::opening() + &search(1000, "letters", [1, 2])));
    drop(launched(home.path(), "tickets", 1, &death()));
    let mut terminal = Terminal::launch(home.path(), SMALL, &["watch"], &[]);
    terminal.shows("18 messages");
    let screen = terminal.shows("3 servers, 1 failed; 4 tools, about ");
    insta::assert_snapshot!("overview", screen);
    assert!(line_with(&screen, "│✗ tickets").contains("failed: the server exited"), "{screen}");
    assert!(screen.contains("TICKETS_KEY") && line_with(&screen, "│✓ diary").ends_with(" 1 ✗ 1"), "{screen}");
    let row = screen.lines().position(|line| line.contains("│✗ tickets")).unwrap() as u16;
    let colour = terminal.press("j").until("the cell", |display| {
        display.parser.screen().cell(row, 30).filter(|cell| !cell.inverse()).map(|cell| cell.fgcolor())
    });
    assert_eq!(colour, vt100::Color::Idx(1));

    let screen = terminal.press("1/tool:search -method:progress\r").shows("2 found; Esc");
    let calls =
        Vec::from_iter(screen.lines().filter(|line| line.contains("→ tools/call")).map(|line| line_with(line, "→")));
    assert!(calls[0].starts_with("0:02.000 mail →") && calls[1].starts_with("0:03.000 diary →"), "{screen}");
    assert!(!terminal.press("0").press(ENTER).shows("/server:diary").contains("letters"));
    let (code, left) = terminal.press("q").end();
    assert!(code == 0 && left.contains("The captures are in") && left.contains(RULE), "{left}");
}

#[test]
fn a_restart_is_marked_and_clears_only_that_servers_findings() {
    let home = tempfile::tempdir().unwrap();
    let (broken, fixed) = [[1, 1], [1, 2]].map(|steps| traffic::opening() + &search(100, "milk", steps)).into();
    let (first, _mail) = (launched(home.path(), "diary", 0, &broken), launched(home.path(), "mail", 0, &broken));
    drop(launched(home.path(), "tickets", 0, &death()));
    let mut terminal = Terminal::launch(home.path(), LARGE, &["watch"], &[]);
    terminal.shows("Findings(3)");
    drop(first);
    terminal.shows("diary    worked");
    let _second = launched(home.path(), "diary", 5, &fixed);
    let screen = terminal.press("1").shows("1 cleared");
    assert!(line_with(&screen, "↻").starts_with("0:05.000 diary ↻ the server restarted"), "{screen}");
    let _cured = launched(home.path(), "tickets", 6, &traffic::opening());
    terminal.shows("2 cleared");
    let screen = terminal.press("0").shows("3 servers; ");
    assert!(
        line_with(&screen, "│✓ mail").ends_with("✗ 1") && line_with(&screen, "│✓ diary").ends_with('✓'),
        "{screen}"
    );
}

#[test]
fn a_launch_that_only_tried_another_revision_leaves_no_finding() {
    let home = tempfile::tempdir().unwrap();
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let tried = traffic::message(1, "client", json!({"id": 1, "method": "server/discover", "params": {"_meta": meta}}))
        + &traffic::message(2, "server", json!({"id": 1, "error": {"code": -32601, "message": "Method not found"}}));
    drop(launched(home.path(), "diary", 0, &tried));
    let terminal = Terminal::launch(home.path(), SMALL, &["watch"], &[]);
    terminal.shows("open-failed");
    let _second = launched(home.path(), "diary", 1, &traffic::opening());
    terminal.shows("7 messages");
    assert!(!terminal.hides("open-failed").contains("cleared"));
}
