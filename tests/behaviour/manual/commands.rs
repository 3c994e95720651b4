//! Runs the blocks marked `run`. They are written for a POSIX shell.

use std::fs;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use tempfile::TempDir;

use super::assert_none;
use super::page::{Block, Mark, Page, ROOT};

/// A name in the manual, and the file in `tests/samples` that it stands for.
const FILES: [(&str, &str); 10] = [
    ("capture.jsonl", "capture-v1.jsonl"),
    ("session.har", "session.har"),
    ("session.txt", "transcript.txt"),
    ("recordings/session.har", "session.har"),
    ("recordings/session.txt", "transcript.txt"),
    ("view.txt", "manual/view.txt"),
    ("tools.txt", "manual/tools.txt"),
    ("v1.txt", "manual/v1.txt"),
    ("v2.txt", "manual/v2.txt"),
    (".mcp.json", "manual/mcp.json"),
];

/// A reader's folder, which is also their home.
fn workplace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("recordings")).unwrap();
    // It ends the search for one.
    fs::write(folder.path().join("mcplint.toml"), "").unwrap();
    for (name, sample) in FILES {
        fs::copy(format!("{ROOT}/tests/samples/{sample}"), folder.path().join(name)).unwrap();
    }
    folder
}

fn run(line: &str, folder: &Path) -> (Option<i32>, String) {
    let binary = Path::new(env!("CARGO_BIN_EXE_mcplint")).parent().unwrap();
    let path = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec 2>&1\n{line}")]).env_clear().env("PATH", path).env("HOME", folder);
    let output = shell.current_dir(folder).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

/// `…` stands for any text.
fn is_shown_by(shown: &str, printed: &str) -> bool {
    let pattern = shown.trim_end().split('…').map(regex::escape).collect::<Vec<_>>().join(".*");
    let printed = printed.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(&printed)
}

fn problem_of(block: &Block, exits: Vec<i32>) -> Option<String> {
    let folder = workplace();
    block.steps.iter().zip(exits).find_map(|((line, shown), expected)| {
        let (code, printed) = run(line, folder.path());
        let is_right = code == Some(expected) && (shown.trim().is_empty() || is_shown_by(shown, &printed));
        (!is_right).then(|| format!("{}: `{line}` exits with {code:?} and prints:\n{printed}", block.place))
    })
}

#[test]
fn commands_exit_and_print_as_the_manual_shows() {
    let blocks = Vec::from_iter(Page::all().iter().flat_map(Page::blocks));
    let runs = Vec::from_iter(blocks.iter().filter_map(|block| match block.mark() {
        Ok(Mark::Run(exits)) => Some((block, exits)),
        _ => None,
    }));
    assert!(!runs.is_empty());
    assert_none(runs.into_iter().filter_map(|(block, exits)| problem_of(block, exits)).collect());
}

#[test]
fn other_output_or_another_exit_code_is_noticed() {
    let problem = |shown: &str, exit| {
        let page = Page { name: "page.md".to_owned(), text: format!("```console\n$ mcplint --version\n{shown}\n```") };
        problem_of(&page.blocks()[0], vec![exit])
    };
    assert_eq!(problem("mcplint …", 0), None);
    assert!(problem("mcplint", 0).is_some() && problem("mcplint …", 1).is_some());
}
