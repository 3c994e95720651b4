//! Reads and parses records on one thread while another judges them.

use std::sync::mpsc;
use std::thread;

use super::record::{Entry, Event, FrameKind};
use crate::syntax::json::{Document, Index};

/// Small enough to stay in the processor's cache.
const BATCH_BYTES: usize = 128 * 1024;
/// So that neither thread waits for the other at each hiccup.
const WAITING_BATCHES: usize = 4;

/// Runs `read` on a thread of its own, and hands each of its entries to `sink` on this one.
pub fn read<T: Send>(
    read: impl FnOnce(&mut dyn FnMut(Entry)) -> anyhow::Result<T> + Send,
    sink: &mut dyn FnMut(Entry),
) -> anyhow::Result<T> {
    let (sender, batches) = mpsc::sync_channel(WAITING_BATCHES);
    let make_batches = move || {
        let (mut batch, mut size) = (Vec::new(), 0);
        let outcome = read(&mut |mut entry| {
            prepare(&mut entry.record.event);
            // Facts of secrets are rare, and end a batch rather than being weighed.
            size += size_of::<Entry>() + entry.record.event.weight();
            let is_full = size >= BATCH_BYTES || !entry.record.secrets.is_empty();
            batch.push(entry);
            if is_full {
                let next = Vec::with_capacity(batch.len());
                let _ = sender.send(std::mem::replace(&mut batch, next));
                size = 0;
            }
        });
        let _ = sender.send(batch);
        outcome
    };
    thread::scope(|scope| {
        let reader = thread::Builder::new().name("reader".into()).spawn_scoped(scope, make_batches)?;
        batches.into_iter().for_each(|batch| batch.into_iter().for_each(&mut *sink));
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Does the work that needs no state here, since the engine's thread is the slower of the two.
fn prepare(event: &mut Event) {
    let Event::Frame(frame) = event else { return };
    if !matches!(frame.kind, FrameKind::Body | FrameKind::Line) || frame.encoding.is_some() {
        return;
    }
    let Some(index) = frame.index.take().or_else(|| Index::of(&frame.text)) else { return };
    let document = Document::indexed(std::mem::take(&mut frame.text), index);
    frame.prescan.look_at(document.root());
    let (text, index) = document.into_parts();
    (frame.text, frame.index) = (text, Some(index));
}
