use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::directory::Slot;
use super::policy::{Excused, Policy};
use super::report::{Finding, Occurrence, Report};
use crate::conversation::{Context, Endpoint, Exchange, Injected, Message, Secrets, Session};
use crate::protocol::Side;
use crate::rules::{self, Breach, Check, Findings, Hook, HouseRules, RequiredRevision};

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

/// Where a check is kept.
#[derive(Clone, Copy, PartialEq)]
struct Seat {
    is_of_session: bool,
    index: usize,
}

/// Runs the checks, and turns their verdicts into a report.
pub struct Judge {
    pub now: Option<Duration>,
    pub secrets: Secrets,
    pub report: Report,
    pub observers: Vec<Box<dyn Observer>>,
    policy: Policy,
    checks: Vec<Box<dyn Check>>,
    /// By hook and in order, the checks that have not been seen to leave it out.
    listeners: [Vec<Seat>; Hook::COUNT],
    pub findings: Findings,
    /// What observers are handed, and must not report to.
    unheard: Findings,
}

impl Judge {
    pub fn new(source: String) -> Judge {
        let mut judge = Judge {
            now: Some(Duration::ZERO),
            secrets: Secrets::default(),
            policy: Policy::default(),
            report: Report::new(source),
            observers: Vec::new(),
            checks: Vec::new(),
            listeners: Default::default(),
            findings: Findings::default(),
            unheard: Findings::default(),
        };
        let mut session_seats = (0..).map(|index| Seat { is_of_session: true, index });
        for check in rules::run_checks() {
            match check {
                Some(check) => judge.add(check),
                None => session_seats.next().into_iter().for_each(|seat| judge.seat(seat)),
            }
        }
        judge
    }

    fn add(&mut self, check: Box<dyn Check>) {
        self.seat(Seat { is_of_session: false, index: self.checks.len() });
        self.checks.push(check);
    }

    fn seat(&mut self, seat: Seat) {
        self.listeners.iter_mut().for_each(|seats| seats.push(seat));
    }

    /// Before the first record.
    pub fn adopt(&mut self, policy: Policy) {
        if let Some(revision) = policy.revision {
            self.add(Box::new(RequiredRevision(revision)));
        }
        if !policy.house_rules.is_empty() {
            self.add(Box::new(HouseRules::new(&policy.house_rules)));
        }
        self.findings.is_thorough = policy.tells_breaches_apart();
        self.report.excused = Excused::under(&policy);
        self.policy = policy;
    }

    pub fn overlook(&mut self, played: &[Side]) {
        self.policy.played = played.to_vec();
    }

    /// Calls `hook` on every check, and says whether any rule had something to judge.
    pub fn run(
        &mut self,
        slot: &mut Slot,
        exchange: Option<&Exchange>,
        message: Option<&Message>,
        hook: Hook,
        visit: impl Visit,
    ) -> bool {
        let scene = Scene { session: &slot.session, endpoint: &slot.endpoint, exchange, message };
        self.run_in(scene, &mut slot.checks, hook, visit)
    }

    /// [`Judge::run`], for a `visit` that borrows from the session.
    pub fn run_in(
        &mut self,
        scene: Scene,
        session_checks: &mut [Box<dyn Check>],
        hook: Hook,
        visit: impl Visit,
    ) -> bool {
        let Judge { now, secrets, report, observers, policy, checks, listeners, findings, unheard } = self;
        let Scene { session, exchange, .. } = scene;
        let endpoint = &scene.endpoint.borrow();
        let is_probed = policy.played.contains(&Side::Client);
        let cx = Context { now: *now, session, endpoint, exchange, secrets, limits: &policy.limits, is_probed };
        findings.any_exercised = false;
        let (seats, mut deaf) = (&mut listeners[hook as usize], Vec::new());
        let kept = [&mut checks[..], session_checks];
        for seat in seats.iter() {
            let check = kept[usize::from(seat.is_of_session)][seat.index].as_mut();
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| visit(check, &cx, findings))) {
                report.note_panic(panic.as_ref());
            }
            if findings.breaches.is_empty() && findings.unheeded.is_none() {
                continue;
            }
            for breach in std::mem::take(&mut findings.breaches) {
                file(breach, scene, policy, findings.injected(), report, observers);
            }
            // A hook may call one that is left out, of its own check or of another.
            if findings.unheeded.take() == Some((hook, (&*check as &dyn Any).type_id())) {
                deaf.push(*seat);
            }
        }
        if !deaf.is_empty() {
            seats.retain(|seat| !deaf.contains(seat));
        }
        for observer in observers {
            visit(observer.as_mut(), &cx, unheard);
        }
        findings.any_exercised
    }

    pub fn report(&self) -> Report {
        self.report.clone().with_coverage(&self.findings, &self.policy)
    }
}

#[cold]
fn file(
    breach: Breach,
    scene: Scene,
    policy: &Policy,
    injected: &Injected,
    report: &mut Report,
    observers: &mut [Box<dyn Observer>],
) {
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
