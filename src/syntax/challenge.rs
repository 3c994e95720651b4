//! `WWW-Authenticate`, as RFC 9110 section 11.6.1 defines it.

use std::borrow::Cow;
use std::ops::Range;

use nom::branch::alt;
use nom::bytes::complete::{is_not, take_while, take_while1};
use nom::character::complete::{anychar, char, space0, space1};
use nom::combinator::{eof, peek, recognize};
use nom::multi::many0_count;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Offset, Parser};

use super::token::is_token_character;

/// The most challenges and parameters that are read from one header.
const MAX_ITEMS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Challenges<'a> {
    pub list: Vec<Challenge<'a>>,
    /// The byte at which the header first leaves the grammar. What a lenient client would still
    /// read after it is in `list`.
    pub fault: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Challenge<'a> {
    pub scheme: &'a str,
    pub parameters: Vec<Parameter<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter<'a> {
    pub name: &'a str,
    /// The value without its quotes and escapes.
    pub value: Cow<'a, str>,
    /// Where the value lies in the header, quotes included.
    pub span: Range<usize>,
}

impl<'a> Challenges<'a> {
    /// `header` may be several lines joined by commas.
    pub fn parse(header: &'a str) -> Challenges<'a> {
        let mut found = Challenges::default();
        let mut rest = header;
        let mut needs_comma = false;
        for _ in 0..MAX_ITEMS {
            let start = rest.trim_start_matches([' ', '\t', ',']);
            if start.is_empty() {
                break;
            }
            if needs_comma && !rest[..rest.offset(start)].contains(',') {
                found.fault.get_or_insert(header.offset(start));
            }
            let Some(next) = found.read_item(header, start) else {
                found.fault.get_or_insert(header.offset(start));
                break;
            };
            (rest, needs_comma) = next;
        }
        found
    }

    pub fn of_scheme(&self, scheme: &str) -> Option<&Challenge<'a>> {
        self.list.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case(scheme))
    }

    /// Gives what follows one parameter or scheme, and whether a comma has to come next.
    fn read_item(&mut self, header: &'a str, start: &'a str) -> Option<(&'a str, bool)> {
        if let Ok((rest, (name, spelled))) = parameter(start) {
            let at = header.offset(spelled);
            if !spelled.starts_with('"') && !spelled.chars().all(is_token_character) {
                self.fault.get_or_insert(at);
            }
            let parameter = Parameter { name, value: unquote(spelled), span: at..at + spelled.len() };
            self.list.last_mut()?.parameters.push(parameter);
            return Some((rest, true));
        }
        let (rest, scheme) = token(start).ok()?;
        self.list.push(Challenge { scheme, parameters: Vec::new() });
        Some(match token68(rest) {
            Ok((rest, _)) => (rest, true),
            Err(_) => (rest, parameter(rest.trim_start_matches(' ')).is_err()),
        })
    }
}

impl<'a> Challenge<'a> {
    /// Returns the first parameter with that name, in any letter case.
    pub fn parameter(&self, name: &str) -> Option<&Parameter<'a>> {
        self.parameters.iter().find(|parameter| parameter.name.eq_ignore_ascii_case(name))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameter(name).map(|parameter| &*parameter.value)
    }
}

fn token(input: &str) -> IResult<&str, &str> {
    take_while1(is_token_character).parse(input)
}

/// What schemes such as Negotiate have in the place of parameters.
fn token68(input: &str) -> IResult<&str, &str> {
    let blob = (take_while1(|c: char| c.is_ascii_alphanumeric() || "-._~+/".contains(c)), take_while(|c| c == '='));
    delimited(space1, recognize(blob), peek((space0, alt((eof, recognize(char(','))))))).parse(input)
}

fn parameter(input: &str) -> IResult<&str, (&str, &str)> {
    let inside = many0_count(alt((is_not("\"\\"), recognize(preceded(char('\\'), anychar)))));
    let quoted = recognize((char('"'), inside, char('"')));
    (terminated(token, (space0, char('='), space0)), alt((quoted, is_not(" \t,\"")))).parse(input)
}

fn unquote(spelled: &str) -> Cow<'_, str> {
    let Some(inside) = spelled.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return spelled.into() };
    if !inside.contains('\\') {
        return inside.into();
    }
    let mut characters = inside.chars();
    std::iter::from_fn(|| characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) })).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::Challenges;

    #[test]
    fn tells_challenges_from_parameters() {
        let found = Challenges::parse(r#"Negotiate YQ==, Basic realm="a, b",, bearer Scope = read , error="x", DPoP"#);
        let schemes: Vec<_> = found.list.iter().map(|challenge| challenge.scheme).collect();
        assert_eq!((schemes, found.fault), (vec!["Negotiate", "Basic", "bearer", "DPoP"], None));
        assert_eq!(found.of_scheme("Bearer").unwrap().get("scope"), Some("read"));
        assert_eq!(found.of_scheme("Basic").unwrap().get("realm"), Some("a, b"));
    }

    #[test]
    fn reads_on_after_the_faults_that_clients_forgive() {
        for (header, fault) in
            [(r#"Bearer a="1" b="x/y""#, 13), ("Bearer a=1, b=x/y", 14), (r#"Bearer b="x/y", c="open"#, 17)]
        {
            let found = Challenges::parse(header);
            assert_eq!((found.list[0].get("b"), found.fault), (Some("x/y"), Some(fault)), "{header}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn what_is_written_is_read_back(written in vec(("[A-Za-z]{1,6}", vec(("[a-z_]{1,6}", "[ -~é]{0,12}"), 0..4)), 1..4)) {
            let spell = |(name, value): &(String, String)| format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""));
            let lines = written.iter().map(|(scheme, pairs)| format!("{scheme} {}", pairs.iter().map(spell).collect::<Vec<_>>().join(", ")));
            let header = lines.collect::<Vec<_>>().join(", ");
            let found = Challenges::parse(&header);
            let read = found.list.iter().map(|challenge| {
                let pairs = challenge.parameters.iter().map(|pair| (pair.name.to_owned(), pair.value.to_string()));
                (challenge.scheme.to_owned(), pairs.collect::<Vec<_>>())
            });
            prop_assert_eq!((read.collect::<Vec<_>>(), found.fault), (written, None));
        }

        #[test]
        fn any_text_gives_places_inside_it(header in "[ab=,\" \t\\\\/é]{0,40}") {
            let found = Challenges::parse(&header);
            prop_assert!(found.fault.is_none_or(|at| header.is_char_boundary(at)));
            for parameter in found.list.iter().flat_map(|challenge| &challenge.parameters) {
                prop_assert!(header.get(parameter.span.clone()).is_some());
            }
        }
    }
}
