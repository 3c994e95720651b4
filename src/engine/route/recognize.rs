//! Tells MCP from other JSON-RPC at a URL that is not known to serve it.

use url::Url;

use super::describes_itself;
use crate::protocol::methods::Method;
use crate::protocol::names::{header, media};
use crate::state::Exchange;
use crate::syntax::json::Value;

/// Parameters of `initialize` in the Language Server Protocol and the Agent Client Protocol.
const FOREIGN_OPENING: [&str; 5] = ["processId", "rootUri", "rootPath", "workspaceFolders", "clientCapabilities"];
/// How the paths of the SDKs' transports begin or end.
const USUAL_SEGMENTS: [&str; 4] = ["mcp", "sse", "message", "messages"];

/// Whether the JSON-RPC `message` is MCP, by what it holds or by how it was sent.
pub fn is_mcp(message: Value, exchange: &Exchange) -> bool {
    let head = exchange.request_head();
    let url = exchange.url.as_ref();
    let is_at_mcp = url.is_some_and(|url| url.path().trim_end_matches('/').ends_with("/mcp"));
    let (name, params) = (message.get_str("method"), message.get("params"));
    let has = |member| params.is_some_and(|params| params.get(member).is_some());
    let method = name.and_then(Method::named);
    if head.get(header::PROTOCOL_VERSION).is_some()
        || method.is_some_and(|method| is_at_mcp || method.is_distinctive())
        || describes_itself(message, false)
    {
        return true;
    }
    match name.unwrap_or_default() {
        "initialize" if params.is_some_and(|params| params.get_str("protocolVersion").is_some()) => true,
        "initialize" if FOREIGN_OPENING.into_iter().any(has) => false,
        "initialize" if has("clientInfo") => true,
        _ if method.is_some() && has("taskId") => true,
        // A2A sends messages, and names a task by `id`.
        other if other.starts_with("message/") || other.starts_with("tasks/") && has("id") => false,
        _ if head.accepts(media::EVENT_STREAM) && (is_at_mcp || head.accepts(media::JSON)) => true,
        _ => (method.is_some() || name.is_none()) && url.is_some_and(is_usual),
    }
}

/// The query by which HTTP+SSE servers tie a POST to its stream.
pub fn names_session(url: &Url) -> bool {
    url.query_pairs().any(|(name, _)| name.replace('_', "").eq_ignore_ascii_case("sessionid"))
}

/// Whether this is the first GET of HTTP+SSE, refused with the challenge that begins an MCP login.
pub fn is_challenged_stream(exchange: &Exchange) -> bool {
    let challenge = || exchange.response_head()?.get(header::WWW_AUTHENTICATE);
    exchange.status() == Some(401)
        && exchange.http_method() == "GET"
        && exchange.request_head().accepts(media::EVENT_STREAM)
        && exchange.url.as_ref().is_some_and(is_usual)
        && challenge().is_some_and(|challenge| challenge.contains("resource_metadata"))
}

fn is_usual(url: &Url) -> bool {
    url.path().split('/').any(|segment| USUAL_SEGMENTS.contains(&segment))
}
