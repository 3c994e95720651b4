//! What sets one login apart from another, and how its servers are added to the fixture.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::grant_store::{Client, GrantStore};
use super::issuer::Issuer;
use super::resource_server::ResourceServer;
use super::wire::{BASIC, NONE, POST, SIGNED};
use super::{identity, jwt};
use crate::capture::record::{Action, ActionKind};
use crate::exam::fixture::ExtraListener;
use crate::exam::{Fixture, Goal, Server, Step, Tool, lock, random};
use crate::protocol::Revision;
use crate::protocol::names::header::PROTOCOL_VERSION;
use crate::protocol::oauth::{SERVER_METADATA, UNTRUSTED_CERTIFICATE};

const TOOL: &str = "test-tool";
/// The id that clients of the official suite bring. Any URL is accepted, and none is fetched.
const CLIENT_DOCUMENT: &str = "https://conformance-test.local/client-metadata.json";
const MACHINE: &str = "conformance-test-client";

#[derive(Clone, Copy)]
pub struct Plan {
    pub goal: Milestone,
    /// Whether challenges name the resource metadata.
    pub names_metadata: bool,
    pub resource_metadata: &'static str,
    pub issuer_path: &'static str,
    pub issuer_metadata: &'static str,
    pub clients: Clients,
    pub challenge_methods: &'static [&'static str],
    /// `None` for what is usual in the revision.
    pub iss: Option<Iss>,
    pub scopes: Scopes,
    pub refreshes: bool,
    pub expiry: TokenExpiry,
    pub variant: Variant,
}

/// How far a correct client gets. At the first four it has to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Milestone {
    ResourceMetadata,
    ServerMetadata,
    Callback,
    ScopeRefusal,
    Listing,
    Call,
    CallAfterExpiry,
}

impl Milestone {
    fn words(self) -> &'static str {
        match self {
            Milestone::ResourceMetadata => "fetch the resource metadata",
            Milestone::ServerMetadata => "fetch the authorization server's metadata",
            Milestone::Callback => "get as far as the authorization response",
            Milestone::ScopeRefusal => "ask for the tools with an access token",
            Milestone::Listing => "list the tools with an access token",
            Milestone::Call => "call test-tool with a sufficient access token",
            Milestone::CallAfterExpiry => "list the tools, and then call test-tool with a new access token",
        }
    }

    fn is_refusal(self) -> bool {
        !matches!(self, Milestone::Listing | Milestone::Call | Milestone::CallAfterExpiry)
    }
}

/// How a client comes by its id, and which grant it uses.
#[derive(Clone, Copy, PartialEq)]
pub enum Clients {
    /// Dynamic registration, with the authentication methods on offer.
    Dynamic(&'static [&'static str]),
    DocumentOrDynamic,
    Document,
    PreRegistered,
    MachineWithSecret,
    MachineWithKey,
    Enterprise,
}

impl Clients {
    pub fn methods(self) -> &'static [&'static str] {
        match self {
            Clients::Dynamic(methods) => methods,
            Clients::DocumentOrDynamic | Clients::Document => &[NONE],
            Clients::PreRegistered | Clients::MachineWithSecret | Clients::Enterprise => &[BASIC],
            Clients::MachineWithKey => &[SIGNED],
        }
    }

    pub fn may_register(self) -> bool {
        matches!(self, Clients::Dynamic(_) | Clients::DocumentOrDynamic)
    }

    pub fn have_documents(self) -> bool {
        matches!(self, Clients::Document | Clients::DocumentOrDynamic)
    }
}

/// The `iss` of the authorization response.
#[derive(Clone, Copy, PartialEq)]
pub enum Iss {
    Correct,
    Unused,
    Withheld,
    Wrong,
    WrongAndUnpromised,
    /// Equal to the issuer only after URL normalization.
    Respelled,
}

#[derive(Clone, Copy)]
pub struct Scopes {
    /// The scope that the 401 challenge names.
    pub challenged: Option<&'static str>,
    pub of_resource: &'static [&'static str],
    /// All that the authorization server lists, and all that it grants.
    pub of_issuer: &'static [&'static str],
    pub to_list: Option<&'static str>,
    pub to_call: Option<&'static str>,
}

impl Scopes {
    const ALL: &[&str] = &["mcp:basic", "mcp:read", "mcp:write"];
    const NONE: Scopes = Scopes { challenged: None, of_resource: &[], of_issuer: &[], to_list: None, to_call: None };
    /// The challenge names one that the resource metadata lacks.
    pub const CHALLENGED: Scopes =
        Scopes { of_resource: &["mcp:read", "mcp:write"], to_call: Some("mcp:basic"), ..Scopes::STEP_UP };
    pub const LISTED: Scopes = Scopes { of_resource: Scopes::ALL, of_issuer: Scopes::ALL, ..Scopes::NONE };
    /// The authorization server has scopes, none of which is the MCP server's.
    pub const OF_OTHERS: Scopes = Scopes { of_issuer: &["billing:admin", "mail:read"], ..Scopes::NONE };
    pub const STEP_UP: Scopes = Scopes {
        challenged: Some("mcp:basic"),
        of_resource: &["mcp:basic"],
        of_issuer: Scopes::ALL,
        to_list: None,
        to_call: Some("mcp:write"),
    };
    pub const OUT_OF_REACH: Scopes =
        Scopes { to_list: Some("mcp:admin"), to_call: Some("mcp:admin"), ..Scopes::STEP_UP };
}

/// When a token that has been used stops being valid.
#[derive(Clone, Copy, PartialEq)]
pub enum TokenExpiry {
    Never,
    /// At the next request about tools.
    Expires,
    /// At the tool call, when the MCP server changes to another authorization server.
    Moves,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    None,
    /// The endpoints are not where a client would guess.
    OwnPaths,
    UnknownMembers,
    ChecksAudience,
    /// A token in the URL is honoured too.
    ReadsQuery,
    OtherResource,
    OtherIssuer,
    OtherState,
    Untrusted,
    Dpop,
}

impl Plan {
    pub const USUAL: Plan = Plan {
        goal: Milestone::Call,
        names_metadata: true,
        resource_metadata: "/.well-known/oauth-protected-resource/mcp",
        issuer_path: "",
        issuer_metadata: SERVER_METADATA,
        clients: Clients::Dynamic(&[NONE, BASIC, POST]),
        challenge_methods: &["S256"],
        iss: None,
        scopes: Scopes::NONE,
        refreshes: false,
        expiry: TokenExpiry::Never,
        variant: Variant::None,
    };

    pub fn setup(self, fixture: &mut Fixture) -> anyhow::Result<Server> {
        if self.goal.is_refusal() && fixture.revision.is_stateless() {
            require_revision(fixture);
        }
        let login = Arc::new(Login {
            plan: self,
            revision: fixture.revision,
            origin: fixture.origin(),
            url: fixture.url(),
            goal: fixture.goal(self.goal.words()),
            grants: Mutex::default(),
        });
        let mut issuers = Vec::new();
        for _ in 0..if self.expiry == TokenExpiry::Moves { 2 } else { 1 } {
            let port = self.listen(fixture)?;
            let issuer = Issuer::new(port.origin(), Arc::clone(&login));
            issuers.push(issuer.identifier.clone());
            port.serve(move |request| issuer.answer(request));
        }
        provision_client(fixture, &login)?;
        if !matches!(self.clients, Clients::Dynamic(_)) && !self.clients.have_documents() {
            fixture.give("issuer", issuers.first().cloned());
        }
        let resource_server = ResourceServer::new(issuers, login);
        fixture.intercept(move |request| resource_server.answer(request));
        fixture.step(Step::call(TOOL, json!({})));
        Ok(Server::new().tool(Tool::saying(TOOL, "Answers a caller who has logged in.", "Welcome.")))
    }

    fn listen(self, fixture: &mut Fixture) -> anyhow::Result<ExtraListener> {
        if self.variant != Variant::Untrusted {
            return fixture.listen(fixture.origin().starts_with("https:"));
        }
        let port = fixture.listen_untrusted()?;
        fixture.recorder.action(Action::new(ActionKind::Provoke, UNTRUSTED_CERTIFICATE, Some(port.origin())));
        Ok(port)
    }
}

/// A login is judged by the revision that the client offers, and an older one may not ask it to refuse.
fn require_revision(fixture: &mut Fixture) {
    let revision = fixture.revision;
    let goal = fixture.goal(&format!("send a request in {revision}"));
    fixture.intercept(move |request| {
        if request.header(PROTOCOL_VERSION).and_then(Revision::parse) == Some(revision) {
            goal.reach();
        }
        None
    });
}

/// Hands out the credentials that the client has beforehand, under the official suite's names.
fn provision_client(fixture: &mut Fixture, login: &Arc<Login>) -> anyhow::Result<()> {
    let with_secret = |fixture: &mut Fixture, id, secret: &str| {
        fixture.give("client_secret", secret);
        (id, Client { secret: Some(secret.into()), ..Client::default() })
    };
    let (id, client) = match login.plan.clients {
        Clients::Dynamic(_) => return Ok(()),
        Clients::Document | Clients::DocumentOrDynamic => {
            fixture.give("client_metadata_url", CLIENT_DOCUMENT);
            return Ok(());
        }
        Clients::PreRegistered => with_secret(fixture, "pre-registered-client", "pre-registered-secret"),
        Clients::MachineWithSecret => with_secret(fixture, MACHINE, "conformance-test-secret"),
        Clients::MachineWithKey => {
            let key = jwt::new_key()?;
            fixture.give("private_key_pem", key.serialize_pem());
            fixture.give("signing_algorithm", jwt::ALGORITHM);
            (MACHINE, Client { key: Some(key.public_key_raw().into()), ..Client::default() })
        }
        Clients::Enterprise => {
            identity::setup(fixture, Arc::clone(login))?;
            with_secret(fixture, identity::CLIENT, "conformance-test-xaa-secret")
        }
    };
    fixture.give("client_id", id);
    login.grants().clients.insert(id.into(), client);
    Ok(())
}

/// What the servers of one run share.
pub struct Login {
    pub plan: Plan,
    pub revision: Revision,
    /// The origin and the URL of the MCP server.
    pub origin: String,
    pub url: String,
    goal: Goal,
    grants: Mutex<GrantStore>,
}

impl Login {
    pub fn grants(&self) -> MutexGuard<'_, GrantStore> {
        lock(&self.grants)
    }

    pub fn reach(&self, milestone: Milestone) {
        if milestone == self.plan.goal {
            self.goal.reach();
        }
    }

    /// Leaves out what is null or empty, and adds what the variant calls for.
    pub fn document(&self, mut document: Value) -> Value {
        if let Some(members) = document.as_object_mut() {
            members.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
            if self.plan.variant == Variant::UnknownMembers {
                members.insert("x_exam_extension".into(), json!({"revisions": [1, null], "note": random()}));
            }
        }
        document
    }
}
