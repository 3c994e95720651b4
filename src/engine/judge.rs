use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::directory::Slot;
use super::policy::{Excused, Policy};
use super::report::{Finding, Occurrence, Report};
use crate::conversation::{Context, Exchange, Message, Secrets};
use crate::protocol::Side;
use crate::rules::{self, Check, Findings, HouseRules, RequiredRevision};

/// A live view of the engine's work. It gets each hook after the checks, and must not report.
pub trait Observer: Check {
    /// `finding` already counts `occurrence`, but may be too full to list it.
    fn found(&mut self, finding: &Finding, occurrence: &Occurrence);

    /// Adds what it has gathered to the final report.
    fn conclude(&mut self, _: &mut Report) {}
}

pub type Hook<'a> = dyn Fn(&mut dyn Check, &Context, &mut Findings) + 'a;

/// Runs the checks, and turns their verdicts into a report.
pub struct Judge {
    pub now: Option<Duration>,
    pub secrets: Secrets,
    pub report: Report,
    pub observers: Vec<Box<dyn Observer>>,
    policy: Policy,
    checks: Vec<Option<Box<dyn Check>>>,
    findings: Findings,
}

impl Judge {
    pub fn new(source: String) -> Judge {
        Judge {
            now: Some(Duration::ZERO),
            secrets: Secrets::default(),
            policy: Policy::default(),
            report: Report::new(source),
            observers: Vec::new(),
            checks: rules::run_checks(),
            findings: Findings::default(),
        }
    }

    /// Before the first record.
    pub fn adopt(&mut self, policy: Policy) {
        if let Some(revision) = policy.revision {
            self.checks.push(Some(Box::new(RequiredRevision(revision))));
        }
        if !policy.house_rules.is_empty() {
            self.checks.push(Some(Box::new(HouseRules::new(&policy.house_rules))));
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
        hook: &Hook,
    ) -> bool {
        let endpoint = slot.endpoint.borrow();
        let limits = &self.policy.limits;
        let cx = Context {
            now: self.now,
            session: &slot.session,
            endpoint: &endpoint,
            exchange,
            secrets: &self.secrets,
            limits,
        };
        self.findings.any_exercised = false;
        let mut own = slot.checks.iter_mut();
        for check in self.checks.iter_mut().filter_map(|check| check.as_mut().or_else(|| own.next())) {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| hook(check.as_mut(), &cx, &mut self.findings))) {
                self.report.note_panic(panic.as_ref());
            }
            if self.findings.breaches.is_empty() {
                continue;
            }
            for breach in self.findings.breaches.drain(..) {
                let place = breach.evidence.origin;
                if let Some(message) = message.filter(|message| message.origin.from == breach.side) {
                    message.faults.add(breach.rule);
                }
                if let Some(exchange) =
                    exchange.filter(|exchange| place.exchange == Some(exchange.number) && breach.side == Side::Client)
                {
                    exchange.faults.add(breach.rule);
                }
                // Only now, so that later rules see the same faults under any policy.
                if !self.policy.covers(breach.rule, breach.side) || self.report.excuses(&breach, &self.policy) {
                    continue;
                }
                let severity = self.policy.severity(&breach);
                let (finding, occurrence) = self.report.add(breach, severity);
                for observer in &mut self.observers {
                    observer.found(finding, &occurrence);
                }
            }
        }
        for observer in &mut self.observers {
            hook(observer.as_mut(), &cx, &mut Findings::default());
        }
        self.findings.any_exercised
    }

    pub fn report(&self) -> Report {
        self.report.clone().with_coverage(&self.findings, &self.policy)
    }
}
