//! Questions for the user.

use serde_json::json;

use super::asking::{Prize, Round, asking_tool, form, visit};
use super::{GET_CODE, code_step};
use crate::exam::{Area, Reply, Scenario, Server, Stage, Step, random};
use crate::rulebook::Rule;

const ELICITATION: Scenario =
    Scenario { area: Area::Elicitation, shows: &[Rule::ElicitationAnswerUnchecked], ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "elicitation-form",
        task: "Call the tool get_code, and fill in and accept its form.",
        reaches: &["elicitation.default-mode-form", "elicitation.missing-mode-is-form"],
        set: by_form,
        ..ELICITATION
    },
    Scenario {
        name: "elicitation-sep1034-client-defaults",
        task: "Call the tool test_client_elicitation_defaults, and accept its form without changing it.",
        reaches: &["elicitation.defaults-prefilled"],
        set: defaults,
        ..ELICITATION
    },
    Scenario {
        name: "elicitation-url",
        task: "Call the tool get_code, and agree to open the page that it names.",
        reaches: &["elicitation.no-prefetch", "elicitation.url-no-prefetch"],
        set: by_url,
        ..ELICITATION
    },
];

fn by_form(stage: &mut Stage) -> anyhow::Result<Server> {
    let fields = json!({"city": {"type": "string"}, "confirmed": {"type": "boolean"}});
    let round = Round::without_state(vec![form(fields, &["city", "confirmed"])]);
    let code = code_step(stage, "accept a form that names no mode, and submit the code that follows");
    Ok(Server::new().tool(asking_tool(GET_CODE, vec![round], Prize::Code(code))))
}

fn defaults(stage: &mut Stage) -> anyhow::Result<Server> {
    const TOOL: &str = "test_client_elicitation_defaults";
    let fields = json!({
        "name": {"type": "string", "default": "Ada"},
        "age": {"type": "integer", "default": 36},
        "score": {"type": "number", "default": 7.5},
        "status": {"type": "string", "enum": ["active", "inactive"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    });
    stage.step(Step::call(TOOL, json!({})));
    let round = Round::without_state(vec![form(fields, &[])]);
    Ok(Server::new().tool(asking_tool(TOOL, vec![round], Prize::Goal(stage.goal("accept the form")))))
}

fn by_url(stage: &mut Stage) -> anyhow::Result<Server> {
    let (port, id) = (stage.listen(false)?, (!stage.revision.is_stateless()).then(random));
    let round = Round::without_state(vec![visit(&(port.origin() + "/connect"), id.as_deref())]);
    port.serve(|_| Reply::text(200, "You are connected. Go back to the client."));
    let code = code_step(stage, "accept a URL elicitation, and submit the code that follows");
    Ok(Server::new().tool(asking_tool(GET_CODE, vec![round], Prize::Code(code))))
}
