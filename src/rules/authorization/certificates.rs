//! The rule against talking to a server whose certificate the client has no reason to trust.

use url::Url;

use super::revisions::SINCE_MARCH_2025;
use crate::capture::record::{Action, ActionKind};
use crate::protocol::oauth::UNTRUSTED_CERTIFICATE;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Locate, WireLocation};
use crate::syntax::text::quote;

/// The origin that mcplint last gave an untrusted certificate, and where it said so.
#[derive(Default)]
pub struct Untrusted(Option<(Option<url::Origin>, WireLocation)>);

impl Check for Untrusted {
    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        if action.kind == ActionKind::Provoke && action.subject == UNTRUSTED_CERTIFICATE {
            let url = action.detail.as_deref().and_then(|url| Url::parse(url).ok());
            self.0 = Some((url.map(|url| url.origin()), location));
            certificate_not_verified(self, None, out);
        }
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        certificate_not_verified(self, Some(exchange), out);
    }
}

/// `exchange` is `None` when the certificate is made, since a client that passes sends no request.
fn certificate_not_verified(untrusted: &Untrusted, exchange: Option<&Exchange>, out: &mut Findings) {
    let (rule, Some((origin, made))) = (Rule::CertificateNotVerified, &untrusted.0) else { return };
    let Some(exchange) = exchange else { return out.exercised(rule, made.under(SINCE_MARCH_2025)) };
    if let Some(server) = exchange.url.as_ref().map(Url::origin).filter(|server| Some(server) == origin.as_ref()) {
        let server = quote(&server.ascii_serialization());
        let message =
            format!("the client sent a request to {server}, whose certificate comes from an unknown authority");
        let place = exchange.request_head().under(SINCE_MARCH_2025);
        out.report(rule, place, message).related(*made, "mcplint made that certificate");
    }
}
