use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::directory::Slot;
use super::outcome::Tracker;
use super::policy::{Excused, Policy};
use super::report::{Finding, Occurrence, Report};
use crate::conversation::{Context, Endpoint, Exchange, Injected, Message, Secrets, Session};
use crate::protocol::Side;
use crate::rules::{Breach, Caller, Check, Findings, HouseRules, RequiredRevision, RunChecks, SessionChecks};

/// A live view of the engine's work. It gets each hook after the checks, and must not report.
pub trait Observer: Check {
    /// `finding` already counts `occurrence`, but may be too full to list it.
    fn found(&mut self, finding: &Finding, occurrence: &Occurrence);

    /// Adds what it has gathered to the final report.
    fn conclude(&mut self, _: &mut Report) {}
}

/// Calls one hook of a check.
pub trait Visit: Fn(&mut dyn Check, &Context, &mut Findings) {}

impl<F: Fn(&mut dyn Check, &Context, &mut Findings)> Visit for F {}

/// What a hook is about.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub session: &'a Session,
    pub endpoint: &'a RefCell<Endpoint>,
    pub exchange: Option<&'a Exchange>,
    pub message: Option<&'a Message>,
}

/// Runs the checks, and turns their verdicts into a report.
pub struct Judge {
    pub now: Option<Duration>,
    pub secrets: Secrets,
    pub report: Report,
    pub observers: Vec<Box<dyn Observer>>,
    policy: Policy,
    checks: RunChecks,
    /// Those that the policy adds.
    configured: Vec<Box<dyn Check>>,
    pub outcomes: Tracker,
    pub findings: Findings,
    /// What observers are handed, and must not report to.
    unheard: Findings,
}

impl Judge {
    pub fn new(source: String) -> Judge {
        Judge {
            now: Some(Duration::ZERO),
            secrets: Secrets::default(),
            policy: Policy::default(),
            report: Report::new(source),
            observers: Vec::new(),
            checks: RunChecks::default(),
            configured: Vec::new(),
            outcomes: Tracker::default(),
            findings: Findings::default(),
            unheard: Findings::default(),
        }
    }

    /// Before the first record.
    pub fn adopt(&mut self, policy: Policy) {
        if let Some(revision) = policy.revision {
            self.configured.push(Box::new(RequiredRevision(revision)));
        }
        if !policy.house_rules.is_empty() {
            self.configured.push(Box::new(HouseRules::new(&policy.house_rules)));
        }
        self.findings.is_thorough = policy.tells_breaches_apart();
        self.report.excused = Excused::under(&policy);
        self.report.accepts_incomplete = policy.allow_incomplete;
        self.policy = policy;
    }

    pub fn overlook(&mut self, played: &[Side]) {
        self.policy.played = played.to_vec();
    }

    /// Calls one hook of every check, and says whether any rule had something to judge.
    pub fn run(
        &mut self,
        slot: &mut Slot,
        exchange: Option<&Exchange>,
        message: Option<&Message>,
        visit: impl Visit,
    ) -> bool {
        let scene = Scene { session: &slot.session, endpoint: &slot.endpoint, exchange, message };
        self.run_in(scene, &mut slot.checks, visit)
    }

    /// [`Judge::run`], for a `visit` that borrows from the session.
    #[inline(never)]
    pub fn run_in(&mut self, scene: Scene, session_checks: &mut SessionChecks, visit: impl Visit) -> bool {
        let Judge { now, secrets, report, observers, policy, checks, configured, outcomes, findings, unheard } = self;
        let Scene { session, exchange, .. } = scene;
        let endpoint = &scene.endpoint.borrow();
        let is_probed = policy.played.contains(&Side::Client);
        let cx = &Context { now: *now, session, endpoint, exchange, secrets, limits: &policy.limits, is_probed };
        findings.any_exercised = false;
        let clerk = &mut Clerk { scene, policy, report, observers };
        let round = &mut Round { visit: &visit, cx, findings, clerk };
        checks.call(session_checks, round);
        configured.iter_mut().for_each(|check| round.call(check.as_mut()));
        round.call(outcomes);
        for observer in observers {
            visit(observer.as_mut(), cx, unheard);
        }
        findings.any_exercised
    }

    /// Gives the verdicts that had to wait for the end of the run. They belong to no session, so any will do.
    pub fn conclude(&mut self, slot: &mut Slot) {
        self.outcomes.conclude(&mut self.findings);
        self.run(slot, None, None, |_, _, _| {});
        self.report.saw_traffic &= !self.outcomes.died_silent();
        if self.outcomes.is_overfull {
            self.report.note_missed(0, "there were more servers than are tracked");
        }
    }

    /// `is_over` is false while the run goes on.
    pub fn report(&self, is_over: bool) -> Report {
        let mut report = self.report.clone().with_coverage(&self.findings, &self.policy);
        report.outcomes = self.outcomes.outcomes(is_over);
        report
    }
}

/// One hook on its way through the checks.
struct Round<'a, 'c, V> {
    visit: &'a V,
    cx: &'a Context<'a>,
    findings: &'a mut Findings,
    clerk: &'a mut Clerk<'c>,
}

impl<V: Visit> Caller for Round<'_, '_, V> {
    #[inline(always)]
    fn call(&mut self, check: &mut dyn Check) {
        let (visit, cx, findings) = (self.visit, self.cx, &mut *self.findings);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(move || visit(check, cx, findings))) {
            self.clerk.note_panic(panic);
        }
        if !self.findings.breaches.is_empty() {
            self.clerk.file_all(self.findings);
        }
    }
}

/// Takes verdicts into the report.
struct Clerk<'a> {
    scene: Scene<'a>,
    policy: &'a Policy,
    report: &'a mut Report,
    observers: &'a mut [Box<dyn Observer>],
}

impl Clerk<'_> {
    #[cold]
    #[inline(never)]
    fn note_panic(&mut self, panic: Box<dyn Any + Send>) {
        self.report.note_panic(panic.as_ref());
    }

    #[cold]
    #[inline(never)]
    fn file_all(&mut self, findings: &mut Findings) {
        std::mem::take(&mut findings.breaches).into_iter().for_each(|breach| self.file(breach, findings.injected()));
    }

    fn file(&mut self, breach: Breach, injected: &Injected) {
        let Clerk { scene, policy, report, observers } = self;
        if let Some(message) = scene.message.filter(|message| message.origin.from == breach.side) {
            message.faults.add(breach.rule);
        }
        let is_in = |exchange: &&Exchange| breach.evidence.origin.exchange == Some(exchange.number);
        if let Some(exchange) = scene.exchange.filter(is_in).filter(|_| breach.side == Side::Client) {
            exchange.faults.add(breach.rule);
        }
        // Only now, so that later rules see the same faults under any policy.
        if breach.is_clouded(injected) || !policy.covers(breach.rule, breach.side) || report.excuses(&breach, policy) {
            return;
        }
        let severity = policy.severity(&breach);
        let (finding, occurrence) = report.add(breach, severity);
        observers.iter_mut().for_each(|observer| observer.found(finding, &occurrence));
    }
}
