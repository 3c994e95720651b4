//! When a stream ends, and what each side does if that is before its response.

use std::rc::Rc;
use std::time::Duration;

use crate::capture::record::{ActionKind, End, EndReason};
use crate::protocol::names::header::LAST_EVENT_ID;
use crate::protocol::{Revision, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::connection::silence::IDLE_CURE;
use crate::rules::http::serves_stateless;
use crate::rules::{Check, Findings};
use crate::state::subscriptions::LISTEN;
use crate::state::{
    BodyState, Call, Context, Evidence, Exchange, Id, Locate, Message, Purpose, Table, WireLocation, timing,
};
use crate::syntax::duration::spoken;

#[derive(Default)]
pub struct Closing {
    /// By exchange, the response after which it should have closed.
    answered: Table<u64, WireLocation, 1024>,
    /// By exchange, the connections that ended before their streams had. A forgotten one is not followed.
    broken: Table<u64, Break, 64>,
    /// The same once they are resumed, by the exchange that resumes them.
    resumed: Table<u64, Break, 4096>,
    last_request: Duration,
    is_deleted: bool,
}

struct Break {
    last_id: Option<Id>,
    /// The latest `retry` field, and how many events had come with it.
    retry: Option<(Duration, u64)>,
    end: Evidence,
    /// `None` when the source does not say.
    by: Option<Side>,
    /// How long it had been silent, if that is a common proxy's idle timeout.
    idle: Option<Duration>,
    /// How many handshakes the endpoint had seen by then.
    handshakes: u64,
    /// The calls still owed a response; none for the GET stream.
    calls: Vec<Rc<Call>>,
}

/// A step in the life of a stream.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// It ended after this response.
    Completed(WireLocation),
    /// It ended with no response.
    Broke(&'a Exchange, &'a Break),
    /// Time has passed since it broke. If the client has given up on a call by now, this is that call.
    Waited(&'a Break, Option<&'a Call>),
    Resumed(&'a Exchange, &'a Break),
    Cancelled(&'a Message),
}

impl Check for Closing {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        match exchange.purpose {
            Purpose::Delete => self.is_deleted = true,
            _ => self.last_request = exchange.request.0.at,
        }
        retry_ignored(exchange, self.resumed_by(exchange).map(|(_, broken)| broken), cx, out);
    }

    fn http_response(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let number = self.resumed_by(exchange).map(|(number, _)| *number);
        let Some(broken) = number.and_then(|number| self.broken.remove(&number)) else { return };
        stream_not_resumed(Step::Resumed(exchange, &broken), out);
        if exchange.is_event_stream() {
            closed_without_retry(Step::Resumed(exchange, &broken), out);
            self.resumed.insert(exchange.number, broken);
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from == Side::Client {
            if notification.method() == "notifications/cancelled" {
                hung_up_without_cancel(Step::Cancelled(notification), out);
            }
        } else if let Some(response) = cx.exchange.and_then(|exchange| self.answered.remove(&exchange.number)) {
            stream_left_open(response, Sequel::Message(notification), cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, _: &mut Findings) {
        let own = cx.exchange.filter(|post| post.sole_request().is_some_and(|own| Rc::ptr_eq(own, &call.request)));
        if let Some(stream) = own.filter(|post| post.is_event_stream() && call.request.param("task").is_none()) {
            self.answered.insert(stream.number, response.location);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        let earlier = self.resumed.remove(&exchange.number);
        if let Some(response) = self.answered.remove(&exchange.number) {
            stream_left_open(response, Sequel::End, cx, out);
            return stream_ended_early(Step::Completed(response), cx, out);
        }
        let is_whole = matches!(exchange.response_body, BodyState::Empty | BodyState::Present);
        if !exchange.is_event_stream() || !exchange.succeeded() || !is_whole || self.is_deleted {
            return;
        }
        let Some(mut broken) = Break::of(exchange, earlier, end, location, cx) else { return };
        let had_calls = !broken.calls.is_empty();
        broken.calls.retain(|call| is_awaited(call, cx));
        let step = Step::Broke(exchange, &broken);
        stream_ended_early(step, cx, out);
        closed_without_retry(step, out);
        hung_up_without_cancel(step, out);
        let is_over = had_calls && broken.calls.is_empty() || broken.is_immediate(exchange, cx);
        if !is_over && !exchange.revisions.is_stateless() && exchange.purpose != Purpose::SseStream {
            self.broken.insert(exchange.number, broken);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        let Some(now) = cx.now else { return };
        let lingering = self.answered.iter().take_while(|(_, response)| now > response.at + timing::STREAM_LINGER);
        for (number, response) in lingering.map(|(number, response)| (*number, *response)).collect::<Vec<_>>() {
            self.answered.remove(&number);
            stream_left_open(response, Sequel::Silence, cx, out);
        }
        self.judge_breaks(false, cx, out);
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.judge_breaks(true, cx, out);
    }
}

impl Closing {
    /// The broken connection that a GET resumes.
    fn resumed_by(&self, exchange: &Exchange) -> Option<(&u64, &Break)> {
        let head = (exchange.purpose == Purpose::Get).then(|| exchange.request_head())?;
        let id = Some(Id::from(&*head.get(LAST_EVENT_ID)?));
        self.broken.iter().rfind(|(_, broken)| broken.last_id == id)
    }

    /// A client has given up on a call if it has neither resumed nor cancelled in time, yet carries on.
    fn judge_breaks(&mut self, is_final: bool, cx: &Context, out: &mut Findings) {
        let grace = if is_final { timing::RECONNECT_GRACE_AT_END } else { timing::RECONNECT_GRACE };
        let Some(now) = cx.now.filter(|_| cx.session.gap.is_none()) else { return };
        for broken in self.broken.values_mut() {
            let due = broken.end.location.at + broken.retry.map_or(timing::DEFAULT_RETRY, |(retry, _)| retry);
            let has_restarted =
                cx.endpoint.handshakes > broken.handshakes && broken.by != Some(Side::Client) && !self.is_deleted;
            let has_moved_on = now >= due + grace && (self.last_request >= due || has_restarted) && !cx.session.shared;
            // A stream that ends with the capture was still open.
            let lost_at = broken.end.location.at + if is_final { timing::RECONNECT_SLACK } else { grace };
            let is_lost = broken.is_unexplained() && (now > lost_at || is_final && broken.idle.is_some());
            let calls = if has_moved_on || is_lost { std::mem::take(&mut broken.calls) } else { Vec::new() };
            let step = Step::Waited(broken, calls.iter().map(Rc::as_ref).find(|call| is_awaited(call, cx)));
            stream_ended_early(step, cx, out);
            hung_up_without_cancel(step, out);
            stream_not_resumed(step, out);
        }
    }
}

fn is_awaited(call: &Call, cx: &Context) -> bool {
    cx.session.calls.is_open(call) && call.cancelled.get().is_none() && !call.request.method().starts_with("tasks/")
}

impl Break {
    /// A connection inherits the id, the `retry` and the calls of the `old` one that it resumed.
    fn of(exchange: &Exchange, old: Option<Break>, end: &End, ended: WireLocation, cx: &Context) -> Option<Break> {
        let (last_id, retry, mut calls) = old.map(|old| (old.last_id, old.retry, old.calls)).unwrap_or_default();
        let own = cx.session.streams.connections.get(&exchange.number);
        let last_id = own.and_then(|own| own.last_id.clone()).or(last_id).filter(|id| *id != Id::from(""));
        let retry = own.and_then(|own| own.retry).or(retry);
        let by = match (end.reason, end.by) {
            (EndReason::Complete, _) => Some(Side::Server),
            (EndReason::Aborted, Some(Side::Client)) => Some(Side::Client),
            (EndReason::Aborted, None) if exchange.actions.iter().any(|done| done.kind == ActionKind::Inject) => None,
            // Most HAR files say when a stream ended but not who ended it. A server signs off with `retry`.
            (EndReason::Unknown, _) if end.detail.is_none() => {
                let signed_off = retry.is_some_and(|(_, events)| events == exchange.events);
                (signed_off && exchange.revisions.is_handshake()).then_some(Side::Server)
            }
            _ => return None,
        };
        calls.extend(exchange.calls.iter().cloned());
        let end = Evidence { location: ended, ..exchange.response_head()?.evidence() };
        let idle = exchange.idle_limit_reached(ended.at).filter(|_| cx.now.is_some());
        Some(Break { last_id, retry, end, by, idle, handshakes: cx.endpoint.handshakes, calls })
    }

    /// The source does not say who ended it, and it cannot be resumed.
    fn is_unexplained(&self) -> bool {
        self.by.is_none() && self.last_id.is_none()
    }

    /// Whether it came too soon after the request for anyone but the server to have caused it.
    fn is_immediate(&self, exchange: &Exchange, cx: &Context) -> bool {
        let is_owed = |request: &Rc<Message>| !matches!(request.method(), LISTEN | "server/discover" | "tasks/result");
        let is_unanswered =
            exchange.answer.is_none() && exchange.calls.iter().all(|call| call.cancelled.get().is_none());
        let ended = self.end.location.at;
        let is_soon = cx.now.is_some() && ended.saturating_sub(exchange.request.0.at) < timing::IMMEDIATE_CLOSE;
        // A recorder that writes an entry as soon as it has the head gives the body no time.
        let had_body = exchange.events > 0 && exchange.response.as_ref().is_some_and(|(head, _)| head.at < ended);
        self.is_unexplained() && is_unanswered && is_soon && had_body && exchange.sole_request().is_some_and(is_owed)
    }

    /// Whether the server closed a POST that it still owes a response.
    fn is_servers_on(&self, exchange: &Exchange) -> bool {
        self.by == Some(Side::Server) && !self.calls.is_empty() && exchange.purpose == Purpose::Post
    }

    /// Whether the server may close this connection and leave the client to resume it.
    fn allows_polling(&self, exchange: &Exchange) -> bool {
        exchange.revisions.contains(Revision::V2025_11_25) && self.last_id.is_some()
    }
}

fn stream_ended_early(step: Step, cx: &Context, out: &mut Findings) {
    const CLOSED: &str = "the server closed the stream before the response";
    let rule = Rule::StreamEndedEarly;
    let (broken, call) = match step {
        Step::Completed(response) => return out.exercised(rule, response),
        // The source does not say who ended the stream, so this stays a warning.
        Step::Broke(exchange, broken) if broken.is_immediate(exchange, cx) => {
            let lasted = broken.end.location.at.saturating_sub(exchange.request.0.at).as_millis();
            let text = format!("the stream ended after {lasted} ms with no response");
            out.report(rule, &broken.end, text).at_most(Level::Should);
            return;
        }
        Step::Broke(exchange, broken) if exchange.revisions.is_stateless() => {
            let owed = exchange.calls.iter().find(|call| match call.request.method() {
                LISTEN => false,
                "server/discover" => serves_stateless(cx),
                _ => call.cancelled.get().is_none(),
            });
            match (owed.filter(|_| exchange.answer.is_none()), broken.by) {
                (Some(_), Some(Side::Server)) => {
                    out.report(rule, &broken.end, CLOSED);
                    return;
                }
                (Some(call), None) if broken.idle.is_some() => (broken, &**call),
                _ => return out.abstained(rule),
            }
        }
        Step::Broke(exchange, broken) if broken.is_servers_on(exchange) && !broken.allows_polling(exchange) => {
            let could_poll = exchange.revisions.contains(Revision::V2025_11_25);
            let how = if could_poll { ", and gave no event id to resume from" } else { "" };
            out.report(rule, &broken.end, format!("{CLOSED}{how}"));
            return;
        }
        Step::Waited(broken, Some(call)) if broken.is_unexplained() => (broken, call),
        _ => return out.abstained(rule),
    };
    let draft = if let Some(silence) = broken.idle {
        // The source does not say who ended the stream, but a recording seldom stops at just such a moment.
        let text = format!("the stream ended with no response, after {} of silence", spoken(silence));
        out.report(rule, &broken.end, text).help(IDLE_CURE).at_most(Level::Should)
    } else {
        let id = &call.id;
        let text = format!("the stream of request {id} ended with no response, and the client had not cancelled it");
        out.report(rule, &broken.end, text)
    };
    draft.related(&call.request, "the request");
}

fn closed_without_retry(step: Step, out: &mut Findings) {
    let broken = match step {
        Step::Broke(post, broken) if broken.is_servers_on(post) && broken.allows_polling(post) => broken,
        // Only its resumption shows that a GET stream was unfinished.
        Step::Resumed(_, broken) if broken.calls.is_empty() && broken.by == Some(Side::Server) => broken,
        _ => return out.abstained(Rule::ClosedWithoutRetry),
    };
    let text = "the server closed the connection of an unfinished stream with no retry field";
    out.report_if(broken.retry.is_none(), Rule::ClosedWithoutRetry, &broken.end, || text)
        .clause_if(broken.calls.is_empty(), "transports.get-retry-before-close");
}

fn hung_up_without_cancel(step: Step, out: &mut Findings) {
    match step {
        Step::Cancelled(notification) => out.exercised(Rule::HungUpWithoutCancel, notification),
        Step::Waited(broken, Some(call)) if broken.by == Some(Side::Client) => {
            let text = format!("the client hung up on request {}, and neither cancelled nor resumed it", call.id);
            out.report(Rule::HungUpWithoutCancel, &broken.end, text).related(&call.request, "the request");
        }
        // The client may yet resume or cancel, and in the stateless era hanging up is how it cancels.
        _ => out.abstained(Rule::HungUpWithoutCancel),
    }
}

fn stream_not_resumed(step: Step, out: &mut Findings) {
    match step {
        Step::Resumed(get, _) => out.exercised(Rule::StreamNotResumed, get.request_head()),
        Step::Waited(broken, Some(Call { id, request, .. }))
            if broken.by != Some(Side::Client) && broken.last_id.is_some() =>
        {
            let text =
                format!("the stream of request {id} closed early, and the client did not resume it with Last-Event-ID");
            out.report(Rule::StreamNotResumed, &broken.end, text).related(request, "the request");
        }
        _ => out.abstained(Rule::StreamNotResumed),
    }
}

fn retry_ignored(request: &Exchange, resumed: Option<&Break>, cx: &Context, out: &mut Findings) {
    let closed = resumed.filter(|broken| broken.by == Some(Side::Server) && cx.now.is_some() && !cx.session.shared);
    let Some(Break { retry: Some((retry, _)), end, .. }) = closed else { return out.abstained(Rule::RetryIgnored) };
    let (waited, place) =
        (request.request.0.at.saturating_sub(end.location.at), request.request_head().at(LAST_EVENT_ID));
    let (waited_ms, asked_ms) = (waited.as_millis(), retry.as_millis());
    let text = || format!("the client reconnected after {waited_ms} ms, though the server asked for {asked_ms} ms");
    out.report_if(waited + timing::RECONNECT_SLACK < *retry, Rule::RetryIgnored, place, text)
        .related(end, "the server closed this stream");
}

/// What came on a stream after its response.
enum Sequel<'a> {
    End,
    Message(&'a Message),
    /// Nothing came for as long as a stream may linger.
    Silence,
}

fn stream_left_open(response: WireLocation, sequel: Sequel, cx: &Context, out: &mut Findings) {
    let (rule, seconds) = (Rule::StreamLeftOpen, timing::STREAM_LINGER.as_secs());
    match sequel {
        Sequel::End => out.exercised(rule, response),
        Sequel::Message(message) => {
            out.report(rule, message, "the stream went on after its response").related(response, "the response");
        }
        Sequel::Silence if response.approximate || cx.session.gap.is_some() => out.abstained(rule),
        Sequel::Silence => {
            out.report(rule, response, format!("the stream was still open {seconds} s after this response"));
        }
    }
}
