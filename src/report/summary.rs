//! The summary of a text report: whether each server worked, and how each side did.

use std::collections::BTreeSet;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::score::{self, SideScore};
use super::{Report, checklist, escape, exam, hosts, outcomes, words};
use crate::engine::{Finding, OutcomeStatus, Severity};
use crate::protocol::Side;
use crate::syntax::text::{printable, shorten};

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();

pub fn style(severity: Severity) -> Style {
    match severity {
        Severity::Error => AnsiColor::BrightRed.on_default().bold(),
        Severity::Warning => AnsiColor::Yellow.on_default().bold(),
        Severity::Advice => AnsiColor::BrightBlue.on_default().bold(),
    }
}

/// For a run whose findings have been shown already, or are elsewhere.
pub fn render(report: &Report) -> String {
    if let Some(checkup) = &report.checkup {
        return super::doctor::text::render(report, checkup);
    }
    outcomes(report, true) + &verdicts(report)
}

/// Two lines for each server. No line begins with wire text, which a CI runner might obey.
pub fn outcomes(report: &Report, with_cures: bool) -> String {
    let mut text = String::new();
    for outcome in outcomes::worst_first(report) {
        let paint = match outcome.status() {
            OutcomeStatus::Worked => GOOD,
            OutcomeStatus::Failed => style(Severity::Error),
            OutcomeStatus::Unknown => style(Severity::Warning),
        };
        let (title, status) = (outcomes::title(report, outcome), outcomes::status(outcome));
        let reason = outcomes::reason(outcome).map(|reason| format!(": {reason}")).unwrap_or_default();
        let _ = writeln!(text, "{BOLD}Server {title}{BOLD:#} {paint}{status}{paint:#}{reason}");
        let _ = writeln!(text, "  {}", outcomes::steps(outcome));
        if let Some(problem) = outcome.problem().filter(|_| with_cures) {
            let _ = writeln!(text, "  {BOLD}help{BOLD:#}: {}", problem.cure);
        }
    }
    let paint = style(Severity::Warning);
    text.extend(report.missed().iter().map(|why| format!("{paint}Incomplete{paint:#}: {}\n", printable(why))));
    escape::text_in_log(&text)
}

/// What follows the outcomes: each side with its score, the pedantic findings and the notes.
pub fn verdicts(report: &Report) -> String {
    closing(report, true)
}

/// [`verdicts`], with or without a line for each finding.
pub fn closing(report: &Report, lists_findings: bool) -> String {
    let (pedantic, findings): (Vec<_>, Vec<_>) =
        words::worst_first(report).into_iter().partition(|finding| finding.is_pedantic);
    let mut text = String::new();
    if !report.scorecards.is_empty() {
        text = exam::text::render(report);
    } else if report.has_verdict() {
        // A probe's note on its cases says what was checked.
        if report.probe.is_none() {
            text = format!("{BOLD}Checked{BOLD:#} {}\n", words::traffic(report));
        }
        for scored in score::by_side(report) {
            let own = Vec::from_iter(findings.iter().copied().filter(|finding| finding.side == scored.side));
            text += &heading(report, scored.side, &own);
            text.extend(own.iter().filter(|_| lists_findings).map(|finding| line(finding, report.probe.is_none())));
            text += &score_line(&scored);
        }
    }
    text += &checklist::text(report);
    text += &hosts::others_line(report);
    let pedantic = pedantic.iter().filter(|finding| !hosts::is_folded(finding));
    let rules = Vec::from_iter(BTreeSet::from_iter(pedantic.map(|finding| finding.rule.name)));
    if !rules.is_empty() {
        let _ = writeln!(text, "{BOLD}pedantic{BOLD:#}: {}; --strict shows them", rules.join(", "));
    }
    for note in &words::notes(report) {
        let _ = writeln!(text, "{BOLD}note{BOLD:#}: {}", printable(note));
    }
    if let Some(worst) = findings.first().filter(|_| lists_findings) {
        let _ = writeln!(text, "To learn more about a rule, run `mcplint explain {}`.", worst.rule.name);
    }
    escape::text_in_log(&text)
}

fn heading(report: &Report, side: Side, findings: &[&Finding]) -> String {
    let painted = |(severity, tally): (Severity, String)| format!("{0}{tally}{0:#}", style(severity));
    let outcome = match words::tallies(findings.iter().copied()) {
        tallies if tallies.is_empty() => format!("{GOOD}no findings{GOOD:#}"),
        tallies => tallies.into_iter().map(painted).collect::<Vec<_>>().join(", "),
    };
    let name = Some(words::implementations(report, side)).filter(|name| !name.is_empty());
    let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
    format!("{BOLD}{side}{BOLD:#}{name}: {outcome}\n")
}

fn score_line(scored: &SideScore) -> String {
    let grade = scored.score.grade_and_score().or(scored.score.is_withheld.then(|| "no grade".to_owned()));
    grade.map(|grade| format!("  score   {BOLD}{grade}{BOLD:#}; {}\n", scored.remarks().join("; "))).unwrap_or_default()
}

/// How often a probe meets a fault depends on its own cases, so only other traffic `is_counted`.
fn line(finding: &Finding, is_counted: bool) -> String {
    let (paint, severity) = (style(finding.severity), finding.severity);
    let topic = if finding.topic.is_empty() { String::new() } else { format!(" ({})", shorten(&finding.topic, 50)) };
    let times = if is_counted && finding.count > 1 { format!(" ×{}", finding.count) } else { String::new() };
    format!("  {paint}{severity:<7}{paint:#} {}{topic}{times}\n", finding.rule.name)
}
