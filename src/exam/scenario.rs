//! What a scenario is.

use super::{Fixture, Server};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::Rule;

pub const HANDSHAKE: Revisions = Revisions::only(Revision::V2025_11_25);
pub const STATELESS: Revisions = Revisions::only(Revision::V2026_07_28);
pub const BOTH: Revisions = HANDSHAKE.or(STATELESS);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Area {
    Features,
    Streaming,
    Lifecycle,
    Authorization,
    MultiRoundTrip,
    Elicitation,
    Headers,
    Tasks,
    Stateless,
}

pub struct Scenario {
    /// The name that the client is given.
    pub name: &'static str,
    pub area: Area,
    pub revisions: Revisions,
    pub task: &'static str,
    /// The task for a coding agent, where `task` gives away how the protocol works.
    pub goal: Option<&'static str>,
    /// The ids of the clauses that it puts to the test.
    pub clauses: &'static [&'static str],
    /// The rules that its servers break on purpose, as a provocation or to let a faulty client finish.
    pub server_faults: &'static [Rule],
    /// The MCP endpoint is https.
    pub secure: bool,
    pub needs_http: bool,
    pub setup: fn(&mut Fixture) -> anyhow::Result<Server>,
}

impl Scenario {
    pub const PLAIN: Scenario = Scenario {
        name: "",
        area: Area::Features,
        revisions: BOTH,
        task: "",
        goal: None,
        clauses: &[],
        server_faults: &[],
        secure: false,
        needs_http: false,
        setup: |_| Ok(Server::new()),
    };

    pub fn works_on_stdio(&self) -> bool {
        !self.needs_http && !matches!(self.area, Area::Authorization | Area::Headers)
    }
}

/// A scenario in one of its revisions.
#[derive(Clone, Copy)]
pub struct ScenarioCase {
    pub scenario: &'static Scenario,
    pub revision: Revision,
}

impl ScenarioCase {
    pub fn name(self) -> String {
        format!("{}@{}", self.scenario.name, self.revision)
    }
}
