//! The traffic in order: a row for each call, which opens to show its steps whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::anchor;
use crate::engine::Finding;
use crate::protocol::Side;
use crate::report::timeline::{Step, StepKind};
use crate::report::words::counted;
use crate::report::{Report, ranking, words};

/// More rows than this are shown only on request, and so are more recordings.
pub const OPEN_ROWS: usize = 30;
pub const OPEN_RECORDINGS: usize = 12;

pub struct Recording<'a> {
    pub name: &'a str,
    pub rows: Vec<Row<'a>>,
}

/// A request with its response and its HTTP exchange, or steps that belong to no call.
pub struct Row<'a> {
    /// The step that names the row.
    pub lead: &'a Step,
    /// Each with its anchor.
    pub steps: Vec<(String, &'a Step)>,
    pub position: String,
    /// The CSS class, and the words for how it ended.
    pub class: &'static str,
    pub ending: String,
    pub findings: Vec<&'a Finding>,
    pub bar: Option<Bar>,
}

/// How long a row took. `left` and `width` are percentages of the whole recording.
pub struct Bar {
    pub took_ms: f64,
    pub at_seconds: f64,
    pub left: f64,
    pub width: f64,
}

/// Returns each source that has any steps.
pub fn recordings(report: &Report) -> Vec<Recording<'_>> {
    let (findings, is_whole) = (findings_by_step(report), report.timeline.is_whole());
    let recordings = report.sources.iter().enumerate().map(|(source, name)| {
        let steps = Vec::from_iter(report.timeline.steps.range((source, 0)..(source + 1, 0)).map(|(_, step)| step));
        let whole = span(&steps).unwrap_or_default();
        let row = |steps: Vec<_>| Row::new(source, &steps, whole, is_whole, &findings);
        Recording { name, rows: by_call(&steps).into_iter().filter_map(row).collect() }
    });
    recordings.filter(|recording| !recording.rows.is_empty()).collect()
}

/// Such as "12 calls, 2 failed".
pub fn tally(recordings: &[Recording]) -> String {
    let rows = recordings.iter().flat_map(|recording| &recording.rows);
    let count = |class| rows.clone().filter(|row| row.class == class).count();
    let (failed, unanswered) = (count("failed"), count("unanswered"));
    let mishaps = [(failed, "failed"), (unanswered, "unanswered")].into_iter().filter(|(count, _)| *count > 0);
    let calls = counted((count("passed") + failed + unanswered) as u64, "call");
    mishaps.fold(calls, |text, (count, what)| format!("{text}, {count} {what}"))
}

/// Sorts the steps into rows, in the order in which the rows begin.
fn by_call<'a>(steps: &[&'a Step]) -> Vec<Vec<&'a Step>> {
    let request = |step: &Step| if let StepKind::Response { request } = step.kind { request } else { None };
    // The head of a POST comes before the client's response that it carries.
    let responses = steps.iter().filter(|step| step.location.from == Side::Client);
    let carried = BTreeMap::from_iter(responses.filter_map(|step| Some((step.location.exchange?, request(step)?))));
    let (mut rows, mut by_step, mut by_exchange) = (Vec::<Vec<&Step>>::new(), BTreeMap::new(), BTreeMap::new());
    for &step in steps {
        let is_servers_call = step.kind == StepKind::Request && step.location.from != Side::Client;
        let exchange = step.location.exchange.filter(|_| !is_servers_call);
        let asked = request(step).or_else(|| carried.get(&exchange?).copied());
        let repeats = |row: &Vec<&Step>| row.first().is_some_and(|first| is_repeat(first, step));
        let known = asked.and_then(|asked| by_step.get(&asked)).or_else(|| by_exchange.get(&exchange?)).copied();
        let index = known.unwrap_or_else(|| rows.len() - usize::from(rows.last().is_some_and(repeats)));
        match rows.get_mut(index) {
            Some(row) => row.push(step),
            None => rows.push(vec![step]),
        }
        by_step.insert(step.location.sequence, index);
        if let Some(exchange) = exchange {
            by_exchange.entry(exchange).or_insert(index);
        }
    }
    rows
}

/// Lines of stderr share a row, and so do notifications of one kind on stdio.
fn is_repeat(first: &Step, next: &Step) -> bool {
    let is_alike = (first.kind, first.location.from) == (next.kind, next.location.from);
    let is_chatter = next.kind == StepKind::Text || next.kind == StepKind::Notification && first.label == next.label;
    is_alike && is_chatter && next.location.exchange.is_none()
}

impl<'a> Row<'a> {
    fn new(
        source: usize,
        steps: &[&'a Step],
        whole: (Duration, Duration),
        is_whole: bool,
        findings_by_step: &BTreeMap<(usize, u64), Vec<&'a Finding>>,
    ) -> Option<Row<'a>> {
        let first = *steps.first()?;
        let message = steps.iter().copied().find(|step| {
            step.location.from == first.location.from && !matches!(step.kind, StepKind::Head | StepKind::Text)
        });
        let lead = message.unwrap_or(first);
        let is_answered = steps.iter().any(|step| matches!(step.kind, StepKind::Response { .. }));
        let (class, ending) = match (steps.iter().rev().find_map(|step| step.failure.clone()), lead.kind) {
            // The refusal of a GET or a DELETE is part of the protocol.
            (Some(status), StepKind::Head) => ("aside", status),
            (Some(failure), _) => ("failed", failure),
            _ if is_answered => ("passed", "ok".to_owned()),
            (None, StepKind::Request) if is_whole => ("unanswered", "no answer".to_owned()),
            _ if steps.len() > 1 && lead.location.exchange.is_none() => ("aside", counted(steps.len() as u64, "line")),
            _ => ("aside", String::new()),
        };
        let key = |step: &Step| (source, step.location.sequence);
        let mut findings =
            Vec::from_iter(steps.iter().filter_map(|step| findings_by_step.get(&key(step))).flatten().copied());
        findings.sort_by_key(|finding| (Reverse(words::harm(finding)), finding.rule.index));
        findings.dedup_by_key(|finding| finding.rule.index);
        Some(Row {
            lead,
            steps: steps.iter().map(|step| (anchor(key(step)), *step)).collect(),
            position: lead.location.position.to_string(),
            class,
            ending,
            findings,
            bar: span(steps).map(|span| bar(span, whole)),
        })
    }
}

fn findings_by_step(report: &Report) -> BTreeMap<(usize, u64), Vec<&Finding>> {
    let mut by_step: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in ranking::beside_causes(report) {
        for seen in &finding.occurrences {
            by_step.entry((seen.source, seen.evidence.location.sequence)).or_default().push(finding);
        }
    }
    by_step
}

fn span(steps: &[&Step]) -> Option<(Duration, Duration)> {
    steps.iter().filter_map(|step| step.span).reduce(|(start, end), (from, to)| (start.min(from), end.max(to)))
}

fn bar((from, to): (Duration, Duration), (start, end): (Duration, Duration)) -> Bar {
    let share = |span: Duration| 100.0 * span.as_secs_f64() / (end - start).as_secs_f64().max(f64::MIN_POSITIVE);
    let (took_ms, at_seconds) = ((to - from).as_secs_f64() * 1000.0, from.as_secs_f64());
    Bar { took_ms, at_seconds, left: share(from - start), width: share(to - from) }
}
