//! The steps of the OAuth logins, in the order in which they ended.

use std::collections::VecDeque;
use std::fmt;

use super::{Status, Trace};
use crate::engine::{Finding, Severity};
use crate::state::credentials::LoginRole;

/// Past this many, the oldest leave the sequence.
const MAX_STEPS: usize = 200;

#[derive(Clone, Copy)]
pub struct LoginStep {
    pub name: LoginRole,
    pub row: u32,
    pub status: Option<u16>,
}

#[derive(Default)]
pub struct Login {
    pub steps: VecDeque<LoginStep>,
}

impl Login {
    pub fn note(&mut self, step: LoginStep) {
        if self.steps.len() == MAX_STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
    }
}

impl fmt::Display for LoginRole {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            LoginRole::Challenge => "challenge",
            LoginRole::ScopeChallenge => "scope challenge",
            LoginRole::ResourceMetadata => "resource metadata",
            LoginRole::ServerMetadata => "server metadata",
            LoginRole::ClientMetadata => "client metadata",
            LoginRole::Registration => "registration",
            LoginRole::Authorization => "authorization",
            LoginRole::Callback => "callback",
            LoginRole::Token => "token",
            LoginRole::Refresh => "refresh",
            LoginRole::IdentityGrant => "identity grant",
            LoginRole::TokenAccepted => "token accepted",
        })
    }
}

impl LoginStep {
    pub fn findings(self, trace: &Trace) -> impl Iterator<Item = (&Finding, &str)> {
        let marks = trace.key(self.row).into_iter().flat_map(|key| trace.marks.of(key));
        marks.filter(|(_, finding)| finding.rule.area == "authorization").map(|(mark, finding)| {
            let message = trace.marks.remark(mark).and_then(|remark| remark.message.as_deref());
            (finding, message.unwrap_or(finding.rule.summary))
        })
    }
}

impl Trace {
    /// The worst that was found in the step at `index`. A refusal counts as an error too, unless it
    /// is a challenge or a lookup that the client went on from.
    pub fn login_fault(&self, index: usize) -> Option<Severity> {
        let step = self.login.steps.get(index)?;
        let is_last = index + 1 == self.login.steps.len();
        let is_routine = match step.name {
            LoginRole::ResourceMetadata | LoginRole::ServerMetadata | LoginRole::ClientMetadata => !is_last,
            role => matches!(role, LoginRole::Challenge | LoginRole::ScopeChallenge),
        };
        let is_refused = step.status.is_some_and(|status| status >= 400) && !is_routine
            || self.row(step.row).is_some_and(|row| matches!(row.status, Status::Undelivered | Status::Unanswered));
        step.findings(self).map(|(finding, _)| finding.severity).max().max(is_refused.then_some(Severity::Error))
    }

    pub fn first_failed_login_step(&self) -> Option<&LoginStep> {
        let mut steps = self.login.steps.iter().enumerate();
        steps.find(|(index, _)| self.login_fault(*index) == Some(Severity::Error)).map(|(_, step)| step)
    }
}
