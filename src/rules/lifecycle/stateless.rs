//! What each request and result says about itself when there is no handshake.

use std::rc::Rc;

use crate::protocol::methods::Method;
use crate::protocol::names::{TASKS_EXTENSION, code, header, meta};
use crate::protocol::{Revision, Revisions, Side, apps};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Locate, Message, MessageKind, Transport};
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::{nearest, quote};

const RESULT_TYPES: [&str; 3] = ["complete", "input_required", "task"];
/// Extensions that define no other result type.
const KNOWN_EXTENSIONS: [&str; 2] = [TASKS_EXTENSION, apps::EXTENSION];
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
        let has_meta = is_stateless && is_certain && !is_misshapen && !request_meta_missing(request, out);
        client_info_missing(request, has_meta, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let (request, revisions) = (&call.request, call.request.location.revisions);
        if call.sender() != Side::Client {
            return;
        }
        let duty = cx.refusal_duty(response).filter(|_| revisions.is_stateless());
        unsupported_version_not_refused(response, request, duty, cx, out);
        if let Some(duty) = duty {
            missing_meta_not_refused(response, request, duty, cx, out);
        } else if revisions.overlaps(Revisions::STATELESS) && !revisions.is_stateless() {
            revealed_by_answer(response, request, cx, out);
        }
        let Some(result) = response.result().filter(|result| result.is_object()) else { return };
        let duty = cx.stateless_duty(response).filter(|_| revisions.is_stateless());
        let result_type = duty.and_then(|_| result.get("resultType"));
        result_type_missing(response, result_type, duty, out);
        result_type_unknown(response, result_type, request, out);
        if duty == Some(Level::Must) {
            server_info_missing(response, out);
        }
    }
}

/// Returns true if anything is missing.
fn request_meta_missing(request: &Message, out: &mut Findings) -> bool {
    let (rule, place) = (Rule::RequestMetaMissing, request.at_path(&["params", "_meta"]).under(Revisions::STATELESS));
    let mut wrong = REQUIRED_META.into_iter().filter(|(key, kind)| request.meta(key).map(Value::kind) != Some(*kind));
    let Some((key, kind)) = wrong.next() else {
        out.exercised(rule, place);
        return false;
    };
    let method = quote(request.method());
    match (request.meta(key), wrong.next()) {
        (Some(value), _) => {
            let text = format!("`{key}` is {}, not {}", value.kind().described(), kind.described());
            out.report(rule, request.at(value).under(Revisions::STATELESS), text).topic(key)
        }
        (None, None) => out.report(rule, place, format!("{method} has no `{key}` in `_meta`")).topic(key),
        _ => out.report(rule, place, format!("{method} states neither version nor capabilities in `_meta`")),
    };
    true
}

fn client_info_missing(request: &Message, has_required_meta: bool, out: &mut Findings) {
    if !has_required_meta {
        return out.abstained(Rule::ClientInfoMissing);
    }
    let (key, place) = (meta::CLIENT_INFO, request.at_path(&["params", "_meta"]));
    let text = || format!("the request's `_meta` has no `{key}`");
    out.report_if(request.meta(key).is_none(), Rule::ClientInfoMissing, place, text);
}

fn server_info_missing(response: &Message, out: &mut Findings) {
    let (key, place) = (meta::SERVER_INFO, response.at_path(&["result", "_meta"]));
    let text = || format!("the result's `_meta` has no `{key}`");
    out.report_if(response.meta(key).is_none(), Rule::ServerInfoMissing, place, text);
}

/// Judges a request that did not show its era, once the answer has.
fn revealed_by_answer(response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    // No handshake can have come before these, so they cannot have been served by its rules.
    let is_outside_handshake = request.method() == "server/discover" || request.faults.has(Rule::InitializeNotFirst);
    let is_stateless_result = |result: Value| result.get("resultType").or(result.get("supportedVersions")).is_some();
    let is_stateless = |version: Value| version.as_str().and_then(Revision::parse).is_none_or(Revision::is_stateless);
    let refused_as_stateless = response.error_code() == Some(code::UNSUPPORTED_VERSION)
        && response.offered_versions().is_some_and(|versions| versions.items().all(is_stateless));
    if refused_as_stateless && !request.faults.has_any(&[Rule::RequestMetaMissing, Rule::InitializeNotFirst]) {
        request_meta_missing(request, out);
    } else if is_outside_handshake && response.result().is_some_and(is_stateless_result) {
        missing_meta_not_refused(response, request, Level::Must, cx, out);
    }
}

fn missing_meta_not_refused(response: &Message, request: &Message, duty: Level, cx: &Context, out: &mut Findings) {
    if request.location.revisions.is_stateless() && !request.faults.has(Rule::RequestMetaMissing) {
        return out.abstained(Rule::MissingMetaNotRefused);
    }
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
        Some(_) if !is_own_verdict(cx) => return,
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
    duty: Option<Level>,
    cx: &Context,
    out: &mut Findings,
) {
    let rule = Rule::UnsupportedVersionNotRefused;
    if duty.is_none() {
        return out.abstained(rule);
    }
    let version = request.meta(meta::PROTOCOL_VERSION).filter(|_| !request.faults.has(Rule::RequestMetaMissing));
    let Some(version) = version else { return };
    let own_list = response.result().filter(|_| request.method() == "server/discover");
    let supported = own_list
        .and_then(|result| result.get("supportedVersions"))
        .or(cx.endpoint.supported_versions())
        .or(response.offered_versions());
    let is_unsupported = match supported.filter(|versions| versions.items().next().is_some()) {
        Some(versions) => versions.items().all(|listed| listed.as_str() != version.as_str()),
        None => version.as_str().is_some_and(cannot_be_revision),
    };
    let outcome = match response.error_code() {
        _ if !is_unsupported => return out.abstained(rule),
        None if response.kind == MessageKind::Result => "a result".to_owned(),
        Some(code::UNSUPPORTED_VERSION) => return out.exercised(rule, response),
        // The headers or the method may have been checked first.
        Some(code::HEADER_MISMATCH | code::METHOD_NOT_FOUND) => return out.abstained(rule),
        Some(code) if cx.is_valid(request) && is_own_verdict(cx) => format!("error {code}"),
        _ => return,
    };
    let Some(name) = version.as_str() else { return };
    // A server of both eras may hand a version of the older one to the code for that era.
    let is_older = Revision::parse(name).is_some_and(|revision| !revision.is_stateless());
    let text = format!("the server does not support {}, but gave {outcome} instead of -32022", quote(name));
    out.report(rule, response, text)
        .related(request.at(version), "the version asked for")
        .at_most(if is_older && !cx.endpoint.is_stateless_only() { Level::Should } else { Level::Must });
}

/// Returns true unless the status says that something else was wrong, such as the credentials or the URL.
fn is_own_verdict(cx: &Context) -> bool {
    matches!(cx.status(), None | Some(200 | 400 | 422 | 500 | 501))
}

/// Revisions are named by dates since 2024, and drafts by the word.
fn cannot_be_revision(version: &str) -> bool {
    let year =
        version.split_once('-').filter(|(year, _)| year.len() == 4).and_then(|(year, _)| year.parse::<u16>().ok());
    year.map_or_else(|| !version.to_lowercase().contains("draft"), |year| year < 2024)
}

fn result_type_missing(response: &Message, value: Option<Value>, duty: Option<Level>, out: &mut Findings) {
    let Some(duty) = duty else { return out.abstained(Rule::ResultTypeMissing) };
    let text = || match value {
        Some(value) => format!("`resultType` is {}, not a string", value.kind().described()),
        None => format!("the result of {} has no `resultType`", quote(response.method())),
    };
    let place = response.at_path(&["result", "resultType"]);
    out.report_if(value.and_then(Value::as_str).is_none(), Rule::ResultTypeMissing, place, text).at_most(duty);
}

fn result_type_unknown(response: &Message, value: Option<Value>, request: &Message, out: &mut Findings) {
    let Some((place, name)) = value.and_then(|value| Some((response.at(value), value.as_str()?))) else { return };
    let may_extend = || {
        let extensions = request.meta(meta::CLIENT_CAPABILITIES).and_then(|declared| declared.get("extensions"));
        extensions.is_some_and(|extensions| extensions.members().any(|(name, _)| !KNOWN_EXTENSIONS.contains(&name)))
    };
    out.report_if(!RESULT_TYPES.contains(&name) && !may_extend(), Rule::ResultTypeUnknown, place, || {
        let guess = nearest(name, RESULT_TYPES).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        format!("neither the protocol nor an extension of the client defines the result type {}{guess}", quote(name))
    });
}
