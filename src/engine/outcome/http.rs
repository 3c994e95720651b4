//! What HTTP adds to a server's outcome: statuses, the ends of exchanges, redirects and logins.

use super::dropped::Dropped;
use super::requests::{Role, pending};
use super::tracker::{TrackedServer, Tracker};
use crate::capture::record::{End, EndReason};
use crate::protocol::names::header;
use crate::protocol::oauth::address;
use crate::protocol::{Revision, Side};
use crate::rules::Findings;
use crate::rules::connection::{redirects, refusals, silence};
use crate::state::{
    AttemptRank, BodyState, Call, Context, Exchange, Id, Interruption, LoginStep, Purpose, RawFrame, Refusal,
    RefusalKind, Table, WireLocation, timing,
};

#[derive(Default)]
pub struct HttpState {
    /// The id of the latest call that a status refused.
    pub retriable: Option<Id>,
    /// The sessions that the client has deleted, by number.
    pub deleted: Table<u64, (), 4096>,
    /// The `Host` of the first request that it accepted.
    host: Option<String>,
}

/// Who ended an exchange before its answer.
#[derive(Clone, Copy, PartialEq)]
enum Closer {
    Client,
    /// The server finished the response.
    Server,
    /// The connection broke.
    Network,
    Unknown,
}

fn closer(end: &End) -> Closer {
    const BROKEN: [&str; 5] =
        ["CONNECTION_RESET", "CONNECTION_CLOSED", "EMPTY_RESPONSE", "INCOMPLETE_CHUNKED", "HTTP2_PROTOCOL"];
    let browser_error = end.detail.as_deref().and_then(|detail| detail.strip_prefix("net::ERR_"));
    match (end.reason, end.by) {
        (EndReason::Aborted, Some(Side::Client)) => Closer::Client,
        (EndReason::Aborted, Some(_)) => Closer::Network,
        (EndReason::Complete, _) => Closer::Server,
        _ if browser_error.is_some_and(|name| BROKEN.iter().any(|broken| name.starts_with(broken))) => Closer::Network,
        _ => Closer::Unknown,
    }
}

/// Returns true if mcplint or a browser says that the request never reached the server.
fn is_undelivered(exchange: &Exchange, end: &End) -> bool {
    let has_browser_error = || end.detail.as_deref().is_some_and(|detail| detail.starts_with("net::"));
    end.reason == EndReason::Undelivered
        || exchange.response.is_none() && closer(end) == Closer::Unknown && has_browser_error()
}

fn host_of(exchange: &Exchange) -> String {
    exchange.request_head().get("Host").unwrap_or_default().into_owned()
}

impl Tracker {
    #[inline]
    pub(super) fn note_http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let Some(index) = self.index(cx) else { return };
        self.servers[index].server.is_reached = true;
        if !exchange.succeeded() {
            return self.note_redirect(index, exchange, out);
        }
        self.servers[index].http.host.get_or_insert_with(|| host_of(exchange));
        if exchange.request_head().get(header::ORIGIN).is_some() {
            self.servers[index].note_page(exchange, out);
        }
        if !self.dropped.is_empty() && exchange.request_head().get(header::LAST_EVENT_ID).is_some() {
            self.note_resumption(cx.session.number, true);
        }
    }

    #[cold]
    fn note_redirect(&mut self, index: usize, exchange: &Exchange, out: &Findings) {
        let Some(redirect) = redirects::redirect(exchange).filter(|_| !out.injected().struck(Some(exchange.number)))
        else {
            return;
        };
        self.redirected.insert(address(&redirect.target), index);
        let tracked = &mut self.servers[index];
        if redirect.is_lossy && !tracked.server.is_established {
            let refusal = Refusal { kind: RefusalKind::Redirected, diagnosis: redirect.diagnosis.clone() };
            tracked.server.note_attempt(AttemptRank::LossyRedirect, refusal);
        }
        tracked.server.redirect.get_or_insert_with(|| Box::new(redirect.diagnosis));
    }

    /// Notes the end of any exchange but a POST that got its one answer.
    #[inline(never)]
    pub(super) fn note_http_end(
        &mut self,
        exchange: &Exchange,
        end: &End,
        location: WireLocation,
        cx: &Context,
        out: &mut Findings,
    ) {
        self.note_login(exchange, out);
        let Some(index) = self.index(cx).filter(|_| !out.injected().struck(Some(exchange.number))) else { return };
        let is_refused = is_undelivered(exchange, end) || exchange.status().is_some() && !exchange.succeeded();
        match exchange.purpose {
            Purpose::Get if is_refused && exchange.request_head().get(header::LAST_EVENT_ID).is_some() => {
                self.note_resumption(cx.session.number, false);
            }
            Purpose::SseStream if cx.session.calls.any_started() => {
                self.servers[index].server.ending =
                    (closer(end) == Closer::Client).then(|| "the client closed the stream".into());
                pending(cx).for_each(|call| self.note_unanswered(call, exchange, end, cx, out));
            }
            Purpose::Get | Purpose::SseStream => self.servers[index].note_stream_end(exchange, end, location, cx),
            Purpose::Post | Purpose::SsePost if exchange.calls.is_empty() => {
                self.servers[index].note_post_end(exchange, end, cx)
            }
            Purpose::Post => {
                let open = exchange.calls.iter().filter(|call| cx.session.calls.is_open(call));
                open.for_each(|call| self.note_unanswered(call, exchange, end, cx, out));
            }
            Purpose::SsePost if is_undelivered(exchange, end) => {
                exchange.calls.iter().for_each(|call| self.note_unanswered(call, exchange, end, cx, out));
            }
            _ => {}
        }
    }

    /// `exchange`, on which the answer to `call` was to come, has ended without it.
    pub(super) fn note_unanswered(
        &mut self,
        call: &Call,
        exchange: &Exchange,
        end: &End,
        cx: &Context,
        out: &mut Findings,
    ) {
        let Some(index) = self.index(cx).filter(|_| !call.is_counted.get()) else { return };
        let (tracked, request, role) = (&mut self.servers[index], &*call.request, Role::of(&call.request));
        let now = WireLocation { at: cx.now.unwrap_or_default(), ..request.location };
        if is_undelivered(exchange, end) {
            let mut refusal = silence::undelivered(exchange.request_head(), end);
            // The proxy refuses a foreign `Host` in the server's place, which tests provoke.
            if tracked.http.host.as_ref().is_some_and(|host| *host != host_of(exchange)) {
                refusal.kind = RefusalKind::Rejected;
            }
            return tracked.note_refused(call, refusal, cx, out);
        }
        let is_unrecorded = exchange.response_body == BodyState::Unknown && end.reason != EndReason::Aborted;
        // On HTTP+SSE the answer goes to a stream, which may be missing from the capture.
        let is_on_stream = exchange.status() == Some(202) && exchange.revisions.contains(Revision::V2024_11_05);
        if exchange.succeeded() && is_unrecorded || is_on_stream {
            return tracked.note_unseen(call);
        }
        let is_whole_reply = exchange.status().is_some()
            && (!exchange.succeeded() || !exchange.is_event_stream() && closer(end) == Closer::Server);
        if is_whole_reply {
            let Some(refusal) = refusals::of_response(exchange, cx) else { return };
            return tracked.note_refused(call, refusal, cx, out);
        }
        let is_resumable =
            exchange.has_event_id && exchange.purpose == Purpose::Post && !exchange.revisions.is_stateless();
        match closer(end) {
            _ if role == Role::Stream || tracked.http.deleted.contains(&cx.session.number) => {}
            Closer::Client if is_resumable || tracked.server.is_established && cx.now.is_none() => {}
            Closer::Client => tracked.note_given_up(call, &now, timing::SHORTEST_WAIT, cx, out),
            Closer::Unknown => tracked.note_cut_off(call, cx, out),
            _ if exchange.response_body == BodyState::Unreadable && closer(end) == Closer::Server => {}
            _ if !tracked.server.is_established => {
                let explained = tracked.server.attempt.as_ref().map(|last| last.refusal.diagnosis.evidence.location);
                if explained.is_none_or(|location| location.exchange != Some(exchange.number)) {
                    tracked.note_refusal(request, silence::dropped(request, exchange, end, now.at), cx);
                }
            }
            // A server may hang up on a request that is malformed, or that is too large to read.
            _ if !cx.is_valid(request)
                || role == Role::Discover
                || out.injected().struck(request.location.exchange) => {}
            closer => {
                let dropped = Dropped {
                    server: index,
                    session: cx.session.number,
                    sent: (call.number, request.location),
                    id: call.id.clone(),
                    method: request.method().to_owned(),
                    at: now.at,
                    diagnosis: silence::dropped(request, exchange, end, now.at).diagnosis,
                    is_resumable,
                    is_broken: !is_resumable || closer == Closer::Network,
                };
                self.note_dropped(dropped, out);
            }
        }
    }

    pub(super) fn note_login(&mut self, exchange: &Exchange, out: &Findings) {
        // The login after an injected 401 is one that the server never asked for.
        let Some(progress) = exchange.login.take().filter(|_| !out.injected().has_challenged()) else { return };
        let Some(index) = self.index_of_endpoint(progress.endpoint) else { return };
        let server = &mut self.servers[index].server;
        if progress.step == LoginStep::Expiry {
            server.interruption = Some(Interruption::TokenRefused);
        }
        if server.login.as_ref().is_none_or(|earlier| progress.supersedes(earlier)) {
            server.login = Some(progress);
        }
    }
}

impl TrackedServer {
    #[inline]
    pub fn note_http_request(&mut self, exchange: &Exchange, cx: &Context) {
        if exchange.purpose == Purpose::Delete {
            self.http.deleted.insert(cx.session.number, ());
            self.server.abandoned = Some(exchange.request.0);
            self.server.ending = Some("the client ended the session".to_owned());
        } else if self.server.ending.is_some() && exchange.is_initialize() {
            self.server.ending = None;
        }
    }

    pub fn note_endpoint_event(&mut self, frame: &RawFrame, cx: &Context) {
        match cx.exchange.map(|exchange| exchange.purpose) {
            // The client has fallen back to HTTP+SSE, and its refused POST no longer matters.
            Some(Purpose::SseStream) => (self.server.attempt, self.server.is_reached) = (None, true),
            Some(Purpose::Post) => self.server.note_attempt(AttemptRank::Request, refusals::announced_to_post(frame)),
            _ => {}
        }
    }

    /// Notes the end of a GET on which no call was answered.
    fn note_stream_end(&mut self, exchange: &Exchange, end: &End, location: WireLocation, cx: &Context) {
        let request = exchange.request_head();
        if exchange.succeeded() && exchange.response_body == BodyState::Unknown {
            self.server.has_gap |= self.server.opened.is_none() || request.get(header::LAST_EVENT_ID).is_some();
            return;
        }
        // Any other GET is the listening stream of a client that has opened already.
        let is_opening = exchange.session_id().is_none()
            && (request.get(header::PROTOCOL_VERSION).is_none() || exchange.status() == Some(401));
        if !is_opening || self.server.opened.is_some() {
            return;
        }
        let has_waited =
            closer(end) != Closer::Unknown || location.at >= exchange.request.0.at + timing::OPENING_TIMEOUT;
        let refusal = match exchange.response_head() {
            _ if is_undelivered(exchange, end) => Some(silence::undelivered(request, end)),
            Some(head) if exchange.succeeded() && exchange.is_event_stream() => {
                let is_unused = exchange.purpose == Purpose::SseStream || exchange.events == 0;
                (has_waited && is_unused).then(|| silence::stream_unused(exchange, head))
            }
            None if closer(end) == Closer::Client && location.at >= exchange.request.0.at + timing::SHORTEST_WAIT => {
                Some(silence::stream_unanswered(request, location.at - exchange.request.0.at))
            }
            _ => refusals::of_response(exchange, cx),
        };
        refusal.into_iter().for_each(|refusal| self.server.note_attempt(AttemptRank::Get, refusal));
    }

    /// Notes the end of a POST that held no request.
    fn note_post_end(&mut self, exchange: &Exchange, end: &End, cx: &Context) {
        if exchange.request_body == BodyState::Unknown && exchange.succeeded() {
            self.server.has_gap = true;
        }
        let is_initialized =
            exchange.posted.first().is_some_and(|message| message.method() == "notifications/initialized");
        if is_initialized && exchange.succeeded() {
            return self.note_initialized();
        }
        self.note_sessionless_refusal(exchange);
        // A server may refuse a request before its body has arrived, and a browser's file may leave the body out.
        let may_be_opening = self.server.opened.is_none() && exchange.posted.is_empty();
        let refusal = match exchange.status() {
            _ if self.server.is_established || !is_initialized && !may_be_opening => None,
            _ if is_undelivered(exchange, end) => Some(silence::undelivered(exchange.request_head(), end)),
            Some(300..) => refusals::of_response(exchange, cx),
            _ => None,
        };
        refusal.into_iter().for_each(|refusal| self.server.note_attempt(AttemptRank::Request, refusal));
    }
}
