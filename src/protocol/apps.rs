//! The MCP Apps extension: its names, a tool's view and visibility, and a view's policy.
//!
//! These read as a lenient host does. The area `apps` reports what is malformed.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::syntax::json::{Json, Value};

pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
pub const MIME_TYPE: &str = "text/html;profile=mcp-app";
pub const SCHEME: &str = "ui://";
/// The deprecated key of a tool's `_meta`, which `ui.resourceUri` replaces.
pub const FLAT_KEY: &str = "ui/resourceUri";
/// The key with which OpenAI's Apps SDK names a view.
pub const OPENAI_TEMPLATE: &str = "openai/outputTemplate";
/// The key under which it has a view's CSP, whose lists are in snake case.
pub const OPENAI_CSP: &str = "openai/widgetCSP";
/// Its keys for what ChatGPT shows while a tool runs, and afterwards.
pub const OPENAI_STATUSES: [&str; 2] = ["openai/toolInvocation/invoking", "openai/toolInvocation/invoked"];

pub const CONNECT_DOMAINS: &str = "connectDomains";
pub const RESOURCE_DOMAINS: &str = "resourceDomains";
pub const FRAME_DOMAINS: &str = "frameDomains";
pub const BASE_URI_DOMAINS: &str = "baseUriDomains";
pub const CSP_LISTS: [&str; 4] = [CONNECT_DOMAINS, RESOURCE_DOMAINS, FRAME_DOMAINS, BASE_URI_DOMAINS];

/// What a client that can show views puts under `capabilities.extensions[EXTENSION]`.
pub fn client_settings() -> serde_json::Value {
    json!({"mimeTypes": [MIME_TYPE]})
}

/// Returns true if a side's capabilities declare the extension.
pub fn is_declared(capabilities: Value) -> bool {
    capabilities.path(&["extensions", EXTENSION]).is_some_and(Value::is_object)
}

/// Returns `_meta.ui` of a tool, of a listed resource or of an item of `contents`.
pub fn ui<'a, J: Json<'a>>(holder: J) -> Option<J> {
    holder.member("_meta")?.member("ui")
}

/// Returns the URI of the view that a tool names.
pub fn view_uri<'a>(tool: impl Json<'a>) -> Option<&'a str> {
    view_reference(tool)?.text()
}

/// Returns the string that [`view_uri`] reads.
pub fn view_reference<'a, J: Json<'a>>(tool: J) -> Option<J> {
    let meta = tool.member("_meta")?;
    let nested = meta.member("ui").and_then(|ui| ui.member("resourceUri"));
    [nested, meta.member(FLAT_KEY)].into_iter().flatten().find(|uri| uri.text().is_some())
}

/// Returns the item of a `resources/read` result that a host shows: the one with that URI, or else the first.
pub fn view_item<'a, J: Json<'a>>(result: J, uri: &str) -> Option<J> {
    let items = result.member("contents")?.elements()?;
    items.iter().find(|item| item.member("uri").and_then(J::text) == Some(uri)).or(items.first()).copied()
}

/// Returns an item's `text`, or its `blob` decoded.
pub fn document<'a, J: Json<'a>>(item: J) -> Option<Cow<'a, [u8]>> {
    let text = item.member("text").and_then(J::text).map(|text| Cow::Borrowed(text.as_bytes()));
    let blob = || {
        let encoded = item.member("blob")?.text()?.replace(|c: char| c.is_ascii_whitespace(), "");
        STANDARD_PAD_INDIFFERENT.decode(encoded).ok().map(Cow::Owned)
    };
    text.or_else(blob)
}

/// Who may call a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visibility {
    pub model: bool,
    pub app: bool,
}

impl Visibility {
    pub fn of<'a, J: Json<'a>>(tool: J) -> Visibility {
        let listed = ui(tool).and_then(|ui| ui.member("visibility")?.elements());
        let has = |name| listed.as_ref().is_none_or(|all| all.iter().any(|entry| entry.text() == Some(name)));
        Visibility { model: has("model"), app: has("app") }
    }

    /// Completes "the tool can be called by …".
    pub fn described(self) -> &'static str {
        match (self.model, self.app) {
            (true, true) => "the model and views",
            (true, false) => "the model only",
            (false, true) => "views only",
            (false, false) => "nobody",
        }
    }
}

/// What a view asks of its sandbox. Each list is sorted, and holds wire text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ViewPolicy {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connect_domains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_domains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frame_domains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub base_uri_domains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permissions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
}

impl ViewPolicy {
    /// The `ui` of the item that was read replaces that of the entry in `resources/list`, and the two are not merged.
    pub fn of<'a, J: Json<'a>>(item: Option<J>, listed: Option<J>) -> ViewPolicy {
        let Some(ui) = [item, listed].into_iter().flatten().filter_map(ui).find(|ui| ui.entries().is_some()) else {
            return ViewPolicy::default();
        };
        let [connect_domains, resource_domains, frame_domains, base_uri_domains] = CSP_LISTS.map(|name| {
            let entries = ui.member("csp").and_then(|csp| csp.member(name)?.elements());
            sorted(entries.into_iter().flatten().filter_map(J::text))
        });
        let asked = ui.member("permissions").and_then(J::entries).into_iter().flatten();
        let permissions = sorted(asked.filter(|(_, value)| value.is_truthy()).map(|(name, _)| name));
        let domain = ui.member("domain").and_then(J::text).map(str::to_owned);
        ViewPolicy { connect_domains, resource_domains, frame_domains, base_uri_domains, permissions, domain }
    }

    /// Yields each part that is not empty, by its name on the wire.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        let parts: [(&'static str, &[String]); 6] = [
            (CONNECT_DOMAINS, &self.connect_domains),
            (RESOURCE_DOMAINS, &self.resource_domains),
            (FRAME_DOMAINS, &self.frame_domains),
            (BASE_URI_DOMAINS, &self.base_uri_domains),
            ("permissions", &self.permissions),
            ("domain", self.domain.as_slice()),
        ];
        parts.into_iter().filter(|(_, entries)| !entries.is_empty())
    }
}

fn sorted<'a>(entries: impl Iterator<Item = &'a str>) -> Vec<String> {
    std::collections::BTreeSet::from_iter(entries).into_iter().map(str::to_owned).collect()
}
