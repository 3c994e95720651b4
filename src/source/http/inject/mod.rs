//! Causes the faults that `proxy --inject` asks for, and records each as our own action.

mod cut;
mod plan;
mod schedule;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Version};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Body;

use super::body::RequestBody;
use super::relay::{self, Answer, Relay};
use super::server::Peer;
use super::upstream::Origin;
use super::{discovery, headers};
use crate::capture::injection::PLAN;
use crate::capture::record::{Action, ActionKind, End, EndReason};
use crate::capture::recorder::{ExchangeTap, Recorder};
use crate::protocol::Side;
use crate::sync::lock;
use crate::syntax::json::Document;
pub use cut::Cut;
use plan::Fault;
pub use plan::Injection;
use schedule::{RequestInfo, Schedule};

/// A request with a longer body passes without being matched.
const MAX_READ_AHEAD: usize = 4 * 1024 * 1024;

pub struct Injector {
    schedule: Mutex<Schedule>,
    /// The `resource_metadata` of the server's latest challenge, which ours repeats.
    metadata: Mutex<Option<String>>,
}

impl Injector {
    /// Records the plan, if there is one.
    pub fn new(injections: Vec<Injection>, recorder: &Recorder) -> Option<Arc<Injector>> {
        injections.first()?;
        injections.iter().for_each(|injection| recorder.action(action(PLAN, injection)));
        Some(Arc::new(Injector { schedule: Mutex::new(Schedule::new(injections)), metadata: Mutex::default() }))
    }

    /// [`Relay::send`], unless a fault is due.
    pub(super) async fn send(
        &self,
        relay: &Relay,
        origin: &Origin,
        mut request: Request<RequestBody>,
        exchange: ExchangeTap,
        peer: Arc<Peer>,
    ) -> Answer {
        let Ok(body) = request.body_mut().read_ahead(MAX_READ_AHEAD).await else { return relay::broke_off(exchange) };
        let Some((injection, events_by_default)) = self.due(&request, body) else {
            let answer = relay.send(origin, request, exchange, peer, Duration::ZERO).await;
            self.note_challenge(&answer);
            return answer;
        };
        let action = action(injection.fault.subject(), &injection);
        let mut refusal = match injection.fault {
            Fault::Drop { events } => {
                let mut answer = relay.send(origin, request, exchange, peer, Duration::ZERO).await;
                arrange_cut(&mut answer, events.unwrap_or(events_by_default), action);
                return answer;
            }
            Fault::Delay(time) => {
                exchange.action(action);
                return relay.send(origin, request, exchange, peer, time).await;
            }
            Fault::Expire => relay::local_answer(StatusCode::NOT_FOUND, "session not found (injected)"),
            Fault::Unauthorized => self.challenge(request.headers()),
            Fault::Unavailable { .. } => relay::local_answer(StatusCode::SERVICE_UNAVAILABLE, "unavailable (injected)"),
        };
        if let Fault::Unavailable { retry_after: Some(seconds) } = injection.fault {
            refusal.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        // To close on unread data would reset the connection.
        while let Some(Ok(_)) = request.body_mut().frame().await {}
        exchange.action(action);
        record_refusal(refusal, request.version(), exchange).await
    }

    /// Also gives the events that a drop lets through, unless it names a number.
    fn due(&self, request: &Request<RequestBody>, body: Option<Vec<u8>>) -> Option<(Injection, u64)> {
        let message = body.and_then(|body| Document::parse(String::from_utf8(body).ok()?).ok());
        let asked = RequestInfo::of(request.method(), request.headers(), message.as_ref());
        Some((lock(&self.schedule).due(&asked)?, asked.events_before_drop()))
    }

    fn challenge(&self, asked: &HeaderMap) -> Answer {
        let sent = asked.get(AUTHORIZATION).map(|value| value.as_bytes().to_ascii_lowercase());
        let scheme = if sent.as_ref().is_some_and(|sent| sent.starts_with(b"dpop ")) { "DPoP" } else { "Bearer" };
        let error = if sent.is_some() { r#", error="invalid_token""# } else { "" };
        let metadata = lock(&self.metadata).as_ref().map(|url| format!(", resource_metadata={url}"));
        let challenge = format!(r#"{scheme} realm="mcplint"{error}{}"#, metadata.unwrap_or_default());
        let mut answer = relay::local_answer(StatusCode::UNAUTHORIZED, "unauthorized (injected)");
        answer.headers_mut().extend(HeaderValue::try_from(challenge).ok().map(|value| (WWW_AUTHENTICATE, value)));
        answer
    }

    fn note_challenge(&self, answer: &Answer) {
        for line in headers::values(answer.headers(), WWW_AUTHENTICATE) {
            if let Some(pointer) = discovery::metadata_pointers(line).pop() {
                *lock(&self.metadata) = line.get(pointer.span).map(str::to_owned);
            }
        }
    }
}

fn action(subject: &str, injection: &Injection) -> Action {
    Action::new(ActionKind::Inject, subject, Some(injection.text.clone()))
}

/// A body whose events cannot be read is cut at its start. A refusal, or an empty body, is left alone.
fn arrange_cut(answer: &mut Answer, events: u64, action: Action) {
    let is_readable = headers::is_plain_event_stream(answer.headers());
    if answer.status() == StatusCode::OK
        && let Either::Left(body) = answer.body_mut()
        && !body.is_end_stream()
    {
        body.cut(Cut::after(if is_readable { events } else { 0 }, action));
    }
}

/// As if the server had sent it, since the client's rules must see what the client saw.
async fn record_refusal(refusal: Answer, version: Version, exchange: ExchangeTap) -> Answer {
    exchange.response(relay::describe_response(refusal.status(), version, headers::recorded(refusal.headers())));
    let words = if let Either::Right(words) = refusal.body() { words.clone() } else { Full::default() };
    let Ok(words) = words.collect().await;
    exchange.body(Side::Server).chunk(&words.to_bytes());
    exchange.end(End::new(EndReason::Complete, None));
    refusal
}
