//! One request that is being handled, and the stream that carries its replies to the client.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};

use crate::exam::http::StreamItem;
use crate::exam::lock;
use crate::protocol::Revision;
use crate::protocol::names::{code, meta};

/// How far a call may run ahead of a client that does not read.
const QUEUED_ITEMS: usize = 16;

pub type Outcome = Result<Value, Failure>;
pub type StreamSender = mpsc::Sender<StreamItem>;
pub type Handler = Box<dyn Fn(Call) -> Pin<Box<dyn Future<Output = Outcome> + Send>> + Send + Sync>;

pub fn handler<S, F>(state: S, run: fn(Call, S) -> F) -> Handler
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = Outcome> + Send + 'static,
{
    Box::new(move |call| Box::pin(run(call, state.clone())))
}

pub fn channel() -> (StreamSender, mpsc::Receiver<StreamItem>) {
    mpsc::channel(QUEUED_ITEMS)
}

/// A tool's result.
pub fn text_result(text: &str) -> Outcome {
    Ok(json!({"content": [{"type": "text", "text": text}]}))
}

/// A tool's result that tells of an error.
pub fn error_result(text: &str) -> Outcome {
    Ok(json!({"content": [{"type": "text", "text": text}], "isError": true}))
}

pub enum Failure {
    /// The `error` of a response.
    Error(Value),
    /// The request gets no response.
    Silence,
}

impl Failure {
    pub fn new(code: i64, message: &str) -> Failure {
        Failure::Error(json!({"code": code, "message": message}))
    }

    pub fn invalid_params(message: &str) -> Failure {
        Failure::new(code::INVALID_PARAMS, message)
    }

    pub fn unsupported_version(requested: &Value, supported: &str) -> Failure {
        let data = json!({"supported": [supported], "requested": requested.as_str().unwrap_or_default()});
        Failure::Error(json!({"code": code::UNSUPPORTED_VERSION, "message": "Unsupported version", "data": data}))
    }

    pub fn missing_capabilities(required: Value) -> Failure {
        let (message, data) = ("The client lacks a capability", json!({"requiredCapabilities": required}));
        Failure::Error(json!({"code": code::MISSING_CLIENT_CAPABILITY, "message": message, "data": data}))
    }

    /// The response to `request`, which names its id only if that is a valid one.
    pub fn response(self, request: &Value) -> Option<Value> {
        let Failure::Error(error) = self else { return None };
        let id = Some(&request["id"]).filter(|id| id.is_string() || id.is_number());
        Some(json!({"jsonrpc": "2.0", "id": id, "error": error}))
    }
}

#[derive(Default)]
pub struct Session {
    /// The client's capabilities, once it has sent `initialize`.
    pub capabilities: Mutex<Option<Value>>,
    pub get_stream: watch::Sender<Option<StreamSender>>,
    /// Our requests, by id.
    asked: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    last_asked: AtomicU64,
    /// The client's requests, by id, each with the flag that cancels it.
    running: Mutex<HashMap<String, watch::Sender<bool>>>,
}

impl Session {
    /// Takes a notification or a response.
    pub fn receive(&self, message: Value) {
        if message["method"] == "notifications/cancelled" {
            lock(&self.running).get(&message["params"]["requestId"].to_string()).map(|flag| flag.send(true));
        } else if let Some(asker) = lock(&self.asked).remove(&message["id"].to_string()) {
            let _ = asker.send(message);
        }
    }
}

pub struct Call {
    pub request: Value,
    pub revision: Revision,
    pub(super) session: Arc<Session>,
    sender: StreamSender,
    is_cancelled: watch::Receiver<bool>,
}

impl Drop for Call {
    fn drop(&mut self) {
        lock(&self.session.running).remove(&self.request["id"].to_string());
    }
}

impl Call {
    pub(super) fn new(request: Value, revision: Revision, session: Arc<Session>, sender: StreamSender) -> Call {
        let (flag, is_cancelled) = watch::channel(false);
        lock(&session.running).insert(request["id"].to_string(), flag);
        Call { request, revision, session, sender, is_cancelled }
    }

    pub fn params(&self) -> &Value {
        &self.request["params"]
    }

    pub fn arguments(&self) -> &Value {
        &self.params()["arguments"]
    }

    /// The client's capabilities. Null if it has declared none, which only a lenient server lets pass.
    pub fn capabilities(&self) -> Value {
        let in_handshake = lock(&self.session.capabilities).clone();
        in_handshake.unwrap_or_else(|| self.params()["_meta"][meta::CLIENT_CAPABILITIES].clone())
    }

    pub async fn send(&self, item: StreamItem) {
        let _ = self.sender.send(item).await;
    }

    pub async fn notify(&self, method: &str, params: Value) {
        self.send(StreamItem::Message(json!({"jsonrpc": "2.0", "method": method, "params": params}))).await;
    }

    /// Says nothing unless the client asked for progress.
    pub async fn progress(&self, progress: u64) {
        if let Some(token) = self.params()["_meta"].get(meta::PROGRESS_TOKEN) {
            self.notify("notifications/progress", json!({"progressToken": token, "progress": progress})).await;
        }
    }

    /// Sends a request on this call's stream, and returns the whole response.
    pub async fn ask(&self, method: &str, params: Value) -> Outcome {
        self.ask_on(&self.sender, json!({"jsonrpc": "2.0", "method": method, "params": params})).await
    }

    /// As [`Call::ask`], for a message that lacks only its id and may be malformed.
    pub async fn ask_exactly(&self, request: Value) -> Outcome {
        self.ask_on(&self.sender, request).await
    }

    /// As [`Call::ask`], on the session's GET stream once there is one.
    pub async fn ask_on_get_stream(&self, method: &str) -> Outcome {
        let mut streams = self.session.get_stream.subscribe();
        let stream = streams.wait_for(Option::is_some).await.ok().and_then(|stream| stream.clone());
        self.ask_on(&stream.ok_or(Failure::Silence)?, json!({"jsonrpc": "2.0", "method": method})).await
    }

    async fn ask_on(&self, sender: &StreamSender, mut request: Value) -> Outcome {
        request["id"] = format!("ask-{}", self.session.last_asked.fetch_add(1, Ordering::Relaxed) + 1).into();
        let (asker, response) = oneshot::channel();
        {
            let mut asked = lock(&self.session.asked);
            asked.retain(|_, asker| !asker.is_closed());
            asked.insert(request["id"].to_string(), asker);
        }
        let _ = sender.send(StreamItem::Message(request)).await;
        tokio::select! {
            response = response => response.map_err(|_| Failure::Silence),
            () = self.abandoned() => Err(Failure::Silence),
        }
    }

    /// Waits until the client cancels the call or hangs up on it.
    pub async fn abandoned(&self) {
        let mut is_cancelled = self.is_cancelled.clone();
        let cancelled = async { is_cancelled.wait_for(|flag| *flag).await.is_ok() };
        tokio::select! {
            true = cancelled => {}
            () = self.sender.closed() => {}
        }
    }
}
