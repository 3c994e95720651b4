//! Broken, odd and large messages. Whether the server is alive afterwards is checked for every case.

use serde_json::{Value, json};

use super::{OrSkip, Outcome, Plan, Probe, Server};

/// Stands in a message for what JSON values cannot hold.
const HOLE: &str = "mcplint-hole";
const NOTE: &str = "invalid.mcplint/note";
const UNICODE: &str = "日本語 é 😀 \u{2028}\u{85}";
const DEPTH: usize = 512;
const MAX_PADDING: u64 = 10_000_000;
const AT_ONCE: usize = 20;

pub fn plan(server: &Server, plan: &mut Plan) {
    broken(plan);
    let method = format!("mcplint/{}", plan.random("method").word());
    plan.case("unknown-method", move |probe| probe.send_droppable(probe.request(&method, json!({}))).map(drop));
    plan.case("non-object-arguments", |probe| {
        let server = probe.server();
        let name = server.callable().next().map_or("mcplint-missing", |tool| &tool.name);
        probe.send_droppable(probe.request("tools/call", json!({"name": name, "arguments": ["mcplint"]}))).map(drop)
    })
    .calls(1)
    .unless(!server.declares("/tools"), "the server does not declare `tools`");
    let ids = vec![json!("mcplint-id"), json!("17"), json!(0), json!(-1), json!(9_007_199_254_740_991_u64)];
    plan.case_with("unusual-id", ids, with_id);
    plan.case("null-id", |probe| with_id(probe, &Value::Null));
    plan.case("unicode", |probe| {
        with_id(probe, &json!(UNICODE.split('\u{2028}').next()))?;
        with_note(probe, json!(UNICODE).to_string().as_bytes())
    });
    plan.case("lone-surrogate", |probe| with_note(probe, br#""\ud83d""#));
    plan.case("deep-nesting", |probe| with_note(probe, ("[".repeat(DEPTH) + &"]".repeat(DEPTH)).as_bytes()));
    let sizes = if server.is_newest_era { vec![json!(1_000_000), json!(MAX_PADDING)] } else { vec![json!(1_000_000)] };
    plan.case_with("large-request", sizes, |probe, size| {
        let size = size
            .as_u64()
            .filter(|size| *size <= MAX_PADDING)
            .or_skip("the case's input is not a size of up to 10 MB")?;
        with_note(probe, format!("\"{}\"", " ".repeat(size as usize)).as_bytes())
    });
    plan.case("concurrent-requests", concurrent);
}

fn broken(plan: &mut Plan) {
    plan.case_with("broken-json", vec![json!("truncated"), json!("text")], |probe, kind| {
        let request = probe.harmless();
        let whole = request.json.to_string();
        let text = if kind == "truncated" { whole.trim_end_matches('}') } else { "mcplint: not JSON" };
        probe.send_droppable(request.edit(|message| *message = Value::Null).raw(text)).map(drop)
    });
    plan.case("invalid-utf8", |probe| {
        probe.send_droppable(probe.harmless().edit(|message| *message = Value::Null).raw(*b"\xff\xfe{")).map(drop)
    });
    let changes = [
        json!({"without": "jsonrpc"}),
        json!({"jsonrpc": "1.0"}),
        json!({"without": "method"}),
        json!({"method": 7}),
        json!({"params": "mcplint"}),
        json!({"id": {}}),
        json!("mcplint"),
    ];
    plan.case_with("broken-envelope", changes.to_vec(), move |probe, change| {
        // Any other, from a file, could turn the request into a call.
        let change = changes.iter().find(|known| *known == change).or_skip("the case does not know this input")?;
        let request = probe.harmless().edit(|message| break_envelope(message, change));
        let text = request.json.to_string();
        probe.send_droppable(request.raw(text)).map(drop)
    });
}

fn break_envelope(message: &mut Value, change: &Value) {
    match (message.as_object_mut(), change["without"].as_str(), change.as_object()) {
        (Some(members), Some(member), _) => drop(members.remove(member)),
        (Some(members), None, Some(changed)) => members.extend(changed.clone()),
        _ => *message = change.clone(),
    }
}

fn with_id(probe: &mut Probe, id: &Value) -> Outcome {
    probe.send_droppable(probe.harmless().edit(|message| message["id"] = id.clone())).map(drop)
}

/// An ordinary request with this JSON text in its `_meta`.
fn with_note(probe: &mut Probe, note: &[u8]) -> Outcome {
    let request = probe.ordinary().edit(|message| message["params"]["_meta"][NOTE] = json!(HOLE));
    let text = request.json.to_string();
    let (before, after) = text.split_once(&format!("\"{HOLE}\"")).unwrap_or_default();
    let bytes = [before.as_bytes(), note, after.as_bytes()].concat();
    probe.send_droppable(request.raw(bytes)).map(drop)
}

fn concurrent(probe: &mut Probe) -> Outcome {
    let mut pending = Vec::new();
    for number in 0..AT_ONCE {
        let request = if number % 4 == 0 { probe.ordinary() } else { probe.harmless() };
        pending.push(probe.start(request)?);
    }
    for pending in pending {
        // One timeout has given the rest their time too.
        if probe.has_timed_out { probe.collect_or_time_out(pending) } else { probe.wait(pending) }?;
    }
    Ok(())
}
