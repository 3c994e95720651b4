//! Explains a request that got no response at all.

use std::time::Duration;

use super::refusals::{is_opening, request_name};
use crate::capture::record::End;
use crate::state::{
    Context, Diagnosis, Exchange, Head, ListKind, Locate, Message, Purpose, Refusal, RefusalKind, Transport,
};
use crate::syntax::duration::spoken;
use crate::syntax::text::quote;

/// mcplint or the browser could not deliver the request.
pub fn undelivered(place: impl Locate, end: &End) -> Refusal {
    let detail = end.detail.as_deref().unwrap_or("the request was not delivered");
    let (cause, cure) = match advice_in(end) {
        Some(advice) => advice,
        None if detail.starts_with("net::") => {
            (format!("the browser reports {}", quote(detail)), BROWSER_ERROR.to_owned())
        }
        None => (detail.to_owned(), "Start the server, and check the URL's scheme, host and port.".to_owned()),
    };
    RefusalKind::Unreachable.explained(Diagnosis::new("connect", place, cause, cure))
}

const BROWSER_ERROR: &str =
    "Check the URL, the server's certificate and its CORS headers; the browser's console says which.";

/// Returns the cause and the cure, if the proxy recorded both.
fn advice_in(end: &End) -> Option<(String, String)> {
    let (cause, cure) = end.detail.as_deref()?.rsplit_once("; ")?;
    let sentence = cure.chars().take(1).flat_map(char::to_uppercase).chain(cure.chars().skip(1)).chain(['.']);
    Some((cause.to_owned(), sentence.collect()))
}

/// The client stopped waiting for the answer to `request`, after `waited` if the source has a clock.
pub fn unanswered(request: &Message, waited: Option<Duration>, cx: &Context) -> Refusal {
    let time = match waited {
        // A probe's report leaves out measured times, so that two runs agree.
        _ if cx.is_probed && ListKind::listed_by(request.method()).is_some() => " before the timeout".to_owned(),
        Some(waited) => format!(" in {}", spoken(waited)),
        None => " before the client gave up".to_owned(),
    };
    let cure = match (is_opening(request), cx.session.transport) {
        (true, Transport::Stdio) => {
            "Check that the command serves stdio rather than HTTP, and flushes each line. Do slow work, such as \
             installing packages or connecting to a database, before the host starts it or after it has answered."
        }
        (true, _) => {
            "Check that the handler writes its response. If a proxy stands between, turn off its buffering and \
             compression of event streams."
        }
        _ if request.target().is_some() => {
            "Report progress while the work goes on, or hand out a task. If the call is meant to take this long, \
             raise the client's timeout."
        }
        _ => {
            "Answer at once, from a cache if the back end is slow, and put a timeout on whatever the handler waits for."
        }
    };
    let cause = format!("no answer to {}{time}", request_name(request));
    RefusalKind::Unanswered.explained(Diagnosis::new("no answer", request.at_path(&["method"]), cause, cure))
}

/// The server, or something in front of it, ended the connection on which `request` was to be answered.
pub fn dropped(request: &Message, exchange: &Exchange, end: &End, ended: Duration) -> Refusal {
    let (name, place) = (request_name(request), request.at_path(&["method"]));
    let (topic, cause, cure) = if let Some(silence) = exchange.idle_limit_reached(ended) {
        let cause = format!("the connection was cut after {} of silence, with {name} pending", spoken(silence));
        ("idle", cause, IDLE_CURE.to_owned())
    } else if let Some((cause, cure)) = advice_in(end).filter(|_| is_opening(request) && exchange.response.is_none()) {
        // Until the server has opened, it may not even speak HTTP, which only the proxy can tell.
        ("dropped", cause, cure)
    } else {
        let cure = "The server most likely crashed or restarted, so look in its log. Catch errors in the handler, and \
                    answer with an error.";
        ("dropped", format!("the server dropped the connection with {name} pending"), cure.to_owned())
    };
    RefusalKind::Unanswered.explained(Diagnosis::new(topic, place, cause, cure))
}

pub const IDLE_CURE: &str = "A proxy or load balancer most likely closes idle connections. Write a comment such as \
    `: keep-alive` to the stream every 15 seconds, or raise that timeout.";

/// A client of HTTP+SSE asked for its stream, and got not even a status.
pub fn stream_unanswered(place: impl Locate, waited: Duration) -> Refusal {
    let cause = format!("no answer to the GET that opens the stream in {}", spoken(waited));
    let cure = "Check that the server sends its `endpoint` event at once, and that no proxy buffers the stream.";
    RefusalKind::Unanswered.explained(Diagnosis::new("no answer", place, cause, cure))
}

/// A client of HTTP+SSE opened its stream, and never sent a message.
pub fn stream_unused(exchange: &Exchange, head: Head) -> Refusal {
    let (topic, cause, cure) = match exchange.purpose {
        Purpose::SseStream => (
            "endpoint event",
            "the stream announced where to POST, but the client sent nothing there",
            "Clients refuse an `endpoint` event that names another scheme, host or port than they connected to. \
             Announce a path alone.",
        ),
        _ => (
            "transport",
            "the client waited for an `endpoint` event, and none came",
            "If the server speaks Streamable HTTP, set the client's transport to that. Otherwise turn off the \
             buffering and compression of event streams in the proxy between them.",
        ),
    };
    RefusalKind::Unanswered.explained(Diagnosis::new(topic, head, cause, cure))
}
