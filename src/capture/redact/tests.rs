use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::capture::record::{Alphabet, HeadersKnown, Response, Secret};

const TOKEN: &str = "tok/En+4711é\"x";

fn request(url: &str, headers: &[(&str, &str)]) -> Event {
    let headers = headers.iter().map(|&(name, value)| Header::new(name, value)).collect();
    Event::Request(Request { method: "POST".into(), url: url.into(), headers, ..Request::default() })
}

fn pass(redactor: &mut Redactor, event: Event) -> Record {
    let mut record = Record::new(0, Some(1), event);
    redactor.redact(&mut record);
    record
}

fn head(redactor: &mut Redactor, url: &str, headers: &[(&str, &str)]) -> (Request, Vec<Secret>) {
    let Record { event: Event::Request(request), secrets, .. } = pass(redactor, request(url, headers)) else {
        unreachable!()
    };
    (request, secrets)
}

fn frame(redactor: &mut Redactor, from: Side, kind: FrameKind, text: &str) -> (String, Vec<Secret>) {
    let sent = Event::Frame(Frame::new(from, kind, text.into()));
    let Record { event: Event::Frame(frame), secrets, .. } = pass(redactor, sent) else { unreachable!() };
    (frame.text, secrets)
}

fn body(redactor: &mut Redactor, text: &str) -> String {
    frame(redactor, Side::Client, FrameKind::Body, text).0
}

fn knowing(secret: &str) -> (Redactor, String) {
    let mut redactor = Redactor::new();
    let (_, mut secrets) = head(&mut redactor, "", &[("Authorization", &format!("Bearer {secret}"))]);
    (redactor, secrets.remove(0).pseudonym)
}

fn message(text: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"text":"{text}"}}}}"#)
}

#[test]
fn a_learned_secret_is_found_in_every_encoding() {
    let (mut redactor, pseudonym) = knowing(TOKEN);
    for raw in [
        r#"tok/En+4711é\"x"#,
        r"\u0074ok\/En\u002b4711\u00e9\u0022x",
        "tok%2FEn%2B4711%C3%A9%22x",
        r#"tok\\/En+4711\\u00e9\\\"x"#,
        "tok%252FEn%252B4711%25C3%25A9%2522x",
    ] {
        assert_eq!(body(&mut redactor, &message(&format!(r"\n{raw}%41"))), message(&format!(r"\n{pseudonym}%41")));
    }
    let wrapped = |text: &str| format!("=?base64?{}?=", BASE64.encode(format!(" {text}")));
    let (request, _) = head(&mut redactor, "", &[("Mcp-Param-Key", &wrapped(TOKEN))]);
    assert_eq!(request.headers[0].value, wrapped(&pseudonym));
}

#[test]
fn a_secret_of_letters_and_digits_is_found_behind_unicode_escapes() {
    let (mut redactor, pseudonym) = knowing("tokEn4711x");
    for raw in [r"tok\u0045n4711x", r"tok\\u0045n4711x", r"tok\u002545n4711x"] {
        assert_eq!(body(&mut redactor, &message(raw)), message(&pseudonym), "{raw}");
    }
}

#[test]
fn messages_keep_their_meaning() {
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"test","arguments":{"key":"hunter2-hunter2","code":"print(1)","pageToken":"Zq81LmW4xT0c","next_token":"Zq81LmW4xT0c","progressToken":"Zq81LmW4xT0c","token":"USDC","max_tokens":40960,"pwd":"/home/u-1","password":{"type":"string"},"apiKey":"${KEY}","source":"f(password=password)","url":"https://user:password@c/?token={token}","when":"2025-11-25","grant":"refresh_token","host":"mcp.example.com","n":1234567890123456}}}"#;
    for secret in
        ["1", "test", "2025-11-25", "tools/call", "refresh_token", "arguments", "mcp.example.com", "1234567890123456"]
    {
        let mut redactor = knowing(secret).0;
        let mirrors = [("Mcp-Param-Key", "hunter2-hunter2"), ("Mcp-Name", "https://c/?token=x")];
        let Event::Request(sent) = request("https://mcp.example.com/test?sessionId=1", &mirrors) else {
            unreachable!()
        };
        assert_eq!(head(&mut redactor, &sent.url, &mirrors).0, sent);
        assert_eq!(body(&mut redactor, call), call);
    }
    let refusal = r#"{"error":"invalid_grant","code":"expired","token_type":"Bearer","access_token":7}"#;
    assert_eq!(frame(&mut Redactor::new(), Side::Server, FrameKind::Body, refusal).0, refusal);
}

#[test]
fn an_identifier_still_matches_itself_after_a_cookie_repeats_it() {
    let mut redactor = Redactor::new();
    let (first, _) =
        head(&mut redactor, "https://as/authorize?state=st-8f3a91c2", &[("Mcp-Session-Id", "id-77aa01bc")]);
    let headers = [("Cookie", "a=st-8f3a91c2; b=id-77aa01bc"), ("Mcp-Session-Id", "id-77aa01bc")];
    let (request, _) = head(&mut redactor, "https://app/cb?state=st-8f3a91c2", &headers);
    assert_eq!(
        (&*request.url, &*request.headers[1].value),
        ("https://app/cb?state=st-8f3a91c2", &*first.headers[0].value)
    );
}

#[test]
fn a_short_key_in_a_url_stays_equal_wherever_the_url_is_repeated() {
    let mut redactor = Redactor::new();
    let url = head(&mut redactor, "https://h/mcp?key=k1&v=2", &[]).0.url;
    assert!(!url.contains("=k1") && url.ends_with("&v=2"));
    let form = body(&mut redactor, "resource=https%3A%2F%2Fh%2Fmcp%3Fkey%3Dk1%26v%3D2");
    assert_eq!(url::form_urlencoded::parse(form.as_bytes()).next().unwrap().1, url);
    let event =
        frame(&mut redactor, Side::Server, FrameKind::Event, "event: endpoint\ndata: https://h/mcp?key=k1&v=2\n\n").0;
    assert_eq!(event, format!("event: endpoint\ndata: {url}\n\n"));
}

#[test]
fn schemes_and_client_ids_stay_readable() {
    let basic = format!("Basic {}", BASE64.encode("my-client:s%20ecret"));
    let sent = [
        ("Authorization", &*basic),
        ("Authorization", "bearer  abc"),
        ("Authorization", "Bearer"),
        ("Authorization", "Bearer undefined"),
    ];
    let (request, secrets) = head(&mut Redactor::new(), "", &sent);
    let values: Vec<_> = request.headers.iter().map(|sent| &*sent.value).collect();
    let basic = format!("Basic {}", BASE64.encode(format!("my-client:{}", secrets[0].pseudonym)));
    assert_eq!(values, [&basic, &format!("bearer  {}", secrets[1].pseudonym), "Bearer", "Bearer undefined"]);
    assert_eq!((secrets[0].length, secrets[0].alphabet, secrets[1].alphabet), (7, Alphabet::Other, Alphabet::Hex));
}

#[test]
fn facts_let_rules_check_pkce_and_audiences() {
    let verifier = "v".repeat(43);
    let challenge = URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes()));
    let part = |value: serde_json::Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let jwt = format!(
        "{}.{}.c2ln",
        part(json!({"alg": "ES256"})),
        part(json!({"aud": "https://h", "email": "a@b", "sub": "ada"}))
    );
    for keep_secrets in [false, true] {
        let mut redactor = Redactor::with(Options { keep_secrets, ..Options::default() });
        let url = head(&mut redactor, &format!("https://as/authorize?code_challenge={challenge}"), &[]).0.url;
        let (form, secrets) =
            frame(&mut redactor, Side::Client, FrameKind::Body, &format!("code_verifier={verifier}&assertion={jwt}"));
        assert_eq!(secrets[0].s256.as_deref(), url.rsplit('=').next());
        assert_eq!(form, format!("code_verifier={}&assertion={}", secrets[0].pseudonym, secrets[1].pseudonym));
        assert_eq!(
            (secrets[0].length, json!(secrets[1].claims)),
            (43, json!({"aud": "https://h", "sub": true, "alg": "ES256"}))
        );
        assert_eq!(form.contains(&verifier), keep_secrets);
    }
}

#[test]
fn paths_and_patterns_leave_valid_json_and_withhold_mirrors() {
    let paths = vec!["$.params.arguments.login".parse().unwrap()];
    let patterns = vec![regex::bytes::Regex::new(r"pin (\S+)").unwrap()];
    let mut redactor = Redactor::with(Options { paths, patterns, ..Options::default() });
    let (request, _) = head(&mut redactor, "", &[("Mcp-Param-User", "ann"), ("Mcp-Name", "t")]);
    assert_eq!(
        (request.headers.len(), request.headers_known),
        (1, HeadersKnown::Except(vec!["Mcp-Param-User".into()]))
    );

    let event = |a: &str, b: &str, c: &str| {
        format!(
            "id: 1\ndata: {{\"jsonrpc\":\"2.0\",\"params\":\ndata: {{\"arguments\":{{\"login\":{{\"user\":[{a}]}},\"x\":\"pin {b}\",\"y\":{c}}}}}}}\n\n"
        )
    };
    let (text, secrets) = frame(&mut redactor, Side::Server, FrameKind::Event, &event("\"ann\"", "12", "\"\\ud800\""));
    assert_eq!(text, event(&format!("\"{}\"", secrets[0].pseudonym), &secrets[1].pseudonym, "\"\\ud800\""));
}

#[test]
fn a_secret_in_use_outlives_any_number_of_others() {
    let (mut redactor, pseudonym) = knowing("long-lived-1");
    for round in 0..20_000 {
        redactor.store.hide(&format!("{round}-shared-suffix"), "code", Trust::Certain);
        redactor.store.hide("long-lived-1", "authorization", Trust::Certain);
    }
    assert_eq!(body(&mut redactor, &message("long-lived-1")), message(&pseudonym));
    assert!(!body(&mut redactor, &message("12000-shared-suffix")).contains("shared"));
    assert!(body(&mut redactor, &message("x7-shared-suffix")).contains("shared"));
}

#[test]
fn the_environment_teaches_secrets_without_being_listed() {
    let mut redactor = Redactor::new();
    redactor.learn_environment([("GITHUB_TOKEN", "ghp_4711abcd"), ("HOME", "/home/u-1")]);
    let (text, secrets) = frame(&mut redactor, Side::Server, FrameKind::Line, &message("ghp_4711abcd /home/u-1"));
    assert!(!text.contains("ghp_") && text.contains("/home/u-1") && secrets.is_empty());
}

#[test]
fn a_header_can_be_declared_secret() {
    let mut redactor = Redactor::new();
    redactor.learn("X-Tenant", "t1");
    let (request, secrets) = head(&mut redactor, "", &[("x-tenant", "t1")]);
    assert_eq!((&*request.headers[0].value, secrets[0].length), (&*secrets[0].pseudonym, 2));
}

#[test]
fn the_prefilter_passes_every_name_of_a_credential_at_any_offset() {
    let names = [names::PASSWORDS, names::KEYS, names::POSSIBLE].join(" ");
    for (offset, name) in names.split(' ').flat_map(|name| [name.to_owned(), name.to_uppercase() + "_2"]).enumerate() {
        for member in [format!(r#""{name}":"Zq81LmW4xT0c""#), format!(r#""a":"{{\"{name}\" : \"Zq81LmW4xT0c\"}}""#)] {
            let sent = format!(r#"{{"jsonrpc":"2.0",{}{member}}}"#, " ".repeat(offset));
            assert!(!body(&mut Redactor::new(), &sent).contains("Zq81"), "{sent}");
        }
    }
}

#[test]
fn keys_in_a_path_are_told_from_ordinary_segments() {
    for key in [
        "s/ZjQ5YTk3ZDItNjM4ZC00%3D%3D",
        "s/abcdefghijklmnopq",
        "key/letmein-now",
        "3f2504e0-4f89-41d3-9a0c-0305e82c3301",
        "fc-0a1b2c3d4e5f60718293a4b5c6d7e8f9",
        "k7qw2zr9m4xt0c",
        "xKfQp-LmWzT_RbNd",
    ] {
        assert!(without_keys(&format!("https://h/v1/{key}/mcp")).ends_with("/…/mcp"), "{key}");
    }
    for path in [
        "2025-11-25/v1beta2",
        "@modelcontextprotocol/server-everything",
        "modelcontextprotocolservers/getUserProfileById",
        "k8s-s3-ec2-tools/oauth2provider/salesforce2024",
        "s/my-server/u/someone",
        "AWSDocumentationServer/projects/1234567890",
    ] {
        let url = format!("https://h/{path}/mcp");
        assert_eq!(without_keys(&url), url);
    }
}

#[test]
fn an_announced_endpoint_stays_equal_to_the_url_that_is_posted_to_and_a_tenant_stays_readable() {
    let (mut redactor, id) = (Redactor::new(), "3f2504e0-4f89-41d3-9a0c-0305e82c3301");
    let json = [("Content-Type", "application/json")];
    let register = format!("https://as/{id}/clients");
    frame(&mut redactor, Side::Server, FrameKind::Body, &json!({"registration_endpoint": register}).to_string());
    assert_eq!(head(&mut redactor, &register, &json).0.url, register);
    for target in [format!("/messages/{id}"), format!("/messages?sessionId={id}")] {
        let mut redactor = Redactor::new();
        let event =
            frame(&mut redactor, Side::Server, FrameKind::Event, &format!("event: endpoint\ndata: {target}\n\n")).0;
        let url = head(&mut redactor, &format!("https://h{target}"), &json).0.url;
        assert!(!event.contains(id) && event.ends_with(&format!(" {}\n\n", &url["https://h".len()..])), "{event}");
    }
}

#[test]
fn a_value_learned_late_changes_no_name_and_nothing_that_rules_compare() {
    let mut redactor = Redactor::new();
    body(&mut redactor, r#"{"jsonrpc":"2.0","params":{"password":"sunflower"}}"#);
    let call = |text: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":"sunflower","params":{{"name":"sunflower","arguments":{{"sunflower":"{text}"}}}}}}"#
        )
    };
    assert_eq!(body(&mut redactor, &call("sunflower")), call(&redactor.store.pseudonym("sunflower")));
}

#[test]
fn a_pattern_leaves_no_other_secret_in_its_string() {
    let patterns = vec![regex::bytes::Regex::new(r"pin (\d+)").unwrap()];
    let mut redactor = Redactor::with(Options { patterns, ..Options::default() });
    redactor.learn("X-Key", "learned-4711");
    assert!(!body(&mut redactor, &message("pin 12 learned-4711")).contains("learned"));
}

#[test]
fn a_sentence_keeps_the_word_after_a_label() {
    let said = |text: &str| frame(&mut Redactor::new(), Side::Server, FrameKind::Stderr, text).0;
    for text in [
        "error: --api-key is required",
        "failed to refresh token: connection refused",
        "GITHUB_TOKEN: environment variable is required",
        "Bearer authentication failed",
        "Invalid token: Expired.",
        "cannot get token: 401 Unauthorized",
        "--password is required",
        "cookie: not set",
        "CACHE_KEY=user-cache-v2 --auth=oauth --user 1000:1000",
    ] {
        assert_eq!(said(text), text);
    }
    for text in ["password: sunflower", "token=sunflower", "bad token: password: sunflower", "x --pat sunflower1"] {
        assert!(!said(text).contains("sunflower"), "{text}");
    }
}

#[test]
fn an_error_loses_its_credentials_and_stays_json() {
    let said = |kind, text: &str| frame(&mut Redactor::new(), Side::Server, kind, text).0;
    let text = "failed: password=Zq81a\nAuthorization: Bearer Zq81b token: Zq81c secret=\"Zq81d\" token: '";
    assert!(!said(FrameKind::Body, text).contains("Zq81"));
    for sent in [
        json!({"detail": text, "token": 5, "scope": "api_key:read-all b"}),
        json!({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": text, "data": [text]}}),
        json!({"jsonrpc": "2.0", "id": 1, "result": {"isError": true, "content": [{"text": text}]}}),
    ] {
        for (kind, field) in [(FrameKind::Body, ""), (FrameKind::Event, "data: ")] {
            let left = said(kind, &format!("{field}{sent}\n\n"));
            let parsed: serde_json::Value = serde_json::from_str(&left[field.len()..]).unwrap();
            assert!(!left.contains("Zq81") && left.contains("failed: password=redacted-"), "{left}");
            assert_eq!((&parsed["token"], &parsed["scope"]), (&sent["token"], &sent["scope"]));
        }
    }
}

#[test]
fn plain_names_and_forms_of_credentials_are_known() {
    let secret = "Zq81LmW4xT0c";
    let names =
        "password_confirmation passwordConfirm pass secret_value SecretString private_key_pem openai_key ssh_key";
    let members = names.split(' ').map(|name| json!({name: secret}));
    let texts = ["API_KEY=\"@\"", "DB_PASSWORD='@'", "-H \"Authorization: Bearer @\"", "mysql --password=@"];
    let tokens = ["sk-", "sk-svcacct-", "sk_test_", "xapp-1-A0-", "ya29.", "GOCSPX-"];
    let texts = texts.map(|text| json!(text.replace('@', secret)));
    let tokens = tokens.map(|prefix| json!(prefix.to_owned() + &secret.repeat(4)));
    let pair = json!({"name": "Authorization", "value": format!("Bearer {secret}")});
    for content in members.chain(texts).chain(tokens).chain([pair]) {
        let sent = json!({"jsonrpc": "2.0", "copy": format!("{content:#}"), "content": content});
        let left = body(&mut Redactor::new(), &sent.to_string());
        let parsed: serde_json::Value = serde_json::from_str(&left).unwrap();
        assert!(!left.contains("Zq81") && SECRET_KINDS.iter().all(|kind| !left.contains(kind.label)), "{left}");
        assert_eq!(parsed["copy"], format!("{:#}", parsed["content"]));
    }
    let plain = r#"{"jsonrpc":"2.0","pass":"yes","bypass":"Zq81LmW4xT0c","name":"a","value":"API_KEY=","b":"Authorization: Bearer YOUR_TOKEN"}"#;
    assert_eq!(body(&mut Redactor::new(), plain), plain);

    for name in
        ["X-GitHub-PAT", "X-DB-Pass", "X-Api-Key-2", "X-Credentials", "Access-Control-Allow-Credentials", "X-Compat"]
    {
        let (request, _) = head(&mut Redactor::new(), "https://h/?pat=Zq81a&credentials=Zq81b", &[(name, "true")]);
        assert!(!request.url.contains("Zq81"));
        assert_eq!(request.headers[0].value == "true", name.contains("Allow") || name == "X-Compat", "{name}");
    }
    assert_eq!(without_keys(&format!("/mcp/u:{secret}/sse")), "/mcp/…/sse");
}

#[test]
fn variables_are_read_for_what_they_hold() {
    let mut redactor = Redactor::new();
    let variables = [
        ("MYSQL_DSN", "root:Zq81-dsn@tcp(db)/x"),
        ("X_PASSWORD", "8172635445"),
        ("API_HEADERS", "X-Api-Key: Zq81-header"),
        ("CACHE_KEY", "user-cache-v2"),
        ("SORT_KEY", "created_at_desc"),
        ("DATABASE_URL", "postgres://airflow:airflow@db/airflow"),
    ];
    redactor.learn_environment(variables);
    let plain = "user-cache-v2 created_at_desc list_airflow_dags 0.8172635445";
    let sent = json!({"jsonrpc": "2.0", "a": "Zq81-dsn Zq81-header airflow", "b": 8172635445u64, "c": plain});
    let left: serde_json::Value = serde_json::from_str(&body(&mut redactor, &sent.to_string())).unwrap();
    assert!(left["a"].as_str().unwrap().split(' ').all(pseudonym::is_whole), "{left}");
    assert!(pseudonym::is_number(&left["b"].to_string()) && left["c"] == plain, "{left}");

    let schema = json!({"properties": {"airflow-id": {"enum": ["airflow"]}}, "required": ["airflow-id"]});
    let list = json!({"jsonrpc": "2.0", "result": {"tools": [{"name": "airflow-dags", "inputSchema": schema}]}});
    let call = json!({"jsonrpc": "2.0", "params": {"name": "airflow-dags", "arguments": {"airflow-id": 1}}});
    for sent in [list.to_string(), call.to_string()] {
        assert_eq!(body(&mut redactor, &sent), sent);
    }
    assert_eq!(head(&mut redactor, "", &[("Mcp-Name", "airflow-dags")]).0.headers[0].value, "airflow-dags");
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn json_stays_json_and_its_text_copy_stays_equal(
        text in r#"(password|api_key|TOKEN|secret|[":=?&;'\\/@ \n\[{,é]|://u:|ghp_|A1b2C3d4E5f6G7h8I9|a1){0,14}"#,
        name in "password|apiKeys|token|note",
    ) {
        let content = json!({&name: text, "list": {&name: [text]}});
        let sent = json!({"jsonrpc": "2.0", "copy": content.to_string(), "content": content}).to_string();
        let once = body(&mut Redactor::new(), &sent);
        let parsed: serde_json::Value = serde_json::from_str(&once).unwrap();
        prop_assert_eq!(&serde_json::from_str::<serde_json::Value>(parsed["copy"].as_str().unwrap()).unwrap(), &parsed["content"]);
        prop_assert_eq!(body(&mut Redactor::new(), &once), once);
    }

    #[test]
    fn no_text_makes_redaction_panic(text in r#"(password|passwords|KEY|token|[":=?'\\/@ \n\[,é]|\\u00|22|://|1234){0,16}"#) {
        for kind in [FrameKind::Body, FrameKind::Stderr] {
            frame(&mut Redactor::new(), Side::Server, kind, &text);
        }
        mask(&text, std::slice::from_ref(&text));
    }

    #[test]
    fn a_secret_is_found_at_any_offset(secret in "[A-Z][0-9][ -~]{6,30}[a-z]", before in "[ -~é]{0,9}", after in "[ -~]{0,9}", others in 0..9) {
        let (mut redactor, pseudonym) = knowing(&secret);
        (0..others).for_each(|other| redactor.learn("X-Key", &format!("another-key-{other}")));
        let text = body(&mut redactor, &json!({"jsonrpc": "2.0", "text": format!("{before} {secret}{after}")}).to_string());
        let parsed: serde_json::Value = serde_json::from_str(&text).unwrap();
        prop_assert_eq!(parsed["text"].as_str(), Some(&*format!("{before} {pseudonym}{after}")));
    }

    #[test]
    fn redacting_again_changes_nothing(value in "(Bearer |Basic |YTpi|https://u:p@h/|[?&#]code=|&x=|token=|\"password\":\"p\"|%41|a1-|é|;| ){0,7}") {
        let headers = ["Authorization", "Cookie", "Set-Cookie", "Location"].map(|name| Header::new(name, &value));
        let frames = [FrameKind::Body, FrameKind::Stderr].map(|kind| Event::Frame(Frame::new(Side::Client, kind, value.clone().into())));
        let heads = headers.map(|sent| Event::Response(Response { headers: vec![sent], ..Response::default() }));
        for event in frames.into_iter().chain(heads) {
            let once = pass(&mut Redactor::new(), event);
            let mut twice = once.clone();
            Redactor::new().redact(&mut twice);
            prop_assert_eq!(once, twice);
        }
    }
}

#[test]
fn nothing_is_left_of_a_secret_that_overlaps_itself() {
    let (mut redactor, pseudonym) = knowing(&"k9-".repeat(12));
    for repeats in 12..40 {
        let sent = message(&format!("<{}>", "k9-".repeat(repeats)));
        let left = body(&mut redactor, &sent);
        assert!(left.contains(&pseudonym));
        assert_eq!(left.replace(&pseudonym, ""), message("<>"), "{repeats}");
    }
}
