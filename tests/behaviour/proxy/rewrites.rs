//! The few things that the proxy changes, and the requests that it refuses.

use std::io::Write;
use std::net::{Ipv6Addr, TcpListener};

use serde_json::json;

use crate::support::mcp::{self, CALL_HEADERS, EVENT_STREAM};
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{Server, Wire, chunk, chunked_head, sized};

#[test]
fn the_root_stands_for_the_upstreams_path_and_query() {
    let server = Server::new();
    let mut rig = Rig::of(Proxy::launch(&format!("{}?tenant=7", server.url()), &[]), server);
    assert_eq!(rig.proxy.said("Listening on "), format!("http://{}/ for {}", rig.address, rig.server.url()));
    assert_eq!(rig.call("/?a=1", "").first_line, "POST /mcp?tenant=7&a=1 HTTP/1.1");
    assert_eq!(rig.proxy.recorded("request", 1, &["url"]), [format!("{}?tenant=7&a=1", rig.server.url())]);
    assert_eq!(rig.proxy.recorded("action", 2, &["subject", "before", "after"])[1], "path / /mcp");
}

#[test]
fn redirects_are_not_followed_and_only_those_past_the_proxy_change() {
    let mut rig = Rig::new(&[]);
    let (past, back) = (format!("{}/?a=%2f", rig.server.url()), format!("http://{}/mcp/?a=%2f", rig.address));
    let elsewhere = "https://login.invalid/";
    for (sent, expected) in [("/other", "/other"), (elsewhere, elsewhere), (&past, &back)] {
        let (request, _) = rig.next_call("/mcp", "");
        let (_, answered) = rig.exchange(request, sized("HTTP/1.1 307 Moved", &format!("Location: {sent}\r\n"), ""));
        assert_eq!((answered.status(), answered.header("Location")), (307, Some(expected)));
    }
    assert!(rig.server.waiting_caller().is_none());
    assert_eq!(rig.proxy.recorded("action", 4, &["subject", "before", "after"])[3], format!("Location {past} {back}"));
    assert_eq!(rig.proxy.records("response")[2]["headers"][0]["value"], past);
}

#[test]
fn an_absolute_endpoint_event_is_led_back_and_recorded_as_sent() {
    let mut rig = Rig::new(&[]);
    let event = |url: &str| format!("event: endpoint\ndata: {url}/messages?n=1\n\n");
    let (past, back) = (format!("http://{}", rig.server.address()), format!("http://{}", rig.address));
    for (sent, expected) in [(event(""), event("")), (event(&past), event(&back))] {
        let mut client = Wire::dial(rig.address);
        client.send(format!("{}\r\nAccept: text/event-stream\r\n\r\n", rig.line("GET /sse")));
        let (start, end) = sent.split_at(30);
        rig.server
            .answer([chunked_head(OK, EVENT_STREAM), chunk(start), chunk(end), chunk(mcp::event(&past))].concat());
        client.head();
        client.expect(expected + &mcp::event(&past));
    }
    assert_eq!(rig.proxy.recorded("frame", 4, &["text"])[2], event(&past));
    assert_eq!(
        rig.proxy.recorded("action", 3, &["subject", "after"])[2],
        format!("endpoint event {back}/messages?n=1")
    );
}

#[test]
fn added_headers_replace_the_clients_and_can_come_from_the_environment() {
    let server = Server::new();
    let arguments = ["--header", "X-Tenant: blue", "--header", "X-Pass:a ${PASS} b"];
    let mut rig = Rig::of(Proxy::launch_with(&server.url(), &arguments, &[("PASS", "opensesame0123456789\n")]), server);
    let asked = rig.call("/mcp", "X-Tenant: red\r\n");
    assert_eq!((asked.header("X-Tenant"), asked.header("X-Pass")), (Some("blue"), Some("a opensesame0123456789 b")));

    rig.proxy.recorded("end", 1, &[]);
    let request = &rig.proxy.records("request")[0];
    assert!(request["headers"].as_array().unwrap().contains(&json!({"name": "x-tenant", "value": "red"})));
    assert_eq!(request["addedHeaders"][0], json!({"name": "x-tenant", "value": "blue"}));
    assert!(!request.to_string().contains("opensesame"), "{request}");
}

#[test]
fn a_foreign_host_is_refused_unless_it_is_allowed() {
    let mut rig = Rig::new(&["--allow-host", "Dev.invalid"]);
    for line in [
        "POST /mcp HTTP/1.1\r\nHost: rebound.invalid",
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nHost: rebound.invalid",
        "POST http://rebound.invalid/mcp HTTP/1.1\r\nHost: localhost",
    ] {
        let mut client = Wire::dial(rig.address);
        client.send(sized(line, CALL_HEADERS, mcp::call(1)));
        let refusal = client.message();
        assert_eq!(refusal.status(), 403);
        assert!(refusal.text().contains("--allow-host"));
    }
    assert!(rig.server.waiting_caller().is_none());
    assert_eq!(rig.proxy.recorded("end", 3, &["reason"]), ["undelivered"; 3]);
    assert!(rig.proxy.records("response").is_empty());
    assert!(rig.proxy.said("refused a request").contains("`rebound.invalid`"));

    for host in ["dev.invalid:9000", "localhost:1", "[::1]"] {
        let request = sized(&format!("POST /mcp HTTP/1.1\r\nHost: {host}"), "", "");
        assert_eq!(rig.exchange(request, sized(OK, "", "")).1.status(), 200);
    }
}

#[test]
fn a_port_alone_means_loopback_in_both_families() {
    let mut rig = Rig::new(&[]);
    assert!(rig.address.ip().is_loopback() && !rig.proxy.stderr().contains("warning"));
    if TcpListener::bind("[::1]:0").is_ok() {
        rig.client = Wire::dial((Ipv6Addr::LOCALHOST, rig.address.port()).into());
        rig.call("/mcp", "");
    }
}

#[cfg(unix)]
#[test]
fn a_compressed_endpoint_event_that_leads_past_the_proxy_makes_the_run_incomplete() {
    for is_absolute in [false, true] {
        let mut rig = Rig::new(&[]);
        let origin = if is_absolute { format!("http://{}", rig.server.address()) } else { String::new() };
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(packer, "event: endpoint\ndata: {origin}/messages\n\n").unwrap();
        let request = format!("{}\r\nAccept: text/event-stream\r\n\r\n", rig.line("GET /sse"));
        let headers = format!("{EVENT_STREAM}Content-Encoding: gzip\r\n");
        rig.client.send(request);
        rig.server.answer([chunked_head(OK, &headers), chunk(packer.finish().unwrap())].concat());
        rig.client.head();
        rig.proxy.recorded("frame", 1, &[]);
        assert_eq!(rig.proxy.stop(), if is_absolute { 2 } else { 0 }, "{}", rig.proxy.report());
        assert_eq!(rig.proxy.stderr().contains("led the client past the proxy"), is_absolute);
    }
}
