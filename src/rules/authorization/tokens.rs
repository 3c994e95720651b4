//! Where and how the client sends its tokens.

use std::time::Duration;

use url::Url;

use super::context::Login;
use super::dpop::dpop_proof_invalid;
use super::revisions::SINCE_JUNE_2025;
use crate::capture::record::Header;
use crate::protocol::locality::{is_internal, is_loopback};
use crate::protocol::names::header::AUTHORIZATION;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::credentials::{DPOP, EndpointCall, Grant, OPENING};
use crate::syntax::text::quote;

pub fn check_request(login: &Login, out: &mut Findings) {
    token_in_url(login, out);
    if login.request().lacks(AUTHORIZATION) {
        if !login.store.access_tokens.is_empty() || !login.resource.accepted.is_empty() {
            token_scheme_wrong(None, login, out);
            token_omitted(false, login, out);
        }
        return;
    }
    let Some((scheme, token)) = login.request().get(AUTHORIZATION).and(login.exchange.token()) else { return };
    let grant = login.store.access_tokens.get(token).map(|grant| &**grant);
    token_omitted(true, login, out);
    token_over_plain_http(scheme, login, out);
    if scheme.eq_ignore_ascii_case(DPOP) {
        dpop_proof_invalid(None, login, out);
    }
    if let Some(grant) = grant {
        token_scheme_wrong(Some((scheme, grant)), login, out);
    }
    token_sent_elsewhere(Recipient::McpServer(token, grant), login, out);
}

fn token_in_url(login: &Login, out: &mut Findings) {
    let Some(url) = &login.exchange.url else { return };
    let problem =
        token_parameter(url, login).map(|name| format!("the access token is in the URL, as {}", quote(&name)));
    if problem.is_some() || login.exchange.credential().is_some() {
        out.report_some(problem, Rule::TokenInUrl, login.request());
    }
}

fn token_omitted(has_token: bool, login: &Login, out: &mut Findings) {
    let exchange = login.exchange;
    if has_token {
        return out.exercised(Rule::TokenOmitted, login.request());
    }
    let (caller, (sent, request)) = (exchange.caller(login.cx), &exchange.request);
    let Some(accepted) = login.resource.accepted.get(&caller) else { return };
    let grant = login.store.access_tokens.get(&accepted.token);
    let is_excused = exchange.operation() == OPENING
        || !accepted.since.precedes(sent)
        || grant.is_some_and(|grant| grant.expired_before(sent, Duration::ZERO))
        || token_header(login).is_some()
        || exchange.url.as_ref().is_some_and(|url| token_parameter(url, login).is_some());
    // Without a session, this may be a second copy of the program that has yet to log in.
    let is_same_client = caller != exchange.agent()
        || grant.is_some() && (accepted.connection.is_none() || accepted.connection == request.connection);
    if !is_excused {
        let message = format!("this {} has no Authorization, although the client holds a token", request.method);
        let draft = out.report(Rule::TokenOmitted, login.request(), message);
        draft.should_unless(is_same_client).related(accepted.since, "the token was accepted here");
    }
}

fn token_over_plain_http(scheme: &str, login: &Login, out: &mut Findings) {
    let Some(url) = login.exchange.url.as_ref().filter(|_| scheme.eq_ignore_ascii_case("Bearer")) else { return };
    let (is_plain, place) = (url.scheme() == "http" && !is_loopback(url), login.request().at(AUTHORIZATION));
    out.report_if(is_plain, Rule::TokenOverPlainHttp, place, || "a bearer token was sent over plain http")
        .should_unless(!is_internal(url));
}

/// `sent` has the scheme in `Authorization` and the token's grant, unless the request lacks that header.
fn token_scheme_wrong(sent: Option<(&str, &Grant)>, login: &Login, out: &mut Findings) {
    if let Some((scheme, grant)) = sent {
        let due = if grant.response.has_token_type(DPOP) { DPOP } else { "Bearer" };
        let shown = || if scheme.is_empty() { "no scheme".into() } else { quote(scheme) };
        let message = || format!("the access token follows {} instead of `{due}`", shown());
        let place = login.request().at(AUTHORIZATION);
        out.report_if(!scheme.eq_ignore_ascii_case(due), Rule::TokenSchemeWrong, place, message);
    } else if let Some(header) = token_header(login) {
        let message = format!("the access token is in {} instead of Authorization", quote(&header.name));
        out.report(Rule::TokenSchemeWrong, login.request().at(&header.name), message);
    }
}

pub enum Recipient<'a> {
    /// With the token in `Authorization`, and its grant if it is a known access token.
    McpServer(&'a str, Option<&'a Grant>),
    /// With the grant of the refresh token that it got.
    TokenEndpoint(&'a EndpointCall, &'a Grant),
    /// Any URL that does not serve MCP.
    Other(&'a Url),
}

pub fn token_sent_elsewhere(recipient: Recipient, login: &Login, out: &mut Findings) {
    let (rule, resource, place) = (Rule::TokenSentElsewhere, login.resource, login.request().at(AUTHORIZATION));
    match recipient {
        Recipient::McpServer(token, None) => {
            if login.store.refresh_tokens.contains(token) {
                out.report(rule, place, "the refresh token was sent to the MCP server");
            }
        }
        Recipient::McpServer(_, Some(grant)) => {
            let metadata = resource.metadata.as_ref().filter(|read| read.location.precedes(&login.exchange.request.0));
            let listed = resource.issuers();
            let Some(metadata) = metadata.filter(|_| grant.issuer.metadata.is_some() && !listed.is_empty()) else {
                return;
            };
            // A server that has moved to another issuer may be sent its old token until the client has a new one.
            let was_its_own =
                resource.is_target_of(&grant.request) && grant.response.location.precedes(&metadata.location);
            let message =
                || format!("the token is from {}, which this server does not list", quote(&grant.issuer.address));
            out.report_if(!listed.iter().any(|url| grant.issuer.is_at(url)) && !was_its_own, rule, place, message)
                .only_in(SINCE_JUNE_2025)
                .related(metadata.at("authorization_servers"), "its authorization servers");
        }
        Recipient::TokenEndpoint(call, grant) => {
            let (from, to) = (&grant.issuer.address, &call.issuer.address);
            let message = || format!("the refresh token from {} was sent to {}", quote(from), quote(to));
            out.report_if(
                from != to && !grant.issuer.is_at(&call.url),
                rule,
                call.request.at("refresh_token"),
                message,
            );
        }
        Recipient::Other(url) => {
            let Some(grant) = login.grant() else { return };
            let targets: Vec<Url> =
                grant.request.list("resource").iter().filter_map(|name| name.parse().ok()).collect();
            let is_due = grant.issuer.is_at(url) || targets.iter().any(|target| target.origin() == url.origin());
            if let Some(target) = targets.first().filter(|_| !is_due && !resource.shares_origin(url)) {
                let origin = quote(&url.origin().ascii_serialization());
                out.report(rule, place, format!("the token for {} was sent to {origin}", quote(target.as_str())));
            }
        }
    }
}

/// Returns the name of the parameter that holds an access token.
pub fn token_parameter(url: &Url, login: &Login) -> Option<String> {
    let is_sent = |value: &str| login.exchange.token().is_some_and(|(_, token)| token == value);
    let is_token = |value: &str| is_sent(value) || login.store.access_tokens.contains(value);
    let found =
        url.query_pairs().find(|(name, value)| !value.is_empty() && (name == "access_token" || is_token(value)));
    found.map(|(name, _)| name.into_owned())
}

/// Returns the header that holds a known access token.
fn token_header<'a>(login: &Login<'a>) -> Option<&'a Header> {
    let holds_token = |header: &&Header| login.store.access_tokens.contains(header.value.trim_start_matches("Bearer "));
    login.request().headers.iter().find(holds_token)
}
