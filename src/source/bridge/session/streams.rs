//! The server's event streams: a request's own, the one that a GET opens, and that of HTTP+SSE.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use url::Url;

use super::{ANSWER_TIMEOUT, Session};
use crate::protocol::names::{header, media};
use crate::source::bridge::exchange::{Reply, Trouble};
use crate::source::bridge::message::Outgoing;
use crate::syntax::sse::Event;

/// The wait before a stream is opened again, unless the server names one.
const RETRY: Duration = Duration::from_secs(1);
/// How many times in a row a stream may fail to open.
const MAX_FAILURES: u32 = 3;
/// How long a stream may stay silent once its request has been answered or cancelled.
const LINGER: Duration = Duration::from_secs(2);

/// What is needed to resume a stream.
#[derive(Default)]
struct Cursor {
    last_id: Option<String>,
    retry: Option<Duration>,
}

impl Session {
    /// Reads the stream of a POST, and resumes it until the request is answered.
    pub(super) async fn follow(&self, message: &Outgoing, mut reply: Reply) -> Result<(), Trouble> {
        let mut cursor = Cursor::default();
        loop {
            let ended = loop {
                match timeout(LINGER, reply.event()).await {
                    Ok(Ok(Some(event))) => self.take_event(&event, &mut cursor).await,
                    Ok(ended) => break ended,
                    Err(_) if self.awaits(message) => {}
                    Err(_) => return Ok(()),
                }
            };
            if !self.awaits(message) {
                return Ok(());
            }
            if cursor.last_id.is_none() || message.version().is_some() {
                return ended.and(Err(Trouble::new("the server ended the stream without an answer")));
            }
            reply = self.resume(&cursor).await?;
        }
    }

    /// Opens the stream on which the server sends what belongs to no request, if it has one.
    pub(super) fn listen(self: &Rc<Self>) {
        let session = Rc::clone(self);
        self.replace_listener(async move {
            let mut cursor = Cursor::default();
            let mut opened = session.get(&cursor).await;
            while let Ok(mut reply) = opened {
                while let Ok(Some(event)) = reply.event().await {
                    session.take_event(&event, &mut cursor).await;
                }
                opened = session.resume(&cursor).await;
            }
        });
    }

    pub(super) fn is_listening(&self) -> bool {
        self.listener.borrow().as_ref().is_some_and(|listener| !listener.is_finished())
    }

    /// Returns where HTTP+SSE takes messages, after opening its stream if there is none.
    pub(super) async fn open_sse(self: &Rc<Self>) -> Result<Url, Trouble> {
        let _alone = self.connecting.lock().await;
        if let Some(url) = self.sse_endpoint.borrow().clone() {
            return Ok(url);
        }
        let mut reply = self.get(&Cursor::default()).await?;
        let announced = async {
            while let Some(raw) = reply.event().await.ok()? {
                if let Event { name: Some("endpoint"), data: Some(reference), .. } = Event::parse(&raw) {
                    return reply.url.join(reference.trim()).ok();
                }
            }
            None
        };
        let url = timeout(ANSWER_TIMEOUT, announced).await.ok().flatten();
        let url = url.ok_or_else(|| Trouble::new("the server's stream names no URL to send messages to"))?;
        self.sse_endpoint.replace(Some(url.clone()));
        let session = Rc::clone(self);
        self.replace_listener(async move {
            while let Ok(Some(event)) = reply.event().await {
                session.take_event(&event, &mut Cursor::default()).await;
            }
            // The session lasts only as long as its stream.
            session.sse_endpoint.take();
            session.is_lost.set(true);
            let ids = session.awaited.borrow().keys().cloned().collect();
            session.fail_all(ids, &Trouble::new("the server ended its stream")).await;
        });
        Ok(url)
    }

    fn replace_listener(&self, listener: impl Future<Output = ()> + 'static) {
        self.listener.replace(Some(spawn_local(listener))).inspect(|earlier| earlier.abort());
    }

    async fn resume(&self, cursor: &Cursor) -> Result<Reply, Trouble> {
        let mut failures = 0;
        loop {
            sleep(cursor.retry.unwrap_or(RETRY * (failures + 1))).await;
            failures += 1;
            match self.get(cursor).await {
                Err(trouble) if failures < MAX_FAILURES && trouble.status.is_none_or(|status| status >= 500) => {}
                opened => return opened,
            }
        }
    }

    async fn get(&self, cursor: &Cursor) -> Result<Reply, Trouble> {
        let mut headers = vec![(header::ACCEPT.to_owned(), media::EVENT_STREAM.to_owned())];
        headers.extend(self.session_headers());
        headers.extend(cursor.last_id.clone().map(|id| (header::LAST_EVENT_ID.to_owned(), id)));
        let mut reply = self.http.send(Method::GET, &self.http.endpoint.url, &headers, Bytes::new()).await?;
        if reply.is_stream() {
            return Ok(reply);
        }
        let _ = reply.body().await;
        let trouble = Trouble::new(format!("the server answered a GET with {}, and not with a stream", reply.status));
        Err(Trouble { status: Some(reply.status.as_u16()), ..trouble })
    }

    async fn take_event(&self, raw: &str, cursor: &mut Cursor) {
        let event = Event::parse(raw);
        if let Some(id) = event.id {
            cursor.last_id = Some(id.to_owned()).filter(|id| !id.is_empty());
        }
        cursor.retry = event.retry.and_then(|retry| retry.parse().ok()).map(Duration::from_millis).or(cursor.retry);
        if let Some(data) = event.data.as_ref().filter(|_| event.is_message()) {
            self.receive(data.as_bytes()).await;
        }
    }
}
