//! The processes beneath `mcplint run` whose parents have ended.
//!
//! On Linux the run adopts them, so that it stays their ancestor and knows whether any is left.

use std::convert::Infallible;
use std::time::Duration;

pub struct Orphans(());

#[cfg(target_os = "linux")]
mod linux {
    use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, wait, waitpid};
    use tokio::signal::unix::{SignalKind, signal};

    use super::{Duration, Infallible, Orphans};
    use crate::capture::folder;
    use crate::capture::process::Status;

    /// One that lives longer without a launch is taken for a daemon.
    const STARTING: Duration = Duration::from_secs(2);

    impl Orphans {
        pub fn adopt() -> Orphans {
            let _ = set_child_subreaper(Some(getpid()));
            Orphans(())
        }

        /// Tests that wait for a process to disappear would otherwise wait on a zombie.
        pub async fn reap_all_but(&self, command: Option<u32>) -> Infallible {
            let mut exits = signal(SignalKind::child()).ok();
            while let Some(stream) = &mut exits {
                let ids =
                    folder::paths_in("/proc".as_ref()).filter_map(|path| path.file_name()?.to_str()?.parse().ok());
                let is_ours = |status: Status| status.is_zombie && status.parent == std::process::id();
                for id in ids.filter(|id| Some(*id) != command && Status::of(*id).is_some_and(is_ours)) {
                    let _ = Pid::from_raw(id as i32).map(|pid| waitpid(Some(pid), WaitOptions::NOHANG));
                }
                if stream.recv().await.is_none() {
                    break;
                }
            }
            std::future::pending().await
        }

        /// Whether one may be about to become a launch, so long after the command has ended.
        pub fn may_launch(&self, waited: Duration) -> bool {
            loop {
                match wait(WaitOptions::NOHANG) {
                    Ok(Some(_)) => {}
                    outcome => return outcome.is_ok() && waited < STARTING,
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Orphans {
    pub fn adopt() -> Orphans {
        Orphans(())
    }

    pub async fn reap_all_but(&self, _: Option<u32>) -> Infallible {
        std::future::pending().await
    }

    /// Nothing tells whether any is left, so the run always waits a little.
    pub fn may_launch(&self, waited: Duration) -> bool {
        waited < Duration::from_millis(300)
    }
}
