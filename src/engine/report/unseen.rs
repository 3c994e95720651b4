//! The tools and views that a server has and a run did not show, so that no checklist speaks for all of them.

use std::collections::BTreeSet;

use crate::protocol::apps;
use crate::rulebook::directories::Subject;
use crate::state::{Id, Message};
use crate::syntax::json::Value;

/// Past this many, some view is taken to be unread.
const MAX_VIEWS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Unseen {
    has_next_page: bool,
    has_last_page: bool,
    /// The digests of the views that tools name, and of those that were read.
    named: BTreeSet<u64>,
    read: BTreeSet<u64>,
}

impl Unseen {
    #[cold]
    pub(super) fn note(&mut self, message: &Message) {
        let Some(result) = message.result() else { return };
        match (message.method(), message.target()) {
            ("tools/list", _) => {
                let is_last = result.get_str("nextCursor").is_none_or(str::is_empty);
                *if is_last { &mut self.has_last_page } else { &mut self.has_next_page } = true;
                let views = result.get("tools").into_iter().flat_map(Value::items).filter_map(apps::view_uri);
                add(&mut self.named, views.map(Id::digest));
            }
            ("resources/read", Some(uri)) if uri.starts_with(apps::SCHEME) => add(&mut self.read, [Id::digest(uri)]),
            _ => {}
        }
    }

    pub(super) fn merge(&mut self, other: Unseen) {
        self.has_next_page |= other.has_next_page;
        self.has_last_page |= other.has_last_page;
        add(&mut self.named, other.named);
        add(&mut self.read, other.read);
    }

    pub fn has_any(&self, subject: Subject) -> bool {
        match subject {
            Subject::Tool => self.has_next_page && !self.has_last_page,
            Subject::View => self.named.len() == MAX_VIEWS || !self.named.is_subset(&self.read),
        }
    }
}

fn add(set: &mut BTreeSet<u64>, digests: impl IntoIterator<Item = u64>) {
    for digest in digests {
        if set.len() < MAX_VIEWS {
            set.insert(digest);
        }
    }
}
