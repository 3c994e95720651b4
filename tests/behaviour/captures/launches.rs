//! The stdio gate of `docs/ci.md`: many launches of `wrap --capture run.jsonl`, and then `lint run.jsonl`.

use super::*;

const GOOD: &str = "sh client mcplint wrap --capture run.jsonl -- sh good";
const BROKEN: &str = "sh client mcplint wrap --capture run.jsonl -- sh broken";
const SAMPLE: &str = include_str!("../../samples/capture-v2.jsonl");

#[test]
fn every_launch_is_judged_and_none_is_lost() {
    let project = Project::new();
    project.run(GOOD);
    let first = project.read("run.jsonl");
    assert!(first.contains(r#""version":1,"#) && !first.contains(r#""launch""#), "{first}");
    project.lint("run.jsonl").assert(0, 2);

    project.run(&format!("{BROKEN}; {GOOD}"));
    let verdict = project.lint("run.jsonl");
    verdict.assert(1, 7);
    verdict.assert_says("holds 3 launches");
    let line = verdict.report["findings"][0]["occurrences"][0]["line"].as_u64().unwrap();
    assert!(project.read("run.jsonl").lines().nth(line as usize - 1).unwrap().contains("starting"));
    assert!(project.read("run.jsonl").starts_with(&first));
    project.lint("- < run.jsonl").assert(1, 7);
}

#[test]
fn parallel_launches_share_the_file_and_not_their_ids() {
    let project = Project::new();
    project.run(&format!("for n in $(seq 40); do {GOOD} & done; wait"));
    let verdict = project.lint("run.jsonl");
    verdict.assert(0, 80);
    assert_eq!(verdict.alarms(), []);

    project.run(&format!("rm run.jsonl; for n in 1 2 3; do {GOOD} & {BROKEN} & done; wait"));
    assert_eq!(project.lint("run.jsonl").alarms(), [("stray-output", 3)]);
}

#[test]
fn overwrite_replaces_a_finished_file_and_joins_a_running_one() {
    let project = Project::new();
    project.run(BROKEN);
    let mut first = project.wrap("--capture run.jsonl --overwrite -- sh good");
    first.ask(&mcp::call(1));
    project.run("sh client mcplint wrap --capture run.jsonl --overwrite -- sh good");
    first.end();
    project.lint("run.jsonl").assert(0, 4);
}

/// A launch by the shell that runs it, which stands for a test run.
fn launch(flags: &str, server: &str) -> String {
    format!("echo '{}' | mcplint wrap {flags} -- sh {server}; true", mcp::call(1))
}

#[test]
fn overwrite_keeps_the_launches_of_the_same_test_run() {
    let project = Project::new();
    let [broken, good] = ["broken", "good"].map(|server| launch("--capture run.jsonl --overwrite", server));
    project.run(&format!("{broken}; {good}"));
    project.lint("run.jsonl").assert(1, 5);
    project.run(&good);
    project.lint("run.jsonl").assert(0, 2);
    // Here the file begins with another run's launch.
    project.run(&format!("{}; {good}", launch("--capture run.jsonl", "broken")));
    project.lint("run.jsonl").assert(1, 7);
}

#[test]
fn a_wrong_command_line_keeps_the_earlier_file_from_passing() {
    let good = launch("--capture run.jsonl --overwrite", "good");
    for flags in ["--capture run.jsonl --overwite", "--typo --capture=run.jsonl"] {
        let project = Project::new();
        project.run(&good);
        project.run("mcplint wrap --capture run.jsonl --help; mcplint wrap --typo -- sh --capture run.jsonl");
        project.lint("run.jsonl").assert(0, 2);
        project.run(&format!("{}; {good}", launch(flags, "good")));
        project.lint("run.jsonl").assert_incomplete("wrong command line");
        project.run(&good);
        project.lint("run.jsonl").assert(0, 2);
    }
}

#[test]
fn a_launch_that_cannot_use_the_file_keeps_it_from_passing() {
    let project = Project::new();
    let transcript = format!("--> {}\n<-- {}\n", mcp::call(1), mcp::result(1));
    project.write("run.jsonl", &transcript);
    project.lint("run.jsonl").assert(0, 2);
    project.run(BROKEN);
    assert_eq!(project.read("run.jsonl"), transcript);
    project.lint("run.jsonl").assert_incomplete("already exists");
    project.judge("mcplint watch --format json run.jsonl").assert_incomplete("run.jsonl.unrecorded");

    project.run(&format!("rm run.jsonl; {GOOD}"));
    project.lint("run.jsonl").assert(0, 2);
    project.run("sh client mcplint wrap --capture run.jsonl --config missing.toml -- sh broken");
    project.lint("run.jsonl").assert_incomplete("missing.toml");
}

#[test]
fn a_file_with_the_markers_name_is_left_alone() {
    let project = Project::new();
    project.write("run.jsonl.unrecorded", "my notes");
    project.run(GOOD);
    project.lint("run.jsonl").assert(0, 2);
    assert_eq!(project.read("run.jsonl.unrecorded"), "my notes");
}

#[test]
fn a_launch_that_was_killed_in_mid_line_costs_no_other() {
    let project = Project::new();
    project.run(GOOD);
    let whole = project.read("run.jsonl");
    for (ending, is_torn) in [("\n{\"ty", true), ("\n{\"type\":\"frame\",\"text\":\"{\\\"a", true), ("", false)] {
        project.write("run.jsonl", &format!("{}{ending}", whole.trim_end()));
        project.run(BROKEN);
        let verdict = project.lint("run.jsonl");
        verdict.assert(1, 5);
        assert_eq!(verdict.report["notes"].to_string().contains("is cut short"), is_torn);
    }
}

#[test]
fn lint_waits_for_a_launch_that_is_closing() {
    let project = Project::new();
    project.write("late", "read _; until [ -e linting ]; do sleep 0.01; done; sleep 0.1; echo goodbye");
    let mut late = project.wrap("--capture run.jsonl -- sh late");
    late.send(&mcp::call(1));
    project.wait_for("run.jsonl", "tools/call");
    let verdict = project.judge(": > linting; exec mcplint lint --format json run.jsonl");
    // On a very busy machine it gives up, and says so.
    if !verdict.alarms().contains(&("stray-output", 1)) {
        verdict.assert_says("still being recorded");
    }
    late.end();
}

#[test]
fn every_reader_tells_the_launches_of_the_sample_apart() {
    let project = Project::new();
    project.write("v2.jsonl", SAMPLE);
    project.write("saved.jsonl", &format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n\r\n")));
    project.run("mcplint export v2.jsonl -o v2.har");
    for command in ["lint v2.jsonl", "lint saved.jsonl", "lint v2.har", "watch v2.jsonl"] {
        let verdict = project.judge(&format!("mcplint {command} --format json"));
        verdict.assert(1, 11);
        assert_eq!(verdict.alarms(), [("nothing-offered", 2), ("stray-output", 1)], "{command}");
    }
    let printed = |command: &str| {
        let output = project.run(&format!("mcplint {command}"));
        assert!(output.status.success(), "{command}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(printed("export v2.jsonl --format messages").lines().count(), 10);
    let spans = printed("export v2.jsonl --format otlp");
    assert!(spans.matches("spanId").count() == 6 && !spans.contains("unanswered"), "{spans}");
    assert!(!printed("diff v2.jsonl v2.har --fail-on any").contains("no answer"));
    assert!(printed("migrate v2.jsonl").contains("ping"));
    assert!(printed("lint v2.jsonl --format markdown --fail-on never").contains("In v2.jsonl:"));
    assert!(!mcp_wirelint::lint(SAMPLE.as_bytes()).unwrap().to_string().contains("request-id"));
}

#[test]
fn a_success_in_an_earlier_run_excuses_no_failure() {
    let project = Project::new();
    let refusal = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"Not today"}}"#;
    project.write("server", &format!("[ -e refusing ] || . ./good; read _; echo '{refusal}'; read _; exit 0"));
    let discover = mcp::call(1).replace("tools/call", "server/discover");
    let launch = |request: &str| format!("echo '{request}' | mcplint wrap --capture run.jsonl -- sh server; true");
    let (working, refused) =
        (format!("rm -f refusing; {}", launch(&mcp::call(1))), format!(": > refusing; {}", launch(&discover)));
    let code_after = |test_runs: &[&str]| {
        project.run("rm -f run.jsonl");
        test_runs.iter().for_each(|tests| drop(project.run(tests)));
        project.lint("run.jsonl").code
    };
    assert_eq!(code_after(&[&refused]), 1);
    assert_eq!(code_after(&[&working, &refused]), 1);
    assert_eq!(code_after(&[&format!("{working}; echo >> server; {refused}")]), 1);
    assert_eq!(code_after(&[&format!("{working}; {refused}")]), 0);
    assert_eq!(code_after(&[&refused, &working]), 0);
}
