//! Takes the lines of a stdio server and its client through the hooks.

use super::Engine;
use super::decode::Decoded;
use super::messages::Channel;
use super::route::{describes_itself, opening_revisions};
use super::session_store::Key;
use crate::capture::record::{End, Frame, FrameKind};
use crate::protocol::names::meta;
use crate::protocol::{Revisions, Side};
use crate::state::{Id, RawFrame, Session, Transport, WireLocation};
use crate::syntax::json::Value;

/// A shorter line that breaks off was only being written when the run ended.
const LARGE_LINE: usize = 1 << 20;

impl Engine {
    pub(super) fn stdio_frame(&mut self, location: WireLocation, frame: Frame) {
        let entry = if frame.kind == FrameKind::Stderr && self.sessions.upstream.is_some() {
            // It is the log of an HTTP server that the proxy started, and so belongs to no session.
            self.runner.outcomes.note_launched_line(location, &frame.text);
            self.sessions.open(Key::Outside, Transport::StreamableHttp, None)
        } else {
            self.sessions.open(Key::Stdio, Transport::Stdio, None)
        };
        let mut channel = Channel { runner: &mut self.runner, entry: &mut entry.borrow_mut(), exchange: None };
        let eras = Eras::of(&channel.entry.session);
        let Frame { kind, partial, rebuilt, .. } = frame;
        let decoded = Decoded::of_frame(frame);
        if partial && channel.runner.inference.origin.is_text() {
            return channel.note_shortened_answer(&decoded, location.from);
        }
        let location = WireLocation { revisions: eras.any(), ..location };
        let raw = RawFrame { location, kind, text: decoded.text(), partial, rebuilt };
        channel.run(|check, cx, out| check.frame(&raw, cx, out));
        if partial && kind == FrameKind::Line && raw.text.len() >= LARGE_LINE && !matches!(decoded, Decoded::Json(..)) {
            let why = "a message of over 1 MiB broke off, most likely because it was too large for its reader";
            channel.runner.report.note_missed(1, why);
        }
        if kind != FrameKind::Stderr && (matches!(decoded, Decoded::Json(..)) || !raw.text.trim().is_empty()) {
            channel.runner.report.saw_traffic = true;
            channel.receive(&decoded, raw, |value| eras.of_message(location.from, value));
        }
    }

    pub(super) fn stdio_end(&mut self, location: WireLocation, end: &End) {
        if self.sessions.upstream.is_some() {
            self.runner.outcomes.note_launched_exit(end, location, &mut self.runner.findings);
            let outside = self.sessions.open(Key::Outside, Transport::StreamableHttp, None);
            // Any hook files the verdict.
            self.runner.run(&mut outside.borrow_mut(), None, None, |_, _, _| {});
            return;
        }
        let entry = self.sessions.open(Key::Stdio, Transport::Stdio, None);
        let location = WireLocation { revisions: Eras::of(&entry.borrow().session).any(), ..location };
        self.runner.run(&mut entry.borrow_mut(), None, None, |check, cx, out| check.stdio_end(end, location, cx, out));
    }
}

impl Channel<'_> {
    /// Of a response that a log cut short, only the id is left. A gap has stood for the rest.
    #[cold]
    fn note_shortened_answer(&mut self, decoded: &Decoded, from: Side) {
        let (calls, id) = (&mut self.entry.session.calls, decoded.first().and_then(|answer| answer.get("id")));
        if let Some(call) = id.and_then(|id| calls.open_with_id(from.peer(), &Id::of(id)).next().cloned()) {
            self.runner.outcomes.note_unseen_on_pipe(&call);
            calls.finish(&call, None);
        }
    }
}

/// The eras in use on a pipe, which may be both at once.
#[derive(Clone, Copy)]
struct Eras {
    handshake: Option<Revisions>,
    stateless: bool,
    /// Nothing went unseen, so an era that was not seen is not in use.
    certain: bool,
}

impl Eras {
    fn of(session: &Session) -> Eras {
        let begun = session.handshake.request.as_ref().map(|_| Revisions::HANDSHAKE);
        // A probe that a handshake-era server ignores stays open for ever, and proves nothing.
        let latest = session.calls.open().next_back().map(|call| &call.request);
        let asking = latest
            .is_some_and(|request| request.location.revisions.is_stateless() && request.method() != "server/discover");
        let stateless = session.served_stateless || asking;
        let pending = begun.filter(|_| !stateless || latest.is_some_and(|request| request.method() == "initialize"));
        Eras { handshake: session.handshake.revisions().or(pending), stateless, certain: session.gap.is_none() }
    }

    fn any(self) -> Revisions {
        match (self.handshake, self.stateless) {
            (Some(agreed), true) => agreed.or(Revisions::STATELESS),
            (Some(agreed), false) => agreed,
            (None, true) if self.certain => Revisions::STATELESS,
            (None, _) => Revisions::ALL,
        }
    }

    fn of_message(self, from: Side, message: Value) -> Revisions {
        if from != Side::Client {
            let is_tagged = self.stateless && message.path(&["params", "_meta", meta::SUBSCRIPTION_ID]).is_some();
            return if is_tagged { Revisions::STATELESS } else { self.any() };
        }
        match message.get_str("method") {
            _ if describes_itself(message, self.handshake.is_some()) => Revisions::STATELESS,
            Some("initialize") => opening_revisions(message),
            Some(_) if message.get("id").is_some() => self.handshake.unwrap_or(self.any()),
            _ => self.any(),
        }
    }
}
