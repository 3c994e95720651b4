//! The parts of a HAR entry that mcplint reads. Recorders leave out much that HAR requires.

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};

use crate::capture::har_extension::RecordMeta;

#[derive(Deserialize)]
pub struct Creator {
    #[serde(default)]
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(deserialize_with = "timestamp")]
    pub started_date_time: Timestamp,
    /// In milliseconds, as every duration here.
    pub time: Option<f64>,
    pub request: Request,
    pub response: Option<Response>,
    pub timings: Option<Timings>,
    #[serde(rename = "serverIPAddress")]
    pub server_address: Option<String>,
    #[serde(rename = "_eventSourceMessages")]
    pub event_source_messages: Option<Vec<EventSourceMessage>>,
    #[serde(rename = "_webSocketMessages")]
    pub web_socket_messages: Option<Vec<WebSocketMessage>>,
    #[serde(rename = "_mcplint")]
    pub record_metas: Option<Vec<RecordMeta>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub method: String,
    pub url: Text,
    pub http_version: Option<String>,
    pub headers: Option<Vec<Pair>>,
    pub post_data: Option<Content>,
    pub body_size: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    /// Zero or less if there was no response.
    pub status: Option<i64>,
    pub http_version: Option<String>,
    pub headers: Option<Vec<Pair>>,
    pub content: Option<Content>,
    pub body_size: Option<f64>,
    #[serde(rename = "_chunks")]
    pub chunks: Option<Vec<Chunk>>,
    #[serde(rename = "_aborted")]
    pub aborted: Option<String>,
    /// Chrome's reason for a failure, such as `net::ERR_ABORTED`.
    #[serde(rename = "_error", alias = "_failureText")]
    pub error: Option<serde_json::Value>,
}

/// A request's `postData` or a response's `content`.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    pub size: Option<f64>,
    pub mime_type: Option<String>,
    pub text: Option<Text>,
    #[serde(alias = "_encoding")]
    pub encoding: Option<String>,
    pub params: Option<Vec<Pair>>,
}

#[derive(Clone, Deserialize)]
pub struct Pair {
    pub name: Text,
    pub value: Option<Text>,
}

#[derive(Default, Deserialize)]
pub struct Timings {
    pub blocked: Option<f64>,
    pub dns: Option<f64>,
    pub connect: Option<f64>,
    pub send: Option<f64>,
    pub wait: Option<f64>,
}

/// `n` bytes of the body arrived `t` after the entry's start.
#[derive(Deserialize)]
pub struct Chunk {
    pub t: f64,
    pub n: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventSourceMessage {
    /// Seconds since 1970.
    pub time: Option<f64>,
    pub event_name: Option<String>,
    pub event_id: Option<String>,
    pub data: Option<Text>,
}

#[derive(Deserialize)]
pub struct WebSocketMessage {
    pub data: Option<Text>,
}

/// A string that may hold lone surrogates, which is how some recorders keep bytes that are not UTF-8.
#[derive(Clone, Default)]
pub struct Text(pub Vec<u8>);

impl Text {
    pub fn lossy(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Text, D::Error> {
        json.deserialize_bytes(Text::default())
    }
}

impl Visitor<'_> for Text {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
        Ok(Text(bytes.to_vec()))
    }
}

/// A time without an offset is taken as UTC, since only differences matter.
fn timestamp<'de, D: Deserializer<'de>>(json: D) -> Result<Timestamp, D::Error> {
    let text = String::deserialize(json)?;
    let parsed = text.parse().or_else(|_| format!("{text}Z").parse());
    parsed.map_err(|_| de::Error::custom("startedDateTime is not a time like 2026-01-31T09:00:00.000Z"))
}
