//! Rebuilds HTTP exchanges from heads and messages that do not say which they belong to.

use std::collections::VecDeque;

use super::skipped::Skipped;
use super::{Sink, Stamp, ending, not_recorded, rebuilt, rebuilt_reply};
use crate::capture::correlation::Correlation;
use crate::capture::record::{
    End, EndReason, Event, FrameKind, Header, HeadersKnown, Position, Request, Response, value_of,
};
use crate::protocol::Side;
use crate::protocol::names::{header, media};

/// Past this many at once, the oldest exchange is given up.
const MAX_OPEN: usize = 1024;

pub struct Head {
    pub stamp: Stamp,
    pub headers: Vec<Header>,
    pub known: HeadersKnown,
}

impl Head {
    fn unrecorded(stamp: Stamp) -> Head {
        Head { stamp, headers: Vec::new(), known: HeadersKnown::Only(Vec::new()) }
    }

    fn get(&self, name: &str) -> Option<&str> {
        value_of(&self.headers, name)
    }

    fn lists(&self, name: &str, media_type: &str) -> bool {
        self.get(name).is_some_and(|value| value.to_ascii_lowercase().contains(media_type))
    }

    /// What a request without a recorded body most likely was.
    fn likely_method(&self) -> &'static str {
        let accepts = |media_type| self.lists(header::ACCEPT, media_type);
        match (self.get(header::CONTENT_TYPE), accepts(media::EVENT_STREAM), accepts(media::JSON)) {
            (None, true, false) => "GET",
            (None, false, _) if self.get(header::SESSION_ID).is_some() => "DELETE",
            _ => "POST",
        }
    }
}

struct Open {
    number: u64,
    /// Its requests that are not answered yet.
    asked: Vec<Correlation>,
    is_get: bool,
    /// Set once the response has begun.
    status: Option<u16>,
    is_stream: bool,
    has_body: bool,
    last: Stamp,
}

impl Open {
    fn awaits(&self, correlation: &Correlation) -> bool {
        self.asked.iter().any(|request| match correlation.answers() {
            Some(id) => request.asks() == Some(id),
            None if correlation.subscription.is_some() => request.id == correlation.subscription,
            None => {
                correlation.is("notifications/progress")
                    && correlation.token.is_some()
                    && request.token == correlation.token
            }
        })
    }

    fn expects_more(&self) -> bool {
        self.status.is_none() || self.is_stream && (self.is_get || !self.asked.is_empty())
    }

    fn is_subscription(&self) -> bool {
        self.asked.iter().any(|request| request.is("subscriptions/listen"))
    }
}

pub struct Pairing<'a> {
    sink: Sink<'a>,
    /// Request heads whose bodies may be yet to come, with their methods where known.
    requests: VecDeque<(Option<String>, Head)>,
    /// A response head waits for the next event, which may show whose it is.
    response: Option<(u16, Head)>,
    open: Vec<Open>,
    exchanges: u64,
    skipped: Skipped,
}

impl<'a> Pairing<'a> {
    pub fn new(sink: Sink<'a>) -> Pairing<'a> {
        Pairing {
            sink,
            requests: VecDeque::new(),
            response: None,
            open: Vec::new(),
            exchanges: 0,
            skipped: Skipped::default(),
        }
    }

    pub fn emit(&mut self, stamp: Stamp, exchange: Option<u64>, event: Event) {
        (self.sink)(stamp.entry(exchange, event));
    }

    pub fn skip(&mut self, stamp: Stamp, what: &'static str) {
        self.skipped.add(Position::Line(stamp.line), what);
    }

    pub fn request(&mut self, method: Option<String>, head: Head) {
        self.end_finished();
        self.requests.push_back((method, head));
        if self.requests.len() > MAX_OPEN {
            self.begin_bodiless(|_| true);
        }
    }

    pub fn client_message(&mut self, stamp: Stamp, text: String) {
        self.end_finished();
        let correlations = Correlation::all_of(&text);
        let method = correlations.first().and_then(|correlation| correlation.method.as_deref());
        let heads = || self.requests.iter().map(|(_, head)| head);
        let named = heads().position(|head| method.is_some() && head.get(header::METHOD) == method);
        let index = named.or_else(|| heads().position(|head| head.get(header::CONTENT_TYPE).is_some()));
        let waiting = self.requests.remove(index.unwrap_or(self.requests.len().saturating_sub(1)));
        let (method, head) = waiting.unwrap_or((None, Head::unrecorded(stamp)));
        let number = self.begin(method.as_deref().unwrap_or("POST"), head, correlations);
        self.emit(stamp, Some(number), rebuilt(Side::Client, FrameKind::Body, text.into_bytes()));
    }

    pub fn response(&mut self, status: u16, head: Head) {
        self.end_finished();
        let nobody_waits = self.open.iter().all(|open| open.status.is_some());
        self.begin_bodiless(|method| nobody_waits || method != "POST");
        self.response = Some((status, head));
    }

    pub fn server_message(&mut self, stamp: Stamp, text: String) {
        let correlation = Correlation::all_of(&text).into_iter().next().unwrap_or_default();
        let headed = self.place_response(Some(&correlation));
        let (index, certain) =
            self.carrier(&correlation, headed).unwrap_or_else(|| (self.begin_unrecorded(stamp), false));
        let open = &mut self.open[index];
        if let Some(answered) = open.asked.iter().position(|request| request.asks() == correlation.answers()) {
            open.asked.swap_remove(answered);
        }
        (open.has_body, open.last) = (true, stamp);
        let event = rebuilt_reply(open.is_stream || open.status.is_none(), text.into_bytes(), !certain);
        let number = open.number;
        self.emit(stamp, Some(number), event);
    }

    /// One side closed a stream, but the source does not say which stream.
    pub fn close(&mut self, stamp: Stamp, by: Side, orderly: bool) {
        self.end_finished();
        if let [only] = &self.open[..] {
            let finished = orderly && by == Side::Server && only.status.is_some();
            let end = End::new(if finished { EndReason::Complete } else { EndReason::Aborted }, Some(by));
            let number = self.open.remove(0).number;
            self.emit(stamp, Some(number), Event::End(end));
        } else if !self.open.is_empty() {
            self.skip(stamp, "a close that could be that of several exchanges");
        }
    }

    pub fn finish(mut self) -> Skipped {
        self.end_finished();
        self.begin_bodiless(|_| true);
        std::mem::take(&mut self.open).into_iter().for_each(|open| self.end(open));
        self.skipped
    }

    /// Ends the exchanges that have nothing more to carry.
    fn end_finished(&mut self) {
        self.place_response(None);
        let done: Vec<Open> = self.open.extract_if(.., |open| !open.expects_more()).collect();
        done.into_iter().for_each(|open| self.end(open));
    }

    fn end(&mut self, open: Open) {
        // Bodies that are not JSON-RPC go unrecorded.
        let is_whole = !open.expects_more() && (open.has_body || matches!(open.status, Some(202 | 204)));
        self.emit(open.last, Some(open.number), Event::End(ending(is_whole)));
    }

    fn begin(&mut self, method: &str, head: Head, mut asked: Vec<Correlation>) -> u64 {
        if self.open.len() >= MAX_OPEN {
            let oldest = self.open.remove(0);
            self.emit(head.stamp, Some(oldest.number), not_recorded(Some(Side::Server), 0));
            self.end(oldest);
        }
        self.exchanges += 1;
        asked.retain(|correlation| correlation.asks().is_some());
        asked.truncate(MAX_OPEN);
        let (number, is_get, last) = (self.exchanges, method == "GET", head.stamp);
        self.open.push(Open { number, asked, is_get, status: None, is_stream: false, has_body: false, last });
        let request =
            Request { method: method.into(), headers: head.headers, headers_known: head.known, ..Request::default() };
        self.emit(last, Some(number), Event::Request(request));
        number
    }

    fn begin_bodiless(&mut self, chosen: impl Fn(&str) -> bool) {
        for (known, mut head) in std::mem::take(&mut self.requests) {
            let method = known.clone().unwrap_or_else(|| head.likely_method().to_owned());
            if !chosen(&method) {
                self.requests.push_back((known, head));
                continue;
            }
            if known.is_none() {
                // What a request must carry depends on its method, which is only a guess.
                head.known = HeadersKnown::Only(vec![header::SESSION_ID.into(), header::PROTOCOL_VERSION.into()]);
            }
            let stamp = head.stamp;
            let number = self.begin(&method, head, Vec::new());
            if method == "POST" {
                self.emit(stamp, Some(number), not_recorded(Some(Side::Client), 1));
            }
        }
    }

    /// Stands for a request that the source left out, and returns its index.
    fn begin_unrecorded(&mut self, stamp: Stamp) -> usize {
        let number = self.begin("POST", Head::unrecorded(stamp), Vec::new());
        self.emit(stamp, Some(number), not_recorded(Some(Side::Client), 1));
        self.open.len() - 1
    }

    /// Gives the waiting response head to an exchange, and returns that one's index.
    fn place_response(&mut self, next: Option<&Correlation>) -> Option<usize> {
        let (status, head) = self.response.take()?;
        let stamp = head.stamp;
        let is_stream = head.lists(header::CONTENT_TYPE, media::EVENT_STREAM);
        let waiting = || self.open.iter().enumerate().filter(|(_, open)| open.status.is_none());
        let suits = |open: &Open| match status {
            202 => open.asked.is_empty() && !open.is_get,
            405 => open.asked.is_empty(),
            200..=299 => !open.asked.is_empty() || open.is_get == is_stream,
            _ => waiting().count() == 1,
        };
        let proven = waiting().find(|(_, open)| next.is_some_and(|correlation| open.awaits(correlation)));
        let index = match (proven.or_else(|| waiting().find(|(_, open)| suits(open))), waiting().count()) {
            (Some((index, _)), _) => index,
            (None, 0) => self.begin_unrecorded(stamp),
            (None, 1) => waiting().next()?.0,
            (None, _) => {
                self.skip(stamp, "a response head that could be that of several requests");
                self.emit(stamp, None, not_recorded(None, 0));
                return None;
            }
        };
        let open = &mut self.open[index];
        (open.status, open.is_stream, open.last) = (Some(status), is_stream, stamp);
        let (number, response) =
            (open.number, Response { status, headers: head.headers, headers_known: head.known, ..Response::default() });
        self.emit(stamp, Some(number), Event::Response(response));
        Some(index)
    }

    /// The index of the exchange that carried a message of the server's, and whether that is certain.
    fn carrier(&self, correlation: &Correlation, headed: Option<usize>) -> Option<(usize, bool)> {
        if let Some(index) = headed.filter(|&index| !self.open[index].is_stream || self.open[index].awaits(correlation))
        {
            return Some((index, true));
        }
        let last = |wanted: &dyn Fn(&Open) -> bool| self.open.iter().rposition(wanted);
        let begun = |open: &Open| open.is_stream && open.expects_more();
        let proven =
            last(&|open| begun(open) && open.awaits(correlation)).or_else(|| last(&|open| open.awaits(correlation)));
        if let Some(index) = proven {
            return Some((index, true));
        }
        let likely = last(&|open| begun(open) && !open.is_subscription() && !open.is_get).or_else(|| last(&begun));
        Some((likely.or(self.open.len().checked_sub(1))?, self.open.len() == 1))
    }
}
