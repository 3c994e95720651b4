//! Calls that become tasks: part of 2025-11-25, and an extension of 2026-07-28.

mod desk;

use serde_json::json;

use super::asking::confirmation;
use super::{GET_CODE, code_step, giving};
use crate::exam::server::Prompt;
use crate::exam::{Area, STATELESS, Scenario, Server, Stage, Step};
use crate::rulebook::Rule;
use desk::{Desk, Work};

const TASKS: Scenario = Scenario { area: Area::Tasks, ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "task-poll",
        task: "Call the tool get_code, and follow its task to the result.",
        reaches: &["tasks.client-handles-both", "tasks.no-reliance-on-notifications"],
        set: |stage| {
            stage.step(task_step(stage, GET_CODE));
            let code = stage.code("poll the task to its end, and submit the code in its result");
            Ok(Desk::server(stage.revision, GET_CODE, Work::Brief(code)))
        },
        ..TASKS
    },
    Scenario {
        name: "task-input",
        task: "Call the tool get_code, give its task the input that it asks for, and follow it to the result.",
        reaches: &["tasks.messages-on-any-stream"],
        set: |stage| {
            stage.step(task_step(stage, GET_CODE));
            let code = stage.code("answer the task's form, and submit the code in its result");
            Ok(Desk::server(stage.revision, GET_CODE, Work::Asking(confirmation(), code)))
        },
        ..TASKS
    },
    Scenario {
        name: "task-cancel",
        task: "Call the tool grind, and cancel its task.",
        set: |stage| {
            stage.step(task_step(stage, "grind").with("cancel", true));
            let goal = stage.goal("cancel the task with tasks/cancel");
            Ok(Desk::server(stage.revision, "grind", Work::Endless).reaching("tasks/cancel", goal))
        },
        ..TASKS
    },
    Scenario {
        name: "task-misplaced",
        revisions: STATELESS,
        task: "Get the prompt later, which may fail, and then call the tool get_code.",
        reaches: &["tasks.unsupported-method-invalid", "versioning.extension-one-sided"],
        shows: &[Rule::TaskResultTypeWrong, Rule::RequiredMemberMissing],
        set: misplaced,
        ..TASKS
    },
];

/// In the handshake era it is the client that asks for a task.
fn task_step(stage: &Stage, tool: &str) -> Step {
    let step = Step::call(tool, json!({}));
    if stage.revision.is_stateless() { step } else { step.with("task", true) }
}

fn misplaced(stage: &mut Stage) -> anyhow::Result<Server> {
    stage.step(Step::prompt("later", json!({})));
    let goal = stage.goal("get the prompt later");
    let server = Desk::answering_with_tasks("prompts/get").prompt(Prompt::new("later", &[], String::new()));
    let code = code_step(stage, "go on after the invalid result and submit the code of get_code");
    Ok(server.reaching("prompts/get", goal).tool(giving(GET_CODE, code)))
}
