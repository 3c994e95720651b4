//! Data and disconnects cross at once. Each piece is sent only when the last has arrived, so a proxy
//! that buffered would hang these tests rather than slow them.

use std::io::Write;
use std::time::Duration;

use crate::support::mcp::{self, CALL_HEADERS, JSON};
use crate::support::proxy::{OK, Rig};
use crate::support::wire::{chunk, chunked_head, sized};

#[test]
fn every_piece_of_a_stream_passes_at_once_and_is_recorded_as_events() {
    for mut rig in Rig::each_way(&[]) {
        let (mut client, server) = rig.open_stream("");
        let event = mcp::event(&mcp::result(1));
        let (start, end) = event.as_bytes().split_at(event.find('é').unwrap() + 1);
        for piece in [b": ping\r\n", start, &end[..end.len() - 1], b"\n"] {
            server.send(chunk(piece));
            client.expect(piece);
        }
        assert_eq!(
            rig.proxy.recorded("frame", 3, &["kind", "text"])[1..],
            ["event : ping\r\n", &format!("event {event}")]
        );
        rig.proxy.recorded("tick", 1, &[]);

        server.send(chunk(""));
        assert_eq!(client.chunks(), Ok(Vec::new()));
        assert_eq!(rig.proxy.recorded("end", 1, &["reason"]), ["complete"]);
    }
}

#[test]
fn a_request_body_is_streamed_too_and_its_loss_is_the_clients() {
    for mut rig in Rig::each_way(&[]) {
        rig.client.send([chunked_head(&rig.line("POST /mcp"), CALL_HEADERS), chunk("{\"jsonrpc\"")].concat());
        let mut server = rig.server.caller();
        server.head();
        server.expect("{\"jsonrpc\"");
        drop(rig.client);
        assert_eq!(server.chunks(), Err(Vec::new()));
        assert_eq!(rig.proxy.recorded("end", 1, &["reason", "by"]), ["aborted client"]);
        assert_eq!(rig.proxy.recorded("frame", 1, &["partial"]), ["true"]);
    }
}

#[test]
fn a_client_that_hangs_up_is_passed_on_before_and_after_the_head() {
    for mut rig in Rig::each_way(&[]) {
        let (client, mut server) = rig.open_stream("");
        drop(client);
        assert_eq!(server.rest(), b"");

        let (request, _) = rig.next_call("/mcp", "");
        rig.client.send(request);
        let mut server = rig.server.caller();
        server.message();
        drop(rig.client);
        assert_eq!(server.rest(), b"");
        assert_eq!(rig.proxy.recorded("end", 2, &["reason", "by"]), ["aborted client"; 2]);
    }
}

#[test]
fn a_dying_servers_last_words_arrive_and_then_no_clean_end() {
    for mut rig in Rig::each_way(&[]) {
        for size in [10; 20].into_iter().chain([3_000_000]) {
            let (mut client, server) = rig.open_stream("");
            let words = format!(":{}\n", "x".repeat(size));
            server.send(chunk(&words).repeat(3));
            drop(server);
            assert!(client.chunks() == Err(words.repeat(3).into_bytes()), "{size}");
        }
        let (request, _) = rig.next_call("/mcp", "");
        rig.client.send(request);
        let mut server = rig.server.caller();
        server.message();
        server.send(sized(OK, JSON, "[1, 2]").strip_suffix(b"2]").unwrap());
        drop(server);
        rig.client.head();
        assert_eq!(rig.client.rest(), b"[1, ");
        assert_eq!(rig.proxy.recorded("end", 22, &["reason", "by"]), ["aborted server"; 22]);
    }
}

#[test]
fn a_request_is_never_sent_twice() {
    for mut rig in Rig::each_way(&[]) {
        rig.call("/mcp", "");
        let (request, _) = rig.next_call("/mcp", "");
        rig.client.send(request);
        rig.server.caller().message();
        assert_eq!(rig.client.message().status(), 502);
        assert!(rig.server.waiting_caller().is_none());
        assert_eq!(rig.call("/mcp", "").text(), mcp::call(3));
    }
}

#[test]
fn a_client_that_stops_reading_holds_back_the_server_and_loses_nothing() {
    const FAR_MORE_THAN_SOCKETS_HOLD: usize = 256 << 20;
    for mut rig in Rig::each_way(&["--no-capture"]) {
        let (mut client, server) = rig.open_stream("");
        let comment = format!(":{}\n", "x".repeat(8000));
        let (framed, mut sent) = (chunk(&comment), 0);
        server.stream().set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        while server.stream().write_all(&framed).is_ok() {
            sent += 1;
            assert!(sent * comment.len() < FAR_MORE_THAN_SOCKETS_HOLD);
        }
        drop(server);
        assert!(client.chunks().unwrap_err().starts_with(comment.repeat(sent).as_bytes()));
    }
}
