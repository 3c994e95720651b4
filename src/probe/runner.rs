//! Runs the cases, on as few connections as is sound.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::budget::{self, Allowance, Budget, OVER_BUDGET};
use super::plan::Place;
use super::record::Bug;
use super::session::{ProbeSession, SessionResult};
use super::{Case, Era, Outcome, ProbeContext, Server, Stop, map_in_parallel};
use crate::sync::lock;

/// Launching is most of the work, and this many keep two cores busy while some wait.
const PROCESSES_AT_ONCE: usize = 3;
/// Shrinking one input ends after this many attempts, of which a launch counts as 4 and a timeout as 32. The smallest
/// input so far is saved.
const SHRINKING_EFFORT: usize = 64;

/// Cases of one era that follow each other on a connection, or on a new one when that is lost.
struct Job<'a> {
    context: &'a Arc<ProbeContext>,
    server: &'a Arc<Server>,
    place: Place,
    cases: Vec<(usize, &'a Case)>,
    session: Option<ProbeSession>,
    /// Why no connection can be had.
    connect_error: Option<Stop>,
    /// The server at a URL has stopped answering.
    is_down: &'a AtomicBool,
    shrunk: BTreeSet<Bug>,
    budget: Budget,
    /// What the current case may spend.
    allowance: Allowance,
    done: JobResult,
}

/// What came of one job.
pub struct JobResult {
    pub era: usize,
    pub sessions: Vec<SessionResult>,
    /// By index into the era's cases.
    pub outcomes: Vec<(usize, Outcome)>,
}

/// `announce` is called as each case begins.
pub fn run(
    context: &Arc<ProbeContext>,
    eras: &mut [Era],
    runs_alone: bool,
    announce: &(dyn Fn(&str) + Sync),
) -> anyhow::Result<Vec<JobResult>> {
    let (is_down, options) = (AtomicBool::new(false), &context.options);
    let sessions = Vec::from_iter(eras.iter_mut().map(|era| era.session.take()));
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for ((index, era), session) in eras.iter().enumerate().zip(sessions) {
        let job = |place: &Place| Job {
            context,
            server: &era.server,
            place: place.clone(),
            cases: Vec::new(),
            session: None,
            connect_error: None,
            is_down: &is_down,
            shrunk: BTreeSet::new(),
            budget: Budget::default(),
            allowance: Allowance::default(),
            done: JobResult { era: index, sessions: Vec::new(), outcomes: Vec::new() },
        };
        let (mut own, mut last) = (vec![Job { session, ..job(&Place::Shared) }], Vec::new());
        for (number, case) in era.cases.iter().enumerate().filter(|(_, case)| case.skipped.is_none()) {
            let jobs = if case.is_last { &mut last } else { &mut own };
            let place = if case.place == Place::Under(era.server.revision) { &Place::Shared } else { &case.place };
            match jobs.iter_mut().find(|job: &&mut Job| job.place == *place) {
                Some(job) => job.cases.push((number, case)),
                None => jobs.push(Job { cases: vec![(number, case)], ..job(place) }),
            }
        }
        early.append(&mut own);
        late.append(&mut last);
    }
    // The longest first, and they hold the processes that are running already.
    early.sort_by_key(|job| job.place != Place::Shared);
    let max_calls = options.max_calls.unwrap_or(usize::MAX);
    let ids = |job: &Job| BTreeSet::from_iter(job.cases.iter().map(|(index, _)| (job.done.era, *index)));
    let groups = Vec::from_iter(early.iter().chain(&late).map(ids));
    let shares = Budget::of_run(eras, max_calls, options.seed).split(&groups);
    early.iter_mut().chain(&mut late).zip(shares).for_each(|(job, share)| job.budget = share);
    // Tools that write would race each other from several processes.
    let may_write = options.allow_destructive || !options.allowed_tools.is_empty();
    let threads = if runs_alone || may_write { 1 } else { PROCESSES_AT_ONCE };
    let done = map_in_parallel(early, threads, |job| job.perform(announce));
    let mut done = done.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
    for mut job in late {
        job.budget.left = max_calls.saturating_sub(lock(&context.calls).made);
        done.push(job.perform(announce)?);
    }
    Ok(done)
}

impl Job<'_> {
    fn perform(mut self, announce: &dyn Fn(&str)) -> anyhow::Result<JobResult> {
        for (index, case) in std::mem::take(&mut self.cases) {
            announce(&case.name);
            let outcome = self.run_within_budget(index, case)?;
            self.done.outcomes.push((index, outcome));
            if let Some(smaller) = case.smaller.as_ref().filter(|_| self.allowance.turns > 0) {
                self.shrink(index, case, smaller)?;
            }
        }
        self.close_session()?;
        Ok(self.done)
    }

    /// A case that is not about one tool runs even without calls, since it may need none.
    fn run_within_budget(&mut self, index: usize, case: &Case) -> anyhow::Result<Outcome> {
        self.allowance = self.budget.allowance((self.done.era, index), &case.demand);
        let mut outcome = Err(Stop::skipped(OVER_BUDGET));
        match self.allowance.turns {
            0 if case.demand.tool.is_some() => self.allowance.was_exceeded = true,
            _ => outcome = self.run_case(index, case)?,
        }
        let lacks_turns = case.demand.turns > 1 && self.allowance.turns < case.demand.turns;
        let mut calls = lock(&self.context.calls);
        match outcome {
            Ok(()) if lacks_turns || self.allowance.was_exceeded => calls.cases_cut_short += 1,
            Err(Stop::Skipped(_)) if self.allowance.was_exceeded => outcome = Err(Stop::skipped(OVER_BUDGET)),
            _ => return Ok(outcome),
        }
        calls.is_over_budget = true;
        Ok(outcome)
    }

    /// A case has run if any of its inputs has. One that costs the connection or a timeout is its last.
    fn run_case(&mut self, index: usize, case: &Case) -> anyhow::Result<Outcome> {
        let mut outcome = Err(Stop::skipped("the case has no inputs"));
        for input in budget::inputs_within(case, self.allowance.turns, self.context.options.seed) {
            match self.attempt(index, case, input)? {
                Err(Stop::OutOfTime) => return Ok(Err(Stop::OutOfTime)),
                latest => outcome = outcome.or(latest),
            }
            if self.session.as_ref().is_none_or(|session| session.probe.is_lost || session.probe.has_timed_out) {
                break;
            }
        }
        Ok(outcome)
    }

    fn attempt(&mut self, index: usize, case: &Case, input: &Value) -> anyhow::Result<Outcome> {
        if self.context.is_out_of_time() {
            return Ok(Err(Stop::OutOfTime));
        }
        if self.session.as_ref().is_none_or(|session| session.probe.is_lost) && self.connect_error.is_none() {
            self.connect_error = self.open_session(index, case)?.err();
        }
        Ok(match (&mut self.session, &self.connect_error) {
            (Some(session), None) => {
                session.probe.allowance = self.allowance;
                let outcome = session.attempt(index, case, input);
                self.budget.left -= self.allowance.calls - session.probe.allowance.calls;
                self.allowance = session.probe.allowance;
                outcome
            }
            (_, connect_error) => Err(connect_error.clone().unwrap_or(Stop::Gone)),
        })
    }

    fn open_session(&mut self, index: usize, case: &Case) -> anyhow::Result<Outcome> {
        let behaviors = self.session.as_ref().map(|lost| lost.probe.behaviors.clone()).unwrap_or_default();
        self.close_session()?;
        if self.is_down.load(Ordering::Relaxed) {
            return Ok(Err(Stop::Down));
        }
        let revision = if let Place::Under(revision) = self.place { revision } else { self.server.revision };
        let probe = &mut self.session.insert(ProbeSession::begin(self.context, self.server, revision)?).probe;
        probe.behaviors = behaviors;
        if matches!(self.place, Place::Unopened(_)) {
            return Ok(Ok(()));
        }
        let (opened, is_older) = (probe.open(), revision != self.server.revision);
        let (agreed, has_answered) = (probe.revision(), probe.has_answered());
        Ok(match opened {
            Err(Stop::OutOfTime) => Err(Stop::OutOfTime),
            Ok(()) if agreed == revision => Ok(()),
            _ if is_older && has_answered => Err(Stop::Skipped(format!("the server does not support {revision}"))),
            _ if is_older && self.opens_as_before()? => {
                self.session.iter_mut().for_each(|session| session.note_failed_opening(index, case));
                Err(Stop::Skipped(format!("the server did not answer `initialize` for {revision}")))
            }
            _ => {
                self.is_down.store(self.server.is_http(), Ordering::Relaxed);
                Err(Stop::Down)
            }
        })
    }

    /// Tells a server that fails on an older revision from one that cannot be reached at all.
    fn opens_as_before(&self) -> anyhow::Result<bool> {
        let mut session = ProbeSession::begin(self.context, self.server, self.server.revision)?;
        let is_open = session.probe.open().is_ok();
        session.discard()?;
        Ok(is_open)
    }

    fn close_session(&mut self) -> anyhow::Result<()> {
        self.done.sessions.extend(self.session.take().map(ProbeSession::close).transpose()?);
        Ok(())
    }

    /// The attempts are recorded like any other, and the report takes the smallest that shows each bug.
    fn shrink(&mut self, index: usize, case: &Case, smaller: &dyn Fn(&Value) -> Vec<Value>) -> anyhow::Result<()> {
        for (input, bug) in self.session.as_mut().map(|session| session.bugs(index, case)).unwrap_or_default() {
            if !self.shrunk.insert(bug.clone()) {
                continue;
            }
            let (mut candidates, mut effort) = (smaller(&input).into_iter(), 0);
            while let Some(candidate) = candidates.next().filter(|_| effort < SHRINKING_EFFORT) {
                if !self.budget.has_spare_after((self.done.era, index)) {
                    return Ok(());
                }
                let outcome = self.attempt(index, case, &candidate)?;
                let Some(session) = self.session.as_mut().filter(|_| outcome != Err(Stop::OutOfTime)) else { break };
                effort += 1 + 3 * usize::from(session.probe.is_lost) + 31 * usize::from(session.probe.has_timed_out);
                if session.bugs(index, case).iter().any(|shown| shown.0 == candidate && shown.1 == bug) {
                    candidates = smaller(&candidate).into_iter();
                }
            }
        }
        Ok(())
    }
}
