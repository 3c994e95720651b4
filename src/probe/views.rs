//! Reads the MCP Apps views that a server's tools name.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Outcome, Probe, Server};
use crate::protocol::apps::{self, ViewPolicy};

/// One view, as the server gave it.
#[derive(Clone, Debug)]
pub struct View {
    pub uri: String,
    /// The item of `contents` that a host shows, or `None` if the read failed.
    pub item: Option<Value>,
    pub policy: ViewPolicy,
}

impl View {
    pub fn document(&self) -> Option<Vec<u8>> {
        Some(apps::document(self.item.as_ref()?)?.into_owned())
    }
}

impl Server {
    /// Returns each view that a tool names, in either dialect. Any other URI is left alone, as a server might fetch it.
    pub fn view_uris(&self) -> BTreeSet<&str> {
        let named = self.tools.iter().flat_map(|tool| {
            [apps::view_uri(&tool.definition), tool.definition["_meta"][apps::OPENAI_TEMPLATE].as_str()]
        });
        named.flatten().filter(|uri| uri.starts_with(apps::SCHEME)).collect()
    }
}

impl Probe {
    /// Reads every view of `server`, in the order of their URIs. It calls no tool.
    pub fn read_views(&mut self, server: &Server) -> Outcome<Vec<View>> {
        let read = |uri: &str| {
            let reply = self.complete(self.request("resources/read", json!({"uri": uri})))?;
            let item = reply.result().and_then(|result| apps::view_item(result, uri));
            let listed = server.resources.iter().find(|resource| resource["uri"] == uri);
            Ok(View { uri: uri.to_owned(), item: item.cloned(), policy: ViewPolicy::of(item, listed) })
        };
        server.view_uris().into_iter().map(read).collect()
    }
}
