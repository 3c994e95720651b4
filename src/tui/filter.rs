//! The filter language: `side:client tool:search level:must "free text" -method:ping`.

use nom::branch::alt;
use nom::bytes::complete::{take_till, take_till1, take_while};
use nom::character::complete::{alpha1, char};
use nom::combinator::{map_res, opt, success};
use nom::multi::many0;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

use super::trace::{Server, Trace};
use crate::engine::Finding;

use crate::rulebook::RuleInfo;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Field {
    Server,
    Side,
    Tool,
    Method,
    Level,
    Rule,
    Status,
    #[strum(disabled)]
    Text,
}

impl Field {
    /// Empty if it takes any text.
    fn values(self) -> &'static [&'static str] {
        match self {
            Field::Side => &["client", "server", "auth-server"],
            Field::Level => &["must", "should", "advice", "error", "warning"],
            _ => &[],
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Term {
    pub field: Field,
    /// In lower case.
    pub value: String,
    negated: bool,
}

impl Term {
    pub fn is_in(&self, text: &str) -> bool {
        let lowered = if text.is_ascii() && !text.bytes().any(|byte| byte.is_ascii_uppercase()) {
            text
        } else {
            &text.to_lowercase()
        };
        lowered.contains(&self.value)
    }

    pub fn begins(&self, word: &str) -> bool {
        word.starts_with(&self.value)
    }

    /// A rule's whole name picks that rule alone.
    pub fn names(&self, rule: &RuleInfo) -> bool {
        rule.name == self.value || rule.name.contains(&self.value) && RuleInfo::named(&self.value).is_none()
    }

    /// A server's whole name picks that server alone.
    pub fn names_server(&self, server: u32, trace: &Trace) -> bool {
        let is_whole = |server: &Server| server.name().to_lowercase() == self.value;
        trace
            .server(server)
            .is_some_and(|own| is_whole(own) || self.is_in(own.name()) && !trace.servers.iter().any(is_whole))
    }

    /// `None` for a field that findings lack.
    pub fn describes(&self, finding: &Finding) -> Option<bool> {
        match self.field {
            Field::Side => Some(self.begins(finding.side.name())),
            Field::Level => Some(self.begins(finding.level.name()) || self.begins(finding.severity.into())),
            Field::Rule => Some(self.names(finding.rule)),
            Field::Server | Field::Tool | Field::Method | Field::Status | Field::Text => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Filter(Vec<Term>);

impl Filter {
    /// Any text is a filter: what names no field, such as a URI, is free text.
    pub fn parse(text: &str) -> Filter {
        let terms = many0(preceded(take_while(char::is_whitespace), term))
            .parse(text)
            .map(|(_, terms)| terms)
            .unwrap_or_default();
        Filter(terms.into_iter().filter(|term| !term.value.is_empty()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, field: Field) -> bool {
        self.0.iter().any(|term| term.field == field)
    }

    /// Whether every term holds. `test` gives `None` for a term that does not apply.
    pub fn holds(&self, mut test: impl FnMut(&Term) -> Option<bool>) -> bool {
        self.0.iter().all(|term| test(term).is_none_or(|found| found != term.negated))
    }

    /// The free text that is looked for.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|term| term.field == Field::Text && !term.negated).map(|term| term.value.as_str())
    }

    /// Why it can match nothing.
    pub fn problem(&self) -> Option<String> {
        let is_unknown = |term: &&Term| {
            !term.field.values().is_empty() && !term.field.values().iter().any(|value| term.begins(value))
        };
        let term = self.0.iter().find(is_unknown)?;
        Some(format!("`{}` is none of {}", term.value, term.field.values().join(", ")))
    }
}

fn term(input: &str) -> IResult<&str, Term> {
    let quoted = || delimited(char('"'), take_till(|c| c == '"'), opt(char('"')));
    let word = || take_till1(char::is_whitespace);
    let field = || map_res(terminated(alpha1, char(':')), str::parse::<Field>);
    let fielded = (opt(char('-')), field(), alt((quoted(), word(), success(""))));
    // A bare `-32602` is an error code, so free text is negated only in quotes.
    let phrase = (opt(char('-')), success(Field::Text), quoted());
    let bare = (success(None), success(Field::Text), word());
    let term = |(minus, field, value): (Option<char>, Field, &str)| Term {
        field,
        value: value.to_lowercase(),
        negated: minus.is_some(),
    };
    alt((fielded, phrase, bare)).map(term).parse(input)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_fields_phrases_and_negations() {
        let filter = Filter::parse(r#" Side:Client -method:ping tool:"a b" file:///x -32602 -"no such" level:"#);
        let read: Vec<_> = filter.0.iter().map(|term| (term.negated, term.field, term.value.as_str())).collect();
        let expected = [
            (false, Field::Side, "client"),
            (true, Field::Method, "ping"),
            (false, Field::Tool, "a b"),
            (false, Field::Text, "file:///x"),
            (false, Field::Text, "-32602"),
            (true, Field::Text, "no such"),
        ];
        assert_eq!(read, expected);
    }

    #[test]
    fn any_white_space_parts_terms() {
        let filter = Filter::parse("a\u{c}b\u{a0}c\u{3000}side:client");
        assert_eq!(Vec::from_iter(filter.0.iter().map(|term| term.value.as_str())), ["a", "b", "c", "client"]);
    }

    #[test]
    fn names_the_values_that_a_field_takes() {
        assert_eq!(Filter::parse("side:cli").problem(), None);
        assert_eq!(Filter::parse("side:host").problem().unwrap(), "`host` is none of client, server, auth-server");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_last_word_is_never_lost(start in "(side|tool|[: é-]|\"x\"){0,12}") {
            let filter = Filter::parse(&format!("{start} end"));
            prop_assert!(filter.0.last().is_some_and(|term| term.value.ends_with("end")));
        }
    }
}
