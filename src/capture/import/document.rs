//! Reads one JSON document as a stream, within a bound.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use anyhow::anyhow;
use serde::de::DeserializeSeed;

use crate::capture::lines::cause_of;

/// A file with a larger HAR entry, or a larger Inspector export, is refused.
pub const MAX_PART_BYTES: usize = 256 * 1024 * 1024;

/// How much more may be read before what was read must have been let go.
pub struct ReadBudget(Cell<usize>);

impl ReadBudget {
    pub fn new() -> ReadBudget {
        ReadBudget(Cell::new(MAX_PART_BYTES))
    }

    pub fn renew(&self) {
        self.0.set(MAX_PART_BYTES);
    }

    /// Reads `text` as `what`, such as "valid HAR".
    pub fn read<T>(
        &self,
        text: impl Read,
        what: &str,
        seed: impl for<'de> DeserializeSeed<'de, Value = T>,
    ) -> anyhow::Result<T> {
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(LimitedReader { text, budget: self }));
        seed.deserialize(&mut json).and_then(|value| json.end().map(|()| value)).map_err(|error| {
            let cause = if error.is_eof() { "the file ends too soon".to_owned() } else { cause_of(&error) };
            anyhow!("line {}, column {} is not {what}: {cause}; export the file again", error.line(), error.column())
        })
    }
}

struct LimitedReader<'a, R> {
    text: R,
    budget: &'a ReadBudget,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, left) = (self.text.read(buffer)?, &self.budget.0);
        let too_large =
            || io::Error::other(format!("more than {} MiB would have to be held at once", MAX_PART_BYTES >> 20));
        left.set(left.get().checked_sub(length).ok_or_else(too_large)?);
        Ok(length)
    }
}
