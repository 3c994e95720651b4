//! Whole bodies, which hold a message, a refusal or something that is not MCP.

use super::Flow;
use crate::capture::record::Frame;
use crate::engine::decode::Decoded;
use crate::engine::messages::Channel;
use crate::engine::route;
use crate::engine::runner::CheckRunner;
use crate::engine::session_store::SessionStore;
use crate::protocol::Side;
use crate::protocol::names::media;
use crate::state::{Body, BodyState, Purpose, RawFrame, WireLocation};

/// A longer body that is not JSON-RPC counts as unknown.
const MAX_KEPT_BODY: usize = 1024 * 1024;

impl Flow {
    pub(super) fn request_body(
        &mut self,
        runner: &mut CheckRunner,
        sessions: &mut SessionStore,
        location: WireLocation,
        frame: Frame,
    ) {
        let Frame { kind, partial, rebuilt, .. } = frame;
        let decoded = Decoded::of_frame(frame);
        let overtaken = self.entry.is_some();
        let entry = self.route(runner, sessions, Some((&decoded, location)));
        if self.exchange.purpose == Purpose::Other {
            return self.keep_text(location, &decoded);
        }
        if overtaken {
            entry.borrow_mut().note_gap(location);
            let why = "the server answered before the request's body had arrived";
            // A server may refuse a request by its head alone, and then the body does not matter.
            return if self.exchange.succeeded() {
                runner.report.note_missed(1, why)
            } else {
                runner.report.note_unchecked(1, why)
            };
        }
        let revisions = route::message_revisions(&entry.borrow().session, &self.exchange, decoded.first());
        let raw =
            RawFrame { location: WireLocation { revisions, ..location }, kind, text: decoded.text(), partial, rebuilt };
        let expects_message = matches!(self.exchange.purpose, Purpose::Post | Purpose::SsePost);
        let mut channel = Channel { runner, entry: &mut entry.borrow_mut(), exchange: Some(&mut self.exchange) };
        channel.run(|check, cx, out| check.frame(&raw, cx, out));
        if expects_message {
            channel.receive_unless_json(&decoded, raw);
        }
    }

    pub(super) fn response_body(&mut self, runner: &mut CheckRunner, location: WireLocation, frame: Frame) {
        let Frame { kind, partial, rebuilt, .. } = frame;
        let decoded = Decoded::of_frame(frame);
        let exchange = &self.exchange;
        let owes_message = exchange.purpose == Purpose::Post
            && exchange.status() == Some(200)
            && (!exchange.calls.is_empty()
                || exchange.request_body == BodyState::Unknown && runner.inference.origin.is_text())
            && exchange.response_head().is_some_and(|head| head.has_media_type(media::JSON));
        let is_message = exchange.purpose != Purpose::Other && (owes_message || decoded.claims_json_rpc());
        if !is_message {
            self.keep_text(location, &decoded);
        }
        let Some(entry) = self.entry.as_ref().filter(|_| self.exchange.purpose != Purpose::Other) else { return };
        let revisions = self.response_revisions(entry);
        let raw =
            RawFrame { location: WireLocation { revisions, ..location }, kind, text: decoded.text(), partial, rebuilt };
        let mut channel = Channel { runner, entry: &mut entry.borrow_mut(), exchange: Some(&mut self.exchange) };
        channel.run(|check, cx, out| check.frame(&raw, cx, out));
        if is_message {
            channel.receive(&decoded, raw, |_| revisions);
        }
    }

    fn keep_text(&mut self, location: WireLocation, decoded: &Decoded) {
        if decoded.text().len() > MAX_KEPT_BODY {
            return self.exchange.note_body(location.from, BodyState::Unknown);
        }
        let kept = if location.from == Side::Client {
            &mut self.exchange.request_text
        } else {
            &mut self.exchange.response_text
        };
        *kept = Some(Body { location, text: decoded.text().to_owned() });
    }
}
