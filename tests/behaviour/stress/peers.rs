//! Peers that crawl, stall or reset their connections.

use std::io::ErrorKind;
use std::time::Duration;

use super::*;
use crate::support::mcp::{self, CALL_HEADERS, EVENT_STREAM, JSON};
use crate::support::proxy::{OK, Rig};
use crate::support::wire::{Wire, chunk, chunked_head, sized};

/// Closes with RST rather than FIN.
fn reset(wire: Wire) {
    tokio::net::TcpSocket::from_std_stream(wire.stream().try_clone().unwrap()).set_zero_linger().unwrap();
}

/// A call on a connection of its own, once the server has read it.
fn call_under_way(rig: &mut Rig) -> (Wire, Wire, u64) {
    let (client, (request, id)) = (Wire::dial(rig.address), rig.next_call("/mcp", ""));
    client.send(request);
    let mut server = rig.server.caller();
    server.message();
    (client, server, id)
}

/// The same, once the server has the head and the start of the body.
fn half_a_call(rig: &mut Rig) -> (Wire, Wire) {
    let client = Wire::dial(rig.address);
    client.send([chunked_head(&rig.line("POST /mcp"), CALL_HEADERS), chunk("{\"jsonrpc\"")].concat());
    let mut server = rig.server.caller();
    server.head();
    server.expect("{\"jsonrpc\"");
    (client, server)
}

fn assert_still_serves_and_blames_nobody(mut rig: Rig) {
    rig.call("/mcp", "");
    assert_eq!(rig.proxy.stop(), 0, "{}", rig.proxy.stderr());
    assert!(findings(&rig.proxy.report()).is_empty(), "{}", rig.proxy.report());
}

#[test]
fn peers_that_send_a_byte_at_a_time_are_relayed_and_judged() {
    for mut rig in Rig::each_way(&[]) {
        let (request, id) = rig.next_call("/mcp", "");
        let trickle = |wire: &Wire, bytes: Vec<u8>| bytes.into_iter().for_each(|byte| wire.send([byte]));
        trickle(&rig.client, request);
        let mut server = rig.server.caller();
        assert_eq!(server.message().text(), mcp::call(id));
        trickle(&server, sized(OK, JSON, mcp::result(id)));
        assert_eq!(rig.client.message().text(), mcp::result(id));
        assert_eq!((rig.proxy.stop(), &rig.proxy.report()["summary"]["messages"]), (0, &2.into()));
    }
}

#[test]
fn peers_that_stall_at_any_stage_hold_up_nobody_else() {
    for mut rig in Rig::each_way(&[]) {
        let (_silent, in_its_head) = (Wire::dial(rig.address), Wire::dial(rig.address));
        in_its_head.send("POST /mcp HTTP/1.1\r\nHo");
        let _in_its_body = half_a_call(&mut rig);
        let stalled = [
            "",
            "HTTP/1.1 200 OK\r\nContent-",
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{",
        ];
        let _stalled = stalled.map(|start| {
            let (client, server, _) = call_under_way(&mut rig);
            server.send(start);
            (client, server)
        });
        assert_still_serves_and_blames_nobody(rig);
    }
}

#[test]
fn a_server_that_stops_reading_holds_back_its_client_and_loses_nothing() {
    const FAR_MORE_THAN_SOCKETS_HOLD: usize = 256 << 20;
    for mut rig in Rig::each_way(&["--no-capture"]) {
        let (client, mut server) = half_a_call(&mut rig);
        let (block, mut sent) = (" ".repeat(8000), 0);
        client.stream().set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        let stall = loop {
            match client.stream().write_all(&chunk(&block)) {
                Ok(()) => sent += block.len(),
                Err(error) => break error,
            }
            assert!(sent < FAR_MORE_THAN_SOCKETS_HOLD);
        };
        assert_eq!(stall.kind(), ErrorKind::WouldBlock);
        rig.call("/mcp", "");
        let mut received = 0;
        while received < sent {
            received += server.chunk().unwrap().len();
        }
    }
}

#[test]
fn a_client_that_resets_at_any_stage_is_passed_on() {
    for mut rig in Rig::each_way(&[]) {
        for start in ["", "POST /mcp HTTP/1.1\r\nHo"] {
            let client = Wire::dial(rig.address);
            client.send(start);
            reset(client);
        }
        let (client, server, _) = call_under_way(&mut rig);
        for (client, mut server) in [(client, server), half_a_call(&mut rig), rig.open_stream("")] {
            reset(client);
            assert_eq!(server.rest(), b"");
        }
        assert_eq!(rig.proxy.recorded("end", 3, &["reason", "by"]), ["aborted client"; 3]);
        assert_still_serves_and_blames_nobody(rig);
    }
}

#[test]
fn a_server_that_resets_at_any_stage_is_passed_on() {
    for mut rig in Rig::each_way(&[]) {
        let (mut client, server) = half_a_call(&mut rig);
        reset(server);
        assert_eq!(client.message().status(), 502);
        for start in ["", "HTTP/1.1 200 OK\r\nContent-"] {
            let (mut client, server, _) = call_under_way(&mut rig);
            server.send(start);
            reset(server);
            assert_eq!(client.message().status(), 502);
        }
        for (headers, start) in [(JSON, "{\"jsonrpc\":"), (EVENT_STREAM, "data: {\"jsonrpc\":"), (EVENT_STREAM, ":\n")]
        {
            let (mut client, server, _) = call_under_way(&mut rig);
            server.send([chunked_head(OK, headers), chunk(start)].concat());
            client.head();
            client.expect(start);
            reset(server);
            assert_eq!(client.chunks(), Err(Vec::new()));
        }
        let ends = rig.proxy.recorded("end", 6, &["reason", "by"]);
        assert_eq!(ends, ["aborted server"; 6]);
        assert_still_serves_and_blames_nobody(rig);
    }
}

#[test]
fn a_host_that_does_not_read_stalls_only_that_pipe() {
    let (mut command, capture) = (mcplint(), tempfile::NamedTempFile::new().unwrap());
    let server = "head -c 2000000 /dev/zero & read line; echo \"$line\" >&2; wait";
    command.args(["wrap", "--capture"]).arg(capture.path()).args(["--", "sh", "-c", server]);
    let mut wrap = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    writeln!(wrap.stdin.as_mut().unwrap(), "heard").unwrap();
    assert_eq!(BufReader::new(wrap.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap(), "heard");
    assert_eq!(wrap.wait_with_output().unwrap().stdout.len(), 2_000_000);
}

#[test]
fn a_killed_wrap_leaves_a_capture_that_lints() {
    let mut echo = Echo::start(&[]);
    echo.assert_relays(NOTIFICATION);
    let is_recorded = || std::fs::read_to_string(&echo.capture).unwrap().matches("progress").count() == 2;
    crate::support::eventually("both lines", || is_recorded().then_some(()));
    echo.wrap.kill().unwrap();
    echo.wrap.wait().unwrap();
    assert_eq!(lint(echo.capture.path(), &[]).1["summary"]["messages"], 2);
}
