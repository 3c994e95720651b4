use std::fs;
use std::process::Output;

use serde_json::json;

use super::fixture::Era;
use super::{Served, Setup, Transport, each, report_of, robustness};

const SAMPLE: &str = include_str!("../../samples/case-v1.json");

fn broken(transport: Transport) -> Served {
    Setup::with(&robustness::TABLE, "broken-json", "server-crashed").serve(transport)
}

fn mended(transport: Transport) -> Served {
    Setup::sound(&robustness::TABLE, Era::Handshake).serve(transport)
}

fn replay(served: &Served, file: impl AsRef<[u8]>, args: &[&str]) -> Output {
    fs::write(served.home.path().join("file"), file).unwrap();
    served.run(&[&["replay", "file"], args].concat())
}

fn assert_says(output: &Output, code: i32, text: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains(text) && output.status.code() == Some(code), "{:?}: {said}", output.status);
}

#[test]
fn a_saved_case_tells_whether_its_finding_is_fixed() {
    let served = broken(Transport::Stdio);
    let report = served.report(&["--case", "robustness/broken-json", "--save", "out"]);
    let crash =
        report["findings"].as_array().unwrap().iter().find(|finding| finding["rule"] == "server-crashed").unwrap();
    let name = crash["occurrences"][0]["caseFile"].as_str().unwrap();
    let saved = fs::read_to_string(served.home.path().join("out").join(name)).unwrap();
    assert!(saved.starts_with(SAMPLE.trim_end_matches(['\n', '}'])), "{saved}");
    for transport in [Transport::Stdio, Transport::Http] {
        assert_says(&replay(&broken(transport), SAMPLE, &[]), 1, "Not fixed: `server-crashed`");
        assert_says(
            &replay(&mended(transport), SAMPLE, &[]),
            0,
            "Fixed: `server-crashed` in `robustness/broken-json`: it passes alone",
        );
    }
}

#[test]
fn a_case_reads_the_same_however_an_editor_saved_it() {
    let wide = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let wide = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    assert_says(&replay(&broken(Transport::Http), wide, &[]), 1, "Not fixed");
}

#[test]
fn a_case_that_cannot_be_judged_is_never_called_fixed() {
    let served = mended(Transport::Http);
    for (from, to, cause) in [
        ("\"mcplintCase\": 1", "\"mcplintCase\": 2", "upgrade mcplint"),
        ("\"seed\": 0,", "\"seed\": 0,,", "not valid JSON"),
        ("server-crashed", "no-such-rule", "this mcplint does not know"),
        ("2025-11-25", "2026-07-28", "does not support the case's revision"),
        ("robustness/broken-json", "conformance/undeclared-features", "could not run"),
    ] {
        assert_says(&replay(&served, SAMPLE.replace(from, to), &[]), 2, cause);
    }
    assert_says(&replay(&served, SAMPLE, &["--ignore", "server-crashed"]), 2, "your settings leave out");
}

#[test]
fn a_case_chooses_neither_the_server_nor_a_barred_tool() {
    let mut served = mended(Transport::Stdio);
    let erasing = SAMPLE.replace("robustness/broken-json", "conformance/tool-call:erase");
    assert_says(&replay(&served, erasing, &[]), 2, "--allow-tool");
    served.words.clear();
    let naming =
        SAMPLE.replace("\"seed\"", r#""command": ["touch", "planted"], "url": "http://mcplint.invalid/", "seed""#);
    assert_says(&replay(&served, naming, &[]), 2, "name the server");
    assert!(!served.home.path().join("planted").exists());
}

#[test]
fn the_calls_of_a_capture_are_sent_again_unless_they_are_unsafe() {
    let call = |name: &str| ("tools/call", json!({"name": name, "arguments": {"text": "hello"}}));
    let calls = [("initialize", json!({})), call("echo"), call("erase"), call("unlisted"), ("acme/wipe", json!({}))];
    let lines = calls.map(|(method, params)| {
        format!("--> {}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    });
    let statuses = |era, args: &[&str]| {
        let served = Setup::sound(&robustness::TABLE, era).serve(Transport::Stdio);
        let report = report_of(&replay(&served, lines.concat(), &[&["--format", "json"], args].concat()));
        assert_eq!(report["probe"]["cases"][0]["case"], "replay/call:1 tools/call echo");
        each(&report["probe"]["cases"], "status").join(" ")
    };
    assert_eq!(statuses(Era::Handshake, &[]), "passed skipped skipped skipped");
    assert_eq!(statuses(Era::Stateless, &["--allow-tool", "erase"]), "passed passed skipped skipped");
}

#[test]
fn a_folder_gets_a_verdict_on_each_case_and_one_report() {
    let run = |served: Served, odd: Option<&str>| {
        let folder = served.home.path().join("cases");
        fs::create_dir_all(folder.join("more")).unwrap();
        let files =
            [("a.json", Some(SAMPLE)), ("more/b.json", Some(SAMPLE)), ("report.json", Some("{}")), ("0.json", odd)];
        files
            .iter()
            .filter_map(|(name, text)| Some((name, (*text)?)))
            .for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        served.run(&["replay", "cases", "--format", "json"])
    };
    let unknown = SAMPLE.replace("server-crashed", "no-such-rule");
    assert_says(&run(mended(Transport::Http), None), 0, "2 cases: 2 fixed, 0 not fixed, 0 cannot tell.");
    assert_says(&run(mended(Transport::Http), Some(&unknown)), 2, "3 cases: 2 fixed, 0 not fixed, 1 cannot tell.");
    let output = run(broken(Transport::Stdio), Some("{\"mcplintCase\": 1,"));
    assert_says(&output, 1, "3 cases: 0 fixed, 2 not fixed, 1 cannot tell.");
    assert_eq!(report_of(&output)["probe"]["cases"].as_array().unwrap().len(), 2);
    // The first crash leaves nothing at the URL.
    assert_says(&run(broken(Transport::Http), None), 1, "1 not fixed, 1 cannot tell.");
}

#[test]
fn the_calls_that_end_differently_are_shown_and_a_new_failure_fails() {
    let recording = |calls: &[(&str, serde_json::Value, &str, bool)]| {
        String::from_iter(calls.iter().zip(1..).map(|((name, text, said, is_error), id)| {
            let params = json!({"name": name, "arguments": {"text": text}});
            let result = json!({"content": [{"text": said, "type": "text"}], "isError": is_error});
            let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
            format!("--> {request}\n<-- {}\n", json!({"jsonrpc": "2.0", "id": id, "result": result}))
        }))
    };
    let calls = [
        ("echo", json!("same"), "Heard", false),
        ("echo", json!("reworded"), "Noted", false),
        ("echo", json!("mended"), "Broken", true),
        ("erase", json!("barred"), "Erased", false),
        ("echo", json!("Bearer [REDACTED]"), "Heard", false),
        ("echo", json!("redacted-0123456789abcdef"), "Heard", false),
        ("ask", json!("asks"), "Noted", false),
        ("echo", json!(7), "Heard", false),
    ];
    let served = mended(Transport::Http);
    assert_says(
        &replay(&served, recording(&calls[..7]), &[]),
        0,
        "Call 2 tools/call echo\n  - ok: Noted\n  + ok: Heard\n",
    );
    let output = replay(&served, recording(&calls), &["--format", "json"]);
    assert_says(
        &output,
        1,
        "Call 8 tools/call echo (now fails)\n  - ok: Heard\n  + tool error: `text` must be a string\n",
    );
    let replayed = &report_of(&output)["probe"]["replay"];
    assert_eq!([&replayed["compared"], &replayed["notSent"], &replayed["notCompared"]], [4, 3, 1]);
    assert_eq!(each(&replayed["differences"], "call"), ["2 tools/call echo", "3 tools/call echo", "8 tools/call echo"]);
}
