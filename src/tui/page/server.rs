//! One server of the overview: how it stands, why, and its findings.

use super::Writer;
use crate::report::outcomes;
use crate::report::words::counted;
use crate::tui::theme::{self, BAD, DIM, PLAIN};
use crate::tui::trace::{Found, Key, Phase};
use crate::tui::wording;

const SHOWN_FINDINGS: usize = 50;
const DEAREST_TOOLS: usize = 3;

impl Writer<'_> {
    pub fn server<'f>(&mut self, number: u32, findings: impl Iterator<Item = &'f Found>) {
        let trace = self.trace;
        let Some(server) = trace.server(number) else { return };
        server.name().clone_into(&mut self.page.title);
        let standing = trace.standing(number);
        match &standing {
            Some(standing) => {
                if let Some(problem) = standing.outcome.problem() {
                    self.field("Cause", &problem.cause, if standing.is_dead() { BAD } else { PLAIN });
                    self.field("Fix", &problem.cure, PLAIN);
                }
                standing.outcome.address.iter().for_each(|address| self.field("Address", address, PLAIN));
                self.field("Steps", &outcomes::steps(standing.outcome), PLAIN);
            }
            None if trace.phase_of(server.launch) == Phase::Ended => {
                self.text(0, "It ended without any traffic.", PLAIN)
            }
            None => self.text(0, "Nothing has passed between the client and the server yet.", PLAIN),
        }
        if server.launches > 1 {
            self.field("Started", &format!("{}; this is the latest", counted(server.launches, "time")), PLAIN);
        }
        let listed = server.negotiated.tools.iter().filter_map(|(name, tool)| Some((tool.definition?.tokens, name)));
        let mut listed = Vec::from_iter(listed);
        listed.sort_by_key(|(tokens, _)| std::cmp::Reverse(*tokens));
        let dearest =
            listed.iter().take(DEAREST_TOOLS).map(|(tokens, name)| format!("{name} {}", wording::tokens(*tokens)));
        if !listed.is_empty() {
            self.field("Tokens", &Vec::from_iter(dearest).join(", "), PLAIN);
        }
        let mut own = Vec::from_iter(findings.filter(|found| found.server == number));
        own.sort_by_key(|found| (found.is_cleared(), std::cmp::Reverse(found.finding.severity)));
        for (shown, found) in own.into_iter().take(SHOWN_FINDINGS).enumerate() {
            if shown == 0 {
                self.gap();
            }
            let (first, is_open) = (self.page.lines.len(), !found.is_cleared());
            let style = if is_open { theme::severity(found.finding.severity) } else { DIM };
            let message = if is_open { &*found.last.message } else { "cleared" };
            self.wrapped(
                0,
                2,
                [(found.finding.rule.name, style), (": ", DIM), (message, if is_open { PLAIN } else { DIM })],
            );
            self.page.lines[first].mark = is_open.then_some(found.finding.severity);
        }
        if standing.is_none_or(|standing| standing.is_dead()) {
            self.last_stderr(Key::LAST, server.launch);
        }
    }
}
