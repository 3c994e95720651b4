//! A program and whatever it starts, which end when this process does.
//!
//! A process that is killed outright cannot clean up, so a shell waits on a pipe that only we hold.

use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, getpgrp, getpid, kill_process, kill_process_group};

use super::{processes, terminal};

/// Outlasts the signals that are passed on, and kills its process group when its stdin closes.
const GROUP_GUARD: &str = "trap '' HUP INT QUIT TERM USR1 USR2; read _; kill -s KILL 0";
/// Reads a process and its group. Unless a second line comes, it kills that process and its descendants in the group.
const TREE_GUARD: &str = "read -r server group || exit; read _ && exit
end() { kill -s STOP $1; for child in $(pgrep -g $group -P $1); do end $child; done; kill -s KILL $1; }
end $server";

pub struct ProcessTree {
    members: Members,
    guard: Option<Child>,
}

enum Members {
    /// A process group of their own.
    Group(Pid),
    /// Our descendants in our own process group. The server's id is known until it has exited.
    Descendants { server: Option<Pid> },
}

impl ProcessTree {
    pub fn spawn(command: Command) -> io::Result<(ProcessTree, Child)> {
        ProcessTree::spawn_by(command, |mut command| command.spawn().map(|child| (Some(child.id()), child)))
    }

    pub fn spawn_async(command: Command) -> io::Result<(ProcessTree, tokio::process::Child)> {
        ProcessTree::spawn_by(command, |command| {
            tokio::process::Command::from(command).kill_on_drop(true).spawn().map(|child| (child.id(), child))
        })
    }

    /// `start` gives the process's id beside whatever kind of child it makes.
    fn spawn_by<C>(
        mut command: Command,
        start: impl FnOnce(Command) -> io::Result<(Option<u32>, C)>,
    ) -> io::Result<(ProcessTree, C)> {
        let guard = spawn_guard(GROUP_GUARD);
        let leader = guard.as_ref().map(Pid::from_child);
        command.process_group(Pid::as_raw(leader));
        let (id, child) = start(command)?;
        let group = leader.or_else(|| Pid::from_raw(id?.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        Ok((ProcessTree { members: Members::Group(group), guard }, child))
    }

    /// For this process's only child. It stays in our process group if that has the terminal, since the system
    /// stops any other group that prompts there.
    pub(super) fn spawn_sharing_terminal(mut command: Command) -> io::Result<(ProcessTree, Child)> {
        if !terminal::is_foreground() {
            return ProcessTree::spawn(command);
        }
        // Orphans then stay our descendants.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));
        let (guard, server) = (spawn_guard(TREE_GUARD), command.spawn()?);
        let mut tree = ProcessTree { members: Members::Descendants { server: Some(Pid::from_child(&server)) }, guard };
        tree.tell_guard(&format!("{} {}\n", server.id(), getpgrp().as_raw_pid()));
        Ok((tree, server))
    }

    /// Gives the function that waits for the server. It also reaps any orphans that we adopt meanwhile.
    pub(super) fn waiter(&self, mut server: Child) -> impl FnOnce() -> io::Result<ExitStatus> + use<> {
        let has_own_group = matches!(self.members, Members::Group(_));
        move || {
            if has_own_group {
                return server.wait();
            }
            loop {
                let (id, status) =
                    retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?.ok_or(Errno::CHILD)?;
                if id == Pid::from_child(&server) {
                    return Ok(ExitStatus::from_raw(status.as_raw()));
                }
            }
        }
    }

    /// From now on, the server's id may be another process's.
    pub(super) fn note_exit(&mut self) {
        if let Members::Descendants { server: server @ Some(_) } = &mut self.members {
            *server = None;
            self.tell_guard("\n");
        }
    }

    /// Whether Ctrl-C reaches it without our help.
    pub(super) fn shares_terminal(&self) -> bool {
        matches!(self.members, Members::Descendants { .. })
    }

    /// Skips the processes that filter another's output. They end when their input does, with its last lines passed on.
    pub(super) fn pass_on(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            let members = self.list();
            self.send(signal, &members, &processes::filters(&members));
        }
    }

    /// Asks every process of the tree to end.
    pub fn terminate(&self) {
        self.send_to_all(Signal::TERM);
    }

    fn send_to_all(&self, signal: Signal) {
        self.send(signal, &if self.shares_terminal() { self.list() } else { Vec::new() }, &[]);
    }

    fn send(&self, signal: Signal, members: &[processes::Process], spared: &[Pid]) {
        let server = match self.members {
            Members::Group(group) if spared.is_empty() => return kill_process_group(group, signal).unwrap_or(()),
            Members::Group(_) => None,
            Members::Descendants { server } => server,
        };
        let others = members.iter().map(|member| member.id).filter(|id| Some(*id) != server && !spared.contains(id));
        for id in server.into_iter().chain(others) {
            let _ = kill_process(id, signal);
        }
    }

    fn list(&self) -> Vec<processes::Process> {
        match self.members {
            Members::Group(group) => processes::in_group(group),
            Members::Descendants { .. } => processes::descendants(getpid(), processes::in_group(getpgrp())),
        }
    }

    fn tell_guard(&mut self, line: &str) {
        if let Some(pipe) = self.guard.as_mut().and_then(|guard| guard.stdin.as_mut()) {
            let _ = pipe.write_all(line.as_bytes());
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.send_to_all(Signal::KILL);
        self.note_exit();
        let _ = self.guard.as_mut().map(Child::wait);
    }
}

/// Some containers have no shell; the tree is then ended by `drop` alone.
fn spawn_guard(script: &str) -> Option<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.process_group(0).spawn().ok()
}
