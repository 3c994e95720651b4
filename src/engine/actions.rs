//! Tells the rules what mcplint did on purpose.

use super::Engine;
use super::directory::Key;
use crate::capture::injection::{DELAY, DROP};
use crate::capture::record::{Action, ActionKind};
use crate::conversation::{Exchange, Origin, Purpose, Transport};
use crate::protocol::Side;

impl Engine {
    pub(super) fn action(&mut self, number: Option<u64>, origin: Origin, action: Action) {
        let (exchange, slot) = number.and_then(|number| self.exchanges.note_action(number, &action)).unzip();
        let slot = slot.flatten();
        if action.kind == ActionKind::Inject {
            self.judge.findings.note_injection(&action, number);
            if let Some((from, slot)) = exchange.and_then(|exchange| unheard(&action, exchange)).zip(slot.as_ref()) {
                slot.borrow_mut().session.note_unreadable(Origin { from, ..origin });
            }
        }
        let slot = slot.or_else(|| self.directory.find(&Key::Stdio).cloned());
        let slot = slot.unwrap_or_else(|| self.directory.open(Key::Outside, Transport::StreamableHttp, None));
        self.judge.run(&mut slot.borrow_mut(), exchange, None, |check, cx, out| check.action(&action, origin, cx, out));
    }
}

/// The side whose messages an injected fault may have kept from its peer, with nothing to show for it.
fn unheard(fault: &Action, exchange: &Exchange) -> Option<Side> {
    match fault.subject.as_str() {
        DROP | DELAY => Some(Side::Server),
        _ => (exchange.purpose != Purpose::Get && exchange.sole_request().is_none()).then_some(Side::Client),
    }
}
