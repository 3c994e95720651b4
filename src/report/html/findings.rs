//! What the page shows of each place that a finding cites.

use super::anchor;
use super::listing::{Listing, Snippet};
use crate::engine::Occurrence;
use crate::report::{Report, words};
use crate::state::Evidence;

/// Returns the text around the evidence, from its whole message if the timeline has that.
pub fn snippet(report: &Report, occurrence: &Occurrence, evidence: &Evidence) -> Option<Snippet> {
    let step = report.timeline.steps.get(&(occurrence.source, evidence.location.sequence));
    let in_message = step.and_then(|step| Listing::of(step, Some(evidence))?.around_mark());
    let excerpt = Some(&evidence.excerpt).filter(|excerpt| !excerpt.text.is_empty());
    in_message.or_else(|| Listing::of_excerpt(excerpt?).around_mark())
}

/// Returns where the evidence is, and the id of its row if the timeline has one.
pub fn place(report: &Report, occurrence: &Occurrence, evidence: &Evidence) -> (String, Option<String>) {
    let key = (occurrence.source, evidence.location.sequence);
    let place = match report.sources.len() {
        1 => evidence.location.position.to_string(),
        _ => words::place(&report.sources, occurrence.source, evidence.location.position),
    };
    (place, report.timeline.steps.contains_key(&key).then(|| anchor(key)))
}
