//! The traffic in order: a row for each step, which opens to show it whole.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::listing::Listing;
use super::{anchor, text};
use crate::engine::Finding;
use crate::protocol::Side;
use crate::report::timeline::{Step, StepKind};
use crate::report::{Report, words};

pub fn render(report: &Report) -> String {
    let (timeline, marks) = (&report.timeline, marks(report));
    let mut html = String::new();
    if (timeline.steps.len() as u64) < timeline.seen {
        let (kept, seen) = (timeline.steps.len(), timeline.seen);
        let _ = writeln!(html, "<p class=dim>{kept} of {seen} steps: the first, and those that findings cite.</p>");
    }
    let steps = Vec::from_iter(&timeline.steps);
    for steps in steps.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
        let spans = steps.iter().filter_map(|(_, step)| step.span);
        let whole = spans.reduce(|(start, end), (from, to)| (start.min(from), end.max(to))).unwrap_or_default();
        let source = steps.first().and_then(|((source, _), _)| report.sources.get(*source));
        html.extend(source.filter(|_| report.sources.len() > 1).map(|name| format!("<h3>{}</h3>\n", text(name))));
        html.push_str("<div class=timeline>\n");
        for (key, step) in steps {
            html.push_str(&row(**key, step, whole, marks.get(key).map_or(&[], Vec::as_slice)));
        }
        html.push_str("</div>\n");
    }
    html
}

/// The findings at each step, worst first.
fn marks(report: &Report) -> BTreeMap<(usize, u64), Vec<&Finding>> {
    let mut marks: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in words::worst_first(report) {
        for seen in &finding.occurrences {
            let here = marks.entry((seen.source, seen.evidence.location.sequence)).or_default();
            if here.last().is_none_or(|last| last.index != finding.index) {
                here.push(finding);
            }
        }
    }
    marks
}

fn row(key: (usize, u64), step: &Step, whole: (Duration, Duration), findings: &[&Finding]) -> String {
    let class = match step.kind {
        StepKind::Message => "message",
        StepKind::Failure => "failure",
        StepKind::Head | StepKind::Stderr => "aside",
    };
    let (from, position) = (step.location.from, words::position(step.location.position));
    let sender = if from == Side::Client { format!("{from} →") } else { format!("← {from}") };
    let tag = |finding: &&Finding| {
        let (severity, name) = (words::severity(finding.severity), text(finding.rule.name));
        format!(" <a class=\"tag {severity}\" href=#f{}>{name}</a>", finding.index)
    };
    let tags: String = findings.iter().map(tag).collect();
    let body = Listing::of(step, None).map(|listing| listing.whole());
    format!(
        "<details id={} class={class}><summary><span class=dim>{position}</span><span class={from}>{sender}</span>\
         <span class=what>{}{tags}</span>{}</summary>{}</details>\n",
        anchor(key),
        text(&step.label),
        step.span.map(|span| timing(span, whole)).unwrap_or_default(),
        body.unwrap_or_else(|| "<p class=dim>There was no room for its text; the capture has it.</p>".to_owned()),
    )
}

/// How long an answer took, and a bar at its place in the `whole` recording.
fn timing((from, to): (Duration, Duration), (start, end): (Duration, Duration)) -> String {
    let share = |span: Duration| 100.0 * span.as_secs_f64() / (end - start).as_secs_f64().max(f64::MIN_POSITIVE);
    let took = if from == to { String::new() } else { format!("{:.1} ms", (to - from).as_secs_f64() * 1000.0) };
    format!(
        "<span class=\"dim took\">{took}</span><span class=track title=\"at {:.3} s\">\
         <span style=\"left:{:.1}%;width:{:.1}%\"></span></span>",
        to.as_secs_f64(),
        share(from - start),
        share(to - from)
    )
}
