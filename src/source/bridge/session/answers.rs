//! The requests that await an answer, so that none is left waiting when its exchange fails.

use serde_json::json;
use tokio::sync::oneshot;

use super::Session;
use crate::protocol::names::code;
use crate::source::bridge::exchange::Trouble;
use crate::source::bridge::message::{self, Outgoing};
use crate::state::Id;
use crate::syntax::json::Document;

/// Past this many, a request is carried all the same, but gets no error if its exchange fails.
const MAX_AWAITED: usize = 65_536;

pub struct Awaited {
    method: String,
    spelled_id: String,
    /// Takes the answer in the host's place.
    asker: Option<oneshot::Sender<Document>>,
    /// Later messages wait until it is dropped.
    turn: Option<oneshot::Sender<()>>,
}

impl Session {
    pub fn expect(&self, message: &Outgoing) {
        let mut awaited = self.awaited.borrow_mut();
        for (id, spelled_id) in message.requests.iter().take(MAX_AWAITED.saturating_sub(awaited.len())).cloned() {
            awaited.insert(id, Awaited { method: message.method().to_owned(), spelled_id, asker: None, turn: None });
        }
    }

    pub(super) fn intercept(&self, request: &Outgoing) -> oneshot::Receiver<Document> {
        let (asker, answer) = oneshot::channel();
        self.expect(request);
        self.update(request, |awaited| awaited.asker = Some(asker));
        answer
    }

    pub(super) fn hold_until_answered(&self, request: &Outgoing, turn: oneshot::Sender<()>) {
        self.update(request, |awaited| awaited.turn = Some(turn));
    }

    fn update(&self, request: &Outgoing, change: impl FnOnce(&mut Awaited)) {
        let mut all = self.awaited.borrow_mut();
        if let Some(awaited) = request.requests.first().and_then(|(id, _)| all.get_mut(id)) {
            change(awaited);
        }
    }

    pub fn forget(&self, id: &Id) {
        self.awaited.borrow_mut().remove(id);
    }

    pub(super) fn awaits(&self, message: &Outgoing) -> bool {
        message.requests.iter().any(|(id, _)| self.awaited.borrow().contains_key(id))
    }

    /// A subscription has no answer until it ends.
    pub fn awaits_answer(&self) -> bool {
        self.awaited.borrow().values().any(|awaited| awaited.method != "subscriptions/listen")
    }

    /// Passes a message of the server's on. What is not JSON would only corrupt the host's pipe.
    pub(super) async fn receive(&self, bytes: &[u8]) {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Some(document) = message::parse(bytes) else { return };
        let (mut asker, mut answered) = (None, Vec::new());
        for response in message::messages_in(document.root()).into_iter().filter(|sent| sent.get("method").is_none()) {
            let Some(id) = response.get("id").map(Id::of) else { continue };
            if let Some(awaited) = self.awaited.borrow_mut().get_mut(&id) {
                match (awaited.method.as_str(), response.get("result")) {
                    ("initialize", Some(result)) => {
                        drop(self.version.replace(result.get_str("protocolVersion").map(str::to_owned)))
                    }
                    ("tools/list", Some(result)) => {
                        result.get("tools").into_iter().for_each(|tools| self.tools.borrow_mut().note_listing(tools))
                    }
                    _ => {}
                }
                asker = asker.or(awaited.asker.take());
            }
            answered.push(id);
        }
        // The room comes first, so that a request counts as answered only once its answer is on its way.
        let room = if asker.is_none() { self.to_host.reserve().await.ok() } else { None };
        answered.iter().for_each(|id| self.forget(id));
        if let Some(room) = room {
            room.send(message::as_line(bytes));
        } else if let Some(asker) = asker {
            let _ = asker.send(document);
        }
    }

    /// Gives an error for each request in the message that is still unanswered.
    pub async fn fail(&self, message: &Outgoing, trouble: &Trouble) {
        if let Some(response) = &trouble.response {
            self.receive(response).await;
        }
        self.fail_all(message.requests.iter().map(|(id, _)| id.clone()).collect(), trouble).await;
    }

    pub(super) async fn fail_all(&self, ids: Vec<Id>, trouble: &Trouble) {
        let own = || json!({"code": code::INTERNAL_ERROR, "message": format!("mcplint bridge: {}", trouble.text)});
        let error = trouble.error.clone().unwrap_or_else(|| own().to_string());
        for id in ids {
            let awaited = self.awaited.borrow_mut().remove(&id);
            if let Some(Awaited { spelled_id, asker: None, .. }) = awaited {
                let response = format!(r#"{{"jsonrpc":"2.0","id":{spelled_id},"error":{error}}}"#);
                let _ = self.to_host.send(message::as_line(response.as_bytes())).await;
            }
        }
    }
}
