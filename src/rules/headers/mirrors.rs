//! Compares a stateless request's headers with its body.

use crate::protocol::mirror::{self, Annotation};
use crate::protocol::names::{header, meta};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::state::{Context, Exchange, Field, Head, Kept, Message};
use crate::syntax::json::Value;
use crate::syntax::pseudonym;
use crate::syntax::text::quote;

const LARGEST_SAFE_INTEGER: u64 = (1 << 53) - 1;
/// Past this age, the server may have changed a tool without anyone listening for it.
const TRUSTED_LISTING_SECONDS: u64 = 60;

/// What the comparison means for the server.
#[derive(Default)]
pub struct Audit {
    /// The header that most surely obliges it to refuse, and how surely.
    pub refusal: Option<(String, Level)>,
    /// Some header was not recorded, or had nothing in the body to compare it with.
    pub incomplete: bool,
    /// The `Mcp-Param` headers that were right, or rightly absent, and how surely they must pass.
    pub valid_params: Vec<(String, Level)>,
}

pub fn audit(exchange: &Exchange, request: &Message, cx: &Context, out: &mut Findings) -> Audit {
    let mut comparison = Comparison { head: exchange.request_head(), request, out, audit: Audit::default() };
    comparison.version();
    comparison.method();
    comparison.name();
    if request.method() == "tools/call"
        && let Some(tool) = request.target().and_then(|name| cx.session.catalog.tool(name))
    {
        comparison.params(tool);
    }
    comparison.audit
}

struct Comparison<'a> {
    head: Head<'a>,
    request: &'a Message,
    out: &'a mut Findings,
    audit: Audit,
}

/// How a header that may use the Base64 form stands to the text in the body.
#[derive(PartialEq)]
enum Likeness {
    Same,
    /// It was meant to be that text, but is not encoded as required.
    Misencoded,
    Different,
}

fn likeness(sent: &str, text: &str) -> Likeness {
    let is_safe = mirror::is_header_safe(sent);
    match mirror::decode(sent) {
        Some(decoded) if is_safe && decoded == text => Likeness::Same,
        Some(decoded) if is_safe && decoded != sent && sent != text => Likeness::Different,
        Some(_) if is_safe && mirror::encode(text) == text && !sent.to_lowercase().contains("?base64?") => {
            Likeness::Different
        }
        _ => Likeness::Misencoded,
    }
}

impl<'a> Comparison<'a> {
    fn field(&mut self, name: &str) -> Field<'a> {
        let field = self.head.field(name);
        self.audit.incomplete |= field == Field::Unknown;
        field
    }

    fn owe_refusal(&mut self, name: &str, level: Level) {
        if self.audit.refusal.as_ref().is_none_or(|(_, surest)| *surest < level) {
            self.audit.refusal = Some((name.to_owned(), level));
        }
    }

    fn version(&mut self) {
        let (name, stated) = (header::PROTOCOL_VERSION, self.request.meta(meta::PROTOCOL_VERSION));
        match (self.field(name), stated.and_then(|stated| Some((stated, stated.as_str()?)))) {
            (Field::Unknown, _) => {}
            (Field::Absent, _) => {
                self.out.report(
                    Rule::VersionHeaderMissing,
                    self.head.at(name),
                    "the POST has no MCP-Protocol-Version header",
                );
                self.owe_refusal(name, Level::Must);
            }
            (Field::Present(_), None) => self.audit.incomplete = true,
            (Field::Present(_), Some((stated, text))) => {
                self.out.exercised(Rule::VersionHeaderMissing, self.head);
                self.plain(Rule::VersionHeaderMismatch, name, stated, text);
            }
        }
    }

    fn method(&mut self) {
        if let Some(method) = self.request.value().get("method") {
            self.plain(Rule::MethodHeaderWrong, header::METHOD, method, self.request.method());
        }
    }

    fn name(&mut self) {
        let Some(member) = mirror::name_member(self.request.method()) else { return };
        let Some((source, text)) = self.request.param(member).and_then(|source| Some((source, source.as_str()?)))
        else {
            self.audit.incomplete = true;
            return;
        };
        if !self.encoded(Rule::NameHeaderWrong, header::NAME, source, text) {
            // The tasks extension asks for the header, but not for a refusal when it is absent.
            let is_doubtful = member == "taskId" && self.head.lacks(header::NAME);
            self.owe_refusal(header::NAME, if is_doubtful { Level::Should } else { Level::Must });
        }
    }

    fn params(&mut self, tool: &Kept) {
        let annotations = Annotation::all_of(tool.value());
        if annotations.is_empty() {
            return;
        }
        let flawed = annotations.iter().find(|annotation| annotation.flaw.is_some());
        let draft = self.out.report_if(
            flawed.is_some(),
            Rule::InvalidToolCalled,
            self.request.at_path(&["params", "name"]),
            || "the client called a tool whose x-mcp-header annotations are invalid",
        );
        if let Some(flawed) = flawed {
            draft.related(tool.message.at(flawed.value), "the invalid annotation");
            return;
        }
        let age = self.request.location.at.saturating_sub(tool.message.location.at);
        let certainty = if age.as_secs() <= TRUSTED_LISTING_SECONDS { Level::Must } else { Level::Should };
        for annotation in annotations {
            let name = annotation.header_name();
            match self.param(&name, annotation.argument(self.request.param("arguments"))) {
                Verdict::Refuse(level) => self.owe_refusal(&name, level.min(certainty)),
                Verdict::Accept(level) => self.audit.valid_params.push((name, level)),
                Verdict::Open => self.audit.incomplete = true,
            }
        }
    }

    fn param(&mut self, name: &str, argument: Option<Value>) -> Verdict {
        let (field, place) = (self.field(name), self.head.at(name));
        let Some(argument) = argument else {
            let is_sent = matches!(field, Field::Present(_));
            self.out
                .report_if(is_sent, Rule::ParamHeaderWrong, place, || {
                    format!("{} was sent although its argument is absent or null", quote(name))
                })
                .topic("needless");
            return if is_sent { Verdict::Refuse(Level::Should) } else { Verdict::Accept(Level::Must) };
        };
        if argument.is_integer() {
            let is_unsafe = argument.as_i64().is_none_or(|integer| integer.unsigned_abs() > LARGEST_SAFE_INTEGER);
            self.out.report_if(is_unsafe, Rule::HeaderIntegerUnsafe, self.request.at(argument), || {
                format!("{} is too large to be mirrored in {}", quote(argument.raw()), quote(name))
            });
            if is_unsafe {
                return Verdict::Open;
            }
        }
        let Some(text) = mirror::spell(argument) else { return Verdict::Open };
        if self.encoded(Rule::ParamHeaderWrong, name, argument, &text) {
            return Verdict::Accept(Level::Must);
        }
        let sent = self.head.get(name).and_then(|sent| mirror::decode(&sent)?.parse::<f64>().ok());
        if sent.is_some() && sent == argument.as_f64() {
            Verdict::Accept(Level::Should)
        } else {
            Verdict::Refuse(Level::Must)
        }
    }

    /// A header that has no Base64 form.
    fn plain(&mut self, rule: Rule, name: &str, source: Value, text: &str) {
        match self.field(name) {
            Field::Unknown => {}
            Field::Present(sent) if sent == text => self.out.exercised(rule, self.head),
            _ => {
                self.differs(rule, name, source, text);
                self.owe_refusal(name, Level::Must);
            }
        }
    }

    /// False if the header is known to be at fault.
    fn encoded(&mut self, rule: Rule, name: &str, source: Value, text: &str) -> bool {
        let sent = match self.field(name) {
            Field::Unknown => return true,
            Field::Absent => None,
            Field::Present(sent) => Some(sent),
        };
        match sent.as_ref().map(|sent| (sent, likeness(sent, text))) {
            Some((_, Likeness::Same)) => {
                self.out.exercised(rule, self.head);
                self.out.exercised(Rule::HeaderEncodingWrong, self.head);
                return true;
            }
            // A secret and its encoded form are redacted apart.
            Some((sent, _))
                if pseudonym::is_in(&mirror::decode(sent).unwrap_or(sent.clone())) || pseudonym::is_in(text) =>
            {
                self.audit.incomplete = true;
                return true;
            }
            Some((sent, Likeness::Misencoded)) => {
                let message = format!(
                    "{} is {}, where this value is written {}",
                    quote(name),
                    quote(sent),
                    quote(&mirror::encode(text))
                );
                self.out
                    .report(Rule::HeaderEncodingWrong, self.head.at(name), message)
                    .related(self.request.at(source), "the value in the body");
            }
            _ => self.differs(rule, name, source, text),
        }
        false
    }

    fn differs(&mut self, rule: Rule, name: &str, source: Value, text: &str) {
        let (topic, message) = match self.head.get(name) {
            Some(sent) => {
                ("differs", format!("{} is {}, but the body says {}", quote(name), quote(&sent), quote(text)))
            }
            None => ("absent", format!("the POST has no {} header to repeat {}", quote(name), quote(text))),
        };
        self.out
            .report(rule, self.head.at(name), message)
            .topic(topic)
            .related(self.request.at(source), "the value in the body");
    }
}

/// What one `Mcp-Param` header asks of the server.
enum Verdict {
    Accept(Level),
    Refuse(Level),
    Open,
}
