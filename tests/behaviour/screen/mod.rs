//! The screen, driven through a pseudo-terminal.

mod captures;
mod findings;
mod keys;
mod live;
mod login;
mod looks;
mod overview;
mod resend;
pub mod terminal;
mod tools;
mod watch;
mod wrap;

use std::fs::File;
use std::io::Write;
use std::path::Path;

use tempfile::TempDir;

use crate::support::traffic;
use terminal::Terminal;

const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (132, 36);
const ENTER: &str = "\r";
/// Unlike Esc, it cannot be taken for the start of the next key.
const BACK: &str = "\x1b[D";

/// `mcplint watch` on the sample capture, once all of it is on the screen.
fn watching(size: (u16, u16)) -> (TempDir, Terminal) {
    let folder = tempfile::tempdir().unwrap();
    traffic::capture(folder.path(), &[1, 2, 2]);
    let terminal = Terminal::launch(folder.path(), size, &["watch", "notes.jsonl"], &[]);
    terminal.shows("12 messages");
    terminal.shows("ended");
    (folder, terminal)
}

/// `mcplint watch` on these records, once all of them are on the screen.
fn showing(records: &[String]) -> (TempDir, Terminal) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.jsonl"), records.concat()).unwrap();
    let terminal = Terminal::launch(folder.path(), SMALL, &["watch", "notes.jsonl"], &[]);
    terminal.shows("■ ended");
    (folder, terminal)
}

fn opened() -> String {
    traffic::preamble("notes.js", "2026-01-02T03:04:05Z") + &traffic::opening()
}

/// The line of the screen that holds `text`, with single spaces.
fn line_with(screen: &str, text: &str) -> String {
    let line = screen.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("no {text} in\n{screen}"));
    Vec::from_iter(line.trim_matches('│').split_whitespace()).join(" ")
}

/// A capture in the per-user folder that is running for as long as this is open.
fn recording(home: &Path, server: &str, started: &str) -> File {
    std::fs::create_dir_all(home.join("captures")).unwrap();
    let mut file = File::create(home.join("captures").join(format!("{server}.jsonl"))).unwrap();
    file.lock().unwrap();
    write!(file, "{}", traffic::preamble(server, started)).unwrap();
    file
}

fn signal(terminal: &Terminal, signal: rustix::process::Signal) {
    let process = rustix::process::Pid::from_raw(terminal.child.process_id().unwrap() as i32).unwrap();
    rustix::process::kill_process(process, signal).unwrap();
}
