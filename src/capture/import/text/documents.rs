//! What people save by itself: a list of tools, and the metadata of a resource or an authorization server.

use url::Url;

use super::conversation::Conversation;
use super::literal;
use crate::capture::import::rebuilt;
use crate::capture::record::{Event, FrameKind, HeadersKnown, Request, Response};
use crate::protocol::Side;
use crate::protocol::oauth::{resource_metadata_urls, server_metadata_urls};
use crate::syntax::json::Value;

const RESULT_MEMBERS: [&str; 6] = ["tools", "nextCursor", "_meta", "resultType", "ttlMs", "cacheScope"];
const SERVER_MEMBERS: [&str; 5] =
    ["issuer", "authorization_endpoint", "token_endpoint", "response_types_supported", "grant_types_supported"];
const RESOURCE_MEMBERS: [&str; 5] =
    ["resource", "bearer_methods_supported", "scopes_supported", "resource_name", "resource_documentation"];
const OPENID_MEMBERS: [&str; 2] = ["subject_types_supported", "id_token_signing_alg_values_supported"];
/// Stands for the origin of metadata that names none.
const UNKNOWN_ORIGIN: &str = "https://unknown.invalid";

pub enum Saved {
    /// As the result of `tools/list`, with the line breaks that it has in the file.
    Tools(String),
    /// With the URL at which it would be served.
    Metadata { url: String, text: String },
}

impl Saved {
    /// A value that `is_alone` in its file is meant to be judged, even if it lacks what tells a tool from other things.
    pub fn of(value: Value, is_alone: bool) -> Option<Saved> {
        let is_tool = |tool: Value| tool.get("inputSchema").is_some();
        let is_result = |result: Value| {
            let is_plain = || result.members().all(|(name, _)| RESULT_MEMBERS.contains(&name));
            result.get("tools").is_some_and(|tools| tools.items().any(is_tool) || is_alone && is_plain())
        };
        let (tools, text) = match value.get("result").filter(|result| is_result(*result)) {
            Some(result) => {
                let breaks = value.document().text()[value.span().start..result.span().start].matches('\n').count();
                (result.get("tools")?, "\n".repeat(breaks) + result.raw())
            }
            None if is_result(value) => (value.get("tools")?, value.raw().to_owned()),
            None if value.items().any(is_tool) => (value, format!(r#"{{"tools":{}}}"#, value.raw())),
            None if is_tool(value) && value.get("name").is_some() => {
                (value, format!(r#"{{"tools":[{}]}}"#, value.raw()))
            }
            None => return Some(Saved::Metadata { url: metadata_url(value, is_alone)?, text: value.raw().to_owned() }),
        };
        // Only the Python SDK's models have `meta`, and the wire has neither that nor their nulls.
        let is_dumped = tools.items().chain([tools]).any(|tool| tool.get("meta").is_some_and(Value::is_null));
        let breaks = text.len() - text.trim_start().len();
        let result =
            if is_dumped { literal::without_nulls(&text[breaks..], 0).text } else { text[breaks..].to_owned() };
        Some(Saved::Tools(format!(r#"{{"jsonrpc":"2.0","id":0,"result":{}{result}}}"#, &text[..breaks])))
    }

    /// Returns true if `text`, which is not whole, looks like the start of one.
    pub fn is_begun_in(text: &str) -> bool {
        ["\"inputSchema\"", "\"authorization_servers\"", "\"token_endpoint\""].iter().any(|name| text.contains(name))
    }

    /// Metadata may be known to have been `asked` for at a URL, and to have come with a `head` on some line.
    pub fn emit(self, line: u64, asked: &str, head: Option<(u64, Response)>, conversation: &mut Conversation) {
        let (url, text) = match self {
            Saved::Tools(text) => {
                return conversation.emit(line, None, rebuilt(Side::Server, FrameKind::Line, text.into_bytes()));
            }
            Saved::Metadata { url, text } => (url, text),
        };
        let unknown = || HeadersKnown::Only(Vec::new());
        let (head_line, response) =
            head.unwrap_or((line, Response { status: 200, headers_known: unknown(), ..Response::default() }));
        let url = if asked.contains("/.well-known/") { asked.to_owned() } else { url };
        let request = Request { method: "GET".into(), url, headers_known: unknown(), ..Request::default() };
        let number = Some(conversation.begin_exchange(head_line, request));
        conversation.emit(head_line, number, Event::Response(response));
        conversation.emit(line, number, rebuilt(Side::Server, FrameKind::Body, text.into_bytes()));
        conversation.end_exchange(number, true);
    }
}

fn metadata_url(value: Value, is_alone: bool) -> Option<String> {
    let count = |names: &[&str]| names.iter().filter(|name| value.get(name).is_some()).count();
    let url = |name: &str| {
        let stated = value.get_str(name).and_then(|text| Url::parse(text).ok());
        stated.filter(|url| matches!(url.scheme(), "http" | "https")).or_else(|| Url::parse(UNKNOWN_ORIGIN).ok())
    };
    // The list of authorization servers may be just what is missing or misspelled.
    let is_bare = is_alone && value.members().all(|(name, _)| name == "resource" || name.starts_with("authorization"));
    let is_resource = is_bare && value.get_str("resource").is_some_and(|url| url.starts_with("http"));
    // A client's settings name an issuer and its endpoints too, but not what they support.
    let says_supported = value.members().any(|(name, _)| name.ends_with("_supported"));
    if count(&SERVER_MEMBERS) >= 2 && says_supported || count(&SERVER_MEMBERS[..3]) == 3 && count(&["client_id"]) == 0 {
        let mut urls = server_metadata_urls(&url("issuer")?).into_iter();
        if count(&OPENID_MEMBERS) > 0 { urls.next_back() } else { urls.next() }
    } else if is_resource
        || count(&["authorization_servers"]) > 0
        || count(&["resource"]) > 0 && count(&RESOURCE_MEMBERS) >= 2
    {
        resource_metadata_urls(&url("resource")?).into_iter().next()
    } else {
        None
    }
}
