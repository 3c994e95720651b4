//! The client's calls in a recording, and how each ended. It reads the replay's own captures too.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::capture::provocation;
use crate::capture::record::{Action, End};
use crate::engine::Observer;
use crate::protocol::Side;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Message, WireLocation, created_task};
use crate::syntax::json::Value;
use crate::syntax::text::shorten;
use crate::syntax::{fingerprint, pseudonym};

/// Calls past either limit are not sent, and a note counts them.
const MAX_CALLS: usize = 10_000;
const MAX_BYTES: usize = 256 * 1024 * 1024;
const KEPT_CHARS: usize = 2000;
/// The members of a result that its caller reads.
const CONTENT: [&str; 4] = ["content", "structuredContent", "contents", "messages"];
pub const OK: &str = "ok";

pub struct Ending {
    /// `ok`, `tool error`, an error's code or an HTTP status.
    pub outcome: String,
    /// The text of the result or of the error.
    pub text: String,
    /// Of a result's content, unless that holds a pseudonym, which differs from run to run.
    pub hash: Option<String>,
}

pub struct RecordedCall {
    pub request: Rc<Message>,
    pub ending: Option<Ending>,
    /// The server asked for input, on which the ending depends.
    pub has_asked: bool,
    /// In a replay's capture, the number of the call that it repeats.
    pub repeats: Option<usize>,
}

#[derive(Default)]
pub struct Recording {
    pub calls: Vec<RecordedCall>,
    /// How many were past a bound.
    pub left_out: u64,
    indices: HashMap<*const Message, usize>,
    bytes: usize,
    case: Option<usize>,
    /// Only the calls that repeat another are wanted.
    is_replay: bool,
}

/// Fills a recording from the engine's hooks.
#[derive(Clone, Default)]
pub struct CallReader(pub Rc<RefCell<Recording>>);

impl CallReader {
    pub fn of_replay() -> CallReader {
        CallReader(Rc::new(RefCell::new(Recording { is_replay: true, ..Recording::default() })))
    }

    fn update(&self, request: &Message, change: impl FnOnce(&mut RecordedCall)) {
        let Recording { calls, indices, .. } = &mut *self.0.borrow_mut();
        if let Some(call) = indices.get(&std::ptr::from_ref(request)).and_then(|index| calls.get_mut(*index)) {
            change(call);
        }
    }

    fn end(&self, request: &Message, outcome: String, text: &str, hash: Option<String>) {
        let text = shorten(text, KEPT_CHARS).into_owned();
        self.update(request, |call| call.ending = Some(Ending { outcome, text, hash }));
    }

    fn note_result(&self, request: &Message, result: Value) {
        let parts = Vec::from_iter(CONTENT.iter().filter_map(|name| result.get(name)));
        let mut content = serde_json::Value::from_iter(parts.iter().map(|part| part.to_serde()));
        content.sort_all_objects();
        let json = content.to_string();
        let texts =
            Vec::from_iter(parts.iter().flat_map(|part| part.descendants()).filter_map(|it| it.get_str("text")));
        let text = if texts.is_empty() && !parts.is_empty() { json.clone() } else { texts.join("\n") };
        let has_failed = result.get("isError").and_then(Value::as_bool) == Some(true);
        let hash = (!pseudonym::is_in(&json)).then(|| fingerprint(&json, 16));
        self.end(request, if has_failed { "tool error" } else { OK }.to_owned(), &text, hash);
    }
}

/// Whether it makes sense without the session, cursor, round or task that it was part of.
fn stands_alone(request: &Message) -> bool {
    let method = request.method();
    !(matches!(method, "" | "initialize" | "server/discover" | "subscriptions/listen") || method.starts_with("tasks/"))
        && ["cursor", "requestState", "inputResponses"].iter().all(|name| request.param(name).is_none())
}

impl Observer for CallReader {}

impl Check for CallReader {
    fn action(&mut self, action: &Action, _: WireLocation, _: &Context, _: &mut Findings) {
        if action.subject == provocation::CASE {
            self.0.borrow_mut().case = action.detail.as_deref().and_then(super::number_of);
        }
    }

    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        let recording = &mut *self.0.borrow_mut();
        if request.location.from != Side::Client {
            let latest = recording.calls.last_mut().filter(|call| call.ending.is_none() && request.method() != "ping");
            return latest.into_iter().for_each(|call| call.has_asked = true);
        }
        let repeats = recording.case.take();
        if !stands_alone(request) || recording.is_replay && repeats.is_none() {
            return;
        }
        recording.bytes = recording.bytes.saturating_add(request.weight());
        if recording.calls.len() < MAX_CALLS && recording.bytes < MAX_BYTES {
            recording.indices.insert(Rc::as_ptr(request), recording.calls.len());
            recording.calls.push(RecordedCall { request: Rc::clone(request), ending: None, has_asked: false, repeats });
        } else {
            recording.left_out += 1;
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, _: &mut Findings) {
        match response.result() {
            Some(_) if response.result_type() == Some("input_required") => {
                self.update(&call.request, |call| call.has_asked = true);
            }
            Some(_) if created_task(response).is_some() => {}
            Some(result) => self.note_result(&call.request, result),
            None => {
                let outcome = response.error_code().map_or("error".into(), |code| format!("error {code}"));
                self.end(
                    &call.request,
                    outcome,
                    response.error().and_then(|it| it.get_str("message")).unwrap_or(""),
                    None,
                );
            }
        }
    }

    /// This is where a task's result arrives.
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, _: &Context, _: &mut Findings) {
        if message.request.as_deref().is_none_or(|answered| !std::ptr::eq(answered, request)) {
            self.note_result(request, result);
        }
    }

    fn unanswered(&mut self, call: &Call, _: &End, cx: &Context, _: &mut Findings) {
        // A client repeats a request after a redirect or a login, so that is not how its call ended.
        let is_ending = |status: &u16| *status >= 400 && (self.0.borrow().is_replay || !matches!(status, 401 | 403));
        if let Some(status) = cx.status().filter(is_ending) {
            self.end(&call.request, format!("HTTP {status}"), "", None);
        }
    }
}
