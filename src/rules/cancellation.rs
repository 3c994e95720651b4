//! `notifications/cancelled`: what it may name, and what may follow it.

use std::rc::Rc;

use super::registry::{PerRun, PerSession, SkipPlainCalls, registry};
use super::{Check, Findings};
use crate::capture::record::{End, EndReason};
use crate::protocol::Side;
use crate::protocol::names::header::PROTOCOL_VERSION;
use crate::rulebook::{Level, Rule};
use crate::state::subscriptions::LISTEN;
use crate::state::{Call, Context, ErrorCause, Evidence, Id, Locate, Message, Table, Transport, WireLocation, timing};
use crate::syntax::json::{Kind, Value};

/// The signals by which a process dies of a fault of its own: SIGILL, SIGABRT, SIGBUS, SIGFPE and SIGSEGV.
const FAULT_SIGNALS: [i32; 5] = [4, 6, 7, 8, 11];

pub type Checks = registry![SkipPlainCalls<PerRun<Openings>>, PerSession<Targets>, PerSession<Reactions>];

/// The `requestId` of a cancellation.
fn named_request(message: &Message) -> Option<Value<'_>> {
    (message.method() == "notifications/cancelled").then(|| message.param("requestId"))?
}

fn is_by_stateless_server(cancel: &Message) -> bool {
    cancel.location.from == Side::Server && cancel.location.revisions.is_stateless()
}

/// The unanswered `initialize` requests over HTTP, by endpoint, `User-Agent` and id. A cancellation of one has no
/// session to arrive in.
#[derive(Default)]
pub struct Openings(Table<(u64, u64, Id), Evidence, 64>);

impl Check for Openings {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, _: &mut Findings) {
        if request.method() == "initialize"
            && let Some(key) = request.id.as_ref().and_then(|id| Openings::key(id, cx))
        {
            self.0.insert(key, request.evidence());
        }
    }

    fn notification(&mut self, cancel: &Rc<Message>, cx: &Context, out: &mut Findings) {
        named_request(cancel).into_iter().for_each(|named| self.initialize_cancelled(cancel, named, cx, out));
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, _: &mut Findings) {
        if response.method() == "initialize"
            && let Some(key) = Openings::key(&call.id, cx)
        {
            self.0.remove(&key);
        }
    }
}

impl Openings {
    fn key(id: &Id, cx: &Context) -> Option<(u64, u64, Id)> {
        Some((cx.endpoint.number, cx.exchange?.agent(), id.clone()))
    }

    fn initialize_cancelled(&self, cancel: &Message, named: Value, cx: &Context, out: &mut Findings) {
        let (rule, id, session) = (Rule::InitializeCancelled, Id::of(named), cx.session);
        let (initialize, is_named) = match &session.handshake.request {
            _ if cancel.location.from != Side::Client => return out.abstained(rule),
            Some(own) if !session.shared => (own.evidence(), own.id.as_ref() == Some(&id)),
            _ => {
                // A client that has finished a handshake states its version.
                let is_unopened = cx.exchange.is_some_and(|post| post.request_head().lacks(PROTOCOL_VERSION));
                let key = Openings::key(&id, cx).filter(|_| session.shared && is_unopened);
                let Some(pending) = key.and_then(|key| self.0.get(&key)) else { return out.abstained(rule) };
                (pending.clone(), true)
            }
        };
        let finished = session.calls.finished(Side::Client, &id).map(|call| call.request.method.as_str());
        let open = session.calls.open_with_id(Side::Client, &id).map(|call| call.request.method());
        let is_reused = open.chain(finished).any(|method| method != "initialize");
        let revisions = if session.shared { initialize.location.revisions } else { cancel.location.revisions };
        let place = cancel.at(named).under(revisions);
        out.report_if(is_named && !is_reused, rule, place, || "the client cancelled `initialize`")
            .related(initialize, "the request");
    }
}

/// What a cancellation may name.
#[derive(Default)]
pub struct Targets {
    /// Cancellations over HTTP whose request may still be on its way. A forgotten one is not judged.
    unmatched: Table<(Side, Id), Evidence, 64>,
}

impl Check for Targets {
    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if let Some(id) = request.id.as_ref().filter(|_| !self.unmatched.is_empty()) {
            self.unmatched.remove(&(request.location.from, id.clone()));
        }
    }

    fn notification(&mut self, cancel: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_id = |id: &Value| id.kind() == Kind::String || id.is_integer();
        let Some(named) = named_request(cancel).filter(is_id) else { return };
        server_cancels_request(cancel, named, cx, out);
        if !is_by_stateless_server(cancel) && !cx.session.shared && !cancel.faults.has(Rule::InitializeCancelled) {
            let names_task = cx.endpoint.tasks.borrow().cancelled_by(cancel, cx.session, cx.endpoint).is_some();
            self.cancel_unknown_request(cancel.at(named), &Id::of(named), Pass::First { names_task }, cx, out);
            cancel_after_response(cancel, named, cx, out);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        for ((_, id), cancel) in std::mem::take(&mut self.unmatched).iter() {
            self.cancel_unknown_request(cancel, id, Pass::Final, cx, out);
        }
    }
}

/// Over HTTP a cancellation may overtake its request, so one that matches nothing is judged again at the end.
#[derive(PartialEq)]
enum Pass {
    First { names_task: bool },
    Final,
}

impl Targets {
    fn cancel_unknown_request(&mut self, at: impl Locate, id: &Id, pass: Pass, cx: &Context, out: &mut Findings) {
        let is_final = pass == Pass::Final;
        let (rule, from, calls) = (Rule::CancelUnknownRequest, at.location().from, &cx.session.calls);
        if calls.open_with_id(from, id).next().is_some() {
            out.exercised(rule, at);
        } else if calls.finished(from, id).is_some() || pass == (Pass::First { names_task: true }) {
            out.abstained(rule);
        } else if cx.session.transport != Transport::Stdio && !is_final {
            self.unmatched.insert((from, id.clone()), at.evidence());
            out.abstained(rule);
        } else if from == Side::Server && cx.may_lack_server_requests(&at.location()) {
            out.undecided(rule);
        } else if cx.session.heard_all_from(from) && !calls.forgot() {
            // The capture may have ended while the request was on its way, and a server's request is lost
            // if it has no stream to travel on.
            let is_certain = !is_final || from == Side::Client && cx.has_passed(timing::CROSSING, &at.location());
            out.report(rule, at, format!("the {from} cancelled request {id}, which it never sent"))
                .at_most(if is_certain { Level::Must } else { Level::Should });
        }
    }
}

fn cancel_after_response(cancel: &Message, named: Value, cx: &Context, out: &mut Findings) {
    let (id, from, session) = (Id::of(named), cancel.location.from, cx.session);
    if session.calls.cancelled_by(cancel).is_some() {
        return out.exercised(Rule::CancelAfterResponse, cancel);
    }
    let Some(finished) = session.calls.finished(from, &id) else { return };
    let Some(response) = finished.response.filter(|response| !session.missed_since(from, response)) else { return };
    let is_late =
        cx.has_passed(timing::CROSSING, &response) && !cancel.location.approximate && session.tasks.is_empty();
    let seconds = timing::CROSSING.as_secs();
    let text = || format!("the {from} cancelled request {id} more than {seconds} s after its response");
    out.report_if(is_late, Rule::CancelAfterResponse, cancel.at(named), text).related(&finished.request, "the request");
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
    let knows_requests = cx.exchange.map_or(cx.session.knows_all_requests(), |exchange| !exchange.calls.is_empty());
    let is_open = cx.exchange.is_none() && calls.open_with_id(Side::Client, &id).next().is_some();
    if !is_by_stateless_server(cancel) || !(knows_requests || is_open) {
        return out.abstained(Rule::ServerCancelsRequest);
    }
    let text = || format!("the server cancelled {id}, which is not a `subscriptions/listen` of the client");
    out.report_if(method != Some(LISTEN), Rule::ServerCancelsRequest, cancel.at(named), text)
        .at_most(cx.presumed_stateless_duty(cancel));
}

/// What follows a cancellation.
#[derive(Default)]
pub struct Reactions {
    /// By receiver, the latest request that it has answered. On a pipe it has read all before that.
    read_up_to: [u64; 2],
    /// The `requestState` of late responses to cancelled requests. A forgotten one is not judged.
    late_states: Table<Id, Evidence, 16>,
    /// The client's latest message, if that was a cancellation, and whether it crossed the response.
    last_cancel: Option<(Evidence, bool)>,
}

impl Check for Reactions {
    fn message(&mut self, message: &Rc<Message>, _: &Context, _: &mut Findings) {
        if message.location.from == Side::Client {
            self.last_cancel = None;
        }
    }

    fn request(&mut self, request: &Rc<Message>, _: &Context, out: &mut Findings) {
        self.cancelled_request_resumed(request, out);
    }

    fn notification(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let (from, calls, is_stdio) =
            (message.location.from, &cx.session.calls, cx.session.transport == Transport::Stdio);
        if let Some(named) = named_request(message).filter(|_| from == Side::Client && is_stdio) {
            let has_crossed = calls.cancelled_by(message).is_none() && calls.finished(from, &Id::of(named)).is_some();
            self.last_cancel = Some((message.evidence(), has_crossed));
        } else if message.method() == "notifications/progress"
            && let Some(token) = message.param("progressToken")
            && let Some(call) = cx.session.progress.cancelled.get(&(from, Id::of(token)))
        {
            self.cancellation_ignored(message, "reported progress for", call, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let cancel = call.cancelled.get().filter(|cancel| cancel.from == call.sender() && !cx.session.shared);
        let was_stopped = cancelled_request_answered(response, &call.id, cancel, out);
        if cancel.is_some() {
            self.crash_on_cancel(response.location, None, cx, out);
            if !was_stopped {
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
        if end.reason != EndReason::Closed || end.by != Some(Side::Server) {
            self.crash_on_cancel(location, Some(end), cx, out);
        }
    }
}

impl Reactions {
    fn cancelled_request_resumed(&mut self, request: &Message, out: &mut Findings) {
        if self.late_states.is_empty() {
            return out.abstained(Rule::CancelledRequestResumed);
        }
        let response = request.param("requestState").and_then(|state| self.late_states.remove(&Id::of(state)));
        let Some(response) = response else { return out.exercised(Rule::CancelledRequestResumed, request) };
        out.report(Rule::CancelledRequestResumed, request, "the client went on with a request that it had cancelled")
            .related(response, "the late response");
    }

    /// `end` is `None` for a response to a cancelled request, which shows that its sender survived.
    fn crash_on_cancel(&mut self, location: WireLocation, end: Option<&End>, cx: &Context, out: &mut Findings) {
        let Some(end) = end else { return out.exercised(Rule::CrashOnCancel, location) };
        let Some((cancel, has_crossed)) = self.last_cancel.take() else { return };
        let how = match (end.reason, end.code, end.signal) {
            (EndReason::Exited, Some(code), _) if code != 0 => format!("exited with code {code}"),
            (EndReason::Exited, _, Some(signal)) if FAULT_SIGNALS.contains(&signal) => {
                format!("died of signal {signal}")
            }
            _ => return out.abstained(Rule::CrashOnCancel),
        };
        let sent = &cancel.location;
        if !cx.has_passed(timing::CROSSING, sent) && !cx.session.missed_since(Side::Client, sent) {
            let text = format!("the server {how} right after a cancellation");
            let is_idle = cx.session.calls.open().all(|call| call.request.method() == LISTEN);
            out.report(Rule::CrashOnCancel, location, text)
                .related(cancel, "the cancellation")
                .should_unless(has_crossed && is_idle);
        }
    }

    fn cancellation_ignored(&self, message: &Message, verb: &str, call: &Call, cx: &Context, out: &mut Findings) {
        let (Some(cancel), from) = (call.cancelled.get(), message.location.from) else { return };
        let was_read = cx.session.transport == Transport::Stdio
            && self.read_up_to[usize::from(from != Side::Client)] > cancel.sequence
            || !message.location.approximate && cx.has_passed(timing::CROSSING, &cancel);
        // A newer request may have taken over the progress token.
        let token = call.request.progress_token().filter(|_| !message.kind.is_response());
        let mut newer = cx.session.calls.open().rev().take_while(|other| other.number > call.number).take(64);
        let is_ignored = was_read && !token.is_some_and(|token| newer.any(|other| other.holds_token(token)));
        let text = || format!("the {from} {verb} request {} well after it was cancelled", call.id);
        let draft = out.report_if(is_ignored, Rule::CancellationIgnored, message, text);
        draft
            .topic(verb)
            .related(cancel, "the cancellation")
            .clause_if(message.kind.is_response(), "cancellation.no-response");
    }
}

/// Returns true if the response itself admits that the cancellation was acted on.
fn cancelled_request_answered(response: &Message, id: &Id, cancel: Option<WireLocation>, out: &mut Findings) -> bool {
    let Some(cancel) = cancel else {
        out.abstained(Rule::CancelledRequestAnswered);
        return false;
    };
    let (admits, from) = (ErrorCause::of(response).is(ErrorCause::Cancelled), response.location.from);
    let text = || format!("the {from} stopped request {id} as asked, but answered it all the same");
    out.report_if_likely(admits, Rule::CancelledRequestAnswered, response, text).related(cancel, "the cancellation");
    admits == Some(true)
}
