//! A sound server of both eras on every transport, whose replies a test can spoil.

mod features;
mod sound;
mod tools;
mod transport;

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

pub use sound::serve;
pub use tools::task;
pub use transport::{Listening, serve_stdio, shareable_listener};

pub const STATELESS: &str = "2026-07-28";
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

pub type Hook = fn(&mut Turn);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Both,
    Stateless,
    Handshake,
}

pub struct Fixture {
    pub era: Era,
    pub extra_tools: Vec<Value>,
    /// Each changes the reply that those before it left.
    pub hooks: Vec<Hook>,
    memory: Mutex<BTreeMap<String, Value>>,
    /// Where the response to each postponed request goes.
    waiting: Mutex<BTreeMap<String, Sender<Out>>>,
}

/// What is written to the client next.
pub enum Out {
    Message(Value),
    Text(String),
}

pub struct Head {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    Go,
    /// The process dies; on HTTP the listener closes.
    Exit,
    /// Nothing is ever answered again.
    Stall,
    /// This one gets no answer.
    Ignore,
    /// Its stream stays open for more.
    Hold,
}

/// One message or HTTP request, and the reply that it is about to get.
pub struct Turn {
    pub http: Option<Head>,
    pub raw: Vec<u8>,
    /// Null if unreadable.
    pub message: Value,
    pub stateless: bool,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Notifications, then the response.
    pub out: Vec<Value>,
    /// Exactly this body, or this line before `out`.
    pub text: Option<String>,
    pub then: Then,
    /// Between the messages of `out`, which end when the call is cancelled.
    pub pause: Duration,
    /// The reply is a stream that can be resumed.
    pub numbers_events: bool,
    /// The session's id, or a name for the pipe or the stream.
    session: String,
    sink: Sender<Out>,
    fixture: Arc<Fixture>,
}

impl Fixture {
    pub fn new(era: Era, extra_tools: Vec<Value>, hooks: Vec<Hook>) -> Arc<Fixture> {
        Arc::new(Fixture { era, extra_tools, hooks, memory: Mutex::default(), waiting: Mutex::default() })
    }

    fn turn(self: &Arc<Self>, http: Option<Head>, raw: Vec<u8>, session: &str, sink: Sender<Out>) -> Turn {
        let mut turn = Turn {
            http,
            message: read(&raw),
            raw,
            stateless: false,
            status: 202,
            headers: Vec::new(),
            out: Vec::new(),
            text: None,
            then: Then::Go,
            pause: Duration::ZERO,
            numbers_events: false,
            session: session.to_owned(),
            sink,
            fixture: Arc::clone(self),
        };
        sound::reply(&mut turn);
        self.hooks.iter().for_each(|hook| hook(&mut turn));
        turn
    }
}

/// What `serde_json` cannot read is refused as if it were not JSON, which a server may do.
fn read(raw: &[u8]) -> Value {
    serde_json::from_slice(raw).unwrap_or_default()
}

impl Turn {
    pub fn method(&self) -> &str {
        self.message["method"].as_str().unwrap_or_default()
    }

    pub fn params(&self) -> &Value {
        &self.message["params"]
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let headers = &self.http.as_ref()?.headers;
        headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn is_http(&self, method: &str) -> bool {
        self.http.as_ref().is_some_and(|head| head.method == method)
    }

    /// The arguments, if this is a call of that tool.
    pub fn calls(&self, tool: &str) -> Option<&Value> {
        (self.method() == "tools/call" && self.params()["name"] == tool).then(|| &self.params()["arguments"])
    }

    pub fn holds(&self, text: &str) -> bool {
        memchr::memmem::find(&self.raw, text.as_bytes()).is_some()
    }

    pub fn result(&mut self) -> Option<&mut Value> {
        self.out.last_mut()?.get_mut("result")
    }

    /// The code of the error about to be sent.
    pub fn code(&self) -> Option<i64> {
        self.out.last()?["error"]["code"].as_i64()
    }

    pub fn succeed(&mut self, mut result: Value) {
        if self.stateless {
            result["resultType"] = result.get("resultType").cloned().unwrap_or(json!("complete"));
            result["_meta"]["io.modelcontextprotocol/serverInfo"] = sound::identity();
            let method = self.method();
            if method.ends_with("/list") || matches!(method, "server/discover" | "resources/read") {
                (result["ttlMs"], result["cacheScope"]) = (json!(0), json!("private"));
            }
        }
        self.respond(200, "result", result);
    }

    pub fn say(&mut self, text: &str, is_error: bool) {
        self.succeed(json!({"content": [{"type": "text", "text": text}], "isError": is_error}));
    }

    pub fn fail(&mut self, code: i64, message: &str) {
        let status = match code {
            -32601 if self.stateless => 404,
            -32700 | -32600 | -32022..=-32020 => 400,
            _ => 200,
        };
        self.respond(status, "error", json!({"code": code, "message": message}));
    }

    /// A bare status.
    pub fn refuse(&mut self, status: u16) {
        (self.status, self.out, self.text, self.then) = (status, Vec::new(), None, Then::Go);
    }

    pub fn remember(&self, key: &str, value: Value) {
        self.fixture.memory.lock().unwrap().insert(key.to_owned(), value);
    }

    pub fn recall(&self, key: &str) -> Value {
        self.fixture.memory.lock().unwrap().get(key).cloned().unwrap_or_default()
    }

    /// How often this has been asked with `key`, from 1.
    pub fn count(&self, key: &str) -> u64 {
        let mut memory = self.fixture.memory.lock().unwrap();
        let count = memory.get(key).and_then(Value::as_u64).unwrap_or(0) + 1;
        memory.insert(key.to_owned(), json!(count));
        count
    }

    fn respond(&mut self, status: u16, kind: &str, content: Value) {
        let id = self.message.get("id").filter(|id| id.is_string() || id.is_number()).cloned();
        let response = json!({"jsonrpc": "2.0", "id": id, kind: content});
        (self.status, self.out, self.text, self.then) = (status, vec![response], None, Then::Go);
    }

    /// Puts it before the response.
    pub fn notify(&mut self, method: &str, params: Value) {
        let at = self.out.iter().take_while(|message| message.get("method").is_some()).count();
        self.out.insert(at, json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Leaves the response to a later turn's [`Turn::resume`].
    pub fn postpone(&self) {
        self.fixture.waiting.lock().unwrap().insert(self.own(&self.message["id"].to_string()), self.sink.clone());
    }

    pub fn resume(&self, response: Value) {
        if let Some(sink) = self.fixture.waiting.lock().unwrap().remove(&self.own(&response["id"].to_string())) {
            let _ = sink.send(Out::Message(response));
        }
    }

    /// Returns a way to send a message later, from another thread.
    pub fn sink(&self) -> impl FnOnce(Value) + use<> {
        let sink = self.sink.clone();
        move |message| drop(sink.send(Out::Message(message)))
    }

    /// A key of the memory that is this session's alone.
    fn own(&self, key: &str) -> String {
        format!("{} {key}", self.session)
    }
}

/// Different on every call and in every run.
pub fn random_id() -> String {
    use std::hash::BuildHasher;
    (0..2).map(|part| format!("{:016x}", std::hash::RandomState::new().hash_one(part))).collect()
}
