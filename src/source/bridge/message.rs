//! What the bridge has to know of a message to carry it: its ids, and the headers that repeat its body.

use bytes::Bytes;
use indexmap::IndexMap;

use crate::protocol::mirror::{self, Annotation};
use crate::protocol::names::{header, meta};
use crate::state::Id;
use crate::syntax::json::{Document, Value};

/// Tools past this many that mirror a parameter are called without its header.
const MAX_MIRRORING_TOOLS: usize = 4096;

/// A line of the host's. It is sent even if it is no message, since the host would have sent it too.
pub struct Outgoing {
    pub bytes: Bytes,
    document: Option<Document>,
    /// The id of each request in it, and how that is spelled.
    pub requests: Vec<(Id, String)>,
}

pub fn parse(bytes: &[u8]) -> Option<Document> {
    Document::parse(String::from_utf8_lossy(bytes).into_owned()).ok()
}

/// The message itself, or those of a batch.
pub fn messages_in(root: Value<'_>) -> Vec<Value<'_>> {
    if root.is_array() { root.items().collect() } else { vec![root] }
}

impl Outgoing {
    pub fn read(line: impl Into<Bytes>) -> Outgoing {
        let bytes = line.into();
        let document = parse(&bytes);
        let messages = document.iter().flat_map(|document| messages_in(document.root()));
        let ids = messages.filter_map(|message| message.get("method").and(message.get("id")));
        let requests = ids.map(|id| (Id::of(id), id.raw().to_owned())).collect();
        Outgoing { bytes, document, requests }
    }

    /// Empty for a response or a batch.
    pub fn method(&self) -> &str {
        self.document.as_ref().and_then(|document| document.root().get_str("method")).unwrap_or_default()
    }

    fn param(&self, path: &[&str]) -> Option<Value<'_>> {
        self.document.as_ref()?.root().get("params")?.path(path)
    }

    /// The revision that a message of the stateless era names.
    pub fn version(&self) -> Option<&str> {
        self.param(&["_meta", meta::PROTOCOL_VERSION]).filter(|_| self.method() != "initialize")?.as_str()
    }

    pub fn cancelled(&self) -> Option<Id> {
        self.param(&["requestId"]).filter(|_| self.method() == "notifications/cancelled").map(Id::of)
    }

    /// The headers of the stateless era, but for the version.
    pub fn mirrors(&self, tools: &MirroringTools) -> Vec<(String, String)> {
        let name = mirror::name_member(self.method()).and_then(|member| self.param(&[member])?.as_str());
        let mut mirrors = vec![(header::METHOD.to_owned(), mirror::encode(self.method()).into_owned())];
        mirrors.extend(name.map(|name| (header::NAME.to_owned(), mirror::encode(name).into_owned())));
        let tool = name.filter(|_| self.method() == "tools/call").and_then(|name| tools.0.get(name));
        let annotations = tool.map(|tool| Annotation::all_of(tool.root())).unwrap_or_default();
        for annotation in annotations.iter().filter(|annotation| annotation.flaw.is_none()) {
            let argument = annotation.argument(self.param(&["arguments"])).and_then(mirror::spell);
            mirrors.extend(argument.map(|text| (annotation.header_name(), mirror::encode(&text).into_owned())));
        }
        mirrors
    }
}

/// The listed tools that want a parameter repeated in a header, by name.
#[derive(Default)]
pub struct MirroringTools(IndexMap<String, Document>);

impl MirroringTools {
    pub fn note_listing(&mut self, tools: Value) {
        for (name, tool) in tools.items().filter_map(|tool| Some((tool.get_str("name")?, tool))) {
            self.0.swap_remove(name);
            if !Annotation::all_of(tool).is_empty() && self.0.len() < MAX_MIRRORING_TOOLS {
                self.0.extend(parse(tool.bytes()).map(|tool| (name.to_owned(), tool)));
            }
        }
    }
}

/// The message as one line. JSON has line breaks only between its tokens, where a space means the same.
pub fn as_line(message: &[u8]) -> Vec<u8> {
    let flat = message.trim_ascii().iter().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte });
    flat.chain([b'\n']).collect()
}
