//! How much a server lets through, as the security suite tries it.

use std::net::IpAddr;
use std::rc::Rc;

use crate::capture::record::{Action, End};
use crate::protocol::markers::{subject, visit};
use crate::protocol::names::header;
use crate::rulebook::Rule;
use crate::rules::tools::is_error;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Exchange, Locate, Message, WireLocation};
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Exposure {
    /// The server's latest answer, which tells the revision, and the call that it was to.
    latest: Option<(WireLocation, Rc<Message>)>,
    /// Tool calls that succeeded since one last did not.
    served: usize,
    /// A foreign page got in, which says all that a foreign `Host` could.
    ignores_origin: bool,
}

impl Check for Exposure {
    fn http_response(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let (request, Some(response)) = (exchange.request_head(), exchange.response_head()) else { return };
        let nobodys = |name| request.get(name).filter(|value| value.ends_with(".invalid"));
        self.ignores_origin |= exchange.succeeded() && nobodys(header::ORIGIN).is_some();
        if let Some(host) = nobodys("Host").filter(|_| !self.ignores_origin) {
            out.report_if(exchange.succeeded(), Rule::HostNotValidated, response, || {
                format!("a server on this machine served a request for the host {}", quote(&host))
            })
            .related(request.at("Host"), "the foreign host");
        }
        if let Some(megabytes) = exchange.provoked(subject::PADDED) {
            out.report_if(exchange.succeeded(), Rule::HugeRequestAccepted, response, || {
                format!("the server accepted a request that was padded to {megabytes} MB")
            });
        }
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
        let Some(head) = exchange.response_head().filter(|_| exchange.provoked(subject::NO_TOKEN).is_some()) else {
            return;
        };
        let is_served =
            exchange.answer.as_ref().and_then(|answer| answer.result()).is_some_and(|result| !is_error(result));
        out.report_if(
            is_served,
            Rule::TokenNotRequired,
            head,
            || "mcplint was given a token, but the server also served it without one",
        );
    }

    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        let (Some((answered, request)), Some(detail)) = (&self.latest, action.detail.as_deref()) else { return };
        let place = location.under(answered.revisions);
        let tool = || quote(request.target().unwrap_or_default());
        match action.subject.as_str() {
            subject::BOUND => {
                let Ok(address) = detail.parse::<IpAddr>() else { return };
                out.report_if(!address.to_canonical().is_loopback(), Rule::ListensBeyondLoopback, place, || {
                    format!("the server listens on {address}, where other machines can reach it")
                });
            }
            subject::BURST => {
                let Ok(calls) = detail.parse() else { return };
                out.report_if(self.served >= calls, Rule::BurstNotLimited, place, || {
                    format!("the server ran a tool {calls} times in a row without refusing once")
                });
            }
            subject::LISTENER => {
                out.report_if(detail != visit::NONE, Rule::RequestForgery, place, || {
                    format!("tool {} connected to a loopback address that the caller named", tool())
                });
                if detail != visit::NONE {
                    out.report_if(detail == visit::WITH_CREDENTIAL, Rule::TokenPassedThrough, place, || {
                        format!("tool {} sent the client's token on to a URL that the caller named", tool())
                    });
                }
            }
            _ => {}
        }
    }
}
