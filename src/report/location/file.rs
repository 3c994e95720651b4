//! Finds the records that findings cite in their file, and counts lines and columns.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;

use super::fault::{self, Record};
use super::{Point, Region};
use crate::capture::input;
use crate::capture::lines::Lines;
use crate::capture::record::Position;
use crate::state::Evidence;
use crate::syntax::json::Document;

/// A HAR file is held in memory whole for this, so a larger one gets no lines.
const MAX_DOCUMENT_BYTES: u64 = 128 * 1024 * 1024;

/// For each line or entry, the places in it, with their indexes in the answer.
type Wanted<'a> = BTreeMap<u64, Vec<(usize, &'a Evidence)>>;

/// Returns the region of each place, if the file still holds its record.
pub fn regions(path: &Path, places: &[&Evidence]) -> Vec<Option<Region>> {
    let (mut lines, mut entries) = (Wanted::new(), Wanted::new());
    for (index, place) in places.iter().copied().enumerate() {
        match place.location.position {
            Position::Line(line) => lines.entry(line).or_default().push((index, place)),
            Position::Entry(entry) => entries.entry(entry).or_default().push((index, place)),
        }
    }
    let mut regions = vec![None; places.len()];
    let Ok(text) = File::open(path).map(BufReader::new).and_then(input::decoded) else { return regions };
    let found = if entries.is_empty() { in_lines(text, lines) } else { in_entries(text, entries).unwrap_or_default() };
    found.into_iter().for_each(|(index, region)| regions[index] = Some(region));
    regions
}

fn in_lines(text: impl Read, mut wanted: Wanted) -> Vec<(usize, Region)> {
    let (mut lines, mut found) = (Lines::new(BufReader::new(text)), Vec::new());
    while !wanted.is_empty()
        && let Ok(Some(line)) = lines.next()
    {
        let Some(places) = wanted.remove(&line.number) else { continue };
        let text = String::from_utf8_lossy(line.bytes);
        let body = text.trim_start();
        let body = body.strip_prefix("-->").or_else(|| body.strip_prefix("<--")).unwrap_or(body).trim_start();
        let (start, document) = (text.len() - body.len(), Document::parse(body.to_owned()).ok());
        let record = document.as_ref().map(|document| Record::new(document.root()));
        let span = |place: &Evidence| {
            let span = match &record {
                Some(record) => record.find(place),
                None => fault::by_excerpt(body, place).unwrap_or(0..body.len()),
            };
            start + span.start..start + span.end
        };
        found.extend(count(
            &text,
            line.number,
            places.into_iter().map(|(index, place)| (index, span(place))).collect(),
        ));
    }
    found
}

/// The entries of a HAR file, or the items of the Inspector's export.
fn in_entries(text: impl Read, mut wanted: Wanted) -> Option<Vec<(usize, Region)>> {
    let mut bytes = Vec::new();
    text.take(MAX_DOCUMENT_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    let document = Document::parse(text).ok()?;
    let (root, mut spans) = (document.root(), Vec::new());
    for (entry, number) in root.path(&["log", "entries"]).unwrap_or(root).items().zip(0..) {
        let Some(places) = wanted.remove(&number) else { continue };
        let record = Record::new(entry);
        spans.extend(places.into_iter().map(|(index, place)| (index, record.find(place))));
    }
    Some(count(document.text(), 1, spans))
}

/// Turns byte ranges into regions in one pass, since a whole file may be one line.
fn count(text: &str, first_line: u64, spans: Vec<(usize, Range<usize>)>) -> Vec<(usize, Region)> {
    let (mut point, mut counted) = (Point { line: first_line, column: 1 }, 0);
    let mut points = BTreeMap::from_iter(spans.iter().flat_map(|(_, span)| [(span.start, point), (span.end, point)]));
    for (offset, found) in &mut points {
        let offset = text.floor_char_boundary(*offset);
        for c in text[counted..offset].chars() {
            point = match c {
                '\n' => Point { line: point.line + 1, column: 1 },
                _ => Point { column: point.column + c.len_utf16() as u64, ..point },
            };
        }
        (*found, counted) = (point, offset);
    }
    spans
        .into_iter()
        .map(|(index, span)| (index, Region { start: points[&span.start], end: points[&span.end] }))
        .collect()
}
