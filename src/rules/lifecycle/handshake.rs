//! The order of `initialize`, its result, `notifications/initialized` and everything else.

use std::rc::Rc;

use super::eras::demands_handshake;
use super::versions::invented_version;
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Id, Locate, Message, MessageKind, Transport, timing};
use crate::syntax::text::quote;

/// After this many answers, a notification cannot still be on its way.
const ANSWERS_BEYOND_DOUBT: u8 = 3;

#[derive(Default)]
pub struct Order {
    /// The first message over HTTP that came before the result of `initialize`.
    early: Option<Evidence>,
    /// The first request that came after that result but before `notifications/initialized`.
    unannounced: Option<Evidence>,
    /// How many such requests were answered, counting those in flight together as one.
    answered: u8,
    /// The position of the latest of those answers.
    latest_answer: u64,
    /// The client has sent something since the result of `initialize`.
    went_on: bool,
    /// The request with which a pipe began, when the source does not say that this was its start.
    first_request: Option<Rc<Message>>,
    first_answer: Option<Rc<Message>>,
}

/// The moments at which a missing `initialize` can show.
enum Moment<'a> {
    Initialize(&'a Message),
    BeforeResult(&'a Message),
    CaptureEnd,
}

impl Check for Order {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_call = matches!(message.kind, MessageKind::Request | MessageKind::Notification);
        if !is_call || message.location.revisions.is_stateless() || message.faults.has(Rule::RequestMetaMissing) {
            return;
        }
        match (message.location.from, message.method()) {
            (Side::Client, _) if is_allowed_any_time(message) => {}
            (Side::Client, "initialize") => {
                self.initialize_not_first(Moment::Initialize(message), cx, out);
                initialize_batched(message, out);
                initialize_repeated(message, cx, out);
            }
            (Side::Client, _) if cx.session.handshake.result.is_none() => self.before_result(message, cx, out),
            (Side::Client, _) => self.after_result(message, cx, out),
            _ if message.kind == MessageKind::Request => self.request_before_initialized(message, cx, out),
            _ => {}
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if self.first_request.as_ref().is_some_and(|first| Rc::ptr_eq(first, &call.request)) {
            self.first_answer = Some(Rc::clone(response));
        }
        if response.method() == "initialize" && !response.has_inferred_request() {
            self.handshake_not_awaited(response, &call.request, cx, out);
        } else if self.unannounced.is_some() && call.sender() == Side::Client && self.answered < ANSWERS_BEYOND_DOUBT {
            self.answered += u8::from(call.request.location.sequence > self.latest_answer);
            self.latest_answer = response.location.sequence;
            if self.answered == ANSWERS_BEYOND_DOUBT {
                self.initialized_not_sent(None, cx, out);
            }
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.initialize_not_first(Moment::CaptureEnd, cx, out);
        self.initialized_not_sent(None, cx, out);
    }
}

impl Order {
    fn before_result(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let session = cx.session;
        let may_be_start = !session.seen_from_start
            && !session.calls.any_started()
            && session.gap.is_none()
            && session.unreadable[0].is_none();
        if may_be_start && session.transport == Transport::Stdio && message.kind == MessageKind::Request {
            self.first_request = Some(Rc::clone(message));
        }
        let initialize = session.handshake.request.as_ref();
        let missed = initialize.is_some_and(|initialize| session.missed_since(Side::Server, &initialize.location));
        if !session.heard_all_from(Side::Client) || session.served_stateless || missed {
            return;
        }
        let is_open = |id| session.calls.open_with_id(Side::Client, id).next().is_some();
        match initialize.filter(|initialize| initialize.id.as_ref().is_some_and(is_open)) {
            Some(initialize) => self.handshake_not_awaited(message, initialize, cx, out),
            None => self.initialize_not_first(Moment::BeforeResult(message), cx, out),
        }
    }

    fn after_result(&mut self, message: &Message, cx: &Context, out: &mut Findings) {
        let is_awaited = cx.session.handshake.initialized.is_none() && self.answered == 0;
        if message.method() == "notifications/initialized" {
            self.initialized_not_sent(Some(message), cx, out);
        } else if message.kind == MessageKind::Request && is_awaited {
            self.unannounced.get_or_insert_with(|| message.evidence());
        }
        if !std::mem::replace(&mut self.went_on, true) {
            invented_version_accepted(message, cx, out);
        }
    }

    fn initialize_not_first(&mut self, moment: Moment, cx: &Context, out: &mut Findings) {
        let rule = Rule::InitializeNotFirst;
        let text = |sent: &Message| format!("the client sent {} without `initialize` before it", quote(sent.method()));
        match (moment, &cx.session.handshake.request) {
            (Moment::Initialize(initialize), _) => {
                out.exercised(rule, initialize);
                let Some(first) = self.first_request.take() else { return };
                let level = match (&first.id, &initialize.id) {
                    // In a log that spans a restart, an id that is higher or goes back may be of an earlier process.
                    (Some(Id::Integer(1)), Some(Id::Integer(0))) => Level::Should,
                    (Some(Id::Integer(0 | 1)), _) => Level::Must,
                    _ => return,
                };
                let draft = out.report(rule, first.as_ref().under(Revisions::HANDSHAKE), text(&first));
                draft.related(initialize, "`initialize` came only here").at_most(level);
            }
            (Moment::BeforeResult(message), Some(failed)) => {
                let text = format!("the client sent {} although `initialize` had failed", quote(message.method()));
                out.report(rule, message.under(Revisions::HANDSHAKE), text).related(failed, "the failed request");
            }
            (Moment::BeforeResult(message), None) if needs_handshake(message) => {
                out.report(rule, message.under(Revisions::HANDSHAKE), text(message));
            }
            (Moment::BeforeResult(_), None) => {}
            (Moment::CaptureEnd, _) => {
                let (Some(first), Some(answer)) = (&self.first_request, &self.first_answer) else { return };
                let is_demanded @ (Some(true) | None) = demands_handshake(answer) else { return };
                out.report_if_likely(is_demanded, rule, first.under(Revisions::HANDSHAKE), || text(first))
                    .related(answer, "the server had had no handshake");
            }
        }
    }

    /// `message` is the answer to `initialize`, or what the client sent while it was unanswered.
    fn handshake_not_awaited(&mut self, message: &Message, initialize: &Message, cx: &Context, out: &mut Findings) {
        let early = if message.kind.is_response() {
            self.early.take().filter(|early| early.location.precedes(&message.location))
        } else if !needs_handshake(message) {
            return;
        } else if cx.session.transport == Transport::Stdio {
            Some(message.evidence())
        } else {
            self.early.get_or_insert_with(|| message.evidence());
            return;
        };
        let Some(early) = early else { return out.exercised(Rule::HandshakeNotAwaited, message) };
        let method = early.method.as_deref().unwrap_or_default();
        let text = format!("the client sent `{method}` before `initialize` was answered");
        out.report(Rule::HandshakeNotAwaited, early, text).related(initialize, "still unanswered");
    }

    /// `notification` is `None` when the wait for it is over.
    fn initialized_not_sent(&mut self, notification: Option<&Message>, cx: &Context, out: &mut Findings) {
        if let Some(notification) = notification {
            return out.exercised(Rule::InitializedNotSent, notification);
        }
        let (session, handshake) = (cx.session, &cx.session.handshake);
        let (Some(request), Some(result)) = (self.unannounced.take(), &handshake.result) else { return };
        let missed =
            session.missed_since(Side::Client, &result.location) || session.shared && cx.endpoint.handshakes > 1;
        // Over HTTP, one request can overtake the notification on another connection.
        let is_in_order = session.transport == Transport::Stdio || cx.has_passed(timing::OVERTAKING, &result.location);
        let enough = if is_in_order { 1 } else { 2 };
        if handshake.initialized.is_none() && !missed {
            let text = "the client went on without sending `notifications/initialized`";
            out.report(Rule::InitializedNotSent, request, text)
                .related(result, "the result of `initialize`")
                .at_most(if self.answered >= enough { Level::Must } else { Level::Should });
        }
    }

    fn request_before_initialized(&self, request: &Message, cx: &Context, out: &mut Findings) {
        let (handshake, is_ordered) = (&cx.session.handshake, !request.location.approximate);
        let is_certain = is_ordered && handshake.request.is_some() && cx.session.heard_all_from(Side::Client);
        // A client that has begun to make requests has shown that it is ready.
        if !is_certain || is_allowed_any_time(request) || self.unannounced.is_some() || self.answered > 0 {
            return out.abstained(Rule::RequestBeforeInitialized);
        }
        let text = || format!("the server sent {} before `notifications/initialized`", quote(request.method()));
        out.report_if(handshake.initialized.is_none(), Rule::RequestBeforeInitialized, request, text);
    }
}

fn is_allowed_any_time(message: &Message) -> bool {
    matches!(message.method(), "ping" | "server/discover" | "notifications/cancelled")
}

/// A notification says nothing of its era, unless it belongs to the handshake.
fn needs_handshake(message: &Message) -> bool {
    message.kind == MessageKind::Request || message.method() == "notifications/initialized"
}

fn initialize_batched(request: &Message, out: &mut Findings) {
    out.report_if(request.is_batched(), Rule::InitializeBatched, request, || "`initialize` is part of a batch");
}

fn initialize_repeated(request: &Message, cx: &Context, out: &mut Findings) {
    let result = cx.session.handshake.result.as_ref().filter(|_| !cx.session.shared);
    let Some(result) = result else { return out.exercised(Rule::InitializeRepeated, request) };
    let text = "the client sent `initialize` in a session that is already open";
    out.report(Rule::InitializeRepeated, request, text).related(result, "the first handshake's result");
}

fn invented_version_accepted(message: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let handshake = &cx.session.handshake;
    let (asked, result) = (handshake.request.as_ref()?.param("protocolVersion")?, handshake.result.as_ref()?);
    let invented = invented_version(result).filter(|version| Some(*version) != asked.as_str());
    let text = || format!("the client carried on although the server chose {}", quote(invented.unwrap_or_default()));
    out.report_if(invented.is_some(), Rule::InventedVersionAccepted, message, text)
        .related(result.at_path(&["result", "protocolVersion"]), "the server's choice");
    Some(())
}
