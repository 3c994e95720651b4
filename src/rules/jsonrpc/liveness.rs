//! What became of the server after a provocation. Only the prober knows that it waited long enough.

use std::rc::Rc;

use super::ENVELOPE_FAULTS;
use super::silence::reason_to_expect_answer;
use crate::capture::provocation;
use crate::capture::record::Action;
use crate::protocol::methods::Method;
use crate::protocol::{Revision, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{
    Context, Evidence, Exchange, Id, Locate, Message, MessageKind, Pairing, Table, Unreadable, WireLocation,
};
use crate::syntax::json::Document;
use crate::syntax::text::quote;

const MALFORMED: &str = "malformed input";

#[derive(Default)]
pub struct Liveness {
    /// No other traffic has the actions, so none pays for the tables.
    is_probe: bool,
    /// The client's next request only asks whether the server is alive.
    is_checking: bool,
    check: Option<Id>,
    /// The last thing that the client sent before that, and what kind of thing it is.
    suspect: Option<(Evidence, &'static str)>,
    open: Table<Id, Rc<Message>, 64>,
    overtaken: Table<Id, Rc<Message>, 64>,
}

impl Check for Liveness {
    fn http_request(&mut self, exchange: &Exchange, _: &Context, _: &mut Findings) {
        if self.is_probe && !self.is_checking && exchange.http_method() != "POST" {
            self.suspect = Some((exchange.request_head().evidence(), "a request without a message"));
        }
    }

    fn unreadable(&mut self, text: &Unreadable, _: &Context, _: &mut Findings) {
        if self.is_probe && text.location().from == Side::Client {
            self.suspect = Some((text.evidence(), MALFORMED));
        }
    }

    fn message(&mut self, message: &Rc<Message>, _: &Context, _: &mut Findings) {
        if !self.is_probe || message.location.from != Side::Client || message.kind.is_response() {
            return;
        }
        if std::mem::take(&mut self.is_checking) {
            self.check.clone_from(&message.id);
            return;
        }
        let is_malformed = message.kind == MessageKind::Invalid || message.faults.has_any(ENVELOPE_FAULTS);
        let kind = match Method::named(message.method()) {
            _ if is_malformed => MALFORMED,
            _ if message.kind == MessageKind::Batch || message.is_batched() => "a batch",
            known => known.map_or("an unknown method", |method| method.name),
        };
        self.suspect = Some((message.evidence(), kind));
        if let Some(id) = message.id.clone().filter(|_| message.kind == MessageKind::Request) {
            self.open.insert(id, Rc::clone(message));
        }
    }

    fn response(&mut self, response: &Rc<Message>, pairing: &Pairing, _: &Context, out: &mut Findings) {
        let Some(call) = pairing.call().filter(|call| self.is_probe && call.sender() == Side::Client) else { return };
        self.overtaken.remove(&call.id);
        if self.open.remove(&call.id).is_some() {
            out.exercised(Rule::RequestTimedOut, response);
        }
        if self.check.as_ref() == Some(&call.id) {
            out.exercised(Rule::ServerCrashed, response);
            out.exercised(Rule::ServerStalled, response);
        }
    }

    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        match action.subject.as_str() {
            provocation::CASE => self.is_probe = true,
            provocation::CHECKING => self.is_checking = true,
            provocation::GONE => self.blame(Rule::ServerCrashed, "went down", location, out),
            provocation::STALLED => self.blame(Rule::ServerStalled, "stopped answering", location, out),
            provocation::TIMED_OUT => {
                self.given_up(action).into_iter().for_each(|(_, request)| timed_out(&request, out))
            }
            provocation::OVERTAKEN => {
                self.given_up(action).map(|(id, request)| self.overtaken.insert(id, request));
            }
            _ => {}
        }
    }

    fn finish(&mut self, _: &Context, out: &mut Findings) {
        std::mem::take(&mut self.overtaken).iter().for_each(|(_, request)| never_answered(request, out));
    }
}

impl Liveness {
    fn blame(&mut self, rule: Rule, what: &str, noticed: WireLocation, out: &mut Findings) {
        // What it left unanswered follows from this.
        self.overtaken = Table::default();
        let Some((suspect, kind)) = self.suspect.take() else { return };
        let shown = if kind.contains(' ') { kind.to_owned() } else { format!("`{kind}`") };
        out.report(rule, suspect.against(Side::Server), format!("the server {what} after {shown}"))
            .topic(kind)
            .related(noticed, "noticed here");
    }

    fn given_up(&mut self, action: &Action) -> Option<(Id, Rc<Message>)> {
        let id = Id::of(Document::parse(action.detail.clone()?).ok()?.root());
        self.open.remove(&id).map(|request| (id, request))
    }
}

fn timed_out(request: &Message, out: &mut Findings) {
    let text = format!(
        "the server is alive, but gave this {} neither an answer nor progress in time",
        quote(request.method())
    );
    out.report(Rule::RequestTimedOut, request.at_path(&["id"]).against(Side::Server), text)
        .topic(Method::named(request.method()).map_or("", |method| method.name))
        .at_most(if reason_to_expect_answer(request).is_some() { Level::Must } else { Level::Should });
}

/// In the words of the check on silence, which may come to the same verdict by the clock.
fn never_answered(request: &Message, out: &mut Findings) {
    let (place, method) = (request.at_path(&["id"]).against(Side::Server), quote(request.method()));
    let is_wrongly_batched = request.is_batched() && request.location.revisions != Revision::V2025_03_26.into();
    if request.faults.has_any(ENVELOPE_FAULTS) || is_wrongly_batched {
        let text = format!("the server answered later requests, but sent no error for this malformed {method}");
        out.report(Rule::MalformedRequestIgnored, place, text);
    } else if let Some((_, why)) = reason_to_expect_answer(request) {
        let text = format!("the server went on to later requests, but never answered this {method}{why}");
        out.report(Rule::RequestUnanswered, place, text).topic(why.trim_start_matches(", "));
    }
}
