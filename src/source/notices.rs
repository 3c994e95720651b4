//! Tells the user of trouble that is no peer's fault.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, mpsc};

use crate::sync::lock;

/// Later ones go only to the diagnostic log.
const MAX_NOTICES: usize = 100;

/// Says each thing once, however many requests run into it.
#[derive(Clone)]
pub struct Notices {
    sender: mpsc::Sender<String>,
    said: Arc<Mutex<HashSet<String>>>,
}

impl Notices {
    pub fn new(sender: mpsc::Sender<String>) -> Notices {
        Notices { sender, said: Arc::default() }
    }

    pub fn say(&self, notice: String) {
        tracing::debug!("{notice}");
        let mut said = lock(&self.said);
        if said.len() < MAX_NOTICES && said.insert(notice.clone()) {
            let _ = self.sender.send(notice);
        }
    }
}
