//! `tasks/list`: its cursors, and which tasks it must and must not show.

use std::rc::Rc;

use super::access::{Subject, task_open_to_strangers, task_request_not_refused};
use super::dispatch::{NoteTable, Reply};
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::tasks::Task;
use crate::state::{Call, Caller, Context, Evidence, Id, Locate, Message, Table, WireLocation};
use crate::syntax::json::Value;

fn cursor(request: &Message) -> Option<Value<'_>> {
    request.param("cursor").filter(|cursor| cursor.as_str().is_some())
}

fn next_cursor(response: &Message) -> Option<Value<'_>> {
    response.result()?.get("nextCursor").filter(|cursor| !cursor.is_null())
}

/// How listings have treated one task.
#[derive(Default)]
pub struct Listed {
    /// The sequence number of the latest page that showed it.
    latest: u64,
    /// The last page of a listing that left it out.
    omitted: Option<Evidence>,
}

impl Listed {
    /// The reply is a `tasks/get` result, which proves that the task outlived any earlier listing.
    pub fn task_list_incomplete(&mut self, Reply { task, request, response }: Reply, cx: &Context, out: &mut Findings) {
        if task.session != cx.session.number || cx.session.shared {
            return;
        }
        if let Some(list) = self.omitted.take_if(|list| list.location.precedes(&request.location)) {
            out.report(Rule::TaskListIncomplete, list, "the listing ends without a task that tasks/get still finds")
                .related(response.at_path(&["result", "taskId"]), "the missing task");
        } else if self.latest > 0 {
            out.exercised(Rule::TaskListIncomplete, response);
        } else {
            out.abstained(Rule::TaskListIncomplete);
        }
    }
}

/// `shown` has each known task on the page, with its owner and its id.
fn task_list_unbound(page: &Message, shown: &[(&Task, Option<Caller>, Value)], cx: &Context, out: &mut Findings) {
    out.exercised(Rule::TaskListUnbound, page);
    for &(task, owner, id) in shown.iter().filter(|_| Caller::of(cx) == Caller::Anonymous) {
        if owner == Some(Caller::Anonymous) && task.session != cx.session.number {
            let text = "with no credentials to go by, the list shows a task of another session";
            out.report(Rule::TaskListUnbound, page.at(id), text).related(&task.handle, "made in the other session");
        }
    }
}

/// The first request of each listing in progress, by session and the cursor that continues it. A forgotten listing is
/// not judged.
#[derive(Default)]
pub struct Listings(Table<(u64, Id), WireLocation, 256>);

impl Listings {
    pub fn judge_page(&mut self, notes: &mut NoteTable, page: &Message, cx: &Context, out: &mut Findings) {
        let (Some(request), Some(entries)) = (&page.request, page.result().and_then(|all| all.get("tasks"))) else {
            return;
        };
        let (tasks, mut shown) = (cx.endpoint.tasks.borrow(), Vec::new());
        for id in entries.items().filter_map(|entry| entry.get("taskId")) {
            let Some(task) = tasks.find(page.location.from, id, cx) else { continue };
            let notes = notes.of(task);
            notes.listed = Listed { latest: page.location.sequence, omitted: None };
            task_open_to_strangers(task, notes.is_stranger(cx), Some(true), page.at(id), out);
            shown.push((task, notes.owner, id));
        }
        task_list_unbound(page, &shown, cx, out);

        let key = |cursor| (cx.session.number, Id::of(cursor));
        let began = cursor(request).map_or(Some(request.location), |cursor| self.0.remove(&key(cursor)));
        let Some(began) = began else { return };
        if let Some(next) = next_cursor(page) {
            self.0.insert(key(next), began);
            return;
        }
        for (key, task) in tasks.all.iter().filter(|(_, task)| task.session == cx.session.number) {
            let (listed, is_older) = (&mut notes.of(task).listed, task.handle.location.precedes(&began));
            if key.runner == page.location.from && is_older && listed.latest < began.sequence {
                listed.omitted.get_or_insert_with(|| page.at(entries).evidence());
            }
        }
    }
}

/// The cursors that each side has issued. `None` stands for a page that had none. Once one is forgotten, the rule
/// abstains.
#[derive(Default)]
pub struct Cursors(Table<(Side, Option<Id>), Evidence, 256>);

impl Check for Cursors {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if !self.0.is_empty() && request.method() == "tasks/list" {
            self.task_cursor_invented(request, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() != "tasks/list" {
            return;
        }
        if response.result().is_some() {
            let page = response.at_path(&["result", "nextCursor"]).evidence();
            self.0.insert((response.location.from, next_cursor(response).map(Id::of)), page);
        } else if response.error_code().is_some() && cursor(&call.request).is_some() {
            task_request_not_refused(Subject::Cursor, response, cx, out);
        }
    }
}

impl Cursors {
    fn task_cursor_invented(&self, request: &Message, cx: &Context, out: &mut Findings) {
        let runner = request.location.from.peer();
        let latest = self.0.iter().rfind(|((side, _), _)| *side == runner);
        // Some SDKs write an empty string for no cursor.
        let cursor = cursor(request).filter(|cursor| cursor.as_str() != Some(""));
        let Some((cursor, (_, latest))) = cursor.zip(latest) else { return };
        let is_all_seen = cx.session.is_seen_whole() && cx.session.unreadable == [None; 2] && !self.0.forgot();
        if !is_all_seen || request.location.approximate {
            return out.abstained(Rule::TaskCursorInvented);
        }
        let text = || format!("the cursor {} is not one that tasks/list gave", Id::of(cursor));
        out.report_if(
            !self.0.contains(&(runner, Some(Id::of(cursor)))),
            Rule::TaskCursorInvented,
            request.at(cursor),
            text,
        )
        .related(latest, "the latest page");
    }
}
