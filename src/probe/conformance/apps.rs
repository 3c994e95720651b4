//! MCP Apps: every view that a tool names, and what a host without the extension gets.

use crate::capture::provocation;
use crate::probe::{Outcome, Plan, Probe, Server, Tool};
use crate::protocol::apps::{self, Visibility};

const NO_VIEWS: &str = "no tool has an MCP Apps view";

pub fn plan(server: &Server, plan: &mut Plan) {
    let has_none = server.view_uris().is_empty();
    plan.case("read-views", |probe| probe.read_views(&probe.server())).unless(has_none, NO_VIEWS);
    plan.case("text-fallback", text_fallback)
        .unopened()
        .up_to_turns(with_views(server).count())
        .unless(has_none, NO_VIEWS);
}

/// The tools with a view that a model may call, and the prober too.
fn with_views(server: &Server) -> impl Iterator<Item = &Tool> {
    let is_shown = |tool: &&Tool| apps::view_uri(&tool.definition).is_some() && Visibility::of(&tool.definition).model;
    server.callable().filter(is_shown)
}

/// The server may leave such a tool out, or offer another of that name, whose own annotations then decide.
fn text_fallback(probe: &mut Probe) -> Outcome {
    probe.declares_apps = false;
    let (server, plain) = (probe.server(), probe.explore()?);
    let offered = with_views(&server).filter_map(|tool| plain.callable().find(|other| other.name == tool.name));
    for (tool, arguments) in offered.filter_map(|tool| Some((tool, tool.arguments()?))).take(probe.turns()) {
        probe.action(provocation::HAS_VIEW, Some(tool.name.clone()));
        probe.complete(probe.tool_call(tool, arguments))?;
    }
    Ok(())
}
