//! Moves one request and its response, both at once. A side is read only when all that it said before has been sent.

use std::task::{Context, Poll, ready};
use std::time::Instant;

use super::body::{Body, Framing};
use super::conn::BufferedConn;
use super::head::HeadScanner;
use super::response::{self, Head, Rewrite};
use crate::capture::record::{End, EndReason};
use crate::capture::recorder::ExchangeTap;
use crate::protocol::Side;
use crate::source::http::failure::{CLOSED_EARLY, Failure};

/// A client that has sent this much past its request is not read on, so its hang-up shows only later.
const MAX_PIPELINED_BYTES: usize = 16 * 1024;

pub struct Exchange {
    /// Until it is whole.
    request: Option<Body>,
    response: Response,
    /// Until when the server will take another request on this connection, if at all.
    reuse_deadline: Option<Instant>,
    /// The client was told that its connection ends with this response.
    closes_client: bool,
}

enum Response {
    Awaited(ExchangeTap, HeadScanner),
    Passing(ExchangeTap, Body),
    Ended,
}

pub enum RelayError {
    HungUp,
    BadRequestBody,
    Unanswered(Failure),
    /// The client has its head.
    BrokenResponse,
}

impl Exchange {
    pub fn new(request: Body, tap: ExchangeTap) -> Exchange {
        let response = Response::Awaited(tap, HeadScanner::default());
        Exchange { request: Some(request), response, reuse_deadline: None, closes_client: false }
    }

    /// Whether the whole request has been read.
    pub fn has_request(&self) -> bool {
        self.request.is_none()
    }

    pub fn reuse_deadline(&self) -> Option<Instant> {
        self.reuse_deadline.filter(|_| self.has_request())
    }

    pub fn closes_client(&self) -> bool {
        self.closes_client
    }

    /// Gives the tap if the client has had none of a response. Otherwise the exchange ends as the client's doing.
    pub fn unanswered(&mut self) -> Option<ExchangeTap> {
        match std::mem::replace(&mut self.response, Response::Ended) {
            Response::Awaited(tap, _) => Some(tap),
            _ => None,
        }
    }

    /// Ready once the response has been sent, and the server has the request or wants no more of it.
    pub fn poll(
        &mut self,
        cx: &mut Context,
        client: &mut BufferedConn,
        server: &mut BufferedConn,
        rewrite: Rewrite,
    ) -> Poll<Result<(), RelayError>> {
        let is_delivered = self.poll_request_body(cx, client, server)?.is_ready();
        if self.poll_response(cx, client, server, rewrite)?.is_ready() {
            if is_delivered || server.poll_read(cx, |_, _| ()).is_ready() {
                self.reuse_deadline.take_if(|_| !is_delivered || server.is_broken() || server.unread_size() > 0);
                return Poll::Ready(Ok(()));
            }
        } else if self.has_request() {
            while client.unread_size() < MAX_PIPELINED_BYTES {
                ready!(client.poll_read(cx, |_, _| ())).ok().flatten().ok_or(RelayError::HungUp)?;
            }
        }
        Poll::Pending
    }

    /// Sends `head`, and what `bytes` hold of the body.
    pub fn pass_request(&mut self, head: &[u8], bytes: &mut &[u8], server: &mut BufferedConn, cx: &mut Context) {
        let Some(slice) = self.request.as_mut().map(|body| body.take(bytes)) else { return };
        if let Some(body) = self.request.take_if(|body| body.is_whole()) {
            body.tap.end();
        }
        slice.send_after(head, server, cx);
    }

    pub fn poll_request_body(
        &mut self,
        cx: &mut Context,
        client: &mut BufferedConn,
        server: &mut BufferedConn,
    ) -> Poll<Result<(), RelayError>> {
        loop {
            ready!(server.poll_sent(cx));
            match &self.request {
                None => return Poll::Ready(Ok(())),
                Some(body) if body.is_invalid() => return Poll::Ready(Err(RelayError::BadRequestBody)),
                Some(_) => {}
            }
            let read = client.poll_read(cx, |cx, bytes| self.pass_request(&[], bytes, server, cx));
            ready!(read).ok().flatten().ok_or(RelayError::HungUp)?;
        }
    }

    fn poll_response(
        &mut self,
        cx: &mut Context,
        client: &mut BufferedConn,
        server: &mut BufferedConn,
        rewrite: Rewrite,
    ) -> Poll<Result<(), RelayError>> {
        loop {
            ready!(client.poll_sent(cx));
            if client.is_broken() {
                return Poll::Ready(Err(RelayError::HungUp));
            }
            if matches!(self.response, Response::Ended) {
                return Poll::Ready(Ok(()));
            }
            match ready!(server.poll_read(cx, |cx, bytes| self.pass_response(bytes, client, cx, rewrite))) {
                Ok(Some(passed)) => passed?,
                Ok(None) if matches!(&self.response, Response::Passing(_, body) if body.framing == Framing::UntilClose) =>
                {
                    self.reuse_deadline = None;
                    self.end(End::new(EndReason::Complete, Some(Side::Server)));
                    client.send(cx, [b"0\r\n\r\n"]);
                }
                Ok(None) => return Poll::Ready(Err(self.fail(CLOSED_EARLY.to_owned()))),
                Err(error) if matches!(self.response, Response::Awaited(..)) => {
                    return Poll::Ready(Err(RelayError::Unanswered(Failure::of_read(&error))));
                }
                Err(error) => return Poll::Ready(Err(self.fail(error.to_string()))),
            }
        }
    }

    fn pass_response(
        &mut self,
        bytes: &mut &[u8],
        client: &mut BufferedConn,
        cx: &mut Context,
        rewrite: Rewrite,
    ) -> Result<(), RelayError> {
        let (mut head, is_early) = (Vec::new(), !self.has_request());
        if let Response::Awaited(tap, scanner) = &mut self.response {
            let read = response::read(bytes, scanner, tap, rewrite, is_early).map_err(RelayError::Unanswered)?;
            let Some(Head { outgoing, framing, reuse_deadline, closes_client }) = read else { return Ok(()) };
            let body = Body { framing, tap: tap.body(Side::Server) };
            self.response = self.unanswered().map_or(Response::Ended, |tap| Response::Passing(tap, body));
            (head, self.reuse_deadline, self.closes_client) = (outgoing, reuse_deadline, closes_client);
        }
        let Response::Passing(_, body) = &mut self.response else { return Ok(()) };
        let (slice, is_invalid) = (body.take(bytes), body.is_invalid());
        if body.is_whole() {
            self.end(End::new(EndReason::Complete, Some(Side::Server)));
        }
        slice.send_after(&head, client, cx);
        if is_invalid { Err(self.fail("invalid chunked coding".to_owned())) } else { Ok(()) }
    }

    fn fail(&mut self, cause: String) -> RelayError {
        if matches!(self.response, Response::Awaited(..)) {
            return RelayError::Unanswered(Failure::silent(cause));
        }
        self.end(End { detail: Some(cause), ..End::new(EndReason::Aborted, Some(Side::Server)) });
        RelayError::BrokenResponse
    }

    fn end(&mut self, end: End) {
        if let Response::Passing(tap, _) = std::mem::replace(&mut self.response, Response::Ended) {
            tap.end(end);
        }
    }
}
