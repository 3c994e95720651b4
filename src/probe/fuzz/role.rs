//! What an argument stands for, as far as its name and format tell. That decides which values are harmless.

use super::shape::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Url,
    Host,
    Path,
    /// A port or a process. Any number would name somebody else's.
    Handle,
    /// How long the tool is to take.
    Delay,
    /// Text that the tool is meant to run.
    Program,
    Other,
}

const BY_WORD: [(Role, &str); 6] = [
    (Role::Handle, "port pid fd"),
    (Role::Delay, "duration delay sleep wait pause interval seconds secs ms millis milliseconds minutes hours"),
    (Role::Url, "url uri href link endpoint webhook"),
    (Role::Host, "host hostname domain server ip address"),
    (Role::Path, "path filepath file filename dir directory directories folder cwd root"),
    (Role::Program, "command cmd shell bash exec execute eval evaluate script expression formula sql statement argv"),
];

impl Role {
    pub fn of(name: &str) -> Role {
        // The last word says what it is: `url_path` is a path.
        words(name).rev().find_map(|word| Role::of_word(&word)).unwrap_or(Role::Other)
    }

    pub fn within(name: &str, shape: &Shape) -> Role {
        match shape.text("format") {
            Some("uri" | "uri-reference" | "iri" | "iri-reference" | "url") => Role::Url,
            Some("hostname" | "idn-hostname" | "ipv4" | "ipv6") => Role::Host,
            Some("path" | "file-path" | "directory-path") => Role::Path,
            _ => match Role::of(name) {
                Role::Other
                    if shape.is_number() && shape.text("description").is_some_and(|text| Role::Delay.is_in(text)) =>
                {
                    Role::Delay
                }
                role => role,
            },
        }
    }

    /// Whether any word of `text` is about this.
    pub fn is_in(self, text: &str) -> bool {
        words(text).any(|word| Role::of_word(&word) == Some(self))
    }

    fn of_word(word: &str) -> Option<Role> {
        let is_meant = |listed: &str| word.strip_prefix(listed).is_some_and(|rest| matches!(rest, "" | "s"));
        BY_WORD.iter().find(|(_, listed)| listed.split(' ').any(is_meant)).map(|(role, _)| *role)
    }

    pub fn is_place(self) -> bool {
        matches!(self, Role::Url | Role::Host | Role::Path | Role::Handle)
    }
}

/// In lower case, from prose, `snake_case` or `camelCase`.
fn words(text: &str) -> impl DoubleEndedIterator<Item = String> {
    const READ_CHARS: usize = 1024;
    let mut words = vec![String::new()];
    let mut follows_lower = false;
    for c in text.chars().take(READ_CHARS) {
        if !c.is_ascii_alphabetic() || c.is_ascii_uppercase() && follows_lower {
            words.push(String::new());
        }
        follows_lower = c.is_ascii_lowercase();
        if let Some(word) = words.last_mut().filter(|_| c.is_ascii_alphabetic()) {
            word.push(c.to_ascii_lowercase());
        }
    }
    words.into_iter()
}
