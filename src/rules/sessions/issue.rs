//! The id that a server hands out.

use crate::conversation::{Context, Exchange, Head, Id, Table};
use crate::protocol::names::header::SESSION_ID;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::syntax::text::quote;

/// Fewer characters than this cannot hold 64 random bits.
const SHORTEST: usize = 11;
/// A timestamp in microseconds has this many digits.
const LONGEST_COUNTER: usize = 16;
/// Two ids that differ in no more places than this are mostly a fixed pattern.
const FEW_PLACES: usize = 6;
const LONGEST_COMPARED: usize = 128;

#[derive(Default)]
pub struct Issue {
    /// By endpoint.
    latest: Table<u64, String, 256>,
    issued: Table<(u64, Id), (), 4096>,
}

impl Check for Issue {
    fn http_response(&mut self, exchange: &Exchange, cx: &Context, out: &mut Findings) {
        let head = exchange.response_head().filter(|_| exchange.is_initialize() && exchange.succeeded());
        let Some((head, id)) = head.and_then(|head| Some((head.at(SESSION_ID), head.get(SESSION_ID)?))) else { return };
        let stray = id.chars().find(|c| !c.is_ascii_graphic());
        out.report_if(stray.is_some() || id.is_empty(), Rule::SessionIdInvalid, head, || match stray {
            Some(c) => format!("the session id holds U+{:04X}, which is not visible ASCII", u32::from(c)),
            None => "the session id is empty".to_owned(),
        });
        if !id.is_empty() && exchange.session_id().as_ref() != Some(&id) {
            self.guessable(&id, head, cx, out);
        }
    }
}

impl Issue {
    fn guessable(&mut self, id: &str, head: Head, cx: &Context, out: &mut Findings) {
        let is_repeat = self.issued.insert((cx.endpoint.number, Id::from(id)), ()).is_some();
        let previous =
            (id.len() <= LONGEST_COMPARED).then(|| self.latest.insert(cx.endpoint.number, id.to_owned())).flatten();
        let weakness = if is_repeat {
            Some("was given out before")
        } else if id.len() < SHORTEST {
            Some("is too short to be unguessable")
        } else if is_counter(id) {
            Some("is a counter or a timestamp")
        } else {
            previous.filter(|previous| is_close(previous, id)).map(|_| "differs little from the one before it")
        };
        out.report_if(weakness.is_some(), Rule::SessionIdGuessable, head, || {
            format!("session id {} {}", quote(id), weakness.unwrap_or_default())
        });
    }
}

/// Digits alone, or after a word and a separator.
fn is_counter(id: &str) -> bool {
    let (word, digits) = id.rsplit_once(['-', '_', ':']).unwrap_or(("", id));
    (1..=LONGEST_COUNTER).contains(&digits.len())
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && word.len() <= LONGEST_COUNTER
        && !word.contains(|c: char| c.is_ascii_digit())
}

fn is_close(first: &str, second: &str) -> bool {
    first.len() == second.len() && first.bytes().zip(second.bytes()).filter(|(a, b)| a != b).count() <= FEW_PLACES
}
