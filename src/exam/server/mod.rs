//! The MCP server that the scenarios share. It speaks one revision, overlooks all that the
//! specification lets it overlook, and beyond that only what a scenario declares as a [`Leniency`].

mod call;
mod checks;
mod methods;
mod paging;
mod stdio;
mod streamable;
mod tool;

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Goal;
use crate::protocol::Revision;
pub use call::{Call, Failure, Outcome, error_result, text_result};
use call::{Handler, Session};
pub use paging::Paging;
pub use stdio::serve_stdio;
pub use tool::{Prompt, Resource, Tool};

/// A fault that the server serves although it must not, so that a client can finish and still be shown wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leniency {
    Batches,
    /// Missing or wrong version and mirror headers.
    Headers,
    /// A stateless request without its `_meta`.
    Meta,
    /// A request without its session id, which is taken to be in the latest session.
    SessionId,
}

type Edit = Box<dyn Fn(&mut Value) + Send + Sync>;
type RequestFilter = Box<dyn Fn(&Value) -> Option<Failure> + Send + Sync>;

#[derive(Default)]
pub struct Server {
    pub tools: Vec<Tool>,
    pub resources: Vec<Resource>,
    pub prompts: Vec<Prompt>,
    pub instructions: Option<String>,
    pub capabilities: Vec<(&'static str, Value)>,
    pub methods: Vec<(&'static str, Handler)>,
    pub edits: Vec<(&'static str, Edit)>,
    pub request_filter: Option<RequestFilter>,
    pub paging: Paging,
    pub leniencies: Vec<Leniency>,
    /// Replaces the scenario's revision.
    pub revision: Option<Revision>,
    pub cookie: Option<String>,
    /// Every reply is an event stream, in the rarer forms of SSE.
    pub always_streams: bool,
    pub has_get_stream: bool,
    pub is_sessionless: bool,
}

impl Server {
    pub fn new() -> Server {
        Server::default()
    }

    pub fn tool(mut self, tool: Tool) -> Server {
        self.tools.push(tool);
        self
    }

    pub fn resource(mut self, resource: Resource) -> Server {
        self.resources.push(resource);
        self
    }

    pub fn prompt(mut self, prompt: Prompt) -> Server {
        self.prompts.push(prompt);
        self
    }

    pub fn capability(mut self, name: &'static str, value: Value) -> Server {
        self.capabilities.push((name, value));
        self
    }

    /// Adds a method, or replaces a standard one. Each call gets a clone of `state`.
    pub fn method<S, F>(mut self, name: &'static str, state: S, run: fn(Call, S) -> F) -> Server
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Outcome> + Send + 'static,
    {
        self.methods.push((name, call::handler(state, run)));
        self
    }

    /// Sees each result of the method before it is sent.
    pub fn editing(mut self, method: &'static str, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Server {
        self.edits.push((method, Box::new(edit)));
        self
    }

    /// The goal is reached once the method has had a result.
    pub fn reaching(self, method: &'static str, goal: Goal) -> Server {
        self.editing(method, move |_| goal.reach())
    }

    /// Sees each well-formed request before any other check, and may refuse it.
    pub fn filtering(self, request_filter: impl Fn(&Value) -> Option<Failure> + Send + Sync + 'static) -> Server {
        Server { request_filter: Some(Box::new(request_filter)), ..self }
    }

    pub fn lenient(mut self, leniency: Leniency) -> Server {
        self.leniencies.push(leniency);
        self
    }

    fn tolerates(&self, leniency: Leniency) -> bool {
        self.leniencies.contains(&leniency)
    }

    fn named_tool(&self, name: &Value) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.definition["name"] == *name)
    }

    fn declared_capabilities(&self) -> Value {
        let mut declared = json!({"tools": {}});
        let features = [("resources", !self.resources.is_empty()), ("prompts", !self.prompts.is_empty())];
        features.into_iter().filter(|(_, is_offered)| *is_offered).for_each(|(name, _)| declared[name] = json!({}));
        self.capabilities.iter().for_each(|(name, value)| declared[name] = value.clone());
        declared
    }
}

/// A running server.
pub struct Endpoint {
    server: Server,
    revision: Revision,
    /// By id, oldest first.
    sessions: Mutex<IndexMap<String, Arc<Session>>>,
    /// The session of all clients that have no session id.
    common: Arc<Session>,
}

impl Endpoint {
    pub const PATH: &str = "/mcp";

    pub fn new(server: Server, revision: Revision) -> Endpoint {
        let revision = server.revision.unwrap_or(revision);
        Endpoint { server, revision, sessions: Mutex::default(), common: Arc::default() }
    }
}
