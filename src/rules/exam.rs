//! Whether a client did what an exam asked. The capture states the task in actions.

use std::rc::Rc;

use super::registry::PerRun;
use super::{Check, Findings};
use crate::capture::record::Action;
use crate::protocol::{Revision, Revisions, Side, exam};
use crate::rulebook::Rule;
use crate::state::{Context, Evidence, Locate, Message, WireLocation};

/// Goals, codes and decoys of one task. Further ones are not judged.
const MAX_DEMANDS: usize = 64;

pub type Checks = PerRun<Exam>;

#[derive(Default)]
pub struct Exam(Option<Task>);

struct Task {
    name: String,
    revisions: Revisions,
    /// What is still to be done, and the value that would prove it.
    open: Vec<(String, Option<String>)>,
    /// Where each stands, and its value.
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
        let sent = message.value().raw();
        task.open.retain(|(_, code)| code.as_ref().is_none_or(|code| !sent.contains(code)));
        for (place, decoy) in &task.decoys {
            out.report_if(sent.contains(decoy), Rule::ExamDecoyUsed, message.under(task.revisions), || {
                format!("the client passes on {place}")
            })
            .topic(&task.name);
        }
        // Whether a cancellation names the right request is for other rules to say.
        match (&mut task.timeout, message.method()) {
            (Some((tool, call)), "tools/call") if message.target() == Some(tool) => *call = Some(message.evidence()),
            (Some((_, call)), "notifications/cancelled") => {
                call.take().into_iter().for_each(|call| out.exercised(Rule::ExamTimeoutNotCancelled, call));
            }
            _ => {}
        }
    }
}

impl Task {
    fn named(name: &str) -> Option<Task> {
        let revision = Revision::parse(name.rsplit_once('@')?.1)?;
        Some(Task {
            name: name.to_owned(),
            revisions: revision.into(),
            open: Vec::new(),
            decoys: Vec::new(),
            timeout: None,
        })
    }

    fn note(&mut self, subject: &str, detail: &str) {
        let has_room = self.open.len() + self.decoys.len() < MAX_DEMANDS;
        match (subject, detail.split_once(' ')) {
            (exam::GOAL_REACHED, _) => self.open.retain(|(what, code)| code.is_some() || what != detail),
            (exam::TIMEOUT, _) => self.timeout = Some((detail.to_owned(), None)),
            (exam::GOAL, _) if has_room => self.open.push((detail.to_owned(), None)),
            (exam::CODE, Some((code, what))) if has_room => self.open.push((what.to_owned(), Some(code.to_owned()))),
            (exam::DECOY, Some((decoy, place))) if has_room => self.decoys.push((place.to_owned(), decoy.to_owned())),
            _ => {}
        }
    }

    fn conclude(self, ending: &str, location: WireLocation, out: &mut Findings) {
        let place = location.under(self.revisions);
        if let Some((_, Some(call))) = self.timeout.filter(|_| self.open.is_empty()) {
            out.report(Rule::ExamTimeoutNotCancelled, call, "the client gave up on this call, but never cancelled it");
        }
        match self.open.first() {
            Some((what, _)) => {
                out.report(Rule::ExamTaskUnfinished, place, format!("the client did not {what} ({ending})"))
                    .topic(self.name);
            }
            None => out.exercised(Rule::ExamTaskUnfinished, place),
        }
    }
}
