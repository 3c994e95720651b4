//! Choosing scenarios, starting the client and ending it.

use std::fs;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use super::{Room, UNFINISHED, items, json, text};
use crate::support::eventually;

const ONE: [&str; 4] = ["--scenario", "stateless-call", "--format", "json"];

fn shell(room: &Room, flags: &[&str], script: &str, arguments: &[&str]) -> Output {
    room.exam(flags).args(["--", "/bin/sh", "-c", script, "client"]).args(arguments).output().unwrap()
}

fn log(report: &Value) -> String {
    fs::read_to_string(text(&report["scenarios"][0]["log"])).unwrap()
}

fn has_ended(pid: &str) -> Option<()> {
    let pid = rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    // Where nothing reaps orphans, a dead one stays on as a zombie.
    let is_zombie = fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z"));
    (is_zombie || rustix::process::test_kill_process(pid).is_err()).then_some(())
}

#[test]
fn a_command_that_does_nothing_scores_0_on_every_scenario() {
    let room = Room::new();
    let output = shell(&room, &["--format", "json"], "", &[]);
    let report = json(&output);
    let marks = items(&report["scenarios"]);
    assert_eq!((output.status.code(), marks.len()), (Some(1), room.listed().len()));
    assert!(marks.iter().all(|mark| mark["score"] == 0.0 && mark["rule"] == UNFINISHED), "{marks:?}");
    let cases = items(&report["findings"]).iter().map(|finding| &finding["occurrences"][0]["case"]);
    assert!(cases.eq(marks.iter().map(|mark| &mark["name"])));
}

#[test]
fn no_setting_lets_a_command_that_does_nothing_pass() {
    let room = Room::new();
    let code = |flags: &[&str]| shell(&room, &[&ONE, flags].concat(), "", &[]).status.code();
    assert_eq!(code(&["--side", "server"]), Some(1));
    assert_eq!(code(&["--ignore", "exam"]), Some(1));
    assert_eq!(code(&["--baseline", "known.json", "--update-baseline"]), Some(2));
}

#[test]
fn the_url_is_the_last_argument_unless_it_has_a_place() {
    let room = Room::new();
    let said = |arguments| log(&json(&shell(&room, &ONE, r#"echo "$MCP_URL"; echo "$*" >&2"#, arguments)));
    for (arguments, expected) in [(&["-v"][..], "-v URL"), (&["--url={url}", "-v"], "--url=URL -v")] {
        let said = said(arguments);
        let (url, arguments) = said.trim().split_once('\n').unwrap();
        assert!(url.starts_with("http://localhost:") && url.ends_with("/mcp"), "{url}");
        assert_eq!(arguments.replace(url, "URL"), expected);
    }
}

#[test]
fn the_environment_states_the_task() {
    let script = r#"printf '%s\n' "$MCP_CONFORMANCE_SCENARIO" "$MCP_CONFORMANCE_PROTOCOL_VERSION" "$MCPLINT_TASK" "$MCP_CONFORMANCE_CONTEXT""#;
    let room = Room::new();
    let said = log(&json(&shell(&room, &ONE, script, &[])));
    let steps = json!([{"method": "tools/call", "name": "get_code", "arguments": {}}]);
    let context = json!({"name": "stateless-call", "steps": steps, "submit": true}).to_string();
    let task = "Call the tool get_code. Then call the tool submit with all the text that you got.";
    assert_eq!(Vec::from_iter(said.lines()), ["stateless-call", "2026-07-28", task, &context]);
}

#[test]
fn the_log_is_redacted() {
    let room = Room::new();
    let said = log(&json(&shell(&room, &ONE, "echo one; echo Authorization: Bearer QZQZ-1 >&2", &[])));
    assert!(said.starts_with("one\nAuthorization: Bearer redacted-") && !said.contains("QZQZ"), "{said}");
}

#[test]
fn the_time_limit_ends_a_client_that_ignores_signals() {
    let room = Room::new();
    let report = json(&shell(&room, &[&ONE[..], &["--timeout", "0.3"]].concat(), "trap '' TERM; /bin/sleep 600", &[]));
    assert!(text(&report["scenarios"][0]["reason"]).ends_with("(it was still running after 0.3 s)"), "{report}");
}

#[test]
fn what_the_client_leaves_behind_is_ended() {
    let room = Room::new();
    let report = json(&shell(&room, &ONE, "trap '' TERM; /bin/sleep 600 & echo $!; exit 7", &[]));
    assert!(text(&report["scenarios"][0]["reason"]).ends_with("(it exited with 7)"), "{report}");
    eventually("the client's child to end", || has_ended(&log(&report)));
}

#[test]
fn a_signal_ends_the_exam_and_its_clients() {
    let room = Room::new();
    let mut command =
        room.exam(&["--jobs", "1", "--timeout", "600", "--", "/bin/sh", "-c", "/bin/sleep 600 & echo $! >pid; wait"]);
    let exam = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = eventually("the client", || fs::read_to_string(room.path("pid")).ok().filter(|pid| pid.ends_with('\n')));
    rustix::process::kill_process(rustix::process::Pid::from_child(&exam), rustix::process::Signal::TERM).unwrap();
    super::assert_refused(&exam.wait_with_output().unwrap(), "stopped before the exam was over");
    eventually("the client's child to end", || has_ended(&pid));
}

#[test]
fn captures_are_not_replaced_unasked() {
    let room = Room::new();
    let run = |flags: &[&str]| shell(&room, &[&ONE, &["--save", "kept"][..], flags].concat(), "", &[]);
    assert_eq!(json(&run(&[]))["scenarios"][0]["capture"], "kept/stateless-call@2026-07-28.jsonl");
    super::assert_refused(&run(&[]), "add --overwrite");
    assert_eq!(run(&["--overwrite"]).status.code(), Some(1));
}

#[test]
fn the_per_user_folder_keeps_the_latest_runs() {
    let room = Room::new();
    let old = |number: u32| room.path(&format!("exams/run-20000101-0000{number:02}-1"));
    (0..25).map(old).chain([room.path("exams/mine")]).for_each(|folder| fs::create_dir_all(folder).unwrap());
    shell(&room, &ONE, "", &[]);
    assert_eq!(fs::read_dir(room.path("exams")).unwrap().count(), 21);
    assert!(!old(5).exists() && old(6).exists() && room.path("exams/mine").exists());
}
