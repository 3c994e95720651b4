//! A login happens before the revision is agreed, so a verdict that depends on it has to wait.

use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Level, Rule, RuleInfo};
use crate::rules::Findings;
use crate::state::{Evidence, Locate, WireLocation};

/// Past this many, the waiting verdicts are given under the revision that the client offered.
const MAX_WAITING: usize = 256;

pub const SINCE_MARCH_2025: Revisions = Revisions::since(Revision::V2025_03_26);
pub const SINCE_JUNE_2025: Revisions = Revisions::since(Revision::V2025_06_18);
pub const SINCE_NOVEMBER_2025: Revisions = Revisions::since(Revision::V2025_11_25);
pub const MARCH_2025: Revisions = Revisions::only(Revision::V2025_03_26);
pub const JUNE_2025: Revisions = Revisions::only(Revision::V2025_06_18);

/// What one MCP server's traffic shows of the revision whose authorization rules apply.
#[derive(Clone, Copy, Default)]
pub struct Era {
    pub offered: Option<Revision>,
    pub agreed: Option<Revision>,
    /// The server has resource metadata, which 2025-03-26 does not know. `None` if nobody looked.
    pub has_metadata: Option<bool>,
}

impl Era {
    /// Those that it may yet turn out to be.
    fn possible(self, side: Side) -> Revisions {
        let floor = if self.has_metadata == Some(true) { SINCE_JUNE_2025 } else { SINCE_MARCH_2025 };
        match (self.agreed, self.offered) {
            (Some(_), _) => self.likely(side),
            (None, Some(offered)) => floor.and(Revisions::until(offered)).or(offered.into()),
            (None, None) => floor,
        }
    }

    /// Those to judge by if nothing more is seen. A client that finds no resource metadata rightly
    /// logs in as 2025-03-26 says, whatever the messages are in, and that search may precede the capture.
    fn likely(self, side: Side) -> Revisions {
        match (self.agreed, self.offered, self.has_metadata) {
            (Some(agreed), _, None | Some(false)) if side != Side::Server => MARCH_2025.or(agreed.into()),
            (Some(revision), _, _) | (None, Some(revision), Some(true)) => revision.into(),
            _ => self.possible(side),
        }
    }
}

struct Verdict {
    rule: &'static RuleInfo,
    location: WireLocation,
    only_in: Revisions,
    violation: Option<Box<Violation>>,
}

struct Violation {
    evidence: Evidence,
    message: String,
    level: Level,
    is_doubtful: bool,
    related: Option<(Evidence, &'static str)>,
}

impl Verdict {
    fn side(&self) -> Side {
        if let [only] = self.rule.sides { *only } else { self.location.accused }
    }

    fn level(&self, revisions: Revisions) -> Option<Level> {
        self.rule.level(revisions).filter(|_| revisions.within(self.only_in))
    }

    fn is_settled(&self, era: Era) -> bool {
        let possible = era.possible(self.side());
        era.agreed.is_some() || possible.iter().all(|revision| self.level(revision.into()) == self.level(possible))
    }

    fn give(&self, era: Era, out: &mut Findings) {
        let revisions = era.likely(self.side());
        match &self.violation {
            _ if self.level(revisions).is_none() => {}
            None => out.exercised(self.rule, self.location.under(revisions)),
            Some(violation) => {
                let draft = out.report(self.rule, (&violation.evidence).under(revisions), &*violation.message);
                let draft = draft.at_most(violation.level).doubtful_if(violation.is_doubtful);
                violation.related.iter().fold(draft, |draft, (place, label)| draft.related(place, label));
            }
        }
    }
}

#[derive(Default)]
pub struct Verdicts(Vec<Verdict>);

impl Verdicts {
    /// The rule was exercised, and broken if there is a `problem`.
    pub fn judge(&mut self, rule: Rule, place: impl Locate, problem: Option<impl Into<String>>) -> Note<'_> {
        let violation = problem.map(|message| {
            Box::new(Violation {
                evidence: place.evidence(),
                message: message.into(),
                level: Level::Must,
                is_doubtful: false,
                related: None,
            })
        });
        self.0.push(Verdict { rule: rule.into(), location: place.location(), only_in: Revisions::ALL, violation });
        Note(self.0.last_mut())
    }

    pub fn fail_if<M: Into<String>>(
        &mut self,
        broken: bool,
        rule: Rule,
        place: impl Locate,
        message: impl FnOnce() -> M,
    ) -> Note<'_> {
        self.judge(rule, place, broken.then(message))
    }

    pub fn oldest(&self) -> Option<&WireLocation> {
        self.0.first().map(|verdict| &verdict.location)
    }

    /// Takes over `new`, and gives every verdict that no longer depends on what is still to come.
    pub fn settle(&mut self, new: &mut Verdicts, era: Era, out: &mut Findings) {
        let is_full = self.0.len() >= MAX_WAITING;
        let mut stays = |verdict: &Verdict| {
            let is_due = is_full || verdict.is_settled(era);
            if is_due {
                verdict.give(era, out);
            }
            !is_due
        };
        self.0.retain(&mut stays);
        for verdict in new.0.drain(..).filter(stays) {
            let is_same = |waiting: &Verdict| {
                (waiting.rule.index, waiting.side(), waiting.only_in)
                    == (verdict.rule.index, verdict.side(), verdict.only_in)
            };
            if verdict.violation.is_some() || !self.0.iter().any(is_same) {
                self.0.push(verdict);
            }
        }
    }

    pub fn give_all(&mut self, era: Era, out: &mut Findings) {
        self.0.drain(..).for_each(|verdict| verdict.give(era, out));
    }
}

/// Adds to the verdict just made.
pub struct Note<'a>(Option<&'a mut Verdict>);

impl Note<'_> {
    pub fn at_most(self, level: Level) -> Self {
        self.edit(|violation| violation.level = violation.level.min(level))
    }

    /// A warning at most, unless the case is `certain`.
    pub fn doubtful_unless(self, certain: bool) -> Self {
        if certain { self } else { self.at_most(Level::Should) }
    }

    /// For a verdict that rests on the words of an error.
    pub fn by_wording(self) -> Self {
        self.edit(|violation| violation.is_doubtful = true)
    }

    pub fn related(self, place: impl Locate, label: &'static str) -> Self {
        self.edit(|violation| violation.related = Some((place.evidence(), label)))
    }

    /// For a case that holds in fewer revisions than its rule.
    pub fn only_in(mut self, revisions: Revisions) -> Self {
        self.0.iter_mut().for_each(|verdict| verdict.only_in = revisions);
        self
    }

    fn edit(mut self, change: impl FnOnce(&mut Violation)) -> Self {
        self.0.as_mut().and_then(|verdict| verdict.violation.as_deref_mut()).map(change);
        self
    }
}
