//! One line of JSON for each message.

use std::io::{self, Write};

use super::{Exporter, message_in};
use crate::capture::record::{Entry, Event, Position};

pub struct Messages;

impl Exporter for Messages {
    fn add(&mut self, Entry { position, record, .. }: Entry, out: &mut dyn Write) -> io::Result<()> {
        let Event::Frame(frame) = record.event else { return Ok(()) };
        let from = frame.from;
        let Some(document) = message_in(frame) else { return Ok(()) };
        let root = document.root();
        for message in std::iter::once(root).chain(root.items()).filter(|value| value.is_object()) {
            match position {
                Position::Line(line) => write!(out, r#"{{"line":{line}"#)?,
                Position::Entry(entry) => write!(out, r#"{{"entry":{entry}"#)?,
            }
            if let Some(exchange) = record.exchange {
                write!(out, r#","exchange":{exchange}"#)?;
            }
            // In JSON a line break can only be white space.
            let raw = message.raw().replace(['\n', '\r'], " ");
            writeln!(out, r#","at":{},"from":"{from}","message":{raw}}}"#, record.at)?;
        }
        Ok(())
    }
}
