//! Replaces the credentials that messages name, their later copies, and the headers that mirror them.

use std::collections::BTreeMap;

use super::custom::json_of;
use super::edits::Edits;
use super::members::{self, Found};
use super::names::{self, Credential};
use super::store::SecretStore;
use super::values;
use crate::capture::record::{FrameKind, Header};
use crate::protocol::mirror::{self, Annotation};
use crate::protocol::names::header::PARAM_PREFIX;
use crate::protocol::{Side, markers};
use crate::syntax::json::{Document, Value};

/// Past this many, an `Mcp-Param` header is redacted only if its own name suggests a secret.
const MAX_MIRRORS: usize = 1024;

#[derive(Default)]
pub struct Content {
    /// mcplint is the client. What it makes up is no secret, and rules have to see it.
    pub is_probe: bool,
    /// The `Mcp-Param` headers, in lower case, that a listed tool fills from an argument named like a credential.
    mirrors: BTreeMap<String, Credential>,
}

impl Content {
    pub fn find_members(&self, bytes: &[u8], from: Side, store: &mut SecretStore, edits: &mut Edits) {
        members::find(bytes, &mut |Found { span, value, credential, is_number }| {
            if self.is_probe && from == Side::Client {
                store.note_public(value);
            } else if is_number {
                edits.push(span, store.numeric_pseudonym(value));
            } else if !self.is_made_up(value, store) {
                edits.push(span, hide(value, credential, store));
            }
        });
    }

    pub fn is_made_up(&self, value: &str, store: &SecretStore) -> bool {
        let is_proof = || [markers::PRODUCT, markers::CANARY_TEXT].iter().any(|proof| value.contains(proof));
        self.is_probe && (store.is_public(value) || is_proof())
    }

    /// Reads a list of tools. A header is recorded before the argument that it mirrors, so its name has to be known.
    pub fn note_mirrors(&mut self, bytes: &[u8], kind: FrameKind) {
        let has_annotation = memchr::memmem::find(bytes, b"x-mcp-header").is_some();
        let Some(document) = has_annotation.then(|| Document::parse(json_of(bytes, kind)).ok()).flatten() else {
            return;
        };
        let tools = document.root().path(&["result", "tools"]).into_iter().flat_map(Value::items);
        for annotation in tools.flat_map(Annotation::all_of) {
            if let Some(credential) =
                annotation.property().and_then(names::of_member).filter(|_| self.mirrors.len() < MAX_MIRRORS)
            {
                self.mirrors.insert(annotation.header_name().to_ascii_lowercase(), credential);
            }
        }
    }

    pub fn hide_in_mirror(&self, Header { name, value }: &mut Header, store: &mut SecretStore) {
        let is_param = name.get(..PARAM_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PARAM_PREFIX));
        if !is_param || self.is_probe {
            return;
        }
        let listed = self.mirrors.get(name.to_ascii_lowercase().as_str()).copied();
        let text = mirror::decode(value.trim()).unwrap_or(value.as_str().into()).into_owned();
        let mut named = listed.into_iter().chain(names::of_member(name));
        if let Some(credential) = named.find(|credential| members::is_secret(&text, *credential)) {
            *value = hide(&text, credential, store).into();
        } else if let Some(pseudonym) = store.member_values.get(&text) {
            *value = pseudonym.into();
        }
    }
}

fn hide(value: &str, credential: Credential, store: &mut SecretStore) -> String {
    let is_searchable = match credential {
        Credential::Password => values::is_searchable_password(value),
        Credential::Key | Credential::Possible => values::is_distinctive(value),
    };
    store.hide_member(value, is_searchable)
}
