//! What `proxy --inject` did, for which only the client's recovery may be judged.

use std::collections::BTreeMap;

use super::Table;
use crate::capture::injection::{PLAN, UNAUTHORIZED};
use crate::capture::record::Action;
use crate::protocol::Side;
use crate::rulebook::RuleInfo;
use crate::syntax::text::quote;

/// Past this many, the server is judged on the oldest again.
const MAX_EXCHANGES: usize = 65_536;
/// Later injections fire, but get no note.
const MAX_INJECTIONS: usize = 32;

#[derive(Default)]
pub struct Injected {
    exchanges: Table<u64, (), MAX_EXCHANGES>,
    /// By the words that asked for it, how many exchanges each injection struck.
    counts: BTreeMap<String, u64>,
    /// Our 401 may send a client to look for a login that the server never offered.
    has_challenged: bool,
}

impl Injected {
    pub fn note(&mut self, action: &Action, exchange: Option<u64>) {
        let words = quote(action.detail.as_deref().unwrap_or(&action.subject));
        if self.counts.len() < MAX_INJECTIONS || self.counts.contains_key(&words) {
            *self.counts.entry(words).or_default() += u64::from(action.subject != PLAN);
        }
        if let Some(number) = exchange {
            self.exchanges.insert(number, ());
        }
        self.has_challenged |= action.subject == UNAUTHORIZED;
    }

    pub fn is_empty(&self) -> bool {
        self.exchanges.is_empty()
    }

    pub fn struck(&self, exchange: Option<u64>) -> bool {
        exchange.is_some_and(|number| self.exchanges.contains(&number))
    }

    pub fn has_challenged(&self) -> bool {
        self.has_challenged
    }

    /// Whether a verdict of `rule` on `side` that rests on `exchange` could be our own doing.
    pub fn explains(&self, rule: &RuleInfo, side: Side, exchange: Option<u64>) -> bool {
        side != Side::Client
            && !self.is_empty()
            && (self.has_challenged && rule.area == "authorization" || self.struck(exchange))
    }

    /// For the report.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let outcomes = self.counts.iter().map(|(words, count)| match count {
            0 => format!("the injection {words} never fired, so the client's recovery from it was not tested"),
            1 => format!("mcplint injected {words} into 1 exchange, where only the client is judged"),
            _ => format!("mcplint injected {words} into {count} exchanges, where only the client is judged"),
        });
        let login = "after an injected 401, the authorization rules judge only the client";
        outcomes.chain(self.has_challenged.then(|| login.to_owned()))
    }
}
