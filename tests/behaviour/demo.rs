use std::collections::BTreeSet;
use std::path::Path;
use std::process::Output;

use serde_json::Value;

fn mcplint(home: &Path, arguments: &[&str]) -> Output {
    crate::support::mcplint().args(arguments).env("MCPLINT_HOME", home).output().unwrap()
}

#[test]
fn the_demo_shows_just_the_faults_that_it_plants_and_lint_agrees() {
    let home = tempfile::tempdir().unwrap();
    let demo = mcplint(home.path(), &["demo", "--format", "json"]);
    assert_eq!(demo.status.code(), Some(0));
    let live: Value = serde_json::from_slice(&demo.stdout).unwrap();
    let describe =
        |finding: &Value| ["revision", "side", "level", "rule"].map(|name| finding[name].as_str().unwrap()).join(" ");
    let found: BTreeSet<String> = live["findings"].as_array().unwrap().iter().map(describe).collect();
    let planted = [
        "2025-11-25 client must request-id-reused",
        "2025-11-25 server must progress-not-increasing",
        "2025-11-25 server should resource-not-found-code",
        "2026-07-28 client must name-header-wrong",
        "2026-07-28 client should client-info-missing",
        "2026-07-28 server advice stack-trace-exposed",
        "2026-07-28 server must required-member-missing",
    ];
    assert_eq!(found, planted.map(String::from).into());

    let capture = home.path().join("captures").read_dir().unwrap().next().unwrap().unwrap().path();
    let lint = mcplint(home.path(), &["lint", capture.to_str().unwrap(), "--format", "json"]);
    assert_eq!(serde_json::from_slice::<Value>(&lint.stdout).unwrap()["findings"], live["findings"]);
}

#[test]
fn the_demo_needs_no_folder_to_write_in() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let demo = mcplint(not_a_folder.path(), &["demo"]);
    assert_eq!(demo.status.code(), Some(0));
    assert!(String::from_utf8_lossy(&demo.stdout).contains("progress-not-increasing"));
    assert!(String::from_utf8_lossy(&demo.stderr).contains("not saved"));
}
