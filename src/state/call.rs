//! The requests of a session, open and finished, and how a response pairs with them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;

use foldhash::fast::RandomState;

use super::{Id, Message, RequestRef, Table, WireLocation};
use crate::protocol::Side;

/// Unanswered requests per session. Past either limit the oldest is forgotten.
const MAX_OPEN_CALLS: usize = 16_384;
const MAX_OPEN_BYTES: usize = 64 * 1024 * 1024;
/// Finished requests per session. Reuse of an older id is missed, and no cancellation then counts as naming an unknown
/// request.
const REMEMBERED_CALLS: usize = 256;
/// Searching this many open calls is quicker than keeping an index of them.
const SEARCHED_CALLS: usize = 8;

/// A request that has not been answered yet.
#[derive(Debug)]
pub struct Call {
    /// Unique within its session, and rising.
    pub number: u64,
    pub id: Id,
    pub request: Rc<Message>,
    /// The `notifications/cancelled` that named it.
    pub cancelled: Cell<Option<WireLocation>>,
    /// The end of the POST that carried it, when the answer may still come on another stream.
    pub disconnected: Cell<Option<WireLocation>>,
    /// The server's outcome already says what became of it.
    pub is_counted: Cell<bool>,
    /// It is a subscription that the server has cancelled on its own stream.
    pub is_torn_down: Cell<bool>,
    /// It was in flight beside another of the same id, so only its own POST can pair a response.
    shares_id: Cell<bool>,
}

impl Call {
    /// Its `number` is 0 if no session holds it, as when its request was inferred from the response.
    pub fn new(number: u64, id: Id, request: Rc<Message>) -> Call {
        let (cancelled, disconnected, is_counted, is_torn_down, shares_id) = Default::default();
        Call { number, id, request, cancelled, disconnected, is_counted, is_torn_down, shares_id }
    }

    pub fn sender(&self) -> Side {
        self.request.location.from
    }
}

/// What is remembered of a call that is over.
#[derive(Clone, Debug)]
pub struct Finished {
    pub request: RequestRef,
    /// `None` if it was refused by HTTP status, or its stream ended first.
    pub response: Option<WireLocation>,
}

/// How a response relates to the requests seen.
pub enum Pairing {
    Answers(Rc<Call>),
    /// It can only be the answer to this call, but its id differs or is missing.
    WrongId(Rc<Call>),
    /// Its id was in flight more than once. This is the oldest such call, which may not be the one.
    Ambiguous(Rc<Call>),
    /// Its id is that of a call that is over.
    Repeats(Rc<Finished>),
    /// No known request has its id, which proves something only in a session seen whole.
    Orphan,
}

impl Pairing {
    /// The call that the response ends.
    pub fn call(&self) -> Option<&Rc<Call>> {
        match self {
            Pairing::Answers(call) | Pairing::WrongId(call) | Pairing::Ambiguous(call) => Some(call),
            Pairing::Repeats(_) | Pairing::Orphan => None,
        }
    }
}

/// Oldest first.
type Waiting = VecDeque<Rc<Call>>;

/// The requests of one session, in both directions.
#[derive(Debug, Default)]
pub struct Calls {
    open: Waiting,
    /// It holds every open call, or none.
    by_id: HashMap<(Side, Id), Waiting, RandomState>,
    open_bytes: usize,
    finished: Table<(Side, Id), Rc<Finished>, REMEMBERED_CALLS>,
    started: u64,
    dropped_open_call: bool,
}

impl Calls {
    /// Oldest first. Cancelled calls stay, since a response may cross the cancellation.
    pub fn open(&self) -> impl DoubleEndedIterator<Item = &Rc<Call>> {
        self.open.iter()
    }

    pub fn any_started(&self) -> bool {
        self.started > 0
    }

    pub fn is_open(&self, call: &Call) -> bool {
        place_in(&self.open, call).is_some()
    }

    pub fn open_with_id(&self, sender: Side, id: &Id) -> impl DoubleEndedIterator<Item = &Rc<Call>> + use<'_> {
        let key = (sender, id.clone());
        let calls = if self.by_id.is_empty() { Some(&self.open) } else { self.by_id.get(&key) };
        calls.map(VecDeque::iter).unwrap_or_default().filter(move |call| call.id == key.1 && call.sender() == sender)
    }

    /// The open request of its own sender that a `notifications/cancelled` names.
    pub fn cancelled_by(&self, notice: &Message) -> Option<&Rc<Call>> {
        self.open_with_id(notice.location.from, &Id::of(notice.param("requestId")?)).next_back()
    }

    pub fn finished(&self, sender: Side, id: &Id) -> Option<&Rc<Finished>> {
        self.finished.get(&(sender, id.clone()))
    }

    /// Whether an unanswered request was forgotten, so that its response would look like an orphan.
    pub fn dropped_open_call(&self) -> bool {
        self.dropped_open_call
    }

    /// Whether any request was forgotten, so that an id missing here may still have been used.
    pub fn forgot(&self) -> bool {
        self.dropped_open_call || self.finished.forgot()
    }

    pub fn start(&mut self, id: Id, request: Rc<Message>) -> Rc<Call> {
        let twin = self.open_with_id(request.location.from, &id).next_back();
        let shares_id = Cell::new(twin.inspect(|twin| twin.shares_id.set(true)).is_some());
        self.started += 1;
        self.open_bytes += request.weight();
        let call = Rc::new(Call { shares_id, ..Call::new(self.started, id, request) });
        self.open.push_back(Rc::clone(&call));
        if self.open.len() > SEARCHED_CALLS || !self.by_id.is_empty() {
            self.index_newest();
        }
        while self.open.len() > MAX_OPEN_CALLS || self.open_bytes > MAX_OPEN_BYTES {
            let Some(oldest) = self.open().next().cloned() else { break };
            self.remove(&oldest);
            self.dropped_open_call = true;
        }
        call
    }

    #[inline(never)]
    fn index_newest(&mut self) {
        let indexed = if self.by_id.is_empty() { 0 } else { self.open.len() - 1 };
        for call in self.open.range(indexed..) {
            self.by_id.entry((call.sender(), call.id.clone())).or_default().push_back(Rc::clone(call));
        }
    }

    /// For calls that may have gone to a process that has since ended.
    pub fn forget_open(&mut self) {
        self.dropped_open_call |= !self.open.is_empty();
        (self.open, self.by_id, self.open_bytes) = Default::default();
    }

    pub fn finish(&mut self, call: &Call, response: Option<WireLocation>) {
        self.remove(call);
        let finished = Rc::new(Finished { request: RequestRef::of(&call.request), response });
        self.finished.insert((call.sender(), call.id.clone()), finished);
    }

    /// Pairs a response that could answer any request of the session.
    pub fn pair(&self, response: &Message) -> Pairing {
        let asker = response.location.from.peer();
        let Some(id) = &response.id else { return Pairing::Orphan };
        if let Some(call) = self.open_with_id(asker, id).next().cloned() {
            return if call.shares_id.get() { Pairing::Ambiguous(call) } else { Pairing::Answers(call) };
        }
        if let Some(finished) = self.finished(asker, id) {
            return Pairing::Repeats(Rc::clone(finished));
        }
        let retyped = id.retyped().and_then(|id| self.open_with_id(asker, &id).next().cloned());
        retyped.map_or(Pairing::Orphan, Pairing::WrongId)
    }

    /// Pairs a response that came back on the POST that made `posted`; `None` if it fits none.
    pub fn pair_among(&self, posted: &[Rc<Call>], response: &Message) -> Option<Pairing> {
        let mut same_id = posted.iter().filter(|call| Some(&call.id) == response.id.as_ref());
        if let Some(call) = same_id.clone().find(|call| self.is_open(call)).cloned() {
            return Some(if same_id.count() > 1 { Pairing::Ambiguous(call) } else { Pairing::Answers(call) });
        }
        let call = same_id.next()?;
        Some(self.finished(call.sender(), &call.id).cloned().map_or(Pairing::Orphan, Pairing::Repeats))
    }

    fn remove(&mut self, call: &Call) {
        let take_from = |waiting: &mut Waiting| match waiting.front() {
            Some(oldest) if std::ptr::eq(&**oldest, call) => waiting.pop_front(),
            _ => waiting.remove(place_in(waiting, call)?),
        };
        if take_from(&mut self.open).is_none() {
            return;
        }
        if !self.by_id.is_empty()
            && let Entry::Occupied(mut twins) = self.by_id.entry((call.sender(), call.id.clone()))
        {
            take_from(twins.get_mut());
            if twins.get().is_empty() {
                twins.remove();
            }
        }
        self.open_bytes -= call.request.weight();
    }
}

/// `call` may be of another session, which has its own numbers.
fn place_in(waiting: &Waiting, call: &Call) -> Option<usize> {
    let at = waiting.binary_search_by_key(&call.number, |other| other.number).ok()?;
    std::ptr::eq(&*waiting[at], call).then_some(at)
}
