//! Places the events of a stream among the client's requests, by what causes what.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::flow::{Flow, Step};
use super::timeline::Turn;
use crate::capture::correlation::Correlation;
use crate::capture::import::digest;
use crate::capture::record::Event;

/// How many later events of a stream are looked at to place one.
const LOOKAHEAD: usize = 64;
/// By how many microseconds the clock of events may disagree with that of requests.
const CLOCK_SKEW: i64 = 50_000;
const MAX_REMEMBERED: usize = 65_536;

/// Something that a client does, to which the server's events are tied.
#[derive(Hash)]
enum Trigger<'a> {
    Asks(&'a str),
    OffersToken(&'a str),
    Subscribes(&'a str),
    Answers(&'a str),
    ReportsProgress(&'a str),
    EndsSession,
    OpensStream,
}

/// The hash of a session and a trigger.
type Key = u64;

fn key(flow: &Flow, trigger: Trigger) -> Key {
    digest((&flow.session, trigger))
}

fn triggers(flow: &Flow) -> impl Iterator<Item = Key> {
    let posted = flow.posted.iter().flat_map(|correlation| {
        let token = correlation.token.as_deref().filter(|_| correlation.asks().is_some());
        let reported = correlation.token.as_deref().filter(|_| correlation.is("notifications/progress"));
        let uri = correlation.uri.as_deref().filter(|_| correlation.is("resources/subscribe"));
        [
            correlation.asks().map(Trigger::Asks),
            correlation.answers().map(Trigger::Answers),
            token.map(Trigger::OffersToken),
            reported.map(Trigger::ReportsProgress),
            uri.map(Trigger::Subscribes),
        ]
    });
    posted
        .chain([(flow.method == "DELETE").then_some(Trigger::EndsSession)])
        .flatten()
        .map(|trigger| key(flow, trigger))
}

/// The trigger without which the server would not have sent this.
fn cause(correlation: &Correlation) -> Option<Trigger<'_>> {
    match correlation.method.as_deref() {
        None => correlation.answers().map(Trigger::Asks),
        Some("notifications/progress") => correlation.token.as_deref().map(Trigger::OffersToken),
        Some("notifications/resources/updated") => correlation.uri.as_deref().map(Trigger::Subscribes),
        Some(_) => None,
    }
}

/// Returns true if no rule faults this message for coming early, while one may for coming late.
fn is_best_early(correlation: &Correlation) -> bool {
    correlation
        .method
        .as_deref()
        .is_none_or(|method| method.ends_with("/list_changed") || method == "notifications/message")
}

#[derive(Default)]
pub struct Causes {
    coming: BTreeSet<(Key, Turn)>,
    /// Triggers still in force; a request maps to its progress token.
    active: HashMap<Key, Option<Key>>,
    /// For a POST's stream, by its entry: when the client answers the server's latest request on it.
    paused: HashMap<u64, Turn>,
    streams: HashSet<Key>,
}

impl Causes {
    pub fn expect(&mut self, flow: &Flow) {
        self.coming.extend(triggers(flow).map(|trigger| (trigger, (flow.start, flow.index))));
    }

    pub fn begin(&mut self, flow: &Flow) {
        if self.active.len() > MAX_REMEMBERED {
            self.active.clear();
        }
        for trigger in triggers(flow) {
            self.coming.remove(&(trigger, (flow.start, flow.index)));
            self.active.insert(trigger, None);
        }
        if flow.method == "GET" {
            if self.streams.len() > MAX_REMEMBERED {
                self.streams.clear();
            }
            self.streams.insert(key(flow, Trigger::OpensStream));
        }
        for correlation in &flow.posted {
            if let (Some(id), Some(token)) = (correlation.asks(), &correlation.token) {
                self.active.insert(key(flow, Trigger::Asks(id)), Some(key(flow, Trigger::OffersToken(token))));
            }
        }
    }

    /// Whether this is an HTTP+SSE request whose answer went to a stream that the file does not show.
    pub fn is_answered_unseen(&self, flow: &Flow) -> bool {
        let names_session =
            flow.session.split_once('?').is_some_and(|(_, query)| query.to_lowercase().contains("session"));
        let asks = flow.posted.iter().any(|correlation| correlation.asks().is_some());
        flow.accepted && asks && names_session && !self.streams.contains(&key(flow, Trigger::OpensStream))
    }

    /// Takes note of a step that has happened.
    pub fn note(&mut self, flow: &Flow, step: &Step) {
        let ends = matches!(step.event, Event::End(_));
        let abandoned = flow.posted.iter().filter(|_| ends && !flow.accepted).filter_map(Correlation::asks);
        for id in step.correlations.iter().filter_map(Correlation::answers).chain(abandoned) {
            if let Some(Some(token)) = self.active.remove(&key(flow, Trigger::Asks(id))) {
                self.active.remove(&token);
            }
        }
        if ends {
            self.paused.remove(&flow.index);
        } else if let Some(answer) =
            self.first_answer(flow, step).filter(|(at, _)| flow.method == "POST" && *at <= flow.end)
        {
            self.paused.insert(flow.index, answer);
        }
    }

    /// When the flow's next step happens. `slack` is how long after its stated start a request is put.
    pub fn turn_of_next(&self, flow: &Flow, now: i64, slack: i64) -> Turn {
        let just_after = |(start, index): Turn| (start + slack, index + 1);
        let just_before = |(start, _): Turn| (start + slack, 0);
        let at_once = (now, flow.index);
        let Some(next) = flow.steps.front() else { return at_once };
        if let Some(at) = next.at {
            let cause = self
                .last_cause(flow, next)
                .map(just_after)
                .filter(|(cause, _)| *cause <= at.saturating_add(CLOCK_SKEW));
            return (at, flow.index).max(cause.unwrap_or(at_once));
        }
        let earliest = |step: &Step| {
            let resumed = self
                .paused
                .get(&flow.index)
                .copied()
                .filter(|_| step.correlations.iter().any(|correlation| correlation.method.is_none()));
            self.last_cause(flow, step).max(resumed).map_or(at_once, just_after)
        };
        if next.correlations.iter().all(is_best_early) || has_cause(next) {
            let latest = flow.steps.iter().take(LOOKAHEAD).filter_map(|step| self.first_reaction(flow, step)).min();
            return earliest(next).min(latest.map_or((i64::MAX, 0), just_before));
        }
        // Its cause is unknown, so it goes as late as the events behind it allow.
        let mut latest = self.next(flow, Trigger::EndsSession).map_or((i64::MAX, 0), just_before);
        let mut is_answered = false;
        for step in flow.steps.iter().take(LOOKAHEAD) {
            if let Some(answer) = self.first_reaction(flow, step) {
                (latest, is_answered) = (latest.min(just_before(answer)), true);
            }
            if has_cause(step) {
                return latest.min(earliest(step));
            }
            if let Some(at) = step.at {
                // A stream that was still open when the file was saved outlasts its stated end.
                return if is_answered && at <= now { latest } else { latest.min((at, flow.index)) };
            }
        }
        at_once
    }

    fn next(&self, flow: &Flow, trigger: Trigger) -> Option<Turn> {
        let key = key(flow, trigger);
        self.coming.range((key, (i64::MIN, 0))..).next().filter(|(found, _)| *found == key).map(|(_, turn)| *turn)
    }

    /// The last request still to come that the step depends on. A POST's events depend on itself.
    fn last_cause(&self, flow: &Flow, step: &Step) -> Option<Turn> {
        let awaited = |correlation| {
            let is_active = self.active.contains_key(&key(flow, cause(correlation)?));
            self.next(flow, cause(correlation)?).filter(|_| !is_active && flow.method == "GET")
        };
        step.correlations.iter().filter_map(awaited).max()
    }

    /// The first POST that shows that the client has a request of the step: its answer, or progress for it.
    fn first_reaction(&self, flow: &Flow, step: &Step) -> Option<Turn> {
        let requests = step.correlations.iter().filter(|correlation| correlation.asks().is_some());
        let progress =
            requests.filter_map(|request| self.next(flow, Trigger::ReportsProgress(request.token.as_ref()?)));
        progress.chain(self.first_answer(flow, step)).min()
    }

    fn first_answer(&self, flow: &Flow, step: &Step) -> Option<Turn> {
        step.correlations.iter().filter_map(|correlation| self.next(flow, Trigger::Answers(correlation.asks()?))).min()
    }
}

fn has_cause(step: &Step) -> bool {
    step.correlations.iter().any(|correlation| cause(correlation).is_some())
}
