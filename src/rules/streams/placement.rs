//! Which stream a server's message belongs on.

use std::rc::Rc;

use crate::protocol::Side;
use crate::protocol::names::{header, meta};
use crate::rulebook::Rule;
use crate::rules::http::is_established;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Exchange, Id, Message, Pairing, Purpose, Table, Transport};

#[derive(Default)]
pub struct Placement {
    /// By progress token, the id of the client's request that gave it.
    owners: Table<Id, Id, 1024>,
}

impl Check for Placement {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if cx.session.transport != Transport::StreamableHttp || !request.location.revisions.is_handshake() {
            return;
        }
        if request.location.from == Side::Server {
            request_broadcast(request, cx, out);
        } else if let (Some(token), Some(id)) = (request.meta(meta::PROGRESS_TOKEN), &request.id) {
            self.owners.insert(Id::of(token), id.clone());
        }
    }

    fn notification(&mut self, update: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if update.location.from == Side::Server && update.method() == "notifications/progress" {
            self.progress_on_wrong_stream(update, cx, out);
        }
    }

    fn response(&mut self, response: &Rc<Message>, _: &Pairing, cx: &Context, out: &mut Findings) {
        let stream = cx.exchange.filter(|exchange| exchange.is_event_stream() && is_established(cx));
        if let Some(stream) = stream.filter(|stream| {
            matches!(stream.purpose, Purpose::Get | Purpose::Post) && response.location.from == Side::Server
        }) {
            out.report_if(
                is_standalone(stream),
                Rule::ResponseOnGetStream,
                response,
                || "a response was sent on a GET stream that resumes nothing",
            );
        }
    }
}

fn is_standalone(exchange: &Exchange) -> bool {
    exchange.purpose == Purpose::Get && exchange.request_head().lacks(header::LAST_EVENT_ID)
}

impl Placement {
    fn progress_on_wrong_stream(&self, update: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
        let (stream, token) = (cx.exchange?, update.param("progressToken")?);
        let has_token =
            |call: &&Rc<Call>| call.request.meta(meta::PROGRESS_TOKEN).is_some_and(|own| own.same_as(token));
        if stream.calls.iter().any(|call| has_token(&call)) {
            out.exercised(Rule::ProgressOnWrongStream, update);
            return None;
        }
        let owner = cx.session.calls.open_with_id(Side::Client, self.owners.get(&Id::of(token))?).find(has_token)?;
        // A task's messages may take any stream.
        let is_task = owner.request.param("task").is_some() || update.meta(meta::RELATED_TASK).is_some();
        let is_other_post = stream.sole_request().is_some_and(|request| request.method() != "tasks/result");
        let has_own_stream = owner.disconnected.get().is_none();
        if !is_task && has_own_stream && (is_other_post || is_standalone(stream) && !cx.session.shared) {
            let place = if is_other_post { "the stream of another request" } else { "the GET stream" };
            out.report(
                Rule::ProgressOnWrongStream,
                update.at(token),
                format!("progress for request {} was sent on {place}", owner.id),
            )
            .related(&owner.request, "the request that it is about");
        }
        Some(())
    }
}

fn request_broadcast(request: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let stream =
        cx.exchange.filter(|stream| !cx.session.shared && stream.request_head().lacks(header::LAST_EVENT_ID))?;
    let twin = cx.session.calls.open_with_id(Side::Server, request.id.as_ref()?).find(|twin| {
        // A stream opened later may be given again what an earlier one may have lost.
        twin.request.location.exchange != request.location.exchange
            && stream.request.0.precedes(&twin.request.location)
            && twin.request.value().same_as(request.value())
    });
    let draft = out.report_if(
        twin.is_some(),
        Rule::MessageBroadcast,
        request,
        || "the server sent the same request on two streams",
    );
    draft.related(&twin?.request, "the other copy");
    Some(())
}
