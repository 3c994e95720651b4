//! Tools, resources and prompts.

use serde_json::{Value, json};

use super::call::{Call, Handler, Outcome, error_result, handler, text_result};
use crate::exam::random;

pub struct Tool {
    pub(super) definition: Value,
    run: Handler,
}

impl Tool {
    /// It takes no arguments. Each call gets a clone of `state`.
    pub fn new<S, F>(name: &str, description: &str, state: S, run: fn(Call, S) -> F) -> Tool
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Outcome> + Send + 'static,
    {
        let definition = json!({
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": {}},
            "annotations": {"readOnlyHint": true, "openWorldHint": false},
        });
        Tool { definition, run: handler(state, run) }
    }

    pub fn saying(name: &str, description: &str, text: &str) -> Tool {
        Tool::new(name, description, text.to_owned(), |_, text| async move { text_result(&text) })
    }

    pub fn taking(self, properties: Value, required: &[&str]) -> Tool {
        self.with("inputSchema", json!({"type": "object", "properties": properties, "required": required}))
    }

    /// Sets a member of its definition.
    pub fn with(mut self, member: &str, value: Value) -> Tool {
        self.definition[member] = value;
        self
    }

    /// Marks a tool that never ends by itself, so that nothing which tries harmless tools waits for it.
    pub fn endless(self) -> Tool {
        self.with("annotations", json!({"readOnlyHint": false, "openWorldHint": false}))
    }

    pub(super) async fn call(&self, call: Call) -> Outcome {
        match self.complaint(call.arguments()) {
            Some(complaint) => error_result(&complaint),
            None => (self.run)(call).await,
        }
    }

    /// A schema that refers to the network cannot be compiled, and admits anything.
    fn complaint(&self, arguments: &Value) -> Option<String> {
        let validator = jsonschema::validator_for(&self.definition["inputSchema"]).ok()?;
        let is_valid = if arguments.is_null() { validator.is_valid(&json!({})) } else { validator.is_valid(arguments) };
        (!is_valid).then(|| "The arguments do not fit the tool's inputSchema.".to_owned())
    }
}

pub struct Resource {
    pub(super) definition: Value,
    pub(super) text: String,
}

impl Resource {
    /// Its URI cannot be guessed.
    pub fn new(name: &str, text: String) -> Resource {
        let uri = format!("exam://notes/{:.8}/a%20note?v=1", random());
        Resource { definition: json!({"uri": uri, "name": name, "mimeType": "text/plain"}), text }
    }
}

pub struct Prompt {
    pub(super) definition: Value,
    pub(super) text: String,
}

impl Prompt {
    pub fn new(name: &str, required: &[&str], text: String) -> Prompt {
        let arguments = Value::from_iter(required.iter().map(|name| json!({"name": name, "required": true})));
        Prompt { definition: json!({"name": name, "description": "A short message", "arguments": arguments}), text }
    }
}
