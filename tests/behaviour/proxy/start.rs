//! `--start`. The command only stands for a server, while the test listens in its place.

use std::fs;

use crate::support::eventually;
use crate::support::proxy::{Proxy, Rig};
use crate::support::wire::{ClosedPort, Server};

/// Gives up if the test's folder is gone.
const AWAIT_CUE: &str = "echo > began; while [ -e stdout ] && [ ! -s cue ]; do sleep 0.02; done";

fn started(command: &str) -> Rig {
    let port = ClosedPort::new();
    let proxy = Proxy::launch(&port.url(), &["--wait", "600", "--start", command]);
    eventually("the server to begin", || proxy.path("began").exists().then_some(()));
    let mut rig = Rig::of(proxy, port.open());
    rig.call("/mcp", "");
    rig
}

#[test]
fn the_servers_output_is_recorded_and_the_server_is_ended_afterwards() {
    let inner = format!("trap \"echo > ended; exit\" TERM; echo out $DB_PASSWORD; echo err >&2; {AWAIT_CUE}");
    let mut rig = started(&format!("DB_PASSWORD=hunter2hunter2 sh -c '{inner}' & wait"));
    let mut lines = rig.proxy.recorded("frame", 4, &["kind", "text"]);
    lines.retain(|line| line.starts_with("stderr"));
    assert!(lines[0].starts_with("stderr out redacted-") && lines[1] == "stderr err", "{lines:?}");
    assert_eq!(rig.proxy.stop(), 0);
    assert!(rig.proxy.path("ended").exists());
    let outcomes = rig.proxy.report()["outcomes"].clone();
    assert!(outcomes.as_array().unwrap().len() == 1 && outcomes[0]["status"] == "worked", "{outcomes}");
}

#[test]
fn a_crash_at_start_up_is_a_failure_and_the_client_is_not_run() {
    let command = "echo 'KeyError: NOTES_KEY' >&2; echo key $API_KEY; exit 3";
    let (port, key) = (ClosedPort::new(), ("API_KEY", "k3y-9f8e7d6c5b4a"));
    let mut proxy = Proxy::launch_with(&port.url(), &["--start", command, "--", "touch", "ran"], &[key]);
    assert_eq!(proxy.wait(), 1);
    for report in [proxy.report(), proxy.lint().1] {
        assert_eq!(report["outcomes"][0]["cause"], "the server exited with code 3 at start-up: KeyError: NOTES_KEY");
    }
    let said = proxy.stderr();
    assert!(said.contains("| key redacted-") && !said.contains(key.1) && !proxy.path("ran").exists(), "{said}");
}

#[test]
fn a_later_crash_fails_the_run_too() {
    let mut rig = started(&format!("{AWAIT_CUE}; echo 'Error: disk full' >&2; exit 1"));
    fs::write(rig.proxy.path("cue"), "now").unwrap();
    rig.proxy.recorded("end", 2, &[]);
    assert_eq!(rig.proxy.stop(), 1);
    assert!(rig.proxy.report()["outcomes"][0]["cause"].as_str().unwrap().ends_with("Error: disk full"));
}

#[test]
fn a_port_that_is_taken_or_never_opens_is_named() {
    let server = Server::new();
    let mut proxy = Proxy::launch(&server.url(), &["--start", "touch ran"]);
    assert_eq!(proxy.wait(), 2);
    assert!(proxy.stderr().contains("already listens") && !proxy.path("ran").exists());

    let port = ClosedPort::new();
    let mut proxy = Proxy::launch(&port.url(), &["--wait", "0", "--start", AWAIT_CUE]);
    assert_eq!(proxy.wait(), 2);
    assert!(proxy.stderr().contains("does not listen at"), "{}", proxy.stderr());
}
