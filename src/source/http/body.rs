//! Bodies that show the recorder each chunk as it passes, and hold none back.

use std::collections::VecDeque;
use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::Sleep;

use super::client::Lease;
use super::endpoint::EndpointRewriter;
use super::failure::root_cause;
use super::inject::Cut;
use super::server::Peer;
use crate::capture::record::{End, EndReason};
use crate::capture::recorder::{BodyTap, ExchangeTap};
use crate::protocol::Side;

/// HTTP/2 does not tell when one stream's data has left, so its reset waits this long.
const RESET_DELAY: Duration = Duration::from_millis(20);
const INJECTED: &str = "an injected fault";

type AnyError = Box<dyn Error + Send + Sync>;
type Polled = Poll<Option<Result<Frame<Bytes>, AnyError>>>;

pub struct RequestBody {
    inner: Either<Incoming, Full<Bytes>>,
    /// With [`Peer::is_uploading`], until the body has ended.
    tap: Option<(BodyTap, Arc<AtomicBool>)>,
    /// Recorded, but not yet passed on.
    ahead: VecDeque<Frame<Bytes>>,
}

impl RequestBody {
    pub fn new(inner: Incoming, exchange: &ExchangeTap, peer: &Peer) -> RequestBody {
        let tap = (!inner.is_end_stream()).then(|| (exchange.body(Side::Client), Arc::clone(&peer.is_uploading)));
        peer.is_uploading.store(tap.is_some(), Ordering::Relaxed);
        RequestBody { inner: Either::Left(inner), tap, ahead: VecDeque::new() }
    }

    /// One that has been recorded already.
    pub fn whole(bytes: Bytes) -> RequestBody {
        RequestBody { inner: Either::Right(Full::new(bytes)), tap: None, ahead: VecDeque::new() }
    }

    /// The whole body, unless it outgrows `limit`. Either way the server still gets all of it.
    pub async fn read_ahead(&mut self, limit: usize) -> Result<Option<Vec<u8>>, AnyError> {
        let (mut read, mut trailers) = (Vec::new(), None);
        while self.tap.is_some() && read.len() <= limit {
            match self.frame().await.transpose()?.map(Frame::into_data) {
                Some(Ok(chunk)) => read.extend_from_slice(&chunk),
                other => trailers = other.and_then(Result::err),
            }
        }
        let whole = (read.len() <= limit).then(|| read.clone());
        self.ahead.extend((!read.is_empty()).then(|| Frame::data(read.into())).into_iter().chain(trailers));
        Ok(whole)
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = AnyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        if let Some(frame) = self.ahead.pop_front() {
            return Poll::Ready(Some(Ok(frame)));
        }
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(cx)?);
        if let (Some((tap, _)), Some(chunk)) = (&mut self.tap, frame.as_ref().and_then(Frame::data_ref)) {
            tap.chunk(chunk);
        }
        if is_last(frame.as_ref(), &self.inner)
            && let Some((tap, is_uploading)) = self.tap.take()
        {
            is_uploading.store(false, Ordering::Relaxed);
            tap.end();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream() && self.ahead.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        if self.ahead.is_empty() { self.inner.size_hint() } else { SizeHint::new() }
    }
}

/// hyper polls no further than this, so the end must be noted here.
fn is_last(frame: Option<&Frame<Bytes>>, body: &impl Body) -> bool {
    frame.is_none_or(Frame::is_trailers) || body.is_end_stream()
}

/// Dropping it closes the server's stream too, which is how a client cancels.
pub struct ResponseBody {
    inner: Incoming,
    /// Until the exchange has ended.
    taps: Option<(ExchangeTap, BodyTap)>,
    peer: Arc<Peer>,
    lease: Option<Lease<RequestBody>>,
    is_http2: bool,
    rewriter: Option<Box<EndpointRewriter>>,
    cut: Option<Box<Cut>>,
    broken: Option<Box<Broken>>,
    /// Recorded, but not yet passed on.
    ahead: Option<Bytes>,
}

/// The server's stream failed. hyper discards what it has not yet sent when it hears of that, and
/// a dying server's last events are the ones that matter.
struct Broken {
    error: AnyError,
    flushes: Option<u64>,
    delay: Option<Pin<Box<Sleep>>>,
}

impl ResponseBody {
    /// `is_http2` is about the client's connection.
    pub fn new(
        inner: Incoming,
        exchange: ExchangeTap,
        lease: Option<Lease<RequestBody>>,
        peer: Arc<Peer>,
        is_http2: bool,
    ) -> Self {
        let tap = exchange.body(Side::Server);
        ResponseBody {
            inner,
            taps: Some((exchange, tap)),
            peer,
            lease,
            is_http2,
            rewriter: None,
            cut: None,
            broken: None,
            ahead: None,
        }
    }

    /// `None` once the exchange has ended.
    pub fn exchange(&self) -> Option<&ExchangeTap> {
        self.taps.as_ref().map(|(exchange, _)| exchange)
    }

    pub fn rewrite_endpoint(&mut self, rewriter: EndpointRewriter) {
        self.rewriter = Some(Box::new(rewriter));
    }

    /// The body breaks off at that place, or else in place of its end.
    pub fn cut(&mut self, cut: Cut) {
        self.cut = Some(Box::new(cut));
    }

    /// The whole body, unless it breaks off or outgrows `limit`. Either way the client still gets all
    /// of it. A whole one awaits [`Self::complete`], so that what is done to it is recorded before its end.
    pub async fn read_ahead(&mut self, limit: usize) -> Option<Bytes> {
        let (mut read, mut is_whole) = (Vec::new(), false);
        while !is_whole && read.len() <= limit && self.taps.is_some() && self.rewriter.is_none() {
            match self.inner.frame().await.transpose() {
                Ok(frame) => {
                    is_whole = is_last(frame.as_ref(), &self.inner);
                    read.extend(
                        frame
                            .and_then(|frame| frame.into_data().ok())
                            .map(|chunk| self.pass(chunk))
                            .unwrap_or_default(),
                    );
                }
                Err(error) => self.note_failure(error),
            }
        }
        let read = Bytes::from(read);
        self.ahead = (!read.is_empty()).then(|| read.clone());
        is_whole.then_some(read)
    }

    pub fn complete(&mut self) {
        if self.cut.is_some() {
            return self.make_cut();
        }
        self.end(End::new(EndReason::Complete, Some(Side::Server)));
        if let Some(lease) = self.lease.take() {
            self.peer.pool.give_back(lease);
        }
    }

    fn end(&mut self, end: End) {
        if let Some((exchange, _)) = self.taps.take() {
            exchange.end(end);
        }
    }

    fn pass(&mut self, chunk: Bytes) -> Bytes {
        let Some((exchange, tap)) = &mut self.taps else { return chunk };
        let chunk = self.cut.as_mut().map(|cut| cut.admit(&chunk).into()).unwrap_or(chunk);
        tap.chunk(&chunk);
        let Some(rewriter) = &mut self.rewriter else { return chunk };
        let passed =
            rewriter.push(&chunk, |before, after| exchange.rewrite("endpoint event", Some(before), Some(after)));
        self.rewriter.take_if(|rewriter| rewriter.is_done());
        passed.into()
    }

    fn note_failure(&mut self, error: hyper::Error) {
        self.end(End { detail: Some(root_cause(&error)), ..End::new(EndReason::Aborted, Some(Side::Server)) });
        self.break_off(error.into());
    }

    fn make_cut(&mut self) {
        if let Some((cut, exchange)) = self.cut.take().zip(self.exchange()) {
            exchange.action(cut.action);
            self.end(End { detail: Some(INJECTED.into()), ..End::new(EndReason::Aborted, None) });
            self.break_off(INJECTED.into());
        }
    }

    fn break_off(&mut self, error: AnyError) {
        let delay = self.is_http2.then(|| Box::pin(tokio::time::sleep(RESET_DELAY)));
        self.broken = Some(Box::new(Broken { error, flushes: None, delay }));
    }

    /// What is left to do once the server has said its last.
    fn poll_ending(&mut self, cx: &mut Context) -> Polled {
        if let Some(rewriter) = self.rewriter.take() {
            return Poll::Ready(Some(Ok(Frame::data(rewriter.into_held().into()))));
        }
        match self.broken.as_deref_mut() {
            Some(Broken { delay: Some(delay), .. }) => ready!(delay.as_mut().poll(cx)),
            Some(Broken { flushes, .. }) => ready!(self.peer.poll_flushed(flushes, cx)),
            None => {}
        }
        Poll::Ready(self.broken.take().map(|broken| Err(broken.error)))
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = AnyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        if let Some(ahead) = self.ahead.take() {
            return Poll::Ready(Some(Ok(Frame::data(ahead))));
        }
        if self.cut.as_ref().is_some_and(|cut| cut.is_due()) {
            self.make_cut();
        }
        if self.taps.is_some() {
            match ready!(Pin::new(&mut self.inner).poll_frame(cx)) {
                Some(Ok(frame)) => {
                    let frame = frame.map_data(|chunk| self.pass(chunk));
                    if is_last(Some(&frame), &self.inner) {
                        self.complete();
                    }
                    return Poll::Ready(Some(Ok(frame)));
                }
                Some(Err(error)) => self.note_failure(error),
                None => self.complete(),
            }
        }
        self.poll_ending(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream() && self.rewriter.is_none() && self.broken.is_none() && self.ahead.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        if self.rewriter.is_some() || self.ahead.is_some() { SizeHint::new() } else { self.inner.size_hint() }
    }
}

impl Drop for ResponseBody {
    /// An empty body is never polled.
    fn drop(&mut self) {
        if self.inner.is_end_stream() {
            self.complete();
        }
    }
}
