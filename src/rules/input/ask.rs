//! One view of an elicitation, sampling or roots request, whether sent alone, in `inputRequests` or in a -32042 error.

use super::capability;
use crate::protocol::names::code;
use crate::protocol::{Revision, Side};
use crate::rules::{Findings, elicitation, roots, sampling, tools};
use crate::state::{Context, Id, Locate, Message, MessageKind};
use crate::syntax::json::{Kind, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AskKind {
    Elicitation,
    Sampling,
    Roots,
}

impl AskKind {
    fn of(method: &str) -> Option<AskKind> {
        match method {
            "elicitation/create" => Some(AskKind::Elicitation),
            "sampling/createMessage" => Some(AskKind::Sampling),
            "roots/list" => Some(AskKind::Roots),
            _ => None,
        }
    }

    pub fn capability(self) -> &'static str {
        match self {
            AskKind::Elicitation => "elicitation",
            AskKind::Sampling => "sampling",
            AskKind::Roots => "roots",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub kind: AskKind,
    pub message: &'a Message,
    /// Its method, or the whole of it where it has none.
    head: Value<'a>,
    params: Option<Value<'a>>,
}

impl<'a> Ask<'a> {
    /// From an object of `message` that has a `method` and `params`.
    pub fn new(message: &'a Message, request: Value<'a>) -> Option<Ask<'a>> {
        let head = request.get("method")?;
        Some(Ask { kind: AskKind::of(head.as_str()?)?, message, head, params: request.get("params") })
    }

    /// A request that the server may not send in its revision is another rule's fault.
    pub fn from_request(request: &'a Message) -> Option<Ask<'a>> {
        let location = request.location;
        if location.from != Side::Server || request.kind != MessageKind::Request || location.revisions.is_stateless() {
            return None;
        }
        let has_elicitation = location.revisions.newest() >= Some(Revision::V2025_06_18);
        Ask::new(request, request.value()).filter(|ask| ask.kind != AskKind::Elicitation || has_elicitation)
    }

    #[inline(always)]
    pub fn all_in(message: &'a Message) -> Vec<Ask<'a>> {
        let is_plain_result = message.result_type() == Some("complete") && message.method() != "tasks/get";
        if message.location.from != Side::Server || is_plain_result { Vec::new() } else { Ask::search(message) }
    }

    #[cold]
    fn search(message: &'a Message) -> Vec<Ask<'a>> {
        let embedded = input_requests(message).into_iter().flat_map(Value::members);
        let required = required_elicitations(message).into_iter().flat_map(Value::items);
        Ask::from_request(message)
            .into_iter()
            .chain(embedded.filter_map(|(_, request)| Ask::new(message, request)))
            .chain(required.map(|head| Ask { kind: AskKind::Elicitation, message, head, params: Some(head) }))
            .collect()
    }

    /// `null` counts as absent.
    pub fn param(&self, name: &str) -> Option<Value<'a>> {
        self.params?.get(name).filter(|value| !value.is_null())
    }

    pub fn at(&self, value: Value<'a>) -> impl Locate + Copy + use<'a> {
        self.message.at(value)
    }

    pub fn place(&self) -> impl Locate + Copy + use<'a> {
        self.at(self.head)
    }

    /// Points at `value`, or at the ask if there is none.
    pub fn at_or_place(&self, value: Option<Value<'a>>) -> impl Locate + Copy + use<'a> {
        self.at(value.unwrap_or(self.head))
    }

    /// Returns the mode of an elicitation.
    pub fn mode(&self) -> &'a str {
        self.param("mode").and_then(Value::as_str).unwrap_or("form")
    }

    /// Whether the client's capability for this kind of ask passes `test`; `None` if that is unknown.
    /// For a task, the call that made it counts as much as the poll.
    pub fn is_declared(&self, cx: &Context, test: impl Fn(Value) -> bool) -> Option<bool> {
        let declares = |message| {
            let capability = cx.capabilities(Side::Client, message)?.get(self.kind.capability());
            Some(capability.is_some_and(|capability| !capability.is_null() && test(capability)))
        };
        let Some(task) = task_in(self.message) else { return declares(self.message) };
        let call = cx.session.tasks.get(&(Side::Server, Id::of(task.get("taskId")?)))?;
        Some(declares(call)? || declares(self.message) == Some(true))
    }

    pub fn judge(&self, cx: &Context, out: &mut Findings) {
        // An error only says what would be needed, so it uses no capability.
        if self.message.kind != MessageKind::Error {
            capability::input_undeclared(self, cx, out);
            elicitation::elicitation_mode_undeclared(self, cx, out);
            sampling::sampling_tools_undeclared(self, cx, out);
        }
        sampling::sampling_deprecated(self, out);
        roots::roots_deprecated(self, out);
        match self.kind {
            AskKind::Elicitation => elicitation::judge_ask(self, out),
            AskKind::Sampling => sampling::judge_ask(self, cx, out),
            AskKind::Roots => {}
        }
    }

    /// `answer` is the client's result, somewhere in `message`.
    pub fn judge_answer(&self, message: &Message, answer: Value, cx: &Context, out: &mut Findings) {
        capability::input_served_undeclared(self, message, answer, cx, out);
        match self.kind {
            AskKind::Elicitation => elicitation::judge_answer(self, message, answer, out),
            AskKind::Sampling => sampling::judge_answer(self, message, answer, out),
            AskKind::Roots => roots::judge_answer(message, answer, out),
        }
    }
}

/// The task that a message of the tasks extension reports on.
fn task_in(message: &Message) -> Option<Value<'_>> {
    match message.method() {
        "tasks/get" => message.result(),
        "notifications/tasks" => message.params(),
        _ => None,
    }
}

pub fn input_requests(message: &Message) -> Option<Value<'_>> {
    if message.location.from != Side::Server || !message.location.revisions.is_stateless() {
        return None;
    }
    let round = || message.result().filter(|_| message.result_type() == Some("input_required"));
    task_in(message).or_else(round)?.get("inputRequests")
}

pub fn required_elicitations(message: &Message) -> Option<Value<'_>> {
    let is_that_error = message.location.revisions.single() == Some(Revision::V2025_11_25)
        && message.location.from == Side::Server
        && message.error_code() == Some(code::URL_ELICITATION_REQUIRED);
    message.error().filter(|_| is_that_error)?.path(&["data", "elicitations"])
}

/// The answers that a retry or a `tasks/update` carries.
pub fn input_responses(request: &Message) -> impl Iterator<Item = (&str, Value<'_>)> + Clone {
    request.param("inputResponses").into_iter().flat_map(Value::members)
}

/// Returns a digest that ignores the order of members. Unequal values may share one.
pub fn content_digest(value: Value) -> u64 {
    let scalar = |value: Value| match value.kind() {
        Kind::Array | Kind::Object => 0,
        _ => value.as_f64().map_or_else(|| Id::digest(value.as_str().unwrap_or(value.raw())), f64::to_bits),
    };
    value.descendants().map(scalar).fold(0, u64::wrapping_add)
}

/// A final result that does not report a tool's failure.
pub fn is_success(response: &Message) -> bool {
    response.result_type() == Some("complete") && !response.result().is_some_and(tools::is_error)
}
