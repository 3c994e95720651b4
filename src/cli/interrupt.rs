//! A request to stop, for the subcommands that run many scenarios.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::source::signals::Signals;

/// Set by a signal, or by a scenario that could not be run.
#[derive(Clone, Default)]
pub struct Interrupt {
    pub flag: Arc<AtomicBool>,
    change: watch::Sender<bool>,
}

impl Interrupt {
    /// From here on, signals ask to stop.
    pub fn catch() -> anyhow::Result<Interrupt> {
        let (runtime, interrupt) = (runtime()?, Interrupt::default());
        let mut signals = runtime.block_on(async { Signals::catch() }).context("cannot catch signals")?;
        let asked = interrupt.clone();
        std::thread::spawn(move || {
            runtime.block_on(signals.next());
            asked.set();
        });
        Ok(interrupt)
    }

    pub fn set(&self) {
        self.flag.store(true, Ordering::Relaxed);
        self.change.send_replace(true);
    }

    pub fn is_set(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
    }

    pub async fn wait(&self) {
        let _ = self.change.subscribe().wait_for(|is_set| *is_set).await;
    }
}

pub fn runtime() -> anyhow::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")
}
