//! What the peers declared, the views of the server's tools, and how the tools have fared.

use indexmap::IndexMap;

use super::{Row, Trace, label, record_of};
use crate::protocol::Side;
use crate::protocol::apps::{self, ViewPolicy};
use crate::protocol::names::meta;
use crate::rulebook::hosts::tool_tokens;
use crate::state::{Message, MessageKind};
use crate::syntax::json::{Document, Value};
use crate::tui::wording;

/// A server's further tools and views are not listed.
const MAX_TOOLS: usize = 4096;
const MAX_VIEWS: usize = 256;
/// Larger capabilities and policies are left to the message that holds them.
const LONGEST_DECLARATION: usize = 64 * 1024;

#[derive(Default)]
pub struct Tool {
    /// `None` if the latest listing lacks it.
    pub definition: Option<Definition>,
    pub calls: u64,
    pub errors: u64,
    /// The calls that are over, and the microseconds that they took.
    pub ended: u64,
    pub spent: u64,
    pub slowest: u64,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub record: u32,
    /// Where it starts in the record's JSON.
    pub start: usize,
    pub bytes: usize,
    pub tokens: usize,
    pub is_read_only: bool,
    pub has_view: bool,
}

impl Definition {
    pub fn load(self, trace: &Trace) -> Option<Document> {
        let frame = trace.frame(self.record)?;
        Document::parse(wording::message_text(&frame).get(self.start..self.start + self.bytes)?.to_owned()).ok()
    }
}

/// What has been seen of a `ui://` resource.
#[derive(Default)]
pub struct View {
    /// By its entry in `resources/list`.
    pub listed: Option<ViewPolicy>,
    /// The latest `resources/read`, or its error.
    pub read: Option<Result<ViewContent, String>>,
}

pub struct ViewContent {
    pub mime_type: String,
    pub bytes: usize,
    pub policy: Option<ViewPolicy>,
}

#[derive(Default)]
pub struct Negotiated {
    /// The JSON that the client, and the server, last declared.
    pub capabilities: [Option<String>; 2],
    pub tools: IndexMap<String, Tool>,
    pub views: IndexMap<String, View>,
}

impl Negotiated {
    pub fn listed(&self) -> impl Iterator<Item = Definition> + Clone {
        self.tools.values().filter_map(|tool| tool.definition)
    }

    /// What our own client declares is of no interest, if it `is_ours`.
    pub fn note(&mut self, message: &Message, is_ours: bool) {
        let side = usize::from(message.location.from != Side::Client);
        let declared = match (message.kind, message.method()) {
            (MessageKind::Request, _) if is_ours => None,
            (MessageKind::Request, "initialize") => message.param("capabilities"),
            (MessageKind::Request, _) if side == 0 => message.meta(meta::CLIENT_CAPABILITIES),
            (MessageKind::Result, "initialize" | "server/discover") => {
                message.result().and_then(|r| r.get("capabilities"))
            }
            (MessageKind::Result, "tools/list") => return self.note_listing(message),
            (MessageKind::Result, "resources/list") => return self.note_resources(message),
            (MessageKind::Result | MessageKind::Error, "resources/read") => return self.note_read(message),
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
            if let Some(tool) = listed.get_str("name").and_then(|name| self.tool(&label(name))) {
                let span = listed.span();
                tool.definition = Some(Definition {
                    record: record_of(page.location),
                    start: span.start,
                    bytes: span.len(),
                    tokens: tool_tokens(listed),
                    is_read_only: listed.path(&["annotations", "readOnlyHint"]).and_then(Value::as_bool) == Some(true),
                    has_view: apps::view_uri(listed).is_some(),
                });
            }
        }
    }

    fn note_resources(&mut self, page: &Message) {
        for listed in page.result().and_then(|result| result.get("resources")).into_iter().flat_map(Value::items) {
            if let Some(view) = listed.get_str("uri").and_then(|uri| self.view(uri)) {
                view.listed = policy(listed);
            }
        }
    }

    fn note_read(&mut self, response: &Message) {
        let Some(uri) = response.request.as_ref().and_then(|request| request.param("uri")?.as_str()) else { return };
        let Some(view) = self.view(uri) else { return };
        let content = |item: Value| ViewContent {
            mime_type: label(item.get_str("mimeType").unwrap_or("no MIME type")),
            bytes: apps::document(item).map_or(0, |document| document.len()),
            policy: policy(item),
        };
        let why = || label(response.error().and_then(|error| error.get_str("message")).unwrap_or("it has no contents"));
        view.read =
            Some(response.result().and_then(|result| apps::view_item(result, uri)).map(content).ok_or_else(why));
    }

    fn view(&mut self, uri: &str) -> Option<&mut View> {
        let uri = uri.starts_with(apps::SCHEME).then(|| label(uri))?;
        (self.views.len() < MAX_VIEWS || self.views.contains_key(&uri)).then(|| self.views.entry(uri).or_default())
    }

    /// A call counts from its request on, however it ends.
    pub fn note_call(&mut self, name: &str) {
        self.tool(name).into_iter().for_each(|tool| tool.calls += 1);
    }

    pub fn note_end(&mut self, name: &str, call: &Row) {
        let Some(tool) = self.tool(name) else { return };
        let took = call.ended.saturating_sub(call.began);
        tool.ended += 1;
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

/// `None` if the resource declares none.
fn policy(resource: Value) -> Option<ViewPolicy> {
    let ui = apps::ui(resource).filter(|ui| ui.is_object() && ui.raw().len() <= LONGEST_DECLARATION);
    ui.map(|_| ViewPolicy::of(Some(resource), None))
}
