//! The hand-over from the wire to the recorder's thread. What does not fit is counted, not awaited.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Pipe;
use super::loss::Loss;
use super::repeat::{self, Repeat};
use crate::capture::record::Event;
use crate::protocol::Side;
use crate::sync::lock;

/// Past this, bodies are dropped; past a quarter more, so are new exchanges.
pub const MAX_QUEUED_BYTES: usize = 48 * 1024 * 1024;
/// Under load the recorder wakes for this much, or after `GATHER`, rather than for each item.
const WAKE_BYTES: usize = 256 * 1024;
const GATHER: Duration = Duration::from_millis(5);
/// How many items a batch keeps room for after a burst.
const KEPT_ITEMS: usize = 4096;
/// Exchanges are numbered from 1.
pub const NO_EXCHANGE: u64 = 0;

pub struct QueueItem {
    /// Microseconds since the recording began.
    pub at: u64,
    pub exchange: u64,
    pub payload: Payload,
}

pub enum Payload {
    Event(Event),
    /// The next part of a body. A copy, because a slice would pin the buffer that it was read into.
    Chunk(Side, Vec<u8>),
    Repeat(Side, Repeat),
    /// A part of a body that did not fit.
    Lost(Side, Loss),
    BodyEnd(Side),
    /// Traffic passed on exchanges that did not fit, with at least that many requests and response bodies.
    Unrecorded(u64),
}

pub struct Taken {
    pub at: u64,
    pub is_last: bool,
    /// A large chunk was no repeat of the base.
    pub wants_base: bool,
}

pub struct Queue {
    state: Mutex<State>,
    wake: Condvar,
    started: Instant,
    limit: usize,
}

#[derive(Default)]
struct State {
    batch: Vec<QueueItem>,
    size: usize,
    /// The item that counts the loss of each body, and of the exchanges without a number.
    losses: HashMap<Option<(u64, Side)>, usize>,
    /// While the recorder sleeps, the size at which to wake it.
    wake_at: Option<usize>,
    /// What large chunks are compared with. It changes once in a batch at most, so few are ever held.
    base: Option<Arc<[u8]>>,
    wants_base: bool,
    exchanges: u64,
    open: usize,
    closed: bool,
}

impl Queue {
    pub fn new(limit: usize) -> Queue {
        Queue { state: Mutex::default(), wake: Condvar::new(), started: Instant::now(), limit }
    }

    /// Numbers an exchange, unless there is no room even for its head.
    pub fn begin(&self, request: Event) -> Option<u64> {
        let mut state = self.lock();
        if state.size > self.limit + self.limit / 4 {
            self.count_unrecorded(state, 1);
            return None;
        }
        state.exchanges += 1;
        state.open += 1;
        let exchange = state.exchanges;
        self.add(state, exchange, Payload::Event(request));
        Some(exchange)
    }

    /// For the few items that an exchange has besides its bodies, which always fit.
    pub fn push(&self, exchange: Option<u64>, payload: Payload) {
        let mut state = self.lock();
        let Some(exchange) = exchange else { return self.count_unrecorded(state, 0) };
        state.open -=
            usize::from(matches!(payload, Payload::Event(Event::End(_))) && Pipe::numbered(exchange).is_none());
        self.add(state, exchange, payload);
    }

    /// `offset` is that of the chunk in its body, if it is part of one.
    pub fn push_chunk(&self, exchange: Option<u64>, from: Side, chunk: &[u8], offset: Option<usize>) {
        let mut state = self.lock();
        let Some(exchange) = exchange else {
            return self.count_unrecorded(state, u64::from(from != Side::Client && offset == Some(0)));
        };
        // A full batch stays full, so no chunk can follow the item that counts a body's loss.
        if state.size >= self.limit {
            return self.count_loss(state, exchange, from, chunk);
        }
        let offset = offset.filter(|_| chunk.len() >= repeat::SMALLEST_BYTES);
        let repeat = offset.and_then(|offset| Repeat::of(chunk, offset, state.base.clone()?));
        state.wants_base |= offset.is_some() && repeat.is_none();
        let payload =
            repeat.map_or_else(|| Payload::Chunk(from, chunk.to_vec()), |repeat| Payload::Repeat(from, repeat));
        self.add(state, exchange, payload);
    }

    pub fn expect_repeats_of(&self, body: &[u8]) {
        let base = Some(body.into());
        self.lock().base = base;
    }

    pub fn open_exchanges(&self) -> usize {
        self.lock().open
    }

    pub fn close(&self) {
        self.lock().closed = true;
        self.wake.notify_one();
    }

    /// Swaps `batch` for what has gathered. Returns an empty batch after `timeout`, if given.
    pub fn take(&self, batch: &mut Vec<QueueItem>, timeout: Option<Duration>) -> Taken {
        batch.clear();
        batch.shrink_to(KEPT_ITEMS);
        let state = self.wait_for(self.lock(), WAKE_BYTES, GATHER);
        let mut state = self.wait_for(state, 1, timeout.unwrap_or(Duration::MAX));
        std::mem::swap(batch, &mut state.batch);
        state.size = 0;
        state.losses.clear();
        Taken { at: self.now(), is_last: state.closed, wants_base: std::mem::take(&mut state.wants_base) }
    }

    fn wait_for<'a>(&self, mut state: MutexGuard<'a, State>, size: usize, longest: Duration) -> MutexGuard<'a, State> {
        state.wake_at = Some(size);
        let waited = self.wake.wait_timeout_while(state, longest, |state| state.size < size && !state.closed);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.wake_at = None;
        state
    }

    /// The clock is read under the lock, so that times never decrease.
    fn add(&self, mut state: MutexGuard<State>, exchange: u64, payload: Payload) {
        if state.closed {
            return;
        }
        state.size += size_of::<QueueItem>() + payload.weight();
        state.batch.push(QueueItem { at: self.now(), exchange, payload });
        let size = state.size;
        if state.wake_at.take_if(|wanted| size >= *wanted).is_some() {
            drop(state);
            self.wake.notify_one();
        }
    }

    fn count_loss(&self, mut state: MutexGuard<State>, exchange: u64, from: Side, chunk: &[u8]) {
        match state.loss_item(Some((exchange, from))) {
            Some(Payload::Lost(_, loss)) => loss.add(chunk),
            _ => self.add(state, exchange, Payload::Lost(from, Loss::of(chunk))),
        }
    }

    fn count_unrecorded(&self, mut state: MutexGuard<State>, frames: u64) {
        match state.loss_item(None) {
            Some(Payload::Unrecorded(total)) => *total += frames,
            _ => self.add(state, NO_EXCHANGE, Payload::Unrecorded(frames)),
        }
    }

    fn now(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    /// Returns `None` the first time, and then takes the next item to be the one.
    fn loss_item(&mut self, body: Option<(u64, Side)>) -> Option<&mut Payload> {
        let index = *self.losses.entry(body).or_insert(self.batch.len());
        self.batch.get_mut(index).map(|item| &mut item.payload)
    }
}

impl Payload {
    /// Roughly the bytes that it holds outside its item.
    fn weight(&self) -> usize {
        match self {
            Payload::Chunk(_, chunk) => chunk.len(),
            Payload::Repeat(_, repeat) => repeat.weight(),
            Payload::Event(event) => event.weight(),
            _ => 0,
        }
    }
}
