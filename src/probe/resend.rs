//! The calls of a recording as cases, and how their endings compare with the recorded ones.

mod recorded;

use serde_json::{Value, json};

use super::merge::sanitize;
use super::server::INVENTED;
use super::{Case, Era, Plan, Server};
use crate::capture::redact::is_placeholder;
use crate::protocol::Side;
use crate::protocol::methods::Method;
use crate::protocol::names::meta;
use crate::report::replay::{CallEnding, ChangedCall, Replayed};
use crate::state::Message;
use crate::syntax::pseudonym;
pub use recorded::CallReader;
use recorded::{Ending, OK, Recording};

impl Recording {
    /// Each call goes to the era that it was made in or, if the server lacks that, to its newest.
    pub fn plan(&self, eras: &mut [Era]) {
        for (number, call) in (1..).zip(&self.calls) {
            let is_stateless = call.request.meta(meta::PROTOCOL_VERSION).is_some();
            let own = eras.iter().position(|era| era.server.is_stateless() == is_stateless);
            if let Some(era) = eras.get_mut(own.unwrap_or(0)) {
                era.cases.extend(case(number, &call.request, &era.server));
            }
        }
    }

    /// `replay` holds the calls as they were sent again.
    pub fn compare(&self, replay: &Recording) -> Replayed {
        let mut repeated = Vec::from_iter(replay.calls.iter().filter_map(|call| Some((call.repeats?, call))));
        repeated.sort_by_key(|(number, _)| *number);
        let not_sent = self.calls.len().saturating_sub(repeated.len()) as u64 + self.left_out;
        let mut replayed = Replayed { not_sent, ..Replayed::default() };
        let silence = Ending { outcome: "no result".to_owned(), text: String::new(), hash: None };
        for (number, now) in repeated {
            let recorded = number.checked_sub(1).and_then(|index| self.calls.get(index)).filter(|_| !now.has_asked);
            let Some(before) = recorded.and_then(|call| call.ending.as_ref()) else {
                replayed.not_compared += 1;
                continue;
            };
            let after = now.ending.as_ref().unwrap_or(&silence);
            let has_other_content = before.hash.as_ref().zip(after.hash.as_ref()).is_some_and(|(old, new)| old != new);
            replayed.compared += 1;
            if before.outcome != after.outcome || has_other_content {
                let breaking = before.outcome == OK && after.outcome != OK;
                let [before, after] =
                    [before, after].map(|it| CallEnding { outcome: it.outcome.clone(), text: it.text.clone() });
                let call = sanitize(&subject(number, &now.request));
                replayed.differences.push(ChangedCall { call, before, after, breaking });
            }
        }
        replayed
    }
}

fn subject(number: usize, request: &Message) -> String {
    let tool = request.target().filter(|_| request.method() == "tools/call");
    format!("{number} {} {}", request.method(), tool.unwrap_or_default()).trim_end().to_owned()
}

/// Returns the number in the name of a call's case.
fn number_of(case: &str) -> Option<usize> {
    case.strip_prefix("replay/call:")?.split(' ').next()?.parse().ok()
}

/// Returns true if mcplint, another tool or a person has put something in the place of a secret.
fn is_redacted(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_redacted),
        Value::Object(members) => members.iter().any(|(name, member)| pseudonym::is_in(name) || is_redacted(member)),
        Value::String(text) => {
            let lower = text.to_ascii_lowercase();
            let is_marked = ["[redacted]", "<redacted>", "%5bredacted%5d"].iter().any(|mark| lower.contains(mark));
            is_marked || is_placeholder(text) || pseudonym::is_in(text)
        }
        other => pseudonym::is_number(&other.to_string()),
    }
}

fn case(number: usize, request: &Message, server: &Server) -> Vec<Case> {
    let (method, params) = (request.method().to_owned(), request.params().map(|params| params.to_serde()));
    let is_unreadable = matches!(params, Some(None));
    let mut params = if let Some(Some(Value::Object(params))) = params { params } else { Default::default() };
    let wants_progress = params.remove("_meta").is_some_and(|fields| fields.get(meta::PROGRESS_TOKEN).is_some());
    if wants_progress {
        params.insert("_meta".into(), json!({meta::PROGRESS_TOKEN: format!("progress-{number}")}));
    }
    let params = Value::Object(params);
    let known = Method::named(&method).map(|known| known.sent_by(Side::Client));
    let tool = params["name"].as_str().filter(|_| method == "tools/call");
    // The probe may call the tools whose names it makes up, but this name comes from a file.
    let is_made_up = |name: &str| name.starts_with(INVENTED) && server.tools.iter().all(|tool| tool.name != name);
    let is_barred = method == "tools/call" && tool.is_none_or(|name| !server.may_call(name) || is_made_up(name));
    let (calls, is_redacted) = (usize::from(method == "tools/call"), is_redacted(&params));

    let mut plan = Plan::new("replay", 0);
    plan.case("call", move |probe| probe.complete(probe.request(&method, params.clone())).map(drop))
        .subject(&subject(number, request))
        .calls(calls)
        .unless(is_barred, "the tool is not allowed; name it with --allow-tool")
        .unless(known.is_none() && !server.options.allow_destructive, "an unknown method needs --allow-destructive")
        .unless(known.is_some_and(|known| !known.contains(server.revision)), "the server's revision lacks the method")
        .unless(is_redacted, "the recording holds a pseudonym or a placeholder in place of one of its values")
        .unless(is_unreadable, "its parameters are nested too deeply, or are not Unicode");
    plan.into_cases()
}
