//! A crash of our own costs one message, and is said to be ours. Only debug builds have failpoints.

use super::*;
use crate::support::proxy::{Proxy, Rig};
use crate::support::wire::Server;

const OUR_BUG: &str = "a bug in mcplint and not in your software";

#[test]
fn a_rule_that_crashes_is_our_bug_and_the_other_rules_go_on() {
    let (code, report) = lint_after_opening(&traffic::calls(&[2, 2]), &[("MCPLINT_FAILPOINT", "rule:3")]);
    assert_eq!((code, findings(&report)), (1, vec![format!("server {}", traffic::RULE)]));
    assert_eq!(report["summary"]["unchecked"], 1);
    assert_noted(&report, &format!("a rule crashed, which is {OUR_BUG} (failpoint rule)"));
}

#[test]
fn the_proxy_outlives_a_crash_at_any_record_and_blames_nobody() {
    for failpoint in ["engine", "recorder"].into_iter().flat_map(|place| (2..=7).map(move |n| format!("{place}:{n}"))) {
        let server = Server::new();
        let mut rig = Rig::of(Proxy::launch_with(&server.url(), &[], &[("MCPLINT_FAILPOINT", &failpoint)]), server);
        rig.call("/mcp", "");
        rig.call("/mcp", "");
        rig.proxy.said("mcplint has a bug");
        rig.call("/mcp", "");
        assert_eq!(rig.proxy.stop(), 2, "{failpoint}: {}", rig.proxy.stderr());
        let report = rig.proxy.report();
        assert!(findings(&report).is_empty() && report["summary"]["messages"].as_u64() >= Some(4), "{report}");
        assert_noted(&report, OUR_BUG);
    }
}

#[test]
fn wrap_goes_on_recording_after_a_crash() {
    let mut echo = Echo::start(&[("MCPLINT_FAILPOINT", "recorder:1")]);
    (0..3).for_each(|_| echo.assert_relays(NOTIFICATION));
    let (said, report) = echo.end();
    assert!(said.contains("mcplint has a bug"), "{said}");
    assert_eq!((&report["summary"]["messages"], &report["summary"]["unchecked"]), (&5.into(), &1.into()));
}
