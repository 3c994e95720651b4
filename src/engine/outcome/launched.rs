//! An HTTP server that the proxy started, and that ended before the proxy ended it.

use super::process::STOP_SIGNALS;
use super::tracker::Tracker;
use crate::capture::record::{End, EndReason};
use crate::rules::Findings;
use crate::rules::connection::Trigger;
use crate::rules::connection::exit::{self, Exit};
use crate::state::WireLocation;

impl Tracker {
    pub fn note_launched_line(&mut self, location: WireLocation, line: &str) {
        self.launched_log.push(location, line);
    }

    pub fn note_launched_exit(&mut self, end: &End, place: WireLocation, out: &mut Findings) {
        let upstream = self.upstream.clone().filter(|_| end.reason == EndReason::Exited);
        let Some(index) = upstream.and_then(|url| self.index_of(Some(&url))) else { return };
        let tracked = &mut self.servers[index];
        tracked.server.ending = Some(format!("the server {}", exit::how(Some(end))));
        // Tests may shut down a server that has served them.
        let is_stopped = end.code == Some(0) || exit::signal_of(end).is_some_and(|it| STOP_SIGNALS.contains(&it));
        if is_stopped && tracked.server.is_reached {
            return;
        }
        let stderr = self.launched_log.error_line(tracked.server.last_result.map_or(0, |result| result.sequence));
        let exit = Exit {
            end: Some(end),
            place,
            pending: None,
            stderr,
            has_written: false,
            may_have_answered: false,
            is_http: true,
        };
        tracked.fail(exit::server_exited(Trigger::Event(exit), &tracked.server, out), out);
        // The connections that it dropped have the same cause.
        self.dropped.retain(|dropped| dropped.server != index);
    }
}
