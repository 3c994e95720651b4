//! The JSON that a house rule's paths run over: a message and what surrounds it.

use serde_json::{Map, Value as Json, json};

use super::HouseRule;
use crate::capture::record::HeadersKnown;
use crate::state::{Context, Evidence, Exchange, Head, Locate, Message};
use crate::syntax::json::Value;

/// A larger message is not copied, and its rules are not exercised.
const MAX_PART_BYTES: usize = 4 * 1024 * 1024;

/// A member of the view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Message,
    Request,
    Tool,
    Headers,
}

impl Part {
    pub const ALL: [Part; 4] = [Part::Message, Part::Request, Part::Tool, Part::Headers];

    pub fn name(self) -> &'static str {
        match self {
            Part::Message => "message",
            Part::Request => "request",
            Part::Tool => "tool",
            Part::Headers => "headers",
        }
    }

    pub fn named(name: &str) -> Option<Part> {
        Part::ALL.into_iter().find(|part| part.name() == name)
    }
}

pub struct View<'a> {
    message: &'a Message,
    cx: &'a Context<'a>,
    /// The parts that rules have asked for so far.
    pub json: Json,
}

impl<'a> View<'a> {
    pub fn new(message: &'a Message, cx: &'a Context<'a>) -> View<'a> {
        View { message, cx, json: Json::Null }
    }

    /// Adds the parts that `rule` names, and says whether all of them are known.
    pub fn gather(&mut self, rule: &HouseRule) -> bool {
        rule.parts.iter().all(|part| {
            if *part == Part::Headers && self.cx.exchange.is_none_or(|exchange| may_hide(exchange, &rule.wording)) {
                return false;
            }
            if self.json.get(part.name()).is_none() {
                let Some(copy) = self.copy(*part) else { return false };
                self.json[part.name()] = copy;
            }
            true
        })
    }

    /// The place on the wire that a pointer into the view stands for, and what to call it.
    pub fn locate<'p>(&self, pointer: &'p str) -> (Evidence, &'p str) {
        let name = pointer.trim_start_matches('/');
        let (part, within) = name.split_at(name.find('/').unwrap_or(name.len()));
        let place = match Part::named(part) {
            Some(Part::Headers) => self.header(within),
            part => part
                .and_then(|part| self.source(part))
                .and_then(|(message, value)| Some(message.at(value.resolve(within)?).evidence())),
        };
        (place.unwrap_or_else(|| self.message.evidence()), name.strip_prefix("message/").unwrap_or(name))
    }

    fn header(&self, pointer: &str) -> Option<Evidence> {
        let (exchange, mut steps) = (self.cx.exchange?, pointer.split('/').skip(1));
        let head = if steps.next()? == "request" { exchange.request_head() } else { exchange.response_head()? };
        Some(steps.next().map_or(head, |name| head.at(name)).evidence())
    }

    fn copy(&self, part: Part) -> Option<Json> {
        if part != Part::Headers {
            let (_, value) = self.source(part)?;
            return (value.raw().len() <= MAX_PART_BYTES).then(|| value.to_serde())?;
        }
        let exchange = self.cx.exchange?;
        let mut heads = json!({ "request": fields(exchange.request_head()) });
        if let Some(head) = exchange.response_head() {
            heads["response"] = fields(head);
        }
        Some(heads)
    }

    /// The value that a part copies, and the message that holds it.
    fn source(&self, part: Part) -> Option<(&'a Message, Value<'a>)> {
        let message = self.message;
        let request = if message.kind.is_response() { message.request.as_deref() } else { Some(message) };
        match part {
            Part::Message => Some((message, message.value())),
            Part::Request => request.map(|request| (request, request.value())),
            Part::Tool if message.method() == "tools/call" => {
                self.cx.session.catalog.tool(message.target()?).map(|tool| (&*tool.message, tool.value()))
            }
            Part::Tool | Part::Headers => None,
        }
    }
}

fn fields(head: Head) -> Json {
    let field = |name: &str| Some((name.to_ascii_lowercase(), Json::from(head.get(name)?)));
    Json::Object(Map::from_iter(head.headers.iter().filter_map(|header| field(&header.name))))
}

/// Whether a header that `wording` names may have been sent without being recorded, or replaced by us.
fn may_hide(exchange: &Exchange, wording: &str) -> bool {
    let is_named = |name: &str| wording.contains(&name.to_ascii_lowercase());
    let hides = |known: &HeadersKnown| match known {
        HeadersKnown::All => false,
        HeadersKnown::Except(unknown) => unknown.iter().any(|name| is_named(name)),
        HeadersKnown::Only(_) => true,
    };
    let request = &exchange.request.1;
    hides(&request.headers_known)
        || request.added_headers.iter().any(|header| is_named(&header.name))
        || exchange.response.as_ref().is_some_and(|(_, response)| hides(&response.headers_known))
}
