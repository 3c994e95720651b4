//! The calls of a capture, as cases.

use serde_json::{Value, json};

use super::{Case, Era, Plan, Server};
use crate::capture::record::{Entry, Event, FrameKind};
use crate::protocol::Side;
use crate::protocol::methods::Method;
use crate::protocol::names::meta;
use crate::syntax::{pseudonym, sse};

const MAX_CALLS: usize = 10_000;
const MAX_BYTES: usize = 256 * 1024 * 1024;

/// The requests of a recording that can be sent again.
#[derive(Default)]
pub struct Calls {
    messages: Vec<Value>,
    bytes: usize,
    /// How many were past a bound.
    pub left_out: u64,
}

impl Calls {
    pub fn note(&mut self, entry: Entry) {
        let Event::Frame(frame) = entry.record.event else { return };
        let text = match (frame.from, frame.kind) {
            (Side::Client, FrameKind::Event) => sse::Event::parse(&frame.text).data.unwrap_or_default(),
            (Side::Client, _) => frame.text,
            _ => return,
        };
        self.bytes = self.bytes.saturating_add(text.len());
        let messages = match serde_json::from_str(&text) {
            Ok(Value::Array(batch)) => batch,
            other => Vec::from_iter(other),
        };
        for message in messages.into_iter().filter(stands_alone) {
            if self.messages.len() < MAX_CALLS && self.bytes < MAX_BYTES {
                self.messages.push(message);
            } else {
                self.left_out += 1;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Each call goes to the era that it was made in or, if the server lacks that, to its newest.
    pub fn plan(self, eras: &mut [Era]) {
        for (number, message) in (1..).zip(self.messages) {
            let is_stateless = message["params"]["_meta"].get(meta::PROTOCOL_VERSION).is_some();
            let own = eras.iter().position(|era| era.server.is_stateless() == is_stateless);
            if let Some(era) = eras.get_mut(own.unwrap_or(0)) {
                era.cases.extend(case(number, &message, &era.server));
            }
        }
    }
}

/// Whether it is a request that makes sense without the session, cursor, round or task that it was part of.
fn stands_alone(message: &Value) -> bool {
    let is_bound = |method: &str| {
        matches!(method, "initialize" | "server/discover" | "subscriptions/listen") || method.starts_with("tasks/")
    };
    message.get("id").is_some()
        && message["method"].as_str().is_some_and(|method| !is_bound(method))
        && ["cursor", "requestState", "inputResponses"].iter().all(|name| message["params"].get(name).is_none())
}

fn case(number: u64, message: &Value, server: &Server) -> Vec<Case> {
    let method = message["method"].as_str().unwrap_or_default().to_owned();
    let mut params = message["params"].as_object().cloned().unwrap_or_default();
    let wants_progress = params.remove("_meta").is_some_and(|fields| fields.get(meta::PROGRESS_TOKEN).is_some());
    if wants_progress {
        params.insert("_meta".into(), json!({meta::PROGRESS_TOKEN: format!("progress-{number}")}));
    }
    let params = Value::Object(params);
    let known = Method::named(&method).map(|known| known.sent_by(Side::Client));
    let tool = params["name"].as_str().filter(|_| method == "tools/call");
    let is_barred = method == "tools/call" && tool.is_none_or(|name| !server.may_call(name));
    let subject = [Some(&*number.to_string()), Some(&method), tool].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let calls = usize::from(method == "tools/call");
    let is_redacted = pseudonym::is_in(&params.to_string());

    let mut plan = Plan::new("replay", 0);
    plan.case("call", move |probe| probe.complete(probe.request(&method, params.clone())).map(drop))
        .subject(&subject)
        .calls(calls)
        .unless(is_barred, "the tool may not be called; name it with --allow-tool")
        .unless(known.is_none() && !server.options.allow_destructive, "an unknown method needs --allow-destructive")
        .unless(known.is_some_and(|known| !known.contains(server.revision)), "the server's revision lacks the method")
        .unless(is_redacted, "the capture holds a pseudonym in place of one of its values");
    plan.into_cases()
}
