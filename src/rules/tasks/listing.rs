//! `tasks/list`: its cursors, and which tasks it must and must not show.

use std::rc::Rc;

use super::access::{not_refused, open_to_stranger};
use super::task::{Runner, Task, Tasks};
use crate::protocol::Side;
use crate::protocol::names::code;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{Call, Caller, Context, ErrorCause, Evidence, Id, Locate, Message, Table, WireLocation};
use crate::syntax::json::Value;

/// A database has cursors too, so an error has to say that this one is bad.

fn cursor(request: &Message) -> Option<Value<'_>> {
    request.param("cursor").filter(|cursor| cursor.as_str().is_some())
}

fn next_cursor(response: &Message) -> Option<Value<'_>> {
    response.result()?.get("nextCursor").filter(|cursor| !cursor.is_null())
}

/// The first request of each listing in progress, by session and the cursor that continues it.
#[derive(Default)]
pub struct Listings(Table<(u64, Id), WireLocation, 256>);

impl Listings {
    pub fn note_page(
        &mut self,
        tasks: &mut Tasks,
        page: &Message,
        request: &Message,
        cx: &Context,
        out: &mut Findings,
    ) -> Option<()> {
        let (entries, runner) = (page.result()?.get("tasks")?, Runner::of(page.location.from, cx));
        for id in entries.items().filter_map(|entry| entry.get("taskId")) {
            if let Some(task) = tasks.get_mut(&runner.task(id)).filter(|task| !task.is_ambiguous) {
                (task.listed, task.unlisted) = (page.location.sequence, None);
                shows_others(task, page.at(id), cx, out);
            }
        }
        out.exercised(Rule::TaskListUnbound, page);
        let began = match cursor(request) {
            Some(cursor) => self.0.remove(&(cx.session.number, Id::of(cursor)))?,
            None => request.location,
        };
        if let Some(next) = next_cursor(page) {
            self.0.insert((cx.session.number, Id::of(next)), began);
            return None;
        }
        let is_due = |task: &&mut Task| {
            task.session == cx.session.number
                && task.handle.location.from == page.location.from
                && task.handle.location.precedes(&began)
                && task.unlisted.is_none()
        };
        for task in tasks.values_mut().filter(is_due).filter(|task| task.listed < began.sequence) {
            task.unlisted = Some(page.at(entries).evidence());
        }
        Some(())
    }
}

fn shows_others(task: &Task, place: impl Locate, cx: &Context, out: &mut Findings) {
    let caller = Caller::of(cx);
    if caller.is_stranger_to(task.owner) {
        open_to_stranger(task, true, place, out);
    } else if (caller, task.owner) == (Caller::Anonymous, Caller::Anonymous) && task.session != cx.session.number {
        out.report(
            Rule::TaskListUnbound,
            place,
            "with no credentials to go by, the list shows a task of another session",
        )
        .related(&task.handle, "made in the other session");
    }
}

/// `found` is a `tasks/get` result, which proves that the task outlived any earlier listing.
pub fn incomplete(task: &mut Task, found: &Message, request: &Message, cx: &Context, out: &mut Findings) {
    if task.session != cx.session.number || cx.session.shared {
        return;
    }
    if let Some(list) = task.unlisted.take_if(|list| list.location.precedes(&request.location)) {
        out.report(Rule::TaskListIncomplete, list, "the listing ends without a task that tasks/get still finds")
            .related(found.at_path(&["result", "taskId"]), "the missing task");
    } else if task.listed > 0 {
        out.exercised(Rule::TaskListIncomplete, found);
    }
}

/// The cursors that each side has issued.
#[derive(Default)]
pub struct Cursors(Table<(Side, Id), Evidence, 256>);

impl Check for Cursors {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if self.0.is_empty() || request.method() != "tasks/list" {
            return;
        }
        let runner = request.location.from.peer();
        let latest = self.0.iter().rev().find(|((side, _), _)| *side == runner);
        let Some((cursor, (_, latest))) = cursor(request).zip(latest) else { return };
        let is_all_seen = cx.session.is_seen_whole() && cx.session.unreadable == [None; 2] && !self.0.forgot();
        if is_all_seen && !request.location.approximate {
            out.report_if(
                !self.0.contains(&(runner, Id::of(cursor))),
                Rule::TaskCursorInvented,
                request.at(cursor),
                || format!("the cursor {} is not one that tasks/list gave", Id::of(cursor)),
            )
            .related(latest, "the latest cursor given");
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, _: &Context, out: &mut Findings) {
        if response.method() != "tasks/list" {
            return;
        }
        if let Some(next) = next_cursor(response) {
            self.0.insert((response.location.from, Id::of(next)), response.at(next).evidence());
        } else if let Some(code) = response.error_code().filter(|_| cursor(&call.request).is_some()) {
            if code == code::INVALID_PARAMS || ErrorCause::of(response) == ErrorCause::Cursor {
                not_refused("a request with an invalid cursor", response, out).doubtful_if(true);
            } else {
                out.undecided(Rule::TaskRequestNotRefused);
            }
        }
    }
}
