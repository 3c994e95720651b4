//! `lint` with no argument reads all the servers of the latest run, and no other.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::isolated;

/// A server that never started. Its capture begins and ends so many seconds after a fixed time.
fn record(home: &Path, name: &str, host: Option<&str>, [start, end]: [u64; 2]) {
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(1_700_000_000 + seconds);
    let header = json!({
        "type": "capture", "version": 1, "creator": {"name": "mcplint", "version": "0"}, "source": "wrap",
        "startedDateTime": Timestamp::try_from(at(start)).unwrap(), "command": ["same"], "name": name, "hostProcess": host,
    });
    let path = home.join(format!("captures/{name}.jsonl"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("{header}\n{}\n", json!({"type": "end", "reason": "undelivered", "detail": "gone"})))
        .unwrap();
    File::options().append(true).open(path).unwrap().set_modified(at(end)).unwrap();
}

fn servers(home: &Path, stdin: Stdio) -> Vec<String> {
    let output = isolated(home).args(["lint", "--format", "json"]).stdin(stdin).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    report["outcomes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|outcome| outcome["server"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn the_latest_run_is_all_that_one_start_of_a_host_launched() {
    let home = TempDir::new().unwrap();
    for (name, host, span) in [
        ("other-host", Some("desktop"), [0, 900]),
        ("same-shell-earlier", Some("host"), [10, 20]),
        ("proxy", None, [5, 300]),
        ("run-just-before", Some("before"), [97, 99]),
        ("dead", Some("host"), [100, 100]),
        ("alive", Some("host"), [101, 500]),
        ("behind-npx", Some("npx"), [102, 500]),
        ("relaunched", Some("host"), [400, 500]),
    ] {
        record(home.path(), name, host, span);
    }
    assert_eq!(servers(home.path(), Stdio::null()), ["proxy", "dead", "alive", "behind-npx", "relaunched"]);
    let output = isolated(home.path()).arg("lint").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("Reading the latest run"));
    assert!(String::from_utf8(output.stdout).unwrap().contains("server: proxy, dead, alive"));
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_later_test_run_or_a_pipe_comes_first() {
    let home = TempDir::new().unwrap();
    let output = isolated(home.path()).arg("lint").output().unwrap();
    assert!(output.status.code() == Some(2) && String::from_utf8(output.stderr).unwrap().contains("no capture yet"));

    record(home.path(), "old", Some("host"), [0, 1]);
    let wrap = [env!("CARGO_BIN_EXE_mcplint"), "wrap", "--name", "tested", "--", "/nowhere/server"];
    isolated(home.path()).args(["run", "--"]).args(wrap).output().unwrap();
    assert_eq!(servers(home.path(), Stdio::null()), ["tested"]);
    assert_eq!(servers(home.path(), File::open(home.path().join("captures/old.jsonl")).unwrap().into()), ["old"]);
}
