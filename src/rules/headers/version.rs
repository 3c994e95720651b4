//! The `MCP-Protocol-Version` header, apart from its comparison with `_meta`.

use std::rc::Rc;

use crate::capture::record::End;
use crate::protocol::names::{code, header::PROTOCOL_VERSION};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::{Level, Rule};
use crate::rules::http::lists_only_stateless;
use crate::rules::{Check, Findings};
use crate::state::{
    Call, Context, ErrorCause, Evidence, Exchange, Field, Head, Locate, Message, Purpose, Table, WireLocation,
};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct VersionHeader {
    /// By session whose handshake was not seen, the first request that stated its version.
    stated: Table<u64, Evidence, 4096>,
}

impl Check for VersionHeader {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if !follows_handshake(exchange) {
            return;
        }
        let head = exchange.request_head();
        let sent = head.field(PROTOCOL_VERSION);
        if let Some((result, version)) = agreed(cx) {
            version_header_missing(exchange, &sent, Reason::Handshake(result), cx, out);
            version_header_not_negotiated(head, &sent, (result, version), cx, out);
        } else if let Some(earlier) = self.stated.get(&cx.session.number) {
            version_header_missing(exchange, &sent, Reason::Stated(earlier), cx, out);
        } else if cx.session.id.is_some() && exchange.revisions.single().is_some() {
            self.stated.insert(cx.session.number, head.at(PROTOCOL_VERSION).evidence());
        }
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if follows_handshake(exchange) && !exchange.was_turned_away() {
            bad_version_header_served(exchange, cx, out);
        }
    }

    /// A request that names no version, and follows no handshake, shows its era only in the reply.
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if let Some(exchange) = cx.exchange.filter(|_| response.error_code() == Some(code::UNSUPPORTED_VERSION)) {
            let sent = exchange.request_head().field(PROTOCOL_VERSION);
            version_header_missing(exchange, &sent, Reason::Refusal(response), cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        if follows_handshake(exchange) && !exchange.was_turned_away() {
            version_header_demanded(exchange, cx, out);
        }
    }
}

fn follows_handshake(exchange: &Exchange) -> bool {
    matches!(exchange.purpose, Purpose::Post | Purpose::Get | Purpose::Delete)
        && exchange.revisions.is_handshake()
        && !exchange.is_initialize()
        // A body that was not recorded may have been an `initialize`.
        && (exchange.purpose != Purpose::Post || !exchange.posted.is_empty())
}

fn agreed<'a>(cx: &Context<'a>) -> Option<(&'a Message, &'a str)> {
    let result = cx.session.handshake.result.as_deref()?;
    Some((result, result.result()?.get_str("protocolVersion")?))
}

/// What shows that a request needs the header.
pub enum Reason<'a> {
    /// It follows this result of `initialize`.
    Handshake(&'a Message),
    /// This earlier request of its session stated a version.
    Stated(&'a Evidence),
    /// It is stateless, and its `_meta` does or does not state a version.
    Stateless(bool),
    /// It got this -32022.
    Refusal(&'a Message),
}

pub fn version_header_missing(exchange: &Exchange, sent: &Field, reason: Reason, cx: &Context, out: &mut Findings) {
    let (rule, head) = (Rule::VersionHeaderMissing, exchange.request_head().at(PROTOCOL_VERSION));
    let text = || format!("the {} has no MCP-Protocol-Version header", exchange.http_method());
    let is_era_unknown = exchange.revisions.contains(Revision::V2026_07_28) && !exchange.revisions.is_stateless();
    match (sent, reason) {
        (Field::Present(_), Reason::Handshake(_) | Reason::Stated(_) | Reason::Stateless(true)) => {
            out.exercised(rule, head)
        }
        (Field::Absent, Reason::Handshake(result)) => {
            // Without a session id, a GET may be another client's search for HTTP+SSE.
            let is_certain = !cx.session.shared || exchange.purpose == Purpose::Post;
            out.report(rule, head, text())
                .related(result.at_path(&["result", "protocolVersion"]), "the version agreed")
                .at_most(if is_certain { Level::Must } else { Level::Should });
        }
        (Field::Absent, Reason::Stated(earlier)) => {
            out.report(rule, head.under(earlier.location.revisions), text()).related(earlier, "the session's version");
        }
        (Field::Absent, Reason::Stateless(_)) => drop(out.report(rule, head, text())),
        (Field::Absent, Reason::Refusal(error)) if is_era_unknown && lists_only_stateless(error) => {
            let text = "the POST has no MCP-Protocol-Version header, and the server is only stateless";
            out.report(rule, head.under(Revisions::STATELESS), text);
        }
        _ => {}
    }
}

fn version_header_not_negotiated(head: Head, sent: &Field, agreed: (&Message, &str), cx: &Context, out: &mut Findings) {
    let (Field::Present(sent), None) = (sent, cx.session.handshake.contested) else { return };
    let (result, version) = agreed;
    let text = || format!("MCP-Protocol-Version is {}, but the handshake agreed on {}", quote(sent), quote(version));
    out.report_if(sent != version, Rule::VersionHeaderNotNegotiated, head.at(PROTOCOL_VERSION), text)
        .related(result.at_path(&["result", "protocolVersion"]), "the version agreed");
}

fn bad_version_header_served(exchange: &Exchange, cx: &Context, out: &mut Findings) {
    let request = exchange.request_head();
    let is_bad = |sent: &str| Revision::parse(sent).is_none() && agreed(cx).is_none_or(|(_, version)| version != sent);
    let sent = request.get(PROTOCOL_VERSION).filter(|sent| is_bad(sent));
    let Some(sent) = sent else { return out.abstained(Rule::BadVersionHeaderServed) };
    let (Some(status), Some(head)) = (exchange.status(), exchange.response_head()) else { return };
    // Each of these says that another check came first.
    if matches!(status, 404..=406 | 409 | 411 | 415) {
        return out.abstained(Rule::BadVersionHeaderServed);
    }
    let text = || format!("protocol version {} got status {status} instead of 400", quote(&sent));
    out.report_if(status != 400, Rule::BadVersionHeaderServed, head, text)
        .related(request.at(PROTOCOL_VERSION), "not a version of the protocol")
        .at_most(if may_be_later_revision(&sent) { Level::Should } else { Level::Must });
}

/// Returns true for a draft, a repeated header line, or a date in the few years after the newest revision known.
fn may_be_later_revision(version: &str) -> bool {
    let is_known = |part| Revision::parse(part).is_some();
    let is_soon = version.parse::<jiff::civil::Date>().is_ok() && ("2026-07-28".."2030").contains(&version);
    is_soon || version.to_lowercase().contains("draft") || version.split(", ").all(is_known)
}

fn version_header_demanded(exchange: &Exchange, cx: &Context, out: &mut Findings) {
    let Some((result, _)) = agreed(cx).filter(|(_, version)| *version == Revision::V2025_03_26.name()) else { return };
    let lacks_header = exchange.request_head().lacks(PROTOCOL_VERSION);
    let Some(head) = exchange.response_head().filter(|_| lacks_header) else { return };
    let cause = if exchange.status() == Some(400) { exchange.refusal_cause() } else { ErrorCause::None };
    // A server that knows of the header implements a revision that has it.
    let place = head.under(Revisions::between(Revision::V2025_06_18, Revision::V2025_11_25));
    out.report_if_likely(cause.is(ErrorCause::ProtocolVersion), Rule::VersionHeaderDemanded, place, || {
        "the server agreed on 2025-03-26, then refused a request for lacking a header that this revision does not have"
    })
    .related(result.at_path(&["result", "protocolVersion"]), "the version agreed");
}
