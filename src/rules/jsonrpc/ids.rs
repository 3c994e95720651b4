//! How requests and responses pair up.

use std::rc::Rc;

use super::{ENVELOPE_FAULTS, is_anonymous_error};
use crate::capture::record::{End, Position};
use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{
    BodyState, Call, Context, Evidence, Exchange, Finished, Id, Locate, Message, MessageKind, Pairing, Purpose, Table,
    Unreadable, WireLocation,
};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Ids {
    /// The ids of POSTs that were not accepted, which may be sent again, and whether each was a response.
    resendable: Table<(bool, Id), (), 256>,
    senders: [Sender; 2],
}

#[derive(Default)]
struct Sender {
    /// Its latest notification, until a later request is answered.
    notification: Option<Rc<Message>>,
    /// It has sent something that earns an error without an id.
    sent_malformed: bool,
    /// Something malformed that it sent had an `id`, which a forgiving peer may have read.
    malformed_had_id: bool,
}

impl Check for Ids {
    fn http_response(&mut self, exchange: &Exchange, _: &Context, _: &mut Findings) {
        self.note_unless_accepted(exchange);
    }

    fn unreadable(&mut self, text: &Unreadable, _: &Context, _: &mut Findings) {
        let sender = self.sender(text.frame.location.from);
        sender.sent_malformed = true;
        sender.malformed_had_id |= text.frame.text.contains("id");
    }

    fn message(&mut self, message: &Rc<Message>, _: &Context, _: &mut Findings) {
        let is_invalid = message.kind == MessageKind::Invalid;
        let sender = self.sender(message.location.from);
        sender.sent_malformed |=
            is_invalid || message.kind == MessageKind::Batch || message.faults.has_any(ENVELOPE_FAULTS);
        sender.malformed_had_id |= is_invalid && message.id.is_some();
        if message.kind == MessageKind::Notification {
            sender.notification = Some(Rc::clone(message));
        }
    }

    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some(id) = request.id.as_ref().filter(|id| !id.is_null()) else { return };
        if !self.is_resent(request) {
            request_id_reused(request, id, cx, out);
        }
    }

    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        let is_resent = self.is_resent(response);
        // Such a client may send no response at all, which is another rule's to say.
        if response.location.from == Side::Client && !response.location.revisions.is_handshake() {
            return;
        }
        match pairing {
            Pairing::Answers(call) | Pairing::Ambiguous(call) => {
                self.sender(call.sender()).notification.take_if(|sent| sent.location.precedes(&call.request.location));
                let held = [
                    Rule::ResponseIdMismatch,
                    Rule::ResponseRepeated,
                    Rule::ResponseUnrequested,
                    Rule::NotificationAnswered,
                ];
                held.into_iter().for_each(|rule| out.exercised(rule, response));
            }
            Pairing::WrongId(call) => response_id_mismatch(response, call, cx, out),
            _ if response.id.as_ref().is_none_or(Id::is_null) => self.anonymous_response(response, cx, out),
            Pairing::Repeats(_) if is_resent => {}
            Pairing::Repeats(finished) => response_repeated(response, finished, cx, out),
            Pairing::Orphan => self.orphan(response, cx, out),
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, _: &Context, _: &mut Findings) {
        if exchange.status().is_none() {
            self.note_unless_accepted(exchange);
        }
    }
}

impl Ids {
    fn sender(&mut self, side: Side) -> &mut Sender {
        &mut self.senders[usize::from(side != Side::Client)]
    }

    fn note_unless_accepted(&mut self, exchange: &Exchange) {
        for message in exchange.posted.iter().filter(|_| !exchange.succeeded()) {
            if let Some(id) = &message.id {
                self.resendable.insert((message.kind.is_response(), id.clone()), ());
            }
        }
    }

    fn is_resent(&mut self, message: &Message) -> bool {
        let Some(id) = message.id.as_ref().filter(|_| message.location.from == Side::Client) else { return false };
        self.resendable.remove(&(message.kind.is_response(), id.clone())).is_some()
    }

    fn anonymous_response(&mut self, response: &Message, cx: &Context, out: &mut Findings) {
        let asker = response.location.from.peer();
        let is_error = is_anonymous_error(response);
        if is_error {
            out.exercised(Rule::ErrorIdInvented, response);
        }
        // The status rules judge what a POST without a request gets back.
        if cx.is_refused() || own_post(response, cx).is_some_and(|exchange| exchange.calls.is_empty()) {
            return;
        }
        let sender = self.sender(asker);
        let waiting = cx.session.calls.open().rev().take(64).find(|call| call.sender() == asker);
        // The peer's parser may be stricter than ours, or may mind a blank line.
        let could_not_read = response.error_code() == Some(code::PARSE_ERROR)
            || response.error_code() == Some(code::INVALID_REQUEST) && waiting.is_some();
        if sender.sent_malformed || is_error && (could_not_read || !cx.session.is_seen_whole()) {
            return;
        }
        let (from, place) = (response.location.from, response.at_path(&["id"]));
        let is_likelier = |notification: &Rc<Message>| {
            response.error_code() == Some(code::METHOD_NOT_FOUND)
                || waiting.is_none_or(|call| call.request.location.precedes(&notification.location))
        };
        match sender.notification.take().filter(is_likelier) {
            Some(notification) => {
                let text = format!("the {from} answered the notification {}", quote(notification.method()));
                out.report(Rule::NotificationAnswered, place, text).related(notification, "the notification");
            }
            None => {
                out.report(Rule::ResponseIdMismatch, place, "the response does not say which request it is for");
            }
        }
    }

    fn orphan(&mut self, response: &Message, cx: &Context, out: &mut Findings) {
        let (Some(id), from) = (&response.id, response.location.from) else { return };
        let (sender, place) = (self.sender(from.peer()), response.at_path(&["id"]));
        let post = own_post(response, cx);
        let knows_requests = match cx.exchange {
            Some(exchange) if post.is_some() || cx.is_refused() => exchange.request_body != BodyState::Unknown,
            _ => cx.session.is_seen_whole() && (from == Side::Server || !response.location.approximate),
        };
        if !knows_requests || sender.malformed_had_id || cx.session.calls.dropped_open_call() {
            return;
        }
        if response.kind == MessageKind::Error && (sender.sent_malformed || cx.is_refused()) {
            if !answers_posted_response(id, cx) {
                out.report(Rule::ErrorIdInvented, place, format!("the error has the id {id}, which no request had"))
                    .at_most(firmness(cx));
            }
        } else if post.is_none_or(|exchange| !exchange.calls.is_empty()) {
            let text = format!("the {from} answered request {id}, which the {} never sent", from.peer());
            // A HAR file may leave out the open stream on which the server asked.
            let may_lack_stream = from == Side::Client && matches!(response.location.position, Position::Entry(_));
            out.report(Rule::ResponseUnrequested, place, text).at_most(if may_lack_stream {
                Level::Should
            } else {
                Level::Must
            });
        }
    }
}

fn own_post<'a>(response: &Message, cx: &Context<'a>) -> Option<&'a Exchange> {
    cx.exchange.filter(|exchange| exchange.purpose == Purpose::Post && response.location.from == Side::Server)
}

fn answers_posted_response(id: &Id, cx: &Context) -> bool {
    cx.exchange.is_some_and(|exchange| exchange.posted.iter().any(|posted| posted.id.as_ref() == Some(id)))
}

/// The body of an HTTP refusal need not be a JSON-RPC response at all.
fn firmness(cx: &Context) -> Level {
    if cx.is_refused() { Level::Should } else { Level::Must }
}

fn request_id_reused(request: &Message, id: &Id, cx: &Context, out: &mut Findings) {
    let (session, location) = (cx.session, request.location);
    let twin = session.calls.open_with_id(location.from, id).next_back();
    if session.shared && twin.is_none_or(|twin| twin.request.location.sequence != location.sequence) {
        return;
    }
    let earlier: Option<(Evidence, &str)> = match twin {
        Some(twin) if is_surely_in_use(twin, request, cx) => {
            Some((twin.request.at_path(&["id"]).evidence(), "is still unanswered"))
        }
        None if location.revisions.is_handshake() => {
            let finished = session.calls.finished(location.from, id).filter(|finished| finished.response.is_some());
            // Whatever came before `initialize`, such as a probe or a refused attempt, was no part of the session.
            let opened = session.handshake.request.as_ref().map_or(0, |initialize| initialize.location.sequence);
            let in_session = |finished: &&Rc<Finished>| {
                let earlier = finished.request.location;
                earlier.sequence >= opened && earlier.revisions.is_handshake() && request.method() != "initialize"
            };
            finished.filter(in_session).map(|finished| (finished.request.evidence(), "came earlier in this session"))
        }
        _ => None,
    };
    match earlier {
        Some((earlier, when)) => {
            let text = format!("the {} used the id {id} of a request that {when}", location.from);
            out.report(Rule::RequestIdReused, request.at_path(&["id"]), text).related(earlier, "the earlier request");
        }
        None => out.exercised(Rule::RequestIdReused, request),
    }
}

fn is_surely_in_use(twin: &Call, request: &Message, cx: &Context) -> bool {
    let earlier = twin.request.location;
    if request.location.revisions.is_handshake() {
        let is_retry = twin.disconnected.get().is_some() && twin.request.value().raw() == request.value().raw();
        return earlier.revisions.is_handshake() && !is_retry;
    }
    twin.cancelled.get().is_none() && !cx.session.missed_since(earlier.from.peer(), &earlier)
}

fn response_id_mismatch(response: &Message, call: &Call, cx: &Context, out: &mut Findings) {
    let sent = response.id.as_ref().filter(|id| !id.is_null());
    if sent.is_none() && response.kind == MessageKind::Error {
        let read_the_request = match response.error_code() {
            Some(code::PARSE_ERROR | code::INVALID_REQUEST) => false,
            Some(code::METHOD_NOT_FOUND | code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH) => {
                !cx.is_refused() || cx.stateless_duty(response).is_some() && matches!(cx.status(), Some(400 | 404))
            }
            _ => !cx.is_refused(),
        };
        if !read_the_request {
            return;
        }
    }
    // On a shared pipe, the request with this very id may have gone unseen.
    let is_certain = own_post(response, cx).is_some() || cx.session.heard_all_from(call.sender());
    if !is_certain || call.request.faults.has_any(ENVELOPE_FAULTS) {
        return;
    }
    let text = match sent {
        Some(id) => format!("request {} was answered with the id {id}", call.id),
        None => format!("request {} was answered without its id", call.id),
    };
    let level = if cx.stateless_duty(response) == Some(Level::Must) { Level::Must } else { firmness(cx) };
    out.report(Rule::ResponseIdMismatch, response.at_path(&["id"]), text)
        .related(call.request.at_path(&["id"]), "the request")
        .at_most(level);
}

fn response_repeated(response: &Message, finished: &Finished, cx: &Context, out: &mut Findings) {
    let (Some(first), Some(id), from) = (finished.response, &response.id, response.location.from) else { return };
    let is_certain = match cx.exchange {
        // The stream rules judge a response that is sent on two streams.
        Some(exchange) if from == Side::Server => first.exchange == Some(exchange.number),
        _ => !cx.session.shared && !response.location.approximate,
    };
    if is_certain && !cx.session.missed_since(from.peer(), &first) {
        out.report(
            Rule::ResponseRepeated,
            response.at_path(&["id"]),
            format!("the {from} answered request {id} twice"),
        )
        .related(&finished.request, "the request")
        .related(first, "the first response");
    }
}
