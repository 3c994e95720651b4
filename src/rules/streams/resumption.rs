//! Event ids, and what a GET with `Last-Event-ID` gets back.

use std::rc::Rc;

use super::placement::{Sent, message_broadcast};
use crate::protocol::Side;
use crate::protocol::names::{header::LAST_EVENT_ID, meta};
use crate::rulebook::Rule;
use crate::rules::findings::Draft;
use crate::rules::{Check, Findings};
use crate::state::streams::SentEvent;
use crate::state::{Call, Context, ErrorCause, Exchange, Id, Message, Purpose, RawFrame};
use crate::syntax::sse;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Resumption;

impl Check for Resumption {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        resume_request_wrong(exchange, cx, out);
    }

    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        let streams = &cx.session.streams;
        let Some((id, new)) = cx.exchange.and_then(|on| streams.numbered(event, frame, on)) else { return };
        // A browser gives an event that has no id the one before.
        let is_comparable = |first: &&SentEvent| !frame.rebuilt && first.stream.is_some() && new.stream.is_some();
        let first = streams.first_sent.get(&Id::from(id)).filter(is_comparable);
        let repeat = first.map(|&first| RepeatedId { id, frame, first, new });
        event_id_reused(frame, repeat.as_ref(), cx, out);
        if let Some(repeat) = &repeat {
            replay_from_other_stream(Replayed::Event(repeat), cx, out);
            message_broadcast(Sent::Event(repeat), cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let origin = cx.exchange.and_then(|exchange| cx.session.streams.connections.get(&exchange.number)?.origin);
        if let Some(origin) =
            origin.filter(|_| call.sender() == Side::Client && response.meta(meta::RELATED_TASK).is_none())
        {
            replay_from_other_stream(Replayed::Response(response, call, origin), cx, out);
            disconnect_taken_as_cancel(response, call, out);
        }
    }
}

/// An event whose id was used before.
pub struct RepeatedId<'a> {
    id: &'a str,
    frame: &'a RawFrame<'a>,
    pub first: SentEvent,
    pub new: SentEvent,
}

impl RepeatedId<'_> {
    pub fn is_copy(&self) -> bool {
        self.first.digest == self.new.digest && self.new.digest.is_some()
    }

    /// In a shared session, the first use may have been for another client.
    pub fn is_on_other_stream(&self, cx: &Context) -> bool {
        self.first.stream != self.new.stream && !cx.session.shared
    }

    pub fn report<'o>(&self, rule: Rule, problem: &str, out: &'o mut Findings) -> Draft<'o> {
        let text = format!("event {} {problem}", quote(self.id));
        out.report(rule, self.frame, text).related(self.first.location, "first sent here")
    }
}

fn resume_request_wrong(exchange: &Exchange, cx: &Context, out: &mut Findings) {
    let (rule, head) = (Rule::ResumeRequestWrong, exchange.request_head().at(LAST_EVENT_ID));
    let Some(id) = head.get(LAST_EVENT_ID).filter(|_| exchange.revisions.is_handshake()) else { return };
    let sent = &cx.session.streams.first_sent;
    if exchange.purpose == Purpose::Post {
        out.report(rule, head, "Last-Event-ID was sent on a POST; only a GET resumes a stream").topic("POST");
    } else if exchange.purpose == Purpose::Get && cx.session.is_seen_whole() && !sent.forgot() {
        let text = || format!("no event of this session had the id {}", quote(&id));
        out.report_if(!sent.contains(&Id::from(&*id)), rule, head, text);
    } else {
        out.abstained(rule);
    }
}

fn event_id_reused(frame: &RawFrame, repeat: Option<&RepeatedId>, cx: &Context, out: &mut Findings) {
    out.exercised(Rule::EventIdReused, frame);
    let Some(repeat @ RepeatedId { first, new, .. }) = repeat else { return };
    let is_replay = new.is_resumed && repeat.is_copy();
    if first.stream == new.stream && !is_replay && first.digest.is_some() && new.digest.is_some() {
        // A replay may be the same message written in another way.
        repeat.report(Rule::EventIdReused, "was already used on this stream", out).should_unless(!new.is_resumed);
    } else if repeat.is_on_other_stream(cx) && !repeat.is_copy() {
        repeat.report(Rule::EventIdReused, "was already used on another stream of this session", out);
    }
}

enum Replayed<'a> {
    Event(&'a RepeatedId<'a>),
    /// A response, its call, and the exchange that began the resumed stream.
    Response(&'a Message, &'a Call, u64),
}

fn replay_from_other_stream(replayed: Replayed, cx: &Context, out: &mut Findings) {
    let rule = Rule::ReplayFromOtherStream;
    match replayed {
        Replayed::Event(repeat) if repeat.new.is_resumed && repeat.is_copy() && repeat.is_on_other_stream(cx) => {
            repeat.report(rule, "was replayed, but belongs to another stream", out);
        }
        Replayed::Event(_) => out.abstained(rule),
        Replayed::Response(response, Call { id, request, .. }, origin) => {
            let text = || format!("the response to request {id} came on the resumption of another stream");
            out.report_if(request.location.exchange != Some(origin), rule, response, text)
                .related(request, "the request");
        }
    }
}

fn disconnect_taken_as_cancel(response: &Message, call: &Call, out: &mut Findings) {
    let disconnect = call.disconnected.get().filter(|end| end.from == Side::Client && call.cancelled.get().is_none());
    let Some(disconnect) = disconnect else { return out.abstained(Rule::DisconnectTakenAsCancel) };
    let (says_cancelled, id) = (ErrorCause::of(response).is(ErrorCause::Cancelled), &call.id);
    let text =
        || format!("request {id} was given up when its connection dropped, though the client never cancelled it");
    out.report_if_likely(says_cancelled, Rule::DisconnectTakenAsCancel, response.at_path(&["error", "message"]), text)
        .related(disconnect, "the connection dropped here");
}
