//! Tells the rules what mcplint did on purpose.

use super::Engine;
use super::directory::Key;
use crate::capture::record::Action;
use crate::conversation::{Origin, Transport};
use crate::rules::Hook;

impl Engine {
    pub(super) fn action(&mut self, number: Option<u64>, origin: Origin, action: Action) {
        let (exchange, slot) = number.and_then(|number| self.exchanges.note_action(number, &action)).unzip();
        let slot = slot.flatten().or_else(|| self.directory.find(&Key::Stdio).cloned());
        let slot = slot.unwrap_or_else(|| self.directory.open(Key::Outside, Transport::StreamableHttp, None));
        self.judge.run(&mut slot.borrow_mut(), exchange, None, Hook::Action, &|check, cx, out| {
            check.action(&action, origin, cx, out)
        });
    }
}
