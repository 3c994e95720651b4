//! Calls each hook of the checks, and files their verdicts in the report.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use indexmap::IndexSet;

use super::inference::Inference;
use super::outcome::Tracker;
use super::policy::{Excused, Pedantry, Policy};
use super::report::{Finding, Occurrence, Report};
use super::session_store::SessionEntry;
use crate::capture::origin::Origin;
use crate::capture::record::{Gap, GapReason, Preamble};
use crate::protocol::{Revisions, Side};
use crate::rulebook::directories::Directory;
use crate::rulebook::hosts::Host;
use crate::rules::{
    Caller, Check, Directories, Findings, HouseRules, RequiredRevision, RunChecks, SessionChecks, Violation,
};
use crate::state::{Context, Endpoint, Exchange, Injected, Message, Secrets, Session, WireLocation};

/// A live view of the engine's work. It gets each hook after the checks, and must not report.
pub trait Observer: Check {
    /// `finding` already counts `occurrence`, but may be too full to list it.
    fn found(&mut self, _finding: &Finding, _occurrence: &Occurrence) {}
}

/// Calls one hook of a check.
pub trait Visit: Fn(&mut dyn Check, &Context, &mut Findings) {}

impl<F: Fn(&mut dyn Check, &Context, &mut Findings)> Visit for F {}

/// What a hook is about.
#[derive(Clone, Copy)]
pub struct HookContext<'a> {
    pub session: &'a Session,
    pub endpoint: &'a RefCell<Endpoint>,
    pub exchange: Option<&'a Exchange>,
    pub message: Option<&'a Message>,
}

/// Runs the checks, and turns their verdicts into a report.
pub struct CheckRunner {
    pub now: Option<Duration>,
    pub secrets: Secrets,
    configured_name: Option<String>,
    pub report: Report,
    pub observers: Vec<Box<dyn Observer>>,
    policy: Policy,
    /// The profiles of the policy's hosts.
    hosts: Vec<&'static Host>,
    pub pedantry: Pedantry,
    checks: RunChecks,
    /// Those that the policy adds.
    configured: Vec<Box<dyn Check>>,
    pub outcomes: Tracker,
    pub inference: Inference,
    pub findings: Findings,
    /// What observers are handed, and must not report to.
    discarded: Findings,
}

impl CheckRunner {
    pub fn new(source: String) -> CheckRunner {
        CheckRunner {
            now: Some(Duration::ZERO),
            secrets: Secrets::default(),
            configured_name: None,
            policy: Policy::default(),
            hosts: Vec::new(),
            pedantry: Pedantry::default(),
            report: Report::new(source),
            observers: Vec::new(),
            checks: RunChecks::default(),
            configured: Vec::new(),
            outcomes: Tracker::default(),
            inference: Inference::default(),
            findings: Findings::default(),
            discarded: Findings::default(),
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
        self.report.add_directories(Directory::named_in(&policy.hosts));
        if !self.report.directories.is_empty() {
            self.configured.push(Box::new(Directories));
        }
        self.findings.is_thorough = policy.tells_violations_apart();
        self.report.excused = Excused::under(&policy);
        self.report.accepts_incomplete = policy.allow_incomplete;
        let names = IndexSet::<&String>::from_iter(&policy.hosts);
        self.hosts = names.into_iter().filter_map(|name| Host::named(name)).collect();
        self.policy = policy;
    }

    pub fn begin(&mut self, preamble: &Preamble) {
        (self.policy.played, self.policy.is_bridged) = (preamble.plays.clone(), preamble.bridged);
        self.policy.is_probed = preamble.is_probe();
        self.configured_name.clone_from(&preamble.name);
        self.outcomes.begin(preamble);
        self.report.configured_name.clone_from(&self.outcomes.configured_name);
    }

    /// Calls one hook of every check, and says whether any rule had something to judge.
    pub fn run(
        &mut self,
        entry: &mut SessionEntry,
        exchange: Option<&Exchange>,
        message: Option<&Message>,
        visit: impl Visit,
    ) -> bool {
        let hook = HookContext { session: &entry.session, endpoint: &entry.endpoint, exchange, message };
        self.run_in(hook, &mut entry.checks, visit)
    }

    /// [`CheckRunner::run`], for a `visit` that borrows from the session.
    #[inline(never)]
    pub fn run_in(&mut self, hook: HookContext, session_checks: &mut SessionChecks, visit: impl Visit) -> bool {
        let CheckRunner {
            now,
            secrets,
            configured_name,
            report,
            observers,
            policy,
            hosts,
            pedantry,
            checks,
            configured,
            outcomes,
            inference: _,
            findings,
            discarded,
        } = self;
        let HookContext { session, exchange, .. } = hook;
        let endpoint = &hook.endpoint.borrow();
        let is_probed = policy.is_probed;
        let configured_name = configured_name.as_deref();
        let cx = &Context {
            now: *now,
            session,
            endpoint,
            exchange,
            secrets,
            configured_name,
            hosts,
            limits: &policy.limits,
            is_probed,
        };
        findings.any_exercised = false;
        let sink = &mut FindingSink { hook, policy, pedantry, report, observers };
        let is_plain_call = hook.message.is_some_and(|message| message.is_plain_call);
        let round = &mut HookCall { visit: &visit, cx, findings, sink, is_plain_call };
        checks.call(session_checks, round);
        configured.iter_mut().for_each(|check| round.call(check.as_mut()));
        round.call(outcomes);
        for observer in observers {
            visit(observer.as_mut(), cx, discarded);
        }
        findings.any_exercised
    }

    pub fn begin_inference(&mut self, origin: Origin, start: WireLocation) {
        self.inference.begin(origin, self.policy.revision, start, &mut self.findings);
    }

    /// The importer of text says itself what that leaves out.
    pub fn note_gap(&mut self, gap: &Gap) {
        match gap.reason {
            GapReason::NotRecorded if self.inference.origin.is_text() => self.report.summary.unchecked += gap.frames,
            _ => self.report.note_gap(gap),
        }
    }

    /// Gives the verdicts that had to wait for the end of the run. They belong to no session, so any will do.
    pub fn conclude(&mut self, entry: &mut SessionEntry) {
        self.outcomes.conclude(&mut self.findings);
        self.run(entry, None, None, |_, _, _| {});
        self.report.saw_traffic &= !self.outcomes.died_silent();
        if self.outcomes.is_overfull {
            self.report.note_missed(0, "there were more servers than are tracked");
        }
    }

    /// `is_over` is false while the run goes on.
    pub fn report(&self, is_over: bool) -> Report {
        let mut report = self.report.clone().with_coverage(&self.findings, &self.policy);
        report.outcomes = self.outcomes.outcomes(is_over);
        // A document shows no server at work, so its outcome only carries what hosts make of its tools.
        if self.inference.origin == Origin::Document {
            report.outcomes.retain(|outcome| !outcome.hosts.is_empty());
            for outcome in &mut report.outcomes {
                (outcome.opened, outcome.is_usable, outcome.is_reached, outcome.calls) = (None, false, false, None);
            }
        }
        report
    }
}

/// One hook on its way through the checks.
struct HookCall<'a, 'c, V> {
    visit: &'a V,
    cx: &'a Context<'a>,
    findings: &'a mut Findings,
    sink: &'a mut FindingSink<'c>,
    is_plain_call: bool,
}

impl<V: Visit> Caller for HookCall<'_, '_, V> {
    #[inline(always)]
    fn call(&mut self, check: &mut dyn Check) {
        let (visit, cx, findings) = (self.visit, self.cx, &mut *self.findings);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(move || visit(check, cx, findings))) {
            self.sink.note_panic(panic);
        }
        if !self.findings.violations.is_empty() {
            self.sink.file_all(self.findings, cx);
        }
    }

    #[inline(always)]
    fn is_plain_call(&self) -> bool {
        self.is_plain_call
    }

    #[inline(always)]
    fn is_http(&self) -> bool {
        self.cx.exchange.is_some()
    }
}

/// Takes verdicts into the report.
struct FindingSink<'a> {
    hook: HookContext<'a>,
    policy: &'a Policy,
    pedantry: &'a Pedantry,
    report: &'a mut Report,
    observers: &'a mut [Box<dyn Observer>],
}

impl FindingSink<'_> {
    #[cold]
    #[inline(never)]
    fn note_panic(&mut self, panic: Box<dyn Any + Send>) {
        self.report.note_panic(panic.as_ref());
    }

    #[cold]
    #[inline(never)]
    fn file_all(&mut self, findings: &mut Findings, cx: &Context) {
        if self.hook.message.is_some_and(|message| cx.is_presumed_stateless(message)) {
            findings.violations.iter_mut().for_each(Violation::name_both_eras);
        }
        std::mem::take(&mut findings.violations)
            .into_iter()
            .for_each(|violation| self.file(violation, findings.injected()));
    }

    fn file(&mut self, mut violation: Violation, injected: &Injected) {
        let FindingSink { hook, policy, pedantry, report, observers } = self;
        // An inferred request is in no revision, and what it holds or lacks proves nothing.
        if violation.related.iter().any(|(place, _)| place.location.revisions == Revisions::NONE) {
            return;
        }
        if let Some(message) = hook.message.filter(|message| message.location.from == violation.side) {
            message.faults.add(violation.rule);
        }
        let is_in = |exchange: &&Exchange| violation.evidence.location.exchange == Some(exchange.number);
        if let Some(exchange) = hook.exchange.filter(is_in).filter(|_| violation.side == Side::Client) {
            exchange.faults.add(violation.rule);
        }
        if !policy.is_strict_about(&violation) {
            pedantry.soften(&mut violation, policy.is_probed, hook.message, hook.session);
        }
        // Only now, so that later rules see the same faults under any policy.
        if violation.is_injected(injected)
            || !policy.covers(violation.rule, violation.side)
            || report.excuses(&violation, policy)
        {
            return;
        }
        let severity = policy.severity(&violation);
        let (finding, occurrence) = report.add(violation, severity);
        observers.iter_mut().for_each(|observer| observer.found(finding, &occurrence));
    }
}
