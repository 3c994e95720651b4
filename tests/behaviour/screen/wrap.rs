//! `wrap` in the foreground of a terminal, which it shares with its server.

use std::fs;

use rustix::process::Signal;

use super::*;
use crate::support::eventually;

fn wrapping(folder: &TempDir, script: &str) -> Terminal {
    let (arguments, path) = (["wrap", "--capture", "run.jsonl", "--", "sh", "-c", script], std::env::var("PATH"));
    Terminal::launch(folder.path(), SMALL, &arguments, &[("PATH", &path.unwrap())])
}

#[test]
fn a_server_can_prompt_on_the_terminal_and_the_answer_is_not_recorded() {
    let folder = tempfile::tempdir().unwrap();
    let script = "exec 3<>/dev/tty; stty -echo <&3; echo Password: >&3; read -r word <&3; stty echo <&3; \
                  echo got ${#word} letters; read -r line; echo heard $line; exit 7";
    let mut terminal = wrapping(&folder, script);
    terminal.shows("Password:");
    terminal.press("swordfish\r").shows("got 9 letters");
    terminal.press("ping\r").shows("heard ping");
    assert_eq!(terminal.end().0, 7);
    let capture = fs::read_to_string(folder.path().join("run.jsonl")).unwrap();
    assert!(capture.contains("heard ping") && !capture.contains("swordfish"), "{capture}");
}

#[cfg(target_os = "linux")]
#[test]
fn each_signal_reaches_the_server_once() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        "trap 'n=$((n + 1)); echo interrupted' INT; trap 'exit $n' TERM; echo ready; while :; do sleep 0.05; done";
    let mut terminal = wrapping(&folder, script);
    terminal.shows("ready");
    terminal.press("\x03").shows("interrupted");
    signal(&terminal, Signal::TERM);
    assert_eq!(terminal.end().0, 1);
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_outlives_it_there_either() {
    for (ending, is_killed) in [("wait", true), ("exit", false)] {
        let folder = tempfile::tempdir().unwrap();
        // The grandchild holds a named pipe, whose reader sees the end only once that has died.
        let fifo = folder.path().join("alive");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let terminal = wrapping(&folder, &format!("trap '' HUP TERM; exec 3> alive; sleep 600 & echo ready; {ending}"));
        let reader = std::thread::spawn(|| fs::read(fifo).unwrap());
        terminal.shows("ready");
        if is_killed {
            signal(&terminal, Signal::KILL);
        }
        eventually("the grandchild's end", || reader.is_finished().then_some(()));
    }
}
