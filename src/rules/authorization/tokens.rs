//! Where and how the client sends its tokens.

use url::Url;

use super::context::Login;
use super::discovery::is_alias;
use super::dpop::dpop_proof_invalid;
use super::revisions::SINCE_JUNE_2025;
use crate::capture::record::Header;
use crate::protocol::locality::{is_internal, is_loopback};
use crate::protocol::names::header::AUTHORIZATION;
use crate::protocol::names::media;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::state::credentials::{DPOP, EndpointCall, Grant, OPENING, RefreshToken, is_missing_value};
use crate::state::timing;
use crate::syntax::text::quote;

pub fn check_request(login: &Login, out: &mut Findings) {
    token_in_url(login, out);
    if login.request().lacks(AUTHORIZATION) {
        if login.resource.is_protected() || !login.store.access_tokens.is_empty() {
            token_scheme_wrong(login, out);
        }
        if login.resource.is_protected() {
            token_omitted(false, login, out);
        }
        return;
    }
    let Some((scheme, token)) = login.request().get(AUTHORIZATION).and(login.exchange.token()) else { return };
    token_omitted(true, login, out);
    token_over_plain_http(scheme, token, login, out);
    if scheme.eq_ignore_ascii_case(DPOP) {
        dpop_proof_invalid(None, login, out);
    }
    token_scheme_wrong(login, out);
    token_sent_elsewhere(Recipient::McpServer(token), login, out);
}

/// A client with a stored token meets no challenge until it errs, so the first one may show a fault of its own request.
pub fn check_refusal(login: &Login, out: &mut Findings) {
    if login.exchange.status() != Some(401) || login.resource.uses_oauth() {
        return;
    }
    if login.uses_oauth() && login.store.access_tokens.is_empty() {
        token_scheme_wrong(login, out);
    }
    if login.request().lacks(AUTHORIZATION) && !login.resource.is_protected() {
        token_omitted(false, login, out);
    }
}

/// Checks an exchange that is not known to be MCP.
pub fn check_other(url: &Url, login: &Login, out: &mut Findings) {
    token_sent_elsewhere(Recipient::Other(url), login, out);
    // A refused GET of HTTP+SSE never shows that it was MCP, except by its token.
    if login.request().accepts(media::EVENT_STREAM) && url.query_pairs().any(|(_, value)| holds_token(&value, login)) {
        token_in_url(login, out);
    }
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
        || accepted.may_be_dropped
        || grant.is_some_and(|grant| grant.is_ending(sent))
        || token_header(login).is_some()
        || exchange.url.as_ref().is_some_and(|url| token_parameter(url, login).is_some());
    // Without a session, this may be a second copy of the program that has yet to log in.
    let is_same_client = caller != exchange.agent()
        || grant.is_some() && (accepted.connection.is_none() || accepted.connection == request.connection);
    // A client whose token has ended asks for a new challenge with its next call.
    let may_have_ended = grant.and_then(|grant| grant.lifetime()).is_none()
        && exchange.sole_request().is_some()
        && sent.at.saturating_sub(accepted.since.at) > timing::CLOCK_SKEW;
    if !is_excused {
        let message = format!("this {} has no Authorization, although the client holds a token", request.method);
        let draft = out.report(Rule::TokenOmitted, login.request(), message);
        draft.should_unless(is_same_client && !may_have_ended).related(accepted.since, "the token was accepted here");
    }
}

fn token_over_plain_http(scheme: &str, token: &str, login: &Login, out: &mut Findings) {
    let is_token =
        ["Bearer", DPOP].iter().any(|own| scheme.eq_ignore_ascii_case(own)) && !is_missing_value(Some(token));
    let (Some(url), head) = (login.exchange.url.as_ref().filter(|_| is_token), login.request()) else { return };
    let came_by_tls = || {
        head.get("X-Forwarded-Proto").is_some_and(|first| first.starts_with("https"))
            || head.get("Forwarded").is_some_and(|hops| hops.contains("proto=https"))
    };
    let is_plain = url.scheme() == "http" && !is_loopback(url) && !came_by_tls();
    out.report_if(is_plain, Rule::TokenOverPlainHttp, head.at(AUTHORIZATION), || "a token was sent over plain http")
        .should_unless(!is_plain || !is_internal(url));
}

fn token_scheme_wrong(login: &Login, out: &mut Findings) {
    let (rule, head) = (Rule::TokenSchemeWrong, login.request());
    if let Some((scheme, token)) = head.get(AUTHORIZATION).and(login.exchange.token()) {
        if !login.is_access_token(token) {
            return out.abstained(rule);
        }
        let due = if login.is_bound(token).unwrap_or(login.exchange.uses_dpop()) { DPOP } else { "Bearer" };
        let shown = || if scheme.is_empty() { "no scheme".into() } else { quote(scheme) };
        let message = || format!("the access token follows {} instead of `{due}`", shown());
        out.report_if(!scheme.eq_ignore_ascii_case(due), rule, head.at(AUTHORIZATION), message)
            .clause_if(due == DPOP, "dpop.scheme");
    } else if let Some(header) = token_header(login).filter(|_| head.lacks(AUTHORIZATION)) {
        let message = format!("the access token is in {} instead of Authorization", quote(&header.name));
        out.report(rule, head.at(&header.name), message);
    }
}

pub enum Recipient<'a> {
    /// With the token in `Authorization`.
    McpServer(&'a str),
    TokenEndpoint(&'a EndpointCall, &'a RefreshToken),
    /// Any URL that does not serve MCP.
    Other(&'a Url),
}

pub fn token_sent_elsewhere(recipient: Recipient, login: &Login, out: &mut Findings) {
    let (rule, resource, place) = (Rule::TokenSentElsewhere, login.resource, login.request().at(AUTHORIZATION));
    let misplaced = |target: &str, url: &Url| {
        format!("the token for {} was sent to {}", quote(target), quote(&url.origin().ascii_serialization()))
    };
    match recipient {
        Recipient::McpServer(token) if login.store.refresh_tokens.contains(token) && !login.is_access_token(token) => {
            out.report(rule, place, "the refresh token was sent to the MCP server")
                .clause("authorization.refresh-token-confidential");
        }
        Recipient::McpServer(token) if let Some(metadata) = &resource.metadata => {
            let (is_read, listed) = (metadata.location.precedes(&login.exchange.request.0), resource.issuers());
            let problem = match (login.grant(), login.stored(token)) {
                _ if !is_read || listed.is_empty() => return,
                (Some(grant), _) if grant.issuer.metadata.is_some() => {
                    // A server that has moved to another issuer may be sent its old token until the client has a new one.
                    let was_its_own =
                        resource.is_target_of(&grant.request) && grant.response.location.precedes(&metadata.location);
                    (!listed.iter().any(|url| grant.issuer.is_at(url)) && !was_its_own).then(|| {
                        format!("the token is from {}, which this server does not list", quote(&grant.issuer.address))
                    })
                }
                (None, Some((stored, first))) if stored.resource != login.key && !first.issuers().is_empty() => {
                    let is_shared = |own: &Url| listed.iter().any(|url| url.origin() == own.origin());
                    (!first.issuers().iter().any(is_shared))
                        .then(|| "the token is one that a server with other issuers has accepted".into())
                }
                _ => return,
            };
            out.report_some(problem, rule, place)
                .only_in(SINCE_JUNE_2025)
                .related(metadata.at("authorization_servers"), "its authorization servers")
                .clause("authorization.only-own-issuers-tokens");
        }
        Recipient::McpServer(token) => {
            let Some(url) = resource.url.as_ref().filter(|_| login.store.resources.iter().nth(1).is_some()) else {
                return;
            };
            let targets = targets(token, login.grant(), login);
            if let Some(target) = targets.iter().find(|name| is_other_server(name, login))
                && !targets.iter().any(|name| is_at(name, url))
            {
                out.report(rule, place, misplaced(target, url));
            }
        }
        Recipient::TokenEndpoint(call, token) => {
            let (from, to) = (&token.issuer.address, &call.issuer.address);
            let message = || match token.grant {
                Some(_) => format!("the refresh token from {} was sent to {}", quote(from), quote(to)),
                None => format!("one refresh token was sent to both {} and {}", quote(from), quote(to)),
            };
            let is_foreign = from != to && !token.issuer.is_at(&call.url);
            out.report_if(is_foreign, rule, call.request.at("refresh_token"), message)
                .clause("authorization.refresh-token-confidential");
        }
        Recipient::Other(url) => {
            let Some((_, token)) = login.exchange.token().filter(|(_, token)| login.is_access_token(token)) else {
                return;
            };
            let targets = targets(token, login.grant(), login);
            let is_due = match login.grant() {
                Some(grant) => grant.issuer.is_at(url) || !grant.request.has("resource"),
                // Any audience but an MCP server may be a name for this recipient.
                None => {
                    targets.iter().any(|name| login.store.server_named(name).is_none())
                        || login.jwt(Some(token)).and_then(|jwt| jwt.get("iss")).is_some_and(|name| is_at(name, url))
                        || resource.issuers().iter().any(|issuer| issuer.origin() == url.origin())
                        || login.store.issuers.iter().any(|(_, issuer)| issuer.is_at(url))
                }
            };
            let is_due = is_due || resource.shares_origin(url) || targets.iter().any(|name| is_at(name, url));
            if let Some(target) = targets.first().filter(|name| !is_due && name.parse::<Url>().is_ok()) {
                out.report(rule, place, misplaced(target, url));
            }
        }
    }
}

/// Returns the resources that a token was requested for, and then those that it names itself.
fn targets<'a>(token: &str, grant: Option<&'a Grant>, login: &Login<'a>) -> Vec<&'a str> {
    grant.iter().flat_map(|grant| grant.request.list("resource")).chain(login.audience(token)).collect()
}

fn is_at(name: &str, url: &Url) -> bool {
    name.parse::<Url>().is_ok_and(|name| name.origin() == url.origin() || is_alias(&name, url))
}

/// Returns true if `name` stands for an MCP server in the recording that is at another origin than this one.
pub fn is_other_server(name: &str, login: &Login) -> bool {
    let other = login.store.server_named(name).and_then(|server| server.url.as_ref());
    other.zip(login.resource.url.as_ref()).is_some_and(|(other, own)| !is_at(other.as_str(), own))
}

/// Returns the name of the parameter that holds an access token.
pub fn token_parameter(url: &Url, login: &Login) -> Option<String> {
    let is_sent = |value: &str| login.exchange.token().is_some_and(|(_, token)| token == value);
    let is_token = |name: &str, value: &str| name == "access_token" || is_sent(value) || holds_token(value, login);
    let found = url.query_pairs().find(|(name, value)| !is_missing_value(Some(value)) && is_token(name, value));
    found.map(|(name, _)| name.into_owned())
}

/// Returns the header that holds a known access token.
fn token_header<'a>(login: &Login<'a>) -> Option<&'a Header> {
    login.request().headers.iter().find(|header| holds_token(&header.value, login))
}

/// Returns true if `value` is an access token, with or without a scheme before it.
fn holds_token(value: &str, login: &Login) -> bool {
    value.rsplit(' ').next().is_some_and(|token| login.is_access_token(token))
}
