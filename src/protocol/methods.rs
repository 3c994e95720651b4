//! Every standard method: who may send it, and in which revisions.

use super::Revision::{V2025_06_18, V2025_11_25};
use super::{Revisions, Side};

#[derive(Debug)]
pub struct Method {
    pub name: &'static str,
    by_client: Revisions,
    /// In the stateless era a server asks inside `inputRequests`, which this does not cover.
    by_server: Revisions,
}

impl Method {
    #[inline(never)]
    pub fn named(name: &str) -> Option<&'static Method> {
        METHODS.iter().find(|method| method.name == name)
    }

    pub fn is_notification(&self) -> bool {
        self.name.starts_with("notifications/")
    }

    /// Returns false for a name that other JSON-RPC protocols use too, such as LSP and A2A.
    pub fn is_distinctive(&self) -> bool {
        self.name.contains('/') && !self.name.starts_with("tasks/")
    }

    /// The revisions in which `side` may send it.
    pub fn sent_by(&self, side: Side) -> Revisions {
        match side {
            Side::Client => self.by_client,
            Side::Server => self.by_server,
            Side::AuthServer => NONE,
        }
    }

    pub fn revisions(&self) -> Revisions {
        self.by_client.or(self.by_server)
    }
}

const NONE: Revisions = Revisions::NONE;
const ALL: Revisions = Revisions::ALL;
const HANDSHAKE: Revisions = Revisions::HANDSHAKE;
const STATELESS: Revisions = Revisions::STATELESS;
const NOVEMBER_2025: Revisions = Revisions::only(V2025_11_25);

const fn method(name: &'static str, by_client: Revisions, by_server: Revisions) -> Method {
    Method { name, by_client, by_server }
}

/// The stateless era's task methods are those of the tasks extension.
pub static METHODS: &[Method] = &[
    method("tools/call", ALL, NONE),
    method("tools/list", ALL, NONE),
    method("initialize", HANDSHAKE, NONE),
    method("server/discover", STATELESS, NONE),
    method("ping", HANDSHAKE, HANDSHAKE),
    method("resources/list", ALL, NONE),
    method("resources/templates/list", ALL, NONE),
    method("resources/read", ALL, NONE),
    method("resources/subscribe", HANDSHAKE, NONE),
    method("resources/unsubscribe", HANDSHAKE, NONE),
    method("prompts/list", ALL, NONE),
    method("prompts/get", ALL, NONE),
    method("completion/complete", ALL, NONE),
    method("logging/setLevel", HANDSHAKE, NONE),
    method("subscriptions/listen", STATELESS, NONE),
    method("sampling/createMessage", NONE, HANDSHAKE),
    method("roots/list", NONE, HANDSHAKE),
    method("elicitation/create", NONE, Revisions::between(V2025_06_18, V2025_11_25)),
    method("tasks/get", Revisions::since(V2025_11_25), NOVEMBER_2025),
    method("tasks/cancel", Revisions::since(V2025_11_25), NOVEMBER_2025),
    method("tasks/result", NOVEMBER_2025, NOVEMBER_2025),
    method("tasks/list", NOVEMBER_2025, NOVEMBER_2025),
    method("tasks/update", STATELESS, NONE),
    method("notifications/initialized", HANDSHAKE, NONE),
    method("notifications/cancelled", ALL, ALL),
    method("notifications/progress", HANDSHAKE, ALL),
    method("notifications/message", NONE, ALL),
    method("notifications/tools/list_changed", NONE, ALL),
    method("notifications/prompts/list_changed", NONE, ALL),
    method("notifications/resources/list_changed", NONE, ALL),
    method("notifications/resources/updated", NONE, ALL),
    method("notifications/roots/list_changed", HANDSHAKE, NONE),
    method("notifications/elicitation/complete", NONE, NOVEMBER_2025),
    method("notifications/subscriptions/acknowledged", NONE, STATELESS),
    method("notifications/tasks/status", NOVEMBER_2025, NOVEMBER_2025),
    method("notifications/tasks", NONE, STATELESS),
];
