//! The fuzz suite: each callable tool gets valid, boundary and invalid arguments made from its schema.

mod arguments;
mod caller;
mod numbers;
mod role;
mod shape;
mod shrink;
#[cfg(test)]
mod tests;
mod texts;
mod validity;
mod values;

use std::sync::Arc;

use serde_json::Value as Json;

use super::{Outcome, Plan, Probe, Random, Server};
use crate::protocol::Revision;
use crate::protocol::markers::subject;
use crate::protocol::names::meta;
pub use arguments::{Arguments, fitting};
pub use caller::Caller;
pub use role::Role;
pub use texts::{OUR_NAME, our_name};
use validity::Validator;

type Generate = fn(&Arguments, &mut Random) -> Vec<Json>;

const CASES: [(&str, Generate); 3] = [
    ("valid-arguments", |arguments, rng| arguments.ordinary(rng)),
    ("boundary-arguments", |arguments, rng| arguments.boundary(rng)),
    ("invalid-arguments", |arguments, rng| arguments.invalid(rng)),
];

pub fn plan(server: &Server, plan: &mut Plan) {
    for tool in server.callable().filter(|_| server.is_newest_era) {
        let Some(arguments) = Arguments::of(tool.schema(), server.revision.into()) else {
            plan.skip(CASES[0].0, "mcplint found no harmless arguments that fit the tool's schema").subject(&tool.name);
            continue;
        };
        let fuzzer = Arc::new(Fuzzer { caller: Caller::of(tool), least: arguments.least.clone() });
        for (name, generate) in CASES {
            let inputs = generate(&arguments, &mut plan.random(&format!("{name}:{}", tool.name)));
            if !inputs.is_empty() {
                let (runner, shrinker, revision) = (Arc::clone(&fuzzer), Arc::clone(&fuzzer), server.revision);
                plan.case_with(name, inputs, move |probe, arguments| runner.run(probe, arguments))
                    .calls_tool(&tool.name, 1)
                    .shrink(move |failing| shrinker.smaller(failing, revision));
            }
        }
    }
}

struct Fuzzer {
    caller: Caller,
    least: Json,
}

impl Fuzzer {
    fn run(&self, probe: &mut Probe, arguments: &Json) -> Outcome {
        let request = self.caller.request(probe, arguments.clone())?.provoking(subject::GENERATED, None);
        if Caller::try_for_a_while(probe, request)?.is_some() {
            return Ok(());
        }
        // Only a tool that is quick with plain arguments, and was asked for no more work, can be said to hang.
        if *arguments == self.least || asks_for_more(arguments, &self.least) {
            return Err(self.caller.give_up());
        }
        self.caller.call(probe, self.least.clone())?;
        let request = self.caller.request(probe, arguments.clone())?;
        probe.send(request.edit(|call| call["params"]["_meta"][meta::PROGRESS_TOKEN] = call["id"].clone())).map(drop)
    }

    /// Valid arguments stay valid, and invalid ones invalid.
    fn smaller(&self, failing: &Json, revision: Revision) -> Vec<Json> {
        let Some(validator) = Validator::new(self.caller.tool.schema(), revision.into()) else { return Vec::new() };
        let was_valid = validator.is_valid(failing);
        let mut steps = shrink::smaller(failing, &self.least);
        steps.retain(|step| validator.is_valid(step) == was_valid);
        steps
    }
}

/// Whether anything that is not as in `plain` could be a larger count, a switch turned on or another mode.
fn asks_for_more(value: &Json, plain: &Json) -> bool {
    match value {
        _ if value == plain => false,
        Json::Object(members) => members.iter().any(|(name, member)| asks_for_more(member, &plain[name])),
        Json::Array(items) => items.len() > 2 || items.iter().any(|item| asks_for_more(item, &plain[0])),
        // A negative number often stands for "no limit".
        Json::Number(number) => number.as_f64().is_none_or(|number| !(0.0..=1.0).contains(&number)),
        Json::String(text) => !text.is_empty() && !text.contains("mcplint"),
        Json::Bool(is_on) => *is_on,
        Json::Null => false,
    }
}
