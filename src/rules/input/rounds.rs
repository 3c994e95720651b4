//! Remembers `input_required` results, and works out which of them a retry continues. No field links the two.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::ask::{content_digest, input_responses};
use crate::protocol::Side;
use crate::state::{Caller, Context, Id, Message};
use crate::syntax::json::Value;

/// Past either limit the oldest round is forgotten.
const MAX_ROUNDS: usize = 512;
const MAX_BYTES: usize = 32 * 1024 * 1024;

/// Digests of what a request is for, to compare it quickly with many others.
#[derive(Clone, Copy, PartialEq, Eq)]
struct CallKey {
    endpoint: u64,
    target: u64,
    arguments: u64,
}

impl CallKey {
    fn of(request: &Message, cx: &Context) -> CallKey {
        let arguments = arguments(request).map_or(0, content_digest);
        let target = Id::digest(request.method()).rotate_left(1) ^ Id::digest(request.target().unwrap_or_default());
        CallKey { endpoint: cx.endpoint.number, target, arguments }
    }
}

fn arguments(request: &Message) -> Option<Value<'_>> {
    request.param("arguments").filter(|arguments| arguments.members().next().is_some())
}

pub fn request_state(holder: Option<Value<'_>>) -> Option<Value<'_>> {
    holder?.get("requestState").filter(|state| !state.is_null())
}

fn state_digest(holder: Option<Value>) -> Option<u64> {
    request_state(holder).map(|state| Id::digest(state.as_str().unwrap_or(state.raw())))
}

/// A result that asks for a retry.
pub struct Round {
    pub request: Rc<Message>,
    pub response: Rc<Message>,
    pub caller: Caller,
    pub session: u64,
    /// No retry of it has had a result yet.
    pub is_open: Cell<bool>,
    /// An identical call was waiting at the same time with the same state, so a retry may be for either.
    pub has_twin: Cell<bool>,
    key: CallKey,
    state: Option<u64>,
}

impl Round {
    pub fn state(&self) -> Option<Value<'_>> {
        request_state(self.response.result())
    }

    pub fn asks(&self) -> BTreeMap<&str, Value<'_>> {
        self.input_requests().into_iter().flat_map(Value::members).collect()
    }

    /// Whether the client's first requests were seen, so that no other round can predate the capture.
    pub fn is_after_opening(&self, cx: &Context) -> bool {
        let is_first = matches!(self.request.id, Some(Id::Integer(0 | 1)));
        cx.session.seen_from_start || cx.session.discovery.is_some() || is_first
    }

    fn input_requests(&self) -> Option<Value<'_>> {
        self.response.result()?.get("inputRequests")
    }

    fn is_answered_by(&self, retry: &Message) -> bool {
        let asks = self.asks();
        input_responses(retry).any(|(name, _)| asks.contains_key(name))
    }

    fn asks_the_same_as(&self, other: &Round) -> bool {
        same(self.input_requests(), other.input_requests())
    }

    fn weight(&self) -> usize {
        self.request.weight() + self.response.weight()
    }
}

fn same(a: Option<Value>, b: Option<Value>) -> bool {
    a.zip(b).map_or(a.is_none() && b.is_none(), |(a, b)| a.same_as(b))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The same call, with the state that the round gave it.
    Continues,
    /// The same call, with other state or none.
    WrongState,
    /// A different call, with the round's state or answers.
    OtherCall,
}

#[derive(Default)]
pub struct Rounds {
    rounds: VecDeque<Rc<Round>>,
    bytes: usize,
    forgot_open_round: bool,
}

impl Rounds {
    pub fn add(&mut self, request: &Rc<Message>, response: &Rc<Message>, cx: &Context) {
        let (key, state) = (CallKey::of(request, cx), state_digest(response.result()));
        let twins = self.rounds.iter().filter(|round| round.key == key && round.state == state && round.is_open.get());
        let has_twin = twins.inspect(|twin| twin.has_twin.set(true)).count() > 0;
        let round = Round {
            request: Rc::clone(request),
            response: Rc::clone(response),
            caller: Caller::of(cx),
            session: cx.session.number,
            is_open: Cell::new(true),
            has_twin: Cell::new(has_twin),
            key,
            state,
        };
        self.bytes += round.weight();
        self.rounds.push_back(Rc::new(round));
        while (self.rounds.len() > MAX_ROUNDS || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.rounds.pop_front()
        {
            self.bytes -= oldest.weight();
            self.forgot_open_round |= oldest.is_open.get();
        }
    }

    /// Whether the tool, prompt or resource of `request` has been seen to hand out state.
    pub fn uses_state(&self, request: &Message, cx: &Context) -> bool {
        let target = CallKey::of(request, cx).target;
        self.at_endpoint(cx).any(|round| round.key.target == target && round.state.is_some())
    }

    /// `None` when the round was not seen, or could be one of several that differ.
    pub fn link(&self, retry: &Message, cx: &Context) -> Option<(Link, Rc<Round>)> {
        let (key, state) = (CallKey::of(retry, cx), state_digest(retry.params()));
        let is_own = |round: &&Rc<Round>| round.key == key && same(arguments(retry), arguments(&round.request));
        let own = || self.at_endpoint(cx).filter(is_own);
        let open = || own().filter(|round| round.is_open.get());
        let linked = |link, round: &Rc<Round>| Some((link, Rc::clone(round)));

        let mut matching = open().filter(|round| round.state == state);
        if let Some(round) = matching.next() {
            let is_certain = matching.all(|other| other.asks_the_same_as(round));
            return linked(Link::Continues, round).filter(|_| is_certain);
        }
        if self.forgot_open_round || cx.endpoint.gap.is_some() || retry.location.approximate && has_open_twin(retry, cx)
        {
            return None;
        }
        let waiting = open().find(|round| round.session == cx.session.number);
        if let Some(finished) = own().find(|round| round.state == state) {
            // It repeats a retry, unless it answers what only a later round asked.
            let later = waiting.filter(|later| later.is_answered_by(retry) && !finished.is_answered_by(retry))?;
            return linked(Link::WrongState, later);
        }
        if let Some(other) = self.at_endpoint(cx).find(|round| state.is_some() && round.state == state) {
            return linked(Link::OtherCall, other);
        }
        if let Some(round) = waiting {
            let is_certain = (open().count() == 1 || round.is_after_opening(cx))
                && !cx.session.missed_since(Side::Server, &round.request.location);
            return linked(Link::WrongState, round).filter(|_| is_certain);
        }
        if state.is_some() || own().next().is_some() || retry.location.may_lack_streams() && has_open_twin(retry, cx) {
            return None;
        }
        // A tool asks the same of every call, so these answers may be for a round from before the capture.
        let is_telling =
            |round: &Round| round.is_after_opening(cx) || round.is_open.get() && round.key.target != key.target;
        let mut others = self.at_endpoint(cx).filter(|round| round.session == cx.session.number && is_telling(round));
        let other = others.find(|round| round.is_answered_by(retry))?;
        linked(Link::OtherCall, other).filter(|_| !cx.session.missed_since(Side::Server, &other.request.location))
    }

    /// Newest first.
    fn at_endpoint(&self, cx: &Context) -> impl Iterator<Item = &Rc<Round>> + use<'_> {
        let endpoint = cx.endpoint.number;
        self.rounds.iter().rev().filter(move |round| round.key.endpoint == endpoint)
    }
}

/// Where order is a guess, the result of such a call may have come before the retry.
fn has_open_twin(retry: &Message, cx: &Context) -> bool {
    const RECENT_CALLS: usize = 256;
    cx.session.calls.open().rev().take(RECENT_CALLS).any(|call| call.request.target() == retry.target())
}
