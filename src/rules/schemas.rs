//! The JSON Schemas in tool definitions and forms.

use std::rc::Rc;

use url::Url;

use super::definitions::{DefinitionCache, listed, name_of};
use super::registry::{PerRun, SkipPlainCalls};
use super::tools::ToolSchema;
use super::{Check, Findings};
use crate::protocol::Side;
use crate::protocol::json_schema::{Dialect, Fault, Reference, Verdict, check_schema, references, validate_as};
use crate::rulebook::{Rule, RuleInfo};
use crate::state::{Context, Evidence, Exchange, Id, ListKind, Locate, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

pub type Checks = SkipPlainCalls<PerRun<Schemas>>;

/// Each `$ref` to the network, by its URL. A fetch of a forgotten one is not noticed.
type Remote = Table<Id, Evidence, 1024>;

#[derive(Default)]
pub struct Schemas {
    cache: DefinitionCache,
    remote: Remote,
}

impl Check for Schemas {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        if message.location.from != Side::Server {
            return;
        }
        if let Some(tools) = listed(message, ListKind::Tools) {
            self.judge_tools(tools, message, out);
        } else if let Some(asks) =
            message.result().and_then(|result| result.get("inputRequests")).or(message.param("inputRequests"))
        {
            asks.members().for_each(|(_, ask)| self.judge_ask(ask, message, out));
        } else if message.params().is_some() {
            self.judge_ask(message.value(), message, out);
        }
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let url = exchange.url.clone().filter(|_| exchange.http_method() == "GET");
        if let Some(reference) = url.and_then(|url| self.remote.get(&document_of(url))) {
            schema_ref_fetched(reference, Some(exchange), out);
        }
    }

    fn finish(&mut self, _: &Context, out: &mut Findings) {
        self.remote.iter().next().inspect(|(_, reference)| schema_ref_fetched(reference, None, out));
    }
}

/// `fetch` is a GET of the URL that `reference` points to, or `None` at the end of the capture.
fn schema_ref_fetched(reference: &Evidence, fetch: Option<&Exchange>, out: &mut Findings) {
    match fetch.map(Exchange::request_head) {
        // A browser sends this when its user opens a page.
        Some(head) if head.get("Sec-Fetch-Mode").is_some_and(|mode| mode == "navigate") => {
            out.abstained(Rule::SchemaRefFetched)
        }
        Some(head) if reference.location.precedes(&head.location()) => {
            let text = "the client fetched the URL that a `$ref` in the server's schema points to";
            let place = head.under(reference.location.revisions);
            out.report(Rule::SchemaRefFetched, place, text).related(reference, "the reference");
        }
        // Only a capture of HTTP could have shown the fetch.
        None if reference.location.exchange.is_some() => out.exercised(Rule::SchemaRefFetched, reference),
        _ => {}
    }
}

/// Judges a value that breaks `schema` as `what` says. `accepted` is that value, unless the server refused it.
/// Returns true if it is reported here, since it would be valid in the other of the two common dialects.
pub fn schema_dialect_ignored(
    schema: &ToolSchema,
    accepted: Option<Value>,
    what: &str,
    at: impl Locate,
    out: &mut Findings,
) -> bool {
    let (rule, revisions) = (Rule::SchemaDialectIgnored, at.location().revisions);
    let (own, other) = match Dialect::candidates(schema.value, revisions) {
        [Dialect::Draft2020] => (Dialect::Draft2020, Dialect::Draft7),
        [Dialect::Draft7] => (Dialect::Draft7, Dialect::Draft2020),
        _ if accepted.is_some() => return false,
        _ => {
            out.exercised(rule, at);
            return false;
        }
    };
    let is_valid_there = |value| matches!(validate_as(other, schema.value, value), Verdict::Valid);
    let is_cause = <&RuleInfo>::from(rule).level(revisions).is_some() && accepted.is_some_and(is_valid_there);
    let text = || format!("{what}; that is valid in JSON Schema {}, but the schema is {}", other.name(), own.name());
    out.report_if(is_cause, rule, at, text).at_most(schema.max_level).related(schema.place(), "the schema");
    is_cause
}

impl Schemas {
    fn judge_tools(&mut self, tools: Value, message: &Message, out: &mut Findings) {
        self.cache.judge_each(tools, message.location.revisions, out, |tool, out| {
            for member in ["inputSchema", "outputSchema"] {
                if let Some(schema) = tool.get(member).filter(|schema| schema.is_object()) {
                    let sent = SentSchema { schema, member, owner: format!("tool {}", name_of(tool)), message };
                    sent.judge(&mut self.remote, out);
                }
            }
        });
    }

    /// A request of the server's, on its own or under `inputRequests`.
    fn judge_ask(&mut self, ask: Value, message: &Message, out: &mut Findings) {
        let member = "requestedSchema";
        let param = |name| ask.path(&["params", name]);
        match ask.get_str("method") {
            Some("sampling/createMessage") => {
                param("tools").into_iter().for_each(|tools| self.judge_tools(tools, message, out));
            }
            Some("elicitation/create") => {
                if let Some(schema) = param(member).filter(|schema| schema.is_object()) {
                    SentSchema { schema, member, owner: "a form".to_owned(), message }.judge(&mut self.remote, out);
                }
            }
            _ => {}
        }
    }
}

/// A schema, and where it stood.
struct SentSchema<'a> {
    schema: Value<'a>,
    member: &'a str,
    owner: String,
    message: &'a Message,
}

impl SentSchema<'_> {
    fn judge(&self, remote: &mut Remote, out: &mut Findings) {
        self.schema_invalid(out);
        self.schema_dialect_unusual(out);
        for (reference, target) in references(self.schema) {
            self.schema_ref_dangling(reference, &target, out);
            self.schema_ref_external(reference, &target, out);
            if let Some(url) = (target == Reference::External).then(|| self.network_url(reference)).flatten() {
                remote.get_or_insert_with(document_of(url), || self.message.at(reference).evidence());
            }
        }
    }

    fn schema_ref_dangling(&self, reference: Value, target: &Reference, out: &mut Findings) {
        let text = || format!("{}, which it does not contain", self.describe(reference));
        out.report_if(*target == Reference::Dangling, Rule::SchemaRefDangling, self.message.at(reference), text);
    }

    fn schema_ref_external(&self, reference: Value, target: &Reference, out: &mut Findings) {
        let text = || format!("{}, which is another document", self.describe(reference));
        out.report_if(*target == Reference::External, Rule::SchemaRefExternal, self.message.at(reference), text);
    }

    fn describe(&self, reference: Value) -> String {
        format!("the `{}` of {} refers to {}", self.member, self.owner, quote(reference.as_str().unwrap_or_default()))
    }

    fn schema_invalid(&self, out: &mut Findings) {
        let revisions = self.message.location.revisions;
        match check_schema(self.schema, revisions) {
            Verdict::Valid => out.exercised(Rule::SchemaInvalid, self.message),
            Verdict::Invalid(fault) if !self.is_fault_of_shape(&fault) => {
                let dialect = Dialect::candidates(self.schema, revisions).first().map_or("", |first| first.name());
                let (owner, fault_text) = (&self.owner, fault.describe(self.member));
                let text = format!("the schema of {owner} is not valid JSON Schema {dialect}: {fault_text}");
                out.report(Rule::SchemaInvalid, self.message.at(fault.at), text);
            }
            _ => {}
        }
    }

    /// The message's own shape fixes these parts of a schema, and its rules report them.
    fn is_fault_of_shape(&self, fault: &Fault) -> bool {
        let mut steps = fault.pointer.split('/').skip(1);
        let is_handshake = self.message.location.revisions.is_handshake();
        match (self.member, steps.next(), steps.count()) {
            ("requestedSchema", ..) => ["type", "enum", "anyOf"].contains(&fault.keyword.as_str()),
            (member, Some("type"), _) => is_handshake || member == "inputSchema",
            (_, Some("properties" | "required"), 0 | 1) => is_handshake && fault.keyword == "type",
            _ => false,
        }
    }

    fn schema_dialect_unusual(&self, out: &mut Findings) {
        let Some((declared, uri)) = self.schema.get("$schema").zip(self.schema.get_str("$schema")) else { return };
        let dialect = Dialect::candidates(self.schema, self.message.location.revisions);
        let is_usual = matches!(dialect, [Dialect::Draft2020 | Dialect::Draft7]);
        out.report_if(!is_usual, Rule::SchemaDialectUnusual, self.message.at(declared), || {
            format!("the schema of {} is written in {}, which no client has to support", self.owner, quote(uri))
        });
    }

    fn network_url(&self, reference: Value) -> Option<Url> {
        let base = self.schema.get_str("$id").and_then(|id| Url::parse(id).ok());
        let url = Url::options().base_url(base.as_ref()).parse(reference.as_str().unwrap_or_default()).ok()?;
        matches!(url.scheme(), "http" | "https").then_some(url)
    }
}

fn document_of(mut url: Url) -> Id {
    url.set_fragment(None);
    Id::from(url.as_str())
}
