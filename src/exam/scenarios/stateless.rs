//! Servers that keep no session.

use super::{with_code, with_greeting};
use crate::exam::server::Leniency;
use crate::exam::{Area, HANDSHAKE, STATELESS, Scenario};
use crate::rulebook::Rule;

const WITHOUT_SESSION: Scenario =
    Scenario { area: Area::Stateless, revisions: STATELESS, task: "Call the tool get_code.", ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "request-metadata",
        task: "List the tools.",
        shows: &[Rule::MissingMetaNotRefused, Rule::BadHeadersServed, Rule::BadVersionHeaderServed],
        set: |stage| {
            let server = with_greeting(stage).lenient(Leniency::Meta).lenient(Leniency::Headers);
            Ok(server.reaching("tools/list", stage.goal("list the tools without a handshake")))
        },
        ..WITHOUT_SESSION
    },
    Scenario {
        name: "stateless-call",
        set: |stage| Ok(with_code(stage, "call get_code without a handshake, and submit its code")),
        ..WITHOUT_SESSION
    },
    Scenario {
        name: "sessionless",
        revisions: HANDSHAKE,
        needs_http: true,
        set: |stage| Ok(with_code(stage, "call get_code without a session id, and submit its code").sessionless()),
        ..WITHOUT_SESSION
    },
];
