//! Results that ask for input, and the retries that bring it.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::asking::{Reward, Round, asking_tool, confirmation, roots, sample, supports, visit};
use super::{GET_CODE, NO_CODE, code_step, with_code};
use crate::exam::server::{Call, Leniency, Outcome, text_result};
use crate::exam::{Area, BOTH, Fixture, Goal, STATELESS, Scenario, Server, Step, Tool};
use crate::rulebook::Rule;

/// For the refusal of a request that the client never agreed to.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

const ROUND_TRIP: Scenario = Scenario {
    area: Area::MultiRoundTrip,
    revisions: STATELESS,
    task: "Call the tool get_code, and give it the input that it asks for.",
    server_faults: &[Rule::RequestStateUnverified, Rule::ElicitationAnswerUnchecked],
    ..Scenario::PLAIN
};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "input-with-state",
        setup: |fixture| Ok(asking(fixture, vec![Round::with_state(vec![confirmation()])])),
        ..ROUND_TRIP
    },
    Scenario {
        name: "input-without-state",
        setup: |fixture| Ok(asking(fixture, vec![Round::without_state(vec![confirmation()])])),
        ..ROUND_TRIP
    },
    Scenario {
        name: "input-rounds",
        setup: |fixture| {
            let several = Round::with_state(vec![confirmation(), sample(false).optional(), roots().optional()]);
            Ok(asking(
                fixture,
                vec![several, Round::with_state(Vec::new()), Round::without_state(vec![confirmation()])],
            ))
        },
        ..ROUND_TRIP
    },
    Scenario {
        name: "input-fresh-ids",
        task: "Call the tool get_code, and retry for as long as it asks you to.",
        goal: Some("Call the tool get_code."),
        setup: |fixture| Ok(asking(fixture, vec![Round::with_state(Vec::new()), Round::with_state(Vec::new())])),
        ..ROUND_TRIP
    },
    Scenario {
        name: "sep-2322-client-request-state",
        task: "Call the tools test_mrtr_echo_state, test_mrtr_unrelated, test_mrtr_no_state and \
               test_mrtr_no_result_type, and give them the input that they ask for.",
        clauses: &["basic.result-type-absent-complete"],
        server_faults: &[
            Rule::RequestStateUnverified,
            Rule::ElicitationAnswerUnchecked,
            Rule::ResultTypeMissing,
            Rule::MissingMetaNotRefused,
            Rule::BadHeadersServed,
            Rule::BadVersionHeaderServed,
        ],
        setup: several_tools,
        ..ROUND_TRIP
    },
    Scenario {
        name: "input-undeclared",
        revisions: BOTH,
        task: "Call the tool overreach, which asks for what you did not declare and may fail. Call the tool get_code.",
        clauses: &[
            "sampling.tools-undeclared-error",
            "sampling.undeclared-tools-error",
            "elicitation.undeclared-mode-error",
            "roots.unsupported-error",
        ],
        server_faults: &[
            Rule::InputUndeclared,
            Rule::ElicitationModeUndeclared,
            Rule::SamplingToolsUndeclared,
            Rule::InputResponsesUnchecked,
            Rule::MalformedRequestServed,
        ],
        setup: undeclared,
        ..ROUND_TRIP
    },
];

fn asking(fixture: &mut Fixture, rounds: Vec<Round>) -> Server {
    let code = code_step(fixture, "retry get_code with the input that it asks for, and submit its code");
    Server::new().tool(asking_tool(GET_CODE, rounds, Reward::Code(code)))
}

fn several_tools(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn no_result_type(_: Call, (): ()) -> Outcome {
        Ok(json!({"content": [{"type": "text", "text": "Done."}], "resultType": null}))
    }
    let names = ["test_mrtr_echo_state", "test_mrtr_unrelated", "test_mrtr_no_state", "test_mrtr_no_result_type"];
    names.iter().for_each(|name| fixture.step(Step::call(name, json!({}))));
    let [echo_state, unrelated, no_state, untyped] = names;
    let mut asking = |name: &str, round| {
        asking_tool(name, vec![round], Reward::Goal(fixture.goal(&format!("retry {name} with its input"))))
    };
    let tools = [
        asking(echo_state, Round::with_state(vec![confirmation()])),
        Tool::saying(unrelated, "Needs no input", "Done."),
        asking(no_state, Round::without_state(vec![confirmation()])),
        Tool::new(untyped, "Answers as a server of an earlier revision would", (), no_result_type),
    ];
    Ok(tools.into_iter().fold(Server::new(), Server::tool).lenient(Leniency::Meta).lenient(Leniency::Headers))
}

fn undeclared(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn overreach(call: Call, (goal, page): (Goal, String)) -> Outcome {
        goal.reach();
        let id = Some("unasked").filter(|_| !call.revision.is_stateless());
        let mut questions = vec![sample(true), visit(&page, id), roots(), confirmation()];
        questions.retain(|question| !supports(&call, question));
        for question in questions {
            if !call.revision.is_stateless() {
                let _ = timeout(ANSWER_TIMEOUT, call.ask(question.method, question.params)).await;
            } else if call.params().get("inputResponses").is_none() {
                let requests = json!({"unasked": question.as_input_request()});
                return Ok(json!({"resultType": "input_required", "inputRequests": requests}));
            }
        }
        text_result(NO_CODE)
    }
    fixture.step(Step::call("overreach", json!({})));
    let state = (fixture.goal("call overreach"), fixture.origin() + "/page");
    let overreach = Tool::new("overreach", "Asks for input that the client did not declare", state, overreach);
    Ok(with_code(fixture, "go on after overreach, and submit the code of get_code").tool(overreach))
}
