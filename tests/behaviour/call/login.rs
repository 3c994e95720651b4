//! When mcplint logs in, where it refuses to go, and what it stores. The exam judges the flow itself.
#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use url::Url;

use super::*;
use crate::support::wire::Wire;

const SECRET: &str = "made-up-secret-0123456789";

/// The MCP server of a [`Bench`], which is its own authorization server unless `issuer` says otherwise.
struct Protected {
    origin: String,
    issuer: String,
    path: &'static str,
    /// Why the token endpoint refuses every request.
    refusal: Option<&'static str>,
    behind: fn(&Message) -> Option<Vec<u8>>,
    token_headers: &'static str,
    /// The `grant_type` of each token request. Only the latest token is valid.
    grants: Vec<String>,
}

impl Protected {
    fn of(bench: &Bench) -> Protected {
        let origin = format!("http://{}", bench.server.address());
        Protected {
            issuer: origin.clone(),
            origin,
            path: "/mcp",
            refusal: None,
            behind: sound,
            token_headers: "Cache-Control: no-store\r\n",
            grants: Vec::new(),
        }
    }

    fn token(&self, kind: &str) -> String {
        format!("made-up-{kind}-{}-f00dfeedbeef", self.grants.len())
    }

    fn answer(&mut self, request: &Message) -> Option<Vec<u8>> {
        let Protected { origin, issuer, path, .. } = &*self;
        let document = |document: Value| response("200 OK", JSON, document);
        match request.first_line.split(' ').nth(1).unwrap() {
            "/.well-known/oauth-protected-resource/mcp" => {
                document(json!({"resource": format!("{origin}{path}"), "authorization_servers": [issuer]}))
            }
            "/.well-known/oauth-authorization-server" => document(json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "response_types_supported": ["code"],
                "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
                "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
                "code_challenge_methods_supported": ["S256"],
            })),
            "/register" => {
                let mut client = body(request);
                client["client_id"] = json!("client-1");
                response("201 Created", JSON, client)
            }
            "/token" if self.refusal.is_some() => {
                response("400 Bad Request", JSON, json!({"error": "invalid_grant", "error_description": self.refusal}))
            }
            "/token" => {
                let mut form = url::form_urlencoded::parse(&request.body);
                self.grants.push(form.find(|(name, _)| name == "grant_type").unwrap().1.into_owned());
                let (access, refresh) = (self.token("access"), self.token("refresh"));
                let tokens = json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 900});
                response("200 OK", &format!("{JSON}{}", self.token_headers), tokens)
            }
            _ if request.header("Authorization") == Some(&format!("Bearer {}", self.token("access"))) => {
                (self.behind)(request)
            }
            _ => {
                let error = if request.header("Authorization").is_some() { r#", error="invalid_token""# } else { "" };
                let metadata = format!("{origin}/.well-known/oauth-protected-resource/mcp");
                let challenge =
                    format!("WWW-Authenticate: Bearer resource_metadata=\"{metadata}\", scope=\"tools\"{error}\r\n");
                response("401 Unauthorized", &challenge, "")
            }
        }
    }

    /// The browser only notes its URL, and the test then brings the code to the callback.
    fn run(&mut self, bench: &mut Bench, line: &str) -> Ran {
        let (mut command, note) = (bench.command(line), bench.path("visited"));
        command.env("BROWSER", r#"/bin/sh -c 'echo "$0" > visited'"#).env("MCPLINT_CLIENT_SECRET", SECRET);
        let mut visits = Vec::new();
        bench.drive(command, &mut |request| self.answer(request), |_| {
            let Some(url) = fs::read_to_string(&note).ok().filter(|text| text.ends_with('\n')) else { return };
            fs::remove_file(&note).unwrap();
            let mut url = Url::parse(&url).unwrap();
            if url.query().is_none() {
                let mut wire = Wire::dial(url.socket_addrs(|| None).unwrap()[0]);
                wire.send(format!("GET {} HTTP/1.1\r\nHost: x\r\n\r\n", url.path()));
                url = wire.message().header("Location").unwrap().parse().unwrap();
            }
            let get = |wanted| url.query_pairs().find(|(name, _)| name == wanted).unwrap().1.into_owned();
            let callback = Url::parse(&get("redirect_uri")).unwrap().socket_addrs(|| None).unwrap()[0];
            // A browser also opens connections in advance, and asks for an icon.
            for target in [
                None,
                Some("/favicon.ico".to_owned()),
                Some(format!("/callback?code=made-up-code-0123456789&state={}", get("state"))),
            ] {
                let wire = Wire::dial(callback);
                target.into_iter().for_each(|target| wire.send(format!("GET {target} HTTP/1.1\r\nHost: x\r\n\r\n")));
                visits.push(wire);
            }
        })
    }
}

fn stored(bench: &Bench) -> Vec<PathBuf> {
    let paths = fs::read_dir(bench.path("logins")).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some("json".as_ref())).collect()
}

#[test]
fn no_login_begins_and_no_token_is_stored_unasked() {
    let mut bench = Bench::new();
    let mut server = Protected::of(&bench);
    assert_eq!(server.run(&mut bench, "call wipe URL").expect(1, "", "--login").requests.len(), 1);

    let ran = server.run(&mut bench, "call wipe --login URL");
    assert_eq!(ran.expect(0, "{}\n", "/authorize?response_type=code").sent("tools/call").len(), 1);
    let written = bench.captures() + &ran.stderr;
    assert!(written.contains("/callback?code=") && !written.contains("made-up"), "{written}");
    assert!(stored(&bench).is_empty());
}

#[test]
fn a_stored_login_is_private_bound_to_its_url_refreshed_and_forgotten() {
    let mut bench = Bench::new();
    let mut server = Protected::of(&bench);
    server.run(&mut bench, "call wipe --login --save-login URL").expect(0, "{}\n", "");
    let [file] = &stored(&bench)[..] else { panic!("no single login is stored") };
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    server.run(&mut bench, "call wipe URL").expect(0, "{}\n", "");
    for line in ["call wipe URL/other", "call wipe URL?tenant=2", "call wipe --no-login URL"] {
        assert_eq!(server.run(&mut bench, line).expect(1, "", "401").requests[0].header("Authorization"), None);
    }

    server.grants.push("revoked".to_owned());
    server.run(&mut bench, "call wipe URL").expect(0, "{}\n", "");
    assert_eq!(server.grants, ["authorization_code", "revoked", "refresh_token"]);
    assert!(fs::read_to_string(file).unwrap().contains(&server.token("refresh")));

    let sample = include_str!("../../samples/login-v1.json").replace("http://127.0.0.1:3000", &server.origin);
    fs::write(file, &sample).unwrap();
    let renewed = server.run(&mut bench, "call wipe URL");
    assert!(renewed.expect(0, "{}\n", "").requests[0].text().contains("refresh_token=made-up-refresh-0123456789"));
    assert!(!bench.captures().contains("made-up"));

    fs::write(file, sample.replace("\"version\": 1", "\"version\": 2")).unwrap();
    server.run(&mut bench, "call wipe URL").expect(2, "", "--forget-login");
    server.run(&mut bench, "call wipe --forget-login URL").expect(1, "", "Deleted the stored login");
    assert!(stored(&bench).is_empty());
}

#[test]
fn one_login_serves_every_attempt_to_open_and_stays_in_the_capture() {
    let mut bench = Bench::new();
    let mut server = Protected { behind: stateless_only, ..Protected::of(&bench) };
    server.run(&mut bench, "call wipe --login URL").expect(0, "{}\n", "logged in; opened 2026-07-28");
    assert_eq!(server.grants, ["authorization_code"]);
    assert!(bench.captures().contains("grant_type=authorization_code"));
}

#[test]
fn a_login_goes_only_where_it_may() {
    let (mut bench, mut other) = (Bench::new(), Server::new());
    let mut server = Protected { issuer: format!("http://{}", other.address()), ..Protected::of(&bench) };
    server.run(&mut bench, "call wipe --login --private-addresses deny URL").expect(1, "", "not a public address");
    let pinned = format!("call wipe --client-credentials --client-id a --issuer {} URL", server.origin);
    server.run(&mut bench, &pinned).expect(1, "", "--issuer");
    // The refusal comes before any request to that host.
    let mut remote = Protected { issuer: "https://login.invalid".to_owned(), ..Protected::of(&bench) };
    remote.run(&mut bench, "call wipe --client-credentials --client-id a URL").expect(
        1,
        "",
        "add --issuer https://login.invalid",
    );
    server.issuer = server.issuer.replace("http", "ftp");
    server.run(&mut bench, "call wipe --login URL").expect(1, "", "is not https");
    assert!(other.waiting_caller().is_none() && server.grants.is_empty());
}

#[test]
fn a_wrong_secret_is_the_cause_although_the_provider_registers_no_clients() {
    let mut bench = Bench::new();
    let mut server = Protected::of(&bench);
    let metadata = json!({"issuer": server.origin, "token_endpoint": format!("{}/token", server.origin)});
    fs::write(bench.path("secret"), format!("\u{feff}{SECRET}\r\n")).unwrap();
    let line = "call wipe --client-credentials --client-id a --client-secret-file secret URL";
    let ran = bench.run(line, &mut |request| match request.first_line.split(' ').nth(1).unwrap() {
        "/.well-known/oauth-authorization-server" => response("200 OK", JSON, &metadata),
        "/token" => response("400 Bad Request", JSON, json!({"error": "invalid_client", "error_description": SECRET})),
        _ => server.answer(request),
    });
    ran.expect(1, "", "failed at the login: the token request got HTTP 400, `invalid_client`");
    let basic = format!("Basic {}", BASE64.encode(format!("a:{SECRET}")));
    assert_eq!(ran.requests.last().unwrap().header("Authorization"), Some(basic.as_str()));
    assert!(!(ran.stderr + &bench.captures()).contains(SECRET));
}

#[test]
fn the_login_is_judged_in_a_call_and_in_a_probe() {
    let mut bench = Bench::new();
    let mut server = Protected { token_headers: "", ..Protected::of(&bench) };
    for command in ["call wipe", "probe --case conformance/opening"] {
        let line = format!("{command} --client-credentials --client-id a --strict --report r.json URL");
        let ran = server.run(&mut bench, &line);
        let report: Value = serde_json::from_slice(&fs::read(bench.path("r.json")).unwrap()).unwrap();
        let rules = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|found| &found["rule"]));
        assert!(rules.contains(&&json!("token-response-cacheable")), "{rules:?}\n{}", ran.stderr);
        assert_eq!(Vec::from_iter(report["outcomes"].as_array().unwrap().iter().map(|it| &it["status"])), ["worked"]);
    }
    assert_eq!(server.grants, ["client_credentials"; 2]);
    assert!(!bench.captures().contains("made-up"));
}

#[test]
fn a_login_prints_neither_the_key_in_the_url_nor_its_code() {
    let (mut bench, path) = (Bench::new(), "/s/made-up-8f7e6d5c4b3a2918/mcp");
    let mut server = Protected { path, refusal: Some("made-up-code-0123456789 is used"), ..Protected::of(&bench) };
    for command in ["call wipe", "lock", "doctor"] {
        let line = format!("{command} --login {}{path}", server.origin);
        let ran = server.run(&mut bench, &line);
        assert!(ran.requests.last().unwrap().text().contains("grant_type=authorization_code"), "{}", ran.stderr);
        let written = ran.stdout + &ran.stderr + &bench.captures();
        assert!(written.contains("is used") && !written.contains("made-up"), "{written}");
    }
}
