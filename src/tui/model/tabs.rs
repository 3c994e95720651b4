//! The views, and what each of them lists.

use std::borrow::Cow;

use super::{App, List};
use crate::engine::{Finding, Severity, Tally};
use crate::report::words;
use crate::rulebook::{self, RuleInfo};
use crate::tui::filter::{Field, Filter};
use crate::tui::trace::{Key, NOTHING, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Timeline,
    Findings,
    Negotiated,
    Rules,
    Stderr,
    Captures,
}

impl Tab {
    pub const ALL: [Tab; 6] = [Tab::Timeline, Tab::Findings, Tab::Negotiated, Tab::Rules, Tab::Stderr, Tab::Captures];

    pub fn name(self) -> &'static str {
        match self {
            Tab::Timeline => "Timeline",
            Tab::Findings => "Findings",
            Tab::Negotiated => "Negotiated",
            Tab::Rules => "Rules",
            Tab::Stderr => "Stderr",
            Tab::Captures => "Captures",
        }
    }

    pub fn lists_rows(self) -> bool {
        matches!(self, Tab::Timeline | Tab::Stderr)
    }
}

/// In the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Failed,
    Passed,
    NotExercised,
}

impl Outcome {
    pub fn of(rule: &RuleInfo, trace: &Trace) -> Outcome {
        match tallies(rule, trace) {
            [] => Outcome::NotExercised,
            tallies if tallies.iter().any(|tally| tally.failed) => Outcome::Failed,
            _ => Outcome::Passed,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Outcome::Failed => "failed",
            Outcome::Passed => "passed",
            Outcome::NotExercised => "not exercised",
        }
    }
}

/// One for each side that the rule has judged.
pub fn tallies<'a>(rule: &RuleInfo, trace: &'a Trace) -> &'a [Tally] {
    let coverage = &trace.report.coverage;
    let first = coverage.partition_point(|tally| tally.rule.index < rule.index);
    &coverage[first..coverage.partition_point(|tally| tally.rule.index <= rule.index).max(first)]
}

/// The first items of [`Tab::Negotiated`]; the rest are tools.
pub const CAPABILITIES: Key = Key::FIRST;
pub const LOGIN: Key = Key { group: 0, id: 1 };

pub fn finding_key(finding: &Finding) -> Key {
    Key { group: Severity::Error as u32 - finding.severity as u32, id: finding.index as u32 }
}

impl App<'_> {
    pub fn tabs(&self) -> &'static [Tab] {
        &Tab::ALL[..Tab::ALL.len() - usize::from(self.capture_list.is_none())]
    }

    pub fn list<'a>(&'a self, trace: &'a Trace) -> List<'a> {
        let search = self.search();
        let filter = &search.filter;
        let newest = self.paused.map_or(NOTHING, |paused| paused.newest_row);
        let rows = |keys, folds| List { keys: Cow::Borrowed(keys), folds, newest };
        match self.tab {
            Tab::Timeline | Tab::Stderr if !filter.is_empty() => rows(&search.found, None),
            Tab::Timeline => rows(&trace.timeline, Some((&self.folds, trace))),
            Tab::Stderr => rows(&trace.stderr, None),
            Tab::Findings => {
                let findings = trace.marks.found.iter().map(|found| &found.finding);
                List::of(findings.filter(|finding| admits_finding(filter, finding)).map(finding_key))
            }
            Tab::Negotiated => {
                let tools = (0..).zip(trace.negotiated.tools.keys()).filter(|(_, name)| admits_name(filter, name));
                List::of(
                    filter
                        .is_empty()
                        .then_some(CAPABILITIES)
                        .into_iter()
                        .chain((filter.is_empty() && !trace.login.steps.is_empty()).then_some(LOGIN))
                        .chain(tools.map(|(id, _)| Key { group: 1, id })),
                )
            }
            Tab::Rules => List::of(rulebook::all().filter_map(|rule| {
                let outcome = Outcome::of(rule, trace);
                admits_rule(filter, rule, outcome).then_some(Key { group: outcome as u32, id: rule.index as u32 })
            })),
            Tab::Captures => {
                let captures = self.capture_list.iter().flat_map(|list| &list.captures);
                let admitted = captures.filter(|(_, capture)| admits_name(filter, &capture.title));
                List::of(admitted.map(|(id, capture)| Key { group: u32::from(!capture.is_running), id: *id }))
            }
        }
    }
}

fn admits_name(filter: &Filter, name: &str) -> bool {
    filter.holds(|term| matches!(term.field, Field::Tool | Field::Text).then(|| term.is_in(name)))
}

fn admits_finding(filter: &Filter, finding: &Finding) -> bool {
    let place = finding.occurrences.first().map(|seen| &seen.evidence);
    filter.holds(|term| match term.field {
        Field::Text => Some(term.is_in(finding.rule.name) || term.is_in(&finding.message)),
        Field::Tool => Some(place.and_then(|place| place.target.as_deref()).is_some_and(|name| term.is_in(name))),
        Field::Method => Some(place.and_then(|place| place.method.as_deref()).is_some_and(|name| term.is_in(name))),
        _ => term.describes(finding),
    })
}

fn admits_rule(filter: &Filter, rule: &RuleInfo, outcome: Outcome) -> bool {
    filter.holds(|term| match term.field {
        Field::Side => Some(rule.sides.iter().any(|side| term.begins(side.name()))),
        Field::Level => Some(
            words::levels(rule)
                .any(|(level, _)| term.begins(level.name()) || term.begins(words::severity(level.into()))),
        ),
        Field::Rule => Some(term.names(rule)),
        Field::Status => Some(term.begins(outcome.name())),
        Field::Text => Some([rule.name, rule.area, rule.summary].into_iter().any(|text| term.is_in(text))),
        Field::Tool | Field::Method => None,
    })
}
