use std::rc::Rc;

use url::Url;

use super::definitions::{Settled, listed, name_of};
use super::registry::PerRun;
use super::{Check, Findings};
use crate::protocol::Side;
use crate::protocol::json_schema::{Dialect, Fault, Reference, Verdict, check_schema, references};
use crate::rulebook::Rule;
use crate::state::{Context, Evidence, Exchange, Id, ListKind, Locate, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const REMEMBERED_REFERENCES: usize = 1024;

pub type Checks = PerRun<Schemas>;

/// Each `$ref` to the network, by its URL.
type Remote = Table<Id, Evidence, REMEMBERED_REFERENCES>;

#[derive(Default)]
pub struct Schemas {
    settled: Settled,
    remote: Remote,
}

impl Check for Schemas {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        if message.location.from != Side::Server {
            return;
        }
        if let Some(tools) = listed(message, ListKind::Tools) {
            self.judge_tools(tools, message, out);
        } else if let Some(asks) = message.result().and_then(|result| result.get("inputRequests")) {
            asks.members().for_each(|(_, ask)| self.judge_ask(ask, message, out));
        } else if message.params().is_some() {
            self.judge_ask(message.value(), message, out);
        }
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        let url = exchange.url.clone().filter(|_| exchange.http_method() == "GET");
        let Some(reference) = url.and_then(|url| self.remote.get(&document_of(url))) else { return };
        let head = exchange.request_head();
        if reference.location.sequence < head.location().sequence {
            let message = "the client fetched the URL that a `$ref` in the server's schema points to";
            out.report(Rule::SchemaRefFetched, head.under(reference.location.revisions), message)
                .related(reference, "the reference");
        }
    }

    fn finish(&mut self, _: &Context, out: &mut Findings) {
        // Only a capture of HTTP could have shown the fetch.
        if let Some((_, reference)) = self.remote.iter().next().filter(|(_, seen)| seen.location.exchange.is_some()) {
            out.exercised(Rule::SchemaRefFetched, reference);
        }
    }
}

impl Schemas {
    fn judge_tools(&mut self, tools: Value, message: &Message, out: &mut Findings) {
        self.settled.judge_each(tools, message.location.revisions, out, |tool, out| {
            for member in ["inputSchema", "outputSchema"] {
                if let Some(schema) = tool.get(member).filter(|schema| schema.is_object()) {
                    let sent = Sent { schema, member, owner: format!("tool {}", name_of(tool)), message };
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
                    Sent { schema, member, owner: "a form".to_owned(), message }.judge(&mut self.remote, out);
                }
            }
            _ => {}
        }
    }
}

/// A schema, and where it stood.
struct Sent<'a> {
    schema: Value<'a>,
    member: &'a str,
    owner: String,
    message: &'a Message,
}

impl Sent<'_> {
    fn judge(&self, remote: &mut Remote, out: &mut Findings) {
        self.invalid(out);
        self.unusual_dialect(out);
        for (reference, leads) in references(self.schema) {
            let (uri, place) = (reference.as_str().unwrap_or_default(), self.message.at(reference));
            let subject = || format!("the `{}` of {} refers to {}", self.member, self.owner, quote(uri));
            out.report_if(leads == Reference::Dangling, Rule::SchemaRefDangling, place, || {
                format!("{}, which it does not contain", subject())
            });
            out.report_if(leads == Reference::External, Rule::SchemaRefExternal, place, || {
                format!("{}, which is another document", subject())
            });
            if leads == Reference::External
                && let Some(url) = self.network_url(uri)
            {
                remote.get_or_insert_with(document_of(url), || place.evidence());
            }
        }
    }

    fn invalid(&self, out: &mut Findings) {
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

    fn unusual_dialect(&self, out: &mut Findings) -> Option<()> {
        let declared = self.schema.get("$schema")?;
        let uri = declared.as_str()?;
        let dialect = Dialect::candidates(self.schema, self.message.location.revisions);
        let is_usual = matches!(dialect, [Dialect::Draft2020 | Dialect::Draft7]);
        out.report_if(!is_usual, Rule::SchemaDialectUnusual, self.message.at(declared), || {
            format!("the schema of {} is written in {}, which no client has to support", self.owner, quote(uri))
        });
        Some(())
    }

    fn network_url(&self, uri: &str) -> Option<Url> {
        let base = self.schema.get_str("$id").and_then(|id| Url::parse(id).ok());
        let url = Url::options().base_url(base.as_ref()).parse(uri).ok()?;
        matches!(url.scheme(), "http" | "https").then_some(url)
    }
}

fn document_of(mut url: Url) -> Id {
    url.set_fragment(None);
    Id::from(url.as_str())
}
