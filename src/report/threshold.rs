//! What fails a run, for the formats that have to agree with its exit code.

use super::exam::{self, Scorecard, Total};
use super::score::{self, SideScore};
use super::{Report, outcomes};
use crate::engine::{Finding, Severity};
use crate::syntax::text::quote;

pub const NO_TRAFFIC: &str = "no MCP traffic was seen, so nothing was checked";

#[derive(Clone, Copy)]
pub struct Threshold {
    pub fail_on: Option<Severity>,
    pub min_score: Option<u8>,
}

impl Threshold {
    pub fn is_met_by(self, finding: &Finding) -> bool {
        self.fail_on.is_some_and(|least| finding.reaches(least))
    }

    /// Says so if the side scores below the minimum.
    pub fn shortfall(self, scored: &SideScore) -> Option<String> {
        let (side, least, reached) = (scored.side, self.min_score?, scored.score.capped()?);
        (reached < least.into()).then(|| {
            format!("the {side} scores {reached}, below the minimum of {least} ({})", scored.remarks().join("; "))
        })
    }

    pub fn exam_shortfall(self, scorecard: &Scorecard) -> Option<String> {
        let (least, reached) = (self.min_score?, exam::percent(Total::of(scorecard).score()));
        let scored = match scorecard.scenarios.iter().any(|result| result.trial.is_some()) {
            true => format!("{} scores {reached}", quote(&scorecard.label)),
            false => format!("the client scores {reached} in the exam"),
        };
        (reached < least.into()).then(|| format!("{scored}, below the minimum of {least}"))
    }

    /// What fails the run besides its findings, a sentence each.
    pub fn alerts(self, report: &Report) -> Vec<String> {
        if !report.has_verdict() {
            return vec![NO_TRAFFIC.to_owned()];
        }
        if report.is_inconclusive() {
            return Vec::from_iter(outcomes::incomplete(report));
        }
        if let Some(scorecard) = &report.scorecards.own {
            return Vec::from_iter(self.exam_shortfall(scorecard));
        }
        score::by_side(report).iter().filter_map(|side| self.shortfall(side)).collect()
    }
}
