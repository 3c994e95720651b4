//! What the pages under `rules/` say about each rule, and the ledger of clauses that they decide.

pub mod directories;
pub mod hosts;
pub mod house;
pub mod known;
pub mod ledger;
pub mod trace;

use serde::Serialize;

use crate::protocol::{Revision, Revisions, Side};
pub use house::all;
use ledger::{Clause, ClauseId};

include!(concat!(env!("OUT_DIR"), "/rules.rs"));

/// How strongly something is asked for, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// mcplint advises it, but the specification does not ask for it.
    Advice,
    Should,
    Must,
}

impl Level {
    pub const ALL: [Level; 3] = [Level::Advice, Level::Should, Level::Must];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What a violation does to the user. With its level, this gives its severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Class {
    /// The connection did not work. It is an error whatever its level.
    Failure,
    /// Part of it did not work, or may not have. It is a warning at least.
    Disruption,
    Crash,
    Security,
    /// Its level says how much it matters.
    Conformance,
    /// No correct client of today's revisions is harmed, so it counts only in a strict run.
    Pedantic,
}

#[derive(Debug)]
pub struct RuleInfo {
    /// Dense and unique, for tables with a slot per rule.
    pub index: usize,
    pub name: &'static str,
    pub area: &'static str,
    pub summary: &'static str,
    /// Who can be at fault.
    pub sides: &'static [Side],
    pub must: Revisions,
    pub should: Revisions,
    pub advice: Revisions,
    /// Where to read more when no clause applies.
    pub source: Option<&'static str>,
    pub class: Class,
    /// The rules whose findings it reads, or `*` for any.
    pub after: &'static [&'static str],
    /// The file that holds its function.
    pub code: Option<&'static str>,
    pub clauses: &'static [ClauseId],
    /// The Markdown after the front matter.
    pub page: &'static str,
}

impl RuleInfo {
    pub fn named(name: &str) -> Option<&'static RuleInfo> {
        all().find(|rule| rule.name.eq_ignore_ascii_case(name))
    }

    pub fn is(&self, rule: Rule) -> bool {
        self.index == rule as usize
    }

    pub fn is_house_rule(&self) -> bool {
        self.index >= RULES.len()
    }

    pub fn is_failure(&self) -> bool {
        self.class == Class::Failure
    }

    /// The level that holds whichever of `possible` applies; `None` if one of them lacks the rule.
    pub fn level(&self, possible: Revisions) -> Option<Level> {
        let at_least_should = self.must.or(self.should);
        [(self.must, Level::Must), (at_least_should, Level::Should), (at_least_should.or(self.advice), Level::Advice)]
            .into_iter()
            .find_map(|(revisions, level)| possible.within(revisions).then_some(level))
    }

    /// The first of `ids` that the rule decides in `revision`, or else its first clause there.
    pub fn clause(&self, revision: Revision, ids: &[&str]) -> Option<&'static Clause> {
        let named = ids.iter().flat_map(|id| self.clauses.iter().filter(move |claimed| claimed.id == *id));
        named.chain(self.clauses).filter_map(|id| id.clause()).find(|clause| clause.revisions.contains(revision))
    }

    /// The link to the first clause that the rule decides in `revision`. A finding has a link of its own.
    pub fn link(&self, revision: Revision) -> Option<String> {
        self.link_to(self.clause(revision, &[]), revision)
    }

    pub fn link_to(&self, clause: Option<&Clause>, revision: Revision) -> Option<String> {
        clause.map(|clause| clause.link(revision)).or(self.source.map(str::to_owned))
    }

    pub fn explanation(&self) -> &'static str {
        self.page.split("\n## ").next().unwrap_or_default().trim()
    }

    pub fn fix(&self) -> &'static str {
        self.section("Fix")
    }

    pub fn examples(&self) -> &'static str {
        self.section("Examples")
    }

    /// The first paragraph of the fix, on one line.
    pub fn help(&self) -> String {
        self.fix().split("\n\n").next().unwrap_or_default().replace('\n', " ")
    }

    fn section(&self, title: &str) -> &'static str {
        let mut sections = self.page.split("\n## ").skip(1);
        sections.find_map(|section| section.strip_prefix(title)).unwrap_or_default().trim()
    }
}

impl From<Rule> for &'static RuleInfo {
    fn from(rule: Rule) -> Self {
        &RULES[rule as usize]
    }
}
