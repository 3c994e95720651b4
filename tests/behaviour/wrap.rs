#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::eventually;

struct Home(TempDir);

impl Home {
    fn new() -> Home {
        Home(TempDir::new().unwrap())
    }

    fn mcplint(&self, arguments: &[&str]) -> Command {
        let mut command = crate::support::mcplint();
        command.args(arguments).env("MCPLINT_HOME", self.0.path()).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn start(&self, script: &str) -> Child {
        self.mcplint(&["wrap", "--", "sh", "-c", script]).spawn().unwrap()
    }

    fn captures(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            fs::read_dir(self.0.path().join("captures")).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    fn records(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.captures()[0]).unwrap();
        text.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|record| record["type"] != "tick")
            .collect()
    }

    fn lint(&self) -> (i32, String) {
        let output = self.mcplint(&["lint", "captures"]).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }
}

fn feed(mut wrap: Child, input: &[u8]) -> Output {
    let mut stdin = wrap.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        wrap.wait_with_output().unwrap()
    })
}

fn first_line(wrap: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(wrap.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line.trim().to_owned()
}

#[test]
fn all_three_pipes_pass_byte_for_byte_and_are_recorded() {
    let home = Home::new();
    let input = b"{\"a\": 1}\r\n\n\xff\x00 no line feed";
    let output = feed(home.start("cat; printf 'warning\\n\\033[31m' >&2; exit 7"), input);
    assert_eq!(
        (&output.stdout[..], &output.stderr[..], output.status.code()),
        (&input[..], &b"warning\n\x1b[31m"[..], Some(7))
    );

    let records = home.records();
    let texts = |from: &str, kind: &str| {
        Vec::from_iter(
            records
                .iter()
                .filter(|record| record["from"] == from && record["kind"] == kind)
                .map(|record| &record["text"]),
        )
    };
    assert_eq!(texts("client", "line"), ["{\"a\": 1}\r", "", "/wAgbm8gbGluZSBmZWVk"]);
    assert_eq!(texts("server", "line"), texts("client", "line"));
    assert_eq!(texts("server", "stderr"), ["warning", "\u{1b}[31m"]);
    let last = records.last().unwrap();
    assert!(last["reason"] == "exited" && last["code"] == 7, "{last}");
}

#[test]
fn a_line_too_long_to_record_is_relayed_whole_and_leaves_a_gap() {
    let home = Home::new();
    let input = [&vec![b'x'; 17 << 20][..], b"\nafter\n"].concat();
    assert!(feed(home.start("cat"), &input).stdout == input);
    let from_server = Vec::from_iter(home.records().into_iter().filter(|record| record["from"] == "server"));
    assert!(from_server[0]["type"] == "gap" && from_server[0]["size"] == 17 << 20, "{}", from_server[0]);
    assert_eq!(from_server[1]["text"], "after");
}

#[test]
fn it_keeps_relaying_when_it_cannot_record() {
    let home = Home::new();
    fs::write(home.0.path().join("taken"), "mine").unwrap();
    for capture in ["/dev/full", "no/such/folder", "taken"] {
        let output = feed(home.mcplint(&["wrap", "--capture", capture, "--", "cat"]).spawn().unwrap(), b"one\ntwo\n");
        assert!(output.stdout == b"one\ntwo\n" && output.status.success(), "{output:?}");
        assert!(String::from_utf8(output.stderr).unwrap().contains(capture));
    }
    assert_eq!(fs::read_to_string(home.0.path().join("taken")).unwrap(), "mine");
}

#[test]
fn signals_go_to_the_server_and_its_death_comes_back() {
    let home = Home::new();
    let mut wrap = home.start("trap 'echo bye; exit 5' TERM; echo ready; while :; do sleep 0.05; done");
    assert_eq!(first_line(&mut wrap), "ready");
    kill_process(Pid::from_child(&wrap), Signal::TERM).unwrap();
    let output = wrap.wait_with_output().unwrap();
    assert_eq!((&output.stdout[..], output.status.code()), (&b"bye\n"[..], Some(5)));
    assert!(home.records().iter().any(|record| record["reason"] == "signalled" && record["signal"] == 15));

    assert_eq!(feed(home.start("kill -s SEGV $$"), b"").status.signal(), Some(11));
}

#[test]
fn a_closed_stdout_is_passed_on_while_the_server_lives() {
    let home = Home::new();
    let mut wrap = home.start("exec >&-; read _; exit 3");
    assert_eq!(wrap.stdout.as_mut().unwrap().read(&mut [0]).unwrap(), 0);
    assert_eq!(feed(wrap, b"go\n").status.code(), Some(3));
}

#[test]
fn a_slow_host_still_gets_the_servers_last_words() {
    let home = Home::new();
    let wrap = home.start("head -c 100000 /dev/zero; : > finished");
    eventually("the server's exit", || home.0.path().join("finished").exists().then_some(()));
    std::thread::sleep(Duration::from_millis(1200));
    assert_eq!(feed(wrap, b"").stdout.len(), 100_000);
}

#[test]
fn nothing_outlives_it_even_if_it_is_killed() {
    for (ending, is_killed) in [("wait", true), ("exit", false)] {
        let home = Home::new();
        // The grandchild holds a named pipe, whose reader sees the end only once that has died.
        let fifo = home.0.path().join("alive");
        assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let mut wrap = home.start(&format!("trap '' TERM; exec 3> alive; sleep 600 & echo ready; {ending}"));
        let reader = std::thread::spawn(|| fs::read(fifo).unwrap());
        assert_eq!(first_line(&mut wrap), "ready");
        if is_killed {
            wrap.kill().unwrap();
        }
        wrap.wait().unwrap();
        eventually("the grandchild's end", || reader.is_finished().then_some(()));
    }
}

#[test]
fn a_server_that_cannot_start_or_dies_early_is_reported_as_that() {
    let home = Home::new();
    let output = feed(home.mcplint(&["wrap", "--", "no-such-server"]).spawn().unwrap(), b"");
    assert!(output.status.code() == Some(127) && output.stdout.is_empty(), "{output:?}");
    assert!(String::from_utf8(output.stderr).unwrap().contains("cannot start `no-such-server`"));
    let (status, report) = home.lint();
    assert!(status == 1 && report.contains("could not be reached: cannot start no-such-server: "), "{report}");

    let home = Home::new();
    feed(
        home.start("read _; echo Traceback >&2; echo 'No module named mcp' >&2; exit 1"),
        b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n",
    );
    let (status, report) = home.lint();
    let note = "failed to open: the server exited with code 1 at start-up: `No module named mcp`";
    assert!(status == 1 && report.contains(note), "{report}");
}

#[test]
fn secrets_in_its_environment_and_arguments_are_not_recorded() {
    let home = Home::new();
    let mut wrap =
        home.mcplint(&["wrap", "--", "sh", "-c", "echo using $NOTES_API_KEY $1 >&2", "--token", "Zq81LmW4xT0c77aa"]);
    let output = feed(wrap.env("NOTES_API_KEY", "Hv52KpR9wY3d11bb").spawn().unwrap(), b"");
    assert_eq!(output.stderr, b"using Hv52KpR9wY3d11bb Zq81LmW4xT0c77aa\n");
    let capture = fs::read_to_string(&home.captures()[0]).unwrap();
    assert!(capture.contains("using redacted-") && !capture.contains("Hv52") && !capture.contains("Zq81"), "{capture}");
}

fn plant(folder: &Path, name: &str, content: &str, days_old: u64) -> fs::File {
    let file = fs::File::create(folder.join(name)).unwrap();
    (&file).write_all(content.as_bytes()).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(days_old * 86_400)).unwrap();
    file
}

#[test]
fn retention_removes_only_our_own_finished_captures() {
    let home = Home::new();
    let folder = home.0.path().join("captures");
    fs::create_dir(&folder).unwrap();
    let ours = r#"{"type":"capture","version":1}"#;
    for (name, days_old) in
        [("wrap-20260101-000000-1", 1), ("wrap-20260101-000000-2", 2), ("proxy-20260101-000000-3", 3), ("renamed", 99)]
    {
        plant(&folder, &format!("{name}.jsonl"), ours, days_old);
    }
    plant(&folder, "wrap-20260101-000000-4.jsonl", "someone else's notes, long enough", 99);
    let running = plant(&folder, "wrap-20260101-000000-5.jsonl", ours, 99);
    running.lock().unwrap();
    let left = |settings: &[u8]| {
        fs::write(home.0.path().join("settings.toml"), settings).unwrap();
        let stderr = String::from_utf8(feed(home.start("true"), b"").stderr).unwrap();
        let (planted, new): (Vec<_>, Vec<_>) =
            home.captures().into_iter().partition(|path| path.metadata().unwrap().len() < 50);
        new.iter().for_each(|path| fs::remove_file(path).unwrap());
        let last_letter = |path: &PathBuf| path.file_stem().unwrap().to_str().unwrap().chars().last().unwrap();
        (String::from_iter(planted.iter().map(last_letter)), stderr)
    };

    let (kept, warning) = left(b"[retention]\ncapturs = 0");
    assert!(kept == "3d1245" && warning.contains("capturs"), "{kept} {warning}");
    assert_eq!(left(b"\xef\xbb\xbfversion = 1\r\n[retention]\r\ncaptures = 2\r\n").0, "d1245");
    assert_eq!(left(b"retention.megabytes = 0").0, "d145");
    assert_eq!(left(b"retention.days = 0").0, "d45");
}
