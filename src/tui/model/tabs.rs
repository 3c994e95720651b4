//! The views, and what each of them lists.

use std::borrow::Cow;

use strum::IntoStaticStr;

use super::{App, List};
use crate::engine::{Severity, Tally};
use crate::report::words;
use crate::rulebook::{self, RuleInfo};
use crate::tui::filter::{Field, Filter};
use crate::tui::trace::{Found, Key, NOTHING, Trace};

/// In the order of their keys, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum Tab {
    Overview,
    Timeline,
    Findings,
    Tools,
    Rules,
    Stderr,
    Captures,
}

impl Tab {
    pub const ALL: [Tab; 7] =
        [Tab::Overview, Tab::Timeline, Tab::Findings, Tab::Tools, Tab::Rules, Tab::Stderr, Tab::Captures];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn lists_rows(self) -> bool {
        matches!(self, Tab::Timeline | Tab::Stderr)
    }
}

/// In the order in which they are listed.
#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Failed,
    Passed,
    #[strum(to_string = "not exercised")]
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
        self.into()
    }
}

/// One for each side that the rule has judged.
pub fn tallies<'a>(rule: &RuleInfo, trace: &'a Trace) -> &'a [Tally] {
    let coverage = &trace.report.coverage;
    let first = coverage.partition_point(|tally| tally.rule.index < rule.index);
    &coverage[first..coverage.partition_point(|tally| tally.rule.index <= rule.index).max(first)]
}

/// An item of [`Tab::Tools`], where the group of a key is its server.
#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    Capabilities,
    Login,
    Tool(usize),
}

const FIRST_TOOL: u32 = 2;

pub fn listed(key: Key) -> Listed {
    match key.id {
        0 => Listed::Capabilities,
        1 => Listed::Login,
        id => Listed::Tool((id - FIRST_TOOL) as usize),
    }
}

/// The line of [`Tab::Findings`] that the pedantic ones are folded under. It follows those that have cleared.
pub const PEDANTIC: Key = Key { group: 4, id: NOTHING - 1 };

fn finding_key(found: &Found) -> Key {
    let group = match &found.finding {
        finding if finding.is_pedantic => PEDANTIC.group + 1,
        _ if found.is_cleared() => PEDANTIC.group - 1,
        finding => Severity::Error as u32 - finding.severity as u32,
    };
    Key { group, id: found.finding.index as u32 }
}

impl App<'_> {
    pub fn tabs(&self) -> &'static [Tab] {
        if self.capture_list.is_some() { &Tab::ALL } else { &Tab::ALL[Tab::Timeline as usize..Tab::Captures as usize] }
    }

    pub fn list<'a>(&'a self, trace: &'a Trace) -> List<'a> {
        let search = self.search();
        let filter = &search.filter;
        let newest = self.paused.map_or(NOTHING, |paused| paused.newest_row);
        let rows = |keys, folds| List { keys: Cow::Borrowed(keys), folds, newest, oldest: self.cleared.rows };
        match self.tab {
            Tab::Timeline | Tab::Stderr if !filter.is_empty() => rows(&search.found, None),
            Tab::Timeline => rows(&trace.timeline, Some((&self.folds, trace))),
            Tab::Stderr => rows(&trace.stderr, None),
            Tab::Overview => {
                let admitted = (0..trace.servers.len() as u32).filter(|id| admits_name(filter, trace.server_name(*id)));
                List::of(admitted.map(|id| Key { group: trace.standing(id).map_or(1, |standing| standing.rank()), id }))
            }
            Tab::Findings => {
                let admitted = self.in_view(trace).filter(|found| admits_finding(filter, found, trace));
                let fold =
                    admitted.clone().any(|found| found.finding.is_pedantic && filter.is_empty()).then_some(PEDANTIC);
                let is_unfolded = fold.is_none() || self.muted.shows_pedantic;
                List::of(
                    admitted.filter(|found| is_unfolded || !found.finding.is_pedantic).map(finding_key).chain(fold),
                )
            }
            Tab::Tools => List::of((0..).zip(&trace.servers).flat_map(|(group, server)| {
                let admits = move |name: &str| {
                    filter.holds(|term| match term.field {
                        Field::Server => Some(term.names_server(group, trace)),
                        Field::Tool | Field::Text => Some(term.is_in(name)),
                        _ => None,
                    })
                };
                let has_login = group == 0 && !trace.login.steps.is_empty();
                let heads = (0..=u32::from(has_login)).filter(move |_| filter.is_empty());
                let tools = (FIRST_TOOL..).zip(server.negotiated.tools.keys()).filter(move |(_, name)| admits(name));
                heads.chain(tools.map(|(id, _)| id)).map(move |id| Key { group, id })
            })),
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
    filter.holds(|term| matches!(term.field, Field::Server | Field::Text).then(|| term.is_in(name)))
}

fn admits_finding(filter: &Filter, found: &Found, trace: &Trace) -> bool {
    let finding = &found.finding;
    let place = finding.occurrences.first().map(|seen| &seen.evidence);
    filter.holds(|term| match term.field {
        Field::Text => Some(term.is_in(finding.rule.name) || term.is_in(&finding.message)),
        Field::Tool => Some(place.and_then(|place| place.target.as_deref()).is_some_and(|name| term.is_in(name))),
        Field::Method => Some(place.and_then(|place| place.method.as_deref()).is_some_and(|name| term.is_in(name))),
        Field::Server => Some(term.names_server(found.server, trace)),
        Field::Status => Some(term.begins(if found.is_cleared() { "cleared" } else { "open" })),
        _ => term.describes(finding),
    })
}

fn admits_rule(filter: &Filter, rule: &RuleInfo, outcome: Outcome) -> bool {
    filter.holds(|term| match term.field {
        Field::Side => Some(rule.sides.iter().any(|side| term.begins(side.name()))),
        Field::Level => Some(
            words::levels(rule)
                .any(|(level, _)| term.begins(level.name()) || term.begins(Severity::from(level).into())),
        ),
        Field::Rule => Some(term.names(rule)),
        Field::Status => Some(term.begins(outcome.name())),
        Field::Text => Some([rule.name, rule.area, rule.summary].into_iter().any(|text| term.is_in(text))),
        Field::Server | Field::Tool | Field::Method => None,
    })
}
