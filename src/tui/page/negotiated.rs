//! What the peers declared, and one tool's definition with its view.

use super::Writer;
use crate::protocol::Side;
use crate::protocol::apps::{self, Visibility};
use crate::report::words;
use crate::syntax::json::{Document, Value};
use crate::tui::theme::{self, BAD, BOLD, DIM, KEY, PLAIN};
use crate::tui::trace::{NOTHING, Negotiated, View, label};
use crate::tui::wording;

impl Writer<'_> {
    pub fn capabilities(&mut self, server: u32) {
        let trace = self.trace;
        let Some(server) = trace.server(server) else { return };
        let peers = &server.report.as_deref().unwrap_or(&trace.report).peers;
        self.page.title = "Capabilities".into();
        for (side, declared) in [Side::Client, Side::Server].into_iter().zip(&server.negotiated.capabilities) {
            self.gap();
            self.wrapped(0, 2, [(side.name(), theme::side(side)), (" ", PLAIN), (&words::peers(peers, side), PLAIN)]);
            // No record has these numbers, which keep the two sides' folds apart.
            self.record = NOTHING - side as u32;
            match declared.clone().and_then(|text| Document::parse(text).ok()) {
                Some(document) => self.json(document.root(), &[]),
                None => self.text(0, "No declaration of capabilities was recorded.", DIM),
            }
        }
    }

    pub fn tool(&mut self, server: u32, index: usize) {
        let trace = self.trace;
        let Some(negotiated) = trace.server(server).map(|server| &server.negotiated) else { return };
        let Some((name, tool)) = negotiated.tools.get_index(index) else { return };
        self.page.title.clone_from(name);
        let Some(definition) = tool.definition else {
            return self.text(0, "It is not in the latest tools/list result that was seen.", DIM);
        };
        self.page.title = format!("{name}, {}", wording::size(definition.bytes as u64));
        let Some(document) = definition.load(trace) else {
            self.page.lacks_records = true;
            return self.text(0, "Its definition cannot be read from the capture.", DIM);
        };
        self.view(document.root(), negotiated);
        self.record = definition.record;
        self.json(document.root(), &[]);
    }

    /// What MCP Apps adds to a tool.
    fn view(&mut self, tool: Value, negotiated: &Negotiated) {
        let uri = apps::view_uri(tool).map(label);
        if uri.is_none() && apps::ui(tool).is_none() {
            return;
        }
        uri.iter().for_each(|uri| self.field("View", uri, BOLD));
        self.field("Called by", Visibility::of(tool).described(), PLAIN);
        if let Some(uri) = uri {
            self.resource(negotiated.views.get(&uri).unwrap_or(&View::default()));
        }
        self.gap();
    }

    fn resource(&mut self, View { listed, read }: &View) {
        match read {
            Some(Ok(read)) => {
                self.field("Resource", &format!("{}, {}", read.mime_type, wording::size(read.bytes as u64)), PLAIN)
            }
            Some(Err(why)) => self.field("Resource", &format!("reading it failed: {why}"), BAD),
            None => self.field("Resource", "not read in this traffic", DIM),
        }
        let read = read.as_ref().and_then(|read| read.as_ref().ok());
        let Some(policy) = read.and_then(|read| read.policy.as_ref()).or(listed.as_ref()) else {
            let text = if read.is_some() {
                "none, so the view may reach no other origin"
            } else {
                "not known until it is read"
            };
            return self.field("Policy", text, DIM);
        };
        let (mut heading, mut parts) = ("Policy", policy.parts().peekable());
        if parts.peek().is_none() {
            self.field(heading, "empty, so the view may reach no other origin", DIM);
        }
        for (name, entries) in parts {
            let heading = format!("{:<11}", std::mem::take(&mut heading));
            self.wrapped(0, 13, [(&*heading, DIM), (name, KEY), (": ", PLAIN), (&entries.join(" "), PLAIN)]);
        }
        if read.is_none() {
            self.field("", "as listed; the resource's own replaces this", DIM);
        }
    }
}
