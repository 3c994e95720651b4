//! `mcplint run`.

use super::*;

const GOOD: &str = "sh client mcplint wrap -- sh good";
const BROKEN: &str = "sh client mcplint wrap -- sh broken";
const RUN: &str = "exec mcplint run --format json -- sh tests";

fn run(project: &Project, tests: &str) -> Verdict {
    project.write("tests", tests);
    project.judge(RUN)
}

#[test]
fn the_exit_code_is_that_of_proxy_with_a_command() {
    let project = Project::new();
    run(&project, &format!("echo noise; {GOOD} & {GOOD}; wait")).assert(0, 4);
    run(&project, &format!("{BROKEN}; {GOOD}")).assert(1, 5);
    run(&project, &format!("{BROKEN}; exit 9")).assert(1, 3);
    run(&project, &format!("{GOOD}; exit 9")).assert(3, 2);
    for silent in ["true", "exit 9"] {
        let verdict = run(&project, silent);
        verdict.assert(2, 0);
        verdict.assert_says("mcplint wrap -- SERVER");
    }
    assert_eq!(project.run("mcplint run -- no-such-command").status.code(), Some(2));
    assert_eq!((project.names(".mcplint/runs").len(), project.names(".mcplint/captures").len()), (4, 0));
}

#[test]
fn it_takes_the_usual_flags() {
    let project = Project::new();
    let output = project.run(&format!("mcplint run --side client -o report.json --report r.sarif -- {BROKEN}"));
    assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
    assert!(project.read("report.json").contains("summary") && project.read("r.sarif").contains("sarif"));
}

#[test]
fn other_launches_and_other_runs_are_not_its_business() {
    let project = Project::new();
    project.write("tests", &format!("{GOOD}; echo \"$PATH\" > waiting; read _"));
    let mut waiting = project.shell(RUN).spawn().unwrap();
    project.wait_for("waiting", "/runs/");
    project.run(BROKEN);
    project.judge(&format!("mcplint run --format json -- {BROKEN}")).assert(1, 3);
    writeln!(waiting.stdin.as_mut().unwrap()).unwrap();
    Verdict::of(waiting.wait_with_output().unwrap()).assert(0, 2);

    // A daemon may keep the PATH of a run that has ended.
    project.run(&format!("PATH=$(cat waiting); {GOOD}"));
    assert_eq!(project.names(".mcplint/captures").len(), 2);
}

#[test]
fn a_run_within_a_run_hides_nothing() {
    let project = Project::new();
    run(&project, &format!("{GOOD}; mcplint run -o inner.json -- {BROKEN}; true")).assert(1, 5);
    assert_eq!(serde_json::from_str::<Value>(&project.read("inner.json")).unwrap()["summary"]["messages"], 3);
}

#[test]
fn a_launch_with_a_capture_of_its_own_is_judged_without_the_rest_of_that_file() {
    let project = Project::new();
    let launch =
        |flags: &str, server: &str| format!("sh client mcplint wrap --capture own.jsonl {flags} -- sh {server}");
    project.run(&launch("", "broken"));
    run(&project, &launch("", "good")).assert(0, 2);
    project.lint("own.jsonl").assert(1, 5);
    run(&project, &[launch("--overwrite", "broken"), launch("--overwrite", "good")].join(";")).assert(1, 5);
    project.lint("own.jsonl").assert(0, 2);
}

#[cfg(target_os = "linux")]
#[test]
fn a_launch_is_found_without_any_variable_or_living_parent() {
    let project = Project::new();
    let bare =
        format!("env -i HOME=elsewhere PATH=/usr/bin:/bin '{}' wrap -- sh broken", env!("CARGO_BIN_EXE_mcplint"));
    run(&project, &format!("sh client {bare}")).assert(1, 3);
    project.write("orphan", &format!("until [ -e orphaned ]; do sleep 0.01; done; sh client {bare}; : > over"));
    run(&project, "(sh orphan &); : > orphaned; until [ -e over ]; do sleep 0.01; done").assert(1, 3);
}

#[cfg(target_os = "linux")]
#[test]
fn an_orphan_that_ends_does_not_stay_a_zombie() {
    let tests = "(sleep 0.05 & echo $! > id); while kill -0 $(cat id); do sleep 0.01; done";
    run(&Project::new(), &format!("{tests}; {GOOD}")).assert(0, 2);
}

#[test]
fn a_launch_that_outlives_the_command_is_judged_to_its_end() {
    let project = Project::new();
    project.write("slow", "(. ./good); : > closing; while kill -0 $(cat id); do sleep 0.01; done; echo goodbye");
    let tests = "echo $$ > id; sh client mcplint wrap -- sh slow & until [ -e closing ]; do sleep 0.01; done";
    assert_eq!(run(&project, tests).alarms(), [("stray-output", 1)]);
}

#[test]
fn a_launch_that_still_has_a_client_leaves_the_run_incomplete() {
    let project = Project::new();
    let client = format!("{{ echo '{}'; until [ -e over ]; do sleep 0.05; done; }}", mcp::call(1));
    let tests = format!("({client} | mcplint wrap -- sh good) >answer 2>&1 & until [ -s answer ]; do sleep 0.01; done");
    let verdict = run(&project, &tests);
    project.write("over", "");
    verdict.assert_incomplete("still had a client");
    let folder = format!(".mcplint/runs/{}", project.names(".mcplint/runs")[0]);
    project.wait_for(&format!("{folder}/{}", project.names(&folder).pop().unwrap()), "exited");
}

#[test]
fn a_launch_that_could_not_record_does_not_pass() {
    let project = Project::new();
    for (launch, cause) in [
        ("sh client mcplint wrap --config missing.toml -- sh broken", "missing.toml"),
        ("sh client mcplint wrap --capture no/such/folder -- sh good", "no/such/folder"),
        (&format!("(ulimit -f 0; {BROKEN})"), "no room"),
    ] {
        run(&project, &format!("{GOOD}; {launch}")).assert_incomplete(cause);
    }
    let verdict = run(&project, &format!("{BROKEN}; rm -r .mcplint/runs; {GOOD}"));
    verdict.assert(2, 0);
    verdict.assert_says("was removed");
}

#[test]
fn no_report_replaces_a_file_that_the_command_names() {
    let project = Project::new();
    let source = project.read("good");
    for command in ["run", "probe", "exam", "replay case.json", "proxy --upstream http://127.0.0.1:1/ --wait 0"] {
        for rest in ["-o good -- sh good", "--badge ./good -- true --script=good"] {
            let verdict = project.judge(&format!("mcplint {command} {rest}"));
            verdict.assert_says("both an input of this run and its output");
            assert_eq!((verdict.code, &project.read("good")), (2, &source));
        }
    }
}
