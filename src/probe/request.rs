//! What the prober sends, and what comes back.

use http::{HeaderMap, Method};
use serde_json::Value;
use url::Url;

use crate::capture::record::{Action, ActionKind};
use crate::source::http::PrivateAddresses;

/// A message, or an HTTP request without one. It is correct until a case changes it.
#[derive(Clone, Default)]
pub struct ProbeRequest {
    pub json: Value,
    pub(super) raw: Option<Vec<u8>>,
    pub(super) method: Method,
    /// `None` on stdio.
    pub(super) url: Option<Url>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) is_anonymous: bool,
    pub(super) may_leave_origin: bool,
    /// Which addresses it may go to, if it leaves the origin.
    pub(super) guard: Option<PrivateAddresses>,
    pub(super) actions: Vec<Action>,
    pub(super) is_uncounted: bool,
    /// It travels on connections of its own, as another client's would.
    pub(super) is_second_client: bool,
}

impl ProbeRequest {
    pub(super) fn new(method: Method, url: Option<Url>, json: Value) -> ProbeRequest {
        ProbeRequest { method, url, json, ..ProbeRequest::default() }
    }

    /// Leaves the headers as they were built.
    pub fn edit(mut self, change: impl FnOnce(&mut Value)) -> ProbeRequest {
        change(&mut self.json);
        self
    }

    /// Exactly this line or body. The reply is still told by the id in `json`.
    pub fn raw(self, bytes: impl Into<Vec<u8>>) -> ProbeRequest {
        ProbeRequest { raw: Some(bytes.into()), ..self }
    }

    pub fn header(self, name: &str, value: &str) -> ProbeRequest {
        let mut request = self.without_header(name);
        request.headers.push((name.to_owned(), value.to_owned()));
        request
    }

    pub fn without_header(mut self, name: &str) -> ProbeRequest {
        self.headers.retain(|(sent, _)| !sent.eq_ignore_ascii_case(name));
        self
    }

    /// Leaves out every `--header`, and the login's token.
    pub fn without_credentials(self) -> ProbeRequest {
        ProbeRequest { is_anonymous: true, ..self }
    }

    pub fn query(mut self, name: &str, value: &str) -> ProbeRequest {
        if let Some(url) = &mut self.url {
            url.query_pairs_mut().append_pair(name, value);
        }
        self
    }

    /// A GET that may go to another origin than the server's, and so carries nothing of the user's or the session's.
    pub fn fetching(url: Url) -> ProbeRequest {
        let request = ProbeRequest::new(Method::GET, Some(url), Value::Null).without_credentials();
        ProbeRequest { may_leave_origin: true, ..request.header("User-Agent", "mcplint") }
    }

    /// Tells the rules what the wire cannot show of it.
    pub fn provoking(mut self, subject: &str, detail: Option<String>) -> ProbeRequest {
        self.actions.push(Action::new(ActionKind::Provoke, subject, detail));
        self
    }

    pub(super) fn sent(&self, header: &str) -> Option<&str> {
        self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(header)).map(|(_, value)| value.as_str())
    }

    pub(super) fn on_second_client(self) -> ProbeRequest {
        ProbeRequest { is_second_client: true, ..self.header("User-Agent", "mcplint-neighbour") }
    }

    pub(super) fn body(&self) -> Vec<u8> {
        let written = || if self.json.is_null() { Vec::new() } else { self.json.to_string().into_bytes() };
        self.raw.clone().unwrap_or_else(written)
    }

    /// The message itself, or those of its batch.
    pub(super) fn messages(&self) -> &[Value] {
        self.json.as_array().map_or(std::slice::from_ref(&self.json), Vec::as_slice)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: Option<u16>,
    pub headers: HeaderMap,
    /// Empty for an event stream.
    pub body: Vec<u8>,
    /// The JSON-RPC response, or null.
    pub response: Value,
    /// The text that held `response`, which is kept only for a user.
    pub text: String,
}

impl Reply {
    pub fn result(&self) -> Option<&Value> {
        self.response.get("result").filter(|result| result.is_object())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Null if there is no result, or no such member.
    pub fn member(&self, name: &str) -> &Value {
        &self.response["result"][name]
    }
}
