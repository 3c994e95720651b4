//! Process trees, console events and standard streams on Windows.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;
use std::process::{Child, Command, ExitCode, ExitStatus};

use crate::source::job::{self, Job};
use crate::source::signals::{Signal, Signals};

const SIGHUP: i32 = 1;
const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;
/// The exit code of a program that Ctrl-C has ended.
const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;

/// A program and whatever it starts, which end when this process does.
pub struct ProcessTree(Job);

impl ProcessTree {
    pub fn spawn(command: Command) -> io::Result<(ProcessTree, Child)> {
        Job::spawn(command).map(|(job, child)| (ProcessTree(job), child))
    }

    pub fn spawn_async(command: Command) -> io::Result<(ProcessTree, tokio::process::Child)> {
        Job::spawn_async(command.into(), true).map(|(job, child)| (ProcessTree(job), child))
    }

    pub(super) fn spawn_sharing_terminal(command: Command) -> io::Result<(ProcessTree, Child)> {
        ProcessTree::spawn(command)
    }

    pub(super) fn waiter(&self, mut server: Child) -> impl FnOnce() -> io::Result<ExitStatus> + use<> {
        move || server.wait()
    }

    pub(super) fn note_exit(&mut self) {}

    /// The console sends its events to every process on it.
    pub(super) fn shares_terminal(&self) -> bool {
        true
    }

    pub(super) fn pass_on(&self, _: i32) {}

    /// Windows has no way to ask, so this kills every process of the tree.
    pub fn terminate(&self) {
        self.0.kill();
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// Ctrl-C would otherwise end this process, and with it a server that is still cleaning up.
pub fn catch_signals(mut caught: impl FnMut(i32, bool) + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = runtime.block_on(async { Signals::catch() })?;
    let watch = move || {
        loop {
            let signal = match runtime.block_on(signals.next()) {
                Signal::Interrupt => SIGINT,
                Signal::Terminate => SIGTERM,
                Signal::Hangup => SIGHUP,
            };
            caught(signal, true);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn::<_, ()>(watch).map(drop)
}

pub fn yielding_to_prompts(stdin: File) -> File {
    stdin
}

pub fn take_standard_streams() -> io::Result<[File; 3]> {
    let take = |stream: &dyn AsHandle| -> io::Result<File> { Ok(stream.as_handle().try_clone_to_owned()?.into()) };
    Ok([take(&io::stdin())?, take(&io::stdout())?, take(&io::stderr())?])
}

/// The signal that stands for an exit which the program did not choose.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    match status.code()?.cast_unsigned() {
        job::KILLED => Some(SIGTERM),
        STATUS_CONTROL_C_EXIT => Some(SIGINT),
        _ => None,
    }
}

/// An exit code here has more bits than an `ExitCode`.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
