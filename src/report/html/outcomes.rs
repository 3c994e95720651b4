//! Each server's outcome, at the top of the page.

use super::{prose, text};
use crate::engine::{Outcome, OutcomeStatus};
use crate::report::{Report, outcomes};

pub fn render(report: &Report) -> String {
    let card = |outcome: &Outcome| {
        let class = match outcome.status() {
            OutcomeStatus::Worked => "A",
            OutcomeStatus::Failed => "error",
            OutcomeStatus::Unknown => "warning",
        };
        let reason = outcomes::reason(outcome).map(|reason| format!(": {}", prose(reason))).unwrap_or_default();
        let cure = outcome.problem().map(|problem| format!("<p>{}</p>", prose(&problem.cure))).unwrap_or_default();
        format!(
            "<article class={class}><h3>Server {} <b class={class}>{}</b>{reason}</h3><p class=dim>{}</p>{cure}</article>\n",
            text(&outcomes::title(report, outcome)),
            outcomes::status(outcome),
            text(&outcomes::steps(outcome)),
        )
    };
    outcomes::worst_first(report).into_iter().map(card).collect()
}
