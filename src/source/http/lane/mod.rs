//! Relays everyday HTTP/1.1 exchanges as bytes, which costs less than taking them through hyper.
//!
//! At the first request that is anything else, valid or not, the connection goes to hyper for good, with
//! that request unread. So the lane refuses no request, but it must cope with any response.

mod body;
mod exchange;
mod head;
mod leg;
#[cfg(any(test, fuzzing))]
pub mod rehearsal;
mod request;
mod response;

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, StatusCode};

use super::Stream;
use super::failure::Failure;
use super::relay::{self, Answer, DRAIN_TIME};
use super::reverse::{Dialled, Reverse, Route};
use super::server::Peer;
use crate::capture::recorder::ExchangeTap;
use exchange::{Exchange, Trouble};
use head::Search;
use leg::Leg;
use request::Opening;

/// What the lane needs of a handler, to do as it would.
pub trait Shortcut: Sync {
    fn reverse(&self) -> &Reverse;

    /// Whether it would do no more with a request for `target` than [`Reverse`] and [`Self::revise`] do.
    fn only_relays(&self, target: &PathAndQuery) -> bool;

    /// Changes a response's `Location` and `WWW-Authenticate`, which are all that `headers` holds.
    fn revise(&self, status: StatusCode, headers: &mut HeaderMap, dialled: &Dialled, exchange: &ExchangeTap);
}

/// Returns the connection and what has been read from it, unless it has ended.
pub(super) async fn serve(stream: Stream, shortcut: &dyn Shortcut, peer: &Peer) -> Option<(Stream, Bytes)> {
    let mut lane = Lane::new(stream, shortcut, peer);
    loop {
        let mut search = Search::default();
        match poll_fn(|cx| lane.poll_opening(cx, &mut search)).await? {
            Opening::Begun(mut exchange) => lane.carry(&mut exchange).await?,
            Opening::Unusual => return lane.client.into_parts(),
        }
    }
}

struct Lane<'a> {
    shortcut: &'a dyn Shortcut,
    peer: &'a Peer,
    client: Leg,
    server: Leg,
    /// Until when the connection to the server may be used again.
    reuse_deadline: Option<Instant>,
    /// Of the latest request, since the next is nearly always the same.
    route: Option<Route>,
}

impl<'a> Lane<'a> {
    fn new(client: Stream, shortcut: &'a dyn Shortcut, peer: &'a Peer) -> Lane<'a> {
        Lane { shortcut, peer, client: Leg::on(client), server: Leg::default(), reuse_deadline: None, route: None }
    }

    /// `None` if the client hangs up.
    fn poll_opening(&mut self, cx: &mut Context, search: &mut Search) -> Poll<Option<Opening>> {
        let Lane { shortcut, peer, client, server, reuse_deadline, route } = self;
        // Whatever an idle server has to say, it is the end of that connection.
        if server.poll_read(cx, |_, _| ()).is_ready() {
            *server = Leg::default();
        }
        loop {
            let read = client.poll_read(cx, |cx, bytes| {
                if reuse_deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    *server = Leg::default();
                }
                request::open(bytes, search, *shortcut, peer, route, server, cx)
            });
            match ready!(read) {
                Ok(Some(None)) => {}
                Ok(Some(opening)) => return Poll::Ready(opening),
                Ok(None) | Err(_) => return Poll::Ready(None),
            }
        }
    }

    /// `None` if the client's connection cannot take another request.
    async fn carry(&mut self, exchange: &mut Exchange) -> Option<()> {
        // What is rare is boxed, so that an idle stream keeps no room for it.
        let mut outcome = if self.server.is_open() { Ok(()) } else { Box::pin(self.connect(exchange)).await };
        if outcome.is_ok() {
            outcome = poll_fn(|cx| self.poll_exchange(cx, exchange)).await;
        }
        self.reuse_deadline = exchange.reuse_deadline().filter(|_| outcome.is_ok());
        if self.reuse_deadline.is_none() {
            self.server = Leg::default();
        }
        if outcome.is_err() || !exchange.is_asked() || exchange.closes_client() {
            Box::pin(self.wind_up(exchange, outcome)).await?;
        }
        self.client.offer_unread();
        Some(())
    }

    fn poll_exchange(&mut self, cx: &mut Context, exchange: &mut Exchange) -> Poll<Result<(), Trouble>> {
        let Lane { shortcut, client, server, route, .. } = self;
        exchange.poll(cx, client, server, &|status, headers, tap| {
            route.iter().for_each(|route| shortcut.revise(status, headers, &route.dialled, tap));
        })
    }

    async fn connect(&mut self, exchange: &mut Exchange) -> Result<(), Trouble> {
        let Reverse { relay, upstream, .. } = self.shortcut.reverse();
        match relay.client.open(&upstream.origin, false).await {
            Ok((stream, _)) => {
                self.server.open(stream);
                Ok(())
            }
            Err(failure) => {
                // The capture should hold the request that was not delivered.
                self.drain(exchange).await;
                Err(Trouble::Unanswered(failure))
            }
        }
    }

    /// Tells the client what there is to tell, once the server's connection is closed.
    async fn wind_up(&mut self, exchange: &mut Exchange, outcome: Result<(), Trouble>) -> Option<()> {
        let is_in_step = matches!(outcome, Ok(()) | Err(Trouble::Unanswered(_)));
        let answer = match outcome {
            Err(Trouble::HungUp) => return None,
            Err(Trouble::Unanswered(failure)) => exchange.unanswered().map(|tap| self.bad_gateway(tap, failure)),
            Err(Trouble::BadRequestBody) => exchange.unanswered().map(relay::broke_off),
            Err(Trouble::BrokenResponse) | Ok(()) => None,
        };
        let mut is_closing = exchange.closes_client();
        if let Some(mut answer) = answer {
            if !exchange.is_asked() {
                relay::announce_close(&mut answer);
                is_closing = true;
            }
            self.client.queue(&response::spell_own(answer).await);
        }
        poll_fn(|cx| self.client.poll_sent(cx)).await;
        self.drain(exchange).await;
        if is_in_step && exchange.is_asked() && !is_closing {
            return Some(());
        }
        self.client.close().await;
        None
    }

    fn bad_gateway(&self, tap: ExchangeTap, failure: Failure) -> Answer {
        let Reverse { relay, upstream, .. } = self.shortcut.reverse();
        relay.fail(&upstream.origin, &relay.client.diagnose(&upstream.origin, failure), tap)
    }

    /// Reads the rest of a request that no server will get.
    async fn drain(&mut self, exchange: &mut Exchange) {
        let mut nowhere = Leg::broken();
        let rest = poll_fn(|cx| exchange.poll_request_body(cx, &mut self.client, &mut nowhere));
        let _ = tokio::time::timeout(DRAIN_TIME, rest).await;
    }
}
