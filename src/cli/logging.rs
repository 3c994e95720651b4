//! mcplint's own diagnostics, on stderr: `-v`, `RUST_LOG` and panics.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;

use tracing_subscriber::EnvFilter;

use crate::sync::lock;

/// What is logged past this while the screen is up is dropped.
const MAX_HELD_BYTES: usize = 1024 * 1024;

static HELD: Mutex<Option<Vec<u8>>> = Mutex::new(None);

pub fn init(verbosity: u8) {
    let level = ["warn", "info", "debug"].get(usize::from(verbosity)).unwrap_or(&"trace");
    let from_environment = EnvFilter::try_from_default_env().ok().filter(|_| verbosity == 0);
    let filter = from_environment.unwrap_or_else(|| EnvFilter::new(format!("{}={level}", env!("CARGO_CRATE_NAME"))));
    let _ = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_writer(|| Diagnostics).try_init();

    // A rule that crashes on one message tends to crash on thousands.
    let reported = Mutex::new(BTreeSet::new());
    std::panic::set_hook(Box::new(move |panic| {
        if lock(&reported).insert(panic.location().map(ToString::to_string)) {
            let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
            let trace = trace.map(|trace| trace.to_string()).unwrap_or_default();
            let _ = write!(Diagnostics, "mcplint has a bug; please report it: {panic}\n{trace}");
        }
    }));
}

/// Keeps diagnostics off the terminal until it is dropped.
pub struct Hold;

pub fn hold() -> Hold {
    *lock(&HELD) = io::stderr().is_terminal().then(Vec::new);
    Hold
}

impl Drop for Hold {
    fn drop(&mut self) {
        let held = lock(&HELD).take().unwrap_or_default();
        let _ = io::stderr().write_all(&held);
        if held.len() >= MAX_HELD_BYTES {
            let _ =
                writeln!(io::stderr(), "later diagnostics were dropped; redirect stderr to a file to keep them all");
        }
    }
}

struct Diagnostics;

impl Write for Diagnostics {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match lock(&HELD).as_mut() {
            Some(held) if held.len() < MAX_HELD_BYTES => held.extend_from_slice(bytes),
            Some(_) => {}
            None => drop(io::stderr().write_all(bytes)),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
