//! The threads that take feeds to the judge, which writes a [`Trace`].

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use super::backlog::{self, Backlog};
use super::judge::{BATCH, Input, Opened, judge};
use super::{Phase, Resent, Shared, Trace};
use crate::capture::follow::{Following, follow};
use crate::capture::record::Entry;
use crate::capture::redact::{Options, Redactor};
use crate::engine::{Engine, Report};

/// Further captures are not read, and a notice says so.
const MAX_SOURCES: u32 = 16_384;

/// Makes the engine for the capture of a given name.
pub type NewEngine = Arc<dyn Fn(String) -> Engine + Send + Sync>;

pub struct Feed {
    pub name: String,
    /// The file that the entries' offsets point into.
    pub capture: Option<PathBuf>,
    pub entries: Box<dyn Iterator<Item = Entry> + Send>,
    pub notices: Receiver<String>,
    /// True while the capture is still being recorded.
    pub live: bool,
}

/// Adds captures to a trace. The judge works for as long as one of these exists.
#[derive(Clone)]
pub struct Inlet {
    queue: SyncSender<Input>,
    sources: Arc<AtomicU32>,
    /// Ends the reading of the files that were added here.
    stop: Arc<AtomicBool>,
}

pub struct Followed {
    pub trace: Shared,
    pub inlet: Inlet,
    judge: Option<JoinHandle<Report>>,
}

impl Followed {
    /// A trace that has no capture yet.
    pub fn new(trace: Trace, new_engine: &NewEngine) -> Followed {
        let (trace, (queue, inputs)) = (Shared::new(trace), mpsc::sync_channel(BATCH));
        let (shared, new_engine) = (trace.clone(), Arc::clone(new_engine));
        let judge = Some(thread::spawn(move || judge(&new_engine, &inputs, &shared)));
        Followed { trace, inlet: Inlet { queue, sources: Arc::default(), stop: Arc::default() }, judge }
    }

    pub fn start(Feed { name, capture, entries, notices, live }: Feed, new_engine: &NewEngine) -> Followed {
        let phase = if live { Phase::Live } else { Phase::Loading };
        let followed = Followed::new(Trace::new(name.clone(), phase), new_engine);
        let (inlet, file) = (followed.inlet.clone(), capture.as_deref().and_then(held));
        // The feed blocks, and the judge has to publish its report when traffic pauses.
        thread::spawn(move || inlet.drain(inlet.open(Opened { name, file, notices, phase, resent: None })?, entries));
        followed
    }

    pub fn has_ended(&self) -> bool {
        self.judge.as_ref().is_none_or(JoinHandle::is_finished) || self.trace.lock().phase == Phase::Ended
    }

    /// Waits for a feed to end, and stops reading files. `None` if judging crashed.
    pub fn finish(mut self) -> Option<Report> {
        let judge = self.judge.take()?;
        drop(self);
        judge.join().ok()
    }
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.inlet.stop.store(true, Ordering::Relaxed);
    }
}

impl Inlet {
    /// Follows these captures. What they hold already comes in the order of its time. It never blocks.
    pub fn add(&self, paths: Vec<PathBuf>, redaction: &Options, resent: Option<Resent>) {
        let (inlet, redaction) = (self.clone(), redaction.clone());
        thread::spawn(move || {
            let mut backlogs = Vec::new();
            for path in &paths {
                match inlet.follow(path, &redaction, resent.clone()) {
                    Ok(backlog) => backlogs.extend(backlog),
                    Err(error) => {
                        drop(inlet.queue.send(Input::Notice(format!("cannot read {}: {error}", path.display()))))
                    }
                }
            }
            if backlogs.len() > 1 {
                backlog::merge(&mut backlogs, |source, entry| drop(inlet.queue.send(Input::Entry(source, entry))));
            }
            for Backlog { source, entries, .. } in backlogs {
                let inlet = inlet.clone();
                thread::spawn(move || inlet.drain(source, entries.into_iter()));
            }
        });
    }

    fn follow(&self, path: &Path, redaction: &Options, resent: Option<Resent>) -> io::Result<Option<Backlog>> {
        let Following { was_running, entries, notices, .. } =
            follow(path, Redactor::with(redaction.clone()), Arc::clone(&self.stop), true)?;
        let phase = if was_running { Phase::Live } else { Phase::Loading };
        let opened = Opened { name: path.to_string_lossy().into_owned(), file: held(path), notices, phase, resent };
        Ok(self.open(opened).map(|source| Backlog::new(source, entries, was_running.then(|| path.to_owned()))))
    }

    /// Returns the number of the new source.
    fn open(&self, opened: Opened) -> Option<u32> {
        let source = Some(self.sources.fetch_add(1, Ordering::Relaxed)).filter(|source| *source < MAX_SOURCES);
        let refusal = || Input::Notice(format!("the TUI shows at most {MAX_SOURCES} captures"));
        self.queue.send(source.map_or_else(refusal, |source| Input::Open(source, Box::new(opened)))).ok()?;
        source
    }

    fn drain(&self, source: u32, mut entries: impl Iterator<Item = Entry>) -> Option<()> {
        entries.try_for_each(|entry| self.queue.send(Input::Entry(source, entry)).ok())?;
        self.queue.send(Input::End(source)).ok()
    }
}

fn held(path: &Path) -> Option<(PathBuf, File)> {
    path.is_file().then(|| Some((path.to_owned(), File::open(path).ok()?)))?
}
