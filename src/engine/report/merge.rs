//! Makes one report of several captures.

use super::{Finding, Report, Severity};
use crate::engine::{Outcome, Problem};

/// Servers past this many have no outcome, but keep their findings.
const MAX_OUTCOMES: usize = 4096;

impl Report {
    /// Adds the report of another capture, folding the findings that they share.
    pub fn merge(&mut self, other: Report) {
        let first_source = self.sources.len();
        self.sources.extend(other.sources);
        self.source_ids.extend(other.source_ids);
        self.summary.exchanges += other.summary.exchanges;
        self.summary.messages += other.summary.messages;
        self.summary.unchecked = self.summary.unchecked.saturating_add(other.summary.unchecked);
        self.revisions = self.revisions.or(other.revisions);
        self.saw_traffic |= other.saw_traffic;
        self.excused.merge(other.excused);
        other.notes.into_iter().for_each(|note| self.note(note));
        self.accepts_incomplete |= other.accepts_incomplete;
        other.missed.iter().for_each(|why| self.note_missed(0, why));
        other.peers.into_iter().for_each(|peer| self.add_peer(peer));
        self.signs.extend(other.signs);
        self.add_directories(other.directories);
        self.unseen.merge(other.unseen);
        for mut finding in other.findings {
            finding.occurrences.iter_mut().for_each(|occurrence| occurrence.source += first_source);
            self.fold(finding);
        }
        other.coverage.into_iter().for_each(|tally| self.add_tally(tally));
        for mut outcome in other.outcomes {
            outcome.source += first_source;
            outcome.problems.iter_mut().for_each(|problem| problem.source += first_source);
            // A text may hold any number of conversations that name no server.
            let shares_file = |known: &Outcome| self.sources.get(known.source) == self.sources.get(outcome.source);
            let is_alike = |known: &Outcome| known.is_anonymous() && outcome.is_anonymous() && shares_file(known);
            match self.outcomes.iter_mut().find(|known| known.is_same_server(&outcome) || is_alike(known)) {
                Some(known) => known.merge(outcome).iter().for_each(|problem| self.withdraw(problem)),
                None => self.outcomes.extend(Some(outcome).filter(|_| self.outcomes.len() < MAX_OUTCOMES)),
            }
        }
    }

    /// [`Report::merge`] by value, for `reduce`.
    pub fn merged(mut self, later: Report) -> Report {
        self.merge(later);
        self
    }

    /// Takes back the finding of one launch, which another launch has excused.
    fn withdraw(&mut self, problem: &Problem) {
        let Some(rule) = problem.rule else { return };
        let is_its = |finding: &Finding| finding.rule.index == rule.index && finding.side == problem.side;
        let candidates = self.findings.iter().filter(|finding| is_its(finding) && finding.topic == problem.topic);
        let lists_it = |finding: &&Finding| finding.occurrences.iter().any(|seen| seen.source == problem.source);
        let Some(index) = candidates.max_by_key(lists_it).map(|finding| finding.index) else { return };
        let finding = &mut self.findings[index];
        finding.count -= 1;
        finding.occurrences.retain(|seen| seen.source != problem.source);
        if let Some(first) = finding.occurrences.first() {
            finding.message.clone_from(&first.message);
        }
        if finding.count > 0 {
            return;
        }
        self.findings.remove(index);
        self.findings.iter_mut().enumerate().for_each(|(index, finding)| finding.index = index);
        self.folds = self.findings.iter().map(|finding| (finding.fold_key(), finding.index)).collect();
        let worst = self.findings.iter().filter(|finding| is_its(finding)).map(|finding| finding.severity).max();
        for tally in
            self.coverage.iter_mut().filter(|tally| tally.rule.index == rule.index && tally.side == problem.side)
        {
            (tally.failed, tally.is_error) = (worst.is_some(), worst == Some(Severity::Error));
        }
    }
}
