//! Secrets that can be told by their form alone, wherever they stand.
//!
//! The pseudonym of one that rules report ends in a label, such as `-github-token`. The label travels with the text, so
//! the rule fires on every copy of a capture.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use percent_encoding::percent_decode_str;
use regex::bytes::Regex;

use super::edits::Edits;
use super::escapes::{self, Unescaped};
use super::places::pattern;
use super::store::{SecretStore, is_no_secret};
use super::values;
use crate::syntax::pseudonym;

pub struct SecretKind {
    /// As a finding calls it.
    pub name: &'static str,
    /// Holds nothing that JSON must escape, and starts with something that `prefilter` knows.
    pub pattern: &'static str,
    /// Captures store these.
    pub label: &'static str,
    /// What may follow the pattern, and still be part of the secret.
    rest: &'static str,
}

const fn kind(name: &'static str, label: &'static str, pattern: &'static str, rest: &'static str) -> SecretKind {
    SecretKind { name, pattern, label, rest }
}

const PRIVATE_KEY: SecretKind = kind(
    "a private key",
    "-private-key",
    r"-----BEGIN [A-Z ]{0,16}PRIVATE KEY-----(?:\\+[rn]|[\r\n ]){1,4}[A-Za-z0-9+/]{20}",
    r"(?:(?:\\+[rn]|[\r\n ])*[A-Za-z0-9+/=]+)*(?:(?:\\+[rn]|[\r\n ])*-----END [A-Z ]{0,16}PRIVATE KEY-----)?",
);
const URL_PASSWORD: SecretKind =
    kind("a URL with a password", "-url-password", r#"://[A-Za-z0-9._-]{1,64}:[^\x00-\x20"\\/@]{6,128}@"#, "");

pub const SECRET_KINDS: [SecretKind; 8] = [
    PRIVATE_KEY,
    kind("an AWS access key", "-aws-key", r"AKIA[A-Z2-7]{16}(?-u:\b)", ""),
    kind("a GitHub token", "-github-token", r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_[A-Za-z0-9_]{60}", r"\w*"),
    kind("a Slack token", "-slack-token", r"xox[abpr]-[0-9]{8,14}-[A-Za-z0-9-]{20}", "[A-Za-z0-9-]*"),
    kind("a Stripe key", "-stripe-key", r"[sr]k_live_[A-Za-z0-9]{24}", "[A-Za-z0-9]*"),
    kind("a model API key", "-model-key", r"sk-(?:ant|proj)-[A-Za-z0-9_-]{40}", r"[\w-]*"),
    kind("a Google API key", "-google-key", r"AIza[A-Za-z0-9_-]{35}", r"[\w-]*"),
    URL_PASSWORD,
];

/// These are replaced, but no rule reports them: they are for tests, or their form says too little.
const UNREPORTED: SecretKind = kind(
    "a token",
    "",
    concat!(
        r"sk-(?:svcacct|admin)-[\w-]{40,}|sk-[A-Za-z0-9]{32,}|[sr]k_test_[A-Za-z0-9]{24,}",
        r"|xapp-[0-9]-[A-Za-z0-9-]{20,}|ya29\.(?:[a-z]\.)?[\w-]{20,}|GOCSPX-[\w-]{20,}"
    ),
    "",
);

/// The length of an AWS key.
pub const SHORTEST_TOKEN: usize = 20;

fn token_kinds() -> impl Iterator<Item = &'static SecretKind> {
    SECRET_KINDS.iter().filter(|kind| kind.label != URL_PASSWORD.label).chain([&UNREPORTED])
}

/// A group for each kind.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&Vec::from_iter(token_kinds().map(|kind| format!("((?:{}){})", kind.pattern, kind.rest))).join("|"))
});
/// Wider than what rules report: the user may be absent, and the password short or with an `@` of its own.
static USERINFO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"://[\w.%+~-]{0,128}:([^\x00-\x20"\\/@]{1,512}(?:@[^\x00-\x20"'\\/@?#,;]{1,128})?)@"#));
static REPORTED_USERINFO: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{}", URL_PASSWORD.pattern)));

/// Documentation and masked values are full of these, so no rule reports them.
pub fn is_example(secret: &str) -> bool {
    const MARKS: [&str; 11] = ["example", "xxxx", "****", "pass", "secret", "your", "redacted", "...", "<", "{", "$"];
    let lower = secret.to_ascii_lowercase();
    MARKS.iter().any(|mark| lower.contains(mark))
}

/// The label of the first token in the text that rules would report, or nothing.
pub fn label_in(text: &str) -> &'static str {
    let mut reported = tokens(text.as_bytes()).filter(|(_, kind)| !kind.label.is_empty());
    reported.find(|(span, _)| !is_example(&text[span.clone()])).map_or("", |(_, kind)| kind.label)
}

pub fn find(bytes: &[u8], store: &mut SecretStore, edits: &mut Edits) {
    find_escaped(bytes, escapes::LAYERS, store, &mut |span, replacement| edits.push(span, replacement));
}

fn find_escaped(bytes: &[u8], layers: usize, store: &mut SecretStore, found: &mut dyn FnMut(Range<usize>, String)) {
    // The deepest layer goes first, since only there is a secret whole and spelled in one way.
    if layers > 0 && has_needless_escape(bytes) {
        let plain = Unescaped::of(bytes, b'\\');
        find_escaped(&plain.bytes, layers - 1, store, &mut |span, text| found(plain.source_of(span), text));
    }
    for (span, kind) in tokens(bytes) {
        let token = String::from_utf8_lossy(&bytes[span.clone()]);
        if !token.ends_with("EXAMPLE") && !token.to_ascii_lowercase().contains("xxxxxxxx") {
            let is_key_file = kind.label == PRIVATE_KEY.label;
            // The rule looks only at the start of a key file, in whose rest any word may turn up.
            let start = &token[..token.floor_char_boundary(if is_key_file { 60 } else { token.len().min(48) })];
            let label = if is_example(start) { "" } else { kind.label };
            found(span, store.pseudonym(&if is_key_file { on_one_line(&token) } else { token.to_string() }) + label);
        }
    }
    if memchr::memchr(b'@', bytes).is_some() {
        url_passwords(bytes, store, found);
    }
}

fn tokens(bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, &'static SecretKind)> {
    TOKEN.captures_iter(bytes).filter_map(|groups| {
        let (token, kind) = groups.iter().skip(1).zip(token_kinds()).find_map(|(token, kind)| Some((token?, kind)))?;
        // These also turn up within base64, and within words such as `task-proj-`.
        let may_be_chance = token.as_bytes().starts_with(b"A") || token.as_bytes().starts_with(b"sk-");
        (!may_be_chance || escapes::begins_word(bytes, token.start())).then_some((token.range(), kind))
    })
}

fn url_passwords(bytes: &[u8], store: &mut SecretStore, found: &mut dyn FnMut(Range<usize>, String)) {
    for (whole, raw) in USERINFO.captures_iter(bytes).filter_map(|groups| groups.get(0).zip(groups.get(1))) {
        let text = String::from_utf8_lossy(raw.as_bytes());
        let reported = REPORTED_USERINFO.find(whole.as_bytes()).map(|part| String::from_utf8_lossy(part.as_bytes()));
        let is_reported = reported.is_some_and(|part| !is_example(&part));
        let after_port =
            text.strip_prefix(|c: char| c.is_ascii_digit()).map(|rest| rest.trim_start_matches(char::is_numeric));
        let is_port = after_port.is_some_and(|rest| rest.starts_with(['?', ',', ';', ')']));
        let is_sample = text.starts_with(['<', '{', '$', '[', '*', '.'])
            || ["password", "pass", "passwd", "pwd", "secret"].iter().any(|word| word.eq_ignore_ascii_case(&text));
        if !is_port && !is_no_secret(&text) && !pseudonym::is_in(&text) && (is_reported || !is_sample) {
            let password = percent_decode_str(&text).decode_utf8_lossy();
            let pseudonym = store.hide_member(&password, values::is_searchable_password(&password));
            found(raw.range(), pseudonym + if is_reported { URL_PASSWORD.label } else { "" });
        }
    }
}

/// Returns true for `\/`, or an escape of a printable ASCII character, as PHP and .NET write them.
fn has_needless_escape(bytes: &[u8]) -> bool {
    memmem::find(bytes, b"\\/").is_some()
        || memmem::find_iter(bytes, b"\\u00").any(|at| matches!(bytes.get(at + 4), Some(b'2'..=b'7')))
}

/// A key file's lines are broken differently at each layer of escapes.
fn on_one_line(key: &str) -> String {
    key.replace("\\n", "").replace("\\r", "").replace(['\\', '\r', '\n', ' '], "")
}

/// Follows a key file that a program prints line by line, each line a frame of its own.
#[derive(Default)]
pub struct KeyFile {
    is_open: bool,
}

impl KeyFile {
    pub fn find_in_line(&mut self, line: &[u8], store: &SecretStore, edits: &mut Edits) {
        let text = line.trim_ascii_end();
        if !self.is_open {
            self.is_open = text.ends_with(b"PRIVATE KEY-----") && memmem::find(text, b"-----END").is_none();
            return;
        }
        let body = text.iter().rev().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).count();
        // A logger may put its prefix before each line, and the longest lines have 64 characters or more.
        if body >= 64 || body > 0 && body == text.trim_ascii_start().len() {
            let span = text.len() - body..text.len();
            edits.push(span.clone(), store.pseudonym(&String::from_utf8_lossy(&text[span])));
        } else {
            self.is_open = text.is_empty() || text.starts_with(b"Proc-Type:") || text.starts_with(b"DEK-Info:");
        }
    }
}
