//! The scenarios, one module per area.

mod asking;
mod authorization;
mod elicitation;
mod features;
mod headers;
mod lifecycle;
mod round_trips;
mod stateless;
mod streaming;
mod tasks;

use serde_json::json;

use super::{Paper, Scenario, Server, Stage, Step, Tool};

const AREAS: [&[Scenario]; 9] = [
    features::SCENARIOS,
    streaming::SCENARIOS,
    lifecycle::SCENARIOS,
    authorization::SCENARIOS,
    round_trips::SCENARIOS,
    elicitation::SCENARIOS,
    headers::SCENARIOS,
    tasks::SCENARIOS,
    stateless::SCENARIOS,
];

const GET_CODE: &str = "get_code";
const RETURNS_CODE: &str = "Returns a code to submit";
const NO_CODE: &str = "There is no code here.";

pub fn papers() -> impl Iterator<Item = Paper> {
    let scenarios = AREAS.into_iter().flatten();
    scenarios.flat_map(|scenario| scenario.revisions.iter().map(move |revision| Paper { scenario, revision }))
}

/// Adds the step of calling `get_code`, and makes the code that this is to yield.
fn code_step(stage: &mut Stage, how: &str) -> String {
    stage.step(Step::call(GET_CODE, json!({})));
    stage.code(how)
}

/// A server whose `get_code` simply answers, and the step that calls it.
fn with_code(stage: &mut Stage, how: &str) -> Server {
    Server::new().tool(giving(GET_CODE, code_step(stage, how)))
}

/// The same, for tools of these names.
fn with_codes(stage: &mut Stage, names: &[&str]) -> Server {
    names.iter().fold(Server::new(), |server, name| {
        stage.step(Step::call(name, json!({})));
        server.tool(giving(name, stage.code(&format!("submit the code of {name}"))))
    })
}

/// For a task that ends before any call, or should.
fn with_greeting(stage: &mut Stage) -> Server {
    stage.step(Step::call("greet", json!({})));
    Server::new().tool(Tool::saying("greet", "Says hello", || "Hello.".to_owned()))
}

fn giving(name: &str, code: String) -> Tool {
    Tool::saying(name, RETURNS_CODE, move || code.clone())
}
