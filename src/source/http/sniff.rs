//! What each server's first bytes have shown it to speak, so that a failure suggests a fix only on evidence.

use std::sync::{Arc, Mutex};

use super::upstream::Origin;
use crate::state::Table;
use crate::sync::lock;

const MAX_ORIGINS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
    Tls,
}

impl Protocol {
    fn of(first: &[u8]) -> Option<Protocol> {
        match first {
            // An alert or a handshake record, and TLS's major version.
            [0x15 | 0x16, 3, ..] => Some(Protocol::Tls),
            // A SETTINGS or a GOAWAY frame.
            [0, _, _, 4 | 7, ..] => Some(Protocol::Http2),
            _ => first.trim_ascii_start().starts_with(b"H").then_some(Protocol::Http1),
        }
    }
}

/// The protocol that each `http://` origin last answered in.
#[derive(Clone, Default)]
pub struct Protocols(Arc<Mutex<Table<String, Protocol, MAX_ORIGINS>>>);

impl Protocols {
    pub fn of(&self, origin: &Origin) -> Option<Protocol> {
        lock(&self.0).get(origin.authority.as_str()).copied()
    }

    pub fn sniffer(&self, origin: &Origin) -> Sniffer {
        Sniffer { protocols: self.clone(), authority: origin.authority.to_string() }
    }
}

/// Notes the protocol of one connection.
pub struct Sniffer {
    protocols: Protocols,
    authority: String,
}

impl Sniffer {
    pub fn note(self, first_bytes: &[u8]) {
        if let Some(protocol) = Protocol::of(first_bytes) {
            lock(&self.protocols.0).insert(self.authority, protocol);
        }
    }
}
