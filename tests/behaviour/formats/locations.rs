//! The path, line and column that GitHub is given.

use std::fs;

use serde_json::{Value, json};

use super::{Folder, assert_holds};
use crate::support::isolated;
use crate::support::traffic::RULE;

fn sample(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn indented(text: &str) -> String {
    format!("{:#}", serde_json::from_str::<Value>(text).unwrap())
}

/// Returns the text of the line before the rule's region, and that of the region. The other formats must agree.
fn marked(text: &str, rule: &str) -> (String, String) {
    let folder = Folder::with("");
    folder.write("notes.jsonl", text);
    let log = folder.lint(&format!("--select {rule} --format sarif --report github=log --report concise=lines")).json();
    let region = &log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"];
    let [line, start, end] = ["startLine", "startColumn", "endColumn"].map(|it| region[it].as_u64().unwrap() as usize);
    assert_holds(&folder.read("log"), &[&format!(",file=notes.jsonl,line={line},col={start}::")]);
    assert_holds(&folder.read("lines"), &[&format!("\nnotes.jsonl:{line}: ")]);
    let units = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().nth(line - 1).unwrap().encode_utf16());
    (String::from_utf16(&units[..start - 1]).unwrap(), String::from_utf16(&units[start - 1..end - 1]).unwrap())
}

#[test]
fn the_region_is_the_faulty_value_in_every_kind_of_recording() {
    let by_line = ["capture-v1.jsonl", "mcpsnoop.jsonl", "trace.jsonl", "transcript.txt"].map(sample);
    let whole = ["session.har", "inspector-network.json", "inspector-protocol.json"].map(sample);
    let respelled = whole.iter().flat_map(|text| [indented(text), format!("\u{feff}{}", text.replace('\n', ""))]);
    for text in by_line.into_iter().chain(whole.clone()).chain(respelled) {
        let (before, fault) = marked(&text, RULE);
        assert!(before.replace(['\\', ' '], "").ends_with("\"progress\":") && fault == "1", "{before}|{fault}");
    }
}

#[test]
fn a_column_counts_what_the_file_spells() {
    for token in ["é😀", r"\u00e9\ud83d\ude00", r"\\n"] {
        let text = sample("capture-v1.jsonl").replace(r#"\"p\""#, &format!(r#"\"{token}\""#));
        let (before, fault) = marked(&text, RULE);
        assert!(before.ends_with(r#"progress\":"#) && fault == "1", "{before}|{fault}");
    }
}

#[test]
fn a_header_and_a_stray_line_are_found_too() {
    for text in [sample("capture-v1.jsonl"), indented(&sample("session.har")), sample("inspector-network.json")] {
        let text = text.replace("application/json, text/event-stream", "text/event-stream");
        assert_eq!(marked(&text, "accept-incomplete").1, "\"text/event-stream\"");
    }
    assert_eq!(marked(&(sample("transcript.txt") + "<-- ready\n"), "stray-output"), ("<-- ".into(), "ready".into()));
}

#[test]
fn a_fault_whose_excerpt_hides_a_secret_is_found_by_its_pointer() {
    let key = format!("ghp_{}", "a1B2".repeat(9));
    let text =
        sample("transcript.txt").replace("\"content\":[]", &format!(r#""content":[{{"type":"text","text":"{key}"}}]"#));
    assert_eq!(marked(&text, "secret-in-reply").1, format!("\"{key}\""));
}

#[test]
fn a_path_starts_at_the_repositorys_root_wherever_mcplint_runs() {
    let folder = Folder::faulty();
    let root = folder.0.path();
    for name in ["repo/.git", "repo/app/tests", "repo/vendor/.git", "elsewhere"] {
        fs::create_dir_all(root.join(name)).unwrap();
    }
    for name in ["repo/app/tests/run.jsonl", "repo/vendor/run.jsonl"] {
        folder.write(name, &folder.read("notes.jsonl"));
    }
    let artifact = |directory: &str, file: &str, is_workflow: bool| {
        let mut command = isolated(&root.join(directory));
        command.envs(is_workflow.then_some(("GITHUB_WORKSPACE", root)));
        let output = command.args(["lint", file, "--format", "sarif"]).output().unwrap();
        let log: Value = serde_json::from_slice(&output.stdout).unwrap();
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"].clone()
    };
    let absolute = root.join("repo/app/tests/run.jsonl");
    for (directory, file, is_workflow, uri) in [
        ("repo/app", "./tests/run.jsonl", false, "app/tests/run.jsonl"),
        ("repo/app/tests", "../tests/run.jsonl", true, "app/tests/run.jsonl"),
        ("elsewhere", absolute.to_str().unwrap(), false, "app/tests/run.jsonl"),
        ("repo/vendor", "run.jsonl", true, "vendor/run.jsonl"),
    ] {
        assert_eq!(artifact(directory, file, is_workflow), json!({"uri": uri, "uriBaseId": "%SRCROOT%"}));
    }
    assert!(artifact("repo", "../notes.jsonl", false)["uri"].as_str().unwrap().starts_with("file:///"));
}
