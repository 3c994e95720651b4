//! Where secrets stand in URLs, forms, JSON and logs. These work on the text as it is, so that a
//! body which is broken or cut short still has its secrets found, and the rest stays untouched.

use std::sync::LazyLock;

use memchr::memmem;
use percent_encoding::percent_decode;
use regex::bytes::{Captures, Match, Regex};
use url::form_urlencoded::byte_serialize;

use super::edits::Edits;
use super::names::{self, Place};
use super::session_ids;
use super::store::{SecretStore, Trust};
use crate::syntax::json::Document;

/// A redirect inside a redirect inside a parameter.
const NESTED_URLS: usize = 3;

pub fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is a constant")
}

static USERINFO: LazyLock<Regex> = LazyLock::new(|| pattern(r#":\\?/\\?/([^\s/?#:@"<>\\]*)(?::([^\s/?#"<>\\]*))?@"#));
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:[?#]|&(?:amp;)?|\\u0026)([\w.%-]+)=((?:[^\s&#"<>\\]|\\/|\\u00(?:3[dD]|2[bB]))*)"#));
static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^\s*|&)([\w.%\[\]-]+)=([^&\r\n]*)"));
static MEMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r#""((?:[^"\\]|\\.)*)"(?:\s*:\s*"((?:[^"\\]|\\.)*)"?)?"#));
/// A part of a multipart form, or an input of an HTML one.
static INPUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"name=["']([\w.-]+)["'](?:\r?\n(?:[^\r\n]+\r?\n)*\r?\n([^\r\n]*)|[^<>]*?\svalue=["']([^"']*))"#)
});

/// Whether the text is meant as JSON-RPC, however faulty.
pub fn is_message(bytes: &[u8]) -> bool {
    static VERSION: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new("\"jsonrpc\""));
    let has = |member: &str| memmem::find(bytes, member.as_bytes()).is_some();
    VERSION.find(bytes).is_some()
        || has("\"method\"") && has("\"params\"")
        || has("\"result\"") && has("\"id\"") && !has("\"access_token\"")
}

pub fn in_request_body(bytes: &[u8], store: &mut SecretStore, edits: &mut Edits) {
    if !matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[')) {
        in_parameters(&FIELD, bytes, Trust::Certain, NESTED_URLS, store, edits);
    }
    in_body(bytes, Place::RequestMember, store, edits);
}

pub fn in_response_body(bytes: &[u8], store: &mut SecretStore, edits: &mut Edits) {
    // Some token endpoints answer with a form.
    if !bytes.trim_ascii().contains(&b' ') && !matches!(bytes.first(), Some(b'{' | b'[')) {
        in_parameters(&FIELD, bytes, Trust::Certain, NESTED_URLS, store, edits);
    }
    in_body(bytes, Place::ResponseMember, store, edits);
}

fn in_body(bytes: &[u8], place: Place, store: &mut SecretStore, edits: &mut Edits) {
    if bytes.contains(&b'"') {
        for (name, value) in MEMBER.captures_iter(bytes).filter_map(named) {
            let name = json_string(name.as_bytes());
            if names::is_secret(&name, place) {
                hide(value, &json_string(value.as_bytes()), &name, Trust::Certain, store, edits);
            }
        }
    }
    if memmem::find(bytes, b"name=").is_some() {
        for (name, value) in INPUT.captures_iter(bytes).filter_map(named) {
            let name = String::from_utf8_lossy(name.as_bytes());
            if names::is_secret(&name, Place::Parameter) {
                hide(value, &String::from_utf8_lossy(value.as_bytes()), &name, Trust::Certain, store, edits);
            }
        }
    }
    in_urls(bytes, Trust::Certain, store, edits);
}

pub fn in_urls(bytes: &[u8], trust: Trust, store: &mut SecretStore, edits: &mut Edits) {
    in_nested_urls(bytes, trust, NESTED_URLS, store, edits);
}

fn in_nested_urls(bytes: &[u8], trust: Trust, depth: usize, store: &mut SecretStore, edits: &mut Edits) {
    if memchr::memchr2(b'@', b'=', bytes).is_none() {
        return;
    }
    if bytes.contains(&b'@') {
        for found in USERINFO.captures_iter(bytes) {
            if let Some(secret) = found.get(2).filter(|password| !password.is_empty()).or(found.get(1)) {
                hide(secret, &percent_decode(secret.as_bytes()).decode_utf8_lossy(), "userinfo", trust, store, edits);
            }
        }
    }
    if bytes.contains(&b'=') && memchr::memchr3(b'?', b'#', b'&', bytes).is_some() {
        in_parameters(&PARAMETER, bytes, trust, depth, store, edits);
    }
}

fn in_parameters(finder: &Regex, bytes: &[u8], trust: Trust, depth: usize, store: &mut SecretStore, edits: &mut Edits) {
    for (name, raw) in finder.captures_iter(bytes).filter_map(named) {
        let (name, value) = (form_string(name.as_bytes()), form_string(raw.as_bytes()));
        if names::is_secret(&name, Place::Parameter) {
            hide(raw, &value, &name, trust, store, edits);
            continue;
        }
        if session_ids::is_parameter(&name) {
            if let Some(pseudonym) = session_ids::hide(&value, [], store) {
                edits.push(raw.range(), byte_serialize(pseudonym.as_bytes()).collect());
            }
            continue;
        }
        // Such as `resource`, which has to stay equal to the URL that it names.
        let mut nested = value.clone();
        if depth > 0 {
            Edits::make(&mut nested, |bytes, edits| in_nested_urls(bytes, trust, depth - 1, store, edits));
        }
        if nested != value {
            edits.push(raw.range(), byte_serialize(nested.as_bytes()).collect());
        } else if trust == Trust::Certain {
            store.note_public(&value);
        }
    }
}

/// The first group, and whichever later one matched.
fn named(found: Captures<'_>) -> Option<(Match<'_>, Match<'_>)> {
    Some((found.get(1)?, found.iter().skip(2).flatten().next()?))
}

pub fn hide(raw: Match, secret: &str, role: &str, trust: Trust, store: &mut SecretStore, edits: &mut Edits) {
    let pseudonym = store.hide(secret, role, trust);
    if pseudonym != secret {
        edits.push(raw.range(), pseudonym);
    }
}

pub fn json_string(inside: &[u8]) -> String {
    let inside = String::from_utf8_lossy(inside);
    let parsed = inside.contains('\\').then(|| Document::parse(format!("\"{inside}\"")).ok()).flatten();
    parsed.as_ref().and_then(|string| string.root().as_str()).unwrap_or(&inside).to_owned()
}

fn form_string(raw: &[u8]) -> String {
    percent_decode(json_string(raw).replace('+', " ").as_bytes()).decode_utf8_lossy().into_owned()
}
