//! `--format text`: findings in the manner of rustc. The text is always styled; the stream that it
//! is written to strips what it cannot show.

use annotate_snippets::{self as snippets, Annotation, AnnotationKind, Group, Renderer, Snippet};

use super::probe::CaseName;
use super::{Report, cases, escape, hosts, known, ranking, summary, words};
use crate::capture::record::Position;
use crate::engine::{Finding, Occurrence, Severity};
use crate::state::Evidence;
use crate::syntax::text::{printable, shorten};

/// How many of a finding's other wordings, and other places, are spelled out.
const MENTIONED: usize = 3;

pub fn render(report: &Report) -> String {
    if let Some(checkup) = &report.checkup {
        return super::doctor::text::render(report, checkup);
    }
    let findings = ranking::beside_causes(report);
    // A probe's only finding is in sight, and needs no list.
    let lists_findings = report.probe.is_none() || findings.len() > 1;
    let diagnostics: String = findings.into_iter().map(|found| finding_in(report, found)).collect();
    let outcomes = summary::outcomes(report, false) + &hosts::text(report);
    let gap = if outcomes.is_empty() || diagnostics.is_empty() { "" } else { "\n" };
    [outcomes, gap.to_owned(), diagnostics, summary::closing(report, lists_findings)].concat()
}

/// One finding, shown at its first occurrence, and a blank line.
pub fn finding_in(report: &Report, finding: &Finding) -> String {
    // A known cure is of more use than advice on code that the reader does not own.
    let help = Some(finding.help.as_str()).filter(|_| !known::has_cure(report, finding));
    diagnostic(finding, &report.sources, report.cases_of(finding), known::note(report, finding), help)
}

/// The same, before there is a report.
pub fn finding(finding: &Finding, sources: &[String]) -> String {
    diagnostic(finding, sources, &[], None, Some(&finding.help))
}

fn diagnostic(
    finding: &Finding,
    sources: &[String],
    cases: &[CaseName],
    known: Option<String>,
    help: Option<&str>,
) -> String {
    let mut group = Group::with_title(level(finding.severity).primary_title(&finding.message).id(finding.rule.name));
    if let Some(first) = finding.occurrences.first() {
        let place = words::place(sources, first.source, first.evidence.location.position);
        group = group.element(snippets::Origin::path(place)).elements(excerpts(first));
    }
    let labelled = |label, text: String| snippets::Level::NOTE.with_name(label).message(text);
    let shown_by =
        cases::shown_by(finding, cases).map(|(_, text)| text).reduce(|names, file| format!("{names}; saved as {file}"));
    let group = group
        .elements(finding.servers().map(|names| labelled("server", names)))
        .element(labelled("note", words::verdict(finding)))
        .elements(repeats(finding, sources).filter(|_| cases.is_empty()).map(|text| labelled("note", text)))
        .elements(shown_by.map(|text| labelled("case", text)))
        .elements(known.map(|text| labelled("note", text)))
        .elements(help.map(|help| snippets::Level::HELP.message(help)))
        .elements(finding.link().map(|link| labelled("see", link)));
    // The renderer heads each excerpt with its file, which here has been named once already.
    let is_heading = |line: &str| anstream::adapter::strip_str(line).to_string().trim() == ":::";
    let rendered = Renderer::styled().render(&[group]);
    let lines = rendered.split_inclusive('\n').filter(|line| !is_heading(line));
    escape::text_in_log(&lines.chain(["\n\n"]).collect::<String>())
}

fn level(severity: Severity) -> snippets::Level<'static> {
    match severity {
        Severity::Error => snippets::Level::ERROR,
        Severity::Warning => snippets::Level::WARNING,
        Severity::Advice => snippets::Level::INFO.with_name("advice"),
    }
}

fn excerpts(occurrence: &Occurrence) -> impl Iterator<Item = Snippet<'_, Annotation<'_>>> {
    let places = words::places(occurrence).into_iter().filter(|(place, ..)| !place.excerpt.text.is_empty());
    places.map(|(place, is_fault, label)| excerpt(place, is_fault, &label))
}

fn excerpt<'a>(place: &'a Evidence, is_fault: bool, label: &str) -> Snippet<'a, Annotation<'a>> {
    let kind = if is_fault { AnnotationKind::Primary } else { AnnotationKind::Context };
    let (Position::Line(number) | Position::Entry(number)) = place.location.position;
    let mark = kind.span(place.excerpt.marked.clone()).label(printable(label).into_owned());
    Snippet::source(&place.excerpt.text).line_start(number as usize).annotation(mark)
}

fn repeats(finding: &Finding, sources: &[String]) -> Option<String> {
    let (first, later) = finding.occurrences.split_first().filter(|_| finding.count > 1)?;
    let place = |seen: &Occurrence| match seen.evidence.location.position.to_string() {
        position if seen.source == first.source => position,
        position => format!("{position} of {}", words::source(sources, seen.source)),
    };
    let mut wordings: Vec<&Occurrence> = Vec::new();
    for seen in later.iter().filter(|seen| seen.message != first.message) {
        if wordings.iter().all(|other| other.message != seen.message) {
            wordings.push(seen);
        }
    }
    let mut text = format!("seen {} times", finding.count);
    if wordings.is_empty() {
        let mut places: Vec<String> = later.iter().map(place).filter(|at| *at != place(first)).collect();
        places.dedup();
        places.truncate(MENTIONED);
        return Some(if places.is_empty() { text } else { format!("{text}; next at {}", places.join(", ")) });
    }
    text.push_str(", among them:");
    for seen in wordings.iter().take(MENTIONED) {
        text.push_str(&format!("\n{}: {}", place(seen), shorten(&seen.message, 120)));
    }
    Some(text)
}
