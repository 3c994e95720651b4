//! What the stateless era removed from HTTP, and when a client may fall back to the handshake.

use crate::capture::record::End;
use crate::protocol::names::{code, header};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Evidence, Exchange, Locate, Message, Purpose, Table, WireLocation};

#[derive(Default)]
pub struct Eras {
    /// By endpoint and agent, a stateless-era error that was the latest thing to happen.
    refusals: Table<(u64, u64), Evidence, 256>,
}

impl Check for Eras {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        stateless_stream_resumed(exchange, out);
        removed_mechanism_used(exchange, out);
        let key = (!self.refusals.is_empty()).then(|| (cx.endpoint.number, exchange.agent()));
        fallback_despite_modern_error(exchange, key.and_then(|key| self.refusals.remove(&key)), out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        if matches!(exchange.purpose, Purpose::Get | Purpose::Delete) {
            removed_method_not_405(exchange, cx, out);
        } else if exchange.purpose == Purpose::Post
            && let Some(error) = exchange.answer.as_ref()
            && exchange.revisions.is_stateless()
            && rules_out_fallback(error)
        {
            self.refusals.insert((cx.endpoint.number, exchange.agent()), error.at_path(&["error", "code"]).evidence());
        }
    }
}

fn fallback_despite_modern_error(exchange: &Exchange, refusal: Option<Evidence>, out: &mut Findings) {
    let Some(refusal) = refusal else { return out.abstained(Rule::FallbackDespiteModernError) };
    let fell_back = exchange.is_initialize() && !exchange.revisions.is_stateless();
    let place = exchange.request_head().under(Revisions::STATELESS);
    let text = || "the client fell back to initialize after an error that only a stateless server sends";
    out.report_if(fell_back, Rule::FallbackDespiteModernError, place, text).related(refusal, "the error");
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

/// Returns true if a -32022 error offers the stateless era and nothing older.
pub(in crate::rules) fn lists_only_stateless(error: &Message) -> bool {
    let supported = error.offered_versions().into_iter().flat_map(|versions| versions.items());
    let known = supported.filter_map(|version| Revision::parse(version.as_str()?));
    known.map(Revisions::only).fold(Revisions::NONE, Revisions::or).is_stateless()
}

fn stateless_stream_resumed(exchange: &Exchange, out: &mut Findings) {
    if !exchange.revisions.is_stateless() {
        return out.abstained(Rule::StatelessStreamResumed);
    }
    let head = exchange.request_head().at(header::LAST_EVENT_ID);
    let text = || "the client tried to resume a stream, which this revision cannot do";
    out.report_if(head.get(header::LAST_EVENT_ID).is_some(), Rule::StatelessStreamResumed, head, text);
}

fn removed_mechanism_used(exchange: &Exchange, out: &mut Findings) {
    let head = exchange.request_head().at(header::SESSION_ID);
    let used = match exchange.purpose {
        _ if !exchange.revisions.is_stateless() => return out.abstained(Rule::RemovedMechanismUsed),
        Purpose::Get if head.get(header::LAST_EVENT_ID).is_none() => "the GET stream",
        Purpose::Delete => "DELETE",
        _ if exchange.session_id().is_some() => header::SESSION_ID,
        _ => return out.exercised(Rule::RemovedMechanismUsed, head),
    };
    let text = format!("the client used {used}, which this revision has removed");
    out.report(Rule::RemovedMechanismUsed, head, text).topic(used);
}

fn removed_method_not_405(exchange: &Exchange, cx: &Context, out: &mut Findings) {
    let head = exchange.response_head().filter(|_| cx.endpoint.is_stateless_only() && !exchange.was_turned_away());
    let Some((head, status)) = head.zip(exchange.status()) else { return out.abstained(Rule::RemovedMethodNot405) };
    out.report_if(status != 405, Rule::RemovedMethodNot405, head.under(Revisions::STATELESS), || {
        format!("a server that is only stateless answered {} with {status} instead of 405", exchange.http_method())
    });
}
