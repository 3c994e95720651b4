//! The one place that reads the words of a result, to tell a failure that was sent as a success.
//!
//! A result may hold any text, such as a log or a search hit, so only a short text that is nothing but a failure counts.
//! A match is never more than a warning.

use crate::syntax::json::{Document, Value};

/// A longer text is data.
const LONGEST_FAILURE: usize = 2048;
/// The words before the first colon or full stop are a label only if they are this short.
const LONGEST_LABEL: usize = 160;

/// Labels that start or end with these words say that something does not exist.
const MISSING_STARTS: [&str; 5] =
    ["unknown resource", "unknown prompt", "no such ", "could not find", "unable to find"];
const MISSING_ENDS: [&str; 2] = ["not found", "does not exist"];
const FAILURE_STARTS: [&str; 11] = [
    "failed to ",
    "unable to ",
    "could not ",
    "cannot read propert",
    "an error occurred",
    "an unexpected error",
    "missing required ",
    "invalid argument",
    "unknown tool",
    "access denied",
    "permission denied",
];
/// "Error handling: a guide" is a title, where "Error opening project: no designs" is a failure.
const TOPICS: [&str; 6] = ["handling", "logging", "reporting", "tracking", "monitoring", "budgeting"];
/// Beside names that start with `error`, a JSON object with any other member is a record that mentions a failure.
const ENVELOPE: [&str; 15] = [
    "success",
    "ok",
    "isError",
    "status",
    "object",
    "message",
    "detail",
    "details",
    "code",
    "reason",
    "hint",
    "suggestion",
    "type",
    "tool",
    "request_id",
];
const REFUSALS: [&str; 8] = ["error", "invalid", "missing", "required", "failed", "must ", "expected", "please"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    NotFound,
    Other,
}

impl Failure {
    /// Returns the failure that the string `text` reports, if it holds nothing else.
    #[inline]
    pub fn in_text(text: Value) -> Option<Failure> {
        let raw = Some(text.raw()).filter(|raw| raw.len() <= LONGEST_FAILURE)?.strip_prefix('"')?;
        // Most results are ruled out by how they start, without being unescaped or parsed.
        match raw.strip_prefix('{') {
            None if starts_as_log(raw) => None,
            None => in_prose(text.as_str()?),
            Some(members) if starts_as_record(members) => None,
            Some(_) => {
                let json = text.as_str()?;
                is_envelope(Document::parse(json.to_owned()).ok()?.root()).then(|| Failure::of_kind(json))
            }
        }
    }

    #[cold]
    fn of_kind(text: &str) -> Failure {
        let text = text.to_ascii_lowercase();
        let is_missing = MISSING_STARTS.iter().chain(&MISSING_ENDS).any(|words| text.contains(words));
        if is_missing { Failure::NotFound } else { Failure::Other }
    }
}

/// Returns true if the first line of an escaped text is directly followed by a second.
fn starts_as_log(raw: &str) -> bool {
    let (line, rest) = raw.split_once('\\').unwrap_or_default();
    let is_word = |c: char| c.is_ascii_alphanumeric();
    line.starts_with(is_word)
        && line.ends_with(is_word)
        && rest.strip_prefix('n').is_some_and(|it| it.starts_with(is_word))
}

/// Returns true if the first of an object's escaped `members` holds data, which no envelope of an error does.
fn starts_as_record(members: &str) -> bool {
    let first = members.strip_prefix("\\n").unwrap_or(members).trim_ascii_start().strip_prefix("\\\"");
    let Some((name, rest)) = first.and_then(|first| first.split_once('\\')) else { return false };
    let is_filled = |value: &str| !["null", "false", "0", r#"\"\""#, "[]", "{}"].iter().any(|it| value.starts_with(it));
    let value = rest.strip_prefix("\":").map(str::trim_ascii_start);
    value.is_some_and(|value| is_filled(value) && !value.starts_with("\\n")) && !is_of_envelope(name)
}

fn is_of_envelope(name: &str) -> bool {
    name.starts_with("error") || ENVELOPE.contains(&name)
}

fn in_prose(text: &str) -> Option<Failure> {
    // A mark such as a red cross may come first.
    let text =
        text.trim_start_matches(|c: char| c.is_whitespace() || c == '*' || !c.is_ascii() && !c.is_alphanumeric());
    let mut lines = text.lines();
    let line = lines.next()?;
    // A log goes on in the next line, where a failure stops, leaves a blank line or opens its details.
    let stands_alone = lines.next().is_none_or(str::is_empty) || line.ends_with([':', '[', '{']);
    if !stands_alone || !line.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return None;
    }
    let mut ends = line.bytes().enumerate().take(LONGEST_LABEL).filter(|(_, byte)| matches!(byte, b':' | b'.'));
    let end = ends.find(|(at, _)| line.as_bytes().get(at + 1).is_none_or(|next| matches!(next, b' ' | b'*')));
    let (label, rest) = end.map_or((line, ""), |(at, _)| line.split_at(at));
    let is_missing = label.len() <= LONGEST_LABEL
        && (MISSING_STARTS.iter().any(|words| starts(label, words))
            || MISSING_ENDS.iter().any(|words| ends_as(label, words)));
    let is_failure = is_missing
        || FAILURE_STARTS.iter().any(|words| starts(label, words))
        || rest.strip_prefix(':').is_some_and(|detail| is_error_label(label.trim_end_matches('*'), detail.trim()));
    is_failure.then(|| Failure::of_kind(line))
}

fn is_error_label(label: &str, detail: &str) -> bool {
    let mut words = label.split(' ');
    let is_action = |word: &str| {
        word.ends_with("ing") && !TOPICS.iter().any(|topic| word.eq_ignore_ascii_case(topic))
            || word == "while"
            || word.parse::<i32>().is_ok()
    };
    let is_error = starts(label, "error ") && words.clone().nth(1).is_some_and(is_action)
        || ["error", "exception", " failed"].iter().any(|word| ends_as(label, word)) && words.nth(2).is_none();
    // "Standard error: 0.03" and "Last error: none" are readings.
    is_error && detail.parse::<f64>().is_err() && !starts(label, "last ") && !starts(label, "no ")
}

fn starts(text: &str, words: &str) -> bool {
    text.get(..words.len()).is_some_and(|start| start.eq_ignore_ascii_case(words))
}

fn ends_as(text: &str, words: &str) -> bool {
    text.len().checked_sub(words.len()).and_then(|at| text.get(at..)).is_some_and(|end| end.eq_ignore_ascii_case(words))
}

fn is_envelope(object: Value) -> bool {
    let is_filled = |value: Value| !matches!(value.raw(), "null" | "false" | "0" | "\"\"" | "[]" | "{}");
    let is = |name, wanted| object.get(name).and_then(Value::as_bool) == Some(wanted);
    let says_error = object.get("error").is_some_and(is_filled)
        || ["status", "object"].iter().any(|name| object.get_str(name) == Some("error"));
    // Any other status is that of a job, which the tool reports with success.
    (says_error || is("success", false) || is("ok", false) || is("isError", true))
        && !(is("success", true) || is("ok", true))
        && object.get_str("status").is_none_or(|status| status == "error")
        && object.members().all(|(name, value)| is_of_envelope(name) || !is_filled(value))
}

/// What a result says in words: its text or, if that is JSON, the message in it.
pub struct Prose(String);

impl Prose {
    pub fn of(text: &str) -> Prose {
        let start = |text: &str| Prose(text[..text.floor_char_boundary(LONGEST_FAILURE)].trim().to_lowercase());
        let Ok(json) = Document::parse(text.to_owned()) else { return start(text) };
        let members = ["error", "message", "detail"].into_iter().filter_map(|name| json.root().get(name));
        start(members.chain([json.root()]).find_map(Value::as_str).unwrap_or_default())
    }

    /// Returns true if it is more than one English word, and so may be a refusal in any language.
    pub fn is_sentence(&self) -> bool {
        self.0.contains(' ') || !self.0.is_ascii()
    }

    /// Returns true if it opens with the words of a refusal, or with the name of `argument`.
    pub fn may_refuse(&self, argument: &str) -> bool {
        let opening = &self.0[..self.0.floor_char_boundary(LONGEST_LABEL)];
        let mut words = opening.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_'));
        // JavaScript writes this for an object that it has used as a string.
        REFUSALS.iter().any(|word| opening.contains(word))
            || !argument.is_empty()
                && !opening.contains("[object object]")
                && words.any(|word| word.eq_ignore_ascii_case(argument))
    }
}

#[cfg(test)]
mod tests {
    use super::{Document, Failure};

    fn read(text: &str) -> Option<Failure> {
        Failure::in_text(Document::parse(serde_json::to_string(text).unwrap()).unwrap().root())
    }

    #[test]
    fn tells_a_failure_from_data_that_mentions_one() {
        for text in [
            "Error: the disk is full",
            "❌ **Error:** no token",
            "Error opening project: no designs",
            "KeyError: 'city'",
            "MCP error: bad input",
            "Search failed: timeout",
            "Failed to save the note.\n\nCheck the folder.",
            "Error: [\n  {\"path\": []}\n]",
            r#"{"ok": false, "rows": []}"#,
            "{\n  \"rows\": [],\n  \"name\": \"\",\n  \"ok\": false\n}",
            r#"{"name":"","error":"No key"}"#,
            r"Failed to open C:\notes",
            r#"{"error": {"code": 401}}"#,
            r#"{"status": "error", "message": "No key"}"#,
        ] {
            assert!(read(text) == Some(Failure::Other), "{text}");
        }
        for text in ["Document a.docx does not exist", "Resource not found: a://b", r#"{"error": "User not found"}"#] {
            assert!(read(text) == Some(Failure::NotFound), "{text}");
        }
        for text in [
            "",
            "é:",
            "No results found.",
            "Error handling: a guide",
            "Errors: 0",
            "Standard error: 0.03",
            "Last error: none",
            "Tests failed: 3",
            "Error: connection refused\nRetrying\nConnected",
            "1. Fix for page not found",
            "app.log:7: Error: timeout",
            r#"{"error": null, "message": "Done"}"#,
            r#"{"status": "failed", "error": "timeout"}"#,
            r#"{"build": 12, "success": false, "error": "timeout"}"#,
            r#"[{"error": "timeout"}]"#,
        ] {
            assert!(read(text).is_none(), "{text}");
        }
    }
}
