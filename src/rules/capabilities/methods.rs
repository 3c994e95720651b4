//! Who may send which method in which revision, and what an unknown one gets.

use std::rc::Rc;

use super::declared::Feature;
use crate::protocol::Side;
use crate::protocol::methods::{METHODS, Method};
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::rules::refusal::is_turned_away;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Id, Message, MessageKind, Pairing, Table, Transport};
use crate::syntax::text::{nearest, quote};

#[derive(Default)]
pub struct Methods {
    /// Methods outside the protocol that have had a result, and so are known to their receiver. Past the limit, the
    /// oldest is forgotten.
    served: Table<Id, (), 64>,
}

impl Check for Methods {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.location.from == Side::Server && request.location.revisions.is_stateless() {
            return server_sends_request(request, cx, out);
        }
        check_method(request, cx, out);
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        check_method(notification, cx, out);
    }

    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        if response.location.from == Side::Server {
            server_sends_request(response, cx, out);
        } else {
            client_sends_response(response, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let is_older_server = response.location.revisions.is_stateless() && cx.stateless_duty(response).is_none();
        if !is_older_server && !is_turned_away(response, cx) && (!cx.is_refused() || says_unknown_method(response, cx))
        {
            self.unknown_method_wrong_answer(response, &call.request, cx, out);
        }
    }
}

impl Methods {
    fn unknown_method_wrong_answer(&mut self, response: &Message, request: &Message, cx: &Context, out: &mut Findings) {
        let name = request.method();
        let is_undeclared = || Feature::of(request, cx).is_some_and(|feature| !feature.has_capability());
        let is_removed = request.faults.has(Rule::MethodRemoved) && !name.starts_with("tasks/") && name != "tools/call";
        let (why, level) = match (Method::named(name), response.error_code()) {
            // Only for a method outside the protocol: a missing resource or tool may get a 404 too.
            (None, Some(_)) if says_unknown_method(response, cx) && !self.served.contains(&Id::from(name)) => {
                ("was refused with 404", Level::Must)
            }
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
            (Some(_), _) if is_removed => ("was removed", cx.exchange.map_or(Level::Should, |_| Level::Must)),
            (Some(_), Some(_)) if request.location.from == Side::Client && is_undeclared() => {
                ("belongs to a capability that was not declared", Level::Should)
            }
            _ => return out.abstained(Rule::UnknownMethodWrongAnswer),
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
        .clause_if(name == "completion/complete", "completion.unsupported-error")
        .at_most(level);
    }
}

fn says_unknown_method(response: &Message, cx: &Context) -> bool {
    cx.status() == Some(404) && response.location.revisions.is_stateless()
}

fn server_sends_request(message: &Message, cx: &Context, out: &mut Findings) {
    if !message.location.revisions.is_stateless() {
        return out.abstained(Rule::ServerSendsRequest);
    } else if message.kind.is_response() {
        return out.exercised(Rule::ServerSendsRequest, message);
    }
    // Without a handshake, a ping is all that an older server may send.
    let is_certain = message.method() != "ping" && cx.session.is_seen_whole();
    let duty = if is_certain { Some(Level::Must) } else { cx.stateless_duty(message) };
    let is_late = cx.session.transport == Transport::Stdio && !cx.session.is_seen_whole();
    if let Some(duty) = duty {
        let text = format!("the server sent a request of its own, {}", quote(message.method()));
        out.report(Rule::ServerSendsRequest, message, text).at_most(if is_late { Level::Should } else { duty });
    }
}

fn client_sends_response(message: &Message, cx: &Context, out: &mut Findings) {
    if !message.location.revisions.is_stateless() {
        out.abstained(Rule::ClientSendsResponse);
    } else if !message.kind.is_response() {
        out.exercised(Rule::ClientSendsResponse, message);
    } else if cx.exchange.is_some() || cx.session.is_seen_whole() {
        // If the server asked, it erred first.
        let level = if message.request.is_some() { Level::Should } else { Level::Must };
        let text = "the client sent a response, which this revision does not allow";
        out.report(Rule::ClientSendsResponse, message, text)
            .at_most(level)
            .clause_if(cx.exchange.is_some(), "http.no-client-responses");
    }
}

fn check_method(message: &Message, cx: &Context, out: &mut Findings) {
    let method = Method::named(message.method());
    method_misspelled(message, method.is_some(), out);
    let Some(method) = method else { return };
    if message.location.from == Side::Client {
        client_sends_response(message, cx, out);
    }
    if message.location.revisions.is_stateless() {
        method_removed(message, method, cx, out);
    } else if message.location.revisions.is_handshake() {
        method_not_in_revision(message, method, cx, out);
    }
    method_wrong_direction(message, method, out);
}

fn method_removed(message: &Message, method: &Method, cx: &Context, out: &mut Findings) {
    let is_request = message.kind == MessageKind::Request;
    let is_certain = is_request || cx.exchange.is_some() || cx.session.is_seen_whole();
    let is_removed = is_certain && !method.revisions().overlaps(message.location.revisions);
    let text = || format!("`{}` is no longer part of the protocol", method.name);
    out.report_if(is_removed, Rule::MethodRemoved, message.at_path(&["method"]), text).topic(method.name);
    if let Some(task) = message.param("task").filter(|_| is_request && method.name == "tools/call") {
        let text = "the `task` parameter has given way to the tasks extension";
        out.report(Rule::MethodRemoved, message.at(task.key()), text).topic("task");
    }
}

fn method_not_in_revision(message: &Message, method: &Method, cx: &Context, out: &mut Findings) {
    let (name, from) = (message.method(), message.location.from);
    if name == "server/discover" {
        return;
    }
    // Before tasks were standard, a peer could declare such methods as its own.
    let is_experimental = || {
        let mut declared = cx.capabilities(from.peer(), message).into_iter().chain(cx.capabilities(from, message));
        name.contains("tasks/") && declared.any(|all| all.path(&["experimental", "tasks"]).is_some())
    };
    let is_missing = !method.revisions().overlaps(message.location.revisions) && !is_experimental();
    let text = || format!("the {from} sent `{name}`, which the agreed revision does not have");
    let draft = out.report_if(is_missing, Rule::MethodNotInRevision, message.at_path(&["method"]), text);
    if let Some(result) = &cx.session.handshake.result {
        draft.topic(name).related(result.at_path(&["result", "protocolVersion"]), "the agreed revision");
    }
}

fn method_wrong_direction(message: &Message, method: &Method, out: &mut Findings) {
    let (from, revisions) = (message.location.from, message.location.revisions);
    if method.revisions().overlaps(revisions) {
        let is_wrong = !method.sent_by(from).overlaps(revisions);
        let text = || format!("the {from} sent `{}`, which only a {} sends", method.name, from.peer());
        out.report_if(is_wrong, Rule::MethodWrongDirection, message.at_path(&["method"]), text);
    }
}

fn method_misspelled(message: &Message, is_known: bool, out: &mut Findings) {
    if is_known {
        return out.exercised(Rule::MethodMisspelled, message);
    }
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
