//! `subscriptions/listen`: its acknowledgement, what it delivers, and its end.

mod updates;

use std::collections::BTreeSet;
use std::rc::Rc;

use super::registry::{PerSession, registry};
use super::{Check, Findings};
use crate::capture::record::{End, EndReason};
use crate::protocol::Side;
use crate::protocol::names::meta::SUBSCRIPTION_ID;
use crate::rulebook::{Level, Rule};
use crate::state::{BodyState, Call, Context, Id, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const LISTEN: &str = "subscriptions/listen";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const UPDATED: &str = "notifications/resources/updated";
const CANCELLED: &str = "notifications/cancelled";

pub type Checks = registry![PerSession<Subscriptions>, PerSession<updates::Updates>];

#[derive(Default)]
pub struct Subscriptions {
    /// By the record of their request, those that have had no message yet.
    silent: Table<u64, (), 1024>,
    /// By call, those that the server has cancelled on their own stream.
    torn_down: Table<u64, (), 64>,
    has_listened: bool,
}

impl Check for Subscriptions {
    fn request(&mut self, request: &Rc<Message>, _: &Context, _: &mut Findings) {
        if request.method() == LISTEN {
            self.silent.insert(request.location.sequence, ());
            self.has_listened = true;
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from != Side::Server || !notification.location.revisions.is_stateless() {
            return;
        }
        let Some(listen) = subscription_of(notification, cx) else { return self.outside(notification, cx, out) };
        if notification.method() == CANCELLED {
            self.torn_down.insert(listen.number, ());
            return;
        }
        self.not_acknowledged(notification, listen, cx, out);
        id_wrong(notification, listen, out);
        match notification.method() {
            ACKNOWLEDGED => exceeds_filter(notification, listen, out),
            _ => not_requested(notification, listen, out),
        };
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == LISTEN && response.result().is_some() {
            self.not_acknowledged(response, call, cx, out);
            out.exercised(Rule::SubscriptionEndedAbruptly, response);
        }
    }

    fn unanswered(&mut self, call: &Call, end: &End, cx: &Context, out: &mut Findings) {
        let stream = cx
            .exchange
            .filter(|exchange| call.request.method() == LISTEN && exchange.succeeded() && exchange.is_event_stream());
        let Some(stream) =
            stream.filter(|stream| matches!(stream.response_body, BodyState::Empty | BodyState::Present))
        else {
            return;
        };
        let is_announced = self.torn_down.remove(&call.number).is_some() || call.cancelled.get().is_some();
        if let Some(head) = stream.response_head().filter(|_| end.reason == EndReason::Complete && !is_announced) {
            out.report(
                Rule::SubscriptionEndedAbruptly,
                head,
                format!("the server closed subscription {} without answering it", call.id),
            );
        }
    }
}

/// On HTTP the stream says which subscription a notification is on; on stdio only its tag can.
fn subscription_of<'a>(notification: &Message, cx: &Context<'a>) -> Option<&'a Rc<Call>> {
    let is_listen = |call: &&Rc<Call>| call.request.method() == LISTEN;
    if let Some(exchange) = cx.exchange {
        return exchange.calls.iter().find(is_listen);
    }
    let tag = Id::of(notification.meta(SUBSCRIPTION_ID)?);
    let named = |id: &Id| cx.session.calls.open_with_id(Side::Client, id).rfind(is_listen);
    named(&tag).or_else(|| named(&tag.retyped()?))
}

/// The member of the filter that asks for a type of notification.
fn filter_member(method: &str) -> Option<&'static str> {
    match method {
        "notifications/tools/list_changed" => Some("toolsListChanged"),
        "notifications/prompts/list_changed" => Some("promptsListChanged"),
        "notifications/resources/list_changed" => Some("resourcesListChanged"),
        UPDATED => Some("resourceSubscriptions"),
        _ => None,
    }
}

impl Subscriptions {
    fn not_acknowledged(&mut self, message: &Message, listen: &Call, cx: &Context, out: &mut Findings) {
        let asked = listen.request.location;
        if self.silent.remove(&asked.sequence).is_some() && !cx.session.missed_since(Side::Server, &asked) {
            out.report_if(message.method() != ACKNOWLEDGED, Rule::SubscriptionNotAcknowledged, message, || {
                format!("the first message of subscription {} is not {ACKNOWLEDGED}", listen.id)
            })
            .related(&listen.request, "the subscription");
        }
    }

    /// A notification that is on no open subscription.
    fn outside(&mut self, notification: &Message, cx: &Context, out: &mut Findings) {
        let method = notification.method();
        if filter_member(method).is_none() && method != ACKNOWLEDGED {
            return;
        }
        let is_seen_whole = cx.session.is_seen_whole() && cx.session.unreadable[0].is_none();
        let place = notification.at_path(&["params", "_meta", SUBSCRIPTION_ID]);
        let mut unsubscribed = |how| {
            out.report(Rule::NotificationNotSubscribed, notification, format!("{} was sent {how}", quote(method)))
                .at_most(cx.presumed_stateless_duty(notification));
        };
        match (cx.exchange, notification.meta(SUBSCRIPTION_ID).map(Id::of)) {
            (Some(exchange), _) if exchange.calls.is_empty() => {}
            (Some(_), _) => unsubscribed("on the stream of an ordinary request"),
            (None, _) if !self.has_listened && is_seen_whole => unsubscribed("although the client has no subscription"),
            (None, None) if self.has_listened => {
                // The first message of a lone new subscription is on it, tagged or not.
                if method == ACKNOWLEDGED {
                    self.silent = Table::default();
                }
                out.report(
                    Rule::SubscriptionIdWrong,
                    place,
                    format!("{} has no {SUBSCRIPTION_ID} in _meta", quote(method)),
                );
            }
            (None, Some(tag)) if is_seen_whole && !cx.session.calls.forgot() => {
                if method == ACKNOWLEDGED {
                    self.silent = Table::default();
                }
                let has_ended = cx.session.calls.finished(Side::Client, &tag).is_some();
                let problem = if has_ended { "has ended" } else { "was never opened" };
                out.report(Rule::SubscriptionIdWrong, place, format!("subscription {tag} {problem}"));
            }
            (None, _) => {}
        }
    }
}

fn id_wrong(message: &Message, listen: &Call, out: &mut Findings) {
    let tag = message.meta(SUBSCRIPTION_ID);
    let place = tag.map_or_else(|| message.at_path(&["params", "_meta"]), |tag| message.at(tag));
    let tag = tag.map(Id::of);
    out.report_if(tag.as_ref() != Some(&listen.id), Rule::SubscriptionIdWrong, place, || match &tag {
        Some(tag) => format!("the subscription id is {tag}, but the listen request's id is {}", listen.id),
        None => format!("{} has no {SUBSCRIPTION_ID} in _meta", quote(message.method())),
    })
    .related(listen.request.at_path(&["id"]), "the subscription");
}

fn exceeds_filter(acknowledgement: &Message, listen: &Call, out: &mut Findings) -> Option<()> {
    let (granted, filter) = (acknowledgement.param("notifications")?, listen.request.param("notifications")?);
    let is_true = |value: Option<Value>| value.and_then(Value::as_bool) == Some(true);
    let flag = ["toolsListChanged", "promptsListChanged", "resourcesListChanged"]
        .into_iter()
        .find(|name| is_true(granted.get(name)) && !is_true(filter.get(name)))
        .and_then(|name| Some(granted.get(name)?.key()));
    let item = ["resourceSubscriptions", "taskIds"].into_iter().find_map(|name| {
        let asked: BTreeSet<_> = filter.get(name).into_iter().flat_map(Value::items).map(Value::as_str).collect();
        granted.get(name)?.items().find(|item| !asked.contains(&item.as_str()))
    });
    let surplus = flag.or(item);
    out.report_if(
        surplus.is_some(),
        Rule::AcknowledgementExceedsFilter,
        acknowledgement.at(surplus.unwrap_or(granted)),
        || {
            let what = quote(surplus.and_then(Value::as_str).unwrap_or_default());
            format!("the server grants {what}, which subscription {} did not ask for", listen.id)
        },
    )
    .related(listen.request.at(filter), "its filter");
    Some(())
}

fn not_requested(notification: &Message, listen: &Call, out: &mut Findings) -> Option<()> {
    let (method, filter) = (notification.method(), listen.request.param("notifications")?);
    let asked = filter_member(method).and_then(|member| filter.get(member));
    let is_asked = match method {
        UPDATED => asked.is_some_and(|uris| uris.items().next().is_some()),
        "notifications/tasks" => {
            let task = notification.param("taskId")?;
            filter.get("taskIds").is_some_and(|ids| ids.items().any(|id| id.same_as(task)))
        }
        // Log messages, and progress on a subscription to tasks, have rules of their own.
        "notifications/progress" if filter.get("taskIds").is_none() => false,
        _ => filter_member(method).map(|_| asked.and_then(Value::as_bool) == Some(true))?,
    };
    out.report_if(!is_asked, Rule::NotificationNotSubscribed, notification.at_path(&["method"]), || {
        format!("subscription {} did not ask for {}", listen.id, quote(method))
    })
    .related(listen.request.at(filter), "its filter");

    let uri = notification.param("uri").filter(|_| is_asked && method == UPDATED)?;
    let text = uri.as_str()?;
    // What counts as part of a resource is the server's to say, so an unrelated URI is only likely wrong.
    if !asked?.items().filter_map(Value::as_str).any(|subscribed| text.starts_with(subscribed)) {
        out.report(
            Rule::NotificationNotSubscribed,
            notification.at(uri),
            format!("subscription {} did not ask for updates of {}", listen.id, quote(text)),
        )
        .related(listen.request.at(filter), "its filter")
        .at_most(Level::Should);
    }
    Some(())
}
