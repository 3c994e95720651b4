//! Remembers what kind of input was asked for, so that each answer is checked as that kind.

use crate::protocol::Side;
use crate::protocol::shapes::{self, Shape};
use crate::state::{Id, Message, Session, Table, WireLocation};
use crate::syntax::json::Value;

/// Past this many, the oldest is forgotten, and its answer is judged by its own members.
const REMEMBERED_QUESTIONS: usize = 1024;

/// All that a retry or a task update repeats of the round that it answers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Round {
    /// The task, or else the tool, prompt or resource.
    subject: Id,
    state: Option<Id>,
}

#[derive(Default)]
pub struct Questions {
    /// By key, the method asked, or `None` once two rounds that look alike have asked different ones.
    asked: Table<(Round, Id), (Option<Id>, WireLocation), REMEMBERED_QUESTIONS>,
}

impl Questions {
    pub fn note(&mut self, message: &Message) {
        let payload = message.result().or(message.params()).filter(|_| message.location.from == Side::Server);
        let Some(requests) = payload.and_then(|payload| payload.get("inputRequests")) else { return };
        let Some(round) = payload.and_then(|payload| Round::of(message, payload)) else { return };
        for (key, request) in requests.members() {
            let (question, method) = ((round.clone(), Id::from(key)), request.get("method").map(Id::of));
            let agrees = self.asked.get(&question).is_none_or(|(earlier, _)| *earlier == method);
            self.asked.insert(question, (method.filter(|_| agrees), message.location));
        }
    }

    /// The round that `request` answers, unless one like it may have gone unseen.
    pub fn answered_by(&self, request: &Message, session: &Session) -> Option<Round> {
        request.param("inputResponses").filter(|_| session.gap.is_none())?;
        Round::of(request, request.params()?)
    }

    /// The shape of the answer under `key`, if only one kind was asked before `answered`.
    pub fn answer_to(&self, round: &Round, key: &str, answered: &WireLocation) -> Option<&'static Shape> {
        match self.asked.get(&(round.clone(), key.into()))? {
            (Some(Id::Text(method)), asked) if asked.precedes(answered) => shapes::answer_to(method),
            _ => None,
        }
    }
}

impl Round {
    fn of(message: &Message, payload: Value) -> Option<Round> {
        let subject = payload.get_str("taskId").or(message.target())?.into();
        Some(Round { subject, state: payload.get("requestState").map(Id::of) })
    }
}
