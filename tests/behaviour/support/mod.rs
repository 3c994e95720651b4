pub mod mcp;
pub mod proxy;
pub mod traffic;
pub mod wire;

use std::time::{Duration, Instant};

/// Only ever waited out by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
