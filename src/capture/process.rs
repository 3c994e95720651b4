//! What the system tells of the processes around this one.

use std::ffi::OsString;

use crate::syntax::fingerprint;

/// Equal for the children of one process, and for no others, even after process ids have been reused.
pub fn parent_id() -> Option<String> {
    #[cfg(unix)]
    let parent = Some(std::os::unix::process::parent_id());
    #[cfg(not(unix))]
    let parent = None;
    let parent = parent?;
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let started = Status::of(parent).map_or(0, |status| status.started);
    Some(fingerprint(format!("{boot} {parent} {started}"), 8))
}

/// Equal for the launches that one process starts, for as long as the files that `command` names stay as they are.
pub fn parent_of_launch(command: &[OsString]) -> Option<String> {
    let files = command.iter().filter_map(|word| std::fs::metadata(word).ok()).filter(|found| found.is_file());
    let versions = Vec::from_iter(files.map(|file| (file.len(), file.modified().ok())));
    Some(format!("{}-{}", parent_id()?, fingerprint(format!("{versions:?}"), 4)))
}

pub struct Status {
    pub parent: u32,
    #[cfg_attr(not(unix), expect(dead_code))]
    pub group: u32,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub is_zombie: bool,
    /// In clock ticks since the system booted.
    started: u64,
}

impl Status {
    /// `None` on systems without Linux's `/proc`.
    pub fn of(process: u32) -> Option<Status> {
        let bytes = std::fs::read(format!("/proc/{process}/stat")).ok()?;
        // The program's name comes first, in parentheses, and may hold anything.
        let fields = std::str::from_utf8(&bytes[memchr::memrchr(b')', &bytes)? + 1..]).ok()?;
        let fields = Vec::from_iter(fields.split_ascii_whitespace());
        let (parent, started) = (fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?);
        Some(Status { parent, group: fields[2].parse().unwrap_or(0), is_zombie: fields[0] == "Z", started })
    }
}

/// The parent of this process, its parent, and so on. Empty on systems without Linux's `/proc`.
pub fn ancestors() -> impl Iterator<Item = u32> {
    /// Reused ids could form a cycle.
    const MAX_DEPTH: usize = 256;
    let parent_of = |process: &u32| Status::of(*process).map(|status| status.parent).filter(|parent| *parent != 0);
    std::iter::successors(parent_of(&std::process::id()), parent_of).take(MAX_DEPTH)
}
