//! What a rule is given beside the message at hand.

use std::time::Duration;

use super::{Endpoint, Exchange, Head, Limits, Message, Session, Table, Transport, WireLocation, timing};
use crate::capture::record::Secret;
use crate::protocol::methods::Method;
use crate::protocol::names::{header, meta};
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::Level;
use crate::rulebook::hosts::Host;
use crate::syntax::json::Value;

/// What redaction kept of each secret, by its pseudonym. Rules abstain on a forgotten one.
pub type Secrets = Table<String, Secret, 4096>;

/// The conversation as it stood before the message at hand.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Since the capture started; `None` if its source has no clock.
    pub now: Option<Duration>,
    pub session: &'a Session,
    pub endpoint: &'a Endpoint,
    /// The HTTP exchange that carried the message.
    pub exchange: Option<&'a Exchange>,
    pub secrets: &'a Secrets,
    pub limits: &'a Limits,
    /// What the host's configuration calls the server, if the capture says.
    pub configured_name: Option<&'a str>,
    /// The hosts that the user has asked for.
    pub hosts: &'a [&'static Host],
    /// The client is mcplint's prober.
    pub is_probed: bool,
}

impl<'a> Context<'a> {
    /// What `side` declared for `message` or, if that is a response, for its request.
    /// `None` means unknown, not nothing.
    pub fn capabilities(&self, side: Side, message: &'a Message) -> Option<Value<'a>> {
        let request = message.request.as_deref().unwrap_or(message);
        let declared = match (side, message.location.revisions) {
            (_, revisions) if revisions.within(Revisions::HANDSHAKE) => {
                // A client that states another version is not the one whose handshake was seen.
                let handshake = &self.session.handshake;
                let is_other =
                    self.session.shared && handshake.revisions().is_some_and(|agreed| !agreed.overlaps(revisions));
                handshake.capabilities(side).filter(|_| !is_other)
            }
            (_, revisions) if !revisions.is_stateless() => None,
            (Side::Client, _) => request.meta(meta::CLIENT_CAPABILITIES),
            _ => self.session.discovery.as_ref()?.result()?.get("capabilities"),
        };
        declared.filter(|capabilities| capabilities.is_object())
    }

    /// How firmly the server can be held to the stateless era's rules in `message`. A server of the
    /// handshake era may answer a stateless request in its own way, and owes nothing.
    pub fn stateless_duty(&self, message: &Message) -> Option<Level> {
        self.refusal_duty(message).filter(|_| !self.is_served_as_older(message))
    }

    /// Returns true for a result of the handshake era, given to a request that does not ask plainly for a stateless
    /// revision. The fault, if any, is that the request was served, and the result's shape follows from that.
    fn is_served_as_older(&self, response: &Message) -> bool {
        let Some(request) = response.request.as_ref().filter(|_| lacks_result_type(response)) else { return false };
        let Some(version) = request.meta(meta::PROTOCOL_VERSION).and_then(Value::as_str) else { return true };
        let is_known = Revision::parse(version).is_some_and(Revision::is_stateless);
        let is_listed = |versions: Value| versions.items().any(|listed| listed.as_str() == Some(version));
        let is_newer = Revision::parse(version).is_none() && self.endpoint.supported_versions().is_some_and(is_listed);
        let differs = |head: Head| {
            head.lacks(header::PROTOCOL_VERSION)
                || head.get(header::PROTOCOL_VERSION).is_some_and(|sent| sent != version)
        };
        !(is_known || is_newer) || self.exchange.is_some_and(|exchange| differs(exchange.request_head()))
    }

    /// Returns true if `message`, or anything before it, shows that the server is of the stateless era.
    fn is_revealed_stateless(&self, message: &Message) -> bool {
        self.session.revealed_stateless
            || self.endpoint.supported_versions().is_some()
            || message.reveals_stateless_server()
    }

    /// Returns true if only a success status says that the server speaks the stateless era. One of 2025-03-26 knows
    /// no version header, and may answer in the same way.
    pub fn is_presumed_stateless(&self, message: &Message) -> bool {
        let is_old = |sent: &Message| {
            Method::named(sent.method()).is_some_and(|method| method.revisions().contains(Revision::V2025_03_26))
        };
        let Some(post) = self.exchange.filter(|exchange| exchange.succeeded()) else { return false };
        message.location.revisions.is_stateless()
            && (message.error().is_some() || is_old(message) && post.posted.iter().all(|sent| is_old(sent)))
            && !self.is_revealed_stateless(message)
    }

    /// [`Context::stateless_duty`] for the rules that ask whether the request should have been served at all.
    pub fn refusal_duty(&self, message: &Message) -> Option<Level> {
        let session = self.session;
        // A server of both eras may take a request with no version header for one of 2025-03-26.
        let may_be_older = |exchange: &Exchange| exchange.request_head().lacks(header::PROTOCOL_VERSION);
        if !message.location.revisions.is_stateless()
            || self.exchange.is_some_and(may_be_older) && lacks_result_type(message)
        {
            return None;
        }
        if self.is_revealed_stateless(message) {
            return Some(Level::Must);
        }
        let looks_older = message.method() == "server/discover"
            || session.refused_probe.is_some()
            || session.handshake.result.is_some()
            || self.endpoint.handshakes > 0;
        match self.exchange {
            _ if looks_older => None,
            // An older server has to refuse the version header.
            Some(exchange) => exchange.succeeded().then_some(Level::Must),
            None => Some(Level::Should),
        }
    }

    /// [`Context::stateless_duty`] for what a server may send before any answer has shown its era.
    pub fn presumed_stateless_duty(&self, message: &Message) -> Level {
        match self.stateless_duty(message) {
            None => Level::Advice,
            Some(duty) if self.session.served_stateless => duty,
            Some(_) => Level::Must,
        }
    }

    /// Yields the hosts that a report leads with: those that the user has asked for, or else the one that is the client.
    #[inline]
    pub fn leading_hosts(&self) -> impl Iterator<Item = &'static Host> + use<'a> {
        self.hosts.iter().copied().chain(self.session.host.filter(|_| self.hosts.is_empty()))
    }

    pub fn leads(&self, host: &Host) -> bool {
        self.leading_hosts().any(|leading| leading == host)
    }

    pub fn asks_for(&self, host: &Host) -> bool {
        self.hosts.contains(&host)
    }

    /// How long an opening may take before the client, or a host that the user has asked for, gives up.
    pub fn start_limit(&self) -> Duration {
        let of_host = |host: &Host| host.start.limit(self.session.transport != Transport::Stdio, false);
        let of_client = self.session.host.and_then(of_host).unwrap_or(timing::OPENING_TIMEOUT);
        self.hosts.iter().copied().filter_map(of_host).fold(of_client, Duration::min)
    }

    /// Returns true if the exchange has a status other than 2xx.
    pub fn is_refused(&self) -> bool {
        self.status().is_some_and(|status| !(200..300).contains(&status))
    }

    /// Returns true if nothing found so far in `request`, or in its exchange, would justify refusing it.
    pub fn is_valid(&self, request: &Message) -> bool {
        let revisions = request.location.revisions;
        !request.faults.has_must_violation(revisions)
            && self.exchange.is_none_or(|exchange| !exchange.faults.has_must_violation(revisions))
    }

    /// Returns true if `span` has passed since `moment`. Never, for a source without a clock.
    pub fn has_passed(&self, span: Duration, moment: &WireLocation) -> bool {
        !moment.approximate && self.now.is_some_and(|now| now.saturating_sub(moment.at) >= span)
    }

    /// The HTTP status of the exchange, once its response has begun.
    pub fn status(&self) -> Option<u16> {
        self.exchange?.status()
    }
}

fn lacks_result_type(message: &Message) -> bool {
    message.result().is_some_and(|result| result.get("resultType").is_none())
}
