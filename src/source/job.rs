//! Windows job objects, each of which holds a program and whatever that starts.
//!
//! The program is suspended until it is in its job, so none of its children can escape.

use std::any::Any;
use std::io;
use std::process::{Child, Command};

use process_wrap::std::JobObjectHandle;

/// What a shell reports after SIGTERM, so that the rules take the exit as asked for.
pub const KILLED: u32 = 128 + 15;

pub struct Job(JobObjectHandle);

impl Job {
    /// The system ends the job when this process ends, even if it is killed.
    pub fn spawn(command: Command) -> io::Result<(Job, Child)> {
        use process_wrap::std::{ChildWrapper, CommandWrap, JobObject, JobObjectChild, KillOnDrop};
        let child = CommandWrap::from(command).wrap(JobObject).wrap(KillOnDrop).spawn()?;
        let child: Box<JobObjectChild> = downcast(child.into_inner())?;
        Ok((Job(child.job_handle().clone()), *downcast(child.into_inner())?))
    }

    /// The job outlives this process, unless `ends_with_us` is set.
    pub fn spawn_async(
        command: tokio::process::Command,
        ends_with_us: bool,
    ) -> io::Result<(Job, tokio::process::Child)> {
        use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, JobObjectChild, KillOnDrop};
        let mut command = CommandWrap::from(command);
        if ends_with_us {
            command.wrap(KillOnDrop);
        }
        let child: Box<JobObjectChild> = downcast(command.wrap(JobObject).spawn()?)?;
        Ok((Job(child.job_handle().clone()), *downcast(child.into_inner())?))
    }

    pub fn kill(&self) {
        let _ = self.0.terminate(KILLED);
    }
}

/// The wrappers wait for the whole job, while we need to know when the program itself has exited.
fn downcast<T: 'static>(child: Box<dyn Any>) -> io::Result<Box<T>> {
    child.downcast().map_err(|_| io::ErrorKind::Unsupported.into())
}
