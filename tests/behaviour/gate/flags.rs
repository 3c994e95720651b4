use super::{BACKWARDS, Project, backwards, transcript};
use crate::support::mcp;

const ORPHAN: &str = "cancel-unknown-request";

/// The client has a fault too.
fn both_at_fault() -> Project {
    Project::of(
        backwards() + r#"--> {"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":99}}"# + "\n",
    )
}

#[test]
fn a_side_left_out_leaves_the_findings_and_the_coverage() {
    let run = both_at_fault().lint("--side server");
    run.finds(1, &[BACKWARDS]);
    assert!(run.each("/coverage", "side").iter().all(|side| side == "server"));
    both_at_fault().lint("--side Client --fail-on never").finds(0, &[ORPHAN]);
}

#[test]
fn a_rule_outweighs_its_area_and_ignoring_wins_a_tie() {
    let project = both_at_fault();
    let lint = |flags: &str| project.lint(&format!("--fail-on never {flags}"));
    lint("--select progress").finds(0, &[BACKWARDS]);
    lint("--select progress,cancellation --ignore progress").finds(0, &[ORPHAN]);
    lint("--select Progress_Not_Increasing --ignore progress").finds(0, &[BACKWARDS]);
    let run = lint(&format!("--select progress --ignore {BACKWARDS}"));
    run.finds(0, &[]);
    let covered = run.each("/coverage", "rule");
    assert!(!covered.is_empty() && covered.iter().all(|rule| rule.starts_with("progress") && rule != BACKWARDS));
}

#[test]
fn a_selection_that_is_misspelt_or_judges_nothing_is_pointed_out() {
    both_at_fault()
        .lint("--ignore progres")
        .refuses("--ignore: unknown rule or area `progres`; did you mean `progress`?");
    assert!(both_at_fault().lint("--side auth-server").stderr.contains("no selected rule had anything to judge"));
}

#[test]
fn ignoring_a_cause_does_not_bring_out_its_consequences() {
    let request = r#"--> {"jsonrpc":"1.0","id":2,"method":"ping"}"#;
    let refusal = r#"<-- {"jsonrpc":"2.0","id":2,"error":{"code":-32600,"message":"Invalid request"}}"#;
    let project = Project::of(format!("{}{request}\n{refusal}\n", transcript(2, &[])));
    project.lint("").finds(1, &["jsonrpc-version-wrong"]);
    project.lint("--ignore jsonrpc-version-wrong").finds(0, &[]);
}

#[test]
fn another_revision_fails_whatever_is_selected() {
    let blamed = |offer: &str| {
        let project = Project::of(transcript(2, &[]).replacen("2025-06-18", offer, 1));
        project.lint("--revision 2025-06-18 --side server").finds(0, &[]);
        let run = project.lint("--revision 2025-11-25 --side server --select tools");
        run.finds(1, &["required-revision-unused"]);
        run.each("/findings", "side")
    };
    assert_eq!([blamed("2025-06-18"), blamed("2025-11-25")], [["client"], ["server"]]);

    let stateless = Project::of(format!("--> {}\n<-- {}\n", mcp::call(1), mcp::result(1)));
    stateless.lint("--revision 2026-07-28 --select tools").finds(0, &[]);
    stateless.lint("--revision 2025-11-25 --select tools").finds(1, &["required-revision-unused"]);
}

#[test]
fn a_revision_that_was_never_seen_does_not_pass() {
    let refusal = r#"<-- {"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"No such tool"}}"#;
    let project = Project::of(format!("--> {}\n{refusal}\n", mcp::call(1)));
    assert_eq!(project.lint("").code, 0);
    project.lint("--revision 2026-07-28").refuses("no request succeeded");
}

#[test]
fn watch_and_demo_take_the_same_gate() {
    let project = both_at_fault();
    project.write("mcplint.toml", "side = 'server'");
    project.run("watch run.txt --headless --format json").finds(1, &[BACKWARDS]);
    let sides = project.run("demo --headless --format json").each("/findings", "side");
    assert!(!sides.is_empty() && sides.iter().all(|side| side == "server"));
    project.run("demo --headless --strict --baseline known.json --update-baseline");
    project.run("demo --headless --format json --baseline known.json").finds(0, &[]);
}
