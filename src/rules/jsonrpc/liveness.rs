//! Crashes, stalls and timeouts, which only the prober can tell from a slow server.

use std::rc::Rc;

use super::ENVELOPE_FAULTS;
use super::silence::{self, AfterMalformed};
use crate::capture::provocation;
use crate::capture::record::Action;
use crate::protocol::Side;
use crate::protocol::methods::Method;
use crate::rulebook::Rule;
use crate::rules::{Check, Findings};
use crate::state::{
    Context, Evidence, Exchange, Id, Locate, Message, MessageKind, Pairing, Table, Unreadable, WireLocation, timing,
};
use crate::syntax::json::Document;
use crate::syntax::text::quote;

const MALFORMED: &str = "malformed input";

/// The last thing that the client sent before it checked on the server, and what kind of thing that is.
type Suspect = (Evidence, &'static str);

#[derive(Default)]
pub struct Liveness {
    /// Only a probe records the actions that these rules need, so other traffic skips the tables.
    is_probe: bool,
    /// The client's next request only asks whether the server is alive.
    is_checking: bool,
    check: Option<Id>,
    suspect: Option<Suspect>,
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
            request_timed_out(&call.request, Some(response), out);
        }
        if self.check.as_ref() == Some(&call.id) {
            server_crashed(None, response.location, out);
            server_stalled(None, response.location, out);
        }
    }

    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        let mut given_up = || {
            let id = Id::of(Document::parse(action.detail.clone()?).ok()?.root());
            self.open.remove(&id).map(|request| (id, request))
        };
        match action.subject.as_str() {
            provocation::CASE => self.is_probe = true,
            provocation::CHECKING => self.is_checking = true,
            subject @ (provocation::GONE | provocation::STALLED) => {
                // The failure explains whatever the server left unanswered.
                self.overtaken = Table::default();
                let rule = if subject == provocation::GONE { server_crashed } else { server_stalled };
                self.suspect.take().into_iter().for_each(|suspect| rule(Some(suspect), location, out));
            }
            provocation::TIMED_OUT => given_up().iter().for_each(|(_, request)| request_timed_out(request, None, out)),
            provocation::OVERTAKEN => drop(given_up().map(|(id, request)| self.overtaken.insert(id, request))),
            _ => {}
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        for (_, request) in std::mem::take(&mut self.overtaken).iter() {
            if silence::is_invalid_request(request) {
                silence::malformed_request_ignored(AfterMalformed::Open { request, is_overtaken: true }, cx, out);
            } else {
                silence::request_unanswered(request, true, cx, out);
            }
        }
    }
}

fn server_crashed(down_after: Option<Suspect>, noticed: WireLocation, out: &mut Findings) {
    let Some((suspect, kind)) = down_after else { return out.exercised(Rule::ServerCrashed, noticed) };
    let text = format!("the server went down after {}", described(&suspect, kind));
    out.report(Rule::ServerCrashed, suspect.against(Side::Server), text).topic(kind).related(noticed, "noticed here");
}

fn server_stalled(silent_after: Option<Suspect>, noticed: WireLocation, out: &mut Findings) {
    let Some((suspect, kind)) = silent_after else { return out.exercised(Rule::ServerStalled, noticed) };
    let text = format!("the server stopped answering after {}", described(&suspect, kind));
    out.report(Rule::ServerStalled, suspect.against(Side::Server), text).topic(kind).related(noticed, "noticed here");
}

/// A server may open in one revision, and fail when it is offered another.
fn described(suspect: &Evidence, kind: &str) -> String {
    let offered = suspect.location.revisions.single().filter(|_| kind == "initialize");
    shown_trigger(kind) + &offered.map(|revision| format!(" for {revision}")).unwrap_or_default()
}

/// Quotes the topic of a crash or stall if it is a method's name.
pub fn shown_trigger(kind: &str) -> String {
    if kind.contains(' ') { kind.to_owned() } else { format!("`{kind}`") }
}

fn request_timed_out(request: &Message, response: Option<&Message>, out: &mut Findings) {
    if let Some(response) = response {
        return out.exercised(Rule::RequestTimedOut, response);
    }
    let method = quote(request.method());
    let text = format!("the server is alive, but gave this {method} neither an answer nor progress in time");
    // No clause sets a deadline, and a list may have to be fetched from elsewhere.
    let is_cheap = silence::reason_to_expect_answer(request)
        .is_some_and(|(time, why)| time == timing::INSTANT_ANSWER || !why.is_empty());
    out.report(Rule::RequestTimedOut, request.at_path(&["id"]).against(Side::Server), text)
        .topic(Method::named(request.method()).map_or("", |method| method.name))
        .should_unless(is_cheap);
}
