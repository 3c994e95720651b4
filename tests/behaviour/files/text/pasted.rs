use super::*;

fn result(result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#)
}

#[test]
fn a_response_without_its_request_is_judged_by_its_shape() {
    let broken = [
        r#"{"tools":{}}"#,
        r#"{"content":"hot"}"#,
        r#"{"prompts":[{}]}"#,
        r#"{"contents":[{"text":"hot"}]}"#,
        r#"{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}"#,
        r#"{"roots":[{}]}"#,
    ];
    for members in broken {
        assert_eq!(errors(&judge(result(members))).len(), 1, "{members}");
    }
    assert_eq!(judge(result(broken[5]))["findings"][0]["side"], "client");
    assert_eq!(errors(&judge(format!("<-- {}", result(broken[0])))), ["member-wrong-type"]);
}

#[test]
fn a_result_that_tells_nothing_does_not_pass() {
    for members in [r#"{"heat":200}"#, r#"{"tools":5,"prompts":5}"#] {
        let run = run(&["lint", "-"], result(members));
        assert!(run.code == 2 && run.stderr.contains("without their requests"), "{}", run.stderr);
    }
}

#[test]
fn without_a_revision_only_what_is_wrong_in_each_is_reported() {
    let audio = result(r#"{"content":[{"type":"audio","data":"AAAA","mimeType":"audio/wav"}]}"#);
    let unknown = run(&["lint", "-"], &audio);
    assert!(unknown.code == 0 && unknown.stdout.contains("name one with --revision"), "{}", unknown.stdout);
    assert_eq!(run(&["lint", "-", "--revision", "2025-06-18"], &audio).code, 0);
    assert_eq!(run(&["lint", "-", "--revision", "2024-11-05"], &audio).code, 1);
    let list = result(r#"{"tools":[]}"#);
    assert!(run(&["lint", "-", "--revision", "2026-07-28"], list).stdout.contains("cache-hints-missing"));
    assert_eq!(errors(&judge(result(r#"{"content":[],"structuredContent":[]}"#))), ["member-wrong-type"]);
}

#[test]
fn what_a_person_shortened_is_neither_a_fault_nor_a_pass() {
    let shortened = [
        r#"{"tools":[...]}"#,
        r#"{"tools":["..."]}"#,
        r#"{"tools":[{"name":"a", …}]}"#,
        r#"{"tools":[{"name":"a","inputSchema":{ /* the schema */ }}]}"#,
        "{\"tools\":[\n{\"name\":\"a\"} // and 5 more\n]}",
        "{ tools: [ [Object] ] }",
        r#"{"content":[{"type":"image","mimeType":"image/png","data":"iVBOR..."}]}"#,
        r#"{"content":[{"type":"image","mimeType":"image/png","data":"<base64>"}]}"#,
        r#"{"content":[{"type":"text","text":"a...[70 chars truncated]...z"}]}"#,
    ];
    let request = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    for members in shortened {
        assert!(refusal(result(members)).contains("shortened"), "{members}");
        let report = mcp_wirelint::lint(format!("{request}\n{}", result(members)).as_bytes()).unwrap();
        assert!(!report.passed() && !report.to_string().contains("error["), "{members}: {report}");
    }
    assert_eq!(faults(&judge(result(r#"{"content":[{"type":"text","text":"..."}]}"#))), []);
}

#[test]
fn examples_that_reuse_an_id_or_skip_the_handshake_are_no_fault() {
    let lines = Vec::from_iter(text("messages.jsonl").replace("false", r#""Bakes.""#).lines().map(str::to_owned));
    let page: String = [0, 1, 3, 4, 3, 4, 4].map(|index| format!("Then:\n```\n{}\n```\n", lines[index])).concat();
    assert_eq!(faults(&judge(page)), []);
}

#[test]
fn the_method_gives_the_direction() {
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let roots = r#"{"jsonrpc":"2.0","id":2,"method":"roots/list"}"#;
    let answers = [result("{}"), result(r#"{"roots":[]}"#).replace(":1", ":2")];
    let sent = messages([ping, roots, &answers[1], &answers[0]].join("\n"));
    assert_eq!(
        Value::from_iter(sent.iter().map(|seen| seen["from"].clone())),
        json!(["client", "server", "client", "server"])
    );
}

#[test]
fn a_finding_on_a_header_points_at_its_line() {
    let output = text("curl-i.txt").replace("false", r#""Bakes.""#).replace("application/json", "text/plain");
    assert_eq!(faults(&judge(output)), [("reply-content-type-wrong", 4)]);
}

#[test]
fn only_a_head_that_looks_whole_can_lack_a_header() {
    let refused = "$ curl -i https://a.example/mcp -d @request.json\nHTTP/2 401\n";
    assert!(errors(&judge(format!("{refused}content-length: 0\n"))).contains(&"challenge-missing"));
    assert_eq!(errors(&judge(refused)), [""; 0]);
    assert_eq!(errors(&judge(format!("{refused}content-length: 0\n...\n"))), [""; 0]);
}

#[test]
fn only_its_length_shows_that_a_body_was_sent_broken() {
    let body = result(r#"{"tools":[}"#);
    let with = |length: usize| {
        let output = text("powershell.txt");
        judge(format!("{}Length: {length}\n\n{body}\n", output.split_once("Length: ").unwrap().0))
    };
    assert_eq!(errors(&with(body.len())), ["invalid-json"]);
    assert_eq!(errors(&with(900)), [""; 0]);
}

#[test]
fn curl_sends_its_body_again_after_a_redirect() {
    let redirect = "HTTP/1.1 307 Temporary Redirect\nLocation: /mcp/\nContent-Length: 0\n\nHTTP/1.1 200";
    let report = judge(text("powershell.txt").replace("-si", "-siL").replace("HTTP/1.1 200", redirect));
    assert_eq!((errors(&report), &report["summary"]["unchecked"]), (vec!["member-wrong-type"], &json!(0)));
}

#[test]
fn a_response_is_judged_without_the_command() {
    let opened = text("messages.jsonl").lines().nth(1).unwrap().to_owned();
    let head = "HTTP/1.1 200 OK\nContent-Type: application/json\nMcp-Session-Id: 4be1f07a9c3d48e2b5a6d8c01f7e9325\n\n";
    let report = judge(format!("{head}{opened}"));
    assert_eq!(faults(&report), []);
    assert!(report["coverage"].as_array().unwrap().iter().all(|rule| rule["side"] == "server"), "{report}");
    assert_eq!(errors(&judge(head.replace("07a", " ") + &opened)), ["session-id-invalid"]);
    assert_eq!(errors(&judge(format!("{head}{}", opened.replace("jsonrpc", "rpc")))), ["jsonrpc-version-wrong"]);
    assert_eq!(errors(&judge(format!("{head}data: {opened}"))), ["invalid-json"]);
}

#[test]
fn a_paste_claims_no_opening_that_it_does_not_show() {
    let list = result(r#"{"tools":[{"name":"add"}]}"#);
    let shown = run(&["lint", "-"], &list).stdout;
    assert!(shown.contains("opening not shown; listed 1 tool\n") && shown.contains("Checked 1 message\n"), "{shown}");
    assert!(shown.contains("]: tool `add` needs `inputSchema`"), "{shown}");
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bake"}}"#;
    let baked = result(r#"{"content":[{"type":"text","text":"Hot."}]}"#);
    let pastes = [
        (format!("<-- {list}"), "unknown"),
        (result("{}"), "unknown"),
        (result("5"), "unknown"),
        (format!("{call}\n{baked}"), "worked"),
        (baked, "unknown"),
    ];
    for (paste, status) in pastes {
        let outcome = &judge(&paste)["outcomes"][0];
        assert_eq!((&outcome["status"], &outcome["opened"]), (&json!(status), &Value::Null), "{paste}");
    }
    assert!(judge(text("messages.jsonl"))["outcomes"][0]["opened"].is_object());
}

#[test]
fn a_view_is_judged_without_its_request() {
    let view = r#"{"contents":[{"uri":"ui://oven","mimeType":"text/html;profile=mcp-app","text":"<img src=a.png>"}]}"#;
    assert_eq!(faults(&judge(result(view))), [("view-load-relative", 1)]);
}

#[test]
fn what_is_not_json_as_written_is_named() {
    let is_named = |members| judge(result(members))["notes"].to_string().contains("line 1 is not JSON as written");
    assert_eq!(
        [r#"{"tools":[],}"#, "{'tools':[]}", "{tools:[]}", r#"{"tools":[]}"#].map(is_named),
        [true, true, true, false]
    );
}

#[test]
fn a_refused_call_of_curl_without_a_session_is_told_to_open_one() {
    let paste = r#"$ curl -i localhost:3000/mcp -H 'Accept: application/json, text/event-stream' \
  --json '{"jsonrpc":"2.0","id":1,"method":"tools/list"}'
HTTP/1.1 400 Bad Request
Content-Type: application/json

{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No."}}"#;
    let in_words =
        paste.replace("Type: application/json", "Type: text/plain").replace(r#"{"jsonrpc":"2.0","id":null"#, "No");
    for report in [judge(paste), judge(in_words)] {
        assert!(report["outcomes"][0]["help"].to_string().contains("no `Mcp-Session-Id`"), "{report}");
        assert_eq!((faults(&report)[0].0, &report["findings"][0]["side"]), ("open-failed", &json!("client")));
    }
    assert_eq!(judge(paste.replace("-32000", "-32603"))["findings"][0]["side"], "server");
    let opening = text("messages.jsonl");
    let (request, response) = (opening.lines().next().unwrap(), opening.lines().nth(1).unwrap());
    let opened = paste.replace(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#, request);
    let opened = opened.split_once("400 Bad Request").unwrap().0;
    let head = "200 OK\nContent-Type: application/json\nMcp-Session-Id: 4be1f07a9c3d48e2b5a6d8c01f7e9325";
    let report = judge(format!("{opened}{head}\n\n{response}\n{paste}"));
    assert!(errors(&report).contains(&"session-id-missing"), "{report}");
    assert!(report["findings"].as_array().unwrap().iter().all(|finding| finding["side"] == "client"), "{report}");
    let with_unknown_header = paste.replace(" --json", " -H \"$SESSION\" --json");
    assert_eq!(faults(&judge(format!("{opened}{head}\n\n{response}\n{with_unknown_header}"))), []);
}

#[test]
fn a_curl_that_got_no_response_shows_a_failed_server() {
    let opening = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"c","version":"1"}}"#;
    let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"initialize","params":{opening}}}"#);
    let headers = "-H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream'";
    for complaint in ["(7) Failed to connect to localhost port 3000", "(52) Empty reply from server"] {
        let report = judge(format!("$ curl http://localhost:3000/mcp {headers} -d '{request}'\ncurl: {complaint}\n"));
        assert_eq!(report["outcomes"][0]["status"], "failed", "{complaint}");
    }
}
