//! Finds the place at which a response is broken off.

use crate::capture::record::{Action, MAX_FRAME_BYTES};
use crate::syntax::json::Document;
use crate::syntax::sse::{Event, Piece, Splitter};

pub struct Cut {
    /// To be recorded once it is made.
    pub action: Action,
    splitter: Splitter,
    events_left: u64,
}

impl Cut {
    pub fn after(events: u64, action: Action) -> Cut {
        Cut { action, splitter: Splitter::new(MAX_FRAME_BYTES), events_left: events }
    }

    pub fn is_due(&self) -> bool {
        self.events_left == 0
    }

    /// The whole events that `chunk` completes before the cut. A response is never among them.
    pub fn admit(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut admitted = Vec::new();
        self.splitter.push(chunk, |piece| match piece {
            Piece::Event(raw) if self.events_left > 0 => {
                let text = String::from_utf8_lossy(&raw);
                let event = Event::parse(&text);
                self.events_left -= u64::from(event != Event::default());
                if event.data.is_some_and(holds_response) {
                    self.events_left = 0;
                } else {
                    admitted.extend_from_slice(&raw);
                }
            }
            _ => self.events_left = 0,
        });
        admitted
    }
}

fn holds_response(data: String) -> bool {
    Document::parse(data).is_ok_and(|document| {
        let mut messages = document.root().items().chain([document.root()]);
        messages.any(|message| message.get("result").or(message.get("error")).is_some())
    })
}
