//! Moves one request and its response, both at once. A side is read only when all that it said before has been sent.

use std::task::{Context, Poll, ready};
use std::time::Instant;

use super::body::{Body, Framing};
use super::head::Search;
use super::leg::Leg;
use super::response::{self, Head, Revise};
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
    Awaited(ExchangeTap, Search),
    Passing(ExchangeTap, Body),
    Ended,
}

pub enum Trouble {
    HungUp,
    BadRequestBody,
    Unanswered(Failure),
    /// The client has its head.
    BrokenResponse,
}

impl Exchange {
    pub fn new(request: Body, tap: ExchangeTap) -> Exchange {
        let response = Response::Awaited(tap, Search::default());
        Exchange { request: Some(request), response, reuse_deadline: None, closes_client: false }
    }

    /// Whether the whole request has been read.
    pub fn is_asked(&self) -> bool {
        self.request.is_none()
    }

    pub fn reuse_deadline(&self) -> Option<Instant> {
        self.reuse_deadline.filter(|_| self.is_asked())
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
        client: &mut Leg,
        server: &mut Leg,
        revise: Revise,
    ) -> Poll<Result<(), Trouble>> {
        let is_delivered = self.poll_request_body(cx, client, server)?.is_ready();
        if self.poll_response(cx, client, server, revise)?.is_ready() {
            if is_delivered || server.poll_read(cx, |_, _| ()).is_ready() {
                self.reuse_deadline.take_if(|_| !is_delivered || server.is_broken() || server.unread_size() > 0);
                return Poll::Ready(Ok(()));
            }
        } else if self.is_asked() {
            while client.unread_size() < MAX_PIPELINED_BYTES {
                ready!(client.poll_read(cx, |_, _| ())).ok().flatten().ok_or(Trouble::HungUp)?;
            }
        }
        Poll::Pending
    }

    /// Sends `head`, and what `bytes` hold of the body.
    pub fn pass_request(&mut self, head: &[u8], bytes: &mut &[u8], server: &mut Leg, cx: &mut Context) {
        let Some(piece) = self.request.as_mut().map(|body| body.take(bytes)) else { return };
        if let Some(body) = self.request.take_if(|body| body.is_whole()) {
            body.tap.end();
        }
        piece.send_after(head, server, cx);
    }

    pub fn poll_request_body(
        &mut self,
        cx: &mut Context,
        client: &mut Leg,
        server: &mut Leg,
    ) -> Poll<Result<(), Trouble>> {
        loop {
            ready!(server.poll_sent(cx));
            match &self.request {
                None => return Poll::Ready(Ok(())),
                Some(body) if body.is_invalid() => return Poll::Ready(Err(Trouble::BadRequestBody)),
                Some(_) => {}
            }
            let read = client.poll_read(cx, |cx, bytes| self.pass_request(&[], bytes, server, cx));
            ready!(read).ok().flatten().ok_or(Trouble::HungUp)?;
        }
    }

    fn poll_response(
        &mut self,
        cx: &mut Context,
        client: &mut Leg,
        server: &mut Leg,
        revise: Revise,
    ) -> Poll<Result<(), Trouble>> {
        loop {
            ready!(client.poll_sent(cx));
            if client.is_broken() {
                return Poll::Ready(Err(Trouble::HungUp));
            }
            if matches!(self.response, Response::Ended) {
                return Poll::Ready(Ok(()));
            }
            match ready!(server.poll_read(cx, |cx, bytes| self.pass_response(bytes, client, cx, revise))) {
                Ok(Some(passed)) => passed?,
                Ok(None) if matches!(&self.response, Response::Passing(_, body) if body.framing == Framing::UntilClose) =>
                {
                    self.reuse_deadline = None;
                    self.end(End::new(EndReason::Complete, Some(Side::Server)));
                    client.send(cx, [b"0\r\n\r\n"]);
                }
                Ok(None) => return Poll::Ready(Err(self.fail(CLOSED_EARLY.to_owned()))),
                Err(error) if matches!(self.response, Response::Awaited(..)) => {
                    return Poll::Ready(Err(Trouble::Unanswered(Failure::of_read(&error))));
                }
                Err(error) => return Poll::Ready(Err(self.fail(error.to_string()))),
            }
        }
    }

    fn pass_response(
        &mut self,
        bytes: &mut &[u8],
        client: &mut Leg,
        cx: &mut Context,
        revise: Revise,
    ) -> Result<(), Trouble> {
        let (mut head, is_early) = (Vec::new(), !self.is_asked());
        if let Response::Awaited(tap, search) = &mut self.response {
            let read = response::read(bytes, search, tap, revise, is_early).map_err(Trouble::Unanswered)?;
            let Some(Head { onward, framing, reuse_deadline, closes_client }) = read else { return Ok(()) };
            let body = Body { framing, tap: tap.body(Side::Server) };
            self.response = self.unanswered().map_or(Response::Ended, |tap| Response::Passing(tap, body));
            (head, self.reuse_deadline, self.closes_client) = (onward, reuse_deadline, closes_client);
        }
        let Response::Passing(_, body) = &mut self.response else { return Ok(()) };
        let (piece, is_invalid) = (body.take(bytes), body.is_invalid());
        if body.is_whole() {
            self.end(End::new(EndReason::Complete, Some(Side::Server)));
        }
        piece.send_after(&head, client, cx);
        if is_invalid { Err(self.fail("invalid chunked coding".to_owned())) } else { Ok(()) }
    }

    fn fail(&mut self, cause: String) -> Trouble {
        if matches!(self.response, Response::Awaited(..)) {
            return Trouble::Unanswered(Failure::silent(cause));
        }
        self.end(End { detail: Some(cause), ..End::new(EndReason::Aborted, Some(Side::Server)) });
        Trouble::BrokenResponse
    }

    fn end(&mut self, end: End) {
        if let Response::Passing(tap, _) = std::mem::replace(&mut self.response, Response::Ended) {
            tap.end(end);
        }
    }
}
