//! HAR 1.2, read one entry at a time.

mod causes;
mod flow;
mod model;
mod timeline;

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::bail;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Sink;
use crate::capture::lines::cause_of;
use flow::{Flow, Recorder};
use timeline::Timeline;

const MAX_ENTRY_BYTES: usize = 256 * 1024 * 1024;

pub fn read(text: impl BufRead, sink: Sink) -> anyhow::Result<Option<String>> {
    let room = Cell::new(MAX_ENTRY_BYTES);
    let mut file = File { timeline: Timeline::new(sink), recorder: Recorder::Other, entries: None, room: &room };
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Rationed { text, room: &room }));
    if let Err(error) = Level::Root.of(&mut file).deserialize(&mut json).and_then(|()| json.end()) {
        let cause = if error.is_eof() { "the file ends too soon".to_owned() } else { cause_of(&error) };
        bail!("line {}, column {} is not valid HAR: {cause}; export the file again", error.line(), error.column());
    }
    if file.entries.is_none() {
        bail!("it is JSON, but has no `log.entries` as a HAR file does; `mcplint lint --help` lists the formats");
    }
    Ok(file.timeline.finish())
}

/// Fails once more has been read than `room` allows.
struct Rationed<'a, R> {
    text: R,
    room: &'a Cell<usize>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        let too_large = || io::Error::other(format!("an entry is larger than {} MiB", MAX_ENTRY_BYTES >> 20));
        self.room.set(self.room.get().checked_sub(length).ok_or_else(too_large)?);
        Ok(length)
    }
}

struct File<'a> {
    timeline: Timeline<'a>,
    recorder: Recorder,
    /// How many were read, once their list has begun.
    entries: Option<u64>,
    room: &'a Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Root,
    Log,
    Entries,
}

impl Level {
    fn of<'f, 'a>(self, file: &'f mut File<'a>) -> Walk<'f, 'a> {
        Walk { level: self, file }
    }
}

struct Walk<'f, 'a> {
    level: Level,
    file: &'f mut File<'a>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.level == Level::Entries { json.deserialize_seq(self) } else { json.deserialize_map(self) }
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.level == Level::Entries { "a list of entries" } else { "an object" })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            match (self.level, &*name) {
                (Level::Root, "log") => members.next_value_seed(Level::Log.of(self.file))?,
                (Level::Log, "entries") => members.next_value_seed(Level::Entries.of(self.file))?,
                (Level::Log, "creator") => {
                    self.file.recorder = Recorder::named(&members.next_value::<model::Creator>()?.name)
                }
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let index = self.file.entries.get_or_insert(0);
        while let Some(entry) = entries.next_element::<model::Entry>()? {
            self.file.room.set(MAX_ENTRY_BYTES);
            self.file.timeline.add(Flow::new(*index, entry, self.file.recorder));
            *index += 1;
        }
        Ok(())
    }
}
