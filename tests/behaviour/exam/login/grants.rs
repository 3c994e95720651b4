//! From the metadata to a token.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::discovery::{Challenge, Discovered};
use super::signing::{Key, digest, now, random};
use super::{Login, Request, has_fault, json_of};
use crate::exam::context;

const CALLBACK: &str = "http://127.0.0.1/callback";
const METHOD: &str = "token_endpoint_auth_method";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

type Form = Vec<(&'static str, String)>;

fn form<const N: usize>(pairs: [(&'static str, &str); N]) -> Form {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

fn encode(form: &Form) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish()
}

fn post(request: Request, form: &Form) -> Request {
    request.body("application/x-www-form-urlencoded", encode(form))
}

fn resource(found: &Discovered) -> Form {
    let name = found.resource["resource"].as_str().filter(|_| !has_fault("no-resource"));
    name.map(|name| form([("resource", name)])).unwrap_or_default()
}

impl Login {
    pub(super) fn obtain(&mut self, found: &Discovered, challenge: &Challenge) -> Option<Value> {
        if self.client.is_null() {
            self.client = identify(found)?;
        }
        let refresh_token = self.tokens["refresh_token"].as_str();
        let assumed = (has_fault("assumes-refresh") && !self.tokens.is_null()).then_some("");
        let grant = match refresh_token.or(assumed).filter(|_| !challenge.is_step_up) {
            Some(token) => form([("grant_type", "refresh_token"), ("refresh_token", token)]),
            None if found.offers("grant_types_supported", "client_credentials") => {
                form([("grant_type", "client_credentials")])
            }
            None if found.offers("grant_types_supported", JWT_BEARER) => {
                form([("grant_type", JWT_BEARER), ("assertion", &identity_grant(found)?)])
            }
            None => self.authorize(found, challenge)?,
        };
        let request = self.authenticated(found, [grant, resource(found)].concat())?;
        json_of(match &mut self.prover {
            Some(prover) => prover.send(request, None)?,
            None => request.send()?,
        })
    }

    fn authorize(&mut self, found: &Discovered, challenge: &Challenge) -> Option<Form> {
        if !found.offers("code_challenge_methods_supported", "S256") && !has_fault("assumes-pkce") {
            return None;
        }
        let scopes = found.scopes(challenge);
        self.scopes.retain(|earlier| !scopes.contains(earlier) && !has_fault("drops-scopes"));
        self.scopes.extend(scopes);
        let (state, verifier, id) = (random(), random(), self.client["client_id"].as_str()?);
        let mut asked =
            form([("response_type", "code"), ("client_id", id), ("redirect_uri", CALLBACK), ("state", &state)]);
        asked.extend(resource(found));
        asked.extend((!self.scopes.is_empty()).then(|| ("scope", self.scopes.join(" "))));
        if has_fault("plain-challenge") {
            asked.extend(form([("code_challenge", &verifier), ("code_challenge_method", "plain")]));
        } else if !has_fault("no-pkce") {
            asked.extend(form([("code_challenge", &digest(&verifier)), ("code_challenge_method", "S256")]));
        }
        let page = format!("{}?{}", found.server["authorization_endpoint"].as_str()?, encode(&asked));
        let callback = Url::parse(Request::new("GET", &page).send()?.header("Location")?).ok()?;
        let answer: BTreeMap<_, _> = callback.query_pairs().into_owned().collect();
        if answer.get("state") != Some(&state) && !has_fault("ignores-state") || !is_from(found, answer.get("iss")) {
            return None;
        }
        let mut grant =
            form([("grant_type", "authorization_code"), ("code", answer.get("code")?), ("redirect_uri", CALLBACK)]);
        let verifier = if has_fault("other-verifier") { random() } else { verifier };
        grant.extend((!has_fault("no-pkce")).then_some(("code_verifier", verifier)));
        Some(grant)
    }

    fn authenticated(&self, found: &Discovered, mut grant: Form) -> Option<Request> {
        let mut request = Request::new("POST", found.server["token_endpoint"].as_str()?);
        let id = self.client["client_id"].as_str()?;
        let secret = self.client["client_secret"].as_str().filter(|_| !has_fault("no-secret"));
        let is_in_body = (self.client[METHOD] == "client_secret_post") != has_fault("other-method");
        match (secret.map(|secret| if has_fault("wrong-secret") { "wrong" } else { secret }), is_in_body) {
            (Some(secret), true) => grant.extend(form([("client_id", id), ("client_secret", secret)])),
            (Some(secret), false) => {
                request =
                    request.header("Authorization", &format!("Basic {}", STANDARD.encode([id, secret].join(":"))));
            }
            (None, _) => grant.extend(form([("client_id", id)])),
        }
        if let Some(pem) = self.client["private_key_pem"].as_str() {
            let key = if has_fault("wrong-key") { Key::new() } else { Key::from_pem(pem) };
            let audience =
                if has_fault("assertion-for-resource") { &found.resource["resource"] } else { &found.server["issuer"] };
            let claims = json!({"iss": id, "sub": id, "aud": audience, "jti": random(), "exp": now() + 60});
            grant.extend(form([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", &key.sign(&json!({"alg": "ES256"}), &claims)),
            ]));
        }
        Some(post(request, &grant))
    }
}

/// The client's id and credentials, by the best way on offer.
fn identify(found: &Discovered) -> Option<Value> {
    let given = context();
    if given["client_id"].is_string() {
        return Some(given);
    }
    if found.server["client_id_metadata_document_supported"] == true && !has_fault("always-registers") {
        let id = given["client_metadata_url"].as_str()?;
        return Some(
            json!({"client_id": if has_fault("plain-client-id") { id.replace("https", "http") } else { id.into() }}),
        );
    }
    let endpoint = match has_fault("guesses-registration") {
        true => format!("{}/register", found.server["issuer"].as_str()?),
        false => found.server["registration_endpoint"].as_str()?.to_owned(),
    };
    let mut registration = json!({
        "client_name": "test client",
        "redirect_uris": [CALLBACK],
        "grant_types": ["authorization_code", "refresh_token"],
        METHOD: "none",
    });
    if !has_fault("no-application-type") {
        registration["application_type"] = "native".into();
    }
    json_of(Request::new("POST", &endpoint).body("application/json", registration.to_string()).send()?)
}

fn is_from(found: &Discovered, iss: Option<&String>) -> bool {
    let is_promised = found.server["authorization_response_iss_parameter_supported"] == true;
    let issuer = found.server["issuer"].as_str().unwrap();
    match iss {
        _ if has_fault("ignores-iss") || !is_promised && has_fault("iss-only-if-promised") => true,
        Some(iss) if has_fault("normalizes-iss") => Url::parse(iss) == Url::parse(issuer),
        Some(iss) => iss == issuer,
        None => (!is_promised || has_fault("iss-only-if-sent")) && !has_fault("demands-iss"),
    }
}

fn identity_grant(found: &Discovered) -> Option<String> {
    let given = context();
    let audience = if has_fault("grant-for-resource") { &found.resource["resource"] } else { &found.server["issuer"] };
    let exchange = form([
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:id-jag"),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:id_token"),
        ("subject_token", given["idp_id_token"].as_str()?),
        ("client_id", given["idp_client_id"].as_str()?),
        ("audience", audience.as_str()?),
    ]);
    let request =
        post(Request::new("POST", given["idp_token_endpoint"].as_str()?), &[exchange, resource(found)].concat());
    Some(json_of(request.send()?)?["access_token"].as_str()?.to_owned())
}
