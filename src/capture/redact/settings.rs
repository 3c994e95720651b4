//! The secrets among a server's variables, and on a command line.

use super::edits::Edits;
use super::names::{self, Credential};
use super::vault::{Trust, Vault, is_no_secret};
use super::{headers, members, places, url_keys, values, well_known};

/// A shorter text is too likely to be a word of the message that it is looked for in.
const SHORTEST_MASKED: usize = 4;

pub fn learn_variable(name: &str, value: &str, vault: &mut Vault) {
    if let Some(credential) = names::of_setting(name) {
        // `AUTH_HEADER` holds `Bearer X`, perhaps after the header's name.
        let credentials = value.split_once(": ").filter(|(header, _)| !header.contains([' ', '"']));
        let bare = headers::after_scheme(credentials.map_or(value, |(_, credentials)| credentials)).0;
        if credential == Credential::Password {
            learn(value, credential, vault);
        }
        learn(bare, credential, vault);
        if name.ends_with(['s', 'S']) {
            bare.split([',', ';', ' ', '\n']).for_each(|item| learn(item, credential, vault));
        }
    }
    if value.contains("://") {
        places::in_urls(value.as_bytes(), Trust::Configured, vault, &mut Edits::default());
        url_keys::urls_in(value).for_each(|url| url_keys::learn(url, vault));
    }
    // JSON, or a connection string, whose parts a semicolon or a space divides.
    if value.contains(['"', '=']) {
        let fields = if value.contains('"') { value.to_owned() } else { format!(";{}", value.replace(' ', ";")) };
        members::find(fields.as_bytes(), &mut |found| {
            // Its value has looked the part already.
            let credential = if found.credential == Credential::Possible { Credential::Key } else { found.credential };
            learn(found.value, credential, vault);
        });
    }
}

fn learn(value: &str, credential: Credential, vault: &mut Vault) {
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
        vault.learn_always(value, &(vault.pseudonym(value) + label));
    }
}

/// For the value of a flag or a variable on the server's command line.
pub fn trust_in(name: &str) -> Trust {
    if names::of_setting(name) == Some(Credential::Password) { Trust::Configured } else { Trust::Certain }
}

/// Returns the flag's name if the word after it is a secret.
pub fn secret_flag(word: &str) -> Option<&str> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    let is_secret = names::of_setting(name).is_some_and(|credential| credential != Credential::Possible);
    // After `--auth` comes a method as often as a credential.
    (is_secret && !word.contains('=') && !name.ends_with("auth")).then_some(name)
}

/// The text with an ellipsis in place of each secret among `words`, even if the text quotes only its start.
pub fn mask(text: &str, words: &[String]) -> String {
    let (line, mut edits, vault) = (words.join(" "), Edits::default(), &mut Vault::new(false));
    places::in_prose(line.as_bytes(), Trust::Guessed, vault, &mut edits);
    well_known::find(line.as_bytes(), vault, &mut edits);
    let mut secrets = Vec::from_iter(edits.spans().filter_map(|span| line.get(span)));
    // An error may also name the URL that a server redirects to.
    secrets.extend([&line, text].into_iter().flat_map(url_keys::urls_in).flat_map(url_keys::keys_in));
    let parts = Vec::from_iter(line.split(' '));
    secrets.extend(parts.windows(2).filter(|pair| secret_flag(pair[0]).is_some()).map(|pair| pair[1]));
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
