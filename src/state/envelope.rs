use super::MessageKind;
use crate::protocol::methods::Method;
use crate::syntax::json::Value;

/// The members that JSON-RPC knows.
pub struct Envelope<'a> {
    pub id: Option<Value<'a>>,
    pub method: Option<Value<'a>>,
    pub params: Option<Value<'a>>,
    pub result: Option<Value<'a>>,
    pub error: Option<Value<'a>>,
}

impl<'a> Envelope<'a> {
    #[inline]
    pub fn of(value: Value<'a>) -> Envelope<'a> {
        let (id, method, params) = (value.get("id"), value.get("method"), value.get("params"));
        Envelope { id, method, params, result: value.get("result"), error: value.get("error") }
    }

    /// `value` is what it was found in.
    pub fn kind(&self, value: Value<'_>) -> MessageKind {
        let enveloped = self.id.is_some() || value.get("jsonrpc").is_some();
        match self.method.map(Value::as_str) {
            Some(Some(_)) if self.id.is_some() => MessageKind::Request,
            Some(Some(method)) if enveloped || Method::named(method).is_some() => MessageKind::Notification,
            None if enveloped && self.error.is_some_and(|error| !error.is_null()) => MessageKind::Error,
            None if enveloped && self.result.is_some() => MessageKind::Result,
            None if value.is_array() && value.id() == value.document().root().id() => MessageKind::Batch,
            _ => MessageKind::Invalid,
        }
    }
}
