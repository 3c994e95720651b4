//! Decides what becomes of each entry. One that holds MCP is either judged or named in a note.

use super::flow::Flow;
use super::model::{Entry, Request, Text};
use super::parts::{Recorder, bytes_of};
use crate::capture::correlation::Correlation;
use crate::capture::import::skipped::Skipped;
use crate::capture::record::Position;
use crate::protocol::methods::Method;

/// Under any other method, the engine takes an exchange for something other than MCP.
const JUDGED_METHODS: [&str; 5] = ["POST", "GET", "DELETE", "PUT", "PATCH"];

impl Flow {
    /// `None` for an entry that is no HTTP exchange, such as a `data:` URL or a WebSocket.
    pub fn of_entry(index: u64, mut entry: Entry, recorder: Recorder, skipped: &mut Skipped) -> Option<Flow> {
        let mut skip = |what| skipped.add(Position::Entry(index), what);
        entry.request.method = entry.request.method.trim().to_ascii_uppercase();
        entry.request.url = Text(entry.request.url.0.trim_ascii().to_vec());
        let frames = entry.web_socket_messages.iter().flatten().filter_map(|message| message.data.as_ref());
        if frames.into_iter().any(|data| holds_mcp(&data.0)) {
            skip("MCP over a WebSocket, which mcplint does not read");
        }
        let is_stdio = entry.request.url.0.starts_with(b"stdio:");
        if !is_stdio && !JUDGED_METHODS.contains(&&*entry.request.method) && sends_mcp(&entry.request) {
            skip("an MCP request whose HTTP method is missing or unusual");
            return Some(Flow::lost(index, &entry));
        }
        if let Some(flow) = Flow::exact(index, &mut entry) {
            return Some(flow);
        }
        if is_stdio {
            skip("a line of an exported stdio capture that was edited");
            return Some(Flow::lost(index, &entry));
        }
        if !is_http(&entry.request) {
            if sends_mcp(&entry.request) {
                skip("an MCP request whose URL is not http or https");
            }
            return None;
        }
        Some(Flow::new(index, entry, recorder))
    }
}

/// Browsers also list `data:` URLs, WebSockets and the files of their extensions.
fn is_http(request: &Request) -> bool {
    let Ok(url) = url::Url::parse(&request.url.lossy()) else { return true };
    // The host of `localhost:3000/mcp` parses as a scheme.
    let lacks_scheme =
        url.cannot_be_a_base() && url.path().split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
    matches!(url.scheme(), "http" | "https") || lacks_scheme
}

fn sends_mcp(request: &Request) -> bool {
    request.post_data.clone().and_then(bytes_of).is_some_and(|body| holds_mcp(&body))
}

fn holds_mcp(text: &[u8]) -> bool {
    let holds = |member: &[u8]| memchr::memmem::find(text, member).is_some();
    let is_mcp = |correlation: &Correlation| {
        correlation.method.as_deref().and_then(Method::named).is_some_and(Method::is_distinctive)
            || correlation.is("initialize") && holds(b"\"protocolVersion\"")
    };
    holds(b"\"jsonrpc\"") && Correlation::all_of(&String::from_utf8_lossy(text)).iter().any(is_mcp)
}
