//! Which names mark a secret.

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
    if is_common_header(name) {
        return false;
    }
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let name = name.rsplit_once(['-', '_']).filter(|(_, last)| is_number(last)).map_or(name, |(first, _)| first);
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
    };
    let is_short_form = || {
        ["pat", "pass", "pwd", "creds", "credentials"].iter().any(|word| ends(word) && ends_in_word(name, word))
            && !ends(&"allowcredentials")
    };
    ENDINGS.iter().any(ends)
        || endings.iter().any(ends)
        || wholes.iter().any(is)
        || matches!(place, Place::Header | Place::Parameter) && is_short_form()
}

/// How surely the name of a member, a flag or a variable says that its value is a credential.
#[derive(Clone, Copy, PartialEq)]
pub enum Credential {
    /// People choose these, so the value may be a word or a number.
    Password,
    Key,
    /// The name has other meanings too, so the value has to look the part.
    Possible,
}

/// How the names of members end, by what they say of the value.
pub const PASSWORDS: &str = "password passwords passwd passphrase passcode dbpass smtppass userpass dbpwd \
    passwordconfirmation passwordconfirm";
pub const KEYS: &str = "secret apikey apikeys accesskey secretkey secretkeybase privatekey signingkey encryptionkey \
    masterkey accountkey subscriptionkey licensekey servicerolekey accesstoken accesstokens refreshtoken idtoken \
    authtoken apitoken bearertoken sessiontoken securitytoken bottoken privatetoken githubtoken githubpat \
    clientassertion codeverifier authheader authorizationheader secretvalue secretstring apikeyvalue \
    privatekeypem openaikey anthropickey stripekey";
pub const POSSIBLE: &str = "token authorization credential credentials cookie cookies pwd jwt bearer sshkey appkey \
    consumerkey";

/// For a name inside a message, where a tool may call an argument whatever it likes.
pub fn of_member(name: &str) -> Option<Credential> {
    /// What comes before `token` when it marks a place in a list, a request, a word or a coin.
    const OTHER_TOKENS: &str = "page paging pagination next previous prev progress continuation continue cursor \
        sync delta scroll resume resumption start starting end last first after before from to cancel cancellation \
        idempotency request client change lock version stop eos bos pad input output base quote buy sell";
    let mut room = [0; LETTERS_READ];
    let letters = last_letters(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_'), &mut room);
    if ends_with_any(letters, PASSWORDS) {
        Some(Credential::Password)
    } else if ends_with_any(letters, KEYS) {
        Some(Credential::Key)
    } else if let Some(before) = letters.strip_suffix(b"token") {
        let last_word = words(name).into_iter().rev().find(|word| word != "token");
        let is_other = before.ends_with(b"page") || last_word.is_some_and(|word| is_any(&word, OTHER_TOKENS));
        (!is_other).then_some(Credential::Possible)
    } else {
        // These also end `bypass` and `compat`.
        let is_short_form =
            ["pass", "pat"].iter().any(|word| letters.ends_with(word.as_bytes()) && ends_in_word(name, word));
        (is_short_form || ends_with_any(letters, POSSIBLE)).then_some(Credential::Possible)
    }
}

/// Returns true if a message's member of this name may hold a credential.
pub fn names_credential(name: &str) -> bool {
    of_member(name).is_some()
}

/// For a flag or an environment variable.
pub fn of_setting(name: &str) -> Option<Credential> {
    const KEY_ENDINGS: &str = "token tokens secret secrets key keys credential credentials assertion";
    /// These also end ordinary words, such as `bypass` and `compat`.
    const PASSWORD_WORDS: &str = "pass pwd pw";
    const KEY_WORDS: &str = "pat auth authorization bearer jwt creds cookie";
    const QUALIFIERS: &str = "base base64 b64 header value string json hex old new dev prod staging test";
    /// What ends the name of a setting that is about a secret, but holds none.
    const ABOUT: &str = "file path dir url uri endpoint host id name user username sock arn type";
    let kind = |word: &String| {
        if ends_with_any(word.as_bytes(), PASSWORDS) || is_any(word, PASSWORD_WORDS) {
            Some(Credential::Password)
        } else {
            (ends_with_any(word.as_bytes(), KEY_ENDINGS) || is_any(word, KEY_WORDS)).then_some(Credential::Key)
        }
    };
    if name == "PWD" {
        return None;
    } else if is_lookup_key(name) {
        return Some(Credential::Possible);
    }
    let mut words = words(name);
    while words.pop_if(|word| word.bytes().all(|byte| byte.is_ascii_digit()) || is_any(word, QUALIFIERS)).is_some() {}
    let last = words.last().map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned())?;
    let is_possible = || !is_any(&last, ABOUT) && words.iter().any(|word| kind(word).is_some());
    kind(&last)
        .or(of_member(name).filter(|kind| *kind == Credential::Key))
        .or(is_possible().then_some(Credential::Possible))
}

/// Returns true for a name such as `SORT_KEY`, whose value more likely finds something than unlocks it.
pub fn is_lookup_key(name: &str) -> bool {
    const USES: &str = "cache sort partition primary foreign idempotency routing shard row range group order lookup \
        index object project issue space";
    matches!(&words(name)[..], [.., before, last] if is_any(last, "key keys") && is_any(before, USES))
}

/// After `--auth` comes a method as often as a credential.
pub fn is_auth_method(value: &str) -> bool {
    let is_word = |word: &str| super::values::is_plain_word(word) || is_any(word, "oauth2 jwt mtls ntlm");
    value.split(['-', '_']).all(is_word)
}

fn ends_in_word(name: &str, word: &str) -> bool {
    words(name).last().is_some_and(|last| last == word)
}

/// In lower case, cut at separators and at the humps of camel case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut is_after_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((is_after_lower && c.is_ascii_uppercase()).then_some(' '));
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        is_after_lower = c.is_ascii_lowercase();
    }
    spaced.split_ascii_whitespace().map(str::to_owned).collect()
}

pub fn is_any(word: &str, listed: &str) -> bool {
    listed.split(' ').any(|one| one == word)
}

fn ends_with_any(letters: &[u8], endings: &str) -> bool {
    endings.as_bytes().split(|byte| *byte == b' ').any(|ending| letters.ends_with(ending))
}

/// In most exchanges, and so worth knowing at a glance.
fn is_common_header(name: &str) -> bool {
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
