use serde_json::{Value, json};

use super::{JSON, URL, Web, initialize};

const METADATA: &str = "https://mcp.example.com/.well-known/oauth-protected-resource/mcp";
const ISSUER: &str = "https://auth.example.com";
const BEARER: &str = "Authorization: Bearer made-up-access-Zq81LmW4xT0c";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
const CALLBACK: &str = "http://127.0.0.1:8976/callback";

impl Web {
    fn refuse(&mut self) -> &mut Web {
        self.reply(401, &[&format!("WWW-Authenticate: Bearer resource_metadata=\"{METADATA}\"")], "")
    }

    fn challenged() -> Web {
        let mut web = Web::default();
        web.post(URL, &[], &initialize()).refuse();
        web
    }

    fn document(&mut self, url: &str, document: Value) -> &mut Web {
        self.request("GET", url, &[], "").reply(200, &[JSON], &document.to_string())
    }

    fn discover(&mut self, without: &str) -> &mut Web {
        self.document(METADATA, json!({"resource": URL, "authorization_servers": [ISSUER]}));
        let mut metadata = json!({"issuer": ISSUER, "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]});
        for name in ["authorization", "token", "registration"] {
            metadata[format!("{name}_endpoint")] = json!(format!("{ISSUER}/{name}"));
        }
        metadata.as_object_mut().unwrap().remove(without);
        self.document(&format!("{ISSUER}/.well-known/oauth-authorization-server"), metadata)
    }

    fn register(&mut self) -> &mut Web {
        self.request(
            "POST",
            &format!("{ISSUER}/registration"),
            &[JSON],
            &json!({"redirect_uris": [CALLBACK]}).to_string(),
        )
    }

    fn authorize(&mut self) -> &mut Web {
        let query = format!("response_type=code&client_id=c&state=k7Pq2Xw9Lm4V&redirect_uri={CALLBACK}");
        self.discover("").request("GET", &format!("{ISSUER}/authorization?{query}"), &[], "")
    }

    fn call_back(&mut self, query: &str) -> &mut Web {
        self.authorize().reply(302, &[&format!("Location: {CALLBACK}?state=k7Pq2Xw9Lm4V&{query}")], "")
    }

    fn redeem(&mut self) -> &mut Web {
        let form = "grant_type=authorization_code&code=made-up-code-Hs71Qa&client_id=c";
        self.call_back("code=made-up-code-Hs71Qa").request("POST", &format!("{ISSUER}/token"), &[FORM], form)
    }

    fn log_in(&mut self) -> &mut Web {
        let tokens = json!({"access_token": BEARER.rsplit(' ').next(), "token_type": "Bearer", "expires_in": 3600, "refresh_token": "made-up-refresh-Pd36Js"});
        self.redeem().reply(200, &[JSON], &tokens.to_string())
    }
}

#[test]
fn a_login_is_explained_at_whichever_step_it_ends() {
    type Step = fn(&mut Web) -> &mut Web;
    let steps: [(Step, &[&str]); 13] = [
        (|web| web, &["demands credentials"]),
        (|web| web.request("GET", METADATA, &[], "").reply(401, &[], ""), &["resource metadata", "without a login"]),
        (
            |web| web.document(METADATA, json!({"resource": "https://other.example"})),
            &["describes https://other.example"],
        ),
        (|web| web.discover("code_challenge_methods_supported"), &["S256", "from your own origin"]),
        (|web| web.discover("registration_endpoint"), &["does not register clients", "by hand"]),
        (|web| web.discover("").register().reply(403, &[], ""), &["registration got HTTP 403", "anonymous"]),
        (|web| web.authorize().reply(200, &["Content-Type: text/html"], "<form>"), &["never came back"]),
        (|web| web.call_back("error=invalid_scope"), &["invalid_scope", "scopes_supported"]),
        (|web| web.call_back("code=made-up-code-Hs71Qa"), &["never asked for a token"]),
        (
            |web| web.redeem().reply(401, &[JSON], r#"{"error":"invalid_client"}"#),
            &["invalid_client", "public clients"],
        ),
        (|web| web.redeem().reply(200, &[FORM], "access_token=made-up-Ud52KpB7nW3e"), &["not JSON", "OAuth proxy"]),
        (Web::log_in, &["never used it"]),
        (|web| web.log_in().post(URL, &[BEARER], &initialize()).refuse().discover(""), &["refused its token with 401"]),
    ];
    for (play, words) in steps {
        play(&mut Web::challenged()).lint().assert_failed("login", words);
    }
}

#[test]
fn the_obstacle_is_named_rather_than_the_fallbacks_after_it() {
    let mut web = Web::challenged();
    web.request("GET", METADATA, &[], "").reply(404, &[], "");
    web.request("GET", "https://mcp.example.com/.well-known/oauth-authorization-server", &[], "").reply(404, &[], "");
    web.lint().assert_failed("login", &["HTTP 404 for the resource metadata"]);
}

#[test]
fn a_token_that_expires_is_a_warning_until_the_client_recovers() {
    let mut web = Web::challenged();
    web.log_in().open(URL, &[BEARER]).call(2, &[BEARER]).result(2, json!({"content": []}));
    assert_eq!(web.lint().report()["outcomes"][0]["loggedIn"], true);
    let linted = web.wait(4000).call(3, &[BEARER]).refuse().lint();
    assert_eq!(linted.failures(), ["warning login-lost"]);
    assert!(linted.text(&[]).contains("the token expired after 60 min, and the client did not use its refresh token"));
    let linted =
        web.call(3, &["Authorization: Bearer made-up-renewed-Zq81LmW4"]).result(3, json!({"content": []})).lint();
    assert_eq!(linted.failures(), [""; 0]);
    assert!(linted.text(&[]).contains("calls: 2 succeeded\n"));
}
