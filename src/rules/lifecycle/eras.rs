//! How two peers find out which era, and which version, they have in common.

use std::rc::Rc;

use crate::protocol::names::{code, meta};
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorCause, Evidence, Locate, Message, MessageKind, Transport};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// How servers say that they miss a handshake. A tool's own notion of a session is not among them.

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
        let (is_first, is_stateless) =
            (!std::mem::replace(&mut self.opened, true), request.location.revisions.is_stateless());
        match request.method() {
            "server/discover" if is_first => out.exercised(Rule::DiscoverySkipped, request),
            _ if is_first && is_stateless => self.unprobed = Some(request.evidence()),
            "initialize" => self.discovery_skipped(request, "it had to fall back here", out),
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
        if self.unprobed.is_some() && response.reveals_stateless_server() {
            self.unprobed = None;
        } else if response.kind == MessageKind::Result {
            self.discovery_skipped(response, "answered in the manner of the handshake era", out);
        }
        self.discovery_refused(response, request, cx, out);
        // The session rules judge this over HTTP.
        if cx.exchange.is_none() && cx.stateless_duty(response) == Some(Level::Must) && cx.is_valid(request) {
            handshake_demanded(response, request, cx, out);
        }
    }
}

impl Eras {
    fn discovery_skipped(&mut self, consequence: &Message, label: &str, out: &mut Findings) {
        if let Some(first) = self.unprobed.take() {
            out.report(
                Rule::DiscoverySkipped,
                first,
                "the client did not probe first, and met a server of the handshake era",
            )
            .related(consequence, label);
        }
    }

    fn discovery_refused(&mut self, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
        if request.method() == "server/discover" && cx.is_valid(request) {
            out.exercised(Rule::DiscoveryRefused, response);
            self.discovery_refusal =
                (response.error_code() == Some(code::METHOD_NOT_FOUND)).then(|| response.evidence());
        }
        let is_stateless = |_: &mut Evidence| cx.session.revealed_stateless || response.reveals_stateless_server();
        if let Some(refusal) = self.discovery_refusal.take_if(is_stateless) {
            out.report(
                Rule::DiscoveryRefused,
                refusal,
                "the server speaks the stateless era, but does not know `server/discover`",
            );
        }
    }
}

fn refused_version_retried(request: &Message, refusal: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let supported = refusal.error()?.path(&["data", "supported"]).filter(|versions| versions.is_array())?;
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
    out.report_if(!supported.items().any(is_usable), Rule::RefusedVersionRetried, place, || {
        format!(
            "the client tried again with {}, which the server did not list",
            quote(version.as_str().unwrap_or_default())
        )
    })
    .related(refusal.at(supported), "the versions that it supports");
    Some(())
}

fn era_forgotten(request: &Message, cx: &Context, out: &mut Findings) {
    let session = cx.session;
    let (Some(refusal), Some(_)) = (session.refused_probe, &session.handshake.result) else { return };
    if !session.revealed_stateless {
        out.report_if(
            request.location.revisions.is_stateless(),
            Rule::EraForgotten,
            request.under(Revisions::STATELESS),
            || {
                format!(
                    "the client sent a stateless {} to a process that it knows to need the handshake",
                    quote(request.method())
                )
            },
        )
        .related(refusal, "the probe was refused here");
    }
}

fn initialize_error_omits_versions(response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let error = response.error().filter(|_| response.method() == "initialize")?;
    let has_modern_code = matches!(response.error_code(), Some(code::HEADER_MISMATCH));
    if !(cx.endpoint.is_stateless_only() || has_modern_code) || !matches!(cx.status(), None | Some(200 | 400 | 404)) {
        return None;
    }
    let listed = cx.endpoint.supported_versions().into_iter().flat_map(Value::items).filter_map(Value::as_str);
    let mut versions = listed.take(16).chain(Revisions::STATELESS.iter().map(|revision| -> &str { revision.name() }));
    let place = response.at(error).under(Revisions::STATELESS);
    out.report_if(
        !versions.any(|version| error.raw().contains(version)),
        Rule::InitializeErrorOmitsVersions,
        place,
        || "the server refused `initialize` without naming a version that it supports",
    );
    Some(())
}

fn handshake_demanded(response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    let version = request.meta(meta::PROTOCOL_VERSION).and_then(Value::as_str);
    let is_unlisted = |versions: Value| versions.items().all(|listed| listed.as_str() != version);
    if response.error().is_some() && cx.endpoint.supported_versions().is_some_and(is_unlisted) {
        return;
    }
    out.report_if_likely(
        demands_handshake(response),
        Rule::HandshakeDemanded,
        response.at_path(&["error", "message"]),
        || format!("the server refused a complete {} for want of a handshake", quote(request.method())),
    )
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
