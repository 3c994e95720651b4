//! Shares the terminal with a server that prompts on it, as `ssh` and `sudo` do.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::process::getpgrp;
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Runtime;

/// How long a typed line is left for a prompt to take.
const HEAD_START: Duration = Duration::from_millis(50);
/// The head start while the terminal does not echo, when the line is probably a password.
const HEAD_START_WITHOUT_ECHO: Duration = Duration::from_secs(1);
const RECHECK_TIME: Duration = Duration::from_millis(20);

/// Whether this process is in the one process group that may read its terminal.
pub fn is_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()))
}

/// Our stdin. If that is the terminal, then what is typed at a server's prompt is neither taken nor recorded.
pub fn yielding_to_prompts(stdin: File) -> Box<dyn Read + Send> {
    let runtime = stdin.is_terminal().then(|| tokio::runtime::Builder::new_current_thread().enable_all().build());
    match runtime {
        Some(Ok(runtime)) => Box::new(TypedInput { terminal: stdin, runtime }),
        _ => Box::new(stdin),
    }
}

struct TypedInput {
    terminal: File,
    runtime: Runtime,
}

impl TypedInput {
    #[allow(deprecated, reason = "it is unsound only for a descriptor that closes early, which a borrowed one cannot")]
    async fn readable(&self) -> io::Result<()> {
        AsyncFd::with_interest(self.terminal.as_fd(), Interest::READABLE)?.readable().await.map(drop)
    }

    /// Waits for a line that no other reader takes.
    async fn unclaimed_line(&self) -> io::Result<()> {
        loop {
            self.readable().await?;
            let modes = tcgetattr(&self.terminal)?.local_modes;
            if !modes.contains(LocalModes::ICANON) {
                return Ok(());
            }
            let is_echoed = modes.contains(LocalModes::ECHO);
            tokio::time::sleep(if is_echoed { HEAD_START } else { HEAD_START_WITHOUT_ECHO }).await;
            if let Ok(still_there) = tokio::time::timeout(RECHECK_TIME, self.readable()).await {
                return still_there;
            }
        }
    }
}

impl Read for TypedInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A terminal that cannot be watched is read like any other file.
        let _ = self.runtime.block_on(self.unclaimed_line());
        self.terminal.read(buffer)
    }
}
