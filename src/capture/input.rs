//! Reads a file of any supported format as capture records.

use std::io::{BufRead, BufReader, Read};

use anyhow::Context;

use super::record::{Entry, Position};

/// Hands each record to `sink`, and returns notes on what was passed over.
pub fn read(file: impl Read, sink: &mut dyn FnMut(Entry)) -> anyhow::Result<Vec<String>> {
    for (line, text) in (1..).zip(BufReader::new(file).lines()) {
        let record = serde_json::from_str(&text?).with_context(|| format!("line {line}"))?;
        sink(Entry { position: Position::Line(line), offset: None, record });
    }
    Ok(Vec::new())
}
