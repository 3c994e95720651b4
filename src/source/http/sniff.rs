//! What each server's first bytes have shown it to speak, so that a failure suggests a fix only on evidence.

use std::sync::{Arc, Mutex};

use super::upstream::Origin;
use crate::state::Table;
use crate::sync::lock;

/// Past this many, the oldest counts as never having answered.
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
        let (protocols, authority) = (Arc::clone(&self.0), origin.authority.to_string());
        Box::new(move |first_bytes| {
            if let Some(protocol) = Protocol::of(first_bytes) {
                lock(&protocols).insert(authority, protocol);
            }
        })
    }
}

/// Notes the protocol of one connection, given its first bytes.
pub type Sniffer = Box<dyn FnOnce(&[u8]) + Send>;
