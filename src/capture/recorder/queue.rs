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
/// Under load the recorder wakes for this much, or after `GATHER`, rather than for each note.
const WAKE_BYTES: usize = 256 * 1024;
const GATHER: Duration = Duration::from_millis(5);
/// How many notes a batch keeps room for after a burst.
const KEPT_NOTES: usize = 4096;
/// Exchanges are numbered from 1.
pub const NO_EXCHANGE: u64 = 0;

pub struct Note {
    /// Microseconds since the recording began.
    pub at: u64,
    pub exchange: u64,
    pub what: What,
}

pub enum What {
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
    /// A large chunk was no repeat of the model.
    pub wants_model: bool,
}

pub struct Queue {
    state: Mutex<State>,
    wake: Condvar,
    started: Instant,
    limit: usize,
}

#[derive(Default)]
struct State {
    batch: Vec<Note>,
    size: usize,
    /// The note that counts the loss of each body, and of the exchanges without a number.
    losses: HashMap<Option<(u64, Side)>, usize>,
    /// While the recorder sleeps, the size at which to wake it.
    wake_at: Option<usize>,
    /// What large chunks are compared with. It changes once in a batch at most, so few are ever held.
    model: Option<Arc<[u8]>>,
    wants_model: bool,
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
        self.add(state, exchange, What::Event(request));
        Some(exchange)
    }

    /// For the few notes that an exchange has besides its bodies, which always fit.
    pub fn push(&self, exchange: Option<u64>, what: What) {
        let mut state = self.lock();
        let Some(exchange) = exchange else { return self.count_unrecorded(state, 0) };
        state.open -= usize::from(matches!(what, What::Event(Event::End(_))) && Pipe::numbered(exchange).is_none());
        self.add(state, exchange, what);
    }

    /// `offset` is that of the chunk in its body, if it is part of one.
    pub fn push_chunk(&self, exchange: Option<u64>, from: Side, chunk: &[u8], offset: Option<usize>) {
        let mut state = self.lock();
        let Some(exchange) = exchange else {
            return self.count_unrecorded(state, u64::from(from != Side::Client && offset == Some(0)));
        };
        // A full batch stays full, so no chunk can follow the note that counts a body's loss.
        if state.size >= self.limit {
            return self.count_loss(state, exchange, from, chunk);
        }
        let offset = offset.filter(|_| chunk.len() >= repeat::SMALLEST_BYTES);
        let repeat = offset.and_then(|offset| Repeat::of(chunk, offset, state.model.clone()?));
        state.wants_model |= offset.is_some() && repeat.is_none();
        let what = repeat.map_or_else(|| What::Chunk(from, chunk.to_vec()), |repeat| What::Repeat(from, repeat));
        self.add(state, exchange, what);
    }

    pub fn expect_repeats_of(&self, body: &[u8]) {
        let model = Some(body.into());
        self.lock().model = model;
    }

    pub fn open_exchanges(&self) -> usize {
        self.lock().open
    }

    pub fn close(&self) {
        self.lock().closed = true;
        self.wake.notify_one();
    }

    /// Swaps `batch` for what has gathered. Comes back empty-handed after `patience`, if given.
    pub fn take(&self, batch: &mut Vec<Note>, patience: Option<Duration>) -> Taken {
        batch.clear();
        batch.shrink_to(KEPT_NOTES);
        let state = self.wait_for(self.lock(), WAKE_BYTES, GATHER);
        let mut state = self.wait_for(state, 1, patience.unwrap_or(Duration::MAX));
        std::mem::swap(batch, &mut state.batch);
        state.size = 0;
        state.losses.clear();
        Taken { at: self.now(), is_last: state.closed, wants_model: std::mem::take(&mut state.wants_model) }
    }

    fn wait_for<'a>(&self, mut state: MutexGuard<'a, State>, size: usize, longest: Duration) -> MutexGuard<'a, State> {
        state.wake_at = Some(size);
        let waited = self.wake.wait_timeout_while(state, longest, |state| state.size < size && !state.closed);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.wake_at = None;
        state
    }

    /// The clock is read under the lock, so that times never decrease.
    fn add(&self, mut state: MutexGuard<State>, exchange: u64, what: What) {
        if state.closed {
            return;
        }
        state.size += size_of::<Note>() + what.weight();
        state.batch.push(Note { at: self.now(), exchange, what });
        let size = state.size;
        if state.wake_at.take_if(|wanted| size >= *wanted).is_some() {
            drop(state);
            self.wake.notify_one();
        }
    }

    fn count_loss(&self, mut state: MutexGuard<State>, exchange: u64, from: Side, chunk: &[u8]) {
        match state.note_of_loss(Some((exchange, from))) {
            Some(What::Lost(_, loss)) => loss.add(chunk),
            _ => self.add(state, exchange, What::Lost(from, Loss::of(chunk))),
        }
    }

    fn count_unrecorded(&self, mut state: MutexGuard<State>, frames: u64) {
        match state.note_of_loss(None) {
            Some(What::Unrecorded(total)) => *total += frames,
            _ => self.add(state, NO_EXCHANGE, What::Unrecorded(frames)),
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
    /// Returns `None` the first time, and then takes the next note to be the one.
    fn note_of_loss(&mut self, body: Option<(u64, Side)>) -> Option<&mut What> {
        let index = *self.losses.entry(body).or_insert(self.batch.len());
        self.batch.get_mut(index).map(|note| &mut note.what)
    }
}

impl What {
    /// Roughly the bytes that it holds outside its note.
    fn weight(&self) -> usize {
        match self {
            What::Chunk(_, chunk) => chunk.len(),
            What::Repeat(_, repeat) => repeat.weight(),
            What::Event(event) => event.weight(),
            _ => 0,
        }
    }
}
