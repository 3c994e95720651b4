use serde_json::json;

use super::{Call, Project, call, faulty_call, faulty_listing, transcript};

const MISSING: &str = "required-member-missing";
const KNOWN: &str = "--baseline known.json";

fn accepting(calls: &[Call]) -> Project {
    let project = Project::of(transcript(2, calls));
    assert_eq!(project.lint("").code, 1);
    project.write("known.json", "");
    project.lint(&format!("{KNOWN} --update-baseline")).finds(0, &[]);
    project
}

#[test]
fn known_faults_pass_in_any_order_and_are_counted() {
    let project = accepting(&[faulty_call("a"), faulty_call("b"), faulty_listing(&["a", "b"])]);
    let written = project.read("known.json");
    let calls = [faulty_listing(&["b", "a"]), faulty_call("b"), faulty_call("a"), faulty_call("a")];
    project.write("run.txt", transcript(70, &calls));
    project.lint(KNOWN).finds(0, &[]);
    let text = project.run(&format!("lint run.txt {KNOWN}")).stdout;
    assert!(text.contains("the baseline accepts 4 known faults (5 occurrences)"), "{text}");
    project.lint(&format!("{KNOWN} --update-baseline"));
    assert_eq!(project.read("known.json"), written);
}

#[test]
fn a_known_fault_is_not_a_passed_rule() {
    let report = accepting(&[faulty_call("a")]).lint(KNOWN).report();
    let is_own = |tally: &&serde_json::Value| tally["rule"] == MISSING && tally["side"] == "server";
    assert_eq!(report["coverage"].as_array().unwrap().iter().find(is_own).unwrap()["status"], "failed");
}

#[test]
fn the_same_fault_in_another_tool_is_new() {
    let project = accepting(&[faulty_call("a")]);
    project.write("run.txt", transcript(2, &[vec![faulty_call("a"); 30], vec![faulty_call("b")]].concat()));
    let run = project.lint(KNOWN);
    run.finds(1, &[MISSING]);
    assert_eq!(run.each("/findings/0/occurrences", "target"), ["b"]);
}

#[test]
fn a_new_fault_cannot_hide_at_the_end_of_a_long_listing() {
    let names = |count| Vec::from_iter((0..count).map(|number| format!("tool_{number}")));
    let project = accepting(&[faulty_listing(&names(50))]);
    project.write("run.txt", transcript(2, &[faulty_listing(&names(51))]));
    assert_eq!(project.lint(KNOWN).each("/findings/0/occurrences", "pointer"), ["/result/tools/50"]);
}

#[test]
fn ids_and_ports_in_a_resource_do_not_matter() {
    let reading = |uri: &str| {
        let calls = [("resources/read", json!({"uri": uri}), json!({"contents": [{"text": "x"}]}))];
        transcript(2, &calls).replace(r#"{"tools":{}}"#, r#"{"resources":{}}"#)
    };
    let project = Project::of(reading("http://localhost:4011/jobs/abc"));
    project.lint("").finds(1, &[MISSING]);
    project.lint(&format!("{KNOWN} --update-baseline"));
    project.write("run.txt", reading("http://localhost:5822/jobs/xyz"));
    project.lint(KNOWN).finds(0, &[]);
}

#[test]
fn only_an_entry_that_was_put_to_the_test_goes_stale() {
    let project = accepting(&[faulty_call("mended"), faulty_call("uncalled")]);
    project.write("run.txt", transcript(2, &[call("mended", json!({"content": []}))]));
    let run = project.lint(KNOWN);
    run.finds(0, &[]);
    assert_eq!(
        [run.each("/baseline/stale", "target"), run.each("/baseline/untested", "target")],
        [["mended"], ["uncalled"]]
    );
    assert!(project.run(&format!("lint run.txt {KNOWN}")).stdout.contains("no longer occurs: required-member-missing"));
    assert!(project.lint(&format!("{KNOWN} --ignore shape")).each("/baseline/stale", "target").is_empty());

    assert!(project.lint(&format!("{KNOWN} --update-baseline")).stderr.contains("0 added, 1 removed, 1 in all"));
    assert!(project.read("known.json").contains("uncalled") && !project.read("known.json").contains("mended"));
}

#[test]
fn an_entry_met_in_any_file_is_not_stale() {
    let project = accepting(&[faulty_call("a")]);
    project.write("clean.txt", transcript(2, &[call("a", json!({"content": []}))]));
    assert!(project.lint(&format!("clean.txt {KNOWN}")).each("/baseline/stale", "rule").is_empty());
}

#[test]
fn a_baseline_that_cannot_be_used_stops_the_run_and_is_not_overwritten() {
    let project = Project::of(transcript(2, &[]));
    project.lint(KNOWN).refuses("known.json does not exist; --update-baseline creates");
    project.lint("--update-baseline").refuses("needs a file");
    for (content, complaint) in [
        (r#"{"version": 2, "entries": 0}"#, "upgrade mcplint"),
        (r#"{"name": "my-package"}"#, "is not a baseline"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
    ] {
        project.write("known.json", content);
        project.lint(&format!("{KNOWN} --update-baseline")).refuses(complaint);
        assert_eq!(project.read("known.json"), content);
    }
}

#[cfg(unix)]
#[test]
fn a_fault_of_the_transport_stays_known_on_another_port_and_method() {
    use crate::support::mcp::{self, CALL_HEADERS, JSON};
    use crate::support::proxy::{OK, Rig};
    use crate::support::wire::sized;

    let project = Project::new();
    let known = project.0.path().join("known.json");
    let exit = |tool: &str, flags: &[&str]| {
        let mut rig = Rig::new(flags);
        let headers = CALL_HEADERS.replace(", text/event-stream", "").replace("search", tool);
        let request = sized(&rig.line("POST /mcp"), &headers, mcp::call(1).replace("search", tool));
        rig.exchange(request, sized(OK, JSON, mcp::result(1)));
        rig.proxy.stop()
    };
    assert_eq!(exit("search", &[]), 1);
    assert_eq!(exit("search", &["--baseline", known.to_str().unwrap(), "--update-baseline"]), 0);
    assert_eq!(exit("fetch", &["--baseline", known.to_str().unwrap()]), 0);
}
