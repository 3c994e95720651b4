//! The closing lines of a text report: what was seen, and how each side did.

use std::cmp::Reverse;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::score::{self, SideScore};
use super::words::{self, counted};
use super::{escape, exam};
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
    if !report.sheets.is_empty() {
        text = exam::text::render(report);
    } else if report.saw_traffic {
        text = format!("{BOLD}Checked{BOLD:#} {}\n", words::traffic(report));
        text.extend(score::by_side(report).iter().map(|scored| of_side(report, scored.side) + &scores(scored)));
    }
    for note in &words::notes(report) {
        let _ = writeln!(text, "{BOLD}note{BOLD:#}: {}", printable(note));
    }
    if let Some(worst) = report.findings.iter().min_by_key(|finding| Reverse(finding.severity)) {
        let _ = writeln!(text, "To learn more about a rule, run `mcplint explain {}`.", worst.rule.name);
    }
    escape::text_in_log(&text)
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
    let head = format!("{BOLD}{side}{BOLD:#}{name}: {outcome}\n");
    findings.into_iter().fold(head, |text, finding| text + &line(finding))
}

fn scores(scored @ SideScore { score, areas, .. }: &SideScore) -> String {
    let Some((mark, strict)) = score.mark().zip(score.strict()) else { return String::new() };
    let mut text = format!("  score   {BOLD}{mark}{BOLD:#}, strict {strict}; {}; {}\n", score.passes(), score.extent());
    let mut perfect = areas.values().filter(|area| area.exercised() > 0).count();
    for (name, area) in scored.weak_areas() {
        let (mark, strict) = (score::shown(area.mark()), score::shown(area.strict()));
        let _ = writeln!(text, "          {mark}, strict {strict} in {name}; {}", area.extent());
        perfect -= 1;
    }
    if perfect > 0 && score.weighted() < Some(100) {
        let _ = writeln!(text, "          A 100 in {}", counted(perfect as u64, "other area"));
    }
    text
}

fn line(finding: &Finding) -> String {
    let (paint, severity) = (style(finding.severity), words::severity(finding.severity));
    let topic = if finding.topic.is_empty() { String::new() } else { format!(" ({})", shorten(&finding.topic, 50)) };
    let times = if finding.count > 1 { format!(" ×{}", finding.count) } else { String::new() };
    format!("  {paint}{severity:<7}{paint:#} {}{topic}{times}\n", finding.rule.name)
}
