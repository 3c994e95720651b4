//! Servers that keep no session.

use super::{with_code, with_greeting};
use crate::exam::server::Leniency;
use crate::exam::{Area, HANDSHAKE, STATELESS, Scenario, Server};
use crate::rulebook::Rule;

const WITHOUT_SESSION: Scenario =
    Scenario { area: Area::Stateless, revisions: STATELESS, task: "Call the tool get_code.", ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "request-metadata",
        task: "List the tools.",
        server_faults: &[Rule::MissingMetaNotRefused, Rule::BadHeadersServed, Rule::BadVersionHeaderServed],
        setup: |fixture| {
            let server = with_greeting(fixture).lenient(Leniency::Meta).lenient(Leniency::Headers);
            Ok(server.reaching("tools/list", fixture.goal("list the tools without a handshake")))
        },
        ..WITHOUT_SESSION
    },
    Scenario {
        name: "stateless-call",
        setup: |fixture| Ok(with_code(fixture, "call get_code without a handshake, and submit its code")),
        ..WITHOUT_SESSION
    },
    Scenario {
        name: "sessionless",
        revisions: HANDSHAKE,
        needs_http: true,
        setup: |fixture| {
            let server = with_code(fixture, "call get_code without a session id, and submit its code");
            Ok(Server { is_sessionless: true, ..server })
        },
        ..WITHOUT_SESSION
    },
];
