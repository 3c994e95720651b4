//! `mcplint rules` and `mcplint explain`.

use std::process::Output;

use serde_json::{Value, json};

use crate::support::traffic::RULE;

fn run(arguments: &[&str]) -> Output {
    crate::support::mcplint().args(arguments).env_clear().env("MCPLINT_NO_CONFIG", "1").output().unwrap()
}

fn printed(arguments: &[&str]) -> String {
    let output = run(arguments);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn listed(arguments: &[&str], member: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(&printed(arguments)).unwrap()[member].as_array().unwrap().clone()
}

#[test]
fn every_format_lists_every_rule() {
    let (text, markdown) = (printed(&["rules"]), printed(&["rules", "--format", "markdown"]));
    let rules = listed(&["rules", "--format", "json"], "rules");
    for name in rules.iter().map(|rule| rule["name"].as_str().unwrap()) {
        assert!(text.contains(&format!("\n  {name} ")) && markdown.contains(&format!("/{name}.md)")), "{name}");
    }
    let rule = rules.iter().find(|rule| rule["name"] == RULE).unwrap();
    assert_eq!((&rule["sides"], &rule["levels"]["2026-07-28"]), (&json!(["client", "server"]), &json!("must")));
}

#[test]
fn the_coverage_table_counts_the_clauses_that_the_json_lists() {
    let clauses = listed(&["rules", "--coverage", "--format", "json"], "clauses");
    let known = clauses.iter().find(|clause| clause["id"] == "progress.increases").unwrap();
    assert_eq!(
        (&known["rules"], &known["waived"], &known["status"]),
        (&json!([RULE]), &Value::Null, &json!("decided"))
    );

    let table = printed(&["rules", "--coverage"]).split_whitespace().collect::<Vec<_>>().join(" ");
    for inventory in ["2026-07-28", "handshake-era", "authorization", "apps"] {
        let musts = clauses.iter().filter(|clause| clause["inventory"] == inventory && clause["level"] == "must");
        let [decided, lower, waived, open] = ["decided", "lower", "waived", "open"]
            .map(|status| musts.clone().filter(|clause| clause["status"] == status).count());
        let row = format!("{inventory} MUST {} {decided} {lower} {waived} {open} ", decided + lower + waived + open);
        assert!(table.contains(&row), "{row}");
    }
    assert!(
        clauses
            .iter()
            .filter(|clause| clause["level"] == "must" && clause["status"] == "decided")
            .all(|clause| clause["reported"] == "must")
    );
}

#[test]
fn explain_teaches_a_rule_however_its_name_is_typed() {
    let page = printed(&["explain", "Progress_Not_Increasing"]);
    for part in
        [RULE, "must in every revision", "Send a larger", "Breaks the rule", "Close, but legal", "#progress-flow"]
    {
        assert!(page.contains(part), "{part} is not in {page}");
    }
}

#[test]
fn explain_puts_the_notation_of_examples_into_words() {
    for (rule, words) in [
        (RULE, "\n    Time passes: 10s.\n    client: {"),
        ("stray-output", "server, exact text: Listening on stdio"),
        ("origin-not-validated", "server: HTTP 403"),
        ("pkce-missing", "the request has no `code_challenge`\n            the response is HTTP 400"),
    ] {
        let page = printed(&["explain", rule]);
        assert!(page.contains(words) && !page.contains("-->") && !page.contains("    oauth "), "{page}");
    }
}

#[test]
fn explain_suggests_the_rule_that_was_meant() {
    for typed in ["progres-not-increasing", "increasing"] {
        let output = run(&["explain", typed]);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(RULE), "{output:?}");
    }
}

#[test]
fn the_rule_reference_is_current() {
    let committed = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rule-reference.md"));
    assert!(
        committed.unwrap_or_default().replace("\r\n", "\n") == printed(&["rules", "--format", "markdown"]),
        "run `cargo run -q -- rules --format markdown > docs/rule-reference.md`"
    );
}
