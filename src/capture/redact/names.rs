//! Which names mark a secret, and which values can be told from ordinary text.

use super::index::SHORTEST;

/// A value at least this long is never taken for a word.
const LONGEST_WORD: usize = 32;
/// More than any name that [`is_secret`] knows.
const LETTERS_READ: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Header,
    /// In a URL or a form.
    Parameter,
    /// In JSON that a client sent.
    RequestMember,
    ResponseMember,
    /// A flag or an environment variable.
    Setting,
}

/// Letter case and separators do not matter.
pub fn is_secret(name: &str, place: Place) -> bool {
    const ENDINGS: [&str; 14] = [
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "assertion",
        "credential",
        "codeverifier",
        "devicecode",
        "authorizationcode",
    ];
    if is_everyday(name) {
        return false;
    }
    let mut room = [0; LETTERS_READ];
    let letters = last_letters(name, &mut room);
    let ends = |ending: &&str| letters.last() == ending.as_bytes().last() && letters.ends_with(ending.as_bytes());
    let is = |whole: &&str| letters == whole.as_bytes();
    let (endings, wholes): (&[&str], &[&str]) = match place {
        Place::Header => (&["key", "auth", "authorization", "signature", "jwt"], &["dpop", "authenticationinfo"]),
        Place::Parameter => (
            &["key", "signature", "tokenhint", "authorization"],
            &["code", "codechallenge", "usercode", "auth", "jwt", "sig", "pass", "pwd", "otp", "config"],
        ),
        Place::RequestMember => (&[], &["code", "codechallenge"]),
        Place::ResponseMember => (&[], &[]),
        Place::Setting => (&["key", "credentials"], &["pass", "pat", "bearer"]),
    };
    ENDINGS.iter().any(ends) || endings.iter().any(ends) || wholes.iter().any(is)
}

/// In most exchanges, and so worth knowing at a glance.
fn is_everyday(name: &str) -> bool {
    matches!(
        name,
        "accept"
            | "accept-encoding"
            | "cache-control"
            | "connection"
            | "content-length"
            | "content-type"
            | "date"
            | "host"
            | "Host"
            | "server"
            | "transfer-encoding"
            | "user-agent"
    )
}

/// As many letters and digits as there is room for, in lower case.
fn last_letters<'a>(name: &str, room: &'a mut [u8]) -> &'a [u8] {
    let mut start = room.len();
    for (slot, letter) in room.iter_mut().rev().zip(name.bytes().rev().filter(u8::is_ascii_alphanumeric)) {
        *slot = letter.to_ascii_lowercase();
        start -= 1;
    }
    &room[start..]
}

/// Whether a secret is unlikely to occur as anything else. Replacing `test`, `2025-11-25` or
/// `refresh_token` wherever it stands would change what the messages say.
pub fn is_distinctive(secret: &str) -> bool {
    let all = |allowed: fn(u8) -> bool| secret.bytes().all(allowed);
    let is_number = all(|byte| !byte.is_ascii_alphabetic() && byte.is_ascii());
    let is_lower_or_camel = |word: &str| {
        word.split(|c: char| c.is_ascii_uppercase()).skip(1).all(|rest| rest.len() > 1)
            && word.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let is_word = secret.len() < LONGEST_WORD && secret.split(['_', '/', ' ']).all(is_lower_or_camel);
    let is_host = all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte))
        && secret
            .rsplit_once('.')
            .is_some_and(|(_, top)| top.len() <= 7 && top.bytes().all(|byte| byte.is_ascii_lowercase()));
    let is_location = is_host || secret.starts_with("http://") || secret.starts_with("https://");
    secret.len() >= SHORTEST && !is_number && !is_word && !is_location
}
