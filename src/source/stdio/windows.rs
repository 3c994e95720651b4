use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;
use std::process::{Child, Command, ExitCode, ExitStatus};

/// The console sends its events to the server itself, and the server's stdin closes when we end.
pub struct ProcessTree;

impl ProcessTree {
    pub fn spawn_by<C>(
        command: Command,
        start: impl FnOnce(Command) -> io::Result<(Option<u32>, C)>,
    ) -> io::Result<(ProcessTree, C)> {
        start(command).map(|(_, child)| (ProcessTree, child))
    }

    pub(super) fn spawn_sharing_terminal(command: Command) -> io::Result<(ProcessTree, Child)> {
        ProcessTree::spawn(command)
    }

    pub(super) fn waiter(&self, mut server: Child) -> impl FnOnce() -> io::Result<ExitStatus> + use<> {
        move || server.wait()
    }

    pub(super) fn note_exit(&mut self) {}

    pub(super) fn shares_terminal(&self) -> bool {
        true
    }

    pub(super) fn pass_on(&self, _: i32) {}

    pub fn terminate(&self) {}
}

pub fn catch_signals(_: impl FnMut(i32, bool) + Send + 'static) -> io::Result<()> {
    Ok(())
}

pub fn yielding_to_prompts(stdin: File) -> File {
    stdin
}

pub fn take_standard_streams() -> io::Result<[File; 3]> {
    let take = |stream: &dyn AsHandle| -> io::Result<File> { Ok(stream.as_handle().try_clone_to_owned()?.into()) };
    Ok([take(&io::stdin())?, take(&io::stdout())?, take(&io::stderr())?])
}

pub fn signal_of(_: ExitStatus) -> Option<i32> {
    None
}

/// An exit code here has more bits than an `ExitCode`.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
