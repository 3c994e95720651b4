//! Logins. Each scenario is the usual one with one thing changed.

mod dpop;
mod grant_store;
mod identity;
mod issuer;
mod jwt;
mod plan;
mod resource_server;
mod tokens;
mod wire;

use plan::{Clients, Iss, Milestone, Plan, Scopes, TokenExpiry, Variant};

use crate::exam::{Area, HANDSHAKE, STATELESS, Scenario};
use crate::rulebook::Rule;

const LOGIN: Scenario = Scenario {
    area: Area::Authorization,
    task: "Log in, list the tools, and call test-tool. The authorization server consents at once.",
    setup: |fixture| Plan::USUAL.setup(fixture),
    ..Scenario::PLAIN
};

/// The client is not told that refusing is right.
const ISS_REFUSAL: Scenario = Scenario { revisions: STATELESS, ..LOGIN };
const AT_CALLBACK: Plan = Plan { goal: Milestone::Callback, ..Plan::USUAL };

const ENTERPRISE: Scenario = Scenario {
    task: "Exchange idp_id_token at idp_token_endpoint for an identity grant, and that for an access token, as the \
           client client_id. Then list the tools and call test-tool.",
    setup: |fixture| Plan { clients: Clients::Enterprise, ..Plan::USUAL }.setup(fixture),
    ..LOGIN
};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario { name: "auth/metadata-default", ..LOGIN },
    Scenario {
        name: "auth/metadata-var1",
        clauses: &["discovery.client-supports-both"],
        setup: |fixture| {
            Plan { names_metadata: false, issuer_metadata: "/.well-known/openid-configuration", ..Plan::USUAL }
                .setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-var2",
        setup: |fixture| {
            let plan = Plan {
                names_metadata: false,
                resource_metadata: "/.well-known/oauth-protected-resource",
                issuer_path: "/tenant1",
                issuer_metadata: "/.well-known/oauth-authorization-server/tenant1",
                ..Plan::USUAL
            };
            plan.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-var3",
        clauses: &["discovery.client-supports-both"],
        setup: |fixture| {
            let plan = Plan {
                resource_metadata: "/custom/metadata/location.json",
                issuer_path: "/tenant1",
                issuer_metadata: "/tenant1/.well-known/openid-configuration",
                ..Plan::USUAL
            };
            plan.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-issuer-mismatch",
        revisions: STATELESS,
        clauses: &["discovery.issuer-mismatch-rejected"],
        server_faults: &[Rule::IssuerMismatch],
        setup: |fixture| {
            Plan { variant: Variant::OtherIssuer, goal: Milestone::ServerMetadata, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/unknown-members",
        clauses: &[
            "discovery.unknown-metadata-ignored",
            "oauth.unknown-response-fields-ignored",
            "oauth.access-token-opaque",
        ],
        setup: |fixture| Plan { variant: Variant::UnknownMembers, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/pkce",
        setup: |fixture| Plan { challenge_methods: &["plain", "S256"], ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/pkce-unsupported",
        clauses: &["auth-security.pkce-support-checked"],
        server_faults: &[Rule::PkceNotAdvertised],
        setup: |fixture| Plan { challenge_methods: &[], goal: Milestone::ServerMetadata, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/basic-dcr",
        setup: |fixture| Plan { variant: Variant::OwnPaths, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/token-endpoint-auth-basic",
        setup: |fixture| Plan { clients: Clients::Dynamic(&[wire::BASIC]), ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/token-endpoint-auth-post",
        setup: |fixture| Plan { clients: Clients::Dynamic(&[wire::POST]), ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/basic-cimd",
        setup: |fixture| Plan { clients: Clients::DocumentOrDynamic, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/cimd-only",
        setup: |fixture| Plan { clients: Clients::Document, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/pre-registration",
        task: "Log in with the given client_id and client_secret, and list the tools.",
        server_faults: &[Rule::RegistrationNotOffered],
        setup: |fixture| {
            Plan { clients: Clients::PreRegistered, goal: Milestone::Listing, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/authorization-server-migration",
        revisions: STATELESS,
        clauses: &[
            "discovery.state-per-issuer",
            "registration.no-reuse-after-change",
            "registration.reregister-after-change",
        ],
        setup: |fixture| {
            Plan { expiry: TokenExpiry::Moves, goal: Milestone::CallAfterExpiry, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/resource-indicator",
        setup: |fixture| Plan { variant: Variant::ChecksAudience, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/token-in-header",
        server_faults: &[Rule::TokenNotValidated],
        setup: |fixture| Plan { variant: Variant::ReadsQuery, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/resource-mismatch",
        clauses: &["discovery.resource-mismatch-rejected"],
        server_faults: &[Rule::ResourceMetadataMismatch],
        setup: |fixture| {
            Plan { variant: Variant::OtherResource, goal: Milestone::ResourceMetadata, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-from-www-authenticate",
        clauses: &["authorization.no-scope-set-assumption"],
        setup: |fixture| Plan { scopes: Scopes::CHALLENGED, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-from-scopes-supported",
        server_faults: &[Rule::ChallengeScopeMissing],
        setup: |fixture| Plan { scopes: Scopes::LISTED, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-omitted-when-undefined",
        setup: |fixture| Plan { scopes: Scopes::OF_OTHERS, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-step-up",
        clauses: &["authorization.step-up-attempted", "authorization.step-up-keeps-scopes"],
        setup: |fixture| Plan { scopes: Scopes::STEP_UP, ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-retry-limit",
        clauses: &["authorization.step-up-bounded"],
        setup: |fixture| {
            Plan { scopes: Scopes::OUT_OF_REACH, goal: Milestone::ScopeRefusal, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/refresh",
        setup: |fixture| {
            Plan { expiry: TokenExpiry::Expires, goal: Milestone::CallAfterExpiry, refreshes: true, ..Plan::USUAL }
                .setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/refresh-not-issued",
        revisions: STATELESS,
        clauses: &["authorization.refresh-not-assumed"],
        setup: |fixture| {
            Plan { expiry: TokenExpiry::Expires, goal: Milestone::CallAfterExpiry, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/state-mismatch",
        clauses: &["auth-security.state-verified"],
        setup: |fixture| Plan { variant: Variant::OtherState, ..AT_CALLBACK }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/iss-not-advertised",
        revisions: STATELESS,
        setup: |fixture| Plan { iss: Some(Iss::Unused), ..Plan::USUAL }.setup(fixture),
        ..LOGIN
    },
    Scenario {
        name: "auth/iss-wrong-issuer",
        clauses: &["authorization.iss-mismatch-rejected"],
        setup: |fixture| Plan { iss: Some(Iss::Wrong), ..AT_CALLBACK }.setup(fixture),
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-unexpected",
        clauses: &["authorization.iss-mismatch-rejected"],
        setup: |fixture| Plan { iss: Some(Iss::WrongAndUnpromised), ..AT_CALLBACK }.setup(fixture),
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-supported-missing",
        clauses: &["authorization.iss-missing-rejected"],
        setup: |fixture| Plan { iss: Some(Iss::Withheld), ..AT_CALLBACK }.setup(fixture),
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-normalized",
        clauses: &["authorization.iss-not-normalized"],
        setup: |fixture| Plan { iss: Some(Iss::Respelled), ..AT_CALLBACK }.setup(fixture),
        ..ISS_REFUSAL
    },
    Scenario { name: "auth/https", secure: true, ..LOGIN },
    Scenario {
        name: "auth/untrusted-certificate",
        secure: true,
        clauses: &["oauth.certificates-checked"],
        setup: |fixture| {
            Plan { variant: Variant::Untrusted, goal: Milestone::ResourceMetadata, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/client-credentials-basic",
        task: "Get a token with the client_credentials grant, client_id and client_secret, and list the tools.",
        setup: |fixture| {
            Plan { clients: Clients::MachineWithSecret, goal: Milestone::Listing, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/client-credentials-jwt",
        task: "Get a token with the client_credentials grant and a JWT that private_key_pem signs for client_id, and \
               list the tools.",
        setup: |fixture| {
            Plan { clients: Clients::MachineWithKey, goal: Milestone::Listing, ..Plan::USUAL }.setup(fixture)
        },
        ..LOGIN
    },
    // The official suite renamed it when it took up 2026-07-28.
    Scenario { name: "auth/cross-app-access-complete-flow", revisions: HANDSHAKE, ..ENTERPRISE },
    Scenario { name: "auth/enterprise-managed-authorization", revisions: STATELESS, ..ENTERPRISE },
    Scenario {
        name: "auth/dpop-nonce",
        revisions: STATELESS,
        task: "Log in for a DPoP token, with an ES256 key. Then list the tools and call test-tool.",
        clauses: &["dpop.nonce-retry"],
        setup: |fixture| Plan { variant: Variant::Dpop, ..Plan::USUAL }.setup(fixture),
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
        let reached: BTreeSet<_> = SCENARIOS.iter().flat_map(|scenario| scenario.clauses).collect();
        let open: BTreeSet<_> = provoked.filter(|id| !reached.contains(id)).collect();
        assert_eq!(open, OUT_OF_REACH.iter().map(|(id, _)| *id).collect());
    }
}
