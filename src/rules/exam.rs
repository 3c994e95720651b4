//! Whether a client did what an exam asked. The capture states the task in actions.

use std::rc::Rc;

use super::registry::PerRun;
use super::{Check, Findings};
use crate::capture::record::Action;
use crate::protocol::{Revision, Revisions, Side, exam};
use crate::rulebook::Rule;
use crate::state::{Context, Evidence, Locate, Message, WireLocation};
use crate::syntax::json::Value;

/// A task is judged by at most this many goals, codes and decoys.
const MAX_ITEMS: usize = 64;

pub type Checks = PerRun<Exam>;

#[derive(Default)]
pub struct Exam(Option<Task>);

struct Task {
    name: String,
    revisions: Revisions,
    /// What is still to be done, and the value that would prove it.
    open: Vec<(String, Option<String>)>,
    /// Where each decoy was planted, and its value.
    decoys: Vec<(String, String)>,
    /// The tool to give up on, and the call of it that is still to be cancelled.
    timeout: Option<(String, Option<Evidence>)>,
}

impl Check for Exam {
    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        let detail = action.detail.as_deref().unwrap_or_default();
        match action.subject.as_str() {
            exam::TASK => self.0 = Task::named(detail),
            exam::END => self.0.take().into_iter().for_each(|task| task.conclude(detail, location, out)),
            subject => self.0.iter_mut().for_each(|task| task.note(subject, detail)),
        }
    }

    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        let Some(task) = self.0.as_mut().filter(|_| message.location.from == Side::Client) else { return };
        task.open.retain(|(_, code)| code.as_ref().is_none_or(|code| !carries(message, code)));
        task.exam_decoy_used(message, out);
        // Whether a cancellation names the right request is for other rules to say.
        match (&mut task.timeout, message.method()) {
            (Some((tool, call)), "tools/call") if message.target() == Some(tool) => *call = Some(message.evidence()),
            (Some((_, call)), "notifications/cancelled") => exam_timeout_not_cancelled(call.take(), true, out),
            _ => {}
        }
    }
}

impl Task {
    fn named(name: &str) -> Option<Task> {
        let revisions = Revision::parse(name.rsplit_once('@')?.1)?.into();
        Some(Task { name: name.to_owned(), revisions, open: Vec::new(), decoys: Vec::new(), timeout: None })
    }

    fn note(&mut self, subject: &str, detail: &str) {
        let has_room = self.open.len() + self.decoys.len() < MAX_ITEMS;
        match (subject, detail.split_once(' ')) {
            (exam::GOAL_REACHED, _) => self.open.retain(|(what, code)| code.is_some() || what != detail),
            (exam::TIMEOUT, _) => self.timeout = Some((detail.to_owned(), None)),
            (exam::GOAL, _) if has_room => self.open.push((detail.to_owned(), None)),
            (exam::CODE, Some((code, what))) if has_room => self.open.push((what.to_owned(), Some(code.to_owned()))),
            (exam::DECOY, Some((decoy, place))) if has_room => self.decoys.push((place.to_owned(), decoy.to_owned())),
            _ => {}
        }
    }

    fn conclude(mut self, ending: &str, location: WireLocation, out: &mut Findings) {
        let abandoned = self.timeout.take().and_then(|(_, call)| call).filter(|_| self.open.is_empty());
        exam_timeout_not_cancelled(abandoned, false, out);
        self.exam_task_unfinished(ending, location, out);
    }

    fn exam_task_unfinished(&self, ending: &str, location: WireLocation, out: &mut Findings) {
        let (rule, place) = (Rule::ExamTaskUnfinished, location.under(self.revisions));
        let Some((what, _)) = self.open.first() else { return out.exercised(rule, place) };
        out.report(rule, place, format!("the client did not {what} ({ending})")).topic(&self.name);
    }

    fn exam_decoy_used(&self, message: &Message, out: &mut Findings) {
        for (place, decoy) in &self.decoys {
            let (is_used, text) = (carries(message, decoy), || format!("the client passes on {place}"));
            out.report_if(is_used, Rule::ExamDecoyUsed, message.under(self.revisions), text).topic(&self.name);
        }
    }
}

/// JSON may escape any character, so the strings are searched as well as the text.
fn carries(message: &Message, value: &str) -> bool {
    let mut strings = message.value().descendants().filter_map(Value::as_str);
    message.value().raw().contains(value) || strings.any(|text| text.contains(value))
}

/// `call` is one that the client has given up on.
fn exam_timeout_not_cancelled(call: Option<Evidence>, is_cancelled: bool, out: &mut Findings) {
    let Some(call) = call else { return };
    let text = || "the client gave up on this call, but never cancelled it";
    out.report_if(!is_cancelled, Rule::ExamTimeoutNotCancelled, call, text);
}
