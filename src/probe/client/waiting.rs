//! Sends requests and waits for their replies, and tells a slow answer from a dead server.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::json;

use super::{Connection, InFlight, OrSkip, Outcome, Pending, Probe, Stop, task_id};
use crate::capture::provocation;
use crate::probe::context::load_adjusted;
use crate::probe::{ProbeRequest, Reply};
use crate::protocol::names::{header, meta};
use crate::state::{ListKind, Transport};

/// After two later requests have been answered, a cheap one is waited for this much longer.
const GRACE: Duration = Duration::from_millis(20);
/// Its answer still counts if it comes within this time, while other cases run.
const LATE_ANSWER_TIME: Duration = Duration::from_millis(500);
/// A dying server resets connections for a moment before it refuses them.
const RESET_RETRY_DELAY: Duration = Duration::from_millis(200);
/// `npx` and `uvx` may have to download the server first.
const LAUNCH_TIMEOUT_FACTOR: u32 = 6;
const MAX_RESUMPTIONS: usize = 16;

impl Probe {
    pub fn send(&mut self, request: ProbeRequest) -> Outcome<Reply> {
        self.logging_in(|probe| {
            let pending = probe.start(request.clone())?;
            probe.wait(pending)
        })
    }

    /// Sends it without waiting. A probe's call of a tool that is barred never gets past this.
    pub fn start(&mut self, request: ProbeRequest) -> Outcome<Pending> {
        let calls = request.messages().iter().filter(|message| message["method"] == "tools/call");
        let mut names = calls.filter_map(|call| call["params"]["name"].as_str());
        if self.user.is_none() && names.any(|name| !self.server.may_call(name)) {
            return Err(Stop::skipped("the tool is not allowed; name it with --allow-tool"));
        }
        let number = self.transmit(&request)?;
        self.note_request(number, &request);
        let ids = Vec::from_iter(request.messages().iter().filter_map(|message| message.get("id").cloned()));
        let is_request = !ids.is_empty() || request.raw.is_some();
        let flight = InFlight {
            ids,
            progress_token: request.json["params"]["_meta"][meta::PROGRESS_TOKEN].clone(),
            is_request,
            is_uncounted: request.is_uncounted,
            is_over: !is_request && !self.server.is_http(),
            ..InFlight::default()
        };
        self.flights.insert(number, flight);
        if !request.is_uncounted {
            self.traffic.exchanges += u64::from(is_request || self.server.is_http());
            self.traffic.messages += u64::from(request.method == Method::POST);
        }
        Ok(Pending(number))
    }

    /// Waits for the reply up to the timeout, after which the capture records that we gave up.
    pub fn wait(&mut self, pending: Pending) -> Outcome<Reply> {
        if self.user.is_some() {
            return self.wait_while_active(pending);
        }
        let is_launching = self.startup.is_none() && !self.server.is_http();
        let timeout = self.context.timeout() * if is_launching { LAUNCH_TIMEOUT_FACTOR } else { 1 };
        self.follow_stream(pending, timeout)?;
        self.collect_or_time_out(pending)
    }

    /// Takes the reply if it is there, and otherwise takes the timeout to have passed.
    pub fn collect_or_time_out(&mut self, pending: Pending) -> Outcome<Reply> {
        if self.is_over(pending) {
            return Ok(self.collect(pending));
        }
        self.has_timed_out = true;
        if !self.is_open {
            self.is_lost = true;
            return Err(Stop::skipped("the server did not answer the first request in time; see --timeout"));
        }
        // A server that answers nothing at all has one fault, and not one for each request.
        self.check_alive()?;
        if self.flight(pending).is_some_and(|flight| !flight.is_over && flight.progress == 0) {
            self.give_up(pending, provocation::TIMED_OUT);
        }
        self.note_timeout(pending);
        self.cancel(pending)
    }

    /// Waits for a call that may rightly run long, and cancels it without blame after `timeout`.
    pub fn wait_or_cancel(&mut self, pending: Pending, timeout: Duration) -> Outcome<Reply> {
        if self.follow_stream(pending, load_adjusted(timeout))? {
            return Ok(self.collect(pending));
        }
        self.note_timeout(pending);
        self.cancel(pending)
    }

    /// For cheap input that the server may drop in silence, which later round trips show sooner than
    /// a timeout. Streamable HTTP owes every POST a response.
    pub fn send_droppable(&mut self, request: ProbeRequest) -> Outcome<Reply> {
        // A list that was slow before is not cheap.
        let is_list = request.json["method"].as_str().and_then(ListKind::listed_by).is_some();
        let usual = if is_list { self.list_time } else { Duration::ZERO };
        let pending = self.start(request)?;
        if self.server.transport == Transport::StreamableHttp {
            return self.wait(pending);
        }
        if usual >= self.context.options.timeout {
            return self.wait_or_cancel(pending, GRACE);
        }
        if self.server.is_http() {
            self.await_head(pending)?;
            // A refusal is over only when its body has been read.
            self.await_either(pending, |_, flight| flight.reply.status < Some(300))?;
        }
        for _ in 0..2 {
            if !self.listen(Duration::ZERO, |probe| probe.is_over(pending))? {
                self.check_alive()?;
            }
        }
        if !self.listen(load_adjusted(GRACE) + usual * 2, |probe| probe.is_over(pending))? {
            self.give_up(pending, provocation::OVERTAKEN);
            self.late_answer_deadline = Instant::now() + load_adjusted(LATE_ANSWER_TIME);
        }
        Ok(self.collect(pending))
    }

    /// Waits for no more than the status and headers of an HTTP response that is a stream.
    pub fn head(&mut self, request: ProbeRequest) -> Outcome<Reply> {
        let pending = self.start(request)?;
        self.await_head(pending)?;
        let is_stream =
            |reply: &Reply| reply.header(header::CONTENT_TYPE).is_some_and(crate::capture::recorder::is_event_stream);
        if self.flight(pending).is_some_and(|flight| flight.reply.status.is_some() && !is_stream(&flight.reply)) {
            self.listen(self.timeout(), |probe| probe.is_over(pending))?;
        }
        Ok(self.hang_up(pending))
    }

    pub fn flight(&self, pending: Pending) -> Option<&InFlight> {
        self.flights.get(&pending.0)
    }

    pub fn is_over(&self, pending: Pending) -> bool {
        self.flight(pending).is_none_or(|flight| flight.is_over)
    }

    /// Waits up to the timeout for the request to end, or for `is_done`.
    pub fn await_either(&mut self, pending: Pending, is_done: impl Fn(&Probe, &InFlight) -> bool) -> Outcome<bool> {
        self.listen(self.timeout(), |probe| {
            probe.flight(pending).is_none_or(|flight| flight.is_over || is_done(probe, flight))
        })
    }

    /// Cancels the request as its era and transport require. It stays in flight, so that a late reply still arrives.
    pub fn send_cancel(&mut self, pending: Pending) -> Outcome {
        let id = self.flight(pending).filter(|flight| !flight.is_over).and_then(|flight| flight.ids.first().cloned());
        match (&mut self.connection, id) {
            (Connection::Http(http), _) if self.revision.is_stateless() => http.hang_up(pending.0),
            (_, Some(id)) => {
                let request =
                    self.uncounted(|probe| probe.notification("notifications/cancelled", json!({"requestId": id})));
                let sent = self.start(request)?;
                self.await_head(sent)?;
                self.collect(sent);
            }
            (_, None) => {}
        }
        Ok(())
    }

    pub fn cancel(&mut self, pending: Pending) -> Outcome<Reply> {
        self.send_cancel(pending)?;
        Ok(self.forget(pending))
    }

    /// Hangs up. Whether a response came first is a race, so it is not counted.
    pub fn forget(&mut self, pending: Pending) -> Reply {
        self.flights.entry(pending.0).and_modify(|flight| flight.is_uncounted = true);
        self.hang_up(pending)
    }

    pub fn hang_up(&mut self, pending: Pending) -> Reply {
        if let Connection::Http(http) = &mut self.connection {
            http.hang_up(pending.0);
        }
        self.collect(pending)
    }

    /// Fails with [`Stop::Gone`] unless the server answers a harmless request.
    pub fn check_alive(&mut self) -> Outcome {
        let is_askable = self.is_open || self.startup.is_some() && !self.server.is_http();
        if self.is_closing || !is_askable {
            return if self.is_lost { Err(Stop::Gone) } else { Ok(()) };
        }
        for is_last_try in [false, false, true] {
            let flight = self.send_liveness_check()?;
            match flight.error {
                // A server may end a session whenever it likes.
                None if self.session.is_some() && flight.reply.status >= Some(400) => break,
                None if !self.is_lost => return Ok(()),
                None => break,
                Some(error) if error.is_refused => {
                    self.action(provocation::GONE, None);
                    break;
                }
                Some(_) if is_last_try => {}
                Some(_) => std::thread::sleep(load_adjusted(RESET_RETRY_DELAY)),
            }
        }
        self.is_lost = true;
        Err(Stop::Gone)
    }

    fn send_liveness_check(&mut self) -> Outcome<InFlight> {
        // The end of an HTTP+SSE stream does not say whether the server has gone too.
        let was_lost = self.server.transport == Transport::HttpSse && std::mem::take(&mut self.is_lost);
        self.action(provocation::CHECKING, None);
        let pending = self.start(self.uncounted(Probe::harmless))?;
        let has_head = |flight: &InFlight| flight.reply.status.is_some();
        let is_done = |probe: &Probe| probe.is_over(pending) || was_lost && probe.flight(pending).is_some_and(has_head);
        let is_answered = match self.listen(self.context.timeout() * 2, is_done) {
            Err(Stop::Gone) if self.server.transport == Transport::HttpSse && !was_lost => {
                return self.send_liveness_check();
            }
            listened => listened?,
        };
        self.is_lost |= was_lost;
        if !is_answered {
            self.action(provocation::STALLED, None);
            (self.is_lost, self.has_timed_out) = (true, true);
        }
        Ok(self.flights.remove(&pending.0).unwrap_or_default())
    }

    pub(super) fn transmit(&mut self, request: &ProbeRequest) -> Outcome<u64> {
        if self.is_lost {
            return Err(Stop::Gone);
        }
        if self.context.is_out_of_time() && !self.is_ending {
            return Err(Stop::OutOfTime);
        }
        self.charge(request)?;
        self.sent += 1;
        match &mut self.connection {
            Connection::Http(http) => http.send(self.sent, request).map_err(Stop::skipped)?,
            Connection::Stdio(process) => {
                self.context.request_rate.wait();
                request.actions.iter().for_each(|action| self.record.recorder.action(action.clone()));
                process.write(request.body());
            }
            Connection::Unstarted(why) => return Err(Stop::skipped(why)),
        }
        Ok(self.sent)
    }

    pub(super) fn await_head(&mut self, pending: Pending) -> Outcome<bool> {
        self.await_either(pending, |_, flight| flight.reply.status.is_some())
    }

    /// A server of the handshake era may close a stream and expect the client to come back for the rest.
    pub(super) fn follow_stream(&mut self, pending: Pending, timeout: Duration) -> Outcome<bool> {
        for _ in 0..MAX_RESUMPTIONS {
            if !self.listen(timeout, |probe| probe.is_over(pending))? {
                return Ok(false);
            }
            let flight = self.flights.get_mut(&pending.0).or_skip("its reply was collected twice")?;
            let is_owed = !flight.ids.is_empty() && !self.revision.is_stateless();
            let Some(event_id) = flight.event_id.take().filter(|_| is_owed) else { break };
            let retry = flight.retry;
            self.pause(retry)?;
            let request = self.http(Method::GET).header(header::LAST_EVENT_ID, &event_id);
            if let Connection::Http(http) = &mut self.connection {
                http.send(pending.0, &request).map_err(Stop::skipped)?;
                self.flights.entry(pending.0).and_modify(|flight| flight.is_over = false);
            }
        }
        Ok(true)
    }

    fn give_up(&mut self, pending: Pending, why: &str) {
        if let Some(id) = self.flight(pending).and_then(|flight| flight.ids.first()) {
            self.action(why, Some(id.to_string()));
        }
    }

    pub(super) fn collect(&mut self, pending: Pending) -> Reply {
        let flight = self.flights.remove(&pending.0).unwrap_or_default();
        self.noted(pending).filter(|_| !flight.is_uncounted).into_iter().for_each(|sent| sent.note(&flight.reply));
        self.traffic.messages += u64::from(!flight.is_uncounted && !flight.reply.response.is_null());
        self.volatile.extend(task_id(&flight.reply).and_then(|id| id.as_str()).map(str::to_owned));
        flight.reply
    }
}
