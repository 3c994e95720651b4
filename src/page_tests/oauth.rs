//! Plays a correct login up to a named step, with the changes that an example makes to that step.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value, json};
use url::{Url, form_urlencoded};

use super::script::{Script, Step};
use crate::protocol::oauth::{RESOURCE_METADATA, SERVER_METADATA};

const ORDER: [&str; 7] = ["challenge", "resource", "server", "register", "authorize", "token", "call"];
const CALLBACK: &str = "http://127.0.0.1:8976/callback";
const CLIENT_DOCUMENT: &str = "https://app.example.com/client.json";
/// The `Date` of every response, and the same in seconds.
const NOW: (&str, u64) = ("Thu, 01 Jan 2026 00:00:00 GMT", 1_767_225_600);

#[derive(Default)]
pub struct Login {
    /// How many of [`ORDER`] are behind it.
    played: usize,
    /// Makes each id, code and token differ from the last.
    serial: usize,
    is_open: bool,
    /// The latest value of everything that was sent or received, by name.
    latest: Map<String, Value>,
}

/// One message. Names that begin with a capital are headers.
#[derive(Default)]
struct Draft {
    /// The URL or the status.
    line: String,
    fields: Vec<(String, Value)>,
    text: Option<String>,
}

impl Draft {
    fn new(line: impl ToString, fields: Value) -> Draft {
        let fields = fields.as_object().unwrap().clone().into_iter().filter(|(_, value)| !value.is_null()).collect();
        Draft { line: line.to_string(), fields, text: None }
    }

    fn get(&self, name: &str) -> Value {
        self.fields.iter().find(|(own, _)| own == name).map_or(Value::Null, |(_, value)| value.clone())
    }

    fn split(&self) -> (Vec<String>, Vec<(String, Value)>) {
        let (headers, members): (Vec<_>, _) =
            self.fields.iter().cloned().partition(|(name, _)| name.starts_with(char::is_uppercase));
        (headers.iter().map(|(name, value)| format!("{name}: {}", text(value))).collect(), members)
    }

    fn form(&self) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.split().1.iter().map(|(name, value)| (name, text(value))))
            .finish()
    }

    fn json(&self) -> String {
        self.text.clone().unwrap_or_else(|| Value::Object(self.split().1.into_iter().collect()).to_string())
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Login {
    fn edit(&self, mut draft: Draft, edits: &[&str]) -> Draft {
        for edit in edits {
            match edit.split_once('=') {
                _ if edit.starts_with('@') => draft.line = self.text_of(&edit[1..]),
                _ if edit.starts_with('!') => draft.text = Some(edit[1..].into()),
                _ if edit.starts_with('-') => draft.fields.retain(|(name, _)| *name != edit[1..]),
                None => draft.line = edit.to_string(),
                Some((name, value)) => {
                    draft.fields.retain(|(own, _)| own != name);
                    let value = if name == "DPoP" { value.replace("$jwt", "$jwt;typ=dpop+jwt") } else { value.into() };
                    draft.fields.push((name.trim_start_matches('+').into(), self.value(&value)));
                }
            }
        }
        draft
    }

    fn value(&self, written: &str) -> Value {
        if let Some(items) = written.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return items.split_terminator(',').collect();
        }
        serde_json::from_str(written).unwrap_or_else(|_| self.text_of(written).into())
    }

    fn text_of(&self, written: &str) -> String {
        match written.split_once('$') {
            Some((before, name)) if name.starts_with("jwt") => before.to_owned() + &self.jwt(name),
            Some((before, "basic")) => {
                before.to_owned()
                    + &STANDARD.encode(format!("{}:{}", self.recall("client_id"), self.recall("client_secret")))
            }
            Some((before, name)) => before.to_owned() + &self.recall(name),
            None => written.to_owned(),
        }
    }

    fn recall(&self, name: &str) -> String {
        self.latest.get(name).map(text).unwrap_or_default()
    }

    /// One that is sound as an assertion, a grant and a proof, with the edits that follow each `;`.
    fn jwt(&self, written: &str) -> String {
        let claims = json!({
            "alg": "ES256", "typ": "JWT", "iss": "https://idp.example.com", "sub": "ada", "aud": self.recall("authority"),
            "client_id": self.recall("client_id"), "jti": self.serial, "iat": NOW.1, "exp": NOW.1 + 300,
            "htm": "POST", "htu": self.recall("target"), "ath": "x", "cnf": {},
        });
        let draft = self.edit(Draft::new("", claims), &written.split(';').skip(1).collect::<Vec<_>>());
        let (header, payload): (Map<_, _>, Map<_, _>) =
            draft.fields.into_iter().partition(|(name, _)| name == "alg" || name == "typ");
        [json!(header), json!(payload), json!(self.serial)]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".")
    }

    fn remember(&mut self, draft: &Draft) {
        self.latest.extend(draft.fields.iter().cloned());
    }

    fn request(&self, step: &str, endpoint: &str) -> Draft {
        let (issuer, known) = (self.recall("authority"), |name: &str| self.latest.get(name).cloned());
        let origin = Url::parse(endpoint).unwrap().origin().ascii_serialization();
        let lookup = json!({"MCP-Protocol-Version": "2025-03-26"});
        let grant = |more: Value| {
            let mut draft =
                Draft::new(format!("{issuer}/token"), json!({"client_id": known("client_id"), "resource": endpoint}));
            draft.fields.extend(Draft::new("", more).fields);
            draft
        };
        match step {
            "challenge" => Draft::default(),
            "call" => Draft::new(
                "",
                json!({"Authorization": known("access_token").map(|token| format!("Bearer {}", text(&token)))}),
            ),
            "resource" => Draft::new(format!("{origin}{RESOURCE_METADATA}/mcp"), lookup),
            "server" => Draft::new(format!("{issuer}{SERVER_METADATA}"), lookup),
            "document" => Draft::new(CLIENT_DOCUMENT, json!({})),
            "register" => Draft::new(format!("{issuer}/register"), client()),
            "authorize" => Draft::new(
                format!("{issuer}/authorize"),
                json!({
                    "response_type": "code", "client_id": known("client_id").unwrap_or(CLIENT_DOCUMENT.into()), "redirect_uri": CALLBACK,
                    "scope": "read", "state": format!("state-{}", self.serial), "resource": endpoint, "code_challenge_method": "S256",
                    "code_challenge": URL_SAFE_NO_PAD.encode(digest(&SHA256, self.recall("verifier").as_bytes())),
                }),
            ),
            "token" => grant(
                json!({"grant_type": "authorization_code", "code": known("code"), "code_verifier": known("verifier")}),
            ),
            "refresh" => grant(json!({"grant_type": "refresh_token", "refresh_token": known("refresh_token")})),
            "credentials" => grant(json!({"grant_type": "client_credentials"})),
            "assertion" => {
                grant(json!({"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": self.jwt("")}))
            }
            "exchange" => Draft::new(
                "https://idp.example.com/token",
                json!({
                    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "audience": issuer, "resource": endpoint,
                    "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag", "subject_token": self.jwt(""),
                    "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
                }),
            ),
            _ => panic!("what is `oauth {step}`?"),
        }
    }

    fn response(&self, step: &str, request: &Draft, endpoint: &str) -> Draft {
        let (issuer, serial) = (self.recall("authority"), self.serial);
        let secret = |kind: &str| format!("{kind}-{serial}-Zq81LmW4xT0c");
        let metadata = Url::parse(endpoint).unwrap().join(&format!("{RESOURCE_METADATA}/mcp")).unwrap().to_string();
        let members = match step {
            "challenge" | "call" => json!({"resource_metadata": metadata, "scope": "read"}),
            "resource" => {
                json!({"resource": endpoint, "authorization_servers": [issuer], "scopes_supported": ["read"]})
            }
            "server" => json!({
                "issuer": issuer, "authorization_endpoint": format!("{issuer}/authorize"), "token_endpoint": format!("{issuer}/token"),
                "registration_endpoint": format!("{issuer}/register"), "response_types_supported": ["code"], "scopes_supported": ["read"],
                "grant_types_supported": ["authorization_code", "urn:ietf:params:oauth:grant-type:jwt-bearer"],
                "token_endpoint_auth_methods_supported": ["none", "client_secret_basic", "client_secret_post"],
                "code_challenge_methods_supported": ["S256"], "dpop_signing_alg_values_supported": ["ES256"],
                "authorization_response_iss_parameter_supported": true,
            }),
            "register" | "document" => {
                let mut members = if step == "document" { client() } else { request.split().1.into_iter().collect() };
                members["client_id"] =
                    if step == "document" { request.line.clone() } else { format!("client-{serial}") }.into();
                members
            }
            "authorize" => json!({"code": secret("code"), "state": request.get("state"), "iss": issuer}),
            "exchange" => json!({
                "access_token": self.jwt("jwt;typ=oauth-id-jag+jwt"), "token_type": "N_A", "expires_in": 300,
                "issued_token_type": "urn:ietf:params:oauth:token-type:id-jag", "Cache-Control": "no-store",
            }),
            _ => json!({
                "Cache-Control": "no-store", "access_token": secret("access"), "token_type": "Bearer", "expires_in": 600,
                "refresh_token": matches!(step, "token" | "refresh").then(|| secret("refresh")),
            }),
        };
        let status =
            [("challenge", 401), ("register", 201), ("authorize", 302)].into_iter().find(|(own, _)| *own == step);
        Draft::new(status.map_or(200, |(_, status)| status), members)
    }
}

fn client() -> Value {
    json!({
        "client_name": "Example", "redirect_uris": [CALLBACK], "grant_types": ["authorization_code", "refresh_token"],
        "application_type": "native", "token_endpoint_auth_method": "none",
    })
}

impl Script {
    pub fn oauth(&mut self, line: &str) {
        let words = shlex::split(line).unwrap();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        self.login.latest.entry("authority").or_insert("https://auth.example.com".into());
        let place = |step| ORDER.iter().position(|own| *own == step);
        let before = |step| match step {
            "document" | "credentials" | "assertion" | "exchange" => 3,
            "refresh" => 6,
            _ => place(step).unwrap(),
        };
        match words[..] {
            ["issuer", url] => self.login.latest["authority"] = url.into(),
            ["skip", step] => self.login.played = before(step) + 1,
            [step, ref edits @ ..] => {
                for earlier in ORDER.iter().take(before(step)).skip(self.login.played) {
                    self.play_step(earlier, &[]);
                }
                self.login.played = self.login.played.max(place(step).map_or(before(step), |at| at + 1));
                self.play_step(step, edits);
            }
            [] => panic!("`oauth` needs a step"),
        }
    }

    fn play_step(&mut self, step: &str, edits: &[&str]) {
        let (login, endpoint) = (&mut self.login, self.http.endpoint.clone());
        login.serial += 1;
        if step == "authorize" {
            login.latest.insert("verifier".into(), format!("Verifier-{:034}", login.serial).into());
        }
        let target = if step == "call" { endpoint.clone() } else { login.recall("authority") + "/token" };
        login.latest.insert("target".into(), target.into());
        let ours: Vec<_> = edits.iter().copied().filter(|edit| !edit.starts_with('<')).collect();
        let theirs: Vec<_> = edits.iter().filter_map(|edit| edit.strip_prefix('<')).collect();
        let request = login.edit(login.request(step, &endpoint), &ours);
        login.remember(&request);
        let mut response = login.edit(login.response(step, &request, &endpoint), &theirs);
        let is_mcp = matches!(step, "challenge" | "call");
        if !is_mcp && response.line.starts_with('4') {
            response = login.edit(Draft::default(), &theirs);
        }
        login.remember(&response);
        response.fields.push(("Date".into(), NOW.0.into()));
        if is_mcp { self.play_call(&request, &response) } else { self.play_visit(step, &request, &response) }
    }

    fn play_visit(&mut self, step: &str, request: &Draft, response: &Draft) {
        let (url, exact) = (&request.line, |body: String| vec![format!("! {body}")]);
        let (line, body) = match step {
            "resource" | "server" | "document" => (format!("GET {url}"), vec![]),
            "authorize" if request.text.is_none() => (format!("GET {url}?{}", request.form()), vec![]),
            "register" => (format!("POST {url}"), exact(request.json())),
            _ => (format!("POST {url}"), exact(request.form())),
        };
        self.say(format!("--> {line}"), [request.split().0, body].concat());
        let body = match response.line.starts_with('3') {
            true => vec![format!(
                "Location: {}?{}",
                text(&request.get("redirect_uri")).replace("null", CALLBACK),
                response.form()
            )],
            false => exact(response.json()),
        };
        self.say(format!("<-- {}", response.line), [response.split().0, body].concat());
    }

    fn play_call(&mut self, request: &Draft, response: &Draft) {
        let is_served = response.line == "200";
        self.say("no opening".into(), vec![]);
        if is_served && !std::mem::replace(&mut self.login.is_open, true) {
            let standing = request.split().0.into_iter().map(|header| format!("header {header}"));
            let cleared = ["header Authorization: (absent)", "header DPoP: (absent)"].map(str::to_owned);
            for line in standing.chain(["opening".into()]).chain(cleared) {
                self.say(line, vec![]);
            }
            return;
        }
        let opening = if self.filler.revision.is_stateless() { "server/discover" } else { "initialize" };
        let (id, method) = (self.login.serial, if self.login.is_open { "prompts/list" } else { opening });
        let message = json!({"id": id, "method": method}).to_string();
        self.say(format!("--> POST {}", request.line).trim_end().into(), [request.split().0, vec![message]].concat());
        let (mut headers, parameters) = response.split();
        let parameters: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={:?}", text(value))).collect();
        if is_served {
            headers.push(
                response
                    .text
                    .clone()
                    .map_or(
                        json!({"id": id, "result": {"prompts": []}}),
                        |message| json!({"id": id, "error": {"code": -32603, "message": message}}),
                    )
                    .to_string(),
            );
        } else if response.get("WWW-Authenticate").is_null() {
            headers.push(format!("WWW-Authenticate: Bearer {}", parameters.join(", ")));
        }
        headers.extend(response.text.iter().filter(|_| !is_served).map(|body| format!("! {body}")));
        self.say(format!("<-- {}", response.line), headers);
    }

    fn say(&mut self, line: String, details: Vec<String>) {
        self.step(&Step { line, details });
    }
}
