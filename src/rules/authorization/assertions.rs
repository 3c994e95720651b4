//! Signed statements in the place of a login: client assertions, workload identities and identity grants.

use serde_json::{Map, Value};
use url::Url;

use super::fields::{Fields, Scopes, strings};
use super::memory::Scene;
use super::metadata::GRANT_PROFILES;
use super::steps::Visit;
use super::targets;
use super::verdicts::Verdicts;
use crate::protocol::oauth::{IDENTITY_GRANT, IDENTITY_PROFILE, JWT_BEARER, address};
use crate::rulebook::{Level, Rule};
use crate::state::timing;
use crate::syntax::text::quote;

const CLIENT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const GRANT_MEDIA_TYPE: &str = "oauth-id-jag+jwt";

/// What redaction kept of a JWT.
#[derive(Clone, Copy)]
pub struct Jwt<'a>(&'a Map<String, Value>);

impl<'a> Jwt<'a> {
    pub fn behind(pseudonym: Option<&str>, scene: &Scene<'a>) -> Option<Jwt<'a>> {
        scene.cx.secrets.get(pseudonym?)?.claims.as_ref().map(Jwt)
    }

    /// Whether the secret is known, and known not to be a JWT.
    pub fn is_ruled_out(pseudonym: &str, scene: &Scene) -> bool {
        scene.cx.secrets.get(pseudonym).is_some_and(|secret| secret.claims.is_none())
    }

    pub fn has(self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        self.0.get(name)?.as_str()
    }

    pub fn list(self, name: &str) -> Vec<&'a str> {
        strings(self.0.get(name))
    }

    /// Some issuers write the claim as an array.
    pub fn scopes(self) -> Scopes<'a> {
        self.list("scope").into_iter().flat_map(str::split_whitespace).collect()
    }

    pub fn first_missing(self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| !self.has(name))
    }

    /// How many seconds before the response's `Date` the time in `claim` lies.
    pub fn age(self, claim: &str, scene: &Scene) -> Option<f64> {
        let date = scene.exchange.response_head()?.get("Date")?;
        let now = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(&*date).ok()?;
        Some(now.as_second() as f64 - self.0.get(claim)?.as_f64()?)
    }

    /// Why nobody may accept it, whoever it is for.
    fn defect(self, scene: &Scene) -> Option<&'static str> {
        let is_expired = self.age("exp", scene).is_some_and(|age| age > timing::CLOCK_SKEW.as_secs_f64());
        (self.get("alg") == Some("none")).then_some("is not signed").or(is_expired.then_some("has expired"))
    }

    fn is_for_another(self, visit: &Visit, endpoint: &Url, scene: &Scene) -> bool {
        let is_here = |name: &&str| {
            let url = name.parse::<Url>().ok();
            Some(*name) == visit.issuer.name()
                || url.is_some_and(|url| [&address(endpoint), &visit.issuer.address].contains(&&address(&url)))
        };
        self.has("aud")
            && visit.issuer.metadata.is_some()
            && !scene.resource.is_relayed
            && !self.list("aud").iter().any(is_here)
    }
}

pub fn redeems_identity_grant(visit: &Visit, scene: &Scene) -> bool {
    let assertion = visit.request.get("assertion");
    assertion.is_some_and(|assertion| scene.memory.identity_grants.contains(assertion))
        || Jwt::behind(assertion, scene).is_some_and(|grant| grant.get("typ") == Some(GRANT_MEDIA_TYPE))
}

pub fn token_request(visit: &Visit, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &*visit.request;
    if let Some(assertion) = request.get("client_assertion") {
        let fault = match Jwt::behind(Some(assertion), scene) {
            _ if request.get("client_assertion_type") != Some(CLIENT_ASSERTION) => {
                Some("lacks the jwt-bearer `client_assertion_type`".into())
            }
            Some(jwt) => fault(jwt, visit, url, scene),
            None => Jwt::is_ruled_out(assertion, scene).then(|| "is not a signed JWT".into()),
        };
        verdicts.judge(
            Rule::AssertionInvalid,
            request.at("client_assertion"),
            fault.map(|fault| format!("the client assertion {fault}")),
        );
        accepted("client_assertion", visit, url, scene, verdicts);
    }
    let Some(assertion) = request.get("assertion").filter(|_| visit.grant_type() == JWT_BEARER) else { return };
    accepted("assertion", visit, url, scene, verdicts);
    let is_grant = redeems_identity_grant(visit, scene);
    if let Some(jwt) = Jwt::behind(Some(assertion), scene).filter(|_| !is_grant) {
        let certain = fault(jwt, visit, url, scene);
        // A platform mints the token, and often leaves these out.
        let fault = certain.clone().or(jwt.first_missing(&["iat", "jti"]).map(|name| format!("has no `{name}` claim")));
        let problem = fault.map(|fault| format!("the assertion {fault}"));
        verdicts.judge(Rule::AssertionInvalid, request.at("assertion"), problem).doubtful_unless(certain.is_some());
    }
    let Some((response, metadata)) = visit.issued().zip(visit.issuer.metadata.as_ref()) else { return };
    let is_listed = metadata.lists("grant_types_supported", JWT_BEARER);
    let (name, problem) = match () {
        _ if !is_listed => {
            ("grant_types_supported", Some("the server accepts the jwt-bearer grant but does not list it"))
        }
        _ => (
            GRANT_PROFILES,
            (is_grant && !metadata.lists(GRANT_PROFILES, IDENTITY_PROFILE))
                .then_some("the server accepts identity grants but does not list their profile"),
        ),
    };
    verdicts.judge(Rule::FeatureNotAdvertised, metadata.at(name), problem).doubtful_unless(!is_listed);
    if is_grant {
        verdicts
            .fail_if(response.has("refresh_token"), Rule::TokenResponseMalformed, response.at("refresh_token"), || {
                "a refresh token was issued for an identity grant, which takes the identity provider out of later logins"
            })
            .at_most(Level::Should);
    }
}

fn fault(jwt: Jwt, visit: &Visit, url: &Url, scene: &Scene) -> Option<String> {
    let missing = jwt.first_missing(&["iss", "sub", "aud", "exp"]).map(|name| format!("has no `{name}` claim"));
    let is_foreign = jwt.is_for_another(visit, url, scene);
    missing
        .or(jwt.defect(scene).map(str::to_owned))
        .or(is_foreign
            .then(|| format!("is for {}, not for this authorization server", quote(&jwt.list("aud").join(" ")))))
}

/// Judges the server that issued a token for the JWT in the parameter `name`.
fn accepted(name: &str, visit: &Visit, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let Some((jwt, response)) = Jwt::behind(visit.request.get(name), scene).zip(visit.issued()) else { return };
    let is_grant = name == "assertion" && redeems_identity_grant(visit, scene);
    let is_stranger = is_grant && jwt.get("client_id").zip(visit.client_id()).is_some_and(|(named, id)| named != id);
    let certain = jwt.defect(scene).or(is_stranger.then_some("names another client"));
    // A server may answer to further names.
    let is_foreign = name != "subject_token" && jwt.is_for_another(visit, url, scene);
    let problem = certain
        .or(is_foreign.then_some("is for another audience"))
        .map(|fault| format!("the server issued a token although `{name}` {fault}"));
    verdicts
        .judge(Rule::GrantNotValidated, response.at("access_token"), problem)
        .doubtful_unless(certain.is_some() || is_grant);
}

pub fn identity_exchange(visit: &Visit, url: &Url, scene: &Scene, verdicts: &mut Verdicts) {
    let request = &*visit.request;
    let issuers = scene.resource.issuers();
    let is_unlisted = !issuers.is_empty()
        && !request
            .url("audience")
            .is_some_and(|audience| issuers.iter().any(|issuer| address(issuer) == address(&audience)));
    let problem =
        match request.first_missing(&["requested_token_type", "audience", "subject_token", "subject_token_type"]) {
            Some(name) => Some(format!("the token exchange has no `{name}`")),
            None => (is_unlisted && !scene.resource.is_relayed)
                .then(|| "`audience` is not the issuer of the MCP server's authorization server".into()),
        };
    verdicts.judge(Rule::IdentityExchangeMalformed, request.at("audience"), problem);
    targets::resource_value(request, scene, verdicts);
    accepted("subject_token", visit, url, scene, verdicts);
    if let Some(response) = visit.issued() {
        identity_grant(request, response, scene, verdicts);
    }
}

fn identity_grant(request: &Fields, response: &Fields, scene: &Scene, verdicts: &mut Verdicts) {
    let mut report = |broken: bool, name: &str, problem: &str, level| {
        verdicts.fail_if(broken, Rule::IdentityGrantMalformed, response.at(name), || problem).at_most(level);
    };
    report(
        response.get("issued_token_type") != Some(IDENTITY_GRANT),
        "issued_token_type",
        "`issued_token_type` is not the id-jag type",
        Level::Must,
    );
    report(
        !response.get("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("N_A")),
        "token_type",
        "`token_type` is not `N_A`",
        Level::Must,
    );
    report(!response.has("expires_in"), "expires_in", "the response has no `expires_in`", Level::Should);
    report(response.has("refresh_token"), "refresh_token", "the response has a refresh token", Level::Should);
    let Some(grant) = Jwt::behind(response.get("access_token"), scene) else { return };
    report(
        grant.get("typ") != Some(GRANT_MEDIA_TYPE),
        "access_token",
        "the grant's `typ` is not `oauth-id-jag+jwt`",
        Level::Must,
    );
    if let Some(name) = grant.first_missing(&["iss", "sub", "aud", "client_id", "jti", "exp", "iat"]) {
        report(true, "access_token", &format!("the grant has no `{name}` claim"), Level::Must);
    }
    let (named, asked) = (grant.list("resource"), request.list("resource"));
    let is_other = !named.is_empty()
        && !asked.is_empty()
        && !named.iter().any(|name| asked.contains(name) || scene.resource.is_named(name));
    report(is_other, "access_token", "the grant's `resource` is not the MCP server", Level::Must);
    let is_changed = request.has("scope") && grant.has("scope") && grant.scopes() != request.scopes();
    report(
        is_changed && !response.has("scope"),
        "scope",
        "the grant has another scope than was asked for, and the response does not say so",
        Level::Must,
    );
}
