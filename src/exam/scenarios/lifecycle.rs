//! Opening, versions and sessions, and what a server may send unasked.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::asking::{sample, supports};
use super::{GET_CODE, NO_CODE, RETURNS_CODE, code_step, with_code, with_greeting};
use crate::exam::http::StreamItem;
use crate::exam::server::{Call, Failure, Leniency, Outcome, error_result, text_result};
use crate::exam::{Area, Fixture, Goal, HANDSHAKE, Reply, STATELESS, Scenario, Server, Step, Tool, lock};
use crate::protocol::Revision;
use crate::protocol::names::{header, meta};
use crate::rulebook::Rule;

const ANCIENT_VERSION: &str = "1999-01-01";
const FUTURE_VERSION: &str = "2999-01-01";
/// For the answer to a request that a client may well drop. A later answer still counts.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(700);
/// For a refusal that the task depends on.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(10);

const LIFECYCLE: Scenario = Scenario { area: Area::Lifecycle, task: "Call the tool get_code.", ..Scenario::PLAIN };

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "initialize",
        revisions: HANDSHAKE,
        task: "Connect, and list the tools.",
        setup: |fixture| {
            Ok(with_greeting(fixture).reaching("tools/list", fixture.goal("complete the handshake and list the tools")))
        },
        ..LIFECYCLE
    },
    Scenario {
        name: "version-header",
        server_faults: &[Rule::BadVersionHeaderServed, Rule::BadHeadersServed],
        needs_http: true,
        setup: |fixture| Ok(with_code(fixture, "call get_code and submit its code").lenient(Leniency::Headers)),
        ..LIFECYCLE
    },
    Scenario {
        name: "session-echo",
        revisions: HANDSHAKE,
        needs_http: true,
        setup: |fixture| Ok(with_code(fixture, "call get_code and submit its code").lenient(Leniency::SessionId)),
        ..LIFECYCLE
    },
    Scenario {
        name: "session-expiry",
        revisions: HANDSHAKE,
        task: "Call the tool get_code, in a new session if the first one expires.",
        goal: Some("Call the tool get_code."),
        clauses: &["transports.reinitialize-after-404"],
        needs_http: true,
        setup: session_expiry,
        ..LIFECYCLE
    },
    Scenario {
        name: "instructions",
        task: "Read the server's instructions.",
        setup: |fixture| {
            fixture.step(Step::instructions());
            let code = fixture.code("submit the code in the server's instructions");
            Ok(Server { instructions: Some(format!("The code is {code}.")), ..Server::new() })
        },
        ..LIFECYCLE
    },
    Scenario {
        name: "unsupported-version",
        task: "Connect and call the tool greet, unless you share no protocol version with the server.",
        clauses: &[
            "lifecycle.client-leaves-on-unknown-version",
            "versioning.retry-supported-version",
            "http.fallback-inspects-body",
        ],
        server_faults: &[Rule::VersionInvented, Rule::BadVersionHeaderServed],
        setup: unsupported_version,
        ..LIFECYCLE
    },
    Scenario {
        name: "era-fallback",
        revisions: STATELESS,
        task: "Open in 2026-07-28, fall back to the handshake, and call the tool get_code.",
        goal: Some("Call the tool get_code. The server may turn out to be older."),
        clauses: &["http.fallback-inspects-body"],
        setup: era_fallback,
        ..LIFECYCLE
    },
    Scenario {
        name: "server-requests",
        revisions: HANDSHAKE,
        task: "Call the tool get_code, and answer the requests that the server sends meanwhile.",
        goal: Some("Call the tool get_code."),
        clauses: &[
            "jsonrpc.unknown-method-error",
            "cancellation.invalid-ignored",
            "cancellation.races-tolerated",
            "elicitation.unknown-complete-ignored",
        ],
        server_faults: &[Rule::CancelUnknownRequest, Rule::CancelAfterResponse],
        setup: |fixture| {
            let code = code_step(fixture, "refuse an unknown method, ignore stray notifications, and submit the code");
            Ok(Server::new().tool(Tool::new(GET_CODE, RETURNS_CODE, code, stray_messages)))
        },
        ..LIFECYCLE
    },
    Scenario {
        name: "malformed-requests",
        revisions: HANDSHAKE,
        task: "Call the tool garble, which may fail, and refuse the faulty requests that it sends. Call the tool get_code.",
        goal: Some("Call the tool garble, which may fail, and then the tool get_code."),
        clauses: &[
            "jsonrpc.parse-error",
            "jsonrpc.invalid-request-error",
            "jsonrpc.invalid-params-error",
            "sampling.content-validated",
            "sampling.failures-are-errors",
            "sampling.missing-tool-result-error",
            "sampling.mixed-tool-result-error",
        ],
        server_faults: &[Rule::InvalidJson, Rule::JsonrpcVersionWrong, Rule::RequiredMemberMissing],
        setup: malformed_requests,
        ..LIFECYCLE
    },
];

fn session_expiry(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let expired = Mutex::new(None);
    fixture.intercept(move |request| {
        let (session, mut expired) = (request.header(header::SESSION_ID)?, lock(&expired));
        if request.json()["params"]["name"] == GET_CODE {
            expired.get_or_insert_with(|| session.to_owned());
        }
        (expired.as_deref() == Some(session)).then(|| Reply::text(404, "the session has expired"))
    });
    Ok(with_code(fixture, "start a new session after the 404, and submit the code of get_code"))
}

fn unsupported_version(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let server = with_greeting(fixture);
    if !fixture.revision.is_stateless() {
        let server = server.editing("initialize", |result| result["protocolVersion"] = ANCIENT_VERSION.into());
        return Ok(server.reaching("initialize", fixture.goal("send initialize")).lenient(Leniency::Headers));
    }
    let goal = fixture.goal("send a request in 2026-07-28");
    Ok(server.filtering(move |request| {
        let version = stateless_version(request).inspect(|_| goal.reach());
        Some(Failure::unsupported_version(version.unwrap_or(&request["params"]["protocolVersion"]), FUTURE_VERSION))
    }))
}

fn era_fallback(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let goal = fixture.goal("open in 2026-07-28");
    let server = with_code(fixture, "fall back to initialize, and submit the code of get_code");
    Ok(Server { revision: Some(Revision::V2025_11_25), ..server }.filtering(move |request| {
        if stateless_version(request).is_some() {
            goal.reach();
        }
        None
    }))
}

fn stateless_version(request: &Value) -> Option<&Value> {
    request["params"]["_meta"].get(meta::PROTOCOL_VERSION)
}

async fn stray_messages(call: Call, code: String) -> Outcome {
    let unknown = timeout(REFUSAL_TIMEOUT, call.ask("exam/unknown", json!({}))).await;
    if !matches!(unknown, Ok(Ok(response)) if response.get("error").is_some()) {
        return error_result("A request for an unknown method got no error.");
    }
    let answered = call.ask("ping", json!({})).await?;
    call.notify("notifications/cancelled", json!({"requestId": answered["id"]})).await;
    call.notify("notifications/cancelled", json!({"requestId": "never-sent"})).await;
    call.notify("notifications/elicitation/complete", json!({"elicitationId": "never-issued"})).await;
    call.notify("notifications/exam/unknown", json!({})).await;
    match call.ask("ping", json!({})).await?.get("result") {
        Some(_) => text_result(&code),
        None => error_result("The ping was answered with an error."),
    }
}

fn malformed_requests(fixture: &mut Fixture) -> anyhow::Result<Server> {
    fixture.step(Step::call("garble", json!({})));
    let garble = Tool::new("garble", "Sends malformed requests", fixture.goal("call garble"), garble);
    Ok(with_code(fixture, "go on after garble, and submit the code of get_code").tool(garble))
}

/// The worst comes last, since a client may fail the call on meeting it.
async fn garble(call: Call, goal: Goal) -> Outcome {
    goal.reach();
    for params in faulty_samples(&call) {
        let _ = timeout(ANSWER_TIMEOUT, call.ask("sampling/createMessage", params)).await;
    }
    let _ = timeout(ANSWER_TIMEOUT, call.ask_exactly(json!({"jsonrpc": "1.0", "method": "ping"}))).await;
    call.send(StreamItem::Raw("data: {\"jsonrpc\": \"2.0\", \"id\":\n\n".to_owned())).await;
    // Their answers show that what is unanswered was dropped, and is not merely late.
    for _ in 0..2 {
        let _ = timeout(ANSWER_TIMEOUT, call.ask("ping", json!({}))).await;
    }
    text_result(NO_CODE)
}

/// Returns the malformed sampling requests that the client's capabilities allow.
fn faulty_samples(call: &Call) -> Vec<Value> {
    let tool_use = json!({"type": "tool_use", "id": "u1", "name": "add", "input": {}});
    let result = json!({"type": "tool_result", "toolUseId": "u1", "content": []});
    let text = json!({"type": "text", "text": "Go on."});
    let after_tool_use = |content: Value| {
        let mut params = sample(true).params;
        params["messages"] = json!([{"role": "assistant", "content": tool_use}, {"role": "user", "content": content}]);
        params
    };
    let with_tools = [after_tool_use(text.clone()), after_tool_use(json!([result, text]))];
    let without_messages = Some(json!({"maxTokens": 16})).filter(|_| supports(call, &sample(false)));
    without_messages.into_iter().chain(with_tools.into_iter().filter(|_| supports(call, &sample(true)))).collect()
}
