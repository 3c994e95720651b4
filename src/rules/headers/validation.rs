//! What a stateless server does about the headers that it got, and the client about a refusal.

use std::rc::Rc;

use super::mirrors::{Audit, audit};
use crate::capture::record::End;
use crate::protocol::mirror;
use crate::protocol::names::{code, header};
use crate::rulebook::{Level, Rule};
use crate::rules::http::{serves_only_handshakes, serves_stateless};
use crate::rules::{Check, Findings};
use crate::state::{
    Call, Context, ErrorCause, ErrorText, Evidence, Exchange, Id, Locate, Message, MessageKind, Purpose, Table,
    WireLocation,
};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Validation {
    /// By exchange, until it ends.
    audits: Table<u64, Audit, 16_384>,
    /// By tool, the refusals over `Mcp-Param` headers since the tools were last listed.
    refused: Table<Id, Evidence, 64>,
}

impl Check for Validation {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let is_stateless_post = exchange.purpose == Purpose::Post && exchange.revisions.is_stateless();
        let Some(request) = exchange.sole_request().filter(|_| is_stateless_post) else { return };
        self.audits.insert(exchange.number, audit(exchange, request, cx, out));
        if request.method() == "tools/list" && !std::mem::take(&mut self.refused).is_empty() {
            out.exercised(Rule::ParamRefusalIgnored, request);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some(exchange) = cx.exchange.filter(|exchange| !exchange.was_turned_away()) else { return };
        let Some(audit) = self.audits.remove(&exchange.number) else { return };
        let is_mismatch = response.error_code() == Some(code::HEADER_MISMATCH);
        match &audit.refusal {
            Some(refusal) if response.kind == MessageKind::Result => {
                bad_headers_served(response, exchange, refusal, cx, out)
            }
            Some(refusal) => header_refusal_code_wrong(response, exchange, refusal, cx, out),
            None if is_mismatch => good_headers_refused(response, exchange, &audit, out),
            None => out.exercised(Rule::GoodHeadersRefused, response),
        }
        // Only the headers of parameters depend on the listing.
        if is_mismatch
            && audit.refusal.as_ref().is_none_or(|(name, _)| name.to_ascii_lowercase().starts_with("mcp-param-"))
        {
            self.param_refusal_ignored(response, exchange, cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, _: &Context, _: &mut Findings) {
        self.audits.remove(&exchange.number);
    }
}

impl Validation {
    fn param_refusal_ignored(
        &mut self,
        refusal: &Message,
        exchange: &Exchange,
        cx: &Context,
        out: &mut Findings,
    ) -> Option<()> {
        let earlier = self.refused.insert(Id::from(refusal.target()?), refusal.evidence())?;
        let request = exchange.sole_request()?;
        if earlier.location.precedes(&request.location)
            && !cx.session.missed_since(request.location.from, &earlier.location)
        {
            let message =
                "the call was refused over its Mcp-Param headers again, and the client had not listed the tools anew";
            out.report(Rule::ParamRefusalIgnored, request, message).related(earlier, "the earlier refusal");
        }
        Some(())
    }
}

fn bad_headers_served(
    result: &Message,
    exchange: &Exchange,
    (name, level): &(String, Level),
    cx: &Context,
    out: &mut Findings,
) {
    let head = exchange.request_head();
    let is_stateless_result = result.result().is_some_and(|result| result.get("resultType").is_some());
    // A server that also serves 2025-03-26 may take a request with no version header for one of that revision.
    let may_be_older = *name == header::PROTOCOL_VERSION && head.lacks(name) && !cx.endpoint.is_stateless_only();
    if !is_stateless_result && (may_be_older || serves_only_handshakes(cx)) {
        return;
    }
    let problem = if head.lacks(name) { "is missing" } else { "does not match the body" };
    out.report(Rule::BadHeadersServed, result, format!("the server served a request whose {} {problem}", quote(name)))
        .topic(if name.starts_with(header::PARAM_PREFIX) { header::PARAM_PREFIX } else { name })
        .related(head.at(name), "the header")
        .at_most(*level);
}

fn header_refusal_code_wrong(
    error: &Message,
    exchange: &Exchange,
    (name, level): &(String, Level),
    cx: &Context,
    out: &mut Findings,
) {
    out.exercised(Rule::BadHeadersServed, error);
    let cause = exchange.refusal_cause();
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
    let certain_level = match error.error_code() {
        Some(code::HEADER_MISMATCH) => return out.exercised(Rule::HeaderRefusalCodeWrong, error),
        None => return,
        Some(_) if may_pick_era && is_dual_era && exchange.status() == Some(400) => return,
        // No order of checks is fixed, so another fault of the request may be found first.
        Some(
            code::UNSUPPORTED_VERSION | code::MISSING_CLIENT_CAPABILITY | code::METHOD_NOT_FOUND | code::INVALID_PARAMS,
        ) => None,
        Some(_) if may_be_older || is_malformed => None,
        Some(_) if exchange.status() == Some(400) => Some(*level),
        Some(_) => exchange.succeeded().then_some(Level::Should.min(*level)),
    };
    if certain_level.is_none() && cause != ErrorCause::HeaderMismatch {
        return out.undecided(Rule::HeaderRefusalCodeWrong);
    }
    let message = format!(
        "a request with a bad {} got error {} instead of -32020",
        quote(name),
        error.error_code().unwrap_or_default()
    );
    out.report(Rule::HeaderRefusalCodeWrong, error.at_path(&["error", "code"]), message)
        .related(exchange.request_head().at(name), "the header")
        .at_most(certain_level.unwrap_or(*level))
        .doubtful_if(certain_level.is_none() || may_pick_era);
}

fn good_headers_refused(error: &Message, exchange: &Exchange, audit: &Audit, out: &mut Findings) {
    let is_named = |name: &str| ErrorText::of_refusal(exchange).names(name);
    let named_param = audit.valid_params.iter().find(|(name, _)| is_named(name)).map(|(_, level)| *level);
    // A tool may have gained an annotation since it was listed, so the refusal has to say what it is about.
    let is_standard = error.method() != "tools/call" || is_named(header::NAME) || is_named(header::METHOD);
    let has_stray_name = mirror::name_member(error.method()).is_none() && !exchange.request_head().lacks(header::NAME);
    if let Some(level) =
        named_param.or(is_standard.then_some(Level::Must)).filter(|_| !audit.incomplete && !has_stray_name)
    {
        let message = "the server answered -32020 although the headers match the body";
        out.report(Rule::GoodHeadersRefused, error.at_path(&["error"]), message)
            .related(exchange.request_head(), "the request")
            .at_most(level)
            .doubtful_if(error.method() == "tools/call");
    } else {
        out.undecided(Rule::GoodHeadersRefused);
    }
}
