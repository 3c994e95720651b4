//! What each server's first bytes have shown it to speak, so that a failure suggests a cure only on evidence.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::upstream::Origin;
use crate::conversation::Table;
use crate::sync::lock;

const MAX_ORIGINS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
    Tls,
}

impl Protocol {
    fn of(first: &[u8]) -> Option<Protocol> {
        match first {
            // An alert or a handshake record, and TLS's major version.
            [0x15 | 0x16, 3, ..] => Some(Protocol::Tls),
            // A SETTINGS or a GOAWAY frame.
            [0, _, _, 4 | 7, ..] => Some(Protocol::Http2),
            _ => first.trim_ascii_start().starts_with(b"H").then_some(Protocol::Http1),
        }
    }
}

/// The protocol that each `http://` origin last answered in.
#[derive(Clone, Default)]
pub struct Protocols(Arc<Mutex<Table<String, Protocol, MAX_ORIGINS>>>);

impl Protocols {
    pub fn of(&self, origin: &Origin) -> Option<Protocol> {
        lock(&self.0).get(origin.authority.as_str()).copied()
    }

    pub fn watch<S>(&self, origin: &Origin, stream: S) -> Sniffed<S> {
        Sniffed { stream, pending: Some((self.clone(), origin.authority.to_string())) }
    }
}

/// A connection whose first bytes are noted on their way.
pub struct Sniffed<S> {
    stream: S,
    /// Where to note them, until they have come.
    pending: Option<(Protocols, String)>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Sniffed<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        if let Some((protocols, authority)) = self.pending.take()
            && let Some(protocol) = Protocol::of(&buffer.filled()[start..])
        {
            lock(&protocols.0).insert(authority, protocol);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Sniffed<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(mut self: Pin<&mut Self>, cx: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
