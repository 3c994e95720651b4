//! Compares each whole listing with the one before it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{caller, page_asked, variant};
use crate::capture::record::End;
use crate::protocol::names::meta;
use crate::protocol::{Side, apps};
use crate::rulebook::Rule;
use crate::rules::definitions::listed;
use crate::rules::security::metadata::tool_redefined_silently;
use crate::rules::{Check, Findings};
use crate::state::{
    Call, Context, Evidence, Exchange, Id, ListKind, Locate, Message, Purpose, Table, Transport, WireLocation, timing,
};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const REMEMBERED_STREAMS: usize = 64;

#[derive(Default)]
pub struct Changes {
    listings: BTreeMap<ListKind, Snapshot>,
    unannounced: BTreeMap<ListKind, Change>,
    /// When each open GET stream began, by exchange.
    streams: Table<u64, WireLocation, REMEMBERED_STREAMS>,
    /// The acknowledgement of each subscription, by its id.
    subscriptions: Table<Id, Rc<Message>, REMEMBERED_STREAMS>,
}

/// All the pages of one listing.
struct Snapshot {
    kind: ListKind,
    pages: Vec<Rc<Message>>,
    asked: WireLocation,
    caller: u64,
}

/// A difference between two listings that no notification has accounted for yet.
pub struct Change {
    pub is_redefinition: bool,
    /// The server promised a notification, and had a way to send it.
    pub is_notice_promised: bool,
    kind: ListKind,
    text: String,
    place: Evidence,
    /// When the earlier listing was asked for.
    since: WireLocation,
}

#[derive(Clone, Copy)]
pub enum ListEvent<'a> {
    Announced(&'a Message),
    Compared(Option<&'a Change>),
    /// The time for the notification of a change has run out.
    Overdue(&'a Change),
}

impl ListEvent<'_> {
    /// Returns true if a change that was just found is one to which `rule` applies, and so has to be remembered.
    pub fn expect_notice(self, rule: Rule, applies: impl Fn(&Change) -> bool, out: &mut Findings) -> bool {
        match self {
            ListEvent::Announced(notification) => out.exercised(rule, notification),
            ListEvent::Compared(Some(change)) if applies(change) => return true,
            ListEvent::Overdue(change) if applies(change) => {
                out.report(rule, &change.place, &change.text)
                    .related(change.since, "the earlier listing")
                    .clause_if(change.kind == ListKind::Prompts, "prompts.list-changed-sent")
                    .clause_if(change.kind == ListKind::Resources, "resources.list-changed-sent");
            }
            _ => out.abstained(rule),
        }
        false
    }

    fn judge(self, cx: &Context, out: &mut Findings) -> bool {
        list_changed_silently(self, out) || tool_redefined_silently(self, cx, out)
    }
}

fn list_changed_silently(event: ListEvent, out: &mut Findings) -> bool {
    event.expect_notice(Rule::ListChangedSilently, |change| change.is_notice_promised, out)
}

impl Check for Changes {
    fn http_response(&mut self, exchange: &Exchange, _: &Context, _: &mut Findings) {
        let is_stream = exchange.purpose == Purpose::Get && exchange.succeeded() && exchange.is_event_stream();
        if let Some(head) = exchange.response_head().filter(|_| is_stream) {
            self.streams.insert(exchange.number, head.location());
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let method = notification.method();
        let subscription = notification.meta(meta::SUBSCRIPTION_ID);
        if let Some(id) = subscription.filter(|_| method == "notifications/subscriptions/acknowledged") {
            self.subscriptions.insert(Id::of(id), Rc::clone(notification));
        } else if ListKind::ALL.iter().any(|kind| kind.changed_notification() == method) {
            self.unannounced.retain(|kind, _| kind.changed_notification() != method);
            ListEvent::Announced(notification).judge(cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some(new) = Snapshot::ended_by(response, cx) else { return };
        if let Some(old) = self.listings.get(&new.kind).filter(|old| old.is_comparable_with(&new)) {
            let is_identical = old.arrays().map(Value::raw).eq(new.arrays().map(Value::raw));
            let change = if is_identical { None } else { self.compare(old, &new, cx) };
            tool_order_unstable(old, &new, is_identical, change.is_some(), out);
            let announced = cx.session.catalog.listing(new.kind).changed;
            let change = change.filter(|_| announced.is_none_or(|announced| announced.precedes(&old.asked)));
            if ListEvent::Compared(change.as_ref()).judge(cx, out)
                && let Some(change) = change
            {
                self.unannounced.entry(new.kind).or_insert(change);
            }
        }
        self.listings.insert(new.kind, new);
    }

    fn http_end(&mut self, exchange: &Exchange, _: &End, _: WireLocation, _: &Context, _: &mut Findings) {
        self.streams.remove(&exchange.number);
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        self.report(|seen| cx.has_passed(timing::CHANGE_NOTICE, &seen), cx, out);
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.report(|_| true, cx, out);
    }
}

impl Changes {
    /// Returns the first entry that was redefined, added or removed.
    fn compare(&self, old: &Snapshot, new: &Snapshot, cx: &Context) -> Option<Change> {
        let (kind, last) = (new.kind, new.pages.last()?);
        let (before, after): (BTreeMap<_, _>, BTreeMap<_, _>) = (old.entries().collect(), new.entries().collect());
        let added = after.keys().find(|name| !before.contains_key(*name));
        let removed = before.keys().find(|name| !after.contains_key(*name));
        // A resource's size or date is not a change of the list.
        let is_redefined =
            |name: &&&str| kind == ListKind::Tools && before.get(*name).is_some_and(|old| !old.same_as(after[*name]));
        let redefined = after.keys().find(is_redefined);
        let (name, what) = match (redefined, added, removed) {
            (Some(name), ..) => (name, "was redefined"),
            (_, Some(name), _) => (name, "appeared"),
            (_, _, Some(name)) => (name, "disappeared"),
            _ => return None,
        };
        let text = format!("{} {what} in `{}` with no `{}`", quote(name), kind.method(), kind.changed_notification());
        let place = after.get(name).and_then(|entry| new.place_of(*entry));
        let place = place.unwrap_or_else(|| last.at_path(&["result"]).evidence());
        let is_notice_promised = self.owes_notice(kind, &old.asked, last, cx);
        Some(Change { is_redefinition: redefined.is_some(), is_notice_promised, kind, text, place, since: old.asked })
    }

    /// Whether the server promised notice, and has had a way to give it ever since `since`.
    fn owes_notice(&self, kind: ListKind, since: &WireLocation, page: &Message, cx: &Context) -> bool {
        let (capability, filter) = match kind {
            ListKind::Tools => ("tools", "toolsListChanged"),
            ListKind::Prompts => ("prompts", "promptsListChanged"),
            ListKind::Resources => ("resources", "resourcesListChanged"),
            ListKind::Templates => return false,
        };
        let is_true = |value: Option<Value>| value.and_then(Value::as_bool) == Some(true);
        if page.location.revisions.is_stateless() {
            // Acknowledging the filter is itself the promise.
            return self.subscriptions.iter().any(|(id, acknowledgement)| {
                let mut calls = cx.session.calls.open_with_id(Side::Client, id);
                is_true(acknowledgement.params().and_then(|params| params.path(&["notifications", filter])))
                    && acknowledgement.location.precedes(since)
                    && calls.any(|call| {
                        call.request.location.precedes(&acknowledgement.location) && call.cancelled.get().is_none()
                    })
            });
        }
        let has_stream = cx.session.transport != Transport::StreamableHttp
            || !cx.session.shared && self.streams.iter().any(|(_, opened)| opened.precedes(since));
        has_stream
            && is_true(cx.capabilities(Side::Server, page).and_then(|all| all.path(&[capability, "listChanged"])))
    }

    fn report(&mut self, is_due: impl Fn(WireLocation) -> bool, cx: &Context, out: &mut Findings) {
        for (_, change) in self.unannounced.extract_if(.., |_, change| is_due(change.place.location)) {
            if !cx.session.missed_since(Side::Server, &change.since) {
                ListEvent::Overdue(&change).judge(cx, out);
            }
        }
    }
}

fn tool_order_unstable(old: &Snapshot, new: &Snapshot, is_identical: bool, has_changed: bool, out: &mut Findings) {
    if let Some(last) = new.pages.last().filter(|_| is_identical) {
        return out.exercised(Rule::ToolOrderUnstable, last);
    } else if has_changed || new.kind != ListKind::Tools {
        return out.abstained(Rule::ToolOrderUnstable);
    }
    let moved = old.entries().zip(new.entries()).find(|((was, _), (is, _))| was != is);
    let Some(((was, earlier), (is, entry))) = moved else { return };
    let Some((place, earlier)) = new.place_of(entry).zip(old.place_of(earlier)) else { return };
    let text = format!("the same tools come in another order: {} stands where {} stood", quote(is), quote(was));
    out.report(Rule::ToolOrderUnstable, place, text).related(earlier, "the earlier listing");
}

impl Snapshot {
    fn ended_by(response: &Rc<Message>, cx: &Context) -> Option<Snapshot> {
        let (kind, _) = page_asked(response)?;
        let pages = cx.session.catalog.listing(kind).completed_by(kind, response)?;
        let asked = pages.first()?.request.as_ref()?.location;
        let caller = caller(cx.exchange.filter(|_| cx.session.transport == Transport::StreamableHttp));
        Some(Snapshot { kind, pages, asked, caller: caller.wrapping_add(variant(response)) })
    }

    fn is_comparable_with(&self, later: &Snapshot) -> bool {
        self.caller == later.caller && self.pages.last().is_some_and(|last| last.location.precedes(&later.asked))
    }

    fn arrays(&self) -> impl Iterator<Item = Value<'_>> {
        self.pages.iter().filter_map(|page| listed(page, self.kind))
    }

    fn entries(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let all = self
            .arrays()
            .flat_map(Value::items)
            .filter_map(|entry| Some((entry.get_str(self.kind.members().1)?, entry)));
        // A view may come and go without notice.
        all.filter(|(name, _)| self.kind != ListKind::Resources || !name.starts_with(apps::SCHEME))
    }

    fn place_of(&self, entry: Value) -> Option<Evidence> {
        let page = self.pages.iter().find(|page| std::ptr::eq(page.value().document(), entry.document()))?;
        Some(page.at(entry).evidence())
    }
}
