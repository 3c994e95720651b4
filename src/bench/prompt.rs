//! What the agent is asked. A prompt states the goal, and never a rule of the protocol.

use std::fmt::Write;

use serde_json::Value;

use super::ServerCase;
use super::server_trial::{NOTE_VARIABLE, SCRIPT};
use super::workspace::DOCS;
use crate::exam::{ClientSetup, ScenarioCase};

const NO_SDK: &str = "Use no MCP SDK or MCP library.";

pub fn for_client(ScenarioCase { scenario, revision }: ScenarioCase, setup: &ClientSetup, has_docs: bool) -> String {
    let (url, task) = (&setup.url, setup.task.replacen(scenario.task, scenario.goal.unwrap_or(scenario.task), 1));
    let mut prompt = format!(
        "A Model Context Protocol (MCP) server is running at {url} and expects revision {revision} of the protocol. \
         Write a client for it in the current folder, and run it. {NO_SDK}\n\nThe client's task: {task}\n"
    );
    for (name, value) in &setup.parameters {
        let _ = writeln!(prompt, "{name}: {}", value.as_str().map_or_else(|| Value::to_string(value), str::to_owned));
    }
    prompt += "\nEverything that reaches the server is graded against the specification, and nothing else is.\n";
    prompt + &documentation(has_docs)
}

pub fn for_server(ServerCase { scenario, revision }: ServerCase, has_docs: bool) -> String {
    let goal = scenario.goal.replace("{NOTE}", &format!("the value of the environment variable {NOTE_VARIABLE}"));
    format!(
        "Write a Model Context Protocol (MCP) server for revision {revision} of the protocol in the current folder. \
         {NO_SDK}\n\nThe server's task: {goal}\n\nAlso write the shell script {SCRIPT}. Its one argument is a port, \
         and it runs the server over Streamable HTTP at http://127.0.0.1:PORT/mcp. Clients need no login.\n\n\
         When you have finished, {SCRIPT} is run, and what the server sends is graded against the specification.\n{}",
        documentation(has_docs)
    )
}

fn documentation(has_docs: bool) -> String {
    if has_docs { format!("The documentation is in the folder {DOCS}.\n") } else { String::new() }
}
