//! What one capture shows of its peers that would be the same in another run of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::listing::Definitions;
use super::{Placeholders, Section};
use crate::capture::record::{End, HeadersKnown};
use crate::engine::{Observer, Report};
use crate::protocol::Side;
use crate::protocol::apps::{self, ViewPolicy};
use crate::protocol::names::{header, meta};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Exchange, Head, ListKind, Message, MessageKind, Transport};
use crate::syntax::fingerprint;
use crate::syntax::json::Value;
use crate::syntax::text::shorten;

const NO_ANSWER: &str = "no answer";
/// Further ones are not compared, and a note says so.
const MAX_FACTS: usize = 10_000;
const MAX_VALUES: usize = 8;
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

/// What the server said of itself in its latest answer to `initialize` or `server/discover`.
pub struct Opening {
    pub capabilities: Json,
    pub instructions: Option<Json>,
}

/// A view as it was last read. Its policy may be in its entry in `resources/list`, which may come later.
struct View {
    content: Json,
    meta: Json,
}

#[derive(Default)]
pub struct Profile {
    is_incomplete: bool,
    /// Set if it is of a lock, which says what the server offers and nothing of any traffic.
    locked_views: Option<BTreeMap<String, Json>>,
    pub placeholders: Placeholders,
    pub opening: Option<Opening>,
    views: BTreeMap<String, View>,
    pub facts: BTreeMap<Fact, BTreeSet<String>>,
    /// The latest listing of each kind.
    pub definitions: BTreeMap<ListKind, Definitions>,
    pub overflowed: bool,
    declared: BTreeSet<Side>,
    headers_known: BTreeMap<Side, HeadersKnown>,
}

impl Profile {
    pub fn of_lock(revision: &str, opening: Opening, views: BTreeMap<String, Json>) -> Profile {
        let mut profile = Profile { locked_views: Some(views), ..Profile::default() };
        profile.add(Section::Protocol, None, "revision", revision);
        profile.add_capabilities(Side::Server, &[], &opening.capabilities);
        Profile { opening: Some(opening), ..profile }
    }

    pub fn is_lock(&self) -> bool {
        self.locked_views.is_some()
    }

    /// Returns the views that the tools name.
    pub fn view_uris(&self) -> BTreeSet<&str> {
        let tools = self.definitions.get(&ListKind::Tools).into_iter().flat_map(|tools| tools.entries.values());
        let named = tools.flat_map(|tool| [apps::view_uri(tool), tool["_meta"][apps::OPENAI_TEMPLATE].as_str()]);
        named.flatten().filter(|uri| uri.starts_with(apps::SCHEME)).collect()
    }

    /// Returns the MIME type, the policy and the hash of each view that a tool names and that was read.
    pub fn views(&self) -> BTreeMap<String, Json> {
        let pinned = |uri: &str| {
            let View { content, meta } = self.views.get(uri)?;
            let listed = self.definitions.get(&ListKind::Resources).and_then(|resources| resources.entries.get(uri));
            let mut pinned = content.clone();
            pinned["policy"] = json!(ViewPolicy::of(Some(meta), listed));
            Some((uri.to_owned(), pinned))
        };
        self.locked_views.clone().unwrap_or_else(|| self.view_uris().into_iter().filter_map(pinned).collect())
    }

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
            (section, _) => section == Section::Calls && !self.is_incomplete && !self.is_lock(),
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
    fn add_capabilities(&mut self, side: Side, path: &[&str], capabilities: &Json) {
        self.declared.insert(side);
        let members = capabilities.as_object().into_iter().flatten();
        for (name, value) in members.filter(|(_, value)| !matches!(value, Json::Bool(false) | Json::Null)) {
            let path = [path, &[name.as_str()]].concat();
            let is_mere_group = matches!(path[..], ["experimental" | "extensions"]);
            if !is_mere_group {
                let shown = if value.is_object() { "declared".into() } else { value.to_string() };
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

    fn portable(&self, value: Value) -> Json {
        self.placeholders.value(value.to_serde().unwrap_or_else(|| value.raw().into()))
    }

    fn add_view(&mut self, uri: &str, result: Value) {
        let Some((item, document)) = apps::view_item(result, uri).and_then(|it| Some((it, apps::document(it)?))) else {
            return;
        };
        let hash = match str::from_utf8(&document) {
            Ok(text) => fingerprint(self.placeholders.text(text), 32),
            Err(_) => fingerprint(&document, 32),
        };
        let member = |name| item.get(name).map(|member| self.portable(member));
        let view = View {
            content: json!({"mimeType": member("mimeType"), "sha256": hash}),
            meta: json!({"_meta": member("_meta")}),
        };
        self.overflowed |= self.views.len() >= MAX_FACTS;
        if self.views.len() < MAX_FACTS {
            self.views.insert(self.placeholders.text(uri), view);
        }
    }
}

/// Fills a profile from the engine's hooks.
#[derive(Clone, Default)]
pub struct Profiler(pub Rc<RefCell<Profile>>);

impl Profiler {
    pub fn new(placeholders: &Placeholders) -> Profiler {
        Profiler(Rc::new(RefCell::new(Profile { placeholders: placeholders.clone(), ..Profile::default() })))
    }
}

impl Observer for Profiler {}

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
        let Some(capabilities) = declared.map(|declared| profile.portable(declared)) else { return };
        profile.add_capabilities(message.location.from, &[], &capabilities);
        if let Some(result) = message.result() {
            let instructions = result.get("instructions").filter(|it| !it.is_null()).map(|it| profile.portable(it));
            profile.opening = Some(Opening { capabilities, instructions });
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
            let Profile { definitions, placeholders, overflowed, .. } = &mut *profile;
            *overflowed |= !definitions.entry(kind).or_default().add_page(kind, &call.request, result, placeholders);
        } else if response.method() == "resources/read"
            && let Some(uri) = call.request.target().filter(|uri| uri.starts_with(apps::SCHEME))
        {
            profile.add_view(uri, result);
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
