//! The ids and tokens that tie a message to others.

use crate::protocol::names::meta;
use crate::syntax::json::{Document, Value};

/// Ids and tokens are normalized so that equal ones are equal strings.
#[derive(Clone, Debug, Default)]
pub struct Correlation {
    pub method: Option<String>,
    pub id: Option<String>,
    /// The progress token that a request offers, or that a notification uses.
    pub token: Option<String>,
    /// The id of the `subscriptions/listen` request that a notification is sent for.
    pub subscription: Option<String>,
    pub uri: Option<String>,
}

impl Correlation {
    /// One for each message of a batch, and none if the text is not JSON.
    pub fn all_of(text: &str) -> Vec<Correlation> {
        let Ok(document) = Document::parse(text.to_owned()) else { return Vec::new() };
        let root = document.root();
        std::iter::once(root).chain(root.items()).filter(|value| value.is_object()).map(Correlation::of).collect()
    }

    pub fn of(message: Value) -> Correlation {
        let normalized = |path: &[&str]| Correlation::normalized(message, path);
        Correlation {
            method: message.get_str("method").map(str::to_owned),
            id: normalized(&["id"]),
            token: normalized(&["params", "_meta", meta::PROGRESS_TOKEN])
                .or_else(|| normalized(&["params", meta::PROGRESS_TOKEN])),
            subscription: normalized(&["params", "_meta", meta::SUBSCRIPTION_ID]),
            uri: normalized(&["params", "uri"]),
        }
    }

    /// The id or the token at `path`.
    pub fn normalized(message: Value, path: &[&str]) -> Option<String> {
        let value = message.path(path).filter(|value| !value.is_null())?;
        let whole = || value.as_i64().map(|number| number.to_string());
        Some(value.as_str().map(|text| format!("\"{text}")).or_else(whole).unwrap_or_else(|| value.raw().to_owned()))
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    /// The id, if this is a request.
    pub fn asks(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| self.method.is_some())
    }

    /// The id, if this is a response.
    pub fn answers(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| self.method.is_none())
    }
}
