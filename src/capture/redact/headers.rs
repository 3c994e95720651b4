//! Secrets in HTTP headers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;

use super::edits::{Edits, Text};
use super::escapes::from_base64;
use super::names::{self, Place};
use super::store::{SecretStore, Trust};
use super::{Options, places};
use crate::protocol::names::header;
use crate::syntax::equal::same_in_any_case;
use crate::syntax::pseudonym;

const SCHEMES: [&str; 9] = ["bearer", "basic", "dpop", "digest", "token", "apikey", "api-key", "negotiate", "key"];

pub fn hide(name: &str, text: &mut impl Text, options: &Options, store: &mut SecretStore) {
    let (is, value) = (|wanted: &str| same_in_any_case(name, wanted), text.as_ref());
    if is("Cookie") {
        *text = value.split(';').map(|pair| hide_cookie(pair, name, store)).collect::<Vec<_>>().join(";").into();
    } else if is("Set-Cookie") {
        // Firefox puts several in one value.
        let hide_line = |line: &str| {
            let (pair, attributes) = line.split_at(line.find(';').unwrap_or(line.len()));
            hide_cookie(pair, name, store) + attributes
        };
        *text = value.split('\n').map(hide_line).collect::<Vec<_>>().join("\n").into();
    } else if options.headers.iter().any(|listed| is(listed)) {
        *text = hide_credentials(value, name, store).into();
    } else if is(header::LAST_EVENT_ID) {
        store.note_public(value.trim());
    } else if name.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("mcp-")) {
        // Session ids and the mirrors of the body have passes of their own.
    } else if names::is_secret(name, Place::Header) {
        *text = hide_credentials(value, name, store).into();
    } else {
        Edits::make(text, |bytes, edits| places::in_urls(bytes, Trust::Certain, store, edits));
    }
}

fn hide_cookie(pair: &str, role: &str, store: &mut SecretStore) -> String {
    let (name, value) = pair.split_at(pair.find('=').map_or(pair.len() - pair.trim_start().len(), |at| at + 1));
    let value = percent_decode_str(value.trim().trim_matches('"')).decode_utf8_lossy();
    name.to_owned() + &store.hide(&value, role, Trust::Certain)
}

/// The credential itself, and whether its scheme is `Basic`.
pub fn after_scheme(value: &str) -> (&str, bool) {
    let (mut secret, mut is_basic) = (value.trim(), false);
    loop {
        let (word, rest) = secret.split_once([' ', '\t']).unwrap_or((secret, ""));
        if !SCHEMES.iter().any(|scheme| scheme.eq_ignore_ascii_case(word.trim_end_matches(':'))) {
            return (secret, is_basic);
        }
        (secret, is_basic) = (rest.trim_start(), word.eq_ignore_ascii_case("basic"));
    }
}

/// Keeps the scheme and the spacing, which rules judge.
fn hide_credentials(value: &str, role: &str, store: &mut SecretStore) -> String {
    let (secret, is_basic) = after_scheme(value);
    let kept = value.trim_end().strip_suffix(secret).unwrap_or_default();
    let hidden = is_basic.then(|| hide_basic(secret, store)).flatten();
    let hidden = hidden.unwrap_or_else(|| store.hide(secret, role, Trust::Certain));
    [kept, &hidden, &value[value.trim_end().len()..]].concat()
}

/// The client's id stays readable, unless it comes alone and so is a key itself.
fn hide_basic(encoded: &str, store: &mut SecretStore) -> Option<String> {
    let pair = String::from_utf8(from_base64(encoded.as_bytes())?).ok()?;
    let (id, secret) = pair.split_once(':')?;
    if pseudonym::is_whole(secret) || pseudonym::is_whole(id) {
        return Some(encoded.to_owned());
    }
    let mut hide =
        |text: &str| store.hide(&percent_decode_str(text).decode_utf8_lossy(), "client_secret", Trust::Certain);
    let hidden = if secret.is_empty() { format!("{}:", hide(id)) } else { format!("{id}:{}", hide(secret)) };
    let hidden = BASE64.encode(hidden);
    store.learn(encoded, &hidden);
    Some(hidden)
}
