use std::rc::Rc;

use super::registry::{PerSession, registry};
use super::{Check, Findings};
use crate::capture::record::{End, EndReason};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, ErrorCause, Evidence, Id, Locate, Message, Table, Transport, WireLocation, timing};
use crate::syntax::json::{Kind, Value};

pub type Checks = registry![PerSession<Cancelling>, PerSession<Reacting>];

fn is_cancellation(message: &Message) -> bool {
    message.method() == "notifications/cancelled"
}

/// What a cancellation may name.
#[derive(Default)]
pub struct Cancelling {
    /// Cancellations over HTTP whose request may still be on its way.
    unmatched: Table<(Side, Id), Evidence, 64>,
}

impl Check for Cancelling {
    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if let Some(id) = request.id.as_ref().filter(|_| !self.unmatched.is_empty()) {
            self.unmatched.remove(&(request.location.from, id.clone()));
        }
    }

    fn notification(&mut self, cancel: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_id = |id: &Value| id.kind() == Kind::String || id.is_integer();
        let Some(named) =
            Some(cancel).filter(|cancel| is_cancellation(cancel)).and_then(|cancel| cancel.param("requestId"))
        else {
            return;
        };
        if !is_id(&named) {
            return;
        }
        if cancel.location.from == Side::Server && cancel.location.revisions.is_stateless() {
            server_cancels_request(cancel, named, cx, out);
        } else if !cx.session.shared && !initialize_cancelled(cancel, named, cx, out) {
            self.judge_target(cancel, named, cx, out);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        for ((from, id), cancel) in self.unmatched.iter() {
            // The capture may have ended while the request was on its way, and a server's request is lost
            // if it has no stream to travel on.
            let is_certain = *from == Side::Client && cx.has_passed(timing::CROSSING, &cancel.location);
            let level = if is_certain { Level::Must } else { Level::Should };
            cancel_unknown_request(cancel, id, level, cx, out);
        }
    }
}

impl Cancelling {
    fn judge_target(&mut self, cancel: &Message, named: Value, cx: &Context, out: &mut Findings) {
        let (id, from, place, calls) = (Id::of(named), cancel.location.from, cancel.at(named), &cx.session.calls);
        if calls.open_with_id(from, &id).next().is_some() {
            out.exercised(Rule::CancelUnknownRequest, place);
            out.exercised(Rule::CancelAfterResponse, place);
        } else if let Some(finished) = calls.finished(from, &id) {
            let Some(response) = finished.response.filter(|response| !cx.session.missed_since(from, response)) else {
                return;
            };
            let is_late = cx.has_passed(timing::CROSSING, &response)
                && !cancel.location.approximate
                && cx.session.tasks.is_empty();
            out.report_if(is_late, Rule::CancelAfterResponse, place, || {
                format!(
                    "the {from} cancelled request {id} more than {} s after its response",
                    timing::CROSSING.as_secs()
                )
            })
            .related(&finished.request, "the request");
        } else if cx.session.transport == Transport::Stdio {
            cancel_unknown_request(place, &id, Level::Must, cx, out);
        } else {
            self.unmatched.insert((from, id), place.evidence());
        }
    }
}

fn cancel_unknown_request(place: impl Locate, id: &Id, level: Level, cx: &Context, out: &mut Findings) {
    let from = place.location().from;
    if cx.session.heard_all_from(from) && !cx.session.calls.forgot() {
        out.report(
            Rule::CancelUnknownRequest,
            place,
            format!("the {from} cancelled request {id}, which it never sent"),
        )
        .at_most(level);
    }
}

/// Whether it was.
fn initialize_cancelled(cancel: &Message, named: Value, cx: &Context, out: &mut Findings) -> bool {
    let initialize = cx.session.handshake.request.as_ref().filter(|_| cancel.location.from == Side::Client);
    let Some(initialize) = initialize else { return false };
    let id = Id::of(named);
    let is_reused = cx.session.calls.open_with_id(Side::Client, &id).any(|call| !Rc::ptr_eq(&call.request, initialize));
    let is_named = initialize.id.as_ref() == Some(&id) && !is_reused;
    out.report_if(is_named, Rule::InitializeCancelled, cancel.at(named), || "the client cancelled `initialize`")
        .related(initialize, "the request");
    is_named
}

fn server_cancels_request(cancel: &Message, named: Value, cx: &Context, out: &mut Findings) {
    let (id, calls) = (Id::of(named), &cx.session.calls);
    let method = match cx.exchange {
        Some(exchange) => exchange.calls.iter().find(|call| call.id == id).map(|call| call.request.method()),
        None => {
            let open = calls.open_with_id(Side::Client, &id).next_back().map(|call| call.request.method());
            open.or_else(|| Some(&calls.finished(Side::Client, &id)?.request.method))
        }
    };
    let knows_requests = match cx.exchange {
        Some(exchange) => !exchange.calls.is_empty(),
        None => cx.session.heard_all_from(Side::Client) && !calls.forgot(),
    };
    if knows_requests {
        out.report_if(method != Some("subscriptions/listen"), Rule::ServerCancelsRequest, cancel.at(named), || {
            format!("the server cancelled {id}, which is not a `subscriptions/listen` of the client")
        })
        .at_most(cx.presumed_stateless_duty(cancel));
    }
}

/// What follows a cancellation.
#[derive(Default)]
pub struct Reacting {
    /// By receiver, the latest request that it has answered. On a pipe it has read all before that.
    read_up_to: [u64; 2],
    /// Cancelled calls, by receiver and progress token.
    cancelled: Table<(Side, Id), Rc<Call>, 64>,
    /// The `requestState` of late responses to cancelled requests.
    late_states: Table<Id, Evidence, 16>,
    /// The client's last word, if that was a cancellation, and whether it crossed the response.
    last_word: Option<(Evidence, bool)>,
}

impl Check for Reacting {
    fn message(&mut self, message: &Rc<Message>, _: &Context, _: &mut Findings) {
        if message.location.from == Side::Client {
            self.last_word = None;
        }
    }

    fn request(&mut self, request: &Rc<Message>, _: &Context, out: &mut Findings) {
        if self.late_states.is_empty() {
            return;
        }
        let state = request.param("requestState");
        match state.and_then(|state| self.late_states.remove(&Id::of(state))) {
            Some(response) => {
                out.report(
                    Rule::CancelledRequestResumed,
                    request,
                    "the client went on with a request that it had cancelled",
                )
                .related(response, "the late response");
            }
            None => out.exercised(Rule::CancelledRequestResumed, request),
        }
    }

    fn notification(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if cx.session.shared {
            return;
        }
        if is_cancellation(message) {
            self.note_cancellation(message, cx);
        } else if message.method() == "notifications/progress"
            && let Some(token) = message.param("progressToken")
            && let Some(call) = self.cancelled.get(&(message.location.from, Id::of(token)))
        {
            self.cancellation_ignored(message, "reported progress for", call, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if let Some(token) = call.request.meta(meta::PROGRESS_TOKEN).filter(|_| !self.cancelled.is_empty()) {
            self.cancelled.remove(&(response.location.from, Id::of(token)));
        }
        let by_asker = call.cancelled.get().filter(|cancel| cancel.from == call.sender() && !cx.session.shared);
        if let Some(cancel) = by_asker {
            out.exercised(Rule::CrashOnCancel, response);
            if !cancelled_request_answered(response, call, cancel, out) {
                self.cancellation_ignored(response, "answered", call, cx, out);
            }
            if let Some(state) = response.result().and_then(|result| result.get("requestState")) {
                self.late_states.insert(Id::of(state), response.evidence());
            }
        }
        let read = &mut self.read_up_to[usize::from(response.location.from != Side::Client)];
        *read = call.request.location.sequence.max(*read);
    }

    fn stdio_end(&mut self, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        // A server that dies closes its stdout first.
        if end.reason == EndReason::Closed && end.by == Some(Side::Server) {
            return;
        }
        let Some((cancel, crossed)) = self.last_word.take() else { return };
        let Some(code) = end.code.filter(|code| end.reason == EndReason::Exited && *code != 0) else { return };
        if !cx.has_passed(timing::CROSSING, &cancel.location)
            && !cx.session.missed_since(Side::Client, &cancel.location)
        {
            out.report(
                Rule::CrashOnCancel,
                location,
                format!("the server exited with code {code} right after a cancellation"),
            )
            .related(cancel, "the cancellation")
            .at_most(if crossed { Level::Must } else { Level::Should });
        }
    }
}

impl Reacting {
    fn note_cancellation(&mut self, cancel: &Message, cx: &Context) -> Option<()> {
        let (from, id, calls) = (cancel.location.from, Id::of(cancel.param("requestId")?), &cx.session.calls);
        let call = calls.open_with_id(from, &id).next_back();
        if from == Side::Client && cx.session.transport == Transport::Stdio {
            self.last_word = Some((cancel.evidence(), call.is_none() && calls.finished(from, &id).is_some()));
        }
        let token = call?.request.meta(meta::PROGRESS_TOKEN)?;
        self.cancelled.insert((from.peer(), Id::of(token)), Rc::clone(call?));
        Some(())
    }

    fn cancellation_ignored(&self, message: &Message, verb: &str, call: &Call, cx: &Context, out: &mut Findings) {
        let (Some(cancel), from) = (call.cancelled.get(), message.location.from) else { return };
        let was_read = cx.session.transport == Transport::Stdio
            && self.read_up_to[usize::from(from != Side::Client)] > cancel.sequence
            || !message.location.approximate && cx.has_passed(timing::CROSSING, &cancel);
        // A newer request may have taken over the progress token.
        let token = call.request.meta(meta::PROGRESS_TOKEN).filter(|_| !message.kind.is_response());
        let is_taken_over = |token: Value| {
            let mut newer = cx.session.calls.open().rev().take_while(|other| other.number > call.number).take(64);
            newer.any(|other| other.request.meta(meta::PROGRESS_TOKEN).is_some_and(|own| own.same_as(token)))
        };
        out.report_if(was_read && !token.is_some_and(is_taken_over), Rule::CancellationIgnored, message, || {
            format!("the {from} {verb} request {} well after it was cancelled", call.id)
        })
        .topic(verb)
        .related(cancel, "the cancellation");
    }
}

/// Whether the response itself admits that the cancellation was acted on.
fn cancelled_request_answered(response: &Message, call: &Call, cancel: WireLocation, out: &mut Findings) -> bool {
    let admits = ErrorCause::of(response).is(ErrorCause::Cancelled);
    out.report_if_likely(admits, Rule::CancelledRequestAnswered, response, || {
        format!("the {} stopped request {} as asked, but answered it all the same", response.location.from, call.id)
    })
    .related(cancel, "the cancellation");
    admits == Some(true)
}
