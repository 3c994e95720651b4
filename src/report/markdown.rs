//! `--format markdown`: a summary for a CI job or a pull request.

use std::fmt::Write;

use unicode_width::UnicodeWidthStr;

use super::escape::{self, markdown, markdown_with_code};
use super::score::{self, Score, SideScore};
use super::{Report, Threshold, cases, checklist, exam, known, outcomes, ranking, words};
use crate::engine::{Finding, Outcome};
use crate::state::Evidence;

/// GitHub refuses a job summary of more than 1 MiB. A line counts the findings that do not fit.
const MAX_FINDINGS_BYTES: usize = 900 * 1024;
const MAX_OUTCOMES: usize = 64;
const COLUMNS: &str = "Score | Strict | MUSTs passed | SHOULDs passed | Rules exercised |\n\
                       | --- | --- | --: | --: | --: | --: |";

pub fn render(report: &Report, threshold: Threshold) -> String {
    if report.scorecards.is_comparison() {
        let (results, heat_map) = (exam::markdown::results(report), exam::markdown::heat_map(report));
        return escape::text_in_log(&format!("## mcplint: {}\n\n{results}{heat_map}", words::headline(report)));
    }
    let mut text = format!("## mcplint: {}\n\n", words::headline(report));
    text.extend(report.checkup.iter().map(|checkup| checkup.markdown()));
    text.extend(
        outcomes::worst_first(report).into_iter().take(MAX_OUTCOMES).map(|outcome| self::outcome(report, outcome)),
    );
    if report.outcomes.len() > MAX_OUTCOMES {
        let _ = writeln!(text, "There is no room here for the other servers; the other formats have them all.\n");
    }
    text.extend(threshold.alerts(report).iter().map(|alert| format!("> **Failed:** {}\n\n", markdown(alert))));
    text += &exam::markdown::results(report);
    text += &checklist::markdown(report);
    let (findings, limit) = (ranking::beside_causes(report), text.len() + MAX_FINDINGS_BYTES);
    for (shown, found) in findings.iter().enumerate() {
        if text.len() > limit {
            let rest = words::counted((findings.len() - shown) as u64, "more finding");
            let _ = writeln!(text, "There is no room here for {rest}; the other formats have them all.\n");
            break;
        }
        text += &finding(report, found);
    }
    let _ =
        write!(text, "## Summary\n\nIn {}: checked {}.\n\n", markdown(&words::sources(report)), words::traffic(report));
    let notes = ranking::pedantic_line(report).into_iter().chain(words::notes(report));
    let notes = String::from_iter(notes.map(|note| format!("- **Note:** {}\n", markdown_with_code(&note))));
    text.extend((!notes.is_empty()).then(|| notes + "\n"));
    text += &if report.scorecards.is_empty() { scores(report) } else { exam::markdown::heat_map(report) };
    escape::text_in_log(&text)
}

fn outcome(report: &Report, outcome: &Outcome) -> String {
    let (title, status) = (markdown(&outcomes::title(report, outcome)), outcomes::status(outcome));
    let reason =
        outcomes::reason(outcome).map(|reason| format!(": {}", markdown_with_code(reason))).unwrap_or_default();
    format!("Server {title} **{status}**{reason} ({})\n\n", markdown(&outcomes::steps(outcome)))
}

fn scores(report: &Report) -> String {
    let (mut sides, mut areas) = (String::new(), String::new());
    for scored @ SideScore { side, score, areas: by_area, .. } in &score::by_side(report) {
        let name = format!("**{side}** {}", markdown(&words::implementations(report, *side)));
        let _ = writeln!(
            sides,
            "| {} | {} | {} |",
            name.trim_end(),
            score::shown(score.grade_and_score()),
            scored.remarks().join("; ")
        );
        areas += &row(&format!("**{side}**"), score);
        let exercised = by_area.iter().filter(|(_, score)| score.exercised() > 0);
        areas.extend(exercised.map(|(area, score)| row(&format!("{side}: {area}"), score)));
    }
    if sides.is_empty() {
        return sides;
    }
    format!(
        "| Side | Score | Based on |\n| --- | --- | --- |\n{sides}\n<details><summary>Scores by area</summary>\n\n\
         | Area | {COLUMNS}\n{areas}\n</details>\n\n"
    )
}

fn row(name: &str, score: &Score) -> String {
    let Score { must, should, applicable, .. } = score;
    let (grade, strict) = (score::shown(score.grade_and_score()), score::shown(score.strict()));
    format!("| {name} | {grade} | {strict} | {must} | {should} | {} of {applicable} |\n", score.exercised())
}

fn finding(report: &Report, finding: &Finding) -> String {
    let (severity, message) = (finding.severity, markdown_with_code(&finding.message));
    let mut text = format!("### {severity}: {}\n\n- **Found:** {message}\n", markdown(finding.rule.name));
    let _ = writeln!(text, "- **Verdict:** {}", words::verdict_and_count(report, finding));
    text.extend(known::note(report, finding).map(|note| format!("- **Note:** {}\n", markdown_with_code(&note))));
    let _ = write!(text, "- **Fix:** {}", markdown_with_code(&finding.help));
    text.extend(words::web_link(finding).map(|link| format!(" ([source](<{link}>))")));
    if let Some(first) = finding.occurrences.first() {
        let place = words::place(&report.sources, first.source, first.evidence.location.position);
        let _ = write!(text, "\n- **Where:** {}", markdown(&format!("{place}, {}", words::sender(&first.evidence))));
        let shown_by = cases::shown_by(finding, report.cases_of(finding));
        text.extend(shown_by.map(|(label, detail)| format!("\n  - {label}: {}", markdown(&detail))));
        text.extend(excerpt(&first.evidence));
    }
    text + "\n\n"
}

/// Wire text never begins a line, where it could close the fence or be a workflow command.
fn excerpt(Evidence { excerpt, .. }: &Evidence) -> Option<String> {
    let width = |range| excerpt.text.get(range).map(UnicodeWidthStr::width);
    let (indent, marks) = (" ".repeat(width(0..excerpt.marked.start)?), "^".repeat(width(excerpt.marked.clone())?));
    (!excerpt.text.is_empty()).then(|| format!("\n\n```text\n| {}\n| {indent}{marks}\n```", excerpt.text))
}
