//! Which calls each finding occurred on, and which of those have since passed its rule.
//!
//! A finding clears only once each of its calls was made again, was answered, and had the rule judged and upheld.

use std::collections::{BTreeMap, BTreeSet};

use super::identity::{self, OPENING};
use super::{Kind, Launch, NOTHING, Row, Status, Trace};
use crate::engine::Finding;
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Level, Rule, RuleInfo};
use crate::rules::Judgement;
use crate::state::Table;

/// A finding on a call that does not fit in one of these never clears.
const MAX_FAILING: usize = 65_536;
const MAX_ATTEMPTS: usize = 4096;
const MAX_OPEN: usize = 64;
const MAX_PASSES: usize = 4096;
/// The rules that ask for a refusal have names that end so.
const ASK_FOR_REFUSAL: [&str; 10] = [
    "-accepted",
    "-as-content",
    "-as-empty",
    "-as-result",
    "-as-success",
    "-case-ignored",
    "-not-refused",
    "-served",
    "-traversal",
    "-unchecked",
];
/// These are broken by a call that gets no result, and give no other verdict until a run ends.
const ASK_FOR_RESULT: [Rule; 8] = [
    Rule::CallTimedOut,
    Rule::CallsFailed,
    Rule::ConnectionDropped,
    Rule::ListFailed,
    Rule::OpenFailed,
    Rule::ServerExited,
    Rule::ServerUnreachable,
    Rule::SessionLost,
];

/// The latest time that a call showed a finding.
#[derive(Clone, Copy)]
pub struct Failing {
    pub row: u32,
    revisions: Revisions,
    /// The recorded client met it, and not only a call that was sent from the screen.
    is_recorded: bool,
}

#[derive(Default)]
pub struct Clearing {
    /// By server, the call's identity and the finding.
    pub failing: BTreeMap<(u32, u64, usize), Failing>,
    /// The latest calls that passed, each with the finding that it had shown before.
    pub passes: BTreeSet<(u32, usize)>,
}

impl Clearing {
    /// The latest call of those that a finding is still open on.
    pub fn latest_failing(&self, finding: usize) -> Option<u32> {
        self.failing.iter().filter(|((.., of), _)| *of == finding).map(|(_, failing)| failing.row).max()
    }
}

/// One making of a call.
#[derive(Default)]
struct Attempt {
    identity: u64,
    /// Advice on a definition is given only once, so a list that comes again says nothing of it.
    is_repeated_list: bool,
    upheld: Vec<(usize, Side, Revisions)>,
    broken: Vec<usize>,
}

/// The recent calls of one capture.
#[derive(Default)]
pub struct Attempts {
    by_row: Table<u32, Attempt, MAX_ATTEMPTS>,
    /// Some of these may be over.
    open: Vec<u32>,
    listed: Table<(u32, u64), (), MAX_ATTEMPTS>,
    /// The launches that have been called.
    called: Table<u32, (), MAX_ATTEMPTS>,
}

impl Attempts {
    pub fn begin(&mut self, trace: &Trace, id: u32, identity: u64, is_list: bool) {
        let is_repeated_list = is_list && self.listed.insert((trace.current, identity), ()).is_some();
        self.by_row.insert(id, Attempt { identity, is_repeated_list, ..Attempt::default() });
        self.called.get_or_insert_with(trace.current, || ());
        self.open.retain(|id| trace.row(*id).is_some_and(|row| row.status.is_open()));
        if self.open.len() == MAX_OPEN {
            self.open.remove(0);
        }
        self.open.push(id);
    }

    /// Ends the calls that a server has left unanswered by exiting.
    pub fn abandon(&mut self, trace: &mut Trace, at: u64) {
        for id in &self.open {
            if trace.row(*id).is_some_and(|row| row.launch == trace.current && row.status == Status::Pending) {
                trace.edit(*id, |row| (row.status, row.ended) = (Status::Unanswered, at));
                trace.time_tool_call(*id);
            }
        }
    }

    /// The calls that a row is part of. What a server does unasked may be the work of any call that is open.
    fn around(&mut self, trace: &Trace, id: u32) -> Vec<u32> {
        let Some((id, head)) = trace.row(id).and_then(|row| Some((row.group, trace.row(row.group)?))) else {
            return Vec::new();
        };
        if head.from != Side::Client {
            let is_open =
                |id: &u32| trace.row(*id).is_some_and(|row| row.launch == head.launch && row.status.is_open());
            return self.open.iter().copied().filter(|open| *open < id).filter(is_open).collect();
        }
        let identity = match head.kind {
            Kind::Message if trace.method(head).starts_with("notifications/") => Some(""),
            Kind::Http | Kind::Other => trace.gist(head),
            _ => None,
        };
        if let Some(identity) = identity.map(|url| identity::hash((trace.method(head), url))) {
            self.by_row.get_or_insert_with(id, || Attempt { identity, ..Attempt::default() });
        }
        Vec::from_iter(self.by_row.contains(&id).then_some(id))
    }

    /// Notes an occurrence of `finding` in the row `id`.
    pub fn fail(&mut self, trace: &mut Trace, finding: usize, id: u32, revisions: Revisions) {
        let Some((rule, server)) = trace.marks.found.get(finding).map(|found| (found.finding.rule, found.server))
        else {
            return;
        };
        let mut calls = Vec::new();
        for id in self.around(trace, id) {
            let Some(attempt) = self.by_row.get_mut(&id) else { continue };
            attempt.note(rule.index, None);
            calls.push((id, attempt.identity));
        }
        let launch = trace.row(id).map_or(NOTHING, |row| row.launch);
        let is_at_start = trace.row(id).is_some_and(|row| row.from == Side::Server && row.kind != Kind::Notice)
            && !self.called.contains(&launch);
        if calls.is_empty() && is_at_start {
            calls.push((id, OPENING));
        }
        let is_recorded = trace.resent(launch).is_none();
        let (found, Clearing { failing, passes }) = (&mut trace.marks.found[finding], &mut trace.clearing);
        found.is_untraced |= calls.is_empty() || server == NOTHING;
        for (row, identity) in calls {
            passes.remove(&(row, finding));
            let has_room = failing.len() < MAX_FAILING;
            match failing.get_mut(&(server, identity, finding)) {
                Some(known) => {
                    *known =
                        Failing { row: row.max(known.row), revisions, is_recorded: is_recorded || known.is_recorded }
                }
                None if has_room => {
                    failing.insert((server, identity, finding), Failing { row, revisions, is_recorded });
                    found.failing_calls += 1;
                }
                None => found.is_untraced = true,
            }
        }
    }

    /// Takes the verdicts that came with a record of the row `id`, and clears what they allow.
    pub fn judge(&mut self, trace: &mut Trace, id: u32, judgements: &[Judgement]) {
        if trace.marks.found.is_empty() {
            return;
        }
        let mut touched = Vec::from_iter(trace.row(id).map(|row| row.group));
        for Judgement { rule, subject, has_held } in judgements {
            let record = subject.and_then(|(_, sequence, _)| u32::try_from(sequence.checked_sub(1)?).ok());
            let calls = self.around(trace, record.map_or(id, |record| trace.owner(record)));
            let upheld = subject.filter(|_| *has_held).map(|(side, _, revisions)| (side, revisions));
            // A message that may be the work of several calls speaks for none of them.
            for call in calls.iter().filter(|_| upheld.is_none() || calls.len() == 1) {
                self.by_row.get_mut(call).into_iter().for_each(|attempt| attempt.note(*rule, upheld));
                touched.push(*call);
            }
        }
        touched.dedup();
        for id in touched {
            self.by_row.get(&id).into_iter().for_each(|attempt| attempt.settle(trace, id));
        }
    }
}

impl Attempt {
    fn note(&mut self, rule: usize, upheld: Option<(Side, Revisions)>) {
        match upheld.map(|(side, revisions)| (rule, side, revisions)) {
            Some(verdict) if !self.upheld.contains(&verdict) => self.upheld.push(verdict),
            None if !self.broken.contains(&rule) => self.broken.push(rule),
            _ => {}
        }
    }

    fn settle(&self, trace: &mut Trace, id: u32) {
        let Some(row) = trace.row(id).copied().filter(|row| success(row).is_some()) else { return };
        let Some(&Launch { server, .. }) = trace.launch(row.launch) else { return };
        let earlier = trace.clearing.failing.range((server, self.identity, 0)..=(server, self.identity, usize::MAX));
        let has_passed = |((.., finding), failing): &(&(u32, u64, usize), &Failing)| {
            let finding = trace.marks.found.get(*finding).map(|found| &found.finding);
            failing.row < id && finding.is_some_and(|finding| self.passes(trace, &row, finding, failing))
        };
        for key in Vec::from_iter(earlier.filter(has_passed).map(|(key, _)| *key)) {
            trace.clearing.failing.remove(&key);
            trace.clearing.passes.insert((id, key.2));
            if trace.clearing.passes.len() > MAX_PASSES {
                trace.clearing.passes.pop_first();
            }
            let found = &mut trace.marks.found[key.2];
            (found.failing_calls, found.last_passed) = (found.failing_calls - 1, Some(row.ended));
            (trace.marks.changes, trace.version) = (trace.marks.changes + 1, trace.version + 1);
        }
    }

    fn passes(&self, trace: &Trace, row: &Row, finding: &Finding, failing: &Failing) -> bool {
        let (rule, is_ours) = (finding.rule, trace.resent(row.launch).is_some());
        if self.broken.contains(&rule.index) || is_ours && finding.side == Side::Client {
            return false;
        }
        let before =
            trace.row(failing.row).map_or(Some(Success::Result), |row| success(row).filter(|_| row.kind == Kind::Call));
        if ASK_FOR_RESULT.iter().any(|asks| rule.is(*asks)) {
            // Its host may start it with other variables, or log in otherwise.
            let is_elsewhere = is_ours && failing.is_recorded && self.identity == OPENING;
            return row.status == Status::Ok && before < Some(Success::ToolError) && !is_elsewhere;
        }
        let is_upheld = |(index, side, revisions): &(usize, Side, Revisions)| {
            *index == rule.index && *side == finding.side && revisions.overlaps(failing.revisions)
        };
        // A call that now fails has not reached the code that was at fault.
        (success(row) >= before || asks_for_refusal(rule))
            && self.upheld.iter().any(is_upheld)
            && !(self.is_repeated_list && finding.level == Level::Advice)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Success {
    Refusal,
    ToolError,
    Result,
}

/// `None` unless it has been answered.
fn success(row: &Row) -> Option<Success> {
    match row.status {
        Status::Error(_) | Status::Http(300..) => Some(Success::Refusal),
        Status::Failed => Some(Success::ToolError),
        Status::Ok | Status::Done | Status::Http(_) => Some(Success::Result),
        _ => None,
    }
}

fn asks_for_refusal(rule: &RuleInfo) -> bool {
    ASK_FOR_REFUSAL.iter().any(|ending| rule.name.ends_with(ending))
}
