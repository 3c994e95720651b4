//! How two peers find out which era, and which version, they have in common.

use std::rc::Rc;

use crate::capture::record::End;
use crate::protocol::names::{code, meta};
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::refusal::is_turned_away;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorCause, Evidence, ListKind, Locate, Message, MessageKind, Transport};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// What LSP, and the SDKs that borrow from it, answer before `initialize`.
const NOT_INITIALIZED: i64 = -32002;

#[derive(Default)]
pub struct Eras {
    /// A -32022 to which the client has not reacted yet.
    version_refusal: Option<Rc<Message>>,
    /// A refusal of `server/discover` and how it reads, which is fine until the server turns out to be stateless.
    discovery_refusal: Option<(Evidence, String, Level)>,
    /// The server has given a result to a stateless request other than `server/discover`.
    has_served: bool,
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
        self.discovery_refused(Some(response), request, cx, out);
        // The session rules judge a refusal by HTTP status.
        if !cx.is_refused() {
            handshake_demanded(response, request, self.has_served, cx, out);
        }
        self.has_served |= response.result().is_some() && response.method() != "server/discover";
    }

    fn unanswered(&mut self, call: &Call, _: &End, cx: &Context, out: &mut Findings) {
        if call.request.location.revisions.is_stateless() {
            self.discovery_refused(None, &call.request, cx, out);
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
            MessageKind::Result => "this answer is from a revision before 2026-07-28",
            _ => return,
        };
        let Some(first) = self.unprobed.take() else { return };
        let text = "the client did not send `server/discover` first, and the server needs `initialize`";
        out.report(rule, first, text).related(message, label);
    }

    /// `response` is `None` if the request got only an HTTP status.
    fn discovery_refused(&mut self, response: Option<&Message>, request: &Message, cx: &Context, out: &mut Findings) {
        if request.method() == "server/discover" && cx.is_valid(request) {
            response.into_iter().for_each(|response| out.exercised(Rule::DiscoveryRefused, response));
            self.discovery_refusal = refusal_of_discovery(response, request, cx);
        }
        let is_stateless = cx.session.revealed_stateless || response.is_some_and(Message::reveals_stateless_server);
        if let Some((refusal, how, level)) = self.discovery_refusal.take_if(|_| is_stateless) {
            let text = format!("the server supports 2026-07-28, but refused `server/discover` with {how}");
            out.report(Rule::DiscoveryRefused, refusal, text).at_most(level);
        }
    }
}

/// Returns `None` unless the server turned down the method itself, and not the version, the headers or the caller.
fn refusal_of_discovery(
    response: Option<&Message>,
    request: &Message,
    cx: &Context,
) -> Option<(Evidence, String, Level)> {
    let version = request.meta(meta::PROTOCOL_VERSION).and_then(Value::as_str).and_then(Revision::parse);
    let may_be_missing = version.is_some_and(Revision::is_stateless) && cx.endpoint.discovery.is_none();
    let Some(error) = response else {
        let status = cx.status().filter(|status| may_be_missing && matches!(status, 400 | 404 | 405 | 422 | 501))?;
        return Some((cx.exchange?.response_head()?.evidence(), format!("status {status}"), Level::Must));
    };
    let code = error.error_code()?;
    let level = match code {
        code::METHOD_NOT_FOUND => Level::Must,
        code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH => return None,
        _ if !may_be_missing || is_turned_away(error, cx) || error.offered_versions().is_some() => return None,
        // It may have the method, and have failed just this once.
        code::INTERNAL_ERROR => Level::Should,
        _ => Level::Must,
    };
    Some((error.evidence(), format!("error {code}"), level))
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
        format!("the client sent a stateless {method} to a process that it knows needs `initialize`")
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

/// `has_served` means that the server has already done work without a handshake.
fn handshake_demanded(response: &Message, request: &Message, has_served: bool, cx: &Context, out: &mut Findings) {
    let version = || request.meta(meta::PROTOCOL_VERSION).and_then(Value::as_str);
    let is_unlisted = |versions: Value| versions.items().all(|listed| listed.as_str() != version());
    let has_other_cause = response.error().is_some()
        && (cx.session.handshake.result.is_some() || cx.endpoint.supported_versions().is_some_and(is_unlisted));
    if has_other_cause || cx.stateless_duty(response) != Some(Level::Must) || !cx.is_valid(request) {
        return out.abstained(Rule::HandshakeDemanded);
    }
    // Nothing but its timing can be wrong with a bare request for a list that the server offers.
    let is_offered_list = || {
        let capability = request.method().split('/').next().unwrap_or_default();
        let is_declared = cx.capabilities(Side::Server, response).is_some_and(|all| all.get(capability).is_some());
        ListKind::listed_by(request.method()).is_some() && request.is_bare() && is_declared
    };
    let is_demanded = match response.error_code() {
        Some(code::INVALID_REQUEST | code::INVALID_PARAMS | NOT_INITIALIZED) if !has_served && is_offered_list() => {
            Some(true)
        }
        _ => demands_handshake(response),
    };
    let place = response.at_path(&["error", "message"]);
    let text = || {
        format!(
            "the server refused a complete {}, most likely because no `initialize` came first",
            quote(request.method())
        )
    };
    out.report_if_likely(is_demanded, Rule::HandshakeDemanded, place, text)
        .related(request, "the request")
        // A handler may be speaking of a server behind it.
        .should_unless(!has_served || request.target().is_none());
}

/// Returns `None` for an error whose code allows that cause, and whose words do not show it.
pub fn demands_handshake(response: &Message) -> Option<bool> {
    match response.error_code() {
        None | Some(code::METHOD_NOT_FOUND | code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH) => Some(false),
        Some(_) => ErrorCause::of(response).is(ErrorCause::NotInitialized),
    }
}
