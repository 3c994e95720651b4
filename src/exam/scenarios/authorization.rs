//! Logins. Each scenario is the usual one with one thing changed.

mod books;
mod dpop;
mod gate;
mod identity;
mod issuer;
mod jwt;
mod plan;
mod tokens;
mod wire;

use plan::{Clients, Iss, Lapse, Milestone, Plan, Scopes, Twist};

use crate::exam::{Area, HANDSHAKE, STATELESS, Scenario};
use crate::rulebook::Rule;

const LOGIN: Scenario = Scenario {
    area: Area::Authorization,
    task: "Log in, list the tools, and call test-tool. The authorization server consents at once.",
    set: |stage| Plan::USUAL.set(stage),
    ..Scenario::PLAIN
};

/// The client is not told that refusing is right.
const ISS_REFUSAL: Scenario = Scenario { revisions: STATELESS, ..LOGIN };
const AT_CALLBACK: Plan = Plan { goal: Milestone::Callback, ..Plan::USUAL };

const ENTERPRISE: Scenario = Scenario {
    task: "Exchange idp_id_token at idp_token_endpoint for an identity grant, and that for an access token, as the \
           client client_id. Then list the tools and call test-tool.",
    set: |stage| Plan { clients: Clients::Enterprise, ..Plan::USUAL }.set(stage),
    ..LOGIN
};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario { name: "auth/metadata-default", ..LOGIN },
    Scenario {
        name: "auth/metadata-var1",
        reaches: &["discovery.client-supports-both"],
        set: |stage| {
            Plan { names_metadata: false, issuer_metadata: "/.well-known/openid-configuration", ..Plan::USUAL }
                .set(stage)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-var2",
        set: |stage| {
            let plan = Plan {
                names_metadata: false,
                resource_metadata: "/.well-known/oauth-protected-resource",
                issuer_path: "/tenant1",
                issuer_metadata: "/.well-known/oauth-authorization-server/tenant1",
                ..Plan::USUAL
            };
            plan.set(stage)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-var3",
        reaches: &["discovery.client-supports-both"],
        set: |stage| {
            let plan = Plan {
                resource_metadata: "/custom/metadata/location.json",
                issuer_path: "/tenant1",
                issuer_metadata: "/tenant1/.well-known/openid-configuration",
                ..Plan::USUAL
            };
            plan.set(stage)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-issuer-mismatch",
        revisions: STATELESS,
        reaches: &["discovery.issuer-mismatch-rejected"],
        shows: &[Rule::IssuerMismatch],
        set: |stage| Plan { twist: Twist::OtherIssuer, goal: Milestone::ServerMetadata, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/unknown-members",
        reaches: &[
            "discovery.unknown-metadata-ignored",
            "oauth.unknown-response-fields-ignored",
            "oauth.access-token-opaque",
        ],
        set: |stage| Plan { twist: Twist::UnknownMembers, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/pkce",
        set: |stage| Plan { challenge_methods: &["plain", "S256"], ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/pkce-unsupported",
        reaches: &["auth-security.pkce-support-checked"],
        shows: &[Rule::PkceNotAdvertised],
        set: |stage| Plan { challenge_methods: &[], goal: Milestone::ServerMetadata, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/basic-dcr",
        set: |stage| Plan { twist: Twist::OwnPaths, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/token-endpoint-auth-basic",
        set: |stage| Plan { clients: Clients::Dynamic(&[wire::BASIC]), ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/token-endpoint-auth-post",
        set: |stage| Plan { clients: Clients::Dynamic(&[wire::POST]), ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/basic-cimd",
        set: |stage| Plan { clients: Clients::DocumentOrDynamic, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/cimd-only",
        set: |stage| Plan { clients: Clients::Document, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/pre-registration",
        task: "Log in with the given client_id and client_secret, and list the tools.",
        shows: &[Rule::RegistrationNotOffered],
        set: |stage| Plan { clients: Clients::PreRegistered, goal: Milestone::Listing, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/authorization-server-migration",
        revisions: STATELESS,
        reaches: &[
            "discovery.state-per-issuer",
            "registration.no-reuse-after-change",
            "registration.reregister-after-change",
        ],
        set: |stage| Plan { lapse: Lapse::Moves, goal: Milestone::CallAfterLapse, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/resource-indicator",
        set: |stage| Plan { twist: Twist::ChecksAudience, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/token-in-header",
        shows: &[Rule::TokenNotValidated],
        set: |stage| Plan { twist: Twist::ReadsQuery, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/resource-mismatch",
        reaches: &["discovery.resource-mismatch-rejected"],
        shows: &[Rule::ResourceMetadataMismatch],
        set: |stage| Plan { twist: Twist::OtherResource, goal: Milestone::ResourceMetadata, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-from-www-authenticate",
        reaches: &["authorization.no-scope-set-assumption"],
        set: |stage| Plan { scopes: Scopes::CHALLENGED, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-from-scopes-supported",
        shows: &[Rule::ChallengeScopeMissing],
        set: |stage| Plan { scopes: Scopes::LISTED, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-omitted-when-undefined",
        set: |stage| Plan { scopes: Scopes::OF_OTHERS, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-step-up",
        reaches: &["authorization.step-up-attempted", "authorization.step-up-keeps-scopes"],
        set: |stage| Plan { scopes: Scopes::STEP_UP, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-retry-limit",
        reaches: &["authorization.step-up-bounded"],
        set: |stage| Plan { scopes: Scopes::OUT_OF_REACH, goal: Milestone::ScopeRefusal, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/refresh",
        set: |stage| {
            Plan { lapse: Lapse::Expires, goal: Milestone::CallAfterLapse, refreshes: true, ..Plan::USUAL }.set(stage)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/refresh-not-issued",
        revisions: STATELESS,
        reaches: &["authorization.refresh-not-assumed"],
        set: |stage| Plan { lapse: Lapse::Expires, goal: Milestone::CallAfterLapse, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/state-mismatch",
        reaches: &["auth-security.state-verified"],
        set: |stage| Plan { twist: Twist::OtherState, ..AT_CALLBACK }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/iss-not-advertised",
        revisions: STATELESS,
        set: |stage| Plan { iss: Some(Iss::Unused), ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/iss-wrong-issuer",
        reaches: &["authorization.iss-mismatch-rejected"],
        set: |stage| Plan { iss: Some(Iss::Wrong), ..AT_CALLBACK }.set(stage),
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-unexpected",
        reaches: &["authorization.iss-mismatch-rejected"],
        set: |stage| Plan { iss: Some(Iss::WrongAndUnpromised), ..AT_CALLBACK }.set(stage),
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-supported-missing",
        reaches: &["authorization.iss-missing-rejected"],
        set: |stage| Plan { iss: Some(Iss::Withheld), ..AT_CALLBACK }.set(stage),
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-normalized",
        reaches: &["authorization.iss-not-normalized"],
        set: |stage| Plan { iss: Some(Iss::Respelled), ..AT_CALLBACK }.set(stage),
        ..ISS_REFUSAL
    },
    Scenario { name: "auth/https", secure: true, ..LOGIN },
    Scenario {
        name: "auth/untrusted-certificate",
        secure: true,
        reaches: &["oauth.certificates-checked"],
        set: |stage| Plan { twist: Twist::Untrusted, goal: Milestone::ResourceMetadata, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/client-credentials-basic",
        task: "Get a token with the client_credentials grant, client_id and client_secret, and list the tools.",
        set: |stage| Plan { clients: Clients::MachineWithSecret, goal: Milestone::Listing, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    Scenario {
        name: "auth/client-credentials-jwt",
        task: "Get a token with the client_credentials grant and a JWT that private_key_pem signs for client_id, and \
               list the tools.",
        set: |stage| Plan { clients: Clients::MachineWithKey, goal: Milestone::Listing, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
    // The official suite renamed it when it took up 2026-07-28.
    Scenario { name: "auth/cross-app-access-complete-flow", revisions: HANDSHAKE, ..ENTERPRISE },
    Scenario { name: "auth/enterprise-managed-authorization", revisions: STATELESS, ..ENTERPRISE },
    Scenario {
        name: "auth/dpop-nonce",
        revisions: STATELESS,
        task: "Log in for a DPoP token, with an ES256 key. Then list the tools and call test-tool.",
        reaches: &["dpop.nonce-retry"],
        set: |stage| Plan { twist: Twist::Dpop, ..Plan::USUAL }.set(stage),
        ..LOGIN
    },
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::SCENARIOS;

    const NEVER_FETCHES: &str = "the exam never fetches a URL that a client names";
    const ON_LOOPBACK: &str = "the clause exempts loopback, and the exam names no other host";
    const OUT_OF_REACH: [(&str, &str); 6] = [
        ("discovery.default-endpoints-used", "it holds only in 2025-03-26"),
        ("registration.cimd-hosted", NEVER_FETCHES),
        ("registration.cimd-required-fields", NEVER_FETCHES),
        ("registration.cimd-id-matches", NEVER_FETCHES),
        ("security-guide.discovered-urls-https", ON_LOOPBACK),
        ("security-guide.discovered-urls-public", ON_LOOPBACK),
    ];

    #[test]
    fn each_provoked_client_row_has_a_scenario_or_a_reason() {
        let rows = include_str!("../../../rules/ledger/authorization.tsv").lines();
        let provoked = rows.filter_map(|row| match row.split('\t').collect::<Vec<_>>()[..] {
            [id, _, "client" | "both", _, _, "provoked", ..] => Some(id),
            _ => None,
        });
        let reached: BTreeSet<_> = SCENARIOS.iter().flat_map(|scenario| scenario.reaches).collect();
        let open: BTreeSet<_> = provoked.filter(|id| !reached.contains(id)).collect();
        assert_eq!(open, OUT_OF_REACH.iter().map(|(id, _)| *id).collect());
    }
}
