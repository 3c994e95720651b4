//! Follows each server through the run. It gets every hook after the checks, whose faults it reads.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use url::Url;

use super::dropped::Dropped;
use super::http::HttpState;
use super::page::Page;
use super::process::Process;
use super::requests::is_invalid;
use super::tasks::TaskCall;
use super::{HostTools, Outcome, Problem};
use crate::capture::origin::Origin;
use crate::capture::provocation;
use crate::capture::record::{Action, End, FrameKind, Gap, Preamble};
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::protocol::oauth::address;
use crate::rulebook::Rule;
use crate::rules::connection::stderr::Stderr;
use crate::rules::connection::{self, Failure};
use crate::rules::{Check, Findings};
use crate::state::tasks::MAX_TASKS;
use crate::state::{
    AttemptRank, Call, Context, Counter, Exchange, Id, Message, Pairing, RawFrame, RefusalKind, Server, Table,
    ToolList, Transport, WireLocation,
};
use crate::syntax::json::Value;
use crate::syntax::sse;
use crate::syntax::text::tidy;

/// A capture with more servers makes the run incomplete.
pub const MAX_SERVERS: usize = 1024;
const LONGEST_NAME: usize = 60;
const LONGEST_ADDRESS: usize = 200;
const LONGEST_SENTENCE: usize = 600;
/// Per server and capture. Later problems are findings all the same.
const KEPT_PROBLEMS: usize = 16;

/// A server, with what only the tracker needs to know of it.
#[derive(Default)]
pub struct TrackedServer {
    pub server: Server,
    pub url: Option<Url>,
    pub http: HttpState,
    pub page: Page,
    /// Where the client of a stdio server closed stdin or sent a signal, while the server was still there.
    pub client_left: Option<WireLocation>,
    /// The sequence number of the latest result that was counted as valid, and as what.
    pub counted: Option<(u64, Counter)>,
    /// By task id. The call of a task that is forgotten keeps its count.
    pub tasks: Table<Id, TaskCall, MAX_TASKS>,
    /// The user has stopped mcplint's own client, so what it gives up has not timed out.
    pub is_interrupted: bool,
    /// Some result of its was seen together with the request.
    pub has_answered: bool,
    pub problems: Vec<Problem>,
    pub tool_list: ToolList,
    pub hosts: Arc<[HostTools]>,
    /// A probe is past its opening, and its own rules report what goes wrong in its cases.
    pub is_muted: bool,
}

#[derive(Default)]
pub struct Tracker {
    /// By address, which is empty on stdio and where the source has no URLs.
    pub(super) servers: IndexMap<String, TrackedServer>,
    /// By endpoint number, its index in `servers`.
    indices: Table<u64, usize, MAX_SERVERS>,
    /// The endpoint of the latest hook, which is nearly always that of the next.
    latest: Option<(u64, usize)>,
    /// By address, the server that redirected a client there.
    pub(super) redirected: Table<String, usize, MAX_SERVERS>,
    pub(super) upstream: Option<Url>,
    command: Option<String>,
    origin: Origin,
    pub configured_name: Option<String>,
    /// A host launches a bridge as it does a stdio server, so one launch may excuse another.
    is_bridged: bool,
    pub(super) process: Option<Process>,
    /// The log of the HTTP server that the proxy started.
    pub(super) launched_log: Stderr,
    pub(super) dropped: Vec<Dropped>,
    /// mcplint played the server, so there is nothing to say of it.
    is_off: bool,
    is_probe: bool,
    /// How many probe cases have begun, the opening included.
    cases: u64,
    has_gap: bool,
    pub is_overfull: bool,
}

impl TrackedServer {
    pub fn fail(&mut self, failure: Option<Failure>, out: &mut Findings) {
        let Some(failure) = failure.filter(|_| !self.is_muted) else { return };
        failure.report(out);
        let is_known = |kept: &Problem| kept.rule.is_some_and(|rule| rule.is(failure.rule));
        if self.problems.len() < KEPT_PROBLEMS && !self.problems.iter().any(is_known) {
            self.problems.push(problem_of(&failure));
        }
    }
}

fn problem_of(failure: &Failure) -> Problem {
    let diagnosis = &failure.diagnosis;
    Problem {
        rule: Some(failure.rule.into()),
        side: diagnosis.side,
        topic: diagnosis.topic.to_owned(),
        source: 0,
        stage: failure.stage,
        cause: tidy(&diagnosis.cause, LONGEST_SENTENCE),
        cure: tidy(&diagnosis.cure, LONGEST_SENTENCE),
        is_certain: failure.is_certain(),
        excuse: failure.excuse,
    }
}

impl Tracker {
    pub fn begin(&mut self, preamble: &Preamble) {
        self.is_off = preamble.plays.contains(&Side::Server);
        self.is_probe = preamble.is_probe();
        self.upstream = preamble.upstream.as_ref().and_then(|url| url.parse().ok());
        self.command = (!preamble.command.is_empty()).then(|| preamble.command.join(" "));
        self.configured_name = preamble.name.as_ref().map(|name| tidy(name, LONGEST_ADDRESS));
        self.is_bridged = preamble.bridged;
        self.origin = Origin::of(&preamble.source);
    }

    /// Traffic of any server went unseen.
    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    /// The stdio server answered `call`, but the source does not say with what.
    pub fn note_unseen_on_pipe(&mut self, call: &Call) {
        self.servers.get_mut("").into_iter().for_each(|tracked| tracked.note_unseen(call));
    }

    /// Judges a message of which only the size is known. On stdio there is no `endpoint`.
    pub fn judge_gap(&mut self, gap: &Gap, location: WireLocation, endpoint: Option<u64>, out: &mut Findings) {
        let index = endpoint.map_or(self.servers.get_index_of(""), |number| self.index_of_endpoint(number));
        if let Some(tracked) = index.map(|index| &mut self.servers[index]) {
            tracked.fail(connection::message_too_large(gap, location, &tracked.server, out), out);
        }
    }

    /// Returns true if the stdio server ended before it wrote anything, so that the client's words reached nobody.
    pub fn died_silent(&self) -> bool {
        self.process.as_ref().is_some_and(Process::died_silent)
    }

    /// Returns the index in `servers` of the server of the hook at hand.
    #[inline]
    pub(super) fn index(&mut self, cx: &Context) -> Option<usize> {
        match self.latest {
            Some((number, index)) if number == cx.endpoint.number => Some(index),
            _ => self.find(cx),
        }
    }

    #[inline]
    pub(super) fn server(&mut self, cx: &Context) -> Option<&mut TrackedServer> {
        let index = self.index(cx)?;
        Some(&mut self.servers[index])
    }

    #[cold]
    fn find(&mut self, cx: &Context) -> Option<usize> {
        // What is not MCP has an endpoint without a number.
        let number = Some(cx.endpoint.number).filter(|number| *number > 0)?;
        let index = match self.indices.get(&number) {
            Some(index) => *index,
            None if cx.endpoint.url.is_some() => self.index_of(cx.endpoint.url.as_ref())?,
            // The stream that announced this URL of HTTP+SSE was not seen, or not whole.
            None => {
                let url = cx.exchange.and_then(|exchange| exchange.url.as_ref());
                let is_at_site = |other: &TrackedServer| other.url.as_ref().map(Url::origin) == url.map(Url::origin);
                self.servers.values().rposition(is_at_site).or_else(|| self.index_of(url))?
            }
        };
        if cx.session.transport == Transport::Stdio {
            self.process.get_or_insert_default();
        }
        self.indices.insert(number, index);
        self.latest = Some((number, index));
        Some(index)
    }

    pub(super) fn index_of_endpoint(&mut self, number: u64) -> Option<usize> {
        self.indices.get(&number).copied().or_else(|| self.index_of(Some(&self.upstream.clone()?)))
    }

    pub(super) fn known_index(&self, url: &Url) -> Option<usize> {
        let key = address(url);
        self.servers.get_index_of(&key).or(self.redirected.get(&key).copied())
    }

    pub(super) fn index_of(&mut self, url: Option<&Url>) -> Option<usize> {
        let key = url.map(address).unwrap_or_default();
        if let Some(index) = url.map_or(self.servers.get_index_of(""), |url| self.known_index(url)) {
            return Some(index);
        }
        self.is_overfull |= self.servers.len() == MAX_SERVERS;
        if self.is_off || self.is_overfull {
            return None;
        }
        let address = url.map(|_| key.clone()).or(self.command.clone());
        let server = Server { address, ..Server::default() };
        let tracked = TrackedServer { server, url: url.cloned(), is_muted: self.cases > 1, ..TrackedServer::default() };
        Some(self.servers.insert_full(key, tracked).0)
    }

    /// Gives the verdicts that had to wait for the end of the run.
    pub fn conclude(&mut self, out: &mut Findings) {
        self.report_dropped(None, out);
        for index in 0..self.servers.len() {
            let is_detour = self.is_detour(&self.servers[index]);
            // A test of the server's routing looks just like a second server at a wrong path.
            let may_be_test = self.open_siblings(&self.servers[index]).next().is_some();
            let tracked = &mut self.servers[index];
            tracked.server.has_gap |= self.has_gap;
            tracked.is_muted = false;
            // A probe's cases are meant to be refused, and its own rules report what goes wrong in them.
            let is_wanted = |failure: &Failure| {
                !self.is_probe || self.cases <= 1 || matches!(failure.rule, Rule::ListFailed | Rule::NothingOffered)
            };
            let failure = connection::first_failure(&tracked.server, out).filter(is_wanted);
            if !is_detour && !tracked.problems.iter().any(|problem| problem.is_certain) {
                tracked.fail(failure.map(|failure| failure.doubtful_if(may_be_test)), out);
            }
            connection::endpoint_redirected(&tracked.server, out);
        }
    }

    /// Returns true if the client only tried this URL on its way to another of the same site, which opened, or never
    /// meant to open a server there.
    fn is_detour(&self, tracked: &TrackedServer) -> bool {
        let attempt = tracked.server.attempt.as_ref().filter(|_| tracked.server.is_opening_asked);
        let refused = attempt.map(|attempt| attempt.refusal.diagnosis.evidence.location.sequence);
        self.open_siblings(tracked).any(|other| other.last_result.map(|result| result.sequence) >= refused)
    }

    /// Returns the open servers of the same site, if nothing at all was served at this one's URL.
    fn open_siblings(&self, TrackedServer { server, url, .. }: &TrackedServer) -> impl Iterator<Item = &Server> {
        let is_misdirected = server.attempt.as_ref().is_none_or(|attempt| {
            matches!(attempt.refusal.kind, RefusalKind::WrongUrl | RefusalKind::Redirected)
                || attempt.rank == AttemptRank::Get
        });
        let site = url.as_ref().map(Url::origin);
        let is_open_sibling =
            move |other: &&TrackedServer| other.server.opened.is_some() && other.url.as_ref().map(Url::origin) == site;
        let candidates = (server.opened.is_none() && is_misdirected).then(|| self.servers.values());
        candidates.into_iter().flatten().filter(is_open_sibling).map(|other| &other.server)
    }

    /// `is_over` is false while the run goes on.
    pub fn outcomes(&self, is_over: bool) -> Vec<Outcome> {
        let shown = self.servers.values().filter(|tracked| !self.is_detour(tracked));
        shown.map(|tracked| self.outcome_of(tracked, is_over)).collect()
    }

    /// A recording that began late is of a server that has opened, but a person may paste any message.
    fn is_excerpt(&self, TrackedServer { server, problems, has_answered, .. }: &TrackedServer) -> bool {
        let is_stateless = server.opened.and_then(|opened| opened.revision).is_some_and(|one| one.is_stateless());
        !server.is_opening_asked
            && match self.origin {
                Origin::Recording => false,
                Origin::Transcript => !has_answered && server.opened.is_some(),
                _ => !(*has_answered && is_stateless) && (server.opened.is_some() || problems.is_empty()),
            }
    }

    fn outcome_of(&self, tracked: &TrackedServer, is_over: bool) -> Outcome {
        let (TrackedServer { server, problems, hosts, .. }, is_excerpt) = (tracked, self.is_excerpt(tracked));
        let opening = server.opening.as_ref();
        let info = opening.and_then(|opening| opening.result()?.get("serverInfo").or(opening.meta(meta::SERVER_INFO)));
        let stated = |member| Some(tidy(info?.get_str(member).filter(|text| !text.is_empty())?, LONGEST_NAME));
        let mut problems = problems.clone();
        if !is_over && let Some(failure) = connection::first_failure(server, &mut Findings::default()) {
            problems.push(Problem { rule: None, is_certain: false, ..problem_of(&failure) });
        }
        let mut outcome = Outcome {
            configured_name: self.configured_name.clone(),
            name: stated("name"),
            version: stated("version"),
            address: server.address.as_ref().map(|address| tidy(address, LONGEST_ADDRESS)),
            source: 0,
            launches: (self.process.is_some() || self.is_bridged).into(),
            is_reached: server.is_reached,
            is_logged_in: server.is_logged_in,
            opened: server.opened.filter(|_| !is_excerpt),
            is_excerpt,
            is_usable: server.is_established
                || server.opened.is_some() && !opening.is_some_and(|result| is_invalid(result)),
            is_list_asked: server.is_list_asked && !self.is_probe,
            listed: server.lists.each_ref().map(|list| list.entries),
            hosts: Arc::clone(hosts),
            calls: Some(server.calls),
            is_tool_called: server.is_tool_called,
            ending: server.ending.clone(),
            problems,
        };
        outcome.is_usable &= !is_excerpt || tracked.has_answered && server.calls.results() > 0;
        if self.is_probe {
            // The same seed has to give the same report, and these depend on timing or on a port.
            (outcome.calls, outcome.ending, outcome.launches) = (None, None, 0);
            outcome.address.take_if(|_| outcome.name.is_some());
            outcome.opened.iter_mut().for_each(|opened| opened.took = None);
        }
        outcome
    }
}

impl Check for Tracker {
    #[inline]
    fn http_request(&mut self, exchange: &Exchange, cx: &Context, _: &mut Findings) {
        self.server(cx).into_iter().for_each(|tracked| tracked.note_http_request(exchange, cx));
    }

    #[inline]
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        self.note_http_response(exchange, cx, out);
    }

    #[inline]
    fn frame(&mut self, frame: &RawFrame, cx: &Context, _: &mut Findings) {
        if matches!(frame.kind, FrameKind::Line | FrameKind::Stderr)
            && let Some((index, process)) = self.index(cx).zip(self.process.as_mut())
        {
            process.note_line(frame, &mut self.servers[index].server);
        }
    }

    #[inline]
    fn event(&mut self, event: &sse::Event, frame: &RawFrame, cx: &Context, _: &mut Findings) {
        if event.name == Some("endpoint") {
            self.server(cx).into_iter().for_each(|tracked| tracked.note_endpoint_event(frame, cx));
        }
    }

    #[inline]
    fn request(&mut self, request: &Rc<Message>, cx: &Context, _: &mut Findings) {
        if request.location.from == Side::Client {
            self.server(cx).into_iter().for_each(|tracked| tracked.note_request(request));
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from == Side::Client {
            self.note_client_notification(notification, cx, out);
        } else if notification.method().starts_with("notifications/tasks") {
            self.server(cx).into_iter().for_each(|tracked| tracked.note_task_message(notification));
        }
    }

    #[inline]
    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        if response.location.from == Side::Server && !response.has_inferred_request() {
            self.forget_dropped(response, pairing);
            self.server(cx).into_iter().for_each(|tracked| tracked.note_response(response, pairing, cx, out));
        }
    }

    #[inline]
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, _: &mut Findings) {
        if call.number == 0 && response.location.from == Side::Server {
            self.server(cx).into_iter().for_each(|tracked| tracked.note_inferred(response, call, cx));
        }
    }

    #[inline]
    fn outcome(&mut self, _: &Message, _: Value, response: &Rc<Message>, cx: &Context, _: &mut Findings) {
        if is_invalid(response) {
            self.server(cx).into_iter().for_each(|tracked| tracked.note_faults(response));
        }
    }

    fn unanswered(&mut self, call: &Call, end: &End, cx: &Context, out: &mut Findings) {
        if let Some(exchange) = cx.exchange {
            self.note_unanswered(call, exchange, end, cx, out);
        }
    }

    #[inline]
    fn http_end(&mut self, exchange: &Exchange, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        if exchange.answer.is_none() || exchange.calls.len() != 1 || !exchange.succeeded() {
            self.note_http_end(exchange, end, location, cx, out);
        }
    }

    fn other_exchange(&mut self, exchange: &Exchange, _: &Context, out: &mut Findings) {
        self.note_login(exchange, out);
        self.note_preflight(exchange, out);
    }

    fn stdio_end(&mut self, end: &End, location: WireLocation, cx: &Context, out: &mut Findings) {
        if let Some((index, process)) = self.index(cx).zip(self.process.as_mut()) {
            process.note_end(end, location, &mut self.servers[index], cx, out);
        }
    }

    fn action(&mut self, action: &Action, _: WireLocation, _: &Context, _: &mut Findings) {
        if action.subject == provocation::CASE {
            self.cases += 1;
            self.is_probe = true;
            self.servers.values_mut().for_each(|tracked| tracked.is_muted = self.cases > 1);
        } else if action.subject == provocation::INTERRUPTED {
            self.servers.values_mut().for_each(|tracked| tracked.is_interrupted = true);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        if !self.dropped.is_empty() {
            self.report_dropped(cx.now, out);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        let Some(index) = self.indices.get(&cx.endpoint.number).copied() else { return };
        let tracked = &mut self.servers[index];
        if let Some(process) = self.process.as_mut().filter(|_| cx.session.transport == Transport::Stdio) {
            process.finish(tracked, cx, out);
        }
        tracked.finish_session(cx, out);
    }
}
