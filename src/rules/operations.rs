//! Advice on what works on a desk and fails in production.

mod backoff;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::registry::{PerRun, PerSession, registry};
use super::{Check, Findings};
use crate::capture::record::{End, EndReason};
use crate::protocol::Side;
use crate::protocol::names::{header, meta};
use crate::rulebook::Rule;
use crate::state::{BodyState, Call, Context, Exchange, Id, ListKind, Message, Purpose, RawFrame, Table, WireLocation};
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
    /// By exchange, the latest sign of life of each event stream, and how many events were untimed.
    heard: Table<u64, (Duration, u32), 16_384>,
}

impl Check for Silence {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        if let Some(now) = cx.now.filter(|_| exchange.is_event_stream()) {
            self.heard.insert(exchange.number, (now, 0));
        }
    }

    fn event(&mut self, _: &sse::Event, frame: &RawFrame, cx: &Context, out: &mut Findings) {
        let Some(exchange) = cx.exchange else { return };
        if frame.rebuilt {
            // Such a source leaves out comments, which is what heartbeats are.
            self.heard.remove(&exchange.number);
        } else if let Some((last, untimed)) = self.heard.get_mut(&exchange.number) {
            if frame.location.approximate {
                *untimed = untimed.saturating_add(1);
            } else {
                stream_silent(
                    exchange,
                    frame.location.at.saturating_sub(std::mem::replace(last, frame.location.at)),
                    cx,
                    out,
                );
            }
        }
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        // However untimed events were spread, one of the pauses was at least the mean.
        if let Some((last, untimed)) = self.heard.remove(&exchange.number) {
            stream_silent(exchange, location.at.saturating_sub(last) / untimed.saturating_add(1), cx, out);
        }
    }
}

fn stream_silent(exchange: &Exchange, pause: Duration, cx: &Context, out: &mut Findings) {
    if let Some(head) = exchange.response_head().filter(|_| exchange.response_body != BodyState::Unknown) {
        out.report_if(pause >= cx.limits.stream_silence, Rule::StreamSilent, head, || {
            format!("the event stream sent nothing for {} s", pause.as_secs())
        });
    }
}

#[derive(Default)]
pub struct HungCalls {
    /// By progress token, when the server last reported on it.
    progress: Table<Id, Duration, 1024>,
    /// When the server last waited for the client, which may hold up any call.
    client_answered: Duration,
    reported: Table<u64, (), 1024>,
}

impl Check for HungCalls {
    fn notification(&mut self, update: &Rc<Message>, _: &Context, _: &mut Findings) {
        if let Some(token) = update.param("progressToken").filter(|_| update.location.from == Side::Server) {
            self.progress.insert(Id::of(token), update.location.at);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() == Side::Server && call.request.method() != "ping" {
            self.client_answered = response.location.at;
        } else if cx.now.is_some() {
            out.exercised(Rule::CallHung, response);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        let Some(since) =
            cx.now.and_then(|now| now.checked_sub(cx.limits.call)).filter(|since| self.client_answered <= *since)
        else {
            return;
        };
        let mut overdue = cx.session.calls.open().take_while(|call| call.request.location.at <= since).peekable();
        let is_servers = |call: &Rc<Call>| {
            call.sender() == Side::Server && call.request.method() != "ping" && call.cancelled.get().is_none()
        };
        if overdue.peek().is_none() || self.reported.forgot() || cx.session.calls.open().any(is_servers) {
            return;
        }
        for call in overdue.filter(|call| expects_prompt_answer(call, cx)) {
            let progress = call.request.meta(meta::PROGRESS_TOKEN).and_then(|token| self.progress.get(&Id::of(token)));
            if progress.is_none_or(|latest| *latest <= since) && self.reported.insert(call.number, ()).is_none() {
                let message = format!(
                    "{} had neither a response nor progress for {} s",
                    quote(call.request.method()),
                    cx.limits.call.as_secs()
                );
                out.report(Rule::CallHung, &call.request, message);
            }
        }
    }
}

fn expects_prompt_answer(call: &Call, cx: &Context) -> bool {
    call.sender() == Side::Client
        && !matches!(call.request.method(), "subscriptions/listen" | "tasks/result" | "server/discover")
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
        let is_listening = exchange.purpose == Purpose::Get
            || exchange.sole_request().is_some_and(|request| request.method() == "subscriptions/listen");
        let is_poll = exchange.succeeded() && exchange.request_head().get(header::LAST_EVENT_ID).is_some();
        // Many clients that each hang up once look the same as one that keeps coming back.
        let is_leaving = end.reason == EndReason::Unknown || cx.session.shared && end.by == Some(Side::Client);
        if !is_listening || is_poll || is_leaving || cx.now.is_none() {
            return;
        }
        self.ends.retain(|earlier| location.at <= *earlier + STORM_WINDOW);
        self.ends.push_back(location.at);
        let is_storm = self.ends.len() >= STORM_RECONNECTS;
        out.report_if(is_storm, Rule::ReconnectStorm, exchange.request_head(), || {
            format!(
                "the client opened its listening stream {STORM_RECONNECTS} times within {} s",
                STORM_WINDOW.as_secs()
            )
        });
        if is_storm {
            self.ends.clear();
        }
    }
}

#[derive(Default)]
pub struct Sizes;

impl Check for Sizes {
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        match request.method() {
            "tools/list" => tool_list_huge(request, result, message, cx, out),
            // A tool that was sent as much may only be repeating it.
            "tools/call" if request.value().raw().len() <= cx.limits.result_bytes => {
                result_huge(result, message, cx, out)
            }
            _ => {}
        }
    }
}

fn tool_list_huge(request: &Message, result: Value, message: &Message, cx: &Context, out: &mut Findings) {
    let Some(tools) = result.get("tools").filter(|_| result.get_str("nextCursor").is_none()) else { return };
    let earlier = cx.session.catalog.listing(ListKind::Tools).entries().filter(|_| request.param("cursor").is_some());
    let sizes = earlier.map(|(_, tool)| tool.value()).chain(tools.items()).map(|tool| tool.raw().len());
    let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
    out.report_if(
        count > cx.limits.tools || bytes > cx.limits.tool_list_bytes,
        Rule::ToolListHuge,
        message.at(tools),
        || format!("the server lists {count} tools in {} kB", bytes / 1000),
    );
}

/// Counts what a host hands to the model as text, which images and audio are not.
fn result_huge(result: Value, message: &Message, cx: &Context, out: &mut Findings) {
    if result.span().len() <= cx.limits.result_bytes {
        return out.exercised(Rule::ResultHuge, message);
    }
    let blocks = result.get("content").into_iter().flat_map(Value::items);
    let texts = blocks.filter_map(|block| block.get("text").or_else(|| block.path(&["resource", "text"])));
    let structured = result.get("structuredContent").map_or(0, |content| content.raw().len());
    let bytes = texts.map(|text| text.raw().len()).sum::<usize>().max(structured);
    out.report_if(bytes > cx.limits.result_bytes, Rule::ResultHuge, message.at(result), || {
        format!("the tool's result holds {} kB of text", bytes / 1000)
    });
}
