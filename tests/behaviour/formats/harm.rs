//! What comes first in each format, and what is folded away.

use serde_json::json;

use super::{Folder, assert_holds};
use crate::support::traffic::{self, RULE};

const PEDANTIC: &str = "unknown-tool-as-result";

/// On the wire a pedantic finding comes first, then an error, and last a failure.
fn mixed() -> Folder {
    let unknown = traffic::call(50, 9, "erase", "x") + &traffic::answer(51, 9, "No such tool", true);
    let exit = json!({"type": "end", "reason": "exited", "by": "server", "code": 1, "at": 2_100_000});
    Folder::with(&format!("{unknown}{}{}{exit}\n", traffic::calls(&[2, 2]), traffic::call(2000, 5, "count", "x")))
}

#[test]
fn the_most_harmful_finding_comes_first_and_a_pedantic_one_last() {
    let folder = mixed();
    for format in ["github", "markdown", "html", "junit", "sarif"] {
        let text = folder.lint(&format!("--format {format} --side server")).stdout;
        let text = text.split_once("\"results\"").map_or(&*text, |(_, results)| results);
        let places = ["server-exited", RULE, PEDANTIC].map(|rule| text.find(rule).unwrap_or_else(|| panic!("{rule}")));
        assert!(places.is_sorted(), "{format}: {text}");
    }
}

#[test]
fn a_pedantic_finding_is_one_line_and_no_alert_unless_the_run_is_strict() {
    let folder = mixed();
    for (format, shown_in_full) in [
        ("concise", format!("advice[{PEDANTIC}]")),
        ("github", format!("::notice title=mcplint ({PEDANTIC})")),
        ("markdown", format!("### advice: {PEDANTIC}")),
        ("html", format!(">{PEDANTIC}</a>")),
        ("junit", "type=\"advice\"".to_owned()),
    ] {
        let flags = format!("--format {format} --fail-on advice --select {PEDANTIC}");
        let (folded, strict) = (folder.lint(&flags).stdout, folder.lint(&format!("{flags} --strict")).stdout);
        assert!(!folded.contains(&shown_in_full) && folded.matches("--strict").count() == 1, "{format}: {folded}");
        assert_holds(&strict, &[&shown_in_full]);
    }
    assert_holds(&folder.lint("--format junit --fail-on advice").stdout, &["<skipped message=\"pedantic"]);
    let has_alert = |flags: &str| {
        let log = folder.lint(&format!("--format sarif {flags}")).json();
        log["runs"][0]["results"].as_array().unwrap().iter().any(|result| result["ruleId"] == PEDANTIC)
    };
    assert_eq!([has_alert(""), has_alert("--strict")], [false, true]);
    assert_eq!(folder.lint("--format sarif").json()["runs"][0]["properties"]["pedantic"][0]["ruleId"], PEDANTIC);
}

#[test]
fn concise_gives_the_outcome_then_a_line_for_each_finding_then_a_summary() {
    let run = mixed().lint("--format concise --side server");
    let lines = Vec::from_iter(run.stdout.lines().filter(|line| !line.starts_with("  ")));
    let [outcome, failure, error, summary] = lines[..] else { panic!("{}", run.stdout) };
    assert_eq!(run.code, 1);
    assert_holds(outcome, &["Server notes 1.0", "failed"]);
    assert_holds(failure, &["notes.jsonl:", ": error[server-exited] server: "]);
    assert_eq!(error, format!("notes.jsonl:12: error[{RULE}] server: progress went from 2 to 2"));
    assert_holds(summary, &["2 errors; server F ", "; 1 pedantic finding hidden"]);
}

#[test]
fn a_live_run_prints_the_same_concise_lines_once() {
    let folder = mixed();
    let sorted = |text: String| {
        let mut lines = Vec::from_iter(text.lines().map(String::from));
        lines.sort();
        lines
    };
    let live = folder.run(&["watch", "notes.jsonl", "--headless", "--format", "concise"]);
    assert_eq!((live.code, sorted(live.stdout)), (1, sorted(folder.lint("--format concise").stdout)));
}

#[test]
fn a_security_rule_has_the_severity_that_code_scanning_reads() {
    let leak =
        traffic::call(100, 3, "search", "x") + &traffic::answer(102, 3, &format!("ghp_{}", "a1B2".repeat(9)), false);
    let folder = Folder::with(&leak);
    for (severity, figure) in [("error", "7.0"), ("advice", "1.0")] {
        folder.write("set.toml", &format!("[severity]\nsecret-in-reply = \"{severity}\"\n"));
        let log = folder.lint("--format sarif --config set.toml --select secret-in-reply").json();
        let properties = &log["runs"][0]["tool"]["driver"]["rules"][0]["properties"];
        assert_eq!([&properties["security-severity"], &properties["tags"][1]], [figure, "security"]);
    }
}
