//! Tells from the members of a result which request it answers, and in which revisions.

use super::names::meta;
use super::{Revision, Revisions};
use crate::syntax::json::Value;

/// Each method, with the members that only its result has.
const TELLING_MEMBERS: [(&str, &[&str]); 13] = [
    ("initialize", &["protocolVersion", "serverInfo"]),
    ("server/discover", &["supportedVersions"]),
    ("tools/list", &["tools"]),
    ("tools/call", &["content", "structuredContent", "isError"]),
    ("prompts/list", &["prompts"]),
    ("prompts/get", &["messages"]),
    ("resources/list", &["resources"]),
    ("resources/templates/list", &["resourceTemplates"]),
    ("resources/read", &["contents"]),
    ("completion/complete", &["completion"]),
    ("roots/list", &["roots"]),
    ("sampling/createMessage", &["stopReason"]),
    ("elicitation/create", &["action"]),
];

/// Whether these are right depends on what the request asked for.
const UNFINISHED: [&str; 4] = ["task", "taskId", "inputRequests", "requestState"];

/// Returns the method whose result this is, unless it could be that of none or of several.
pub fn method_of(result: Value) -> Option<&'static str> {
    let has = |name: &&str| result.get(name).is_some();
    let mut fitting = TELLING_MEMBERS.iter().filter(|(_, members)| members.iter().any(has)).map(|(method, _)| *method);
    match (fitting.next(), fitting.next(), fitting.next()) {
        _ if UNFINISHED.iter().any(has) => None,
        // These share a member with another result.
        (Some("tools/call"), None | Some("sampling/createMessage"), None) if ["role", "model"].iter().all(has) => {
            Some("sampling/createMessage")
        }
        (Some("tools/call"), Some("elicitation/create"), None) => {
            result.get("content").is_some_and(Value::is_object).then_some("elicitation/create")
        }
        (Some("initialize"), Some("server/discover"), None) if !has(&"protocolVersion") => Some("server/discover"),
        // A tool's own data, sent in place of a result, may have an `action` too.
        (Some("elicitation/create"), None, _) => {
            matches!(result.get_str("action"), Some("accept" | "decline" | "cancel")).then_some("elicitation/create")
        }
        (only, None, _) => only,
        _ => None,
    }
}

/// Returns the revisions to judge a result in. One without `resultType` is wrong in the stateless era in any case.
pub fn revisions_of(result: Value) -> Revisions {
    let is_stateless = || {
        ["ttlMs", "cacheScope", "supportedVersions"].iter().any(|name| result.get(name).is_some())
            || result.path(&["_meta", meta::SERVER_INFO]).is_some()
    };
    let has_output_schema =
        || result.get("tools").is_some_and(|tools| tools.items().any(|tool| tool.get("outputSchema").is_some()));
    match result.get("resultType") {
        None if result.get("structuredContent").is_some() || has_output_schema() => {
            Revisions::HANDSHAKE.and(Revisions::since(Revision::V2025_06_18))
        }
        None => Revisions::HANDSHAKE,
        Some(_) if is_stateless() => Revisions::STATELESS,
        Some(_) => Revisions::ALL,
    }
}
