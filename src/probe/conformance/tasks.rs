//! The tasks of 2025-11-25, and the extension that follows them.

use serde_json::{Value, json};

use super::features::listen_briefly;
use super::{Run, ask, lacks, provoke};
use crate::probe::client::task_id;
use crate::probe::{OrSkip, Outcome, Plan, Probe, ProbeRequest, Server, Tool};
use crate::protocol::Revision;
use crate::protocol::names::{TASKS_EXTENSION, header, meta};
use crate::state::Transport;

const NONE_MAKES_TASKS: &str = "no allowed tool runs as a task";
const UNKNOWN: &str = "mcplint-missing";

pub fn plan(server: &Server, plan: &mut Plan) {
    let mut cases: Vec<(&str, Run)> = vec![("task-cancel", cancel), ("task-unknown", unknown)];
    let one_call = usize::from(server.callable().next().is_some());
    let is_declared = match server.revision {
        Revision::V2025_11_25 => {
            cases.extend([("task-lifecycle", lifecycle as Run), ("task-support", support)]);
            server.declares("/tasks")
        }
        Revision::V2026_07_28 => {
            cases.extend([("task-undeclared", undeclared as Run), ("task-stale-key", stale_key)]);
            if server.transport == Transport::StreamableHttp {
                cases.push(("task-name-header", name_header));
            }
            server.capabilities["extensions"].get(TASKS_EXTENSION).is_some()
        }
        _ => return,
    };
    for (name, run) in cases {
        let calls = match name {
            "task-unknown" => 0,
            "task-lifecycle" | "task-undeclared" => 2,
            _ => 1,
        };
        plan.case(name, run).calls(calls * one_call).unless(!is_declared, &lacks("tasks"));
    }
    if !server.is_stateless() {
        // Whether or not it has tasks, a server must not take a `task` member as a reason to make one.
        plan.case("task-unsupported", |probe| {
            let server = probe.server();
            let plain = server.callable().find(|tool| !supports_tasks(tool) && tool.arguments().is_some());
            let request = as_task(probe, plain.or_skip("every allowed tool supports tasks")?)?;
            probe.complete(request).map(drop)
        })
        .calls(one_call);
    }
}

fn supports_tasks(tool: &Tool) -> bool {
    matches!(tool.definition["execution"]["taskSupport"].as_str(), Some("optional" | "required"))
}

fn as_task(probe: &Probe, tool: &Tool) -> Outcome<ProbeRequest> {
    Ok(probe.plain_call(tool)?.edit(|call| call["params"]["task"] = json!({})))
}

/// A call that will be answered with a task.
fn task_call(probe: &mut Probe) -> Outcome<ProbeRequest> {
    if probe.revision().is_stateless() {
        let tool = probe.tools_that(1, |behavior| behavior.makes_task)?.pop().or_skip(NONE_MAKES_TASKS)?;
        return probe.plain_call(&tool);
    }
    let server = probe.server();
    as_task(probe, server.callable().find(|tool| supports_tasks(tool)).or_skip(NONE_MAKES_TASKS)?)
}

fn new_task(probe: &mut Probe) -> Outcome<Value> {
    let request = task_call(probe)?;
    task_id(&probe.send(request)?).cloned().or_skip("the tool did not start a task this time")
}

fn about(probe: &mut Probe, method: &str, id: &Value) -> Outcome {
    probe.send(probe.task_request(method, id)).map(drop)
}

fn can_cancel(server: &Server) -> bool {
    server.is_stateless() || server.declares("/tasks/cancel")
}

fn cancel_if_supported(probe: &mut Probe, id: &Value) -> Outcome {
    if can_cancel(&probe.server()) { about(probe, "tasks/cancel", id) } else { Ok(()) }
}

fn cancel(probe: &mut Probe) -> Outcome {
    can_cancel(&probe.server()).then_some(()).or_skip(&lacks("tasks.cancel"))?;
    let id = new_task(probe)?;
    ["tasks/get", "tasks/cancel", "tasks/get", "tasks/cancel"].iter().try_for_each(|method| about(probe, method, &id))
}

fn unknown(probe: &mut Probe) -> Outcome {
    let id = json!(UNKNOWN);
    about(probe, "tasks/get", &id)?;
    cancel_if_supported(probe, &id)?;
    if probe.revision().is_stateless() {
        return provoke(probe, "tasks/update", json!({"taskId": id, "inputResponses": {}}));
    }
    if probe.server().declares("/tasks/list") {
        ask(probe, "tasks/list", json!({"cursor": "mcplint: not a cursor"}))?;
    }
    about(probe, "tasks/result", &id)
}

/// One task is seen to its end, and another is asked for under the first one's tag.
fn lifecycle(probe: &mut Probe) -> Outcome {
    let (request, other) = (task_call(probe)?, new_task(probe)?);
    let created = probe.send(request.clone())?;
    if probe.server().declares("/tasks/list") {
        ask(probe, "tasks/list", json!({}))?;
    }
    let tag =
        json!({meta::RELATED_TASK: {"taskId": task_id(&created).or_skip("the tool did not start a task this time")?}});
    ask(probe, "tasks/get", json!({"taskId": other, "_meta": tag}))?;
    cancel_if_supported(probe, &other)?;
    probe.follow_up(&request, created).map(drop)
}

fn support(probe: &mut Probe) -> Outcome {
    let server = probe.server();
    let tool = server.callable().find(|tool| tool.definition["execution"]["taskSupport"] == "required");
    let tool = tool.or_skip("no allowed tool requires a task")?;
    ask(probe, "tools/call", json!({"name": tool.name, "arguments": tool.arguments().unwrap_or_else(|| json!({}))}))
}

/// The capability and the parameter of 2025-11-25 declare nothing here.
fn undeclared(probe: &mut Probe) -> Outcome {
    let as_older = |message: &mut Value| message["params"]["_meta"][meta::CLIENT_CAPABILITIES] = json!({"tasks": {}});
    let as_bare = |message: &mut Value| message["params"]["_meta"][meta::CLIENT_CAPABILITIES] = json!({});
    let id = new_task(probe).unwrap_or(json!(UNKNOWN));
    probe.send(probe.task_request("tasks/get", &id).edit(as_bare))?;
    listen_briefly(probe, json!({"taskIds": [id]}), as_bare)?;
    provoke(probe, "tasks/result", json!({"taskId": id}))?;
    cancel_if_supported(probe, &id)?;
    let Ok(call) = task_call(probe) else { return Ok(()) };
    probe.complete(call.edit(as_older).edit(|call| call["params"]["task"] = json!({}))).map(drop)
}

fn stale_key(probe: &mut Probe) -> Outcome {
    let id = new_task(probe)?;
    about(probe, "tasks/get", &id)?;
    ask(probe, "tasks/update", json!({"taskId": id, "inputResponses": {"mcplint-unasked": {"action": "decline"}}}))?;
    cancel_if_supported(probe, &id)
}

fn name_header(probe: &mut Probe) -> Outcome {
    let id = new_task(probe)?;
    probe.send(probe.task_request("tasks/get", &id).header(header::NAME, UNKNOWN))?;
    cancel_if_supported(probe, &id)
}
