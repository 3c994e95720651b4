//! Advice on what works in development and fails in production: silences, storms and sizes.

mod backoff;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::apps::{called_tool, is_view_block};
use super::definitions::listed;
use super::registry::{PerRun, PerSession, registry};
use super::{Check, Findings};
use crate::capture::record::{End, EndReason};
use crate::protocol::Side;
use crate::protocol::apps::Visibility;
use crate::protocol::names::header;
use crate::rulebook::Rule;
use crate::state::subscriptions::LISTEN;
use crate::state::{
    BodyState, Call, Context, Evidence, Exchange, Id, ListKind, Message, Purpose, RawFrame, Table, WireLocation,
};
use crate::syntax::json::Value;
use crate::syntax::sse;
use crate::syntax::text::quote;

const STORM_RECONNECTS: usize = 10;
const STORM_WINDOW: Duration = Duration::from_secs(15);

pub type Checks = registry![
    PerRun<Silence>,
    PerSession<HungCalls>,
    PerSession<Reconnects>,
    PerSession<backoff::Backoff>,
    PerRun<Sizes>,
];

#[derive(Default)]
pub struct Silence {
    /// By exchange, the latest sign of life of each event stream, and how many events were untimed. A forgotten stream
    /// is not judged.
    last_seen: Table<u64, (Duration, u32), 16_384>,
}

impl Check for Silence {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        if let Some(now) = cx.now.filter(|_| exchange.is_event_stream()) {
            self.last_seen.insert(exchange.number, (now, 0));
        }
    }

    fn event(&mut self, _: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        let Some(exchange) = cx.exchange else { return };
        if frame.rebuilt {
            // Such a source leaves out comments, which is what heartbeats are.
            self.last_seen.remove(&exchange.number);
        } else if let Some((last, untimed)) = self.last_seen.get_mut(&exchange.number) {
            if frame.location.approximate {
                *untimed = untimed.saturating_add(1);
            } else {
                let previous = std::mem::replace(last, frame.location.at);
                stream_silent(exchange, frame.location.at.saturating_sub(previous), cx, out);
            }
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        // However untimed events were spread, one of the pauses was at least the mean.
        if let Some((last, untimed)) = self.last_seen.remove(&exchange.number) {
            stream_silent(exchange, location.at.saturating_sub(last) / untimed.saturating_add(1), cx, out);
        }
    }
}

fn stream_silent(exchange: &Exchange, pause: Duration, cx: &Context, out: &mut Findings) {
    if let Some(head) = exchange.response_head().filter(|_| exchange.response_body != BodyState::Unknown) {
        let text = || format!("the event stream sent nothing for {} s", pause.as_secs());
        out.report_if(pause >= cx.limits.stream_silence, Rule::StreamSilent, head, text);
    }
}

#[derive(Default)]
pub struct HungCalls {
    /// When the server last waited for the client, which may hold up any call.
    client_answered: Duration,
    /// The hung calls that were reported. Past the limit, no more are.
    reported: Table<u64, (), 1024>,
}

impl Check for HungCalls {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if holds_up_server(call) {
            self.client_answered = response.location.at;
        } else {
            self.call_hung(Some(response), cx, out);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        self.call_hung(None, cx, out);
    }
}

fn holds_up_server(call: &Call) -> bool {
    call.sender() == Side::Server && call.request.method() != "ping"
}

impl HungCalls {
    /// Judges the call that `response` ends or, without one, every open call.
    #[inline]
    fn call_hung(&mut self, response: Option<&Message>, cx: &Context, out: &mut Findings) {
        let (Some(now), session) = (cx.now, cx.session) else { return };
        if let Some(response) = response {
            return out.exercised(Rule::CallHung, response);
        }
        let since = now.checked_sub(cx.limits.call);
        let Some(since) = since.filter(|since| self.client_answered <= *since) else { return };
        let mut overdue = session.calls.open().take_while(|call| call.request.location.at <= since).peekable();
        let is_awaited = |call: &Rc<Call>| holds_up_server(call) && call.cancelled.get().is_none();
        if overdue.peek().is_none() || self.reported.forgot() || session.calls.open().any(is_awaited) {
            return;
        }
        for call in overdue.filter(|call| expects_prompt_answer(call, cx)) {
            let progress =
                call.request.progress_token().and_then(|token| session.progress.reported_at.get(&Id::of(token)));
            if progress.is_none_or(|latest| *latest <= since) && self.reported.insert(call.number, ()).is_none() {
                let (method, seconds) = (quote(call.request.method()), cx.limits.call.as_secs());
                let text = format!("{method} had neither a response nor progress for {seconds} s");
                out.report(Rule::CallHung, &call.request, text);
            }
        }
    }
}

fn expects_prompt_answer(call: &Call, cx: &Context) -> bool {
    call.sender() == Side::Client
        && !matches!(call.request.method(), LISTEN | "tasks/result" | "server/discover")
        // A host has its own limit for the opening.
        && (call.request.method() != "initialize" || cx.leading_hosts().all(|host| host.start_limit().is_none()))
        && call.cancelled.get().is_none()
        && call.disconnected.get().is_none()
        && !cx.session.missed_since(Side::Server, &call.request.location)
}

#[derive(Default)]
pub struct Reconnects {
    /// When the latest listening streams ended, unless they were polls that the server asked for.
    ends: VecDeque<Duration>,
}

impl Check for Reconnects {
    fn http_end(&mut self, exchange: &Exchange, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        if exchange.purpose == Purpose::Get || exchange.sole_request().is_some_and(|request| request.method() == LISTEN)
        {
            self.reconnect_storm(exchange, end, location.at, cx, out);
        }
    }
}

impl Reconnects {
    fn reconnect_storm(&mut self, stream: &Exchange, end: &End, at: Duration, cx: &Context, out: &mut Findings) {
        let is_poll = stream.succeeded() && stream.request_head().get(header::LAST_EVENT_ID).is_some();
        // Many clients that each hang up once look the same as one that keeps coming back.
        let is_leaving = end.reason == EndReason::Unknown || cx.session.shared && end.by == Some(Side::Client);
        if is_poll || is_leaving || cx.now.is_none() {
            return out.abstained(Rule::ReconnectStorm);
        }
        self.ends.retain(|earlier| at <= *earlier + STORM_WINDOW);
        self.ends.push_back(at);
        let (is_storm, seconds) = (self.ends.len() >= STORM_RECONNECTS, STORM_WINDOW.as_secs());
        let text = || format!("the client opened its listening stream {STORM_RECONNECTS} times within {seconds} s");
        out.report_if(is_storm, Rule::ReconnectStorm, stream.request_head(), text);
        if is_storm {
            self.ends.clear();
        }
    }
}

/// `refusal` is an earlier answer that denied the session of `exchange`. The area `sessions` keeps those.
pub fn session_sometimes_unknown(exchange: &Exchange, refusal: Option<&Evidence>, cx: &Context, out: &mut Findings) {
    let Some(head) = exchange.response_head().filter(|_| exchange.succeeded()) else { return };
    if let Some(refusal) = refusal {
        let text = "the server did not know this session, yet served it afterwards";
        out.report(Rule::SessionSometimesUnknown, refusal, text).related(head, "served here");
    } else if cx.session.id.is_some() {
        out.exercised(Rule::SessionSometimesUnknown, head);
    }
}

#[derive(Default)]
pub struct Sizes;

impl Check for Sizes {
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        match request.method() {
            "tools/list" => tool_list_huge(result, message, cx, out),
            // A tool that was sent as much may only be repeating it.
            "tools/call" if request.value().raw().len() <= cx.limits.result_bytes => {
                result_huge(request, result, message, cx, out)
            }
            _ => {}
        }
    }
}

fn tool_list_huge(result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
    let pages = cx.session.catalog.listing(ListKind::Tools).completed_by(ListKind::Tools, message);
    let Some((pages, tools)) = pages.zip(result.get("tools")) else { return out.abstained(Rule::ToolListHuge) };
    let all = pages.iter().filter_map(|page| listed(page, ListKind::Tools)).flat_map(Value::items);
    let sizes = all.filter(|tool| Visibility::of(*tool).model).map(|tool| tool.raw().len());
    let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
    let is_huge = count > cx.limits.tools || bytes > cx.limits.tool_list_bytes;
    let text = || format!("the server lists {count} tools in {} kB", bytes / 1000);
    out.report_if(is_huge, Rule::ToolListHuge, message.at(tools), text);
}

/// Counts what a host hands to the model as text, which images, audio and views are not.
fn result_huge(request: &Message, result: Value, message: &Message, cx: &Context, out: &mut Findings) {
    if result.span().len() <= cx.limits.result_bytes {
        return out.exercised(Rule::ResultHuge, message);
    }
    if called_tool(request, cx).is_some_and(|tool| !Visibility::of(tool.value()).model) {
        return out.abstained(Rule::ResultHuge);
    }
    let blocks = result.get("content").into_iter().flat_map(Value::items).filter(|block| !is_view_block(*block));
    let texts = blocks.filter_map(|block| block.get("text").or_else(|| block.path(&["resource", "text"])));
    let structured = result.get("structuredContent").map_or(0, |content| content.raw().len());
    let bytes = texts.map(|text| text.raw().len()).sum::<usize>().max(structured);
    let text = || format!("the tool's result holds {} kB of text", bytes / 1000);
    out.report_if(bytes > cx.limits.result_bytes, Rule::ResultHuge, message.at(result), text);
}
