//! How well each side did on the rules that the traffic exercised.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::words::counted;
use crate::engine::{Outcome, Report, Tally};
use crate::protocol::{Revisions, Side};
use crate::rulebook::{self, Class, Level, RuleInfo};

const MUST_WEIGHT: u32 = 70;
const SHOULD_WEIGHT: u32 = 30;
const GRADES: [(u32, char); 5] = [(90, 'A'), (75, 'B'), (60, 'C'), (40, 'D'), (0, 'F')];

/// The rules of one level.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Share {
    pub passed: u32,
    pub exercised: u32,
}

impl Share {
    fn percent(self) -> Option<u32> {
        (100 * self.passed).checked_div(self.exercised)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.exercised == 0 { f.write_str("-") } else { write!(f, "{} of {}", self.passed, self.exercised) }
    }
}

/// What limits a grade, however many rules passed. The least severe comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cap {
    Error,
    Security,
    Crash,
    Failure,
}

impl Cap {
    fn of(tally: &Tally) -> Option<Cap> {
        // A house rule is no part of the specification, so it moves no score.
        (tally.is_error && !tally.rule.is_house_rule()).then_some(match tally.rule.class {
            Class::Failure => Cap::Failure,
            Class::Crash => Cap::Crash,
            Class::Security => Cap::Security,
            Class::Disruption | Class::Conformance | Class::Pedantic => Cap::Error,
        })
    }

    /// The top of a C, or of an F.
    fn most(self) -> u32 {
        let [_, (least_b, _), _, (least_d, _), _] = GRADES;
        if self == Cap::Error { least_b - 1 } else { least_d - 1 }
    }

    fn reason(self) -> &'static str {
        match self {
            Cap::Error => "an error allows at most a C",
            Cap::Security => "a security error gives an F",
            Cap::Crash => "a crash gives an F",
            Cap::Failure => "a failure gives an F",
        }
    }
}

/// Its figures are rounded down, so that 100 means no failure, and are `None` if nothing was exercised.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub must: Share,
    pub should: Share,
    /// The MUST and SHOULD rules that traffic of these revisions could have exercised.
    pub applicable: u32,
    pub cap: Option<Cap>,
    /// The run is incomplete, so there is no figure.
    pub is_withheld: bool,
}

impl Score {
    pub fn exercised(&self) -> u32 {
        self.must.exercised + self.should.exercised
    }

    /// The figure that the grade, the badge and `--min-score` go by.
    pub fn capped(&self) -> Option<u32> {
        match (self.base(), self.cap) {
            (base, None) => base,
            (Some(base), Some(cap)) => Some(base.min(cap.most())),
            // A server that never started has passed no rule.
            (None, Some(cap)) => (cap > Cap::Error && !self.is_withheld).then_some(0),
        }
    }

    /// A level that was not exercised leaves all the weight to the other.
    pub fn base(&self) -> Option<u32> {
        let Score { must, should, .. } = Some(self).filter(|score| !score.is_withheld)?;
        let points = MUST_WEIGHT * must.passed * should.exercised + SHOULD_WEIGHT * should.passed * must.exercised;
        points.checked_div(must.exercised * should.exercised).or(must.percent()).or(should.percent())
    }

    pub fn strict(&self) -> Option<u32> {
        let is_broken = self.must.passed < self.must.exercised || self.cap > Some(Cap::Error);
        if is_broken { Some(0) } else { self.should.percent().or(self.must.percent()) }.filter(|_| !self.is_withheld)
    }

    pub fn grade(&self) -> Option<char> {
        grade(self.capped()?)
    }

    /// Such as "A 97".
    pub fn grade_and_score(&self) -> Option<String> {
        Some(format!("{} {}", self.grade()?, self.capped()?))
    }

    pub fn passes(&self) -> String {
        let of = |share: Share, noun| format!("{} of {}", share.passed, counted(share.exercised.into(), noun));
        format!("{} and {} passed", of(self.must, "MUST"), of(self.should, "SHOULD"))
    }

    pub fn extent(&self) -> String {
        format!("{} of {} exercised", self.exercised(), counted(self.applicable.into(), "rule"))
    }

    fn add(&mut self, tally: Option<&Tally>, is_applicable: bool) {
        let verdict = tally.and_then(verdict);
        self.cap = self.cap.max(tally.and_then(Cap::of));
        self.applicable += u32::from(is_applicable || verdict.is_some());
        if let Some((level, passed)) = verdict {
            let share = if level == Level::Must { &mut self.must } else { &mut self.should };
            share.exercised += 1;
            share.passed += u32::from(passed);
        }
    }
}

pub fn grade(score: u32) -> Option<char> {
    GRADES.into_iter().find_map(|(least, grade)| (score >= least).then_some(grade))
}

pub struct SideScore {
    pub side: Side,
    pub score: Score,
    /// The score of each area, including those that were not exercised.
    pub areas: BTreeMap<&'static str, Score>,
    /// A server was judged without a call of any tool.
    pub lacks_tool_call: bool,
    has_several_servers: bool,
}

impl SideScore {
    /// What a reader has to know beside the figure, a clause each.
    pub fn remarks(&self) -> Vec<String> {
        let Score { cap, is_withheld, .. } = self.score;
        let uncalled =
            if self.has_several_servers { "on some servers no tool was called" } else { "no tool was called" };
        let cap = cap.filter(|_| !is_withheld && self.score.capped() != self.score.base()).map(Cap::reason);
        let remarks = [is_withheld.then_some("the run is incomplete"), cap, self.lacks_tool_call.then_some(uncalled)];
        remarks.into_iter().flatten().map(str::to_owned).chain([self.score.extent()]).collect()
    }
}

/// The sides that any rule judged.
pub fn by_side(report: &Report) -> Vec<SideScore> {
    let judged = |side: &Side| {
        let has_part = |tally: &Tally| tally.side == *side && (report.saw_traffic || tally.failed);
        report.has_verdict() && report.coverage.iter().any(has_part)
    };
    Side::ALL.into_iter().filter(judged).map(|side| of_side(report, side)).collect()
}

pub fn of_side(report: &Report, side: Side) -> SideScore {
    let blank = Score { is_withheld: report.is_inconclusive(), ..Score::default() };
    let is_uncalled = |outcome: &Outcome| outcome.opened.is_some() && !outcome.is_tool_called;
    let lacks_tool_call = side == Side::Server && report.outcomes.iter().any(is_uncalled);
    let mut scored = SideScore {
        side,
        score: blank,
        areas: BTreeMap::new(),
        lacks_tool_call,
        has_several_servers: report.outcomes.len() > 1,
    };
    for rule in rulebook::all() {
        let tally = tally_of(report, rule, side);
        if tally.is_some() || applies(report, rule, side) {
            let is_applicable = rule.must.or(rule.should).overlaps(revisions(report));
            scored.score.add(tally, is_applicable);
            scored.areas.entry(rule.area).or_insert(blank).add(tally, is_applicable);
        }
    }
    // Nobody can use a server whose provider lets nobody in.
    let is_locked_out = |tally: &Tally| tally.side == Side::AuthServer && Cap::of(tally) == Some(Cap::Failure);
    if side == Side::Server && report.coverage.iter().any(is_locked_out) {
        scored.score.cap = Some(Cap::Failure);
    }
    scored
}

/// The level at which a rule counts, and whether it passed. A violation that is only advice is a pass, and a
/// pedantic one does not count.
fn verdict(tally: &Tally) -> Option<(Level, bool)> {
    let failed = tally.failed && tally.level > Level::Advice;
    Some((if failed { tally.level } else { tally.exercised }, !failed))
        .filter(|(level, _)| *level > Level::Advice && !tally.is_pedantic)
}

pub fn tally_of<'a>(report: &'a Report, rule: &RuleInfo, side: Side) -> Option<&'a Tally> {
    let at = report.coverage.binary_search_by_key(&(rule.index, side), |tally| (tally.rule.index, tally.side));
    report.coverage.get(at.ok()?)
}

pub fn applies(report: &Report, rule: &RuleInfo, side: Side) -> bool {
    rule.sides.contains(&side) && rule.must.or(rule.should).or(rule.advice).overlaps(revisions(report))
}

fn revisions(report: &Report) -> Revisions {
    if report.revisions == Revisions::NONE { Revisions::ALL } else { report.revisions }
}

/// A dash for a figure that there is not.
pub fn shown(figure: Option<impl ToString>) -> String {
    figure.map_or_else(|| "-".to_owned(), |figure| figure.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(must: (u32, u32), should: (u32, u32)) -> Option<(u32, char, u32)> {
        let share = |(passed, exercised)| Share { passed, exercised };
        let score = Score { must: share(must), should: share(should), ..Score::default() };
        Some((score.capped()?, score.grade()?, score.strict()?))
    }

    #[test]
    fn musts_weigh_seventy_and_any_failed_one_zeroes_the_strict_score() {
        assert_eq!(figures((4, 4), (2, 3)), Some((90, 'A', 66)));
        assert_eq!(figures((1, 2), (1, 1)), Some((65, 'C', 0)));
        assert_eq!(figures((999, 1000), (1, 1)), Some((99, 'A', 0)));
        assert_eq!(figures((3, 3), (0, 1)), Some((70, 'C', 0)));
    }

    #[test]
    fn a_level_that_was_not_exercised_is_neither_passed_nor_failed() {
        assert_eq!(figures((2, 2), (0, 0)), Some((100, 'A', 100)));
        assert_eq!(figures((0, 0), (1, 2)), Some((50, 'D', 50)));
        assert_eq!(figures((0, 0), (0, 0)), None);
    }

    #[test]
    fn grades_begin_at_their_bounds() {
        let grades = [90, 89, 75, 74, 60, 59, 40, 39].map(|passed| figures((passed, 100), (0, 0)).unwrap().1);
        assert_eq!(String::from_iter(grades), "ABBCCDDF");
    }

    #[test]
    fn a_violation_lowered_to_advice_still_counts_as_a_pass() {
        let tally = |level, exercised| Tally {
            rule: &rulebook::RULES[0],
            side: Side::Server,
            level,
            exercised,
            failed: true,
            is_error: false,
            is_pedantic: false,
        };
        assert_eq!(verdict(&tally(Level::Advice, Level::Should)), Some((Level::Should, true)));
        assert_eq!(verdict(&tally(Level::Should, Level::Must)), Some((Level::Should, false)));
        assert_eq!(verdict(&tally(Level::Advice, Level::Advice)), None);
    }
}
