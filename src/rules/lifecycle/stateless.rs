//! What each request and result says about itself when there is no handshake.

use std::rc::Rc;

use crate::protocol::methods::Method;
use crate::protocol::names::{TASKS_EXTENSION, code, header, meta};
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Locate, Message, MessageKind, Transport};
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::{nearest, quote};

const RESULT_TYPES: [&str; 3] = ["complete", "input_required", "task"];
/// Extensions that define no other result type.
const KNOWN_EXTENSIONS: [&str; 2] = [TASKS_EXTENSION, "io.modelcontextprotocol/ui"];
const REQUIRED_META: [(&str, Kind); 2] =
    [(meta::PROTOCOL_VERSION, Kind::String), (meta::CLIENT_CAPABILITIES, Kind::Object)];

#[derive(Default)]
pub struct SelfDescription;

impl Check for SelfDescription {
    fn message(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.kind != MessageKind::Request || request.location.from != Side::Client {
            return;
        }
        let revisions = request.location.revisions;
        let only_stateless = || Method::named(request.method()).is_some_and(|method| method.revisions().is_stateless());
        let is_stateless = revisions.is_stateless() || !revisions.is_handshake() && only_stateless();
        // After a gap, a bare request on a pipe may belong to a handshake that went unseen.
        let is_certain = cx.session.transport != Transport::Stdio
            || cx.session.heard_all_from(Side::Client)
            || REQUIRED_META.iter().any(|(key, _)| request.meta(key).is_some());
        let is_misshapen = request.faults.has_any(&[Rule::ParamsNotObject, Rule::NotificationHasId]);
        if is_stateless && is_certain && !is_misshapen && !request_meta_missing(request, out) {
            let place = request.at_path(&["params", "_meta"]);
            out.report_if(request.meta(meta::CLIENT_INFO).is_none(), Rule::ClientInfoMissing, place, || {
                format!("the request's `_meta` has no `{}`", meta::CLIENT_INFO)
            });
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let request = &call.request;
        if call.sender() != Side::Client {
            return;
        }
        if !request.location.revisions.overlaps(Revisions::STATELESS) {
            return;
        }
        if !request.location.revisions.is_stateless() {
            return revealed_by_answer(response, request, cx, out);
        }
        let Some(duty) = cx.stateless_duty(response) else { return };
        if request.faults.has(Rule::RequestMetaMissing) {
            missing_meta_not_refused(response, request, duty, cx, out);
        } else {
            unsupported_version_not_refused(response, request, cx, out);
        }
        if let Some(result) = response.result().filter(|result| result.is_object()) {
            result_type(response, result, request, duty, out);
            if duty == Level::Must {
                let place = response.at_path(&["result", "_meta"]);
                out.report_if(response.meta(meta::SERVER_INFO).is_none(), Rule::ServerInfoMissing, place, || {
                    format!("the result's `_meta` has no `{}`", meta::SERVER_INFO)
                });
            }
        }
    }
}

/// Whether anything is missing.
fn request_meta_missing(request: &Message, out: &mut Findings) -> bool {
    let place = request.at_path(&["params", "_meta"]).under(Revisions::STATELESS);
    let mut wrong = REQUIRED_META.into_iter().filter(|(key, kind)| request.meta(key).map(Value::kind) != Some(*kind));
    let Some((key, kind)) = wrong.next() else {
        out.exercised(Rule::RequestMetaMissing, place);
        return false;
    };
    let method = quote(request.method());
    match (request.meta(key), wrong.next()) {
        (Some(value), _) => {
            let text = format!("`{key}` is {}, not {}", value.kind().described(), kind.described());
            out.report(Rule::RequestMetaMissing, request.at(value).under(Revisions::STATELESS), text).topic(key)
        }
        (None, None) => {
            out.report(Rule::RequestMetaMissing, place, format!("{method} has no `{key}` in `_meta`")).topic(key)
        }
        (None, Some(_)) => out.report(
            Rule::RequestMetaMissing,
            place,
            format!("{method} states neither version nor capabilities in `_meta`"),
        ),
    };
    true
}

/// Judges a request that did not show its era, once the answer has.
fn revealed_by_answer(response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    // No handshake can have come before these, so they cannot have been served by its rules.
    let is_outside_handshake = request.method() == "server/discover" || request.faults.has(Rule::InitializeNotFirst);
    let is_stateless_result = |result: Value| result.get("resultType").or(result.get("supportedVersions")).is_some();
    let supported = response.error().and_then(|error| error.path(&["data", "supported"]));
    let is_stateless = |version: Value| version.as_str().and_then(Revision::parse).is_none_or(Revision::is_stateless);
    let refused_as_stateless = response.error_code() == Some(code::UNSUPPORTED_VERSION)
        && supported.is_some_and(|versions| versions.is_array() && versions.items().all(is_stateless));
    if refused_as_stateless && !request.faults.has_any(&[Rule::RequestMetaMissing, Rule::InitializeNotFirst]) {
        request_meta_missing(request, out);
    } else if is_outside_handshake && response.result().is_some_and(is_stateless_result) {
        missing_meta_not_refused(response, request, Level::Must, cx, out);
    }
}

fn missing_meta_not_refused(response: &Message, request: &Message, duty: Level, cx: &Context, out: &mut Findings) {
    let (text, level) = match response.error_code() {
        // A server of both eras may take a request that names no version for one of the older era.
        None if response.kind == MessageKind::Result => {
            let is_meant_stateless = request.meta(meta::PROTOCOL_VERSION).is_some()
                || request.method() == "server/discover"
                || request.faults.has(Rule::InitializeNotFirst)
                || cx.exchange.is_some_and(|exchange| exchange.request_head().get(header::PROTOCOL_VERSION).is_some());
            let level = if is_meant_stateless || cx.endpoint.is_stateless_only() { duty } else { Level::Should };
            ("the server gave a result for a request without the required `_meta`".to_owned(), level)
        }
        None
        | Some(code::INVALID_PARAMS | code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION | code::METHOD_NOT_FOUND) => {
            return out.exercised(Rule::MissingMetaNotRefused, response.under(Revisions::STATELESS));
        }
        Some(_) if !matches!(cx.status(), None | Some(200 | 400)) => return,
        Some(code) => {
            let level = if request.meta(meta::PROTOCOL_VERSION).is_some() { duty } else { Level::Should };
            (format!("the server refused a request without the required `_meta` with {code} instead of -32602"), level)
        }
    };
    out.report(Rule::MissingMetaNotRefused, response.under(Revisions::STATELESS), text)
        .topic(if response.kind == MessageKind::Result { "served" } else { "code" })
        .related(request, "the request")
        .at_most(level);
}

fn unsupported_version_not_refused(
    response: &Message,
    request: &Message,
    cx: &Context,
    out: &mut Findings,
) -> Option<()> {
    let version = request.meta(meta::PROTOCOL_VERSION)?;
    let own_list = response.result().filter(|_| request.method() == "server/discover");
    let supported = own_list
        .and_then(|result| result.get("supportedVersions"))
        .or(cx.endpoint.supported_versions())
        .or(response.offered_versions());
    let is_unsupported = match supported.filter(|versions| versions.items().next().is_some()) {
        Some(versions) => versions.items().all(|listed| listed.as_str() != version.as_str()),
        None => cannot_be_revision(version.as_str()?),
    };
    let outcome = match response.error_code() {
        _ if !is_unsupported => return None,
        None if response.kind == MessageKind::Result => "a result".to_owned(),
        Some(code::UNSUPPORTED_VERSION) => {
            out.exercised(Rule::UnsupportedVersionNotRefused, response);
            return None;
        }
        // The headers or the method may have been checked first.
        Some(code::HEADER_MISMATCH | code::METHOD_NOT_FOUND) => return None,
        Some(code) if cx.is_valid(request) && matches!(cx.status(), None | Some(200 | 400)) => format!("error {code}"),
        _ => return None,
    };
    // A server of both eras may hand a version of the older one to the code for that era.
    let is_older = Revision::parse(version.as_str()?).is_some_and(|revision| !revision.is_stateless());
    let text =
        format!("the server does not support {}, but gave {outcome} instead of -32022", quote(version.as_str()?));
    out.report(Rule::UnsupportedVersionNotRefused, response, text)
        .related(request.at(version), "the version asked for")
        .at_most(if is_older && !cx.endpoint.is_stateless_only() { Level::Should } else { Level::Must });
    Some(())
}

/// Revisions are named by dates since 2024, and drafts by the word.
fn cannot_be_revision(version: &str) -> bool {
    let year =
        version.split_once('-').filter(|(year, _)| year.len() == 4).and_then(|(year, _)| year.parse::<u16>().ok());
    year.map_or_else(|| !version.to_lowercase().contains("draft"), |year| year < 2024)
}

fn result_type(response: &Message, result: Value, request: &Message, duty: Level, out: &mut Findings) {
    let value = result.get("resultType");
    let place = response.at(value.unwrap_or(result));
    let name = value.and_then(Value::as_str);
    out.report_if(name.is_none(), Rule::ResultTypeMissing, place, || match value {
        Some(value) => format!("`resultType` is {}, not a string", value.kind().described()),
        None => format!("the result of {} has no `resultType`", quote(request.method())),
    })
    .at_most(duty);

    let Some(name) = name else { return };
    let may_extend = || {
        let extensions = request.meta(meta::CLIENT_CAPABILITIES).and_then(|declared| declared.get("extensions"));
        extensions.is_some_and(|extensions| extensions.members().any(|(name, _)| !KNOWN_EXTENSIONS.contains(&name)))
    };
    out.report_if(!RESULT_TYPES.contains(&name) && !may_extend(), Rule::ResultTypeUnknown, place, || {
        let guess = nearest(name, RESULT_TYPES).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        format!("neither the protocol nor an extension of the client defines the result type {}{guess}", quote(name))
    });
}
