//! What becomes of sessions, GET and resumption where the stateless era meets the one before.

use super::serves_stateless;
use crate::capture::record::End;
use crate::protocol::names::{code, header, meta};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{
    Context, ErrorCause, Evidence, Exchange, Locate, Message, MessageKind, Purpose, Table, WireLocation,
};

#[derive(Default)]
pub struct Eras {
    /// By endpoint and agent, a stateless-era error that was the latest thing to happen.
    refusals: Table<(u64, u64), Evidence, 256>,
}

impl Check for Eras {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if exchange.revisions.is_stateless() {
            removed_mechanism_used(exchange, out);
        }
        if !self.refusals.is_empty()
            && let Some(refusal) = self.refusals.remove(&(cx.endpoint.number, exchange.agent()))
        {
            let fell_back = exchange.is_initialize() && !exchange.revisions.is_stateless();
            out.report_if(
                fell_back,
                Rule::FallbackDespiteModernError,
                exchange.request_head().under(Revisions::STATELESS),
                || "the client fell back to initialize after an error that only a stateless server sends",
            )
            .related(refusal, "the error");
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        match exchange.purpose {
            Purpose::Get | Purpose::Delete if cx.endpoint.is_stateless_only() => removed_method_not_405(exchange, out),
            Purpose::Post if exchange.revisions.is_stateless() => {
                if let Some(error) = exchange.answer.as_ref().filter(|answer| rules_out_fallback(answer)) {
                    self.refusals
                        .insert((cx.endpoint.number, exchange.agent()), error.at_path(&["error", "code"]).evidence());
                }
                if serves_stateless(cx) && !exchange.was_turned_away() {
                    session_id_issued(exchange, cx, out);
                    state_demanded(exchange, cx, out);
                }
            }
            _ => {}
        }
    }
}

fn serves_both_eras(cx: &Context) -> bool {
    !cx.endpoint.is_stateless_only() && (cx.endpoint.handshakes > 0 || cx.endpoint.discovery.is_some())
}

/// A server that lists a handshake-era version as supported invites the handshake.
fn rules_out_fallback(error: &Message) -> bool {
    match error.error_code() {
        Some(code::HEADER_MISMATCH | code::MISSING_CLIENT_CAPABILITY) => true,
        Some(code::UNSUPPORTED_VERSION) => lists_only_stateless(error) || lists_only_future(error),
        _ => false,
    }
}

fn lists_only_future(error: &Message) -> bool {
    let is_future = |name: &str| name.parse::<jiff::civil::Date>().is_ok() && name > Revision::V2026_07_28.name();
    let supported = error.offered_versions().filter(|supported| supported.items().next().is_some());
    supported.is_some_and(|supported| supported.items().all(|version| version.as_str().is_some_and(is_future)))
}

/// Whether a -32022 error offers the stateless era and nothing older.
pub(in crate::rules) fn lists_only_stateless(error: &Message) -> bool {
    let Some(supported) = error.error().and_then(|error| error.path(&["data", "supported"])) else { return false };
    let known = supported.items().filter_map(|version| Revision::parse(version.as_str()?));
    known.map(Revisions::only).fold(Revisions::NONE, Revisions::or).is_stateless()
}

fn removed_mechanism_used(exchange: &Exchange, out: &mut Findings) {
    let head = exchange.request_head();
    let is_resuming = head.get(header::LAST_EVENT_ID).is_some();
    out.report_if(
        is_resuming,
        Rule::StatelessStreamResumed,
        head.at(header::LAST_EVENT_ID),
        || "the client tried to resume a stream, which this revision cannot do",
    );
    let used = match exchange.purpose {
        Purpose::Get if !is_resuming => Some("the GET stream"),
        Purpose::Delete => Some("DELETE"),
        _ => exchange.session_id().map(|_| header::SESSION_ID),
    };
    out.report_if(used.is_some(), Rule::RemovedMechanismUsed, head.at(header::SESSION_ID), || {
        format!("the client used {}, which this revision has removed", used.unwrap_or_default())
    })
    .topic(used.unwrap_or_default());
}

fn removed_method_not_405(exchange: &Exchange, out: &mut Findings) {
    let (Some(head), Some(status)) = (exchange.response_head(), exchange.status()) else { return };
    if !exchange.was_turned_away() {
        out.report_if(status != 405, Rule::RemovedMethodNot405, head.under(Revisions::STATELESS), || {
            format!("a server that is only stateless answered {} with {status} instead of 405", exchange.http_method())
        });
    }
}

fn session_id_issued(exchange: &Exchange, cx: &Context, out: &mut Findings) {
    let Some(head) = exchange.response_head().filter(|_| exchange.succeeded()) else { return };
    out.report_if(
        head.get(header::SESSION_ID).is_some(),
        Rule::SessionIdInStateless,
        head.at(header::SESSION_ID),
        || "the reply to a stateless request carries a session id",
    )
    .at_most(if serves_both_eras(cx) { Level::Advice } else { Level::Should });
}

/// A refusal that blames a session, or a header that the server should have ignored.
fn state_demanded(exchange: &Exchange, cx: &Context, out: &mut Findings) -> Option<()> {
    let (request, response) = (exchange.request_head(), exchange.response_head()?);
    let version = exchange.sole_request()?.meta(meta::PROTOCOL_VERSION)?.as_str()?;
    let is_offered = cx.endpoint.supported_versions()?.items().any(|offered| offered.as_str() == Some(version));
    if !is_offered || request.get(header::PROTOCOL_VERSION).as_deref() != Some(version) {
        return None;
    }
    let is_refusal = matches!(exchange.status(), Some(400 | 404))
        && exchange.answer.as_ref().is_none_or(|answer| {
            answer.kind == MessageKind::Error
                && !matches!(
                    answer.error_code(),
                    Some(
                        code::METHOD_NOT_FOUND | code::INVALID_PARAMS | code::UNSUPPORTED_VERSION
                            ..=code::HEADER_MISMATCH
                    )
                )
        });
    // A tool may keep a session of its own, and say with its own code that this is gone.
    let is_handlers = exchange.answer.as_ref().is_some_and(|answer| {
        let is_own = |code| code == code::INTERNAL_ERROR || !(-32768..=-32000).contains(&code);
        answer.target().is_some()
            && answer.id.as_ref().is_some_and(|id| !id.is_null())
            && answer.error_code().is_some_and(is_own)
    });
    let cause = if is_refusal && !is_handlers { exchange.refusal_cause() } else { ErrorCause::None };
    let blames_session = cause.is_about_session().then_some(true).or(cause.is(ErrorCause::Session));
    let mut strays = [(header::SESSION_ID, blames_session), (header::LAST_EVENT_ID, cause.is(ErrorCause::EventId))]
        .into_iter()
        .filter(|(name, _)| request.get(name).is_some())
        .peekable();
    if strays.peek().is_none() {
        out.report_if_likely(
            blames_session,
            Rule::SessionDemanded,
            response,
            || "a complete stateless request was refused for lack of a session",
        );
    }
    for (name, is_blamed) in strays.filter(|_| cx.endpoint.is_stateless_only()) {
        out.report_if_likely(is_blamed, Rule::RemovedHeaderNotIgnored, response, || {
            format!("the request was refused over {name}, which a stateless server ignores")
        })
        .topic(name)
        .related(request.at(name), "the header");
    }
    Some(())
}
