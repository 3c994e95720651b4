//! What the way that a message took says about its span.

use url::Url;

use crate::capture::record::{Launch, Request, Response, value_of};
use crate::protocol::names::header;

/// An HTTP exchange, or the pipes of one launch of a stdio server.
#[derive(Clone, Default)]
pub struct Channel {
    pub launch: Option<Launch>,
    pub exchange: Option<u64>,
    pub is_stdio: bool,
    pub session: Option<String>,
    pub revision: Option<String>,
    pub traceparent: Option<String>,
    pub http_version: Option<&'static str>,
    /// The server's host and port.
    pub server: Option<(String, u16)>,
}

/// Equal for the channels on which one handshake holds.
pub type SessionKey = (Option<Launch>, Option<(String, u16)>, Option<String>);

impl Channel {
    pub fn of_request(exchange: u64, request: &Request) -> Channel {
        let [session, revision, traceparent] = [header::SESSION_ID, header::PROTOCOL_VERSION, "traceparent"]
            .map(|name| value_of(&request.headers, name).map(String::from));
        let server = Url::parse(&request.url)
            .ok()
            .and_then(|url| Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?)));
        let (exchange, http_version) = (Some(exchange), http_version(&request.http_version));
        Channel { exchange, session, revision, traceparent, http_version, server, ..Channel::default() }
    }

    /// The response to `initialize` is the first to name the session.
    pub fn note_response(&mut self, response: &Response) {
        self.session =
            self.session.take().or_else(|| value_of(&response.headers, header::SESSION_ID).map(String::from));
        self.http_version = http_version(&response.http_version).or(self.http_version);
    }

    pub fn session_key(&self) -> SessionKey {
        (self.launch, self.server.clone(), self.session.clone())
    }

    pub fn transport(&self) -> Option<&'static str> {
        match (self.exchange, self.http_version) {
            (Some(_), Some("3")) => Some("quic"),
            (Some(_), _) => Some("tcp"),
            (None, _) => self.is_stdio.then_some("pipe"),
        }
    }
}

/// Browsers write the protocol's ALPN name in a HAR file.
fn http_version(recorded: &str) -> Option<&'static str> {
    match recorded.to_ascii_lowercase().trim_start_matches("http/") {
        "1.0" => Some("1.0"),
        "1.1" => Some("1.1"),
        "2" | "2.0" | "h2" | "h2c" => Some("2"),
        "3" | "3.0" | "h3" => Some("3"),
        _ => None,
    }
}
