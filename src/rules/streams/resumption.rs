//! Event ids, and what a GET with `Last-Event-ID` gets back.

use std::rc::Rc;

use crate::capture::record::End;
use crate::protocol::Side;
use crate::protocol::names::{header::LAST_EVENT_ID, meta};
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorCause, Exchange, Id, Message, Purpose, RawFrame, Table, WireLocation};
use crate::syntax::sse;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Resumption {
    events: Table<Id, Sent, 1024>,
    /// By exchange, the stream that each resuming GET continues, if that is known.
    resumed: Table<u64, Option<u64>, 256>,
}

#[derive(Clone, Copy)]
struct Sent {
    /// The exchange that began its stream.
    stream: Option<u64>,
    /// Of its data, unless that is empty.
    digest: Option<u64>,
    location: WireLocation,
}

impl Check for Resumption {
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let head = exchange.request_head().at(LAST_EVENT_ID);
        let Some(id) = head.get(LAST_EVENT_ID).filter(|_| exchange.revisions.is_handshake()) else { return };
        let sent = self.events.get(&Id::from(&*id));
        if exchange.purpose == Purpose::Post {
            out.report(Rule::ResumeRequestWrong, head, "Last-Event-ID was sent on a POST; only a GET resumes a stream")
                .topic("POST");
        } else if exchange.purpose == Purpose::Get {
            self.resumed.insert(exchange.number, sent.and_then(|sent| sent.stream).filter(|_| !cx.session.shared));
            if cx.session.is_seen_whole() && !self.events.forgot() {
                out.report_if(sent.is_none(), Rule::ResumeRequestWrong, head, || {
                    format!("no event of this session had the id {}", quote(&id))
                });
            }
        }
    }

    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        let stream = cx.exchange.filter(|exchange| {
            matches!(exchange.purpose, Purpose::Post | Purpose::Get) && exchange.revisions.is_handshake()
        });
        let (Some(exchange), Some(id)) = (stream, event.id.filter(|id| !id.is_empty() && !frame.partial)) else {
            return;
        };
        let resumed = self.resumed.get(&exchange.number).copied();
        let digest = event.data.as_deref().filter(|data| !data.trim().is_empty()).map(Id::digest);
        let new = Sent { stream: resumed.unwrap_or(Some(exchange.number)), digest, location: frame.location };
        let old = *self.events.get_or_insert_with(Id::from(id), || new);
        out.exercised(Rule::EventIdReused, frame);
        // A browser gives an event that has no id the one before.
        if old.location.sequence == new.location.sequence
            || frame.rebuilt
            || old.stream.is_none()
            || new.stream.is_none()
        {
            return;
        }
        let is_copy = old.digest == new.digest && digest.is_some();
        let (rule, problem) = match (old.stream == new.stream, resumed.is_some()) {
            (true, false) if old.digest.is_some() && digest.is_some() => {
                (Rule::EventIdReused, "was already used on this stream")
            }
            (true, _) => return,
            _ if cx.session.shared => return,
            (false, true) if is_copy => (Rule::ReplayFromOtherStream, "was replayed, but belongs to another stream"),
            (false, false) if is_copy && exchange.request.0.precedes(&old.location) => {
                (Rule::MessageBroadcast, "was sent on two streams")
            }
            (false, false) if is_copy => return,
            (false, _) => (Rule::EventIdReused, "was already used on another stream of this session"),
        };
        out.report(rule, frame, format!("event {} {problem}", quote(id))).related(old.location, "first sent here");
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let resumed = cx.exchange.and_then(|exchange| *self.resumed.get(&exchange.number)?);
        let Some(stream) =
            resumed.filter(|_| call.sender() == Side::Client && response.meta(meta::RELATED_TASK).is_none())
        else {
            return;
        };
        out.report_if(call.request.location.exchange != Some(stream), Rule::ReplayFromOtherStream, response, || {
            format!("the response to request {} came on the resumption of another stream", call.id)
        })
        .related(&call.request, "the request");
        disconnect_taken_as_cancel(response, call, out);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, _: &Context, _: &mut Findings) {
        self.resumed.remove(&exchange.number);
    }
}

fn disconnect_taken_as_cancel(response: &Message, call: &Call, out: &mut Findings) {
    let Some(disconnect) =
        call.disconnected.get().filter(|end| end.from == Side::Client && call.cancelled.get().is_none())
    else {
        return;
    };
    let says_cancelled = ErrorCause::of(response).is(ErrorCause::Cancelled);
    out.report_if_likely(
        says_cancelled,
        Rule::DisconnectTakenAsCancel,
        response.at_path(&["error", "message"]),
        || {
            format!(
                "request {} was given up when its connection dropped, though the client never cancelled it",
                call.id
            )
        },
    )
    .related(disconnect, "the connection dropped here");
}
