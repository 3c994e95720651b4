//! However a server ends its connections, a client fares no worse than it would without the proxy.

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use crate::support::mcp::{self, CALL_HEADERS, JSON};
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{ClosedPort, Server, Wire, sized};

/// Far more than sockets hold.
const UPLOAD_BLOCKS: usize = 512;
static BLOCK: [u8; 64 * 1024] = [b' '; 64 * 1024];

/// A client's way to a server.
struct Route {
    proxy: Proxy,
    server: Server,
    client: Wire,
    /// The request line of a POST, and the headers that choose the way.
    line: String,
}

/// Both ways through the reverse proxy, and a recorded host of the forward proxy.
fn recorded_routes() -> Vec<Route> {
    let reverse = Rig::each_way(&[]).map(|rig| {
        let (line, Rig { proxy, server, client, .. }) = (rig.line("POST /mcp"), rig);
        Route { proxy, server, client, line }
    });
    reverse.into_iter().chain([forward(true)]).collect()
}

fn forward(is_recorded: bool) -> Route {
    let (server, other) = (Server::new(), ClosedPort::new());
    let proxy = Proxy::launch(&if is_recorded { server.url() } else { other.url() }, &["--forward"]);
    let line = format!("POST {} HTTP/1.1\r\nHost: {}", server.url(), server.address());
    Route { client: Wire::dial(proxy.address()), proxy, server, line }
}

fn tunnel(is_recorded: bool) -> Route {
    let mut route = forward(is_recorded);
    let to: SocketAddr = route.server.address();
    route.client.send(format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n\r\n"));
    assert_eq!(route.client.head().status(), 200);
    Route { line: format!("POST /mcp HTTP/1.1\r\nHost: {to}"), ..route }
}

fn start_upload(client: &Wire, line: &str) {
    client.send(format!("{line}\r\n{CALL_HEADERS}Content-Length: {}\r\n\r\n ", UPLOAD_BLOCKS * BLOCK.len() + 1));
}

/// As clients do that read nothing until they have written everything.
fn finish_upload(client: &Wire, pause: Duration) {
    for block in 0..UPLOAD_BLOCKS {
        client.stream().write_all(&BLOCK).unwrap();
        if block == UPLOAD_BLOCKS / 2 {
            std::thread::sleep(pause);
        }
    }
}

#[test]
fn a_connection_is_not_used_again_when_the_server_may_be_about_to_close_it() {
    let cases = [("Keep-Alive: timeout=2\r\n", 1100), ("keep-alive: Timeout=0\r\n", 0), ("", 800)];
    for Route { proxy: _proxy, mut server, mut client, line } in recorded_routes() {
        client.send(sized(&line, CALL_HEADERS, mcp::call(0)));
        for (id, (hint, idle_milliseconds)) in (0..).zip(cases) {
            let mut kept = server.caller();
            kept.message();
            kept.send(sized(OK, &format!("{JSON}{hint}"), mcp::result(id)));
            assert_eq!(client.message().status(), 200);
            std::thread::sleep(Duration::from_millis(idle_milliseconds));
            client.send(sized(&line, CALL_HEADERS, mcp::call(id + 1)));
            let mut first = [0];
            assert_eq!(kept.stream().peek(&mut first).unwrap(), 0, "{hint}");
        }
    }
}

#[test]
fn a_client_that_is_still_uploading_gets_the_servers_early_answer() {
    for closing in ["Connection: close\r\n", ""] {
        let routes = recorded_routes().into_iter().chain([forward(false), tunnel(true), tunnel(false)]);
        for Route { proxy: _proxy, mut server, mut client, line } in routes {
            start_upload(&client, &line);
            std::thread::scope(|scope| {
                let mut refusing = server.caller();
                refusing.head();
                scope.spawn(|| finish_upload(&client, Duration::from_millis(300)));
                refusing.send(sized("HTTP/1.1 413 Too Large", closing, "no"));
            });
            let answer = client.message();
            assert_eq!((answer.status(), answer.text()), (413, "no"), "{line}");
            assert!(closing.is_empty() || answer.header("Connection") == Some("close"), "{line}");
        }
    }
}

#[test]
fn an_upload_that_was_cut_short_is_not_held_against_the_client() {
    for Route { proxy, mut server, mut client, line } in recorded_routes() {
        start_upload(&client, &line);
        let mut refusing = server.caller();
        refusing.head();
        refusing.send(sized("HTTP/1.1 413 Too Large", "Connection: close\r\n", "no"));
        drop(refusing);
        assert_eq!(client.message().status(), 413);
        assert_eq!(client.rest(), b"");
        assert_eq!(proxy.recorded("end", 1, &["reason", "by"]), ["complete server"]);
        let report = proxy.lint().1;
        assert!(report["findings"].as_array().unwrap().iter().all(|found| found["side"] != "client"), "{report}");
    }
}

#[test]
fn a_client_that_is_still_uploading_gets_the_proxys_own_answer() {
    let port = ClosedPort::new();
    let proxy = Proxy::launch(&port.url(), &[]);
    for (headers, status) in
        [("Host: localhost", 502), ("Host: localhost\r\nTE: trailers", 502), ("Host: a.invalid", 403)]
    {
        let mut client = Wire::dial(proxy.address());
        start_upload(&client, &format!("POST /mcp HTTP/1.1\r\n{headers}"));
        finish_upload(&client, Duration::from_millis(600));
        assert_eq!(client.message().status(), status);
    }
}
