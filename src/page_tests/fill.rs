//! Adds to an example's message what every correct message of its revision has.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::protocol::names::{TASKS_EXTENSION, meta};
use crate::protocol::{Revision, Side};
use crate::state::ListKind;

/// As the value of a member or header, removes it.
pub const ABSENT: &str = "(absent)";

pub struct Filler {
    pub revision: Revision,
    pub client_capabilities: Option<Value>,
    pub server_capabilities: Option<Value>,
    /// Of the client's requests, by id.
    methods: BTreeMap<String, String>,
}

impl Filler {
    pub fn new(revision: Revision) -> Filler {
        Filler { revision, client_capabilities: None, server_capabilities: None, methods: BTreeMap::new() }
    }

    pub fn fill(&mut self, from: Side, text: &str) -> Value {
        let mut message = serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"));
        match &mut message {
            Value::Array(batch) => batch.iter_mut().for_each(|item| self.complete(from, item)),
            single => self.complete(from, single),
        }
        remove_absent(&mut message);
        message
    }

    fn complete(&mut self, from: Side, message: &mut Value) {
        let Some(members) = message.as_object_mut() else { return };
        if !members.contains_key("jsonrpc") {
            members.shift_insert(0, "jsonrpc".into(), json!("2.0"));
        }
        let id = message.get("id").map(Value::to_string);
        let defaults = match (from, id, message["method"].as_str()) {
            (Side::Client, Some(id), Some(method)) => {
                self.methods.insert(id, method.to_owned());
                self.request_defaults(method)
            }
            (Side::Server, Some(id), None) if message["result"].is_object() => {
                let is_complete =
                    message["result"].get("resultType").is_none_or(|kind| kind == "complete" || kind == ABSENT);
                self.result_defaults(self.methods.get(&id).map_or("", String::as_str), is_complete)
            }
            _ => json!({}),
        };
        add_missing(message, defaults);
    }

    fn request_defaults(&self, method: &str) -> Value {
        let (info, capabilities) =
            (json!({"name": "example-client", "version": "1.0"}), self.capabilities(Side::Client));
        if self.revision.is_stateless() {
            json!({"params": {"_meta": {meta::PROTOCOL_VERSION: self.revision, meta::CLIENT_CAPABILITIES: capabilities, meta::CLIENT_INFO: info}}})
        } else if method == "initialize" {
            json!({"params": {"protocolVersion": self.revision, "capabilities": capabilities, "clientInfo": info}})
        } else {
            json!({})
        }
    }

    fn result_defaults(&self, method: &str, is_complete: bool) -> Value {
        let (info, capabilities) =
            (json!({"name": "example-server", "version": "1.0"}), self.capabilities(Side::Server));
        let mut result = match method {
            "initialize" => json!({"protocolVersion": self.revision, "capabilities": capabilities, "serverInfo": info}),
            "server/discover" => json!({"supportedVersions": [self.revision], "capabilities": capabilities}),
            _ => json!({}),
        };
        if self.revision.is_stateless() {
            add_missing(&mut result, json!({"resultType": "complete", "_meta": {meta::SERVER_INFO: info}}));
            if is_complete
                && (ListKind::listed_by(method).is_some() || matches!(method, "server/discover" | "resources/read"))
            {
                add_missing(&mut result, json!({"ttlMs": 60_000, "cacheScope": "private"}));
            }
        }
        json!({ "result": result })
    }

    /// Unless the example says otherwise, each side declares everything.
    fn capabilities(&self, side: Side) -> Value {
        let changing = json!({"listChanged": true});
        let (declared, mut all, task_requests) = if side == Side::Client {
            let all = json!({"roots": changing, "sampling": {"tools": {}, "context": {}}, "elicitation": {"form": {}, "url": {}}});
            (&self.client_capabilities, all, json!({"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}))
        } else {
            let resources = json!({"listChanged": true, "subscribe": true});
            let all = json!({"tools": changing, "prompts": changing, "resources": resources, "logging": {}, "completions": {}});
            (&self.server_capabilities, all, json!({"tools": {"call": {}}}))
        };
        match self.revision {
            Revision::V2025_11_25 => all["tasks"] = json!({"list": {}, "cancel": {}, "requests": task_requests}),
            revision if revision.is_stateless() => all["extensions"] = json!({TASKS_EXTENSION: {}}),
            _ => {}
        }
        declared.clone().unwrap_or(all)
    }
}

/// What the example writes under any other member is taken whole.
fn add_missing(value: &mut Value, defaults: Value) {
    let (Some(members), Value::Object(defaults)) = (value.as_object_mut(), defaults) else { return };
    for (name, default) in defaults {
        match members.get_mut(&name) {
            Some(member) if matches!(name.as_str(), "params" | "result" | "_meta") => add_missing(member, default),
            Some(_) => {}
            None => drop(members.insert(name, default)),
        }
    }
}

fn remove_absent(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| member != ABSENT);
            members.values_mut().for_each(remove_absent);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_absent),
        _ => {}
    }
}
