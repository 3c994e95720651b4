//! The screen under `proxy` and `demo`.

use rustix::process::Signal;

use super::*;
use crate::support::eventually;
use crate::support::mcp::{self, CALL_HEADERS, JSON};
use crate::support::proxy::OK;
use crate::support::wire::{ClosedPort, Server, Wire, chunk, chunked_head, sized};

/// Starts a proxy, and sends a call to where its empty screen says.
pub fn calling(folder: &TempDir, upstream: &str, flags: &[&str]) -> (Terminal, Wire) {
    let arguments = [&["proxy", "--upstream", upstream, "--listen", ":0"], flags].concat();
    let terminal = Terminal::launch(folder.path(), SMALL, &arguments, &[]);
    let screen = terminal.shows("Point your MCP client at");
    let address = screen.split_once("client at").unwrap().1.split('/').nth(2).unwrap();
    let client = Wire::dial(address.parse().unwrap());
    let headers = format!("Host: {address}\r\n{CALL_HEADERS}");
    client.send(sized("POST /mcp HTTP/1.1", &headers, mcp::call(1)));
    (terminal, client)
}

#[test]
fn a_call_ticks_until_it_is_answered_and_can_be_copied_as_curl() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::new());
    let (mut terminal, _client) = calling(&folder, &server.url(), &["-vvv"]);
    let pending = |screen: String| screen.lines().find(|line| line.contains("pending")).map(str::to_owned);
    let first = pending(terminal.shows("pending"));
    terminal.until("a tick", |display| (pending(display.text()) != first).then_some(()));
    server.answer(sized(OK, JSON, mcp::result(1)));
    terminal.hides("pending");

    terminal.press(ENTER).shows("mcplint rewrote Host");
    terminal.press(" ").shows("-name: search");
    // The answer reaches the file, which the detail is read from, a moment after the timeline.
    eventually("the answer", || {
        terminal.press("G").until("the screen", |display| Some(display.text())).find("resultType")
    });
    let curl = terminal.press("c").until("the clipboard", |display| display.parser.callbacks().clipboard.clone());
    assert!(
        curl.contains(&format!("--url '{}'", server.url())) && curl.ends_with(&format!("'{}'", mcp::call(1))),
        "{curl}"
    );
    let (code, left) = terminal.press("q").end();
    assert!(code == 0 && left.contains("Checked 2 messages") && left.contains("The capture is in"), "{left}");
}

#[test]
fn a_dead_upstream_is_said_and_a_signal_restores_the_terminal() {
    let (folder, port) = (tempfile::tempdir().unwrap(), ClosedPort::new());
    let (mut terminal, _client) = calling(&folder, &port.url(), &[]);
    terminal.shows("not sent");
    terminal.shows("server not open: nothing is listening");
    signal(&terminal, Signal::TERM);
    let (code, left) = terminal.end();
    assert!(code == 1 && left.contains("could not be reached"), "{left}");
}

#[test]
fn an_injected_fault_gets_a_row() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::new());
    let (terminal, _client) = calling(&folder, &server.url(), &["--inject", "503,nth=1"]);
    terminal.shows("HTTP 503");
    terminal.shows("! mcplint injected 503,nth=1");
}

#[cfg(debug_assertions)]
#[test]
fn a_crash_of_the_screen_restores_the_terminal_and_is_said() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::new());
    let arguments = ["proxy", "--upstream", &server.url(), "--listen", ":0"];
    let mut terminal = Terminal::launch(folder.path(), LARGE, &arguments, &[("MCPLINT_FAILPOINT", "key:1")]);
    terminal.shows("Point your MCP client at");
    let (code, left) = terminal.press("j").end();
    // Had the terminal stayed raw, no line would start at its left edge.
    assert!(code == 2 && left.contains("\nfailpoint key\nerror: the TUI crashed"), "{left}");
}

#[test]
fn the_demo_shows_findings() {
    let folder = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::launch(folder.path(), SMALL, &["demo"], &[]);
    terminal.shows("Findings(");
    assert_eq!(terminal.press("q").end().0, 0);
}

#[test]
fn a_call_that_the_server_dropped_is_not_called_unsent() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::new());
    let (mut terminal, _client) = calling(&folder, &server.url(), &[]);
    server.caller().message();
    assert!(!terminal.shows("no answer").contains("not sent"));
    terminal.press(ENTER).shows("was sent the request but gave no answer");
}

#[test]
fn a_client_that_leaves_after_its_answer_has_dropped_nothing() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::new());
    let (mut terminal, mut client) = calling(&folder, &server.url(), &[]);
    let mut wire = server.caller();
    wire.message();
    wire.send([chunked_head(OK, mcp::EVENT_STREAM), chunk(mcp::event(&mcp::result(1)))].concat());
    client.head();
    client.chunk().unwrap();
    terminal.shows(" ok ");
    drop(client);
    terminal.press(ENTER);
    let screen = eventually("the end", || {
        Some(terminal.press("G").until("the screen", |display| Some(display.text())))
            .filter(|screen| screen.contains("the client"))
    });
    assert!(screen.contains("the client closed the stream ") && !screen.contains("dropped"), "{screen}");
}

#[test]
fn a_server_that_comes_back_is_marked_as_restarted() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::new());
    let (terminal, mut client) = calling(&folder, &server.url(), &[]);
    let (address, proxy) = (server.address(), client.stream().peer_addr().unwrap());
    let call = |id| {
        let client = Wire::dial(proxy);
        client.send(sized("POST /mcp HTTP/1.1", &format!("Host: {proxy}\r\n{CALL_HEADERS}"), mcp::call(id)));
        client
    };
    server.answer(sized(OK, JSON, mcp::result(1)));
    client.message();
    drop(server);
    call(2).message();
    assert!(!terminal.shows("not sent").contains('↻'));
    let (mut server, _client) = (Server::on(std::net::TcpListener::bind(address).unwrap()), call(3));
    server.answer(sized(OK, JSON, mcp::result(3)));
    terminal.shows("↻ the server restarted");
}
