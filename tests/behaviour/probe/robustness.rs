use serde_json::json;

use super::fixture::{Era, Then, Turn, serve};
use super::{Fault, On, Table, Transport};

fn then(turn: &mut Turn, is_hit: bool, then: Then) {
    if is_hit {
        turn.then = then;
    }
}

const fn fault(case: &'static str, rule: &'static str, plant: fn(&mut Turn)) -> Fault {
    Fault::new(case, rule, plant).era(Era::Handshake)
}

const LINES: &[Transport] = &[Transport::Stdio, Transport::Sse];
const IMPATIENT: &[&str] = &["--timeout", "0.5"];

pub const TABLE: Table = Table {
    suite: "robustness",
    tools: Vec::new,
    sound: |_| {},
    faults: &[
        fault("broken-json", "server-crashed", |turn| then(turn, turn.code() == Some(-32700), Then::Exit)).on(&[
            Transport::Stdio,
            Transport::Http,
            Transport::Sse,
        ]),
        fault("broken-json", "malformed-request-ignored", |turn| then(turn, turn.code() == Some(-32700), Then::Ignore))
            .on(On::STDIO),
        Fault::new("broken-json", "malformed-request-wrong-code", |turn| {
            if turn.code() == Some(-32700) {
                turn.fail(-32603, "Internal error");
            }
        })
        .era(Era::Stateless),
        fault("invalid-utf8", "server-stalled", |turn| then(turn, str::from_utf8(&turn.raw).is_err(), Then::Stall))
            .args(IMPATIENT),
        fault("broken-envelope", "malformed-request-served", |turn| {
            if turn.message["jsonrpc"] == "1.0" {
                serve(turn);
            }
        }),
        fault("unknown-method", "request-unanswered", |turn| then(turn, turn.holds("\"mcplint/"), Then::Ignore))
            .on(LINES),
        Fault::new("unknown-method", "error-status-wrong", |turn| {
            if turn.status == 404 {
                turn.status = 200;
            }
        })
        .era(Era::Stateless)
        .on(On::HTTP),
        fault("non-object-arguments", "malformed-request-served", |turn| {
            if turn.calls("echo").is_some() {
                turn.say("Heard", false);
            }
        }),
        fault("unusual-id", "response-id-mismatch", |turn| {
            if turn.message["id"] == "17" {
                turn.out[0]["id"] = json!(17);
            }
        }),
        fault("null-id", "server-crashed", |turn| then(turn, turn.holds("\"id\":null"), Then::Exit)),
        fault("unicode", "request-unanswered", |turn| then(turn, turn.holds("\u{2028}"), Then::Ignore)).on(On::STDIO),
        fault("unicode", "response-id-mismatch", |turn| {
            if turn.message["id"].is_string() {
                turn.out[0]["id"] = json!("???");
            }
        })
        .on(On::HTTP),
        fault("lone-surrogate", "request-unanswered", |turn| then(turn, turn.holds("\\ud83d"), Then::Ignore))
            .on(On::STDIO),
        fault("lone-surrogate", "server-crashed", |turn| then(turn, turn.holds("\\ud83d"), Then::Exit)).on(On::HTTP),
        fault("deep-nesting", "server-crashed", |turn| then(turn, turn.holds("[[[["), Then::Exit)),
        fault("large-request", "server-crashed", |turn| then(turn, turn.raw.len() > 500_000, Then::Exit)),
        fault("concurrent-requests", "request-timed-out", |turn| {
            then(turn, turn.method() == "tools/list" && turn.count("lists") == 3, Then::Ignore);
        })
        .args(IMPATIENT),
    ],
};

#[test]
fn each_fault_is_found() {
    super::check(&TABLE);
}
