//! What a stateless server does about the headers that it got, and the client about a refusal.

use std::rc::Rc;

use super::annotations::header_annotation_invalid;
use super::mirrors::{Expectation, compare};
use crate::capture::record::End;
use crate::protocol::names::{code, header};
use crate::protocol::{Revision, mirror};
use crate::rulebook::{Level, Rule};
use crate::rules::http::{serves_only_handshakes, serves_stateless};
use crate::rules::{Check, Findings};
use crate::state::{
    Call, Context, ErrorCause, ErrorText, Evidence, Exchange, Id, Locate, Message, Purpose, Table, WireLocation,
};
use crate::syntax::text::quote;

/// The name of the header for which a request has to be refused, if there is one, and the level of that duty.
type BadHeader<'a> = Option<&'a (String, Level)>;

#[derive(Default)]
pub struct Validation {
    /// By exchange, until it ends. The server's reaction to a forgotten one is not judged.
    expectations: Table<u64, Expectation, 16_384>,
    /// By tool, the refusals over `Mcp-Param` headers since the tools were last listed.
    refused: Table<Id, Evidence, 64>,
}

impl Check for Validation {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let is_stateless_post = exchange.purpose == Purpose::Post && exchange.revisions.is_stateless();
        let Some(request) = exchange.sole_request().filter(|_| is_stateless_post) else { return };
        self.expectations.insert(exchange.number, compare(exchange, request, cx, out));
        self.param_refusal_ignored(request, None, cx, out);
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == "tools/list" && response.location.revisions.is_stateless() {
            header_annotation_invalid(response, out);
        }
        let Some(exchange) = cx.exchange.filter(|exchange| !exchange.was_turned_away()) else { return };
        let Some(expected) = self.expectations.remove(&exchange.number) else { return };
        let bad_header = expected.refusal.as_ref();
        bad_headers_served(response, exchange, bad_header, cx, out);
        header_refusal_code_wrong(response, exchange, bad_header, cx, out);
        good_headers_refused(response, exchange, &expected, cx, out);
        // Only the headers of parameters depend on the listing.
        if response.error_code() == Some(code::HEADER_MISMATCH)
            && bad_header.is_none_or(|(name, _)| name.to_ascii_lowercase().starts_with("mcp-param-"))
            && let Some(request) = exchange.sole_request()
        {
            self.param_refusal_ignored(request, Some(response), cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, _: &Context, _: &mut Findings) {
        self.expectations.remove(&exchange.number);
    }
}

impl Validation {
    /// `error` is the refusal of `request`, or `None` while that is being sent.
    fn param_refusal_ignored(&mut self, request: &Message, error: Option<&Message>, cx: &Context, out: &mut Findings) {
        let rule = Rule::ParamRefusalIgnored;
        if error.is_none() && request.method() == "tools/list" && !std::mem::take(&mut self.refused).is_empty() {
            return out.exercised(rule, request);
        }
        let earlier = error.and_then(|error| self.refused.insert(Id::from(error.target()?), error.evidence()));
        let (Some(earlier), sent) = (earlier, request.location) else { return };
        if !earlier.location.precedes(&sent) || cx.session.missed_since(sent.from, &earlier.location) {
            return out.abstained(rule);
        }
        let text =
            "the call was refused over its Mcp-Param headers again, and the client had not listed the tools again";
        out.report(rule, request, text).related(earlier, "the earlier refusal");
    }
}

fn bad_headers_served(answer: &Message, exchange: &Exchange, bad: BadHeader, cx: &Context, out: &mut Findings) {
    let Some((name, level)) = bad else { return out.abstained(Rule::BadHeadersServed) };
    let Some(result) = answer.result() else { return out.exercised(Rule::BadHeadersServed, answer) };
    let head = exchange.request_head();
    // A server that also serves 2025-03-26 may take a request with no version header for one of that revision.
    let may_be_older = *name == header::PROTOCOL_VERSION && head.lacks(name) && !cx.endpoint.is_stateless_only();
    if result.get("resultType").is_none() && (may_be_older || serves_only_handshakes(cx)) {
        return;
    }
    let problem = if head.lacks(name) { "is missing" } else { "does not match the body" };
    out.report(Rule::BadHeadersServed, answer, format!("the server served a request whose {} {problem}", quote(name)))
        .topic(if name.starts_with(header::PARAM_PREFIX) { header::PARAM_PREFIX } else { name })
        .related(head.at(name), "the header")
        .at_most(*level)
        // It need not refuse such a request, although it did not answer in the older manner.
        .should_unless(!(may_be_older && serves_headerless_clients(cx)))
        .clause(match name.as_str() {
            header::PROTOCOL_VERSION if head.lacks(name) => "http.version-header-missing-rejected",
            header::PROTOCOL_VERSION => "http.version-mismatch-rejected",
            _ if name.starts_with(header::PARAM_PREFIX) => "http.param-mismatch-rejected",
            _ => "http.header-mismatch-rejected",
        });
}

/// Returns true if the server lists a revision from before the version header.
fn serves_headerless_clients(cx: &Context) -> bool {
    let listed = cx.endpoint.supported_versions().into_iter().flat_map(|versions| versions.items());
    listed.filter_map(|version| Revision::parse(version.as_str()?)).any(|revision| revision < Revision::V2025_06_18)
}

fn header_refusal_code_wrong(error: &Message, post: &Exchange, bad: BadHeader, cx: &Context, out: &mut Findings) {
    let rule = Rule::HeaderRefusalCodeWrong;
    let (Some((name, level)), Some(code)) = (bad, error.error_code()) else { return out.abstained(rule) };
    let cause = post.refusal_cause();
    // This is what a handshake-era server has to say to a stateless request.
    let may_be_older = !serves_stateless(cx)
        && (error.method() == "server/discover"
            || cx.endpoint.handshakes > 0
            || cause.is_about_session()
            || cause == ErrorCause::ProtocolVersion);
    let is_malformed = error.request.as_ref().is_none_or(|request| request.value().get_str("jsonrpc") != Some("2.0"));
    // A server of both eras may pick the era by this header, and then refuse in the older one's way. That harms
    // a real client, which may fall back, but the prober does not hold its own made-up header against the server.
    let is_dual_era = !cx.endpoint.is_stateless_only() && cx.endpoint.discovery.is_some()
        || cx.endpoint.handshakes > 0
        || cause.is_about_session();
    let may_pick_era = cx.is_probed && *name == header::PROTOCOL_VERSION;
    let is_headerless = *name == header::PROTOCOL_VERSION && post.request_head().lacks(name);
    let certain_level = match code {
        code::HEADER_MISMATCH => return out.exercised(rule, error),
        // It may take the request for one of 2025-03-26, and refuse it by the rules of that revision.
        _ if is_headerless && is_dual_era => return out.abstained(rule),
        _ if may_pick_era && is_dual_era && post.status() == Some(400) => return out.abstained(rule),
        // No order of checks is fixed, so another fault of the request may be found first.
        code::UNSUPPORTED_VERSION | code::MISSING_CLIENT_CAPABILITY | code::METHOD_NOT_FOUND => None,
        _ if code == code::INVALID_PARAMS || may_be_older || is_malformed => None,
        // With a success status, the server either never checked the headers or refused them wrongly.
        _ => matches!(post.status(), Some(200..300 | 400 | 412 | 422)).then_some(*level),
    };
    if certain_level.is_none() && cause != ErrorCause::HeaderMismatch {
        return out.undecided(rule);
    }
    let text = format!("a request with a bad {} got error {code} instead of -32020", quote(name));
    out.report(rule, error.at_path(&["error", "code"]), text)
        .related(post.request_head().at(name), "the header")
        .at_most(certain_level.unwrap_or(*level))
        .doubtful_if(certain_level.is_none() || may_pick_era);
}

fn good_headers_refused(
    answer: &Message,
    exchange: &Exchange,
    expected: &Expectation,
    cx: &Context,
    out: &mut Findings,
) {
    match answer.error_code() {
        _ if expected.refusal.is_some() => return,
        Some(code::HEADER_MISMATCH) => {}
        _ => return out.exercised(Rule::GoodHeadersRefused, answer),
    }
    let is_named = |name: &str| ErrorText::of_refusal(exchange).names(name);
    let named_param = expected.valid_params.iter().find(|(name, _)| is_named(name));
    // A tool may have gained an annotation since it was listed, so the refusal has to say what it is about.
    // The prober has only just listed it.
    let may_have_changed = answer.method() == "tools/call" && !cx.is_probed;
    let is_standard = !may_have_changed || is_named(header::NAME) || is_named(header::METHOD);
    let has_stray_name = mirror::name_member(answer.method()).is_none() && !exchange.request_head().lacks(header::NAME);
    let level = named_param
        .map(|(_, level)| *level)
        .or(is_standard.then_some(Level::Must))
        .filter(|_| !expected.incomplete && !has_stray_name);
    let Some(level) = level else { return out.undecided(Rule::GoodHeadersRefused) };
    let head = exchange.request_head();
    let clause = match named_param {
        Some((_, Level::Should)) => "http.integer-compared-numerically",
        Some((name, _)) if head.lacks(name) => "http.param-not-expected-when-absent",
        _ if head.headers.iter().any(|sent| sent.value.starts_with("=?base64?")) => {
            "http.base64-decoded-before-compare"
        }
        _ => "http.header-names-case-insensitive",
    };
    let text = "the server answered -32020 although the headers match the body";
    out.report(Rule::GoodHeadersRefused, answer.at_path(&["error"]), text)
        .related(head, "the request")
        .clause(clause)
        .at_most(level)
        .doubtful_if(may_have_changed);
}
