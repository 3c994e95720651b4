//! Progress, input requests and tasks.

use super::*;

const STATELESS_CALL: &str = "call wipe --revision 2026-07-28 URL";

fn questions() -> Value {
    let fields = json!({"age": {"type": "integer"}, "town": {"type": "string", "default": "Oslo"}});
    let form = json!({"type": "object", "properties": fields, "required": ["age"]});
    json!({"who": {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": form}}})
}

/// Asks once, and then repeats the answer.
fn asking(request: &Message) -> Option<Vec<u8>> {
    let params = &body(request)["params"];
    match params["requestState"] == "asked" {
        true => result(request, text(&params["inputResponses"]["who"].to_string())),
        false => result(
            request,
            json!({"resultType": "input_required", "inputRequests": questions(), "requestState": "asked"}),
        ),
    }
}

#[test]
fn the_rounds_of_input_are_one_call() {
    let counts = |handler: &mut super::Handler| {
        let mut bench = Bench::new();
        bench.run(&format!("{STATELESS_CALL} --answer age=7"), handler);
        std::fs::write(bench.path("all.txt"), bench.captures()).unwrap();
        let report: Value = serde_json::from_str(&bench.run("lint all.txt --format json", handler).stdout).unwrap();
        ["succeeded", "toolErrors", "needsInput"].map(|name| report["outcomes"][0]["calls"][name].clone())
    };
    assert_eq!(counts(&mut on_call(asking)), [1, 0, 0]);
    let failing = |request: &Message| match body(request)["params"]["requestState"].is_string() {
        true => result(request, json!({"content": [], "isError": true})),
        false => asking(request),
    };
    assert_eq!(counts(&mut on_call(failing)), [0, 1, 0]);
    let unanswerable = json!({"resultType": "input_required", "inputRequests": {"s": {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 9}}}});
    assert_eq!(counts(&mut on_call(|request| result(request, unanswerable.clone()))), [0, 0, 1]);
}

#[test]
fn a_form_is_answered_from_the_flags_or_declined() {
    let run = |flags| Bench::new().run(&format!("{STATELESS_CALL} {flags}"), &mut on_call(asking));
    run("--answer age=7").expect(0, "{\"action\":\"accept\",\"content\":{\"age\":7,\"town\":\"Oslo\"}}\n", "Who?");
    for flags in ["", "--accept", "--answer town=Bergen"] {
        run(flags).expect(0, "{\"action\":\"decline\"}\n", "add --answer age=INTEGER");
    }
}

#[cfg(unix)]
#[test]
fn a_person_at_a_terminal_fills_in_the_form() {
    let mut bench = Bench::new();
    let line = STATELESS_CALL.replace("URL", &bench.server.url());
    let words = Vec::from_iter(line.split(' '));
    let mut terminal = crate::screen::terminal::Terminal::launch(bench.folder.path(), (120, 40), &words, &[]);
    terminal.press("y\nold\n7\n\n");
    eventually("mcplint to exit", || {
        bench.serve(&mut on_call(asking));
        terminal.child.try_wait().unwrap()
    });
    terminal.shows("That is not a valid INTEGER");
    terminal.shows(r#"{"action":"accept","content":{"age":7,"town":"Oslo"}}"#);
}

#[test]
fn sampling_is_neither_declared_nor_answered_without_an_answer() {
    let message = json!({"role": "user", "content": {"type": "text", "text": "Sure?"}});
    let asked = json!({"s": {"method": "sampling/createMessage", "params": {"messages": [message], "maxTokens": 9}}});
    let mut server =
        on_call(|request| match body(request)["params"]["inputResponses"]["s"]["content"]["text"].as_str() {
            Some(answer) => result(request, text(answer)),
            None => result(request, json!({"resultType": "input_required", "inputRequests": asked})),
        });
    let ran = Bench::new().run(STATELESS_CALL, &mut server);
    let calls = ran.expect(1, "", "add --sampling-answer").sent("tools/call");
    assert!(calls.len() == 1 && !calls[0].to_string().contains("sampling"), "{calls:?}");
    Bench::new().run(&format!("{STATELESS_CALL} --sampling-answer Yes"), &mut server).expect(0, "Yes\n", "Sure?");
}

#[test]
fn progress_goes_to_stderr() {
    let mut server = on_call(|request| {
        let token = &body(request)["params"]["_meta"]["progressToken"];
        let params = json!({"progressToken": token, "progress": 1, "total": 2, "message": "Half"});
        let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
        stream(&[progress, result_message(request, text("Done"))])
    });
    Bench::new().run("call wipe URL", &mut server).expect(0, "Done\n", "progress 1/2: Half\n");
}

#[test]
fn a_task_is_followed_through_its_question_to_its_result() {
    let task = |status: &str| {
        let at = "2026-01-01T00:00:00Z";
        json!({"taskId": "7c9e6679-7425-40de-944b-e07fc1f90ae7", "status": status, "createdAt": at, "lastUpdatedAt": at,
               "ttlMs": null, "pollIntervalMs": 1})
    };
    let with = |mut task: Value, name: &str, value: Value| {
        task[name] = value;
        task
    };
    let mut answer = None;
    let ran = Bench::new().run(&format!("{STATELESS_CALL} --answer age=7"), &mut |request| match (
        body(request)["method"].as_str().unwrap(),
        &answer,
    ) {
        ("tools/call", _) => result(request, with(task("working"), "resultType", json!("task"))),
        ("tasks/get", None) => result(request, with(task("input_required"), "inputRequests", questions())),
        ("tasks/get", Some(age)) => {
            let done = with(text(&format!("Age {age}")), "resultType", json!("complete"));
            result(request, with(task("completed"), "result", done))
        }
        (method, _) => {
            if method == "tasks/update" {
                answer = Some(body(request)["params"]["inputResponses"]["who"]["content"]["age"].clone());
            }
            sound(request)
        }
    });
    assert_eq!(ran.expect(0, "Age 7\n", "task working").sent("tools/call").len(), 1);
}

#[test]
fn a_task_that_fails_fails_the_call_whatever_its_result_says() {
    let at = "2026-01-01T00:00:00Z";
    let task = |status| json!({"taskId": "t1", "status": status, "createdAt": at, "lastUpdatedAt": at, "ttl": null});
    let ran =
        Bench::new().run("call wipe --fail-on never URL", &mut |request| match body(request)["method"].as_str() {
            Some("tools/call") => result(request, json!({"task": task("failed")})),
            Some("tasks/get") => result(request, task("failed")),
            Some("tasks/result") => result(request, text("disk full")),
            _ => sound(request),
        });
    ran.expect(1, "disk full\n", "task failed");
}
