//! The progress tokens of a session: which request holds each, and what has become of that request.

use std::rc::Rc;
use std::time::Duration;

use super::{Call, Evidence, Id, Locate, Message, MessageKind, Session, Table, WireLocation, created_task};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::syntax::json::Value;

/// Past this many per session, the oldest is forgotten, and a token counts as unknown only on its own POST.
pub const MAX_TOKENS: usize = 1024;

/// The side that reports, the exchange if the session has several clients, and the token.
pub type TokenKey = (Side, Option<u64>, Id);

/// The id of a request, and where it supplied a token.
pub type Holder = (Id, Evidence);

#[derive(Debug)]
pub struct Token {
    pub holder: Holder,
    /// An earlier request that still held it.
    pub rival: Option<Holder>,
    /// An earlier request, though cancelled or now a task, may still report with it, so an update may be for either.
    pub is_contested: bool,
    /// The response after which no update may come.
    pub response: Option<WireLocation>,
}

#[derive(Debug, Default)]
pub struct ProgressTokens {
    pub supplied: Table<TokenKey, Token, MAX_TOKENS>,
    /// In a shared session, the id of the latest request of any client to supply each token.
    shared_holders: Table<Id, Id, MAX_TOKENS>,
    /// When the server last reported on each token. These stand apart, so that newer requests cannot push them out.
    pub reported_at: Table<Id, Duration, MAX_TOKENS>,
    /// Cancelled calls that have no response yet, by the side that reports and the token. A forgotten one is not
    /// judged.
    pub cancelled: Table<(Side, Id), Rc<Call>, 64>,
}

impl Message {
    /// The token that a request supplies.
    #[inline]
    pub fn progress_token(&self) -> Option<Value<'_>> {
        self.meta(meta::PROGRESS_TOKEN)
    }
}

impl Call {
    pub fn holds_token(&self, token: Value) -> bool {
        self.request.progress_token().is_some_and(|own| own.same_as(token))
    }
}

impl Session {
    /// The key of a token that `message` supplies or, if that is a notification, reports on.
    pub fn token_key(&self, message: &Message, token: Value) -> TokenKey {
        let WireLocation { from, exchange, .. } = message.location;
        let reporter = if message.kind == MessageKind::Request { from.peer() } else { from };
        (reporter, exchange.filter(|_| self.shared), Id::of(token))
    }

    /// An earlier request that is still running with the token that `request` supplies.
    pub fn rival_holder(&self, request: &Message, token: Value) -> Option<&Holder> {
        let holder @ (id, supplied) = &self.progress.supplied.get(&self.token_key(request, token))?.holder;
        let from = request.location.from;
        let is_running = self.calls.open_with_id(from, id).any(|call| {
            call.request.location.sequence == supplied.location.sequence
                && call.cancelled.get().is_none()
                && call.disconnected.get().is_none()
        });
        let is_other = request.id.as_ref() != Some(id);
        (is_running && is_other && !self.missed_since(from.peer(), &supplied.location)).then_some(holder)
    }

    /// The client's latest handshake-era request with `token`, on any exchange, if that is still open.
    pub fn latest_holder(&self, token: Value) -> Option<&Rc<Call>> {
        let id = match self.shared {
            true => self.progress.shared_holders.get(&Id::of(token))?,
            false => &self.progress.supplied.get(&(Side::Server, None, Id::of(token)))?.holder.0,
        };
        let call = self.calls.open_with_id(Side::Client, id).find(|call| call.holds_token(token));
        call.filter(|call| call.request.location.revisions.is_handshake())
    }

    /// `answered` is the call that `message` is certain to answer.
    pub(super) fn note_progress(&mut self, message: &Message, answered: Option<&Rc<Call>>) {
        let from = message.location.from;
        if message.kind == MessageKind::Notification {
            if let Some(token) = message.param("progressToken").filter(|_| from == Side::Server) {
                self.progress.reported_at.insert(Id::of(token), message.location.at);
            }
            if message.method() == "notifications/cancelled"
                && let Some(call) = self.calls.cancelled_by(message).filter(|_| !self.shared)
                && let Some(token) = call.request.progress_token()
            {
                self.progress.cancelled.insert((from.peer(), Id::of(token)), Rc::clone(call));
            }
        } else if let Some(call) = answered {
            let Some(token) = call.request.progress_token() else { return };
            let key = self.token_key(&call.request, token);
            if let Some(token) = self.progress.supplied.get_mut(&key).filter(|token| token.holder.0 == call.id) {
                // A task of 2025-11-25 keeps its token, and progress may cross a cancellation.
                let is_kept = created_task(message).is_some() && !message.location.revisions.is_stateless();
                let is_over = !is_kept && call.cancelled.get().is_none();
                token.response = is_over.then_some(message.location);
            }
            self.progress.cancelled.remove(&(from, key.2));
        } else if let (MessageKind::Request, Some(token), Some(id)) =
            (message.kind, message.progress_token(), &message.id)
        {
            if self.shared && from == Side::Client && message.location.revisions.is_handshake() {
                self.progress.shared_holders.insert(Id::of(token), id.clone());
            }
            let (holder, rival) =
                ((id.clone(), message.at(token).evidence()), self.rival_holder(message, token).cloned());
            let key = self.token_key(message, token);
            let earlier = self.progress.supplied.get(&key);
            let is_contested = earlier.is_some_and(|earlier| earlier.response.is_none() && earlier.holder.0 != *id);
            self.progress.supplied.insert(key, Token { holder, rival, is_contested, response: None });
        }
    }
}
