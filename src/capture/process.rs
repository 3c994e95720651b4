//! What the system tells of the processes around this one.

use std::ffi::OsString;

use crate::syntax::fingerprint;

/// The npm package's launcher sets it to its own process id and that of its parent, with a space between.
const LAUNCHER_VARIABLE: &str = "MCPLINT_LAUNCHER";

/// Equal for the children of one process, and for no others, even after process ids have been reused.
pub fn parent_id() -> Option<String> {
    let direct = direct_parent()?;
    // Each launch has a launcher of its own, which therefore tells nothing.
    let launcher = std::env::var(LAUNCHER_VARIABLE).unwrap_or_default();
    let parent = launcher.strip_prefix(&format!("{direct} ")).and_then(|id| id.parse().ok()).unwrap_or(direct);
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Some(fingerprint(format!("{boot} {parent} {}", start_of(parent).unwrap_or(0)), 8))
}

#[cfg(unix)]
fn direct_parent() -> Option<u32> {
    Some(std::os::unix::process::parent_id())
}

#[cfg(unix)]
fn start_of(process: u32) -> Option<u64> {
    Status::of(process).map(|status| status.started)
}

#[cfg(windows)]
fn direct_parent() -> Option<u32> {
    inspect(std::process::id(), |process| process.parent().map(sysinfo::Pid::as_u32))?
}

#[cfg(windows)]
fn start_of(process: u32) -> Option<u64> {
    inspect(process, sysinfo::Process::start_time)
}

#[cfg(windows)]
fn inspect<T>(process: u32, read: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    let (id, mut system) = (Pid::from_u32(process), System::new().ok()?);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, ProcessRefreshKind::nothing());
    system.process(id).map(read)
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
    #[cfg_attr(not(unix), expect(dead_code))]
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
