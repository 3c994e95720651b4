//! Cuts a list into pages.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::call::{Failure, Outcome};
use crate::exam::random;

/// By default there is one page.
#[derive(Default)]
pub struct Paging {
    /// The length of each page but the last, and the cursor that leads on from it.
    pages: Vec<(usize, String)>,
    /// Offered after the first page until a client has tried it, and always refused.
    stale_cursor: Option<String>,
    has_refused: AtomicBool,
}

impl Paging {
    /// The last page holds what those of these lengths leave.
    pub fn of(lengths: &[usize]) -> Paging {
        Paging { pages: lengths.iter().map(|length| (*length, cursor())).collect(), ..Paging::default() }
    }

    /// The cursor of the last page is the empty string.
    pub fn ending_with_empty_cursor(mut self) -> Paging {
        self.pages.last_mut().into_iter().for_each(|(_, cursor)| cursor.clear());
        self
    }

    pub fn starting_with_stale_cursor(self) -> Paging {
        Paging { stale_cursor: Some(cursor()), ..self }
    }

    pub(super) fn page<'a>(&self, member: &str, items: impl Iterator<Item = &'a Value>, asked: &Value) -> Outcome {
        let number = match self.pages.iter().position(|(_, cursor)| asked == cursor) {
            Some(previous) => previous + 1,
            None if asked.is_null() => 0,
            None => {
                self.has_refused
                    .fetch_or(self.stale_cursor.as_ref().is_some_and(|stale| asked == stale), Ordering::Relaxed);
                return Err(Failure::invalid_params("The cursor is not valid; list again from the start"));
            }
        };
        let items = items.skip(self.pages.iter().take(number).map(|(length, _)| length).sum()).cloned();
        let Some((length, next)) = self.pages.get(number) else { return Ok(json!({member: Value::from_iter(items)})) };
        let stale = self.stale_cursor.as_ref().filter(|_| !self.has_refused.load(Ordering::Relaxed));
        Ok(json!({member: Value::from_iter(items.take(*length)), "nextCursor": stale.unwrap_or(next)}))
    }
}

/// It does not survive being parsed, trimmed or percent-encoded.
fn cursor() -> String {
    format!("0{:.8}+/= ", random())
}
