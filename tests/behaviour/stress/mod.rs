//! Faults: those that `--inject` causes, and those that mcplint has to survive.

mod inject;

use serde_json::Value;

/// As "SIDE RULE", in the order found.
fn findings(report: &Value) -> Vec<String> {
    let describe = |found: &Value| format!("{} {}", found["side"].as_str().unwrap(), found["rule"].as_str().unwrap());
    report["findings"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
fn assert_noted(report: &Value, words: &str) {
    assert!(report["notes"].to_string().contains(words), "{words} is not in {}", report["notes"]);
}
