//! Messages that are built to make a judge crash, hang or grow.

use serde_json::json;

use super::*;
use crate::support::traffic::{answer, frame, message};

/// A listing of one tool, and a call of it.
fn listed_and_called(schema: &str, arguments: &str) -> String {
    let tool = format!(r#"{{"name":"search","description":"Finds notes.","inputSchema":{schema}}}"#);
    let call = format!(r#""id":4,"method":"tools/call","params":{{"name":"search","arguments":{arguments}}}"#);
    [
        message(40, "server", json!({"method": "notifications/tools/list_changed"})),
        message(41, "client", json!({"id": 3, "method": "tools/list"})),
        frame(42, "server", "line", &format!(r#"{{"jsonrpc":"2.0","id":3,"result":{{"tools":[{tool}]}}}}"#)),
        frame(43, "client", "line", &format!(r#"{{"jsonrpc":"2.0",{call}}}"#)),
        answer(44, 4, "found", false),
    ]
    .concat()
}

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inside, &close.repeat(depth)].concat()
}

#[test]
fn a_schema_that_would_explode_is_left_unused_and_that_is_said() {
    let level = |n: usize| format!(r##""{n}":{{"anyOf":[{{"$ref":"#/$defs/{0}"}},{{"$ref":"#/$defs/{0}"}}]}}"##, n + 1);
    let doubling = Vec::from_iter((0..30).map(level)).join(",");
    for (query, definitions) in [
        (r##"{"$ref":"#/$defs/a"}"##, r##""a":{"$ref":"#/$defs/b"},"b":{"allOf":[{"$ref":"#/$defs/a"}]}"##),
        (r##"{"$ref":"#/$defs/0"}"##, &format!(r#"{doubling},"30":false"#)),
        (&nested(r#"{"anyOf":["#, "false", "]}", 2000), ""),
        (r#"{"pattern":"^(a|a|aa)+\\1(?=b)$"}"#, ""),
        (r#"{"pattern":"^((a{1,900}){1,900}){1,900}$"}"#, ""),
    ] {
        let schema = format!(r#"{{"type":"object","properties":{{"query":{query}}},"$defs":{{{definitions}}}}}"#);
        let arguments = format!(r#"{{"query":"{}!"}}"#, "a".repeat(60));
        let (_, report) = lint_after_opening(&listed_and_called(&schema, &arguments), &[]);
        assert!(!findings(&report).iter().any(|found| found.starts_with("client")), "{report}");
        assert_noted(&report, "values left unvalidated: 1;");
    }
}

#[test]
fn extreme_nesting_reaches_every_format_and_every_other_reader() {
    let (folder, deep) = (tempfile::tempdir().unwrap(), nested(r#"{"items":"#, "{}", "}", 20_000));
    let records = listed_and_called(&deep, &deep) + &frame(50, "server", "line", &nested("[", "", "]", 20_000));
    let capture = traffic::preamble("notes.js", "2026-01-02T03:04:05Z") + &traffic::opening() + &records;
    std::fs::write(folder.path().join("deep.jsonl"), capture).unwrap();
    for (command, code) in [
        ("lint --report a.json --report a.sarif --report a.xml --report a.md --report a.html", 1),
        ("watch --headless", 1),
        ("diff deep.jsonl", 0),
        ("migrate", 0),
        ("export --format har", 0),
        ("export --format messages", 0),
        ("export --format otlp", 0),
    ] {
        let output = mcplint().args(command.split(' ')).arg("deep.jsonl").current_dir(&folder).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && !said.contains("bug"), "{command}: {}\n{said}", output.status);
    }
}

#[test]
fn a_flood_of_distinct_findings_folds_and_is_counted_in_full() {
    const FLOOD: u64 = 1200;
    let faults = |n: u64| {
        message(50, "client", json!({"method": format!("rpc.{n}")}))
            + &message(50, "server", json!({"id": n + 10, "result": {}}))
            + &frame(50, "server", "line", &format!(r#"{{"jsonrpc":"2.0","method":"x","params":{{"{n}":1,"{n}":2}}}}"#))
    };
    let (_, report) = lint_after_opening(&(0..FLOOD).map(faults).collect::<String>(), &[]);
    assert_eq!(
        findings(&report),
        ["client method-name-reserved", "server response-unrequested", "server duplicate-key"]
    );
    for found in report["findings"].as_array().unwrap() {
        assert_eq!((&found["count"], found["occurrences"].as_array().unwrap().len()), (&FLOOD.into(), 20));
    }
}

#[test]
fn an_endless_line_in_a_file_is_refused_before_its_end() {
    let mut lint = mcplint().args(["lint", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = lint.stdin.take().unwrap();
    stdin.write_all(traffic::preamble("notes.js", "2026-01-02T03:04:05Z").as_bytes()).unwrap();
    let block = vec![b'x'; 1 << 20];
    assert!((0..256).any(|_| stdin.write_all(&block).is_err()));
    let output = lint.wait_with_output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("line 2 is longer than 128 MiB"));
    assert_eq!(output.status.code(), Some(2));
}
