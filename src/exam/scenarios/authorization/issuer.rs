//! An authorization server: its metadata, registration, and a user who consents at once.

use std::sync::Arc;

use serde_json::{Value, json};
use url::Url;

use super::dpop::Nonce;
use super::grant_store::{Client, Consent};
use super::jwt::ALGORITHM;
use super::plan::{Clients, Iss, Login, Milestone, Variant};
use super::tokens;
use super::wire::{BASIC, NONE, Parameters, Refusal, private};
use crate::exam::{Reply, Request, random};
use crate::protocol::oauth::{IDENTITY_PROFILE, JWT_BEARER, OPENID_METADATA};

const METHOD: &str = "token_endpoint_auth_method";

pub struct Issuer {
    pub identifier: String,
    pub login: Arc<Login>,
    pub nonce: Nonce,
    origin: String,
    /// The path above its endpoints.
    folder: &'static str,
}

impl Issuer {
    pub fn new(origin: String, login: Arc<Login>) -> Issuer {
        let plan = login.plan;
        let folder = if plan.variant == Variant::OwnPaths { "/oauth2/v7" } else { plan.issuer_path };
        Issuer { identifier: format!("{origin}{}", plan.issuer_path), login, nonce: Nonce::new(), origin, folder }
    }

    pub fn answer(&self, request: &Request) -> Reply {
        let plan = &self.login.plan;
        match (request.method.as_str(), request.path().strip_prefix(self.folder)) {
            ("GET", _) if request.path() == plan.issuer_metadata => {
                self.login.reach(Milestone::ServerMetadata);
                Reply::json(200, &self.metadata())
            }
            ("GET", Some("/keys")) => Reply::json(200, &json!({"keys": []})),
            ("POST", Some("/register")) if plan.clients.may_register() => self.register(request.json()),
            ("GET" | "POST", Some("/authorize")) => match self.authorize(&Parameters::of(request)) {
                Ok(callback) => Reply::empty(302).header("Location", callback.as_str()),
                Err(refusal) => private(400, &refusal.body()),
            },
            ("POST", Some("/token")) => tokens::answer(self, request),
            _ => Reply::empty(404),
        }
    }

    /// What the user allows of the scopes that were asked for.
    pub fn consent(&self, asked: &Parameters) -> Consent {
        let is_asked = |scope: &&str| asked.get("scope").is_some_and(|all| all.split(' ').any(|one| one == *scope));
        let scopes = self.login.plan.scopes.of_issuer.iter().copied().filter(is_asked).collect();
        Consent { issuer: self.identifier.clone(), scopes }
    }

    pub fn grant_types(&self) -> &'static [&'static str] {
        match self.login.plan.clients {
            Clients::MachineWithSecret | Clients::MachineWithKey => &["client_credentials"],
            Clients::Enterprise => &[JWT_BEARER],
            _ => &["authorization_code", "refresh_token"],
        }
    }

    /// Another issuer, at an origin that is still the exam's own.
    fn other_issuer(&self) -> String {
        format!("{}/other-issuer", self.login.origin)
    }

    fn name(&self) -> String {
        if self.login.plan.variant == Variant::OtherIssuer { self.other_issuer() } else { self.identifier.clone() }
    }

    fn iss(&self) -> Iss {
        self.login.plan.iss.unwrap_or(if self.login.revision.is_stateless() { Iss::Correct } else { Iss::Unused })
    }

    fn metadata(&self) -> Value {
        let plan = &self.login.plan;
        let endpoint = |name| format!("{}{}/{name}", self.origin, self.folder);
        let is_openid = plan.issuer_metadata.contains(OPENID_METADATA);
        let promises_iss = !matches!(self.iss(), Iss::Unused | Iss::WrongAndUnpromised);
        self.login.document(json!({
            "issuer": self.name(),
            "authorization_endpoint": endpoint("authorize"),
            "token_endpoint": endpoint("token"),
            "registration_endpoint": plan.clients.may_register().then(|| endpoint("register")),
            "client_id_metadata_document_supported": plan.clients.have_documents().then_some(true),
            "response_types_supported": ["code"],
            "grant_types_supported": self.grant_types(),
            "scopes_supported": plan.scopes.of_issuer,
            "code_challenge_methods_supported": plan.challenge_methods,
            "token_endpoint_auth_methods_supported": plan.clients.methods(),
            "token_endpoint_auth_signing_alg_values_supported":
                (plan.clients == Clients::MachineWithKey).then_some([ALGORITHM]),
            "authorization_response_iss_parameter_supported": promises_iss.then_some(true),
            "authorization_grant_profiles_supported":
                (plan.clients == Clients::Enterprise).then_some([IDENTITY_PROFILE]),
            "dpop_signing_alg_values_supported": (plan.variant == Variant::Dpop).then_some([ALGORITHM]),
            "jwks_uri": is_openid.then(|| endpoint("keys")),
            "subject_types_supported": is_openid.then_some(["public"]),
            "id_token_signing_alg_values_supported": is_openid.then_some(["RS256"]),
        }))
    }

    fn register(&self, mut registration: Value) -> Reply {
        if !registration.is_object() {
            return Refusal("invalid_client_metadata", "send the registration as a JSON object").reply();
        }
        let offered = self.login.plan.clients.methods();
        let wanted = offered.iter().find(|method| registration[METHOD] == **method);
        let method = *wanted.or(offered.first()).unwrap_or(&BASIC);
        let (id, secret) = (format!("client-{}", random()), (method != NONE).then(random));
        let redirect_uri = registration["redirect_uris"][0].as_str().map(str::to_owned);
        registration[METHOD] = method.into();
        registration["client_id"] = id.as_str().into();
        registration["client_secret"] = secret.clone().into();
        registration["client_secret_expires_at"] = secret.as_ref().map(|_| 0).into();
        self.login.grants().clients.insert(id, Client { secret, key: None, redirect_uri, is_dynamic: true });
        private(201, &self.login.document(registration))
    }

    /// A URL is taken for a metadata document whether or not those are on offer, since the rules can tell.
    pub fn client(&self, id: &str) -> Result<Client, Refusal> {
        let (known, clients) = (self.login.grants().clients.get(id).cloned(), self.login.plan.clients);
        let is_document = (clients.have_documents() || clients.may_register()) && id.contains("://");
        known.or(is_document.then(Client::default)).ok_or(Refusal("invalid_client", "the client_id is not registered"))
    }

    /// Where the browser goes next.
    fn authorize(&self, asked: &Parameters) -> Result<Url, Refusal> {
        if !self.grant_types().contains(&"authorization_code") {
            return Err(Refusal("unauthorized_client", "use a grant that the metadata lists"));
        }
        let client = self.client(asked.get("client_id").unwrap_or_default())?;
        let target = asked.get("redirect_uri").or(client.redirect_uri.as_deref()).and_then(|uri| uri.parse().ok());
        let mut callback: Url = target.ok_or(Refusal("invalid_request", "send an absolute redirect_uri"))?;
        let (code, variant) = (random(), self.login.plan.variant);
        self.login.grants().codes.insert(code.clone(), self.consent(asked));
        let state = asked.get("state").map(|sent| if variant == Variant::OtherState { random() } else { sent.into() });
        let iss = match self.iss() {
            Iss::Correct => Some(self.name()),
            Iss::Unused | Iss::Withheld => None,
            Iss::Wrong | Iss::WrongAndUnpromised => Some(self.other_issuer()),
            Iss::Respelled => Some(self.name() + "/"),
        };
        let extra = (variant == Variant::UnknownMembers).then(|| "1".into());
        let parameters = [("code", Some(code)), ("state", state), ("iss", iss), ("x_exam_extension", extra)];
        callback
            .query_pairs_mut()
            .extend_pairs(parameters.into_iter().filter_map(|(name, value)| Some((name, value?))));
        self.login.reach(Milestone::Callback);
        Ok(callback)
    }
}
