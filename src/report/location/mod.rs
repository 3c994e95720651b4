//! Where a finding is for an editor or for GitHub: a path from the repository's root, a line and a column.
//!
//! The engine knows only a record's line or entry, so the recordings are read once more for the rest.

mod fault;
mod file;
mod repository;

use std::collections::BTreeMap;
use std::path::Path;

use super::Report;
use crate::capture::record::Position;
use crate::engine::Occurrence;
use crate::state::Evidence;
use crate::syntax::text::printable;

/// The name of the source that is read from the standard input.
pub const STDIN: &str = "stdin";

/// Both count from 1. A column counts UTF-16 code units, as SARIF and editors do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub line: u64,
    pub column: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: Point,
    /// The point after its last character.
    pub end: Point,
}

pub struct Location {
    /// As the user named it, which is relative to the working directory.
    pub name: String,
    /// From the repository's root, or absolute for a file outside it. `None` if the source is not a file.
    pub path: Option<String>,
    /// `None` if the file could not be read again.
    pub region: Option<Region>,
    position: Position,
}

impl Location {
    pub fn line(&self) -> Option<u64> {
        let recorded = if let Position::Line(line) = self.position { Some(line.max(1)) } else { None };
        self.region.map(|region| region.start.line).or(recorded)
    }
}

/// The source, the record's sequence number, and the pointer, header and excerpt that tell places in it apart.
type Key = (usize, u64, String, Option<String>, String);

fn key(source: usize, Evidence { location, pointer, header, excerpt, .. }: &Evidence) -> Key {
    (source, location.sequence, pointer.clone(), header.clone(), excerpt.text.clone())
}

/// The default has read no file, and knows only what the report says.
#[derive(Default)]
pub struct Locations {
    paths: BTreeMap<String, String>,
    regions: BTreeMap<Key, Region>,
}

impl Locations {
    pub fn find(report: &Report) -> Locations {
        let mut by_file = BTreeMap::<&str, Vec<(usize, &Evidence)>>::new();
        for Occurrence { source, evidence, related, .. } in report.findings.iter().flat_map(|it| &it.occurrences) {
            let places = std::iter::once(evidence).chain(related.iter().map(|(evidence, _)| evidence));
            by_file.entry(report.file_of(*source)).or_default().extend(places.map(|place| (*source, place)));
        }
        let mut locations = Locations::default();
        // Opening a pipe again would wait for a writer.
        for (name, places) in by_file.into_iter().filter(|(name, _)| *name != STDIN && Path::new(name).is_file()) {
            locations.paths.extend(repository::path_of(Path::new(name)).map(|path| (name.to_owned(), path)));
            let regions = file::regions(Path::new(name), &Vec::from_iter(places.iter().map(|(_, place)| *place)));
            let keys = places.into_iter().map(|(source, place)| key(source, place));
            locations.regions.extend(keys.zip(regions).filter_map(|(key, region)| Some((key, region?))));
        }
        locations
    }

    pub fn of(&self, report: &Report, source: usize, evidence: &Evidence) -> Location {
        let name = report.file_of(source);
        Location {
            name: printable(name).into_owned(),
            path: self.paths.get(name).cloned(),
            region: self.regions.get(&key(source, evidence)).copied(),
            position: evidence.location.position,
        }
    }
}
