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

impl Identity {
    pub(super) fn capabilities_over(&self, mut own: Value) -> Value {
        merge_patch(&mut own, &self.capabilities);
        own
    }
}

fn merge_patch(target: &mut Value, patch: &Value) {
    let (Some(target), Some(patch)) = (target.as_object_mut(), patch.as_object()) else { return };
    for (name, value) in patch {
        match target.get_mut(name) {
            _ if value.is_null() => drop(target.shift_remove(name)),
            Some(old) if old.is_object() && value.is_object() => merge_patch(old, value),
            _ => drop(target.insert(name.clone(), value.clone())),
        }
    }
}
