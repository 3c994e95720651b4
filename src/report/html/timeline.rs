//! The traffic in order: a row for each step, which opens to show it whole.

use std::collections::BTreeMap;
use std::time::Duration;

use super::anchor;
use crate::engine::Finding;
use crate::report::timeline::{Step, StepKind};
use crate::report::{Report, words};

pub struct Row<'a> {
    pub step: &'a Step,
    pub anchor: String,
    pub class: &'static str,
    pub position: String,
    pub findings: Vec<&'a Finding>,
    pub bar: Option<Bar>,
}

/// How long an answer took. `left` and `width` are percentages of the whole recording.
pub struct Bar {
    pub took_ms: f64,
    pub at_seconds: f64,
    pub left: f64,
    pub width: f64,
}

/// Returns the name and the rows of each source that has any.
pub fn by_source(report: &Report) -> Vec<(&str, Vec<Row<'_>>)> {
    let (mut findings, mut sources) = (findings_by_step(report), Vec::new());
    for (source, name) in report.sources.iter().enumerate() {
        let steps = report.timeline.steps.range((source, 0)..(source + 1, 0));
        let spans = steps.clone().filter_map(|(_, step)| step.span);
        let whole = spans.reduce(|(start, end), (from, to)| (start.min(from), end.max(to))).unwrap_or_default();
        let rows = Vec::from_iter(steps.map(|(key, step)| Row {
            step,
            anchor: anchor(*key),
            class: match step.kind {
                StepKind::Message => "message",
                StepKind::Failure => "failure",
                StepKind::Head | StepKind::Stderr => "aside",
            },
            position: words::position(step.location.position),
            findings: findings.remove(key).unwrap_or_default(),
            bar: step.span.map(|span| bar(span, whole)),
        }));
        sources.extend((!rows.is_empty()).then_some((name.as_str(), rows)));
    }
    sources
}

/// The findings at each step, worst first.
fn findings_by_step(report: &Report) -> BTreeMap<(usize, u64), Vec<&Finding>> {
    let mut by_step: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in words::worst_first(report) {
        for seen in &finding.occurrences {
            let here = by_step.entry((seen.source, seen.evidence.location.sequence)).or_default();
            if here.last().is_none_or(|last| last.index != finding.index) {
                here.push(finding);
            }
        }
    }
    by_step
}

fn bar((from, to): (Duration, Duration), (start, end): (Duration, Duration)) -> Bar {
    let share = |span: Duration| 100.0 * span.as_secs_f64() / (end - start).as_secs_f64().max(f64::MIN_POSITIVE);
    let (took_ms, at_seconds) = ((to - from).as_secs_f64() * 1000.0, to.as_secs_f64());
    Bar { took_ms, at_seconds, left: share(from - start), width: share(to - from) }
}
