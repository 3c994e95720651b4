//! The stdio and HTTP transports. They move and record bytes, and pass what arrives to the client as events.

mod cookies;
mod http;
mod stdio;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

pub use self::http::HttpTransport;
pub use stdio::StdioTransport;

/// The most that is read on one connection. Past it, the case is skipped, and the next gets a new connection.
const MAX_RECEIVED_BYTES: usize = 256 * 1024 * 1024;

/// `flight` is the number of the request in flight that the event belongs to.
pub enum TransportEvent {
    Line(Vec<u8>),
    Head { flight: u64, status: u16, headers: ::http::HeaderMap },
    Event { flight: u64, raw: Vec<u8> },
    End { flight: u64, body: Vec<u8>, error: Option<RequestError> },
    Exit,
    Flood,
}

/// Why an HTTP request got no response.
#[derive(Clone)]
pub struct RequestError {
    pub explanation: String,
    /// Nothing listens there.
    pub is_refused: bool,
}

#[derive(Clone)]
pub struct EventSender {
    sender: Sender<TransportEvent>,
    received_bytes: Arc<AtomicUsize>,
}

impl EventSender {
    pub fn new() -> (EventSender, Receiver<TransportEvent>) {
        let (sender, receiver) = mpsc::channel();
        (EventSender { sender, received_bytes: Arc::default() }, receiver)
    }

    fn send(&self, event: TransportEvent) {
        // The client may have left.
        let _ = self.sender.send(event);
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let has_room = self.received_bytes.fetch_add(bytes, Ordering::Relaxed) < MAX_RECEIVED_BYTES;
        if !has_room {
            self.send(TransportEvent::Flood);
        }
        has_room
    }
}
