//! The order of `initialize`, its result, `notifications/initialized` and everything else.

use std::rc::Rc;

use super::eras::demands_handshake;
use super::versions::invented_version;
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::findings::Draft;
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
    /// How many such requests were answered.
    answered: u8,
    /// The client has been judged for what it did with the result.
    reacted: bool,
    /// The request with which a pipe began, when the source does not say that this was its start.
    unopened: Option<Rc<Message>>,
    first_answer: Option<Rc<Message>>,
}

impl Check for Order {
    fn message(&mut self, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_call = matches!(message.kind, MessageKind::Request | MessageKind::Notification);
        if !is_call || message.location.revisions.is_stateless() || message.faults.has(Rule::RequestMetaMissing) {
            return;
        }
        match (message.location.from, message.method()) {
            (_, "ping" | "server/discover" | "notifications/cancelled") => {}
            (Side::Client, "initialize") => {
                // A higher id would be that of an earlier process, in a log that spans a restart.
                if let Some(first) = self.unopened.take().filter(|first| matches!(first.id, Some(Id::Integer(0 | 1)))) {
                    // So may an id that the handshake's own goes back from.
                    let has_rewound = matches!((&first.id, &message.id), (Some(Id::Integer(1)), Some(Id::Integer(0))));
                    let level = if has_rewound { Level::Should } else { Level::Must };
                    came_first(&first, message, "`initialize` came only here", out).at_most(level);
                }
                initialize(message, cx, out);
            }
            (Side::Client, _) if cx.session.handshake.result.is_none() => self.before_result(message, cx, out),
            (Side::Client, _) => self.after_result(message, cx, out),
            _ if message.kind == MessageKind::Request => self.request_before_initialized(message, cx, out),
            _ => {}
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if self.unopened.as_ref().is_some_and(|first| Rc::ptr_eq(first, &call.request)) {
            self.first_answer = Some(Rc::clone(response));
        }
        if response.method() == "initialize" {
            match self.early.take() {
                Some(early) if early.location.precedes(&response.location) => {
                    handshake_not_awaited(early, &call.request, out)
                }
                _ => out.exercised(Rule::HandshakeNotAwaited, response),
            }
        } else if self.unannounced.is_some() && call.sender() == Side::Client && self.answered < ANSWERS_BEYOND_DOUBT {
            self.answered += 1;
            if self.answered == ANSWERS_BEYOND_DOUBT {
                self.initialized_not_sent(Level::Must, cx, out);
            }
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        if let Some((first, answer)) = self.unopened.as_ref().zip(self.first_answer.as_ref()) {
            match demands_handshake(answer) {
                Some(true) => drop(came_first(first, answer, "the server had had no handshake", out).doubtful_if(true)),
                Some(false) => {}
                None => out.undecided(Rule::InitializeNotFirst),
            }
        }
        // Over HTTP, one request can overtake the notification on another connection.
        let is_overdue = cx
            .session
            .handshake
            .result
            .as_ref()
            .is_some_and(|result| cx.has_passed(timing::OVERTAKING, &result.location));
        let enough = if cx.session.transport == Transport::Stdio || is_overdue { 1 } else { 2 };
        self.initialized_not_sent(if self.answered >= enough { Level::Must } else { Level::Should }, cx, out);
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
            self.unopened = Some(Rc::clone(message));
        }
        if !session.heard_all_from(Side::Client) || session.served_stateless {
            return;
        }
        let place = message.under(Revisions::HANDSHAKE);
        let Some(initialize) = &session.handshake.request else {
            // A notification says nothing of its era, but this one belongs to the handshake.
            if message.kind == MessageKind::Request || message.method() == "notifications/initialized" {
                let text = format!("the client sent {} without `initialize` before it", quote(message.method()));
                out.report(Rule::InitializeNotFirst, place, text);
            }
            return;
        };
        if session.missed_since(Side::Server, &initialize.location) {
            return;
        }
        let is_open =
            initialize.id.as_ref().is_some_and(|id| session.calls.open_with_id(Side::Client, id).next().is_some());
        if !is_open {
            let text = format!("the client sent {} although `initialize` had failed", quote(message.method()));
            out.report(Rule::InitializeNotFirst, place, text).related(initialize, "the failed request");
        } else if message.kind == MessageKind::Request || message.method() == "notifications/initialized" {
            match session.transport {
                Transport::Stdio => handshake_not_awaited(message.evidence(), initialize, out),
                _ => drop(self.early.get_or_insert_with(|| message.evidence())),
            }
        }
    }

    fn after_result(&mut self, message: &Message, cx: &Context, out: &mut Findings) {
        let handshake = &cx.session.handshake;
        if message.method() == "notifications/initialized" {
            out.exercised(Rule::InitializedNotSent, message);
        } else if message.kind == MessageKind::Request && handshake.initialized.is_none() && self.answered == 0 {
            self.unannounced.get_or_insert_with(|| message.evidence());
        }
        if !std::mem::replace(&mut self.reacted, true) {
            invented_version_accepted(message, cx, out);
        }
    }

    fn initialized_not_sent(&mut self, level: Level, cx: &Context, out: &mut Findings) {
        let handshake = &cx.session.handshake;
        let (Some(request), Some(result)) = (self.unannounced.take(), &handshake.result) else { return };
        let missed =
            cx.session.missed_since(Side::Client, &result.location) || cx.session.shared && cx.endpoint.handshakes > 1;
        if handshake.initialized.is_none() && !missed {
            out.report(
                Rule::InitializedNotSent,
                request,
                "the client went on without sending `notifications/initialized`",
            )
            .related(result, "the result of `initialize`")
            .at_most(level);
        }
    }

    fn request_before_initialized(&self, request: &Message, cx: &Context, out: &mut Findings) {
        let handshake = &cx.session.handshake;
        // A client that has begun to make requests has shown that it is ready.
        let client_began = self.unannounced.is_some() || self.answered > 0;
        if handshake.request.is_some()
            && cx.session.heard_all_from(Side::Client)
            && !request.location.approximate
            && !client_began
        {
            out.report_if(handshake.initialized.is_none(), Rule::RequestBeforeInitialized, request, || {
                format!("the server sent {} before `notifications/initialized`", quote(request.method()))
            });
        }
    }
}

fn initialize(request: &Message, cx: &Context, out: &mut Findings) {
    out.exercised(Rule::InitializeNotFirst, request);
    out.report_if(request.is_batched(), Rule::InitializeBatched, request, || "`initialize` is part of a batch");
    match cx.session.handshake.result.as_ref().filter(|_| !cx.session.shared) {
        Some(result) => {
            out.report(
                Rule::InitializeRepeated,
                request,
                "the client sent `initialize` in a session that is already open",
            )
            .related(result, "the first handshake's result");
        }
        None => out.exercised(Rule::InitializeRepeated, request),
    }
}

fn came_first<'a>(request: &Message, proof: &Message, label: &str, out: &'a mut Findings) -> Draft<'a> {
    let text = format!("the client sent {} without `initialize` before it", quote(request.method()));
    out.report(Rule::InitializeNotFirst, request.under(Revisions::HANDSHAKE), text).related(proof, label)
}

fn handshake_not_awaited(early: Evidence, initialize: &Message, out: &mut Findings) {
    let text =
        format!("the client sent `{}` before `initialize` was answered", early.method.as_deref().unwrap_or_default());
    out.report(Rule::HandshakeNotAwaited, early, text).related(initialize, "still unanswered");
}

fn invented_version_accepted(message: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let handshake = &cx.session.handshake;
    let (asked, result) = (handshake.request.as_ref()?.param("protocolVersion")?, handshake.result.as_ref()?);
    let invented = invented_version(result).filter(|version| Some(*version) != asked.as_str());
    out.report_if(invented.is_some(), Rule::InventedVersionAccepted, message, || {
        format!("the client carried on although the server chose {}", quote(invented.unwrap_or_default()))
    })
    .related(result.at_path(&["result", "protocolVersion"]), "the server's choice");
    Some(())
}
