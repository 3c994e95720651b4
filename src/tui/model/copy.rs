//! Copying and saving what is selected.

use super::App;
use crate::capture::record::Event;
use crate::protocol::Side;
use crate::tui::trace::{NOTHING, Row, Trace};
use crate::tui::{export, wording};

/// Terminals refuse a larger clipboard, most of them silently.
const MAX_COPIED_BYTES: usize = 750_000;

impl App<'_> {
    fn current_row<'t>(&self, trace: &'t Trace) -> Option<&'t Row> {
        trace.row(self.shown_row(trace)?.id)
    }

    /// The one under the detail pane's cursor, which opens on the fault, or else the row's own.
    pub(super) fn copy_message(&mut self, trace: &Trace) -> Option<String> {
        self.prepare_detail(trace);
        let pointed = self.detail.page.lines.get(self.detail.cursor).map(|line| line.record);
        let own = self.current_row(trace).map(|row| row.message);
        let on_page = self.detail.page.lines.iter().map(|line| line.record);
        let mut records: Vec<u32> = pointed.into_iter().chain(own).chain(on_page).collect();
        records.dedup();
        let frame = records.into_iter().find_map(|record| trace.frame(record));
        let copied = frame.map(|frame| (wording::message_text(&frame), format!("the {}'s message", frame.from)));
        self.copy(copied, "There is no message here to copy.")
    }

    pub(super) fn copy_curl(&mut self, trace: &Trace) -> Option<String> {
        let command = |row: &Row| {
            let mut events = trace.records_of(row).into_iter().filter_map(|record| Some(trace.load(record)?.event));
            let request =
                events.find_map(|event| if let Event::Request(request) = event { Some(request) } else { None })?;
            let mut frames = trace.records_of(row).into_iter().filter_map(|record| trace.frame(record));
            let body = frames.find(|frame| frame.from == Side::Client);
            export::curl(&request, body.as_ref())
        };
        let row = self.current_row(trace);
        let command = row.and_then(|row| command(row).or_else(|| command(trace.row(row.group)?)));
        let what = "a curl command, with any secrets as pseudonyms".to_owned();
        self.copy(command.zip(Some(what)), "curl needs an HTTP request, and there is none here; y copies the message.")
    }

    fn copy(&mut self, copied: Option<(String, String)>, if_none: &str) -> Option<String> {
        let Some((text, what)) = copied else {
            self.say(if_none);
            return None;
        };
        let size = wording::size(text.len() as u64);
        if text.len() > MAX_COPIED_BYTES {
            self.say(&format!("At {size} it is too large for the clipboard; s saves its conversation."));
            return None;
        }
        self.say(&format!("Copied {what} ({size})."));
        Some(text)
    }

    pub(super) fn save_conversation(&mut self, trace: &Trace) {
        let Some(&Row { launch, session, .. }) = self.current_row(trace).filter(|row| row.session != NOTHING) else {
            return self.say("Select a message in the timeline to save its conversation.");
        };
        self.say("Saving…");
        let (trace, outcomes) = (self.trace.clone(), self.outcomes.0.clone());
        self.savers.push(std::thread::spawn(move || {
            let _ = outcomes.send(match export::save(&trace, launch, session) {
                Ok(path) => format!("Saved this conversation as {}", path.display()),
                Err(error) => format!("Cannot save in the current folder: {error:#}"),
            });
        }));
    }
}

/// Leaving the screen does not cut a file short.
impl Drop for App<'_> {
    fn drop(&mut self) {
        self.savers.drain(..).for_each(|saver| drop(saver.join()));
    }
}
