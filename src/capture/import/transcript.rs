//! Stdio transcripts: `--> ` before each line of the client's, `<-- ` before the server's.

use std::io::BufRead;

use anyhow::bail;

use super::{Sink, Stamp, frame};
use crate::capture::lines::Lines;
use crate::capture::record::{Event, FrameKind, Preamble};
use crate::protocol::Side;

pub fn begins_with(line: &[u8]) -> bool {
    line.starts_with(b"#") || sent(line).is_some()
}

pub fn read(mut lines: Lines<impl BufRead>, sink: Sink) -> anyhow::Result<Option<String>> {
    let preamble = Preamble { untimed: true, ..Preamble::new("transcript") };
    sink(Stamp { line: 1, at: 0 }.entry(None, Event::Capture(preamble.into())));
    while let Some(line) = lines.next()? {
        let text = line.bytes.trim_ascii_start();
        match sent(text) {
            Some((from, bytes)) => {
                sink(Stamp { line: line.number, at: 0 }.entry(None, frame(from, FrameKind::Line, bytes.to_vec())))
            }
            None if text.starts_with(b"#") => {}
            None => bail!(
                "line {} does not say who wrote it; begin it with `--> ` for the client, `<-- ` for the server or `#` for a comment, and keep each message on one line, or remove all the arrows",
                line.number
            ),
        }
    }
    Ok(None)
}

fn sent(line: &[u8]) -> Option<(Side, &[u8])> {
    let (from, rest) = match line.split_at_checked(3)? {
        (b"-->", rest) => (Side::Client, rest),
        (b"<--", rest) => (Side::Server, rest),
        _ => return None,
    };
    Some((from, rest.strip_prefix(b" ").unwrap_or(rest)))
}
