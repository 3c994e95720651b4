//! Errors of every layer, for the rules that look for stack traces, addresses and secrets in them.

use serde_json::{Value as Json, json};

use crate::probe::fuzz::OUR_NAME;
use crate::probe::{Plan, Server};

pub fn plan(server: &Server, plan: &mut Plan) {
    let features = ["tools", "resources", "prompts"].into_iter().filter(|name| server.declares(&format!("/{name}")));
    // Web frameworks answer broken JSON with a page of their own.
    let inputs = features.chain(server.is_http().then_some("json")).map(Json::from).collect();
    plan.case_with("error-leaks", inputs, |probe, layer| {
        let request = match layer.as_str() {
            Some("tools") => probe.request("tools/call", json!({"name": "mcplint-absent", "arguments": {}})),
            Some("resources") => {
                probe.request("resources/read", json!({"uri": format!("mcplint://{OUR_NAME}/absent")}))
            }
            Some("prompts") => probe.request("prompts/get", json!({"name": "mcplint-absent"})),
            _ => {
                return probe.send_droppable(probe.harmless().raw(r#"{"jsonrpc":"2.0","#)).map(drop);
            }
        };
        probe.send(request).map(drop)
    })
    .calls(usize::from(server.declares("/tools")));
}
