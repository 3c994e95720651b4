//! What a server declared in one era, and which of its tools may be called.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::{Login, Options, fuzz};
use crate::protocol::Revision;
use crate::state::{ListKind, Transport};

/// Begins every name that is made up so as not to exist.
pub const INVENTED: &str = "mcplint-";
const SKIPPED: &str = "left out by --skip-tool";

#[derive(Clone)]
pub struct Server {
    pub transport: Transport,
    pub revision: Revision,
    /// Whatever is costly and the same in every era is planned only for this one.
    pub is_newest_era: bool,
    pub is_only_era: bool,
    pub url: Option<Url>,
    pub has_session: bool,
    /// The `supportedVersions` of its discovery, in whichever era.
    pub versions: Vec<Revision>,
    /// The result of `initialize` or `server/discover`.
    pub opening: Value,
    pub capabilities: Value,
    pub tools: Vec<Tool>,
    pub resources: Vec<Value>,
    pub templates: Vec<Value>,
    pub prompts: Vec<Value>,
    pub options: Arc<Options>,
}

#[derive(Clone)]
pub struct Tool {
    pub name: String,
    pub definition: Value,
    /// Why it may not be called.
    pub barred: Option<&'static str>,
}

impl Server {
    /// A server of which nothing is known yet but where to find it.
    pub(super) fn at(transport: Transport, revision: Revision, url: Option<Url>, options: Arc<Options>) -> Server {
        Server {
            transport,
            revision,
            is_newest_era: false,
            is_only_era: false,
            url,
            has_session: false,
            versions: Vec::new(),
            opening: Value::Null,
            capabilities: Value::Null,
            tools: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            prompts: Vec::new(),
            options,
        }
    }

    /// `pointer` leads into its capabilities, as `/resources/subscribe` does.
    pub fn declares(&self, pointer: &str) -> bool {
        self.capabilities.pointer(pointer).is_some_and(|value| !matches!(value, Value::Null | Value::Bool(false)))
    }

    pub fn offers(&self, kind: ListKind) -> bool {
        self.declares(match kind {
            ListKind::Tools => "/tools",
            ListKind::Prompts => "/prompts",
            ListKind::Resources | ListKind::Templates => "/resources",
        })
    }

    /// The lists that it declares.
    pub fn lists(&self) -> impl Iterator<Item = ListKind> {
        ListKind::ALL.into_iter().filter(|kind| self.offers(*kind))
    }

    pub(super) fn keep(&mut self, kind: ListKind, items: Vec<Value>) {
        match kind {
            ListKind::Tools => {
                self.tools = items.into_iter().filter_map(|it| Tool::listed(it, &self.options)).collect()
            }
            ListKind::Prompts => self.prompts = items,
            ListKind::Resources => self.resources = items,
            ListKind::Templates => self.templates = items,
        }
    }

    /// Returns true if it says that it does not support `revision`. A server of both eras may list only the stateless one.
    pub fn disowns(&self, revision: Revision) -> bool {
        let lists_era = self.versions.iter().any(|listed| revision.is_stateless() || !listed.is_stateless());
        lists_era && !self.versions.contains(&revision)
    }

    pub fn callable(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| self.may_call(&tool.name))
    }

    pub fn is_http(&self) -> bool {
        self.transport != Transport::Stdio
    }

    pub fn transport_name(&self) -> &'static str {
        match self.transport {
            Transport::Stdio => "stdio",
            Transport::StreamableHttp => "http",
            Transport::HttpSse => "sse",
        }
    }

    pub fn has_credentials(&self) -> bool {
        !self.options.headers.is_empty() || self.options.login.as_ref().and_then(Login::access_token).is_some()
    }

    pub fn is_stateless(&self) -> bool {
        self.revision.is_stateless()
    }

    /// A server may ignore letter case, and may have tools that it does not list.
    pub(super) fn may_call(&self, name: &str) -> bool {
        let mut meant = self.tools.iter().filter(|tool| tool.name.eq_ignore_ascii_case(name)).peekable();
        match meant.peek() {
            Some(_) => meant.all(|tool| tool.barred.is_none()),
            None => name.starts_with(INVENTED) || why_barred(name, &Value::Null, &self.options).is_none(),
        }
    }
}

impl Tool {
    fn listed(definition: Value, options: &Options) -> Option<Tool> {
        let name = definition["name"].as_str()?.to_owned();
        Some(Tool { barred: why_barred(&name, &definition["annotations"], options), name, definition })
    }

    pub fn schema(&self) -> &Value {
        &self.definition["inputSchema"]
    }

    /// Returns true if it can be called only by asking for a task.
    pub fn needs_task(&self, revision: Revision) -> bool {
        revision == Revision::V2025_11_25 && self.definition["execution"]["taskSupport"] == "required"
    }

    pub fn is_read_only(&self) -> bool {
        self.definition["annotations"]["readOnlyHint"] == true
    }

    /// Returns true if it is barred, and `--allow-read-only` would allow it.
    pub fn needs_allow_read_only(&self) -> bool {
        self.barred.is_some_and(|why| why != SKIPPED) && claims_read_only(&self.definition["annotations"])
    }

    /// Small ones that fit its schema, if any were found.
    pub fn arguments(&self) -> Option<Value> {
        fuzz::fitting(self.schema())
    }
}

/// A tool that is also marked destructive contradicts itself, and is not believed.
fn claims_read_only(hints: &Value) -> bool {
    hints["readOnlyHint"] == true && hints["destructiveHint"] != true
}

/// A hint that is absent has its default: a tool may write, and may reach the open world.
fn why_barred(name: &str, hints: &Value, options: &Options) -> Option<&'static str> {
    if options.skipped_tools.iter().any(|pattern| pattern.matches(name)) {
        return Some(SKIPPED);
    }
    if options.allowed_tools.iter().any(|pattern| pattern.matches(name)) {
        return None;
    }
    match (hints["readOnlyHint"].as_bool(), hints["openWorldHint"].as_bool()) {
        _ if options.allow_read_only && claims_read_only(hints) => None,
        (_, Some(true)) => Some("marked open-world"),
        _ if options.allow_destructive => None,
        (Some(true), Some(false)) if hints["destructiveHint"] == true => Some("marked destructive"),
        (Some(true), Some(false)) => None,
        (Some(true), None) => Some("not marked `openWorldHint: false`"),
        _ => Some("not marked read-only"),
    }
}
