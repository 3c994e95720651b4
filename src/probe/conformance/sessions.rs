//! Streamable HTTP in the handshake era: sessions, the version header and resumption.

use std::time::Duration;

use http::Method;

use super::lifecycle::NO_VERSION;
use crate::probe::context::load_adjusted;
use crate::probe::{OrSkip, Outcome, Plan, Probe, Server};
use crate::protocol::Revision;
use crate::protocol::names::header;

/// For how long a resumed stream is read, beyond the time that its call takes.
const WATCH: Duration = Duration::from_millis(200);

pub fn plan(server: &Server, plan: &mut Plan) {
    const SESSIONLESS: &str = "the server issues no session id";
    plan.case("missing-session", |probe| probe.send(probe.ordinary().without_header(header::SESSION_ID)).map(drop))
        .unless(!server.has_session, SESSIONLESS);
    plan.case("unknown-session", |probe| {
        probe.send(probe.ordinary().header(header::SESSION_ID, "00000000-0000-4000-8000-000000000000")).map(drop)
    })
    .unless(!server.has_session, SESSIONLESS);
    plan.case("ended-session", |probe| {
        probe.open()?;
        probe.end_session()?;
        probe.send(probe.ordinary()).map(drop)
    })
    .unopened()
    .unless(!server.has_session, SESSIONLESS);
    plan.case("invalid-version-header", |probe| {
        probe.send(probe.ordinary().header(header::PROTOCOL_VERSION, NO_VERSION)).map(drop)
    })
    .unless(server.revision < Revision::V2025_06_18, "this revision has no MCP-Protocol-Version header");
    plan.case("resumption", resumption)
        .calls(usize::from(server.callable().next().is_some()))
        .unopened()
        .unless(!server.has_session, SESSIONLESS);
}

/// Drops a stream at its first event, makes traffic on another, and comes back for the rest.
fn resumption(probe: &mut Probe) -> Outcome {
    probe.open()?;
    let pending = probe.start(probe.ordinary())?;
    probe.await_either(pending, |_, _| false)?;
    let mut event_id = probe.flight(pending).and_then(|flight| flight.event_id.clone());
    probe.hang_up(pending);
    event_id.as_ref().or_skip("the server's events have no ids")?;

    let mut watch = load_adjusted(WATCH);
    if let Some(tool) = probe.tools_that(1, |behavior| behavior.progress > 1)?.pop() {
        let pending = probe.start(probe.plain_call(&tool)?)?;
        probe.await_either(pending, |_, flight| flight.event_id.is_some())?;
        event_id = probe.flight(pending).and_then(|flight| flight.event_id.clone()).or(event_id);
        probe.forget(pending);
        watch += probe.behavior(&tool)?.took;
    }
    probe.check_alive()?;
    let resumed = probe.start(probe.http(Method::GET).header(header::LAST_EVENT_ID, &event_id.unwrap_or_default()))?;
    probe.listen(watch, |probe| probe.is_over(resumed))?;
    probe.forget(resumed);
    Ok(())
}
