//! Notes the probe cases in which a server closed the connection instead of answering, which leaves no rule anything to judge.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::capture::provocation;
use crate::capture::record::{Action, End, EndReason};
use crate::engine::Observer;
use crate::protocol::Side;
use crate::rules::{Check, Findings};
use crate::state::{Context, Exchange, WireLocation};
use crate::sync::lock;

/// Each engine takes a clone, and the clones share their cases.
#[derive(Clone, Default)]
pub struct DroppedCases {
    current: Option<String>,
    cases: Arc<Mutex<BTreeSet<String>>>,
}

impl DroppedCases {
    /// Returns the names of those since the last call, without their suite and subject.
    pub fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut *lock(&self.cases))
    }
}

impl Observer for DroppedCases {}

impl Check for DroppedCases {
    fn action(&mut self, action: &Action, _: WireLocation, _: &Context, _: &mut Findings) {
        if action.subject == provocation::CASE {
            self.current = action.detail.as_deref().and_then(|name| name.split(['/', ':']).nth(1)).map(str::to_owned);
        }
    }

    fn http_end(&mut self, exchange: &Exchange, end: &End, _: WireLocation, _: &Context, _: &mut Findings) {
        let is_dropped = end.reason == EndReason::Aborted && end.by == Some(Side::Server);
        if is_dropped && exchange.status().is_none() && exchange.http_method() == "POST" {
            lock(&self.cases).extend(self.current.clone());
        }
    }
}
