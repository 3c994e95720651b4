//! Where a cursor came from, and what the server made of it.

use std::rc::Rc;

use super::{next_cursor, page_asked};
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::definitions::listed;
use crate::rules::refusal::{expect_invalid_params, verdict_code};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Id, ListKind, Locate, Message, Table, WireLocation, timing};
use crate::syntax::json::Value;

const REMEMBERED_CURSORS: usize = 4096;
const REMEMBERED_LISTS: usize = 1024;

#[derive(Default)]
pub struct Cursors {
    /// By session.
    issued: Table<(u64, ListKind, Id), Issued, REMEMBERED_CURSORS>,
    /// The same cursors by endpoint.
    issued_anywhere: Table<(u64, ListKind, Id), WireLocation, REMEMBERED_CURSORS>,
    /// The `nextCursor` of the latest page of each session's list, or else its result, and which.
    latest: Table<(u64, ListKind), (Evidence, bool), REMEMBERED_LISTS>,
    /// By endpoint, the error code with which a list last failed without a cursor, unless it has since succeeded.
    failing: Table<(u64, ListKind), i64, REMEMBERED_LISTS>,
}

struct Issued {
    location: WireLocation,
    /// The error with which the server has since refused it.
    refused: Option<Evidence>,
    /// A digest of the entries beside which it was given, if that page was asked for with this very cursor.
    looped: Option<u64>,
}

impl Check for Cursors {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some((kind, Some(cursor))) = page_asked(request) else { return };
        let place = request.at(cursor);
        match self.issued.get(&(cx.session.number, kind, Id::of(cursor))) {
            Some(issued) => {
                out.exercised(Rule::CursorNotIssued, place);
                out.exercised(Rule::CursorFromAnotherSession, place);
                retried(issued, request, cursor, cx, out);
            }
            None if cursor.as_str().is_some() && self.knows_every_cursor(kind, cx) => {
                self.not_issued(request, kind, cursor, cx, out);
            }
            None => {}
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some((kind, cursor)) = page_asked(response) else { return };
        if let Some(cursor) = cursor {
            self.judge_answer(response, &call.request, kind, cursor, cx, out);
        }
        if let Some(code) = response.error_code().filter(|_| cursor.is_none()) {
            self.failing.insert((cx.endpoint.number, kind), code);
        }
        let Some(result) = response.result() else { return };
        self.failing.remove(&(cx.endpoint.number, kind));
        let next = next_cursor(response);
        self.latest.insert((cx.session.number, kind), (response.at(next.unwrap_or(result)).evidence(), next.is_some()));
        if let Some(next) = next.map(Id::of) {
            self.issued_anywhere.insert((cx.endpoint.number, kind, next.clone()), response.location);
            let page = listed(response, kind).filter(|_| cursor.is_some_and(|cursor| Id::of(cursor) == next));
            let looped = page.map(|page| Id::digest(page.raw()));
            let earlier = self
                .issued
                .insert((cx.session.number, kind, next), Issued { location: response.location, refused: None, looped });
            let is_stuck = looped.is_some() && earlier.is_some_and(|earlier| earlier.looped == looped);
            out.report_if(is_stuck, Rule::CursorLoops, response.at_path(&["result", "nextCursor"]), || {
                format!("`{}` gives the same page again, with the cursor that asked for it", kind.method())
            });
        }
    }
}

impl Cursors {
    fn knows_every_cursor(&self, kind: ListKind, cx: &Context) -> bool {
        const SEARCHED_CALLS: usize = 256;
        let session = cx.session;
        // Where the order of the capture is a guess, a page that is still to come may have given it.
        let mut open = session.calls.open().rev().take(SEARCHED_CALLS);
        let is_pending = open.any(|call| call.request.method() == kind.method());
        // A shared session may be older than a gap that came before its first message here.
        let gap = if session.shared { cx.endpoint.gap } else { session.gap };
        !is_pending && !self.issued.forgot() && gap.is_none() && session.unreadable[1].is_none()
    }

    fn not_issued(&self, request: &Message, kind: ListKind, cursor: Value, cx: &Context, out: &mut Findings) {
        let (shown, place) = (Id::of(cursor), request.at(cursor));
        let is_certain = cx.session.is_seen_whole();
        let is_handshake = request.location.revisions.is_handshake();
        if let Some(elsewhere) = self.issued_anywhere.get(&(cx.endpoint.number, kind, shown.clone())) {
            if is_certain {
                let text = format!("the cursor {shown} was given out in another session, and not in this one");
                out.report(Rule::CursorFromAnotherSession, place, text).related(elsewhere, "the page that gave it");
            }
            return;
        }
        // Without sessions a cursor may be older than the capture, which a listing in progress rules out.
        let (level, text, page) = match self.latest.get(&(cx.session.number, kind)) {
            Some((page, true)) => (Level::Must, "is not the `nextCursor` that the server gave", Some(page)),
            Some((page, false)) => {
                let level = if is_handshake { Level::Must } else { Level::Should };
                (level, "asks for more, but the last page had no `nextCursor`", Some(page))
            }
            None if is_certain && is_handshake => (Level::Must, "was never given out in this session", None),
            None => return,
        };
        let draft = out.report(Rule::CursorNotIssued, place, format!("the cursor {shown} {text}"));
        let draft = draft.at_most(if is_certain { level } else { Level::Should });
        if let Some(page) = page {
            draft.related(page, "the latest page");
        }
    }

    fn judge_answer(
        &mut self,
        response: &Message,
        request: &Message,
        kind: ListKind,
        cursor: Value,
        cx: &Context,
        out: &mut Findings,
    ) {
        let shown = Id::of(cursor);
        if request.faults.has(Rule::CursorNotIssued) || cursor.as_str().is_none() {
            // A list that fails alike without a cursor never got as far as reading this one.
            if response.error_code().is_some_and(|code| self.failing.get(&(cx.endpoint.number, kind)) == Some(&code)) {
                return;
            }
            let described = format!("`{}` with the cursor {shown}, which the server never gave out,", kind.method());
            let if_served = if cx.session.is_seen_whole() { Level::Should } else { Level::Advice };
            let cause = (described.as_str(), request.at(cursor));
            return expect_invalid_params(Rule::InvalidCursorNotRefused, response, cause, if_served, cx, out);
        }
        let Some(issued) = self.issued.get_mut(&(cx.session.number, kind, shown.clone())) else { return };
        // The cursor is the only param of a list request.
        let is_refused = verdict_code(response, cx) == Some(code::INVALID_PARAMS) && cx.is_valid(request);
        let is_recent = request.location.at.saturating_sub(issued.location.at) < timing::CURSOR_LIFE;
        let changed = cx.session.catalog.listing(kind).changed;
        let is_same_list = changed.is_none_or(|changed| changed.precedes(&issued.location));
        if is_recent && is_same_list && issued.refused.is_none() {
            out.report_if(is_refused, Rule::CursorUnstable, response.at_path(&["error"]), || {
                format!("the server refuses the cursor {shown}, which it had just given out")
            })
            .related(issued.location, "the page that gave it");
        }
        issued.refused = is_refused.then(|| response.evidence());
    }
}

fn retried(issued: &Issued, request: &Message, cursor: Value, cx: &Context, out: &mut Findings) {
    match issued.refused.as_ref().filter(|refusal| refusal.location.precedes(&request.location)) {
        Some(refusal) => {
            let text = format!("the client sends the cursor {} again after the server refused it", Id::of(cursor));
            out.report(Rule::RefusedCursorRetried, request.at(cursor), text)
                .at_most(if cx.session.shared { Level::Advice } else { Level::Should })
                .related(refusal, "the refusal");
        }
        None => out.exercised(Rule::RefusedCursorRetried, request),
    }
}
