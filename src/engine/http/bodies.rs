//! Whole bodies, which hold a message, a refusal or something that is not MCP.

use super::Flow;
use crate::capture::record::Frame;
use crate::conversation::{Body, BodyState, Origin, Purpose, RawFrame};
use crate::engine::decode::{Decoded, Parsed};
use crate::engine::directory::Directory;
use crate::engine::judge::Judge;
use crate::engine::messages::Channel;
use crate::engine::route;
use crate::protocol::Side;
use crate::protocol::names::media;

/// A longer body that is not JSON-RPC counts as unknown.
const MAX_KEPT_BODY: usize = 1024 * 1024;

impl Flow {
    pub(super) fn request_body(
        &mut self,
        judge: &mut Judge,
        directory: &mut Directory,
        origin: Origin,
        frame: Frame,
        parsed: Parsed,
    ) {
        let Frame { kind, partial, rebuilt, .. } = frame;
        let decoded = Decoded::of_frame(frame, parsed);
        let overtaken = self.slot.is_some();
        let slot = self.route(judge, directory, Some((&decoded, origin)));
        if self.exchange.purpose == Purpose::Other {
            return self.keep_text(origin, &decoded);
        }
        if overtaken {
            slot.borrow_mut().note_gap(origin);
            let why = "the server answered before the request's body had arrived";
            // A server may refuse a request by its head alone, and then the body does not matter.
            return if self.exchange.succeeded() {
                judge.report.note_missed(1, why)
            } else {
                judge.report.note_unchecked(1, why)
            };
        }
        let revisions = route::message_revisions(&slot.borrow().session, &self.exchange, decoded.first());
        let raw = RawFrame { origin: Origin { revisions, ..origin }, kind, text: decoded.text(), partial, rebuilt };
        let expects_message = matches!(self.exchange.purpose, Purpose::Post | Purpose::SsePost);
        let mut channel = Channel { judge, slot: &mut slot.borrow_mut(), exchange: Some(&mut self.exchange) };
        channel.run(|check, cx, out| check.frame(&raw, cx, out));
        if expects_message {
            channel.receive_unless_json(&decoded, raw);
        }
    }

    pub(super) fn response_body(&mut self, judge: &mut Judge, origin: Origin, frame: Frame, parsed: Parsed) {
        let Frame { kind, partial, rebuilt, .. } = frame;
        let decoded = Decoded::of_frame(frame, parsed);
        let exchange = &self.exchange;
        let owes_message = exchange.purpose == Purpose::Post
            && exchange.status() == Some(200)
            && !exchange.calls.is_empty()
            && exchange.response_head().is_some_and(|head| head.has_media_type(media::JSON));
        let is_message = exchange.purpose != Purpose::Other && (owes_message || decoded.claims_json_rpc());
        if !is_message {
            self.keep_text(origin, &decoded);
        }
        let Some(slot) = self.slot.as_ref().filter(|_| self.exchange.purpose != Purpose::Other) else { return };
        let revisions = self.response_revisions(slot);
        let raw = RawFrame { origin: Origin { revisions, ..origin }, kind, text: decoded.text(), partial, rebuilt };
        let mut channel = Channel { judge, slot: &mut slot.borrow_mut(), exchange: Some(&mut self.exchange) };
        channel.run(|check, cx, out| check.frame(&raw, cx, out));
        if is_message {
            channel.receive(&decoded, raw, |_| revisions);
        }
    }

    fn keep_text(&mut self, origin: Origin, decoded: &Decoded) {
        if decoded.text().len() > MAX_KEPT_BODY {
            return self.exchange.note_body(origin.from, BodyState::Unknown);
        }
        let kept = if origin.from == Side::Client {
            &mut self.exchange.request_text
        } else {
            &mut self.exchange.response_text
        };
        *kept = Some(Body { origin, text: decoded.text().to_owned() });
    }
}
