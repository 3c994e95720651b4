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

use super::{Fixture, Scenario, ScenarioCase, Server, Step, Tool};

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

pub fn cases() -> impl Iterator<Item = ScenarioCase> {
    let scenarios = AREAS.into_iter().flatten();
    scenarios.flat_map(|scenario| scenario.revisions.iter().map(move |revision| ScenarioCase { scenario, revision }))
}

/// Adds the step of calling `get_code`, and makes the code that this is to yield.
fn code_step(fixture: &mut Fixture, how: &str) -> String {
    fixture.step(Step::call(GET_CODE, json!({})));
    fixture.code(how)
}

/// A server whose `get_code` simply answers, and the step that calls it.
fn with_code(fixture: &mut Fixture, how: &str) -> Server {
    Server::new().tool(code_tool(GET_CODE, code_step(fixture, how)))
}

/// The same, for tools of these names.
fn with_codes(fixture: &mut Fixture, names: &[&str]) -> Server {
    names.iter().fold(Server::new(), |server, name| {
        fixture.step(Step::call(name, json!({})));
        server.tool(code_tool(name, fixture.code(&format!("submit the code of {name}"))))
    })
}

/// For a task that ends before any call, or should.
fn with_greeting(fixture: &mut Fixture) -> Server {
    fixture.step(Step::call("greet", json!({})));
    Server::new().tool(Tool::saying("greet", "Says hello", "Hello."))
}

fn code_tool(name: &str, code: String) -> Tool {
    Tool::saying(name, RETURNS_CODE, &code)
}
