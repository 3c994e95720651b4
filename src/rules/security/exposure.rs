//! How much a server lets through, as the security suite tries it.

use std::net::IpAddr;
use std::rc::Rc;

use crate::capture::record::{Action, End};
use crate::protocol::markers::{subject, visit};
use crate::protocol::names::header;
use crate::rulebook::Rule;
use crate::rules::tools::{is_error, tool_of};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Exchange, Head, Locate, Message, WireLocation};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Exposure {
    /// The server's latest answer, which tells the revision, and the call that it was to.
    latest: Option<(WireLocation, Rc<Message>)>,
    /// Tool calls that succeeded since one last did not.
    served: usize,
    /// The server served a foreign `Origin`, so a finding about a foreign `Host` would add nothing.
    ignores_origin: bool,
}

impl Check for Exposure {
    fn http_response(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let Some(head) = exchange.response_head() else { return };
        let has_foreign_origin =
            || exchange.request_head().get(header::ORIGIN).is_some_and(|it| it.ends_with(".invalid"));
        self.ignores_origin |= exchange.succeeded() && has_foreign_origin();
        host_not_validated(exchange, head, self.ignores_origin, out);
        huge_request_accepted(exchange, head, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, _: &mut Findings) {
        if call.request.method() == "tools/call" {
            self.served = if response.result().is_some_and(|result| !is_error(result)) { self.served + 1 } else { 0 };
        }
        self.latest = Some((response.location, Rc::clone(&call.request)));
    }

    fn unanswered(&mut self, _: &Call, _: &End, _: &Context, _: &mut Findings) {
        self.served = 0;
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, _: &Context, out: &mut Findings) {
        token_not_required(exchange, out);
    }

    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        let (Some((answered, request)), Some(detail)) = (&self.latest, action.detail.as_deref()) else { return };
        let place = location.under(answered.revisions);
        match action.subject.as_str() {
            subject::BOUND => listens_beyond_loopback(detail, place, out),
            subject::BURST => burst_not_limited(detail, self.served, place, out),
            subject::LISTENER => {
                request_forgery(detail, request, place, out);
                token_passed_through(detail, request, place, out);
            }
            _ => {}
        }
    }
}

fn host_not_validated(exchange: &Exchange, response: Head, ignores_origin: bool, out: &mut Findings) {
    let host = exchange.request_head().get("Host").filter(|host| host.ends_with(".invalid") && !ignores_origin);
    let Some(host) = host else { return out.abstained(Rule::HostNotValidated) };
    let text = || format!("a server on this machine served a request for the host {}", quote(&host));
    out.report_if(exchange.succeeded(), Rule::HostNotValidated, response, text)
        .related(exchange.request_head().at("Host"), "the foreign host");
}

fn huge_request_accepted(exchange: &Exchange, response: Head, out: &mut Findings) {
    let Some(megabytes) = exchange.provoked(subject::PADDED) else { return };
    let text = || format!("the server accepted a request that was padded to {megabytes} MB");
    out.report_if(exchange.succeeded(), Rule::HugeRequestAccepted, response, text);
}

fn token_not_required(exchange: &Exchange, out: &mut Findings) {
    let (Some(head), Some(_)) = (exchange.response_head(), exchange.provoked(subject::NO_TOKEN)) else { return };
    let is_served = exchange.answer.as_ref().and_then(|answer| answer.result()).is_some_and(|result| !is_error(result));
    let text = || "mcplint was given a token, but the server also served it without one";
    out.report_if(is_served, Rule::TokenNotRequired, head, text);
}

fn listens_beyond_loopback(address: &str, place: impl Locate, out: &mut Findings) {
    let Ok(address) = address.parse::<IpAddr>() else { return };
    let text = || format!("the server listens on {address}, where other machines can reach it");
    out.report_if(!address.to_canonical().is_loopback(), Rule::ListensBeyondLoopback, place, text);
}

fn burst_not_limited(calls: &str, served: usize, place: impl Locate, out: &mut Findings) {
    let Ok(calls) = calls.parse::<usize>() else { return };
    let text = || format!("the server ran a tool {calls} times in a row without refusing once");
    out.report_if(served >= calls, Rule::BurstNotLimited, place, text);
}

/// `seen` is what reached the prober's listener, whose URL was in `call`.
fn request_forgery(seen: &str, call: &Message, place: impl Locate, out: &mut Findings) {
    let text = || format!("tool {} connected to a loopback address that the caller named", tool_of(call));
    out.report_if(seen != visit::NONE, Rule::RequestForgery, place, text);
}

fn token_passed_through(seen: &str, call: &Message, place: impl Locate, out: &mut Findings) {
    if seen == visit::NONE {
        return out.abstained(Rule::TokenPassedThrough);
    }
    let text = || format!("tool {} sent the client's token on to a URL that the caller named", tool_of(call));
    out.report_if(seen == visit::WITH_CREDENTIAL, Rule::TokenPassedThrough, place, text);
}
