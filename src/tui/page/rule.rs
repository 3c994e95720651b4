//! What a rule asks and why, from its page, and how a finding stands.

use super::Writer;
use crate::engine::Finding;
use crate::protocol::Revision;
use crate::report::known;
use crate::report::words::{self, counted};
use crate::rulebook::RuleInfo;
use crate::tui::model::tabs;
use crate::tui::theme::{self, BAD, BOLD, DIM, GOOD, LINK, PLAIN};
use crate::tui::trace::Found;
use crate::tui::wording;

impl Writer<'_> {
    pub fn rule(&mut self, rule: &RuleInfo) {
        rule.name.clone_into(&mut self.page.title);
        self.text(0, rule.summary, BOLD);
        self.text(0, &format!("{}; side: {}", words::levels_by_revision(rule), words::sides(rule)), DIM);
        let tallies = tabs::tallies(rule, self.trace);
        for tally in tallies {
            let (verb, style) = if tally.failed { ("failed", BAD) } else { ("passed", GOOD) };
            self.text(0, &format!("The {} {verb}.", tally.side), style);
        }
        if tallies.is_empty() {
            self.text(0, "This traffic has not exercised the rule.", PLAIN);
        }
        let revisions = rule.must.or(rule.should).or(rule.advice);
        self.explanation(rule, None, revisions.and(self.trace.report.revisions).newest().or(revisions.newest()));
    }

    pub(super) fn meaning(&mut self, finding: &Finding) {
        self.gap();
        let title = format!("{}[{}]", finding.severity, finding.rule.name);
        self.wrapped(
            0,
            0,
            [(&*title, theme::severity(finding.severity)), (": ", PLAIN), (&words::verdict(finding), BOLD)],
        );
        if let Some(found) = self.trace.marks.found.get(finding.index) {
            self.history(found);
            self.known_behaviour(found);
        }
        self.explanation(finding.rule, Some(finding), Some(finding.revision));
    }

    pub fn pedantic<'f>(&mut self, findings: impl Iterator<Item = &'f Found>) {
        self.page.title = "Pedantic".into();
        self.text(0, "These harm no correct client, so they fail no run unless it has --strict.", PLAIN);
        let rules = findings.filter(|found| found.finding.is_pedantic).map(|found| found.finding.rule.name);
        std::collections::BTreeSet::from_iter(rules).into_iter().for_each(|rule| self.text(2, rule, DIM));
    }

    fn history(&mut self, found: &Found) {
        let at = |at| if self.trace.preamble.untimed { String::new() } else { format!(" at {}", wording::time(at)) };
        let seen =
            if self.trace.preamble.untimed { String::new() } else { format!("Last seen{}. ", at(found.last.at)) };
        let (rest, style) = match found.last_passed {
            _ if found.is_withdrawn => {
                ("Another launch makes this harmless, so the report leaves it out.".to_owned(), DIM)
            }
            Some(passed) if found.is_cleared() => {
                (format!("Cleared{}: the same call passed this rule.", at(passed)), GOOD)
            }
            _ if found.is_untraced => ("No single call caused this finding, so it cannot clear.".to_owned(), DIM),
            _ => (format!("It clears when {} has passed this rule.", calls(found.failing_calls)), DIM),
        };
        self.wrapped(0, 0, [(&*seen, DIM), (&rest, style)]);
    }

    /// The signs of an SDK are in the report on its own server.
    fn known_behaviour(&mut self, Found { finding, server, .. }: &Found) {
        let trace = self.trace;
        let report = trace.server(*server).and_then(|server| server.report.as_deref()).unwrap_or(&trace.report);
        let key = |of: &Finding| (of.rule.index, of.side, of.level);
        let whole = report.findings.iter().find(|other| key(other) == key(finding) && other.topic == finding.topic);
        if let Some(note) = known::note(report, whole.unwrap_or(finding)) {
            self.wrapped(0, 2, [("note: ", BOLD), (&*note, PLAIN)]);
        }
    }

    /// A finding's own help and clause may be more to the point than the page's.
    fn explanation(&mut self, rule: &RuleInfo, finding: Option<&Finding>, revision: Option<Revision>) {
        let help = finding.map(|finding| finding.help.as_str());
        self.gap();
        self.markdown(rule.explanation());
        self.heading("Fix");
        self.markdown(help.filter(|help| *help != rule.help()).unwrap_or(rule.fix()));
        let Some(revision) = revision else { return };
        let clause = finding.map_or_else(|| rule.clause(revision, &[]), Finding::clause);
        let Some(link) = rule.link_to(clause, revision) else { return };
        self.heading(if clause.is_some() { "Clause" } else { "Source" });
        clause.into_iter().for_each(|clause| self.markdown(clause.obligation));
        self.text(0, &link, LINK);
    }
}

fn calls(count: u32) -> String {
    if count == 1 { "the same call".to_owned() } else { format!("each of {}", counted(count.into(), "call")) }
}
