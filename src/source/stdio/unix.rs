use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use rustix::process::{Resource, Rlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

pub use super::process_tree::ProcessTree;
pub use super::terminal::yielding_to_prompts;

/// Linux's `si_code` for a signal that no process sent.
const SI_KERNEL: i32 = 0x80;

/// `caught` gets each signal, and whether it is known to have been typed on the terminal.
pub fn catch_signals(mut caught: impl FnMut(i32, bool) + Send + 'static) -> io::Result<()> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let watch = move || {
        for info in signals.forever() {
            let is_from_kernel = cfg!(target_os = "linux") && info.si_code == SI_KERNEL;
            caught(info.si_signo, is_from_kernel && matches!(info.si_signo, SIGINT | SIGQUIT));
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(watch).map(drop)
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
