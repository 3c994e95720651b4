//! A call that runs as a task counts by how its task ends.

use serde_json::{Value, json};

use super::Linted;
use super::stdio::launch;
use crate::support::traffic::{message, opening};

fn task(status: &str, mut members: Value) -> Value {
    let at = "2026-01-02T03:04:05Z";
    let task =
        json!({"taskId": "t1", "status": status, "createdAt": at, "lastUpdatedAt": at, "ttl": null, "ttlMs": null});
    members.as_object_mut().unwrap().extend(task.as_object().unwrap().clone());
    members
}

/// `steps` has the method of each later request and the members of its response, or a notification and its params.
fn lint(is_stateless: bool, steps: &[(&str, Value)]) -> Linted {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}});
    let handle = match is_stateless {
        true => task("working", json!({"resultType": "task"})),
        false => json!({"task": task("working", json!({}))}),
    };
    let mut parts = Vec::from_iter((!is_stateless).then(opening));
    for (id, (method, members)) in (100..).zip([("tools/call", json!({"result": handle}))].iter().chain(steps)) {
        if method.starts_with("notifications/") {
            parts.push(message(id, "server", json!({"method": method, "params": members})));
            continue;
        }
        let mut params = if id == 100 { json!({"name": "search", "task": {}}) } else { json!({"taskId": "t1"}) };
        params["_meta"] = if is_stateless { meta.clone() } else { json!({}) };
        let mut response = members.clone();
        response["id"] = json!(id);
        parts.push(message(id, "client", json!({"id": id, "method": method, "params": params})));
        parts.push(message(id, "server", response));
    }
    Linted::of(&[launch(&parts)])
}

#[test]
fn a_task_counts_once_and_by_its_end() {
    let error = json!({"code": -32603, "message": "disk full"});
    let polled = |status, members| ("tasks/get", json!({"result": task(status, members)}));
    let fetched = |is_error: bool| ("tasks/result", json!({"result": {"content": [], "isError": is_error}}));
    let holding = |is_error: bool| json!({"resultType": "complete", "result": {"resultType": "complete", "content": [], "isError": is_error}});
    for (is_stateless, steps, count, status) in [
        (false, vec![polled("working", json!({}))], "unanswered", "unknown"),
        (false, vec![polled("completed", json!({})), fetched(false), fetched(false)], "succeeded", "worked"),
        (false, vec![polled("failed", json!({})), polled("failed", json!({}))], "failed", "unknown"),
        (false, vec![polled("failed", json!({})), fetched(true)], "toolErrors", "worked"),
        (false, vec![polled("failed", json!({})), fetched(false)], "toolErrors", "worked"),
        (false, vec![("tasks/result", json!({"error": error}))], "failed", "unknown"),
        (false, vec![("tasks/result", json!({"result": {"content": 1}}))], "invalid", "unknown"),
        (false, vec![("notifications/tasks/status", task("failed", json!({})))], "failed", "unknown"),
        (false, vec![polled("cancelled", json!({})), ("tasks/result", json!({"error": error}))], "cancelled", "worked"),
        (
            false,
            vec![("tasks/cancel", json!({"error": error})), ("tasks/result", json!({"error": error}))],
            "cancelled",
            "worked",
        ),
        (true, vec![polled("completed", holding(false)), polled("completed", holding(false))], "succeeded", "worked"),
        (true, vec![polled("completed", holding(true))], "toolErrors", "worked"),
        (true, vec![("notifications/tasks", task("failed", json!({"error": error})))], "failed", "unknown"),
        (true, vec![("tasks/cancel", json!({"result": {"resultType": "complete"}}))], "cancelled", "worked"),
    ] {
        let outcome = lint(is_stateless, &steps).report()["outcomes"][0].take();
        let counts = Vec::from_iter(outcome["calls"].as_object().unwrap().iter().filter(|(_, count)| **count != 0));
        assert_eq!(counts, [(&count.to_owned(), &json!(1))], "{steps:?}");
        assert_eq!(outcome["status"], status, "{steps:?}");
    }
    let failed = lint(false, &[("tasks/result", json!({"error": error}))]);
    assert_eq!(failed.failures(), ["warning calls-failed"]);
    assert!(failed.text(&[]).contains("the task of `tools/call` of `search` failed with error -32603: `disk full`"));
}
