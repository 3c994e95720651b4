//! What one capture shows of its peers that would be the same in another run of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Section;
use crate::capture::record::{End, HeadersKnown};
use crate::engine::{Finding, Observer, Occurrence, Report};
use crate::protocol::Side;
use crate::protocol::names::{header, meta};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Exchange, Head, ListKind, Message, MessageKind, Transport};
use crate::syntax::json::Value;
use crate::syntax::text::shorten;

const NO_ANSWER: &str = "no answer";
const MAX_FACTS: usize = 10_000;
const MAX_VALUES: usize = 8;
const MAX_DEFINITION_BYTES: usize = 64 * 1024 * 1024;
const LONGEST_TEXT: usize = 200;
const DEEPEST_CAPABILITY: usize = 5;

/// They differ from hop to hop or from moment to moment.
const IGNORED_HEADERS: [&str; 10] = [
    "host",
    "date",
    "connection",
    "keep-alive",
    "content-length",
    "transfer-encoding",
    "te",
    "age",
    "etag",
    "last-event-id",
];
/// Of the others, only that they were sent is compared: their values hold ids, times or secrets.
const STABLE_HEADERS: [&str; 11] = [
    "accept",
    "accept-encoding",
    "cache-control",
    "content-encoding",
    "content-type",
    "mcp-protocol-version",
    "origin",
    "server",
    "user-agent",
    "x-accel-buffering",
    "access-control-allow-origin",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact {
    pub section: Section,
    pub side: Option<Side>,
    name: String,
}

impl Fact {
    pub fn subject(&self) -> String {
        self.side.map_or(self.name.clone(), |side| format!("{side} {}", self.name))
    }
}

#[derive(Default)]
pub struct Definitions {
    pub entries: BTreeMap<String, serde_json::Value>,
    pub whole: bool,
    bytes: usize,
}

#[derive(Default)]
pub struct Profile {
    is_incomplete: bool,
    pub facts: BTreeMap<Fact, BTreeSet<String>>,
    /// The latest listing of each kind.
    pub definitions: BTreeMap<ListKind, Definitions>,
    pub overflowed: bool,
    declared: BTreeSet<Side>,
    headers_known: BTreeMap<Side, HeadersKnown>,
}

impl Profile {
    /// Any call, or its answer, may then be in the part that is missing.
    pub fn mark_incomplete(&mut self) {
        self.is_incomplete = true;
        self.facts
            .retain(|fact, values| !(fact.section == Section::Calls && values.remove(NO_ANSWER) && values.is_empty()));
    }

    /// Whether the fact's absence from this capture means that it does not hold.
    pub fn would_show(&self, fact: &Fact) -> bool {
        match (fact.section, fact.side) {
            (Section::Capabilities, Some(side)) => self.declared.contains(&side),
            (Section::Headers, Some(side)) => {
                self.headers_known.get(&side).is_some_and(|known| known.covers(&fact.name))
            }
            (section, _) => section == Section::Calls && !self.is_incomplete,
        }
    }

    pub fn add_report(&mut self, report: &Report) {
        for revision in report.revisions.iter() {
            self.add(Section::Protocol, None, "revision", revision.name());
        }
        for peer in &report.peers {
            self.add(Section::Protocol, Some(peer.side), "name", &format!("{} {}", peer.name, peer.version));
        }
    }

    fn add(&mut self, section: Section, side: Option<Side>, name: &str, value: &str) {
        let fact = Fact { section, side, name: shorten(name, LONGEST_TEXT).into_owned() };
        if self.facts.len() >= MAX_FACTS && !self.facts.contains_key(&fact) {
            self.overflowed = true;
            return;
        }
        let values = self.facts.entry(fact).or_default();
        values.insert(shorten(value, LONGEST_TEXT).into_owned());
        if values.len() > MAX_VALUES {
            values.pop_last();
        }
    }

    /// A flag that is false declares nothing, and so is the same as one that is absent.
    fn add_capabilities(&mut self, side: Side, path: &[&str], capabilities: Value) {
        for (name, value) in capabilities.members().filter(|(_, value)| value.as_bool() != Some(false)) {
            let path = [path, &[name]].concat();
            let is_mere_group = matches!(path[..], ["experimental" | "extensions"]);
            if !is_mere_group {
                let shown = value
                    .to_serde()
                    .filter(|value| !value.is_object())
                    .map_or("declared".into(), |value| value.to_string());
                self.add(Section::Capabilities, Some(side), &path.join("."), &shown);
            }
            if path.len() < DEEPEST_CAPABILITY {
                self.add_capabilities(side, &path, value);
            }
        }
    }

    fn add_headers(&mut self, side: Side, head: Head, known: &HeadersKnown) {
        self.headers_known.entry(side).or_insert_with(|| known.clone());
        for sent in head.headers {
            let name = sent.name.to_ascii_lowercase();
            let value = match sent.value.split_once(' ') {
                Some((scheme, _)) if name.eq_ignore_ascii_case(header::AUTHORIZATION) => scheme,
                _ if STABLE_HEADERS.contains(&name.as_str()) => &sent.value,
                _ => "sent",
            };
            if !IGNORED_HEADERS.contains(&name.as_str()) && !name.starts_with(':') {
                self.add(Section::Headers, Some(side), &name, value);
            }
        }
    }

    fn add_call(&mut self, request: &Message, outcome: &str) {
        let target = request.target().filter(|_| !request.method().starts_with("resources/"));
        let name = format!("{} {}", request.method(), target.unwrap_or_default());
        self.add(Section::Calls, Some(request.location.from), name.trim_end(), outcome);
    }

    fn add_page(&mut self, kind: ListKind, request: &Message, result: Value) {
        let (array, key) = kind.members();
        let listing = self.definitions.entry(kind).or_default();
        if request.param("cursor").is_none_or(Value::is_null) {
            *listing = Definitions::default();
        }
        listing.bytes += result.raw().len();
        let is_kept = listing.bytes <= MAX_DEFINITION_BYTES;
        listing.whole = is_kept && result.get_str("nextCursor").is_none();
        self.overflowed |= !is_kept;
        for entry in result.get(array).into_iter().flat_map(Value::items).filter(|_| is_kept) {
            if let Some(name) = entry.get_str(key) {
                listing.entries.insert(name.to_owned(), entry.to_serde().unwrap_or_else(|| entry.raw().into()));
            }
        }
    }
}

/// Fills a profile from the engine's hooks.
#[derive(Clone, Default)]
pub struct Profiler(pub Rc<RefCell<Profile>>);

impl Observer for Profiler {
    fn found(&mut self, _: &Finding, _: &Occurrence) {}
}

impl Check for Profiler {
    fn http_response(&mut self, exchange: &Exchange, _: &Context, _: &mut Findings) {
        let mut profile = self.0.borrow_mut();
        profile.add_headers(Side::Client, exchange.request_head(), &exchange.request.1.headers_known);
        if let (Some(head), Some((_, response))) = (exchange.response_head(), &exchange.response) {
            profile.add_headers(Side::Server, head, &response.headers_known);
        }
    }

    fn message(&mut self, message: &Rc<Message>, cx: &Context, _: &mut Findings) {
        let mut profile = self.0.borrow_mut();
        let transport = match cx.session.transport {
            Transport::Stdio => "stdio",
            Transport::StreamableHttp => "Streamable HTTP",
            Transport::HttpSse => "HTTP+SSE",
        };
        profile.add(Section::Protocol, None, "transport", transport);
        let declared = match (message.kind, message.method()) {
            (MessageKind::Request, "initialize") => message.param("capabilities"),
            (MessageKind::Result, "initialize" | "server/discover") => {
                message.result().and_then(|result| result.get("capabilities"))
            }
            _ => message.meta(meta::CLIENT_CAPABILITIES),
        };
        if let Some(capabilities) = declared {
            profile.declared.insert(message.location.from);
            profile.add_capabilities(message.location.from, &[], capabilities);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, _: &mut Findings) {
        let mut profile = self.0.borrow_mut();
        let Some(result) = response.result() else {
            return profile.add_call(
                &call.request,
                &response.error_code().map_or("error".into(), |code| format!("error {code}")),
            );
        };
        let failed = result.get("isError").and_then(Value::as_bool) == Some(true);
        profile.add_call(&call.request, if failed { "tool error" } else { "ok" });
        if let Some(kind) = ListKind::listed_by(response.method()) {
            profile.add_page(kind, &call.request, result);
        }
    }

    fn unanswered(&mut self, call: &Call, _: &End, cx: &Context, _: &mut Findings) {
        let refusal = cx.status().filter(|status| *status >= 300);
        self.0
            .borrow_mut()
            .add_call(&call.request, &refusal.map_or(NO_ANSWER.into(), |status| format!("HTTP {status}")));
    }

    fn finish(&mut self, cx: &Context, _: &mut Findings) {
        cx.session.calls.open().for_each(|call| self.0.borrow_mut().add_call(&call.request, NO_ANSWER));
    }
}
