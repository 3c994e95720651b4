//! Numbered lines of bounded length, from a file that may still be growing.

use std::io::{self, BufRead};

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;

use super::record::MAX_FRAME_BYTES;

/// Room for the largest frame with every byte escaped. A file with a longer line is refused.
pub const MAX_LINE_BYTES: usize = 8 * MAX_FRAME_BYTES;

pub struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    number: u64,
    offset: u64,
}

pub struct Line<'a> {
    pub number: u64,
    pub offset: u64,
    /// Without its line ending.
    pub bytes: &'a [u8],
    /// The input ended before a line feed.
    pub unfinished: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Lines<R> {
        Lines { input, buffer: Vec::new(), number: 0, offset: 0 }
    }

    /// The next line that is not blank, even a last one that has no line feed.
    pub fn next(&mut self) -> anyhow::Result<Option<Line<'_>>> {
        loop {
            self.number += 1;
            self.offset += self.buffer.len() as u64;
            self.buffer.clear();
            finish_line(&mut self.input, &mut self.buffer).with_context(|| format!("line {}", self.number))?;
            if self.buffer.len() > MAX_LINE_BYTES {
                bail!("line {} is longer than {} MiB; remove it and try again", self.number, MAX_LINE_BYTES >> 20);
            } else if !self.buffer.trim_ascii().is_empty() {
                break;
            } else if !self.buffer.ends_with(b"\n") {
                return Ok(None);
            }
        }
        let finished = self.buffer.strip_suffix(b"\n");
        let bytes = finished.unwrap_or(&self.buffer);
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        Ok(Some(Line { number: self.number, offset: self.offset, bytes, unfinished: finished.is_none() }))
    }
}

/// Like `read_until`, whose search for the line feed is several times slower. Stops once the line is too long.
pub fn finish_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    while !line.ends_with(b"\n") && line.len() <= MAX_LINE_BYTES {
        let ahead = match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok([]) => break,
            ahead => ahead?,
        };
        let length = memchr::memchr(b'\n', ahead).map_or(ahead.len(), |end| end + 1);
        line.extend_from_slice(&ahead[..length]);
        input.consume(length);
    }
    Ok(())
}

impl<'a> Line<'a> {
    /// Reads the line as `what`, such as "a capture record".
    pub fn json<T: Deserialize<'a>>(&self, what: &str) -> anyhow::Result<T> {
        serde_json::from_slice(self.bytes).map_err(|error| {
            let cause = cause_of(&error);
            anyhow!("line {} is not {what}: {cause}; fix or remove that line", self.number)
        })
    }

    /// Returns true if the writer was stopped in the middle of this line of JSON.
    pub fn is_torn(&self) -> bool {
        self.unfinished && serde_json::from_slice::<serde::de::IgnoredAny>(self.bytes).is_err()
    }

    pub fn torn_note(&self) -> String {
        format!("line {} is cut short, as happens when a recorder is killed, and was left out", self.number)
    }
}

/// Without the position, and without any value quoted from the file, which may be a secret.
pub fn cause_of(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    match (text.find(['"', '`']), text.rfind(", expected ")) {
        (Some(value), Some(expected)) if value < expected => {
            format!("{}{}", text[..value].trim_end(), &text[expected..])
        }
        _ => text.to_owned(),
    }
}
