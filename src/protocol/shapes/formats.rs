//! Strings that have a grammar of their own.

use std::sync::LazyLock;

use iri_string::spec::{IriSpec, UriSpec};
use iri_string::validate;
use regex::Regex;

use super::fault::{Confidence, Mistake};
use crate::syntax::media;
use crate::syntax::text::quote;
use crate::syntax::token::is_token;

const NEVER_IN_A_URI: &str = " \"<>\\^`{|}";

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Base64,
    Uri,
    IconSource,
    UriTemplate,
    MimeType,
    Timestamp,
    TraceParent,
    TraceState,
    Baggage,
}

#[derive(Debug)]
pub struct Flaw {
    pub mistake: Mistake,
    pub confidence: Confidence,
    /// The end of a sentence about the member.
    pub complaint: String,
}

impl Format {
    pub fn mistake(self) -> Mistake {
        match self {
            Format::Base64 => Mistake::Base64,
            Format::Uri => Mistake::Uri,
            Format::IconSource => Mistake::IconSource,
            Format::UriTemplate => Mistake::UriTemplate,
            Format::MimeType => Mistake::MimeType,
            Format::Timestamp => Mistake::Timestamp,
            Format::TraceParent | Format::TraceState | Format::Baggage => Mistake::TraceContext,
        }
    }

    pub fn check(self, text: &str) -> Result<(), Flaw> {
        let flaw = |complaint| Flaw { mistake: self.mistake(), confidence: Confidence::Firm, complaint };
        let (is_valid, wanted) = match self {
            Format::Base64 => return base64(text).map_err(|why| flaw(format!("is not Base64: {why}"))),
            Format::Uri => return uri(text),
            Format::IconSource => return uri(text).and_then(|()| icon_scheme(text)),
            Format::UriTemplate => (is_uri_template(text), "an RFC 6570 URI template"),
            Format::MimeType => (is_mime_type(text), "a MIME type such as `image/png`"),
            Format::Timestamp => (is_timestamp(text), "an ISO 8601 time such as `2026-01-31T09:30:00Z`"),
            Format::TraceParent => (is_trace_parent(text), "`00-TRACE-PARENT-FLAGS` in 32, 16 and 2 hex digits"),
            Format::TraceState => (is_trace_state(text), "a W3C list of up to 32 lower-case `vendor=value` pairs"),
            Format::Baggage => (is_baggage(text), "a W3C list of `key=value` pairs with percent-encoded values"),
        };
        if is_valid { Ok(()) } else { Err(flaw(format!("must be {wanted}, not {}", quote(text)))) }
    }
}

/// The specification says nothing of padding or line breaks, so both are optional.
fn base64(text: &str) -> Result<(), String> {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/');
    let is_break = |c: char| c == '\r' || c == '\n';
    let body = text.trim_end_matches(|c| c == '=' || is_break(c));
    // Counting, unlike searching, runs on many bytes at once.
    let digits = body.bytes().filter(|byte| is_digit(*byte)).count();
    let is_stray = |c: &char| !(u8::try_from(*c).is_ok_and(is_digit) || is_break(*c));
    let stray = if digits == body.len() { None } else { body.chars().find(is_stray) };
    let padding = text[body.len()..].matches('=').count();
    match stray {
        Some(_) if text.starts_with("data:") => Err("it is a `data:` URL; send only what follows the comma".into()),
        Some(c @ ('-' | '_')) => Err(format!("it holds `{c}`, which only the URL-safe alphabet has")),
        Some(c) => Err(format!("it holds {}", quote(&c.to_string()))),
        None if digits % 4 == 1 => Err("no bytes encode to its length".into()),
        None if padding > 0 && padding != (4 - digits % 4) % 4 => Err("its padding does not fit its length".into()),
        None => Ok(()),
    }
}

fn uri(text: &str) -> Result<(), Flaw> {
    if validate::iri::<UriSpec>(text).is_ok() {
        return Ok(());
    }
    let needs_escape = |c: &char| !c.is_ascii_graphic() || NEVER_IN_A_URI.contains(*c);
    let has_scheme = text.split_once(':').is_some_and(|(scheme, _)| validate::scheme(scheme).is_ok());
    let why = match text.chars().find(needs_escape) {
        _ if !has_scheme && text.contains("://") => {
            "a scheme is a letter, then letters, digits, `+`, `-` or `.`".into()
        }
        _ if !has_scheme => "it has no scheme, such as `file:`".into(),
        Some(' ') => "a space must be written `%20`".into(),
        Some(c) => format!("{} must be percent-encoded", quote(&c.to_string())),
        None => "it breaks the grammar of RFC 3986".to_owned(),
    };
    // The specification itself expects names outside ASCII in the `Mcp-Name` header.
    let confidence = if validate::iri::<IriSpec>(text).is_ok() { Confidence::Doubtful } else { Confidence::Firm };
    Err(Flaw { mistake: Mistake::Uri, confidence, complaint: format!("is {}, which is not a URI: {why}", quote(text)) })
}

/// The check in `iri_string` is not used, since it panics on some text outside ASCII.
fn is_uri_template(text: &str) -> bool {
    let is_literal = |text| is_escaped(text, |c| !c.is_control() && !NEVER_IN_A_URI.contains(c));
    let is_name = |part: &str| !part.is_empty() && is_escaped(part, |c| c.is_ascii_alphanumeric() || c == '_');
    let is_length = |digits: &str| !digits.starts_with(['0', '+']) && matches!(digits.parse(), Ok(1..=9999u16));
    let is_variable = |variable: &str| match variable.split_once(':') {
        Some((name, length)) => name.split('.').all(is_name) && is_length(length),
        None => variable.strip_suffix('*').unwrap_or(variable).split('.').all(is_name),
    };
    let is_expression =
        |text: &str| text.strip_prefix(|c| "+#./;?&=,!@|".contains(c)).unwrap_or(text).split(',').all(is_variable);
    let mut pieces = text.split('{');
    pieces.next().is_some_and(is_literal)
        && pieces
            .all(|piece| piece.split_once('}').is_some_and(|(inside, rest)| is_expression(inside) && is_literal(rest)))
}

/// Returns true if `text` has only `allowed` characters and whole percent-escapes.
fn is_escaped(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let starts_with_hex = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.chars().all(|c| c == '%' || allowed(c)) && text.split('%').skip(1).all(starts_with_hex)
}

fn icon_scheme(uri: &str) -> Result<(), Flaw> {
    let scheme = uri.split(':').next().unwrap_or_default();
    if ["https", "http", "data"].iter().any(|usual| scheme.eq_ignore_ascii_case(usual)) {
        return Ok(());
    }
    let complaint = format!("has the scheme {}, which a receiver has to refuse", quote(scheme));
    Err(Flaw { mistake: Mistake::IconSource, confidence: Confidence::Informal, complaint })
}

fn trim(text: &str) -> &str {
    text.trim_matches([' ', '\t'])
}

fn is_mime_type(text: &str) -> bool {
    media::essence(text).split_once('/').is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype))
}

fn is_timestamp(text: &str) -> bool {
    /// ISO 8601 that the parser leaves out: week and ordinal dates, the hour 24, and long fractions.
    static RARE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^[0-9]{4}-(W[0-9]{2}-[1-7](T|$)|[0-9]{3}(T|$)|[0-9-]{5}T(24:00|[0-9:]{8}[.,][0-9]{10}))").ok()
    });
    jiff::fmt::temporal::Pieces::parse(text).is_ok() || RARE.as_ref().is_some_and(|rare| rare.is_match(text))
}

fn is_trace_parent(text: &str) -> bool {
    let mut parts = trim(text).split('-');
    let mut hex = |length| {
        let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        parts.next().filter(|part| part.len() == length && part.bytes().all(is_hex))
    };
    let (Some(version), Some(trace), Some(parent), Some(_)) = (hex(2), hex(32), hex(16), hex(2)) else { return false };
    let is_set = |id: &str| id.bytes().any(|digit| digit != b'0');
    version != "ff" && is_set(trace) && is_set(parent) && (version != "00" || parts.next().is_none())
}

fn is_trace_state(text: &str) -> bool {
    const MOST_PAIRS: usize = 32;
    const LONGEST: usize = 256;
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_pair = |(key, value): (&str, &str)| {
        key.starts_with(is_plain)
            && key.chars().all(|c| is_plain(c) || "_-*/@".contains(c))
            && value.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'=')
            && key.len() <= LONGEST
            && (1..=LONGEST).contains(&value.len())
    };
    let mut pairs = text.split(',').map(trim).filter(|pair| !pair.is_empty());
    pairs.clone().count() <= MOST_PAIRS && pairs.all(|pair| pair.split_once('=').is_some_and(is_pair))
}

fn is_baggage(text: &str) -> bool {
    let is_pair = |(key, value): (&str, &str)| {
        is_token(trim(key)) && trim(value).bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
    };
    let is_member = |member: &str| {
        let mut parts = member.split(';');
        parts.next().and_then(|pair| pair.split_once('=')).is_some_and(is_pair)
            && parts.all(|property| is_pair(property.split_once('=').unwrap_or((property, ""))))
    };
    text.is_empty() || text.split(',').all(is_member)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
    use proptest::prelude::*;

    use super::Format::{self, *};

    const PARENT: &str = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

    fn assert_sorts(format: Format, valid: &[&str], invalid: &[&str]) {
        valid.iter().for_each(|text| assert!(format.check(text).is_ok(), "{format:?} refuses {text}"));
        invalid.iter().for_each(|text| assert!(format.check(text).is_err(), "{format:?} accepts {text}"));
    }

    #[test]
    fn each_format_takes_its_grammar_and_no_more() {
        assert_sorts(Base64, &["", "YQ", "YQ==", "YWJj\r\nYQ==\n"], &["Y", "YQ=", "YQ==YQ==", "a-b_", "YW Jj", "="]);
        assert_sorts(
            Uri,
            &["a:", "urn:x:y", "db://u@[::1]:5/a_b?c#d"],
            &["", "/a", "a_b://c", "a:b c", "a:%zz", "a:é"],
        );
        assert_sorts(
            UriTemplate,
            &["a:b", "a:é%20{+b.c}{?c,d*}{/e:3}"],
            &["a:{b", "a:{}", "a:{b c}", "a: {b}", "}é", "{b:0}", "{b-c}", "%2{b}"],
        );
        assert_sorts(MimeType, &["image/svg+xml", "audio/L16; rate=8000"], &["", "png", "image/", "a/b/c"]);
        assert_sorts(
            Timestamp,
            &["2026-01-31T09:30:00Z", "2026-01-31T09:30:00.123456+05:30", "2026-01-31T09:30", "2026-W05-6T09:30Z"],
            &["", "1769851800", "2026-02-30T00:00:00Z", "Sat, 31 Jan 2026 09:30:00 GMT"],
        );
        assert_sorts(
            TraceParent,
            &[&format!("00-{PARENT}"), &format!("01-{PARENT}-more")],
            &[PARENT, &format!("ff-{PARENT}"), &format!("00-{PARENT}-more"), &format!("00-{}", PARENT.to_uppercase())],
        );
        assert_sorts(TraceState, &["", "a=1, t@v=x y,,"], &["a", "A=1", "a=", "a=b=c", &"a=1,".repeat(33)]);
        assert_sorts(Baggage, &["a=1", "a = %20;p;q=2, b="], &["a", "a=b c", "a=1,", "a=é"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn whatever_an_encoder_writes_is_base64(bytes: Vec<u8>) {
            prop_assert!(Base64.check(&STANDARD.encode(&bytes)).is_ok());
            prop_assert!(Base64.check(&STANDARD_NO_PAD.encode(&bytes)).is_ok());
        }

        #[test]
        fn a_complaint_about_any_text_is_printable(text in "[a0:/=,;{}%é\n\u{1b}-]{0,40}") {
            for format in [Base64, IconSource, UriTemplate, MimeType, Timestamp, TraceParent, TraceState, Baggage] {
                prop_assert!(format.check(&text).err().is_none_or(|flaw| !flaw.complaint.contains(char::is_control)));
            }
        }
    }
}
