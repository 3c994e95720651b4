//! Streamable HTTP in the stateless era, where headers repeat parts of the body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::Method;
use serde_json::{Value, json};

use super::features::MISSING_URI;
use super::words;
use crate::probe::{OrSkip, Outcome, Plan, Probe, ProbeRequest, Server, Tool};
use crate::protocol::Revision;
use crate::protocol::names::header;
use crate::state::ListKind;

pub fn plan(server: &Server, plan: &mut Plan) {
    let names = || words(&[header::PROTOCOL_VERSION, header::METHOD, header::NAME]);
    plan.case_with("header-missing", names(), |probe, name| {
        let name = standard(name)?;
        show_other_era(probe, name == header::PROTOCOL_VERSION)?;
        probe.send(carrying(probe, name)?.without_header(name)).map(drop)
    })
    .calls(1);
    plan.case_with("header-mismatch", names(), |probe, name| {
        let name = standard(name)?;
        let other = if name == header::PROTOCOL_VERSION { Revision::V2025_11_25.name() } else { "mcplint-other" };
        show_other_era(probe, name == header::PROTOCOL_VERSION)?;
        probe.send(carrying(probe, name)?.header(name, other)).map(drop)
    })
    .calls(1);
    plan.case("header-encoded", |probe| {
        let request = carrying(probe, header::NAME)?;
        let encoded = wrapped(request.sent(header::NAME).unwrap_or_default());
        probe.send(request.header(header::NAME, &encoded)).map(drop)
    })
    .calls(1);
    let annotated = server.callable().find(|tool| tool.schema().to_string().contains("x-mcp-header")).cloned();
    let calls =
        4 * annotated.iter().map(|tool| tool.schema().to_string().matches("x-mcp-header").count()).sum::<usize>();
    plan.case("parameter-headers", move |probe| {
        parameter_headers(probe, annotated.as_ref().or_skip("no allowed tool has an `x-mcp-header`")?)
    })
    .calls(calls);
    plan.case("removed-headers", |probe| {
        show_other_era(probe, true)?;
        [header::SESSION_ID, header::LAST_EVENT_ID]
            .into_iter()
            .try_for_each(|name| probe.send(probe.harmless().header(name, "mcplint-missing")).map(drop))
    });
    plan.case("get-and-delete", |probe| {
        show_other_era(probe, true)?;
        [Method::GET, Method::DELETE].into_iter().try_for_each(|method| probe.head(probe.http(method)).map(drop))
    });
    plan.case("lists-by-connection", lists_by_connection);
}

/// A server of both eras has more latitude, and need not say in its discovery that it is one. A
/// handshake in the same capture tells the rules.
fn show_other_era(probe: &mut Probe, matters: bool) -> Outcome {
    if !matters || probe.server().is_only_era {
        return Ok(());
    }
    let request = probe.in_revision(Revision::V2025_11_25, Probe::opening);
    let Some(id) = probe.send(request)?.header(header::SESSION_ID).map(str::to_owned) else { return Ok(()) };
    let end = probe.in_revision(Revision::V2025_11_25, |probe| probe.http(Method::DELETE));
    probe.head(end.header(header::SESSION_ID, &id)).map(drop)
}

fn standard(name: &Value) -> Outcome<&'static str> {
    let names = [header::PROTOCOL_VERSION, header::METHOD, header::NAME];
    names.into_iter().find(|known| name == known).or_skip("the case's input is not a standard header")
}

/// A request that has the header, and that the server would otherwise serve if there is one.
fn carrying(probe: &Probe, name: &str) -> Outcome<ProbeRequest> {
    if name != header::NAME {
        return Ok(probe.ordinary());
    }
    let server = probe.server();
    if let Some(tool) = server.callable().find(|tool| tool.arguments().is_some()) {
        return probe.plain_call(tool);
    }
    Ok(match (server.resources.first(), server.declares("/tools")) {
        (Some(resource), _) => probe.request("resources/read", json!({"uri": resource["uri"]})),
        (None, true) => probe.request("tools/call", json!({"name": "mcplint-missing", "arguments": {}})),
        (None, false) => probe.request("resources/read", json!({"uri": MISSING_URI})),
    })
}

fn wrapped(text: &str) -> String {
    format!("=?base64?{}?=", BASE64.encode(text))
}

/// Each header is left out, contradicted, given a character that it may not hold, and spelled in another legal way.
fn parameter_headers(probe: &mut Probe, tool: &Tool) -> Outcome {
    let mut schema = tool.schema().clone();
    let properties = schema["properties"].as_object().into_iter().flatten();
    let mirrored = properties.filter(|(_, property)| property.get("x-mcp-header").is_some());
    let required = schema["required"].as_array().into_iter().flatten().cloned();
    schema["required"] = required.chain(mirrored.map(|(name, _)| json!(name))).collect();
    let arguments =
        crate::probe::fuzz::fitting(&schema).or_skip("mcplint found no arguments that fit the tool's schema")?;

    let headers = probe.tool_call(tool, arguments.clone()).headers;
    for (name, value) in headers.iter().filter(|(name, _)| name.starts_with(header::PARAM_PREFIX)) {
        let respelled = if value.parse::<i64>().is_ok() { format!("{value}.0") } else { wrapped(value) };
        for other in [None, Some("7357"), Some("é"), Some(&respelled)] {
            let request = probe.tool_call(tool, arguments.clone()).without_header(name);
            probe.send(other.into_iter().fold(request, |request, other| request.header(name, other)))?;
        }
    }
    Ok(())
}

fn lists_by_connection(probe: &mut Probe) -> Outcome {
    for list in probe.server().lists().filter(|list| *list != ListKind::Templates) {
        for is_second_client in [false, true, false, true] {
            let request = probe.request(list.method(), json!({}));
            probe.send(if is_second_client { request.on_second_client() } else { request })?;
        }
    }
    Ok(())
}
