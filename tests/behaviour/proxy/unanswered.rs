//! A request without a response is the server's doing only if the server was sent it.

use crate::support::mcp::{self, CALL_HEADERS};
use crate::support::proxy::{Proxy, Rig};
use crate::support::wire::{Server, Wire, sized};

/// The server reads a call, says `last` and closes. Returns the reason, side and detail of the exchange's end.
fn end_after(rig: &mut Rig, last: &[u8]) -> String {
    let ended = rig.proxy.records("end").len();
    let (request, _) = rig.next_call("/mcp", "");
    rig.client.send(request);
    let mut server = rig.server.caller();
    server.message();
    server.send(last);
    drop(server);
    assert_eq!(rig.client.message().status(), 502);
    rig.proxy.recorded("end", ended + 1, &["reason", "by", "detail"]).remove(ended)
}

#[test]
fn a_server_that_dies_with_a_call_pending_aborted_it() {
    for mut rig in Rig::each_way(&[]) {
        rig.call("/mcp", "");
        rig.proxy.recorded("end", 1, &[]);
        let expected = format!(
            "aborted server http://{} was sent the request but gave no answer (the connection closed too early); \
             look in the server's log",
            rig.server.address()
        );
        // The first is on a kept connection, and the others on new ones.
        for last in ["", "", "HTTP/1.1 200 OK\r\nContent-"] {
            assert_eq!(end_after(&mut rig, last.as_bytes()), expected);
        }
        assert!(!rig.proxy.said("gave no answer").contains("https"));
    }
}

#[test]
fn another_protocol_is_suggested_only_on_evidence() {
    let cases: [(&[u8], &str, &str); 5] = [
        (b"", "aborted server", "try https://, as it has never answered in plain HTTP"),
        (b"SSH-2.0-Server\r\n", "aborted server", "check the URL's port, and the server's log"),
        (b"\x15\x03\x03\x00\x02\x02\x32", "undelivered null", "try https:// instead"),
        (b"\0\0\0\x04\0\0\0\0\0", "undelivered null", "add --upstream-http2"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n", "aborted server", "and the server's log"),
    ];
    for mut rig in Rig::each_way(&[]) {
        for (last, ending, cure) in cases {
            let end = end_after(&mut rig, last);
            assert!(end.starts_with(ending) && end.ends_with(cure), "{end}");
        }
    }
}

#[test]
fn the_forward_proxy_records_the_same() {
    let mut server = Server::new();
    let proxy = Proxy::launch(&server.url(), &["--forward"]);
    let mut client = Wire::dial(proxy.address());
    let line = format!("POST {} HTTP/1.1\r\nHost: {}", server.url(), server.address());
    client.send(sized(&line, CALL_HEADERS, mcp::call(1)));
    server.caller().message();
    assert_eq!(client.message().status(), 502);
    assert_eq!(proxy.recorded("end", 1, &["reason", "by"]), ["aborted server"]);
}
