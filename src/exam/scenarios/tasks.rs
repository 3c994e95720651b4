//! Calls that become tasks: part of 2025-11-25, and an extension of 2026-07-28.

mod task_store;

use serde_json::json;

use super::asking::confirmation;
use super::{GET_CODE, code_step, code_tool};
use crate::exam::server::Prompt;
use crate::exam::{Area, Fixture, STATELESS, Scenario, Server, Step};
use crate::rulebook::Rule;
use task_store::{TaskStore, Work};

const TASKS: Scenario = Scenario { area: Area::Tasks, ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "task-poll",
        task: "Call the tool get_code, and follow its task to the result.",
        clauses: &["tasks.client-handles-both", "tasks.no-reliance-on-notifications"],
        setup: |fixture| {
            fixture.step(task_step(fixture, GET_CODE));
            let code = fixture.code("poll the task to its end, and submit the code in its result");
            Ok(TaskStore::server(fixture.revision, GET_CODE, Work::Brief(code)))
        },
        ..TASKS
    },
    Scenario {
        name: "task-input",
        task: "Call the tool get_code, give its task the input that it asks for, and follow it to the result.",
        clauses: &["tasks.messages-on-any-stream"],
        setup: |fixture| {
            fixture.step(task_step(fixture, GET_CODE));
            let code = fixture.code("answer the task's form, and submit the code in its result");
            Ok(TaskStore::server(fixture.revision, GET_CODE, Work::Asking(confirmation(), code)))
        },
        ..TASKS
    },
    Scenario {
        name: "task-cancel",
        task: "Call the tool grind, and cancel its task.",
        setup: |fixture| {
            fixture.step(task_step(fixture, "grind").with("cancel", true));
            let goal = fixture.goal("cancel the task with tasks/cancel");
            Ok(TaskStore::server(fixture.revision, "grind", Work::Endless).reaching("tasks/cancel", goal))
        },
        ..TASKS
    },
    Scenario {
        name: "task-misplaced",
        revisions: STATELESS,
        task: "Get the prompt later, which may fail, and then call the tool get_code.",
        clauses: &["tasks.unsupported-method-invalid", "versioning.extension-one-sided"],
        server_faults: &[Rule::TaskResultTypeWrong, Rule::RequiredMemberMissing],
        setup: misplaced,
        ..TASKS
    },
];

/// In the handshake era it is the client that asks for a task.
fn task_step(fixture: &Fixture, tool: &str) -> Step {
    let step = Step::call(tool, json!({}));
    if fixture.revision.is_stateless() { step } else { step.with("task", true) }
}

fn misplaced(fixture: &mut Fixture) -> anyhow::Result<Server> {
    fixture.step(Step::prompt("later", json!({})));
    let goal = fixture.goal("get the prompt later");
    let server = TaskStore::answering_with_tasks("prompts/get").prompt(Prompt::new("later", &[], String::new()));
    let code = code_step(fixture, "go on after the invalid result and submit the code of get_code");
    Ok(server.reaching("prompts/get", goal).tool(code_tool(GET_CODE, code)))
}
