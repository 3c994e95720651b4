//! What goes wrong is named, with its cure.

use crate::support::mcp::{self, CALL_HEADERS};
use crate::support::proxy::{Proxy, Rig};
use crate::support::wire::{ClosedPort, Server, Wire, sized};

#[test]
fn a_dead_upstream_gets_a_502_and_is_mentioned_once() {
    let port = ClosedPort::new();
    let proxy = Proxy::launch(&port.url(), &[]);
    let mut client = Wire::dial(proxy.address());
    for id in 1..=3 {
        client.send(sized("POST /mcp HTTP/1.1\r\nHost: localhost", CALL_HEADERS, mcp::call(id)));
        let answer = client.message();
        assert_eq!(answer.status(), 502);
        assert!(answer.text().contains("start the server"), "{}", answer.text());
    }
    assert_eq!(proxy.recorded("end", 3, &["reason", "by"]), ["undelivered null"; 3]);
    let (code, report) = proxy.lint();
    assert_eq!((code, report["findings"].as_array().unwrap().len()), (1, 1));

    let mut rig = Rig::of(proxy, port.open());
    rig.call("/mcp", "");
    rig.proxy.said("nothing is listening");
    assert_eq!(rig.proxy.stderr().matches("nothing is listening").count(), 1);
}

#[test]
fn an_upstream_that_does_not_speak_http_is_named() {
    for mut rig in Rig::each_way(&[]) {
        let (request, _) = rig.next_call("/mcp", "");
        assert_eq!(rig.exchange(request, b"\x15\x03\x03\x00\x02\x02\x32".to_vec()).1.status(), 502);
        assert!(rig.proxy.said("did not answer in HTTP").contains("try https://"));
    }
}

#[test]
fn a_client_that_does_not_speak_http_is_named() {
    let mut rig = Rig::new(&[]);
    rig.client.send(*b"\x16\x03\x01\x02\x00\x01");
    assert_eq!(rig.client.message().status(), 400);
    assert!(rig.proxy.said("not valid HTTP").contains("http://"));
}

#[test]
fn bad_usage_is_refused_before_anything_is_written() {
    let (server, port) = (Server::new(), ClosedPort::new());
    let (url, busy) = (server.url(), format!(":{}", server.address().port()));
    let with_password = url.replace("//", "//me:hunter2@");
    let cases: [(&str, &[&str], &str); 12] = [
        (&url[7..], &[], "start with http://"),
        (&url.replace("http", "ws"), &[], "start with http://"),
        ("http://localhost:99999/", &[], "invalid port"),
        (&with_password, &[], "--header"),
        (&url, &["--listen", &busy], "already in use"),
        (&url, &["--listen", "nine"], "as in :9000"),
        (&url, &["--header", "Bearer hunter2"], "a name, a colon and a value"),
        (&url, &["--header", "X-Key: hunter2 ${MCPLINT_TEST_UNSET}"], "`MCPLINT_TEST_UNSET`"),
        (&url, &["--header", "Content-Length: 1"], "belongs to the connection"),
        (&url, &["--ca-cert", "stdout"], "holds no certificate"),
        (&url, &["--capture", "missing/a.jsonl"], "cannot write the capture"),
        (&port.url(), &["--wait", "0", "--", "true"], "nothing is listening"),
    ];
    for (upstream, arguments, expected) in cases {
        let mut proxy = Proxy::launch(upstream, arguments);
        assert_eq!(proxy.wait(), 2, "{expected}");
        let said = proxy.stderr();
        assert!(said.contains(expected) && !said.contains("hunter2"), "{said}");
        assert!(!proxy.path("home").exists());
    }
}
