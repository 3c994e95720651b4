//! Reads the MCP Apps views that a server's tools name.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Outcome, Probe, Server};
use crate::protocol::apps;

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
    /// Reads every view of `server`, for the rules to judge. It calls no tool.
    pub fn read_views(&mut self, server: &Server) -> Outcome {
        let read = |uri| self.complete(self.request("resources/read", json!({"uri": uri}))).map(drop);
        server.view_uris().into_iter().try_for_each(read)
    }
}
