//! An HTTP server that the proxy starts, whose output is recorded and which ends when the proxy does.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::stdio::{ProcessTree, Pump, signal_of};
use crate::capture::record::{End, EndReason};
use crate::capture::recorder::{Pipe, PipeTap};
use crate::protocol::Side;
use crate::sync::lock;

/// How long it has to end by itself after SIGTERM.
const GRACE: Duration = Duration::from_secs(3);
/// How long the output of a server that has failed may take to run dry.
const LINGER: Duration = Duration::from_millis(500);
const TAIL_BYTES: usize = 64 * 1024;

/// Dropping it ends the server and all that the server started.
pub struct LaunchedServer {
    tree: ProcessTree,
    /// Some development servers exit when their stdin ends.
    _stdin: Option<ChildStdin>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    tail: Mutex<VecDeque<u8>>,
    is_drained: AtomicBool,
    has_exited: AtomicBool,
    is_stopping: AtomicBool,
}

impl LaunchedServer {
    /// Runs `line` in the system's shell. Servers log to stdout as well as to stderr, so both are recorded as stderr.
    pub fn start(line: &str, tap: PipeTap) -> io::Result<LaunchedServer> {
        let ((output, writer), mut command) = (io::pipe()?, shell(line));
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        let (tree, mut child) = ProcessTree::spawn(command)?;
        let server = LaunchedServer { tree, _stdin: child.stdin.take(), state: Arc::default() };
        let ((flowing, drained), state) = (mpsc::channel::<()>(), Arc::clone(&server.state));
        Pump::start(Pipe::Stderr, output, Tail(Arc::clone(&state)), Some(tap.clone()), move || {
            state.is_drained.store(true, Ordering::SeqCst);
            drop(flowing);
        })?;
        let state = Arc::clone(&server.state);
        thread::Builder::new().spawn(move || {
            let status = child.wait().ok();
            // A command that has succeeded may have left the server running, which then still holds the pipe.
            let _ = drained.recv_timeout(if status.is_some_and(|it| it.success()) { Duration::MAX } else { LINGER });
            if !state.is_stopping.load(Ordering::SeqCst) {
                let (code, signal) = (status.and_then(|status| status.code()), status.and_then(signal_of));
                tap.end(End { code, signal, ..End::new(EndReason::Exited, Some(Side::Server)) });
            }
            state.has_exited.store(true, Ordering::SeqCst);
        })?;
        Ok(server)
    }

    pub fn has_exited(&self) -> bool {
        self.state.has_exited.load(Ordering::SeqCst)
    }

    /// Returns its latest whole lines, which are not redacted.
    pub fn tail(&self) -> Vec<u8> {
        let tail = lock(&self.state.tail);
        let is_cut = tail.len() == TAIL_BYTES;
        tail.iter().copied().skip_while(|byte| is_cut && *byte != b'\n').collect()
    }
}

/// Keeps the end of what is written to it.
struct Tail(Arc<State>);

impl Write for Tail {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let mut tail = lock(&self.0.tail);
        tail.extend(chunk);
        let surplus = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..surplus);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LaunchedServer {
    fn drop(&mut self) {
        self.state.is_stopping.store(true, Ordering::SeqCst);
        self.tree.terminate();
        // The shell may exit at once, while the server beneath it is still cleaning up.
        let deadline = Instant::now() + GRACE;
        while !(self.has_exited() && self.state.is_drained.load(Ordering::SeqCst)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

#[cfg(unix)]
fn shell(line: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line]);
    shell
}

#[cfg(windows)]
fn shell(line: &str) -> Command {
    use std::os::windows::process::CommandExt;
    let mut shell = Command::new("cmd.exe");
    shell.args(["/D", "/S", "/C"]).raw_arg(format!("\"{line}\""));
    shell
}
