//! What the wire proves about who made a request.

use url::Url;

use super::Context;
use crate::protocol::names::header;

/// Two tokens can belong to one user, so only having credentials and having none are told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Authorized,
    Anonymous,
    /// On stdio, or with headers that were not recorded or may identify it in another way.
    Unknown,
}

impl Caller {
    /// The sender of the HTTP request of the exchange at hand.
    pub fn of(cx: &Context) -> Caller {
        let Some(exchange) = cx.exchange else { return Caller::Unknown };
        let head = exchange.request_head();
        let may_identify = |name: &str| {
            let name = name.to_ascii_lowercase();
            ["key", "token", "secret"].iter().any(|word| name.contains(word))
        };
        let has_own_credential = || {
            head.headers.iter().any(|header| may_identify(&header.name))
                || exchange.url.iter().flat_map(Url::query_pairs).any(|(name, _)| may_identify(&name))
        };
        if exchange.credential().is_some() {
            Caller::Authorized
        } else if [header::AUTHORIZATION, "Cookie", "X-API-Key"].iter().all(|name| head.lacks(name))
            && !has_own_credential()
        {
            Caller::Anonymous
        } else {
            Caller::Unknown
        }
    }

    pub fn is_stranger_to(self, owner: Caller) -> bool {
        (self, owner) == (Caller::Anonymous, Caller::Authorized)
    }
}
