//! Questions to the person at the terminal.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::output::print_stderr;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Prompt {
    is_interrupted: Arc<AtomicBool>,
}

impl Prompt {
    /// Returns `None` if nobody is there to answer. Some CI runners provide a terminal all the same.
    pub fn new(is_interrupted: &Arc<AtomicBool>) -> Option<Prompt> {
        let is_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false" && value != "0");
        let has_terminal = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        (has_terminal && !is_ci).then(|| Prompt { is_interrupted: Arc::clone(is_interrupted) })
    }

    /// Returns `None` after Ctrl-C or Ctrl-D.
    pub fn line(&self, question: &str) -> Option<String> {
        if self.is_interrupted.load(Ordering::Relaxed) {
            return None;
        }
        print_stderr(question);
        // Ctrl-C is caught, and so would not end a read on this thread.
        let (sender, typed) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(std::io::stdin().lines().next())).ok()?;
        loop {
            match typed.recv_timeout(POLL_INTERVAL) {
                Ok(Some(Ok(line))) => return Some(line),
                Err(RecvTimeoutError::Timeout) if !self.is_interrupted.load(Ordering::Relaxed) => {}
                _ => {
                    print_stderr("\n");
                    return None;
                }
            }
        }
    }

    pub fn confirm(&self, question: &str, default: bool) -> Option<bool> {
        let question = format!("{question} {} ", if default { "[Y/n]" } else { "[y/N]" });
        loop {
            match self.line(&question)?.trim().to_lowercase().as_str() {
                "" => return Some(default),
                "y" | "yes" => return Some(true),
                "n" | "no" => return Some(false),
                _ => {}
            }
        }
    }
}
