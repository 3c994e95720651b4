//! `-- COMMAND`. The command only waits for its cue, while the test makes the traffic.

use std::fs;

use crate::support::mcp::JSON;
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{ClosedPort, Server, sized};

/// Gives up if the test's folder is gone.
const AWAIT_CUE: &str = "while [ -e stdout ] && [ ! -s cue ]; do sleep 0.02; done; exit $(cat cue)";

fn end_command(rig: &mut Rig, code: i32) -> i32 {
    fs::write(rig.proxy.path("cue"), code.to_string()).unwrap();
    rig.proxy.wait()
}

#[test]
fn the_command_runs_once_the_server_is_up_and_is_told_the_url() {
    let port = ClosedPort::new();
    let script = format!("echo told $MCP_URL $0 $1; {AWAIT_CUE}");
    let proxy = Proxy::launch(&port.url(), &["--wait", "600", "--", "sh", "-c", &script, "{url}", "--url={url}"]);
    proxy.said("Waiting");
    assert!(!proxy.stderr().contains("told"));

    let mut rig = Rig::of(proxy, port.open());
    let url = format!("http://{}/mcp", rig.address);
    assert_eq!(rig.proxy.said("told "), format!("{url} {url} --url={url}"));
    rig.call("/mcp", "");
    assert_eq!(end_command(&mut rig, 0), 0);
    assert_eq!(rig.proxy.report()["summary"]["exchanges"], 1);
}

#[test]
fn the_exit_code_puts_silence_before_findings_before_the_commands_failure() {
    let valid = crate::support::mcp::result(1);
    for (answer, code, expected) in
        [(Some(&*valid), 7, 3), (Some("{"), 7, 1), (Some("{"), 0, 1), (None, 0, 2), (None, 7, 2)]
    {
        let mut rig = Rig::new(&["--", "sh", "-c", AWAIT_CUE]);
        if let Some(answer) = answer {
            let (request, _) = rig.next_call("/mcp", "");
            rig.exchange(request, sized(OK, JSON, answer));
        }
        assert_eq!(end_command(&mut rig, code), expected, "{answer:?} {code}");
        assert_eq!(rig.proxy.stderr().contains("the command failed"), code != 0);
    }
}

#[test]
fn a_command_that_cannot_start_is_named() {
    let server = Server::new();
    let mut proxy = Proxy::launch(&server.url(), &["--", "./no such program"]);
    assert_eq!(proxy.wait(), 2);
    assert!(proxy.stderr().contains("cannot start `./no such program`"));
}

#[test]
fn a_signal_reaches_the_commands_children_and_ends_with_the_report() {
    let inner = "trap 'echo inner ended; exit' TERM; echo inner began; while [ -e stdout ]; do sleep 0.02; done";
    let mut rig = Rig::new(&["--", "sh", "-c", "sh -c \"$0\" & wait", inner]);
    rig.proxy.said("inner began");
    rig.call("/mcp", "");
    assert_eq!(rig.proxy.stop(), 3);
    rig.proxy.said("inner ended");
    assert_eq!(rig.proxy.report()["summary"]["exchanges"], 1);
}

#[test]
fn a_command_that_ignores_the_signal_is_killed() {
    let mut rig = Rig::new(&["--", "sh", "-c", &format!("trap '' TERM; echo began; {AWAIT_CUE}")]);
    rig.proxy.said("began");
    rig.call("/mcp", "");
    assert_eq!(rig.proxy.stop(), 3);
    assert!(rig.proxy.stderr().contains("SIGKILL"));
}

#[test]
fn a_client_that_ignores_the_forward_proxy_gets_a_hint() {
    let server = Server::new();
    let mut proxy = Proxy::launch(&server.url(), &["--forward", "--", "true"]);
    assert_eq!(proxy.wait(), 2);
    assert!(proxy.stderr().contains("Node 20 does not"), "{}", proxy.stderr());
}
