//! `--format concise`: the outcomes, one line for each finding, and one line of summary.

use super::exam::Total;
use super::location::Locations;
use super::probe::CaseStatus;
use super::score::{self, SideScore};
use super::summary::{self, BOLD};
use super::{Report, checklist, escape, known, ranking, words};
use crate::capture::record::Position;
use crate::engine::Finding;
use crate::syntax::text::{printable, shorten};

pub fn render(report: &Report, locations: &Locations) -> String {
    let located = |finding: &Finding| {
        let location = finding.occurrences.first().map(|first| locations.of(report, first.source, &first.evidence));
        let known = known::note(report, finding);
        match location {
            Some(location) => line(finding, &location.name, location.line(), known),
            None => line(finding, &words::sources(report), None, known),
        }
    };
    let findings = String::from_iter(ranking::by_harm(report).into_iter().map(located));
    summary::outcomes(report, true) + &findings + &ending(report)
}

/// For a run whose findings have been shown already, or are elsewhere.
pub fn summary(report: &Report) -> String {
    summary::outcomes(report, true) + &ending(report)
}

/// For a finding that is shown as it occurs.
pub fn finding(finding: &Finding, source: &str) -> String {
    let position = finding.occurrences.first().map(|first| first.evidence.location.position);
    line(finding, &printable(source), if let Some(Position::Line(line)) = position { Some(line) } else { None }, None)
}

fn line(finding: &Finding, file: &str, line: Option<u64>, known: Option<String>) -> String {
    let Finding { severity, rule, side, message, .. } = finding;
    let evidence = finding.occurrences.first().map(|first| &first.evidence);
    let target = evidence.and_then(|evidence| evidence.method.as_ref().zip(evidence.target.as_ref()));
    let target = target.filter(|(_, target)| !message.contains(&format!("`{target}`")));
    let target = target.map(|(method, target)| format!("in {method} {}", shorten(target, 40)));
    let entry = evidence.map(|evidence| evidence.location.position).filter(|at| matches!(at, Position::Entry(_)));
    let servers = finding.servers().map(|names| format!("server {names}"));
    let context = Vec::from_iter(servers.into_iter().chain(entry.map(|at| at.to_string())).chain(target)).join(", ");
    let context = if context.is_empty() { context } else { format!(" ({})", printable(&context)) };
    let known = known.map(|note| format!("; {note}")).unwrap_or_default();
    // A CI runner obeys a line that begins with `::`.
    let folder = if file.trim_start().starts_with("::") { "./" } else { "" };
    let (line, paint) = (line.map(|line| format!(":{line}")).unwrap_or_default(), summary::style(*severity));
    escape::text_in_log(&format!(
        "{BOLD}{folder}{file}{BOLD:#}{line}: {paint}{severity}[{}]{paint:#} {side}: {message}{context}{known}\n",
        rule.name
    ))
}

/// The summary line, after any notes on what limited the judging.
pub fn ending(report: &Report) -> String {
    let notes = checklist::notes(report).chain(report.notes.iter().cloned());
    let notes = notes.map(|note| format!("{BOLD}note{BOLD:#}: {}\n", printable(&note)));
    escape::text_in_log(&(String::from_iter(notes) + &summary_line(report)))
}

fn summary_line(report: &Report) -> String {
    if !report.has_verdict() {
        return "Nothing was checked\n".to_owned();
    }
    let checked = words::counted(report.summary.messages, "message");
    let mut parts = vec![format!("Checked {checked}: {}", words::outcome(ranking::by_harm(report).into_iter()))];
    match &report.scorecards.own {
        Some(scorecard) => parts.push(Total::of(scorecard).sentence()),
        None => parts.extend(score::by_side(report).iter().filter_map(grade)),
    }
    let cases = report.probe.iter().flat_map(|probe| &probe.cases);
    let skipped = cases.filter(|(_, status)| matches!(status, CaseStatus::Skipped(_))).count();
    let accepted = report.excused.baselined.len() + report.excused.excepted.len();
    let counts = [
        (ranking::pedantic(report).len(), "pedantic finding", "hidden (see --strict)"),
        (accepted, "fault", "accepted by the baseline or an exception"),
        (skipped, "case", "skipped"),
    ];
    let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
    parts.extend(counts.map(|(count, noun, fate)| format!("{} {fate}", words::counted(count as u64, noun))));
    parts.join("; ") + "\n"
}

fn grade(scored: &SideScore) -> Option<String> {
    let remark = if scored.lacks_tool_call { " (without a tool call)" } else { "" };
    Some(format!("{} {}{remark}", scored.side, scored.score.grade_and_score()?))
}
