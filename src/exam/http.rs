//! Requests and replies, as a scenario sees them.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc;
use url::Url;

use crate::protocol::names::{header, media};

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn path(&self) -> &str {
        self.url.path()
    }

    /// `None` also for a value that is not visible ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// What a server sends on a stream.
pub enum StreamItem {
    /// A request or a notification.
    Message(Value),
    Response(Value),
    /// Exactly this text, on an event stream.
    Raw(String),
    /// The connection is cut.
    Break,
}

pub struct Stream {
    /// An item that has already been taken from `rest`.
    pub first: Option<StreamItem>,
    pub rest: mpsc::Receiver<StreamItem>,
    /// Use the rarer forms of SSE: comments, CRLF, and data on several lines.
    pub uses_rare_sse: bool,
}

pub enum Content {
    Whole(Bytes),
    Stream(Stream),
}

pub struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) content: Content,
}

impl Reply {
    pub fn empty(status: u16) -> Reply {
        Reply::new(status, Content::Whole(Bytes::new()))
    }

    pub fn json(status: u16, body: &Value) -> Reply {
        Reply::new(status, Content::Whole(body.to_string().into())).header(header::CONTENT_TYPE, media::JSON)
    }

    pub fn text(status: u16, body: &str) -> Reply {
        Reply::new(status, Content::Whole(body.to_owned().into()))
            .header(header::CONTENT_TYPE, "text/plain; charset=utf-8")
    }

    pub fn stream(stream: Stream) -> Reply {
        Reply::new(200, Content::Stream(stream))
            .header(header::CONTENT_TYPE, media::EVENT_STREAM)
            .header("Cache-Control", "no-cache")
            .header("X-Accel-Buffering", "no")
    }

    /// Replaces any of that name. One that HTTP cannot carry is left out.
    pub fn header(mut self, name: &str, value: &str) -> Reply {
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
            self.headers.insert(name, value);
        }
        self
    }

    pub fn new(status: u16, content: Content) -> Reply {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Reply { status, headers: HeaderMap::new(), content }
    }
}
