//! What differs on Windows: launchers that are batch files, job objects and mandatory locks.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::windows::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::proxy::Rig;
use crate::support::wire::ClosedPort;
use crate::support::{PATIENCE, eventually, isolated, mcp};

const MCPLINT: &str = env!("CARGO_BIN_EXE_mcplint");
const SERVE: &str = "exam --serve tools_call@2026-07-28 --stdio 2>nul";
const CALL: [&str; 4] = ["call", "add_numbers", "--args", r#"{"a":2,"b":40}"#];

/// A project with launchers on its `PATH`, as npm installs them. `good` and `broken` answer one call, `serve` is a
/// whole server, and `leave` starts a process that never ends by itself.
struct Project {
    folder: TempDir,
    leftovers: TcpListener,
}

impl Project {
    fn new() -> Project {
        let project = Project { folder: TempDir::new().unwrap(), leftovers: TcpListener::bind("127.0.0.1:0").unwrap() };
        fs::create_dir(project.path("my tools")).unwrap();
        fs::write(project.path("call.txt"), mcp::call(1) + "\n").unwrap();
        fs::write(project.path("result.txt"), mcp::result(1) + "\n").unwrap();
        let (own, address) = (std::env::current_exe().unwrap(), project.leftovers.local_addr().unwrap());
        let helper = |name: &str| format!("\"{}\" --exact windows::{name} --ignored >nul", own.display());
        project.launcher("good", &["set /p line=", "type result.txt", "set /p line=", "exit /b 0"]);
        project.launcher("broken", &["echo starting", "call good"]);
        project.launcher("serve", &[&format!("\"{MCPLINT}\" {SERVE}")]);
        project.launcher("leave", &[&format!("set LEFTOVERS={address}"), &helper("leave")]);
        project.launcher("untidy", &["call leave", "call serve"]);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn launcher(&self, name: &str, lines: &[&str]) {
        fs::write(self.path(&format!("my tools/{name}")), "#!/bin/sh\n").unwrap();
        fs::write(self.path(&format!("my tools/{name}.cmd")), format!("@echo off\r\n{}\r\n", lines.join("\r\n")))
            .unwrap();
    }

    /// It has no `PATHEXT`, as under the SDKs.
    fn mcplint(&self, arguments: &[&str]) -> Command {
        let mut command = isolated(self.folder.path());
        command.args(arguments).env("PATH", self.path("my tools"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.mcplint(arguments).output().unwrap()
    }

    /// A `wrap` that has been answered, and still has its stdin open.
    fn wrap(&self, arguments: &[&str]) -> Child {
        let mut wrap = self.mcplint(&["wrap"]).args(arguments).spawn().unwrap();
        writeln!(wrap.stdin.as_mut().unwrap(), "{}", mcp::call(1)).unwrap();
        let mut lines = BufReader::new(wrap.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line.starts_with('{')), "{:?}", wrap.wait_with_output());
        wrap
    }

    fn captures(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("captures")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// The connection of a process that `leave` has started.
    fn leftover(&self) -> TcpStream {
        self.leftovers.set_nonblocking(true).unwrap();
        eventually("the leftover to start", || self.leftovers.accept().ok()).0
    }
}

fn assert_ends(mut leftover: TcpStream) {
    leftover.set_nonblocking(false).unwrap();
    leftover.set_read_timeout(Some(PATIENCE)).unwrap();
    let read = leftover.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(read, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{read:?}");
}

fn finish(wrap: Child) {
    let output = wrap.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

#[test]
#[ignore = "other tests launch it"]
fn leave() {
    if std::env::var_os("LEFTOVERS").is_some() {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "windows::linger", "--ignored"]).stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(Stdio::piped()).spawn().unwrap().stderr.unwrap().read_exact(&mut [0]).unwrap();
    }
}

#[test]
#[ignore = "other tests launch it"]
fn linger() {
    if let Ok(address) = std::env::var("LEFTOVERS") {
        let mut test = TcpStream::connect(address).unwrap();
        std::io::stderr().write_all(b"\n").unwrap();
        let _ = test.read(&mut [0]);
    }
}

#[test]
fn wrap_finds_a_launcher_and_lint_judges_its_capture() {
    for (server, code) in [("good", 0), ("GOOD.cmd", 0), ("my tools/good", 0), ("broken", 1)] {
        let project = Project::new();
        finish(project.wrap(&["--", server]));
        let linted = project.run(&["lint"]);
        assert_eq!(linted.status.code(), Some(code), "{server}: {}", said(&linted));
        assert_eq!(said(&linted).contains("error[stray-output]"), code == 1);
    }
    assert_eq!(Project::new().run(&["wrap", "--", "missing"]).status.code(), Some(127));
}

#[test]
fn a_launcher_gets_its_arguments_as_text_and_gives_its_exit_code() {
    let project = Project::new();
    project.launcher("show", &["echo %1 %2", "exit /b 300"]);
    let output = project.run(&["wrap", "--", "show", "two words", "a&exit"]);
    assert_eq!((said(&output).trim_end(), output.status.code()), (r#""two words" "a&exit""#, Some(300)));
}

#[test]
fn pathext_orders_the_launchers_of_one_folder() {
    let project = Project::new();
    project.launcher("twin", &["exit /b 5"]);
    fs::write(project.path("my tools/twin.bat"), "@exit /b 6\r\n").unwrap();
    fs::write(project.path("my tools/twin.js"), "").unwrap();
    for (extensions, code) in [(".JS;.CMD;.BAT", 5), (".BAT;.CMD", 6)] {
        let output = project.mcplint(&["wrap", "--", "twin"]).env("PATHEXT", extensions).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
    }
}

#[test]
fn nothing_outlives_wrap_even_if_it_is_killed() {
    for is_killed in [true, false] {
        let project = Project::new();
        let mut wrap = project.wrap(&["--", "untidy"]);
        let leftover = project.leftover();
        if is_killed {
            wrap.kill().unwrap();
        }
        wrap.wait().unwrap();
        assert_ends(leftover);
    }
}

#[test]
fn call_doctor_and_probe_open_a_launcher_and_end_its_tree() {
    let probe = ["probe", "--case", "robustness/unknown-method"];
    for (command, expected) in [(&CALL[..], "42"), (&["doctor"], "add_numbers"), (&probe, "1 case ran")] {
        let project = Project::new();
        let mut running = project.mcplint(command).args(["--", "untidy"]).spawn().unwrap();
        running.stdin.take();
        assert_ends(project.leftover());
        let output = running.wait_with_output().unwrap();
        assert!(output.status.success() && said(&output).contains(expected), "{}", said(&output));
    }
}

#[test]
fn exam_and_proxy_end_the_trees_that_they_start() {
    let port = ClosedPort::new().url();
    let exam = ["exam", "--scenario", "tools_call@2026-07-28", "--", "leave"];
    for arguments in [&exam[..], &["proxy", "--upstream", &port, "--listen", ":0", "--start", "leave && exit 1"]] {
        let project = Project::new();
        let mut running = project.mcplint(arguments).spawn().unwrap();
        assert_ends(project.leftover());
        running.wait().unwrap();
    }
}

#[test]
fn run_judges_the_launches_beneath_a_launcher() {
    for (server, code) in [("good", 0), ("broken", 1)] {
        let project = Project::new();
        let launch = |server| format!("\"{MCPLINT}\" wrap -- {server} <call.txt >nul");
        project.launcher("tests", &[&launch("good"), &launch(server)]);
        let output = project.run(&["run", "--", "tests"]);
        assert_eq!(output.status.code(), Some(code), "{}", said(&output));
        assert!(said(&output).contains("Checked 4 messages") || code == 1, "{}", said(&output));
        assert_eq!(said(&output).contains("error[stray-output]"), code == 1);
    }
}

/// Wine does not enforce locks against readers, so this shows that no lock covers the bytes of the capture.
#[test]
fn a_running_capture_is_locked_only_past_its_end() {
    let (project, mut rig) = (Project::new(), Rig::new(&[]));
    rig.call("/mcp", "");
    rig.proxy.recorded("frame", 2, &[]);
    let wrap = project.wrap(&["--capture", "shared.jsonl", "--", "good"]);
    for capture in [rig.proxy.capture(), project.path("shared.jsonl")] {
        let file = File::open(&capture).unwrap();
        drop(file_guard::try_lock(&file, file_guard::Lock::Exclusive, 0, 1 << 40).unwrap());
        let mut second = project.mcplint(&["proxy", "--upstream", &rig.server.url(), "--listen", ":0", "--overwrite"]);
        let second = second.arg("--capture").arg(&capture).args(["--", "missing"]).output().unwrap();
        assert!(said(&second).contains("another mcplint is writing"), "{}", said(&second));
    }
    assert_eq!(rig.proxy.lint().1["outcomes"][0]["status"], "worked");
    finish(wrap);
}

#[test]
fn watch_follows_a_capture_until_its_launch_ends() {
    let project = Project::new();
    project.launcher("late", &["call good", "echo stopping"]);
    let wrap = project.wrap(&["--", "late"]);
    let capture = project.captures().remove(0);
    let mut watch = project.mcplint(&["watch", "--headless", capture.to_str().unwrap()]).spawn().unwrap();
    eventually("watch to follow it", || fs::read_dir(project.path("followers")).ok()?.next()?.ok());
    assert_eq!(watch.try_wait().unwrap(), None);
    finish(wrap);
    let watched = watch.wait_with_output().unwrap();
    assert!(watched.status.code() == Some(1) && said(&watched).contains("stopping"), "{}", said(&watched));
}

#[test]
fn launches_share_a_capture_at_once_and_in_turn() {
    let project = Project::new();
    fs::write(project.path("shared.jsonl"), "what an earlier run left").unwrap();
    let wrap = || project.wrap(&["--capture", "shared.jsonl", "--overwrite", "--", "good"]);
    let running = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(wrap)).map(|it| it.join().unwrap()));
    running.into_iter().for_each(finish);
    finish(wrap());
    let text = fs::read_to_string(project.path("shared.jsonl")).unwrap();
    let records = Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(records.iter().filter(|record| record["reason"] == "exited").count(), 4, "{text}");
    assert_eq!(project.run(&["lint", "shared.jsonl"]).status.code(), Some(0));
}

#[test]
fn retention_removes_a_finished_capture_and_spares_a_running_one() {
    let project = Project::new();
    let running = project.wrap(&["--", "good"]);
    let spared = project.captures().remove(0);
    finish(project.wrap(&["--", "good"]));
    let finished = project.captures().into_iter().find(|path| *path != spared).unwrap();
    fs::write(project.path("settings.toml"), "retention.captures = 0").unwrap();
    finish(project.wrap(&["--", "good"]));
    assert!(spared.exists() && !finished.exists());
    finish(running);
}

#[test]
fn a_capture_that_cannot_be_trimmed_is_still_recorded() {
    const SHARE_READ_AND_WRITE: u32 = 3;
    let project = Project::new();
    fs::write(project.path("settings.toml"), "retention.megabytes = 1").unwrap();
    fs::write(project.path("log.txt"), format!("{}\n", "starting ".repeat(100)).repeat(1000)).unwrap();
    project.launcher("noisy", &["call good", "type log.txt 1>&2"]);
    let wrap = project.wrap(&["--", "noisy"]);
    let capture = project.captures().remove(0);
    let _editor = File::options().read(true).share_mode(SHARE_READ_AND_WRITE).open(&capture).unwrap();
    assert!(!said(&wrap.wait_with_output().unwrap()).contains("mcplint"));
    let text = fs::read_to_string(&capture).unwrap();
    assert!(text.len() > 900_000 && text.lines().last().unwrap().contains("exited"));
    assert_eq!(project.captures(), [capture]);
}
