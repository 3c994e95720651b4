//! The OAuth relay, with the test as client, browser, MCP server and authorization server.

use std::io::Write;

use serde_json::{Value, json};
use url::form_urlencoded::{self, Serializer};

use crate::support::mcp::JSON;
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{Message, Server, Wire, chunked, sized};

const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
const REDIRECT_URI: &str = "http://127.0.0.1:1/back?app=1";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded\r\n";

struct Login {
    rig: Rig,
    issuer: Server,
}

fn form(pairs: &[(&str, &str)]) -> String {
    Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn parameter(url_or_form: &str, name: &str) -> String {
    let pairs = url_or_form.split_once('?').map_or(url_or_form, |(_, query)| query);
    form_urlencoded::parse(pairs.as_bytes()).find(|(found, _)| found == name).unwrap().1.into_owned()
}

fn json_of(message: &Message) -> Value {
    serde_json::from_slice(&message.body).unwrap()
}

impl Login {
    fn new(arguments: &[&str]) -> Login {
        Login { rig: Rig::new(arguments), issuer: Server::new() }
    }

    /// Up to the point where the client has registered.
    fn registered(arguments: &[&str]) -> Login {
        let mut login = Login::new(arguments);
        login.resource_metadata(&login.rig.server.url());
        login.server_metadata(&login.real(""));
        login.register();
        login
    }

    fn real(&self, path: &str) -> String {
        format!("http://{}/tenant{path}", self.issuer.address())
    }

    fn mapped(&self, path: &str) -> String {
        format!("/.mcplint/http/{}/tenant{path}", self.issuer.address())
    }

    fn on_proxy(&self, path: &str) -> String {
        format!("http://{}{path}", self.rig.address)
    }

    fn send(&self, method: &str, target: &str, headers: &str, body: &str) -> Wire {
        let (client, target) =
            (Wire::dial(self.rig.address), target.strip_prefix(&self.on_proxy("")).unwrap_or(target));
        client.send(sized(&self.rig.line(&format!("{method} {target}")), headers, body));
        client
    }

    fn visit(&self, target: &str) -> Message {
        self.send("GET", target, "", "").message()
    }

    /// Returns the `resource_metadata` that the client is given.
    fn challenge(&mut self, target: &str) -> String {
        let pointer = format!("http://{}{METADATA}", self.rig.server.address());
        let header = format!("WWW-Authenticate: Bearer realm=\"a\", resource_metadata=\"{pointer}\", scope=\"b\"\r\n");
        let (request, _) = self.rig.next_call(target, "");
        let (_, answered) = self.rig.exchange(request, sized("HTTP/1.1 401 Unauthorized", &header, ""));
        let rest =
            answered.header("WWW-Authenticate").unwrap().strip_prefix("Bearer realm=\"a\", resource_metadata=\"");
        rest.unwrap().strip_suffix("\", scope=\"b\"").unwrap().to_owned()
    }

    fn resource_metadata(&mut self, resource: &str) -> Value {
        let pointer = self.challenge("/mcp");
        self.fetch_resource_metadata(&pointer, resource)
    }

    fn fetch_resource_metadata(&mut self, target: &str, resource: &str) -> Value {
        let mut client = self.send("GET", target, "", "");
        let document = json!({"resource": resource, "authorization_servers": [self.real("")]});
        let asked = self.rig.server.answer(sized(OK, JSON, document.to_string()));
        assert_eq!(asked.first_line, format!("GET {METADATA} HTTP/1.1"));
        json_of(&client.message())
    }

    fn ask_for_server_metadata(&self) -> Wire {
        self.send("GET", &format!("/.well-known/oauth-authorization-server{}", self.mapped("")), "", "")
    }

    /// It comes compressed and in chunks.
    fn server_metadata(&mut self, issuer: &str) -> Value {
        let mut client = self.ask_for_server_metadata();
        let document = json!({
            "issuer": issuer,
            "authorization_endpoint": self.real("/authorize"),
            "token_endpoint": self.real("/token"),
            "registration_endpoint": self.real("/register"),
        });
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(document.to_string().as_bytes()).unwrap();
        let asked = self.issuer.answer(chunked(OK, "Content-Encoding: gzip\r\n", packed.finish().unwrap()));
        assert_eq!(asked.first_line, "GET /.well-known/oauth-authorization-server/tenant HTTP/1.1");
        let answered = client.message();
        assert_eq!(answered.header("Content-Encoding"), None);
        json_of(&answered)
    }

    fn register(&mut self) {
        let body = json!({"redirect_uris": [REDIRECT_URI]}).to_string();
        let mut client = self.send("POST", &self.mapped("/register"), JSON, &body);
        let mut server = self.issuer.caller();
        let uris = json_of(&server.message())["redirect_uris"].take();
        assert_eq!(uris[0], REDIRECT_URI);
        server.send(sized(
            "HTTP/1.1 201 Created",
            JSON,
            json!({"client_id": "known", "redirect_uris": uris}).to_string(),
        ));
        assert_eq!(json_of(&client.message()), json!({"client_id": "known", "redirect_uris": [REDIRECT_URI]}));
    }

    /// Returns where the browser is sent.
    fn authorize(&self, client_id: &str, redirect_uri: &str, resource: &str) -> String {
        let query = form(&[("client_id", client_id), ("redirect_uri", redirect_uri), ("resource", resource)]);
        self.visit(&self.mapped(&format!("/authorize?{query}"))).header("Location").unwrap().to_owned()
    }

    fn callback(&self) -> String {
        parameter(&self.authorize("known", REDIRECT_URI, &self.on_proxy("/mcp")), "redirect_uri")
    }

    /// Returns what the authorization server received.
    fn token(&mut self, headers: &str, pairs: &[(&str, &str)]) -> Message {
        let mut client = self.send("POST", &self.mapped("/token"), &format!("{FORM}{headers}"), &form(pairs));
        let asked = self.issuer.answer(sized(OK, "Set-Cookie: issuers=1\r\n", "{ }"));
        let answered = client.message();
        assert_eq!((answered.text(), answered.header("Set-Cookie")), ("{ }", None));
        asked
    }
}

#[test]
fn a_login_is_relayed_and_recorded_as_if_there_were_no_proxy() {
    let mut login = Login::new(&[]);
    let (real, shown, issuer) = (login.rig.server.url(), login.on_proxy("/mcp"), login.on_proxy(&login.mapped("")));
    assert_eq!(login.resource_metadata(&real), json!({"resource": shown, "authorization_servers": [issuer]}));
    let metadata = login.server_metadata(&login.real(""));
    assert_eq!([&metadata["issuer"], &metadata["token_endpoint"]], [&issuer, &format!("{issuer}/token")]);
    login.register();

    let location = login.authorize("known", REDIRECT_URI, &shown);
    assert!(location.starts_with(&login.real("/authorize?")) && parameter(&location, "resource") == real);
    let (callback, answer) = (parameter(&location, "redirect_uri"), |iss| form(&[("state", "a b"), ("iss", iss)]));
    let real_issuer = login.real("");
    let back = login.visit(&format!("{callback}?{}", answer(&real_issuer)));
    assert_eq!(back.header("Location").unwrap(), format!("{REDIRECT_URI}&{}", answer(&issuer)));
    let asked = login.token("", &[("redirect_uri", REDIRECT_URI), ("resource", &shown)]);
    assert_eq!(asked.text(), form(&[("redirect_uri", &callback), ("resource", &real)]));

    let proxy = &login.rig.proxy;
    proxy.recorded("end", 7, &[]);
    let meant = form(&[("redirect_uri", REDIRECT_URI), ("resource", &real)]);
    let steps = [
        login.real("/register"),
        login.real(&format!("/authorize?client_id=known&{meant}")),
        format!("{REDIRECT_URI}&{}", answer(&real_issuer)),
        login.real("/token"),
    ];
    assert_eq!(proxy.recorded("request", 7, &["url"])[3..], steps);
    let frames = proxy.recorded("frame", 1, &["text"]);
    assert!(frames.contains(&meant) && !frames.iter().any(|frame| frame.contains("/.mcplint/http")), "{frames:?}");
    let subjects = proxy.recorded("action", 1, &["subject"]).join(" ");
    let expected = "Host resource_metadata URL resource authorization_servers \
                    URL issuer authorization_endpoint token_endpoint registration_endpoint URL redirect_uris redirect_uris \
                    resource redirect_uri redirect iss redirect URL resource redirect_uri withheld headers";
    assert_eq!(subjects, expected);
}

#[test]
fn a_wrong_issuer_stays_wrong() {
    let mut login = Login::registered(&[]);
    let (right, callback) = (login.on_proxy(&login.mapped("")), login.callback());
    for wrong in
        [login.real("/"), login.real("").replace("http", "HTTP"), "https://other.invalid".into(), right.clone()]
    {
        assert_ne!(login.server_metadata(&wrong)["issuer"], right);
        let back = login.visit(&format!("{callback}?{}", form(&[("iss", &wrong)])));
        assert_ne!(parameter(back.header("Location").unwrap(), "iss"), right);
    }
    assert_eq!(login.visit(&callback).header("Location"), Some(REDIRECT_URI));
}

#[test]
fn a_wrong_resource_stays_wrong() {
    let mut login = Login::registered(&[]);
    let (other, elsewhere) = (format!("http://{}/other", login.rig.server.address()), "https://other.invalid/mcp");
    for (sent, received) in [(login.on_proxy("/other"), &*other), (elsewhere.to_owned(), elsewhere)] {
        assert_eq!(parameter(&login.authorize("known", REDIRECT_URI, &sent), "resource"), received);
        assert_eq!(parameter(login.token("", &[("resource", &sent)]).text(), "resource"), received);
        assert_eq!(login.resource_metadata(received)["resource"], sent);
    }
    assert_eq!(login.token("", &[("scope", "a")]).text(), "scope=a");
    login.rig.proxy.said("`resource` names `https://other.invalid`");
}

#[test]
fn a_client_that_dials_the_root_is_shown_the_root() {
    let mut login = Login::new(&[]);
    let (pointer, real, root) = (login.challenge("/"), login.rig.server.url(), login.on_proxy("/"));
    assert_eq!(login.fetch_resource_metadata(&pointer, &real)["resource"], root);
    login.server_metadata(&login.real(""));
    assert_eq!(parameter(login.token("", &[("resource", &root)]).text(), "resource"), real);
}

#[test]
fn only_endpoints_that_the_metadata_named_are_reached() {
    let (mut login, mut stranger) = (Login::new(&[]), Server::new());
    assert_eq!(login.ask_for_server_metadata().message().status(), 403);
    login.fetch_resource_metadata(METADATA, &login.rig.server.url());
    assert_eq!(login.visit(&login.mapped("/token")).status(), 403);
    login.server_metadata(&login.real(""));

    let strangers = format!("/.mcplint/http/{}/tenant/token", stranger.address());
    let as_user = format!("/.mcplint/http/{}@{}/tenant/token", login.issuer.address(), stranger.address());
    for target in [login.mapped("/admin"), login.mapped("/token/../admin"), strangers.clone(), as_user] {
        assert_eq!(login.visit(&target).status(), 403, "{target}");
    }
    let mut rebound = Wire::dial(login.rig.address);
    rebound.send(format!("GET {} HTTP/1.1\r\nHost: rebound.invalid\r\n\r\n", login.mapped("/token")));
    assert_eq!(rebound.message().status(), 403);

    let away = format!("http://{}/tenant/token", stranger.address());
    for (sent, expected) in [("token2", login.on_proxy(&login.mapped("/token2"))), (&away, away.clone())] {
        let mut client = login.send("POST", &login.mapped("/token"), FORM, "");
        login.issuer.answer(sized("HTTP/1.1 307 Moved", &format!("Location: {sent}\r\n"), ""));
        assert_eq!(client.message().header("Location"), Some(&*expected));
    }
    login.rig.proxy.said("redirects to another origin");
    assert_eq!(login.visit(&strangers).status(), 403);
    assert!(stranger.waiting_caller().is_none() && login.issuer.waiting_caller().is_none());
}

#[test]
fn the_browser_is_sent_back_only_to_where_the_client_asked() {
    let login = Login::registered(&[]);
    let (callback, elsewhere) = (login.callback(), "https://other.invalid/");
    let back = login.visit(&format!("{callback}?{}", form(&[("redirect_uri", elsewhere)])));
    assert!(back.header("Location").unwrap().starts_with(REDIRECT_URI));
    assert_eq!(login.visit("/.mcplint/callback/0123").status(), 403);

    for (client_id, uri) in [("known", elsewhere), ("preregistered", REDIRECT_URI)] {
        assert_eq!(parameter(&login.authorize(client_id, uri, ""), "redirect_uri"), uri);
    }
    assert_eq!(login.visit(&callback).status(), 403);
    assert!(login.rig.proxy.said("callback will bypass the proxy").contains("--forward"));
}

#[test]
fn a_private_address_is_not_dialled_where_that_is_denied() {
    let mut login = Login::new(&["--private-addresses", "deny"]);
    login.fetch_resource_metadata(METADATA, &login.rig.server.url());
    // The second is on the upstream itself, to which a connection is open.
    let pointer = login.challenge("/mcp");
    login.rig.client.send(sized(&login.rig.line(&format!("GET {pointer}")), "", ""));
    for refusal in [login.ask_for_server_metadata().message(), login.rig.client.message()] {
        assert!(refusal.status() == 502 && refusal.text().contains("127.0.0.1 is not a public address"));
    }
    assert!(login.issuer.waiting_caller().is_none() && login.rig.server.waiting_caller().is_none());
    login.rig.call("/mcp", "");
}

#[test]
fn the_upstreams_headers_and_cookies_are_kept_from_another_host() {
    let mut login = Login::registered(&["--header", "X-Gateway: open"]);
    let asked = login.token("Cookie: upstreams=1\r\nAuthorization: Basic YTpi\r\n", &[]);
    assert_eq!(
        ["X-Gateway", "Cookie", "Authorization"].map(|name| asked.header(name)),
        [None, None, Some("Basic YTpi")]
    );
}

#[test]
fn a_client_carries_on_after_the_proxy_has_restarted() {
    let home = tempfile::tempdir().unwrap();
    let launch = |server: Server| {
        let proxy = Proxy::launch_with(&server.url(), &[], &[("MCPLINT_HOME", home.path().to_str().unwrap())]);
        Rig::of(proxy, server)
    };
    let mut login = Login { rig: launch(Server::new()), issuer: Server::new() };
    login.resource_metadata(&login.rig.server.url());
    login.server_metadata(&login.real(""));
    login.rig.proxy.kill();

    login.rig = launch(login.rig.server);
    let asked = login.token("", &[("resource", &login.on_proxy("/mcp"))]);
    assert_eq!(parameter(asked.text(), "resource"), login.rig.server.url());
}

#[test]
fn what_is_not_metadata_passes_as_it_is() {
    let mut login = Login::new(&[]);
    let huge = json!({"resource": login.rig.server.url(), "padding": "x".repeat(3 << 20)}).to_string();
    for body in ["", "{\"resource\":", "{ \"resource\": 1 }", &huge] {
        for response in [sized(OK, "ETag: \"1\"\r\n", body), chunked(OK, "ETag: \"1\"\r\n", body)] {
            let mut client = login.send("GET", METADATA, "", "");
            let mut server = login.rig.server.caller();
            server.message();
            server.send(response);
            let answered = client.message();
            assert!(answered.text() == body && answered.header("ETag").is_some(), "{body:.20}");
        }
    }
}

#[test]
fn no_rewrite_turns_the_relay_off() {
    let mut login = Login::new(&["--no-rewrite"]);
    assert_eq!(login.challenge("/mcp"), format!("http://{}{METADATA}", login.rig.server.address()));
    let real = login.rig.server.url();
    assert_eq!(login.fetch_resource_metadata(METADATA, &real)["resource"], real);
}

#[test]
fn a_stand_in_works_however_the_client_encodes_it_and_never_reaches_the_upstream() {
    let mut login = Login::registered(&[]);
    let query = form(&[("client_id", "known"), ("redirect_uri", REDIRECT_URI)]);
    for (colon, path) in [("%3A", "/authorize"), ("%3a", "/%61uthorize")] {
        let sent = login.visit(&format!("{}?{query}", login.mapped(path).replace(':', colon)));
        assert!(sent.header("Location").unwrap().starts_with(&login.real(path)), "{sent:?}");
    }
    for target in ["/.mcplint/", "/.mcplint/http/a%20b/token", "/.mcplint/http/127.0.0.1%253A1/authorize"] {
        assert_eq!(login.visit(target).status(), 404, "{target}");
        assert_eq!(login.send("POST", target, FORM, "code=1").message().status(), 404, "{target}");
    }
    assert!(login.rig.server.waiting_caller().is_none());
}
