//! The person behind a real call, and how the client presents itself on their behalf.

use serde_json::Value;

/// Answers what a server asks during a call, and hears what it reports.
pub trait User: Send + Sync {
    /// Returns the result of `elicitation/create` or `sampling/createMessage`, or `None` to decline.
    fn answer(&self, _method: &str, _params: &Value) -> Option<Value> {
        None
    }

    /// Gets each notification of the server's. A task's polled status comes as `notifications/tasks/status`.
    fn notify(&self, _notification: &Value) {}
}

/// Declines every request, and shows nothing.
pub struct NoUser;

impl User for NoUser {}

#[derive(Clone, Default)]
pub struct Identity {
    /// Takes the place of mcplint's own `clientInfo`.
    pub client_info: Option<Value>,
    /// A JSON merge patch on the capabilities that mcplint declares.
    pub capabilities: Value,
}
