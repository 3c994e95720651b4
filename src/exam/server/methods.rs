//! Answers a request that has passed the checks.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Endpoint;
use super::call::{Call, Failure, Outcome, Session, StreamSender};
use crate::exam::http::StreamItem;
use crate::exam::lock;
use crate::protocol::names::{code, meta};

impl Endpoint {
    /// Works in the background, and ends with a [`StreamItem::Response`] unless the outcome is silence.
    pub(super) fn start(self: &Arc<Self>, request: Value, session: Arc<Session>, sender: StreamSender) {
        let (endpoint, head) = (Arc::clone(self), json!({"id": request["id"], "method": request["method"]}));
        let call = Call::new(request, self.revision, session, sender.clone());
        tokio::spawn(async move {
            let method = head["method"].as_str().unwrap_or_default();
            let response = match endpoint.run(method, call).await {
                Ok(result) => Some(
                    json!({"jsonrpc": "2.0", "id": head["id"], "result": endpoint.add_required_members(method, result)}),
                ),
                Err(failure) => failure.response(&head),
            };
            if let Some(response) = response {
                let _ = sender.send(StreamItem::Response(response)).await;
            }
        });
    }

    async fn run(&self, method: &str, call: Call) -> Outcome {
        let (server, is_stateless) = (&self.server, self.revision.is_stateless());
        let (has_resources, has_prompts) = (!server.resources.is_empty(), !server.prompts.is_empty());
        let is_open = is_stateless || lock(&call.session.capabilities).is_some();
        if let Some((_, handler)) = server.methods.iter().find(|(name, _)| *name == method && is_open) {
            return handler(call).await;
        }
        let cursor = &call.params()["cursor"];
        match method {
            "initialize" if !is_stateless => self.initialize(&call),
            "ping" if !is_stateless => Ok(json!({})),
            "server/discover" if is_stateless => Ok(self.introduce(json!({"supportedVersions": [self.revision]}))),
            "server/discover" => Err(unknown_method()),
            _ if !is_open => Err(Failure::new(code::INVALID_REQUEST, "Send initialize first")),
            "tools/list" => server.paging.page("tools", server.tools.iter().map(|tool| &tool.definition), cursor),
            "tools/call" => self.call_tool(call).await,
            "resources/list" if has_resources => {
                server.paging.page("resources", server.resources.iter().map(|resource| &resource.definition), cursor)
            }
            "resources/templates/list" if has_resources => {
                super::Paging::default().page("resourceTemplates", std::iter::empty(), cursor)
            }
            "resources/read" if has_resources => self.read_resource(&call.params()["uri"]),
            "prompts/list" if has_prompts => {
                server.paging.page("prompts", server.prompts.iter().map(|prompt| &prompt.definition), cursor)
            }
            "prompts/get" if has_prompts => self.get_prompt(&call),
            _ => Err(unknown_method()),
        }
    }

    fn initialize(&self, call: &Call) -> Outcome {
        let params = call.params();
        if !(params["protocolVersion"].is_string() && params["capabilities"].is_object()) {
            return Err(Failure::invalid_params("initialize needs a protocolVersion and capabilities"));
        }
        *lock(&call.session.capabilities) = Some(params["capabilities"].clone());
        Ok(self.introduce(json!({"protocolVersion": self.revision, "serverInfo": identity()})))
    }

    fn introduce(&self, mut result: Value) -> Value {
        result["capabilities"] = self.server.declared_capabilities();
        if let Some(instructions) = &self.server.instructions {
            result["instructions"] = instructions.as_str().into();
        }
        result
    }

    async fn call_tool(&self, call: Call) -> Outcome {
        let tool = self.server.named_tool(&call.params()["name"]);
        let tool = tool.ok_or_else(|| Failure::invalid_params("There is no tool of that name"))?;
        let is_task = call.params().get("task").is_some();
        let has_tasks = self.server.capabilities.iter().any(|(name, _)| *name == "tasks");
        if has_tasks && is_task != (tool.definition["execution"]["taskSupport"] == "required") {
            return Err(Failure::new(code::METHOD_NOT_FOUND, "The call goes against the tool's taskSupport"));
        }
        if !call.params().get("arguments").is_none_or(Value::is_object) {
            return Err(Failure::invalid_params("The arguments are not an object"));
        }
        tool.call(call).await
    }

    fn read_resource(&self, uri: &Value) -> Outcome {
        match self.server.resources.iter().find(|resource| resource.definition["uri"] == *uri) {
            Some(found) => Ok(json!({"contents": [{"uri": uri, "mimeType": "text/plain", "text": found.text}]})),
            None if self.revision.is_stateless() || !uri.is_string() => {
                Err(Failure::invalid_params("No such resource"))
            }
            None => Err(Failure::new(code::RESOURCE_NOT_FOUND, "No such resource")),
        }
    }

    fn get_prompt(&self, call: &Call) -> Outcome {
        let prompt = self.server.prompts.iter().find(|prompt| prompt.definition["name"] == call.params()["name"]);
        let prompt = prompt.ok_or_else(|| Failure::invalid_params("There is no prompt of that name"))?;
        let required = prompt.definition["arguments"].as_array().into_iter().flatten();
        if !required.filter_map(|argument| argument["name"].as_str()).all(|name| call.arguments()[name].is_string()) {
            return Err(Failure::invalid_params("A required argument is missing or is not a string"));
        }
        Ok(json!({"messages": [{"role": "user", "content": {"type": "text", "text": prompt.text}}]}))
    }

    /// Adds what the revision wants in every result. A `resultType` of null stays out.
    fn add_required_members(&self, method: &str, mut result: Value) -> Value {
        if let Some(members) = result.as_object_mut().filter(|_| self.revision.is_stateless()) {
            if members.entry("resultType").or_insert_with(|| "complete".into()).is_null() {
                members.shift_remove("resultType");
            }
            if method.ends_with("/list") || matches!(method, "server/discover" | "resources/read") {
                members.extend([("ttlMs".to_owned(), 0.into()), ("cacheScope".to_owned(), "private".into())]);
            }
            result["_meta"][meta::SERVER_INFO] = identity();
        }
        self.server.edits.iter().filter(|(name, _)| *name == method).for_each(|(_, edit)| edit(&mut result));
        result
    }
}

fn unknown_method() -> Failure {
    Failure::new(code::METHOD_NOT_FOUND, "There is no such method")
}

fn identity() -> Value {
    json!({"name": "mcplint-exam", "version": env!("CARGO_PKG_VERSION")})
}
