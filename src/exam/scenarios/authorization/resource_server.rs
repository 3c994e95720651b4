//! What stands before the MCP server: its metadata, and the check of each request's token.

use std::sync::Arc;

use serde_json::{Value, json};

use super::dpop::Nonce;
use super::grant_store::{GrantStore, Token};
use super::jwt::ALGORITHM;
use super::plan::{Login, Milestone, TokenExpiry, Variant};
use super::wire::Refusal;
use crate::exam::{Reply, Request};
use crate::protocol::names::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use crate::protocol::oauth::{RESOURCE_METADATA, covers};

const LIST: &str = "tools/list";
const CALL: &str = "tools/call";
/// Each time that a client has been challenged this often, it gets a 403 without one, which ends its loop.
const MAX_SCOPE_CHALLENGES: u32 = 6;

/// Enough to show a refresh token being rotated. With no end, a client that lists anew after each login would never finish.
const MAX_EXPIRIES: u32 = 2;

pub struct ResourceServer {
    /// The last issuer takes over once a token has expired.
    issuers: Vec<String>,
    login: Arc<Login>,
    nonce: Nonce,
}

enum Denial {
    Anonymous,
    Token(&'static str),
    Proof(Refusal),
    Scope(&'static str),
}

impl ResourceServer {
    pub fn new(issuers: Vec<String>, login: Arc<Login>) -> ResourceServer {
        ResourceServer { issuers, login, nonce: Nonce::new() }
    }

    pub fn answer(&self, request: &Request) -> Option<Reply> {
        let mut grants = self.login.grants();
        if request.path() == self.login.plan.resource_metadata {
            self.login.reach(Milestone::ResourceMetadata);
            return Some(Reply::json(200, &self.metadata(&grants)));
        }
        if request.path().trim_end_matches('/') != "/mcp" {
            return None;
        }
        let message = request.json();
        let method = message["method"].as_str().unwrap_or_default();
        if let Err(denial) = self.admit(request, method, &mut grants) {
            return Some(self.deny(denial, &mut grants));
        }
        let milestones: &[Milestone] = match method {
            LIST => &[Milestone::Listing],
            CALL if grants.expiries > 0 => &[Milestone::CallAfterExpiry],
            CALL => &[Milestone::Listing, Milestone::Call],
            _ => &[],
        };
        milestones.iter().for_each(|milestone| self.login.reach(*milestone));
        None
    }

    fn issuer(&self, has_expired: bool) -> Option<&String> {
        if has_expired { self.issuers.last() } else { self.issuers.first() }
    }

    fn metadata(&self, grants: &GrantStore) -> Value {
        let (login, plan, issuer) = (&self.login, &self.login.plan, self.issuer(grants.expiries > 0));
        let resource = match plan.variant {
            Variant::OtherResource => issuer.map(|other| format!("{other}/mcp")),
            _ if plan.resource_metadata == RESOURCE_METADATA => Some(login.origin.clone()),
            _ => Some(login.url.clone()),
        };
        let is_bound = plan.variant == Variant::Dpop;
        login.document(json!({
            "resource": resource,
            "authorization_servers": [issuer],
            "scopes_supported": plan.scopes.of_resource,
            "dpop_bound_access_tokens_required": is_bound.then_some(true),
            "dpop_signing_alg_values_supported": is_bound.then_some([ALGORITHM]),
        }))
    }

    fn admit(&self, request: &Request, method: &str, grants: &mut GrantStore) -> Result<(), Denial> {
        let plan = &self.login.plan;
        let token = grants.access_tokens.get_mut(&presented(request, plan.variant).ok_or(Denial::Anonymous)?);
        let token = token.ok_or(Denial::Token("the token is unknown"))?;
        if plan.variant == Variant::ChecksAudience && !self.is_audience_of(token) {
            return Err(Denial::Token("the token is not for this resource"));
        }
        if let Some(key) = &token.key
            && *key != self.nonce.proven_key(request).map_err(Denial::Proof)?
        {
            return Err(Denial::Proof(Refusal("invalid_dpop_proof", "the token is bound to another key")));
        }
        // Other requests may be under way beside these, and two refusals at once would start a race to renew.
        let has_expired = match plan.expiry {
            TokenExpiry::Never => false,
            TokenExpiry::Expires => token.was_used && matches!(method, LIST | CALL) && grants.expiries < MAX_EXPIRIES,
            TokenExpiry::Moves => token.was_used && method == CALL && self.issuer(true) != Some(&token.consent.issuer),
        };
        if has_expired {
            grants.expiries += 1;
            return Err(Denial::Token("the token is no longer valid"));
        }
        let needed = match method {
            LIST => plan.scopes.to_list,
            CALL => plan.scopes.to_call,
            _ => None,
        };
        if let Some(scope) = needed.filter(|scope| !token.consent.scopes.contains(scope)) {
            return Err(Denial::Scope(scope));
        }
        token.was_used = true;
        Ok(())
    }

    fn is_audience_of(&self, token: &Token) -> bool {
        let audience = token.audience.as_ref().and_then(|audience| audience.parse().ok());
        audience.zip(self.login.url.parse().ok()).is_some_and(|(audience, own)| covers(&audience, &own))
    }

    fn deny(&self, denial: Denial, grants: &mut GrantStore) -> Reply {
        let first = self.login.plan.scopes.challenged;
        match denial {
            Denial::Anonymous => self.challenge(401, None, first),
            Denial::Token(why) => self.challenge(401, Some(Refusal("invalid_token", why)), first),
            Denial::Proof(refusal) => self.nonce.offer(self.challenge(401, Some(refusal), first)),
            Denial::Scope(_) if grants.scope_refusals == MAX_SCOPE_CHALLENGES => {
                grants.scope_refusals = 0;
                Reply::text(403, "This scope is never granted. Stop asking.")
            }
            Denial::Scope(needed) => {
                grants.scope_refusals += 1;
                self.login.reach(Milestone::ScopeRefusal);
                // Until 2026-07-28 it was for the server to repeat the earlier scopes.
                let earlier = first.filter(|first| *first != needed && !self.login.revision.is_stateless());
                let scope = earlier.map_or_else(|| needed.into(), |earlier| format!("{earlier} {needed}"));
                self.challenge(403, Some(Refusal("insufficient_scope", "the token lacks a scope")), Some(&scope))
            }
        }
    }

    fn challenge(&self, status: u16, refusal: Option<Refusal>, scope: Option<&str>) -> Reply {
        let (plan, is_bound) = (&self.login.plan, self.login.plan.variant == Variant::Dpop);
        let metadata = format!("{}{}", self.login.origin, plan.resource_metadata);
        let parameters = [
            ("realm", Some("exam")),
            ("error", refusal.map(|refusal| refusal.0)),
            ("scope", scope),
            ("algs", is_bound.then_some(ALGORITHM)),
            ("resource_metadata", plan.names_metadata.then_some(&*metadata)),
        ];
        let given: Vec<_> =
            parameters.iter().filter_map(|(name, value)| Some(format!("{name}=\"{}\"", (*value)?))).collect();
        let challenge = format!("{} {}", if is_bound { "DPoP" } else { "Bearer" }, given.join(", "));
        let reply = refusal.map_or_else(|| Reply::empty(status), |refusal| Reply::json(status, &refusal.body()));
        reply.header(WWW_AUTHENTICATE, &challenge)
    }
}

/// Returns the request's token under any scheme, since the rules report a wrong scheme.
fn presented(request: &Request, variant: Variant) -> Option<String> {
    let in_header = request.header(AUTHORIZATION).and_then(|value| value.rsplit(' ').next()).map(str::to_owned);
    let in_query = request.url.query_pairs().find(|(name, _)| name == "access_token" && variant == Variant::ReadsQuery);
    in_header.or(in_query.map(|(_, token)| token.into_owned()))
}
