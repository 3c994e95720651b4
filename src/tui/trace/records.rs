//! Gives every record a row. The engine's hooks then say what the rows mean; see `messages`.

use super::clearing::Attempts;
use super::marks::Sighting;
use super::messages::Link;
use super::{Indexed, Kind, NOTHING, Row, Shared, Status, Trace, record_of};
use crate::capture::injection;
use crate::capture::record::{ActionKind, End, EndReason, Entry, Event, FrameKind, Launch, Preamble, Response};
use crate::engine::Occurrence;
use crate::protocol::Side;
use crate::protocol::names::{header, media};
use crate::rules::Judgement;
use crate::state::Table;
use crate::tui::wording;

const MAX_OPEN_EXCHANGES: usize = 65_536;
const MAX_LINKS: usize = 16_384;
const MAX_LAUNCHES: usize = 2048;
const MAX_SESSIONS: usize = 4096;

/// What the judging thread needs to tell which row something in one capture belongs to.
pub struct Indexer {
    pub trace: Shared,
    source: u32,
    name: String,
    /// The trace's number for each launch that the capture names, and for that of the record at hand.
    launches: Table<Option<Launch>, u32, MAX_LAUNCHES>,
    pub launch: u32,
    pub exchanges: Table<u64, u32, MAX_OPEN_EXCHANGES>,
    pub links: Table<Link, u32, MAX_LINKS>,
    /// When the server last served each session that has an id.
    pub sessions: Table<u64, u64, MAX_SESSIONS>,
    pub attempts: Attempts,
    /// A copy of [`super::Marks::rules`], which the engine can read without the lock.
    pub watched: Vec<usize>,
    /// Occurrences, by finding and with their time, that wait for the record at hand to get its row.
    pub unplaced: Vec<(usize, u64, Occurrence)>,
}

/// What is left to do for a record once the engine has had it.
pub struct PendingRecord {
    pub record: u32,
    exchange: Option<u64>,
    at: u64,
    from: Side,
    is_frame: bool,
    is_end: bool,
}

impl Indexer {
    pub fn new(trace: Shared, source: u32, name: String) -> Indexer {
        let (launches, exchanges, links, sessions, attempts, watched, unplaced) = Default::default();
        Indexer {
            trace,
            source,
            name,
            launches,
            launch: NOTHING,
            exchanges,
            links,
            sessions,
            attempts,
            watched,
            unplaced,
        }
    }

    pub fn before(&mut self, entry: &Entry) -> PendingRecord {
        let trace = &mut *self.trace.lock();
        let address = trace.archive.keep(self.source, entry);
        let record = trace.records.push(Indexed { address, row: NOTHING, previous: NOTHING });
        let (event, exchange) = (&entry.record.event, entry.record.exchange);
        self.launch = match (event, self.launches.get(&entry.record.launch).copied()) {
            (Event::Capture(preamble), _) => trace.begin_launch(self.source, record, preamble, &self.name),
            (_, Some(known)) => known,
            (_, None) => trace.begin_launch(self.source, record, &Preamble::new(""), &self.name),
        };
        *self.launches.get_or_insert_with(entry.record.launch, || NOTHING) = self.launch;
        let at = trace.launch(self.launch).map_or(0, |launch| launch.start).saturating_add(entry.record.at);
        (trace.current, trace.clock) = (self.launch, trace.clock.max(at));
        self.watched.extend(&trace.marks.rules[self.watched.len()..]);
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

    pub fn after(&mut self, pending: PendingRecord, judgements: &[Judgement]) {
        let PendingRecord { record, exchange, at, from, is_frame, is_end } = pending;
        let shared = self.trace.clone();
        let trace = &mut *shared.lock();
        trace.current = self.launch;
        if is_frame && trace.owner(record) == NOTHING {
            let exchange_row = exchange.and_then(|number| self.exchanges.get(&number).copied());
            let row = exchange_row.unwrap_or_else(|| trace.add(Row::new(Kind::Stray, from, at), NOTHING));
            trace.attach(record, row, false);
        }
        if let Some(number) = exchange.filter(|_| is_end) {
            self.exchanges.remove(&number);
        }
        self.place_findings(trace);
        let row = trace.owner(record);
        self.attempts.judge(trace, row, judgements);
        if is_end && trace.launch(self.launch).is_some_and(|launch| launch.has_exited) {
            self.attempts.abandon(trace, at);
        }
    }

    pub fn place_findings(&mut self, trace: &mut Trace) {
        for (finding, at, occurrence) in self.unplaced.drain(..) {
            let location = occurrence.evidence.location;
            let record = record_of(location);
            let row = trace.key(trace.owner(record));
            self.attempts.fail(trace, finding, row.map_or(NOTHING, |row| row.id), location.revisions);
            trace.version += 1;
            let (records, version, message) = (trace.records().end, trace.version, occurrence.message.clone());
            let last = &mut trace.marks.found[finding].last;
            *last = Sighting { at: at.max(last.at), row: row.map(|row| row.id), message, records, version };
            let Some(row) = row else { continue };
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
            Event::Response(response) => {
                self.note_reached(at);
                self.note_response(row, response, at);
            }
            Event::End(end) => self.note_end(row, end, at),
            Event::Action(action) if action.kind == ActionKind::Inject => {
                let gist = self.keep_gist(&wording::action(action));
                self.add(Row { gist, ..Row::new(Kind::Notice, Side::Server, at) }, row);
            }
            Event::Capture(_) | Event::Tick | Event::Gap(_) | Event::Action(_) => {}
        }
        self.attach(record, row, matches!(event, Event::End(_)));
    }

    fn note_reached(&mut self, at: u64) {
        let number = self.launch(self.current).map_or(NOTHING, |launch| launch.server);
        let Some(server) = self.current_server() else { return };
        let (since, was_away) = (server.answered.replace(at), std::mem::take(&mut server.is_away));
        // Without one upstream, the answer may be another server's.
        if let Some(since) = since.filter(|_| was_away && server.has_url) {
            self.note_restart(number, since, at, "the server restarted, or can be reached again");
        }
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
        if let Some(server) = self.current_server() {
            server.is_away |= status == Status::Undelivered && row.kind != Kind::Other;
        }
        let cause = end.detail.as_deref().filter(|_| status == Status::Undelivered);
        let gist = cause.map_or(row.gist, |cause| self.keep_gist(cause));
        self.edit(id, |row| (row.status, row.ended, row.gist) = (status, at, gist));
    }

    fn note_other(&mut self, record: u32, event: &Event, at: u64) {
        let (kind, from, text) = match event {
            Event::Frame(frame) if frame.kind == FrameKind::Stderr => {
                (Kind::Stderr, frame.from, wording::log_line(frame))
            }
            Event::End(end) => (Kind::Ending, end.by.unwrap_or(Side::Server), wording::ending(end, Status::Done)),
            Event::Gap(gap) => (Kind::Notice, gap.from.unwrap_or(Side::Server), wording::gap(gap)),
            // A row would hide the empty screen, which says where to point the client.
            Event::Action(action) if action.subject == injection::PLAN => return,
            Event::Action(_) if self.resent(self.current).is_some() => return,
            Event::Action(action) => (Kind::Notice, Side::Server, wording::action(action)),
            _ => return,
        };
        if let Some(launch) = self.launches.get_mut(self.current) {
            launch.has_exited |=
                matches!(event, Event::End(End { reason: EndReason::Exited | EndReason::Undelivered, .. }));
        }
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
