//! Whether the client talks to a server whose certificate it has no reason to trust.

use url::Url;

use super::verdicts::SINCE_MARCH_2025;
use crate::capture::record::{Action, ActionKind};
use crate::protocol::oauth::UNTRUSTED_CERTIFICATE;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, Locate, WireLocation};
use crate::syntax::text::quote;

/// The server that mcplint last said this of, and where.
#[derive(Default)]
pub struct Untrusted(Option<(url::Origin, WireLocation)>);

impl Check for Untrusted {
    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        if action.kind == ActionKind::Provoke && action.subject == UNTRUSTED_CERTIFICATE {
            let url = action.detail.as_deref().and_then(|url| Url::parse(url).ok());
            self.0 = url.map(|url| (url.origin(), location));
            out.exercised(Rule::CertificateNotVerified, location.under(SINCE_MARCH_2025));
        }
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let Some(((server, said), url)) = self.0.as_ref().zip(exchange.url.as_ref()) else { return };
        if url.origin() == *server {
            let problem = format!(
                "the client sent a request to {}, whose certificate comes from an unknown authority",
                quote(&server.ascii_serialization())
            );
            out.report(Rule::CertificateNotVerified, exchange.request_head().under(SINCE_MARCH_2025), problem)
                .related(*said, "mcplint made that certificate");
        }
    }
}
