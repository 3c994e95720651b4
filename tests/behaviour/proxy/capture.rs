//! The capture file, and the report at the end.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;

use crate::support::mcp::{self, CALL_HEADERS, EVENT_STREAM, JSON};
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{chunk, chunked, sized};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn by_default_it_is_private_and_locked_while_it_runs() {
    let mut rig = Rig::new(&[]);
    let path = rig.proxy.capture();
    assert_eq!(path.parent().unwrap(), rig.proxy.path("home/captures"));
    assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));
    assert!(File::open(&path).unwrap().try_lock_shared().is_err());

    let mut rival = Proxy::launch(&rig.server.url(), &["--capture", path.to_str().unwrap(), "--overwrite"]);
    assert_eq!(rival.wait(), 2);
    assert!(rival.stderr().contains("another mcplint"));

    rig.call("/mcp", "");
    assert_eq!(rig.proxy.signal(Signal::INT), 0, "{}", rig.proxy.stderr());
    assert!(File::open(&path).unwrap().try_lock_shared().is_ok());
}

#[test]
fn an_existing_file_is_replaced_only_on_request() {
    let (file, earlier) = (tempfile::NamedTempFile::new().unwrap(), "precious ".repeat(999));
    fs::write(&file, &earlier).unwrap();
    fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    let (path, server) = (file.path().to_str().unwrap(), crate::support::wire::Server::new());
    let mut refused = Proxy::launch(&server.url(), &["--capture", path]);
    assert_eq!(refused.wait(), 2);
    assert!(refused.stderr().contains("--overwrite"));
    assert_eq!(fs::read_to_string(path).unwrap(), earlier);

    let proxy = Proxy::launch(&server.url(), &["--capture", path, "--overwrite"]);
    assert_eq!(proxy.recorded("capture", 1, &["source", "upstream"]), [format!("proxy {}", server.url())]);
    assert!(!fs::read_to_string(path).unwrap().contains("precious"));
    assert_eq!(mode(file.path()), 0o600);
}

#[test]
fn lint_finds_exactly_what_the_live_run_did() {
    let mut rig = Rig::new(&[]);
    rig.call("/mcp", "");
    let valid = mcp::result(7);
    for response in [
        sized(OK, JSON, &valid[..40]),
        sized(OK, JSON, valid.bytes().map(|byte| if byte == 0xc3 { 0xff } else { byte }).collect::<Vec<_>>()),
        sized(OK, JSON, valid.replace("2.0", "1.0")),
        sized(OK, "Content-Type: text/plain\r\n", &valid),
        chunked(OK, EVENT_STREAM, mcp::event("{oops") + &mcp::event(&valid)),
    ] {
        rig.exchange(sized(&rig.line("POST /mcp"), CALL_HEADERS, mcp::call(7)), response);
    }
    let (mut client, server) = rig.open_stream("");
    server.send(chunk("data: {"));
    client.expect("data: {");

    assert_eq!(rig.proxy.stop(), 1);
    let (live, (code, later)) = (rig.proxy.report(), rig.proxy.lint());
    assert_eq!((code, &later["findings"], &later["summary"]), (1, &live["findings"], &live["summary"]));
    assert_eq!(live["summary"]["exchanges"], 7);
    assert_eq!(rig.proxy.recorded("end", 7, &["reason"])[5..], ["complete", "unknown"]);
}

#[test]
fn a_killed_proxy_leaves_a_capture_that_lints() {
    let mut rig = Rig::new(&[]);
    for _ in 0..3 {
        rig.call("/mcp", "");
    }
    rig.proxy.recorded("end", 3, &[]);
    rig.proxy.kill();
    let file = File::options().write(true).open(rig.proxy.capture()).unwrap();
    file.set_len(file.metadata().unwrap().len() - 7).unwrap();
    let (code, report) = rig.proxy.lint();
    assert_eq!((code, &report["summary"]["exchanges"]), (0, &3.into()));
}

#[test]
fn a_token_reaches_the_server_and_no_file() {
    const TOKEN: &str = "9f2c41d07be3a6558c1d90e7f4b2a3c6";
    let mut rig = Rig::new(&[]);
    let (request, _) = rig.next_call(&format!("/?access_token={TOKEN}"), &format!("Authorization: Bearer {TOKEN}\r\n"));
    let location = format!("{JSON}Location: {}?access_token={TOKEN}\r\n", rig.server.url());
    let (asked, answered) = rig.exchange(request, sized("HTTP/1.1 401 No", &location, format!("\"bad {TOKEN}\"")));
    assert!(asked.first_line.contains(TOKEN) && asked.header("Authorization").unwrap().contains(TOKEN));
    assert!(answered.text().contains(TOKEN));

    rig.proxy.stop();
    assert_eq!(rig.proxy.records("frame").len(), 2);
    for path in [rig.proxy.capture(), rig.proxy.path("stdout"), rig.proxy.path("stderr")] {
        assert!(!fs::read_to_string(&path).unwrap().contains(TOKEN), "{}", path.display());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_traffic_flows_and_is_judged_and_the_exit_code_is_2() {
    let mut rig = Rig::new(&["--capture", "/dev/full"]);
    rig.proxy.said("no longer saved");
    for _ in 0..5 {
        rig.call("/mcp", "");
    }
    assert_eq!(rig.proxy.stop(), 2);
    assert_eq!(rig.proxy.report()["summary"]["messages"], 10);
    assert!(rig.proxy.said("error: ").contains("No space left"));
}

#[test]
fn it_can_judge_without_saving() {
    let mut rig = Rig::new(&["--no-capture"]);
    rig.call("/mcp", "");
    assert_eq!(rig.proxy.stop(), 0);
    assert_eq!(rig.proxy.report()["summary"]["messages"], 2);
    assert!(!rig.proxy.path("home").exists());
}

#[test]
fn seeing_no_traffic_never_passes() {
    let mut rig = Rig::new(&[]);
    assert_eq!(rig.proxy.stop(), 2);
    assert!(rig.proxy.stderr().contains("no MCP traffic"));
}

#[test]
fn a_large_answer_that_comes_again_is_recorded_and_judged_as_sent() {
    let (mut rig, mut sent) = (Rig::new(&[]), Vec::new());
    let sound = format!(r#""text":"{}"}}"#, r#"\"é\" "#.repeat(8000));
    let faulty = format!(r#"{sound},{{"type":"text","text":1}}"#);
    // The id grows by a digit on the way.
    for text in [&sound; 8].into_iter().chain([&faulty, &faulty, &faulty, &sound]) {
        let (request, id) = rig.next_call("/mcp", "");
        sent.push(mcp::result(id).replace(r#""text":"é"}"#, text));
        rig.exchange(request, sized(OK, JSON, sent.last().unwrap()));
    }
    assert_eq!(rig.proxy.stop(), 1);
    let frames = rig.proxy.records("frame").into_iter().filter(|frame| frame["from"] == "server");
    assert!(frames.map(|frame| frame["text"].as_str().unwrap().to_owned()).eq(sent));
    let (live, (_, again)) = (rig.proxy.report(), rig.proxy.lint());
    assert_eq!(live["findings"], again["findings"]);
    let mut findings = live["findings"].as_array().unwrap().iter();
    assert_eq!(findings.find(|finding| finding["rule"] == "member-wrong-type").unwrap()["count"], 3);
}
