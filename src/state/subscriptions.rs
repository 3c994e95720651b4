//! What a client has subscribed to, by `subscriptions/listen` or by `resources/subscribe`.

use std::rc::Rc;

use super::{Call, Exchange, Id, Message, MessageKind, Session, Table, WireLocation};
use crate::protocol::Side;
use crate::protocol::names::meta::SUBSCRIPTION_ID;

pub const LISTEN: &str = "subscriptions/listen";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// This much of a URI is enough to tell resources apart.
const COMPARED_BYTES: usize = 256;

#[derive(Debug, Default)]
pub struct Subscriptions {
    pub has_listened: bool,
    /// By the record of their request, those that have had no message yet. A forgotten one is not checked for its
    /// acknowledgement.
    pub silent: Table<u64, (), 1024>,
    /// By the prefix that its updates' URIs have, each resource subscription and where it ended.
    pub resources: Table<String, Option<WireLocation>, 256>,
}

/// A sub-resource may lie under the URI with or without its last slash, or fit it as a template.
pub fn prefix(uri: &str) -> &str {
    let literal = uri.split('{').next().unwrap_or_default().trim_end_matches('/');
    &literal[..literal.floor_char_boundary(COMPARED_BYTES)]
}

impl Session {
    /// The subscription that a stateless server's notification is on. On stdio only its tag can tell.
    pub fn subscription_of<'a>(&'a self, notification: &Message, on: Option<&'a Exchange>) -> Option<&'a Rc<Call>> {
        let is_listen = |call: &&Rc<Call>| call.request.method() == LISTEN;
        if let Some(exchange) = on {
            return exchange.calls.iter().find(is_listen);
        }
        let tag = Id::of(notification.meta(SUBSCRIPTION_ID)?);
        let named = |id: &Id| self.calls.open_with_id(Side::Client, id).rfind(is_listen);
        named(&tag).or_else(|| named(&tag.retyped()?))
    }

    /// Whether an id that names no known request of the client is certain to be wrong.
    pub fn knows_all_requests(&self) -> bool {
        self.heard_all_from(Side::Client) && !self.calls.forgot()
    }

    pub(super) fn note_subscriptions(&mut self, message: &Message, exchange: Option<&Exchange>) {
        let (WireLocation { from, revisions, sequence, .. }, own) = (message.location, &mut self.subscriptions);
        match (message.kind, message.method(), &message.request) {
            (MessageKind::Request, LISTEN, _) => {
                own.silent.insert(sequence, ());
                own.has_listened = true;
            }
            (_, LISTEN, Some(request)) => _ = own.silent.remove(&request.location.sequence),
            (MessageKind::Request, "resources/subscribe", _) => {
                own.resources.insert(prefix(message.target().unwrap_or_default()).to_owned(), None);
            }
            (MessageKind::Result, "resources/unsubscribe", Some(_)) => {
                if let Some(ended) = message.target().and_then(|uri| own.resources.get_mut(prefix(uri))) {
                    *ended = Some(message.location);
                }
            }
            (MessageKind::Notification, method, _) if from == Side::Server && revisions.is_stateless() => {
                match self.subscription_of(message, exchange).cloned() {
                    Some(listen) if method == "notifications/cancelled" => listen.is_torn_down.set(true),
                    Some(listen) => _ = self.subscriptions.silent.remove(&listen.request.location.sequence),
                    None if method != ACKNOWLEDGED || exchange.is_some() => {}
                    None if message.meta(SUBSCRIPTION_ID).is_some() && !self.knows_all_requests() => {}
                    // An acknowledgement with no tag, or a wrong one, may be that of any new subscription.
                    None => self.subscriptions.silent = Table::default(),
                }
            }
            _ => {}
        }
    }
}
