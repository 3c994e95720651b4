//! Values that are written as text, alike in flags and in files.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use regex::bytes::Regex;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde_json_path::JsonPath;

use crate::engine::{Selector, Severity};
use crate::protocol::{Revision, Side};
use crate::rulebook::directories::Directory;
use crate::rulebook::hosts::Host;
use crate::rulebook::{self, RuleInfo, house};
use crate::state::MessageKind;
use crate::syntax::pattern::Pattern;
use crate::syntax::text::{nearest, quote};

pub trait Word: Sized {
    fn parse(text: &str) -> Result<Self, String>;
}

/// One of a few names, in any letter case.
pub trait Choice: Sized {
    const NOUN: &str;

    fn choices() -> Vec<(&'static str, Self)>;

    fn names() -> Vec<&'static str> {
        Self::choices().into_iter().map(|(name, _)| name).collect()
    }
}

impl<T: Choice> Word for T {
    fn parse(text: &str) -> Result<T, String> {
        let chosen = T::choices().into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen.map(|(_, choice)| choice).ok_or_else(|| unknown(T::NOUN, text, &T::names()))
    }
}

pub fn unknown(noun: &str, text: &str, known: &[&str]) -> String {
    let begun = || known.iter().copied().find(|name| text.len() > 2 && name.starts_with(text));
    match nearest(text, known.iter().copied()).or_else(begun) {
        Some(meant) => format!("unknown {noun} {}; did you mean `{meant}`?", quote(text)),
        None => format!("unknown {noun} {}; use one of `{}`", quote(text), known.join("`, `")),
    }
}

/// The least severity that fails a run, if any does.
#[derive(Clone, Copy, Debug)]
pub struct FailOn(pub Option<Severity>);

impl Choice for FailOn {
    const NOUN: &str = "severity";

    fn choices() -> Vec<(&'static str, FailOn)> {
        let severities = Severity::choices().into_iter().map(|(name, severity)| (name, FailOn(Some(severity))));
        severities.chain([("never", FailOn(None))]).collect()
    }
}

impl Choice for Severity {
    const NOUN: &str = "severity";

    fn choices() -> Vec<(&'static str, Severity)> {
        vec![("error", Severity::Error), ("warning", Severity::Warning), ("advice", Severity::Advice)]
    }
}

impl Choice for Side {
    const NOUN: &str = "side";

    fn choices() -> Vec<(&'static str, Side)> {
        Side::ALL.map(|side| (side.name(), side)).into()
    }
}

impl Choice for Revision {
    const NOUN: &str = "revision";

    fn choices() -> Vec<(&'static str, Revision)> {
        Revision::ALL.map(|revision| (revision.name(), revision)).into()
    }
}

/// What `--host` takes: the name of a host, or of a directory.
#[derive(Clone, Copy, Debug)]
pub struct HostName(pub &'static str);

impl Choice for HostName {
    const NOUN: &str = "host";

    fn choices() -> Vec<(&'static str, Self)> {
        let names = Host::all().iter().map(|host| &host.name).chain(Directory::all().iter().map(|it| &it.name));
        names.map(|name| (name.as_str(), HostName(name))).collect()
    }
}

impl Choice for MessageKind {
    const NOUN: &str = "kind of message";

    fn choices() -> Vec<(&'static str, MessageKind)> {
        use MessageKind::{Error, Notification, Request, Result};
        vec![("request", Request), ("notification", Notification), ("result", Result), ("error", Error)]
    }
}

/// Knows the house rules only once they are adopted.
impl Word for Selector {
    fn parse(text: &str) -> Result<Selector, String> {
        let name = text.trim().to_lowercase().replace('_', "-");
        let areas = || rulebook::all().map(|rule| rule.area).chain([house::AREA]);
        let area = || areas().find(|area| *area == name).map(Selector::Area);
        RuleInfo::named(&name).map(Selector::Rule).or_else(area).ok_or_else(|| {
            let names = || areas().chain(rulebook::all().map(|rule| rule.name));
            let has_every_word =
                |known: &&str| name.len() > 2 && name.split(['-', ' ']).all(|word| known.contains(word));
            let next = match nearest(&name, names()).or_else(|| names().find(has_every_word)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "`mcplint rules` lists them all".to_owned(),
            };
            format!("unknown rule or area {}; {next}", quote(text))
        })
    }
}

#[derive(Clone, Debug)]
pub struct HeaderName(pub String);

impl Word for HeaderName {
    fn parse(text: &str) -> Result<HeaderName, String> {
        match http::HeaderName::from_bytes(text.trim().trim_end_matches(':').as_bytes()) {
            Ok(name) => Ok(HeaderName(name.to_string())),
            Err(_) => Err("give one header's name without its value, such as X-Tenant".to_owned()),
        }
    }
}

/// Text that says something, on one line.
impl Word for String {
    fn parse(text: &str) -> Result<String, String> {
        let line = crate::syntax::text::printable(&Vec::from_iter(text.split_whitespace()).join(" ")).into_owned();
        if line.is_empty() { Err("this is empty; fill it in".to_owned()) } else { Ok(line) }
    }
}

impl Word for Pattern {
    fn parse(text: &str) -> Result<Pattern, String> {
        <String as Word>::parse(text).map(Pattern)
    }
}

impl Word for PathBuf {
    /// A file written on Windows is used on other systems too.
    fn parse(text: &str) -> Result<PathBuf, String> {
        Ok(text.replace('\\', "/").into())
    }
}

impl Word for JsonPath {
    fn parse(text: &str) -> Result<JsonPath, String> {
        JsonPath::parse(text.trim()).map_err(|error| format!("this is not a JSONPath as in RFC 9535: {error}"))
    }
}

impl Word for Regex {
    fn parse(text: &str) -> Result<Regex, String> {
        Regex::new(text).map_err(|error| error.to_string())
    }
}

/// A [`Word`] in a file. It is parsed while it is read, so that a complaint has its position.
pub struct One<T>(pub T);

/// A list of [`Word`]s, or a single one.
pub struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Many<T> {
        Many(Vec::new())
    }
}

impl<'de, T: Word> Deserialize<'de> for One<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<One<T>, D::Error> {
        deserializer.deserialize_any(ReadOne(PhantomData))
    }
}

impl<'de, T: Word> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Many<T>, D::Error> {
        deserializer.deserialize_any(ReadMany(PhantomData))
    }
}

struct ReadOne<T>(PhantomData<T>);

impl<T: Word> Visitor<'_> for ReadOne<T> {
    type Value = One<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<One<T>, E> {
        T::parse(text).map(One).map_err(E::custom)
    }
}

struct ReadMany<T>(PhantomData<T>);

impl<'de, T: Word> Visitor<'de> for ReadMany<T> {
    type Value = Many<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text in quotes, or a list of such")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Many<T>, E> {
        T::parse(text).map(|word| Many(vec![word])).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Many<T>, A::Error> {
        let mut words = Vec::new();
        while let Some(One(word)) = items.next_element()? {
            words.push(word);
        }
        Ok(Many(words))
    }
}
