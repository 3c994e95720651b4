//! Simple requests take the fast path and all others go through hyper, which neither peer should notice.

use serde_json::Value;

use crate::support::mcp::{self, CALL_HEADERS, JSON};
use crate::support::proxy::{OK, Rig};
use crate::support::wire::{Message, Wire, chunk, chunked, chunked_head, sized};

/// Without what tells one rig from the other.
fn told(rig: &Rig, text: String) -> String {
    let text = text.replace(&rig.address.to_string(), "proxy").replace(&rig.server.address().to_string(), "server");
    let text = text.replace("\"TE: trailers\", ", "").replace(r#"{"name":"te","value":"trailers"},"#, "");
    regex::Regex::new(r#""at":\d+|%3A\d+"#).unwrap().replace_all(&text, "").into_owned()
}

#[test]
fn both_ways_relay_and_record_alike() {
    let responses = [
        "HTTP/1.1 200 OK\r\nA: \u{e9}\r\nB:\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 299 Fine\r\nContent-Length: 0\r\n\r\n",
        "\r\nHTTP/1.1 200 OK\nA : b\nFolded: c\r\n \t d\r\nContent-Length: 2\n\n{}",
        "HTTP/1.1 200 OK\r\nConnection: A, Content-Length\r\nUpgrade: h2\r\nA: 1\r\nContent-Length: 2\r\n\r\n{}",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n1 ;a=b\r\n{\r\n01\r\n}\r\n0\r\n\r\n",
        "HTTP/1.0 200 OK\r\nA: b\r\n\r\nuntil it closes",
        "HTTP/1.1 307 Moved\r\nA: b\r\nlocation: http://SERVER/next\r\nC: d\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nwww-authenticate: Bearer resource_metadata=\"http://SERVER/m\"\r\n\
         Content-Length: 0\r\n\r\n",
        "HTTP/1.1 304 Same\r\nETag: \"a\"\r\n\r\n",
    ];
    let [fast, hyper] =
        Rig::each_way(&["--header", "X-Set: 1", "--header", "x-set: 2", "--header", "X-New: 3"]).map(|mut rig| {
            let mut seen = Vec::new();
            for response in responses {
                let (request, _) =
                    rig.next_call("/?a=%2f", "x-SET: a\r\nConnection: keep-alive\r\nX-Odd:  \u{e9} \r\n");
                rig.client.send(request);
                let mut server = rig.server.caller();
                let mut asked = server.message();
                asked.headers.retain(|line| line != "x-set: 2" && line != "x-SET: 2");
                server.send(response.replace("SERVER", &rig.server.address().to_string()));
                drop(server);
                let Message { first_line, headers, body } = rig.client.message();
                seen.push(told(&rig, format!("{asked:?} {first_line} {headers:?} {}", body.escape_ascii())));
                // Else hyper might not yet know that the server has closed.
                rig.client = Wire::dial(rig.address);
            }
            rig.proxy.recorded("end", responses.len(), &[]);
            let records =
                ["request", "action", "response", "frame", "end"].map(|kind| rig.proxy.records(kind)).concat();
            seen.extend(records.iter().map(|record| told(&rig, Value::to_string(record))));
            seen
        });
    assert_eq!(fast.len(), hyper.len());
    fast.iter().zip(&hyper).for_each(|(fast, hyper)| assert_eq!(fast, hyper));
}

#[test]
fn a_response_whose_end_is_in_doubt_is_not_passed_on() {
    let many = format!("{OK}\r\n{}\r\n", "A: b\r\n".repeat(257));
    let endless = format!("{OK}\r\nA: {}", "b".repeat(1 << 20));
    for mut rig in Rig::each_way(&[]) {
        for response in [
            "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
            "HTTP/1.1 200 OK\r\nContent-Length: +2\r\n\r\nab",
            "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            "HTTP/1.1 099 Low\r\n\r\n",
            &many,
            &endless,
        ] {
            let (request, _) = rig.next_call("/mcp", "");
            rig.client.send(request);
            let mut server = rig.server.caller();
            server.message();
            server.send(response);
            assert_eq!(rig.client.message().status(), 502, "{response:.80}");
        }
        let (request, _) = rig.next_call("/mcp", "");
        let both = [chunked_head(OK, "Content-Length: 1\r\n"), chunk("ab"), chunk("")].concat();
        let (_, answered) = rig.exchange(request, both);
        assert_eq!((answered.text(), answered.header("Content-Length")), ("ab", None));

        let (mut client, server) = rig.open_stream("");
        server.send([chunk(":\n"), b"zz\r\n".to_vec()].concat());
        assert_eq!(client.chunks(), Err(b":\n".to_vec()));
    }
}

#[test]
fn a_request_whose_end_is_in_doubt_never_reaches_the_server_as_two() {
    let mut rig = Rig::new(&[]);
    for framing in ["Content-Length: 1\r\nContent-Length: 2", "Content-Length: +2", "Transfer-Encoding: chunked, gzip"]
    {
        let mut client = Wire::dial(rig.address);
        client.send(format!("{}\r\n{framing}\r\n\r\nab", rig.line("POST /mcp")));
        assert_eq!(client.message().status(), 400, "{framing}");
    }
    assert!(rig.server.waiting_caller().is_none());

    let both = chunked(&rig.line("POST /mcp"), "Content-Length: 1\r\n", "ab");
    let (asked, _) = rig.exchange(both, sized(OK, "", ""));
    assert_eq!((asked.text(), asked.header("Content-Length")), ("ab", None));

    let mut client = Wire::dial(rig.address);
    client.send([chunked_head(&rig.line("POST /mcp"), ""), b"1;a\nb\r\n".to_vec()].concat());
    assert_eq!(client.message().status(), 400);
    assert!(rig.server.caller().rest().ends_with(b"\r\n\r\n1;a"));
}

#[test]
fn pipelined_requests_are_answered_in_turn_even_if_one_is_unusual() {
    let mut rig = Rig::new(&[]);
    let calls = ["", "", "TE: trailers\r\n", ""].map(|headers| rig.next_call("/mcp", headers));
    rig.client.send(calls.iter().flat_map(|(request, _)| request.clone()).collect::<Vec<u8>>());
    for (_, id) in calls {
        assert_eq!(rig.server.answer(sized(OK, JSON, mcp::result(id))).text(), mcp::call(id));
        assert_eq!(rig.client.message().text(), mcp::result(id));
    }
    assert_eq!(rig.proxy.recorded("request", 4, &["connection"]), ["1"; 4]);
}

#[test]
fn the_servers_connection_is_used_again_unless_that_could_lose_a_request() {
    let mut rig = Rig::new(&[]);
    let (request, _) = rig.next_call("/mcp", "");
    rig.client.send(request);
    let mut server = rig.server.caller();
    for _ in 0..3 {
        server.message();
        server.send(sized(OK, "Keep-Alive: timeout=60\r\n", "ab"));
        rig.client.message();
        let (request, _) = rig.next_call("/mcp", "");
        rig.client.send(request);
    }
    for last in [
        sized(OK, "Connection: close\r\n", ""),
        sized("HTTP/1.0 200 OK", "", ""),
        [sized(OK, "", ""), sized(OK, "", "stray")].concat(),
        chunked_head("HTTP/1.1 204 No Content", ""),
    ] {
        server.message();
        server.send(last);
        rig.client.head();
        assert_eq!(server.rest(), b"");
        let (request, _) = rig.next_call("/mcp", "");
        rig.client.send(request);
        server = rig.server.caller();
    }
    server.message();
    server.send(sized(OK, "", ""));
    assert_eq!(rig.client.message().status(), 200);
    server.send("HTTP/1.1 408 Idle\r\n\r\n");
    assert_eq!(server.rest(), b"");
    rig.call("/mcp", "");
}

#[test]
fn an_early_answer_arrives_at_once_and_the_rest_of_the_request_still_passes() {
    for mut rig in Rig::each_way(&[]) {
        rig.client.send([chunked_head(&rig.line("POST /mcp"), CALL_HEADERS), chunk("{")].concat());
        let mut server = rig.server.caller();
        server.head();
        server.expect("{");
        server.send(sized("HTTP/1.1 413 Too Large", "", "no"));
        assert_eq!(rig.client.message().text(), "no");
        rig.client.send([chunk("}"), chunk("")].concat());
        assert_eq!(server.chunks(), Ok(b"}".to_vec()));
    }
}

#[test]
fn the_lane_keeps_even_the_framing_and_the_places_of_repeated_headers() {
    let mut rig = Rig::new(&[]);
    let rest = "A: 1\r\nB: 2\r\nA: 3\r\nTransfer-Encoding: chunked\r\n\r\n01;a=b\r\nx\r\n0\r\nLast: 1\r\n\r\n";
    rig.client.send(format!("{}\r\n{rest}", rig.line("POST /mcp")));
    let mut server = rig.server.caller();
    drop(rig.client);
    assert!(server.rest().ends_with(rest.as_bytes()));
}
