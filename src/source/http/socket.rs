//! A connection to a server, which tolerates the ways in which servers close it.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::sniff::Sniffer;

/// Discards what is written once the server has hung up, so that only a read reports it. A server may answer
/// before it has the whole request, and close. To stop at the failed write would lose that answer.
///
/// Around TLS, it reads a close without `close_notify` as the end of the stream, as Node and Python do. rustls
/// makes that an error, which would break off a response that runs until the close.
pub struct ServerSocket<S> {
    pub stream: S,
    /// Until the first bytes have come.
    pub sniffer: Option<Sniffer>,
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected};
    matches!(error.kind(), BrokenPipe | ConnectionReset | ConnectionAborted | NotConnected)
}

fn unless_hung_up<T>(result: io::Result<T>, instead: impl FnOnce() -> T) -> io::Result<T> {
    result.or_else(|error| if is_hang_up(&error) { Ok(instead()) } else { Err(error) })
}

impl<S: AsyncRead + Unpin> AsyncRead for ServerSocket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        match ready!(Pin::new(&mut self.stream).poll_read(cx, buffer)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {}
            read => read?,
        }
        if let Some(sniffer) = self.sniffer.take() {
            sniffer(&buffer.filled()[start..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ServerSocket<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes).map(|written| unless_hung_up(written, || bytes.len()))
    }

    fn poll_write_vectored(mut self: Pin<&mut Self>, cx: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        let size = || parts.iter().map(|part| part.len()).sum();
        Pin::new(&mut self.stream).poll_write_vectored(cx, parts).map(|written| unless_hung_up(written, size))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx).map(|closed| unless_hung_up(closed, || ()))
    }
}
