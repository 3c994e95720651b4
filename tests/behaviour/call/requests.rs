//! What `call` sends, what it prints, and how it ends.

use std::cell::Cell;

use super::*;

#[test]
fn pairs_take_their_types_from_the_schema_and_lie_over_the_json() {
    let line =
        r#"call search query=007 limit=5 tags=1 tags=2.5 order.reverse=True --args '{"query": "x", "n": 1}' URL"#;
    let ran = Bench::new().run(line, &mut sound);
    let sent = r#"{"query":"007","n":1,"limit":5,"tags":[1,2.5],"order":{"reverse":true}}"#;
    ran.expect(0, &format!("{sent}\n"), "there is no argument `n`").expect(0, &ran.stdout, "calls: 1 succeeded");
    Bench::new().run("call search query:=5 URL", &mut sound).expect(0, "{\"query\":5}\n", "is a number, not a string");
}

#[test]
fn a_mistake_gets_a_suggestion_and_sends_no_call() {
    for (words, code, said) in [
        ("serach", 1, "no tool `serach`; did you mean `search`?"),
        ("other", 1, "it has `wipe`, `search`"),
        ("search qeury=a", 1, "did you mean `query`?"),
        ("search limit=many", 1, "`limit` takes a JSON `integer`"),
        ("search query=a query=b", 1, "given twice"),
        ("--prompt reviev", 1, "did you mean `review`?"),
        ("search printer", 2, "NAME=VALUE"),
        ("search --args [1]", 2, "a JSON object"),
        ("search limit:=123456789012345678901234567890", 2, "over 64 bits"),
    ] {
        let ran = Bench::new().run(&format!("call {words} URL"), &mut sound);
        assert!(ran.expect(code, "", said).sent("tools/call").is_empty(), "{words}");
    }
    assert_eq!(Bench::new().run("call hidden --force URL", &mut sound).sent("tools/call").len(), 1);
}

#[test]
fn it_lists_reads_and_gets() {
    let mut bench = Bench::new();
    let listed = bench.run("call URL", &mut sound).stdout;
    for line in ["  wipe\n", "  search [query=STRING] [limit=INTEGER]", "  review lines=STRING\n", "  notes://welcome"]
    {
        assert!(listed.contains(line), "{listed}");
    }
    bench.run("call --resource notes://welcome URL", &mut sound).expect(0, "Welcome\n", "");
    bench.run("call --resource notes://welcom URL", &mut sound).expect(1, "", "did you mean `notes://welcome`?");
    bench.run("call --prompt review lines=5 URL", &mut sound).expect(0, "user: {\"lines\":\"5\"}\n", "");
}

#[test]
fn json_keeps_every_digit_and_text_drives_no_terminal() {
    let raw = r#"{"content":[{"type":"text","text":"a\u001b[2J\ud83d"}],"structuredContent":{"n":123456789012345678901234567890,"e":[]}}"#;
    let mut server = on_call(|request| {
        response("200 OK", JSON, format!(r#"{{"jsonrpc":"2.0","id":{},"result":{raw}}}"#, body(request)["id"]))
    });
    let printed = Bench::new().run("call wipe --format json URL", &mut server).stdout;
    assert_eq!(printed.split_whitespace().collect::<String>(), raw);
    assert_eq!(Bench::new().run("call wipe URL", &mut server).stdout, "a\\u{1b}[2J\u{fffd}\n");
}

#[test]
fn a_failed_call_or_an_error_finding_exits_with_1() {
    let failing = json!({"content": [{"type": "text", "text": "Locked"}], "isError": true});
    Bench::new().run("call wipe URL", &mut on_call(|it| result(it, failing.clone()))).expect(1, "Locked\n", "");
    let mut refusing = on_call(|it| error(it, "200 OK", json!({"code": -32603, "message": "Broken"})));
    Bench::new().run("call wipe URL", &mut refusing).expect(1, "", "error -32603: Broken");
    let printed = Bench::new().run("call wipe --format json URL", &mut refusing).stdout;
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()["error"]["code"], -32603);

    let mut flawed = on_call(|it| result(it, json!({"content": [{"type": "text", "text": "Done"}], "isError": "no"})));
    let mut bench = Bench::new();
    bench.run("call wipe --report r.json URL", &mut flawed).expect(1, "Done\n", "member-wrong-type");
    let report: Value = serde_json::from_slice(&fs::read(bench.path("r.json")).unwrap()).unwrap();
    assert!(report["findings"].as_array().unwrap().iter().any(|found| found["rule"] == "member-wrong-type"));
    bench.run("call wipe --ignore member-wrong-type URL", &mut flawed).expect(0, "Done\n", "");
    bench.run("call wipe -- no-such-program", &mut sound).expect(1, "", "server-unreachable");
}

#[test]
fn a_call_is_never_sent_twice() {
    for answer in [Vec::new(), response("503 Service Unavailable", "", "").unwrap(), stream(&[]).unwrap()] {
        for revision in ["2025-11-25", "2026-07-28"] {
            let line = format!("call wipe --revision {revision} URL");
            let ran = Bench::new().run(&line, &mut on_call(|_| Some(answer.clone())));
            assert_eq!(ran.expect(1, "", "error").sent("tools/call").len(), 1);
        }
    }
}

#[test]
fn a_server_that_refuses_the_handshake_is_opened_without_one() {
    let mut bench = Bench::new();
    let ran = bench.run("call wipe URL", &mut stateless_only);
    ran.expect(0, "{}\n", "opened 2026-07-28");
    assert!(!bench.captures().contains("initialize"));
}

#[test]
fn a_server_that_ignores_the_handshake_is_opened_without_one() {
    let mut deaf = |request: &Message| if is_stateless(request) { sound(request) } else { None };
    Bench::new().run("call wipe --timeout 2 URL", &mut deaf).expect(0, "{}\n", "add --revision 2026-07-28");
    Bench::new().run("lock --timeout 2 URL", &mut deaf).expect(0, "", "2 tools");
    let silent = Bench::new().run("call wipe --timeout 1 URL", &mut |_| None);
    assert_eq!(silent.expect(1, "", "no answer to `initialize`").requests.len(), 2);
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_the_call() {
    use rustix::process::{Pid, Signal, kill_process};
    let (mut bench, is_called) = (Bench::new(), Cell::new(false));
    let mut server = on_call(|_| {
        is_called.set(true);
        None
    });
    let ran = bench.drive(bench.command("call wipe URL"), &mut server, |id| {
        if is_called.take() {
            // A sooner cancellation is never taken for a timeout.
            std::thread::sleep(std::time::Duration::from_millis(300));
            kill_process(Pid::from_raw(id as i32).unwrap(), Signal::INT).unwrap();
        }
    });
    let cancelled = ran.expect(2, "", "interrupted").sent("notifications/cancelled");
    assert_eq!(cancelled[0]["params"]["requestId"], ran.sent("tools/call")[0]["id"]);
    assert!(ran.stderr.contains("1 cancelled") && !ran.stderr.contains("timed"), "{}", ran.stderr);
}

#[cfg(unix)]
#[test]
fn a_stdio_server_that_dies_is_launched_once_and_quoted() {
    let mut bench = Bench::new();
    let ran = bench.run("call wipe -- /bin/sh -c 'echo x >> launches; echo No config >&2; exit 3'", &mut sound);
    ran.expect(1, "", "  | No config").expect(1, "", "server-exited");
    assert_eq!(fs::read_to_string(bench.path("launches")).unwrap(), "x\n");
}

#[test]
fn secrets_reach_the_server_and_nothing_else() {
    const KEY: &str = "k3y-0f9a8b7c6d5e4f";
    const PASSWORD: &str = "Tr0ub4dor-and-3";
    let mut bench = Bench::new();
    let line = format!("call search password={PASSWORD} -H 'X-Key: {KEY}' URL");
    let message = format!("{KEY} and {PASSWORD} are wrong");
    let ran = bench.run(&line, &mut on_call(|it| error(it, "200 OK", json!({"code": -32603, "message": message}))));
    assert_eq!(ran.expect(1, "", "are wrong").sent("tools/call")[0]["params"]["arguments"]["password"], PASSWORD);
    let echoed = bench.run(&line, &mut on_call(|it| result(it, text(KEY))));
    assert!(echoed.stderr.contains("--keep-secrets"), "{}", echoed.stderr);
    let written = [ran.stderr, echoed.stdout, echoed.stderr, bench.captures()].concat();
    assert!(!written.contains(KEY) && !written.contains(PASSWORD), "{written}");
}
