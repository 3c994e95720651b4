//! Checks every message against the tables in `protocol::shapes`.

mod clauses;
mod icons;
mod mistakes;
mod questions;
mod values;

use std::rc::Rc;

use url::{ParseError, Url};

use super::registry::{PerRun, PerSession, registry};
use super::{Check, Findings};
use crate::capture::record::PSEUDONYM_PREFIX;
use crate::protocol::methods::Method;
use crate::protocol::shapes::{self, Confidence, Fault, Mistake, Shape, Walk};
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, Id, ListKind, Message, MessageKind, Pairing, Table};
use crate::syntax::json::{Document, Value};
use mistakes::{WalkEvent, judge};
use questions::Questions;

pub type Checks = registry![PerSession<Shapes>, PerRun<values::Values>, PerRun<icons::Icons>];

/// Returns true if a message's params, result or error data has the wrong structure. Bad string formats do not count.
pub fn is_malformed(message: &Message) -> bool {
    message.faults.has_any(&[
        Rule::RequiredMemberMissing,
        Rule::OptionalMemberNull,
        Rule::MemberWrongType,
        Rule::ValueNotAllowed,
        Rule::NumberOutOfRange,
        Rule::ContentTypeUnknown,
        Rule::InputRequestUnknown,
        Rule::InputSchemaNotObject,
        Rule::OutputSchemaNotObject,
        Rule::ElicitationSchemaNotFlat,
    ])
}

#[derive(Default)]
pub struct Shapes {
    questions: Questions,
    /// Who first sent each bad URI or template. The other side can only repeat it. A repeat of a forgotten one is
    /// reported.
    first_senders: Table<Id, Side, 1024>,
    /// The latest page of a list that had no fault, and what it was checked against. Large lists come back unchanged.
    valid_page: Option<(Rc<Message>, &'static Shape, Revisions)>,
}

impl Check for Shapes {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        self.params(request, cx, out);
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        self.params(notification, cx, out);
        self.questions.note(notification);
    }

    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        let defined = response.error_code().and_then(shapes::error_with);
        if let Some((error, (shape, revisions))) = response.error().zip(defined)
            && response.location.from == Side::Server
            && response.location.revisions.within(revisions)
        {
            self.walk(response, error, shape, response.location.revisions, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(result) = response.result() else { return };
        // A server of the handshake era may answer a stateless request in its own way.
        let (sent, duty) = (response.location.revisions, cx.stateless_duty(response));
        let possible = if sent.is_stateless() && duty != Some(Level::Must) { Revisions::ALL } else { sent };
        let (method, revisions) = standard_method(&call.request, possible);
        if revisions.is_stateless() && duty.is_none() && sent.is_stateless() {
            return;
        }
        if method != "tasks/result" || cx.session.outcome(response).is_none() {
            let shape = shapes::result_of(method, call.request.params(), result, revisions);
            if ListKind::listed_by(method).is_none() {
                self.walk(response, result, shape, revisions, cx, out);
            } else if self.was_valid(result, shape, revisions) || self.walk(response, result, shape, revisions, cx, out)
            {
                self.valid_page = Some((Rc::clone(response), shape, revisions));
            }
        }
        self.questions.note(response);
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_direct = message.request.as_deref().is_some_and(|answered| std::ptr::eq(answered, request));
        if !is_direct {
            let (method, revisions) = standard_method(request, message.location.revisions);
            self.walk(message, result, shapes::delivered_by(method), revisions, cx, out);
        }
    }
}

impl Shapes {
    fn params(&mut self, message: &Message, cx: &Context, out: &mut Findings) {
        let (method, revisions) = standard_method(message, message.location.revisions);
        let shape = shapes::params_of(method, message.kind == MessageKind::Request);
        match message.params() {
            Some(params) => _ = self.walk(message, params, shape, revisions, cx, out),
            None => params_missing(message, shape, revisions, out),
        }
    }

    fn was_valid(&self, page: Value, shape: &Shape, revisions: Revisions) -> bool {
        self.valid_page.as_ref().is_some_and(|(earlier, its_shape, its_revisions)| {
            std::ptr::eq(*its_shape, shape)
                && *its_revisions == revisions
                && earlier.result().is_some_and(|earlier| earlier.raw() == page.raw())
        })
    }

    /// Returns whether `payload` has no fault at all.
    fn walk(
        &mut self,
        message: &Message,
        payload: Value,
        shape: &Shape,
        revisions: Revisions,
        cx: &Context,
        out: &mut Findings,
    ) -> bool {
        if !payload.is_object() {
            return false;
        }
        let round = self.questions.answered_by(message, cx.session);
        let asked = |key: &str| self.questions.answer_to(round.as_ref()?, key, &message.location);
        let (mut is_valid, sender) = (true, message.location.from);
        let mut report = |mut fault: Fault| {
            is_valid = false;
            let is_uri = matches!(fault.mistake, Mistake::Uri | Mistake::UriTemplate);
            let mut is_echo = || {
                is_uri
                    && (sender == Side::Client && follows_bad_template(fault.at, cx)
                        || *self.first_senders.get_or_insert_with(Id::of(fault.at), || sender) != sender)
            };
            // The server may have listed it before the capture began.
            if is_uri && sender == Side::Client && !revisions.is_stateless() && !cx.session.seen_from_start {
                fault.confidence = fault.confidence.max(Confidence::Doubtful);
            }
            if !is_redacted(&fault) && !is_reported(&fault, message) && !is_echo() {
                let request = cx.session.outcome(message).map_or(message, |(request, _)| request);
                judge(&WalkEvent::found(message, request, &fault), out);
            }
        };
        let mut walk = Walk::new(&mut report, &asked);
        walk.payload(payload, shape, revisions);
        judge(&WalkEvent::finished(message, walk.judged, revisions), out);
        is_valid
    }
}

/// The method of `message` and those of `possible` in which its sender may use it. Where there are
/// none, another rule objects, and the method counts as unknown here.
fn standard_method(message: &Message, possible: Revisions) -> (&'static str, Revisions) {
    Method::named(message.method())
        .map(|method| (method.name, method.sent_by(message.location.from).and(possible)))
        .filter(|(_, revisions)| *revisions != Revisions::NONE)
        .unwrap_or(("", possible))
}

/// One finding, however many members the params would have needed.
fn params_missing(message: &Message, shape: &Shape, revisions: Revisions, out: &mut Findings) {
    thread_local! {
        static EMPTY: Option<Document> = Document::parse("{}".into()).ok();
    }
    let mut first = None;
    EMPTY.with(|empty| {
        if let Some(empty) = empty {
            let mut keep = |fault: Fault| _ = first.get_or_insert((fault.message, fault.topic));
            Walk::new(&mut keep, &|_| None).payload(empty.root(), shape, revisions);
        }
    });
    if let Some((need, topic)) = first {
        let (at, text) = (message.value(), format!("there are no `params`, but {need}"));
        let fault =
            Fault { mistake: Mistake::Missing, confidence: Confidence::Firm, at, revisions, topic, message: text };
        judge(&WalkEvent::found(message, message, &fault), out);
    }
}

/// Returns true if `uri` starts as a listed template does that has no valid scheme.
fn follows_bad_template(uri: Value, cx: &Context) -> bool {
    let templates = cx.session.catalog.listing(ListKind::Templates).entries();
    let mut starts = templates.filter_map(|(_, entry)| entry.value().get_str("uriTemplate")?.split('{').next());
    let is_followed = |start: &str| !start.is_empty() && uri.as_str().is_some_and(|uri| uri.starts_with(start));
    starts.any(|start| is_followed(start) && Url::parse(start) == Err(ParseError::RelativeUrlWithoutBase))
}

/// A secret's pseudonym says nothing of the text that it replaced.
fn is_redacted(fault: &Fault) -> bool {
    fault.mistake != Mistake::Type && fault.at.as_str().is_some_and(|text| text.contains(PSEUDONYM_PREFIX))
}

/// A `_meta` that is no object also lacks what a stateless request must have in it.
fn is_reported(fault: &Fault, message: &Message) -> bool {
    message.faults.has(Rule::RequestMetaMissing)
        && message.param("_meta").is_some_and(|meta| meta.id() == fault.at.id())
}
