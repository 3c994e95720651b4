//! How two peers find out which era, and which version, they have in common.

use std::rc::Rc;

use crate::protocol::names::{code, meta};
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorCause, Evidence, Locate, Message, MessageKind, Transport};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Eras {
    /// A -32022 to which the client has not reacted yet.
    version_refusal: Option<Rc<Message>>,
    /// A -32601 for `server/discover`, which is fine until the server turns out to be stateless.
    discovery_refusal: Option<Evidence>,
    /// The stateless request with which a pipe opened, unless it was a probe or has proved harmless.
    unprobed: Option<Evidence>,
    opened: bool,
}

impl Check for Eras {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.location.from != Side::Client {
            return;
        }
        if let Some(refusal) = self.version_refusal.take() {
            refused_version_retried(request, &refusal, cx, out);
        }
        if cx.session.transport != Transport::Stdio || !cx.session.is_seen_whole() {
            return;
        }
        let is_first = !std::mem::replace(&mut self.opened, true);
        match request.method() {
            "server/discover" if is_first => self.discovery_skipped(request, out),
            _ if is_first && request.location.revisions.is_stateless() => self.unprobed = Some(request.evidence()),
            "initialize" => self.discovery_skipped(request, out),
            _ => era_forgotten(request, cx, out),
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let request = &call.request;
        if call.sender() != Side::Client {
            return;
        }
        if response.error_code() == Some(code::UNSUPPORTED_VERSION) {
            self.version_refusal = Some(Rc::clone(response));
        }
        if !request.location.revisions.is_stateless() {
            initialize_error_omits_versions(response, cx, out);
            return;
        }
        self.discovery_skipped(response, out);
        self.discovery_refused(response, request, cx, out);
        // The session rules judge this over HTTP.
        if cx.exchange.is_none() {
            handshake_demanded(response, request, cx, out);
        }
    }
}

impl Eras {
    /// `message` is the opening `server/discover`, an `initialize`, or the answer to a stateless request.
    fn discovery_skipped(&mut self, message: &Message, out: &mut Findings) {
        let rule = Rule::DiscoverySkipped;
        let label = match message.kind {
            MessageKind::Request if message.method() == "server/discover" => return out.exercised(rule, message),
            MessageKind::Request => "it had to fall back here",
            _ if self.unprobed.take_if(|_| message.reveals_stateless_server()).is_some() => return out.abstained(rule),
            MessageKind::Result => "answered in the manner of the handshake era",
            _ => return,
        };
        let Some(first) = self.unprobed.take() else { return };
        let text = "the client did not probe first, and met a server of the handshake era";
        out.report(rule, first, text).related(message, label);
    }

    fn discovery_refused(&mut self, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
        if request.method() == "server/discover" && cx.is_valid(request) {
            out.exercised(Rule::DiscoveryRefused, response);
            self.discovery_refusal =
                (response.error_code() == Some(code::METHOD_NOT_FOUND)).then(|| response.evidence());
        }
        let is_stateless = |_: &mut Evidence| cx.session.revealed_stateless || response.reveals_stateless_server();
        if let Some(refusal) = self.discovery_refusal.take_if(is_stateless) {
            let text = "the server speaks the stateless era, but does not know `server/discover`";
            out.report(Rule::DiscoveryRefused, refusal, text);
        }
    }
}

fn refused_version_retried(request: &Message, refusal: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let supported = refusal.offered_versions()?;
    let refused = refusal.request.as_ref().filter(|refused| refused.location.revisions.is_stateless())?;
    // Among several clients, only a request that looks like a retry is taken for one.
    let looks_like_retry = request.method() == refused.method() && request.id != refused.id && cx.is_valid(request);
    if !refusal.location.precedes(&request.location) || cx.session.shared && !looks_like_retry {
        return None;
    }
    let version = request.meta(meta::PROTOCOL_VERSION).or_else(|| request.param("protocolVersion"))?;
    let is_usable = |listed: Value| match request.method() {
        "initialize" => listed.as_str().and_then(Revision::parse).is_some_and(|revision| !revision.is_stateless()),
        _ => listed.as_str() == version.as_str(),
    };
    let place = request.at(version).under(Revisions::STATELESS);
    let name = version.as_str().unwrap_or_default();
    let text = || format!("the client tried again with {}, which the server did not list", quote(name));
    out.report_if(!supported.items().any(is_usable), Rule::RefusedVersionRetried, place, text)
        .related(refusal.at(supported), "the versions that it supports");
    Some(())
}

fn era_forgotten(request: &Message, cx: &Context, out: &mut Findings) {
    let needs_handshake = cx.session.handshake.result.is_some() && !cx.session.revealed_stateless;
    let refusal = cx.session.refused_probe.filter(|_| needs_handshake);
    let Some(refusal) = refusal else { return out.abstained(Rule::EraForgotten) };
    let place = request.under(Revisions::STATELESS);
    out.report_if(request.location.revisions.is_stateless(), Rule::EraForgotten, place, || {
        let method = quote(request.method());
        format!("the client sent a stateless {method} to a process that it knows to need the handshake")
    })
    .related(refusal, "the probe was refused here");
}

fn initialize_error_omits_versions(response: &Message, cx: &Context, out: &mut Findings) {
    let Some(error) = response.error().filter(|_| response.method() == "initialize") else { return };
    let has_modern_code = response.error_code() == Some(code::HEADER_MISMATCH);
    if !(cx.endpoint.is_stateless_only() || has_modern_code) || !matches!(cx.status(), None | Some(200 | 400 | 404)) {
        return out.abstained(Rule::InitializeErrorOmitsVersions);
    }
    let listed = cx.endpoint.supported_versions().into_iter().flat_map(Value::items).filter_map(Value::as_str);
    let mut versions = listed.take(16).chain(Revisions::STATELESS.iter().map(|revision| -> &str { revision.name() }));
    let names_none = !versions.any(|version| error.raw().contains(version));
    let text = || "the server refused `initialize` without naming a version that it supports";
    out.report_if(names_none, Rule::InitializeErrorOmitsVersions, response.at(error).under(Revisions::STATELESS), text);
}

fn handshake_demanded(response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    let version = request.meta(meta::PROTOCOL_VERSION).and_then(Value::as_str);
    let is_unlisted = |versions: Value| versions.items().all(|listed| listed.as_str() != version);
    let has_other_cause = response.error().is_some() && cx.endpoint.supported_versions().is_some_and(is_unlisted);
    if has_other_cause || cx.stateless_duty(response) != Some(Level::Must) || !cx.is_valid(request) {
        return out.abstained(Rule::HandshakeDemanded);
    }
    let place = response.at_path(&["error", "message"]);
    let text = || format!("the server refused a complete {} for want of a handshake", quote(request.method()));
    out.report_if_likely(demands_handshake(response), Rule::HandshakeDemanded, place, text)
        .related(request, "the request");
}

/// Returns `None` for an error whose code allows that cause, and whose words do not show it.
pub fn demands_handshake(response: &Message) -> Option<bool> {
    match response.error_code() {
        Some(code::INVALID_PARAMS | code::INVALID_REQUEST | -32002..=-32000) => {
            ErrorCause::of(response).is(ErrorCause::NotInitialized)
        }
        _ => Some(false),
    }
}
