//! Requests and malformed input that never got an answer.

use std::rc::Rc;
use std::time::Duration;

use super::refusals::{self, Flaw, Malformed, NOT_A_REQUEST, NOT_JSON};
use super::{ENVELOPE_FAULTS, has_bad_params, is_anonymous_error};
use crate::capture::provocation;
use crate::capture::record::{Action, End, EndReason};
use crate::protocol::methods::Method;
use crate::protocol::names::code;
use crate::protocol::{Revision, Side};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{
    BodyState, Call, Context, Evidence, Exchange, ListKind, Locate, Message, MessageKind, Pairing, Purpose, Transport,
    Unreadable, WireLocation, timing,
};
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::quote;

/// Common parsers give up at 128 levels, and some sooner.
const DEEP: usize = 100;
const IN_BATCH: &str = ", which came in a batch";

/// A capture can end at any moment, so silence counts only when the receiver went on to later requests.
#[derive(Default)]
pub struct Silence {
    receivers: [Receiver; 2],
    /// The client's oldest malformed line that has not been refused yet.
    unrefused: Option<Malformed>,
    /// The client has begun to shut the server down.
    is_closing: bool,
    /// The client is the prober, so `server-crashed` reports a crash.
    is_probed: bool,
}

/// Positions in the capture, as `WireLocation::sequence`.
#[derive(Default)]
struct Receiver {
    /// The request and response of its latest round trip that began after the one before had ended.
    round: (u64, u64),
    /// Requests before this were overtaken by two round trips, one after the other.
    overtaken: u64,
    /// Its latest error that named no request, and so may be for any before it.
    anonymous_error: u64,
}

impl Check for Silence {
    fn unreadable(&mut self, text: &Unreadable, cx: &Context, _: &mut Findings) {
        self.expect_refusal(text, &NOT_JSON, cx);
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, _: &mut Findings) {
        // A botched response gets no answer.
        let is_awaited = |id| cx.session.calls.open_with_id(Side::Server, id).next().is_some();
        if message.kind == MessageKind::Invalid && !message.id.as_ref().is_some_and(is_awaited) {
            self.expect_refusal(message, &NOT_A_REQUEST, cx);
        }
    }

    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        let (from, now) = (response.location.from, response.location.sequence);
        let receiver = &mut self.receivers[usize::from(from != Side::Client)];
        let Some(call) = pairing.call() else {
            receiver.anonymous_error = now;
            if let Some(line) = self.unrefused.take_if(|_| from == Side::Server) {
                malformed_request_ignored(AfterMalformed::Answered(response), cx, out);
                refusals::malformed_request_served(response, Some(&line), out);
                refusals::malformed_request_wrong_code(response, Some(&line), cx, out);
            }
            return;
        };
        request_unanswered(response, false, cx, out);
        if is_anonymous_error(response) || response.error_code() == Some(code::PARSE_ERROR) {
            receiver.anonymous_error = now;
        }
        if call.request.location.sequence > receiver.round.1 {
            receiver.overtaken = receiver.round.0;
            receiver.round = (call.request.location.sequence, now);
        }
        self.stop_expecting_refusal(self.receivers[1].overtaken, cx, out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        if exchange.purpose == Purpose::Post && exchange.request_body == BodyState::Unreadable {
            malformed_request_ignored(AfterMalformed::PostEnded(exchange), cx, out);
        }
    }

    fn stdio_end(&mut self, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        self.is_closing |=
            end.reason == EndReason::Signalled || end.reason == EndReason::Closed && end.by == Some(Side::Client);
        let has_failed = end.reason == EndReason::Exited && end.code.is_some_and(|code| code != 0) && !self.is_closing;
        if let Some((line, _)) = self.unrefused.take_if(|_| has_failed && !self.is_probed && cx.session.gap.is_none()) {
            malformed_request_ignored(AfterMalformed::Exited(line, location), cx, out);
        }
    }

    fn action(&mut self, action: &Action, _: WireLocation, _: &Context, _: &mut Findings) {
        self.is_probed |= action.subject == provocation::CASE;
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.stop_expecting_refusal(self.receivers[1].round.0, cx, out);
        // On Streamable HTTP, the end of the POST tells more than this could.
        let is_delivered = |call: &&Rc<Call>| match cx.session.transport {
            Transport::Stdio => true,
            Transport::HttpSse => call.sender() == Side::Client && !cx.session.shared,
            Transport::StreamableHttp => false,
        };
        cx.session.calls.open().filter(is_delivered).for_each(|call| self.check_open_call(call, cx, out));
    }
}

impl Silence {
    fn expect_refusal(&mut self, line: impl Locate, flaw: &'static Flaw, cx: &Context) {
        if cx.session.transport == Transport::Stdio && line.location().from == Side::Client {
            self.unrefused.get_or_insert_with(|| (line.evidence(), flaw));
        }
    }

    fn stop_expecting_refusal(&mut self, before: u64, cx: &Context, out: &mut Findings) {
        if let Some((line, _)) = self.unrefused.take_if(|(line, _)| line.location.sequence < before) {
            malformed_request_ignored(AfterMalformed::LineOvertaken(line), cx, out);
        }
    }

    fn check_open_call(&self, call: &Call, cx: &Context, out: &mut Findings) {
        let (request, side) = (&call.request, call.sender().peer());
        let (receiver, sent) = (&self.receivers[usize::from(side != Side::Client)], request.location);
        // A server of the handshake era may ignore any stateless request.
        let is_excused = call.cancelled.get().is_some()
            || receiver.anonymous_error > sent.sequence
            || cx.session.missed_since(side, &sent)
            || request.faults.has_any(&[Rule::NotificationHasId, Rule::InitializeNotFirst])
            || sent.revisions.is_stateless() && (side == Side::Client || !cx.session.revealed_stateless);
        // A client that went on from a later response on the same pipe has read this request too.
        let overtaken = receiver.overtaken.max(self.receivers[1].overtaken);
        if !is_excused && is_invalid_request(request) {
            let is_overtaken = sent.sequence < receiver.round.0;
            malformed_request_ignored(AfterMalformed::Open { request, is_overtaken }, cx, out);
        } else if !is_excused && sent.sequence < overtaken {
            request_unanswered(request, false, cx, out);
        }
    }
}

pub fn is_invalid_request(request: &Message) -> bool {
    request.faults.has_any(ENVELOPE_FAULTS)
        || request.is_batched() && request.location.revisions != Revision::V2025_03_26.into()
}

/// What followed a malformed line, request or POST.
pub enum AfterMalformed<'a> {
    Answered(&'a Message),
    LineOvertaken(Evidence),
    Exited(Evidence, WireLocation),
    Open { request: &'a Message, is_overtaken: bool },
    PostEnded(&'a Exchange),
}

pub fn malformed_request_ignored(after: AfterMalformed, cx: &Context, out: &mut Findings) {
    let rule = Rule::MalformedRequestIgnored;
    match after {
        AfterMalformed::Answered(response) => out.exercised(rule, response),
        AfterMalformed::LineOvertaken(line) if cx.session.missed_since(Side::Server, &line.location) => {}
        AfterMalformed::LineOvertaken(line) => {
            let text = "the server answered later requests, but sent no error for this malformed line";
            out.report(rule, line.against(Side::Server), text);
        }
        AfterMalformed::Exited(line, exit) => {
            let text = "the server failed without having sent an error for this malformed line";
            out.report(rule, line.against(Side::Server), text).topic("exit").related(exit, "it exited here");
        }
        AfterMalformed::Open { request, is_overtaken } => {
            let (side, method) = (request.location.from.peer(), quote(request.method()));
            let text = || format!("the {side} answered later requests, but sent no error for this malformed {method}");
            out.report_if(is_overtaken, rule, request.at_path(&["id"]).against(side), text);
        }
        AfterMalformed::PostEnded(post) => {
            let (Some(status @ (200..300 | 500)), Some(head)) = (post.status(), post.response_head()) else { return };
            let is_bare = post.answer.is_none() && matches!(post.response_body, BodyState::Empty | BodyState::Present);
            if is_bare && post.calls.is_empty() && !post.revisions.contains(Revision::V2024_11_05) {
                let text = format!("a POST that holds no valid message got status {status} and no JSON-RPC error");
                out.report(rule, head, text).topic("status").related(post.request_head(), "the request");
            }
        }
    }
}

/// `message` is a response, or a request that later ones overtook. `is_given_up` means that the prober stopped waiting.
pub fn request_unanswered(message: &Message, is_given_up: bool, cx: &Context, out: &mut Findings) {
    if message.kind.is_response() {
        return out.exercised(Rule::RequestUnanswered, message);
    }
    let Some((timeout, why)) = reason_to_expect_answer(message) else { return out.abstained(Rule::RequestUnanswered) };
    // A list may have to be fetched from elsewhere, and without a clock nothing shows how long that has taken.
    if cx.now.is_none() && !is_given_up && why.is_empty() && ListKind::listed_by(message.method()).is_some() {
        return out.undecided(Rule::RequestUnanswered);
    }
    if is_given_up || cx.now.is_none() || cx.has_passed(timeout, &message.location) {
        let (side, method) = (message.location.from.peer(), quote(message.method()));
        let topic = why.trim_start_matches(", ");
        let what = if why == IN_BATCH { "this batch".to_owned() } else { format!("this {method}{why}") };
        let text = format!("the {side} went on to later requests, but never answered {what}");
        // A receiver that drops one line that it cannot parse drops them all.
        let cause = if parser_trap(message.value()).is_some() { "unparsed" } else { topic };
        out.report(Rule::RequestUnanswered, message.at_path(&["id"]).against(side), text)
            .topic(topic)
            .cause(cause)
            .clause_if(message.method() == "ping" && why.is_empty(), "ping.empty-reply");
    }
}

/// Returns how long the answer may take and why, or `None` for a request that may simply run for long.
pub fn reason_to_expect_answer(request: &Message) -> Option<(Duration, &'static str)> {
    let (method, why) = (request.method(), if request.is_batched() { IN_BATCH } else { "" });
    if let Some(why) = parser_trap(request.value()) {
        // The line may have been read after all, by a tool that takes its time.
        Some((timing::QUICK_ANSWER, why))
    } else if has_bad_params(request) {
        Some((timing::INSTANT_ANSWER, ", whose params call for an error"))
    } else if matches!(method, "ping" | "logging/setLevel") {
        Some((timing::INSTANT_ANSWER, why))
    } else if ListKind::listed_by(method).is_some() || matches!(method, "initialize" | "server/discover") {
        Some((timing::QUICK_ANSWER, why))
    } else {
        (Method::named(method).is_none() && request.is_bare())
            .then_some((timing::QUICK_ANSWER, ", a method that it may not know"))
    }
}

/// Legal JSON on which common parsers and line readers give up.
pub fn parser_trap(message: Value) -> Option<&'static str> {
    if message.document().depth() > DEEP {
        return Some(", which is nested very deeply");
    }
    message.descendants().find_map(|value| match (value.kind(), value.raw()) {
        (Kind::Number, _) if value.as_f64().is_some_and(f64::is_infinite) => Some(", which holds a huge number"),
        (Kind::String, raw) if raw.contains(['\u{85}', '\u{2028}', '\u{2029}']) => {
            Some(", which holds a Unicode line separator")
        }
        (Kind::String, raw) if raw.contains("\\u") => {
            let text = value.as_str()?;
            let lone_surrogate = text.contains(char::REPLACEMENT_CHARACTER) && raw.to_lowercase().contains("\\ud");
            let nul = || text.contains('\0').then_some(", which holds a NUL character");
            lone_surrogate.then_some(", which holds an unpaired surrogate").or_else(nul)
        }
        _ => None,
    })
}
