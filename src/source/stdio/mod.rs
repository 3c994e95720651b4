//! Stands between a host and the stdio server that it would have launched.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod pump;

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::capture::record::{End, EndReason};
use crate::capture::recorder::{Pipe, PipeTap};
use crate::protocol::Side;
pub use platform::{Family, exit_as, signal_of};
use pump::Pump;

/// How long a pipe that outlives the server may stay silent before it is given up.
const LINGER: Duration = Duration::from_millis(500);

impl Family {
    pub fn spawn(command: Command) -> io::Result<(Family, Child)> {
        Family::spawn_by(command, |mut command| command.spawn().map(|child| (Some(child.id()), child)))
    }
}

enum Happening {
    Signal(i32),
    Exit(io::Result<ExitStatus>),
    /// The server's stdout or stderr has been passed on to its end.
    Drained,
}

/// Relays until the server has exited and all that it wrote has been passed on.
pub fn relay(program: &OsString, arguments: &[OsString], tap: Option<&PipeTap>) -> io::Result<ExitStatus> {
    let record = |end: End| tap.into_iter().for_each(|tap| tap.end(end.clone()));
    let (tell, happenings) = mpsc::channel();
    let on_signal = tell.clone();
    platform::catch_signals(move |signal| drop(on_signal.send(Happening::Signal(signal))))?;

    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (family, mut server) = Family::spawn(command).inspect_err(|error| {
        let detail = Some(format!("{}: {error}", program.to_string_lossy()));
        record(End { detail, ..End::new(EndReason::Undelivered, None) });
    })?;
    let [stdin, stdout, stderr] = platform::take_standard_streams()?;
    let pipes = server.stdin.take().zip(server.stdout.take()).zip(server.stderr.take());
    let ((to_server, from_server), errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let drained = || {
        let tell = tell.clone();
        move || drop(tell.send(Happening::Drained))
    };
    Pump::start(Pipe::Stdin, stdin, to_server, tap.cloned(), || {})?;
    let outputs = [
        Pump::start(Pipe::Stdout, from_server, stdout, tap.cloned(), drained())?,
        Pump::start(Pipe::Stderr, errors, stderr, tap.cloned(), drained())?,
    ];
    std::thread::Builder::new().spawn(move || tell.send(Happening::Exit(server.wait())))?;

    let mut flowing = outputs.len();
    let status = loop {
        match happenings.recv().map_err(io::Error::other)? {
            Happening::Signal(signal) => {
                record(End { signal: Some(signal), ..End::new(EndReason::Signalled, Some(Side::Client)) });
                family.signal(signal);
            }
            Happening::Drained => flowing -= 1,
            Happening::Exit(status) => break status?,
        }
    };
    family.dismiss();
    while flowing > 0 {
        let before = outputs.each_ref().map(Pump::idle_mark);
        match happenings.recv_timeout(LINGER) {
            Ok(Happening::Drained) => flowing -= 1,
            // The host is slow to read, which is no reason to drop the server's last words.
            Err(RecvTimeoutError::Timeout)
                if before.contains(&None) || before != outputs.each_ref().map(Pump::idle_mark) => {}
            _ => break,
        }
    }
    record(End {
        code: status.code(),
        signal: platform::signal_of(status),
        ..End::new(EndReason::Exited, Some(Side::Server))
    });
    Ok(status)
}
