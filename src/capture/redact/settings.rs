//! The secrets among a server's variables, and on a command line.

use super::edits::Edits;
use super::names::{self, Credential, Place};
use super::store::{SecretStore, Trust, is_no_secret};
use super::{headers, members, places, prose, url_keys, values, well_known};

/// A shorter text is too likely to be a word of the message that it is looked for in.
const SHORTEST_MASKED: usize = 4;

pub fn learn_variable(name: &str, value: &str, store: &mut SecretStore) {
    if let Some(credential) = names::of_setting(name) {
        // `AUTH_HEADER` holds `Bearer X`, perhaps after the header's name.
        let credentials = value.split_once(": ").filter(|(header, _)| !header.contains([' ', '"']));
        let bare = headers::after_scheme(credentials.map_or(value, |(_, credentials)| credentials)).0;
        if credential == Credential::Password {
            learn(value, credential, store);
        }
        learn(bare, credential, store);
        if name.ends_with(['s', 'S']) {
            bare.split([',', ';', ' ', '\n']).for_each(|item| learn(item, credential, store));
        }
    }
    if value.contains("://") {
        places::in_urls(value.as_bytes(), Trust::Configured, store, &mut Edits::default());
        url_keys::urls_in(value).for_each(|url| url_keys::learn(url, store));
    }
    // As Go's MySQL driver takes it: `user:password@tcp(host)/database`.
    let login = ["@tcp(", "@unix("].iter().find_map(|network| value.rsplit_once(network));
    if let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) {
        learn(password, Credential::Password, store);
    }
    if name.to_ascii_lowercase().contains("header") {
        let fields = value.split([',', ';', '\n']).filter_map(|field| field.split_once([':', '=']));
        for (_, credentials) in fields.filter(|(header, _)| names::is_secret(header.trim(), Place::Header)) {
            learn(headers::after_scheme(credentials).0, Credential::Key, store);
        }
    }
    // JSON, or a connection string, whose parts a semicolon or a space divides.
    if value.contains(['"', '=']) {
        let fields = if value.contains('"') { value.to_owned() } else { format!(";{}", value.replace(' ', ";")) };
        members::find(fields.as_bytes(), &mut |found| {
            // Its value has looked the part already.
            let credential = if found.credential == Credential::Possible { Credential::Key } else { found.credential };
            learn(found.value, credential, store);
        });
    }
}

/// Returns true if a variable of this name holds a key or a password.
pub fn is_secret_name(name: &str) -> bool {
    names::of_setting(name).is_some_and(|credential| credential != Credential::Possible)
}

pub fn learn(value: &str, credential: Credential, store: &mut SecretStore) {
    /// A shorter number is too likely to be a count or a date.
    const FEWEST_DIGITS: usize = 9;
    let is_number = value.len() >= FEWEST_DIGITS && value.bytes().all(|byte| byte.is_ascii_digit());
    if credential == Credential::Password && is_number {
        return store.learn_always(value, &store.numeric_pseudonym(value));
    }
    let is_searchable = match credential {
        Credential::Password => values::is_searchable_password(value),
        Credential::Key => {
            values::is_distinctive(value)
                || value.len() >= 12 && values::is_searchable_password(value) && !value.contains('/')
        }
        Credential::Possible => values::looks_random(value) && !value.starts_with('/'),
    };
    if is_searchable && !is_no_secret(value) {
        // The search for a longer value would otherwise cover the token in it, which a rule reports.
        let label = if value.len() >= well_known::SHORTEST_TOKEN { well_known::label_in(value) } else { "" };
        store.learn_always(value, &(store.pseudonym(value) + label));
    }
}

/// For the value of a flag or a variable on the server's command line.
pub fn trust_in(name: &str) -> Trust {
    if names::of_setting(name) == Some(Credential::Password) { Trust::Configured } else { Trust::Certain }
}

/// The secret that a word of a command line ends in, after the name of the flag or variable that it is for.
pub fn secret_in<'a>(previous: &'a str, word: &'a str) -> Option<(&'a str, &'a str)> {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let is_flag = previous.starts_with('-') && is_name(previous) && !word.starts_with('-');
    let after_flag = is_flag.then_some((previous, word));
    let assigned = word.split_once('=').filter(|(name, _)| is_name(name));
    after_flag.into_iter().chain(assigned).find_map(|(name, value)| secret_of(name.trim_start_matches('-'), value))
}

fn secret_of<'a>(name: &'a str, value: &'a str) -> Option<(&'a str, &'a str)> {
    if matches!(name, "u" | "user" | "proxy-user") {
        // Docker takes `--user 1000:1000`, and `-u` may also stand for a URL.
        let (_, password) = value.split_once(':')?;
        let is_other = password.starts_with(['/', '\\']) || password.bytes().all(|byte| byte.is_ascii_digit());
        return (!is_other).then_some(("password", password));
    }
    let credential = names::of_setting(name).filter(|credential| *credential != Credential::Possible)?;
    let is_method = name.to_ascii_lowercase().ends_with("auth") && names::is_auth_method(value);
    let bare = if credential == Credential::Password { value } else { headers::after_scheme(value).0 };
    (!is_method).then_some((name, if value.ends_with(bare) { bare } else { value }))
}

/// The text with an ellipsis in place of each secret among `words`, even if the text quotes only its start.
pub fn mask(text: &str, words: &[String]) -> String {
    let (line, mut edits, store) = (words.join(" "), Edits::default(), &mut SecretStore::new(false));
    prose::find(line.as_bytes(), Trust::Certain, store, &mut edits);
    well_known::find(line.as_bytes(), store, &mut edits);
    let mut secrets = Vec::from_iter(edits.spans().filter_map(|span| line.get(span)));
    // An error may also name the URL that a server redirects to.
    secrets.extend([&line, text].into_iter().flat_map(url_keys::urls_in).flat_map(url_keys::keys_in));
    let parts = Vec::from_iter(line.split(' '));
    secrets.extend(parts.windows(2).filter_map(|pair| Some(secret_in(pair[0], pair[1])?.1)));
    // A shell may have filled in a variable where its name was wanted, or split a header into words.
    let is_stray_key = |part: &&str| values::looks_random(part) && !part.contains(['/', '.', '=']) && !is_file(part);
    secrets.extend(parts.iter().map(|part| part.trim_matches(['$', '{', '}'])).filter(is_stray_key));
    secrets.retain(|secret| secret.len() >= SHORTEST_MASKED && !secret.starts_with(['$', '-']) && !is_file(secret));
    secrets.retain(|secret| !headers::after_scheme(secret).0.is_empty());
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| {
        let starts = secret.char_indices().skip(SHORTEST_MASKED).map(|(end, _)| format!("{}…", &secret[..end]));
        starts.take(text.len()).fold(text.replace(secret, "…"), |text, start| text.replace(&start, "…"))
    })
}

fn is_file(word: &str) -> bool {
    std::path::Path::new(word).exists()
}
