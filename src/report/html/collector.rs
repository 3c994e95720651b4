//! Keeps the start of the traffic, and whatever the findings cite, while the engine runs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use crate::capture::record::FrameKind;
use crate::engine::{Engine, Finding, Observer, Occurrence, Report};
use crate::protocol::Side;
use crate::report::timeline::{Step, StepKind, Timeline};
use crate::rules::{Check, Findings, looks_secret};
use crate::state::{Context, Exchange, Head, Locate, Message, MessageKind, RawFrame, Unreadable, WireLocation};
use crate::sync::lock;
use crate::syntax::text::{printable, tidy};

/// A larger message has no text in its row, and a finding shows its excerpt.
const MAX_STEP_BYTES: usize = 256 * 1024;
/// How far back a finding can cite a step for which there was no room. An earlier one is shown by its excerpt.
const RECENT_STEPS: usize = 64;
const LONGEST_LABEL: usize = 120;
const WITHHELD: &str = "(withheld, since it may hold a secret or personal data)";

/// The timelines of the engines that have finished, kept until it is known in which order a report has them.
#[derive(Clone, Default)]
pub struct Timelines(Arc<Mutex<Finished>>);

#[derive(Default)]
struct Finished {
    last_id: usize,
    /// Its sources are the engines' ids.
    timeline: Timeline<16>,
    /// How many steps each engine saw.
    seen: BTreeMap<usize, u64>,
}

impl Timelines {
    /// Makes `engine` leave its timeline here.
    pub fn observe(&self, engine: Engine) -> Engine {
        let mut finished = lock(&self.0);
        finished.last_id += 1;
        let (id, (timeline, recent, cited)) = (finished.last_id, Default::default());
        engine.with_id(id).observed_by(Collector { id, store: self.clone(), timeline, recent, cited })
    }

    /// Joins the timelines of the report's sources.
    pub fn of(&self, report: &Report) -> Timeline {
        let (finished, mut timeline) = (lock(&self.0), Timeline::default());
        for (source, id) in report.source_ids.iter().enumerate() {
            timeline.seen += finished.seen.get(id).unwrap_or(&0);
            for (_, step) in finished.timeline.steps.range((*id, 0)..(id + 1, 0)) {
                timeline.add(source, step.clone());
            }
        }
        timeline
    }
}

struct Collector {
    id: usize,
    store: Timelines,
    timeline: Timeline,
    recent: VecDeque<Step>,
    /// The sequence numbers that listed occurrences cite. A finding comes before its own step.
    cited: BTreeSet<u64>,
}

impl Collector {
    fn keep(&mut self, mut step: Step) {
        step.is_cited = self.cited.contains(&step.location.sequence);
        self.timeline.seen += 1;
        self.recent.extend(self.timeline.add(0, step));
        if self.recent.len() > RECENT_STEPS {
            self.recent.pop_front();
        }
    }

    fn keep_head(&mut self, head: Head, exchange: &Exchange, cx: &Context) {
        let first = head.first_line();
        let lines = head.headers.iter().map(|header| format!("{}: {}", header.name, header.value));
        let text = lines.fold(printable(&first).into_owned(), |text, line| text + "\n" + &printable(&line));
        let location = head.location();
        let status = exchange.status().filter(|status| *status >= 400 && location.from != Side::Client);
        let step = step(location, StepKind::Head, &first, &text, Some(exchange.request.0), cx);
        self.keep(Step { failure: status.map(|status| format!("HTTP {status}")), ..step });
    }

    fn withhold(&mut self, sequence: u64) {
        let recent = self.recent.back_mut().filter(|step| step.location.sequence == sequence);
        if let Some(step) = self.timeline.steps.get_mut(&(0, sequence)).or(recent) {
            step.text = Some(WITHHELD.to_owned());
        }
    }

    fn cite(&mut self, sequence: u64) {
        if !self.cited.insert(sequence) {
            return;
        }
        if let Some(step) = self.timeline.steps.get_mut(&(0, sequence)) {
            step.is_cited = true;
        }
        let at = self.recent.iter().position(|step| step.location.sequence == sequence);
        if let Some(step) = at.and_then(|at| self.recent.remove(at)) {
            self.timeline.add(0, Step { is_cited: true, ..step });
        }
    }
}

impl Check for Collector {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        self.keep_head(exchange.request_head(), exchange, cx);
    }

    fn http_response(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        if let Some(head) = exchange.response_head() {
            self.keep_head(head, exchange, cx);
        }
    }

    fn frame(&mut self, frame: &RawFrame, cx: &Context, _: &mut Findings) {
        if frame.kind == FrameKind::Stderr {
            let label = format!("stderr: {}", frame.text.trim_end());
            self.keep(step(frame.location, StepKind::Text, &label, frame.text, None, cx));
        }
    }

    fn unreadable(&mut self, Unreadable { frame, .. }: &Unreadable, cx: &Context, _: &mut Findings) {
        let step = step(frame.location, StepKind::Other, "text that is not JSON", frame.text, None, cx);
        self.keep(Step { failure: Some("invalid".to_owned()), ..step });
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, _: &mut Findings) {
        if message.is_batched() {
            if message.faults.holds_secret() {
                self.withhold(message.location.sequence);
            }
            return;
        }
        let asked = message.request.as_ref().map(|request| request.location);
        let kind = match message.kind {
            MessageKind::Request => StepKind::Request,
            MessageKind::Result | MessageKind::Error => StepKind::Response { request: asked.map(|it| it.sequence) },
            MessageKind::Notification => StepKind::Notification,
            MessageKind::Batch | MessageKind::Invalid => StepKind::Other,
        };
        let text = if message.faults.holds_secret() { WITHHELD } else { message.value().raw() };
        self.keep(Step { failure: failure(message), ..step(message.location, kind, &label(message), text, asked, cx) });
    }

    /// A browser's HAR file holds unrelated pages too, so these are kept only when cited.
    fn other_exchange(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        for head in std::iter::once(exchange.request_head()).chain(exchange.response_head()) {
            if self.cited.contains(&head.location().sequence) {
                self.keep_head(head, exchange, cx);
            }
        }
        for body in exchange.request_text.iter().chain(&exchange.response_text) {
            if self.cited.contains(&body.location.sequence) {
                self.keep(step(body.location, StepKind::Text, "body", &body.text, None, cx));
            }
        }
    }
}

impl Observer for Collector {
    fn found(&mut self, finding: &Finding, occurrence: &Occurrence) {
        if finding.occurrences.last().is_some_and(|listed| listed.evidence == occurrence.evidence) {
            self.cite(occurrence.evidence.location.sequence);
            occurrence.related.iter().for_each(|(evidence, _)| self.cite(evidence.location.sequence));
        }
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let mut finished = lock(&self.store.0);
        finished.seen.insert(self.id, self.timeline.seen);
        finished.timeline.merge(std::mem::take(&mut self.timeline), self.id);
    }
}

fn step(
    location: WireLocation,
    kind: StepKind,
    label: &str,
    text: &str,
    asked: Option<WireLocation>,
    cx: &Context,
) -> Step {
    let [label, text] = [label, text].map(|it| if looks_secret(it) { WITHHELD } else { it });
    Step {
        location,
        kind,
        label: tidy(label, LONGEST_LABEL),
        failure: None,
        span: cx.now.map(|_| (asked.unwrap_or(location).at.min(location.at), location.at)),
        text: (text.len() <= MAX_STEP_BYTES).then(|| text.to_owned()),
        is_cited: false,
    }
}

fn failure(message: &Message) -> Option<String> {
    let has_error = |item| MessageKind::of(item) == MessageKind::Error;
    match message.kind {
        MessageKind::Error => Some(message.error_code().map_or("error".to_owned(), |code| format!("error {code}"))),
        MessageKind::Result => message.result()?.get("isError")?.as_bool()?.then(|| "tool error".to_owned()),
        MessageKind::Batch => message.value().items().any(has_error).then(|| "error".to_owned()),
        MessageKind::Invalid => Some("invalid".to_owned()),
        MessageKind::Request | MessageKind::Notification => None,
    }
}

fn label(message: &Message) -> String {
    let (method, target) = (message.method(), message.target().unwrap_or_default());
    let subject = if method.is_empty() { "an unknown request".to_owned() } else { format!("{method} {target}") };
    let subject = subject.trim_end();
    match (message.kind, message.error_code()) {
        (MessageKind::Request | MessageKind::Notification, _) => subject.to_owned(),
        (MessageKind::Result, _) => format!("result of {subject}"),
        (MessageKind::Error, Some(code)) => format!("error {code} for {subject}"),
        (MessageKind::Error, None) => format!("error for {subject}"),
        (MessageKind::Batch, _) => format!("batch of {}", message.value().items().count()),
        (MessageKind::Invalid, _) => "JSON that is not a message".to_owned(),
    }
}
