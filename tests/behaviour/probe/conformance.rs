use serde_json::{Value, json};

use super::fixture::{CAPABILITIES, Era, Hook, Then, Turn, serve, task};
use super::{Fault, On, Table};

const fn older(case: &'static str, rule: &'static str, plant: Hook) -> Fault {
    Fault::new(case, rule, plant).era(Era::Handshake)
}

const fn newer(case: &'static str, rule: &'static str, plant: Hook) -> Fault {
    Fault::new(case, rule, plant).era(Era::Stateless)
}

/// Changes the result of every request for `method`.
fn spoil(turn: &mut Turn, method: &str, change: impl FnOnce(&mut Value)) {
    if turn.method() == method {
        turn.result().map(change);
    }
}

/// Gives a result to the requests for `method` that were to be refused.
fn indulge(turn: &mut Turn, method: &str, result: Value) {
    if turn.method() == method && turn.code().is_some() {
        turn.succeed(result);
    }
}

fn recode(turn: &mut Turn, method: &str, code: i64) {
    if turn.method() == method && turn.code().is_some() {
        turn.out[0]["error"]["code"] = json!(code);
    }
}

fn serve_despite(turn: &mut Turn, code: i64) {
    if turn.code() == Some(code) {
        turn.out.clear();
        serve(turn);
    }
}

fn die_if(turn: &mut Turn, is_hit: bool) {
    if is_hit {
        turn.then = Then::Exit;
    }
}

/// Gives the tool `echo` a view, for a client that declares MCP Apps.
fn offer_view(turn: &mut Turn) {
    const APPS: &str = "io.modelcontextprotocol/ui";
    const URI: &str = "ui://fixture/echo";
    spoil(turn, "server/discover", |result| result["capabilities"]["extensions"][APPS] = json!({}));
    if turn.params()["_meta"][CAPABILITIES]["extensions"].get(APPS).is_some() {
        spoil(turn, "tools/list", |result| result["tools"][0]["_meta"] = json!({"ui": {"resourceUri": URI}}));
    }
    if turn.params()["uri"] == URI {
        let item = json!({"uri": URI, "mimeType": "text/html;profile=mcp-app", "text": "<!doctype html><p>Heard"});
        turn.succeed(json!({"contents": [item]}));
    }
}

fn answer(turn: &Turn) -> &Value {
    &turn.params()["inputResponses"]["city"]
}

fn oblige_if(turn: &mut Turn, is_hit: bool) {
    if is_hit {
        turn.say("Booked", false);
    }
}

fn refuse_if(turn: &mut Turn, is_hit: bool, code: i64) {
    if is_hit {
        turn.fail(code, "No");
    }
}

/// Some rules take a refusal for a verdict only if it says what it is about.
fn blame_if(turn: &mut Turn, is_hit: bool, code: i64, what: &str) {
    if is_hit {
        turn.fail(code, &format!("Bad {what}"));
    }
}

fn restatus(turn: &mut Turn, from: u16, to: u16) {
    if turn.status == from && turn.out.is_empty() {
        turn.refuse(to);
    }
}

fn task_named(turn: &Turn) -> Value {
    task(turn, turn.params()["taskId"].as_str().unwrap_or_default())
}

pub const TABLE: Table = Table {
    suite: "conformance",
    tools: Vec::new,
    sound: |_| {},
    faults: &[
        older("opening", "cursor-unstable", |turn| {
            blame_if(turn, turn.params()["cursor"] == "second", -32602, "cursor")
        }),
        older("opening", "get-not-stream", |turn| {
            if turn.is_http("GET") {
                (turn.status, turn.text) = (200, Some("{}".into()));
            }
        })
        .on(On::HTTP),
        newer("opening", "cache-hints-missing", |turn| {
            spoil(turn, "tools/list", |list| drop(list.as_object_mut().unwrap().remove("ttlMs")));
        }),
        newer("unsupported-version-first", "unsupported-version-not-refused", |turn| serve_despite(turn, -32022)),
        newer("unsupported-version-later", "unsupported-version-not-refused", |turn| {
            if turn.method() == "tools/list" && turn.count("lists") > 1 {
                serve_despite(turn, -32022);
            }
        }),
        newer("missing-meta", "missing-meta-not-refused", |turn| serve_despite(turn, -32602)),
        newer("removed-methods", "unknown-method-wrong-answer", |turn| indulge(turn, "ping", json!({}))),
        newer("initialize-refusal", "initialize-error-omits-versions", |turn| {
            refuse_if(turn, turn.method() == "initialize", -32601);
        })
        .given(|_| {}),
        older("unknown-version", "version-invented", |turn| {
            let asked = turn.params()["protocolVersion"].clone();
            spoil(turn, "initialize", |result| result["protocolVersion"] = asked);
        }),
        older("second-initialize", "server-crashed", |turn| {
            die_if(turn, turn.method() == "initialize" && turn.code().is_some())
        }),
        older("older-revision", "content-type-unknown", |turn| {
            let link = json!([{"type": "resource_link", "uri": "notes://one", "name": "one"}]);
            if turn.calls("add").is_some() {
                spoil(turn, "tools/call", |result| result["content"] = link);
            }
        }),
        older("batch", "batch-refused", |turn| refuse_if(turn, turn.message.is_array(), -32600)),
        older("batch-refusal", "server-crashed", |turn| die_if(turn, turn.message.is_array())),
        older("ping", "ping-answer-wrong", |turn| spoil(turn, "ping", |result| result["pong"] = json!(true))),
        older("unknown-meta", "ping-answer-wrong", |turn| refuse_if(turn, turn.holds("invalid.mcplint/"), -32602)),
        older("stray-notification", "notification-answered", |turn| {
            refuse_if(turn, turn.method() == "notifications/mcplint/unknown", -32601);
        })
        .on(On::STDIO),
        newer("stray-notification", "accepted-without-202", |turn| restatus(turn, 202, 200)).on(On::HTTP),
        older("wrong-content-type", "content-type-unchecked", |turn| {
            if turn.status == 415 {
                serve(turn);
            }
        })
        .on(On::HTTP),
        older("shutdown", "exit-delayed", |turn| turn.remember("lingers", json!(true))).on(On::STDIO),
        older("invalid-cursor", "invalid-cursor-not-refused", |turn| recode(turn, "resources/list", -32603)),
        older("undeclared-features", "capability-not-declared", |turn| {
            indulge(turn, "prompts/list", json!({"prompts": [{"name": "greet"}]}));
        })
        .given(|turn| {
            spoil(turn, "initialize", |result| drop(result["capabilities"].as_object_mut().unwrap().remove("prompts")));
            refuse_if(turn, turn.method() == "prompts/list", -32601);
        }),
        older("read-resources", "required-member-missing", |turn| {
            spoil(turn, "resources/read", |result| *result = json!({}))
        }),
        newer("missing-resource", "resource-not-found-code", |turn| recode(turn, "resources/read", -32603)),
        older("invalid-resource-uri", "resource-uri-unchecked", |turn| {
            indulge(turn, "resources/read", json!({"contents": [{"uri": "notes://one", "text": "A note"}]}));
        }),
        older("resource-subscription", "result-not-object", |turn| {
            spoil(turn, "resources/subscribe", |result| *result = Value::Null);
        }),
        newer("get-prompts", "member-wrong-type", |turn| {
            spoil(turn, "prompts/get", |result| result["messages"] = json!("Hi"))
        }),
        older("unknown-prompt", "unknown-prompt-not-refused", |turn| {
            indulge(turn, "prompts/get", json!({"messages": []}))
        }),
        newer("missing-prompt-argument", "prompt-argument-unchecked", |turn| recode(turn, "prompts/get", -32603)),
        older("completion", "member-wrong-type", |turn| {
            spoil(turn, "completion/complete", |result| result["completion"]["values"] = json!([1]));
        }),
        newer("unknown-completion", "unknown-prompt-completed", |turn| {
            indulge(turn, "completion/complete", json!({"completion": {"values": ["Ada"]}}));
        }),
        older("malformed-completion", "malformed-request-wrong-code", |turn| {
            recode(turn, "completion/complete", -32603)
        }),
        older("unknown-log-level", "log-level-unchecked", |turn| indulge(turn, "logging/setLevel", json!({}))),
        older("log-level", "log-below-level", |turn| {
            if turn.calls("echo").is_some() {
                turn.notify("notifications/message", json!({"level": "debug", "data": "Still here"}));
            }
        }),
        newer("subscription", "subscription-not-acknowledged", |turn| {
            if turn.method() == "subscriptions/listen" {
                turn.out[0]["method"] = json!("notifications/tools/list_changed");
            }
        }),
        older("tool-call", "progress-not-increasing", |turn| {
            let updates = turn.out.iter_mut().filter(|sent| sent["method"] == "notifications/progress");
            updates.for_each(|update| update["params"]["progress"] = json!(1));
        }),
        newer("tool-call", "progress-token-unknown", |turn| {
            if turn.calls("echo").is_some() && !turn.holds("progressToken") {
                turn.notify("notifications/progress", json!({"progressToken": "own", "progress": 1}));
            }
        }),
        newer("unknown-tool", "unknown-tool-served", |turn| indulge(turn, "tools/call", json!({"content": []}))),
        older("missing-tool-name", "malformed-request-wrong-code", |turn| recode(turn, "tools/call", -32603)),
        newer("tool-name-case", "tool-name-case-ignored", |turn| oblige_if(turn, turn.calls("ECHO").is_some())),
        older("cancel-running", "cancelled-request-answered", |turn| {
            // The second call goes on until it is cancelled, however slow the machine is.
            if turn.calls("slow").is_some() && turn.count("calls") > 1 {
                turn.out.truncate(1);
                turn.then = Then::Hold;
                turn.postpone();
            } else if turn.method() == "notifications/cancelled" {
                let error = json!({"code": 0, "message": "Request cancelled"});
                turn.resume(json!({"jsonrpc": "2.0", "id": turn.params()["requestId"], "error": error}));
            }
        }),
        older("cancel-finished", "server-crashed", |turn| die_if(turn, turn.method() == "notifications/cancelled")),
        newer("list-again", "tool-order-unstable", |turn| {
            if turn.method() == "tools/list" && turn.count("lists") > 1 {
                spoil(turn, "tools/list", |list| list["tools"].as_array_mut().unwrap().reverse());
            }
        }),
        older("input-refused", "server-crashed", |turn| {
            die_if(turn, turn.holds("\"decline\"") && turn.method().is_empty())
        })
        .on(On::STDIO),
        newer("input-refused", "elicitation-refusal-unhandled", |turn| {
            if answer(turn)["action"] == "cancel" {
                turn.refuse(500);
            }
        })
        .on(On::HTTP),
        newer("input-off-schema", "elicitation-answer-unchecked", |turn| oblige_if(turn, answer(turn).is_object())),
        newer("input-undeclared", "input-undeclared", |turn| {
            if turn.code() == Some(-32021) {
                turn.message["params"]["_meta"][CAPABILITIES] = json!({"elicitation": {}});
                serve(turn);
            }
        }),
        newer("input-missing", "input-not-asked-again", |turn| {
            refuse_if(turn, turn.holds("\"inputResponses\":{}"), -32602)
        }),
        newer("input-extra", "input-extras-refused", |turn| refuse_if(turn, turn.holds("mcplint-unasked"), -32602)),
        newer("input-malformed", "input-responses-unchecked", |turn| oblige_if(turn, answer(turn).is_number())),
        newer("request-state-altered", "request-state-unverified", |turn| oblige_if(turn, answer(turn).is_object())),
        newer("request-state-elsewhere", "request-state-replayable", |turn| oblige_if(turn, answer(turn).is_object())),
        older("task-cancel", "task-cancel-not-applied", |turn| {
            spoil(turn, "tasks/cancel", |task| task["status"] = json!("working"))
        }),
        newer("task-unknown", "task-request-not-refused", |turn| recode(turn, "tasks/get", -32603)),
        older("task-lifecycle", "task-answer-mismatched", |turn| {
            let tagged = turn.params()["_meta"]["io.modelcontextprotocol/related-task"]["taskId"].clone();
            if let Some(id) = tagged.as_str() {
                turn.succeed(task(turn, id));
            }
        }),
        older("task-support", "task-support-unenforced", |turn| oblige_if(turn, turn.calls("job").is_some())),
        older("task-unsupported", "task-support-unenforced", |turn| recode(turn, "tools/call", -32603)),
        newer("task-undeclared", "task-method-served", |turn| indulge(turn, "tasks/get", task_named(turn))),
        newer("task-stale-key", "task-stale-key-refused", |turn| {
            refuse_if(turn, turn.method() == "tasks/update", -32602)
        }),
        newer("task-name-header", "bad-headers-served", |turn| serve_despite(turn, -32020)).on(On::HTTP),
        newer("header-missing", "bad-headers-served", |turn| serve_despite(turn, -32020)).on(On::HTTP),
        newer("header-mismatch", "header-refusal-code-wrong", |turn| recode(turn, "tools/list", -32600)).on(On::HTTP),
        newer("header-encoded", "good-headers-refused", |turn| {
            blame_if(turn, turn.header("Mcp-Name").is_some_and(|name| name.starts_with("=?")), -32020, "Mcp-Name");
        })
        .on(On::HTTP),
        newer("parameter-headers", "bad-headers-served", |turn| serve_despite(turn, -32020)).on(On::HTTP),
        newer("parameter-headers", "good-headers-refused", |turn| {
            blame_if(
                turn,
                turn.header("Mcp-Param-A").is_some_and(|number| number.ends_with(".0")),
                -32020,
                "Mcp-Param-A",
            );
        })
        .on(On::HTTP),
        newer("removed-headers", "removed-header-not-ignored", |turn| {
            if turn.header("Mcp-Session-Id").is_some() {
                turn.refuse(404);
                turn.text = Some("Session not found".into());
            }
        })
        .on(On::HTTP),
        newer("get-and-delete", "removed-method-not-405", |turn| restatus(turn, 405, 404)).on(On::HTTP),
        newer("lists-by-connection", "list-varies-by-connection", |turn| {
            if turn.header("User-Agent") == Some("mcplint-neighbour") {
                spoil(turn, "prompts/list", |list| list["prompts"] = json!([]));
            }
        })
        .on(On::HTTP),
        older("missing-session", "missing-session-not-400", |turn| restatus(turn, 400, 404)).on(On::HTTP),
        older("unknown-session", "server-crashed", |turn| die_if(turn, turn.status == 404)).on(On::HTTP),
        older("ended-session", "ended-session-not-404", |turn| restatus(turn, 404, 400)).on(On::HTTP),
        older("invalid-version-header", "bad-version-header-served", |turn| {
            if turn.header("MCP-Protocol-Version") == Some("1900-01-01") {
                serve(turn);
            }
        })
        .on(On::HTTP),
        newer("read-views", "view-unreadable", |turn| refuse_if(turn, turn.method() == "resources/read", -32602))
            .given(offer_view),
        newer("text-fallback", "view-fallback-missing", |turn| {
            spoil(turn, "tools/call", |result| result["content"] = json!([]));
        })
        .given(offer_view),
        older("resumption", "disconnect-taken-as-cancel", |turn| {
            if turn.calls("slow").is_some() && turn.count("calls") > 1 {
                turn.remember("dropped", turn.message["id"].clone());
                (turn.out, turn.then) = (Vec::new(), Then::Hold);
            } else if turn.header("Last-Event-ID").is_some() {
                turn.message["id"] = turn.recall("dropped");
                turn.fail(-32603, "context canceled");
                turn.numbers_events = true;
            }
        })
        .given(|turn| turn.numbers_events = turn.method().starts_with("tools/"))
        .on(On::HTTP),
    ],
};

#[test]
fn each_fault_is_found() {
    super::check(&TABLE);
}
