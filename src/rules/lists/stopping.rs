//! A client that leaves a list unfinished and moves on. That may be deliberate, so it never fails a run.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{next_cursor, page_asked};
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rules::definitions::listed;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, ListKind, Locate, Message, WireLocation, timing};

#[derive(Default)]
pub struct Stopping(BTreeMap<ListKind, Paging>);

#[derive(Default)]
struct Paging {
    /// The length of the latest page that the client went on from.
    followed: Option<usize>,
    offer: Option<Offer>,
}

/// A `nextCursor` that the client has not taken up.
struct Offer {
    cursor: Evidence,
    is_empty: bool,
    page_length: usize,
    /// The client's first request since that is not for a list.
    moved_on: Option<WireLocation>,
}

impl Check for Stopping {
    fn request(&mut self, request: &Rc<Message>, _: &Context, out: &mut Findings) {
        match page_asked(request) {
            Some((kind, Some(_))) => {
                let paging = self.0.entry(kind).or_default();
                paging.followed = paging.offer.take().map(|offer| offer.page_length).or(paging.followed);
                PageEvent::Continued(request).judge(out);
            }
            None if !self.0.is_empty() && request.location.from == Side::Client && request.target().is_some() => {
                let offers = self.0.values_mut().filter_map(|paging| paging.offer.as_mut());
                for offer in offers.filter(|offer| offer.cursor.location.precedes(&request.location)) {
                    offer.moved_on.get_or_insert(request.location);
                }
            }
            _ => {}
        }
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, _: &Context, _: &mut Findings) {
        let Some((kind, _)) = page_asked(response) else { return };
        let Some(page) = listed(response, kind) else { return };
        self.0.entry(kind).or_default().offer = next_cursor(response).map(|cursor| Offer {
            cursor: response.at(cursor).evidence(),
            is_empty: cursor.as_str() == Some(""),
            page_length: page.items().count(),
            moved_on: None,
        });
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        self.report(|moved_on| cx.has_passed(timing::NEXT_PAGE, &moved_on), cx, out);
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.report(|_| true, cx, out);
    }
}

impl Stopping {
    fn report(&mut self, is_due: impl Fn(WireLocation) -> bool, cx: &Context, out: &mut Findings) {
        for (kind, paging) in &mut self.0 {
            let Some(offer) = paging.offer.take_if(|offer| offer.moved_on.is_some_and(&is_due)) else { continue };
            if !cx.session.missed_since(Side::Client, &offer.cursor.location) {
                PageEvent::Stopped(*kind, &offer, paging.followed).judge(out);
            }
        }
    }
}

#[derive(Clone, Copy)]
enum PageEvent<'a> {
    Continued(&'a Message),
    /// The client left this offer unused, after it had gone on from a page of that length.
    Stopped(ListKind, &'a Offer, Option<usize>),
}

impl PageEvent<'_> {
    fn judge(self, out: &mut Findings) {
        self.next_page_ignored(out);
        self.short_page_taken_as_last(out);
        self.empty_cursor_taken_as_end(out);
    }

    fn next_page_ignored(self, out: &mut Findings) {
        let is_first = matches!(self, PageEvent::Stopped(_, _, None));
        self.report_if(is_first, Rule::NextPageIgnored, "the first page, which has a `nextCursor`", out);
    }

    fn short_page_taken_as_last(self, out: &mut Findings) {
        let is_short = matches!(self, PageEvent::Stopped(_, at, Some(usual)) if !at.is_empty && at.page_length < usual);
        self.report_if(is_short, Rule::ShortPageTakenAsLast, "a short page that has a `nextCursor`", out);
    }

    fn empty_cursor_taken_as_end(self, out: &mut Findings) {
        let is_empty = matches!(self, PageEvent::Stopped(_, offer, Some(_)) if offer.is_empty);
        self.report_if(is_empty, Rule::EmptyCursorTakenAsEnd, "a page whose `nextCursor` is the empty string", out);
    }

    fn report_if(self, is_cause: bool, rule: Rule, page: &str, out: &mut Findings) {
        match self {
            PageEvent::Continued(request) => out.exercised(rule, request),
            PageEvent::Stopped(kind, offer, _) if is_cause => {
                out.report(rule, &offer.cursor, format!("the client stopped reading `{}` at {page}", kind.method()));
            }
            PageEvent::Stopped(..) => {}
        }
    }
}
