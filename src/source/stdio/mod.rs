//! Stands between a host and the stdio server that it would have launched.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
#[cfg(unix)]
mod process_tree;
#[cfg(unix)]
mod processes;
mod pump;
#[cfg(unix)]
mod terminal;

use std::ffi::OsString;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::capture::record::{End, EndReason};
use crate::capture::recorder::{Pipe, PipeTap};
use crate::protocol::Side;
use crate::state::timing;
pub use platform::{ProcessTree, exit_as, signal_of};
pub(super) use pump::Pump;

/// Pipes that outlive the server are checked this often.
const TICK: Duration = Duration::from_millis(250);
/// What the server left running may still hold its last lines, as `tee` does, so it is asked to end only after this.
const BEFORE_TERMINATE: DrainTimeout = DrainTimeout { silent_ticks: 8, ticks: 40 };
const AFTER_TERMINATE: DrainTimeout = DrainTimeout { silent_ticks: 2, ticks: 8 };

/// How long to wait for the server's stdout and stderr to end.
struct DrainTimeout {
    /// In a row, without output.
    silent_ticks: u32,
    /// In all, but for those in which the host is slow to read.
    ticks: u32,
}

enum Event {
    /// The signal, and whether it was typed on the terminal.
    Signal(i32, bool),
    Exit(io::Result<ExitStatus>),
    /// The server's stdout or stderr has been passed on to its end.
    Drained,
}

/// Relays until the server has exited and all that it wrote has been passed on.
pub fn relay(program: &OsString, arguments: &[OsString], tap: Option<&PipeTap>) -> io::Result<ExitStatus> {
    let record = |end: End| tap.into_iter().for_each(|tap| tap.end(end.clone()));
    let (tell, events) = mpsc::channel();
    let on_signal = tell.clone();
    platform::catch_signals(move |signal, is_typed| drop(on_signal.send(Event::Signal(signal, is_typed))))?;

    let mut command = super::program::command(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut tree, mut server) = ProcessTree::spawn_sharing_terminal(command).inspect_err(|error| {
        let detail = Some(format!("{}: {error}", program.to_string_lossy()));
        record(End { detail, ..End::new(EndReason::Undelivered, None) });
    })?;
    let [stdin, stdout, stderr] = platform::take_standard_streams()?;
    let pipes = server.stdin.take().zip(server.stdout.take()).zip(server.stderr.take());
    let ((to_server, from_server), errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let drained = || {
        let tell = tell.clone();
        move || drop(tell.send(Event::Drained))
    };
    let (stdin_open, stdin_closed) = mpsc::channel::<()>();
    Pump::start(Pipe::Stdin, platform::yielding_to_prompts(stdin), to_server, tap.cloned(), || drop(stdin_open))?;
    let outputs = [
        Pump::start(Pipe::Stdout, from_server, stdout, tap.cloned(), drained())?,
        Pump::start(Pipe::Stderr, errors, stderr, tap.cloned(), drained())?,
    ];
    let wait = tree.waiter(server);
    std::thread::Builder::new().spawn(move || tell.send(Event::Exit(wait())))?;

    let (mut flowing, mut is_signalled) = (outputs.len(), false);
    let status = loop {
        match events.recv().map_err(io::Error::other)? {
            Event::Signal(signal, is_typed) => {
                record(End { signal: Some(signal), ..End::new(EndReason::Signalled, Some(Side::Client)) });
                is_signalled |= !is_typed;
                // Many programs take a second Ctrl-C to mean "at once".
                if !(is_typed && tree.shares_terminal()) {
                    tree.pass_on(signal);
                }
            }
            Event::Drained => flowing -= 1,
            Event::Exit(status) => break status?,
        }
    };
    tree.note_exit();
    drain(&events, &outputs, &mut flowing, &BEFORE_TERMINATE);
    tree.terminate();
    drain(&events, &outputs, &mut flowing, &AFTER_TERMINATE);
    if is_signalled && tap.is_some() {
        // The signal may have overtaken the end of stdin, which belongs in the capture too.
        let _ = stdin_closed.recv_timeout(timing::SIGNAL_CROSSING * 2);
    }
    record(End {
        code: status.code(),
        signal: platform::signal_of(status),
        ..End::new(EndReason::Exited, Some(Side::Server))
    });
    Ok(status)
}

/// Waits until no output is `flowing`, the timeout passes, or a signal comes.
fn drain(events: &Receiver<Event>, outputs: &[Pump; 2], flowing: &mut usize, timeout: &DrainTimeout) {
    let (mut silent_ticks, mut ticks) = (0, 0);
    while *flowing > 0 && silent_ticks < timeout.silent_ticks && ticks < timeout.ticks {
        let before = outputs.each_ref().map(Pump::idle_mark);
        match events.recv_timeout(TICK) {
            Ok(Event::Drained) => *flowing -= 1,
            Err(RecvTimeoutError::Timeout) => {
                let after = outputs.each_ref().map(Pump::idle_mark);
                // The host is slow to read, which is no reason to drop the server's last words.
                let is_blocked = before.contains(&None) && after.contains(&None);
                silent_ticks = if before == after && !is_blocked { silent_ticks + 1 } else { 0 };
                ticks += u32::from(!is_blocked);
            }
            _ => return,
        }
    }
}
