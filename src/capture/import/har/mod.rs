//! HAR 1.2, read one entry at a time.

mod causes;
mod charset;
mod exact;
mod flow;
pub mod model;
mod parts;
mod timeline;
mod triage;

use std::fmt;
use std::io::BufRead;

use anyhow::bail;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Sink;
use super::document::ReadBudget;
use super::skipped::Skipped;
pub use flow::Flow;
pub use parts::Recorder;
pub use timeline::Timeline;

pub fn read(text: impl BufRead, sink: Sink) -> anyhow::Result<Option<String>> {
    let budget = &ReadBudget::new();
    let (timeline, skipped) = (Timeline::new(sink, "har"), Skipped::default());
    let mut file = File { timeline, skipped, recorder: Recorder::Other, entries: None, budget };
    budget.read(text, "valid HAR", Walk(Level::Root, &mut file))?;
    if file.entries.is_none() {
        bail!("it is JSON, but has no `log.entries` as a HAR file does; `mcplint lint --help` lists the formats");
    }
    Ok(file.skipped.note(file.timeline.finish()))
}

struct File<'a> {
    timeline: Timeline<'a>,
    skipped: Skipped,
    recorder: Recorder,
    /// How many were read, once their list has begun.
    entries: Option<u64>,
    budget: &'a ReadBudget,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Root,
    Log,
    Entries,
}

/// Reads one level of the file.
struct Walk<'f, 'a>(Level, &'f mut File<'a>);

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.0 == Level::Entries { json.deserialize_seq(self) } else { json.deserialize_map(self) }
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.0 == Level::Entries { "a list of entries" } else { "an object" })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Walk(level, file) = self;
        while let Some(name) = members.next_key::<String>()? {
            match (level, &*name) {
                (Level::Root, "log") => members.next_value_seed(Walk(Level::Log, file))?,
                (Level::Log, "entries") => members.next_value_seed(Walk(Level::Entries, file))?,
                (Level::Log, "_mcplint") => Flow::of_record_metas(0, 0, members.next_value()?)
                    .into_iter()
                    .for_each(|flow| file.timeline.add(flow)),
                (Level::Log, "creator") => {
                    file.recorder = Recorder::named(&members.next_value::<model::Creator>()?.name)
                }
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Walk(_, file) = self;
        let index = file.entries.get_or_insert(0);
        while let Some(entry) = entries.next_element::<model::Entry>()? {
            file.budget.renew();
            if let Some(flow) = Flow::of_entry(*index, entry, file.recorder, &mut file.skipped) {
                file.timeline.add(flow);
            }
            *index += 1;
        }
        Ok(())
    }
}
