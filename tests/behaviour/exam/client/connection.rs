//! The client's side of Streamable HTTP, in either era.

use std::io::BufRead;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{mirror, user};
use crate::exam::http::{Request, Response};
use crate::exam::login::Login;
use crate::exam::{has_fault, text, variable};

const HANDSHAKE: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";
const UNSUPPORTED_VERSION: i64 = -32022;

pub type Outcome = Result<Value, Trouble>;

pub enum Trouble {
    /// The `error` of a response.
    Refused(Value),
    /// The stream ended without a response.
    Broken,
    Expired,
    Skipped,
    /// The client stops.
    Fatal,
}

#[derive(Clone, Default)]
pub struct Connection {
    version: String,
    session: Option<String>,
    pub last_id: u64,
    login: Arc<Mutex<Login>>,
    /// The result of `initialize` or `server/discover`.
    pub server: Value,
    /// The definition of the tool that is being called.
    pub tool: Value,
    pub cookie: String,
    /// When to give up on the request that is being sent.
    pub deadline: Option<Instant>,
}

/// What an event stream has said about resuming it.
#[derive(Default)]
struct Resumption {
    last_event: Option<String>,
    retry: Duration,
}

impl Connection {
    pub fn open() -> Result<Connection, Trouble> {
        let mut connection = Connection { version: variable("MCP_CONFORMANCE_PROTOCOL_VERSION"), ..Default::default() };
        if connection.is_stateless() && !has_fault("handshake-only") {
            match connection.request("server/discover", json!({})) {
                Ok(server) => return Ok(Connection { server, ..connection }),
                Err(Trouble::Refused(_)) if has_fault("same-version") => {
                    return connection.request("server/discover", json!({})).and(Err(Trouble::Fatal));
                }
                Err(Trouble::Refused(_)) if has_fault("always-fall-back") => {}
                Err(Trouble::Refused(error)) if error["code"] != UNSUPPORTED_VERSION && !has_fault("no-fallback") => {}
                Err(_) => return Err(Trouble::Fatal),
            }
        }
        connection.shake_hands().map(|()| connection)
    }

    pub fn is_stateless(&self) -> bool {
        self.version == STATELESS
    }

    pub fn shake_hands(&mut self) -> Result<(), Trouble> {
        (self.version, self.session) = (String::new(), None);
        let params =
            json!({"protocolVersion": HANDSHAKE, "capabilities": user::capabilities(false), "clientInfo": identity()});
        self.server = self.request("initialize", params)?;
        self.version = text(&self.server["protocolVersion"]).to_owned();
        if self.version != HANDSHAKE && !has_fault("any-version") {
            return Err(Trouble::Fatal);
        }
        if has_fault("demand-session") && self.session.is_none() {
            return Err(Trouble::Fatal);
        }
        if !has_fault("no-initialized") {
            self.notify("notifications/initialized", json!({}))?;
        }
        self.listen()
    }

    fn listen(&mut self) -> Result<(), Trouble> {
        let accept = if has_fault("get-accepts-json") { "application/json" } else { "text/event-stream" };
        let stream = self.send(self.head("GET").header("Accept", accept))?;
        if stream.status == 200 {
            let mut connection = self.clone();
            std::thread::spawn(move || connection.read_events(stream, &mut Resumption::default()).is_ok());
        }
        Ok(())
    }

    pub fn close(&mut self) -> Outcome {
        if self.session.is_some() {
            self.send(self.head("DELETE"))?;
        }
        Ok(Value::Null)
    }

    pub fn notify(&mut self, method: &str, params: Value) -> Result<(), Trouble> {
        self.post(&json!({"jsonrpc": "2.0", "method": method, "params": params})).map(drop)
    }

    pub fn batch(&mut self, steps: &[Value]) -> Outcome {
        let requests =
            Value::from_iter(steps.iter().map(|step| self.envelope("tools/call", json!({"name": step["name"]}))));
        Ok(self.post(&requests)?.json())
    }

    pub fn request(&mut self, method: &str, params: Value) -> Outcome {
        let request = self.envelope(method, params);
        let reply = self.post(&request)?;
        self.cookie = reply.header("Set-Cookie").and_then(|cookie| cookie.split(';').next()).unwrap_or_default().into();
        if method == "initialize" {
            self.session = reply.header("Mcp-Session-Id").map(str::to_owned);
        }
        let response = match reply.header("Content-Type") {
            _ if reply.status == 404 && self.session.is_some() => return Err(Trouble::Expired),
            Some("text/event-stream") => self.follow_stream(reply)?,
            _ => reply.json(),
        };
        response.get("result").cloned().ok_or_else(|| Trouble::Refused(response["error"].clone()))
    }

    fn envelope(&mut self, method: &str, mut params: Value) -> Value {
        self.last_id += 1;
        if self.is_stateless() {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            meta["io.modelcontextprotocol/clientInfo"] = identity();
            if !has_fault("no-capabilities") {
                meta["io.modelcontextprotocol/clientCapabilities"] = user::capabilities(true);
            }
        }
        json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
    }

    fn head(&self, method: &str) -> Request {
        let version = Some(&self.version).filter(|version| !version.is_empty() && !has_fault("no-version-header"));
        let session = self.session.as_ref().filter(|_| !has_fault("no-session-id"));
        let headers = [("MCP-Protocol-Version", version), ("Mcp-Session-Id", session)];
        let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        present.fold(Request::new(method, &variable("MCP_URL")), |request, (name, value)| request.header(name, value))
    }

    fn post(&mut self, message: &Value) -> Result<Response, Trouble> {
        let mut request = self.head("POST").header("Accept", "application/json, text/event-stream");
        if self.is_stateless() {
            request.headers.extend(mirror::headers(message.get(0).unwrap_or(message), &self.tool));
        }
        self.send(request.body("application/json", message.to_string()))
    }

    fn send(&self, request: Request) -> Result<Response, Trouble> {
        self.login.lock().unwrap().send(request).ok_or(Trouble::Fatal)
    }

    fn follow_stream(&mut self, stream: Response) -> Outcome {
        let mut resumption = Resumption::default();
        let outcome = self.read_events(stream, &mut resumption);
        let may_resume = !self.is_stateless() && !has_fault("give-up") || has_fault("resume");
        let Some(last_event) =
            resumption.last_event.take().filter(|_| may_resume && matches!(outcome, Err(Trouble::Broken)))
        else {
            return outcome;
        };
        if !has_fault("ignore-retry") {
            std::thread::sleep(resumption.retry);
        }
        let stream =
            self.send(self.head("GET").header("Accept", "text/event-stream").header("Last-Event-ID", &last_event))?;
        self.read_events(stream, &mut resumption)
    }

    /// Until a response arrives.
    fn read_events(&mut self, stream: Response, resumption: &mut Resumption) -> Outcome {
        let mut data = String::new();
        for line in stream.body.lines().map_while(Result::ok) {
            match line.split_once(':').map(|(field, value)| (field, value.trim_start())) {
                Some(("data", value)) if has_fault("one-data-line") => data = value.to_owned(),
                Some(("data", value)) => data += value,
                Some(("id", id)) => resumption.last_event = Some(id.to_owned()),
                Some(("retry", delay)) => resumption.retry = Duration::from_millis(delay.parse().unwrap()),
                None if !data.is_empty() => match serde_json::from_str::<Value>(&std::mem::take(&mut data)) {
                    Ok(response) if response.get("method").is_none() => return Ok(response),
                    Err(_) if has_fault("one-data-line") => return Err(Trouble::Fatal),
                    message => self.hear(message.ok())?,
                },
                _ => {}
            }
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return self.time_out();
            }
        }
        Err(Trouble::Broken)
    }

    /// The caller then closes the stream, which in the stateless era is all that cancelling takes.
    fn time_out(&mut self) -> Outcome {
        if !self.is_stateless() && !has_fault("no-cancel") {
            self.notify("notifications/cancelled", json!({"requestId": self.last_id}))?;
        }
        Err(if has_fault("quit-on-timeout") { Trouble::Fatal } else { Trouble::Skipped })
    }

    /// `None` is what could not be read.
    fn hear(&mut self, message: Option<Value>) -> Result<(), Trouble> {
        let outcome = match &message {
            None => Err(-32700),
            Some(notice) if notice.get("id").is_none() => {
                return if has_fault("quit-on-notification") { Err(Trouble::Fatal) } else { Ok(()) };
            }
            Some(request) if request["jsonrpc"] != "2.0" && !has_fault("serve-malformed") => Err(-32600),
            Some(request) => user::answer(request),
        };
        let mut response = json!({"jsonrpc": "2.0", "id": message.unwrap_or_default()["id"]});
        match outcome {
            Ok(result) => response["result"] = result,
            Err(code) if has_fault("demand-mode") => {
                response["error"] = json!({"code": code, "message": "mode is required"})
            }
            Err(code) => response["error"] = json!({"code": code, "message": "Refused"}),
        }
        self.post(&response).map(drop)
    }
}

fn identity() -> Value {
    json!({"name": "test-client", "version": "1.0"})
}
