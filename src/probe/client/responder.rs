//! What the prober says when the server asks it something.

use std::time::Instant;

use serde_json::{Value, json};

use super::Probe;
use crate::probe::fuzz;
use crate::protocol::names::code;

/// The code with which the specification's example declines a sampling request.
const USER_REJECTED: i64 = -1;

/// How a form is answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ElicitationAction {
    #[default]
    Accept,
    Decline,
    Cancel,
    /// Accepted, with values of the wrong type.
    Malformed,
}

impl Probe {
    pub(super) fn answer_request(&mut self, method: &str, request: &Value) {
        let mut response = json!({"jsonrpc": "2.0", "id": request["id"]});
        match self.answer(method, &request["params"]) {
            Some(result) => response["result"] = result,
            None if method == "sampling/createMessage" => {
                response["error"] = json!({"code": USER_REJECTED, "message": "The user declined the request"});
            }
            None => response["error"] = json!({"code": code::METHOD_NOT_FOUND, "message": "Method not found"}),
        }
        // The stateless era has no responses from the client, and whoever waits will notice a loss.
        if !self.revision.is_stateless() {
            let _ = self.transmit(&self.post(response));
        }
    }

    /// The `inputResponses` for some `inputRequests`.
    pub fn answers(&self, requests: &Value) -> Value {
        let answered = requests.as_object().into_iter().flatten().filter_map(|(key, request)| {
            Some((key.as_str(), self.answer(request["method"].as_str()?, &request["params"])?))
        });
        answered.collect()
    }

    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        if let Some(user) = &self.user
            && matches!(method, "elicitation/create" | "sampling/createMessage")
        {
            let answer = user.answer(method, params);
            self.last_activity.set(Instant::now());
            return answer.or_else(|| (method == "elicitation/create").then(|| json!({"action": "decline"})));
        }
        Some(match method {
            "ping" => json!({}),
            "elicitation/create" => self.fill_in(&params["requestedSchema"]),
            "sampling/createMessage" => {
                json!({"role": "assistant", "content": {"type": "text", "text": "mcplint"}, "model": "none"})
            }
            _ => return None,
        })
    }

    fn fill_in(&self, form: &Value) -> Value {
        let content = match self.elicitation {
            ElicitationAction::Cancel => return json!({"action": "cancel"}),
            _ if !form.is_object() => None,
            ElicitationAction::Decline => None,
            ElicitationAction::Accept => fuzz::fitting(form),
            ElicitationAction::Malformed => {
                let fields = form["properties"].as_object().into_iter().flatten();
                let wrong = |field: &Value| if field["type"] == "array" { json!(true) } else { json!(["mcplint"]) };
                Some(fields.map(|(name, field)| (name.as_str(), wrong(field))).collect())
            }
        };
        content.map_or(json!({"action": "decline"}), |content| json!({"action": "accept", "content": content}))
    }
}
