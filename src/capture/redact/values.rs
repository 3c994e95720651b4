//! Which values can be told from ordinary text.

use super::index::SHORTEST;

/// A value at least this long is never taken for a word.
const LONGEST_WORD: usize = 32;

/// Whether a secret is unlikely to occur as anything else. Replacing `test`, `2025-11-25` or
/// `refresh_token` wherever it stands would change what the messages say.
pub fn is_distinctive(secret: &str) -> bool {
    let is_lower_or_camel = |word: &str| {
        word.split(|c: char| c.is_ascii_uppercase()).skip(1).all(|rest| rest.len() > 1)
            && word.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let is_word = secret.len() < LONGEST_WORD && secret.split(['_', '/', ' ']).all(is_lower_or_camel);
    secret.len() >= SHORTEST && !is_word && !is_number_or_location(secret)
}

/// Returns true if a secret may also occur as ordinary text, such as `airflow` or `my-project`.
pub fn is_wordlike(secret: &[u8]) -> bool {
    let is_hyphenated = secret.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'-');
    secret.len() < LONGEST_WORD && (is_hyphenated || str::from_utf8(secret).is_ok_and(|text| !is_distinctive(text)))
}

/// Returns true for what a sentence goes on with: a word, a status code or a file's path.
pub fn is_plain_word(text: &str) -> bool {
    const LONGEST_PLAIN: usize = 16;
    let word = text.trim_end_matches(['.', ':', '!', '?']);
    let word = word.strip_prefix("invalid_").unwrap_or(word);
    let has_one_case = word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
        || word.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_word = word.starts_with(|c: char| c.is_ascii_alphabetic())
        && has_one_case
        && word.bytes().any(|byte| b"aeiouy".contains(&byte.to_ascii_lowercase()));
    let is_path = ["/", "./", "~/"].iter().any(|start| word.starts_with(start)) && word.contains('.');
    is_word && word.len() <= LONGEST_PLAIN || word.len() <= 3 && !word.contains(char::is_alphabetic) || is_path
}

/// Returns true for a value that only turns something on or off, as in `?password=true`.
pub fn is_switch(value: &str) -> bool {
    ["true", "false", "yes", "no", "1", "0", "required", "optional"].iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// A password may be a word, unless messages use that word themselves or everybody knows it.
pub fn is_searchable_password(password: &str) -> bool {
    const SHORTEST_PASSWORD: usize = 6;
    const COMMON: &str = "passwords passphrase changeme postgresql mariadb mongodb rabbitmq elasticsearch localhost \
        administrator username examples database development production testing enabled disabled secrets mcplint \
        jsonrpc methods params results errors messages initialized notifications capabilities experimental extensions \
        protocolversion clientinfo serverinfo instructions resources templates subscriptions subscribe unsubscribe \
        prompts arguments completions completed cancelled working failed progresstoken logging sampling elicitation \
        createmessage accepted declined structuredcontent contents inputschema outputschema requestedschema \
        additionalproperties description annotations required optional defaults objects strings numbers integer \
        boolean minimum maximum pattern format priority audience assistant metadata nextcursor listchanged discover \
        warning critical emergency notice public private status reason values mimetype application/json \
        io.modelcontextprotocol authorization bearer";
    password.len() >= SHORTEST_PASSWORD
        && !is_number_or_location(password)
        && !COMMON.split(' ').any(|word| word.contains(&password.to_ascii_lowercase()))
}

/// Returns true if the text reads like the output of a random generator, and not like words, a version or a date.
pub fn looks_random(text: &str) -> bool {
    const SHORTEST_RANDOM: usize = 12;
    let changes = |part: &str, is_change: fn(u8, u8) -> bool| {
        part.as_bytes().windows(2).filter(|pair| is_change(pair[0], pair[1])).count()
    };
    let count = |part: &str, is_counted: fn(&u8) -> bool| part.bytes().filter(is_counted).count();
    let is_random_part = |part: &str| {
        let (length, digits) = (part.len(), count(part, u8::is_ascii_digit));
        length >= 10 && changes(part, |a, b| a.is_ascii_digit() != b.is_ascii_digit()) >= 3
            || length >= 12 && digits >= 5 && digits < length
            || length >= 16 && part.bytes().all(|byte| byte.is_ascii_hexdigit())
            || length >= 24 && (digits > 0 || count(part, |byte| b"aeiouAEIOU".contains(byte)) * 4 < length)
    };
    let has_random_case = changes(text, |a, b| a.is_ascii_lowercase() && b.is_ascii_uppercase()) >= 2
        && count(text, u8::is_ascii_uppercase) * 2 >= count(text, u8::is_ascii_lowercase);
    let parts = || text.split(|c: char| !c.is_ascii_alphanumeric());
    let hex_lengths = parts().filter(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit())).map(str::len);
    let has_uuid = || Vec::from_iter(hex_lengths).windows(5).any(|lengths| lengths == [8, 4, 4, 4, 12]);
    text.len() >= SHORTEST_RANDOM
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+/=".contains(&byte))
        && (has_random_case || parts().any(is_random_part) || has_uuid())
}

fn is_number_or_location(secret: &str) -> bool {
    let all = |allowed: fn(u8) -> bool| secret.bytes().all(allowed);
    let is_number = all(|byte| !byte.is_ascii_alphabetic() && byte.is_ascii());
    let is_host = all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte))
        && secret
            .rsplit_once('.')
            .is_some_and(|(_, top)| top.len() <= 7 && top.bytes().all(|byte| byte.is_ascii_lowercase()));
    is_number || is_host || secret.starts_with("http://") || secret.starts_with("https://")
}
