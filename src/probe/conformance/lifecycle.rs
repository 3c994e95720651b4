//! Versions, the handshake, `_meta`, batches, notifications and the end.

use serde_json::{Value, json};

use super::{ask, features, provoke, tools, words};
use crate::probe::{OrSkip, Outcome, Plan, Probe, Server};
use crate::protocol::Revision;
use crate::protocol::names::{header, meta};
use crate::state::Transport;

const FUTURE_VERSION: &str = "2099-01-01";
/// A stateless server may support a version that mcplint has not heard of, but not this one.
pub const NO_VERSION: &str = "1900-01-01";
/// The cases that upset a connection's idea of its version, and so share one of their own.
const VERSIONS: &str = "versions";
const DISOWNED: &str = "the server says that it does not support that revision";

pub fn plan(server: &Server, plan: &mut Plan) {
    plan.case("opening", |probe| probe.check_alive());
    if server.is_stateless() {
        stateless(server, plan);
    } else {
        handshake(server, plan);
    }
    plan.case("unknown-meta", |probe| {
        let request = probe.harmless().edit(|message| message["params"]["_meta"]["invalid.mcplint/note"] = json!("x"));
        probe.send_droppable(request).map(drop)
    });
    plan.case_with("stray-notification", stray_notifications(server), |probe, input| {
        let method = input["method"].as_str().filter(|method| method.starts_with("notifications/"));
        let request =
            probe.notification(method.or_skip("the case's input is not a notification")?, input["params"].clone());
        probe.send(request).map(drop)
    });
    if server.revision != Revision::V2025_03_26 {
        plan.case("batch-refusal", |probe| {
            let (first, second) = (probe.harmless(), probe.harmless());
            probe.send_droppable(first.edit(|message| *message = json!([message, second.json]))).map(drop)
        });
    }
    if server.transport == Transport::StreamableHttp {
        plan.case("wrong-content-type", |probe| {
            probe.send(probe.harmless().header(header::CONTENT_TYPE, "text/plain")).map(drop)
        });
    }
    if server.transport == Transport::Stdio && server.is_newest_era {
        plan.case("shutdown", |probe| opened(probe)?.shut_down()).unopened_with(VERSIONS);
    }
}

fn stateless(server: &Server, plan: &mut Plan) {
    plan.case("unsupported-version-first", unsupported_version).unopened();
    plan.case("unsupported-version-later", |probe| unsupported_version(opened(probe)?)).unopened_with(VERSIONS);
    let parts = words(&["_meta", meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES]);
    plan.case_with("missing-meta", parts, |probe, part| {
        let request = probe.ordinary().edit(|message| {
            let holder = if part == "_meta" { &mut message["params"] } else { &mut message["params"]["_meta"] };
            holder.as_object_mut().zip(part.as_str()).map(|(holder, key)| holder.remove(key));
        });
        probe.send_droppable(request).map(drop)
    });
    plan.case("removed-methods", |probe| {
        provoke(probe, "ping", json!({}))?;
        provoke(probe, "logging/setLevel", json!({"level": "info"}))?;
        provoke(probe, "resources/unsubscribe", json!({"uri": features::MISSING_URI}))
    });
    plan.case("initialize-refusal", |probe| {
        let request = probe.in_revision(Revision::V2025_11_25, Probe::opening);
        probe.send_droppable(request).map(drop)
    })
    .unless(!server.is_only_era, "the server also accepts `initialize`");
}

fn handshake(server: &Server, plan: &mut Plan) {
    plan.case("unknown-version", |probe| {
        // With a handshake in its newest revision before it, the rules can tell an outdated offer.
        if probe.server().transport == Transport::StreamableHttp {
            probe.send(probe.opening())?;
        }
        match probe.handshake(Some(FUTURE_VERSION)) {
            Err(_) if probe.has_answered() && !probe.is_lost => Ok(()),
            outcome => outcome.map(drop),
        }
    })
    .unopened_with(VERSIONS);
    plan.case("second-initialize", |probe| {
        let params = opened(probe)?.opening().json["params"].take();
        provoke(probe, "initialize", params)
    })
    .unopened_with(VERSIONS);
    for older in Revision::ALL.into_iter().rev().filter(|older| *older < server.revision) {
        plan.case("older-revision", |probe| {
            features::read_resources(probe)?;
            features::get_prompts(probe)?;
            tools::call_a_few(probe)
        })
        .subject(older.name())
        .under(older)
        .up_to_turns(tools::a_few(server))
        .unless(server.disowns(older), DISOWNED)
        .unless(
            !server.is_http() && !server.is_only_era && older != Revision::V2025_03_26,
            "the server also supports 2026-07-28, so this older revision is tested only over HTTP",
        );
    }
    if server.revision >= Revision::V2025_03_26 {
        plan.case_with("batch", words(&["requests", "notifications", "empty"]), batch)
            .under(Revision::V2025_03_26)
            .unless(server.disowns(Revision::V2025_03_26), DISOWNED);
    }
    plan.case("ping", |probe| ask(probe, "ping", json!({})));
}

/// For a case that may follow others on its connection.
fn opened(probe: &mut Probe) -> Outcome<&mut Probe> {
    if !probe.is_open {
        probe.open()?;
    }
    Ok(probe)
}

fn unsupported_version(probe: &mut Probe) -> Outcome {
    let request = probe.ordinary().header(header::PROTOCOL_VERSION, NO_VERSION);
    let request = request.edit(|message| message["params"]["_meta"][meta::PROTOCOL_VERSION] = json!(NO_VERSION));
    if probe.is_open { probe.send_droppable(request) } else { probe.send(request) }.map(drop)
}

fn batch(probe: &mut Probe, kind: &Value) -> Outcome {
    let stray = probe.notification("notifications/cancelled", json!({"requestId": "mcplint-none"})).json;
    let messages = match kind.as_str() {
        Some("requests") => json!([probe.harmless().json, stray, probe.ordinary().json]),
        Some("notifications") => json!([stray]),
        _ => json!([]),
    };
    probe.send_droppable(probe.post(messages.clone()).raw(messages.to_string())).map(drop)
}

fn stray_notifications(server: &Server) -> Vec<Value> {
    let mut strays = vec![
        ("notifications/mcplint/unknown", json!({})),
        ("notifications/cancelled", json!({"requestId": "mcplint-none"})),
        ("notifications/cancelled", json!({"requestId": {}})),
    ];
    if !server.is_stateless() {
        strays.push(("notifications/progress", json!({meta::PROGRESS_TOKEN: "mcplint-none", "progress": 1})));
        strays.push(("notifications/tools/list_changed", json!({})));
    }
    strays.into_iter().map(|(method, params)| json!({"method": method, "params": params})).collect()
}
