//! Compares a stateless request's headers with its body.

use super::version::{Reason, version_header_missing};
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

/// What the server is expected to do about the headers of a request.
#[derive(Default)]
pub struct Expectation {
    /// The worst of the bad headers, and the level at which the server has to refuse it.
    pub refusal: Option<(String, Level)>,
    /// Some header was not recorded, or had nothing in the body to compare it with.
    pub incomplete: bool,
    /// The `Mcp-Param` headers that were right, or rightly absent, and the level at which each has to be accepted.
    pub valid_params: Vec<(String, Level)>,
}

pub fn compare(exchange: &Exchange, request: &Message, cx: &Context, out: &mut Findings) -> Expectation {
    let (head, stated) = (exchange.request_head(), request.meta(meta::PROTOCOL_VERSION));
    let (sent, stated) = (head.field(header::PROTOCOL_VERSION), stated.and_then(with_text));
    version_header_missing(exchange, &sent, Reason::Stateless(stated.is_some()), cx, out);
    let mut comparison = Comparison { head, request, out, expected: Expectation::default() };
    comparison.version_header_mismatch(sent, stated);
    comparison.method_header_wrong();
    comparison.name_header_wrong();
    if request.method() == "tools/call"
        && let Some(tool) = request.target().and_then(|name| cx.session.catalog.tool(name))
    {
        comparison.compare_params(tool);
    }
    comparison.expected
}

fn with_text(value: Value<'_>) -> Option<(Value<'_>, &str)> {
    Some((value, value.as_str()?))
}

struct Comparison<'a> {
    head: Head<'a>,
    request: &'a Message,
    out: &'a mut Findings,
    expected: Expectation,
}

/// How a header that may use the Base64 form compares with the text in the body.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Same,
    /// It was meant to be that text, but is not encoded as required.
    Misencoded,
    Different,
}

fn likeness(sent: &str, text: &str) -> Likeness {
    match mirror::decode(sent).filter(|_| mirror::is_header_safe(sent)) {
        Some(decoded) if decoded == text => Likeness::Same,
        Some(decoded) if decoded != sent && sent != text => Likeness::Different,
        Some(_) if mirror::encode(text) == text && !sent.to_lowercase().contains("?base64?") => Likeness::Different,
        _ => Likeness::Misencoded,
    }
}

impl<'a> Comparison<'a> {
    fn field(&mut self, name: &str) -> Field<'a> {
        let field = self.head.field(name);
        self.expected.incomplete |= field == Field::Unknown;
        field
    }

    fn expect_refusal(&mut self, name: &str, level: Level) {
        if self.expected.refusal.as_ref().is_none_or(|(_, worst)| *worst < level) {
            self.expected.refusal = Some((name.to_owned(), level));
        }
    }

    fn version_header_mismatch(&mut self, sent: Field, stated: Option<(Value, &str)>) {
        let (rule, name) = (Rule::VersionHeaderMismatch, header::PROTOCOL_VERSION);
        match (sent, stated) {
            (Field::Absent, _) => self.expect_refusal(name, Level::Must),
            (Field::Unknown, _) | (_, None) => self.expected.incomplete = true,
            (Field::Present(sent), Some((_, text))) if sent == text => self.out.exercised(rule, self.head),
            (_, Some((source, text))) => {
                self.report_difference(rule, name, source, text);
                self.expect_refusal(name, Level::Must);
            }
        }
    }

    fn method_header_wrong(&mut self) {
        let Some(source) = self.request.value().get("method") else { return };
        let method = self.request.method();
        match self.field(header::METHOD) {
            Field::Unknown => {}
            Field::Present(sent) if sent == method => self.out.exercised(Rule::MethodHeaderWrong, self.head),
            _ => {
                self.report_difference(Rule::MethodHeaderWrong, header::METHOD, source, method);
                self.expect_refusal(header::METHOD, Level::Must);
            }
        }
    }

    fn name_header_wrong(&mut self) {
        let Some(member) = mirror::name_member(self.request.method()) else { return };
        let Some((source, text)) = self.request.param(member).and_then(with_text) else {
            self.expected.incomplete = true;
            return;
        };
        if !self.compare_encoded(Rule::NameHeaderWrong, header::NAME, source, text) {
            // The tasks extension asks for the header, but not for a refusal when it is absent.
            let is_doubtful = member == "taskId" && self.head.lacks(header::NAME);
            self.expect_refusal(header::NAME, if is_doubtful { Level::Should } else { Level::Must });
        }
    }

    fn compare_params(&mut self, tool: &Kept) {
        let annotations = Annotation::all_of(tool.value());
        if annotations.is_empty() || self.invalid_tool_called(tool, &annotations) {
            return;
        }
        let age = self.request.location.at.saturating_sub(tool.message.location.at);
        let max_level = if age.as_secs() <= TRUSTED_LISTING_SECONDS { Level::Must } else { Level::Should };
        for annotation in annotations {
            let name = annotation.header_name();
            match self.param_header_wrong(&name, annotation.argument(self.request.param("arguments"))) {
                Some(Ok(level)) => self.expected.valid_params.push((name, level)),
                Some(Err(level)) => self.expect_refusal(&name, level.min(max_level)),
                None => self.expected.incomplete = true,
            }
        }
    }

    /// Returns true if the tool is invalid.
    fn invalid_tool_called(&mut self, tool: &Kept, annotations: &[Annotation]) -> bool {
        let invalid = annotations.iter().find(|annotation| annotation.flaw.is_some());
        let place = self.request.at_path(&["params", "name"]);
        let text = || "the client called a tool whose x-mcp-header annotations are invalid";
        let draft = self.out.report_if(invalid.is_some(), Rule::InvalidToolCalled, place, text);
        invalid.map(|invalid| draft.related(tool.message.at(invalid.value), "the invalid annotation")).is_some()
    }

    /// Returns the level at which the server has to accept (`Ok`) or refuse (`Err`) the header, if that is known.
    fn param_header_wrong(&mut self, name: &str, argument: Option<Value>) -> Option<Result<Level, Level>> {
        let is_sent = matches!(self.field(name), Field::Present(_));
        let Some(argument) = argument else {
            let text = || format!("{} was sent although its argument is absent or null", quote(name));
            self.out
                .report_if(is_sent, Rule::ParamHeaderWrong, self.head.at(name), text)
                .topic("needless")
                .clause("http.param-omitted-when-absent");
            return Some(if is_sent { Err(Level::Should) } else { Ok(Level::Must) });
        };
        if self.header_integer_unsafe(name, argument) {
            return None;
        }
        if self.compare_encoded(Rule::ParamHeaderWrong, name, argument, &mirror::spell(argument)?) {
            return Some(Ok(Level::Must));
        }
        let sent = self.head.get(name).and_then(|sent| mirror::decode(&sent)?.parse::<f64>().ok());
        Some(if sent.is_some() && sent == argument.as_f64() { Ok(Level::Should) } else { Err(Level::Must) })
    }

    /// Returns true if the argument is an integer that is too large.
    fn header_integer_unsafe(&mut self, name: &str, integer: Value) -> bool {
        if !integer.is_integer() {
            self.out.abstained(Rule::HeaderIntegerUnsafe);
            return false;
        }
        let is_unsafe = integer.as_i64().is_none_or(|integer| integer.unsigned_abs() > LARGEST_SAFE_INTEGER);
        let text = || format!("{} is too large to be mirrored in {}", quote(integer.raw()), quote(name));
        self.out.report_if(is_unsafe, Rule::HeaderIntegerUnsafe, self.request.at(integer), text);
        is_unsafe
    }

    /// Compares a header that may use the Base64 form. Returns false if it is known to be wrong.
    fn compare_encoded(&mut self, rule: Rule, name: &str, source: Value, text: &str) -> bool {
        let likeness = match self.field(name) {
            Field::Unknown => return true,
            Field::Absent => Some(Likeness::Different),
            Field::Present(sent) => self.header_encoding_wrong(name, &sent, source, text),
        };
        match likeness {
            Some(Likeness::Same) => self.out.exercised(rule, self.head),
            Some(Likeness::Different) => self.report_difference(rule, name, source, text),
            Some(Likeness::Misencoded) => {}
            None => self.expected.incomplete = true,
        }
        likeness.is_none_or(|likeness| likeness == Likeness::Same)
    }

    /// Returns `None` if redaction has made the header and the body incomparable.
    fn header_encoding_wrong(&mut self, name: &str, sent: &str, source: Value, text: &str) -> Option<Likeness> {
        let (rule, likeness) = (Rule::HeaderEncodingWrong, likeness(sent, text));
        match likeness {
            Likeness::Same => self.out.exercised(rule, self.head),
            // A secret and its encoded form get different pseudonyms.
            _ if pseudonym::is_in(mirror::decode(sent).as_deref().unwrap_or(sent)) || pseudonym::is_in(text) => {
                return None;
            }
            Likeness::Different => {}
            Likeness::Misencoded => {
                let right = quote(&mirror::encode(text));
                let message = format!("{} is {}, where this value is written {right}", quote(name), quote(sent));
                self.out
                    .report(rule, self.head.at(name), message)
                    .related(self.request.at(source), "the value in the body")
                    .clause_if(name != header::NAME || mirror::is_header_safe(sent), "http.param-value-base64");
            }
        }
        Some(likeness)
    }

    fn report_difference(&mut self, rule: Rule, name: &str, source: Value, text: &str) {
        let is_converted = name.starts_with(header::PARAM_PREFIX) && source.as_str().is_none();
        let (place, source, text) = (self.head.at(name), self.request.at(source), quote(text));
        let (topic, message) = match self.head.get(name) {
            Some(sent) => ("differs", format!("{} is {}, but the body says {text}", quote(name), quote(&sent))),
            None => ("absent", format!("the POST has no {} header to repeat {text}", quote(name))),
        };
        self.out
            .report(rule, place, message)
            .topic(topic)
            .related(source, "the value in the body")
            .clause_if(is_converted && topic == "differs", "http.param-value-conversion")
            .clause_if(name == header::NAME && self.request.method().starts_with("tasks/"), "tasks.name-header");
    }
}
