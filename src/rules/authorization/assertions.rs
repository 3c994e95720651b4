//! Signed statements in the place of a login: client assertions, workload identities and identity grants.

use serde_json::{Map, Value};
use url::Url;

use super::context::Login;
use super::{grants, targets};
use crate::protocol::oauth::{IDENTITY_GRANT, address};
use crate::rulebook::Level::{self, Must, Should};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::credentials::{EndpointCall, Fields, Resource, Scopes, strings};
use crate::state::timing;
use crate::syntax::text::quote;

const ASSERTION_TYPES: &str = "urn:ietf:params:oauth:client-assertion-type:";
const GRANT_MEDIA_TYPE: &str = "oauth-id-jag+jwt";

/// What redaction kept of a JWT.
#[derive(Clone, Copy)]
pub struct Jwt<'a>(pub &'a Map<String, Value>);

impl<'a> Jwt<'a> {
    pub fn has(self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        self.0.get(name)?.as_str()
    }

    pub fn list(self, name: &str) -> Vec<&'a str> {
        strings(self.0.get(name))
    }

    /// `typ` is a media type, whose letter case is free and whose prefix may be left out.
    pub fn has_type(self, wanted: &str) -> bool {
        self.get("typ").is_some_and(|own| own.to_ascii_lowercase().trim_start_matches("application/") == wanted)
    }

    /// Some issuers write the claim as an array.
    pub fn scopes(self) -> Scopes<'a> {
        self.list("scope").into_iter().flat_map(str::split_whitespace).collect()
    }

    pub fn first_missing(self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| !self.has(name))
    }

    /// Returns how many seconds before the request the time in `claim` lies, by the clock of the response's `Date`.
    pub fn age(self, claim: &str, login: &Login) -> Option<f64> {
        let date = login.exchange.response_head()?.get("Date")?;
        let now = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(&*date).ok()?;
        let taken = login.exchange.response.as_ref()?.0.at.saturating_sub(login.exchange.request.0.at);
        Some(now.as_second() as f64 - taken.as_secs_f64() - self.0.get(claim)?.as_f64()?)
    }

    /// Returns why nobody may accept it, whoever it is for.
    pub fn defect(self, login: &Login) -> Option<&'static str> {
        let is_expired = self.age("exp", login).is_some_and(|age| age > timing::CLOCK_SKEW.as_secs_f64());
        (self.get("alg") == Some("none")).then_some("is not signed").or(is_expired.then_some("has expired"))
    }

    pub fn is_for_another(self, EndpointCall { url, issuer, .. }: &EndpointCall, login: &Login) -> bool {
        let is_own = |named: String| named == address(url) || named == issuer.address;
        let is_here = |name: &&str| Some(*name) == issuer.name() || name.parse().is_ok_and(|url| is_own(address(&url)));
        let knows_names = issuer.metadata.is_some() && !login.resource.is_relayed;
        self.has("aud") && knows_names && !self.list("aud").iter().any(is_here)
    }

    /// Returns why the authorization server in `call` may not accept it as an assertion.
    fn fault(self, call: &EndpointCall, login: &Login) -> Option<(String, Level)> {
        let missing = self.first_missing(&["iss", "sub", "aud", "exp"]).map(|name| format!("has no `{name}` claim"));
        let certain = missing.or(self.defect(login).map(str::to_owned)).map(|fault| (fault, Must));
        let audience = self.list("aud");
        // A server that accepts it may answer to further names, though not to the MCP server's.
        let may_be_alias = call.issued().is_some() && !audience.iter().any(|name| login.resource.is_named(name));
        let foreign = format!("is for {}, not for this authorization server", quote(&audience.join(" ")));
        certain.or(self.is_for_another(call, login).then_some((foreign, if may_be_alias { Should } else { Must })))
    }
}

pub fn redeems_identity_grant(call: &EndpointCall, login: &Login) -> bool {
    let assertion = call.request.get("assertion");
    assertion.is_some_and(|assertion| login.store.identity_grants.contains(assertion))
        || login.jwt(assertion).is_some_and(|grant| grant.has_type(GRANT_MEDIA_TYPE))
}

pub fn assertion_invalid(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (rule, request) = (Rule::AssertionInvalid, &call.request);
    let mut report = |fault: Option<(String, Level)>, name: &str, noun: &str| {
        let level = fault.as_ref().map_or(Must, |(_, level)| *level);
        out.report_some(fault.map(|(fault, _)| format!("the {noun} {fault}")), rule, request.at(name))
            .at_most(level)
            .clause_if(name == "assertion", "workload.jwt-claims");
    };
    if let Some(assertion) = request.get("client_assertion") {
        let kind = request.get("client_assertion_type").and_then(|kind| kind.strip_prefix(ASSERTION_TYPES));
        let fault = match (kind, login.jwt(Some(assertion))) {
            (Some("jwt-bearer"), Some(jwt)) => jwt.fault(call, login),
            (Some("jwt-bearer"), None) => login.is_opaque(assertion).then(|| ("is not a signed JWT".into(), Must)),
            (Some("saml2-bearer" | "jwt-spiffe"), _) => None,
            _ => Some(("lacks the jwt-bearer `client_assertion_type`".into(), Must)),
        };
        report(fault, "client_assertion", "client assertion");
    }
    if let Some(jwt) = login.jwt(call.assertion()).filter(|_| !redeems_identity_grant(call, login)) {
        // A platform mints the token, and often leaves these out.
        let missing = jwt.first_missing(&["iat", "jti"]).map(|name| (format!("has no `{name}` claim"), Should));
        report(jwt.fault(call, login).or(missing), "assertion", "assertion");
    }
}

pub fn check_exchange(call: &EndpointCall, login: &Login, out: &mut Findings) {
    identity_exchange_malformed(&call.request, login.resource, out);
    targets::resource_parameter_wrong(call, login, out);
    grants::grant_not_validated(call, login, out);
    identity_grant_malformed(call, login, out);
    if login.granted(call).is_some() {
        grants::token_response_cacheable(login, out);
    }
}

fn identity_exchange_malformed(request: &Fields, resource: &Resource, out: &mut Findings) {
    let (issuers, audience) = (resource.issuers(), request.url("audience").as_ref().map(address));
    let is_unlisted = !issuers.is_empty() && issuers.iter().all(|issuer| Some(address(issuer)) != audience);
    let missing = request.first_missing(&["requested_token_type", "audience", "subject_token", "subject_token_type"]);
    let foreign = (is_unlisted && !resource.is_relayed)
        .then(|| "`audience` is not the issuer of the MCP server's authorization server".into());
    // Without `resource`, a request for a distant audience may be for another MCP server.
    let is_near = |url: Url| resource.shares_origin(&url) || issuers.iter().any(|own| own.origin() == url.origin());
    let is_certain = missing.is_some() || request.has("resource") || request.url("audience").is_none_or(is_near);
    let problem = missing.map(|name| format!("the token exchange has no `{name}`")).or(foreign);
    out.report_some(problem, Rule::IdentityExchangeMalformed, request.at("audience")).should_unless(is_certain);
}

fn identity_grant_malformed(call: &EndpointCall, login: &Login, out: &mut Findings) {
    let (request, Some(response)) = (&call.request, call.issued()) else { return };
    let mut report = |broken: bool, name: &str, problem: &str, level| {
        out.report_if(broken, Rule::IdentityGrantMalformed, response.at(name), || problem)
            .at_most(level)
            .clause_if(name == "access_token", "enterprise.grant-claims");
    };
    let has_type = response.get("issued_token_type") == Some(IDENTITY_GRANT);
    report(!has_type, "issued_token_type", "`issued_token_type` is not the id-jag type", Must);
    report(!response.has_token_type("N_A"), "token_type", "`token_type` is not `N_A`", Must);
    report(!response.has("expires_in"), "expires_in", "the response has no `expires_in`", Should);
    report(response.has("refresh_token"), "refresh_token", "the response has a refresh token", Should);
    let is_opaque = response.get("access_token").is_some_and(|grant| login.is_opaque(grant));
    report(is_opaque, "access_token", "the grant is not a signed JWT", Must);
    let Some(grant) = login.jwt(response.get("access_token")) else { return };
    let has_type = grant.has_type(GRANT_MEDIA_TYPE);
    report(!has_type, "access_token", "the grant's `typ` is not `oauth-id-jag+jwt`", Must);
    if let Some(name) = grant.first_missing(&["iss", "sub", "aud", "client_id", "jti", "exp", "iat"]) {
        report(true, "access_token", &format!("the grant has no `{name}` claim"), Must);
    }
    let (named, asked) = (grant.list("resource"), request.list("resource"));
    let is_wanted = |name: &&str| asked.contains(name) || login.resource.is_named(name);
    let is_other = !named.is_empty() && !asked.is_empty() && !named.iter().any(is_wanted);
    report(is_other, "access_token", "the grant's `resource` is not the MCP server", Must);
    let is_changed = request.has("scope") && grant.has("scope") && grant.scopes() != request.scopes();
    let message = "the grant has another scope than was asked for, and the response does not say so";
    report(is_changed && !response.has("scope"), "scope", message, Must);
}
