//! The decoded traffic and the tracked state that rules read and the engine writes.

mod call;
mod catalog;
mod evidence;
mod exchange;
mod frame;
mod id;
mod message;
mod session;
mod table;

use std::time::Duration;

pub use call::{Call, Calls, Finished, Pairing};
pub use catalog::{Catalog, ListKind, Listing};
pub use evidence::{Evidence, Excerpt, Locate, Origin};
pub use exchange::{Body, BodyState, Exchange, Field, Head, Purpose};
pub use frame::{RawFrame, Unreadable};
pub use id::Id;
pub use message::{Faults, Kept, Message, MessageKind};
pub use session::{Endpoint, Handshake, Session, Transport};
pub use table::Table;

use crate::capture::record::Secret;
use crate::protocol::{Revisions, Side, names::meta};
use crate::syntax::json::Value;

/// By pseudonym.
pub type Secrets = Table<String, Secret, 4096>;

/// The conversation as it stood before the message at hand.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Since the capture started; `None` if its source has no clock.
    pub now: Option<Duration>,
    pub session: &'a Session,
    pub endpoint: &'a Endpoint,
    /// The HTTP exchange that carried the message.
    pub exchange: Option<&'a Exchange>,
    pub secrets: &'a Secrets,
}

impl<'a> Context<'a> {
    /// What `side` declared for `message` or, if that is a response, for its request.
    /// `None` means unknown, not nothing.
    pub fn capabilities(&self, side: Side, message: &'a Message) -> Option<Value<'a>> {
        let request = message.request.as_deref().unwrap_or(message);
        let declared = match (side, message.origin.revisions) {
            (_, revisions) if revisions.within(Revisions::HANDSHAKE) => self.session.handshake.capabilities(side),
            (_, revisions) if !revisions.is_stateless() => None,
            (Side::Client, _) => request.meta(meta::CLIENT_CAPABILITIES),
            _ => self.session.discovery.as_ref()?.result()?.get("capabilities"),
        };
        declared.filter(|capabilities| capabilities.is_object())
    }

    /// The HTTP status of the exchange, once its response has begun.
    pub fn status(&self) -> Option<u16> {
        self.exchange?.status()
    }
}
