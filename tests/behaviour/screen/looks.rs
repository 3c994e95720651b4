//! A snapshot of each screen at two sizes.

use std::io::Write;

use super::*;

fn at_both_sizes(name: &str, look: impl Fn((u16, u16)) -> String) {
    for size in [SMALL, LARGE] {
        insta::assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), look(size));
    }
}

fn after(keys: &str, shown: &str) -> impl Fn((u16, u16)) -> String {
    move |size| watching(size).1.press(keys).shows(shown)
}

#[test]
fn timeline() {
    at_both_sizes("timeline", after("n", "^ progress went"));
}

#[test]
fn detail() {
    at_both_sizes("detail", |size| {
        let (_folder, mut terminal) = watching(size);
        // The pane keeps the scroll of its last frame, so there has to be one between the keys.
        terminal.press("n").shows("^ progress went");
        terminal.press(ENTER).shows("Esc back")
    });
}

#[test]
fn findings() {
    at_both_sizes("findings", after("2", "its messages"));
}

#[test]
fn tools() {
    at_both_sizes("tools", after("3j", "inputSchema"));
}

#[test]
fn rules() {
    // The tally in the title changes with every new rule.
    let tally = regex::Regex::new(r"\d+ passed, \d+ not exercised ─+").unwrap();
    let look = after("4/rule:progress-not-increasing\r", "1 found; Esc");
    at_both_sizes("rules", |size| tally.replace(&look(size), "… ─").into_owned());
}

#[test]
fn stderr() {
    at_both_sizes("stderr", after("5", "is ready"));
}

#[test]
fn help() {
    at_both_sizes("help", after("?", "Esc closes"));
}

#[test]
fn captures() {
    at_both_sizes("captures", |size| {
        let home = tempfile::tempdir().unwrap();
        let mut ended = recording(home.path(), "notes.js", "2026-01-02T03:04:05Z");
        write!(ended, "{}{}", traffic::opening(), traffic::calls(&[2, 2])).unwrap();
        ended.unlock().unwrap();
        let _running = recording(home.path(), "mail.js", "2026-01-01T09:30:00Z");
        let mut terminal = Terminal::launch(home.path(), size, &["watch"], &[]);
        terminal.shows("2 servers");
        terminal.press("6").press(ENTER).shows("live  node mail.js");
        terminal.press("6").shows("✗ 1")
    });
}

#[test]
fn empty() {
    at_both_sizes("empty", |size| {
        Terminal::launch(tempfile::tempdir().unwrap().path(), size, &["watch"], &[]).shows("Waiting")
    });
}

#[test]
fn any_size_is_drawn() {
    for size in [(1, 1), (20, 6), (40, 12)] {
        let folder = tempfile::tempdir().unwrap();
        traffic::capture(folder.path(), &[2, 2]);
        let mut terminal = Terminal::launch(folder.path(), (size.0 + 1, size.1 + 1), &["watch", "notes.jsonl"], &[]);
        for keys in ["n", ENTER, " ", "2", "3", "4", "5", "?", "1", "r", "n", "/x", ENTER] {
            let drawn = terminal.until("a frame", |display| (display.frames > 0).then_some(display.frames));
            terminal.press(keys).until("the next frame", |display| (display.frames > drawn).then_some(()));
        }
        assert_eq!(terminal.press("\x03").end().0, 0);
    }
}

#[test]
fn without_colour_the_selection_still_shows() {
    let folder = tempfile::tempdir().unwrap();
    traffic::capture(folder.path(), &[2, 2]);
    let terminal = Terminal::launch(folder.path(), SMALL, &["watch", "notes.jsonl"], &[("NO_COLOR", "1")]);
    terminal.shows("✗");
    let (coloured, reversed) = terminal.until("the cells", |display| {
        let cells = (0..24).flat_map(|row| (0..80).filter_map(move |column| display.parser.screen().cell(row, column)));
        Some((
            cells.clone().any(|cell| cell.fgcolor() != vt100::Color::Default),
            cells.filter(|cell| cell.inverse()).count(),
        ))
    });
    assert_eq!((coloured, reversed), (false, 76));
}
