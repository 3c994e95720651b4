//! Speaks HTTP/1.1 or HTTP/2 on one client's connection.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Stream;
use super::body::RequestBody;
use super::client::{Outgoing, Pool};
use super::fast_path::{self, FastPathHandler};
use super::headers::{CONNECTION_WINDOW, MAX_HEAD_BYTES, MAX_HEADERS, STREAM_WINDOW};
use super::linger;
use crate::source::Notices;
use crate::sync::lock;

/// On one connection. The client is told the limit, and waits.
const MAX_HTTP2_STREAMS: u32 = 16_384;

/// Answers requests. Its future is dropped if the client hangs up.
pub trait Handler: Send + Sync + 'static {
    type Body: Outgoing;

    fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Arc<Peer>,
    ) -> impl Future<Output = Response<Self::Body>> + Send;

    /// If there is one, simple requests never reach `handle`.
    fn fast_path(&self) -> Option<&dyn FastPathHandler> {
        None
    }
}

/// One client's connection.
pub struct Peer {
    pub number: u64,
    /// The address that it dialled.
    pub local: SocketAddr,
    /// `http` or `https`.
    pub scheme: &'static str,
    /// No client shares a connection to a server, just as if it had dialled the server itself.
    pub(super) pool: Pool<RequestBody>,
    /// Set while the body of its latest request has not been read to the end.
    pub(super) is_uploading: Arc<AtomicBool>,
    awaiting_flush: Mutex<Option<Waker>>,
    flushes: AtomicU64,
}

impl Peer {
    pub(super) fn new(local: SocketAddr, scheme: &'static str) -> Peer {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(1);
        let number = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
        let (is_uploading, awaiting_flush, flushes) = Default::default();
        Peer { number, local, scheme, pool: Pool::default(), is_uploading, awaiting_flush, flushes }
    }

    /// Ready once all that was queued for the client at the first poll has been sent.
    pub(super) fn poll_flushed(&self, since: &mut Option<u64>, cx: &Context) -> Poll<()> {
        let mut waiting = lock(&self.awaiting_flush);
        let flushes = self.flushes.load(Ordering::Relaxed);
        if *since.get_or_insert(flushes) != flushes {
            return Poll::Ready(());
        }
        *waiting = Some(cx.waker().clone());
        Poll::Pending
    }

    fn note_flush(&self) {
        self.flushes.fetch_add(1, Ordering::Relaxed);
        if let Some(waker) = lock(&self.awaiting_flush).take() {
            waker.wake();
        }
    }
}

pub(super) async fn serve(
    mut stream: Stream,
    local: SocketAddr,
    scheme: &'static str,
    handler: Arc<impl Handler>,
    notices: Notices,
) {
    let peer = Arc::new(Peer::new(local, scheme));
    let mut unread = Bytes::new();
    if let Some(fast_path) = handler.fast_path() {
        let Some(left) = fast_path::serve(stream, fast_path, &peer).await else { return };
        (stream, unread) = left;
    }
    // Boxed, so that a connection on the fast path does not keep room for it.
    Box::pin(serve_with_hyper(ClientStream { stream, unread, peer, is_shut_down: false }, handler, notices)).await;
}

async fn serve_with_hyper(stream: ClientStream, handler: Arc<impl Handler>, notices: Notices) {
    let (number, peer) = (stream.peer.number, Arc::clone(&stream.peer));
    let service = hyper::service::service_fn(move |request| {
        // Boxed, so that an idle stream does not keep the room that its request needed.
        let answer = Box::pin(Arc::clone(&handler).handle(request, Arc::clone(&peer)));
        async move { Ok::<_, Infallible>(answer.await) }
    });
    if let Err(error) = builder().serve_connection_with_upgrades(TokioIo::new(stream), service).await {
        tracing::debug!(connection = number, "a client's connection failed: {error}");
        if let Some(error) = error.downcast_ref::<hyper::Error>().filter(|error| error.is_parse()) {
            notices.say(format!(
                "a client sent something that is not valid HTTP ({error}), which was refused and not recorded; \
                 check that its URL starts with http:// and not https://"
            ));
        }
    }
}

fn builder() -> auto::Builder<TokioExecutor> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().preserve_header_case(true).auto_date_header(false).max_headers(MAX_HEADERS);
    builder
        .http2()
        .auto_date_header(false)
        .max_header_list_size(MAX_HEAD_BYTES)
        .max_concurrent_streams(MAX_HTTP2_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    builder
}

/// Tells the peer of each flush, which hyper asks for only once its own buffer is empty.
struct ClientStream {
    stream: Stream,
    /// What the fast path read and left.
    unread: Bytes,
    peer: Arc<Peer>,
    is_shut_down: bool,
}

impl Drop for ClientStream {
    /// hyper closes a connection as soon as it has answered, even if the client is still sending.
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.is_shut_down, tokio::runtime::Handle::try_current()) {
            runtime.spawn(linger::close(std::mem::replace(&mut self.stream, Box::new(tokio::io::empty()))));
        }
    }
}

impl AsyncRead for ClientStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        let size = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(size));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientStream {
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
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        self.peer.note_flush();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.is_shut_down = true;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
