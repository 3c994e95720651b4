//! Messages come out as they went in.

use crate::support::mcp::{self, CALL_HEADERS, JSON};
use crate::support::proxy::{OK, Rig};
use crate::support::wire::{chunked, sized};

#[test]
fn bodies_pass_byte_for_byte_whether_valid_or_not() {
    for mut rig in Rig::each_way(&[]) {
        let noise: Vec<u8> =
            (0..3_000_000_u32).map(|number| (number.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let bodies: [(&[u8], &str); 5] = [
            (b"\xef\xbb\xbf {\"a\":1.0E+2 ,\r\n\"a\":\"\\/\"}\n", ""),
            (b"{\"id\":\"\xff\x00\xed\xa0\x80\"}", ""),
            (b"{\"jsonrpc\":", ""),
            (b"{}", "Content-Encoding: gzip\r\n"),
            (&noise, ""),
        ];
        for (body, coding) in bodies {
            for frame in [sized::<&[u8]>, chunked::<&[u8]>] {
                let request = frame(&rig.line("POST /mcp"), &format!("{CALL_HEADERS}{coding}"), body);
                let (asked, answered) = rig.exchange(request, frame(OK, &format!("{JSON}{coding}"), body));
                for message in [asked, answered] {
                    assert!(message.body == body);
                    assert_eq!(message.header("Content-Encoding").is_some(), !coding.is_empty());
                }
            }
        }
    }
}

#[test]
fn headers_keep_their_order_and_spelling_and_gain_no_company() {
    let mut rig = Rig::new(&[]);
    let kept = ["x-lower: 1", "X-UPPER: a  b", "Cookie: a=1", "cookie: b=2", "Origin: http://app.invalid", "A_Last: 9"];
    let lines = kept.map(|line| format!("{line}\r\n"));
    let hop = "Connection: keep-alive, X-Hop\r\nKeep-Alive: timeout=5\r\nX-Hop: 1\r\n";
    let headers = format!("{}{hop}{}", lines[0], lines[1..].concat());
    let (asked, answered) =
        rig.exchange(sized(&rig.line("POST /mcp"), &headers, "{}"), sized("HTTP/1.1 418 Quite So", &headers, "{}"));

    let expected = [&kept[..], &["Content-Length: 2"]].concat();
    assert_eq!(asked.headers[0], format!("Host: {}", rig.server.address()));
    assert_eq!(asked.headers[1..], expected);
    assert_eq!(answered.headers, expected);
    assert_eq!(answered.first_line, "HTTP/1.1 418 Quite So");
    let (host, hop) = (format!("Host {}", rig.address), "hop-by-hop headers x-hop");
    assert_eq!(rig.proxy.recorded("action", 3, &["subject", "before"]), [hop, &host, hop]);
}

#[test]
fn a_head_may_be_unusually_long() {
    let many: String = (0..200).map(|number| format!("Mcp-Param-P{number}: {}\r\n", "v".repeat(300))).collect();
    assert_eq!(Rig::new(&[]).call("/mcp", &many).header("Mcp-Param-P199").map(str::len), Some(300));
}

#[test]
fn paths_and_queries_pass_as_spelled() {
    for mut rig in Rig::each_way(&[]) {
        for target in
            ["/mcp?b=%2f%2F+x&&a&c=[1]", "/mcp?", "/mcp/", "//a%2Fb/../c", "/.well-known/openid-configuration"]
        {
            assert_eq!(rig.call(target, "").first_line, format!("POST {target} HTTP/1.1"));
        }
    }
}

#[test]
fn answers_without_a_body_end_their_exchange_and_keep_the_connection() {
    let mut rig = Rig::new(&[]);
    for response in ["HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n"] {
        let (asked, answered) = rig.exchange(format!("{}\r\n\r\n", rig.line("DELETE /mcp")).into(), response.into());
        assert_eq!(asked.headers.len(), 1);
        assert_eq!(answered.headers.len(), response.matches(':').count());
    }
    rig.client.send(format!("{}\r\n\r\n", rig.line("HEAD /mcp")));
    rig.server.answer("HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n");
    assert_eq!(rig.client.head().header("Content-Length"), Some("7"));
    assert_eq!(rig.proxy.recorded("end", 3, &["reason"]), ["complete"; 3]);
}

#[test]
fn a_body_that_ends_with_its_connection_is_complete() {
    for mut rig in Rig::each_way(&[]) {
        let (request, id) = rig.next_call("/mcp", "");
        rig.client.send(request);
        let mut server = rig.server.caller();
        server.message();
        server.send(format!("HTTP/1.0 200 OK\r\n{JSON}\r\n{}", mcp::result(id)));
        drop(server);
        assert_eq!(rig.client.message().text(), mcp::result(id));
        rig.call("/mcp", "");
        assert_eq!(rig.proxy.recorded("response", 2, &["httpVersion"]), ["HTTP/1.0", "HTTP/1.1"]);
    }
}
