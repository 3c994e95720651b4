//! What became of each request of the client's, on any transport.

use std::rc::Rc;
use std::time::Duration;

use super::tracker::{TrackedServer, Tracker};
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rules::connection::{Trigger, call_timed_out, refusals, silence};
use crate::rules::{Findings, is_turned_away};
use crate::state::{
    AttemptRank, Call, CallCounts, Context, Counter, Id, Interruption, ListKind, Message, MessageKind, Opened, Pairing,
    Refusal, RefusalKind, Transport, WireLocation, created_task, timing,
};

/// The faults for which an SDK throws a result away.
const INVALIDATING: [Rule; 6] = [
    Rule::ResultNotObject,
    Rule::RequiredMemberMissing,
    Rule::MemberWrongType,
    Rule::ContentTypeUnknown,
    Rule::StructuredContentMissing,
    Rule::StructuredContentMismatch,
];

/// What a request means for the outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Initialize,
    Discover,
    List(ListKind),
    Call,
    /// Its answer may rightly take for ever.
    Stream,
    Ping,
    Other,
}

impl Role {
    #[inline]
    pub fn of(request: &Message) -> Role {
        match request.method() {
            "tools/call" | "resources/read" | "prompts/get" => Role::Call,
            "initialize" => Role::Initialize,
            "server/discover" => Role::Discover,
            "subscriptions/listen" | "tasks/result" => Role::Stream,
            "ping" => Role::Ping,
            method => ListKind::listed_by(method).map_or(Role::Other, Role::List),
        }
    }

    pub fn is_opening(self) -> bool {
        matches!(self, Role::Initialize | Role::Discover)
    }
}

/// Returns how long `call` had waited by `moment`, if the source has a clock.
pub fn waited(call: &Call, moment: &WireLocation, cx: &Context) -> Option<Duration> {
    cx.now.map(|_| moment.at.saturating_sub(call.request.location.at))
}

#[inline]
pub fn is_invalid(result: &Message) -> bool {
    !result.faults.is_empty() && result.faults.has_any_so_far(&INVALIDATING)
}

/// Returns the client's requests that the server still owes an answer, oldest first.
pub fn pending<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a Rc<Call>> + use<'a> {
    // A server of the handshake era may ignore `server/discover` for good.
    let is_open = cx.session.handshake.result.is_some();
    cx.session.calls.open().filter(move |call| {
        let role = Role::of(&call.request);
        call.sender() == Side::Client
            && !call.is_counted.get()
            && role != Role::Stream
            && !(is_open && role == Role::Discover)
    })
}

impl Tracker {
    pub(super) fn note_client_notification(&mut self, notification: &Message, cx: &Context, out: &mut Findings) {
        match notification.method() {
            // On HTTP, the response says whether the server took it.
            "notifications/initialized" if cx.exchange.is_none() => {
                self.server(cx).into_iter().for_each(|tracked| tracked.note_initialized());
            }
            "notifications/cancelled" => {
                let id = notification.param("requestId").map(Id::of);
                let call = id.and_then(|id| cx.session.calls.open_with_id(Side::Client, &id).next_back());
                let Some(call) = call.filter(|call| !self.is_dropped(call)) else { return };
                if let Some(tracked) = self.server(cx) {
                    tracked.note_given_up(call, &notification.location, timing::SHORTEST_TIMEOUT, cx, out);
                }
            }
            _ => {}
        }
    }
}

impl TrackedServer {
    #[inline]
    pub fn note_request(&mut self, request: &Message) {
        let role = Role::of(request);
        if role != Role::Call {
            self.server.is_opening_asked |= role.is_opening();
            self.server.is_list_asked |= matches!(role, Role::List(_));
            if request.method() == "tasks/cancel" {
                self.note_task_cancellation(request);
            }
            return;
        }
        let calls = &mut self.server.calls;
        calls.unanswered += 1;
        // The rounds of input are one call, which counts by how its last round ends.
        if calls.needs_input > 0 && request.param("inputResponses").or(request.param("requestState")).is_some() {
            calls.needs_input -= 1;
        }
        self.server.is_tool_called |= request.method() == "tools/call";
        // Clients send the same request again after a login or in a new session, and that is one call.
        if self.http.retriable.is_some() && self.http.retriable == request.id {
            (self.http.retriable, calls.failed) = (None, calls.failed.saturating_sub(1));
        }
    }

    pub fn note_initialized(&mut self) {
        self.server.is_established |= self.server.opened.is_some();
    }

    /// Takes the call out of the unanswered ones, and says whether it is still to be counted.
    pub fn take_unanswered(&mut self, call: &Call) -> bool {
        let is_due = !call.is_counted.replace(true) && Role::of(&call.request) == Role::Call;
        self.server.calls.unanswered = self.server.calls.unanswered.saturating_sub(is_due.into());
        is_due
    }

    /// The answer to the call may have come, but is not in the capture.
    pub fn note_unseen(&mut self, call: &Call) {
        self.server.has_gap = true;
        self.server.calls.unseen += u64::from(self.take_unanswered(call));
    }

    #[inline]
    pub fn note_response(&mut self, response: &Rc<Message>, pairing: &Pairing, cx: &Context, out: &mut Findings) {
        // A request that was turned away says nothing of its task, and may be sent again.
        if !self.tasks.is_empty() && response.method().starts_with("tasks/") && !is_turned_away(response, cx) {
            self.note_task_message(response);
        }
        match (response.kind, pairing.call()) {
            (MessageKind::Result, Some(call))
                if (call.cancelled.get().is_some() || self.client_left.is_some())
                    && self.note_if_late(response, call, cx, out) => {}
            (MessageKind::Result, call) => {
                self.has_answered |= call.is_some();
                self.note_result(response, call.map(Rc::as_ref), cx);
            }
            (_, Some(call)) => self.note_error(response, call, cx, out),
            (_, None) => self.note_unpaired_error(response, cx, out),
        }
    }

    /// Notes a result whose request was inferred from it, which tells nothing of how long it took.
    #[cold]
    pub fn note_inferred(&mut self, result: &Rc<Message>, call: &Call, cx: &Context) {
        self.note_request(&call.request);
        self.note_result(result, Some(call), &Context { now: None, ..*cx });
    }

    /// A server that is slow to start, or that does not flush, opens or lists only when nobody is waiting any more.
    #[cold]
    fn note_if_late(&mut self, result: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) -> bool {
        let role = Role::of(&call.request);
        let after =
            |moment: Option<WireLocation>, least| moment.filter(|moment| waited(call, moment, cx) >= Some(least));
        let gave_up =
            after(call.cancelled.get(), timing::SHORTEST_TIMEOUT).or(after(self.client_left, timing::LONGEST_PIPE));
        let Some(moment) = gave_up.filter(|_| role.is_opening() || matches!(role, Role::List(_))) else { return false };
        self.note_given_up(call, &moment, timing::SHORTEST_TIMEOUT, cx, out);
        if role.is_opening() {
            self.server.opening.get_or_insert_with(|| Rc::clone(result));
        }
        true
    }

    /// A server that cannot parse `initialize` does not know its id.
    #[cold]
    fn note_unpaired_error(&mut self, response: &Message, cx: &Context, out: &mut Findings) {
        let is_first = self.server.opened.is_none() && cx.exchange.is_none() && cx.session.heard_all_from(Side::Client);
        if let Some(call) = pending(cx).next().filter(|call| is_first && Role::of(&call.request) == Role::Initialize) {
            self.note_error(response, call, cx, out);
        }
    }

    #[inline]
    fn note_result(&mut self, response: &Rc<Message>, call: Option<&Call>, cx: &Context) {
        let role = call.map_or(Role::Other, |call| Role::of(&call.request));
        if let Some(call) = call.filter(|call| self.take_unanswered(call)) {
            self.count_result(response, call);
        }
        // Servers answer a ping before the handshake and without a login, so it shows neither.
        if role == Role::Ping {
            return;
        }
        let server = &mut self.server;
        server.last_result = Some(response.location);
        server.is_logged_in =
            server.is_logged_in || cx.exchange.is_some_and(|exchange| exchange.credential().is_some());
        (server.interruption, server.login) = (None, None);
        if role != Role::Call || !server.is_established {
            self.note_other_result(response, call, role, cx);
        }
    }

    #[inline]
    fn count_result(&mut self, response: &Rc<Message>, call: &Call) {
        if let Some(task) = created_task(response).filter(|_| !is_invalid(response)) {
            return self.note_task_created(task, &call.request, response);
        }
        let counter: Counter = match response.result_type() {
            Some("input_required") => |calls| &mut calls.needs_input,
            _ => CallCounts::of_result(response.result()),
        };
        *counter(&mut self.server.calls) += 1;
        self.counted = Some((response.location.sequence, counter));
        self.note_faults(response);
    }

    /// Most faults of a result are found only after it has been counted.
    #[inline]
    pub fn note_faults(&mut self, result: &Message) {
        let counted = self.counted.take_if(|(sequence, _)| *sequence == result.location.sequence && is_invalid(result));
        if let Some((_, counter)) = counted {
            self.server.calls.shift(counter, |calls| &mut calls.invalid);
        }
    }

    #[inline(never)]
    fn note_other_result(&mut self, response: &Rc<Message>, call: Option<&Call>, role: Role, cx: &Context) {
        if role == Role::List(ListKind::Tools) {
            self.note_tools(response, cx);
        }
        let server = &mut self.server;
        if role.is_opening() {
            (server.opening, server.abandoned, server.refused_opening) = (Some(Rc::clone(response)), None, None);
            // A refusal of `notifications/initialized` stands until a client gets past that step.
            server.attempt.take_if(|_| server.opened.is_none());
            // The client has recovered from these by opening again.
            let is_overcome = |refusal: &mut Refusal| {
                matches!(refusal.kind, RefusalKind::Unauthorized | RefusalKind::SessionLost | RefusalKind::Unreachable)
            };
            server.lists.iter_mut().for_each(|list| drop(list.refusal.take_if(is_overcome)));
            server.refused_call.take_if(is_overcome);
        }
        let took = call.filter(|_| role.is_opening()).and_then(|call| waited(call, &response.location, cx));
        server.opened.get_or_insert(Opened { revision: response.location.revisions.single(), took });
        server.is_established |= role != Role::Initialize;
        let Some((Role::List(kind), call)) = call.map(|call| (role, call)) else { return };
        let list = &mut server.lists[kind as usize];
        match response.result().and_then(|result| result.get(kind.members().0)).filter(|entries| entries.is_array()) {
            Some(entries) => {
                let earlier =
                    list.entries.filter(|_| call.request.param("cursor").is_some_and(|cursor| !cursor.is_null()));
                list.is_faulty = !response.faults.is_empty() || !cx.is_valid(&call.request);
                list.next_page = response.result().and_then(|result| result.get_str("nextCursor")).map(Id::digest);
                (list.is_whole, list.is_cut_short) = (list.is_whole || list.next_page.is_none(), false);
                list.entries = Some(earlier.unwrap_or(0) + entries.items().count() as u64);
            }
            None if response.result_type() == Some("complete") => {
                list.refusal.get_or_insert_with(|| refusals::list_without_entries(response, kind));
            }
            None => {}
        }
    }

    #[cold]
    fn note_error(&mut self, response: &Message, call: &Call, cx: &Context, out: &mut Findings) {
        // An error after a cancellation only confirms it.
        if call.cancelled.get().is_some() {
            return;
        }
        let refusal = refusals::of_error(&call.request, response, cx);
        let was_handled = match refusal.kind {
            RefusalKind::Deserved if refusal.diagnosis.side == Side::Server => call.request.target().is_some(),
            RefusalKind::Deserved | RefusalKind::Failed => !cx.is_refused(),
            _ => false,
        };
        // A recording that began late may hold nothing but such an error, from a server that is open.
        if was_handled && !Role::of(&call.request).is_opening() && self.server.attempt.is_none() {
            self.server.opened.get_or_insert(Opened { revision: response.location.revisions.single(), took: None });
            self.server.is_established = true;
        }
        self.note_refused(call, refusal, cx, out);
    }

    pub fn note_refused(&mut self, call: &Call, refusal: Refusal, cx: &Context, out: &mut Findings) {
        let is_redirected = cx.status().is_some_and(|status| (300..400).contains(&status));
        if self.take_unanswered(call) && !is_redirected {
            self.server.calls.failed += 1;
            self.http.retriable = cx.is_refused().then(|| call.id.clone());
        }
        cx.exchange.into_iter().for_each(|exchange| self.note_sessionless_refusal(exchange));
        if out.injected().struck(call.request.location.exchange) {
            // The server might have accepted this try, had it been let through.
            self.server.awaited = Some(call.request.location);
        } else {
            self.note_refusal(&call.request, refusal, cx);
        }
    }

    /// Keeps the refusal of a request or a notification where it may turn out to explain a failure.
    pub fn note_refusal(&mut self, request: &Message, refusal: Refusal, cx: &Context) {
        if self.is_muted {
            return;
        }
        let (role, server) = (Role::of(request), &mut self.server);
        // Anyone may test a session id that was never issued, or one that has been deleted.
        let is_own_session = cx.session.seen_from_start && !self.http.deleted.contains(&cx.session.number);
        let is_test =
            refusal.kind == RefusalKind::Deserved || refusal.kind == RefusalKind::SessionLost && !is_own_session;
        if !server.is_established {
            // Once `initialize` has succeeded, only the client's next step can still keep the server from opening.
            if server.opened.is_none() || !role.is_opening() && (!is_test || server.attempt.is_some()) {
                let rank = if role == Role::Discover { AttemptRank::Discovery } else { AttemptRank::Request };
                let refusal = if server.is_opening_asked { refusal } else { refusals::before_opening(refusal, cx) };
                server.note_attempt(rank, refusal);
            }
            return;
        }
        // Tests of a server's guards get other statuses, and a second `initialize` in a session deserves its refusal.
        let is_new_client = role == Role::Initialize && cx.exchange.is_some_and(|post| post.session_id().is_none());
        if is_new_client && matches!(refusal.kind, RefusalKind::Failed | RefusalKind::Rejected) {
            let is_unexplained = matches!(cx.status(), Some(200 | 400 | 500));
            server.refused_opening =
                Some(Box::new(refusal.diagnosis)).filter(|_| is_unexplained).or(server.refused_opening.take());
            return;
        }
        if !matches!(role, Role::List(_) | Role::Call)
            || is_test && (role == Role::Call || refusal.kind != RefusalKind::Deserved)
        {
            return;
        }
        let diagnosis = || Box::new(refusal.diagnosis.clone());
        match refusal.kind {
            RefusalKind::Unreachable => server.interruption = Some(Interruption::Unreachable(diagnosis())),
            RefusalKind::SessionLost if server.interruption.is_none() => {
                server.interruption = Some(Interruption::SessionLost(diagnosis()));
            }
            RefusalKind::Failed if matches!(cx.status(), Some(502..)) && server.calls.results() > 0 => {
                let is_second = matches!(server.interruption, Some(Interruption::Gateway { .. }));
                let is_certain = is_second && cx.status() == Some(502);
                server.interruption = Some(Interruption::Gateway { diagnosis: diagnosis(), is_certain });
            }
            _ => {}
        }
        match role {
            Role::List(kind) if request.param("cursor").is_none() => {
                let kept = &mut server.lists[kind as usize].refusal;
                if kept.is_none() || !is_test {
                    *kept = Some(refusal);
                }
            }
            Role::List(kind) if matches!(refusal.kind, RefusalKind::Failed | RefusalKind::Unanswered) => {
                let (list, cursor) = (&mut server.lists[kind as usize], request.param("cursor"));
                if cursor
                    .and_then(|cursor| cursor.as_str())
                    .is_some_and(|page| list.next_page == Some(Id::digest(page)))
                {
                    (list.refusal, list.is_cut_short) = (Some(refusal), !list.is_whole);
                }
            }
            Role::Call if server.calls.results() == 0 => server.refused_call = Some(refusal),
            _ => {}
        }
    }

    /// The client stopped waiting at `moment`. That is a timeout if it had waited for `least`.
    pub fn note_given_up(
        &mut self,
        call: &Call,
        moment: &WireLocation,
        least: Duration,
        cx: &Context,
        out: &mut Findings,
    ) {
        if call.is_counted.get() {
            return;
        }
        if cx.session.gap.is_some_and(|gap| gap.sequence > call.request.location.sequence) && cx.exchange.is_none() {
            return self.note_unseen(call);
        }
        let (role, waited) = (Role::of(&call.request), waited(call, moment, cx));
        let is_timeout = !self.is_interrupted && waited.is_none_or(|waited| waited >= least);
        let is_call = self.take_unanswered(call);
        *if is_timeout { &mut self.server.calls.timed_out } else { &mut self.server.calls.cancelled } +=
            u64::from(is_call);
        // The server may be waiting for the client, or its answer may have been lost.
        let is_question = |asked: &Rc<Call>| asked.sender() == Side::Server && asked.request.method() != "ping";
        let is_excused = !role.is_opening() && cx.session.calls.open().any(is_question)
            || out.injected().struck(call.request.location.exchange)
            || self.server.is_established && cx.session.missed_since(Side::Server, &call.request.location);
        if is_excused || role == Role::Stream {
            return;
        }
        let mut refusal = silence::unanswered(&call.request, waited, cx);
        if !self.server.is_established {
            // A host may stop a server at once and launch it again.
            refusal.kind = if is_timeout { refusal.kind } else { RefusalKind::Deserved };
            return self.note_refusal(&call.request, refusal, cx);
        }
        let is_never_listed = matches!(role, Role::List(kind) if {
            let (list, page) = (self.server.list(kind), call.request.param("cursor").and_then(|page| page.as_str()));
            list.entries.is_none() || !list.is_whole && page.map(Id::digest) == list.next_page
        });
        if is_timeout && is_never_listed {
            self.note_refusal(&call.request, refusal, cx);
        } else if matches!(role, Role::Call | Role::List(_)) {
            self.fail(call_timed_out(Trigger::Event((refusal.diagnosis, is_timeout)), &self.server, out), out);
        }
    }

    /// The recording stopped while `call` was waiting, which says something only after a long wait.
    pub fn note_cut_off(&mut self, call: &Call, cx: &Context, out: &mut Findings) {
        let (role, sent) = (Role::of(&call.request), call.request.location);
        let limit = if role.is_opening() { cx.start_limit() } else { cx.limits.call };
        if role != Role::Call && cx.has_passed(limit, &sent) {
            self.note_given_up(call, &WireLocation { at: cx.now.unwrap_or_default(), ..sent }, limit, cx, out);
        } else if self.server.awaited.is_none_or(|awaited| awaited.sequence < sent.sequence) {
            self.server.awaited = Some(sent);
        }
    }

    pub fn finish_session(&mut self, cx: &Context, out: &mut Findings) {
        let session = cx.session;
        // On Streamable HTTP, each exchange says whether its own answer was seen.
        self.server.has_gap |= match session.transport {
            Transport::Stdio => session.gap.is_some(),
            Transport::HttpSse => session.gap.is_some() || !session.seen_from_start && pending(cx).next().is_some(),
            Transport::StreamableHttp => false,
        };
        if session.transport != Transport::StreamableHttp && self.server.has_gap {
            pending(cx).for_each(|call| self.note_unseen(call));
        }
        let is_awaited =
            |call: &&Rc<Call>| call.disconnected.get().is_none() || session.transport == Transport::HttpSse;
        pending(cx).filter(is_awaited).for_each(|call| self.note_cut_off(call, cx, out));
        let opened = self.server.opening.as_ref().map(|opening| opening.location);
        self.server.abandoned =
            self.server.abandoned.or(opened.filter(|at| cx.has_passed(timing::OPENING_TIMEOUT, at)));
    }
}
