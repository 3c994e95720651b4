use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use indexmap::Equivalent;

use crate::syntax::equal::same_bytes;
use crate::syntax::json::Value;
use crate::syntax::text::{printable, shorten};

/// A wire value that names something (a request, token, cursor or task), as a table key of
/// bounded size. `1` and `"1"` differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    Integer(i64),
    Text(Rc<str>),
    /// Any other JSON, as it was spelled.
    Other(Rc<str>),
}

impl Id {
    pub fn of(value: Value<'_>) -> Id {
        match (value.as_i64(), value.as_str()) {
            (Some(integer), _) => Id::Integer(integer),
            (_, Some(text)) => Id::from(text),
            _ => Id::Other(bounded(value.raw()).into()),
        }
    }

    /// Finds `Id::from(text)` in a table without making it.
    pub fn lookup(text: &str) -> impl Hash + Equivalent<Id> {
        Lookup(bounded(text))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Id::Other(raw) if &**raw == "null")
    }

    /// The same digits in the other JSON type.
    pub fn retyped(&self) -> Option<Id> {
        match self {
            Id::Integer(integer) => Some(Id::from(integer.to_string().as_str())),
            Id::Text(text) => text.parse().ok().map(Id::Integer),
            Id::Other(_) => None,
        }
    }

    /// Tells texts apart without keeping them; the same in every run.
    pub fn digest(text: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        hasher.finish()
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Id {
        Id::Text(bounded(text).into())
    }
}

impl Hash for Id {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Id::Integer(integer) => integer.hash(hasher),
            Id::Text(text) | Id::Other(text) => text.hash(hasher),
        }
    }
}

#[derive(Hash)]
struct Lookup<'a>(Cow<'a, str>);

impl Equivalent<Id> for Lookup<'_> {
    fn equivalent(&self, id: &Id) -> bool {
        matches!(id, Id::Text(text) if same_bytes(text.as_bytes(), self.0.as_bytes()))
    }
}

#[inline]
fn bounded(text: &str) -> Cow<'_, str> {
    const KEPT_BYTES: usize = 128;
    if text.len() <= KEPT_BYTES {
        return text.into();
    }
    format!("{}…{:016x}", &text[..text.floor_char_boundary(KEPT_BYTES)], Id::digest(text)).into()
}

/// As JSON, short and safe to print.
impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_CHARS: usize = 48;
        match self {
            Id::Integer(integer) => write!(f, "{integer}"),
            Id::Text(text) => write!(f, "\"{}\"", printable(&shorten(text, SHOWN_CHARS))),
            Id::Other(raw) => f.write_str(&printable(&shorten(raw, SHOWN_CHARS))),
        }
    }
}
