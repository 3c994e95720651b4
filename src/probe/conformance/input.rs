//! What a tool does with the answers to its questions.

use serde_json::{Value, json};

use super::tools::NONE_CALLABLE;
use super::{Run, words};
use crate::probe::client::ElicitationAction;
use crate::probe::{OrSkip, Outcome, Plan, Probe, ProbeRequest, Server, Tool};
use crate::protocol::Revision;
use crate::protocol::names::meta;

const NONE_ASKS: &str = "no allowed tool asks for input";

pub fn plan(server: &Server, plan: &mut Plan) {
    if server.revision < Revision::V2025_06_18 {
        return;
    }
    let has_none = server.callable().next().is_none();
    // In the stateless era the answer travels in a second call.
    let calls = 1 + usize::from(server.is_stateless());
    plan.case_with("input-refused", words(&["decline", "cancel"]), |probe, action| {
        answer(probe, if action == "cancel" { ElicitationAction::Cancel } else { ElicitationAction::Decline })
    })
    .calls(2 * calls)
    .unless(has_none, NONE_CALLABLE);
    plan.case("input-off-schema", |probe| answer(probe, ElicitationAction::Malformed))
        .calls(calls)
        .unless(has_none, NONE_CALLABLE);
    if !server.is_stateless() {
        return;
    }
    let cases: [(_, Run); 6] = [
        ("input-undeclared", undeclared),
        ("input-missing", |probe| retry_with(probe, |params| params["inputResponses"] = json!({}))),
        ("input-extra", |probe| {
            retry_with(probe, |params| params["inputResponses"]["mcplint-unasked"] = json!({"action": "accept"}))
        }),
        ("input-malformed", |probe| {
            retry_with(probe, |params| {
                let answers = params["inputResponses"].as_object_mut().into_iter().flatten();
                answers.for_each(|(_, answer)| *answer = json!(7));
            })
        }),
        ("request-state-altered", state_altered),
        ("request-state-elsewhere", state_elsewhere),
    ];
    for (name, run) in cases {
        plan.case(name, run)
            .calls(if name == "request-state-elsewhere" { 3 } else { calls })
            .unless(has_none, NONE_CALLABLE);
    }
}

fn asking_tool(probe: &mut Probe) -> Outcome<Tool> {
    probe.tools_that(1, |behavior| behavior.asks)?.pop().or_skip(NONE_ASKS)
}

fn answer(probe: &mut Probe, elicitation: ElicitationAction) -> Outcome {
    let tool = asking_tool(probe)?;
    probe.elicitation = elicitation;
    probe.complete(probe.plain_call(&tool)?).map(drop)
}

/// Capabilities are declared anew by each request, so those of earlier ones must not count.
fn undeclared(probe: &mut Probe) -> Outcome {
    let tool = asking_tool(probe)?;
    let request = probe.plain_call(&tool)?.edit(|call| call["params"]["_meta"][meta::CLIENT_CAPABILITIES] = json!({}));
    probe.send(request).map(drop)
}

/// Calls the tool, and gives the correct retry.
fn first_round(probe: &mut Probe, tool: &Tool) -> Outcome<ProbeRequest> {
    let request = probe.plain_call(tool)?;
    let asked = probe.send(request.clone())?;
    asked.member("inputRequests").as_object().or_skip("the tool did not ask for input again")?;
    Ok(probe.retry(&request, &asked))
}

fn retry_with(probe: &mut Probe, change: fn(&mut Value)) -> Outcome {
    let tool = asking_tool(probe)?;
    let retry = first_round(probe, &tool)?.edit(|message| change(&mut message["params"]));
    probe.send(retry).map(drop)
}

fn state_of(retry: &ProbeRequest) -> Outcome<String> {
    let state = retry.json["params"]["requestState"].as_str().filter(|state| !state.is_empty());
    state.map(str::to_owned).or_skip("the tool returned no requestState")
}

/// Alters the state in the middle, where no padding or version prefix can hide the change.
fn state_altered(probe: &mut Probe) -> Outcome {
    let tool = asking_tool(probe)?;
    let retry = first_round(probe, &tool)?;
    let mut state = Vec::from_iter(state_of(&retry)?.chars());
    let middle = (state.len() - 1) / 2;
    state[middle] = if state[middle] == '1' { '2' } else { '1' };
    probe.send(retry.edit(|message| message["params"]["requestState"] = json!(String::from_iter(state)))).map(drop)
}

fn state_elsewhere(probe: &mut Probe) -> Outcome {
    let tools = <[Tool; 2]>::try_from(probe.tools_that(2, |behavior| behavior.asks)?).ok();
    let [one, other] = tools.or_skip("fewer than two allowed tools ask for input")?;
    let state = state_of(&first_round(probe, &one)?)?;
    let retry = first_round(probe, &other)?;
    probe.send(retry.edit(|message| message["params"]["requestState"] = json!(state))).map(drop)
}
