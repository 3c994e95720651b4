use serde_json::json;

use super::{JSON, SESSION, URL, Web, initialize, rpc};
use crate::support::proxy::{Proxy, Rig};
use crate::support::wire::{ClosedPort, Wire};

#[test]
fn a_refused_opening_is_explained_by_its_status_and_headers_whatever_its_words() {
    let page = ["Content-Type: text/html"];
    type Lines<'a> = &'a [&'a str];
    let refusals: [(&str, Lines, u16, Lines, Lines); 14] = [
        ("/", &[], 404, &[], &["HTTP 404", "at /", "`/mcp`"]),
        ("/sse", &[], 404, &[], &["Try `/mcp`, with Streamable HTTP"]),
        ("/mcp/", &[], 404, &[], &["without the last slash"]),
        ("/shop/mcp", &[], 404, &[], &["strip the prefix `/shop`"]),
        ("/sse", &[], 405, &[], &["takes no POST", "transport to `sse`"]),
        ("/mcp", &[], 200, &page, &["got a web page"]),
        ("/mcp", &[], 421, &[], &["host name mcp.example.com", "allowed hosts"]),
        (
            "/mcp",
            &["Origin: https://app.example.com"],
            403,
            &[],
            &["Origin https://app.example.com", "allowed origins"],
        ),
        ("/mcp", &[], 403, &page, &["firewall"]),
        ("/mcp", &[], 502, &page, &["behind the gateway"]),
        ("/mcp", &[], 429, &[], &["rate limit"]),
        ("/mcp", &[], 307, &["Location: /mcp/"], &["redirected with 307 to /mcp/"]),
        ("/mcp", &[], 307, &["Location: http://mcp.example.com/mcp/"], &["drops TLS", "X-Forwarded-Proto"]),
        ("/mcp", &[], 301, &["Location: /mcp/"], &["follow with a GET"]),
    ];
    for (path, sent, status, headers, words) in refusals {
        let mut web = Web::default();
        web.post(&format!("https://mcp.example.com{path}"), sent, &initialize()).reply(status, headers, "Nein");
        web.lint().assert_failed("open", words);
    }
}

#[test]
fn a_redirect_is_the_cause_and_not_what_the_client_met_after_it() {
    let (mut web, target) = (Web::default(), "http://mcp.example.com/mcp/");
    web.post(URL, &[], &initialize()).reply(307, &[&format!("Location: {target}")], "");
    web.post(target, &[], &initialize()).reply(404, &[], "");
    web.lint().assert_failed("open", &["drops TLS"]);
}

#[test]
fn a_redirect_on_every_call_is_one_warning_and_no_failed_call() {
    let (mut web, target) = (Web::default(), format!("{URL}/"));
    web.open(&target, &[]);
    for id in 2..5 {
        web.call(id, &[]).reply(307, &["Location: /mcp/"], "");
        web.post(&target, &[SESSION], &super::call(id)).result(id, json!({"content": []}));
    }
    let linted = web.lint();
    linted.assert_worked();
    assert_eq!(linted.failures(), ["warning endpoint-redirected"]);
    assert!(linted.text(&[]).contains("calls: 3 succeeded\n"));
}

#[test]
fn an_endpoint_event_without_the_path_prefix_is_named() {
    let mut web = Web::default();
    web.request("GET", "https://mcp.example.com/shop/sse", &["Accept: text/event-stream"], "");
    web.stream("event: endpoint\ndata: /messages?sessionId=6f1d2c9a83b7\n\n");
    web.request("POST", "https://mcp.example.com/messages?sessionId=6f1d2c9a83b7", &[JSON], &initialize());
    web.reply(404, &[], "").lint().assert_failed("open", &["without the prefix", "base path"]);
}

#[test]
fn a_wrong_path_beside_the_right_one_is_no_failure_but_a_broken_neighbour_is() {
    let tried = |status| {
        let mut web = Web::default();
        web.post("https://mcp.example.com/other", &[], &initialize()).reply(status, &[], "").open(URL, &[]).lint()
    };
    tried(404).assert_worked();
    let text = tried(502).text(&[]);
    let servers = Vec::from_iter(text.lines().filter(|line| line.starts_with("Server ")));
    assert!(servers[0].starts_with("Server https://mcp.example.com/other failed to open"), "{text}");
    assert_eq!(servers[1..], ["Server shop 1 (https://mcp.example.com/mcp) worked"]);
}

#[test]
fn a_session_that_is_lost_at_once_keeps_the_server_from_opening() {
    let mut web = Web::default();
    web.post(URL, &[], &initialize()).accept("2025-11-25", &[]);
    web.post(URL, &[SESSION], &rpc(json!({"method": "notifications/initialized"}))).reply(404, &[], "");
    web.lint().assert_failed("open", &["no longer knows the session", "sticky sessions"]);
}

#[test]
fn a_client_that_stops_at_another_revision_fails_only_once_it_has_left() {
    let mut web = Web::default();
    web.post(URL, &[], &initialize()).accept("2025-03-26", &[]);
    assert_eq!(web.lint().failures(), ["warning open-failed"]);
    web.request("DELETE", URL, &[SESSION], "").reply(200, &[], "");
    web.lint().assert_failed("open", &["asked for 2025-11-25", "offered 2025-03-26"]);
}

#[test]
fn a_stream_that_is_cut_while_idle_is_told_from_a_crash() {
    let cut = |seconds| {
        Web::default().open(URL, &[]).call(2, &[]).stream(": open\n\n").wait(seconds).end("aborted", "server").lint()
    };
    cut(60).assert_failed("call", &["after 60 s of silence", "keep-alive"]);
    cut(7).assert_failed("call", &["dropped the connection with tools/call of search pending", "crashed"]);
}

#[test]
fn refusals_beside_calls_that_work_are_no_failure() {
    let (mut web, list) = (Web::default(), rpc(json!({"id": 9, "method": "tools/list"})));
    web.open(URL, &[]).call(2, &[]).end("aborted", "server").call(2, &[]).result(2, json!({"content": []}));
    web.call(3, &[]).result(3, json!({"content": [], "isError": true}));
    web.post(URL, &[], &list).reply(400, &[], "");
    web.post(URL, &["Mcp-Session-Id: made-up"], &list).reply(404, &[], "");
    web.post(URL, &["Origin: https://evil.example"], &initialize()).reply(403, &[], "");
    web.request("DELETE", URL, &[SESSION], "").reply(200, &[], "").call(4, &[]).reply(404, &[], "");
    let linted = web.lint();
    linted.assert_worked();
    assert_eq!(linted.failures(), [""; 0]);
}

#[test]
fn a_recording_that_merely_stops_is_unknown() {
    let mut web = Web::default();
    web.post(URL, &[], &initialize()).reply(503, &[], "").post(URL, &[], &initialize());
    let linted = web.lint();
    assert_eq!((linted.exit(&[]), &linted.report()["outcomes"][0]["status"]), (0, &json!("unknown")));
    web.wait(40).end("unknown", "server").lint().assert_failed("open", &["no answer to initialize in 40 s"]);
}

#[test]
fn cors_is_the_fault_of_the_server_and_not_of_the_page() {
    let page = ["Origin: https://app.example.com", "Sec-Fetch-Site: same-site"];
    let allowed = "Access-Control-Allow-Origin: https://app.example.com";
    let mut web = Web::default();
    web.post(URL, &page, &initialize()).accept("2025-11-25", &[allowed]);
    web.post(URL, &page, &rpc(json!({"method": "notifications/initialized"}))).reply(400, &[allowed], "");
    web.lint().assert_failed("open", &["hides Mcp-Session-Id", "Access-Control-Expose-Headers"]);
    assert_eq!(web.lint().exit(&["--side", "client"]), 0);

    let unadmitted = Web::default().post(URL, &page, &initialize()).accept("2025-11-25", &[]).lint();
    unadmitted.assert_failed("open", &["does not admit https://app.example.com"]);

    let asks = [page[0], "Access-Control-Request-Method: POST", "Access-Control-Request-Headers: mcp-protocol-version"];
    let mut web = Web::default();
    web.request("OPTIONS", URL, &asks, "").reply(204, &[allowed, "Access-Control-Allow-Headers: content-type"], "");
    web.lint().assert_failed("open", &["does not allow the header mcp-protocol-version"]);
}

#[cfg(unix)]
#[test]
fn the_proxy_and_lint_agree_on_a_server_that_drops_a_call() {
    for mut rig in Rig::each_way(&[]) {
        rig.call("/mcp", "");
        let request = rig.next_call("/mcp", "").0;
        rig.client.send(request);
        rig.server.caller().message();
        rig.proxy.recorded("end", 2, &[]);
        assert_eq!(rig.proxy.stop(), 1);
        let outcomes = &rig.proxy.report()["outcomes"];
        assert_eq!(outcomes[0]["cause"], "the server dropped the connection with tools/call of search pending");
        assert_eq!((&outcomes[0]["calls"]["succeeded"], &outcomes[0]["calls"]["unanswered"]), (&json!(1), &json!(1)));
        assert_eq!(&rig.proxy.lint().1["outcomes"], outcomes);
    }
}

#[cfg(unix)]
#[test]
fn a_server_that_is_not_listening_fails_and_never_passes() {
    let port = ClosedPort::new();
    let mut proxy = Proxy::launch(&port.url(), &[]);
    let mut client = Wire::dial(proxy.address());
    let line = format!("POST /mcp HTTP/1.1\r\nHost: {}", proxy.address());
    client.send(crate::support::wire::sized(&line, crate::support::mcp::CALL_HEADERS, crate::support::mcp::call(1)));
    client.message();
    assert_eq!(proxy.stop(), 1);
    let linted = super::Linted::of(&[std::fs::read_to_string(proxy.capture()).unwrap()]);
    linted.assert_failed("reach", &["nothing is listening", "Start the server"]);
    assert_eq!([linted.exit(&["--fail-on", "never"]), linted.exit(&["--ignore", "connection"])], [2, 2]);
}

fn served() -> Web {
    let mut web = Web::default();
    web.open(URL, &[]).call(2, &[]).result(2, json!({"content": []}));
    web
}

#[test]
fn a_server_that_dies_behind_a_gateway_fails_unless_it_comes_back() {
    let mut web = served();
    web.call(3, &[]).reply(502, &[], "");
    assert_eq!(web.lint().failures(), ["warning server-unreachable"]);
    web.call(4, &[]).reply(502, &[], "");
    web.lint().assert_failed("call", &["went away", "HTTP 502"]);
    web.call(5, &[]).result(5, json!({"content": []}));
    web.lint().assert_worked();
}

#[test]
fn a_server_that_serves_only_its_first_client_is_a_warning() {
    let mut web = served();
    web.post(URL, &[], &initialize()).reply(400, &[], "Already initialized");
    assert_eq!(web.lint().failures(), ["warning open-failed"]);
    web.post(URL, &[], &initialize()).accept("2025-11-25", &[]);
    assert_eq!(web.lint().failures(), [""; 0]);
}

#[test]
fn a_wrong_path_after_the_right_one_gets_a_line_of_its_own() {
    let mut web = served();
    web.post("https://mcp.example.com/other/mcp", &[], &initialize()).reply(404, &[], "");
    let linted = web.lint();
    assert_eq!(linted.failures(), ["warning open-failed"]);
    assert!(linted.text(&[]).starts_with("Server https://mcp.example.com/other/mcp is not known to work"));
}

#[test]
fn a_client_of_the_old_transport_is_told_to_use_the_new_one() {
    let mut web = Web::default();
    web.request("GET", URL, &["Accept: text/event-stream"], "").reply(400, &[], "No session");
    web.lint().assert_failed("open", &["Streamable HTTP"]);
}

#[test]
fn a_challenge_that_cors_keeps_from_the_page_is_named() {
    let mut web = Web::default();
    let page = ["Origin: https://app.example.com", "Sec-Fetch-Site: same-site"];
    web.post(URL, &page, &initialize()).reply(401, &["WWW-Authenticate: Bearer"], "");
    web.lint().assert_failed("login", &["CORS does not admit"]);
}
