//! Relays simple HTTP/1.1 exchanges as bytes, which costs less than taking them through hyper.
//!
//! At the first request that is anything else, valid or not, the connection goes to hyper for good, with
//! that request unread. So the fast path refuses no request, but it must cope with any response.

mod body;
mod conn;
mod exchange;
mod head;
mod request;
mod response;
#[cfg(any(test, fuzzing))]
pub mod test_harness;

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, StatusCode};

use super::Stream;
use super::failure::Failure;
use super::relay::{self, Answer, DRAIN_TIME};
use super::reverse::{RequestTarget, Reverse, Route};
use super::server::Peer;
use crate::capture::recorder::ExchangeTap;
use conn::BufferedConn;
use exchange::{Exchange, RelayError};
use head::HeadScanner;
use request::Dispatch;

/// What the fast path needs from a handler in order to behave like it.
pub trait FastPathHandler: Sync {
    fn reverse(&self) -> &Reverse;

    /// Returns true if the handler does no more with a request for `target` than [`Reverse`] and [`Self::rewrite`] do.
    fn only_relays(&self, target: &PathAndQuery) -> bool;

    /// Changes a response's `Location` and `WWW-Authenticate`, which are all that `headers` holds.
    fn rewrite(&self, status: StatusCode, headers: &mut HeaderMap, requested: &RequestTarget, exchange: &ExchangeTap);
}

/// Returns the connection and what has been read from it, unless it has ended.
pub(super) async fn serve(stream: Stream, handler: &dyn FastPathHandler, peer: &Peer) -> Option<(Stream, Bytes)> {
    let mut fast_path = FastPath::new(stream, handler, peer);
    loop {
        let mut scanner = HeadScanner::default();
        match poll_fn(|cx| fast_path.poll_dispatch(cx, &mut scanner)).await? {
            Dispatch::Started(mut exchange) => fast_path.run(&mut exchange).await?,
            Dispatch::Fallback => return fast_path.client.into_parts(),
        }
    }
}

struct FastPath<'a> {
    handler: &'a dyn FastPathHandler,
    peer: &'a Peer,
    client: BufferedConn,
    server: BufferedConn,
    /// Until when the connection to the server may be used again.
    reuse_deadline: Option<Instant>,
    /// The route of the latest request, since the next is nearly always the same.
    route: Option<Route>,
}

impl<'a> FastPath<'a> {
    fn new(client: Stream, handler: &'a dyn FastPathHandler, peer: &'a Peer) -> FastPath<'a> {
        FastPath {
            handler,
            peer,
            client: BufferedConn::on(client),
            server: BufferedConn::default(),
            reuse_deadline: None,
            route: None,
        }
    }

    /// `None` if the client hangs up.
    fn poll_dispatch(&mut self, cx: &mut Context, scanner: &mut HeadScanner) -> Poll<Option<Dispatch>> {
        let FastPath { handler, peer, client, server, reuse_deadline, route } = self;
        // Whatever an idle server has to say, it is the end of that connection.
        if server.poll_read(cx, |_, _| ()).is_ready() {
            *server = BufferedConn::default();
        }
        loop {
            let read = client.poll_read(cx, |cx, bytes| {
                if reuse_deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    *server = BufferedConn::default();
                }
                request::open(bytes, scanner, *handler, peer, route, server, cx)
            });
            match ready!(read) {
                Ok(Some(None)) => {}
                Ok(Some(dispatch)) => return Poll::Ready(dispatch),
                Ok(None) | Err(_) => return Poll::Ready(None),
            }
        }
    }

    /// `None` if the client's connection cannot take another request.
    async fn run(&mut self, exchange: &mut Exchange) -> Option<()> {
        // What is rare is boxed, so that an idle stream keeps no room for it.
        let mut outcome = if self.server.is_open() { Ok(()) } else { Box::pin(self.connect(exchange)).await };
        if outcome.is_ok() {
            outcome = poll_fn(|cx| self.poll_exchange(cx, exchange)).await;
        }
        self.reuse_deadline = exchange.reuse_deadline().filter(|_| outcome.is_ok());
        if self.reuse_deadline.is_none() {
            self.server = BufferedConn::default();
        }
        if outcome.is_err() || !exchange.has_request() || exchange.closes_client() {
            Box::pin(self.finish(exchange, outcome)).await?;
        }
        self.client.offer_unread();
        Some(())
    }

    fn poll_exchange(&mut self, cx: &mut Context, exchange: &mut Exchange) -> Poll<Result<(), RelayError>> {
        let FastPath { handler, client, server, route, .. } = self;
        exchange.poll(cx, client, server, &|status, headers, tap| {
            route.iter().for_each(|route| handler.rewrite(status, headers, &route.requested, tap));
        })
    }

    async fn connect(&mut self, exchange: &mut Exchange) -> Result<(), RelayError> {
        let Reverse { relay, upstream, .. } = self.handler.reverse();
        match relay.client.open(&upstream.origin, false).await {
            Ok((stream, _)) => {
                self.server.open(stream);
                Ok(())
            }
            Err(failure) => {
                // The capture should hold the request that was not delivered.
                self.drain(exchange).await;
                Err(RelayError::Unanswered(failure))
            }
        }
    }

    /// Sends the client any error response, and closes its connection unless that can be used again.
    async fn finish(&mut self, exchange: &mut Exchange, outcome: Result<(), RelayError>) -> Option<()> {
        let is_in_sync = matches!(outcome, Ok(()) | Err(RelayError::Unanswered(_)));
        let answer = match outcome {
            Err(RelayError::HungUp) => return None,
            Err(RelayError::Unanswered(failure)) => exchange.unanswered().map(|tap| self.bad_gateway(tap, failure)),
            Err(RelayError::BadRequestBody) => exchange.unanswered().map(relay::broke_off),
            Err(RelayError::BrokenResponse) | Ok(()) => None,
        };
        let mut is_closing = exchange.closes_client();
        if let Some(mut answer) = answer {
            if !exchange.has_request() {
                relay::announce_close(&mut answer);
                is_closing = true;
            }
            self.client.queue(&response::serialize(answer).await);
        }
        poll_fn(|cx| self.client.poll_sent(cx)).await;
        self.drain(exchange).await;
        if is_in_sync && exchange.has_request() && !is_closing {
            return Some(());
        }
        self.client.close().await;
        None
    }

    fn bad_gateway(&self, tap: ExchangeTap, failure: Failure) -> Answer {
        let Reverse { relay, upstream, .. } = self.handler.reverse();
        relay.fail(&upstream.origin, &relay.client.diagnose(&upstream.origin, failure), tap)
    }

    /// Reads the rest of a request that no server will get.
    async fn drain(&mut self, exchange: &mut Exchange) {
        let mut sink = BufferedConn::broken();
        let rest = poll_fn(|cx| exchange.poll_request_body(cx, &mut self.client, &mut sink));
        let _ = tokio::time::timeout(DRAIN_TIME, rest).await;
    }
}
