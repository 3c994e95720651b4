//! What logins have discovered and issued: resources, issuers, clients, codes and grants.
//!
//! A credential that was issued before the recording began is tracked from its first use.

mod fields;
mod http;
mod issued;
mod steps;
mod tracker;

use std::cell::OnceCell;
use std::rc::Rc;

use url::Url;

use super::{Evidence, Id, Table, WireLocation};
use crate::protocol::oauth::{address, covers};
use crate::protocol::{Revision, Revisions};
pub use fields::{Fields, Scopes, is_missing_value, scopes, strings};
pub use http::{DPOP, INSUFFICIENT_SCOPE, OPENING};
pub use issued::{Grant, KnownClient, RefreshToken, StoredToken};
pub use steps::{AUTH_METHODS, CLIENT_DOCUMENTS, EndpointCall, LoginRole, Step, is_url};

/// The key of the server that a login is for, until MCP traffic shows which that is.
pub const UNSEEN: u64 = u64::MAX;

/// An MCP server.
#[derive(Default)]
pub struct Resource {
    pub url: Option<Url>,
    /// The revision that the client last offered, and the one that the server agreed to.
    pub offered: Option<Revision>,
    pub agreed: Option<Revision>,
    /// The revisions to judge by, for metadata that was saved without any traffic.
    pub assumed: Option<Revisions>,
    /// It has resource metadata, which 2025-03-26 does not know. `None` if nobody looked.
    pub has_metadata: Option<bool>,
    /// mcplint stood in for its metadata, so the client worked with other URLs than those recorded.
    pub is_relayed: bool,
    pub challenge: Option<LatestChallenge>,
    pub metadata: Option<Rc<Fields>>,
    /// Where `metadata` was found.
    pub metadata_source: Option<Url>,
    pub was_looked_up: bool,
    /// Some step of a login at it has worked.
    pub has_login: bool,
    /// After a challenge, it served a request with what may be a fixed key.
    pub took_key: bool,
    /// It has offered or honoured the DPoP scheme.
    pub knows_dpop: bool,
    /// A token was issued for it, and it has yet to accept one.
    pub awaits_token: bool,
    /// The latest authorization request.
    pub asked: Option<Rc<Fields>>,
    /// Every scope that a challenge named.
    pub challenged_scopes: Table<Id, (), 256>,
    /// The operations that it refused to a caller without credentials.
    pub protected: Table<u64, Input, 256>,
    /// By operation, the refusals since it was last served.
    pub refusals: Table<u64, RefusalStreak, 256>,
    /// By caller, the token that last worked.
    pub accepted: Table<u64, AcceptedToken, 1024>,
}

/// The digests of what may differ between two requests for one operation.
#[derive(Clone, Copy)]
pub struct Input {
    pub query: u64,
    pub arguments: u64,
}

/// What the latest challenge asked of the client.
pub struct LatestChallenge {
    pub place: Evidence,
    pub is_step_up: bool,
    pub scope: Option<String>,
    pub metadata_url: Option<Url>,
    /// No authorization has been attempted since.
    pub is_open: bool,
}

/// The refusals of one call in a row.
pub struct RefusalStreak {
    pub place: Evidence,
    pub is_step_up: bool,
    pub scope: Option<String>,
    /// The digest of the refused credential, and how often in a row it was.
    pub credential: u64,
    pub repeats: u32,
    /// How many credentials were refused.
    pub credentials: u32,
}

/// A token with which the server served a request.
pub struct AcceptedToken {
    pub token: String,
    pub since: WireLocation,
    pub connection: Option<String>,
    /// Since then a refresh was refused, a token was revoked or a new login began.
    pub may_be_dropped: bool,
}

impl Resource {
    /// Returns true if it is known to want credentials of some kind.
    pub fn is_protected(&self) -> bool {
        self.challenge.is_some() || self.metadata.is_some()
    }

    pub fn uses_oauth(&self) -> bool {
        self.has_login || self.has_metadata == Some(true)
    }

    pub fn issuers(&self) -> Vec<Url> {
        let listed = self.metadata.iter().flat_map(|metadata| metadata.list("authorization_servers"));
        listed.filter_map(|issuer| issuer.parse().ok()).collect()
    }

    pub fn lists(&self, issuer: &Issuer) -> bool {
        self.issuers().iter().any(|listed| address(listed) == issuer.address)
    }

    pub fn shares_origin(&self, url: &Url) -> bool {
        self.url.as_ref().is_some_and(|own| own.origin() == url.origin())
    }

    /// Returns true if `name` is its URL, a URL above it, or what its metadata calls it.
    pub fn is_named(&self, name: &str) -> bool {
        let Ok(name) = name.parse::<Url>() else { return false };
        let declared = self.metadata.as_ref().and_then(|metadata| metadata.url("resource"));
        self.url.as_ref().is_some_and(|url| covers(&name, url))
            || declared.is_some_and(|declared| address(&declared) == address(&name))
    }

    /// Returns true if a `resource` parameter of `request` names it.
    pub fn is_target_of(&self, request: &Fields) -> bool {
        request.list("resource").iter().any(|name| self.is_named(name))
    }

    /// Returns the URL that its latest challenge gave for its metadata.
    pub fn metadata_url(&self) -> Option<&Url> {
        self.challenge.as_ref()?.metadata_url.as_ref()
    }

    pub fn supported_scopes(&self) -> Scopes<'_> {
        self.metadata.iter().flat_map(|metadata| metadata.list("scopes_supported")).collect()
    }
}

/// An authorization server.
pub struct Issuer {
    /// The address of the identifier by which it was looked up.
    pub address: String,
    pub metadata: Option<Rc<Fields>>,
}

impl Issuer {
    pub fn unpublished(url: &Url) -> Rc<Issuer> {
        Rc::new(Issuer { address: url.origin().ascii_serialization(), metadata: None })
    }

    /// Returns the strings of an array in its metadata.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.metadata.as_ref().map(|metadata| metadata.list(name)).unwrap_or_default()
    }

    /// Returns a flag of its metadata, or `None` if it has no metadata.
    pub fn supports(&self, name: &str) -> Option<bool> {
        Some(self.metadata.as_ref()?.is_true(name))
    }

    /// Returns the `issuer` that its metadata states.
    pub fn name(&self) -> Option<&str> {
        self.metadata.as_ref()?.get("issuer")
    }

    pub fn endpoint(&self, name: &str) -> Option<Url> {
        self.metadata.as_ref()?.url(name)
    }

    /// Returns true if its metadata names anything at the origin of `url`.
    pub fn is_at(&self, url: &Url) -> bool {
        let values = self.metadata.iter().flat_map(|metadata| metadata.values.values());
        let mut named = values.filter_map(|value| value.as_str()).chain([&*self.address]);
        named.any(|text| text.parse::<Url>().is_ok_and(|own| own.origin() == url.origin()))
    }
}

/// What a client registered, or published in its metadata document.
pub struct Client {
    pub declared: Rc<Fields>,
    /// What the authorization server goes by.
    pub registered: Rc<Fields>,
}

/// One trip through the browser.
pub struct Attempt {
    pub request: Rc<Fields>,
    pub issuer: Rc<Issuer>,
    pub resource: u64,
    /// The address of the redirect URI that it names, or of the only registered one.
    pub redirect: Option<String>,
    pub callback: OnceCell<Rc<Fields>>,
}

#[derive(Default)]
pub struct Code {
    pub attempt: Option<Rc<Attempt>>,
    pub redeemed: Option<Rc<Grant>>,
}

#[derive(Default)]
pub struct Credentials {
    /// By endpoint number. The one challenged last is the newest. Each table here forgets its oldest entry past its
    /// limit, and the rules that need that entry abstain.
    pub resources: Table<u64, Resource, 64>,
    /// By address, whether a metadata URL gave a document.
    pub lookups: Table<Id, Option<bool>, 1024>,
    pub issuers: Table<String, Rc<Issuer>, 64>,
    /// By issuer and client id.
    pub clients: Table<(Id, Id), Client, 256>,
    /// By client id, its metadata document; `None` for one that is not a JSON object.
    pub documents: Table<Id, Option<Client>, 64>,
    /// The client ids whose registration or document has changed, so that a server may go by either.
    pub revised: Table<Id, (), 256>,
    /// By issuer and client id.
    pub known_clients: Table<(Id, Id), KnownClient, 256>,
    pub attempts: Table<u64, Rc<Attempt>, 256>,
    pub codes: Table<Id, Code, 256>,
    pub access_tokens: Table<String, Rc<Grant>, 1024>,
    pub stored_tokens: Table<String, StoredToken, 1024>,
    pub refresh_tokens: Table<String, RefreshToken, 1024>,
    pub identity_grants: Table<String, (), 256>,
    /// Each DPoP proof that was sent, and each URL whose latest answer asked for a nonce. Reuse of a forgotten proof is
    /// missed.
    pub proofs: Table<Id, (), 4096>,
    pub nonce_demands: Table<Id, WireLocation, 64>,
}

impl Credentials {
    pub fn lookup(&self, url: &str) -> Option<bool> {
        *self.lookups.get(&Id::from(url))?
    }

    pub fn was_tried(&self, url: &str) -> bool {
        self.lookups.contains(&Id::from(url))
    }

    pub fn has_registered(&self, issuer: &Issuer, id: &str) -> bool {
        self.clients.contains(&(Id::from(&*issuer.address), Id::from(id)))
    }

    pub fn client(&self, issuer: &Issuer, id: &str) -> Option<&Client> {
        let registered = self.clients.get(&(Id::from(&*issuer.address), Id::from(id)));
        let client = registered.or_else(|| self.documents.get(&Id::from(id))?.as_ref());
        client.filter(|_| !self.revised.contains(&Id::from(id)))
    }

    pub fn known_client(&self, issuer: &Issuer, id: &str) -> Option<&KnownClient> {
        self.known_clients.get(&(Id::from(&*issuer.address), Id::from(id)))
    }

    /// Returns the MCP server that `name` stands for.
    pub fn server_named(&self, name: &str) -> Option<&Resource> {
        self.resources.iter().map(|(_, resource)| resource).find(|resource| resource.is_named(name))
    }

    pub fn code(&self, request: &Fields) -> Option<&Code> {
        self.codes.get(&Id::from(request.get("code")?))
    }
}
