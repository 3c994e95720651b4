//! Logins. Each scenario is the usual one with one thing changed.
//!
//! A plan's `goal` is how far a correct client gets. A client that goes on is served to the end, and a rule names what
//! it did. The servers refuse only what a capture cannot prove wrong: an unknown id, code or token, or a wrong secret.
//!
//! Names, ids and the tool are those of the official conformance suite. It lacks `unknown-members`, `pkce`,
//! `pkce-unsupported`, `cimd-only`, `resource-indicator`, `token-in-header`, `refresh`, `refresh-not-issued`,
//! `state-mismatch`, `https` and `untrusted-certificate`.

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

/// The setup of a login that differs from [`Plan::USUAL`] in these fields.
macro_rules! plan {
    ($($field:ident: $value:expr),* $(,)?) => { |fixture| Plan { $($field: $value,)* ..Plan::USUAL }.setup(fixture) };
}

const LOGIN: Scenario = Scenario {
    area: Area::Authorization,
    task: "Log in, list the tools, and call test-tool. The authorization server consents at once.",
    setup: plan! {},
    ..Scenario::PLAIN
};

/// The client is not told that refusing is right.
const ISS_REFUSAL: Scenario = Scenario { revisions: STATELESS, ..LOGIN };

const ENTERPRISE: Scenario = Scenario {
    task: "Exchange idp_id_token at idp_token_endpoint for an identity grant, and that for an access token, as the \
           client client_id. Then list the tools and call test-tool.",
    setup: plan! { clients: Clients::Enterprise },
    ..LOGIN
};

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario { name: "auth/metadata-default", ..LOGIN },
    Scenario {
        name: "auth/metadata-var1",
        clauses: &["discovery.client-supports-both"],
        setup: plan! { names_metadata: false, issuer_metadata: "/.well-known/openid-configuration" },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-var2",
        setup: plan! {
            names_metadata: false,
            resource_metadata: "/.well-known/oauth-protected-resource",
            issuer_path: "/tenant1",
            issuer_metadata: "/.well-known/oauth-authorization-server/tenant1",
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-var3",
        clauses: &["discovery.client-supports-both"],
        setup: plan! {
            resource_metadata: "/custom/metadata/location.json",
            issuer_path: "/tenant1",
            issuer_metadata: "/tenant1/.well-known/openid-configuration",
        },
        ..LOGIN
    },
    Scenario {
        name: "auth/metadata-issuer-mismatch",
        revisions: STATELESS,
        clauses: &["discovery.issuer-mismatch-rejected"],
        server_faults: &[Rule::IssuerMismatch],
        setup: plan! { variant: Variant::OtherIssuer, goal: Milestone::ServerMetadata },
        ..LOGIN
    },
    Scenario {
        name: "auth/unknown-members",
        clauses: &[
            "discovery.unknown-metadata-ignored",
            "oauth.unknown-response-fields-ignored",
            "oauth.access-token-opaque",
        ],
        setup: plan! { variant: Variant::UnknownMembers },
        ..LOGIN
    },
    Scenario { name: "auth/pkce", setup: plan! { challenge_methods: &["plain", "S256"] }, ..LOGIN },
    Scenario {
        name: "auth/pkce-unsupported",
        clauses: &["auth-security.pkce-support-checked"],
        server_faults: &[Rule::PkceNotAdvertised],
        setup: plan! { challenge_methods: &[], goal: Milestone::ServerMetadata },
        ..LOGIN
    },
    Scenario { name: "auth/basic-dcr", setup: plan! { variant: Variant::OwnPaths }, ..LOGIN },
    Scenario {
        name: "auth/token-endpoint-auth-basic",
        setup: plan! { clients: Clients::Dynamic(&[wire::BASIC]) },
        ..LOGIN
    },
    Scenario {
        name: "auth/token-endpoint-auth-post",
        setup: plan! { clients: Clients::Dynamic(&[wire::POST]) },
        ..LOGIN
    },
    Scenario { name: "auth/basic-cimd", setup: plan! { clients: Clients::DocumentOrDynamic }, ..LOGIN },
    Scenario { name: "auth/cimd-only", setup: plan! { clients: Clients::Document }, ..LOGIN },
    Scenario {
        name: "auth/pre-registration",
        task: "Log in with the given client_id and client_secret, and list the tools.",
        server_faults: &[Rule::RegistrationNotOffered],
        setup: plan! { clients: Clients::PreRegistered, goal: Milestone::Listing },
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
        setup: plan! { expiry: TokenExpiry::Moves, goal: Milestone::CallAfterExpiry },
        ..LOGIN
    },
    Scenario { name: "auth/resource-indicator", setup: plan! { variant: Variant::ChecksAudience }, ..LOGIN },
    Scenario {
        name: "auth/token-in-header",
        server_faults: &[Rule::TokenNotValidated],
        setup: plan! { variant: Variant::ReadsQuery },
        ..LOGIN
    },
    Scenario {
        name: "auth/resource-mismatch",
        clauses: &["discovery.resource-mismatch-rejected"],
        server_faults: &[Rule::ResourceMetadataMismatch],
        setup: plan! { variant: Variant::OtherResource, goal: Milestone::ResourceMetadata },
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-from-www-authenticate",
        clauses: &["authorization.no-scope-set-assumption"],
        setup: plan! { scopes: Scopes::CHALLENGED },
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-from-scopes-supported",
        server_faults: &[Rule::ChallengeScopeMissing],
        setup: plan! { scopes: Scopes::LISTED },
        ..LOGIN
    },
    Scenario { name: "auth/scope-omitted-when-undefined", setup: plan! { scopes: Scopes::OF_OTHERS }, ..LOGIN },
    Scenario {
        name: "auth/scope-step-up",
        clauses: &["authorization.step-up-attempted", "authorization.step-up-keeps-scopes"],
        setup: plan! { scopes: Scopes::STEP_UP },
        ..LOGIN
    },
    Scenario {
        name: "auth/scope-retry-limit",
        clauses: &["authorization.step-up-bounded"],
        setup: plan! { scopes: Scopes::OUT_OF_REACH, goal: Milestone::ScopeRefusal },
        ..LOGIN
    },
    Scenario {
        name: "auth/refresh",
        setup: plan! { expiry: TokenExpiry::Expires, goal: Milestone::CallAfterExpiry, refreshes: true },
        ..LOGIN
    },
    Scenario {
        name: "auth/refresh-not-issued",
        revisions: STATELESS,
        clauses: &["authorization.refresh-not-assumed"],
        setup: plan! { expiry: TokenExpiry::Expires, goal: Milestone::CallAfterExpiry },
        ..LOGIN
    },
    Scenario {
        name: "auth/state-mismatch",
        clauses: &["auth-security.state-verified"],
        setup: plan! { variant: Variant::OtherState, goal: Milestone::Callback },
        ..LOGIN
    },
    Scenario {
        name: "auth/iss-not-advertised",
        revisions: STATELESS,
        setup: plan! { iss: Some(Iss::Unused) },
        ..LOGIN
    },
    Scenario {
        name: "auth/iss-wrong-issuer",
        clauses: &["authorization.iss-mismatch-rejected"],
        setup: plan! { iss: Some(Iss::Wrong), goal: Milestone::Callback },
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-unexpected",
        clauses: &["authorization.iss-mismatch-rejected"],
        setup: plan! { iss: Some(Iss::WrongAndUnpromised), goal: Milestone::Callback },
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-supported-missing",
        clauses: &["authorization.iss-missing-rejected"],
        setup: plan! { iss: Some(Iss::Withheld), goal: Milestone::Callback },
        ..ISS_REFUSAL
    },
    Scenario {
        name: "auth/iss-normalized",
        clauses: &["authorization.iss-not-normalized"],
        setup: plan! { iss: Some(Iss::Respelled), goal: Milestone::Callback },
        ..ISS_REFUSAL
    },
    Scenario { name: "auth/https", secure: true, ..LOGIN },
    Scenario {
        name: "auth/untrusted-certificate",
        secure: true,
        clauses: &["oauth.certificates-checked"],
        setup: plan! { variant: Variant::Untrusted, goal: Milestone::ResourceMetadata },
        ..LOGIN
    },
    Scenario {
        name: "auth/client-credentials-basic",
        task: "Get a token with the client_credentials grant, client_id and client_secret, and list the tools.",
        setup: plan! { clients: Clients::MachineWithSecret, goal: Milestone::Listing },
        ..LOGIN
    },
    Scenario {
        name: "auth/client-credentials-jwt",
        task: "Get a token with the client_credentials grant and a JWT that private_key_pem signs for client_id, and \
               list the tools.",
        setup: plan! { clients: Clients::MachineWithKey, goal: Milestone::Listing },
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
        setup: plan! { variant: Variant::Dpop },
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
