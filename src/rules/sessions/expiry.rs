//! What follows a DELETE, or a 404 for a session.

use crate::capture::record::End;
use crate::protocol::names::code;
use crate::protocol::names::header::{LAST_EVENT_ID, SESSION_ID};
use crate::rulebook::{Level, Rule};
use crate::rules::http::{Reply, SESSION_REFUSALS};
use crate::rules::operations::session_sometimes_unknown;
use crate::rules::{Check, Findings};
use crate::state::{Context, ErrorCause, Evidence, Exchange, Id, Locate, Purpose, Table, WireLocation, timing};

#[derive(Default)]
pub struct Expiry {
    /// By endpoint and session id. The use of a forgotten id is not noticed.
    ended: Table<(u64, Id), Ending, 4096>,
    /// By session whose handshake was not seen, the first reply that showed the server to know it.
    known: Table<u64, Evidence, 4096>,
    restarts: Restarts,
}

/// Whether clients start over after a 404. Both tables are by endpoint and agent.
#[derive(Default)]
struct Restarts {
    /// The position of the latest `initialize` without a session id.
    latest: Table<(u64, u64), u64, 256>,
    /// A request that may have crossed the 404, until it is known whether the client starts over.
    held: Table<(u64, u64), Reuse, 256>,
}

struct Reuse {
    request: Evidence,
    ending: Evidence,
    /// It repeats the refused request or follows it on its connection, so the client most likely read the 404.
    is_deliberate: bool,
}

/// What follows a 404.
enum Sequel<'a> {
    Restart(&'a Exchange),
    Request(&'a Exchange, &'a Ending),
    /// The wait for this client to start over is over.
    Overdue((u64, u64)),
}

struct Ending {
    cause: Cause,
    response: Evidence,
    status: u16,
    /// See [`call_digest`].
    call: Option<u64>,
    /// Known only where a proxy, and not the client itself, kept the time.
    connection: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Deleted,
    NotFound,
    /// A 404 for a GET, which servers also send when they have no route for it.
    GetNotFound,
    /// A refusal of a GET that resumed nothing, in words that do not blame the session.
    GetUnrouted,
    /// A 400 or the like that blames the session, as many servers send in place of 404.
    Disowned,
}

impl Check for Expiry {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        if !self.ended.is_empty() && exchange.is_initialize() && exchange.session_id().is_none() {
            self.restarts.latest.insert((cx.endpoint.number, exchange.agent()), exchange.request.0.sequence);
        }
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if self.ended.is_empty() || exchange.was_turned_away() {
            return;
        }
        let (Some(key), Some(reply)) = (key(exchange, cx), Reply::of(exchange)) else { return };
        let ending = self.ended.get(&key).filter(|ending| ending.response.location.precedes(&exchange.request.0));
        let Some(ending) = ending else { return };
        self.restarts.session_reused_after_404(Sequel::Request(exchange, ending), cx, out);
        if exchange.is_initialize() {
            return;
        }
        if ending.cause == Cause::Deleted {
            self.ended_session_not_404(exchange, Some(ending), cx, out);
        } else if exchange.succeeded() && exchange.purpose == Purpose::Post {
            let refused_get = |level| Some((&ending.response, ending.status, level));
            match ending.cause {
                Cause::GetNotFound => reply.get_not_stream(refused_get(Level::Should), cx, out),
                Cause::GetUnrouted => reply.get_not_stream(refused_get(Level::Must), cx, out),
                _ => session_sometimes_unknown(exchange, Some(&ending.response), cx, out),
            }
            self.ended.remove(&key);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let Some(head) = exchange.response_head().filter(|_| exchange.revisions.is_handshake()) else { return };
        if exchange.is_initialize() {
            if exchange.succeeded() {
                self.restarts.session_reused_after_404(Sequel::Restart(exchange), cx, out);
                // A server may give out the same id again.
                head.get(SESSION_ID).and_then(|id| self.ended.remove(&(cx.endpoint.number, Id::from(&*id))));
            }
            return;
        }
        self.ended_session_not_404(exchange, None, cx, out);
        if cx.session.handshake.result.is_none() && cx.session.id.is_some() && exchange.succeeded() {
            self.known.get_or_insert_with(cx.session.number, || head.evidence());
        }
        let Some((cause, key)) = cause(exchange, cx).and_then(|cause| Some((cause, key(exchange, cx)?))) else {
            return session_sometimes_unknown(exchange, None, cx, out);
        };
        // A refused GET says less than any ending that is known already.
        let is_news =
            |known: &Ending| ![Cause::Deleted, cause].contains(&known.cause) && exchange.purpose != Purpose::Get;
        if self.ended.get(&key).is_none_or(is_news) {
            let (status, connection) = (exchange.status().unwrap_or_default(), exchange.request.1.connection.clone());
            let ending = Ending { cause, response: head.evidence(), status, call: call_digest(exchange), connection };
            self.ended.insert(key, ending);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        self.restarts.stop_waiting(|reuse| cx.has_passed(timing::CROSSING, &reuse.ending.location), cx, out);
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.restarts.stop_waiting(|_| true, cx, out);
    }
}

/// Returns a key that is equal for a request and its retry.
fn call_digest(exchange: &Exchange) -> Option<u64> {
    let request = exchange.sole_request()?;
    let arguments = request.param("arguments").map_or("", |arguments| arguments.raw());
    Some(Id::digest(&[request.method(), request.target().unwrap_or_default(), arguments].join(" ")))
}

fn key(exchange: &Exchange, cx: &Context) -> Option<(u64, Id)> {
    let id = exchange.session_id().filter(|_| exchange.revisions.is_handshake())?;
    Some((cx.endpoint.number, Id::from(&*id)))
}

fn is_about_request(exchange: &Exchange) -> bool {
    exchange.answer.as_ref().is_some_and(|answer| {
        matches!(answer.error_code(), Some(code::METHOD_NOT_FOUND | code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND))
    })
}

fn cause(exchange: &Exchange, cx: &Context) -> Option<Cause> {
    // Many servers turn down everything until the handshake is over.
    let handshake = &cx.session.handshake;
    let is_early = || match handshake.initialized {
        Some(sent) => !sent.precedes(&exchange.request.0),
        None => handshake.request.is_some() || !cx.session.calls.any_started(),
    };
    let blames_session = || exchange.refusal_cause().is_about_session();
    let is_fresh = || exchange.request_head().lacks(LAST_EVENT_ID) && !blames_session();
    match (exchange.purpose, exchange.status()?) {
        (Purpose::Delete, 200..300) => Some(Cause::Deleted),
        (_, status) if !SESSION_REFUSALS.contains(&status) => None,
        (Purpose::Get, status) if is_fresh() && (status == 404 || exchange.faults.is_empty() && !is_early()) => {
            Some(Cause::GetUnrouted)
        }
        (Purpose::Get, 404) => Some(Cause::GetNotFound),
        (Purpose::Post, 404) => (!is_about_request(exchange)).then_some(Cause::NotFound),
        (Purpose::Post, _) if blames_session() => Some(Cause::Disowned),
        _ => None,
    }
}

impl Expiry {
    /// A request after a `deletion` is judged by its status. Any other is judged at its end, by the signs that the
    /// server no longer has a session that it was seen to know.
    fn ended_session_not_404(&self, exchange: &Exchange, deletion: Option<&Ending>, cx: &Context, out: &mut Findings) {
        let rule = Rule::EndedSessionNot404;
        let (Some(head), Some(status)) = (exchange.response_head(), exchange.status()) else { return };
        let is_valid = || exchange.posted.iter().all(|message| cx.is_valid(message));
        if let Some(deletion) = deletion {
            // Another check may come first.
            if matches!(status, 405 | 406 | 415) || status == 400 && !is_valid() {
                return out.abstained(rule);
            }
            let text = || format!("a request in a deleted session got {status} instead of 404");
            out.report_if(status != 404, rule, head, text)
                .related(&deletion.response, "the session was deleted here")
                // A 202 says only that the session will be ended.
                .should_unless(deletion.status != 202 || !exchange.succeeded());
            return;
        }
        let is_undeleted = |key| self.ended.get(&key).is_none_or(|ending| ending.cause != Cause::Deleted);
        let is_suspect = status != 404
            && SESSION_REFUSALS.contains(&status)
            && key(exchange, cx).is_some_and(is_undeleted)
            && !is_about_request(exchange)
            && is_valid();
        let handshake = &cx.session.handshake;
        let known = || handshake.result.as_ref().map(Locate::evidence).or(self.known.get(&cx.session.number).cloned());
        let Some(known) = is_suspect.then(known).flatten() else { return out.abstained(rule) };
        // Until `notifications/initialized`, a server may turn down a session that it does know.
        let is_open = handshake.result.is_none() || handshake.initialized.is_some();
        // The TypeScript SDK's transport refuses a flawless request in this way only over its session.
        let is_transport_error = exchange.answer.as_ref().is_some_and(|error| {
            matches!(error.error_code(), Some(-32001 | -32000)) && error.id.as_ref().is_none_or(Id::is_null)
        });
        let is_flawless = exchange.faults.is_empty() && exchange.sole_request().is_some() && !cx.is_probed;
        let is_gone = match exchange.refusal_cause() {
            _ if status == 410 => Some(true),
            ErrorCause::NotInitialized if is_open => Some(true),
            ErrorCause::Unknown if is_open && is_transport_error && is_flawless => Some(true),
            cause => cause.is(ErrorCause::SessionGone),
        };
        let text =
            || format!("the server no longer knows a session that it had, but said so with {status} instead of 404");
        out.report_if_likely(is_gone, rule, head, text).related(known, "it knew the session here");
    }
}

impl Restarts {
    fn stop_waiting(&mut self, is_due: impl Fn(&Reuse) -> bool, cx: &Context, out: &mut Findings) {
        let due = Vec::from_iter(self.held.iter().filter(|(_, reuse)| is_due(reuse)).map(|(client, _)| *client));
        due.into_iter().for_each(|client| self.session_reused_after_404(Sequel::Overdue(client), cx, out));
    }

    fn session_reused_after_404(&mut self, sequel: Sequel, cx: &Context, out: &mut Findings) {
        const REUSED: &str = "the client sent the session id again after a 404, instead of a new initialize";
        const ENDED: &str = "the session ended here";
        let rule = Rule::SessionReusedAfter404;
        let (exchange, ending) = match sequel {
            Sequel::Restart(initialize) => return out.exercised(rule, initialize.request_head()),
            Sequel::Request(exchange, ending) if ending.cause == Cause::NotFound => (exchange, ending),
            Sequel::Request(..) => return out.abstained(rule),
            Sequel::Overdue(client) => {
                let restart = self.latest.get(&client).copied();
                let reuse = self.held.remove(&client).filter(|reuse| restart < Some(reuse.ending.location.sequence));
                let Some(Reuse { request, ending, is_deliberate }) = reuse else { return out.abstained(rule) };
                out.report(rule, request, REUSED).related(ending, ENDED).should_unless(is_deliberate);
                return;
            }
        };
        let (head, (sent, request)) = (exchange.request_head().at(SESSION_ID), &exchange.request);
        let is_within = |span| sent.at < ending.response.location.at + span;
        if exchange.is_initialize() {
            let text = "the new initialize still carries the session id that got 404";
            out.report(rule, head, text).related(&ending.response, ENDED);
        } else if exchange.calls.is_empty()
            || exchange.succeeded()
            || cx.now.is_some() && is_within(timing::LOCAL_CROSSING)
        {
            out.abstained(rule);
        } else if is_within(timing::CROSSING) {
            let is_retry = ending.call.is_some() && ending.call == call_digest(exchange);
            let is_deliberate = match request.connection {
                None => is_retry,
                Some(_) if request.connection == ending.connection && request.http_version != "HTTP/2" => true,
                Some(_) => is_retry && !is_within(timing::NETWORK_CROSSING),
            };
            let client = (cx.endpoint.number, exchange.agent());
            let is_weaker = |held: &Reuse| held.ending != ending.response || is_deliberate && !held.is_deliberate;
            if self.held.get(&client).is_none_or(is_weaker) {
                self.held
                    .insert(client, Reuse { request: head.evidence(), ending: ending.response.clone(), is_deliberate });
            }
        } else {
            out.report(rule, head, REUSED).related(&ending.response, ENDED);
        }
    }
}
