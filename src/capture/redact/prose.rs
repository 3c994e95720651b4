//! Secrets that follow a label in running text: logs, errors and command lines.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::custom::json_of;
use super::edits::Edits;
use super::escapes::Unescaped;
use super::places::{self, pattern};
use super::store::{SecretStore, Trust};
use super::{names, values};
use crate::capture::record::FrameKind;
use crate::syntax::json::{Document, Value};

static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let name = concat!(
        r"(?:token|secret|passw(?:or)?d|passphrase|(?:api|[-_])key|authorization|assertion|verifier|credentials?",
        r"|api[-_]?keys|[-_](?:pat|pass|pwd|pw|creds|jwt)|--auth|auth_header)(?:_base|[-_]?\d{1,2})?"
    );
    let flag = format!(r"--(?:[\w-]*{name}|pat|pass|pwd|pw|creds|jwt|auth)");
    let scheme = r"(?:(?:bearer|basic|dpop|token) +)?";
    let value = format!(r#"(?:\\?"{scheme}([^"\\]*)|'{scheme}([^']*)|{scheme}([^\s"'`,;&\\(){{}}\[\]]+))"#);
    let others = r#"bearer +([\w.~+/=-]{8,})|cookie: *([^\r\n"']+)|--user[= ]["']?[\w.@-]+:([^\s"'\\]+)"#;
    pattern(&format!(r#"(?i){name}\\?["']?[ \t]*[:=][ \t]*{value}|{flag} +{value}|{others}"#))
});

pub fn find(bytes: &[u8], trust: Trust, store: &mut SecretStore, edits: &mut Edits) {
    places::in_urls(bytes, trust, store, edits);
    find_labelled(bytes, trust, store, edits);
}

fn find_labelled(bytes: &[u8], trust: Trust, store: &mut SecretStore, edits: &mut Edits) {
    // Most words of a command have nothing that could follow a label, and then `wrap` need not compile the pattern.
    if memchr::memchr3(b':', b'=', b' ', bytes).is_none() || !LABELLED.is_match(bytes) {
        return;
    }
    let mut done = 0;
    while let Some(found) = LABELLED.captures_at(bytes, done) {
        let mut groups = found.iter().flatten();
        let (Some(whole), Some(value)) = (groups.next(), groups.next()) else { return };
        let earlier = bytes[done..whole.start()].iter().rev().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let label = String::from_utf8_lossy(&bytes[whole.start() - earlier..value.start()]).to_ascii_lowercase();
        let text = String::from_utf8_lossy(value.as_bytes());
        if is_ordinary(&label, &text, trust) {
            // It may be the next label.
            done = value.start();
        } else {
            places::hide(value, &text, "command", trust, store, edits);
            done = whole.end();
        }
    }
}

/// Returns true if what follows the label is no secret, as in `token: connection refused`.
fn is_ordinary(label: &str, value: &str, trust: Trust) -> bool {
    /// Any other word may be somebody's password.
    const ABOUT_PASSWORDS: &str = "is was must should cannot not no yes or and required missing invalid incorrect \
        wrong expected environment variable field option argument flag authentication";
    let name = label.split([':', '=', ' ']).next().unwrap_or_default();
    if names::is_lookup_key(name) {
        return !values::looks_random(value);
    } else if name == "--auth" {
        return names::is_auth_method(value);
    } else if name == "--user" {
        return value.bytes().all(|byte| byte.is_ascii_digit());
    }
    // A command line has no sentences.
    let may_be_sentence = trust == Trust::Guessed && label.ends_with([' ', '\t']) && !label.contains(['=', '"', '\'']);
    let word = value.split(' ').next().unwrap_or_default();
    if name.contains("pass") || name.contains("pw") {
        may_be_sentence && names::is_any(&word.trim_end_matches('.').to_ascii_lowercase(), ABOUT_PASSWORDS)
    } else {
        may_be_sentence && values::is_plain_word(word) && !value.contains('=')
    }
}

/// Reads a server's body that is no message, or the errors in a message. JSON is edited only within its strings.
pub fn find_in_errors(bytes: &[u8], kind: FrameKind, is_message: bool, store: &mut SecretStore, edits: &mut Edits) {
    if !LABELLED.is_match(bytes) && memchr::memchr(b'\\', bytes).is_none() {
        return;
    }
    let Ok(document) = Document::parse(json_of(bytes, kind)) else {
        return find_labelled(bytes, Trust::Guessed, store, edits);
    };
    let root = document.root();
    let mut pending = if is_message { root.items().chain([root]).filter_map(error_in).collect() } else { vec![root] };
    while let Some(value) = pending.pop() {
        // Rules compare scopes, URNs and URLs, which only look as if they had labels.
        let members = value.members().filter(|(name, _)| !name.contains("scope"));
        pending.extend(value.items().chain(members.map(|(_, member)| member)));
        if value.as_str().is_some_and(|text| text.contains(' ') || text.contains('=') && !text.contains("://")) {
            let inside = value.span().start + 1..value.span().end - 1;
            let (plain, mut inner) = (Unescaped::of(&bytes[inside.clone()], b'\\'), Edits::default());
            find_labelled(&plain.bytes, Trust::Guessed, store, &mut inner);
            for (span, replacement) in inner.0 {
                let span = plain.source_of(span);
                edits.push(inside.start + span.start..inside.start + span.end, replacement);
            }
        }
    }
}

/// A tool's error counts too, unless its text has to stay equal to structured content.
fn error_in(message: Value<'_>) -> Option<Value<'_>> {
    let has_failed = |result: &Value| {
        result.get("isError").is_some_and(|flag| flag.raw() == "true") && result.get("structuredContent").is_none()
    };
    message.get("error").or_else(|| message.get("result").filter(has_failed)?.get("content"))
}
