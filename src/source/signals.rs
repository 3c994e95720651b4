//! Requests to stop.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
    Hangup,
}

pub use platform::Signals;

#[cfg(unix)]
mod platform {
    use std::io::IsTerminal;

    use tokio::signal::unix::{self, SignalKind};

    use super::{Signal, io};

    /// From the moment that it exists, these signals no longer end the process.
    pub struct Signals {
        interrupt: unix::Signal,
        terminate: unix::Signal,
        hangup: Option<unix::Signal>,
    }

    impl Signals {
        pub fn catch() -> io::Result<Signals> {
            // `nohup` leaves no terminal attached, and catching SIGHUP would undo its work.
            let has_terminal = io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal();
            Ok(Signals {
                interrupt: unix::signal(SignalKind::interrupt())?,
                terminate: unix::signal(SignalKind::terminate())?,
                hangup: has_terminal.then(|| unix::signal(SignalKind::hangup())).transpose()?,
            })
        }

        pub async fn next(&mut self) -> Signal {
            tokio::select! {
                _ = self.interrupt.recv() => Signal::Interrupt,
                _ = self.terminate.recv() => Signal::Terminate,
                Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::Hangup,
            }
        }
    }
}

#[cfg(windows)]
mod platform {
    use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

    use super::{Signal, io};

    /// From the moment that it exists, these events no longer end the process.
    pub struct Signals(CtrlC, CtrlBreak, CtrlClose);

    impl Signals {
        pub fn catch() -> io::Result<Signals> {
            Ok(Signals(ctrl_c()?, ctrl_break()?, ctrl_close()?))
        }

        pub async fn next(&mut self) -> Signal {
            tokio::select! {
                _ = self.0.recv() => Signal::Interrupt,
                _ = self.1.recv() => Signal::Terminate,
                _ = self.2.recv() => Signal::Hangup,
            }
        }
    }
}
