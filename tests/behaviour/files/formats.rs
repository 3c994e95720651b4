use super::*;

#[test]
fn every_format_shows_the_same_fault_in_its_own_place() {
    for (name, unit, position) in SAMPLES {
        let report = lint(sample(name));
        assert_eq!(errors(&report), ["progress-not-increasing"], "{name}");
        let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["level"] == "must").unwrap();
        assert_eq!(finding["occurrences"][0][unit], position, "{name}");
        assert_eq!((&report["summary"]["messages"], &report["summary"]["unchecked"]), (&json!(7), &json!(0)), "{name}");
    }
}

#[test]
fn files_saved_on_windows_give_the_same_report() {
    for (name, ..) in SAMPLES {
        let saved = format!("\u{feff}{}\r\n", sample(name).replace('\n', "\r\n"));
        let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = lint(sample(name));
        assert_eq!(lint(saved), clean, "{name}");
        assert_eq!(lint(wide), clean, "{name}");
        assert_eq!(lint(format!("\n \n{}", sample(name).trim_end()))["summary"], clean["summary"], "{name}");
    }
}

#[test]
fn a_torn_last_line_is_noted_and_the_rest_is_judged() {
    for name in ["capture-v1.jsonl", "trace.jsonl", "mcpsnoop.jsonl"] {
        let text = sample(name);
        let report = lint(&text[..text.len() - 9]);
        assert_eq!(errors(&report), ["progress-not-increasing"], "{name}");
        assert!(report["notes"].to_string().contains(&format!("line {} is cut short", text.lines().count())), "{name}");
    }
}

#[test]
fn a_damaged_file_gets_its_line_and_the_cause() {
    let capture = sample("capture-v1.jsonl");
    let cases = [
        (capture.replacen(r#""version":1"#, r#""version":3"#, 1), "format version 3"),
        (
            capture.replacen(r#""status":200"#, r#""status":"s3cret""#, 1),
            "line 4 is not a capture record: invalid type: string, expected u16",
        ),
        (capture.repeat(2), "line 21 begins a second capture"),
        (capture.split_once('\n').unwrap().1.into(), "line 1 is not a capture's header"),
        (sample("transcript.txt") + "oops\n", "line 8 does not say who wrote it"),
        (sample("session.har")[..900].into(), "is not valid HAR: the file ends too soon"),
        (sample("session.har").replacen("2026-03-01T", "today ", 1), "startedDateTime is not a time"),
        ("{\n\"mcpServers\": {}}".into(), "a host's configuration"),
        ("{\n\"log\": {}}".into(), "no `log.entries`"),
        (sample("transcript.txt").replace('\n', "\r"), "a carriage return alone"),
        (String::new(), "it is empty"),
    ];
    for (content, cause) in cases {
        let run = run(&["lint", "-"], content);
        assert!(run.code == 2 && run.stderr.contains(cause), "{cause}: {}", run.stderr);
    }
}

#[test]
fn a_folder_is_judged_in_the_order_of_its_names_despite_a_bad_file() {
    let folder = tempfile::tempdir().unwrap();
    let names: Vec<_> = (10..22).map(|number| folder.path().join(format!("{number}.TXT"))).collect();
    names.iter().for_each(|name| std::fs::write(name, sample("transcript.txt")).unwrap());
    for name in ["15.har", ".hidden.har", "notes.md"] {
        std::fs::write(folder.path().join(name), "?").unwrap();
    }
    let run = run(&["lint", folder.path().to_str().unwrap(), "--format", "json"], "");
    assert!(run.code == 2 && run.stderr.contains("15.har") && run.stderr.lines().count() == 1, "{}", run.stderr);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let finding = report["findings"].as_array().unwrap().iter().find(|finding| finding["level"] == "must").unwrap();
    let files: Value = finding["occurrences"].as_array().unwrap().iter().map(|seen| seen["file"].clone()).collect();
    assert_eq!(files, json!(names));
}

#[test]
fn a_trace_keeps_its_payloads_as_spelled() {
    let payload =
        format!(r#"{{"jsonrpc":"2.0","method":"x","a":"\ud800","a":{}1.0{}}}"#, "[".repeat(500), "]".repeat(500));
    let trace =
        format!(r#"{{"direction":"client-to-server","transport":"stdio","kind":"message","payload":{payload}}}"#);
    assert!(run(&["export", "-", "--format", "messages"], trace).stdout.contains(&payload));
}

#[test]
fn a_stdio_trace_gives_one_report_however_its_lines_are_spelled() {
    let report = |end: &str| {
        let line = |seq: u64, direction: &str, payload: Value| {
            let about = format!(r#""seq":{seq},"direction":"{direction}","transport":"stdio","kind":"message""#);
            format!(r#"{{{about},"payload":{payload}{end}"#) + "\n"
        };
        let result = json!({"content": [{"type": "text", "text": "key-1"}, {"type": "text", "text": 5}]});
        let trace = [
            line(
                5,
                "client-to-server",
                json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "a"}}),
            ),
            line(6, "server-to-client", json!({"jsonrpc": "2.0", "id": 1, "result": result})),
        ];
        let shown = run(&["lint", "-", "--format", "json", "--redact-pattern", "key-[0-9]"], trace.concat()).stdout;
        assert!(!shown.contains("key-1"));
        let report: Value = serde_json::from_str(&shown).unwrap();
        assert_eq!(errors(&report), ["member-wrong-type"]);
        (report["summary"].clone(), report["findings"][0]["occurrences"][0]["pointer"].clone())
    };
    assert_eq!(report("}").1, "/result/content/1/text");
    assert_eq!(report("}"), report(r#","note":{"a":1}}"#));
}

#[test]
fn a_trace_pairs_overlapping_exchanges_by_their_ids() {
    let http = |direction: &str, mut event: Value| {
        event["kind"] = json!(if event.get("payload").is_some() { "message" } else { "http" });
        (event["direction"], event["transport"]) = (json!(direction), json!("streamable-http"));
        event
    };
    let headers = json!({"accept": "application/json, text/event-stream", "content-type": "application/json"});
    let ask = |id| [json!({"headers": headers}), json!({"payload": {"jsonrpc": "2.0", "id": id, "method": "ping"}})];
    let answer = |id| {
        [
            json!({"status": 200, "headers": {"content-type": "application/json"}}),
            json!({"payload": {"jsonrpc": "2.0", "id": id, "result": {}}}),
        ]
    };
    let asked = [1, 2].into_iter().flat_map(ask).map(|event| http("client-to-server", event));
    let answered = [2, 1].into_iter().flat_map(answer).map(|event| http("server-to-client", event));
    let trace = lines(&asked.chain(answered).collect::<Vec<_>>());
    assert!(messages(&trace).iter().all(|seen| seen["exchange"] == seen["message"]["id"]));
    assert_eq!(errors(&lint(trace)), [""; 0]);
}

#[test]
fn frames_that_mcpsnoop_dropped_or_rewrote_are_unknown() {
    let log = sample("mcpsnoop.jsonl");
    let dropped: String =
        log.lines().filter(|line| !line.contains(r#""progress":1"#)).map(|line| format!("{line}\n")).collect();
    for changed in [dropped, log.replace(r#""progress":1}}"#, r#""progress":"[REDACTED]"}},"redacted":true"#)] {
        let report = lint(changed);
        assert_eq!((errors(&report).len(), &report["summary"]["unchecked"]), (0, &json!(1)));
    }
}
