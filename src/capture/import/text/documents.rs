//! What people save by itself: a list of tools, and the metadata of a resource or an authorization server.

use std::ops::RangeInclusive;

use url::Url;

use super::summary::Kind;
use super::{Reader, literal};
use crate::capture::import::rebuilt;
use crate::capture::origin::DOCUMENT;
use crate::capture::record::{Event, FrameKind, HeadersKnown, MAX_FRAME_BYTES, Request, Response};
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
    /// One tool by itself.
    Tool(String),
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
        let listed = |tools: Value, breaks: usize, result: String| {
            Saved::Tools(response_with("\n".repeat(breaks) + &as_sent(result, tools)))
        };
        Some(match value.get("result").filter(|result| is_result(*result)) {
            Some(result) => {
                let breaks = value.document().text()[value.span().start..result.span().start].matches('\n').count();
                listed(result.get("tools")?, breaks, result.raw().to_owned())
            }
            None if is_result(value) => listed(value.get("tools")?, 0, value.raw().to_owned()),
            None if value.items().any(is_tool) => listed(value, 0, format!(r#"{{"tools":{}}}"#, value.raw())),
            None if is_tool(value) && value.get("name").is_some() => Saved::Tool(as_sent(value.raw().into(), value)),
            None => Saved::Metadata { url: metadata_url(value, is_alone)?, text: value.raw().to_owned() },
        })
    }

    /// Returns true if `text`, which is not whole, looks like the start of one.
    pub fn is_begun_in(text: &str) -> bool {
        ["\"inputSchema\"", "\"authorization_servers\"", "\"token_endpoint\""].iter().any(|name| text.contains(name))
    }
}

/// Tools that follow each other, as `jq '.tools[]'` prints them. They are one list.
pub struct LoneTools {
    lines: RangeInclusive<u64>,
    /// With commas between them, and with the line breaks that they have in the file.
    text: String,
}

impl Reader<'_> {
    pub(super) fn found_document(&mut self, saved: Saved, line: u64) {
        // A command whose output was filtered down to the document has nothing more to show.
        let asked = self.sent.take().map(|sent| sent.url).unwrap_or_default();
        match saved {
            Saved::Tools(response) => self.emit_tools(line, response),
            Saved::Tool(tool) => self.add_tool(line, tool),
            Saved::Metadata { url, text } => self.emit_metadata(line, text, [&asked, &url], None),
        }
    }

    fn add_tool(&mut self, line: u64, tool: String) {
        let last = line + tool.matches('\n').count() as u64;
        if let Some(LoneTools { lines, text }) = &mut self.tools {
            let breaks = line.saturating_sub(*lines.end()) as usize;
            if text.len() + breaks + tool.len() < MAX_FRAME_BYTES / 2 {
                text.extend([",", &"\n".repeat(breaks), &tool]);
                *lines = *lines.start()..=last;
                return;
            }
        }
        self.flush_tools();
        self.tools = Some(LoneTools { lines: line..=last, text: tool });
    }

    pub(super) fn flush_tools(&mut self) {
        if let Some(LoneTools { lines, text }) = self.tools.take() {
            self.emit_tools(*lines.start(), response_with(format!(r#"{{"tools":[{text}]}}"#)));
        }
    }

    fn emit_tools(&mut self, line: u64, response: String) {
        self.flush_tools();
        self.summary.note(Kind::Tools);
        let conversation = self.conversations.of(DOCUMENT, "");
        conversation.restart();
        conversation.emit(line, None, rebuilt(Side::Server, FrameKind::Line, response.into_bytes()));
    }

    /// The metadata would be served at `url`. It may be known to have been `asked` for at another, and to have come
    /// with a `head` on some line.
    pub(super) fn emit_metadata(
        &mut self,
        line: u64,
        text: String,
        [asked, url]: [&str; 2],
        head: Option<(u64, Response)>,
    ) {
        self.flush_tools();
        self.summary.note(Kind::Metadata);
        let conversation = self.conversations.of(DOCUMENT, "");
        conversation.restart();
        let unknown = || HeadersKnown::Only(Vec::new());
        let (head_line, response) =
            head.unwrap_or((line, Response { status: 200, headers_known: unknown(), ..Response::default() }));
        let url = if asked.contains("/.well-known/") { asked } else { url }.to_owned();
        let request = Request { method: "GET".into(), url, headers_known: unknown(), ..Request::default() };
        let number = Some(conversation.begin_exchange(head_line, request));
        conversation.emit(head_line, number, Event::Response(response));
        conversation.emit(line, number, rebuilt(Side::Server, FrameKind::Body, text.into_bytes()));
        conversation.end_exchange(number, true);
    }
}

fn response_with(result: String) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":0,"result":{result}}}"#)
}

/// Only the Python SDK's models have `meta`, and the wire has neither that nor their nulls. `text` holds `tools`.
fn as_sent(text: String, tools: Value) -> String {
    let is_dumped = tools.items().chain([tools]).any(|tool| tool.get("meta").is_some_and(Value::is_null));
    if is_dumped { literal::without_nulls(&text, 0).text } else { text }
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
