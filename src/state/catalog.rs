//! The tools, prompts and resources that a server has listed to a session.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Id, Kept, Message, WireLocation};
use crate::protocol::json_schema::Handle;
use crate::state::timing;
use crate::syntax::equal::same_bytes;

/// Per listing. Later pages are judged but not remembered.
const MAX_LISTING_BYTES: usize = 32 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl ListKind {
    pub const ALL: [ListKind; 4] = [ListKind::Tools, ListKind::Prompts, ListKind::Resources, ListKind::Templates];

    #[inline]
    pub fn listed_by(method: &str) -> Option<ListKind> {
        method.ends_with("/list").then(|| ListKind::ALL.into_iter().find(|kind| kind.method() == method))?
    }

    pub fn method(self) -> &'static str {
        match self {
            ListKind::Tools => "tools/list",
            ListKind::Prompts => "prompts/list",
            ListKind::Resources => "resources/list",
            ListKind::Templates => "resources/templates/list",
        }
    }

    pub fn changed_notification(self) -> &'static str {
        match self {
            ListKind::Tools => "notifications/tools/list_changed",
            ListKind::Prompts => "notifications/prompts/list_changed",
            ListKind::Resources | ListKind::Templates => "notifications/resources/list_changed",
        }
    }

    /// The result's array, and the member that identifies each of its entries.
    pub fn members(self) -> (&'static str, &'static str) {
        match self {
            ListKind::Tools => ("tools", "name"),
            ListKind::Prompts => ("prompts", "name"),
            ListKind::Resources => ("resources", "uri"),
            ListKind::Templates => ("resourceTemplates", "uriTemplate"),
        }
    }
}

#[derive(Debug)]
pub struct Listed {
    pub definition: Kept,
    /// The validators of a tool's two schemas.
    pub input: Handle,
    pub output: Handle,
}

/// The latest listing of one kind, as far as its pages were seen.
#[derive(Debug, Default)]
pub struct Listing {
    /// The results, in the order received.
    pub pages: Vec<Rc<Message>>,
    /// The latest announcement of a change, or gap that may have hidden one.
    pub changed: Option<WireLocation>,
    /// `None` for a name that is listed twice.
    entries: IndexMap<Id, Option<Listed>, RandomState>,
    /// The entry found last, since one rule after another asks for the same.
    found: Cell<usize>,
    /// Every page so far followed from the first.
    unbroken: bool,
    next_cursor: Option<Id>,
    bytes: usize,
}

impl Listing {
    /// The entry, unless the server may have changed it since.
    pub fn get(&self, name: &str) -> Option<&Listed> {
        self.find(name).filter(|_| self.is_current())?.as_ref()
    }

    /// Whether a whole and current listing is known, and `name` is not in it.
    pub fn lacks(&self, name: &str) -> bool {
        self.is_whole() && self.is_current() && !self.has(name)
    }

    /// Whether `name` was listed, even if the list has changed since.
    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// A listing that was asked for after a request may describe a later state of the server.
    pub fn was_asked_before(&self, request: &WireLocation) -> bool {
        self.pages.first().and_then(|page| page.request.as_ref()).is_some_and(|asked| asked.location.precedes(request))
    }

    /// A stateless server may change a list without notice, which is likely enough to matter once
    /// the listing has outlived both its TTL and a deployment.
    pub fn may_be_stale(&self, at: &WireLocation) -> bool {
        self.pages.first().filter(|page| page.location.revisions.is_stateless()).is_some_and(|page| {
            let ttl = page.result().and_then(|result| result.get("ttlMs")?.as_i64()?.try_into().ok());
            at.at.saturating_sub(page.location.at) > timing::DEPLOYMENT.max(Duration::from_millis(ttl.unwrap_or(0)))
        })
    }

    /// All the pages of the listing, if `page`, which is not added yet, is its last.
    pub fn completed_by(&self, kind: ListKind, page: &Rc<Message>) -> Option<Vec<Rc<Message>>> {
        let result = page.result().filter(|result| result.get_str("nextCursor").is_none())?;
        result.get(kind.members().0).filter(|list| list.is_array())?;
        let earlier = match cursor_of(page.request.as_ref()?) {
            None => &[][..],
            cursor if self.unbroken && cursor == self.next_cursor => &self.pages,
            Some(_) => return None,
        };
        Some(earlier.iter().chain([page]).cloned().collect())
    }

    /// Returns the entries as they were listed, even if the list has changed since.
    pub fn entries(&self) -> impl Iterator<Item = (&Id, &Kept)> {
        self.entries.iter().filter_map(|(name, entry)| Some((name, &entry.as_ref()?.definition)))
    }

    pub fn is_whole(&self) -> bool {
        self.unbroken && self.next_cursor.is_none()
    }

    /// No change was announced after its first page was asked for.
    pub fn is_current(&self) -> bool {
        let asked = self.pages.first().and_then(|page| page.request.as_ref());
        asked.is_some_and(|asked| self.changed.is_none_or(|changed| changed.precedes(&asked.location)))
    }

    fn find(&self, name: &str) -> Option<&Option<Listed>> {
        match self.entries.get_index(self.found.get()) {
            Some((Id::Text(latest), entry)) if same_bytes(latest.as_bytes(), name.as_bytes()) => Some(entry),
            _ => self.search(name),
        }
    }

    #[inline(never)]
    fn search(&self, name: &str) -> Option<&Option<Listed>> {
        let (index, _, entry) = self.entries.get_full(&Id::lookup(name))?;
        self.found.set(index);
        Some(entry)
    }

    fn add_page(&mut self, kind: ListKind, page: &Rc<Message>) {
        let (array, key) = kind.members();
        let (Some(request), Some(result)) = (&page.request, page.result()) else { return };
        let cursor = cursor_of(request);
        if cursor.is_none() || cursor != self.next_cursor {
            *self = Listing { unbroken: cursor.is_none(), changed: self.changed, ..Listing::default() };
        }
        self.next_cursor = result.get_str("nextCursor").map(Id::from);
        self.bytes += page.weight() + request.weight();
        let Some(entries) = result.get(array).filter(|list| list.is_array() && self.bytes <= MAX_LISTING_BYTES) else {
            self.unbroken = false;
            return;
        };
        self.entries.reserve(entries.items().count());
        for entry in entries.items() {
            if let Some(name) = entry.get_str(key) {
                let slot = self.entries.entry(Id::from(name));
                let (definition, (input, output)) = (Kept::new(page, entry), Default::default());
                slot.and_modify(|twin| *twin = None).or_insert(Some(Listed { definition, input, output }));
            }
        }
        self.pages.push(Rc::clone(page));
    }
}

fn cursor_of(request: &Message) -> Option<Id> {
    request.param("cursor").filter(|cursor| !cursor.is_null()).map(Id::of)
}

/// What the server offers, as it told this session.
#[derive(Debug, Default)]
pub struct Catalog([Listing; 4]);

impl Catalog {
    pub fn listing(&self, kind: ListKind) -> &Listing {
        &self.0[kind as usize]
    }

    /// The listing, if it is whole and describes the server as `request` found it.
    pub fn whole_at(&self, kind: ListKind, request: &WireLocation) -> Option<&Listing> {
        let is_known = |all: &&Listing| all.is_whole() && all.is_current() && all.was_asked_before(request);
        Some(self.listing(kind)).filter(is_known).filter(|all| !all.may_be_stale(request))
    }

    pub fn tool(&self, name: &str) -> Option<&Kept> {
        Some(&self.listing(ListKind::Tools).get(name)?.definition)
    }

    pub fn note_result(&mut self, response: &Rc<Message>) {
        if let Some(kind) = ListKind::listed_by(response.method()) {
            self.0[kind as usize].add_page(kind, response);
        }
    }

    pub fn note_notification(&mut self, notification: &Message) {
        for kind in ListKind::ALL.into_iter().filter(|kind| kind.changed_notification() == notification.method()) {
            self.0[kind as usize].changed = Some(notification.location);
        }
    }

    pub fn note_gap(&mut self, gap: WireLocation) {
        self.0.iter_mut().for_each(|listing| listing.changed = Some(gap));
    }
}
