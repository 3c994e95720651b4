//! What the peers declared, and how the server's tools have fared.

use indexmap::IndexMap;

use super::{Row, record_of};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::state::{Message, MessageKind};
use crate::syntax::json::Value;

const MAX_TOOLS: usize = 4096;
/// Larger capabilities are left to the message that holds them.
const LONGEST_DECLARATION: usize = 64 * 1024;

#[derive(Default)]
pub struct Tool {
    /// `None` if the latest listing lacks it.
    pub definition: Option<Definition>,
    pub calls: u64,
    pub errors: u64,
    /// In microseconds, over all calls.
    pub spent: u64,
    pub slowest: u64,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub record: u32,
    /// Where it starts in the record's JSON.
    pub start: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Negotiated {
    /// The JSON that the client, and the server, last declared.
    pub capabilities: [Option<String>; 2],
    pub tools: IndexMap<String, Tool>,
}

impl Negotiated {
    pub fn note(&mut self, message: &Message) {
        let side = usize::from(message.location.from != Side::Client);
        let declared = match (message.kind, message.method()) {
            (MessageKind::Request, "initialize") => message.param("capabilities"),
            (MessageKind::Request, _) if side == 0 => message.meta(meta::CLIENT_CAPABILITIES),
            (MessageKind::Result, "initialize" | "server/discover") => {
                message.result().and_then(|r| r.get("capabilities"))
            }
            (MessageKind::Result, "tools/list") => return self.note_listing(message),
            _ => None,
        };
        let declared = declared.map(Value::raw).filter(|raw| raw.len() <= LONGEST_DECLARATION);
        if declared.is_some() && declared != self.capabilities[side].as_deref() {
            self.capabilities[side] = declared.map(str::to_owned);
        }
    }

    fn note_listing(&mut self, page: &Message) {
        if page.request.as_ref().and_then(|request| request.param("cursor")).is_none_or(Value::is_null) {
            self.tools.values_mut().for_each(|tool| tool.definition = None);
        }
        for listed in page.result().and_then(|result| result.get("tools")).into_iter().flat_map(Value::items) {
            if let Some(tool) = listed.get_str("name").and_then(|name| self.tool(&super::label(name))) {
                let span = listed.span();
                tool.definition =
                    Some(Definition { record: record_of(page.location), start: span.start, bytes: span.len() });
            }
        }
    }

    pub fn note_call(&mut self, name: &str, call: &Row) {
        let Some(tool) = self.tool(name) else { return };
        let took = call.ended.saturating_sub(call.began);
        tool.calls += 1;
        tool.errors += u64::from(call.status.is_error());
        tool.spent = tool.spent.saturating_add(took);
        tool.slowest = tool.slowest.max(took);
    }

    fn tool(&mut self, name: &str) -> Option<&mut Tool> {
        if !self.tools.contains_key(name) && self.tools.len() < MAX_TOOLS {
            self.tools.insert(name.to_owned(), Tool::default());
        }
        self.tools.get_mut(name)
    }
}
