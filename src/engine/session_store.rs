//! The sessions and endpoints being tracked.

use std::cell::RefCell;
use std::rc::Rc;

use url::{Position, Url};

use super::numbering::Numbering;
use crate::capture::record::GapReason;
use crate::protocol::Revisions;
use crate::rules::SessionChecks;
use crate::state::tasks::Tasks;
use crate::state::{Endpoint, Id, Session, Table, Transport, WireLocation};
use crate::syntax::json::Value;

/// Past either limit, the one that was idle longest is judged as if joined late.
const MAX_SESSIONS: usize = 2048;
const MAX_ENDPOINTS: usize = 256;

/// A session with the checks that are its own.
pub struct SessionEntry {
    pub session: Session,
    pub endpoint: Rc<RefCell<Endpoint>>,
    pub checks: SessionChecks,
    pub numbering: Numbering,
}

pub type SharedEntry = Rc<RefCell<SessionEntry>>;

/// What on the wire leads to a session.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Stdio,
    /// Where exchanges that are not MCP go.
    Outside,
    /// An `initialize` that is not answered yet, by exchange.
    Opening(u64),
    Issued {
        authority: Id,
        id: Id,
    },
    /// By the URL that an `endpoint` event announced.
    SseEndpoint(Id),
    Shared {
        endpoint: u64,
        stateless: bool,
        agent: u64,
        credential: u64,
    },
}

#[derive(Default)]
pub struct SessionStore {
    pub upstream: Option<Url>,
    pub from_start: bool,
    /// The only client is mcplint's prober.
    pub is_probed: bool,
    entries: Table<Key, SharedEntry, MAX_SESSIONS>,
    endpoints: Table<Id, Rc<RefCell<Endpoint>>, MAX_ENDPOINTS>,
    /// The endpoints whose streams have announced a URL to POST to.
    announcers: Table<Id, (), MAX_ENDPOINTS>,
    /// The origins of those endpoints.
    announcing_sites: Table<Id, (), MAX_ENDPOINTS>,
    tasks: Rc<RefCell<Tasks>>,
    gap: Option<WireLocation>,
    pub made: u64,
}

impl SessionStore {
    pub fn entries(&self) -> impl Iterator<Item = &SharedEntry> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    pub fn forgot(&self) -> bool {
        self.entries.forgot()
    }

    pub fn find(&self, key: &Key) -> Option<&SharedEntry> {
        self.entries.get(key)
    }

    /// The session under `key`, begun now if there is none. It becomes the last to be forgotten.
    pub fn open(&mut self, key: Key, transport: Transport, url: Option<&Url>) -> SharedEntry {
        if let Some(entry) = self.entries.renew(&key) {
            return Rc::clone(entry);
        }
        let entry = self.begin(&key, transport, url);
        self.entries.insert(key, Rc::clone(&entry));
        entry
    }

    /// Returns the session that `to` led to before.
    pub fn rename(&mut self, from: &Key, to: Key) -> Option<SharedEntry> {
        let entry = self.entries.remove(from)?;
        self.entries.insert(to, entry)
    }

    pub fn close(&mut self, key: &Key) {
        self.entries.remove(key);
    }

    pub fn known_endpoint(&self, url: Option<&Url>) -> Option<&Rc<RefCell<Endpoint>>> {
        self.endpoints.get(&Id::from(endpoint_name(url)))
    }

    pub fn is_upstream(&self, url: Option<&Url>) -> bool {
        self.upstream.is_some() && endpoint_name(self.upstream.as_ref()) == endpoint_name(url)
    }

    pub fn note_announcer(&mut self, url: &Url) {
        self.announcers.insert(Id::from(endpoint_name(Some(url))), ());
        self.announcing_sites.insert(Id::from(&url[..Position::BeforePath]), ());
    }

    /// Whether a stream at the origin of `url` has announced a URL to POST to.
    pub fn serves_sse(&self, url: &Url) -> bool {
        self.announcing_sites.contains(&Id::from(&url[..Position::BeforePath]))
    }

    /// Whether a POST to `url` is Streamable HTTP, whatever its headers.
    pub fn is_streamable(&self, url: Option<&Url>) -> bool {
        let has_served = self.known_endpoint(url).is_some_and(|endpoint| {
            let endpoint = endpoint.borrow();
            endpoint.handshakes > 0 || endpoint.discovery.is_some()
        });
        has_served || url.is_none() || self.is_upstream(url) && !self.announcers.contains(&Id::from(endpoint_name(url)))
    }

    pub fn endpoint(&mut self, url: Option<&Url>) -> Rc<RefCell<Endpoint>> {
        self.made += 1;
        if let Some(known) = self.known_endpoint(url) {
            return Rc::clone(known);
        }
        let tasks = Rc::clone(&self.tasks);
        let endpoint =
            || Endpoint { number: self.made, url: url.cloned(), gap: self.gap, tasks, ..Endpoint::default() };
        Rc::clone(self.endpoints.get_or_insert_with(Id::from(endpoint_name(url)), || Rc::new(RefCell::new(endpoint()))))
    }

    pub fn note_gap(&mut self, gap: WireLocation, reason: GapReason) {
        self.gap = Some(gap);
        self.from_start = false;
        for mut entry in self.entries().map(|entry| entry.borrow_mut()) {
            match reason {
                // Trimming drops no change of a listing, so the listings still hold.
                GapReason::Trimmed => (entry.session.gap, entry.endpoint.borrow_mut().gap) = (Some(gap), Some(gap)),
                _ => entry.note_gap(gap),
            }
        }
    }

    fn begin(&mut self, key: &Key, transport: Transport, url: Option<&Url>) -> SharedEntry {
        let endpoint = if *key == Key::Outside { Rc::default() } else { self.endpoint(url) };
        self.made += 1;
        let mut session = Session::new(self.made, transport);
        match key {
            Key::Stdio => session.seen_from_start = self.from_start,
            Key::Issued { id, .. } => session.id = Some(id.clone()),
            Key::Shared { .. } | Key::Outside => session.shared = true,
            Key::Opening(_) | Key::SseEndpoint(_) => {}
        }
        let (checks, numbering) = Default::default();
        Rc::new(RefCell::new(SessionEntry { session, endpoint, checks, numbering }))
    }
}

impl SessionEntry {
    /// Stops holding a shared session to its handshake once a request may be that of a client whose own was missed.
    pub fn note_sender(&mut self, message: Value) {
        let handshake = &mut self.session.handshake;
        if handshake.result.is_some()
            && handshake.contested.is_none()
            && let Some(id) = message.get("method").and(message.get("id"))
            && !self.numbering.continues(id)
        {
            handshake.contested = Some(Revisions::HANDSHAKE);
        }
    }

    pub fn note_gap(&mut self, gap: WireLocation) {
        self.session.note_gap(gap);
        self.endpoint.borrow_mut().gap = Some(gap);
    }
}

/// Servers redirect between a path with and without its last slash, so the two are one endpoint.
fn endpoint_name(url: Option<&Url>) -> &str {
    url.map_or("", |url| url[..Position::AfterPath].trim_end_matches('/'))
}
