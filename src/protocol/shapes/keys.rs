//! The grammar of `_meta` keys, which extension identifiers share.

/// The protocol's own prefix, which nearly every key has.
const USUAL_PREFIX: &str = "io.modelcontextprotocol/";

/// What is wrong with a key, as the end of a sentence about it.
pub fn flaw(key: &str) -> Option<&'static str> {
    let (prefix, name) = match key.strip_prefix(USUAL_PREFIX) {
        Some("protocolVersion" | "clientCapabilities" | "clientInfo" | "serverInfo") => return None,
        Some(name) => (None, name),
        None => key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name)),
    };
    let is_label = |label: &str| label.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(label, b"-");
    if prefix.is_some_and(|prefix| !prefix.split('.').all(is_label)) {
        Some("has a bad prefix: each label starts with a letter, ends with a letter or digit, and may hold hyphens")
    } else if !name.is_empty() && !is_word(name, b"-_.") {
        Some("has a bad name: it starts and ends with a letter or digit, and may hold `-`, `_` and `.`")
    } else {
        None
    }
}

pub fn extension_flaw(identifier: &str) -> Option<&'static str> {
    flaw(identifier).or((!identifier.contains('/')).then_some("needs a prefix, such as `com.example/`"))
}

/// Returns the prefix in reverse DNS order, if it is clearly a domain name that was not reversed.
pub fn reversed_prefix(key: &str) -> Option<String> {
    /// These top-level domains are hardly ever the name of a product.
    const PLAIN_ENDINGS: &[&str] = &["com", "org", "edu", "gov"];
    /// These top-level domains also name products, as in `com.example.ai`.
    const WORD_ENDINGS: &[&str] = &["net", "io", "ai", "dev", "app", "cloud", "tech", "tools", "xyz", "info"];
    if key.starts_with(USUAL_PREFIX) {
        return None;
    }
    let (prefix, _) = key.split_once('/')?;
    let ((first, rest), (_, last)) = (prefix.split_once('.')?, prefix.rsplit_once('.')?);
    let may_be_top_level = first.len() <= 2 || PLAIN_ENDINGS.contains(&first) || WORD_ENDINGS.contains(&first);
    let ends_as_domain = PLAIN_ENDINGS.contains(&last) || rest == last && WORD_ENDINGS.contains(&last);
    (ends_as_domain && !may_be_top_level && flaw(key).is_none())
        .then(|| prefix.rsplit('.').collect::<Vec<_>>().join(".") + "/")
}

/// Letters and digits, with any of `inside` between them.
fn is_word(text: &str, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inside.contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_grammar() {
        for key in ["", "a", "progressToken", "a/", "com.example/x_y.z-1", "x-1.b2/9"] {
            assert_eq!(flaw(key), None, "{key}");
        }
        for key in ["/a", "1a/b", "a-/b", "a..b/c", "a_b/c", "a/b/c", "_a", "a.", "a b", "é", "a:b"] {
            assert!(flaw(key).is_some(), "{key}");
        }
    }

    #[test]
    fn turns_round_only_what_is_plainly_a_domain() {
        assert_eq!(reversed_prefix("api.example.com/x").as_deref(), Some("com.example.api/"));
        assert_eq!(reversed_prefix("example.io/x").as_deref(), Some("io.example/"));
        for key in ["openai/x", "com.example.ai/x", "io.net/x", "studio.example.dev/x", "example.com"] {
            assert_eq!(reversed_prefix(key), None, "{key}");
        }
    }
}
