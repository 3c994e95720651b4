//! The closing lines of a text report: what was seen, and how each side did.

use std::cmp::Reverse;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::words::{self, counted};
use crate::engine::{Finding, Report, Severity};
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

pub fn render(report: &Report) -> String {
    let mut text = String::new();
    if report.saw_traffic {
        text = traffic(report);
        let has_part = |side| report.coverage.iter().any(|tally| tally.side == side);
        text.extend(Side::ALL.into_iter().filter(|side| has_part(*side)).map(|side| of_side(report, side)));
    }
    for note in super::excused::notes(report).iter().chain(&report.notes) {
        let _ = writeln!(text, "{BOLD}note{BOLD:#}: {}", printable(note));
    }
    if let Some(worst) = report.findings.iter().min_by_key(|finding| Reverse(finding.severity)) {
        let _ = writeln!(text, "To learn more about a rule, run `mcplint explain {}`.", worst.rule.name);
    }
    text
}

fn traffic(report: &Report) -> String {
    let summary = report.summary;
    let mut line = format!(
        "{BOLD}Checked{BOLD:#} {} in {}",
        counted(summary.messages, "message"),
        counted(summary.exchanges, "exchange")
    );
    if report.revisions.newest().is_some() {
        let _ = write!(line, ", MCP {}", words::revisions(report.revisions));
    }
    if summary.unchecked > 0 {
        let _ = write!(line, "; {} went unchecked", counted(summary.unchecked, "message"));
    }
    line + "\n"
}

fn of_side(report: &Report, side: Side) -> String {
    let mut findings: Vec<&Finding> = report.findings.iter().filter(|finding| finding.side == side).collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    let painted = |(severity, tally): (Severity, String)| format!("{0}{tally}{0:#}", style(severity));
    let outcome = match words::tallies(findings.iter().copied()) {
        tallies if tallies.is_empty() => format!("{GOOD}no findings{GOOD:#}"),
        tallies => tallies.into_iter().map(painted).collect::<Vec<_>>().join(", "),
    };
    let name = Some(words::peers(&report.peers, side)).filter(|name| !name.is_empty());
    let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
    let passed = report.coverage.iter().filter(|tally| tally.side == side && !tally.failed).count();
    let head = format!("{BOLD}{side}{BOLD:#}{name}: {outcome}; {} passed\n", counted(passed as u64, "rule"));
    findings.into_iter().fold(head, |text, finding| text + &line(finding))
}

fn line(finding: &Finding) -> String {
    let (paint, severity) = (style(finding.severity), words::severity(finding.severity));
    let topic = if finding.topic.is_empty() { String::new() } else { format!(" ({})", shorten(&finding.topic, 50)) };
    let times = if finding.count > 1 { format!(" ×{}", finding.count) } else { String::new() };
    format!("  {paint}{severity:<7}{paint:#} {}{topic}{times}\n", finding.rule.name)
}
