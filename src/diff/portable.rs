//! Writes a definition so that it is the same on every run and machine.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::capture::redact::names_credential;
use crate::syntax::{fingerprint, pseudonym};

const REDACTED: &str = "[redacted]";
/// A longer `data:` URI, such as an icon, is replaced with its hash.
const LONGEST_DATA_URI: usize = 256;

/// A pseudonym differs from run to run.
static PSEUDONYM: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("{}[0-9a-f]{{16}}", pseudonym::PREFIX)).ok());

/// The paths and addresses of this machine that a server may mention, each with what stands for it.
#[derive(Clone, Default)]
pub struct Placeholders(Vec<(String, &'static str)>);

impl Placeholders {
    /// Of two equal texts the first counts, and otherwise the longer.
    pub fn add(&mut self, text: &str, placeholder: &'static str) {
        let text = text.trim_end_matches(['/', '\\']);
        // The root, or a drive, is no sign of any one machine.
        if text.len() > "C:".len() {
            self.0.push((text.to_owned(), placeholder));
            self.0.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        }
    }

    pub fn text(&self, text: &str) -> String {
        let masked = PSEUDONYM.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, REDACTED));
        self.0.iter().fold(masked.into_owned(), |text, (local, placeholder)| replace_whole(&text, local, placeholder))
    }

    /// Also sorts the members of each object, and writes `1.0` as `1`.
    pub fn value(&self, value: Value) -> Value {
        match value {
            Value::String(text)
                if text.starts_with("data:") && text.len() > LONGEST_DATA_URI && !text.contains(' ') =>
            {
                json!(format!("data:sha256,{}", fingerprint(text, 32)))
            }
            Value::String(text) => Value::String(self.text(&text)),
            Value::Number(number) if pseudonym::is_number(&number.to_string()) => json!(REDACTED),
            Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
                Some(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => json!(float as i64),
                _ => Value::Number(number),
            },
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(members) => {
                let members = members
                    .into_iter()
                    .map(|(name, member)| (self.text(&name), self.value(without_default_secret(&name, member))));
                let mut members = Map::from_iter(members);
                members.sort_keys();
                Value::Object(members)
            }
            other => other,
        }
    }
}

/// A capture keeps schemas as they are, but a server may have read an argument's default from its own settings.
fn without_default_secret(name: &str, mut schema: Value) -> Value {
    let is_choice = schema.get("enum").is_some();
    if let Some(Value::String(default)) = schema.get_mut("default")
        && !default.is_empty()
        && !is_choice
        && names_credential(name)
    {
        REDACTED.clone_into(default);
    }
    schema
}

/// Leaves `local` where it is only a part of a longer name, or the end of another path or URL.
fn replace_whole(text: &str, local: &str, placeholder: &str) -> String {
    let is_of_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(local) {
        let (before, after) = (&text[..start], &text[start + local.len()..]);
        let is_continuation = before.ends_with(|c| is_of_name(c) || matches!(c, '.' | '}' | '~'));
        if !is_continuation && !after.strip_prefix('.').unwrap_or(after).starts_with(is_of_name) {
            replaced.extend([&text[copied..start], placeholder]);
            copied = start + local.len();
        }
    }
    replaced + &text[copied..]
}
