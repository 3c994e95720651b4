//! Keys in the path of an MCP endpoint, as hosted servers hand them out: `/s/KEY/mcp`.
//!
//! Other URLs keep their paths, which hold tenants and documents' ids. A key is learned, so the URLs
//! that repeat it, such as an OAuth `resource`, stay equal to the endpoint's.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::index::SHORTEST;
use super::store::SecretStore;
use super::values;
use crate::capture::record::{Request, value_of};
use crate::protocol::names::{header, media};
use crate::syntax::pseudonym;

/// The segments of a URL's or a reference's path that are keys, as they are spelled.
pub fn keys_in(url: &str) -> impl Iterator<Item = &str> {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let path = url.split_once("://").map_or(url, |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path));
    let before = std::iter::once("").chain(path.split('/'));
    before.zip(path.split('/')).filter(|(before, segment)| is_key(&decoded(segment), before)).map(|(_, key)| key)
}

/// The URL with an ellipsis in place of each key.
pub fn without_keys(url: &str) -> String {
    keys_in(url).fold(url.to_owned(), |shown, key| shown.replace(key, "…"))
}

/// The keys of one URL, for a file that is only ever read by someone who has that URL.
#[derive(Default)]
pub struct PathKeys(Vec<String>);

impl PathKeys {
    pub fn of(url: &str) -> PathKeys {
        PathKeys(keys_in(url).map(str::to_owned).collect())
    }

    pub fn conceal(&self, text: String) -> String {
        self.slots().fold(text, |text, (key, slot)| text.replace(key, &slot))
    }

    pub fn restore(&self, text: String) -> String {
        self.slots().fold(text, |text, (key, slot)| text.replace(&slot, key))
    }

    fn slots(&self) -> impl Iterator<Item = (&String, String)> {
        self.0.iter().enumerate().map(|(number, key)| (key, format!("<key {number}>")))
    }
}

fn is_key(segment: &str, before: &str) -> bool {
    let is_announced = || match before.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        "key" | "apikey" | "token" | "secret" => true,
        "s" | "k" | "t" | "u" | "keys" | "tokens" => {
            segment.len() >= 2 * SHORTEST || segment.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        }
        _ => false,
    };
    // As in `/u:KEY/`.
    let has_key = || segment.rsplit_once(':').is_some_and(|(label, key)| is_key(key, label));
    segment.len() >= SHORTEST
        && (values::looks_random(segment) || has_key() || is_announced() && !segment.contains(['{', '<', ' ']))
        && !pseudonym::is_in(segment)
}

fn decoded(segment: &str) -> Cow<'_, str> {
    percent_decode_str(segment).decode_utf8_lossy()
}

pub fn learn(url: &str, store: &mut SecretStore) {
    for key in keys_in(url).map(decoded) {
        store.learn_always(&key, &store.pseudonym(&key));
    }
}

/// For a command's word or a variable's value, which may hold URLs among other things.
pub fn urls_in(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '"', '\'', ',', '`', '…']).filter(|word| word.contains("://"))
}

/// Learns the keys in the URL of a request that is for an MCP endpoint.
pub fn learn_from(request: &Request, store: &mut SecretStore) {
    let keys = Vec::from_iter(keys_in(&request.url).map(decoded));
    if keys.is_empty() {
        return;
    }
    let has = |name, part| value_of(&request.headers, name).is_some_and(|value| value.contains(part));
    let path = request.url.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let is_certain = has(header::ACCEPT, media::EVENT_STREAM)
        || has(header::SESSION_ID, "")
        || has(header::METHOD, "")
        || path.contains("/.well-known/oauth-protected-resource")
        || matches!(path.rsplit('/').next(), Some("mcp" | "sse"));
    let is_likely = request.method == "POST" && has(header::CONTENT_TYPE, media::JSON);
    for key in keys {
        if is_certain || is_likely && !store.is_public(&key) {
            store.learn_always(&key, &store.pseudonym(&key));
        }
    }
}

/// Reads a server's text that is no message. An HTTP+SSE server announces an endpoint there, and an authorization
/// server lists URLs that take JSON too, but are not MCP's.
pub fn learn_from_response(text: &str, store: &mut SecretStore) {
    let field = |name: &str| text.split(['\r', '\n']).find_map(|line| Some(line.strip_prefix(name)?.trim()));
    if field("event:") == Some("endpoint") {
        learn(field("data:").unwrap_or_default(), store);
    } else if text.contains("_endpoint\"") {
        urls_in(&text.replace("\\/", "/")).flat_map(keys_in).for_each(|key| store.note_public(&decoded(key)));
    }
}
