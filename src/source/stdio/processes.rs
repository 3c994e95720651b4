//! Lists the processes of a process group. It finds none where there is no `/proc` like Linux's.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, getpid};

use crate::capture::folder;
use crate::capture::process::Status;

#[derive(Clone, Copy)]
pub struct Process {
    pub id: Pid,
    parent: Option<Pid>,
}

impl Process {
    /// What the descriptor is open on, if that is a pipe.
    fn pipe(&self, descriptor: u8) -> Option<PathBuf> {
        let target = fs::read_link(format!("/proc/{}/fd/{descriptor}", self.id.as_raw_pid())).ok()?;
        target.to_str()?.starts_with("pipe:").then_some(target)
    }
}

pub fn in_group(group: Pid) -> Vec<Process> {
    let pid = |id: u32| Pid::from_raw(id.try_into().ok()?);
    let member = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.parse().ok()?;
        let status = Status::of(id).filter(|status| pid(status.group) == Some(group))?;
        Some(Process { id: pid(id)?, parent: pid(status.parent) })
    };
    folder::paths_in("/proc".as_ref()).filter_map(member).collect()
}

/// Those of `others` that descend from `ancestor`.
pub fn descendants(ancestor: Pid, mut others: Vec<Process>) -> Vec<Process> {
    let (mut found, mut parents) = (Vec::new(), vec![ancestor]);
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == Some(parent)) {
            parents.push(child.id);
            found.push(child);
        }
    }
    found
}

/// The processes that read the stdout or stderr of another, as `tee` does in `server | tee log`. Our own child is the
/// server, whatever it reads.
pub fn filters(tree: &[Process]) -> Vec<Pid> {
    let outputs: Vec<_> = tree.iter().flat_map(|process| [process.pipe(1), process.pipe(2)]).flatten().collect();
    let is_filter = |process: &&Process| process.pipe(0).is_some_and(|input| outputs.contains(&input));
    tree.iter().filter(|process| process.parent != Some(getpid())).filter(is_filter).map(|process| process.id).collect()
}
