//! Turns live traffic into capture records without ever making it wait.
//!
//! ```text
//! taps ─▶ queue ─▶ assembler (decode, frame) ─▶ writer (redact, append) ─▶ feed
//! wire's thread │            the recorder's thread                       │ the engine's thread
//! ```

mod assembler;
mod coding;
mod feed;
mod framer;
mod loss;
mod pipes;
mod queue;
mod repeat;
mod tap;
mod writer;

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use anyhow::{Context, anyhow};

use super::file::CaptureFile;
use super::record::{Action, Event, FORMAT_VERSION, Preamble, Record, Request};
use super::redact::Redactor;
use assembler::Assembler;
pub use coding::Decoder;
pub use feed::Feed;
pub use framer::is_event_stream;
pub use pipes::{Pipe, PipeTap};
use queue::{NO_EXCHANGE, Payload, Queue};
pub use tap::{BodyTap, ExchangeTap};
use writer::RecordWriter;

/// The three ends of a recording, each for a thread of its own.
pub struct Recording {
    pub recorder: Recorder,
    /// Drop it if nothing is to be judged live.
    pub feed: Feed,
    pub writer: Writer,
}

/// Begins a recording in each of the `files`. `notices` hears at once if one can no longer be written.
pub fn start(
    mut preamble: Preamble,
    files: impl IntoIterator<Item = CaptureFile>,
    redactor: Redactor,
    notices: mpsc::Sender<String>,
) -> anyhow::Result<Recording> {
    preamble.started_date_time = Some(jiff::Timestamp::now());
    let files = Vec::from_iter(files);
    if files.iter().any(|file| file.launch().is_some()) {
        preamble.version = FORMAT_VERSION;
    }
    let queue = Arc::new(Queue::new(queue::MAX_QUEUED_BYTES));
    let recorder = Recorder(Arc::clone(&queue));
    let (feeder, feed) = feed::channel(feed::MAX_HELD_BYTES);
    let work = move || {
        let mut writer = RecordWriter::new(files, redactor, feeder, notices);
        writer.append(Record::new(0, None, Event::Capture(Box::new(preamble))));
        writer.flush();
        record_until_closed(&queue, writer)
    };
    let thread = std::thread::Builder::new().name("recorder".into()).spawn(work).context("cannot start a thread")?;
    Ok(Recording { recorder, feed, writer: Writer(thread) })
}

fn record_until_closed(queue: &Queue, mut writer: RecordWriter) -> anyhow::Result<()> {
    let (mut assembler, mut batch, mut wants_base) = (Assembler::default(), Vec::new(), false);
    loop {
        let taken = queue.take(&mut batch, assembler.timeout());
        wants_base |= taken.wants_base;
        let mut emit = |record: Record| {
            if let Event::Frame(frame) = &record.event
                && wants_base
                && repeat::BASE_BYTES.contains(&frame.text.len())
            {
                queue.expect_repeats_of(frame.text.as_bytes());
                wants_base = false;
            }
            writer.append(record);
        };
        assembler.process(&mut batch, taken.at, &mut emit);
        if taken.is_last {
            assembler.abandon_all(taken.at, &mut emit);
            return writer.close();
        }
        writer.flush();
    }
}

/// What sources hand their traffic to. No call waits for a decoder, the disk or a rule.
#[derive(Clone)]
pub struct Recorder(Arc<Queue>);

impl Recorder {
    /// Records the head of a request.
    pub fn begin(&self, request: Request) -> ExchangeTap {
        ExchangeTap::new(Arc::clone(&self.0), request)
    }

    /// Records an action that belongs to no exchange.
    pub fn action(&self, action: Action) {
        self.0.push(Some(NO_EXCHANGE), Payload::Event(Event::Action(action)));
    }

    pub fn pipes(&self) -> PipeTap {
        PipeTap(Arc::clone(&self.0))
    }

    /// Whether every exchange that began has ended.
    pub fn is_idle(&self) -> bool {
        self.0.open_exchanges() == 0
    }

    /// Ends the recording, and with it the feed. Open exchanges end as `unknown`.
    pub fn stop(&self) {
        self.0.close();
    }
}

pub struct Writer(JoinHandle<anyhow::Result<()>>);

impl Writer {
    /// Waits until the recording has stopped, and says whether all of it reached the file.
    pub fn join(self) -> anyhow::Result<()> {
        self.0
            .join()
            .unwrap_or_else(|_| Err(anyhow!("the recorder crashed; this is a bug in mcplint, please report it")))
    }
}
