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

/// Past either limit, the oldest is forgotten, and the rules that need it abstain.
const REMEMBERED_CURSORS: usize = 4096;
const REMEMBERED_LISTS: usize = 1024;

#[derive(Default)]
pub struct Cursors {
    /// The cursors that each session was given.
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

/// Where a cursor was given out.
#[derive(Clone, Copy)]
enum Source<'a> {
    ThisSession,
    OtherSession(&'a WireLocation),
    Nowhere,
}

/// The list that a request asks for, and its cursor.
type Page<'a> = (ListKind, Value<'a>);

impl Check for Cursors {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some((kind, Some(cursor))) = page_asked(request) else { return };
        let issued = self.issued.get(&(cx.session.number, kind, Id::of(cursor)));
        let source = match issued {
            Some(_) => Source::ThisSession,
            None if cursor.as_str().is_none() || !self.knows_every_cursor(kind, cx) => return,
            None => self
                .issued_anywhere
                .get(&(cx.endpoint.number, kind, Id::of(cursor)))
                .map_or(Source::Nowhere, Source::OtherSession),
        };
        self.cursor_not_issued(request, (kind, cursor), source, cx, out);
        cursor_from_another_session(request, cursor, source, cx, out);
        issued.inspect(|issued| refused_cursor_retried(issued, request, cursor, cx, out));
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some((kind, cursor)) = page_asked(response) else { return };
        if let Some(cursor) = cursor {
            self.invalid_cursor_not_refused(&call.request, response, (kind, cursor), cx, out);
            self.cursor_unstable(&call.request, response, (kind, cursor), cx, out);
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
            let issued = Issued { location: response.location, refused: None, looped };
            cursor_loops(response, looped, self.issued.insert((cx.session.number, kind, next), issued), out);
        }
    }
}

/// `looped` is the digest of a page that gives out the cursor that asked for it.
fn cursor_loops(response: &Message, looped: Option<u64>, earlier: Option<Issued>, out: &mut Findings) {
    let is_stuck = looped.is_some() && earlier.is_some_and(|earlier| earlier.looped == looped);
    let text = || format!("`{}` gives the same page again, with the cursor that asked for it", response.method());
    out.report_if(is_stuck, Rule::CursorLoops, response.at_path(&["result", "nextCursor"]), text);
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

    fn cursor_not_issued(
        &self,
        request: &Message,
        (kind, cursor): Page,
        from: Source,
        cx: &Context,
        out: &mut Findings,
    ) {
        match from {
            Source::ThisSession => return out.exercised(Rule::CursorNotIssued, request),
            Source::OtherSession(_) => return,
            Source::Nowhere => {}
        }
        let (is_certain, is_handshake) = (cx.session.is_seen_whole(), request.location.revisions.is_handshake());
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
        let draft =
            out.report(Rule::CursorNotIssued, request.at(cursor), format!("the cursor {} {text}", Id::of(cursor)));
        let draft = draft.at_most(if is_certain { level } else { Level::Should });
        if let Some(page) = page {
            draft.related(page, "the latest page");
        }
    }

    fn invalid_cursor_not_refused(
        &self,
        request: &Message,
        reply: &Message,
        page: Page,
        cx: &Context,
        out: &mut Findings,
    ) {
        let (rule, (kind, cursor)) = (Rule::InvalidCursorNotRefused, page);
        // A list that fails alike without a cursor never got as far as reading this one.
        let fails_alike = |code| self.failing.get(&(cx.endpoint.number, kind)) == Some(&code);
        if !is_made_up(request, cursor) || reply.error_code().is_some_and(fails_alike) {
            return out.abstained(rule);
        }
        let what = format!("`{}` with the cursor {}, which the server never gave out,", kind.method(), Id::of(cursor));
        let if_served = if cx.session.is_seen_whole() { Level::Should } else { Level::Advice };
        expect_invalid_params(rule, reply, (&what, request.at(cursor)), if_served, cx, out);
    }

    fn cursor_unstable(&mut self, request: &Message, reply: &Message, page: Page, cx: &Context, out: &mut Findings) {
        let (kind, cursor) = page;
        let issued = self.issued.get_mut(&(cx.session.number, kind, Id::of(cursor)));
        let Some(issued) = issued.filter(|_| !is_made_up(request, cursor)) else { return };
        // The cursor is the only param of a list request.
        let is_refused = verdict_code(reply, cx) == Some(code::INVALID_PARAMS) && cx.is_valid(request);
        let was_refused = std::mem::replace(&mut issued.refused, is_refused.then(|| reply.evidence())).is_some();
        let is_recent = request.location.at.saturating_sub(issued.location.at) < timing::CURSOR_LIFE;
        let is_same_list = cx.session.catalog.listing(kind).changed.is_none_or(|at| at.precedes(&issued.location));
        if !is_recent || !is_same_list || was_refused {
            return out.abstained(Rule::CursorUnstable);
        }
        let text = || format!("the server refuses the cursor {}, which it had just given out", Id::of(cursor));
        out.report_if(is_refused, Rule::CursorUnstable, reply.at_path(&["error"]), text)
            .related(issued.location, "the page that gave it");
    }
}

fn is_made_up(request: &Message, cursor: Value) -> bool {
    request.faults.has(Rule::CursorNotIssued) || cursor.as_str().is_none()
}

fn cursor_from_another_session(request: &Message, cursor: Value, from: Source, cx: &Context, out: &mut Findings) {
    let (rule, place) = (Rule::CursorFromAnotherSession, request.at(cursor));
    match from {
        Source::ThisSession => out.exercised(rule, place),
        Source::OtherSession(page) if cx.session.is_seen_whole() => {
            let text = format!("the cursor {} was given out in another session, and not in this one", Id::of(cursor));
            out.report(rule, place, text).related(page, "the page that gave it");
        }
        _ => {}
    }
}

fn refused_cursor_retried(issued: &Issued, request: &Message, cursor: Value, cx: &Context, out: &mut Findings) {
    let refusal = issued.refused.as_ref().filter(|refusal| refusal.location.precedes(&request.location));
    let Some(refusal) = refusal else { return out.exercised(Rule::RefusedCursorRetried, request) };
    let text = format!("the client sends the cursor {} again after the server refused it", Id::of(cursor));
    let level = if cx.session.shared { Level::Advice } else { Level::Should };
    out.report(Rule::RefusedCursorRetried, request.at(cursor), text).at_most(level).related(refusal, "the refusal");
}
