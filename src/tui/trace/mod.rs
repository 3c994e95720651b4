//! What the TUI knows of one capture, or of several as one: a compact index, which the judging thread writes and the
//! drawing thread reads.

mod archive;
mod backlog;
mod clearing;
mod follow;
pub mod identity;
mod judge;
mod login;
mod marks;
mod messages;
mod negotiated;
#[cfg(unix)]
mod ports;
mod records;
mod ring;
mod row;
mod servers;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use indexmap::IndexSet;

use super::wording;
use crate::capture::record::{Event, Frame, Preamble, Record};
use crate::engine::Report;
use crate::protocol::Side;
use crate::state::WireLocation;
use crate::sync::lock;
use crate::syntax::json::Document;
use crate::syntax::text::tidy;
use archive::{Address, Archive};
use clearing::Clearing;
pub use follow::{Feed, Followed, Inlet, NewEngine};
use login::Login;
pub use marks::{Found, Mark, Marks, Remark};
pub use negotiated::{Negotiated, Tool, View};
use ring::ChunkedRing;
pub use ring::NOTHING;
pub use row::{Key, Kind, Row, Status};
use servers::{Launch, Source};
pub use servers::{Resent, Server, Standing};

/// Past these the oldest leave the timeline. They stay in the capture and in the report.
const MAX_ROWS: usize = 1 << 20;
const MAX_RECORDS: usize = 6 << 20;
const MAX_LAUNCHES: usize = 1 << 20;
/// Older rows lose their preview, but their detail is whole.
const MAX_GISTS: usize = 1 << 16;
/// Distinct methods, and distinct tools and prompts. Later ones are shown as `…`.
const MAX_NAMES: usize = 8192;
const MAX_CHANGES: usize = 1 << 16;
/// A row shows this many of its records, besides its answer, its end and those at fault.
const MAX_CHAINED: u8 = 48;
/// Later notices are dropped.
const MAX_NOTICES: usize = 100;

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Trace>>);

impl Shared {
    pub fn new(trace: Trace) -> Shared {
        Shared(Arc::new(Mutex::new(trace)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Trace> {
        lock(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Phase {
    /// Still being recorded.
    Live,
    /// A finished file, not yet read to its end.
    Loading,
    #[default]
    Ended,
}

struct Indexed {
    address: Address,
    row: u32,
    /// The row's record before this one.
    previous: u32,
}

#[derive(Default)]
pub struct Trace {
    /// Rises with every change.
    pub version: u64,
    /// That of the liveliest capture, leaving out the calls that were sent from the screen.
    pub phase: Phase,
    pub was_live: bool,
    /// It takes in the captures of a folder as they come.
    pub is_of_folder: bool,
    /// The latest that was recorded.
    pub preamble: Preamble,
    /// As of a moment ago.
    pub report: Report,
    /// The time of the latest record, in microseconds.
    pub clock: u64,
    /// How far judging trails the traffic.
    pub lag: Duration,
    pub timeline: BTreeSet<Key>,
    pub stderr: BTreeSet<Key>,
    pub marks: Marks,
    pub clearing: Clearing,
    pub servers: Vec<Server>,
    pub sources: BTreeMap<u32, Source>,
    pub login: Login,
    pub notices: Vec<String>,
    /// The notices that came from the source.
    pub warnings: Vec<String>,
    /// The rows that changed, for whoever keeps a selection of them.
    pub changes: ChunkedRing<u32, MAX_CHANGES>,
    launches: ChunkedRing<Launch, MAX_LAUNCHES>,
    /// The launch that new rows belong to.
    current: u32,
    /// When the first launch began. All times count from it.
    epoch: Option<jiff::Timestamp>,
    rows: ChunkedRing<Row, MAX_ROWS>,
    records: ChunkedRing<Indexed, MAX_RECORDS>,
    gists: ChunkedRing<Box<str>, MAX_GISTS>,
    methods: Names,
    targets: Names,
    archive: Archive,
}

impl Trace {
    pub fn new(name: String, phase: Phase) -> Trace {
        Trace {
            phase,
            was_live: phase == Phase::Live,
            preamble: Preamble::new(""),
            report: Report::new(name),
            current: NOTHING,
            ..Trace::default()
        }
    }

    pub fn rows(&self) -> Range<u32> {
        self.rows.numbers()
    }

    pub fn row(&self, id: u32) -> Option<&Row> {
        self.rows.get(id)
    }

    pub fn key(&self, id: u32) -> Option<Key> {
        self.row(id).map(|row| Key { group: row.group, id })
    }

    pub fn method(&self, row: &Row) -> &str {
        self.methods.get(row.method)
    }

    pub fn target(&self, row: &Row) -> &str {
        self.targets.get(row.target)
    }

    /// A few words of its content; `None` also once they have been forgotten.
    pub fn gist(&self, row: &Row) -> Option<&str> {
        self.gists.get(row.gist).map(Box::as_ref)
    }

    /// The records that make up a row, oldest first.
    pub fn records_of(&self, row: &Row) -> BTreeSet<u32> {
        let chain = std::iter::successors(Some(row.latest), |record| Some(self.records.get(*record)?.previous));
        chain.chain([row.message, row.answer]).filter(|record| *record != NOTHING).collect()
    }

    pub fn records(&self) -> Range<u32> {
        self.records.numbers()
    }

    /// The row that a record belongs to.
    pub fn owner(&self, record: u32) -> u32 {
        self.records.get(record).map_or(NOTHING, |indexed| indexed.row)
    }

    pub fn load(&self, record: u32) -> Option<Record> {
        self.archive.load(self.records.get(record)?.address)
    }

    /// `None` also if the record is not a frame.
    pub fn frame(&self, record: u32) -> Option<Frame> {
        if let Event::Frame(frame) = self.load(record)?.event { Some(frame) } else { None }
    }

    pub fn message(&self, record: u32) -> Option<Document> {
        Document::parse(wording::message_text(&self.frame(record)?)).ok()
    }

    pub fn preamble_of(&self, launch: u32) -> Option<Preamble> {
        if let Event::Capture(preamble) = self.load(self.launch(launch)?.header)?.event {
            Some(*preamble)
        } else {
            None
        }
    }

    /// The trace's time of a place in the current launch.
    fn time(&self, location: WireLocation) -> u64 {
        self.launch(self.current).map_or(0, |launch| launch.start).saturating_add(micros(location.at))
    }

    /// Returns true while a capture is being recorded, if only that of a call from the screen.
    pub fn is_live(&self) -> bool {
        self.phase == Phase::Live || self.sources.last_key_value().is_some_and(|(_, last)| last.phase == Phase::Live)
    }

    /// In microseconds since the first capture started.
    pub fn now(&self) -> u64 {
        let started = self.epoch.filter(|_| self.is_live());
        let elapsed = started.map(|started| jiff::Timestamp::now().duration_since(started).as_micros());
        elapsed.and_then(|elapsed| u64::try_from(elapsed).ok()).unwrap_or(0).max(self.clock)
    }

    pub fn notice(&mut self, text: &str) {
        let text = tidy(&text.replace('\n', " "), 600);
        if self.notices.len() < MAX_NOTICES && !self.notices.contains(&text) {
            let gist = self.gists.push(text.as_str().into());
            self.notices.push(text);
            let current = std::mem::replace(&mut self.current, NOTHING);
            self.add(Row { gist, ..Row::new(Kind::Notice, Side::Server, self.now()) }, NOTHING);
            self.current = current;
        }
    }

    fn warn(&mut self, warning: String) {
        self.notice(&warning);
        if self.warnings.len() < MAX_NOTICES && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn add(&mut self, row: Row, under: u32) -> u32 {
        let oldest = self.rows().start;
        let id = self.rows.push(Row { launch: self.current, ..row });
        self.place(id, under);
        if self.rows().start != oldest {
            self.forget_oldest();
        }
        id
    }

    /// Lists a row, in the group of `under` if that is an earlier row.
    fn place(&mut self, id: u32, under: u32) {
        let group = self.row(under).map(|row| row.group).filter(|group| *group < id && self.row(*group).is_some());
        self.edit(group.unwrap_or(NOTHING), |head| head.nested += 1);
        let Some(row) = self.rows.get_mut(id) else { return };
        let list = if row.kind == Kind::Stderr { &mut self.stderr } else { &mut self.timeline };
        list.remove(&Key { group: row.group, id });
        row.group = group.unwrap_or(id);
        list.insert(Key { group: row.group, id });
        self.edit(id, |_| {});
    }

    fn forget_oldest(&mut self) {
        let oldest = self.rows().start;
        for list in [&mut self.timeline, &mut self.stderr] {
            *list = list.split_off(&Key { group: oldest, id: 0 });
        }
        self.marks.forget_before(oldest);
        self.notice("the oldest rows have left the timeline; they are still in the capture and in the report");
    }

    fn edit(&mut self, id: u32, change: impl FnOnce(&mut Row)) {
        let Some(row) = self.rows.get_mut(id) else { return };
        change(row);
        self.version += 1;
        self.changes.push(id);
    }

    /// Gives a record to a row, unless it has one. A `is_required` record is shown even in a full row.
    fn attach(&mut self, record: u32, id: u32, is_required: bool) {
        let unowned = self.records.get_mut(record).filter(|indexed| indexed.row == NOTHING);
        let (Some(indexed), Some(row)) = (unowned, self.rows.get_mut(id)) else { return };
        indexed.row = id;
        if row.chained < MAX_CHAINED || is_required && row.chained < u8::MAX {
            indexed.previous = std::mem::replace(&mut row.latest, record);
            row.chained += 1;
            self.edit(id, |_| {});
        }
    }

    /// Hands a row's records to another, and takes it off the timeline.
    fn merge(&mut self, id: u32, into: u32) {
        let Some(row) = self.row(id).copied() else { return };
        for record in self.records_of(&row) {
            if let Some(indexed) = self.records.get_mut(record) {
                (indexed.row, indexed.previous) = (NOTHING, NOTHING);
            }
            self.attach(record, into, false);
        }
        self.timeline.remove(&Key { group: row.group, id });
        self.edit(id, |row| row.latest = NOTHING);
    }

    fn keep_gist(&mut self, text: &str) -> u32 {
        if text.is_empty() { NOTHING } else { self.gists.push(label(text).into()) }
    }
}

#[derive(Default)]
struct Names(IndexSet<String>);

impl Names {
    /// Stands for every name that came too late to be kept.
    const UNKEPT: u32 = NOTHING - 1;

    fn keep(&mut self, name: &str) -> u32 {
        let name = label(name);
        match self.0.get_index_of(&name) {
            Some(known) => known as u32,
            None if self.0.len() < MAX_NAMES => self.0.insert_full(name).0 as u32,
            None => Names::UNKEPT,
        }
    }

    fn get(&self, name: u32) -> &str {
        self.0.get_index(name as usize).map_or(if name == Names::UNKEPT { "…" } else { "" }, String::as_str)
    }
}

/// Wire text, short and safe enough for a row.
pub fn label(text: &str) -> String {
    tidy(text, 200)
}

fn record_of(location: WireLocation) -> u32 {
    u32::try_from(location.sequence.saturating_sub(1)).unwrap_or(NOTHING)
}

fn micros(at: Duration) -> u64 {
    u64::try_from(at.as_micros()).unwrap_or(u64::MAX)
}
