use super::*;

fn mended(name: &str) -> String {
    text(name).replace("false", r#""Bakes.""#)
}

fn without(text: &str, words: &str) -> String {
    text.split_inclusive('\n').filter(|line| !line.contains(words)).collect()
}

#[test]
fn each_server_and_each_launch_is_a_conversation() {
    let report = judge(text("tail.log"));
    let servers = Vec::from_iter(report["outcomes"].as_array().unwrap().iter().map(|outcome| &outcome["server"]));
    assert_eq!(servers.len(), 2);
    assert!(servers.contains(&&json!("oven")) && servers.contains(&&json!("clock")));
    for name in ["claude-desktop.log", "vscode.log", "vscode-trace.log", "messages.jsonl"] {
        let twice = judge(mended(name) + &mended(name).replace("09:00:", "09:30:"));
        assert_eq!(faults(&twice), [], "{name}");
        assert!(twice["notes"].to_string().contains("holds 2 conversations"), "{name}");
    }
}

#[test]
fn a_server_that_is_launched_twice_at_once_repeats_nothing() {
    let log = mended("claude-desktop.log");
    let doubled: String =
        log.split_inclusive('\n').map(|line| line.repeat(1 + usize::from(line.contains("undefined")))).collect();
    assert_eq!(faults(&judge(doubled)), []);
}

#[test]
fn a_line_that_was_cut_from_a_log_is_no_fault() {
    for name in ["claude-desktop.log", "vscode.log", "vscode-trace.log"] {
        let log = mended(name);
        for cut in log.lines().filter(|line| line.contains("jsonrpc")) {
            assert_eq!(errors(&judge(without(&log, cut))), [""; 0], "{name} without {cut}");
        }
    }
}

#[test]
fn a_hosts_report_of_stray_output_is_evidence() {
    let desktop = "2026-03-01T09:00:09.000Z [oven] [error] Unexpected token 'H', \"Heating up\"... is not valid JSON\n";
    let editor = "2026-03-01 09:00:09.000 [warning] Failed to parse message: \"Heating up\\n\"\n";
    for line in [desktop, editor] {
        let report = judge(line);
        assert_eq!(faults(&report), [("stray-output", 1)]);
        assert!(report["findings"][0]["message"].as_str().unwrap().contains("Heating up"));
    }
    let remote = format!("2026-03-01 09:00:08.000 [info] 405 status sending message to http://a.example/sse\n{editor}");
    assert!(refusal(remote).contains("VS Code's output"));
}

#[test]
fn a_log_tells_a_crash_and_a_timeout() {
    let log = text("claude-desktop.log");
    let opening: String = log.split_inclusive('\n').take(5).collect();
    let crash = format!("{opening}Error: no oven\n2026-03-01T09:00:01.000Z [oven] [info] Server transport closed\n");
    let report = judge(&crash);
    assert_eq!(faults(&report)[0].0, "server-exited");
    assert!(report["outcomes"][0]["cause"].as_str().unwrap().contains("no oven"));
    assert_eq!(faults(&judge(crash.replace("Error: no oven", "[...]"))), []);
    let relaunched = judge(crash + &mended("claude-desktop.log").replace("09:00:", "09:30:"));
    assert_eq!(relaunched["outcomes"].as_array().unwrap().len(), 1);

    let cancel = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":0}}"#;
    let report = judge(format!("{opening}2026-03-01T09:01:00.030Z [oven] [info] Message from client: {cancel}\n"));
    assert_eq!(report["outcomes"][0]["cause"], "no answer to initialize in 60 s");
}

#[test]
fn a_trace_gives_each_head_to_its_own_request() {
    let log = mended("vscode-trace.log").replace(r#""status":202"#, r#""status":204"#);
    assert_eq!(faults(&judge(&log)), [("accepted-without-202", line_of(&log, ":204"))]);
}

#[test]
fn a_log_without_messages_is_named_with_the_way_to_get_them() {
    let cases = [
        ("2026-03-01T09:00:00.000Z [oven] [info] Message from client: method=\"ping\" id=1", "attach claude-desktop"),
        ("2026-03-01T09:00:00.000Z [DEBUG] MCP server \"oven\": Connected", "attach claude-code"),
        (r#"{"debug":"Connected","timestamp":"2026-03-01T09:00:00Z","sessionId":"1","cwd":"a"}"#, "attach claude-code"),
        (
            "[\n{\n\"error\": \"Gone\",\n\"timestamp\": \"2026\",\n\"sessionId\": \"1\",\n\"cwd\": \"a\"\n}\n]",
            "attach claude-code",
        ),
        ("2026-03-01 09:00:00.000 [info] Handling CreateClient action", "attach cursor"),
        ("2026-03-01 09:00:00.000 [info] Connection state: Running", "log level to Trace"),
        ("[7] [Local→Remote] ping\n[7] {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}", "mcplint proxy --upstream"),
        ("17:4:type;4:http;}", "mitmdump -nr"),
    ];
    for (log, advice) in cases {
        assert!(refusal(log).contains(advice), "{log}: {}", refusal(log));
    }
}

#[test]
fn what_a_person_pastes_after_a_log_is_judged() {
    let list = json!({"result": {"tools": [{"name": "a", "description": false, "inputSchema": {"type": "object"}}]},
        "jsonrpc": "2.0", "id": 9});
    for name in ["claude-desktop.log", "vscode.log"] {
        let pastes = [format!("\n{list}"), format!("\nBy hand:\n{list:#}")];
        for paste in pastes.into_iter().chain([format!("\n{:#}", list["result"]["tools"])]) {
            let both = mended(name) + &paste;
            let line = both.lines().count() - paste.lines().skip_while(|line| !line.contains("false")).count() + 1;
            assert_eq!(faults(&judge(&both)), [("member-wrong-type", line as u64)], "{name}: {paste}");
        }
    }
    let (log, foreign) = (mended("claude-desktop.log"), r#"{"jsonrpc":"2.0","id":null,"result":[1]}"#);
    let within = log.replacen("heating up", &format!("\n{list:#}\nheating up"), 1);
    for logged in [format!("{log}{list}"), format!("{log}\nGot {list}"), format!("{log}\n{foreign}"), within] {
        let report = judge(&logged);
        assert!(faults(&report).is_empty() && report["notes"].to_string().contains("taken for log text"), "{logged}");
    }
}
