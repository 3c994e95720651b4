//! The events of a response that is a stream.

use url::Url;

use super::Flow;
use crate::capture::record::Frame;
use crate::engine::decode::Decoded;
use crate::engine::messages::Channel;
use crate::engine::route;
use crate::engine::runner::CheckRunner;
use crate::engine::session_store::{Key, SessionStore};
use crate::state::{BodyState, Purpose, RawFrame, Transport, WireLocation};
use crate::syntax::sse;

impl Flow {
    pub(super) fn event(
        &mut self,
        runner: &mut CheckRunner,
        sessions: &mut SessionStore,
        location: WireLocation,
        frame: &Frame,
    ) {
        let lossy = frame.binary().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let text = lossy.as_deref().unwrap_or(&frame.text);
        let event = sse::Event::parse(text);
        if event.name == Some("endpoint") && self.exchange.http_method() == "GET" && !frame.partial {
            self.become_sse_stream(runner, sessions, event.data.as_deref().unwrap_or_default());
        }
        let Some(entry) = self.entry.as_ref().filter(|_| self.exchange.purpose != Purpose::Other) else { return };
        let revisions = self.response_revisions(entry);
        let location = WireLocation { revisions: self.exchange.revisions, ..location };
        let raw = RawFrame { location, kind: frame.kind, text, partial: frame.partial, rebuilt: frame.rebuilt };
        let mut channel = Channel { runner, entry: &mut entry.borrow_mut(), exchange: Some(&mut self.exchange) };
        channel.run(|check, cx, out| check.frame(&raw, cx, out));
        channel.run(|check, cx, out| check.event(&event, &raw, cx, out));
        if let Some(exchange) = &channel.exchange {
            channel.entry.session.streams.note_event(&event, &raw, exchange);
        }

        let is_comment = event == sse::Event::default();
        let (is_message, is_torn) = (event.is_message(), event.stray_json().is_some());
        let data = event.data.filter(|data| !data.trim().is_empty());
        if frame.partial && !is_comment || is_torn || event.stray_line.is_some() && data.is_none() {
            channel.note_unreadable(location, BodyState::Unreadable);
        } else if let Some(data) = data.filter(|data| !is_replay(&mut channel, event.id, data)) {
            let garbled = lossy.is_some() && data.contains(char::REPLACEMENT_CHARACTER);
            let decoded = if garbled { Decoded::not_utf8(data) } else { Decoded::of_text(data) };
            if is_message || decoded.claims_json_rpc() {
                channel.receive(&decoded, RawFrame { location: WireLocation { revisions, ..location }, ..raw }, |_| {
                    revisions
                });
            }
        }
        self.exchange.events += u64::from(!is_comment);
        self.exchange.last_event = Some(location.at);
        self.exchange.has_event_id |= event.id.is_some_and(|id| !id.is_empty());
    }

    /// Whether a reverse proxy had to pass on the URL of another host as it was.
    fn leads_past_proxy(&self, announced: &str) -> bool {
        let coding = self.exchange.response_head().and_then(|head| head.get("content-encoding"));
        let is_compressed = coding.is_some_and(|coding| coding != "identity");
        let host = self.exchange.request_head().get("host").filter(|_| is_compressed);
        let (Some(host), Some(server)) = (host, &self.exchange.url) else { return false };
        let Ok(dialled) = Url::parse(&format!("{}://{host}", server.scheme())) else { return false };
        // Only behind a reverse proxy does the client dial a host other than the server's.
        dialled.authority() != server.authority()
            && dialled.join(announced).is_ok_and(|url| url.authority() != dialled.authority())
    }

    /// Each `endpoint` event begins a session, which the POSTs to its URL then join.
    fn become_sse_stream(&mut self, runner: &mut CheckRunner, sessions: &mut SessionStore, announced: &str) {
        let in_session = self.exchange.session_id().is_some();
        let Some(url) = self.exchange.url.as_ref().filter(|_| !in_session) else { return };
        let key = url.join(announced.trim()).map_or(Key::Opening(self.exchange.number), |url| route::sse_key(&url));
        if self.leads_past_proxy(announced.trim()) {
            let why = "a compressed `endpoint` event, which cannot be rewritten, led the client past the proxy \
                       (turn off the stream's compression, or use --forward)";
            runner.report.note_missed(0, why);
        }
        sessions.note_announcer(url);
        let rivalled = sessions.find(&key).is_some();
        sessions.close(&key);
        let entry = sessions.open(key, Transport::HttpSse, Some(url));
        // Clients that are given the same URL cannot be told apart.
        entry.borrow_mut().session.shared = rivalled;
        entry.borrow_mut().session.seen_from_start = true;
        let was_unknown = self.exchange.purpose == Purpose::Other;
        (self.exchange.purpose, self.exchange.revisions) = (Purpose::SseStream, route::HTTP_SSE);
        if was_unknown {
            runner.report.summary.exchanges += 1;
            runner.report.saw_traffic = true;
            // Only this event shows that the GET is MCP, so its heads are judged now.
            let (entry, exchange) = (&mut *entry.borrow_mut(), &self.exchange);
            runner.run(entry, Some(exchange), None, |check, cx, out| check.http_request(exchange, cx, out));
            runner.run(entry, Some(exchange), None, |check, cx, out| check.http_response(exchange, cx, out));
        }
        self.entry = Some(entry);
    }
}

/// Whether a resumed stream repeats an event that was already judged. Remembers it otherwise.
fn is_replay(channel: &mut Channel, id: Option<&str>, data: &str) -> bool {
    channel.entry.session.streams.note_data(id, data) && channel.is_resumed()
}
