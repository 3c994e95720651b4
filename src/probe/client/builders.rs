//! Builds messages that are correct for the era and the transport.

use http::Method;
use serde_json::{Value, json};

use super::Probe;
use crate::probe::server::INVENTED;
use crate::probe::{ProbeRequest, Tool};
use crate::protocol::names::{TASKS_EXTENSION, header, media, meta};
use crate::protocol::{Revision, apps, mirror};
use crate::state::Transport;
use crate::syntax::json::{Document, merge_patch};

impl Probe {
    pub fn request(&self, method: &str, mut params: Value) -> ProbeRequest {
        if self.revision.is_stateless() && params.is_object() {
            let own = params["_meta"].as_object().cloned().unwrap_or_default();
            let described = [
                (meta::PROTOCOL_VERSION, json!(self.revision)),
                (meta::CLIENT_CAPABILITIES, self.capabilities()),
                (meta::CLIENT_INFO, self.client_info()),
            ];
            params["_meta"] = described.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(own).collect();
        }
        self.post(json!({"jsonrpc": "2.0", "id": self.next_id(), "method": method, "params": params}))
    }

    pub fn notification(&self, method: &str, params: Value) -> ProbeRequest {
        self.post(json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    /// As a task, if the tool can be called in no other way.
    pub fn tool_call(&self, tool: &Tool, arguments: Value) -> ProbeRequest {
        let mut params = json!({"name": tool.name, "arguments": arguments});
        if tool.needs_task(self.revision) {
            params["task"] = json!({});
        }
        self.request("tools/call", params)
    }

    /// A request that every server has to answer with a result, and at once.
    pub fn harmless(&self) -> ProbeRequest {
        self.request(if self.revision.is_stateless() { "server/discover" } else { "ping" }, json!({}))
    }

    /// A cheap request that a server is free to refuse.
    pub fn ordinary(&self) -> ProbeRequest {
        let declared = self.server.lists().next();
        self.request(&declared.map_or(format!("{INVENTED}method"), |list| list.method().to_owned()), json!({}))
    }

    /// `server/discover`, or an `initialize` that belongs to no session.
    pub fn opening(&self) -> ProbeRequest {
        if self.revision.is_stateless() {
            return self.harmless();
        }
        let params = json!({"protocolVersion": self.revision, "capabilities": self.capabilities(), "clientInfo": self.client_info()});
        self.request("initialize", params).without_header(header::SESSION_ID).without_header(header::PROTOCOL_VERSION)
    }

    /// A request without a body.
    pub fn http(&self, method: Method) -> ProbeRequest {
        let request = ProbeRequest::new(method, self.server.url.clone(), Value::Null);
        self.with_common_headers(request).header(header::ACCEPT, media::EVENT_STREAM)
    }

    /// `message`, whatever it is, with the headers that go with it.
    pub fn post(&self, message: Value) -> ProbeRequest {
        let request = self.with_common_headers(ProbeRequest::new(Method::POST, self.url.clone(), message));
        let request = request.header(header::CONTENT_TYPE, media::JSON);
        if self.server.transport != Transport::StreamableHttp {
            return request;
        }
        let mut request = request.header(header::ACCEPT, &format!("{}, {}", media::JSON, media::EVENT_STREAM));
        if self.revision.is_stateless() {
            request.headers.extend(self.mirrors(&request.json));
        }
        request
    }

    /// What `write` would build in another revision.
    pub fn in_revision(&mut self, revision: Revision, write: fn(&Probe) -> ProbeRequest) -> ProbeRequest {
        let own = std::mem::replace(&mut self.revision, revision);
        let request = write(self);
        self.revision = own;
        request
    }

    /// Builds a request, such as a poll, whose count depends on timing. The report does not count it, and it
    /// leaves the ids of the others as they would be without it.
    pub(super) fn uncounted(&self, write: impl FnOnce(&Probe) -> ProbeRequest) -> ProbeRequest {
        self.last_id.swap(&self.last_uncounted_id);
        let request = write(self);
        self.last_id.swap(&self.last_uncounted_id);
        ProbeRequest { is_uncounted: true, ..request }
    }

    pub(super) fn next_id(&self) -> u64 {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    fn with_common_headers(&self, mut request: ProbeRequest) -> ProbeRequest {
        if self.context.options.headers.iter().all(|added| added.name != http::header::USER_AGENT) {
            request = request.header("User-Agent", concat!("mcplint/", env!("CARGO_PKG_VERSION")));
        }
        if self.server.transport == Transport::StreamableHttp && self.revision >= Revision::V2025_06_18 {
            request = request.header(header::PROTOCOL_VERSION, self.revision.name());
        }
        self.session.iter().fold(request, |request, id| request.header(header::SESSION_ID, id))
    }

    fn mirrors(&self, message: &Value) -> Vec<(String, String)> {
        let Some(method) = message["method"].as_str() else { return Vec::new() };
        let name = mirror::name_member(method).and_then(|member| message["params"][member].as_str());
        let mut headers = vec![(header::METHOD.to_owned(), method.to_owned())];
        headers.extend(name.map(|name| (header::NAME.to_owned(), mirror::encode(name).into_owned())));
        let tool = self.server.tools.iter().find(|tool| method == "tools/call" && Some(tool.name.as_str()) == name);
        headers.extend(tool.and_then(|tool| parameters(tool, &message["params"]["arguments"])).into_iter().flatten());
        headers
    }

    /// It has no roots: a server that is told of some may give up the folders that it was confined to.
    fn capabilities(&self) -> Value {
        let mut declared = match self.revision {
            Revision::V2024_11_05 | Revision::V2025_03_26 => json!({"sampling": {}}),
            Revision::V2025_06_18 => json!({"sampling": {}, "elicitation": {}}),
            // Under 2025-11-25 the extension must make no difference.
            Revision::V2025_11_25 | Revision::V2026_07_28 => {
                json!({"sampling": {}, "elicitation": {"form": {}}, "extensions": {TASKS_EXTENSION: {}}})
            }
        };
        if self.declares_apps {
            declared["extensions"][apps::EXTENSION] = apps::client_settings();
        }
        // A user has no model to sample from, unless the identity says so.
        if let Some(own) = declared.as_object_mut().filter(|_| self.user.is_some()) {
            own.shift_remove("sampling");
        }
        if self.identity.capabilities.is_object() {
            merge_patch(&mut declared, &self.identity.capabilities);
        }
        declared
    }

    fn client_info(&self) -> Value {
        let own = || json!({"name": "mcplint", "version": env!("CARGO_PKG_VERSION")});
        self.identity.client_info.clone().unwrap_or_else(own)
    }
}

/// The `Mcp-Param-` headers of a call.
fn parameters(tool: &Tool, arguments: &Value) -> Option<Vec<(String, String)>> {
    let definition = Document::parse(tool.definition.to_string()).ok()?;
    let annotations = mirror::Annotation::all_of(definition.root());
    annotations.first()?;
    let arguments = Document::parse(arguments.to_string()).ok()?;
    let mirrored = annotations.iter().filter(|annotation| annotation.flaw.is_none()).filter_map(|annotation| {
        let value = mirror::spell(annotation.argument(Some(arguments.root()))?)?;
        Some((annotation.header_name(), mirror::encode(&value).into_owned()))
    });
    Some(mirrored.collect())
}
