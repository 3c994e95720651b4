//! `wrap` around a launcher script whose other processes carry the server's output.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use tempfile::TempDir;

use crate::support::mcplint;

fn start(home: &TempDir, script: &str) -> Child {
    let mut command = mcplint();
    command.args(["wrap", "--", "bash", "-c", script]).env("MCPLINT_HOME", home.path()).current_dir(home);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_filter_that_outlives_the_server_still_passes_on_its_last_line() {
    let home = TempDir::new().unwrap();
    // Each filter writes nothing until the server has closed its pipe by exiting.
    let filter = r#"line=$(cat); sleep 0.1; echo "$line""#;
    let script = format!("exec 2> >(exec >&2; {filter}); exec > >({filter}); echo last; echo why >&2; exit 3");
    let output = start(&home, &script).wait_with_output().unwrap();
    assert_eq!(
        (&output.stdout[..], &output.stderr[..], output.status.code()),
        (&b"last\n"[..], &b"why\n"[..], Some(3))
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_spares_the_filter_that_carries_the_servers_farewell() {
    use rustix::process::{Pid, Signal, kill_process};
    let home = TempDir::new().unwrap();
    let script =
        "exec < <(cat) > >(tee log); trap 'sleep 0.1; echo bye; exit 5' TERM; echo ready; while :; do sleep 0.05; done";
    let mut wrap = start(&home, script);
    let mut lines = BufReader::new(wrap.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    kill_process(Pid::from_child(&wrap), Signal::TERM).unwrap();
    assert_eq!(lines.collect::<Vec<_>>(), ["bye"]);
    assert_eq!(wrap.wait().unwrap().code(), Some(5));
}

#[test]
fn a_leftover_that_never_stops_writing_does_not_keep_wrap_running() {
    let home = TempDir::new().unwrap();
    let mut wrap = start(&home, "(trap '' TERM; while :; do echo log >&2; sleep 0.1; done) & echo ready; exit 4");
    assert_eq!(BufReader::new(wrap.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "ready");
    assert_eq!(crate::support::eventually("wrap's exit", || wrap.try_wait().unwrap()).code(), Some(4));
}
