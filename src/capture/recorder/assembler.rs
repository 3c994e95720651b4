//! Makes records of the queue's items.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::framer::Framer;
use super::loss::Loss;
use super::pipes::{Line, Pipe};
use super::queue::{NO_EXCHANGE, Payload, QueueItem};
use crate::capture::record::{End, EndReason, Event, Gap, GapReason, Record};
use crate::protocol::Side;

const TICK: Duration = Duration::from_secs(1);
/// For the unfinished frames of all exchanges together. The one that passes it becomes a gap.
const MAX_UNFINISHED_BYTES: usize = 256 * 1024 * 1024;

#[derive(Default)]
pub struct Assembler {
    /// The request's and the response's body of each open exchange, until they end.
    open: BTreeMap<u64, [Option<Box<Framer>>; 2]>,
    unfinished_bytes: usize,
    lines: [Line; 3],
    /// On stdio, the silence that earns the next tick. It doubles, as a server may idle for days.
    stdio_tick: Option<Duration>,
    last_record_at: u64,
}

impl Assembler {
    /// How long it can go without a batch before a tick is due.
    pub fn timeout(&self) -> Option<Duration> {
        (!self.open.is_empty()).then_some(TICK).or(self.stdio_tick)
    }

    pub fn process(&mut self, batch: &mut Vec<QueueItem>, now: u64, emit: &mut dyn FnMut(Record)) {
        let mut last_record_at = self.last_record_at;
        for QueueItem { at, exchange, payload } in batch.drain(..) {
            let pipe = Pipe::numbered(exchange);
            let owner = (pipe.is_none() && exchange != NO_EXCHANGE).then_some(exchange);
            let own = &mut |event| {
                last_record_at = at;
                crate::failpoint::reach("recorder");
                emit(Record::new(at, owner, event));
            };
            // The proxy ends with its recorder, which a crash in a decoder or in redaction must not cause.
            if catch_unwind(AssertUnwindSafe(|| self.route(pipe, exchange, payload, own))).is_err() {
                emit(Record::new(at, None, Event::Gap(Gap::CRASH)));
            }
        }
        if self.timeout().is_some_and(|due| Duration::from_micros(now.saturating_sub(last_record_at)) >= due) {
            self.stdio_tick = self.stdio_tick.map(|waited| waited.saturating_mul(2));
            last_record_at = now;
            emit(Record::new(now, None, Event::Tick));
        }
        self.last_record_at = last_record_at;
    }

    /// Ends the exchanges that outlive the recording.
    pub fn abandon_all(&mut self, now: u64, emit: &mut dyn FnMut(Record)) {
        while let Some(&exchange) = self.open.keys().next() {
            self.end(exchange, End::new(EndReason::Unknown, None), &mut |event| {
                emit(Record::new(now, Some(exchange), event));
            });
        }
    }

    fn route(&mut self, pipe: Option<Pipe>, exchange: u64, payload: Payload, emit: &mut dyn FnMut(Event)) {
        let Some(pipe) = pipe else { return self.handle(exchange, payload, emit) };
        self.stdio_tick = Some(TICK);
        self.lines[pipe as usize].handle(pipe, payload, emit);
    }

    fn handle(&mut self, exchange: u64, payload: Payload, emit: &mut dyn FnMut(Event)) {
        match payload {
            Payload::Event(Event::Request(request)) => {
                self.open.insert(exchange, [Some(Box::new(Framer::new(Side::Client, &request.headers))), None]);
                emit(Event::Request(request));
            }
            Payload::Event(Event::Response(response)) => {
                if let Some(body) = self.body(exchange, Side::Server) {
                    *body = Some(Box::new(Framer::new(Side::Server, &response.headers)));
                }
                emit(Event::Response(response));
            }
            Payload::Event(Event::End(end)) => self.end(exchange, end, emit),
            Payload::Event(event) => emit(event),
            Payload::Chunk(from, chunk) if self.unfinished_bytes + chunk.len() > MAX_UNFINISHED_BYTES => {
                self.advance(exchange, from, |framer| framer.lose(&Loss::of(&chunk), emit));
            }
            Payload::Chunk(from, chunk) => self.advance(exchange, from, |framer| framer.push(chunk, emit)),
            Payload::Repeat(from, repeat) => self.handle(exchange, Payload::Chunk(from, repeat.into_chunk()), emit),
            Payload::Lost(from, loss) => self.advance(exchange, from, |framer| framer.lose(&loss, emit)),
            Payload::BodyEnd(from) => self.finish_body(exchange, from, true, emit),
            Payload::Unrecorded(frames) => {
                emit(Event::Gap(Gap { reason: GapReason::Overload, from: None, frames, size: None }));
            }
        }
    }

    fn end(&mut self, exchange: u64, end: End, emit: &mut dyn FnMut(Event)) {
        self.finish_body(exchange, Side::Client, false, emit);
        self.finish_body(exchange, Side::Server, end.reason == EndReason::Complete, emit);
        self.open.remove(&exchange);
        emit(Event::End(end));
    }

    fn advance(&mut self, exchange: u64, from: Side, step: impl FnOnce(&mut Framer)) {
        let Some(Some(framer)) = self.body(exchange, from) else { return };
        let before = framer.held();
        step(framer);
        let after = framer.held();
        self.unfinished_bytes = (self.unfinished_bytes + after).saturating_sub(before);
    }

    fn finish_body(&mut self, exchange: u64, from: Side, is_whole: bool, emit: &mut dyn FnMut(Event)) {
        if let Some(framer) = self.body(exchange, from).and_then(Option::take) {
            self.unfinished_bytes = self.unfinished_bytes.saturating_sub(framer.held());
            framer.finish(is_whole, emit);
        }
    }

    fn body(&mut self, exchange: u64, from: Side) -> Option<&mut Option<Box<Framer>>> {
        self.open.get_mut(&exchange).map(|[request, response]| if from == Side::Client { request } else { response })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::Recorder;
    use super::super::queue::Queue;
    use super::*;
    use crate::capture::record::{Header, Request, Response};

    const LIMIT: usize = 8192;

    struct Fixture {
        recorder: Recorder,
        assembler: Assembler,
    }

    impl Fixture {
        fn new() -> Fixture {
            Fixture { recorder: Recorder(Arc::new(Queue::new(LIMIT))), assembler: Assembler::default() }
        }

        /// What the recorder makes of the queue, `later` seconds from now.
        fn drain(&mut self, later: u64) -> Vec<String> {
            let (mut batch, mut seen) = (Vec::new(), Vec::new());
            let now = self.recorder.0.take(&mut batch, Some(Duration::ZERO)).at + later * 1_000_000;
            self.assembler.process(&mut batch, now, &mut |record| {
                seen.push(match record.event {
                    Event::Frame(frame) => frame.text.chars().take(9).collect(),
                    Event::Gap(gap) => format!("{:?} {} {:?}", gap.reason, gap.frames, record.exchange),
                    Event::End(end) => format!("{:?}", end.reason),
                    Event::Tick => "tick".to_owned(),
                    _ => "head".to_owned(),
                });
            });
            seen
        }
    }

    #[test]
    fn a_stream_that_overflows_has_a_gap_and_then_goes_on() {
        let mut fixture = Fixture::new();
        let tap = fixture.recorder.begin(Request::default());
        tap.response(Response {
            headers: vec![Header::new("content-type", "text/event-stream")],
            ..Response::default()
        });
        let mut body = tap.body(Side::Server);
        body.chunk(format!("data: 1\n\ndata: {}", "x".repeat(LIMIT)).as_bytes());
        body.chunk(b"\n\ndata: 3");
        body.chunk(b"3");
        assert_eq!(fixture.drain(0)[..4], ["head", "head", "data: 1\n\n", "Overload 2 Some(1)"]);

        body.chunk(b"3\n\ndata: 4\n\n");
        drop(tap);
        assert_eq!(fixture.drain(0), ["Overload 0 Some(1)", "data: 4\n\n", "Aborted"]);
    }

    #[test]
    fn repeats_of_a_large_body_fit_where_its_copies_would_not() {
        let mut fixture = Fixture::new();
        let list: String = (0..2000).map(|number| format!("tool {number},")).collect();
        fixture.recorder.0.expect_repeats_of(format!("1 {list}").as_bytes());
        for id in ["22", "333"] {
            let tap = fixture.recorder.begin(Request::default());
            tap.response(Response::default());
            tap.body(Side::Server).chunk(format!("{id} {list}").as_bytes());
            tap.end(End::new(EndReason::Complete, None));
        }
        assert_eq!(
            fixture.drain(0),
            ["head", "head", "22 tool 0", "Complete", "head", "head", "333 tool ", "Complete"]
        );
    }

    #[test]
    fn exchanges_that_do_not_fit_are_counted_for_as_long_as_they_last() {
        let mut fixture = Fixture::new();
        drop(fixture.recorder.begin(Request { url: "u".repeat(2 * LIMIT), ..Request::default() }));
        let taps = [fixture.recorder.begin(Request::default()), fixture.recorder.begin(Request::default())];
        assert_eq!(fixture.drain(0), ["head", "Aborted", "Overload 2 None"]);

        taps[0].body(Side::Server).chunk(b"unseen");
        taps[0].body(Side::Client).chunk(b"counted with its head");
        assert_eq!(fixture.drain(0), ["Overload 1 None"]);
    }

    #[test]
    fn every_event_that_is_lost_is_counted_once() {
        let mut fixture = Fixture::new();
        let tap = fixture.recorder.begin(Request::default());
        let headers = vec![Header::new("content-type", "text/event-stream")];
        tap.response(Response { headers, ..Response::default() });
        let (mut body, filler) = (tap.body(Side::Server), format!("data: {}\n\n", "x".repeat(LIMIT)));
        body.chunk(filler.as_bytes());
        body.chunk("data: 1\r\n\r\n".repeat(500).as_bytes());
        assert_eq!(fixture.drain(0)[2..], ["data: xxx", "Overload 500 Some(1)"]);
        body.chunk(b"data: 2\n\n");
        assert_eq!(fixture.drain(0), ["data: 2\n\n"]);
    }

    #[test]
    fn every_line_that_is_lost_is_counted_once() {
        let mut fixture = Fixture::new();
        let pipes = fixture.recorder.pipes();
        let mut overflow = |chunks: &[&str]| {
            pipes.chunk(Pipe::Stdin, ("x".repeat(LIMIT) + "\n").as_bytes());
            chunks.iter().for_each(|chunk| pipes.chunk(Pipe::Stdout, chunk.as_bytes()));
            fixture.drain(0).split_off(1)
        };
        assert_eq!(overflow(&[&"{}\n".repeat(500), "{", "}\n\n{"]), ["Overload 502 None"]);
        assert_eq!(overflow(&["}\n{}\n{"]), ["Overload 2 None"]);
        pipes.chunk(Pipe::Stdout, b"}\nwhole\n");
        assert_eq!(fixture.drain(0), ["Overload 0 None", "whole"]);
    }

    #[test]
    fn time_is_recorded_only_while_something_is_open() {
        let mut fixture = Fixture::new();
        let tap = fixture.recorder.begin(Request::default());
        assert_eq!(fixture.drain(2), ["head", "tick"]);
        drop(tap);
        assert_eq!(fixture.drain(9), ["Aborted"]);
    }
}
