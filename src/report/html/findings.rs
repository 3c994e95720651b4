//! Each finding, in the message that it was found in.

use std::fmt::Write;

use super::listing::Listing;
use super::{anchor, prose, text};
use crate::engine::{Finding, Occurrence};
use crate::report::prose::{Block, blocks};
use crate::report::{Report, words};
use crate::state::Evidence;

pub fn render(report: &Report) -> String {
    if report.findings.is_empty() {
        return "<p class=dim>No findings.</p>\n".to_owned();
    }
    words::worst_first(report).into_iter().map(|found| finding(report, found)).collect()
}

fn finding(report: &Report, finding: &Finding) -> String {
    let (severity, rule) = (words::severity(finding.severity), finding.rule);
    let mut html = format!(
        "<article id=f{} class={severity}><h3><span class=\"tag {severity}\">{severity}</span> {}</h3>\n\
         <p class=dim><code>{}</code> {}</p>\n",
        finding.index,
        prose(&finding.message),
        text(rule.name),
        words::verdict_and_count(finding),
    );
    html.extend(finding.occurrences.first().map(|first| figures(report, first)));
    let _ = write!(html, "<p><b>Fix.</b> {}", prose(&finding.help));
    html.extend(words::web_link(finding).map(|link| format!(" <a href=\"{}\">Source</a>", text(&link))));
    html.push_str("</p>\n");
    if !rule.explanation().is_empty() {
        let _ = writeln!(html, "<details><summary>Why it matters</summary>{}</details>", page(rule.explanation()));
    }
    html + &repeats(report, finding) + "</article>\n"
}

/// The fault and what it conflicts with, in the order in which they crossed the wire.
fn figures(report: &Report, occurrence: &Occurrence) -> String {
    let related = occurrence.related.iter().map(|(evidence, label)| (evidence, "related", label.clone()));
    let fault = (&occurrence.evidence, "fault", words::sender(&occurrence.evidence));
    let mut places: Vec<_> = related.chain([fault]).collect();
    places.sort_by_key(|(evidence, ..)| evidence.location.sequence);
    let figure = |(evidence, class, label): (&Evidence, &str, String)| {
        let step = report.timeline.steps.get(&(occurrence.source, evidence.location.sequence));
        let in_message = step.and_then(|step| Listing::of(step, Some(evidence))?.around_mark());
        let excerpt = Some(&evidence.excerpt).filter(|excerpt| !excerpt.text.is_empty());
        let listing = in_message.or_else(|| Listing::of_excerpt(excerpt?).around_mark()).unwrap_or_default();
        let place = place(report, occurrence.source, evidence);
        format!("<figure class={class}><figcaption>{place}: {}</figcaption>{listing}</figure>\n", prose(&label))
    };
    places.into_iter().map(figure).collect()
}

fn repeats(report: &Report, finding: &Finding) -> String {
    let Some((_, later @ [_, ..])) = finding.occurrences.split_first() else { return String::new() };
    let item = |seen: &Occurrence| {
        format!("<li>{}: {}</li>", place(report, seen.source, &seen.evidence), prose(&seen.message))
    };
    let items: String = later.iter().map(item).collect();
    let next = words::counted(later.len() as u64, "later occurrence");
    format!("<details><summary>{next}</summary><ul>{items}</ul></details>\n")
}

/// A link to its row, if the timeline has one.
fn place(report: &Report, source: usize, evidence: &Evidence) -> String {
    let key = (source, evidence.location.sequence);
    let place = match report.sources.len() {
        1 => words::position(evidence.location.position),
        _ => text(&words::place(&report.sources, source, evidence.location.position)),
    };
    if report.timeline.steps.contains_key(&key) { format!("<a href=#{}>{place}</a>", anchor(key)) } else { place }
}

fn page(markdown: &str) -> String {
    let block = |block| match block {
        Block::Text(paragraph) => format!("<p>{}</p>", prose(&paragraph)),
        Block::Verbatim { lines, .. } => {
            format!("<pre>{}</pre>", Vec::from_iter(lines.into_iter().map(text)).join("\n"))
        }
    };
    blocks(markdown).into_iter().map(block).collect()
}
