pub mod mcp;
pub mod proxy;
pub mod traffic;
pub mod wire;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

/// Only ever waited out by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The binary, blind to any `mcplint.toml` above the folder that it runs in.
pub fn mcplint() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcplint"));
    command.env("MCPLINT_NO_CONFIG", "1");
    command
}

/// The binary, run in `folder`, which is also its home, and with none of the user's variables.
pub fn isolated(folder: &Path) -> Command {
    let mut command = mcplint();
    command.env_clear().env("MCPLINT_NO_CONFIG", "1").current_dir(folder);
    command.envs(["MCPLINT_HOME", "HOME", "USERPROFILE", "APPDATA"].map(|name| (name, folder)));
    // Windows opens no socket without it.
    command.envs(std::env::var_os("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)));
    command
}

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
