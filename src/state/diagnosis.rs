//! Why a request or a login got no further, and what to do about it.

use serde::Serialize;

use super::{Evidence, Locate};
use crate::protocol::Side;

/// The steps of using a server, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Reach,
    Login,
    Open,
    List,
    Call,
}

#[derive(Clone, Debug)]
pub struct Diagnosis {
    /// The kind of cause. Baselines and SARIF fingerprints hold it, so it is the same in every run.
    pub topic: &'static str,
    pub side: Side,
    pub cause: String,
    pub cure: String,
    pub evidence: Evidence,
    pub related: Option<(Evidence, &'static str)>,
}

impl Diagnosis {
    /// Blames the server, until [`Diagnosis::against`] says otherwise.
    pub fn new(topic: &'static str, place: impl Locate, cause: impl Into<String>, cure: impl Into<String>) -> Self {
        let (cause, cure) = (cause.into(), cure.into());
        Diagnosis { topic, side: Side::Server, cause, cure, evidence: place.evidence(), related: None }
    }

    pub fn against(self, side: Side) -> Self {
        Diagnosis { side, ..self }
    }

    pub fn related(self, place: impl Locate, label: &'static str) -> Self {
        Diagnosis { related: Some((place.evidence(), label)), ..self }
    }
}

/// The steps of a login, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoginStep {
    /// The server refused a token that it had accepted before.
    Expiry,
    Challenge,
    ResourceMetadata,
    ServerMetadata,
    Registration,
    Authorization,
    Callback,
    Token,
    FirstUse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepResult {
    Passed,
    /// The request succeeded, but its answer holds something that stops many clients.
    Obstructed,
    Refused,
}

/// How one step of a login went.
#[derive(Clone, Debug)]
pub struct LoginProgress {
    /// The number of the endpoint that the login is for.
    pub endpoint: u64,
    pub step: LoginStep,
    pub result: StepResult,
    /// What explains the failure if the login gets no further than this.
    pub diagnosis: Diagnosis,
}

impl LoginProgress {
    /// Returns true if this explains the login's end better than `earlier`. A client that meets an obstacle
    /// tries fallbacks, and their refusals only follow from it.
    pub fn supersedes(&self, earlier: &LoginProgress) -> bool {
        // A client that gets this far has an id, so it does not matter that the provider registers none.
        let has_own_id = (earlier.step, earlier.diagnosis.topic) == (LoginStep::ServerMetadata, "registration")
            && self.step > LoginStep::Registration;
        let overcomes = self.result != StepResult::Refused || earlier.result == StepResult::Passed || has_own_id;
        // A client may read the metadata, and then try the token that it has stored.
        let is_stored_token = self.step == LoginStep::Challenge
            && self.result == StepResult::Refused
            && earlier.step <= LoginStep::ServerMetadata;
        self.step == LoginStep::Expiry || (self.step >= earlier.step || is_stored_token) && overcomes
    }
}
