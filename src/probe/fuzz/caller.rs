//! Calls one tool many times, and leaves it alone once it has proved slow.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::Value as Json;

use crate::probe::{Outcome, Probe, ProbeRequest, Reply, Stop, Tool};

const TOO_SLOW: &str = "the tool is too slow to call often";

pub struct Caller {
    pub(super) tool: Tool,
    is_slow: AtomicBool,
}

impl Caller {
    pub fn of(tool: &Tool) -> Caller {
        Caller { tool: tool.clone(), is_slow: AtomicBool::new(false) }
    }

    /// Slowness is no fault while the server stays alive.
    pub fn call(&self, probe: &mut Probe, arguments: Json) -> Outcome<Reply> {
        let request = self.request(probe, arguments)?;
        Caller::try_for_a_while(probe, request)?.ok_or_else(|| self.give_up())
    }

    pub(super) fn request(&self, probe: &Probe, arguments: Json) -> Outcome<ProbeRequest> {
        if self.is_slow.load(Ordering::Relaxed) {
            return Err(Stop::skipped(TOO_SLOW));
        }
        Ok(probe.tool_call(&self.tool, arguments))
    }

    /// `None` if it had to be cancelled, and the server is still alive.
    pub(super) fn try_for_a_while(probe: &mut Probe, request: ProbeRequest) -> Outcome<Option<Reply>> {
        let pending = probe.start(request)?;
        let (timeout, started) = (probe.server().options.timeout / 2, Instant::now());
        let reply = probe.wait_or_cancel(pending, timeout)?;
        if reply.response.is_null() && started.elapsed() >= timeout {
            return probe.check_alive().map(|()| None);
        }
        Ok(Some(reply))
    }

    pub(super) fn give_up(&self) -> Stop {
        self.is_slow.store(true, Ordering::Relaxed);
        Stop::skipped(TOO_SLOW)
    }
}
