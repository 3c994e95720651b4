//! The system runs out of something, or takes the capture away.

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::*;
use crate::support::eventually;
use crate::support::mcp::{self, JSON};
use crate::support::proxy::{OK, Rig};
use crate::support::wire::{Wire, chunk, sized};

/// Returns the limit that the process had.
fn limit(process: u32, resource: Resource, current: Option<u64>) -> Option<u64> {
    let maximum = rustix::process::getrlimit(resource).maximum;
    prlimit(Pid::from_raw(process as i32), resource, Rlimit { current, maximum }).unwrap().current
}

#[test]
fn without_file_descriptors_open_streams_flow_and_new_clients_wait() {
    let mut rig = Rig::new(&[]);
    // Connections are accepted in order, so the rig's own is accepted by now too.
    let (mut client, server) = rig.open_stream("");
    let usual = limit(rig.proxy.pid(), Resource::Nofile, Some(3));

    let (request, _) = rig.next_call("/mcp", "");
    rig.client.send(request);
    let refusal = rig.client.message();
    assert!(refusal.status() == 502 && refusal.text().contains("ulimit -n"), "{}", refusal.text());
    let (mut waiting, (request, id)) = (Wire::dial(rig.address), rig.next_call("/mcp", ""));
    waiting.send(request);
    assert!(rig.proxy.said("cannot accept a connection").contains("ulimit -n"));
    server.send(chunk(":\n"));
    client.expect(":\n");

    limit(rig.proxy.pid(), Resource::Nofile, usual);
    rig.server.answer(sized(OK, JSON, mcp::result(id)));
    assert_eq!(waiting.message().text(), mcp::result(id));
    assert_eq!(rig.proxy.stop(), 0);
}

#[test]
fn a_disk_that_fills_mid_line_costs_the_proxy_only_the_rest_of_its_capture() {
    let mut rig = Rig::new(&[]);
    (0..10).for_each(|_| drop(rig.call("/mcp", "")));
    rig.proxy.recorded("end", 10, &[]);
    limit(rig.proxy.pid(), Resource::Fsize, Some(rig.proxy.capture().metadata().unwrap().len() + 20));
    rig.call("/mcp", "");
    rig.proxy.said("no longer saved");
    rig.call("/mcp", "");
    limit(rig.proxy.pid(), Resource::Fsize, rustix::process::getrlimit(Resource::Fsize).current);
    assert_eq!((rig.proxy.stop(), &rig.proxy.report()["summary"]["messages"]), (2, &24.into()));
    let (_, later) = rig.proxy.lint();
    // The last answer may have made way for the gap.
    assert!(matches!(later["summary"]["messages"].as_u64(), Some(19 | 20)), "{later}");
    assert_noted(&later, "is cut short");
}

#[test]
fn a_disk_that_fills_does_not_stop_wrap() {
    let mut echo = Echo::start(&[]);
    echo.assert_relays(NOTIFICATION);
    limit(echo.wrap.id(), Resource::Fsize, Some(20_000));
    echo.assert_relays(&"x".repeat(30_000));
    eventually("the limit", || (echo.capture.path().metadata().unwrap().len() == 20_000).then_some(()));
    echo.assert_relays(NOTIFICATION);
    let (said, report) = echo.end();
    assert!(said.contains("no longer saved"), "{said}");
    assert_noted(&report, "is cut short");
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let capture = traffic::capture(folder.path(), &[1, 2]);
    for command in ["lint", "lint --output /dev/full", "export", "migrate", "watch --headless"] {
        let full = std::fs::File::create("/dev/full").unwrap();
        let output = mcplint().args(command.split(' ')).arg(&capture).stdout(full).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains("No space left"), "{command}: {said}");
    }
}

#[test]
fn the_proxy_judges_everything_although_its_capture_is_emptied_and_deleted() {
    let mut rig = Rig::new(&[]);
    rig.call("/mcp", "");
    rig.proxy.recorded("end", 1, &[]);
    std::fs::write(rig.proxy.capture(), "").unwrap();
    rig.call("/mcp", "");
    std::fs::remove_file(rig.proxy.capture()).unwrap();
    rig.call("/mcp", "");
    assert_eq!((rig.proxy.stop(), &rig.proxy.report()["summary"]["messages"]), (0, &6.into()));
    assert!(rig.proxy.stderr().contains("has been deleted"));
}

#[test]
fn watch_ends_with_its_report_when_the_recorder_is_killed() {
    let mut rig = Rig::new(&[]);
    rig.call("/mcp", "");
    rig.proxy.recorded("end", 1, &[]);
    let mut watch = mcplint();
    watch.args(["watch", "--format", "json"]).arg(rig.proxy.capture());
    let watch = watch.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    rig.call("/mcp", "");
    rig.proxy.recorded("end", 2, &[]);
    rig.proxy.kill();
    let output = watch.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["summary"]["messages"]), (Some(0), &4.into()));
}
