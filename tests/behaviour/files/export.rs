use super::*;

fn export(format: &str, content: impl AsRef<[u8]>) -> Value {
    let run = run(&["export", "-", "--format", format], content);
    serde_json::from_str(&run.stdout).expect(&run.stderr)
}

fn verdicts(report: &Value) -> Value {
    let findings = report["findings"].as_array().unwrap().iter();
    let findings: Value = findings.map(|found| json!([found["rule"], found["message"], found["count"]])).collect();
    json!([findings, report["summary"], report["coverage"]])
}

#[test]
fn an_exported_har_lints_to_the_same_findings() {
    let odd_bytes = [sample("transcript.txt").as_bytes(), b"<-- \xff\xfe\n--> {\n"].concat();
    for content in SAMPLES.map(|(name, ..)| sample(name).into_bytes()).into_iter().chain([odd_bytes]) {
        assert_eq!(verdicts(&lint(export("har", &content).to_string())), verdicts(&lint(content)));
    }
}

#[test]
fn an_exported_har_holds_the_traffic_in_standard_fields() {
    let mut har = export("har", sample("capture-v1.jsonl"));
    assert_eq!(har["log"]["entries"][2]["startedDateTime"], "2026-03-01T09:00:00.201000Z");
    har["log"].as_object_mut().unwrap().remove("_mcplint").unwrap();
    for entry in har["log"]["entries"].as_array_mut().unwrap() {
        entry.as_object_mut().unwrap().remove("_mcplint").unwrap();
    }
    assert_eq!(errors(&lint(har.to_string())), ["progress-not-increasing"]);
}

#[test]
fn an_edit_to_an_exported_har_is_judged() {
    let har = export("har", sample("capture-v1.jsonl")).to_string();
    for mended in [r#"progress\":3"#, r#"progress\":30"#] {
        assert_eq!(errors(&lint(har.replace(r#"progress\":1"#, mended))), [""; 0]);
    }
}

#[test]
fn a_capture_is_never_exported_over_itself() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, sample("capture-v1.jsonl")).unwrap();
    let path = file.path().to_str().unwrap();
    assert_eq!(run(&["export", path, "--output", path], "").code, 2);
    assert_eq!(std::fs::read_to_string(path).unwrap(), sample("capture-v1.jsonl"));
}
