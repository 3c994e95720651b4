//! How requests and responses pair up.

use std::rc::Rc;

use super::{ENVELOPE_FAULTS, is_anonymous_error, own_post};
use crate::capture::record::{End, Position};
use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{
    BodyState, Call, Context, Evidence, Exchange, Finished, Id, Locate, Message, MessageKind, Pairing, Table,
    Unreadable, WireLocation,
};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Ids {
    /// The ids of POSTs that were not accepted, which may be sent again, and whether each was a response. Past the
    /// limit, the oldest is forgotten.
    resendable: Table<(bool, Id), (), 256>,
    senders: [Sender; 2],
}

#[derive(Default)]
struct Sender {
    /// Its latest notification, until a later request is answered.
    notification: Option<Rc<Message>>,
    /// An Invalid Request without an id, and the notification that it is for unless an open request stays unanswered.
    unexplained: Option<(Evidence, Rc<Message>)>,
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
        sender.malformed_had_id |= ["id\"", "id'", "id:"].iter().any(|name| text.frame.text.contains(name));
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
        if let Some(id) = real_id(request).filter(|_| !self.is_resent(request)) {
            request_id_reused(request, id, cx, out);
        }
    }

    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        let is_resent = self.is_resent(response);
        // A stateless client may send no response at all, and `client-sends-response` reports that.
        if response.location.from == Side::Client && !response.location.revisions.is_handshake() {
            return;
        }
        let asker = self.sender(response.location.from.peer());
        let is_stray = asker.notification_answered(response, pairing, cx, out);
        response_id_mismatch(response, pairing, is_stray, cx, out);
        response_repeated(response, pairing, is_resent, cx, out);
        error_id_invented(response, pairing, asker, cx, out);
        response_unrequested(response, pairing, asker, cx, out);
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
}

impl Sender {
    /// Returns true if `response` has no id, and neither a notification nor anything else explains it.
    fn notification_answered(&mut self, response: &Message, pair: &Pairing, cx: &Context, out: &mut Findings) -> bool {
        let report = |answer: Evidence, sent: Rc<Message>, out: &mut Findings| {
            let text = format!("the {} answered the notification {}", response.location.from, quote(sent.method()));
            let is_cancellation = sent.method() == "notifications/cancelled";
            out.report(Rule::NotificationAnswered, answer, text)
                .related(sent, "the notification")
                .clause_if(is_cancellation, "cancellation.invalid-ignored");
        };
        if let Pairing::Answers(call) | Pairing::Ambiguous(call) = pair {
            self.notification.take_if(|sent| sent.location.precedes(&call.request.location));
            out.exercised(Rule::NotificationAnswered, response);
            let is_last_suspect = |(error, _): &mut (Evidence, _)| {
                let open = cx.session.calls.open();
                let mut earlier = open.take_while(|open| open.request.location.sequence < error.location.sequence);
                earlier.all(|open| open.number == call.number || open.sender() != call.sender())
            };
            self.unexplained.take_if(is_last_suspect).into_iter().for_each(|(error, sent)| report(error, sent, out));
        }
        if pair.call().is_some() || real_id(response).is_some() || self.may_have_caused(response, cx) {
            return false;
        }
        let answer = response.at_path(&["id"]).evidence();
        // The peer's parser may be stricter than ours with a request that is still open.
        if response.error_code() == Some(code::INVALID_REQUEST) && latest_open_call(response, cx).is_some() {
            self.unexplained = self.notification.take().map(|sent| (answer, sent));
            return false;
        }
        let is_likelier = |sent: &Rc<Message>| {
            response.error_code() == Some(code::METHOD_NOT_FOUND)
                || latest_open_call(response, cx).is_none_or(|call| call.request.location.precedes(&sent.location))
        };
        let Some(sent) = self.notification.take().filter(is_likelier) else { return true };
        report(answer, sent, out);
        false
    }

    /// Returns true if it may have sent something that rightly gets a `response` without an id.
    fn may_have_caused(&self, response: &Message, cx: &Context) -> bool {
        // The peer's parser may be stricter than ours, or may mind a blank line.
        let could_not_read = response.error_code() == Some(code::PARSE_ERROR);
        // The status rules judge what a POST without a request gets back.
        cx.is_refused()
            || own_post(response, cx).is_some_and(|exchange| exchange.calls.is_empty())
            || self.sent_malformed
            || response.kind == MessageKind::Error && (could_not_read || !cx.session.is_seen_whole())
    }

    /// Returns true if the capture shows the id of every request that `response` could answer.
    fn has_known_ids(&self, response: &Message, cx: &Context) -> bool {
        let is_ordered = response.location.from == Side::Server || !response.location.approximate;
        let is_seen = match own_post(response, cx).or(cx.exchange.filter(|_| cx.is_refused())) {
            Some(exchange) => exchange.request_body != BodyState::Unknown,
            None => cx.session.is_seen_whole() && is_ordered,
        };
        is_seen && !self.malformed_had_id && !cx.session.calls.dropped_open_call()
    }

    fn is_refused_by(&self, response: &Message, cx: &Context) -> bool {
        response.kind == MessageKind::Error && (self.sent_malformed || cx.is_refused())
    }
}

fn real_id(message: &Message) -> Option<&Id> {
    message.id.as_ref().filter(|id| !id.is_null())
}

fn latest_open_call<'a>(response: &Message, cx: &Context<'a>) -> Option<&'a Rc<Call>> {
    cx.session.calls.open().rev().take(64).find(|call| call.sender() == response.location.from.peer())
}

/// The body of an HTTP refusal need not be a JSON-RPC response at all.
fn max_level(cx: &Context) -> Level {
    if cx.is_refused() { Level::Should } else { Level::Must }
}

fn request_id_reused(request: &Message, id: &Id, cx: &Context, out: &mut Findings) {
    let (session, location) = (cx.session, request.location);
    let twin = session.calls.open_with_id(location.from, id).next_back();
    if session.shared && twin.is_none_or(|twin| twin.request.location.sequence != location.sequence) {
        return;
    }
    let earlier = match twin {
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
    let Some((earlier, when)) = earlier else { return out.exercised(Rule::RequestIdReused, request) };
    let text = format!("the {} used the id {id} of a request that {when}", location.from);
    out.report(Rule::RequestIdReused, request.at_path(&["id"]), text).related(earlier, "the earlier request");
}

fn is_surely_in_use(twin: &Call, request: &Message, cx: &Context) -> bool {
    let earlier = twin.request.location;
    if request.location.revisions.is_handshake() {
        // The stream rules judge a server's request that is also sent on another stream which was open.
        let is_elsewhere = |on: &Exchange| earlier.exchange != Some(on.number) && on.request.0.precedes(&earlier);
        let is_copy = earlier.from == Side::Server && cx.exchange.is_some_and(is_elsewhere);
        let is_retry =
            (is_copy || twin.disconnected.get().is_some()) && twin.request.value().raw() == request.value().raw();
        return earlier.revisions.is_handshake() && !is_retry;
    }
    twin.cancelled.get().is_none() && !cx.session.missed_since(earlier.from.peer(), &earlier)
}

/// `is_stray` means that the response has no id, and that nothing explains it.
fn response_id_mismatch(response: &Message, pairing: &Pairing, is_stray: bool, cx: &Context, out: &mut Findings) {
    let (rule, place) = (Rule::ResponseIdMismatch, response.at_path(&["id"]));
    let clause = if response.kind == MessageKind::Error { "basic.error-id-matches" } else { "basic.result-id-matches" };
    let call = match pairing {
        Pairing::Answers(_) | Pairing::Ambiguous(_) => return out.exercised(rule, response),
        Pairing::WrongId(call) => call,
        _ if is_stray => {
            out.report(rule, place, "the response does not say which request it is for").clause(clause);
            return;
        }
        _ => return,
    };
    let read_the_request = match response.error_code() {
        _ if real_id(response).is_some() || response.kind != MessageKind::Error => true,
        Some(code::PARSE_ERROR | code::INVALID_REQUEST) => false,
        Some(code::METHOD_NOT_FOUND | code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH) => {
            !cx.is_refused() || cx.stateless_duty(response).is_some() && matches!(cx.status(), Some(400 | 404))
        }
        _ => !cx.is_refused(),
    };
    // On a shared pipe, the request with this very id may have gone unseen.
    let is_certain = own_post(response, cx).is_some() || cx.session.heard_all_from(call.sender());
    if !read_the_request || !is_certain || call.request.faults.has_any(ENVELOPE_FAULTS) {
        return out.abstained(rule);
    }
    let how = real_id(response).map_or("without its id".to_owned(), |id| format!("with the id {id}"));
    out.report(rule, place, format!("request {} was answered {how}", call.id))
        .related(call.request.at_path(&["id"]), "the request")
        .clause(clause)
        .at_most(if cx.stateless_duty(response) == Some(Level::Must) { Level::Must } else { max_level(cx) });
}

fn response_repeated(response: &Message, pairing: &Pairing, is_resent: bool, cx: &Context, out: &mut Findings) {
    let finished = match pairing {
        Pairing::Answers(_) | Pairing::Ambiguous(_) => return out.exercised(Rule::ResponseRepeated, response),
        Pairing::Repeats(finished) if !is_resent => finished,
        _ => return,
    };
    let (Some(first), Some(id), from) = (finished.response, real_id(response), response.location.from) else { return };
    let is_certain = match cx.exchange {
        // The stream rules judge a response that is sent on two streams.
        Some(exchange) if from == Side::Server => first.exchange == Some(exchange.number),
        _ => !cx.session.shared && !response.location.approximate,
    };
    if is_certain && !cx.session.missed_since(from.peer(), &first) {
        let text = format!("the {from} answered request {id} twice");
        out.report(Rule::ResponseRepeated, response.at_path(&["id"]), text)
            .related(&finished.request, "the request")
            .related(first, "the first response");
    }
}

fn error_id_invented(response: &Message, pairing: &Pairing, asker: &Sender, cx: &Context, out: &mut Findings) {
    if pairing.call().is_none() && is_anonymous_error(response) {
        return out.exercised(Rule::ErrorIdInvented, response);
    }
    let (Pairing::Orphan, Some(id)) = (pairing, real_id(response)) else { return };
    let was_posted = cx.exchange.is_some_and(|exchange| exchange.posted.iter().any(|sent| sent.id == response.id));
    if was_posted || !asker.has_known_ids(response, cx) || !asker.is_refused_by(response, cx) {
        return out.abstained(Rule::ErrorIdInvented);
    }
    let text = format!("the error has the id {id}, which no request had");
    out.report(Rule::ErrorIdInvented, response.at_path(&["id"]), text).at_most(max_level(cx));
}

fn response_unrequested(response: &Message, pairing: &Pairing, asker: &Sender, cx: &Context, out: &mut Findings) {
    let (id, from) = match (pairing, real_id(response)) {
        (Pairing::Answers(_) | Pairing::Ambiguous(_), _) => return out.exercised(Rule::ResponseUnrequested, response),
        (Pairing::Orphan, Some(id)) => (id, response.location.from),
        _ => return,
    };
    let posted_no_request = own_post(response, cx).is_some_and(|exchange| exchange.calls.is_empty());
    if posted_no_request || !asker.has_known_ids(response, cx) || asker.is_refused_by(response, cx) {
        return out.abstained(Rule::ResponseUnrequested);
    }
    let text = format!("the {from} answered request {id}, which the {} never sent", from.peer());
    // A HAR file may leave out the open stream on which the server asked.
    let may_lack_stream = from == Side::Client && matches!(response.location.position, Position::Entry(_));
    let level = if may_lack_stream { Level::Should } else { Level::Must };
    out.report(Rule::ResponseUnrequested, response.at_path(&["id"]), text).at_most(level);
}
