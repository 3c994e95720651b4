//! `lint` on logs, pasted text and saved documents.

mod documents;
mod logs;
mod pasted;
mod properties;

use std::io::Write;

use super::*;

/// In each, a tool's description is `false`. The number is that of its messages.
const TEXTS: [(&str, u64); 17] = [
    ("claude-desktop.log", 6),
    ("compose.log", 3),
    ("curl-i.txt", 1),
    ("curl-v.txt", 2),
    ("docker.jsonl", 2),
    ("events.txt", 1),
    ("issue.md", 2),
    ("message.json", 1),
    ("messages.jsonl", 5),
    ("powershell.txt", 2),
    ("python.log", 2),
    ("shell-pipe.txt", 5),
    ("tail.log", 10),
    ("tools-result.json", 1),
    ("tools.json", 1),
    ("vscode-trace.log", 5),
    ("vscode.log", 5),
];
const METADATA: [&str; 2] = ["server-metadata.json", "resource-metadata.json"];

fn text(name: &str) -> String {
    sample(&format!("text/{name}"))
}

/// Through the library, which is quicker than the binary.
fn judge(content: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&mcp_wirelint::lint(content.as_ref()).unwrap().to_json()).unwrap()
}

fn refusal(content: impl AsRef<[u8]>) -> String {
    mcp_wirelint::lint(content.as_ref()).unwrap_err().to_string()
}

/// The rule and the line of each occurrence of an error or a warning.
fn faults(report: &Value) -> Vec<(&str, u64)> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "advice");
    let places =
        findings.flat_map(|finding| finding["occurrences"].as_array().unwrap().iter().map(move |at| (finding, at)));
    places.map(|(finding, at)| (finding["rule"].as_str().unwrap(), at["line"].as_u64().unwrap())).collect()
}

fn line_of(text: &str, words: &str) -> u64 {
    text.lines().position(|line| line.contains(words)).unwrap() as u64 + 1
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

#[test]
fn every_text_shows_its_one_fault_on_its_own_line() {
    for (name, messages) in TEXTS {
        let (text, word) = (text(name), if name == "python.log" { "False" } else { "false" });
        let report = judge(&text);
        assert_eq!(faults(&report), [("member-wrong-type", line_of(&text, word))], "{name}");
        assert_eq!(report["summary"]["messages"], messages, "{name}");
        assert!(report["notes"].to_string().contains("which does not show"), "{name}");
        let mended = judge(text.replace(word, if name.contains("docker") { r#"\"Bakes.\""# } else { r#""Hot""# }));
        assert_eq!(faults(&mended), [], "{name}");
    }
}

#[test]
fn a_byte_order_mark_crlf_utf_16_and_gzip_change_nothing() {
    for name in TEXTS.map(|(name, _)| name).into_iter().chain(METADATA) {
        let (clean, windows) = (judge(text(name)), text(name).replace('\n', "\r\n"));
        let wide =
            |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(format!("\u{feff}{windows}").encode_utf16().flat_map(bytes));
        let marked = format!("\u{feff}{}", text(name)).into_bytes();
        for saved in [marked, wide(u16::to_le_bytes), wide(u16::to_be_bytes), gzip(&windows), windows.clone().into()] {
            assert_eq!(judge(saved), clean, "{name}");
        }
    }
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_are_named() {
    for name in ["curl-v.txt", "claude-desktop.log", "messages.jsonl"] {
        assert!(refusal(text(name).replace('\n', "\r")).contains("a carriage return alone"), "{name}");
    }
}

#[test]
fn a_folder_search_takes_the_logs_and_json_files_that_hold_mcp() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &[u8]| std::fs::write(folder.path().join(name), content).unwrap();
    write("a.log.gz", &gzip(&text("vscode.log")));
    write("b.json", text("tools.json").as_bytes());
    write("build.log", b"2026-03-01 09:00:00.000 [info] Starting server on port 80\n");
    write("chain.json", br#"{"jsonrpc":"2.0","id":1,"result":"0x1"}"#);
    write("package.json", br#"{"name":"oven","type":"module","version":"1.0.0"}"#);
    let (path, saved) = (folder.path().to_str().unwrap(), folder.path().join("report.json"));
    // The second run finds the first one's report in the folder, and replaces it.
    for _ in 0..2 {
        let run = run(&["lint", path, "--output", saved.to_str().unwrap()], "");
        assert_eq!(run.code, 1, "{}", run.stderr);
        let report: Value = serde_json::from_slice(&std::fs::read(&saved).unwrap()).unwrap();
        assert_eq!(report["summary"]["messages"], 6);
    }
}

#[test]
fn an_editor_gets_the_column_in_indented_json() {
    let path = format!("{}/tests/samples/text/tools.json", env!("CARGO_MANIFEST_DIR"));
    let sarif: Value = serde_json::from_str(&run(&["lint", &path, "--format", "sarif"], "").stdout).unwrap();
    let region = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"];
    assert_eq!((&region["startLine"], &region["startColumn"]), (&json!(4), &json!(20)));
}

#[test]
fn secrets_in_text_are_redacted() {
    let secret = "q8Zt3LmW0xYv7KpR2sNd5HbC";
    let curl = text("powershell.txt").replace("-X POST", &format!("-H 'Authorization: Bearer {secret}'"));
    let pipe = text("shell-pipe.txt").replace("oven.js", &format!("oven.js --api-key {secret}"));
    let log = text("vscode.log").replace("heating up", &format!("password={secret}"));
    let body = text("message.json").replace("\"name\"", &format!("\"access_token\": \"{secret}\",\n\"name\""));
    let launch = text("claude-desktop.log").replace("'oven.js'", &format!("'--api-key',\n    '{secret}'"));
    let launch = launch.replace("heating up", &format!("refused {secret}"));
    for content in [curl, pipe, log, body, launch] {
        for command in [["lint", "-", "--format", "html"], ["export", "-", "--format", "har"]] {
            let run = run(&command, &content);
            assert!(run.stdout.contains("bake") && !run.stdout.contains(secret), "{command:?}: {content}");
        }
    }
}
