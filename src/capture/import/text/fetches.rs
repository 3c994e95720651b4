//! The HTTP exchanges of VS Code's trace level. It logs each request and each response's head, but not which belong
//! together, and a response's messages only as `[server -> editor]` lines.

use std::collections::VecDeque;

use super::conversation::Conversation;
use super::heads::Fields;
use super::literal;
use super::message::Message;
use super::sequence::Setting;
use crate::capture::import::{not_recorded, rebuilt_reply};
use crate::capture::record::{Event, HeadersKnown, Request, Response, value_of};
use crate::protocol::Side;
use crate::protocol::names::{header, media};
use crate::syntax::json::{Document, Value};

/// Past this many at once, the oldest is given up.
const MAX_OPEN: usize = 64;
/// `fetch` adds these after the request was logged.
const UNLOGGED: [&str; 5] = ["host", "user-agent", "content-length", "accept-*", "sec-fetch-*"];

struct Open {
    number: u64,
    method: String,
    /// The id and the progress token of the request that it carries.
    asked: Option<String>,
    token: Option<String>,
    /// Once its head is known, whether the response is a stream.
    is_stream: Option<bool>,
}

#[derive(Default)]
pub struct Fetches {
    is_in_use: bool,
    /// The server speaks HTTP+SSE, whose streams are not logged, so only its messages are judged.
    is_legacy: bool,
    open: VecDeque<Open>,
    /// The heads that could still be those of several requests, each with its line.
    heads: VecDeque<(u64, Response)>,
    /// The latest refusal may have led to a login or to another transport, which the log does not show.
    may_go_on_unseen: bool,
    /// How many messages were logged whose requests were not, as when a person cut those lines.
    pub unsent: usize,
}

impl Fetches {
    pub fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    /// Returns a head and the only request that it can be for, or the oldest of those that would all get the same.
    fn certain_pair(&self) -> Option<(usize, usize)> {
        let waiting = || self.open.iter().enumerate().filter(|(_, open)| open.is_stream.is_none());
        let telling = self.heads.iter().enumerate().find_map(|(head, (_, response))| {
            let suits = |open: &Open| match response.status {
                202 | 204 => open.asked.is_none() && open.method == "POST",
                405 => open.method != "POST",
                _ => false,
            };
            Some((head, waiting().find(|(_, open)| suits(open))?.0))
        });
        let (_, first) = self.heads.front()?;
        let is_like_first =
            |(_, other): &(u64, Response)| other.status == first.status && is_stream(other) == is_stream(first);
        let is_settled = self.heads.len() == waiting().count() && self.heads.iter().all(is_like_first);
        // A notification must not get the head of a request that was cut.
        let oldest = waiting().next().filter(|(_, open)| is_settled && (self.unsent == 0 || open.asked.is_some()));
        telling.or(oldest.map(|(index, _)| (0, index)))
    }
}

fn is_stream(response: &Response) -> bool {
    value_of(&response.headers, header::CONTENT_TYPE).is_some_and(|kind| kind.contains(media::EVENT_STREAM))
}

fn fields_of(logged: Value) -> Fields {
    let mut fields = Fields::default();
    for (name, value) in logged.get("headers").into_iter().flat_map(Value::members) {
        fields.add(name, value.as_str().unwrap_or_default());
    }
    fields
}

impl Conversation<'_> {
    /// `said` is `URL with options: JSON` for a request, and `URL: JSON` for a response.
    pub fn fetch_line(&mut self, is_request: bool, said: &str, line: u64) {
        let Some((url, json)) = said.split_once(if is_request { " with options: " } else { ": " }) else { return };
        if url.contains("/.well-known/") {
            return;
        }
        match Document::parse(json.to_owned()) {
            Ok(options) if is_request => self.begin_fetch(url, options.root(), line),
            Ok(_) if self.fetches.is_legacy => {}
            Ok(head) => {
                let status =
                    head.root().get("status").and_then(Value::as_i64).and_then(|status| status.try_into().ok());
                let (headers, headers_known) = fields_of(head.root()).finish(true);
                let response = status.map(|status| Response { status, headers, headers_known, ..Response::default() });
                let waiting = self.fetches.open.iter().filter(|open| open.is_stream.is_none()).count();
                let response = response.filter(|_| self.fetches.heads.len() < waiting);
                self.fetches.heads.extend(response.map(|response| (line, response)));
                self.pair_heads();
            }
            Err(_) => {
                self.give_up_fetches();
                self.emit(line, None, not_recorded(None, is_request.into()));
            }
        }
    }

    fn begin_fetch(&mut self, url: &str, options: Value, line: u64) {
        let mut fields = fields_of(options);
        fields.unknown.extend(UNLOGGED.map(str::to_owned));
        let (headers, headers_known) = fields.finish(true);
        let method = options.get_str("method").unwrap_or("GET").to_owned();
        let body = options.get_str("body").map(|body| Message::of(literal::of_text(&body.replace('\n', " "), line).0));
        if method == "POST" && value_of(&headers, header::ACCEPT).is_none() && !self.fetches.is_legacy {
            self.restart();
            self.fetches.is_legacy = true;
        }
        self.fetches.is_in_use = true;
        if self.fetches.is_legacy {
            return self.add_legacy_message(body, Side::Client);
        }
        if self.fetches.open.len() == MAX_OPEN {
            self.give_up_fetches();
        }
        if method == "POST" {
            self.fetches.unsent = self.fetches.unsent.saturating_sub(1);
            self.header.upstream.get_or_insert_with(|| url.to_owned());
        }
        let headers_known =
            if options.get("headers").is_some() { headers_known } else { HeadersKnown::Only(Vec::new()) };
        let request =
            Request { method: method.clone(), url: url.to_owned(), headers, headers_known, ..Request::default() };
        let number = self.begin_exchange(line, request);
        let (asked, token) = match body.as_ref().filter(|message| message.is_request()) {
            Some(request) => (request.id.clone(), request.token.clone()),
            None => (None, None),
        };
        match body {
            Some(message) => self.emit_request_body(message, number),
            None if method == "POST" => self.emit(line, Some(number), not_recorded(Some(Side::Client), 1)),
            None => {}
        }
        self.fetches.open.push_back(Open { number, method, asked, token, is_stream: None });
    }

    /// A restart in the sequence of messages does not change the transport.
    fn add_legacy_message(&mut self, message: Option<Message>, from: Side) {
        message.into_iter().for_each(|message| self.add_message(message, Some(from), Setting::Host));
        (self.fetches.is_in_use, self.fetches.is_legacy) = (true, true);
    }

    fn pair_heads(&mut self) {
        while let Some((head, index)) = self.fetches.certain_pair() {
            self.give_head(head, index);
        }
    }

    /// Returns true if the exchange is still open.
    fn give_head(&mut self, head: usize, index: usize) -> bool {
        let Some((line, response)) = self.fetches.heads.remove(head) else { return true };
        let (open, status) = (&mut self.fetches.open[index], response.status);
        let is_empty = matches!(status, 202 | 204) || value_of(&response.headers, "content-length") == Some("0");
        let has_messages = status < 300 && !is_empty && (open.asked.is_some() || open.method == "GET");
        let number = open.number;
        open.is_stream = Some(is_stream(&response));
        self.fetches.may_go_on_unseen = matches!(status, 401 | 403..=405) && open.method == "POST";
        self.emit(line, Some(number), Event::Response(response));
        if !has_messages {
            self.end_fetch(index, is_empty);
        }
        has_messages
    }

    fn end_fetch(&mut self, index: usize, is_whole: bool) {
        if let Some(open) = self.fetches.open.remove(index) {
            self.end_exchange(Some(open.number), is_whole);
        }
    }

    pub fn add_fetched_message(&mut self, message: Message) {
        if self.fetches.is_legacy {
            return self.add_legacy_message(Some(message), Side::Server);
        }
        let (open, is_response) = (&self.fetches.open, message.method.is_none());
        let last = |is_wanted: &dyn Fn(&Open) -> bool| open.iter().rposition(is_wanted);
        let own = match is_response {
            true => last(&|open| open.asked.is_some() && open.asked == message.id),
            false => last(&|open| open.token.is_some() && open.token == message.token),
        };
        let is_only_request = open.iter().filter(|open| open.asked.is_some()).count() == 1;
        let likely = match is_response {
            true => last(&|open| is_only_request && open.asked.is_some()),
            false if message.is_request() => last(&|open| open.asked.is_some() && open.is_stream != Some(false)),
            false => None,
        };
        let stream = || last(&|open| open.method == "GET").or(last(&|open| open.is_stream == Some(true)));
        let Some(index) = own.or(likely).or_else(|| stream().filter(|_| !is_response)) else {
            return self.emit(message.line, None, not_recorded(Some(Side::Server), 1));
        };
        if self.fetches.open[index].is_stream.is_none() {
            // A body of JSON is logged at once, and a stream's head may be that of the GET.
            let fits =
                |(_, head): &(u64, Response), wants_stream| head.status == 200 && is_stream(head) == wants_stream;
            let find = |wants_stream| self.fetches.heads.iter().position(|head| fits(head, wants_stream));
            let head = find(false).filter(|_| is_response).or(find(true));
            if head.is_some_and(|head| !self.give_head(head, index)) {
                return self.emit(message.line, None, not_recorded(Some(Side::Server), 1));
            }
        }
        let (number, is_body) = (self.fetches.open[index].number, self.fetches.open[index].is_stream == Some(false));
        self.emit_message(message, Side::Server, Some(number), |bytes| rebuilt_reply(!is_body, bytes, own.is_none()));
        if is_response {
            self.end_fetch(index, true);
        }
        self.pair_heads();
    }

    fn give_up_fetches(&mut self) {
        self.fetches.heads.clear();
        while !self.fetches.open.is_empty() {
            self.end_fetch(0, false);
        }
    }

    pub(super) fn finish_fetches(&mut self) {
        let lacks_answer = self.fetches.open.iter().any(|open| open.asked.is_some());
        self.give_up_fetches();
        if self.fetches.may_go_on_unseen || lacks_answer {
            self.doubt(self.line);
        }
    }
}
