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
use crate::state::{
    BodyState, Call, Context, Evidence, Exchange, Id, Locate, Message, Purpose, RawFrame, Table, WireLocation, timing,
};
use crate::syntax::duration::spoken;
use crate::syntax::sse;

#[derive(Default)]
pub struct Closing {
    /// By exchange.
    open: Table<u64, Stream, 4096>,
    /// By exchange, the response after which it should have closed.
    answered: Table<u64, WireLocation, 1024>,
    /// By exchange, the connections that ended before their streams had.
    broken: Table<u64, Break, 64>,
    last_request: Duration,
    is_deleted: bool,
}

#[derive(Default)]
struct Stream {
    last_id: Option<Id>,
    retry: Option<Duration>,
    /// How many events had come once the latest `retry` had.
    events_at_retry: u64,
    /// The calls of the stream that this connection resumes.
    inherited: Vec<Rc<Call>>,
}

struct Break {
    stream: Stream,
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

impl Check for Closing {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        match exchange.purpose {
            Purpose::Delete => self.is_deleted = true,
            _ => self.last_request = exchange.request.0.at,
        }
        if let Some(broken) = self.resumed_by(exchange).and_then(|number| self.broken.get(&number)) {
            broken.retry_ignored(exchange, cx, out);
        }
    }

    fn http_response(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let Some(broken) = self.resumed_by(exchange).and_then(|number| self.broken.remove(&number)) else { return };
        out.exercised(Rule::StreamNotResumed, exchange.request_head());
        if exchange.is_event_stream() {
            if broken.calls.is_empty() && broken.by == Some(Side::Server) {
                closed_without_retry(&broken.stream, &broken.end, out);
            }
            self.open.insert(exchange.number, Stream { inherited: broken.calls, ..broken.stream });
        }
    }

    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, _: &mut Findings) {
        let Some(exchange) = cx.exchange.filter(|_| !frame.partial && (event.id.is_some() || event.retry.is_some()))
        else {
            return;
        };
        let stream = self.open.get_or_insert_with(exchange.number, Stream::default);
        if let Some(id) = event.id {
            stream.last_id = (!id.is_empty()).then(|| Id::from(id));
        }
        let retry = event.retry.filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
        if let Some(ms) = retry.and_then(|digits| digits.parse::<u32>().ok()) {
            (stream.retry, stream.events_at_retry) = (Some(Duration::from_millis(ms.into())), exchange.events + 1);
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from == Side::Client {
            if notification.method() == "notifications/cancelled" {
                out.exercised(Rule::HungUpWithoutCancel, notification);
            }
        } else if let Some(response) = cx.exchange.and_then(|exchange| self.answered.remove(&exchange.number)) {
            out.report(Rule::StreamLeftOpen, notification, "the stream went on after its response")
                .related(response, "the response");
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, _: &mut Findings) {
        let stream =
            cx.exchange.filter(|exchange| exchange.sole_request().is_some_and(|own| Rc::ptr_eq(own, &call.request)));
        if let Some(stream) = stream.filter(|stream| stream.is_event_stream() && call.request.param("task").is_none()) {
            self.answered.insert(stream.number, response.location);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        let mut stream = self.open.remove(&exchange.number).unwrap_or_default();
        if let Some(response) = self.answered.remove(&exchange.number) {
            out.exercised(Rule::StreamLeftOpen, response);
            out.exercised(Rule::StreamEndedEarly, response);
            return;
        }
        let Some(head) = exchange.response_head().filter(|_| exchange.succeeded() && exchange.is_event_stream()) else {
            return;
        };
        let by = match (end.reason, end.by) {
            (EndReason::Complete, _) => Some(Side::Server),
            (EndReason::Aborted, Some(Side::Client)) => Some(Side::Client),
            (EndReason::Aborted, None) if exchange.actions.iter().any(|action| action.kind == ActionKind::Inject) => {
                None
            }
            // Most HAR files say when a stream ended but not who ended it. A server signs off with `retry`.
            (EndReason::Unknown, _) if end.detail.is_none() => {
                let signed_off = stream.retry.is_some() && stream.events_at_retry == exchange.events;
                (signed_off && exchange.revisions.is_handshake()).then_some(Side::Server)
            }
            _ => return,
        };
        if self.is_deleted || !matches!(exchange.response_body, BodyState::Empty | BodyState::Present) {
            return;
        }
        let end = Evidence { location, ..head.evidence() };
        if by.is_none() && stream.last_id.is_none() && ended_at_once(exchange, &end, cx, out) {
            return;
        }
        let idle = exchange.idle_limit_reached(location.at).filter(|_| cx.now.is_some());
        if exchange.revisions.is_stateless() {
            return stateless_stream_ended(exchange, by, idle, end, cx, out);
        }
        let mut calls = std::mem::take(&mut stream.inherited);
        calls.extend(exchange.calls.iter().cloned());
        let had_calls = !calls.is_empty();
        calls.retain(|call| is_awaited(call, cx));
        if had_calls && calls.is_empty() || exchange.purpose == Purpose::SseStream {
            return;
        }
        if had_calls && by == Some(Side::Server) && exchange.purpose == Purpose::Post {
            closed_before_response(exchange, &stream, &end, out);
        }
        self.broken.insert(exchange.number, Break { stream, end, by, idle, handshakes: cx.endpoint.handshakes, calls });
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        let Some(now) = cx.now else { return };
        let lingering = self.answered.iter().take_while(|(_, response)| now > response.at + timing::STREAM_LINGER);
        for (number, response) in lingering.map(|(number, response)| (*number, *response)).collect::<Vec<_>>() {
            self.answered.remove(&number);
            if !response.approximate && cx.session.gap.is_none() {
                out.report(
                    Rule::StreamLeftOpen,
                    response,
                    format!("the stream was still open {} s after this response", timing::STREAM_LINGER.as_secs()),
                );
            }
        }
        self.judge_breaks(false, cx, out);
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.judge_breaks(true, cx, out);
    }
}

impl Closing {
    /// The broken connection that a GET resumes.
    fn resumed_by(&self, exchange: &Exchange) -> Option<u64> {
        let head = (exchange.purpose == Purpose::Get).then(|| exchange.request_head())?;
        let id = Some(Id::from(&*head.get(LAST_EVENT_ID)?));
        self.broken.iter().rfind(|(_, broken)| broken.stream.last_id == id).map(|(number, _)| *number)
    }

    /// Judges each break whose client has neither resumed nor cancelled in time, yet carries on.
    fn judge_breaks(&mut self, is_final: bool, cx: &Context, out: &mut Findings) {
        let grace = if is_final { timing::RECONNECT_GRACE_AT_END } else { timing::RECONNECT_GRACE };
        let Some(now) = cx.now.filter(|_| cx.session.gap.is_none()) else { return };
        for broken in self.broken.values_mut() {
            let due = broken.end.location.at + broken.stream.retry.unwrap_or(timing::DEFAULT_RETRY);
            let has_restarted =
                cx.endpoint.handshakes > broken.handshakes && broken.by != Some(Side::Client) && !self.is_deleted;
            let has_moved_on = now >= due + grace && (self.last_request >= due || has_restarted) && !cx.session.shared;
            // A stream that ends with the capture was still open.
            let lost_at = broken.end.location.at + if is_final { timing::RECONNECT_SLACK } else { grace };
            let is_over = now > lost_at || is_final && broken.idle.is_some();
            let is_lost = broken.by.is_none() && broken.stream.last_id.is_none() && is_over;
            if !has_moved_on && !is_lost {
                continue;
            }
            if let Some(call) = std::mem::take(&mut broken.calls).iter().find(|call| is_awaited(call, cx)) {
                broken.abandoned(call, out);
            }
        }
    }
}

fn is_awaited(call: &Call, cx: &Context) -> bool {
    cx.session.calls.is_open(call) && call.cancelled.get().is_none() && !call.request.method().starts_with("tasks/")
}

impl Break {
    fn retry_ignored(&self, resume: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(retry) =
            self.stream.retry.filter(|_| self.by == Some(Side::Server) && cx.now.is_some() && !cx.session.shared)
        else {
            return;
        };
        let waited = resume.request.0.at.saturating_sub(self.end.location.at);
        out.report_if(
            waited + timing::RECONNECT_SLACK < retry,
            Rule::RetryIgnored,
            resume.request_head().at(LAST_EVENT_ID),
            || {
                format!(
                    "the client reconnected after {} ms, though the server asked for {} ms",
                    waited.as_millis(),
                    retry.as_millis()
                )
            },
        )
        .related(&self.end, "the server closed this stream");
    }

    fn abandoned(&self, call: &Call, out: &mut Findings) {
        if let Some(silence) = self.idle.filter(|_| self.by.is_none() && self.stream.last_id.is_none()) {
            return cut_while_idle(silence, &self.end, &call.request, out);
        }
        let (rule, message) = match self.by {
            Some(Side::Client) => (
                Rule::HungUpWithoutCancel,
                format!("the client hung up on request {}, and neither cancelled nor resumed it", call.id),
            ),
            None if self.stream.last_id.is_none() => (
                Rule::StreamEndedEarly,
                format!(
                    "the stream of request {} ended with no response, and the client had not cancelled it",
                    call.id
                ),
            ),
            _ if self.stream.last_id.is_none() => return,
            _ => (
                Rule::StreamNotResumed,
                format!(
                    "the stream of request {} closed early, and the client did not resume it with Last-Event-ID",
                    call.id
                ),
            ),
        };
        out.report(rule, &self.end, message).related(&call.request, "the request");
    }
}

/// Whether it did. The source does not say who ended the stream, so this stays a warning.
fn ended_at_once(exchange: &Exchange, end: &Evidence, cx: &Context, out: &mut Findings) -> bool {
    let lasted = end.location.at.saturating_sub(exchange.request.0.at);
    let is_owed = |request: &Rc<Message>| {
        !matches!(request.method(), "subscriptions/listen" | "server/discover" | "tasks/result")
    };
    let has_ended = exchange.events > 0 && exchange.answer.is_none() && exchange.sole_request().is_some_and(is_owed)
&& exchange.calls.iter().all(|call| call.cancelled.get().is_none())
&& cx.now.is_some() && lasted < timing::IMMEDIATE_CLOSE
// A recorder that writes an entry as soon as it has the head gives the body no time.
&& exchange.response.as_ref().is_some_and(|(head, _)| head.at < end.location.at);
    if has_ended {
        let message = format!("the stream ended after {} ms with no response", lasted.as_millis());
        out.report(Rule::StreamEndedEarly, end, message).at_most(Level::Should);
    }
    has_ended
}

/// The source does not say who ended the stream, but a recording seldom stops at just such a moment.
fn cut_while_idle(silence: Duration, end: &Evidence, request: &Message, out: &mut Findings) {
    let message = format!("the stream ended with no response, after {} of silence", spoken(silence));
    out.report(Rule::StreamEndedEarly, end, message)
        .help(IDLE_CURE)
        .related(request, "the request")
        .at_most(Level::Should);
}

fn closed_before_response(exchange: &Exchange, stream: &Stream, end: &Evidence, out: &mut Findings) {
    let may_poll = exchange.revisions.contains(Revision::V2025_11_25);
    if may_poll && stream.last_id.is_some() {
        return closed_without_retry(stream, end, out);
    }
    let how = if may_poll { ", and gave no event id to resume from" } else { "" };
    out.report(Rule::StreamEndedEarly, end, format!("the server closed the stream before the response{how}"));
}

fn closed_without_retry(stream: &Stream, end: &Evidence, out: &mut Findings) {
    out.report_if(
        stream.retry.is_none(),
        Rule::ClosedWithoutRetry,
        end,
        || "the server closed the connection of an unfinished stream with no retry field",
    );
}

fn stateless_stream_ended(
    exchange: &Exchange,
    by: Option<Side>,
    idle: Option<Duration>,
    end: Evidence,
    cx: &Context,
    out: &mut Findings,
) {
    let is_owed = |call: &Rc<Call>| match call.request.method() {
        "subscriptions/listen" => false,
        "server/discover" => serves_stateless(cx),
        _ => call.cancelled.get().is_none(),
    };
    let Some(call) = exchange.calls.iter().find(|call| exchange.answer.is_none() && is_owed(call)) else { return };
    match (by, idle) {
        (Some(Side::Server), _) => {
            out.report(Rule::StreamEndedEarly, end, "the server closed the stream before the response");
        }
        (None, Some(silence)) => cut_while_idle(silence, &end, &call.request, out),
        _ => {}
    }
}
