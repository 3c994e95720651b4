//! Moves and records bytes, and tells the client what it hears.

mod http;
mod stdio;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

pub use self::http::Web;
pub use stdio::Process;

/// On one connection. The rest is not read.
const MAX_HEARD_BYTES: usize = 256 * 1024 * 1024;

/// A `flight` is the number under which the letter was sent.
pub enum Heard {
    Line(Vec<u8>),
    Head { flight: u64, status: u16, headers: ::http::HeaderMap },
    Event { flight: u64, raw: Vec<u8> },
    End { flight: u64, body: Vec<u8>, trouble: Option<Trouble> },
    Exit,
    Flood,
}

/// Why an HTTP request got no response.
#[derive(Clone)]
pub struct Trouble {
    pub explanation: String,
    /// Nothing listens there.
    pub is_refused: bool,
}

#[derive(Clone)]
pub struct Ear {
    sender: Sender<Heard>,
    heard_bytes: Arc<AtomicUsize>,
}

impl Ear {
    pub fn new() -> (Ear, Receiver<Heard>) {
        let (sender, receiver) = mpsc::channel();
        (Ear { sender, heard_bytes: Arc::default() }, receiver)
    }

    fn tell(&self, heard: Heard) {
        // The client may have left.
        let _ = self.sender.send(heard);
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let has_room = self.heard_bytes.fetch_add(bytes, Ordering::Relaxed) < MAX_HEARD_BYTES;
        if !has_room {
            self.tell(Heard::Flood);
        }
        has_room
    }
}
