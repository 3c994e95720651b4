//! Each way in which a run can be incomplete. Those of `probe`, of a full disk and of a crash of our own are tested
//! beside their fixtures.

use serde_json::{Value, json};

use super::stdio::{crashing, working};
use super::{Linted, URL, initialize};
use crate::support::mcp::{self, JSON};
use crate::support::proxy::{OK, Rig};
use crate::support::traffic::frame;
use crate::support::wire::sized;

#[track_caller]
fn assert_incomplete(linted: &Linted, words: &str) {
    let (report, refused) = (linted.report(), linted.run(&["--side", "server", "--badge", "b.svg"]));
    assert!(report["incomplete"].to_string().contains(words), "{report}");
    assert!(
        report["scores"].as_array().unwrap().iter().all(|score| score["grade"].is_null() && score["score"].is_null())
    );
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stdout).contains("Incomplete: "));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("--allow-incomplete"));
    assert!(std::fs::read_to_string(linted.folder.path().join("b.svg")).unwrap().contains(">incomplete<"));
    assert!(linted.text(&["--format", "junit"]).contains("<error message=\"the run is incomplete"));
    assert!(linted.text(&["--format", "sarif"]).contains("\"executionSuccessful\": false"));
    assert_eq!(linted.exit(&["--side", "server", "--fail-on", "never"]), 2);
    assert_eq!(linted.exit(&["--side", "server", "--allow-incomplete"]), 0);
}

#[cfg(unix)]
#[test]
fn a_reply_that_the_proxy_cannot_judge_never_passes() {
    let huge = mcp::result(2).replace('é', &"a".repeat(17 << 20));
    let unknown = sized(OK, &format!("{JSON}Content-Encoding: lzma\r\n"), mcp::result(2));
    for (reply, words) in [(sized(OK, JSON, huge), "larger than 16 MiB"), (unknown, "Content-Encoding")] {
        let mut rig = Rig::new(&[]);
        rig.call("/mcp", "");
        let request = rig.next_call("/mcp", "").0;
        rig.exchange(request, reply);
        assert_eq!(rig.proxy.stop(), 2);
        assert_eq!(rig.proxy.report()["outcomes"][0]["calls"]["unseen"], 1);
        assert_incomplete(&Linted::of(&[std::fs::read_to_string(rig.proxy.capture()).unwrap()]), words);
    }
}

#[cfg(unix)]
#[test]
fn an_overload_is_counted_in_full_and_never_passes() {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    // Nobody reads the capture until all has been sent, so the recorder's queue fills.
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("capture");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let mut wrap = crate::support::isolated(folder.path());
    wrap.args(["wrap", "--capture", "capture", "--", "sh", "-c", "cat >/dev/null"]);
    let mut wrap = wrap.stdin(Stdio::piped()).spawn().unwrap();
    let mut capture = std::fs::File::open(fifo).unwrap();
    let params = json!({"_meta": {"padding": "x".repeat(1 << 20)}});
    let line = super::rpc(json!({"method": "notifications/roots/list_changed", "params": params})) + "\n";
    let mut stdin = wrap.stdin.take().unwrap();
    (0..100).for_each(|_| stdin.write_all(line.as_bytes()).unwrap());
    let recorded = std::thread::spawn(move || {
        let mut text = String::new();
        capture.read_to_string(&mut text).map(|_| text).unwrap()
    });
    drop(stdin);
    wrap.wait().unwrap();

    let linted = Linted::of(&[recorded.join().unwrap()]).run(&["--format", "json", "--side", "server"]);
    let report: Value = serde_json::from_slice(&linted.stdout).unwrap();
    let [judged, missed] = ["messages", "unchecked"].map(|name| report["summary"][name].as_u64().unwrap());
    assert_eq!((judged + missed, linted.status.code()), (100, Some(2)), "{report}");
    assert!(missed > 0 && report["incomplete"].to_string().contains("faster than"), "{report}");
}

fn gap(reason: &str) -> String {
    format!("{}\n", json!({"type": "gap", "reason": reason, "frames": 1, "at": 300_000}))
}

#[test]
fn a_capture_with_a_gap_of_our_own_never_passes() {
    let gaps = [
        ("overload", "faster than"),
        ("unsaved", "cut short"),
        ("trimmed", "outgrew"),
        ("crashed", "a bug in mcplint"),
    ];
    for (reason, words) in gaps {
        assert_incomplete(&Linted::of(&[working() + &gap(reason)]), words);
    }
    let batch =
        format!("[{}]", vec![r#"{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}"#; 1100].join(","));
    assert_incomplete(&Linted::of(&[working() + &frame(300, "client", "line", &batch)]), "a batch held more");
}

#[test]
fn an_error_outweighs_it_and_no_baseline_is_written_from_it() {
    assert_eq!(Linted::of(&[crashing() + &gap("overload")]).exit(&[]), 1);
    let linted = Linted::of(&[working() + &gap("overload")]);
    assert_eq!(linted.exit(&["--baseline", "b.json", "--update-baseline"]), 2);
    assert!(!linted.folder.path().join("b.json").exists());
    std::fs::write(linted.folder.path().join("m.toml"), "allow-incomplete = true").unwrap();
    assert_eq!(linted.exit(&["--config", "m.toml", "--min-score", "90"]), 0);
}

#[test]
fn a_har_file_is_incomplete_only_without_any_response() {
    let entry = |body: String, content: Value| {
        let headers = json!([{"name": "Content-Type", "value": "application/json"}]);
        let request = json!({"method": "POST", "url": URL, "headers": headers, "postData": {"text": body}});
        let response = json!({"status": 200, "headers": headers, "content": content});
        json!({"startedDateTime": "2026-01-02T03:04:05Z", "time": 5, "request": request, "response": response})
    };
    let har = |entries: &[Value]| {
        Linted::of(&[json!({"log": {"creator": {"name": "WebInspector"}, "entries": entries}}).to_string()])
    };
    let blind = entry(initialize(), json!({"size": 150}));
    assert_incomplete(&har(std::slice::from_ref(&blind)), "without the server's responses");
    assert_eq!(har(&[blind, entry(mcp::call(2), json!({"text": mcp::result(2)}))]).exit(&["--fail-on", "never"]), 0);
}

#[test]
fn a_capture_that_a_kill_has_torn_still_passes() {
    assert_eq!(Linted::of(&[working() + r#"{"type":"frame","from":"ser"#]).exit(&[]), 0);
}
