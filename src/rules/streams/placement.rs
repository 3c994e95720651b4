//! Which stream a server's message belongs on.

use std::rc::Rc;

use super::resumption::RepeatedId;
use crate::protocol::Side;
use crate::protocol::names::{header, meta};
use crate::rulebook::Rule;
use crate::rules::http::is_established;
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Message, MessageKind, Pairing, Purpose, Transport, timing};

#[derive(Default)]
pub struct Placement;

impl Check for Placement {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.location.from == Side::Server {
            message_broadcast(Sent::Message(request), cx, out);
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from == Side::Server {
            message_broadcast(Sent::Message(notification), cx, out);
            progress_on_wrong_stream(notification, cx, out);
        }
    }

    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        if let Some(stream) = cx.exchange.filter(|on| on.is_event_stream() && response.location.from == Side::Server) {
            response_on_get_stream(response, stream, cx, out);
        }
    }
}

fn is_standalone(exchange: &Exchange) -> bool {
    let head = exchange.request_head();
    let resumes_nothing =
        || head.lacks(header::LAST_EVENT_ID) || head.get(header::LAST_EVENT_ID).as_deref() == Some("");
    exchange.purpose == Purpose::Get && resumes_nothing()
}

fn response_on_get_stream(response: &Message, stream: &Exchange, cx: &Context, out: &mut Findings) {
    if is_established(cx) && matches!(stream.purpose, Purpose::Get | Purpose::Post) {
        let text = "a response was sent on a GET stream that resumes nothing";
        out.report_if(is_standalone(stream), Rule::ResponseOnGetStream, response, || text);
    } else {
        out.abstained(Rule::ResponseOnGetStream);
    }
}

fn progress_on_wrong_stream(update: &Message, cx: &Context, out: &mut Findings) {
    let token = update.param("progressToken").filter(|_| update.method() == "notifications/progress");
    let Some((stream, token)) = cx.exchange.zip(token) else { return };
    if stream.calls.iter().any(|call| call.holds_token(token)) {
        return out.exercised(Rule::ProgressOnWrongStream, update);
    }
    let owner = cx.session.latest_holder(token).filter(|_| cx.session.transport == Transport::StreamableHttp);
    let Some(owner) = owner else { return out.abstained(Rule::ProgressOnWrongStream) };
    // A task's messages may take any stream.
    let is_task = owner.request.param("task").is_some() || update.meta(meta::RELATED_TASK).is_some();
    let is_other_post = stream.sole_request().is_some_and(|request| request.method() != "tasks/result");
    let has_own_stream = owner.disconnected.get().is_none();
    if !is_task && has_own_stream && (is_other_post || is_standalone(stream) && !cx.session.shared) {
        let place = if is_other_post { "the stream of another request" } else { "the GET stream" };
        let text = format!("progress for request {} was sent on {place}", owner.id);
        out.report(Rule::ProgressOnWrongStream, update.at(token), text)
            .related(&owner.request, "the request that it is about")
            .clause_if(!is_other_post, "transports.get-messages-unrelated");
    }
}

/// What the server may have sent on two streams.
pub enum Sent<'a> {
    Message(&'a Message),
    Event(&'a RepeatedId<'a>),
}

pub fn message_broadcast(sent: Sent, cx: &Context, out: &mut Findings) {
    let (rule, Some(stream)) = (Rule::MessageBroadcast, cx.exchange.filter(|_| !cx.session.shared)) else { return };
    // A stream opened later may be given again what an earlier one may have lost.
    let was_open_at = |first| stream.request.0.precedes(first);
    // So may any stream, once the first copy has had time to be lost.
    let is_simultaneous = |first| !cx.has_passed(timing::CROSSING, first);
    match sent {
        Sent::Event(repeat) => {
            let is_live_copy = repeat.is_copy() && !repeat.new.is_resumed;
            if is_live_copy && repeat.is_on_other_stream(cx) && was_open_at(&repeat.first.location) {
                repeat
                    .report(rule, "was sent on two streams", out)
                    .should_unless(is_simultaneous(&repeat.first.location));
            }
        }
        Sent::Message(request) => {
            // Two equal notifications may tell of two changes.
            let (MessageKind::Request, Some(id)) = (request.kind, &request.id) else { return out.abstained(rule) };
            let has_streams =
                cx.session.transport == Transport::StreamableHttp && request.location.revisions.is_handshake();
            if !has_streams || !stream.request_head().lacks(header::LAST_EVENT_ID) {
                return;
            }
            let twin = cx.session.calls.open_with_id(Side::Server, id).map(|call| &call.request).find(|twin| {
                let is_elsewhere = twin.location.exchange != request.location.exchange;
                is_elsewhere && was_open_at(&twin.location) && twin.value().same_as(request.value())
            });
            let Some(twin) = twin else { return out.exercised(rule, request) };
            out.report(rule, request, "the server sent the same request on two streams")
                .related(twin, "the other copy")
                .should_unless(is_simultaneous(&twin.location));
        }
    }
}
