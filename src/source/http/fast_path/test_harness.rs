//! Plays one exchange through the fast path without sockets, for property tests and the fuzzer.

use std::io;
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::{LazyLock, mpsc};
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Dispatch, FastPath, HeadScanner};
use crate::capture::record::Preamble;
use crate::capture::recorder;
use crate::capture::redact::Redactor;
use crate::source::Notices;
use crate::source::http::client::Client;
use crate::source::http::{AddedHeader, HostGuard, Peer, Relay, Reverse, Trust, Upstream};
use crate::syntax::chunked::Chunked;

static REVERSE: LazyLock<Reverse> = LazyLock::new(|| {
    let notices = mpsc::channel().0;
    let recorder = recorder::start(Preamble::new("proxy"), None, Redactor::new(), notices.clone()).unwrap().recorder;
    recorder.stop();
    let client = Client::new(&Trust::default(), false).unwrap();
    Reverse {
        upstream: Upstream::parse("http://localhost:1/mcp").unwrap(),
        added: vec![AddedHeader::parse("X-Added: 1", |_| None).unwrap()],
        guard: HostGuard::default(),
        relay: Relay { client, recorder, notices: Notices::new(notices), injector: None },
    }
});

/// Each peer gets the same however reads and writes are cut, and the server only ever one valid head.
/// Returns whether the client got anything.
pub fn assert_cuts_do_not_matter(request: &[u8], response: &[u8], cut: usize) -> bool {
    let [(asked, answered), (asked_in_cuts, answered_in_cuts)] =
        [usize::MAX, cut].map(|cut| play(request, response, cut));
    assert_eq!(asked.escape_ascii().to_string(), asked_in_cuts.escape_ascii().to_string());
    assert!(answered == answered_in_cuts || unchunked(&answered) == unchunked(&answered_in_cuts));
    let mut buffer = [httparse::EMPTY_HEADER; 512];
    assert!(asked.is_empty() || httparse::Request::new(&mut buffer).parse(&asked).unwrap().is_complete());
    !answered.is_empty()
}

/// A body that ended with its connection is sent in as many chunks as it came in.
fn unchunked(response: &[u8]) -> (&[u8], Vec<u8>) {
    let mut buffer = [httparse::EMPTY_HEADER; 512];
    let (head, body) = response.split_at(httparse::Response::new(&mut buffer).parse(response).unwrap().unwrap());
    let (mut chunked, mut data) = (Chunked::Start, Vec::new());
    chunked.push(body, |found| data.extend(found));
    assert_eq!(chunked, Chunked::Done);
    (head, data)
}

/// What the server got, and what the client did.
fn play(request: &[u8], response: &[u8], cut: usize) -> (Vec<u8>, Vec<u8>) {
    let ((to_server, asked), (to_client, answered)) = (mpsc::channel(), mpsc::channel());
    let mock =
        |input: &[u8], output, hangs_up| Box::new(MockPeer { input: input.to_vec().into(), output, cut, hangs_up });
    let (peer, cx) = (Peer::new((Ipv4Addr::LOCALHOST, 2).into(), "http"), &mut Context::from_waker(Waker::noop()));
    let mut fast_path = FastPath::new(mock(request, to_client, false), &*REVERSE, &peer);
    if let Poll::Ready(Some(Dispatch::Started(mut exchange))) = fast_path.poll_dispatch(cx, &mut HeadScanner::default())
    {
        fast_path.server.open(mock(response, to_server, true));
        let _ = fast_path.poll_exchange(cx, &mut exchange);
        let _ = fast_path.client.poll_sent(cx);
    }
    (asked.try_iter().flatten().collect(), answered.try_iter().flatten().collect())
}

/// A peer that reads and writes `cut` bytes at a time.
struct MockPeer {
    input: bytes::Bytes,
    output: mpsc::Sender<Vec<u8>>,
    cut: usize,
    hangs_up: bool,
}

impl AsyncRead for MockPeer {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let size = self.input.len().min(self.cut).min(buffer.remaining());
        buffer.put_slice(&self.input.split_to(size));
        if size > 0 || self.hangs_up { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl AsyncWrite for MockPeer {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let size = bytes.len().min(self.cut);
        Poll::Ready(self.output.send(bytes[..size].to_vec()).map(|()| size).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    const BODY: &str =
        "(Content-Length: 2\r\n\r\nab|Transfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nA: b\r\n\r\n|\r\nab)";

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn cuts_do_not_matter(
            asked in "(\r\n)?POST /(mcp)? HTTP/1\\.1\r?\nHost: localhost\r\n(X-Added: 2\r\n|A:  b \n){0,3}",
            answered in "(HTTP/1\\.1 103 Hints\r\n\r\n){0,2}HTTP/1\\.1 (200|204|307|401) A\r\n(Location: /\r\n|A : b\r\n c\n){0,3}",
            bodies in [BODY; 2],
            cut in 1..20usize,
        ) {
            let (request, response) = (asked + &bodies[0], answered + &bodies[1]);
            prop_assert!(super::assert_cuts_do_not_matter(request.as_bytes(), response.as_bytes(), cut));
        }
    }
}
