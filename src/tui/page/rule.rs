//! What a rule asks and why, from its page.

use super::Writer;
use crate::engine::Finding;
use crate::protocol::Revision;
use crate::report::words;
use crate::rulebook::RuleInfo;
use crate::tui::model::tabs;
use crate::tui::theme::{self, BAD, BOLD, DIM, GOOD, LINK, PLAIN};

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
            self.text(0, "Nothing in this traffic has put it to the test.", PLAIN);
        }
        let revisions = rule.must.or(rule.should).or(rule.advice);
        self.explanation(rule, None, revisions.and(self.trace.report.revisions).newest().or(revisions.newest()));
    }

    pub(super) fn meaning(&mut self, finding: &Finding) {
        self.gap();
        let title = format!("{}[{}]", words::severity(finding.severity), finding.rule.name);
        self.wrapped(
            0,
            0,
            [(&*title, theme::severity(finding.severity)), (": ", PLAIN), (&words::verdict(finding), BOLD)],
        );
        self.explanation(finding.rule, Some(finding), Some(finding.revision));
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
