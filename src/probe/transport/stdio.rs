//! A server that the prober launches.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use super::{EventSender, TransportEvent};
use crate::capture::record::{End, EndReason};
use crate::capture::recorder::{Pipe, PipeTap};
use crate::probe::Options;
use crate::protocol::Side;
use crate::source::program;
use crate::source::stdio::{ProcessTree, signal_of};

const SIGTERM: i32 = 15;
/// For pipes that outlive the server to run dry, and for the server to heed SIGTERM.
const LINGER: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 64 * 1024;

/// Dropping it ends the server and all that the server started.
pub struct StdioTransport {
    process_tree: ProcessTree,
    stdin: Option<Sender<Vec<u8>>>,
    tap: PipeTap,
    /// Hangs up when the server has exited.
    running: Receiver<()>,
}

impl StdioTransport {
    pub fn launch(
        words: &[OsString],
        options: &Options,
        tap: PipeTap,
        events: EventSender,
    ) -> io::Result<StdioTransport> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut command = program::command_in(program, &options.environment, options.working_folder.as_deref());
        command.args(arguments).env_clear().envs(options.environment.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (process_tree, mut server) = ProcessTree::spawn(command)?;
        let pipes = server.stdin.take().zip(server.stdout.take()).zip(server.stderr.take());
        let ((mut to_server, stdout), stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;

        let (stdin, lines) = mpsc::channel::<Vec<u8>>();
        thread::Builder::new().spawn(move || lines.iter().try_for_each(|line| to_server.write_all(&line)))?;
        let ((flowing, drained), (alive, running)) = (mpsc::channel::<()>(), mpsc::channel());
        let outputs: [(Pipe, Box<dyn Read + Send>); 2] =
            [(Pipe::Stdout, Box::new(stdout)), (Pipe::Stderr, Box::new(stderr))];
        for (pipe, output) in outputs {
            let (tap, events, flowing) = (tap.clone(), events.clone(), flowing.clone());
            thread::Builder::new().spawn(move || {
                listen(pipe, output, &tap, &events);
                drop(flowing);
            })?;
        }
        let exit_tap = tap.clone();
        thread::Builder::new().spawn(move || {
            let status = server.wait().ok();
            drop(alive);
            let _ = drained.recv_timeout(LINGER);
            let (code, signal) = (status.and_then(|status| status.code()), status.and_then(signal_of));
            exit_tap.end(End { code, signal, ..End::new(EndReason::Exited, Some(Side::Server)) });
            events.send(TransportEvent::Exit);
        })?;
        Ok(StdioTransport { process_tree, stdin: Some(stdin), tap, running })
    }

    /// Returns at once, whether or not the server reads.
    pub fn write(&self, mut line: Vec<u8>) {
        line.push(b'\n');
        if let Some(stdin) = &self.stdin {
            self.tap.chunk(Pipe::Stdin, &line);
            let _ = stdin.send(line);
        }
    }

    pub fn close_stdin(&mut self) {
        self.tap.end(End::new(EndReason::Closed, Some(Side::Client)));
        self.stdin = None;
    }

    pub fn terminate(&self) {
        self.tap.end(End { signal: Some(SIGTERM), ..End::new(EndReason::Signalled, Some(Side::Client)) });
        self.process_tree.terminate();
    }

    /// Asks the server to exit, and waits a moment for it.
    pub fn dismiss(&mut self) {
        self.stdin = None;
        self.process_tree.terminate();
        let _ = self.running.recv_timeout(LINGER);
    }
}

impl Drop for StdioTransport {
    fn drop(&mut self) {
        self.dismiss();
    }
}

fn listen(pipe: Pipe, mut output: impl Read, tap: &PipeTap, events: &EventSender) {
    let (mut buffer, mut line) = (vec![0; READ_BYTES], Vec::new());
    while let Some(size) = output.read(&mut buffer).ok().filter(|size| *size > 0 && events.has_room_for(*size)) {
        let chunk = &buffer[..size];
        tap.chunk(pipe, chunk);
        for part in chunk.split_inclusive(|byte| *byte == b'\n').filter(|_| pipe == Pipe::Stdout) {
            line.extend_from_slice(part);
            if part.ends_with(b"\n") {
                events.send(TransportEvent::Line(std::mem::take(&mut line)));
            }
        }
    }
    tap.finish(pipe);
}
