//! Gives every record a row. The engine's hooks then say what the rows mean; see `messages`.

use super::messages::Link;
use super::{Indexed, Kind, NOTHING, Row, Shared, Status, Trace, record_of};
use crate::capture::injection;
use crate::capture::record::{ActionKind, End, EndReason, Entry, Event, FrameKind, Response};
use crate::engine::Occurrence;
use crate::protocol::Side;
use crate::protocol::names::{header, media};
use crate::state::Table;
use crate::tui::wording;

const MAX_OPEN_EXCHANGES: usize = 65_536;
const MAX_LINKS: usize = 16_384;

/// What the judging thread needs to tell which row something belongs to.
pub struct Indexer {
    pub trace: Shared,
    pub exchanges: Table<u64, u32, MAX_OPEN_EXCHANGES>,
    pub links: Table<Link, u32, MAX_LINKS>,
    /// Occurrences, by finding, that wait for the record at hand to get its row.
    pub unplaced: Vec<(usize, Occurrence)>,
}

/// What is left to do for a record once the engine has had it.
pub struct PendingRecord {
    record: u32,
    exchange: Option<u64>,
    at: u64,
    from: Side,
    is_frame: bool,
    is_end: bool,
}

impl Indexer {
    pub fn new(trace: Shared) -> Indexer {
        Indexer { trace, exchanges: Table::default(), links: Table::default(), unplaced: Vec::new() }
    }

    pub fn before(&mut self, entry: &Entry) -> PendingRecord {
        let trace = &mut *self.trace.lock();
        let address = trace.archive.keep(entry);
        let record = trace.records.push(Indexed { address, row: NOTHING, previous: NOTHING });
        let (event, exchange, at) = (&entry.record.event, entry.record.exchange, entry.record.at);
        trace.clock = trace.clock.max(at);
        match exchange {
            Some(number) => {
                let opened = Row { status: Status::Pending, ..Row::new(Kind::Http, Side::Client, at) };
                let row = *self.exchanges.get_or_insert_with(number, || trace.add(opened, NOTHING));
                trace.note_http(row, record, event, at);
            }
            None => trace.note_other(record, event, at),
        }
        let from = if let Event::Frame(frame) = event { Some(frame.from) } else { None };
        let (is_frame, is_end) = (from.is_some(), matches!(event, Event::End(_)));
        PendingRecord { record, exchange, at, from: from.unwrap_or(Side::Server), is_frame, is_end }
    }

    pub fn after(&mut self, PendingRecord { record, exchange, at, from, is_frame, is_end }: PendingRecord) {
        let mut trace = self.trace.lock();
        if is_frame && trace.owner(record) == NOTHING {
            let exchange_row = exchange.and_then(|number| self.exchanges.get(&number).copied());
            let row = exchange_row.unwrap_or_else(|| trace.add(Row::new(Kind::Stray, from, at), NOTHING));
            trace.attach(record, row, false);
        }
        if let Some(number) = exchange.filter(|_| is_end) {
            self.exchanges.remove(&number);
        }
        drop(trace);
        self.place_findings();
    }

    pub fn place_findings(&mut self) {
        for (finding, occurrence) in self.unplaced.drain(..) {
            let trace = &mut *self.trace.lock();
            let record = record_of(occurrence.evidence.location);
            let Some(row) = trace.key(trace.owner(record)) else { continue };
            trace.edit(row.id, |_| {});
            if !trace.marks.place(finding, occurrence, row, record) {
                trace.notice("frequent findings are still counted, but no longer marked in the timeline");
            }
        }
    }
}

impl Trace {
    fn note_http(&mut self, row: u32, record: u32, event: &Event, at: u64) {
        match event {
            // Its messages may claim it.
            Event::Frame(_) => return,
            Event::Request(request) => {
                let (method, gist) = (self.methods.keep(&request.method), self.keep_gist(&request.url));
                self.edit(row, |row| (row.method, row.gist) = (method, gist));
            }
            Event::Response(response) => self.note_response(row, response, at),
            Event::End(end) => self.note_end(row, end, at),
            Event::Action(action) if action.kind == ActionKind::Inject => {
                let gist = self.keep_gist(&wording::action(action));
                self.add(Row { gist, ..Row::new(Kind::Notice, Side::Server, at) }, row);
            }
            Event::Capture(_) | Event::Tick | Event::Gap(_) | Event::Action(_) => {}
        }
        self.attach(record, row, matches!(event, Event::End(_)));
    }

    fn note_response(&mut self, id: u32, response: &Response, at: u64) {
        let is_stream = response.headers.iter().any(|sent| {
            sent.name.eq_ignore_ascii_case(header::CONTENT_TYPE) && sent.value.starts_with(media::EVENT_STREAM)
        });
        let Some(row) = self.row(id).filter(|row| row.from == Side::Client) else { return };
        let status = match (row.kind, response.status) {
            (Kind::Call, 200..300) => return,
            (Kind::Http, 200..300) if is_stream => Status::Streaming,
            (_, status) => Status::Http(status),
        };
        self.edit(id, |row| (row.status, row.ended) = (status, at));
    }

    fn note_end(&mut self, id: u32, end: &End, at: u64) {
        let Some(row) = self.row(id).copied() else { return };
        let status = match (row.status, end.reason, end.by) {
            (_, EndReason::Undelivered, _) => Status::Undelivered,
            (Status::Streaming, ..) => Status::Http(200),
            (Status::Pending, EndReason::Aborted, Some(Side::Client)) => Status::Cancelled,
            (Status::Pending, EndReason::Aborted, _) => Status::Unanswered,
            _ => return,
        };
        let cause = end.detail.as_deref().filter(|_| status == Status::Undelivered);
        let gist = cause.map_or(row.gist, |cause| self.keep_gist(cause));
        self.edit(id, |row| (row.status, row.ended, row.gist) = (status, at, gist));
    }

    fn note_other(&mut self, record: u32, event: &Event, at: u64) {
        let (kind, from, text) = match event {
            Event::Capture(preamble) => {
                self.version += 1;
                return self.preamble.clone_from(preamble);
            }
            Event::Frame(frame) if frame.kind == FrameKind::Stderr => {
                (Kind::Stderr, frame.from, wording::log_line(frame))
            }
            Event::End(end) => (Kind::Ending, end.by.unwrap_or(Side::Server), wording::ending(end)),
            Event::Gap(gap) => (Kind::Notice, gap.from.unwrap_or(Side::Server), wording::gap(gap)),
            // A row would hide the empty screen, which says where to point the client.
            Event::Action(action) if action.subject == injection::PLAN => return,
            Event::Action(action) => (Kind::Notice, Side::Server, wording::action(action)),
            _ => return,
        };
        let status = match event {
            Event::End(End { reason: EndReason::Undelivered, .. }) => Status::Undelivered,
            Event::End(End { reason: EndReason::Exited, code: Some(code), .. }) if *code != 0 => Status::Failed,
            _ => Status::Done,
        };
        let gist = self.keep_gist(&text);
        let row = self.add(Row { gist, status, message: record, ..Row::new(kind, from, at) }, NOTHING);
        self.attach(record, row, true);
    }
}
