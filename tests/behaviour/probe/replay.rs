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
        ("server-crashed", "no-such-rule", "unknown here"),
        ("2025-11-25", "2026-07-28", "does not speak the era"),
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
