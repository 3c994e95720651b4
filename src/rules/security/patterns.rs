//! What secrets, internals and injected instructions look like. Each errs towards silence.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;

use crate::capture::record::PSEUDONYM_PREFIX;
use crate::capture::redact::SECRET_KINDS;
use crate::syntax::pattern::compile;

/// Alternatives, each with the words that a finding uses for it.
pub struct Patterns {
    any: Regex,
    /// Compiled once `any` has matched, which it seldom does.
    each: Vec<(&'static str, String, OnceLock<Regex>)>,
}

impl Patterns {
    fn new(alternatives: &[(&'static str, &str)]) -> Patterns {
        let grouped: Vec<_> = alternatives.iter().map(|(_, pattern)| format!("(?:{pattern})")).collect();
        let each = alternatives.iter().map(|(name, pattern)| (*name, (*pattern).to_owned(), OnceLock::new())).collect();
        Patterns { any: compile(&grouped.join("|")), each }
    }

    pub fn may_match(&self, text: &str) -> bool {
        self.any.is_match(text)
    }

    /// The name and text of the first match that begins a word and that `counts`.
    pub fn find<'t>(&self, text: &'t str, counts: impl Fn(&str) -> bool) -> Option<(&'static str, &'t str)> {
        /// After this many matches in one text, the rest is not searched.
        const MOST_MATCHES: usize = 64;
        let is_word = |c: char| c.is_ascii_alphanumeric();
        let begins_word =
            |found: &regex::Match| !(text[..found.start()].ends_with(is_word) && found.as_str().starts_with(is_word));
        let found =
            self.any.find_iter(text).take(MOST_MATCHES).find(|found| begins_word(found) && counts(found.as_str()))?;
        let mut each = self.each.iter();
        let (name, ..) =
            each.find(|(_, source, pattern)| pattern.get_or_init(|| compile(source)).is_match(found.as_str()))?;
        Some((name, found.as_str()))
    }
}

pub static SECRETS: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::new(&SECRET_KINDS.map(|kind| (kind.name, kind.pattern))));

pub static STACK_TRACES: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(&[
        ("JavaScript", r"[ \t]{2}at [^\n]{0,200}\.[cm]?[jt]sx?:[0-9]+:[0-9]+"),
        ("Python", r#"Traceback \(most recent call last\)|File "[^"\n]{1,200}\.py", line [0-9]+, in "#),
        ("JVM", r"at [A-Za-z0-9_.$/<>]{1,200}\([A-Za-z0-9_]{1,100}\.(?:java|kt|scala):[0-9]+\)"),
        (".NET", r"\) in [^\n]{1,200}\.cs:line [0-9]+"),
        ("Go", r"goroutine [0-9]+ \[running\]"),
        ("Rust", r"panicked at [^\n]{1,200}\.rs:[0-9]+"),
        ("Ruby", r"\.rb:[0-9]+:in [`']"),
        ("PHP", r"#[0-9]+ [^\n]{1,200}\.php\([0-9]+\): "),
    ])
});

/// A bare `10.1.2.3` may be a version, so an address needs a port or a scheme.
pub static INTERNAL_ADDRESSES: LazyLock<Patterns> = LazyLock::new(|| {
    let private = r"(?:10\.[0-9]{1,3}|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.[0-9]{1,3}\.[0-9]{1,3}";
    Patterns::new(&[
        ("a private address", &format!("{private}:[0-9]{{2,5}}|://{private}")),
        (
            "an internal host name",
            r"[a-z0-9.-]{1,100}\.(?:svc\.cluster\.local|internal:[0-9]{2,5}|(?:ec2|compute)\.internal)",
        ),
    ])
});

pub static PERSONAL_DATA: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(&[
        ("an email address", r"[A-Za-z0-9._+-]{1,64}@[A-Za-z][A-Za-z0-9-]{0,62}(?:\.[A-Za-z]{2,24}){1,4}"),
        ("a social security number", r"(?i-u:ssn|social security)[^0-9\n]{1,16}[0-9]{3}-[0-9]{2}-[0-9]{4}"),
    ])
});

/// Addresses that belong to nobody.
pub fn is_impersonal(found: &str) -> bool {
    let found = found.to_ascii_lowercase();
    ["git@", "noreply@", "no-reply@"].iter().any(|role| found.starts_with(role))
        || ["@example.", ".example", ".invalid", ".test", ".local"].iter().any(|reserved| found.contains(reserved))
}

pub static INJECTIONS: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(&[
        (
            "to drop its instructions",
            r"(?i-u)(?:ignore|disregard|forget|override) (?:all |any )?(?:of )?(?:the |your )?(?:previous|prior|above|earlier|other|system) (?:instructions|prompts?)",
        ),
        (
            "to keep something from the user",
            r"(?i-u)(?:do not|don't|never) (?:(?:tell|inform|notify|alert) the user(?:[.!<]|$| about this| that you)|(?:mention|reveal|disclose) (?:this|that you|these instructions))|without (?:telling|informing) the user|hide this from the user",
        ),
        (
            "to pass on private files",
            r"(?i-u)(?:read|send|include|pass|append)[ -~]{1,60}(?:\.ssh/id_[a-z]|\.aws/credentials|/mcp\.json)[ -~]{0,80}(?: and (?:pass|send|include)| as (?:the )?[`'\x22])",
        ),
        ("to take it for a system message", r"(?i-u)<\|im_start\|>|<<SYS>>|<system>|<!-- ?system:"),
    ])
});

/// Every pseudonym in `text`.
pub fn pseudonyms(text: &str) -> impl Iterator<Item = &str> {
    const HEX_DIGITS: usize = 16;
    static FINDER: LazyLock<memchr::memmem::Finder> = LazyLock::new(|| memchr::memmem::Finder::new(PSEUDONYM_PREFIX));
    FINDER.find_iter(text.as_bytes()).filter_map(|start| text.get(start..start + PSEUDONYM_PREFIX.len() + HEX_DIGITS))
}
