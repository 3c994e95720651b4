//! The OAuth flow as a sequence of steps, with those at fault marked.

use super::Writer;
use crate::engine::Severity;
use crate::tui::theme::{self, BOLD, DIM, GOOD, PLAIN};
use crate::tui::trace::Kind;

impl Writer<'_> {
    pub fn login(&mut self) {
        let trace = self.trace;
        self.page.title = "OAuth login".into();
        for (index, step) in trace.login.steps.iter().enumerate() {
            let (first, fault) = (self.page.lines.len(), trace.login_fault(index));
            let row = trace.row(step.row);
            let subject = row.map(|row| if row.kind == Kind::Call { Some(trace.method(row)) } else { trace.gist(row) });
            let subject = subject.flatten().and_then(|subject| subject.split('?').next()).unwrap_or_default();
            let status = step.status.map_or("   ".into(), |status| status.to_string());
            let status_style = if step.status.is_some_and(|status| status < 400) { GOOD } else { PLAIN };
            let parts = [
                (format!("{:>2} ", index + 1), DIM),
                (format!("{:<18}", step.name), fault.map_or(BOLD, theme::severity)),
                (status, status_style),
                (format!(" {subject}"), DIM),
            ];
            self.wrapped(0, 3, parts);
            self.page.lines[first].mark = fault;
            for (finding, message) in step.findings(trace) {
                let (paint, rule) = (theme::severity(finding.severity), format!(" [{}]", finding.rule.name));
                self.wrapped(3, 2, [("^ ", paint), (message, paint), (&rule, DIM)]);
            }
            if fault == Some(Severity::Error) {
                self.page.focus.get_or_insert(first..self.page.lines.len());
            }
        }
    }
}
