//! Decides which request meets which fault.

use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method};

use super::plan::{Fault, Injection};
use crate::protocol::names::{header, media};
use crate::state::{Id, Table};
use crate::syntax::json::Document;

/// Past this many refused sessions and tokens, the oldest is served again.
const MAX_EXPIRED: usize = 4096;

/// What is known of a request before it is sent on.
pub struct RequestInfo<'a> {
    /// The JSON-RPC method, that of a batch's first message, or `GET` or `DELETE`. `None` if it is not MCP.
    method: Option<&'a str>,
    tool: Option<&'a str>,
    awaits_answer: bool,
    session: Option<u64>,
    credential: Option<u64>,
}

impl<'a> RequestInfo<'a> {
    pub fn of(verb: &Method, headers: &HeaderMap, body: Option<&'a Document>) -> RequestInfo<'a> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let session = headers.get(header::SESSION_ID).map(|id| Id::digest(&text(id)));
        let message = body.map(|body| body.root().items().next().unwrap_or(body.root()));
        let wants_events = headers.get_all(ACCEPT).iter().any(|accept| text(accept).contains(media::EVENT_STREAM));
        let method = match *verb {
            Method::GET => wants_events.then_some("GET"),
            Method::DELETE => session.is_some().then_some("DELETE"),
            _ => message.and_then(|message| message.get_str("method")),
        };
        RequestInfo {
            method,
            tool: message.filter(|_| method == Some("tools/call")).and_then(|call| call.get("params")?.get_str("name")),
            awaits_answer: verb == Method::GET || message.is_some_and(|message| message.get("id").is_some()),
            session,
            credential: headers.get(AUTHORIZATION).map(|credential| Id::digest(&text(credential))),
        }
    }

    /// A listening stream has no response to be dropped before.
    pub fn events_before_drop(&self) -> u64 {
        match self.method {
            Some("GET") => 0,
            Some("subscriptions/listen") => 1,
            _ => u64::MAX,
        }
    }

    fn could_meet(&self, injection: &Injection) -> bool {
        let is_open_to_fault = match injection.fault {
            Fault::Drop { .. } => self.awaits_answer,
            Fault::Expire => self.session.is_some(),
            _ => true,
        };
        is_open_to_fault
            && self.method.is_some_and(|method| injection.on.matches(method))
            && injection.tool.as_ref().is_none_or(|wanted| self.tool.is_some_and(|tool| wanted.matches(tool)))
    }
}

pub struct Schedule {
    /// Each with how many requests it could have struck.
    injections: Vec<(Injection, u64)>,
    /// The sessions and credentials that stay refused, as they would on a server, and by which injection.
    expired: Table<u64, Injection, MAX_EXPIRED>,
}

impl Schedule {
    pub fn new(injections: Vec<Injection>) -> Schedule {
        Schedule { injections: injections.into_iter().map(|one| (one, 0)).collect(), expired: Table::default() }
    }

    /// Of several that are due, the first.
    pub fn due(&mut self, info: &RequestInfo) -> Option<Injection> {
        if let Some(injection) = info.credential.iter().chain(&info.session).find_map(|key| self.expired.get(key)) {
            return Some(injection.clone());
        }
        let mut due = None;
        for (injection, seen) in self.injections.iter_mut().filter(|(injection, _)| info.could_meet(injection)) {
            *seen += 1;
            due = due.or_else(|| injection.nth.contains(seen).then(|| injection.clone()));
        }
        let due = due?;
        let expiring = match due.fault {
            Fault::Expire => info.session,
            Fault::Unauthorized => info.credential,
            _ => None,
        };
        if let Some(key) = expiring {
            self.expired.insert(key, due.clone());
        }
        Some(due)
    }
}
