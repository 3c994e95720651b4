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
                let rules = [Rule::NextPageIgnored, Rule::ShortPageTakenAsLast, Rule::EmptyCursorTakenAsEnd];
                rules.into_iter().for_each(|rule| out.exercised(rule, request));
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
            let (rule, page) = match paging.followed {
                _ if cx.session.missed_since(Side::Client, &offer.cursor.location) => continue,
                Some(_) if offer.is_empty => {
                    (Rule::EmptyCursorTakenAsEnd, "a page whose `nextCursor` is the empty string")
                }
                Some(length) if offer.page_length < length => {
                    (Rule::ShortPageTakenAsLast, "a short page that has a `nextCursor`")
                }
                Some(_) => continue,
                None => (Rule::NextPageIgnored, "the first page, which has a `nextCursor`"),
            };
            out.report(rule, offer.cursor, format!("the client stopped reading `{}` at {page}", kind.method()));
        }
    }
}
