use super::MessageKind;
use crate::protocol::methods::Method;
use crate::syntax::json::Value;

/// The members that JSON-RPC knows, found in one pass.
#[derive(Default)]
pub struct Envelope<'a> {
    has_version: bool,
    pub id: Option<Value<'a>>,
    pub method: Option<Value<'a>>,
    pub params: Option<Value<'a>>,
    pub result: Option<Value<'a>>,
    pub error: Option<Value<'a>>,
}

impl<'a> Envelope<'a> {
    #[inline]
    pub fn of(value: Value<'a>) -> Envelope<'a> {
        let mut envelope = Envelope::default();
        for (name, member) in value.members() {
            match name {
                "jsonrpc" => envelope.has_version = true,
                "id" => envelope.id = Some(member),
                "method" => envelope.method = Some(member),
                "params" => envelope.params = Some(member),
                "result" => envelope.result = Some(member),
                "error" => envelope.error = Some(member),
                _ => {}
            }
        }
        envelope
    }

    /// `value` is what it was found in.
    pub fn kind(&self, value: Value<'_>) -> MessageKind {
        let enveloped = self.has_version || self.id.is_some();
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
