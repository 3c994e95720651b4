//! Carries messages to the server, and does for them what a host does on HTTP: headers, sessions and streams.

mod answers;
mod streams;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use url::Url;

use super::exchange::{Endpoint, Http, Reply, Trouble};
use super::message::{self, MirroringTools, Outgoing};
use crate::capture::recorder::Recorder;
use crate::protocol::names::{header, media};
use crate::state::Id;
use crate::syntax::json::Document;
use crate::syntax::text::quote;
use answers::Awaited;

pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
/// How long later messages wait for the server to accept a notification.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(5);
/// A host kills a server that is slow to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(800);
/// How long the server may take over a request of the bridge's own.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Transport {
    /// Streamable HTTP
    Http,
    /// HTTP+SSE
    Sse,
    /// Streamable HTTP, or HTTP+SSE if the server refuses that
    Either,
}

pub struct Session {
    pub http: Http,
    to_host: mpsc::Sender<Vec<u8>>,
    transport: Cell<Transport>,
    awaited: RefCell<HashMap<Id, Awaited>>,
    tools: RefCell<MirroringTools>,
    id: RefCell<Option<String>>,
    /// The revision of the handshake, or of the latest stateless request.
    version: RefCell<Option<String>>,
    /// The host's `initialize`, which is sent again if the server loses the session.
    handshake: RefCell<Option<Bytes>>,
    /// The server has lost the session, and no new one is open yet.
    is_lost: Cell<bool>,
    /// How many the bridge itself has sent, since each needs an id of its own.
    pings: Cell<u64>,
    /// Where HTTP+SSE takes messages, for as long as its stream lasts.
    sse_endpoint: RefCell<Option<Url>>,
    /// Reads the stream that a GET opened.
    listener: RefCell<Option<JoinHandle<()>>>,
    /// Held while a lost session is replaced.
    opening: Mutex<()>,
    /// Held while the stream of HTTP+SSE is opened.
    connecting: Mutex<()>,
}

impl Session {
    pub fn new(
        endpoint: Endpoint,
        recorder: Option<Recorder>,
        to_host: mpsc::Sender<Vec<u8>>,
    ) -> anyhow::Result<Session> {
        Ok(Session {
            transport: Cell::new(endpoint.transport),
            http: Http::new(endpoint, recorder)?,
            to_host,
            awaited: RefCell::default(),
            tools: RefCell::default(),
            id: RefCell::default(),
            version: RefCell::default(),
            handshake: RefCell::default(),
            is_lost: Cell::default(),
            pings: Cell::default(),
            sse_endpoint: RefCell::default(),
            listener: RefCell::default(),
            opening: Mutex::default(),
            connecting: Mutex::default(),
        })
    }

    pub fn has_handshake(&self) -> bool {
        self.handshake.borrow().is_some()
    }

    /// Sends a message and passes on what comes back. Drops `turn` as soon as the next message may follow.
    pub async fn carry(self: &Rc<Self>, message: &Outgoing, turn: oneshot::Sender<()>) -> Result<(), Trouble> {
        if message.method() == "initialize" {
            self.handshake.replace(Some(message.bytes.clone()));
            self.is_lost.set(false);
            self.hold_until_answered(message, turn);
            return self.open(message).await;
        }
        let mut sending = std::pin::pin!(self.send_in_session(message));
        if message.requests.is_empty() {
            tokio::select! {
                sent = &mut sending => return sent,
                () = sleep(ACCEPT_TIMEOUT) => {}
            }
        }
        drop(turn);
        sending.await
    }

    /// Sends a request whose answer is not for the host.
    pub async fn ask(self: &Rc<Self>, request: &Outgoing) -> Result<Document, Trouble> {
        let answer = self.intercept(request);
        let asking = async {
            if request.method() == "initialize" {
                self.open(request).await?
            } else {
                self.send(request).await?
            }
            answer.await.map_err(|_| Trouble::new("the server's stream ended before its answer"))
        };
        let silent = |_| Trouble::new(format!("the server did not answer {} in time", quote(request.method())));
        let answered = timeout(ANSWER_TIMEOUT, asking).await.map_err(silent);
        request.requests.iter().for_each(|(id, _)| self.forget(id));
        answered?
    }

    async fn open(self: &Rc<Self>, initialize: &Outgoing) -> Result<(), Trouble> {
        self.id.take();
        self.version.take();
        let sent = self.send(initialize).await;
        let is_refused =
            |trouble: &Trouble| matches!(trouble.status, Some(400 | 404 | 405)) && trouble.response.is_none();
        if !(sent.as_ref().is_err_and(is_refused) && self.transport.get() == Transport::Either) {
            return sent;
        }
        if self.open_sse().await.is_err() {
            return sent;
        }
        self.transport.set(Transport::Sse);
        self.send(initialize).await
    }

    /// A host opens a new session when an HTTP server has lost its own, but never restarts a stdio server.
    async fn send_in_session(self: &Rc<Self>, message: &Outgoing) -> Result<(), Trouble> {
        if message.requests.is_empty() || message.version().is_some() {
            return self.send(message).await;
        }
        self.reopen_if_lost().await?;
        let used = self.id.borrow().clone();
        let sent = self.send(message).await;
        if used.is_none() || !self.awaits(message) {
            return sent;
        }
        let is_lost = match sent.as_ref().err().and_then(|trouble| trouble.status) {
            Some(404) => true,
            // Many servers refuse an unknown session as they do a bad request, and a ping tells the two apart.
            Some(400) => self.is_ping_refused(&used).await,
            _ => false,
        };
        if !is_lost {
            return sent;
        }
        self.is_lost.set(self.is_lost.get() || *self.id.borrow() == used);
        self.reopen_if_lost().await?;
        self.send(message).await
    }

    /// Also returns true if `used` has been replaced since.
    async fn is_ping_refused(self: &Rc<Self>, used: &Option<String>) -> bool {
        let _alone = self.opening.lock().await;
        if *self.id.borrow() != *used {
            return true;
        }
        self.pings.set(self.pings.get() + 1);
        let ping = format!(r#"{{"jsonrpc":"2.0","id":"mcplint-{}","method":"ping"}}"#, self.pings.get());
        self.ask(&Outgoing::read(ping)).await.is_err_and(|trouble| matches!(trouble.status, Some(400 | 404)))
    }

    async fn reopen_if_lost(self: &Rc<Self>) -> Result<(), Trouble> {
        let _alone = self.opening.lock().await;
        let Some(handshake) = self.handshake.borrow().clone().filter(|_| self.is_lost.get()) else { return Ok(()) };
        let answer = self.ask(&Outgoing::read(handshake)).await?;
        answer
            .root()
            .get("result")
            .ok_or_else(|| Trouble::new("the server lost the session, and refuses a new one"))?;
        self.send(&Outgoing::read(INITIALIZED)).await?;
        self.is_lost.set(false);
        Ok(())
    }

    pub async fn send(self: &Rc<Self>, message: &Outgoing) -> Result<(), Trouble> {
        let mut headers = vec![(header::CONTENT_TYPE.to_owned(), media::JSON.to_owned())];
        if self.transport.get() == Transport::Sse {
            let url = self.open_sse().await?;
            headers.extend(self.version.borrow().clone().map(|version| (header::PROTOCOL_VERSION.to_owned(), version)));
            let mut reply = self.http.send(Method::POST, &url, &headers, message.bytes.clone()).await?;
            return if reply.status.is_success() {
                reply.body().await.map(drop)
            } else {
                self.refusal(message, reply).await
            };
        }
        headers.push((header::ACCEPT.to_owned(), format!("{}, {}", media::JSON, media::EVENT_STREAM)));
        match message.version() {
            Some(version) => {
                if !self.has_handshake() {
                    self.version.replace(Some(version.to_owned()));
                }
                headers.push((header::PROTOCOL_VERSION.to_owned(), version.to_owned()));
                headers.extend(message.mirrors(&self.tools.borrow()));
            }
            None => headers.extend(self.session_headers()),
        }
        let mut reply = self.http.send(Method::POST, &self.http.endpoint.url, &headers, message.bytes.clone()).await?;
        if !reply.status.is_success() {
            return self.refusal(message, reply).await;
        }
        match message.method() {
            "initialize" => drop(self.id.replace(reply.header(header::SESSION_ID).map(str::to_owned))),
            "notifications/initialized" => self.listen(),
            _ => {}
        }
        if reply.is_stream() {
            return self.follow(message, reply).await;
        }
        let body = reply.body().await?;
        if !message.requests.is_empty() {
            self.receive(&body).await;
        }
        // Some servers accept a request, and answer it on the stream of the GET.
        if self.awaits(message) && !(reply.status == 202 && self.is_listening()) {
            return Err(Trouble::new(format!("the server's reply ({}) does not answer the request", reply.status)));
        }
        Ok(())
    }

    async fn refusal(&self, message: &Outgoing, mut reply: Reply) -> Result<(), Trouble> {
        let (status, body) = (reply.status, reply.body().await.unwrap_or_default());
        let document = message::parse(&body);
        let root = document.as_ref().map(Document::root);
        let id = root.and_then(|root| root.get("id")).map(Id::of);
        let is_login = matches!(status.as_u16(), 401 | 403);
        let error = root.and_then(|root| root.get("error")).filter(|error| {
            !is_login && error.get("code").is_some_and(|code| code.is_integer()) && error.get_str("message").is_some()
        });
        let advice =
            if is_login { "; if it wants a login, run `mcplint detach` so that the host can log in" } else { "" };
        Err(Trouble {
            text: format!("the server answered with {status}{advice}"),
            status: Some(status.as_u16()),
            error: error.map(|error| error.raw().to_owned()),
            response: message.requests.iter().any(|(own, _)| Some(own) == id.as_ref()).then_some(body),
        })
    }

    fn session_headers(&self) -> Vec<(String, String)> {
        let known = [(header::SESSION_ID, &self.id), (header::PROTOCOL_VERSION, &self.version)];
        known.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.borrow().clone()?))).collect()
    }

    /// Ends the session, if the server issued one.
    pub async fn close(&self) {
        if let Some(listener) = self.listener.take() {
            listener.abort();
            let _ = listener.await;
        }
        let (headers, has_session) = (self.session_headers(), self.id.take().is_some());
        let delete = async {
            self.http.send(Method::DELETE, &self.http.endpoint.url, &headers, Bytes::new()).await?.body().await
        };
        if has_session {
            let _ = timeout(CLOSE_TIMEOUT, delete).await;
        }
    }
}
