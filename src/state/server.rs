//! How far things have got with one server, across all of its sessions.

use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;

use super::{Diagnosis, ListKind, LoginProgress, Message, WireLocation};
use crate::protocol::Revision;
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Server {
    /// Its URL or its command; `None` if the source has neither.
    pub address: Option<String>,
    pub is_reached: bool,
    /// It has served a request that carried credentials.
    pub is_logged_in: bool,
    /// A client has sent it `initialize` or `server/discover`.
    pub is_opening_asked: bool,
    pub opened: Option<Opened>,
    /// Its latest result of `initialize` or `server/discover`.
    pub opening: Option<Rc<Message>>,
    /// A client has gone on from the opening, and the server has accepted that.
    pub is_established: bool,
    /// The failed attempt to open it that says the most.
    pub attempt: Option<Attempt>,
    /// Why it refused a new client after it had served another, unless a later one got in.
    pub refused_opening: Option<Box<Diagnosis>>,
    /// The latest request whose answer may still have come when the recording stopped.
    pub awaited: Option<WireLocation>,
    /// Where the client left, or had been silent for long, after the opening.
    pub abandoned: Option<WireLocation>,
    pub lists: [List; ListKind::ALL.len()],
    pub is_list_asked: bool,
    pub calls: CallCounts,
    pub is_tool_called: bool,
    /// The latest call that it refused through no fault of the client's.
    pub refused_call: Option<Refusal>,
    /// What has stopped the client's requests since the latest one that succeeded.
    pub interruption: Option<Interruption>,
    /// The login that has been under way since the latest request that succeeded.
    pub login: Option<Box<LoginProgress>>,
    /// What CORS has kept from a web page since the latest request that succeeded.
    pub cors: Option<Box<Diagnosis>>,
    /// The first redirect of its endpoint.
    pub redirect: Option<Box<Diagnosis>>,
    /// Some of its answers may be missing from the capture.
    pub has_gap: bool,
    /// The latest result, at which the rules that held are counted as exercised.
    pub last_result: Option<WireLocation>,
    pub ending: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Opened {
    pub revision: Option<Revision>,
    /// `None` if the source has no clock, or the opening was not seen.
    pub took: Option<Duration>,
}

/// A request that got no result.
#[derive(Clone)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub diagnosis: Diagnosis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    Unreachable,
    /// Nothing serves MCP at this URL, or not by this transport.
    WrongUrl,
    Redirected,
    /// The two sides have no revision in common.
    Revision,
    Unauthorized,
    SessionLost,
    /// Another 4xx status, such as a test of the server's guards provokes.
    Rejected,
    /// The request itself deserved it.
    Deserved,
    /// An error, a 5xx status or a reply that is no MCP.
    Failed,
    Unanswered,
}

impl RefusalKind {
    pub fn explained(self, diagnosis: Diagnosis) -> Refusal {
        Refusal { kind: self, diagnosis }
    }
}

pub struct Attempt {
    pub rank: AttemptRank,
    pub refusal: Refusal,
}

/// Clients try several ways to open a server. The failure of a later one here says more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AttemptRank {
    Get,
    /// `server/discover`, which most clients send only to learn the server's revision.
    Discovery,
    Request,
    /// A redirect that costs the request its body, its credentials or TLS.
    LossyRedirect,
}

#[derive(Default)]
pub struct List {
    /// The entries of the latest listing; `None` until one succeeds.
    pub entries: Option<u64>,
    /// A rule has found fault with that listing.
    pub is_faulty: bool,
    /// The digest of the latest page's `nextCursor`.
    pub next_page: Option<u64>,
    /// Some listing has reached its last page.
    pub is_whole: bool,
    /// No listing has reached its last page, and the request for the next page failed.
    pub is_cut_short: bool,
    pub refusal: Option<Refusal>,
}

pub enum Interruption {
    /// A gateway answers in the server's place.
    Gateway {
        diagnosis: Box<Diagnosis>,
        is_certain: bool,
    },
    Unreachable(Box<Diagnosis>),
    SessionLost(Box<Diagnosis>),
    /// [`Server::login`] has the cause.
    TokenRefused,
}

/// Of `tools/call`, `resources/read` and `prompts/get`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallCounts {
    pub succeeded: u64,
    /// Results in which a tool reports an error of its own.
    pub tool_errors: u64,
    /// Results that an SDK would throw away.
    pub invalid: u64,
    /// The server asked for input, and the client has not come back with it.
    pub needs_input: u64,
    pub failed: u64,
    pub timed_out: u64,
    /// Cancelled by the user, or too soon to have timed out.
    pub cancelled: u64,
    pub unanswered: u64,
    /// The capture lacks whatever answer they got.
    pub unseen: u64,
}

/// Picks one of the counts.
pub type Counter = fn(&mut CallCounts) -> &mut u64;

impl CallCounts {
    pub fn results(&self) -> u64 {
        self.succeeded + self.tool_errors + self.invalid + self.needs_input
    }

    #[inline]
    pub fn of_result(result: Option<Value>) -> Counter {
        match result.and_then(|result| result.get("isError")?.as_bool()) {
            Some(true) => |calls| &mut calls.tool_errors,
            _ => |calls| &mut calls.succeeded,
        }
    }

    /// Counts one call anew.
    pub fn shift(&mut self, from: Counter, to: Counter) {
        *from(self) = from(self).saturating_sub(1);
        *to(self) += 1;
    }

    pub fn add(&mut self, other: CallCounts) {
        self.succeeded += other.succeeded;
        self.tool_errors += other.tool_errors;
        self.invalid += other.invalid;
        self.needs_input += other.needs_input;
        self.failed += other.failed;
        self.timed_out += other.timed_out;
        self.cancelled += other.cancelled;
        self.unanswered += other.unanswered;
        self.unseen += other.unseen;
    }
}

impl Server {
    pub fn list(&self, kind: ListKind) -> &List {
        &self.lists[kind as usize]
    }

    pub fn has_listed(&self) -> bool {
        self.lists.iter().any(|list| list.entries.is_some())
    }

    /// Returns true if its latest result came over HTTP.
    pub fn is_http(&self) -> bool {
        self.last_result.is_some_and(|result| result.exchange.is_some())
    }

    /// Returns true if its opening declares the capability of that name.
    pub fn declares(&self, capability: &str) -> bool {
        let declared = self.opening.as_ref().and_then(|opening| opening.result()?.path(&["capabilities", capability]));
        declared.is_some_and(|declared| !declared.is_null() && declared.as_bool() != Some(false))
    }

    /// Returns true if the recording stopped while a later request than the refused one was under way.
    pub fn is_retrying(&self, refusal: &Refusal) -> bool {
        let can_pass = !matches!(refusal.kind, RefusalKind::Failed | RefusalKind::Unanswered) || !self.is_established;
        can_pass && self.awaited.is_some_and(|awaited| awaited.sequence > refusal.diagnosis.evidence.location.sequence)
    }

    pub fn note_attempt(&mut self, rank: AttemptRank, refusal: Refusal) {
        if self.attempt.as_ref().is_none_or(|earlier| rank >= earlier.rank) {
            self.attempt = Some(Attempt { rank, refusal });
        }
    }
}
