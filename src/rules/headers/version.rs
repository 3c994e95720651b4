//! `MCP-Protocol-Version` where there is no `_meta` to compare it with.

use std::rc::Rc;

use crate::capture::record::End;
use crate::protocol::names::{code, header::PROTOCOL_VERSION};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::{Level, Rule};
use crate::rules::http::lists_only_stateless;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorCause, Exchange, Field, Locate, Message, Purpose, WireLocation};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct VersionHeader;

impl Check for VersionHeader {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if follows_handshake(exchange) {
            repeats_agreement(exchange, cx, out);
        }
    }

    /// A request that names no version, and follows no handshake, shows its era only in the reply.
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some(exchange) = cx.exchange.filter(|_| response.error_code() == Some(code::UNSUPPORTED_VERSION)) else {
            return;
        };
        let head = exchange.request_head();
        if exchange.revisions.contains(Revision::V2026_07_28)
            && !exchange.revisions.is_stateless()
            && head.lacks(PROTOCOL_VERSION)
            && lists_only_stateless(response)
        {
            let message = "the POST has no MCP-Protocol-Version header, and the server is only stateless";
            out.report(Rule::VersionHeaderMissing, head.at(PROTOCOL_VERSION).under(Revisions::STATELESS), message);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        if follows_handshake(exchange) && !exchange.was_turned_away() {
            bad_version_header_served(exchange, cx, out);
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

fn repeats_agreement(exchange: &Exchange, cx: &Context, out: &mut Findings) -> Option<()> {
    let (result, version) = agreed(cx)?;
    let head = exchange.request_head().at(PROTOCOL_VERSION);
    let agreement = result.at_path(&["result", "protocolVersion"]);
    match head.field(PROTOCOL_VERSION) {
        Field::Absent => {
            let message = format!("the {} has no MCP-Protocol-Version header", exchange.http_method());
            // Without a session id, a GET may be another client's search for HTTP+SSE.
            let is_certain = !cx.session.shared || exchange.purpose == Purpose::Post;
            out.report(Rule::VersionHeaderMissing, head, message)
                .related(agreement, "the version agreed")
                .at_most(if is_certain { Level::Must } else { Level::Should });
        }
        Field::Present(sent) => {
            out.exercised(Rule::VersionHeaderMissing, head);
            cx.session.handshake.contested.is_none().then_some(())?;
            out.report_if(sent != version, Rule::VersionHeaderNotNegotiated, head, || {
                format!("MCP-Protocol-Version is {}, but the handshake agreed on {}", quote(&sent), quote(version))
            })
            .related(agreement, "the version agreed");
        }
        Field::Unknown => {}
    }
    Some(())
}

fn bad_version_header_served(exchange: &Exchange, cx: &Context, out: &mut Findings) -> Option<()> {
    let request = exchange.request_head();
    let sent = request.get(PROTOCOL_VERSION).filter(|sent| Revision::parse(sent).is_none())?;
    if agreed(cx).is_some_and(|(_, version)| version == sent) {
        return None;
    }
    let status = exchange.status().filter(|status| !matches!(status, 404..=406))?;
    out.report_if(status != 400, Rule::BadVersionHeaderServed, exchange.response_head()?, || {
        format!("protocol version {} got status {status} instead of 400", quote(&sent))
    })
    .related(request.at(PROTOCOL_VERSION), "not a version of the protocol")
    .at_most(if may_be_later_revision(&sent) { Level::Should } else { Level::Must });
    Some(())
}

/// A draft, a repeated header line, or a date in the few years after the newest revision known.
fn may_be_later_revision(version: &str) -> bool {
    let is_soon = version.parse::<jiff::civil::Date>().is_ok() && ("2026-07-28".."2030").contains(&version);
    is_soon
        || version.to_lowercase().contains("draft")
        || version.split(", ").all(|part| Revision::parse(part).is_some())
}

fn version_header_demanded(exchange: &Exchange, cx: &Context, out: &mut Findings) -> Option<()> {
    let (result, _) = agreed(cx).filter(|(_, version)| *version == Revision::V2025_03_26.name())?;
    if exchange.request_head().lacks(PROTOCOL_VERSION) {
        let is_demanded = if exchange.status() == Some(400) {
            exchange.refusal_cause().is(ErrorCause::ProtocolVersion)
        } else {
            Some(false)
        };
        // A server that knows of the header implements a revision that has it.
        let place = exchange.response_head()?.under(Revisions::between(Revision::V2025_06_18, Revision::V2025_11_25));
        out.report_if_likely(is_demanded, Rule::VersionHeaderDemanded, place, || {
            "the server agreed on 2025-03-26, then refused a request for lacking a header that this revision does not have"
        })
        .related(result.at_path(&["result", "protocolVersion"]), "the version agreed");
    }
    Some(())
}
