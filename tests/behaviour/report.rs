//! The text report, and the exit codes that go with it.

use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::traffic::{self, RULE};

fn lint(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = crate::support::isolated(folder.path());
    command.args(["lint", "notes.jsonl"]).args(arguments);
    command
}

fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn recorded(steps: &[u64]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    traffic::capture(folder.path(), steps);
    folder
}

#[test]
fn a_finding_is_underlined_explained_and_folded() {
    let (code, text, _) = outcome(&mut lint(&recorded(&[2, 2, 2, 1]), &[]));
    assert_eq!(code, 1);
    // How many rules there are to pass is not this test's concern.
    insta::assert_snapshot!(regex::Regex::new(r"(?m)^(  score | +[A-F] \d+).*\n").unwrap().replace_all(&text, ""));
}

#[test]
fn fail_on_sets_the_exit_code() {
    let code = |steps, arguments| outcome(&mut lint(&recorded(steps), arguments)).0;
    assert_eq!(code(&[1, 2], &[]), 0);
    assert_eq!(code(&[2, 2], &["--fail-on", "Advice"]), 1);
    assert_eq!(code(&[2, 2], &["--fail-on", "never"]), 0);
}

#[test]
fn no_traffic_never_passes() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.jsonl"), traffic::preamble("notes.js", "2026-01-02T03:04:05Z")).unwrap();
    let (code, text, errors) = outcome(&mut lint(&folder, &["--fail-on", "never"]));
    assert_eq!((code, text.as_str()), (2, ""));
    assert!(errors.contains("no MCP traffic was seen"), "{errors}");
}

#[test]
fn colour_goes_only_where_it_is_wanted() {
    let folder = recorded(&[2, 2]);
    let forced = |arguments| {
        let mut command = lint(&folder, arguments);
        command.env("CLICOLOR_FORCE", "1");
        command
    };
    assert!(outcome(&mut forced(&[])).1.contains('\x1b'));
    assert!(!outcome(forced(&[]).env("NO_COLOR", "1")).1.contains('\x1b'));
    assert_eq!(outcome(&mut forced(&["--output", "report.txt"])).1, "");
    let written = std::fs::read_to_string(folder.path().join("report.txt")).unwrap();
    assert!(written.contains(&format!("error[{RULE}]")) && !written.contains('\x1b'), "{written}");
}

#[test]
fn a_closed_pipe_changes_nothing() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let (code, _, errors) = outcome(lint(&recorded(&[2, 2]), &[]).stdout(Stdio::from(writer)));
    assert_eq!((code, errors.as_str()), (1, ""));
}

#[test]
fn an_output_with_nowhere_to_go_is_refused() {
    let (code, _, errors) = outcome(&mut lint(&recorded(&[1]), &["--output", "missing/report.txt"]));
    assert_eq!(code, 2);
    assert!(errors.contains("cannot write the report to missing/report.txt"), "{errors}");
}

#[test]
fn the_probers_own_faults_and_its_long_waits_are_not_reported() {
    let rules = |played: &str| {
        let folder = tempfile::tempdir().unwrap();
        let header = traffic::preamble("notes.js", "2026-01-02T03:04:05Z").replacen('{', &format!("{{{played}"), 1);
        let reused_id = traffic::call(100, 2, "search", "milk");
        let late_answer = traffic::frame(90_000, "server", "stderr", "busy") + &traffic::answer(95_000, 2, "", false);
        let capture = [header, traffic::opening(), reused_id, late_answer].concat();
        std::fs::write(folder.path().join("notes.jsonl"), capture).unwrap();
        let (_, text, _) = outcome(&mut lint(&folder, &[]));
        ["[call-hung]", "the client breaks a MUST"].map(|sign| text.contains(sign))
    };
    assert_eq!(rules(""), [true, true]);
    assert_eq!(rules(r#""plays":["client"],"#), [false, false]);
}
