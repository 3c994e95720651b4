//! The server on Streamable HTTP.

use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::call::{self, Failure, Session};
use super::checks::{self, Checked};
use super::{Endpoint, Leniency};
use crate::exam::http::{Stream, StreamItem};
use crate::exam::{Reply, Request, lock, random};
use crate::protocol::Revision;
use crate::protocol::names::{code, header};

/// Past this many, the oldest session ends.
const MAX_SESSIONS: usize = 1024;
/// The rest of a batch is not served.
const MAX_BATCH: usize = 64;

/// A failure, and the status that it is sent with.
struct Refusal(u16, Failure);

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Refusal {
        Refusal(400, failure)
    }
}

impl Refusal {
    fn new(status: u16, complaint: &str) -> Refusal {
        Refusal(status, Failure::new(code::INVALID_REQUEST, complaint))
    }

    fn reply(self, request: &Value) -> Reply {
        let Refusal(status, failure) = self;
        failure.response(request).map_or_else(|| Reply::empty(status), |response| Reply::json(status, &response))
    }
}

impl Endpoint {
    pub async fn answer(self: &Arc<Self>, http: &Request) -> Reply {
        let has_sessions = self.has_sessions();
        let reply = match http.method {
            _ if has_foreign_origin(http) => Ok(Reply::text(403, "this origin may not use the server")),
            Method::POST => Ok(self.post(http).await),
            Method::GET if self.server.has_get_stream => self.session(http).map(|session| open_get_stream(&session)),
            Method::DELETE if has_sessions => self.session(http).map(|session| self.end(&session)),
            _ => Ok(Reply::empty(405).header("Allow", if has_sessions { "POST, DELETE" } else { "POST" })),
        };
        let reply = reply.unwrap_or_else(|refusal| refusal.reply(&Value::Null));
        self.server.cookie.iter().fold(reply, |reply, cookie| reply.header("Set-Cookie", cookie))
    }

    async fn post(self: &Arc<Self>, http: &Request) -> Reply {
        let message = match checks::parse(&http.body) {
            Ok(message) => message,
            Err(failure) => return Refusal::from(failure).reply(&Value::Null),
        };
        let reply = match message.as_array() {
            Some(batch) if !batch.is_empty() && self.server.tolerates(Leniency::Batches) => {
                self.batch(batch, http).await
            }
            _ => self.single(&message, http).await,
        };
        reply.unwrap_or_else(|refusal| refusal.reply(&message))
    }

    async fn single(self: &Arc<Self>, message: &Value, http: &Request) -> Result<Reply, Refusal> {
        let Some((session, mut stream)) = self.take(message, http)? else { return Ok(Reply::empty(202)) };
        stream.first = stream.rest.recv().await;
        let is_success =
            matches!(&stream.first, Some(StreamItem::Response(response)) if response.get("result").is_some());
        let reply = match &stream.first {
            Some(StreamItem::Response(response)) if !(is_success && stream.uses_rare_sse) => {
                Reply::json(self.status_of(response), response)
            }
            _ => Reply::stream(stream),
        };
        let opens_session = is_success && message["method"] == "initialize" && self.has_sessions();
        Ok(if opens_session { reply.header(header::SESSION_ID, &self.register(session)) } else { reply })
    }

    async fn batch(self: &Arc<Self>, messages: &[Value], http: &Request) -> Result<Reply, Refusal> {
        let mut responses = Vec::new();
        for message in messages.iter().take(MAX_BATCH) {
            if let Some((_, mut stream)) = self.take(message, http)?
                && let Some(StreamItem::Response(response)) = stream.rest.recv().await
            {
                responses.push(response);
            }
        }
        Ok(if responses.is_empty() { Reply::empty(202) } else { Reply::json(200, &responses.into()) })
    }

    /// Starts a request, and returns what will come of it.
    fn take(self: &Arc<Self>, message: &Value, http: &Request) -> Result<Option<(Arc<Session>, Stream)>, Refusal> {
        let is_request = self.check_envelope(message)?;
        let session = match (self.revision.is_stateless(), is_request) {
            (true, true) => self.check_stateless(message, Some(http)).map(|()| Arc::default())?,
            (true, false) => Arc::default(),
            (false, true) if message["method"] == "initialize" && self.has_sessions() => Arc::default(),
            (false, true) if message["method"] == "initialize" => Arc::clone(&self.common),
            (false, _) => self.session(http)?,
        };
        if !is_request {
            session.receive(message.clone());
            return Ok(None);
        }
        let (sender, rest) = call::channel();
        self.start(message.clone(), Arc::clone(&session), sender);
        Ok(Some((session, Stream { first: None, rest, uses_rare_sse: self.server.always_streams })))
    }

    fn status_of(&self, response: &Value) -> u16 {
        match response["error"]["code"].as_i64().filter(|_| self.revision.is_stateless()) {
            Some(code::METHOD_NOT_FOUND) => 404,
            Some(code::MISSING_CLIENT_CAPABILITY) => 400,
            _ => 200,
        }
    }

    fn has_sessions(&self) -> bool {
        !self.revision.is_stateless() && !self.server.is_sessionless
    }

    fn session(&self, http: &Request) -> Result<Arc<Session>, Refusal> {
        self.check_handshake_version(http)?;
        let sessions = lock(&self.sessions);
        let session = match http.header(header::SESSION_ID) {
            _ if !self.has_sessions() => Ok(&self.common),
            Some(id) => sessions.get(id).ok_or_else(|| Refusal::new(404, "There is no such session")),
            None => (sessions.values().next_back().filter(|_| self.server.tolerates(Leniency::SessionId)))
                .ok_or_else(|| Refusal::new(400, "The session id is missing")),
        };
        session.cloned()
    }

    fn check_handshake_version(&self, http: &Request) -> Checked {
        let is_known = |name| Revision::parse(name).is_some_and(|revision| !revision.is_stateless());
        if http.header(header::PROTOCOL_VERSION).is_none_or(is_known) || self.server.tolerates(Leniency::Headers) {
            return Ok(());
        }
        Err(Failure::new(code::INVALID_REQUEST, &format!("This server speaks {}", self.revision)))
    }

    fn register(&self, session: Arc<Session>) -> String {
        let (id, mut sessions) = (random(), lock(&self.sessions));
        if sessions.len() == MAX_SESSIONS {
            sessions.shift_remove_index(0);
        }
        sessions.insert(id.clone(), session);
        id
    }

    fn end(&self, session: &Arc<Session>) -> Reply {
        lock(&self.sessions).retain(|_, other| !Arc::ptr_eq(other, session));
        session.get_stream.send_replace(None);
        Reply::empty(200)
    }
}

fn open_get_stream(session: &Session) -> Reply {
    let (sender, rest) = call::channel();
    session.get_stream.send_replace(Some(sender));
    Reply::stream(Stream { first: Some(StreamItem::Raw(": open\n\n".to_owned())), rest, uses_rare_sse: false })
}

fn has_foreign_origin(http: &Request) -> bool {
    let is_local = |origin: url::Url| crate::protocol::locality::is_loopback(&origin);
    http.headers.contains_key(header::ORIGIN)
        && !http.header(header::ORIGIN).and_then(|origin| origin.parse().ok()).is_some_and(is_local)
}
