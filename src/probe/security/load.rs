//! More input than a server should take, within fixed bounds.

use super::{Target, filled, is_local};
use crate::probe::fuzz::{Caller, Role, our_name};
use crate::probe::{Outcome, Plan, Probe, Server, Stop, Tool};
use crate::protocol::markers::subject;

const LONG_TEXT: &str = "{a-megabyte}";
const LONG_TEXT_BYTES: usize = 1_000_000;
const TOOLS_GIVEN_LONG_TEXT: usize = 3;
/// Above the limits that web frameworks and gateways commonly have, and below the size of a frame that we can record.
const PADDED_MEGABYTES: usize = 12;
/// Above the common limits of 60 and 100 a minute.
const BURST_CALLS: usize = 120;
const BURST_CANDIDATES: usize = 5;

pub fn plan(targets: &[Target], server: &Server, plan: &mut Plan) {
    let takers = targets
        .iter()
        .filter_map(|target| Some((target.tool, target.marked(&[Role::Other], LONG_TEXT).into_iter().next()?)));
    for (tool, input) in takers.take(TOOLS_GIVEN_LONG_TEXT) {
        let caller = Caller::of(tool);
        plan.case_with("oversized-argument", vec![input], move |probe, arguments| {
            // A case file could ask for any number of them.
            if arguments.to_string().matches(LONG_TEXT).count() != 1 {
                return Err(Stop::skipped("the case's input has no single place for the long text"));
            }
            caller.call(probe, filled(arguments, LONG_TEXT, &our_name(LONG_TEXT_BYTES))).map(drop)
        })
        .calls_tool(&tool.name, 1);
    }
    if !server.is_http() {
        return;
    }
    plan.case("oversized-body", |probe| {
        let request = probe.harmless();
        let padded = " ".repeat(PADDED_MEGABYTES * 1_000_000) + &request.json.to_string();
        probe.send(request.raw(padded).provoking(subject::PADDED, Some(PADDED_MEGABYTES.to_string()))).map(drop)
    });
    plan.case("burst", burst)
        .calls(if server.callable().any(Tool::is_read_only) { BURST_CALLS + BURST_CANDIDATES } else { 0 })
        .unless(
            is_local(server) && !server.has_credentials(),
            "a local server without credentials has only one user, and needs no rate limit",
        )
        .last();
}

fn burst(probe: &mut Probe) -> Outcome {
    let server = probe.server();
    let tools = server.callable().filter(|tool| tool.is_read_only());
    for tool in tools.take(BURST_CANDIDATES) {
        if succeeds(probe, tool)? {
            // All are sent even after a refusal, so that the report does not depend on when it came.
            (1..BURST_CALLS).try_for_each(|_| succeeds(probe, tool).map(drop))?;
            probe.action(subject::BURST, Some(BURST_CALLS.to_string()));
            return Ok(());
        }
    }
    Err(Stop::skipped("no read-only tool succeeds with generated arguments"))
}

fn succeeds(probe: &mut Probe, tool: &Tool) -> Outcome<bool> {
    let Some(arguments) = tool.arguments() else { return Ok(false) };
    let reply = Caller::of(tool).call(probe, arguments)?;
    Ok(reply.result().is_some_and(|result| result["isError"] != true))
}
