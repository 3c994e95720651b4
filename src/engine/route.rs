//! Decides whether an HTTP exchange is MCP, and of which transport, era and session.

mod recognize;

use url::{Position, Url};

use super::session_store::{Key, SessionStore, SharedEntry};
use crate::protocol::names::{header, media, meta};
use crate::protocol::{Revision, Revisions};
use crate::state::{Exchange, Handshake, Id, Purpose, Session, Transport};
use crate::syntax::json::Value;
pub use recognize::is_challenged_stream;
use recognize::{is_mcp, names_session};

pub const HTTP_SSE: Revisions = Revisions::only(Revision::V2024_11_05);
const STREAMABLE_HTTP: Revisions = Revisions::since(Revision::V2025_03_26);

/// Sets the exchange's purpose and revisions. `first` is the first value in its body.
pub fn route(sessions: &mut SessionStore, exchange: &mut Exchange, first: Option<Value>) -> SharedEntry {
    let url = exchange.url.clone();
    let url = url.as_ref();
    let stateless = is_stateless(sessions, exchange, first);
    if let Some(key) = sse_endpoint(sessions, exchange, first).filter(|_| !stateless) {
        (exchange.purpose, exchange.revisions) = (Purpose::SsePost, HTTP_SSE);
        return sessions.open(key, Transport::HttpSse, None);
    }
    let was_known = sessions.is_upstream(url) || sessions.known_endpoint(url).is_some();
    exchange.purpose = purpose(exchange, first, was_known);
    if exchange.purpose == Purpose::Other {
        return sessions.open(Key::Outside, Transport::StreamableHttp, None);
    }

    let head = exchange.request_head();
    let key = match head.get(header::SESSION_ID) {
        _ if stateless => shared_key(sessions, exchange, true),
        _ if method_of(first) == Some("initialize") => Key::Opening(exchange.number),
        Some(id) => issued_key(url, &id),
        None => shared_key(sessions, exchange, false),
    };
    let may_hide_client =
        matches!(key, Key::Shared { stateless: false, .. }) && !sessions.from_start && !sessions.is_probed;
    let entry = sessions.open(key, Transport::StreamableHttp, url);
    if let Some(message) = first.filter(|_| may_hide_client) {
        entry.borrow_mut().note_sender(message);
    }
    let revisions =
        if stateless { Revisions::STATELESS } else { handshake_revisions(&entry.borrow().session, exchange, first) };
    // A client that offers 2024-11-05 beside an HTTP+SSE stream is not trying Streamable HTTP first.
    let suggests_sse = |url| names_session(url) || revisions == HTTP_SSE && sessions.serves_sse(url);
    // A POST to an HTTP+SSE endpoint whose stream was not seen looks much like a careless one.
    let is_streamable = stateless
        || exchange.session_id().is_some()
        || head.accepts(media::EVENT_STREAM) && !url.is_some_and(suggests_sse)
        || sessions.is_streamable(url);
    exchange.revisions = if is_streamable { streamable(revisions) } else { streamable(revisions).or(HTTP_SSE) };
    entry
}

/// What the messages of a routed exchange may be in.
pub fn message_revisions(session: &Session, exchange: &Exchange, message: Option<Value>) -> Revisions {
    if exchange.revisions.is_stateless() {
        Revisions::STATELESS
    } else {
        handshake_revisions(session, exchange, message)
    }
}

/// The transport rules that go with messages of `revisions` on Streamable HTTP.
pub fn streamable(revisions: Revisions) -> Revisions {
    let oldest = if revisions.overlaps(HTTP_SSE) { Revision::V2025_03_26.into() } else { Revisions::NONE };
    revisions.and(STREAMABLE_HTTP).or(oldest)
}

/// Whether the response shows that a POST of doubtful transport was Streamable HTTP after all.
pub fn answered_as_streamable(exchange: &Exchange) -> bool {
    let is_json = exchange.response_head().is_some_and(|head| head.has_media_type(media::JSON));
    match exchange.status() {
        Some(200) => is_json && !exchange.calls.is_empty() || exchange.is_event_stream(),
        status => status == Some(406),
    }
}

pub fn issued_key(url: Option<&Url>, id: &str) -> Key {
    Key::Issued { authority: Id::from(url.map_or("", |url| &url[..Position::BeforePath])), id: Id::from(id) }
}

pub fn shared_key(sessions: &mut SessionStore, exchange: &Exchange, stateless: bool) -> Key {
    let endpoint = sessions.endpoint(exchange.url.as_ref()).borrow().number;
    shared_key_at(endpoint, exchange, stateless)
}

fn shared_key_at(endpoint: u64, exchange: &Exchange, stateless: bool) -> Key {
    Key::Shared {
        endpoint,
        stateless,
        agent: exchange.agent(),
        credential: Id::digest(exchange.credential().unwrap_or_default()),
    }
}

/// The host is left out, because a server behind a proxy may announce a name of its own.
pub fn sse_key(url: &Url) -> Key {
    Key::SseEndpoint(Id::from(&url[Position::BeforePath..Position::AfterQuery]))
}

/// Whether a message carries the stateless era's `_meta`. Within a handshake, naming one of that
/// era's versions there is only an unknown key.
pub fn describes_itself(message: Value, in_handshake: bool) -> bool {
    let Some(fields) = message.get("params").and_then(|params| params.get("_meta")) else { return false };
    match fields.get(meta::PROTOCOL_VERSION) {
        Some(version) => !(in_handshake && version.as_str().and_then(handshake_revision).is_some()),
        None => !in_handshake && fields.get(meta::CLIENT_CAPABILITIES).is_some(),
    }
}

/// Those that an `initialize` request may be written in.
pub(super) fn opening_revisions(initialize: Value) -> Revisions {
    Handshake::revisions_named(initialize.get("params").and_then(|params| params.get_str("protocolVersion")))
}

fn method_of(message: Option<Value<'_>>) -> Option<&str> {
    message?.get_str("method")
}

fn handshake_revision(version: &str) -> Option<Revision> {
    Revision::parse(version).filter(|revision| !revision.is_stateless())
}

fn has_mcp_header(exchange: &Exchange, names: &[&str]) -> bool {
    names.iter().any(|name| exchange.request_head().get(name).is_some())
}

fn is_stateless(sessions: &SessionStore, exchange: &Exchange, first: Option<Value>) -> bool {
    let head = exchange.request_head();
    let in_session = head.get(header::SESSION_ID).is_some();
    if first.is_some_and(|message| describes_itself(message, in_session)) {
        return true;
    }
    if method_of(first) == Some("initialize") {
        return false;
    }
    let endpoint = sessions.known_endpoint(exchange.url.as_ref());
    // A gap may hide a handshake that the server has served.
    let stateless_only =
        endpoint.map(|known| known.borrow()).is_some_and(|known| known.is_stateless_only() && known.gap.is_none());
    let shook_hands = || {
        let entry =
            endpoint.and_then(|endpoint| sessions.find(&shared_key_at(endpoint.borrow().number, exchange, false)));
        entry.is_some_and(|entry| entry.borrow().session.handshake.result.is_some())
            && head.get(header::METHOD).is_none()
    };
    match head.get(header::PROTOCOL_VERSION).as_deref().and_then(Revision::parse) {
        // A dual-era client may keep its preferred version in the header after falling back.
        Some(revision) => revision.is_stateless() && (stateless_only || !in_session && !shook_hands()),
        None => stateless_only && !in_session,
    }
}

fn handshake_revisions(session: &Session, exchange: &Exchange, message: Option<Value>) -> Revisions {
    if let Some(initialize) = message.filter(|_| method_of(message) == Some("initialize")) {
        return opening_revisions(initialize);
    }
    let stated = || {
        exchange
            .request_head()
            .get(header::PROTOCOL_VERSION)
            .as_deref()
            .and_then(handshake_revision)
            .map(Revisions::only)
    };
    let known = match session.handshake.revisions() {
        Some(agreed) if !session.shared => Some(agreed),
        agreed => stated().or(agreed),
    };
    let era_is_known = !session.shared || exchange.purpose != Purpose::Post;
    known.unwrap_or(if era_is_known { Revisions::HANDSHAKE } else { Revisions::ALL })
}

fn sse_endpoint(sessions: &SessionStore, exchange: &Exchange, first: Option<Value>) -> Option<Key> {
    let url = exchange.url.as_ref().filter(|_| exchange.http_method() == "POST" && exchange.session_id().is_none())?;
    let key = sse_key(url);
    let is_known = || sessions.is_upstream(Some(url)) || sessions.serves_sse(url);
    let looks_like_one = || {
        names_session(url)
            && first
                .is_some_and(|message| message.get("jsonrpc").is_some() && (is_known() || is_mcp(message, exchange)))
            && !exchange.request_head().accepts(media::EVENT_STREAM)
    };
    (sessions.find(&key).is_some() || looks_like_one()).then_some(key)
}

fn purpose(exchange: &Exchange, first: Option<Value>, known_endpoint: bool) -> Purpose {
    let head = exchange.request_head();
    let wants_events = head.accepts(media::EVENT_STREAM);
    let is_json_rpc = first.is_some_and(|message| message.get("jsonrpc").is_some());
    // SDKs send the version header on their OAuth requests too, so alone it proves nothing.
    let labelled = has_mcp_header(exchange, &[header::SESSION_ID, header::METHOD]);
    let versioned = has_mcp_header(exchange, &[header::PROTOCOL_VERSION]);
    let is_discovery = exchange.url.as_ref().is_some_and(|url| url.path().contains("/.well-known/"));
    let at_endpoint = !is_discovery && (known_endpoint || exchange.url.is_none());
    let holds_mcp = is_json_rpc && (at_endpoint || first.is_some_and(|message| is_mcp(message, exchange)));
    match exchange.http_method() {
        "POST"
            if at_endpoint || holds_mcp || labelled && (is_json_rpc || wants_events) || versioned && wants_events =>
        {
            Purpose::Post
        }
        "GET" if holds_mcp => Purpose::WrongMethod,
        // A client of HTTP+SSE opens with nothing that says MCP, and may be refused at once.
        "GET" if wants_events && exchange.url.as_ref().is_some_and(|url| url.path().ends_with("/mcp")) => Purpose::Get,
        "GET" if at_endpoint && (wants_events || labelled || versioned) || wants_events && (labelled || versioned) => {
            Purpose::Get
        }
        "DELETE" if at_endpoint || labelled => Purpose::Delete,
        "PUT" | "PATCH" if holds_mcp => Purpose::WrongMethod,
        _ => Purpose::Other,
    }
}
