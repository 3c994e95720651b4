//! Compares two captures or locks by what their peers are and do, leaving out ids and times.

mod change;
mod definition;
mod listing;
mod lock;
mod portable;
mod profile;
mod prose;
mod render;
mod schema;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::engine::{Finding, Report, Severity};
use crate::protocol::Side;
use crate::state::ListKind;
use crate::syntax::text::quote;
use change::{Change, member_by_member};
use listing::Definitions;
pub use lock::{Lock, TooNew};
pub use portable::Placeholders;
pub use profile::{Profile, Profiler};
pub use render::{concise, json, markdown, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Section {
    Protocol,
    Capabilities,
    Headers,
    Tools,
    Prompts,
    Resources,
    Views,
    Calls,
    Findings,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub section: Section,
    pub subject: String,
    /// `None` where that capture lacks it.
    pub before: Option<String>,
    pub after: Option<String>,
    /// What worked against the first capture's server may fail against the second's.
    pub breaking: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
}

pub struct Comparison {
    pub differences: Vec<Difference>,
    /// What could not be compared.
    pub notes: Vec<String>,
    /// Neither recording lacks traffic that mcplint should have judged.
    pub is_complete: bool,
}

impl Lock {
    /// Returns it as one side of [`compare`].
    pub fn side(&self) -> (Profile, Report) {
        (self.profile(), Report::new(String::new()))
    }
}

pub fn compare(before: (Profile, Report), after: (Profile, Report)) -> Comparison {
    let mut comparison = Comparison { differences: Vec::new(), notes: Vec::new(), is_complete: true };
    let (mut old, mut new) = (before.0, after.0);
    old.add_report(&before.1);
    new.add_report(&after.1);
    for (which, profile, report) in [("first", &mut old, &before.1), ("second", &mut new, &after.1)] {
        let missed = report.missed();
        if !missed.is_empty() {
            comparison.is_complete = false;
            comparison.notes.push(format!("the {which} capture is incomplete, since {}", missed.join(", and ")));
            profile.mark_incomplete();
        }
    }
    comparison.facts(&old, &new);
    comparison.openings(&old, &new);
    let has_lock = old.is_lock() || new.is_lock();
    // A lock leaves out the resources, which are data.
    for kind in ListKind::ALL.into_iter().filter(|kind| !has_lock || *kind != ListKind::Resources) {
        comparison.definitions(kind, &old, &new);
    }
    comparison.views(&old, &new);
    if !has_lock {
        comparison.findings(&before.1, &after.1);
    }
    if old.overflowed || new.overflowed {
        comparison.notes.push("a capture holds more distinct things than are compared".into());
    }
    comparison.differences.sort_by_key(|difference| difference.section);
    comparison
}

/// Each key of either map, with its value in each.
fn paired<'a, K: Ord, V>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().map(|key| (key, old.get(key), new.get(key)))
}

impl Comparison {
    fn add(
        &mut self,
        section: Section,
        subject: String,
        before: Option<String>,
        after: Option<String>,
        breaking: bool,
    ) {
        self.differences.push(Difference { section, subject, before, after, breaking, reason: None });
    }

    fn facts(&mut self, old: &Profile, new: &Profile) {
        let joined = |values: &BTreeSet<String>| Vec::from_iter(values.iter().map(String::as_str)).join(" | ");
        for (fact, before, after) in paired(&old.facts, &new.facts) {
            let is_known = (before.is_some() || old.would_show(fact)) && (after.is_some() || new.would_show(fact));
            if before != after && is_known {
                let is_lost =
                    fact.section == Section::Capabilities && fact.side == Some(Side::Server) && after.is_none();
                self.add(fact.section, fact.subject(), before.map(joined), after.map(joined), is_lost);
            }
        }
    }

    fn openings(&mut self, old: &Profile, new: &Profile) {
        let Some((before, after)) = old.opening.as_ref().zip(new.opening.as_ref()) else { return };
        // Any difference between two locks counts, even a flag that was absent and is now false.
        if old.is_lock() && new.is_lock() && self.differences.iter().all(|it| it.section != Section::Capabilities) {
            let changes = member_by_member("", (Some(&before.capabilities), Some(&after.capabilities)));
            self.changes(Section::Capabilities, "server", changes);
        }
        let instructions = (before.instructions.as_ref(), after.instructions.as_ref());
        self.changes(Section::Capabilities, "server", member_by_member("instructions", instructions));
    }

    fn views(&mut self, old: &Profile, new: &Profile) {
        let (old_views, new_views) = (old.views(), new.views());
        for (uri, before, after) in paired(&old_views, &new_views) {
            match (before, after) {
                (Some(before), Some(after)) => self.changes(Section::Views, uri, definition::changes(before, after)),
                _ if old.is_lock() && new.is_lock() => {
                    self.add(
                        Section::Views,
                        uri.clone(),
                        before.map(Value::to_string),
                        after.map(Value::to_string),
                        false,
                    );
                }
                _ if old.view_uris().contains(uri.as_str()) && new.view_uris().contains(uri.as_str()) => {
                    self.notes.push(format!("only one side shows the view {}, so it was not compared", quote(uri)));
                }
                _ => {}
            }
        }
    }

    fn definitions(&mut self, kind: ListKind, first: &Profile, second: &Profile) {
        let (old, new) = match (first.definitions.get(&kind), second.definitions.get(&kind)) {
            (Some(old), Some(new)) => (old, new),
            (old, new) => {
                let (which, only) = if old.is_some() { ("first", first) } else { ("second", second) };
                if old.or(new).is_some_and(|listing| !(only.is_lock() && listing.entries.is_empty())) {
                    let noun = if only.is_lock() { "side" } else { "capture" };
                    self.notes
                        .push(format!("only the {which} {noun} has {}, so those were not compared", kind.method()));
                }
                return;
            }
        };
        let flaws = [old, new].into_iter().filter_map(|listing: &Definitions| listing.flaw.as_ref());
        self.notes.extend(flaws.map(|flaw| format!("{} {flaw}, so not every entry was compared", kind.method())));
        let section = match kind {
            ListKind::Tools => Section::Tools,
            ListKind::Prompts => Section::Prompts,
            ListKind::Resources | ListKind::Templates => Section::Resources,
        };
        let listed = || Some("listed".to_owned());
        for (name, before, after) in paired(&old.entries, &new.entries) {
            match (before, after) {
                (Some(before), Some(after)) => self.changes(section, name, definition::changes(before, after)),
                (Some(_), None) if new.whole => {
                    self.add(section, name.clone(), listed(), None, kind != ListKind::Resources)
                }
                (None, Some(_)) if old.whole => self.add(section, name.clone(), None, listed(), false),
                _ => {}
            }
        }
        if !(old.whole && new.whole) {
            self.notes.push(format!("not every page of {} was fetched, so entries may be missing", kind.method()));
        }
    }

    fn changes(&mut self, section: Section, name: &str, changes: Vec<Change>) {
        for Change { path, before, after, breaking, reason } in changes {
            let [before, after] = [before, after].map(|value| Some(value?.to_string()));
            let subject = format!("{name} {path}").trim_end().to_owned();
            self.differences.push(Difference { section, subject, before, after, breaking, reason });
        }
    }

    /// A finding that is missing where its rule was not exercised is not known to be mended.
    fn findings(&mut self, old: &Report, new: &Report) {
        let key = |finding: &Finding| (finding.side, finding.rule.name, finding.topic.clone());
        let keyed = |report: &'_ Report| {
            report.findings.iter().map(|finding| (key(finding), finding.clone())).collect::<BTreeMap<_, _>>()
        };
        let (old_findings, new_findings) = (keyed(old), keyed(new));
        for ((side, rule, topic), before, after) in
            paired(&old_findings, &new_findings).filter(|(_, before, after)| before.is_some() != after.is_some())
        {
            let state = |finding: Option<&Finding>, report: &Report| match finding {
                Some(finding) => format!("{}: {}", finding.severity, finding.message),
                None if report.coverage.iter().any(|tally| tally.rule.name == *rule && tally.side == *side) => {
                    "not found".to_owned()
                }
                None => "not exercised".to_owned(),
            };
            let subject = format!("{side} {rule} {topic}").trim_end().to_owned();
            let is_new_error = after.is_some_and(|finding| finding.severity == Severity::Error);
            self.add(Section::Findings, subject, Some(state(before, old)), Some(state(after, new)), is_new_error);
        }
    }
}
