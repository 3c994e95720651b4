//! A connection to the client or the server. It holds bytes only while they cannot be understood or sent, so an idle one has no buffer.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::source::http::{Stream, linger};

/// The size of one read, and so about the most that waits for a slow reader.
const READ_BYTES: usize = 256 * 1024;

thread_local! {
    static READ: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_BYTES].into());
}

#[derive(Default)]
pub struct BufferedConn {
    /// Until there is one, nothing arrives and what is sent waits.
    stream: Option<Stream>,
    unread: BytesMut,
    /// `unread` may be of use without more.
    is_unread_due: bool,
    unsent: BytesMut,
    needs_flush: bool,
    /// A write failed, and whatever is sent from then on is dropped.
    is_broken: bool,
}

impl BufferedConn {
    pub fn on(stream: Stream) -> BufferedConn {
        BufferedConn { stream: Some(stream), ..BufferedConn::default() }
    }

    pub fn broken() -> BufferedConn {
        BufferedConn { is_broken: true, ..BufferedConn::default() }
    }

    pub fn open(&mut self, stream: Stream) {
        self.stream = Some(stream);
    }

    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub fn unread_size(&self) -> usize {
        self.unread.len()
    }

    /// Makes the next read offer what is unread, without waiting for more.
    pub fn offer_unread(&mut self) {
        self.is_unread_due = !self.unread.is_empty();
    }

    /// Once more has arrived, hands `take` all that is unread, and keeps what it leaves. `None` is the stream's end.
    pub fn poll_read<T>(
        &mut self,
        cx: &mut Context,
        take: impl FnOnce(&mut Context, &mut &[u8]) -> T,
    ) -> Poll<io::Result<Option<T>>> {
        READ.with_borrow_mut(|buffer| {
            let Some(stream) = &mut self.stream else { return Poll::Pending };
            let mut read = ReadBuf::new(buffer);
            if !std::mem::take(&mut self.is_unread_due) {
                ready!(Pin::new(stream).poll_read(cx, &mut read))?;
                if read.filled().is_empty() {
                    return Poll::Ready(Ok(None));
                }
            }
            let mut left = read.filled();
            if self.unread.is_empty() {
                let taken = take(cx, &mut left);
                self.unread.extend_from_slice(left);
                return Poll::Ready(Ok(Some(taken)));
            }
            self.unread.extend_from_slice(left);
            left = &self.unread;
            let taken = take(cx, &mut left);
            let size = self.unread.len() - left.len();
            consume(&mut self.unread, size);
            Poll::Ready(Ok(Some(taken)))
        })
    }

    /// Writes what the connection takes now, and keeps the rest for [`Self::poll_sent`].
    pub fn send<const N: usize>(&mut self, cx: &mut Context, parts: [&[u8]; N]) {
        if self.is_broken || parts.iter().all(|part| part.is_empty()) {
            return;
        }
        let stream = self.stream.as_mut().filter(|_| self.unsent.is_empty());
        let mut written = match stream.map(|stream| Pin::new(stream).poll_write_vectored(cx, &parts.map(IoSlice::new)))
        {
            Some(Poll::Ready(Ok(written))) => written,
            Some(Poll::Ready(Err(_))) => return self.mark_broken(),
            Some(Poll::Pending) | None => 0,
        };
        for part in parts {
            self.queue(part.get(written..).unwrap_or_default());
            written = written.saturating_sub(part.len());
        }
    }

    /// Leaves it all to [`Self::poll_sent`].
    pub fn queue(&mut self, bytes: &[u8]) {
        self.needs_flush = true;
        self.unsent.extend_from_slice(bytes);
    }

    /// Ready once nothing waits to be sent, be it because the connection is broken.
    pub fn poll_sent(&mut self, cx: &mut Context) -> Poll<()> {
        while self.needs_flush {
            let Some(stream) = self.stream.as_mut().map(Pin::new) else { return Poll::Pending };
            if self.unsent.is_empty() {
                self.is_broken = ready!(stream.poll_flush(cx)).is_err();
                self.needs_flush = false;
            } else {
                match ready!(stream.poll_write(cx, &self.unsent)) {
                    Ok(written @ 1..) => consume(&mut self.unsent, written),
                    _ => self.mark_broken(),
                }
            }
        }
        Poll::Ready(())
    }

    pub async fn close(&mut self) {
        if let Some(stream) = self.stream.take() {
            linger::close(stream).await;
        }
    }

    pub fn into_parts(self) -> Option<(Stream, Bytes)> {
        Some((self.stream?, self.unread.freeze()))
    }

    fn mark_broken(&mut self) {
        (self.is_broken, self.needs_flush, self.unsent) = (true, false, BytesMut::new());
    }
}

fn consume(buffer: &mut BytesMut, size: usize) {
    buffer.advance(size);
    if buffer.is_empty() {
        *buffer = BytesMut::new();
    }
}
