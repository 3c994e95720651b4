//! Whether an SSE parser gets out of a stream what the server put in.

use crate::capture::record::{End, EndReason};
use crate::protocol::Revision;
use crate::protocol::names::header;
use crate::rulebook::Rule;
use crate::rules::http::serves_stateless;
use crate::rules::{Check, Findings};
use crate::state::{Context, Evidence, Exchange, Locate, Purpose, RawFrame, Table, WireLocation};
use crate::syntax::json::Document;
use crate::syntax::sse;
use crate::syntax::text::quote;

const BUFFERING: &str = "X-Accel-Buffering";
/// What every message holds, and a heartbeat does not.
const JSON_RPC: &str = "\"jsonrpc\"";

#[derive(Default)]
pub struct Framing {
    /// By exchange, a whole message in an event that has no end, and whether another message follows it there.
    unterminated: Table<u64, (Evidence, bool), 256>,
}

impl Check for Framing {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        if exchange.is_event_stream() && exchange.succeeded() {
            stream_may_be_buffered(exchange, cx, out);
        }
    }

    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        let Some(exchange) = cx.exchange else { return };
        let data = event.data.as_deref().unwrap_or_default();
        if !data.is_empty() && !frame.partial {
            event_type_wrong(event, data, frame, out);
        }
        if frame.rebuilt {
            return;
        }
        let is_dropped = event_data_unprefixed(event, data, frame, exchange, out);
        let is_whole = |text: &str| text.contains(JSON_RPC) && Document::parse(text.to_owned()).is_ok();
        if !frame.partial {
            event_unterminated(frame, None, false, out);
            stream_not_primed(event, frame, exchange, out);
        } else if !is_dropped && (data.lines().last().is_some_and(is_whole) || is_whole(data)) {
            let is_run_on = data.lines().filter(|line| is_whole(line)).nth(1).is_some();
            self.unterminated.insert(exchange.number, (frame.evidence(), is_run_on));
        } else {
            event_unterminated(frame, None, false, out);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, _: WireLocation, _: &Context, out: &mut Findings) {
        if let Some((event, is_run_on)) = self.unterminated.remove(&exchange.number) {
            event_unterminated(event, Some(end), is_run_on, out);
        }
    }
}

fn stream_may_be_buffered(stream: &Exchange, cx: &Context, out: &mut Findings) {
    let is_probe = || stream.sole_request().is_none_or(|request| request.method() == "server/discover");
    let is_owed = stream.revisions.is_stateless() && (!is_probe() || serves_stateless(cx));
    let Some(head) = stream.response_head().filter(|_| is_owed) else {
        return out.abstained(Rule::StreamMayBeBuffered);
    };
    let value = head.get(BUFFERING);
    if value.is_some() || head.lacks(BUFFERING) {
        let is_off = value.is_some_and(|value| value.eq_ignore_ascii_case("no"));
        let text = "the event stream was opened without X-Accel-Buffering: no";
        out.report_if(!is_off, Rule::StreamMayBeBuffered, head.at(BUFFERING), || text);
    }
}

/// Returns true if parsers drop a line of the event.
fn event_data_unprefixed(event: &sse::Event, data: &str, frame: &RawFrame, on: &Exchange, out: &mut Findings) -> bool {
    // Only the byte order mark that opens the stream is skipped; a later one spoils the field's name.
    let is_marked = on.events > 0 && !data.is_empty() && frame.text.starts_with("\u{feff}data:");
    let is_misspelt = event.stray_line.is_some() && data.is_empty();
    let holds_message = |line: &&str| line.contains(JSON_RPC) && !line.starts_with(':');
    let stray = (event.stray_json().filter(|_| !data.is_empty() || frame.text.contains('"')))
        .or_else(|| is_misspelt.then(|| frame.text.lines().find(holds_message))?)
        .or_else(|| frame.text.lines().next().filter(|_| is_marked));
    out.report_if(stray.is_some(), Rule::EventDataUnprefixed, frame, || {
        format!("the line {} does not start with `data:`, so SSE parsers drop it", quote(stray.unwrap_or_default()))
    });
    stray.is_some()
}

/// `cut_by` is the end of the stream, if that came before the event's blank line.
fn event_unterminated(event: impl Locate, cut_by: Option<&End>, is_run_on: bool, out: &mut Findings) {
    if cut_by.is_some_and(|end| end.reason != EndReason::Complete) && !is_run_on {
        return out.abstained(Rule::EventUnterminated);
    }
    let text = "the stream ended with no blank line after its last event, so that event is discarded";
    out.report_if(cut_by.is_some(), Rule::EventUnterminated, event, || text);
}

fn event_type_wrong(event: &sse::Event, data: &str, frame: &RawFrame, out: &mut Findings) {
    let is_answer_or_call = |document: Document| {
        let first = document.root().items().next().unwrap_or(document.root());
        first.get("jsonrpc").is_some() && first.get_str("method") != Some("ping")
    };
    let is_hidden = !event.is_message() && Document::parse(data.to_owned()).is_ok_and(is_answer_or_call);
    let name = event.name.unwrap_or_default();
    let text = || format!("a message was sent in an event of type {}, which clients do not read", quote(name));
    out.report_if(is_hidden, Rule::EventTypeWrong, frame, text);
}

/// Only a server that numbers its events can resume a stream, and so has a use for priming.
fn stream_not_primed(event: &sse::Event, frame: &RawFrame, exchange: &Exchange, out: &mut Findings) {
    let is_first = exchange.purpose == Purpose::Post && exchange.events == 0 && !exchange.is_initialize();
    // A client that names an older revision may not understand an empty event.
    let expects_priming =
        || exchange.request_head().get(header::PROTOCOL_VERSION).as_deref() == Some(Revision::V2025_11_25.name());
    if !is_first || event.id.is_none() || !expects_priming() {
        return out.abstained(Rule::StreamNotPrimed);
    }
    let has_data = event.data.as_ref().is_some_and(|data| !data.trim().is_empty());
    let text = "the stream has event ids, but does not open with an id and empty data";
    out.report_if(has_data, Rule::StreamNotPrimed, frame, || text);
}
