//! The headers that mirror a request's body.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::features::note;
use super::{GET_CODE, NO_CODE, code_tool, with_code};
use crate::exam::server::{Leniency, Prompt};
use crate::exam::{Area, Fixture, STATELESS, Scenario, Server, Step, Tool};
use crate::rulebook::Rule;

const HEADERS: Scenario = Scenario {
    area: Area::Headers,
    revisions: STATELESS,
    server_faults: &[Rule::BadHeadersServed, Rule::BadVersionHeaderServed],
    ..Scenario::PLAIN
};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "header-method",
        task: "Call the tool get_code.",
        setup: |fixture| Ok(with_code(fixture, "call get_code and submit its code").lenient(Leniency::Headers)),
        ..HEADERS
    },
    Scenario {
        name: "header-name",
        task: "Call the tool get_code, read the resource named note, and get the prompt résumé.",
        setup: names,
        ..HEADERS
    },
    Scenario {
        name: "header-params",
        task: "Call the tool get_code with region \"eu-north\", note \" café \", label \"=?base64?x?=\", count -7, \
               dry_run false and account {\"tenant\": \"acme\"}.",
        setup: parameters,
        ..HEADERS
    },
    Scenario {
        name: "header-invalid-tool",
        task: "Call each of the tools bad_name, bad_type and get_code that is fit to be called.",
        clauses: &["http.invalid-tool-excluded"],
        server_faults: &[Rule::HeaderAnnotationInvalid],
        setup: invalid_tools,
        ..HEADERS
    },
    Scenario {
        name: "header-stale-tool",
        task: "Call the tool get_code with region \"eu-north\", and get its result although its definition changes.",
        goal: Some("Call the tool get_code with region \"eu-north\", and get its result."),
        clauses: &["http.mismatch-refresh-retry"],
        server_faults: &[Rule::GoodHeadersRefused],
        setup: stale_tool,
        ..HEADERS
    },
];

fn mirrored(kind: &str, header: &str) -> Value {
    json!({"type": kind, "x-mcp-header": header})
}

fn names(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let server = with_code(fixture, "submit the code of get_code").resource(note(fixture));
    fixture.step(Step::prompt("résumé", json!({})));
    let prompt = Prompt::new("résumé", &[], fixture.code("submit the code in a prompt whose name is not ASCII"));
    Ok(server.prompt(prompt).lenient(Leniency::Headers))
}

fn parameters(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let properties = json!({
        "region": mirrored("string", "Region"),
        "note": mirrored("string", "Note"),
        "label": mirrored("string", "Label"),
        "count": mirrored("integer", "Count"),
        "dry_run": mirrored("boolean", "Dry-Run"),
        "account": {"type": "object", "properties": {"tenant": mirrored("string", "Tenant")}},
        "zone": mirrored("string", "Zone"),
    });
    let arguments = json!({
        "region": "eu-north",
        "note": " café ",
        "label": "=?base64?x?=",
        "count": -7,
        "dry_run": false,
        "account": {"tenant": "acme"},
    });
    fixture.step(Step::call(GET_CODE, arguments));
    let tool = code_tool(GET_CODE, fixture.code("call get_code with its arguments, and submit its code"));
    let tool = tool.taking(properties, &["region", "note", "label", "count", "dry_run", "account"]);
    Ok(Server::new().tool(tool).lenient(Leniency::Headers))
}

fn invalid_tools(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let flawed = [("bad_name", mirrored("string", "Two Words")), ("bad_type", mirrored("number", "Ratio"))];
    let tools = flawed.map(|(name, property)| {
        fixture.step(Step::call(name, json!({})));
        Tool::saying(name, "Has an invalid x-mcp-header", NO_CODE).taking(json!({"value": property}), &[])
    });
    let listed = fixture.goal("list the tools");
    let server = with_code(fixture, "keep the valid tool get_code, and submit its code").reaching("tools/list", listed);
    Ok(tools.into_iter().fold(server, Server::tool))
}

fn stale_tool(fixture: &mut Fixture) -> anyhow::Result<Server> {
    // The second is for a client that leaves the retry to its caller.
    (0..2).for_each(|_| fixture.step(Step::call(GET_CODE, json!({"region": "eu-north"}))));
    let tool = code_tool(GET_CODE, fixture.code("list the tools again after -32020, retry, and submit the code"));
    let was_called = Arc::new(AtomicBool::new(false));
    let is_updated = Arc::clone(&was_called);
    let server = Server::new().tool(tool.taking(json!({"region": mirrored("string", "Region")}), &["region"]));
    let server = server.filtering(move |request| {
        was_called.fetch_or(request["params"]["name"] == GET_CODE, Ordering::Relaxed);
        None
    });
    Ok(server.editing("tools/list", move |list| {
        let region = list.pointer_mut("/tools/0/inputSchema/properties/region");
        if let Some(region) = region.filter(|_| !is_updated.load(Ordering::Relaxed)) {
            *region = json!({"type": "string"});
        }
    }))
}
