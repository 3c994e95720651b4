use serde_json::{Value, json};

use super::{Folder, assert_holds, preamble};
use crate::support::traffic::{self, RULE};

const FILES: &str = "--report r.sarif --report r.XML --report r.md --report r.html --report r.json --report r.txt \
                     --report github=annotations --badge badge.svg";

/// Every member of `sample` is in `actual`, with a value of the same type.
fn assert_keeps_fields(sample: &Value, actual: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(sample), std::mem::discriminant(actual), "{path} is {actual}");
    match sample {
        Value::Object(members) => {
            for (name, value) in members {
                let found = actual.get(name).unwrap_or_else(|| panic!("{path}/{name} is gone"));
                assert_keeps_fields(value, found, &format!("{path}/{name}"));
            }
        }
        Value::Array(items) => items.iter().for_each(|item| assert_keeps_fields(item, &actual[0], path)),
        _ => {}
    }
}

#[test]
fn json_keeps_every_field_of_version_1() {
    let sample: Value = serde_json::from_str(include_str!("../../samples/report-v1.json")).unwrap();
    let report = Folder::faulty().lint("--format json").json();
    assert_keeps_fields(&sample, &report, "");
    assert_eq!(report["version"], sample["version"]);
    sample["summary"].as_object().unwrap().iter().for_each(|(name, count)| assert_eq!(&report["summary"][name], count));
}

#[test]
fn one_run_writes_several_files_and_leaves_stdout_alone() {
    let folder = Folder::faulty();
    let run = folder.lint(FILES);
    assert_eq!((run.code, run.stdout), (1, folder.lint("").stdout));
    let names = ["r.sarif", "r.XML", "r.md", "r.html", "r.json", "r.txt", "annotations"];
    for (name, format) in names.into_iter().zip(["sarif", "junit", "markdown", "html", "json", "text", "github"]) {
        assert_eq!(folder.lint(&format!("--format {format} --output alone")).stdout, "");
        assert_eq!(folder.read(name), folder.read("alone"), "{format}");
        assert_eq!(folder.read(name), folder.lint(&format!("--format {format}")).stdout, "{format}");
        assert_holds(&folder.read(name), &[RULE]);
    }
}

#[test]
fn a_live_run_writes_them_too() {
    let folder = Folder::faulty();
    let run = folder.run(&["demo", "--headless", "--report", "r.html", "--badge", "badge.svg"]);
    assert_holds(&run.stdout, &["error[", "  score "]);
    assert_holds(&folder.read("r.html"), &["POST http://127.0.0.1:", "<mark>"]);
    assert_holds(&folder.read("badge.svg"), &["<svg"]);
}

#[test]
fn a_destination_that_cannot_work_is_refused_before_the_run() {
    for (flags, cause) in [
        ("--report report", "FORMAT=FILE"),
        ("--report html=", "name a file"),
        ("--report r.md --badge ./r.md", "named for two reports"),
        ("--badge missing/b.svg", "missing/b.svg"),
        ("--min-score 101", "0..=100"),
    ] {
        let run = Folder::faulty().lint(flags);
        assert_eq!((run.code, run.stdout.as_str()), (2, ""), "{flags}");
        assert_holds(&run.stderr, &[cause]);
    }
}

#[test]
fn no_format_passes_a_run_without_traffic() {
    let folder = Folder::faulty();
    folder.write("notes.jsonl", &preamble());
    assert_eq!(folder.lint(FILES).code, 2);
    for name in ["r.sarif", "r.XML", "r.md", "r.html", "annotations"] {
        assert_holds(&folder.read(name), &["no MCP traffic was seen"]);
    }
    assert_holds(&folder.read("r.sarif"), &["\"executionSuccessful\": false"]);
    assert_holds(&folder.read("badge.svg"), &["no score"]);
}

#[test]
fn sarif_describes_the_rule_and_the_place() {
    let log = Folder::faulty().lint("--format sarif").json();
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
    assert_eq!([&rule["id"], &result["ruleId"], &result["level"]], [RULE, RULE, "error"]);
    assert_holds(rule["help"]["markdown"].as_str().unwrap(), &["## Fix", "Send a larger `progress`"]);
    for (places, line) in [("locations", 10), ("relatedLocations", 9)] {
        let place = &result[places][0]["physicalLocation"];
        assert_eq!(
            json!([place["artifactLocation"]["uri"], place["region"]["startLine"]]),
            json!(["notes.jsonl", line])
        );
    }
}

#[test]
fn a_fingerprint_outlasts_ids_lines_and_values_but_tells_faults_apart() {
    let fingerprints = |records: String| {
        let log = Folder::with(&records).lint("--format sarif").json();
        let results = log["runs"][0]["results"].as_array().unwrap().iter();
        Vec::from_iter(results.map(|result| result["partialFingerprints"]["primaryLocationLineHash"].clone()))
    };
    let stray = traffic::frame(5, "server", "line", "ready");
    let other = traffic::call(7, 70, "count", "x") + &traffic::progress(8, 70, 3) + &traffic::progress(9, 70, 1);
    let (before, after) = (fingerprints(traffic::calls(&[2, 2])), fingerprints(stray + &other));
    assert!(before[0].is_string());
    assert_eq!((after.len(), &after[1]), (2, &before[0]));
    assert_ne!(after[0], after[1]);
}

#[test]
fn junit_fails_just_what_fails_the_run() {
    let folder = Folder::faulty();
    assert_holds(&folder.lint("--format junit").stdout, &["<failure message=\"progress went from 2 to 2\""]);
    let lenient = folder.lint("--format junit --fail-on never").stdout;
    assert!(!lenient.contains("<failure") && lenient.contains("<skipped message=\"progress went"), "{lenient}");
    let accepted = folder.lint("--format junit --baseline known.json --update-baseline").stdout;
    assert!(!accepted.contains("<failure") && accepted.contains("accepted by the baseline"), "{accepted}");
}

#[test]
fn annotations_and_the_job_summary_point_at_the_line() {
    let folder = Folder::faulty();
    let annotation = format!("::error title=mcplint ({RULE}),file=notes.jsonl,line=10,col=");
    assert_holds(
        folder.lint("--format github").stdout.lines().nth(2).unwrap(),
        &[&annotation, "::progress went from 2 to 2%0A"],
    );
    let summary = folder.lint("--format markdown").stdout;
    assert_holds(
        &summary,
        &["## mcplint: 1 error\n", "| **server** notes 1.0 | ", "| server: progress | ", "notes.jsonl:10"],
    );
}
