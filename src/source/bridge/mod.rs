//! Stands between a host on stdio and a server at a URL. It passes their messages on unchanged, and records the HTTP.
//!
//! `exchange` makes one HTTP request, `session` carries a message by either transport, and `check` asks a server
//! whether a bridge would serve it as well as the host does.

mod check;
mod exchange;
mod message;
mod session;

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet, LocalSet};
use tokio::time::{sleep, timeout};

use super::signals::Signals;
use crate::capture::recorder::Recorder;
use crate::state::Id;
pub use check::{Check, Credentials};
pub use exchange::Endpoint;
use exchange::Trouble;
use message::Outgoing;
use session::Session;
pub use session::Transport;

/// No JavaScript host can read a longer message. Such a message is not delivered.
const MAX_MESSAGE_BYTES: usize = 512 * 1024 * 1024;
/// Past this many messages under way, a request is refused.
const MAX_IN_FLIGHT: usize = 1024;
/// Lines in either direction. When they are full, the sender waits.
const QUEUED_LINES: usize = 16;
/// How long the answers that are under way may take once the host has closed stdin.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Relays until the host closes stdin or sends a signal.
pub fn relay(endpoint: Endpoint, recorder: Option<Recorder>, warn: fn(&str)) -> anyhow::Result<()> {
    let (to_host, mut lines) = mpsc::channel::<Vec<u8>>(QUEUED_LINES);
    let (from_host, received) = mpsc::channel(QUEUED_LINES);
    let session = Rc::new(Session::new(endpoint, recorder, to_host)?);
    let (writing, written) = std::sync::mpsc::channel::<()>();
    std::thread::Builder::new().spawn(move || {
        let (_writing, mut stdout) = (writing, io::stdout().lock());
        while lines.blocking_recv().is_some_and(|line| stdout.write_all(&line).and_then(|()| stdout.flush()).is_ok()) {}
    })?;
    std::thread::Builder::new().spawn(move || read_lines(&from_host, warn))?;
    let is_signalled = block_on(async move {
        let (mut signals, mut tasks) = (Signals::catch()?, JoinSet::new());
        let is_signalled = tokio::select! {
            () = serve(&session, received, &mut tasks, warn) => false,
            _ = signals.next() => true,
        };
        tasks.shutdown().await;
        session.close().await;
        io::Result::Ok(is_signalled)
    })??;
    if !is_signalled {
        // The host may have stopped reading.
        let _ = written.recv_timeout(DRAIN_TIMEOUT);
    }
    Ok(())
}

fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let done = LocalSet::new().block_on(&runtime, work);
    // The lookup of a name cannot be cancelled.
    runtime.shutdown_background();
    Ok(done)
}

fn read_lines(to: &mpsc::Sender<Vec<u8>>, warn: fn(&str)) {
    let mut stdin = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        let Ok(1..) = stdin.by_ref().take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line) else { return };
        if line.len() == MAX_MESSAGE_BYTES {
            return warn(&format!("the host sent a line of {} MiB or more", MAX_MESSAGE_BYTES >> 20));
        }
        line.truncate(line.trim_ascii_end().len());
        if !line.is_empty() && to.blocking_send(line).is_err() {
            return;
        }
    }
}

async fn serve(session: &Rc<Session>, mut lines: mpsc::Receiver<Vec<u8>>, tasks: &mut JoinSet<()>, warn: fn(&str)) {
    // Each POST may take a connection of its own, so a message waits for its turn: until the one before has gone far enough.
    let mut last_turn: Option<oneshot::Receiver<()>> = None;
    let mut stateless = HashMap::<Id, AbortHandle>::new();
    while let Some(line) = lines.recv().await {
        while tasks.try_join_next().is_some() {}
        stateless.retain(|_, task| !task.is_finished());
        let message = Outgoing::read(line);
        if let Some(id) = message.cancelled() {
            session.forget(&id);
            // The stateless era cancels by closing the request's stream.
            if stateless.remove(&id).inspect(AbortHandle::abort).is_some() || !session.has_handshake() {
                continue;
            }
        }
        session.expect(&message);
        if tasks.len() >= MAX_IN_FLIGHT && !message.requests.is_empty() {
            session.fail(&message, &Trouble::new(format!("{MAX_IN_FLIGHT} requests are under way already"))).await;
            continue;
        }
        let (turn, next_turn) = oneshot::channel::<()>();
        // The server may need a response before it can answer `initialize`.
        let earlier = if message.method().is_empty() { None } else { last_turn.replace(next_turn) };
        let cancellable = message.version().and(message.requests.first()).map(|(id, _)| id.clone());
        let session = Rc::clone(session);
        let task = tasks.spawn_local(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            if let Err(trouble) = session.carry(&message, turn).await {
                session.fail(&message, &trouble).await;
                if message.method() != "server/discover" {
                    warn(&trouble.text);
                }
            }
        });
        stateless.extend(cancellable.map(|id| (id, task)));
    }
    let drain = async {
        if let Some(last) = last_turn {
            let _ = last.await;
        }
        while session.awaits_answer() {
            sleep(POLL_INTERVAL).await;
        }
    };
    let _ = timeout(DRAIN_TIMEOUT, drain).await;
}
