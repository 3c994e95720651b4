//! The entries of one kind of list, put together from its pages.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Placeholders;
use crate::state::{ListKind, Message};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// The pages after this many bytes are not kept, so the listing is not whole.
const MAX_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default)]
pub struct Definitions {
    /// By the member that identifies each, which is taken out of it.
    pub entries: BTreeMap<String, Json>,
    /// Every page was seen, from the first to the last.
    pub whole: bool,
    /// Why `entries` does not hold all that was listed. It completes a sentence about the list.
    pub flaw: Option<String>,
    /// The cursor of the next page, if all pages so far were seen.
    next: Option<String>,
    bytes: usize,
}

impl Definitions {
    pub fn whole(entries: BTreeMap<String, Json>) -> Definitions {
        Definitions { entries, whole: true, ..Definitions::default() }
    }

    /// A first page begins the list anew. Returns false if the page is past the bound.
    pub fn add_page(&mut self, kind: ListKind, request: &Message, result: Value, placeholders: &Placeholders) -> bool {
        let ((array, key), cursor) = (kind.members(), request.param("cursor").filter(|cursor| !cursor.is_null()));
        if cursor.is_none() {
            *self = Definitions::default();
        } else if self.whole {
            return true;
        }
        self.bytes += result.raw().len();
        let (is_kept, entries) = (self.bytes <= MAX_BYTES, result.get(array));
        let is_next = cursor.is_none_or(|cursor| self.next.is_some() && cursor.as_str() == self.next.as_deref());
        if is_next && is_kept && entries.is_some_and(Value::is_array) {
            self.next = result.get_str("nextCursor").map(str::to_owned);
            self.whole = result.get("nextCursor").is_none_or(Value::is_null);
        }
        for entry in entries.into_iter().flat_map(Value::items).filter(|_| is_kept) {
            let Some(name) = entry.get_str(key).map(|name| placeholders.text(name)) else {
                self.flaw = Some(format!("has an entry without a `{key}`"));
                continue;
            };
            let mut definition = placeholders.value(entry.to_serde().unwrap_or_else(|| entry.raw().into()));
            if let Some(members) = definition.as_object_mut() {
                members.shift_remove(key);
            }
            if self.entries.get(&name).is_some_and(|earlier| *earlier != definition) {
                self.flaw = Some(format!("has two different entries for {}", quote(&name)));
            }
            self.entries.insert(name, definition);
        }
        is_kept
    }
}
