//! Calling tools, with their progress, logs and cancellation.

use std::time::Duration;

use serde_json::{Value, json};

use super::{ask, lacks, provoke};
use crate::probe::{OrSkip, Outcome, Plan, Probe, Server, Tool};
use crate::protocol::names::meta;

pub const NONE_CALLABLE: &str = "mcplint is not allowed to call any tool";
/// How many tools are called under each older revision.
const A_FEW: usize = 20;
/// For how long a cancelled call is watched, at most.
const LONGEST_WATCH: Duration = Duration::from_secs(2);

pub fn plan(server: &Server, plan: &mut Plan) {
    let (is_undeclared, why) = (!server.declares("/tools"), lacks("tools"));
    let has_none = server.callable().next().is_none();
    for tool in server.callable() {
        let called = tool.clone();
        plan.case("tool-call", move |probe| tool_call(probe, &called)).calls_tool(&tool.name, 1).up_to_turns(2);
    }
    if has_none {
        plan.skip("tool-call", if is_undeclared { &why } else { NONE_CALLABLE });
    }
    plan.case("unknown-tool", |probe| ask(probe, "tools/call", json!({"name": "mcplint-missing", "arguments": {}})))
        .calls(1)
        .unless(is_undeclared, &why);
    plan.case("missing-tool-name", |probe| provoke(probe, "tools/call", json!({"arguments": {}})))
        .calls(1)
        .unless(is_undeclared, &why);
    plan.case("tool-name-case", name_in_other_case).calls(1).unless(has_none, NONE_CALLABLE);
    plan.case("log-level", log_level)
        .calls(usize::from(!has_none))
        .unless(!server.declares("/logging"), &lacks("logging"));
    plan.case("cancel-running", cancel_running).calls(1).unless(has_none, NONE_CALLABLE);
    plan.case("cancel-finished", |probe| {
        let request = probe.ordinary();
        let cancel = probe.notification("notifications/cancelled", json!({"requestId": request.json["id"]}));
        probe.send_droppable(request)?;
        probe.send(cancel).map(drop)
    });
    plan.case("list-again", |probe| probe.server().lists().try_for_each(|list| probe.list(list).map(drop)))
        .unless(server.lists().next().is_none(), "the server declares no tools, resources or prompts");
}

/// Once asking for progress and logs, and once for neither.
fn tool_call(probe: &mut Probe, tool: &Tool) -> Outcome {
    probe.behavior(tool)?;
    if probe.has_timed_out || probe.turns() < 2 {
        return Ok(());
    }
    probe.complete(probe.tool_call(tool, tool.arguments().unwrap_or_default())).map(drop)
}

/// The most calls that [`call_a_few`] makes.
pub fn a_few(server: &Server) -> usize {
    server.callable().take(A_FEW).count()
}

pub fn call_a_few(probe: &mut Probe) -> Outcome {
    let server = probe.server();
    let mut pending = Vec::new();
    for tool in server.callable().filter(|tool| tool.arguments().is_some()).take(probe.turns()) {
        pending.push(probe.start(probe.plain_call(tool)?)?);
    }
    // A tool that hangs is for its own case to find.
    let timeout = server.options.timeout;
    pending.into_iter().try_for_each(|pending| probe.wait_or_cancel(pending, timeout).map(drop))
}

fn name_in_other_case(probe: &mut Probe) -> Outcome {
    let server = probe.server();
    let is_listed = |name: &String| server.tools.iter().any(|tool| tool.name == *name);
    let respelled = server.callable().find_map(|tool| {
        let name =
            [tool.name.to_ascii_uppercase(), tool.name.to_ascii_lowercase()].into_iter().find(|name| !is_listed(name));
        Some(json!({"name": name?, "arguments": tool.arguments()?}))
    });
    ask(probe, "tools/call", respelled.or_skip("no tool's name has a letter whose case could be changed")?)
}

/// Asks for the gravest level alone, and calls a tool that is known to log.
fn log_level(probe: &mut Probe) -> Outcome {
    let is_stateless = probe.revision().is_stateless();
    let set = |probe: &mut Probe, level: &str| {
        if is_stateless { Ok(()) } else { ask(probe, "logging/setLevel", json!({"level": level})) }
    };
    set(probe, "debug")?;
    let logging = probe.tools_that(1, |behavior| behavior.logs)?;
    set(probe, "emergency")?;
    for tool in &logging {
        let request = probe.plain_call(tool)?.edit(|call| {
            if let Some(level) = call["params"]["_meta"].get_mut(meta::LOG_LEVEL) {
                *level = Value::from("emergency");
            }
        });
        probe.complete(request)?;
    }
    set(probe, "debug")?;
    logging.first().map(drop).or((!is_stateless).then_some(())).or_skip("no allowed tool sends log messages")
}

/// Only a call that has more progress to report is sure to be running.
fn cancel_running(probe: &mut Probe) -> Outcome {
    let tool = probe.tools_that(1, |behavior| behavior.progress > 1)?.pop();
    let tool = tool.or_skip("no allowed tool reports progress")?;
    let (took, request) = (probe.behavior(&tool)?.took, probe.plain_call(&tool)?);
    let pending = probe.start(request)?;
    probe.await_either(pending, |_, flight| flight.progress > 0)?;
    probe.send_cancel(pending)?;
    probe.check_alive()?;
    probe.listen(took.min(LONGEST_WATCH), |probe| probe.is_over(pending))?;
    probe.forget(pending);
    Ok(())
}
