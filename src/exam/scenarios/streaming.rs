//! Event streams, and what becomes of a call whose stream ends or whose client times out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{GET_CODE, RETURNS_CODE, code_step, with_code, with_codes};
use crate::exam::http::StreamItem;
use crate::exam::server::{Call, Failure, Leniency, Outcome, error_result, text_result};
use crate::exam::{Area, Fixture, Goal, HANDSHAKE, Reply, STATELESS, Scenario, Server, Step, Tool, lock, random};
use crate::protocol::names::{header, media};
use crate::rulebook::Rule;

/// Longer than the delay that clients use by default.
const RETRY_MS: u64 = 1500;
const TIMEOUT_MS: u64 = 500;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// For the client to open the GET stream, and to answer on it.
const GET_STREAM_TIMEOUT: Duration = Duration::from_secs(10);
/// What is still unsent when a connection is cut would be lost.
const BEFORE_BREAK: Duration = Duration::from_millis(100);

const STREAMING: Scenario = Scenario { area: Area::Streaming, needs_http: true, ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "sse-reply",
        task: "Call the tool get_code. Every reply is an event stream.",
        goal: Some("Call the tool get_code."),
        clauses: &["http.client-reads-both", "transports.client-handles-both"],
        setup: sse_reply,
        ..STREAMING
    },
    Scenario {
        name: "get-stream",
        revisions: HANDSHAKE,
        task: "Open the GET stream, and answer what arrives on it while you call the tool get_code.",
        goal: Some("Call the tool get_code, and be ready for whatever the server sends of its own accord."),
        setup: get_stream,
        ..STREAMING
    },
    Scenario {
        name: "no-batching",
        task: "Call the tools north, east and south, at once if you like.",
        server_faults: &[Rule::BatchNotAllowed],
        setup: |fixture| Ok(with_codes(fixture, &["north", "east", "south"]).lenient(Leniency::Batches)),
        ..STREAMING
    },
    Scenario {
        name: "sse-retry",
        revisions: HANDSHAKE,
        task: "Call the tool test_reconnection, and get its result although its stream closes.",
        goal: Some("Call the tool test_reconnection, and get its result."),
        clauses: &[
            "transports.client-polls-after-close",
            "transports.client-honours-retry",
            "transports.resume-with-last-event-id",
        ],
        setup: sse_retry,
        ..STREAMING
    },
    Scenario {
        name: "stream-reissue",
        revisions: STATELESS,
        task: "Call the tool get_code, and get its result although its stream breaks the first time.",
        goal: Some("Call the tool get_code, and get its result."),
        clauses: &["changelog.broken-stream-reissue"],
        setup: stream_reissue,
        ..STREAMING
    },
    Scenario {
        name: "call-timeout",
        task: "Call the tool stall and give up on it after half a second. Call the tool get_code.",
        clauses: &[
            "cancellation.timeouts-set",
            "cancellation.timeout-ceiling",
            "cancellation.late-response-ignored",
            "cancellation.races-tolerated",
            "lifecycle.request-timeouts",
            "lifecycle.cancel-on-timeout",
            "lifecycle.maximum-timeout",
            "tools.call-timeout",
        ],
        server_faults: &[Rule::CancelledRequestAnswered],
        needs_http: false,
        setup: call_timeout,
        ..STREAMING
    },
];

fn sse_reply(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn get_code(call: Call, code: String) -> Outcome {
        call.progress(1).await;
        call.progress(2).await;
        text_result(&code)
    }
    let code = code_step(fixture, "read a reply that has comments, CRLF and several data lines, and submit its code");
    Ok(Server { always_streams: true, ..Server::new() }.tool(Tool::new(GET_CODE, RETURNS_CODE, code, get_code)))
}

fn get_stream(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn get_code(call: Call, code: String) -> Outcome {
        call.send(StreamItem::Raw(": working\n\n".to_owned())).await;
        match timeout(GET_STREAM_TIMEOUT, call.ask_on_get_stream("ping")).await {
            Ok(answer) => answer.and_then(|_| text_result(&code)),
            Err(_) => error_result("No ping was answered on a GET stream."),
        }
    }
    let code = code_step(fixture, "answer a ping on the GET stream and submit the code that follows");
    let tool = Tool::new(GET_CODE, RETURNS_CODE, code, get_code).endless();
    Ok(Server { has_get_stream: true, ..Server::new() }.tool(tool))
}

/// The event after which a stream closed, and the id of the request that it belongs to.
type Interrupted = Arc<Mutex<Option<(String, Value)>>>;

fn sse_retry(fixture: &mut Fixture) -> anyhow::Result<Server> {
    const TOOL: &str = "test_reconnection";
    async fn interrupt(call: Call, interrupted: Interrupted) -> Outcome {
        let event = random();
        *lock(&interrupted) = Some((event.clone(), call.request["id"].clone()));
        call.send(StreamItem::Raw(format!("id: {event}\nretry: {RETRY_MS}\ndata: \n\n"))).await;
        Err(Failure::Silence)
    }
    let (goal, interrupted) = (fixture.goal("resume the closed stream from its last event id"), Interrupted::default());
    let tool = Tool::new(TOOL, "Answers once its stream is resumed", Arc::clone(&interrupted), interrupt);
    fixture.step(Step::call(TOOL, json!({})));
    fixture.intercept(move |request| {
        let last = request.header(header::LAST_EVENT_ID).filter(|_| request.method == Method::GET)?;
        let (event, id) = lock(&interrupted).clone().filter(|(event, _)| event == last)?;
        goal.reach();
        let response = json!({"jsonrpc": "2.0", "id": id, "result": text_result("Resumed.").ok()});
        let stream = format!("id: {event}-end\ndata: {response}\n\n");
        Some(Reply::text(200, &stream).header(header::CONTENT_TYPE, media::EVENT_STREAM))
    });
    Ok(Server::new().tool(tool.endless()))
}

fn stream_reissue(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn get_code(call: Call, (code, has_broken): (String, Arc<AtomicBool>)) -> Outcome {
        if has_broken.swap(true, Ordering::Relaxed) {
            return text_result(&code);
        }
        // The id tempts a client to resume, as it would have in the handshake era.
        call.send(StreamItem::Raw("id: 1\ndata: \n\n".to_owned())).await;
        sleep(BEFORE_BREAK).await;
        call.send(StreamItem::Break).await;
        Err(Failure::Silence)
    }
    let code = code_step(fixture, "send the call again after its stream broke, and submit its code");
    Ok(Server::new().tool(Tool::new(GET_CODE, RETURNS_CODE, (code, Arc::default()), get_code)))
}

fn call_timeout(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn stall(call: Call, goal: Goal) -> Outcome {
        goal.reach();
        call.send(StreamItem::Raw(": working\n\n".to_owned())).await;
        for progress in 1.. {
            match timeout(PROGRESS_INTERVAL, call.abandoned()).await {
                Ok(()) => break,
                Err(_) => call.progress(progress).await,
            }
        }
        // As if it had crossed the cancellation.
        text_result("This comes too late.")
    }
    fixture.time_out("stall", TIMEOUT_MS);
    let stall = Tool::new("stall", "Reports progress for ever", fixture.goal("call stall"), stall).endless();
    Ok(with_code(fixture, "give up on stall, go on, and submit the code of get_code").tool(stall))
}
