//! One way to read a value of either JSON parser, for code that serves both the engine and the prober.

use super::Value;

/// Accessors of the wrong kind give `None`.
pub trait Json<'a>: Copy {
    fn member(self, name: &str) -> Option<Self>;
    fn text(self) -> Option<&'a str>;
    fn elements(self) -> Option<Vec<Self>>;
    fn entries(self) -> Option<Vec<(&'a str, Self)>>;
    /// Returns true if JavaScript would take it for true.
    fn is_truthy(self) -> bool;
}

/// A string's own text, and any other value as JSON.
pub fn unquoted(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl<'a> Json<'a> for Value<'a> {
    #[inline]
    fn member(self, name: &str) -> Option<Self> {
        self.get(name)
    }

    fn text(self) -> Option<&'a str> {
        self.as_str()
    }

    fn elements(self) -> Option<Vec<Self>> {
        self.is_array().then(|| self.items().collect())
    }

    fn entries(self) -> Option<Vec<(&'a str, Self)>> {
        self.is_object().then(|| self.members().collect())
    }

    fn is_truthy(self) -> bool {
        !matches!(self.raw(), "null" | "false" | "\"\"") && self.as_f64() != Some(0.0)
    }
}

impl<'a> Json<'a> for &'a serde_json::Value {
    fn member(self, name: &str) -> Option<Self> {
        self.get(name)
    }

    fn text(self) -> Option<&'a str> {
        self.as_str()
    }

    fn elements(self) -> Option<Vec<Self>> {
        Some(self.as_array()?.iter().collect())
    }

    fn entries(self) -> Option<Vec<(&'a str, Self)>> {
        Some(self.as_object()?.iter().map(|(name, value)| (name.as_str(), value)).collect())
    }

    fn is_truthy(self) -> bool {
        !self.is_null() && self.as_bool() != Some(false) && self.as_str() != Some("") && self.as_f64() != Some(0.0)
    }
}
