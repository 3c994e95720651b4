//! The records of one HAR entry.

use std::collections::VecDeque;
use std::time::Duration;

use super::charset;
use super::model::{self, Chunk, EventSourceMessage};
use super::parts::{
    Recorder, after, bytes_of, declared_length, form_of, headers_of, is_cut, session_in, size, stated_end,
};
use crate::capture::correlation::Correlation;
use crate::capture::import::{ending, frame, not_recorded, rebuilt, rebuilt_event, too_large};
use crate::capture::record::{Event, FrameKind, HeadersKnown, MAX_FRAME_BYTES, Request, Response, Secret, value_of};
use crate::protocol::names::{header, media};
use crate::protocol::{Side, idle};
use crate::syntax::sse::{self, Piece, Splitter};

pub struct Step {
    /// Microseconds since 1970. `None` for an event of a stream that was recorded without times.
    pub at: Option<i64>,
    pub event: Event,
    /// The messages in a request's body, or in an event.
    pub correlations: Vec<Correlation>,
    pub secrets: Vec<Secret>,
    pub launch: Option<crate::capture::record::Launch>,
}

impl Step {
    pub fn weight(&self) -> usize {
        size_of::<Step>() + self.correlations.len() * size_of::<Correlation>() + self.event.weight()
    }
}

#[derive(Default)]
pub struct Flow {
    pub index: u64,
    pub start: i64,
    pub end: i64,
    /// Its times are those of a capture, and need no correction.
    pub is_exact: bool,
    pub is_http: bool,
    pub method: String,
    /// Equal for the exchanges of one session, as far as that can be told.
    pub session: String,
    /// Its requests are answered on another exchange.
    pub accepted: bool,
    /// What the client sent in it.
    pub posted: Vec<Correlation>,
    pub steps: VecDeque<Step>,
}

impl Flow {
    pub fn new(index: u64, entry: model::Entry, recorder: Recorder) -> Flow {
        let start = entry.started_date_time.as_microsecond();
        let timings = entry.timings.unwrap_or_default();
        let phases = [timings.blocked, timings.dns, timings.connect, timings.send, timings.wait];
        let head = after(start, phases.into_iter().flatten().filter(|phase| *phase > 0.0).sum());
        let end = after(start, entry.time.unwrap_or(0.0)).max(head);
        let mut response = entry.response.unwrap_or_default();
        let status = response.status.and_then(|status| u16::try_from(status).ok()).filter(|status| *status > 0);
        let method = entry.request.method.clone();

        let mut flow =
            Flow { index, start, end, method, is_http: true, accepted: status == Some(202), ..Flow::default() };
        // A browser lists only provisional headers for a request that it could not send.
        flow.add_request(entry.request, entry.server_address, recorder, recorder.is_browser() && status.is_none());
        let stated = stated_end(&response);
        let messages = entry.event_source_messages.unwrap_or_default();
        let text = response.content.as_ref().and_then(|content| content.text.as_ref());
        // A body cannot be judged without the status that it came with.
        if status.is_none() && (!messages.is_empty() || text.is_some_and(|text| !text.0.is_empty())) {
            flow.push(Some(head), not_recorded(Some(Side::Server), messages.len().max(1) as u64));
        }
        let is_whole = status.is_some_and(|status| {
            let (headers, headers_known) = headers_of(response.headers.take(), recorder);
            let http_version = response.http_version.take().unwrap_or_default();
            let sent = Response { status, http_version, headers, headers_known };
            flow.add_response(head, sent, response, messages, recorder)
        });
        flow.push(Some(end), Event::End(stated.unwrap_or(ending(is_whole))));
        flow
    }

    /// Stands for an entry that cannot be read.
    pub fn lost(index: u64, entry: &model::Entry) -> Flow {
        let start = entry.started_date_time.as_microsecond();
        let mut flow = Flow { index, start, end: start, ..Flow::default() };
        flow.push(Some(start), not_recorded(None, 1));
        flow
    }

    fn push(&mut self, at: Option<i64>, event: Event) {
        let correlations = match &event {
            Event::Frame(frame) if frame.kind == FrameKind::Event => {
                let event = sse::Event::parse(&frame.text);
                let data = event.data.as_deref().unwrap_or_default();
                if event.name == Some("endpoint") {
                    self.session = session_in(data.trim());
                }
                Correlation::all_of(data)
            }
            _ => Vec::new(),
        };
        self.steps.push_back(Step { at, event, correlations, secrets: Vec::new(), launch: None });
    }

    fn add_request(
        &mut self,
        request: model::Request,
        server_address: Option<String>,
        recorder: Recorder,
        provisional: bool,
    ) {
        let (headers, known) = headers_of(request.headers, recorder);
        let headers_known = if provisional { HeadersKnown::Only(Vec::new()) } else { known };
        let url = request.url.lossy();
        self.session = value_of(&headers, header::SESSION_ID).map_or_else(|| session_in(&url), str::to_owned);
        let content = request.post_data.unwrap_or_default();
        let form = content.params.as_deref().filter(|params| !params.is_empty()).map(form_of);
        let length = declared_length(&headers).or(size(request.body_size).filter(|size| *size > 0));
        let says_empty = size(request.body_size) == Some(0) && recorder == Recorder::Other;
        let body = match (bytes_of(content).filter(|bytes| !bytes.is_empty()), form) {
            (Some(bytes), _) if !is_cut(&bytes, length, recorder) => Some(frame(Side::Client, FrameKind::Body, bytes)),
            (None, Some(form)) => Some(rebuilt(Side::Client, FrameKind::Body, form.into_bytes())),
            (None, None) if length.map_or(self.method != "POST" || says_empty, |length| length == 0) => None,
            _ => Some(not_recorded(Some(Side::Client), 1)),
        };
        let (method, http_version) = (request.method, request.http_version.unwrap_or_default());
        let request =
            Request { method, url, http_version, headers, headers_known, server_address, ..Request::default() };
        self.push(Some(self.start), Event::Request(request));
        if let Some(Event::Frame(frame)) = &body {
            self.posted = Correlation::all_of(&frame.text);
        }
        body.into_iter().for_each(|body| self.push(Some(self.start), body));
    }

    /// Returns whether the response is known to have been finished by the server.
    fn add_response(
        &mut self,
        at: i64,
        head: Response,
        rest: model::Response,
        messages: Vec<EventSourceMessage>,
        recorder: Recorder,
    ) -> bool {
        let content = rest.content.unwrap_or_default();
        let media_type = value_of(&head.headers, header::CONTENT_TYPE).or(content.mime_type.as_deref());
        let is_stream =
            media_type.is_some_and(|name| name.trim().to_ascii_lowercase().starts_with(media::EVENT_STREAM));
        let may_be_misread = content.encoding.is_none() && media_type.is_some_and(|name| recorder.may_misread(name));
        let declared = declared_length(&head.headers);
        let length = size(content.size).filter(|size| *size > 0).or(declared);
        let bodiless = matches!(head.status, 204 | 304) || self.method == "HEAD" || length == Some(0);
        let bytes = bytes_of(content);
        // Recorders also write an empty text for a stream that they did not keep, so that takes more proof.
        let lasted = Duration::from_micros(self.end.abs_diff(at));
        let was_silent = size(rest.body_size) == Some(0) && idle::is_common_timeout(lasted);
        let sure_of_empty =
            bytes.is_some() && recorder == Recorder::Other && (!is_stream || rest.chunks.is_some() || was_silent);
        let bytes = bytes.unwrap_or_default();
        let sent_more =
            length.or(size(rest.body_size).filter(|_| recorder == Recorder::Other)).is_some_and(|size| size > 0);
        self.push(Some(at), Event::Response(head));

        if bytes.is_empty() && !messages.is_empty() {
            self.add_messages(messages);
            return self.is_answered();
        }
        let mut is_missing = match bytes.is_empty() {
            true => !bodiless && (sent_more || !sure_of_empty),
            false => is_cut(&bytes, length, recorder),
        };
        if is_stream {
            let sent = if may_be_misread { charset::restore(bytes) } else { Some(bytes) };
            is_missing |= sent.is_none();
            self.add_events(&sent.unwrap_or_default(), rest.chunks.as_deref().unwrap_or_default(), is_missing);
            self.time_events(&messages);
        } else if !bytes.is_empty() && !is_missing {
            let last_chunk = rest.chunks.iter().flatten().last().map(|chunk| after(self.start, chunk.t));
            let mut body = frame(Side::Server, FrameKind::Body, bytes);
            if let Event::Frame(frame) = &mut body {
                frame.partial = rest.aborted.is_some();
            }
            self.push(last_chunk.or(Some(self.end)), body);
        }
        // What an acknowledgement leaves out cannot have been a message.
        if is_missing && !self.accepted {
            let is_certain =
                !is_stream || sent_more || self.posted.iter().any(|correlation| correlation.asks().is_some());
            self.push(Some(at), not_recorded(Some(Side::Server), is_certain.into()));
        }
        !is_missing && (!is_stream || rest.chunks.is_some() || declared.is_some() || self.is_answered())
    }

    fn add_events(&mut self, mut bytes: &[u8], chunks: &[Chunk], is_cut: bool) {
        let fits = chunks.iter().try_fold(0, |sum: usize, chunk| sum.checked_add(chunk.n)) == Some(bytes.len());
        let timed = chunks.iter().map(|chunk| (Some(after(self.start, chunk.t)), chunk.n));
        let arrivals = if fits { timed.collect() } else { vec![(None, bytes.len())] };
        let event_of = |piece| match piece {
            Piece::Event(raw) => frame(Side::Server, FrameKind::Event, raw),
            Piece::Oversized { size } => too_large(Side::Server, size),
        };
        let mut splitter = Splitter::new(MAX_FRAME_BYTES);
        for &(at, length) in &arrivals {
            let chunk = bytes.split_off(..length).unwrap_or_default();
            splitter.push(chunk, |piece| self.push(at, event_of(piece)));
        }
        if let Some(mut unfinished) = splitter.finish().filter(|_| !is_cut).map(event_of) {
            if let Event::Frame(frame) = &mut unfinished {
                frame.partial = true;
            }
            self.push(arrivals.last().and_then(|(at, _)| *at), unfinished);
        }
    }

    /// Chrome lists when each event with data came, even beside the stream's text.
    fn time_events(&mut self, messages: &[EventSourceMessage]) {
        if messages.is_empty() {
            return;
        }
        let has_data = |step: &&mut Step| matches!(&step.event, Event::Frame(frame) if step.at.is_none() && !frame.partial && sse::Event::parse(&frame.text).data.is_some());
        let events: Vec<_> = self.steps.iter_mut().filter(has_data).collect();
        if events.len() == messages.len() {
            events.into_iter().zip(messages).for_each(|(step, message)| step.at = message.arrival(self.start));
        }
    }

    fn add_messages(&mut self, messages: Vec<EventSourceMessage>) {
        // A browser repeats the last id on every later event.
        let mut last_id = String::new();
        for message in messages {
            let at = message.arrival(self.start);
            let id = message.event_id.unwrap_or_default();
            let mut fields = format!("event: {}\n", message.event_name.as_deref().unwrap_or("message"));
            if id != last_id {
                fields += &format!("id: {id}\n");
            }
            last_id = id;
            // Chrome's sanitized export leaves out the data.
            let event = message.data.map(|data| rebuilt_event(&fields, &data.0));
            self.push(at, event.unwrap_or(not_recorded(Some(Side::Server), 1)));
        }
    }

    /// Whether the stream holds as many responses as were asked for, so that it had no reason to go on.
    fn is_answered(&self) -> bool {
        let asked = self.posted.iter().filter_map(Correlation::asks).count();
        asked > 0
            && self.steps.iter().flat_map(|step| &step.correlations).filter_map(Correlation::answers).count() >= asked
    }
}

impl EventSourceMessage {
    fn arrival(&self, start: i64) -> Option<i64> {
        self.time.map(|seconds| after(0, seconds * 1000.0)).filter(|at| *at >= start)
    }
}
