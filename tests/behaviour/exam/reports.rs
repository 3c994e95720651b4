//! The results in each format, side by side, and under a baseline.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};

use super::{Room, assert_refused, items, json, text};

/// One breaks a MUST, one leaves its task unfinished, one breaks a SHOULD, and one passes.
const FAULTS: &str = "header-method@2026-07-28=no-method-header instructions@2026-07-28=no-instructions \
                      elicitation-sep1034-client-defaults@2025-11-25=no-defaults";

fn sit(room: &Room, flags: &[&str], faults: &str) -> Output {
    let names = ["header-method", "instructions", "elicitation-sep1034-client-defaults@2025-11-25"];
    room.sit(&[&names.map(|name| ["--scenario", name]).concat(), flags].concat(), faults)
}

fn stdout(output: &Output) -> &str {
    str::from_utf8(&output.stdout).unwrap()
}

/// The lines with their runs of spaces made single.
fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

fn column(report: &Value, member: &str) -> Value {
    items(&report["scenarios"]).iter().map(|mark| mark[member].clone()).collect()
}

#[test]
fn each_format_has_the_scores_and_the_reasons() {
    let room = Room::new();
    let files = ["r.json", "r.md", "r.html", "r.xml", "r.sarif"].map(|name| ["--report", name]).concat();
    let output = sit(&room, &[&files[..], &["--badge", "r.svg"]].concat(), FAULTS);
    let read = |name| fs::read_to_string(room.path(name)).unwrap();
    assert_eq!(output.status.code(), Some(1));

    let report: Value = serde_json::from_str(&read("r.json")).unwrap();
    assert_eq!(
        column(&report, "rule"),
        json!([null, "exam-task-unfinished", "form-defaults-dropped", "method-header-wrong"])
    );
    let capture = text(&report["scenarios"][2]["capture"]);
    let linted = json(&room.mcplint().args(["lint", "--format", "json", capture]).output().unwrap());
    let count = |name: &str| linted["scores"][0]["should"][name].as_f64().unwrap();
    let share = (1000.0 * count("passed") / count("exercised")).floor() / 1000.0;
    assert_eq!((count("exercised") - count("passed"), column(&report, "score")), (1.0, json!([1.0, 0.0, share, 0.0])));
    let lifecycle = json!({"area": "lifecycle", "score": 0.5, "scenarios": 2, "passed": 1, "expected": 0});
    assert_eq!(report["exam"]["areas"][0], lifecycle);
    assert_eq!(report["exam"]["revisions"][1]["score"], 0.0);

    let (shown, reason) = (lines(stdout(&output)), text(&report["scenarios"][1]["reason"]));
    for line in ["2025-11-25 2026-07-28", "lifecycle 100 0", "instructions 100 0", "header-method 0", reason, capture] {
        assert!(shown.iter().any(|shown| shown == line), "{line} is not in {shown:#?}");
    }
    assert!(read("r.md").contains("| instructions | 100 | 0 |"));
    let page = read("r.html");
    let (cause, _) = page.split_once("<td class=zero><a href=\"#").unwrap().1.split_once('"').unwrap();
    let (entry, _) = page.split_once(&format!("<li id={cause} ")).unwrap().1.split_once("</li>").unwrap();
    assert!(entry.contains("instructions@2026-07-28"), "{entry}");
    assert!(read("r.xml").contains("<testsuite name=\"mcplint.exam\" tests=\"4\""));
    assert_eq!(read("r.xml").matches("<failure").count(), 2);
    assert!(read("r.sarif").contains("method-header-wrong") && read("r.svg").contains("1/4 scenarios"));
}

#[test]
fn one_cause_that_fails_several_scenarios_is_one_entry() {
    let (room, names) = (Room::new(), ["header-method", "instructions", "stateless-call"]);
    let scenarios = names.map(|name| ["--scenario", name]).concat();
    let files = ["r.md", "r.html", "concise=lines", "github=log"].map(|name| ["--report", name]).concat();
    let faults = names.map(|name| format!("{name}@2026-07-28=no-method-header")).join(" ");
    let output = room.sit(&[scenarios, files, vec!["--save", "saved"]].concat(), &faults);
    let read = |name| fs::read_to_string(room.path(name)).unwrap();
    let (text, markdown, page) = (stdout(&output), read("r.md"), read("r.html"));
    for (report, entry, subject) in [
        (text, "\nfailed ", "failed 3 scenarios [method-header-wrong]"),
        (&markdown, "** failed: ", "- **3 scenarios** failed: "),
        (&page, "<li id=exam-", "<b>3 scenarios</b>"),
    ] {
        assert_eq!(report.matches(entry).count(), 1, "{report}");
        let listed = String::from_iter(report.split_once(subject).expect(report).1.lines().take(4)).replace('\\', "");
        assert!(names.iter().all(|name| listed.contains(&format!("{name}@2026-07-28"))), "{listed}");
    }
    let (lines, log) = (read("lines"), read("log"));
    assert!(lines.matches(": error[").count() == 1 && lines.contains("1 of 4 scenarios passed"), "{lines}");
    let (file, _) = log.split_once(",file=").unwrap().1.split_once(',').unwrap();
    assert!(file.starts_with("saved/") && room.path(file).is_file(), "{log}");
}

#[test]
fn a_broken_should_fails_the_run_only_on_request() {
    let room = Room::new();
    let faults = FAULTS.rsplit(' ').next().unwrap();
    let code = |flags: &[&str]| sit(&room, flags, faults).status.code().unwrap();
    assert_eq!([code(&[]), code(&["--fail-on", "warning"]), code(&["--min-score", "100"])], [0, 1, 1]);
}

#[test]
fn a_baseline_marks_expected_failures_and_no_others() {
    let room = Room::new();
    let known = ["--baseline", "known.json", "--format", "json"];
    sit(&room, &[&known[..], &["--update-baseline"]].concat(), FAULTS);
    let output = sit(&room, &known, FAULTS);
    assert_eq!(column(&json(&output), "status"), json!(["passed", "expected", "expected", "expected"]));
    assert_eq!((output.status.code(), &json(&output)["scenarios"][1]["score"]), (Some(0), &json!(0.0)));

    let output = sit(&room, &known, &format!("{FAULTS} instructions@2025-11-25=no-instructions"));
    assert_eq!((output.status.code(), &json(&output)["scenarios"][0]["status"]), (Some(1), &json!("failed")));

    let before = fs::read(room.path("known.json")).unwrap();
    room.sit(&["--scenario", "stateless-call", "--baseline", "known.json", "--update-baseline"], "");
    assert_eq!(fs::read(room.path("known.json")).unwrap(), before, "a part of the exam drops no entry");
}

#[test]
fn saved_results_stand_side_by_side() {
    let room = Room::new();
    sit(&room, &["--output", "old.json", "--label", "old"], FAULTS);
    let output = sit(&room, &["--compare", "old.json", "--label", "new", "--report", "new.json"], "");
    assert_eq!(output.status.code(), Some(0));
    assert!(lines(stdout(&output)).contains(&"instructions 100 100 100 0".to_owned()), "{}", stdout(&output));

    let output =
        room.exam(&["--compare", "old.json", "--compare", "new.json", "--format", "markdown"]).output().unwrap();
    assert!(stdout(&output).contains("| Scenario | old 2025"), "{}", stdout(&output));
    assert!(stdout(&output).contains("| instructions | 100 | 0 | 100 | 100 |"));
    assert_refused(&room.exam(&["--compare", "old.json", "--output", "old.json"]).output().unwrap(), "old.json");
}

#[test]
fn a_saved_report_is_only_text_to_the_views() {
    let room = Room::new();
    let odd = "<img src=x>|\u{1b}[2J\n::error::";
    let mut mark = json!({"revision": "2025-11-25", "score": 0, "status": "failed"});
    ["name", "area", "rule", "reason", "capture"].iter().for_each(|member| mark[member] = odd.into());
    let saved = json!({"exam": {"label": odd}, "scenarios": [mark]});
    fs::write(room.path("odd.json"), format!("\u{feff}{saved}")).unwrap();
    for format in ["text", "markdown", "html", "json"] {
        let output =
            room.exam(&["--compare", "odd.json", "--compare", "odd.json", "--format", format]).output().unwrap();
        let shown = stdout(&output);
        assert!(output.status.success() && !shown.contains('\u{1b}') && !shown.contains("\n::"), "{output:?}");
        assert!(matches!(format, "text" | "json") || !shown.replace("\\<", "").contains("<img"), "{shown}");
    }
    fs::write(room.path("lint.json"), r#"{"version": 1, "findings": []}"#).unwrap();
    assert_refused(&room.exam(&["--compare", "lint.json"]).output().unwrap(), "is not the JSON report of an exam");
}
