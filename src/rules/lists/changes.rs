//! Compares each whole listing with the one before it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{caller, page_asked};
use crate::capture::record::End;
use crate::protocol::Side;
use crate::protocol::names::meta;
use crate::rulebook::Rule;
use crate::rules::definitions::listed;
use crate::rules::{Check, Findings};
use crate::state::{
    Call, Context, Evidence, Exchange, Id, ListKind, Locate, Message, Purpose, Table, Transport, WireLocation, timing,
};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const REMEMBERED_STREAMS: usize = 64;

#[derive(Default)]
pub struct Changes {
    listings: BTreeMap<ListKind, Whole>,
    unannounced: BTreeMap<ListKind, Change>,
    /// When each open GET stream began, by exchange.
    streams: Table<u64, WireLocation, REMEMBERED_STREAMS>,
    /// The acknowledgement of each subscription, by its id.
    subscriptions: Table<Id, Rc<Message>, REMEMBERED_STREAMS>,
}

struct Whole {
    kind: ListKind,
    pages: Vec<Rc<Message>>,
    asked: WireLocation,
    caller: u64,
}

/// A difference between two listings that no notification has accounted for yet.
struct Change {
    rule: Rule,
    text: String,
    place: Evidence,
    /// When the earlier listing was asked for.
    since: WireLocation,
}

impl Check for Changes {
    fn http_response(&mut self, exchange: &Exchange, _: &Context, _: &mut Findings) {
        if let Some(head) = exchange.response_head()
            && exchange.purpose == Purpose::Get
            && exchange.succeeded()
            && exchange.is_event_stream()
        {
            self.streams.insert(exchange.number, head.location());
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, _: &Context, out: &mut Findings) {
        let method = notification.method();
        if let Some(id) =
            notification.meta(meta::SUBSCRIPTION_ID).filter(|_| method == "notifications/subscriptions/acknowledged")
        {
            self.subscriptions.insert(Id::of(id), Rc::clone(notification));
        } else if ListKind::ALL.iter().any(|kind| kind.changed_notification() == method) {
            self.unannounced.retain(|kind, _| kind.changed_notification() != method);
            out.exercised(Rule::ListChangedSilently, notification);
            out.exercised(Rule::ToolRedefinedSilently, notification);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some(new) = Whole::ended_by(response, cx) else { return };
        let old = self.listings.get(&new.kind).filter(|old| old.is_comparable_with(&new));
        if let Some(change) = old.and_then(|old| self.compare(old, &new, cx, out)) {
            self.unannounced.entry(new.kind).or_insert(change);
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
    fn compare(&self, old: &Whole, new: &Whole, cx: &Context, out: &mut Findings) -> Option<Change> {
        let (kind, last) = (new.kind, new.pages.last()?);
        if old.arrays().map(Value::raw).eq(new.arrays().map(Value::raw)) {
            out.exercised(Rule::ToolOrderUnstable, last);
            return None;
        }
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
            _ => {
                reordered(old, new, out);
                return None;
            }
        };
        let rule = match cx.session.catalog.listing(kind).changed {
            Some(announced) if !announced.precedes(&old.asked) => return None,
            _ if self.owes_notice(kind, &old.asked, last, cx) => Rule::ListChangedSilently,
            _ if redefined.is_some() && !cx.session.shared => Rule::ToolRedefinedSilently,
            _ => return None,
        };
        let text = format!("{} {what} in `{}` with no `{}`", quote(name), kind.method(), kind.changed_notification());
        let place = after.get(name).and_then(|entry| new.place_of(*entry));
        Some(Change {
            rule,
            text,
            place: place.unwrap_or_else(|| last.at_path(&["result"]).evidence()),
            since: old.asked,
        })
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
                out.report(change.rule, change.place, change.text).related(change.since, "the earlier listing");
            }
        }
    }
}

fn reordered(old: &Whole, new: &Whole, out: &mut Findings) -> Option<()> {
    let mut pairs = old.entries().zip(new.entries()).filter(|_| new.kind == ListKind::Tools);
    let ((was, earlier), (is, entry)) = pairs.find(|((was, _), (is, _))| was != is)?;
    let text = format!("the same tools come in another order: {} stands where {} stood", quote(is), quote(was));
    out.report(Rule::ToolOrderUnstable, new.place_of(entry)?, text)
        .related(old.place_of(earlier)?, "the earlier listing");
    Some(())
}

impl Whole {
    fn ended_by(response: &Rc<Message>, cx: &Context) -> Option<Whole> {
        let (kind, _) = page_asked(response)?;
        let pages = cx.session.catalog.listing(kind).completed_by(kind, response)?;
        let asked = pages.first()?.request.as_ref()?.location;
        Some(Whole {
            kind,
            pages,
            asked,
            caller: caller(cx.exchange.filter(|_| cx.session.transport == Transport::StreamableHttp)),
        })
    }

    fn is_comparable_with(&self, later: &Whole) -> bool {
        self.caller == later.caller && self.pages.last().is_some_and(|last| last.location.precedes(&later.asked))
    }

    fn arrays(&self) -> impl Iterator<Item = Value<'_>> {
        self.pages.iter().filter_map(|page| listed(page, self.kind))
    }

    fn entries(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.arrays().flat_map(Value::items).filter_map(|entry| Some((entry.get_str(self.kind.members().1)?, entry)))
    }

    fn place_of(&self, entry: Value) -> Option<Evidence> {
        let page = self.pages.iter().find(|page| std::ptr::eq(page.value().document(), entry.document()))?;
        Some(page.at(entry).evidence())
    }
}
