//! What makes a pedantic finding count, and what is never pedantic.

use serde_json::json;

use super::{Project, transcript};

const CURSOR: &str = "invalid-cursor-not-refused";

/// The server answers a cursor that it never gave out.
fn lax() -> Project {
    let list = |params| ("prompts/list", params, json!({"prompts": []}));
    let project = Project::of(transcript(2, &[list(json!({})), list(json!({"cursor": "made up"}))]));
    project.write("mcplint.toml", format!("select = {CURSOR:?}\nfail-on = \"advice\""));
    project
}

#[test]
fn it_counts_with_the_flag_the_setting_or_a_severity_of_its_own() {
    let project = lax();
    project.lint("").finds(0, &[CURSOR]);
    assert_eq!(project.lint("").report()["findings"][0]["pedantic"], true);
    let text = project.run("lint run.txt").stdout;
    assert_eq!(text.matches(CURSOR).count(), 1, "{text}");
    project.lint("--strict").finds(1, &[CURSOR]);

    let settings = project.read("mcplint.toml");
    for (more, severity) in
        [("strict = true", "warning"), ("[severity]\ninvalid-cursor-not-refused = 'error'", "error")]
    {
        project.write("mcplint.toml", format!("{settings}\n{more}"));
        let run = project.lint("");
        assert_eq!((run.code, run.each("/findings", "severity")), (1, vec![severity.to_owned()]));
    }
}

#[test]
fn only_a_strict_update_adds_a_pedantic_finding_to_the_baseline() {
    let project = lax();
    project.lint("--baseline known.json --update-baseline");
    assert!(project.lint("--baseline known.json").each("/baseline/accepted", "rule").is_empty());
    project.lint("--baseline known.json --update-baseline --strict");
    project.lint("--baseline known.json --update-baseline");
    for flags in ["", "--strict"] {
        let run = project.lint(&format!("--baseline known.json {flags}"));
        run.finds(0, &[]);
        assert_eq!(run.each("/baseline/accepted", "rule"), [CURSOR]);
    }
}

#[test]
fn a_must_that_real_traffic_breaks_is_an_error_whatever_its_class() {
    let handshake = transcript(2, &[]).replace("2025-06-18", "2025-03-26");
    let batch = json!([{"jsonrpc": "2.0", "id": 2, "method": "ping"}]);
    let refusal = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": "No"}});
    Project::of(format!("{handshake}--> {batch}\n<-- {refusal}\n")).lint("").finds(1, &["batch-refused"]);
}
