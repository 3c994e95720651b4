//! Wraps an example's messages in the HTTP that a correct peer would send.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::fill::ABSENT;
use super::script::{Script, unescape};
use crate::capture::record::{Action, End, EndReason, Event, Frame, FrameKind, Header, Request, Response};
use crate::protocol::names::{code, header, media};
use crate::protocol::{Revision, Side, mirror};
use crate::state::{Id, Transport};

pub struct Http {
    pub endpoint: String,
    sessionless: bool,
    connection: Option<String>,
    address: Option<String>,
    session: Option<String>,
    /// Where the HTTP+SSE stream said to POST.
    post_url: Option<String>,
    standing_headers: Vec<Header>,
    /// The last is the current one.
    open: Vec<Open>,
    started: u64,
}

impl Default for Http {
    fn default() -> Http {
        let endpoint = "https://mcp.example.com/mcp".into();
        Http {
            endpoint,
            sessionless: false,
            connection: None,
            address: None,
            session: None,
            post_url: None,
            standing_headers: vec![],
            open: vec![],
            started: 0,
        }
    }
}

struct Open {
    number: u64,
    name: Option<String>,
    is_mcp: bool,
    message: Value,
    streaming: bool,
    /// The example wrote the head of the stream, so it also says when the stream ends.
    spelled_out: bool,
}

/// The indented lines of a step: `Name: value` lines, then JSON or, after `!`, exact text.
struct Details {
    headers: Vec<Header>,
    body: String,
}

impl Details {
    fn of(lines: &[String]) -> Details {
        let is_header = |line: &&String| line.starts_with(char::is_alphabetic) && line.contains(':');
        let split = |line: &String| line.split_once(':').map(|(name, value)| Header::new(name, value.trim())).unwrap();
        let headers: Vec<Header> = lines.iter().take_while(is_header).map(split).collect();
        Details { body: lines[headers.len()..].concat(), headers }
    }
}

fn overlay(mut defaults: Vec<Header>, written: &[Header]) -> Vec<Header> {
    defaults.retain(|default| !written.iter().any(|header| header.name.eq_ignore_ascii_case(&default.name)));
    defaults.extend(written.iter().filter(|header| header.value != ABSENT).cloned());
    defaults
}

impl Script {
    pub fn http_directive(&mut self, word: &str, rest: &str) {
        match (word, rest.split_once(' ').unwrap_or((rest, ""))) {
            ("sessionless", _) => self.http.sessionless = true,
            ("connection", _) => self.http.connection = Some(rest.into()),
            ("server", ("at", url)) => self.http.endpoint = url.into(),
            ("server", ("address", address)) => self.http.address = Some(address.into()),
            ("header", _) => {
                self.http.standing_headers =
                    overlay(self.http.standing_headers.clone(), &Details::of(&[rest.into()]).headers);
            }
            ("on", _) => assert!(self.switch_to(|open| open.name.as_deref() == Some(rest)), "`{rest}` is not open"),
            ("server", ("closes", _)) => self.end(EndReason::Complete, Side::Server),
            ("server", ("drops", _)) => self.end(EndReason::Aborted, Side::Server),
            ("server", ("is", "down")) => {
                let number = self.http.open.pop().expect("no exchange is open").number;
                self.record(Some(number), Event::End(End::new(EndReason::Undelivered, None)));
            }
            ("client", ("closes", _)) => self.end(EndReason::Aborted, Side::Client),
            _ => panic!("what is `{word} {rest}`?"),
        }
    }

    pub fn mark(&mut self, action: Action) {
        let number = self.current().number;
        self.record(Some(number), Event::Action(action));
    }

    pub fn open_sse_stream(&mut self) {
        self.request("GET", Details::of(&[]));
        self.response("200 stream", Details::of(&[]));
        let target = format!("/messages?sessionId={:016x}", Id::digest(&self.http.started.to_string()));
        self.frame(Side::Server, FrameKind::Event, format!("event: endpoint\ndata: {target}\n\n").into());
        self.http.post_url = Some(url::Url::parse(&self.http.endpoint).unwrap().join(&target).unwrap().into());
    }

    pub fn send_http(&mut self, from: Side, exact: bool, text: &str, details: &[String]) {
        let details = Details::of(details);
        let is_message = text.starts_with(['{', '[']);
        match from {
            Side::Client if exact => self.request("POST", Details { body: format!("! {text}"), ..details }),
            Side::Client if is_message => {
                self.request("POST", Details { body: text.to_owned() + &details.body, ..details });
                let message = &self.current().message;
                let asks = |message: &Value| message.get("method").is_some() && message.get("id").is_some();
                if !(asks(message) || message.as_array().is_some_and(|batch| batch.iter().any(asks)))
                    || self.transport == Transport::HttpSse
                {
                    self.response("202", Details::of(&[]));
                }
            }
            Side::Client => self.request(text, details),
            _ if exact => {
                self.ensure_stream();
                self.frame(from, FrameKind::Event, unescape(text));
            }
            _ if is_message => self.server_message(&(text.to_owned() + &details.body), &details.headers),
            _ => self.response(text, details),
        }
    }

    /// `line` is `METHOD [URL] [as NAME]`.
    fn request(&mut self, line: &str, details: Details) {
        let (line, name) = line.split_once(" as ").map_or((line, None), |(line, name)| (line, Some(name.to_owned())));
        let (method, url) = line.split_once(' ').map_or((line, None), |(method, url)| (method, Some(url)));
        let is_mcp = url.is_none_or(|url| url.split('?').next() == Some(&self.http.endpoint) || url.starts_with('/'));
        let usual = self.http.post_url.as_ref().filter(|_| method == "POST").unwrap_or(&self.http.endpoint);
        let url = url::Url::parse(usual).unwrap().join(url.unwrap_or_default()).unwrap().into();
        let (message, body) = self.body(Side::Client, is_mcp, &details.body);
        let defaults = if is_mcp {
            overlay(self.request_headers(method, &message), &self.http.standing_headers)
        } else {
            content_type(&body)
        };
        self.http.started += 1;
        let number = self.http.started;
        self.http.open.push(Open { number, name, is_mcp, message, streaming: false, spelled_out: false });
        let headers = overlay(defaults, &details.headers);
        self.record(
            Some(number),
            Event::Request(Request {
                method: method.into(),
                url,
                headers,
                connection: self.http.connection.clone(),
                server_address: self.http.address.clone(),
                ..Request::default()
            }),
        );
        self.frame(Side::Client, FrameKind::Body, body);
    }

    fn request_headers(&self, http_method: &str, message: &Value) -> Vec<Header> {
        let (revision, method) = (self.filler.revision, message["method"].as_str());
        let streamable = self.transport == Transport::StreamableHttp;
        let in_session = streamable && (method != Some("initialize") || revision.is_stateless());
        let mirrored = method.filter(|_| revision.is_stateless());
        let name = mirrored.and_then(mirror::name_member).and_then(|member| message["params"][member].as_str());
        let name = name.map(mirror::encode);
        let accept = match http_method {
            "POST" if streamable => Some("application/json, text/event-stream"),
            "GET" => Some(media::EVENT_STREAM),
            _ => None,
        };
        let stated = message["params"]["_meta"][crate::protocol::names::meta::PROTOCOL_VERSION].as_str();
        let headers = [
            (header::CONTENT_TYPE, (http_method == "POST").then_some(media::JSON)),
            (header::ACCEPT, accept),
            (header::SESSION_ID, self.http.session.as_deref().filter(|_| in_session && !revision.is_stateless())),
            (
                header::PROTOCOL_VERSION,
                (in_session && revision >= Revision::V2025_06_18).then_some(stated.unwrap_or(revision.name())),
            ),
            (header::METHOD, mirrored),
            (header::NAME, name.as_deref()),
        ];
        headers.into_iter().filter_map(|(name, value)| Some(Header::new(name, value?))).collect()
    }

    /// `line` is `STATUS [stream]`. Without `stream`, the exchange ends here.
    fn response(&mut self, line: &str, details: Details) {
        let is_mcp = self.current().is_mcp;
        let (_, body) = self.body(Side::Server, is_mcp, &details.body);
        let (status, streaming) = line.strip_suffix(" stream").map_or((line, false), |status| (status, true));
        let stream_headers =
            vec![Header::new(header::CONTENT_TYPE, media::EVENT_STREAM), Header::new("X-Accel-Buffering", "no")];
        let mut defaults = if streaming { stream_headers } else { content_type(&body) };
        let opens_session = self.current().message["method"] == "initialize"
            && status == "200"
            && self.transport == Transport::StreamableHttp;
        let number = self.current().number;
        if opens_session && !self.http.sessionless {
            let id = format!("{:016x}{:016x}", Id::digest(&number.to_string()), Id::digest(&format!("{number}+")));
            defaults.push(Header::new(header::SESSION_ID, id));
        }
        let headers = overlay(defaults, &details.headers);
        if opens_session {
            self.http.session = headers
                .iter()
                .find(|sent| sent.name.eq_ignore_ascii_case(header::SESSION_ID))
                .map(|sent| sent.value.to_string());
        }
        self.record(
            Some(number),
            Event::Response(Response { status: status.parse().unwrap(), headers, ..Response::default() }),
        );
        (self.current().streaming, self.current().spelled_out) = (streaming, true);
        if !streaming {
            self.frame(Side::Server, FrameKind::Body, body);
            self.end(EndReason::Complete, Side::Server);
        }
    }

    /// `fields` are those of its SSE event.
    fn server_message(&mut self, text: &str, fields: &[Header]) {
        let message = self.filler.fill(Side::Server, &multiply(text));
        let is_response = message.get("method").is_none();
        let written_stream = self.http.open.last().is_some_and(|open| open.streaming && open.spelled_out);
        if is_response && !written_stream {
            self.switch_to(|open| open.message.get("method").is_some() && open.message["id"] == message["id"]);
        }
        if is_response && fields.is_empty() && !self.current().streaming {
            let status = match message["error"]["code"].as_i64().filter(|_| self.filler.revision.is_stateless()) {
                Some(code::METHOD_NOT_FOUND) => "404",
                Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH) => "400",
                _ => "200",
            };
            return self.response(status, Details { headers: vec![], body: format!("! {message}") });
        }
        self.ensure_stream();
        let fields: String = fields.iter().map(|field| format!("{}: {}\n", field.name, field.value)).collect();
        self.frame(Side::Server, FrameKind::Event, format!("{fields}data: {message}\n\n").into());
        if is_response && !self.current().spelled_out {
            self.end(EndReason::Complete, Side::Server);
        }
    }

    fn ensure_stream(&mut self) {
        if self.http.open.is_empty() {
            self.request("GET", Details::of(&[]));
        }
        if !self.current().streaming {
            self.response("200 stream", Details::of(&[]));
            self.current().spelled_out = false;
            if self.filler.revision == Revision::V2025_11_25 {
                let priming = format!("id: primed-{}\ndata:\n\n", self.current().number);
                self.frame(Side::Server, FrameKind::Event, priming.into());
            }
        }
    }

    fn body(&mut self, from: Side, is_mcp: bool, text: &str) -> (Value, Vec<u8>) {
        let bytes = match text.strip_prefix("! ") {
            Some(exact) => unescape(exact),
            None if is_mcp && !text.is_empty() => self.filler.fill(from, text).to_string().into(),
            None => text.into(),
        };
        (serde_json::from_slice(&bytes).unwrap_or_default(), bytes)
    }

    fn frame(&mut self, from: Side, kind: FrameKind, bytes: Vec<u8>) {
        let is_heartbeat = bytes.starts_with(b":") && bytes.ends_with(b"\n");
        let partial = kind == FrameKind::Event && !bytes.ends_with(b"\n\n") && !is_heartbeat;
        let number = self.current().number;
        if !bytes.is_empty() {
            self.record(Some(number), Event::Frame(Frame { partial, ..Frame::new(from, kind, bytes) }));
        }
    }

    fn end(&mut self, reason: EndReason, by: Side) {
        let number = self.http.open.pop().expect("no exchange is open").number;
        self.record(Some(number), Event::End(End::new(reason, Some(by))));
    }

    fn switch_to(&mut self, wanted: impl Fn(&Open) -> bool) -> bool {
        let found = self.http.open.iter().rposition(wanted);
        found.map(|index| self.http.open[index..].rotate_left(1)).is_some()
    }

    fn current(&mut self) -> &mut Open {
        self.http.open.last_mut().expect("no exchange is open")
    }
}

/// `(3 × ab)` stands for `ababab`.
fn multiply(text: &str) -> String {
    static PRODUCT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\((\d+) × ([^)]*)\)").unwrap());
    PRODUCT.replace_all(text, |found: &regex::Captures| found[2].repeat(found[1].parse().unwrap())).into_owned()
}

fn content_type(body: &[u8]) -> Vec<Header> {
    let media_type = match body.first() {
        None => return Vec::new(),
        Some(b'{' | b'[') => media::JSON,
        Some(_) if body.contains(&b'=') && !body.contains(&b' ') => "application/x-www-form-urlencoded",
        Some(_) => "text/plain",
    };
    vec![Header::new(header::CONTENT_TYPE, media_type)]
}
