//! Choosing a call to send, editing it, asking about it, and showing what came of it.

use std::collections::BTreeMap;

use anyhow::Context;

use super::tabs::{self, Listed};
use super::{App, Effect, Tab};
use crate::tui::keys::{Answer, Resend};
use crate::tui::resend::{Destination, Draft, Ending, Sending};
use crate::tui::trace::{Key, NOTHING, Trace};

/// How far back from a row that is no call the latest call is looked for.
const SEARCHED_ROWS: usize = 1000;

#[derive(Default)]
pub struct Resends {
    pub question: Option<Question>,
    pub sending: Option<Sending>,
    /// The number of the call whose row is to be opened, unless the user moves first.
    pub awaited: Option<u32>,
    /// Another capture has been opened since the call was sent.
    pub is_elsewhere: bool,
    /// What the editor has open.
    editing: Option<(Part, Draft)>,
    /// An edit that could not be used, and the text that it began from, so that the next one goes on with it.
    rejected: Option<(String, String)>,
    /// By [`Draft::captured`], the destinations that the user has agreed to, with the secrets typed into them.
    agreed: BTreeMap<String, (Destination, Vec<String>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Arguments,
    Destination,
}

pub struct Question {
    pub draft: Draft,
    /// All of it has been on the screen. A key that was typed ahead agrees to nothing.
    pub is_seen: bool,
}

impl App<'_> {
    pub(super) fn send_again(&mut self, how: Resend, trace: &Trace) -> Option<Effect> {
        let draft = match self.resends.sending {
            Some(_) => Err(anyhow::anyhow!("A call is still under way; Esc stops it.")),
            None => self.draft(trace),
        };
        let mut draft = draft.map_err(|why| self.say(&why.to_string())).ok()?;
        if let Some((destination, secrets)) = self.resends.agreed.get(&draft.captured) {
            (draft.destination, draft.secrets) = (destination.clone(), secrets.clone());
        }
        if how == Resend::Edited || draft.resent.repeats == NOTHING {
            return Some(self.edit(Part::Arguments, draft));
        }
        match draft.redacted_argument() {
            Some(name) => self.say(&format!("Not sent: {name} is redacted. Press e to put its value in.")),
            None if how == Resend::Asking => self.resends.question = Some(Question { draft, is_seen: false }),
            None => self.propose(draft),
        }
        None
    }

    fn draft(&self, trace: &Trace) -> anyhow::Result<Draft> {
        let (selected, options) = (self.selected(trace), &self.sender.options);
        if let (Tab::Tools, Some(key)) = (self.tab, selected)
            && let Listed::Tool(index) = tabs::listed(key)
        {
            return Draft::of_tool(key.group, index, trace, options);
        }
        let row = selected.and_then(|key| match self.tab {
            Tab::Timeline | Tab::Stderr => Some(key.id),
            Tab::Findings => {
                let last = || trace.marks.found.get(key.id as usize)?.last.row;
                trace.clearing.latest_failing(key.id as usize).or_else(last)
            }
            Tab::Overview => trace.server(key.id).map(|server| server.last_call),
            Tab::Tools | Tab::Rules | Tab::Captures => None,
        });
        let call =
            row.and_then(|row| call_near(row, trace)).context("Select a call, a finding or a tool to send it.")?;
        Draft::repeating(call, trace, options)
    }

    fn edit(&mut self, part: Part, draft: Draft) -> Effect {
        let text = text_of(part, &draft);
        self.resends.editing = Some((part, draft));
        Effect::Edit(self.resends.rejected.take().filter(|(from, _)| *from == text).map_or(text, |(_, edit)| edit))
    }

    /// Takes what the editor left.
    pub fn edited(&mut self, edit: anyhow::Result<String>) {
        let Some((part, mut draft)) = self.resends.editing.take() else { return };
        let began_from = text_of(part, &draft);
        let taken = edit.map_err(|why| format!("{why:#}")).and_then(|text| {
            let taken =
                if part == Part::Arguments { draft.edit_arguments(&text) } else { draft.edit_destination(&text) };
            let why = taken.err().map(|why| why.to_string());
            let why = why.or_else(|| Some(format!("Not sent: {} is still redacted.", draft.redacted_argument()?)));
            self.resends.rejected = why.is_some().then_some((began_from, text));
            why.map_or(Ok(()), |why| Err(format!("{why} Press e to go on.")))
        });
        match (part, &taken) {
            (Part::Destination, _) => self.resends.question = Some(Question { draft, is_seen: false }),
            (Part::Arguments, Ok(())) => self.propose(draft),
            (Part::Arguments, Err(_)) => {}
        }
        taken.unwrap_or_else(|why| self.say(&why));
    }

    fn propose(&mut self, draft: Draft) {
        let is_agreed =
            self.resends.agreed.contains_key(&draft.captured) || draft.destination.is_own(&self.sender.options);
        if is_agreed && draft.is_read_only {
            self.send(draft, false);
        } else {
            self.resends.question = Some(Question { draft, is_seen: false });
        }
    }

    pub(super) fn answer(&mut self, answer: Answer) -> Option<Effect> {
        let Question { draft, is_seen } = self.resends.question.take()?;
        match answer {
            Answer::Yes if is_seen && draft.destination.flaw().is_none() => {
                let agreed = (draft.destination.clone(), draft.secrets.clone());
                self.resends.agreed.insert(draft.captured.clone(), agreed);
                let was_warned = !draft.is_read_only;
                self.send(draft, was_warned);
            }
            Answer::Yes => self.resends.question = Some(Question { draft, is_seen }),
            Answer::Edit => return Some(self.edit(Part::Destination, draft)),
            Answer::No => self.say("Nothing was sent."),
        }
        None
    }

    fn send(&mut self, draft: Draft, has_agreed: bool) {
        match self.sender.send(draft, has_agreed, self.inlet.clone()) {
            Ok(sending) => {
                (self.resends.awaited, self.detail.is_focused) = (Some(sending.draft.resent.number), false);
                (self.resends.sending, self.resends.is_elsewhere) = (Some(sending), false);
            }
            Err(why) => self.say(&format!("Not sent: {why:#}")),
        }
    }

    /// Says whether the screen has to be drawn again.
    pub(super) fn refresh_resend(&mut self, trace: &Trace) -> bool {
        let ending = self.resends.sending.as_mut().and_then(Sending::ending);
        let has_ended = ending.is_some();
        if let Some((ending, draft)) =
            ending.and_then(|ending| Some((ending, self.resends.sending.take()?.draft.clone())))
        {
            match ending {
                Ending::Answered => {}
                Ending::Stopped => self.say("The call was stopped."),
                Ending::NotReadOnly if self.resends.is_elsewhere => self.say("Not sent: the tool is not read-only."),
                Ending::NotReadOnly => {
                    self.resends.question =
                        Some(Question { draft: Draft { is_read_only: false, ..draft }, is_seen: false });
                }
                Ending::Failed(why) => self.say(&format!("The call failed: {}", draft.masked(&why))),
            }
        }
        self.open_awaited(trace) || has_ended
    }

    /// Selects the call's row while it is under way, and opens it once it is over.
    fn open_awaited(&mut self, trace: &Trace) -> bool {
        let Some(number) = self.resends.awaited else { return false };
        let recent = trace.sources.values().rev().filter_map(|source| source.resent.as_ref());
        let call = recent.take_while(|resent| resent.number == number).find_map(|resent| resent.call);
        let Some((id, row)) = call.and_then(|(id, _)| Some((id, trace.row(id)?))) else { return false };
        let (key, is_over) = (Key { group: id, id }, !row.status.is_open() || self.resends.sending.is_none());
        let is_news = is_over || self.tab != Tab::Timeline || self.cursor().at != key;
        if is_news {
            self.show_row(key, trace);
            (self.detail.is_focused, self.resends.awaited) = (is_over, Some(number).filter(|_| !is_over));
        }
        is_news
    }
}

fn text_of(part: Part, draft: &Draft) -> String {
    let text = match part {
        Part::Arguments => serde_json::to_string_pretty(&draft.arguments()),
        Part::Destination => serde_json::to_string_pretty(&draft.destination),
    };
    text.unwrap_or_default() + "\n"
}

/// The call that a row is or belongs to, or else the latest one before it in its launch.
fn call_near(id: u32, trace: &Trace) -> Option<u32> {
    let row = trace.row(id)?;
    if let Some((call, _)) = trace.resent(row.launch).and_then(|resent| resent.call).filter(|(call, _)| *call < id) {
        return Some(call);
    }
    let is_call = |id: &u32| trace.row(*id).is_some_and(|call| call.is_client_call() && call.launch == row.launch);
    let is_head = |id: &u32| trace.key(*id).is_some_and(|key| !key.is_nested());
    let earlier = (trace.rows().start..id).rev().take(SEARCHED_ROWS).filter(is_head);
    // What a server does at its start comes before any call.
    let later = (id..trace.rows().end).take(SEARCHED_ROWS).filter(is_head);
    [row.group, id].into_iter().chain(earlier).chain(later).find(is_call)
}
