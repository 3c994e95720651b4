//! Tells a stdio server that died from one that its host stopped.

use super::requests::{pending, waited};
use super::tracker::TrackedServer;
use crate::capture::record::{End, EndReason, FrameKind};
use crate::protocol::Side;
use crate::rules::Findings;
use crate::rules::connection::exit::{self, Exit, SIGKILL};
use crate::rules::connection::stderr::Stderr;
use crate::rules::connection::{Trigger, server_unreachable};
use crate::state::{Context, RawFrame, Server, WireLocation, timing};

/// SIGHUP, SIGINT and SIGTERM. Hosts send them to the whole process tree, so `wrap` may not see them first.
pub const STOP_SIGNALS: [i32; 3] = [1, 2, 15];

#[derive(Default)]
pub struct Process {
    stderr: Stderr,
    has_written: bool,
    is_signalled: bool,
    /// Where the server closed stdout, while the client was still there.
    server_left: Option<WireLocation>,
    has_ended: bool,
    has_died: bool,
}

impl Process {
    pub fn died_silent(&self) -> bool {
        self.has_died && !self.has_written
    }

    #[inline]
    pub fn note_line(&mut self, frame: &RawFrame, server: &mut Server) {
        server.is_reached = true;
        if frame.kind == FrameKind::Stderr {
            self.stderr.push(frame.location, frame.text);
        } else {
            self.has_written |= frame.location.from == Side::Server;
        }
    }

    pub fn note_end(
        &mut self,
        end: &End,
        location: WireLocation,
        tracked: &mut TrackedServer,
        cx: &Context,
        out: &mut Findings,
    ) {
        let is_first = tracked.client_left.is_none() && self.server_left.is_none();
        match (end.reason, end.by) {
            (EndReason::Undelivered, _) => {
                (self.has_ended, self.has_died) = (true, true);
                let event = Trigger::Event(exit::not_started(end, location));
                tracked.fail(server_unreachable(event, &tracked.server, out), out);
            }
            (EndReason::Signalled, _) | (EndReason::Closed, Some(Side::Client)) if self.server_left.is_none() => {
                tracked.client_left.get_or_insert(location);
                self.is_signalled |= end.reason == EndReason::Signalled;
            }
            (EndReason::Closed, Some(Side::Server)) if is_first => self.server_left = Some(location),
            (EndReason::Exited, _) => {
                tracked.server.is_reached = true;
                self.conclude(Some(end), location, tracked, cx, out);
            }
            _ => {}
        }
    }

    /// For a capture that ends before the process does, as when the host kills `wrap`.
    pub fn finish(&mut self, tracked: &mut TrackedServer, cx: &Context, out: &mut Findings) {
        if let Some(location) = self.server_left.or(tracked.client_left).filter(|_| !self.has_ended) {
            self.conclude(None, location, tracked, cx, out);
        }
    }

    fn conclude(
        &mut self,
        end: Option<&End>,
        place: WireLocation,
        tracked: &mut TrackedServer,
        cx: &Context,
        out: &mut Findings,
    ) {
        self.has_ended = true;
        let (signal, oldest) = (end.and_then(exit::signal_of), pending(cx).next());
        let is_stopped = self.is_signalled || signal.is_some_and(|signal| STOP_SIGNALS.contains(&signal));
        let is_abnormal = end.is_some_and(|end| end.code != Some(0));
        let is_opened = tracked.server.opened.is_some();
        let has_timed_out =
            |left: WireLocation| oldest.is_some_and(|call| waited(call, &left, cx) >= Some(timing::SHORTEST_WAIT));
        self.has_died = !is_stopped
            && match tracked.client_left {
                // A shell pipe closes stdin at once, and the server still owes its answers.
                Some(left) => {
                    is_abnormal && signal != Some(SIGKILL) && (oldest.is_some() || !is_opened) && !has_timed_out(left)
                }
                None => oldest.is_some() || !tracked.server.is_established || is_abnormal && signal != Some(SIGKILL),
            };
        tracked.server.ending = Some(match (tracked.client_left, is_stopped) {
            (_, true) => "the client stopped it with a signal".to_owned(),
            (Some(_), _) if !self.has_died => "the client closed it".to_owned(),
            _ => format!("the server {}", exit::how(end)),
        });
        if self.has_died {
            let since = oldest.map(|call| call.request.location).or(tracked.server.last_result).filter(|_| is_opened);
            let stderr = self.stderr.error_line(since.map_or(0, |since| since.sequence));
            let (has_written, may_have_answered) = (self.has_written, cx.session.gap.is_some() && !is_abnormal);
            let exit = Exit {
                end,
                place,
                pending: oldest.map(|call| &*call.request),
                stderr,
                has_written,
                may_have_answered,
                is_http: false,
            };
            if let failure @ Some(_) = exit::server_exited(Trigger::Event(exit), &tracked.server, out) {
                tracked.fail(failure, out);
                return pending(cx).for_each(|call| call.is_counted.set(true));
            }
        }
        let left = tracked.client_left.unwrap_or(place);
        if tracked.server.opening.as_ref().is_some_and(|opening| opening.location.sequence < left.sequence) {
            tracked.server.abandoned = Some(left);
        }
        for call in pending(cx) {
            // Without a clock, a call that is open at the end may just have been sent.
            if !is_opened || cx.session.gap.is_some() || waited(call, &left, cx) >= Some(timing::SHORTEST_WAIT) {
                tracked.note_given_up(call, &left, timing::SHORTEST_WAIT, cx, out);
            }
            call.is_counted.set(true);
        }
        let said = self.stderr.error_line(0).filter(|line| line.evidence.location.sequence < left.sequence);
        if let Some((attempt, line)) = tracked.server.attempt.as_mut().zip(said) {
            attempt.refusal.diagnosis.related = Some((line.evidence, "its stderr"));
        }
    }
}
