//! How much each violation matters to this user. Its level is the specification's, and never changes.

mod baseline;
mod excused;
mod fingerprint;
mod pedantic;
mod selection;

use std::sync::Arc;

pub use baseline::{Baseline, MAX_BASELINE_ENTRIES};
pub use excused::{Exception, Excused};
pub use fingerprint::Fingerprint;
pub use pedantic::{Pedantry, WRONG_INPUT_CASES};
pub use selection::{Selection, Selector};

use super::report::Severity;
use crate::protocol::{Revision, Side};
use crate::rulebook::directories::{self, Directory};
use crate::rulebook::hosts::Harm;
use crate::rulebook::{Level, Rule, RuleInfo};
use crate::rules::{HouseRule, Violation};
use crate::state::Limits;

/// The prober keeps its own time, which allows for a launch and for a busy machine. These would go by how long it ran.
const TIMED_BY_THE_PROBER: [Rule; 2] = [Rule::CallHung, Rule::StreamSilent];
/// A client's faults in these lie in how it uses HTTP, and not in its messages.
const HTTP_AREAS: [&str; 5] = ["authorization", "headers", "http", "sessions", "streams"];

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub selection: Selection,
    pub severities: Vec<(Selector, Severity)>,
    /// The hosts that the server has to work in, by name. What they lose is an error.
    pub hosts: Vec<String>,
    /// The only one that the peers may settle on.
    pub revision: Option<Revision>,
    pub limits: Limits,
    pub house_rules: Vec<Arc<HouseRule>>,
    pub exceptions: Vec<Exception>,
    pub baseline: Option<Arc<Baseline>>,
    /// A run in which some traffic went unjudged may pass.
    pub allow_incomplete: bool,
    /// No finding is pedantic.
    pub is_strict: bool,
    /// The sides that the capture says mcplint itself played.
    pub played: Vec<Side>,
    /// The capture is that of a probe, and not of a user's own call.
    pub is_probed: bool,
    /// The capture says that the client's HTTP was mcplint's.
    pub is_bridged: bool,
}

impl Policy {
    /// `severity` holds unless one is configured for the rule or for all house rules.
    pub fn add_house_rule(&mut self, rule: HouseRule, severity: Severity) {
        if !self.severities.iter().any(|(selector, _)| selector.names(rule.info)) {
            self.severities.push((Selector::Rule(rule.info), severity));
        }
        self.house_rules.push(Arc::new(rule));
    }

    /// Whether the rule's verdicts on `side` belong in the report at all.
    pub fn covers(&self, rule: &RuleInfo, side: Side) -> bool {
        if rule.area == directories::AREA && !self.is_on_checklist(rule) {
            return false;
        }
        // It was asked for by name, and a server's author must hear of a client that fell back.
        let is_selected = is_required_revision(rule)
            || self.selection.admits(rule, side)
            // A server that nobody could use must not pass, whoever is to blame.
            || rule.is_failure() && self.selection.admits(rule, Side::Server);
        if self.is_probed && TIMED_BY_THE_PROBER.iter().any(|timed| rule.is(*timed)) {
            return false;
        }
        if self.is_bridged && side == Side::Client && HTTP_AREAS.contains(&rule.area) {
            return false;
        }
        // A user's own call has failed, or is in the wrong revision, whichever side the cause is on.
        let is_users_failure =
            side == Side::Client && !self.is_probed && (rule.is_failure() || is_required_revision(rule));
        // Without this rule, a client that does nothing would pass an exam.
        (!self.played.contains(&side) || is_users_failure) && (is_selected || rule.is(Rule::ExamTaskUnfinished))
    }

    /// Whether violations of one rule may meet different fates, so that each must be described.
    pub fn tells_violations_apart(&self) -> bool {
        self.baseline.is_some() || !self.exceptions.is_empty()
    }

    /// Returns true if the violation keeps its usual severity, however harmless it is. An exam is always strict.
    pub fn is_strict_about(&self, violation: &Violation) -> bool {
        self.is_strict || self.played.contains(&Side::Server) || self.configured_severity(violation).is_some()
    }

    fn is_on_checklist(&self, rule: &RuleInfo) -> bool {
        Directory::named_in(&self.hosts).any(|directory| directory.demands(rule))
    }

    fn configured_severity(&self, violation: &Violation) -> Option<Severity> {
        let breaks_a_host =
            self.hosts.iter().any(|name| violation.hosts.iter().any(|host| host.eq_ignore_ascii_case(name)));
        let breaks_a_host = breaks_a_host && violation.harm.is_none_or(|harm| harm >= Harm::Loss);
        // What a rule has lowered to advice breaks no checklist.
        let is_in_full =
            violation.level > Level::Advice || violation.rule.level(violation.revision.into()) == Some(Level::Advice);
        if breaks_a_host || is_in_full && self.is_on_checklist(violation.rule) || is_required_revision(violation.rule) {
            return Some(Severity::Error);
        }
        let configured = self.severities.iter().filter(|(selector, _)| selector.names(violation.rule));
        configured.max_by_key(|(selector, _)| selector.closeness()).map(|(_, severity)| *severity)
    }

    pub fn severity(&self, violation: &Violation) -> Severity {
        match self.configured_severity(violation) {
            Some(severity) => severity,
            None if violation.is_pedantic => Severity::Advice,
            None if violation.harm == Some(Harm::Failure) => Severity::Error,
            None if violation.harm >= Some(Harm::Minor) => Severity::Warning,
            None if violation.is_doubtful => Severity::of(violation.rule, violation.level).min(Severity::Warning),
            None => Severity::of(violation.rule, violation.level),
        }
    }
}

fn is_required_revision(rule: &RuleInfo) -> bool {
    rule.is(Rule::RequiredRevisionUnused)
}
