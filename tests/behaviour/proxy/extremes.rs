//! Traffic past the recorder's bounds flows on, and is recorded as a gap.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use crate::support::mcp::{self, CALL_HEADERS, JSON};
use crate::support::proxy::{OK, Rig};
use crate::support::wire::{chunk, sized};

const MIB: usize = 1 << 20;

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap()
}

fn compress(coding: &str, plain: &[u8]) -> Vec<u8> {
    match coding {
        "gzip" => gzip(plain),
        "deflate" => {
            let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(plain).and_then(|()| encoder.finish()).unwrap()
        }
        "zstd" => zstd::encode_all(plain, 1).unwrap(),
        // One stored meta-block, then an empty last one.
        _ => [&((plain.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes()[..3], plain, &[3]].concat(),
    }
}

#[cfg(target_os = "linux")]
fn assert_small(rig: &Rig) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", rig.proxy.pid())).unwrap();
    let peak: usize = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak * 1024 < 300 * MIB, "the proxy grew to {peak} KiB");
}

#[cfg(not(target_os = "linux"))]
fn assert_small(_: &Rig) {}

#[test]
fn compressed_bodies_pass_compressed_and_are_recorded_plain() {
    let mut rig = Rig::new(&[]);
    let mut expected = Vec::new();
    for (id, coding) in (1..).zip(["gzip", "deflate", "br", "zstd"]) {
        let plain = [mcp::call(id), mcp::result(id)];
        let [call, result] = plain.each_ref().map(|text| compress(coding, text.as_bytes()));
        let header = format!("Content-Encoding: {coding}\r\n");
        let request = sized(&rig.line("POST /mcp"), &format!("{CALL_HEADERS}{header}"), &call);
        let (asked, answered) = rig.exchange(request, sized(OK, &format!("{JSON}{header}"), &result));
        assert_eq!((asked.body, answered.body), (call, result));
        expected.extend(plain);
    }
    assert_eq!(rig.proxy.recorded("frame", 8, &["text"]), expected);
}

#[test]
fn a_compressed_event_is_recorded_while_its_stream_is_open() {
    let mut rig = Rig::new(&[]);
    let (mut client, server) = rig.open_stream("Content-Encoding: gzip\r\n");
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(b"data: 1\n\ndata: 2").and_then(|()| encoder.flush()).unwrap();
    server.send(chunk(encoder.get_ref()));
    client.expect(encoder.get_ref());
    assert_eq!(rig.proxy.recorded("frame", 2, &["text"])[1..], ["data: 1\n\n"]);
}

#[test]
fn bombs_and_false_or_unknown_codings_become_gaps() {
    let mut rig = Rig::new(&[]);
    let (bomb, cut) = (gzip(&[b' '; MIB]).repeat(512), gzip(b"{}")[..14].to_vec());
    for (coding, body) in [("gzip", bomb), ("gzip", b"{}".to_vec()), ("gzip", cut), ("lzma", b"{}".to_vec())] {
        let (request, _) = rig.next_call("/mcp", "");
        let (_, answered) = rig.exchange(request, sized(OK, &format!("{JSON}Content-Encoding: {coding}\r\n"), &body));
        assert!(answered.body == body);
    }
    assert_eq!(rig.proxy.recorded("gap", 4, &["reason"]), ["too-large", "undecodable", "undecodable", "undecodable"]);
    assert_small(&rig);
}

#[test]
fn an_endless_line_passes_and_the_events_after_it_are_recorded() {
    let mut rig = Rig::new(&[]);
    let (mut client, server) = rig.open_stream("");
    let block = vec![b'a'; MIB];
    for _ in 0..384 {
        server.send(chunk(&block));
        client.expect(&block);
    }
    crate::support::eventually("an event after the gap", || {
        server.send(chunk("\n\n: after\n"));
        client.expect("\n\n: after\n");
        rig.proxy.records("frame").into_iter().find(|frame| frame["text"] == ": after\n")
    });
    assert!(!rig.proxy.records("gap").is_empty());
    assert_small(&rig);
}

#[test]
fn extreme_nesting_and_an_oversized_body_pass() {
    let mut rig = Rig::new(&[]);
    let nested = mcp::call(9)
        .replace("\"arguments\":{}", &format!("\"arguments\":{}{}", "[".repeat(200_000), "]".repeat(200_000)));
    let huge = vec![b' '; 17 * MIB];
    let (asked, answered) = rig.exchange(sized(&rig.line("POST /mcp"), CALL_HEADERS, &nested), sized(OK, JSON, &huge));
    assert!(asked.text() == nested && answered.body == huge);
    assert_eq!(rig.proxy.recorded("gap", 1, &["reason", "size"]), [format!("too-large {}", huge.len())]);
    rig.call("/mcp", "");
}

#[test]
fn many_idle_streams_stay_open_and_hold_up_nothing() {
    let mut rig = Rig::new(&[]);
    let streams: Vec<_> = (0..50).map(|_| rig.open_stream("")).collect();
    rig.call("/mcp", "");
    for (mut client, server) in streams {
        server.send(chunk(":\n"));
        client.expect(":\n");
    }
}
