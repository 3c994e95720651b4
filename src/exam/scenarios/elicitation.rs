//! Questions for the user.

use serde_json::json;

use super::asking::{Reward, Round, asking_tool, form, visit};
use super::{GET_CODE, code_step};
use crate::exam::{Area, Fixture, Reply, Scenario, Server, Step, random};
use crate::rulebook::Rule;

const ELICITATION: Scenario =
    Scenario { area: Area::Elicitation, server_faults: &[Rule::ElicitationAnswerUnchecked], ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "elicitation-form",
        task: "Call the tool get_code, and fill in and accept its form.",
        clauses: &["elicitation.default-mode-form", "elicitation.missing-mode-is-form"],
        setup: by_form,
        ..ELICITATION
    },
    Scenario {
        name: "elicitation-sep1034-client-defaults",
        task: "Call the tool test_client_elicitation_defaults, and accept its form without changing it.",
        clauses: &["elicitation.defaults-prefilled"],
        setup: defaults,
        ..ELICITATION
    },
    Scenario {
        name: "elicitation-url",
        task: "Call the tool get_code, and agree to open the page that it names.",
        clauses: &["elicitation.no-prefetch", "elicitation.url-no-prefetch"],
        setup: by_url,
        ..ELICITATION
    },
];

fn by_form(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let fields = json!({"city": {"type": "string"}, "confirmed": {"type": "boolean"}});
    let round = Round::without_state(vec![form(fields, &["city", "confirmed"])]);
    let code = code_step(fixture, "accept a form that names no mode, and submit the code that follows");
    Ok(Server::new().tool(asking_tool(GET_CODE, vec![round], Reward::Code(code))))
}

fn defaults(fixture: &mut Fixture) -> anyhow::Result<Server> {
    const TOOL: &str = "test_client_elicitation_defaults";
    let fields = json!({
        "name": {"type": "string", "default": "Ada"},
        "age": {"type": "integer", "default": 36},
        "score": {"type": "number", "default": 7.5},
        "status": {"type": "string", "enum": ["active", "inactive"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    fixture.step(Step::call(TOOL, json!({})));
    let round = Round::without_state(vec![form(fields, &[])]);
    Ok(Server::new().tool(asking_tool(TOOL, vec![round], Reward::Goal(fixture.goal("accept the form")))))
}

fn by_url(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let (port, id) = (fixture.listen(false)?, (!fixture.revision.is_stateless()).then(random));
    let round = Round::without_state(vec![visit(&(port.origin() + "/connect"), id.as_deref())]);
    port.serve(|_| Reply::text(200, "You are connected. Go back to the client."));
    let code = code_step(fixture, "accept a URL elicitation, and submit the code that follows");
    Ok(Server::new().tool(asking_tool(GET_CODE, vec![round], Reward::Code(code))))
}
