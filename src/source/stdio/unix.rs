use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process_group, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/// Outlasts the signals that are passed on, and kills its process group when its stdin closes.
const GUARD: &str = "trap '' HUP INT QUIT TERM USR1 USR2; read _; kill -s KILL 0";

/// A program and whatever it starts, as one process group that ends when this process does.
///
/// A process that is killed outright cannot clean up, so a shell in the group waits on a pipe
/// that only we hold.
pub struct Family {
    group: Pid,
    guard: Option<Child>,
}

impl Family {
    /// `start` gives the process's id beside whatever kind of child it makes.
    pub fn spawn_by<C>(
        mut command: Command,
        start: impl FnOnce(Command) -> io::Result<(Option<u32>, C)>,
    ) -> io::Result<(Family, C)> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", GUARD]).env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // Some containers have no shell; the group is then ended by `drop` alone.
        let guard = shell.process_group(0).spawn().ok();
        let leader = guard.as_ref().map(Pid::from_child);
        command.process_group(Pid::as_raw(leader));
        let (id, child) = start(command)?;
        let group = leader.or_else(|| Pid::from_raw(id?.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        Ok((Family { group, guard }, child))
    }

    pub fn signal(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            let _ = kill_process_group(self.group, signal);
        }
    }

    /// Asks whatever the server left behind to end.
    pub fn dismiss(&self) {
        self.signal(SIGTERM);
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        let _ = kill_process_group(self.group, Signal::KILL);
        let _ = self.guard.as_mut().map(Child::wait);
    }
}

pub fn catch_signals(caught: impl FnMut(i32) + Send + 'static) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    std::thread::Builder::new().name("signals".into()).spawn(move || signals.forever().for_each(caught)).map(drop)
}

/// Unbuffered and blocking. Those for stdin and stdout are the only handles left, so that dropping
/// one closes it and nothing else in this process can write to the host.
pub fn take_standard_streams() -> io::Result<[File; 3]> {
    let take = |stream: &dyn AsFd| -> io::Result<File> {
        let _ = rustix::io::ioctl_fionbio(stream, false);
        Ok(stream.as_fd().try_clone_to_owned()?.into())
    };
    let streams = [take(&io::stdin())?, take(&io::stdout())?, take(&io::stderr())?];
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    Ok(streams)
}

pub fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// Dies of the same signal, if that is how `status` came about.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // Our own core would be no use, and would hold the traffic's secrets.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
