//! The HTTP+SSE transport of 2024-11-05.

use std::rc::Rc;

use crate::capture::record::End;
use crate::protocol::{Revision, Revisions};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{
    Call, Context, Evidence, Exchange, Locate, Message, Purpose, RawFrame, Table, Transport, WireLocation,
};
use crate::syntax::sse;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct TwoEndpoints {
    /// By session, the streams whose announced URL has had no POST yet.
    unused: Table<u64, Announcement, 64>,
    /// The endpoints at which a client tried the stateless era.
    probed: Table<u64, (), 256>,
}

struct Announcement {
    site: Option<url::Origin>,
    agent: u64,
    event: Evidence,
}

impl Check for TwoEndpoints {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if exchange.revisions.is_stateless() {
            self.probed.get_or_insert_with(cx.endpoint.number, || ());
        } else if exchange.purpose == Purpose::SsePost && self.unused.remove(&cx.session.number).is_some() {
            self.posted_to_wrong_url(exchange, true, cx, out);
        }
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        self.posted_to_wrong_url(exchange, false, cx, out);
    }

    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        let stream = cx.exchange.filter(|exchange| exchange.purpose == Purpose::SseStream);
        let Some(stream) = stream.filter(|_| event.name == Some("endpoint") && !frame.partial) else { return };
        if !endpoint_event_invalid(event, frame, out) {
            let site = stream.url.as_ref().map(url::Url::origin);
            self.unused
                .insert(cx.session.number, Announcement { site, agent: stream.agent(), event: frame.evidence() });
        }
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == "initialize" && cx.exchange.is_some() && response.result().is_some() {
            self.sse_transport_deprecated(response, cx, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, cx: &Context, _: &mut Findings) {
        if exchange.purpose == Purpose::SseStream {
            self.unused.remove(&cx.session.number);
        }
    }
}

impl TwoEndpoints {
    fn posted_to_wrong_url(&self, exchange: &Exchange, is_announced: bool, cx: &Context, out: &mut Findings) {
        let (rule, head) = (Rule::PostedToWrongUrl, exchange.request_head());
        if is_announced {
            return out.exercised(rule, head);
        }
        let may_be_wrong = !exchange.succeeded()
            && !exchange.was_turned_away()
            && exchange.is_initialize()
            && exchange.revisions.contains(Revision::V2024_11_05)
            && !(cx.session.transport == Transport::HttpSse && cx.session.seen_from_start);
        if !may_be_wrong || cx.endpoint.gap.is_some() {
            return out.abstained(rule);
        }
        let (site, agent) = (exchange.url.as_ref().map(url::Url::origin), exchange.agent());
        let is_own = |waiting: &&Announcement| {
            waiting.site == site && waiting.agent == agent && waiting.event.location.sequence < head.location().sequence
        };
        let own = self.unused.iter().map(|(_, waiting)| waiting).rfind(is_own);
        let Some(own) = own else { return out.abstained(rule) };
        let text = "the client opened the stream, then sent initialize to a URL that it did not announce";
        out.report(rule, head.under(Revision::V2024_11_05.into()), text).related(&own.event, "the URL to use");
    }

    fn sse_transport_deprecated(&self, result: &Message, cx: &Context, out: &mut Findings) {
        let known =
            if self.probed.contains(&cx.endpoint.number) { Revisions::STATELESS } else { result.location.revisions };
        let is_old = cx.session.transport == Transport::HttpSse;
        let text = || "the session runs over HTTP+SSE, which Streamable HTTP has replaced";
        out.report_if(is_old, Rule::SseTransportDeprecated, result.under(known), text);
    }
}

/// Returns true if the event is invalid.
fn endpoint_event_invalid(event: &sse::Event, frame: &RawFrame, out: &mut Findings) -> bool {
    let target = event.data.as_deref().unwrap_or_default().trim();
    let is_invalid =
        target.is_empty() || target.starts_with(['{', '[', '"', '\'', '<']) || target.contains(char::is_whitespace);
    let text = || format!("the endpoint event holds {} instead of a bare URL", quote(target));
    out.report_if(is_invalid, Rule::EndpointEventInvalid, frame, text);
    is_invalid
}
