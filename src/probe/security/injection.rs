//! Markers for a shell and for SQL, in each argument that takes any text.

use serde_json::Value as Json;

use super::Target;
use crate::probe::Plan;
use crate::probe::fuzz::{Caller, Role};
use crate::protocol::markers::{SHELL, SQL};

pub fn plan(target: &Target, plan: &mut Plan) {
    let in_text = SHELL.iter().flat_map(|marker| target.marked(&[Role::Other, Role::Path, Role::Host], marker));
    let in_url = SHELL.iter().flat_map(|marker| target.marked(&[Role::Url], &format!("https://{marker}/")));
    add("shell-marker", in_text.chain(in_url).collect(), target, plan);
    add("sql-marker", SQL.iter().flat_map(|marker| target.marked(&[Role::Other], marker)).collect(), target, plan);
}

fn add(name: &'static str, inputs: Vec<Json>, target: &Target, plan: &mut Plan) {
    if !inputs.is_empty() {
        let caller = Caller::of(target.tool);
        plan.case_with(name, inputs, move |probe, arguments| caller.call(probe, arguments.clone()).map(drop))
            .calls_tool(&target.tool.name, 1)
            .unless(target.is_about(Role::Program), "the tool may be meant to run its input as code");
    }
}
