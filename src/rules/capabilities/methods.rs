//! Who may send which method in which revision, and what an unknown one gets.

use std::rc::Rc;

use super::declared::is_undeclared;
use crate::protocol::methods::{METHODS, Method};
use crate::protocol::names::code;
use crate::protocol::{Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Id, Message, MessageKind, Pairing, Table, Transport};
use crate::syntax::text::{nearest, quote};

#[derive(Default)]
pub struct Methods {
    /// Methods outside the protocol that have had a result, and so are known to their receiver.
    served: Table<Id, (), 64>,
}

impl Check for Methods {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.location.from == Side::Server && request.location.revisions.is_stateless() {
            return server_sends_request(request, cx, out);
        }
        method_misplaced(request, cx, out);
        task_param_removed(request, out);
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        method_misplaced(notification, cx, out);
    }

    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        if response.location.from == Side::Server {
            out.exercised(Rule::ServerSendsRequest, response);
        } else if response.location.revisions.is_stateless() && (cx.exchange.is_some() || cx.session.is_seen_whole()) {
            // If the server asked, it erred first.
            out.report(
                Rule::ClientSendsResponse,
                response,
                "the client sent a response, which this revision has no use for",
            )
            .at_most(if response.request.is_some() { Level::Should } else { Level::Must });
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let is_older_server = response.location.revisions.is_stateless() && cx.stateless_duty(response).is_none();
        if !is_older_server && (!cx.is_refused() || says_unknown_method(response, cx)) {
            self.unknown_method_wrong_answer(response, &call.request, cx, out);
        }
    }
}

impl Methods {
    fn unknown_method_wrong_answer(&mut self, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
        let name = request.method();
        let is_removed = request.faults.has(Rule::MethodRemoved) && !name.starts_with("tasks/") && name != "tools/call";
        let (why, level) = match (Method::named(name), response.error_code()) {
            // Only for a method outside the protocol: a missing resource or tool may get a 404 too.
            (None, Some(_)) if says_unknown_method(response, cx) => ("was refused with 404", Level::Must),
            (None, None) => {
                self.served.insert(Id::from(name), ());
                return;
            }
            // It may be the receiver's own method, called in the wrong way.
            (None, Some(code))
                if (request.is_bare() || matches!(code, code::INVALID_PARAMS..=code::INVALID_REQUEST))
                    && !self.served.contains(&Id::from(name)) =>
            {
                ("is not a method of the protocol", Level::Advice)
            }
            (Some(_), _) if is_removed => {
                ("was removed", if cx.exchange.is_some() { Level::Must } else { Level::Should })
            }
            (Some(_), Some(_)) if request.location.from == Side::Client && is_undeclared(request, cx) => {
                ("belongs to a capability that was not declared", Level::Should)
            }
            _ => return,
        };
        let code = response.error_code();
        let came_first = matches!(code, Some(code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH))
            || request.faults.has_any(&[Rule::RequestMetaMissing, Rule::JsonrpcVersionWrong, Rule::ParamsNotObject]);
        let place = response.at_path(&["error", "code"]);
        let is_wrong = code != Some(code::METHOD_NOT_FOUND) && !came_first;
        out.report_if(is_wrong, Rule::UnknownMethodWrongAnswer, place, || {
            let outcome = code.map_or("a result".to_owned(), |code| format!("error {code}"));
            format!("{} {why}, but got {outcome} instead of -32601", quote(name))
        })
        .topic(why)
        .at_most(level);
    }
}

fn says_unknown_method(response: &Message, cx: &Context) -> bool {
    cx.status() == Some(404) && response.location.revisions.is_stateless()
}

fn server_sends_request(request: &Message, cx: &Context, out: &mut Findings) {
    // Without a handshake, a ping is all that an older server may send.
    let is_certain = request.method() != "ping" && cx.session.is_seen_whole();
    let duty = if is_certain { Some(Level::Must) } else { cx.stateless_duty(request) };
    let is_late = cx.session.transport == Transport::Stdio && !cx.session.is_seen_whole();
    if let Some(duty) = duty {
        let text = format!("the server sent a request of its own, {}", quote(request.method()));
        out.report(Rule::ServerSendsRequest, request, text).at_most(if is_late { Level::Should } else { duty });
    }
}

fn method_misplaced(message: &Message, cx: &Context, out: &mut Findings) {
    let (name, from, revisions) = (message.method(), message.location.from, message.location.revisions);
    let place = message.at_path(&["method"]);
    let Some(method) = Method::named(name) else { return method_misspelled(message, out) };
    let exists = method.revisions().overlaps(revisions);
    out.exercised(Rule::MethodMisspelled, place);
    if from == Side::Client {
        out.exercised(Rule::ClientSendsResponse, place);
    }
    if revisions.is_stateless() {
        let is_certain = message.kind == MessageKind::Request || cx.exchange.is_some() || cx.session.is_seen_whole();
        out.report_if(!exists && is_certain, Rule::MethodRemoved, place, || {
            format!("`{name}` is no longer part of the protocol")
        })
        .topic(method.name);
    } else if revisions.is_handshake() && name != "server/discover" {
        let draft = out.report_if(!exists, Rule::MethodNotInRevision, place, || {
            format!("the {from} sent `{name}`, which the agreed revision does not have")
        });
        if let (false, Some(result)) = (exists, &cx.session.handshake.result) {
            draft.topic(method.name).related(result.at_path(&["result", "protocolVersion"]), "the agreed revision");
        }
    }
    if exists {
        let never = method.sent_by(from).and(revisions) == Revisions::NONE;
        out.report_if(never, Rule::MethodWrongDirection, place, || {
            format!("the {from} sent `{name}`, which only a {} sends", from.peer())
        });
    }
}

fn method_misspelled(message: &Message, out: &mut Findings) {
    let name = message.method();
    let standard = || METHODS.iter().map(|method| method.name);
    let unprefixed = || standard().find(|known| known.strip_prefix("notifications/") == Some(name));
    // Short names of a peer's own, such as `tasks/set`, are too often near a standard one by chance.
    let is_near = |known: &&str| known.split('/').next_back().is_some_and(|last| last.len() > 3);
    if let Some(meant) = unprefixed().or_else(|| nearest(name, standard()).filter(is_near)) {
        let text = format!("{} is not a method of the protocol; did you mean `{meant}`?", quote(name));
        out.report(Rule::MethodMisspelled, message.at_path(&["method"]), text).topic(meant);
    }
}

fn task_param_removed(request: &Message, out: &mut Findings) {
    if request.location.revisions.is_stateless()
        && request.method() == "tools/call"
        && let Some(task) = request.param("task")
    {
        out.report(
            Rule::MethodRemoved,
            request.at(task.key()),
            "the `task` parameter has given way to the tasks extension",
        )
        .topic("task");
    }
}
