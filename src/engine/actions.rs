//! Tells the rules what mcplint did on purpose.

use super::Engine;
use super::session_store::Key;
use crate::capture::injection::{DELAY, DROP};
use crate::capture::record::{Action, ActionKind};
use crate::protocol::Side;
use crate::state::{Exchange, Purpose, Transport, WireLocation};

impl Engine {
    pub(super) fn action(&mut self, number: Option<u64>, location: WireLocation, action: Action) {
        let (exchange, entry) = number.and_then(|number| self.exchanges.note_action(number, &action)).unzip();
        let entry = entry.flatten();
        self.runner.pedantry.note_action(&action, location.sequence);
        if action.kind == ActionKind::Inject {
            self.runner.findings.note_injection(&action, number);
            if let Some((from, entry)) = exchange.and_then(|exchange| discarded(&action, exchange)).zip(entry.as_ref())
            {
                entry.borrow_mut().session.note_unreadable(WireLocation { from, ..location });
            }
        }
        let entry = entry.or_else(|| self.sessions.find(&Key::Stdio).cloned());
        let entry = entry.unwrap_or_else(|| self.sessions.open(Key::Outside, Transport::StreamableHttp, None));
        self.runner
            .run(&mut entry.borrow_mut(), exchange, None, |check, cx, out| check.action(&action, location, cx, out));
    }
}

/// The side whose messages an injected fault may have kept from its peer, with nothing to show for it.
fn discarded(fault: &Action, exchange: &Exchange) -> Option<Side> {
    match fault.subject.as_str() {
        DROP | DELAY => Some(Side::Server),
        _ => (exchange.purpose != Purpose::Get && exchange.sole_request().is_none()).then_some(Side::Client),
    }
}
