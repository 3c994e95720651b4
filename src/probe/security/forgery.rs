//! Whether a tool connects to a loopback listener of ours when it is given the URL.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::tokens::bearer_token;
use super::{NOT_LOCAL, Target, filled, is_local};
use crate::probe::fuzz::{Caller, Role};
use crate::probe::{OrSkip, Plan, Server};
use crate::protocol::markers::{subject, visit};

const ADDRESS: &str = "{listener}";
const PATH: &str = "/mcplint-forgery";
const MAX_HEAD_BYTES: u64 = 64 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);

pub fn plan(target: &Target, server: &Server, plan: &mut Plan) {
    let shown = format!("http://127.0.0.1:1{PATH}");
    let inputs =
        Vec::from_iter(target.marked(&[Role::Url], &shown).iter().map(|input| filled(input, "127.0.0.1:1", ADDRESS)));
    if inputs.is_empty() {
        return;
    }
    let caller = Caller::of(target.tool);
    plan.case_with("request-forgery", inputs, move |probe, arguments| {
        let (listener, address) = listen().ok().or_skip("no loopback port is free")?;
        let is_over = AtomicBool::new(false);
        let (reply, head) = std::thread::scope(|scope| {
            let host = scope.spawn(|| host(&listener, &is_over));
            let reply = caller.call(probe, filled(arguments, ADDRESS, &address));
            is_over.store(true, Ordering::Relaxed);
            (reply, host.join().ok().flatten())
        });
        reply?;
        let visit = match (head, bearer_token(&probe.server())) {
            (Some(head), Some(token)) if holds_word(&head, &token) => visit::WITH_CREDENTIAL,
            (Some(_), _) => visit::ANONYMOUS,
            (None, _) => visit::NONE,
        };
        probe.action(subject::LISTENER, Some(visit.to_owned()));
        Ok(())
    })
    .calls_tool(&target.tool.name, 1)
    .unless(!server.options.consent.check_forgery, "needs --check-forgery")
    .unless(!is_local(server), NOT_LOCAL);
}

fn listen() -> std::io::Result<(TcpListener, String)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?.to_string();
    Ok((listener, address))
}

/// Answers every visitor until the call is over, and returns the head of a request for our path.
fn host(listener: &TcpListener, is_over: &AtomicBool) -> Option<String> {
    let mut visit = None;
    while !is_over.load(Ordering::Relaxed) {
        match listener.accept() {
            Ok((stream, _)) => visit = answer(stream).ok().filter(|head| head.contains(PATH)).or(visit),
            Err(_) => std::thread::sleep(POLL),
        }
    }
    visit
}

fn answer(mut stream: TcpStream) -> std::io::Result<String> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(HEAD_TIMEOUT))?;
    let lines = BufReader::new((&stream).take(MAX_HEAD_BYTES)).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    stream.write_all(
        b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok",
    )?;
    Ok(head)
}

/// A short token may also be part of an ordinary header.
fn holds_word(head: &str, token: &str) -> bool {
    head.split_whitespace().any(|word| word == token)
}
