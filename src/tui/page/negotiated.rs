//! What the peers declared, and one tool's definition.

use super::Writer;
use crate::capture::record::Event;
use crate::protocol::Side;
use crate::report::words;
use crate::syntax::json::Document;
use crate::tui::theme::{self, DIM, PLAIN};
use crate::tui::trace::{NOTHING, Tool};
use crate::tui::wording;

impl Writer<'_> {
    pub fn capabilities(&mut self) {
        let trace = self.trace;
        self.page.title = "Capabilities".into();
        for (side, declared) in [Side::Client, Side::Server].into_iter().zip(&trace.negotiated.capabilities) {
            self.gap();
            self.wrapped(
                0,
                2,
                [(side.name(), theme::side(side)), (" ", PLAIN), (&words::peers(&trace.report.peers, side), PLAIN)],
            );
            // No record has these numbers, which keep the two sides' folds apart.
            self.record = NOTHING - side as u32;
            match declared.clone().and_then(|text| Document::parse(text).ok()) {
                Some(document) => self.json(document.root(), &[]),
                None => self.text(0, "It has not been seen to declare any.", DIM),
            }
        }
    }

    pub fn tool(&mut self, index: usize) {
        let Some((name, tool)) = self.trace.negotiated.tools.get_index(index) else { return };
        self.page.title.clone_from(name);
        match self.definition(tool) {
            Some(document) => self.json(document.root(), &[]),
            None if tool.definition.is_some() => self.text(0, "Its definition cannot be read from the capture.", DIM),
            None => self.text(0, "It is not in the latest tools/list result that was seen.", DIM),
        }
    }

    fn definition(&mut self, tool: &Tool) -> Option<Document> {
        let definition = tool.definition?;
        self.record = definition.record;
        let Event::Frame(frame) = self.trace.load(definition.record)?.event else { return None };
        let json = wording::message_text(&frame);
        Document::parse(json.get(definition.start..definition.start + definition.bytes)?.to_owned()).ok()
    }
}
