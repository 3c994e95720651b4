//! Everything that a server declares, used as the specification says and as it forbids.

mod apps;
mod features;
mod headers;
mod input;
mod lifecycle;
mod sessions;
mod tasks;
mod tools;

use serde_json::Value;

use super::{Outcome, Plan, Probe, Server};
use crate::state::Transport;

type Run = fn(&mut Probe) -> Outcome;

pub fn plan(server: &Server, plan: &mut Plan) {
    lifecycle::plan(server, plan);
    features::plan(server, plan);
    tools::plan(server, plan);
    apps::plan(server, plan);
    input::plan(server, plan);
    tasks::plan(server, plan);
    match server.transport {
        Transport::StreamableHttp if server.is_stateless() => headers::plan(server, plan),
        Transport::StreamableHttp => sessions::plan(server, plan),
        Transport::Stdio | Transport::HttpSse => {}
    }
}

/// Sends a correct request, and sees it through.
fn ask(probe: &mut Probe, method: &str, params: Value) -> Outcome {
    probe.complete(probe.request(method, params)).map(drop)
}

/// Sends a request that the server has to refuse, and may drop instead.
fn provoke(probe: &mut Probe, method: &str, params: Value) -> Outcome {
    probe.send_droppable(probe.request(method, params)).map(drop)
}

fn words(words: &[&str]) -> Vec<Value> {
    words.iter().copied().map(Value::from).collect()
}

fn lacks(capability: &str) -> String {
    format!("the server does not declare `{capability}`")
}
