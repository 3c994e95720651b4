//! HTTP's `token`, of which header names, schemes and media types are made.

pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_token_character)
}

pub fn is_token_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c)
}
