//! Sessions and resumption where a stateless server should have neither.

use crate::capture::record::End;
use crate::protocol::Revision;
use crate::protocol::names::{code, header, meta};
use crate::rulebook::{Level, Rule};
use crate::rules::http::{SESSION_REFUSALS, serves_stateless};
use crate::rules::{Check, Findings};
use crate::state::{Context, ErrorCause, Exchange, Head, Purpose, WireLocation};

/// A stateless server ignores these headers of the handshake era.
const REMOVED_HEADERS: [&str; 2] = [header::SESSION_ID, header::LAST_EVENT_ID];

#[derive(Default)]
pub struct Stateless;

impl Check for Stateless {
    fn http_end(&mut self, post: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        let is_stateless = post.purpose == Purpose::Post && post.revisions.is_stateless() && serves_stateless(cx);
        let Some(head) = post.response_head().filter(|_| !post.was_turned_away()) else { return };
        session_id_in_stateless(head, is_stateless && post.succeeded(), cx, out);
        let cause = if is_stateless { refusal_cause(post, cx) } else { None };
        session_demanded(post, head, cause, out);
        // A server of both eras has a use for these headers.
        removed_header_not_ignored(post, head, cause.filter(|_| cx.endpoint.is_stateless_only()), out);
    }
}

fn session_id_in_stateless(head: Head, is_stateless_success: bool, cx: &Context, out: &mut Findings) {
    if !is_stateless_success {
        return out.abstained(Rule::SessionIdInStateless);
    } else if head.get(header::SESSION_ID).is_none() {
        return out.exercised(Rule::SessionIdInStateless, head);
    }
    let endpoint = cx.endpoint;
    let serves_both_eras = !endpoint.is_stateless_only() && (endpoint.handshakes > 0 || endpoint.discovery.is_some());
    let text = "the reply to a stateless request carries a session id";
    out.report(Rule::SessionIdInStateless, head.at(header::SESSION_ID), text).at_most(if serves_both_eras {
        Level::Advice
    } else {
        Level::Should
    });
}

fn session_demanded(post: &Exchange, head: Head, cause: Option<ErrorCause>, out: &mut Findings) {
    let cause = cause.filter(|_| REMOVED_HEADERS.iter().all(|name| post.request_head().get(name).is_none()));
    let Some(cause) = cause else { return out.abstained(Rule::SessionDemanded) };
    let text = || "a complete stateless request was refused for lack of a session";
    out.report_if_likely(blames_session(cause), Rule::SessionDemanded, head, text);
}

fn removed_header_not_ignored(post: &Exchange, head: Head, cause: Option<ErrorCause>, out: &mut Findings) {
    let (rule, request) = (Rule::RemovedHeaderNotIgnored, post.request_head());
    let Some(cause) = cause else { return out.abstained(rule) };
    for name in REMOVED_HEADERS.into_iter().filter(|name| request.get(name).is_some()) {
        let is_blamed = if name == header::SESSION_ID { blames_session(cause) } else { cause.is(ErrorCause::EventId) };
        let text = || format!("the request was refused over {name}, which a stateless server ignores");
        out.report_if_likely(is_blamed, rule, head, text).topic(name).related(request.at(name), "the header");
    }
}

fn blames_session(cause: ErrorCause) -> Option<bool> {
    cause.is_about_session().then_some(true).or(cause.is(ErrorCause::Session))
}

/// Returns why the transport refused the request, or `None` unless it is valid and in a version that the server offers.
fn refusal_cause(post: &Exchange, cx: &Context) -> Option<ErrorCause> {
    let version = post.sole_request().filter(|request| cx.is_valid(request))?.meta(meta::PROTOCOL_VERSION)?.as_str()?;
    let is_offered = match cx.endpoint.supported_versions() {
        Some(versions) => versions.items().any(|offered| offered.as_str() == Some(version)),
        None => cx.session.served_stateless && Revision::parse(version).is_some_and(Revision::is_stateless),
    };
    if !is_offered || post.request_head().get(header::PROTOCOL_VERSION).as_deref() != Some(version) {
        return None;
    }
    let has_other_cause = post.answer.as_ref().is_some_and(|answer| match answer.error_code() {
        None => answer.error().is_none(),
        Some(code::METHOD_NOT_FOUND | code::INVALID_PARAMS | code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH) => true,
        // A tool may keep a session of its own, and say with its own code that this is gone.
        Some(code) => {
            let is_own = code == code::INTERNAL_ERROR || !(-32768..=-32000).contains(&code);
            is_own && answer.target().is_some() && answer.id.as_ref().is_some_and(|id| !id.is_null())
        }
    });
    let is_refusal = post.status().is_some_and(|status| SESSION_REFUSALS.contains(&status)) && !has_other_cause;
    Some(if is_refusal { post.refusal_cause() } else { ErrorCause::None })
}
