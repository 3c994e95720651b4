//! How the test client logs in, and each way in which it can be told to do so wrongly.

mod credulous;
mod discovery;
mod grants;
mod signing;

pub use credulous::Credulous;
use discovery::{Challenge, Discovered};
use serde_json::Value;
use signing::Prover;

use super::http::{Request, Response};
use super::{Fault, UNFINISHED, has_fault, variable};

const fn fault(scenario: &'static str, name: &'static str, rule: &'static str) -> Fault {
    Fault { scenario, name, rule }
}

pub const FAULTS: &[Fault] = &[
    fault("auth/metadata-default@2025-11-25", "no-scheme", "token-scheme-wrong"),
    fault("auth/metadata-default@2026-07-28", "no-application-type", "application-type-wrong"),
    fault("auth/metadata-var1", "no-openid", UNFINISHED),
    fault("auth/metadata-var2", "root-first", "metadata-lookup-wrong"),
    fault("auth/metadata-var3", "well-known-first", "metadata-lookup-wrong"),
    fault("auth/metadata-issuer-mismatch", "any-issuer", "mismatched-metadata-used"),
    fault("auth/unknown-members", "strict-metadata", UNFINISHED),
    fault("auth/unknown-members@2025-11-25", "strict-token-response", UNFINISHED),
    fault("auth/unknown-members@2026-07-28", "reads-token", UNFINISHED),
    fault("auth/pkce", "plain-challenge", "pkce-missing"),
    fault("auth/pkce@2025-11-25", "no-pkce", "pkce-missing"),
    fault("auth/pkce@2026-07-28", "other-verifier", "pkce-verifier-invalid"),
    fault("auth/pkce-unsupported", "assumes-pkce", "pkce-support-not-checked"),
    fault("auth/basic-dcr", "guesses-registration", "endpoint-guessed"),
    fault("auth/token-endpoint-auth-basic", "other-method", "client-authentication-wrong"),
    fault("auth/token-endpoint-auth-post", "other-method", "client-authentication-wrong"),
    fault("auth/basic-cimd", "always-registers", "metadata-document-not-used"),
    fault("auth/cimd-only", "plain-client-id", "client-id-url-invalid"),
    fault("auth/pre-registration", "wrong-secret", UNFINISHED),
    fault("auth/authorization-server-migration", "keeps-client-id", "credentials-reused-across-issuers"),
    fault("auth/resource-indicator", "no-resource", "resource-parameter-missing"),
    fault("auth/token-in-header", "token-in-url", "token-in-url"),
    fault("auth/resource-mismatch", "any-resource", "mismatched-metadata-used"),
    fault("auth/scope-from-www-authenticate", "ignores-first-scope", "scope-not-requested"),
    fault("auth/scope-from-scopes-supported", "one-scope", "scope-not-requested"),
    fault("auth/scope-omitted-when-undefined", "issuer-scopes", "scope-excessive"),
    fault("auth/scope-step-up", "no-step-up", UNFINISHED),
    fault("auth/scope-step-up@2026-07-28", "drops-scopes", "step-up-drops-scopes"),
    fault("auth/scope-retry-limit", "never-gives-up", "step-up-unbounded"),
    fault("auth/refresh", "keeps-refresh-token", "refresh-request-invalid"),
    fault("auth/refresh-not-issued", "assumes-refresh", "refresh-request-invalid"),
    fault("auth/state-mismatch", "ignores-state", "state-not-verified"),
    fault("auth/iss-not-advertised", "demands-iss", UNFINISHED),
    fault("auth/iss-wrong-issuer", "ignores-iss", "iss-not-verified"),
    fault("auth/iss-unexpected", "iss-only-if-promised", "iss-not-verified"),
    fault("auth/iss-supported-missing", "iss-only-if-sent", "iss-not-verified"),
    fault("auth/iss-normalized", "normalizes-iss", "iss-not-verified"),
    fault("auth/https", "downgrades-issuer", UNFINISHED),
    fault("auth/untrusted-certificate", "any-certificate", "certificate-not-verified"),
    fault("auth/client-credentials-basic", "no-secret", "client-authentication-wrong"),
    fault("auth/client-credentials-jwt", "assertion-for-resource", "assertion-invalid"),
    fault("auth/client-credentials-jwt@2026-07-28", "wrong-key", UNFINISHED),
    fault("auth/cross-app-access-complete-flow", "grant-for-resource", "identity-exchange-malformed"),
    fault("auth/enterprise-managed-authorization", "grant-for-resource", "identity-exchange-malformed"),
    fault("auth/dpop-nonce", "ignores-nonce", "dpop-proof-invalid"),
];

/// The arguments that make this executable [`print_credentials`].
pub const PRINTER: [&str; 4] = ["--exact", "exam::login::print_credentials", "--ignored", "--nocapture"];
/// With these it logs in even where a correct client stops.
pub const CREDULITY: [&str; 6] =
    ["any-certificate", "any-issuer", "any-resource", "assumes-pkce", "ignores-iss", "ignores-state"];

#[test]
#[ignore = "it is run to log in for `mcplint probe`"]
fn print_credentials() {
    let (mut login, url) = (Login::default(), variable("MCP_URL"));
    if url.is_empty() {
        return;
    }
    login.send(Request::new("POST", &url).body("application/json", "{}")).unwrap();
    let (request, token) = (Request::new("POST", &url), login.tokens["access_token"].as_str().unwrap());
    let request = match &login.prover {
        Some(prover) => prover.proven(request.header("Authorization", &format!("DPoP {token}")), Some(token)),
        None => request.header("Authorization", &format!("Bearer {token}")),
    };
    for (name, value) in request.headers.iter().filter(|(name, _)| name != "User-Agent") {
        println!("\n--header={name}: {value}");
    }
}

/// Logins for one request.
const ATTEMPTS: usize = 2;

#[derive(Default)]
pub struct Login {
    /// The issuer that the client and the tokens belong to.
    issuer: Value,
    client: Value,
    tokens: Value,
    scopes: Vec<String>,
    prover: Option<Prover>,
}

impl Login {
    /// Adds the token, and on a 401 or 403 logs in and sends again. `None` is a refusal: the client stops there.
    pub fn send(&mut self, request: Request) -> Option<Response> {
        let mut attempts = 0;
        loop {
            let response = self.present(&request)?;
            let Some(challenge) = Challenge::of(&response) else { return Some(response) };
            if attempts == ATTEMPTS && !has_fault("never-gives-up") || challenge.is_step_up && has_fault("no-step-up") {
                return None;
            }
            attempts += 1;
            self.log_in(&request.url, &challenge)?;
        }
    }

    fn present(&mut self, request: &Request) -> Option<Response> {
        let mut request = request.clone();
        let Some(token) = self.tokens["access_token"].as_str() else { return request.send() };
        match &mut self.prover {
            Some(prover) => prover.send(request.header("Authorization", &format!("DPoP {token}")), Some(token)),
            None if has_fault("token-in-url") => {
                request.url += &format!("?access_token={token}");
                request.send()
            }
            None if has_fault("no-scheme") => request.header("Authorization", token).send(),
            None => request.header("Authorization", &format!("Bearer {token}")).send(),
        }
    }

    fn log_in(&mut self, url: &str, challenge: &Challenge) -> Option<()> {
        let found = Discovered::at(url, challenge)?;
        if self.issuer != found.server["issuer"] {
            let client = if has_fault("keeps-client-id") { self.client.take() } else { Value::Null };
            let prover = (found.resource["dpop_bound_access_tokens_required"] == true).then(Prover::new);
            *self = Login { issuer: found.server["issuer"].clone(), client, prover, ..Login::default() };
        }
        let tokens = self.obtain(&found, challenge)?;
        let is_unknown =
            |name: &String| !["access_token", "token_type", "expires_in", "scope"].contains(&name.as_str());
        let is_unreadable = || tokens["access_token"].as_str().is_some_and(|token| token.contains('~'));
        if has_fault("strict-token-response") && tokens.as_object()?.keys().any(is_unknown)
            || has_fault("reads-token") && is_unreadable()
        {
            return None;
        }
        let old = std::mem::replace(&mut self.tokens, tokens);
        if has_fault("keeps-refresh-token") && !old.is_null() {
            self.tokens["refresh_token"] = old["refresh_token"].clone();
        }
        Some(())
    }
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn json_of(response: Response) -> Option<Value> {
    (200..300).contains(&response.status).then(|| response.json())
}
