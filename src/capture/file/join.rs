//! Lets every launch of `wrap --capture FILE` record in that one file, one after another or at once.
//!
//! Each holds a shared lock while it runs. Only one that can take the lock alone may begin the file anew.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::{CaptureFile, Shared, in_use, make_private, taken, unwritable};
use crate::capture::follow::is_running;
use crate::capture::lock::{self, Mode};
use crate::capture::process;
use crate::capture::reader::header_of;
use crate::capture::record::{Launch, Preamble};

/// Another launch holds the lock alone only for a moment, unless the machine is very busy.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a reader waits for launches that their client has only just left.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl CaptureFile {
    /// Adds a launch to the capture at `path`. With `overwrite`, a file that an earlier test run left is replaced.
    pub fn join(path: &Path, overwrite: bool) -> anyhow::Result<CaptureFile> {
        let mut capture = CaptureFile::open(path)?;
        if !capture.is_regular {
            return Ok(capture);
        }
        let appender = File::options().append(true).open(path).with_context(|| unwritable(path))?;
        let is_alone = capture.lock_for_launch()?;
        let shared = if is_alone && (overwrite && !capture.holds_sibling() || capture.length()? == 0) {
            capture.clear()?;
            Shared { appender, launch: None, is_exclusive: true }
        } else {
            if capture.length()? > 0 && capture.header().is_none() {
                bail!(taken(path));
            }
            if is_alone {
                lock::downgrade(&capture.file);
            }
            make_private(&capture.file);
            let launch = Launch::new(RandomState::new().hash_one(std::process::id()) as u32).or(Some(Launch::MIN));
            Shared { appender, launch, is_exclusive: false }
        };
        capture.shared = Some(shared);
        Ok(capture)
    }

    /// Returns true if no other launch is writing the file.
    fn lock_for_launch(&self) -> anyhow::Result<bool> {
        let started = Instant::now();
        while !lock::try_take(&self.file, Mode::Exclusive) {
            if lock::try_take(&self.file, Mode::Shared) {
                return Ok(false);
            }
            if started.elapsed() > LOCK_TIMEOUT || self.header().is_some_and(|header| !is_of_wrap(&header)) {
                bail!(in_use(&self.path));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(true)
    }

    /// Whether the parent of this process started one of the launches in the file.
    fn holds_sibling(&self) -> bool {
        let is_of_launches = self.header().is_some_and(|header| is_of_wrap(&header));
        let (true, Some(parent), Some(file)) = (is_of_launches, process::parent_id(), self.reopen()) else {
            return false;
        };
        // Traffic cannot match, as its quotes are escaped.
        let member = format!(r#""parent":"{parent}-"#);
        let finder = memchr::memmem::Finder::new(&member);
        BufReader::new(file).split(b'\n').map_while(Result::ok).any(|line| finder.find(&line).is_some())
    }

    fn header(&self) -> Option<Preamble> {
        header_of(&self.reopen()?).map(|(header, _)| header)
    }
}

fn is_of_wrap(header: &Preamble) -> bool {
    matches!(header.source.as_str(), "wrap" | "bridge")
}

/// Gives the launches that are writing `path` a moment to end. Returns false if one goes on.
pub fn wait_for_launches(path: &Path) -> bool {
    let Some(file) = Some(path).filter(|path| path.is_file()).and_then(|path| File::open(path).ok()) else {
        return true;
    };
    // A proxy, or a launch in the per-user folder, holds the lock alone and may run for days.
    let has_launches = || is_running(&file) && !lock::is_refused(&file, Mode::Shared);
    let started = Instant::now();
    while has_launches() {
        if started.elapsed() > CLOSING_TIMEOUT {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}
