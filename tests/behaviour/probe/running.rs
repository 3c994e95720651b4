//! What holds for every suite: detection, safety, limits and the report.

use std::fs;
use std::process::{Output, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};

use super::fixture::{Era, Then, random_id};
use super::{Fault, Served, Setup, Table, Transport, each, report_of};
use crate::support::wire::ClosedPort;
use crate::support::{eventually, isolated};

const TOKEN: &str = "s3cr3t-t0ken-of-the-user";

/// Servers for these tests, which no suite is checked against.
pub const TABLE: Table = Table {
    suite: "running",
    tools: || {
        let tool =
            |name: &str, hints: Value| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints});
        vec![
            tool("unmarked", json!({})),
            tool("only-read-only", json!({"readOnlyHint": true})),
            tool("fetch", json!({"readOnlyHint": true, "openWorldHint": true})),
        ]
    },
    sound: |_| {},
    faults: &[
        Fault::new("restless", "", |turn| {
            if turn.method() == "tools/call" && turn.result().is_some() {
                turn.result().unwrap()["content"] = json!(7);
                for _ in 0..random_id().matches('a').count() + 1 {
                    turn.notify("notifications/message", json!({"level": "loud", "data": random_id()}));
                }
            } else if turn.method() == "prompts/list" && turn.http.is_none() {
                turn.text = Some(format!("pid {} is at {}", std::process::id(), jiff::Timestamp::now()));
            }
        }),
        Fault::new("guarded", "", |turn| {
            if turn.header("X-Pass") != Some(TOKEN) {
                turn.refuse(401);
            } else if turn.method() == "prompts/get" {
                turn.fail(-32603, &format!("Failed for {TOKEN}"));
            }
        }),
        Fault::new("stuck", "", |turn| {
            if turn.calls("echo").is_some() {
                turn.then = Then::Ignore;
            }
        })
        .era(Era::Handshake),
        Fault::new("deaf-to-discovery", "", |turn| {
            if turn.method() == "server/discover" {
                turn.then = Then::Ignore;
            }
        })
        .era(Era::Handshake),
    ],
};

fn serve(name: &str, transport: Transport) -> Served {
    Setup::with(&TABLE, name, "").serve(transport)
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// All that a run left in its folder.
fn saved(served: &Served) -> String {
    let files = fs::read_dir(served.home.path().join("out")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

/// Runs `script` in a shell before the fixture.
fn after(script: &str, mut served: Served) -> Served {
    served.words[3] = format!("{script}\n{}", served.words[3]);
    served
}

fn eras(served: &Served) -> Vec<String> {
    let cases = &served.report(&["--dry-run", "--case", "conformance/opening"])["probe"]["cases"];
    each(cases, "revision").iter().zip(each(cases, "transport")).map(|(era, over)| format!("{era} {over}")).collect()
}

#[test]
fn it_finds_each_era_and_transport() {
    let sound = |era, transport| eras(&Setup::sound(&TABLE, era).serve(transport));
    assert_eq!(sound(Era::Both, Transport::Stdio), ["2026-07-28 stdio", "2025-11-25 stdio"]);
    assert_eq!(sound(Era::Both, Transport::Http), ["2026-07-28 http", "2025-11-25 http"]);
    assert_eq!(sound(Era::Stateless, Transport::Stdio), ["2026-07-28 stdio"]);
    assert_eq!(sound(Era::Handshake, Transport::Http), ["2025-11-25 http"]);
    assert_eq!(sound(Era::Handshake, Transport::Sse), ["2025-11-25 sse"]);
    assert_eq!(eras(&serve("deaf-to-discovery", Transport::Stdio)), ["2025-11-25 stdio"]);
}

#[test]
fn a_server_that_holds_a_lock_is_run_one_process_at_a_time() {
    let lock = r#"ln -s $$ lock 2>/dev/null || { kill -0 "$(readlink lock)" && exit 9; ln -sf $$ lock; }"#;
    let served = after(lock, Setup::sound(&TABLE, Era::Both).serve(Transport::Stdio));
    let report = served.report(&["--case", "*/unsupported-version-*", "--case", "*/ping"]);
    assert_eq!(each(&report["probe"]["cases"], "status"), ["passed"; 3]);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn only_tools_that_are_marked_safe_are_called() {
    let called = |args: &[&str]| {
        let served = Setup::sound(&TABLE, Era::Stateless).serve(Transport::Http);
        let report = served.report(&[&["--save", "out"], args].concat());
        let (traffic, names) = (saved(&served), ["echo", "erase", "unmarked", "only-read-only", "fetch"]);
        let called = names.into_iter().filter(|name| traffic.contains(&format!(r#"\"name\":\"{name}\",\"arguments"#)));
        (Vec::from_iter(called), report)
    };
    let (by_default, report) = called(&[]);
    assert_eq!(by_default, ["echo"]);
    assert_eq!(each(&report["probe"]["skippedTools"], "name"), ["erase", "fetch", "only-read-only", "unmarked"]);
    let calls = |args: &[&str]| called(&[&["--case", "conformance/tool-call"], args].concat()).0;
    assert_eq!(calls(&["--allow-tool", "fe*", "--skip-tool", "echo"]), ["fetch"]);
    assert_eq!(calls(&["--allow-destructive"]), ["echo", "erase", "unmarked", "only-read-only"]);
}

#[test]
fn a_dry_run_lists_the_plan_and_calls_nothing() {
    let output = serve("stuck", Transport::Stdio).run(&["probe", "--dry-run", "--timeout", "1000"]);
    let plan = String::from_utf8(output.stdout).unwrap();
    for line in
        ["MCP 2025-11-25 over stdio", "  run  conformance/tool-call:echo", "Will not call erase: not marked read-only"]
    {
        assert!(plan.lines().any(|listed| listed == line), "{plan}");
    }
    assert_eq!(output.status.code(), Some(0));
}

#[test]
fn the_same_seed_gives_the_same_report_and_one_bug_one_finding() {
    for transport in [Transport::Stdio, Transport::Http] {
        let args = ["probe", "--format", "json", "--seed", "7", "--case", "conformance/tool-call"];
        let [first, second] = [(); 2].map(|()| serve("restless", transport).run(&args));
        assert_eq!(String::from_utf8_lossy(&first.stdout), String::from_utf8_lossy(&second.stdout));
        assert_eq!(first.status.code(), Some(1));
        let report = report_of(&first);
        let findings = report["findings"].as_array().unwrap();
        let mistyped = Vec::from_iter(findings.iter().filter(|finding| finding["rule"] == "member-wrong-type"));
        assert_eq!(mistyped.len(), 1, "{mistyped:?}");
        let cases = each(&mistyped[0]["occurrences"], "case");
        assert!(cases.contains(&"conformance/tool-call:echo") && cases.contains(&"conformance/tool-call:add"));
        assert_eq!(each(&report["findings"], "side"), vec!["server"; findings.len()]);
    }
}

#[test]
fn a_crash_is_one_finding() {
    for transport in [Transport::Http, Transport::Sse, Transport::Stdio] {
        let served = Setup::with(&super::robustness::TABLE, "broken-json", "server-crashed").serve(transport);
        let report = served.report(&["--case", "robustness/broken-json", "--ignore", "sse-transport-deprecated"]);
        assert_eq!(each(&report["findings"], "rule"), ["server-crashed"], "on {transport:?}");
    }
}

#[test]
fn lint_finds_in_the_captures_what_the_run_found() {
    let served = serve("restless", Transport::Stdio);
    let rules = |report: Value| {
        std::collections::BTreeSet::from_iter(each(&report["findings"], "rule").into_iter().map(str::to_owned))
    };
    let probed = rules(served.report(&["--case", "conformance/tool-call", "--save", "out"]));
    let linted = isolated(served.home.path()).args(["lint", "out", "--format", "json"]).output().unwrap();
    assert!(probed.contains("stray-output"));
    assert_eq!(rules(report_of(&linted)), probed);
}

#[test]
fn credentials_are_sent_and_never_saved() {
    let served = serve("guarded", Transport::Http);
    let refused = served.run(&["probe"]);
    assert!(stderr(&refused).contains("HTTP 401; give credentials with --header"), "{}", stderr(&refused));
    assert_eq!(refused.status.code(), Some(2));

    let header = format!("X-Pass: {TOKEN}");
    let report = served.report(&["--header", &header, "--case", "conformance/unknown-prompt", "--save", "out"]);
    assert!(each(&report["findings"], "rule").contains(&"unknown-prompt-not-refused"), "{report}");
    assert!(!(saved(&served) + &report.to_string()).contains(TOKEN));
}

#[test]
fn a_server_gets_a_minimal_environment() {
    let served = after("env >seen", Setup::sound(&TABLE, Era::Stateless).serve(Transport::Stdio));
    let mut probe = served.command(&["probe", "--dry-run", "--env", "GIVEN=a=b", "--env", "PASSED"]);
    assert!(probe.env("PASSED", "on").env("PRIVATE", "ours").output().unwrap().status.success());
    let seen = fs::read_to_string(served.home.path().join("seen")).unwrap();
    assert!(seen.contains("GIVEN=a=b\n") && seen.contains("PASSED=on\n") && seen.contains("PATH="), "{seen}");
    assert!(!seen.contains("PRIVATE") && !seen.contains("MCPLINT"), "{seen}");
}

#[test]
fn a_server_that_cannot_be_probed_is_reported_with_the_cause() {
    let (home, port) = (tempfile::tempdir().unwrap(), ClosedPort::new());
    let quits = ["--", "sh", "-c", "echo 'no database' >&2; exit 3"];
    for (args, expected) in [
        (&quits[..], "exited with code 3 at start-up: `no database`"),
        (&["--", "./absent"], "cannot start `./absent`"),
        (&[&port.url()], "nothing is listening at"),
        (&["server.js"], "a command goes after --"),
        (&[], "name the server"),
    ] {
        let output = isolated(home.path()).env("PATH", "/usr/bin:/bin").arg("probe").args(args).output().unwrap();
        assert!(stderr(&output).contains(expected), "{}", stderr(&output));
        assert_eq!(output.status.code(), Some(2));
    }
}

#[test]
fn a_case_cut_by_the_total_timeout_is_no_timeout_of_the_server() {
    let args = ["--case", "conformance/tool-call", "--timeout", "1000", "--total-timeout"];
    // On a busy machine the time may be up before the server has started.
    let output = ["0.5", "2", "8", "32"].into_iter().find_map(|seconds| {
        Some(serve("stuck", Transport::Http).run(&[&["probe", "--format", "json"], &args[..], &[seconds]].concat()))
            .filter(|output| report_of(output)["probe"].is_object())
    });
    let output = output.unwrap();
    let report = report_of(&output);
    assert!(
        output.status.code() == Some(2) && stderr(&output).contains("6 of the cases ran out of time"),
        "{output:?}"
    );
    assert!(report["scores"][0]["grade"].is_null());
    assert_eq!(each(&report["probe"]["cases"], "status"), ["out of time"; 6]);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn nothing_that_the_server_started_outlives_the_run() {
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let script = "(trap '' TERM; exec sleep 1000) </dev/null >/dev/null 2>&1 & echo $! >>children";
        let served = after(script, serve("stuck", Transport::Stdio));
        let case = if signal.is_some() { "conformance/tool-call" } else { "conformance/ping" };
        let mut command = served.command(&["probe", "--case", case, "--timeout", "1000"]);
        let probe = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let children = eventually("both processes", || {
            fs::read_to_string(served.home.path().join("children")).ok().filter(|ids| ids.lines().count() > 1)
        });
        signal.into_iter().for_each(|signal| kill_process(Pid::from_child(&probe), signal).unwrap());
        let output = probe.wait_with_output().unwrap();
        let expected = [(None, Some(0)), (Some(Signal::INT), Some(2)), (Some(Signal::KILL), None)];
        assert!(expected.contains(&(signal, output.status.code())), "{output:?}");
        for id in children.lines() {
            let is_zombie = || fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z "));
            let child = Pid::from_raw(id.parse().unwrap()).unwrap();
            eventually("the child's end", || (test_kill_process(child).is_err() || is_zombie()).then_some(()));
        }
    }
}

#[test]
fn a_server_that_cannot_be_launched_again_does_not_pass() {
    let home = tempfile::tempdir().unwrap();
    // Of the first two launches one exits, so the probe tries each era by itself, and then launches once more.
    let script = "n=1; until mkdir launch-$n 2>/dev/null; do n=$((n + 1)); done
        case $n in 1 | 3 | 4) exec \"$0\" exam --serve tools_call@2026-07-28 --stdio 2>/dev/null ;; esac; exit 1";
    let mut probe = crate::support::isolated(home.path());
    probe.env("PATH", std::env::var_os("PATH").unwrap()).args(["probe", "--case", "robustness/unknown-method"]);
    let output = probe.args(["--", "sh", "-c", script, env!("CARGO_BIN_EXE_mcplint")]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && said.contains("could not be reached again"), "{output:?}");
}
