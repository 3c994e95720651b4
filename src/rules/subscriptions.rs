//! `subscriptions/listen` and `resources/subscribe`: the acknowledgement, what is delivered, and the end.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::registry::{PerSession, SkipPlainCalls};
use super::{Check, Findings};
use crate::capture::record::{End, EndReason};
use crate::protocol::Side;
use crate::protocol::names::meta::SUBSCRIPTION_ID;
use crate::rulebook::{Level, Rule};
use crate::state::subscriptions::{ACKNOWLEDGED, LISTEN, prefix};
use crate::state::tasks::subscribed_tasks;
use crate::state::{BodyState, Call, Context, Id, Message, timing};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const UPDATED: &str = "notifications/resources/updated";

pub type Checks = SkipPlainCalls<PerSession<Subscriptions>>;

#[derive(Default)]
pub struct Subscriptions {
    /// The number of the latest listen request that has had its time to be acknowledged.
    overdue: Option<u64>,
}

impl Check for Subscriptions {
    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let method = notification.method();
        if notification.location.from != Side::Server || method == "notifications/cancelled" {
            return;
        }
        let is_stateless = notification.location.revisions.is_stateless();
        if let Some(listen) = is_stateless.then(|| cx.session.subscription_of(notification, cx.exchange)).flatten() {
            subscription_not_acknowledged(Some(notification), listen, cx, out);
            subscription_id_wrong(notification, Some(listen), cx, out);
            acknowledgement_exceeds_filter(notification, listen, out);
            notification_not_subscribed(notification, Some(listen), cx, out);
        } else if filter_member(method).is_some() || method == ACKNOWLEDGED {
            subscription_id_wrong(notification, None, cx, out);
            notification_not_subscribed(notification, None, cx, out);
        }
        if method == UPDATED {
            resource_update_unsubscribed(notification, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if response.method() == LISTEN && response.result().is_some() {
            subscription_not_acknowledged(Some(response), call, cx, out);
            subscription_ended_abruptly(call, Ok(response), cx, out);
        }
    }

    fn unanswered(&mut self, call: &Call, end: &End, cx: &Context, out: &mut Findings) {
        if call.request.method() == LISTEN {
            subscription_ended_abruptly(call, Err(end), cx, out);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        if cx.session.subscriptions.silent.is_empty() {
            return;
        }
        let old =
            cx.session.calls.open().take_while(|call| cx.has_passed(timing::QUICK_ANSWER, &call.request.location));
        for listen in old.filter(|call| call.request.method() == LISTEN) {
            if self.overdue < Some(listen.number) {
                self.overdue = Some(listen.number);
                subscription_not_acknowledged(None, listen, cx, out);
            }
        }
    }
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

/// `first` is `None` when the time for an acknowledgement has passed.
fn subscription_not_acknowledged(first: Option<&Message>, listen: &Call, cx: &Context, out: &mut Findings) {
    let (rule, asked, session) = (Rule::SubscriptionNotAcknowledged, listen.request.location, cx.session);
    if !session.subscriptions.silent.contains(&asked.sequence) || session.missed_since(Side::Server, &asked) {
        return;
    }
    if let Some(message) = first {
        let text = || format!("the first message of subscription {} is not {ACKNOWLEDGED}", listen.id);
        out.report_if(message.method() != ACKNOWLEDGED, rule, message, text)
            .related(&listen.request, "the subscription");
    } else if session.revealed_stateless && listen.cancelled.get().is_none() && !asked.may_lack_streams() {
        let text =
            format!("subscription {} was not acknowledged within {} s", listen.id, timing::QUICK_ANSWER.as_secs());
        out.report(rule, &listen.request, text).at_most(Level::Should);
    }
}

/// `ending` is the subscription's result, or else the end of its exchange.
fn subscription_ended_abruptly(listen: &Call, ending: Result<&Message, &End>, cx: &Context, out: &mut Findings) {
    let rule = Rule::SubscriptionEndedAbruptly;
    let stream = cx.exchange.filter(|exchange| exchange.succeeded() && exchange.is_event_stream());
    let whole = stream.filter(|stream| matches!(stream.response_body, BodyState::Empty | BodyState::Present));
    let is_announced = listen.is_torn_down.get() || listen.cancelled.get().is_some();
    match (ending, whole.and_then(|stream| stream.response_head())) {
        (Ok(response), _) => out.exercised(rule, response),
        (Err(end), Some(head)) if end.reason == EndReason::Complete && !is_announced => {
            out.report(rule, head, format!("the server closed subscription {} without answering it", listen.id));
        }
        _ => out.abstained(rule),
    }
}

/// `listen` is `None` for a notification that needs a subscription, and is on no open one.
fn subscription_id_wrong(message: &Message, listen: Option<&Call>, cx: &Context, out: &mut Findings) {
    let (rule, tag) = (Rule::SubscriptionIdWrong, message.meta(SUBSCRIPTION_ID).map(Id::of));
    let place = message.at_path(&["params", "_meta", SUBSCRIPTION_ID]);
    let untagged = || format!("{} has no {SUBSCRIPTION_ID} in _meta", quote(message.method()));
    let goes_by_tag = cx.exchange.is_none() && message.location.revisions.is_stateless();
    match (listen, &tag) {
        (Some(listen), _) => {
            let draft = out.report_if(tag.as_ref() != Some(&listen.id), rule, place, || match &tag {
                Some(tag) => format!("the subscription id is {tag}, but the listen request's id is {}", listen.id),
                None => untagged(),
            });
            draft.related(listen.request.at_path(&["id"]), "the subscription");
        }
        _ if !goes_by_tag || !cx.session.subscriptions.has_listened => {}
        (None, None) => _ = out.report(rule, place, untagged()),
        (None, Some(tag)) if cx.session.knows_all_requests() => {
            let has_ended = cx.session.calls.finished(Side::Client, tag).is_some();
            let problem = if has_ended { "has ended" } else { "was never opened" };
            out.report(rule, place, format!("subscription {tag} {problem}"));
        }
        _ => {}
    }
}

fn acknowledgement_exceeds_filter(message: &Message, listen: &Call, out: &mut Findings) {
    let granted = message.param("notifications").filter(|_| message.method() == ACKNOWLEDGED);
    let Some((granted, filter)) = granted.zip(listen.request.param("notifications")) else { return };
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
    let what = surplus.and_then(Value::as_str).unwrap_or_default();
    let text = || format!("the server grants {}, which subscription {} did not ask for", quote(what), listen.id);
    out.report_if(surplus.is_some(), Rule::AcknowledgementExceedsFilter, message.at(surplus.unwrap_or(granted)), text)
        .related(listen.request.at(filter), "its filter");
}

/// `listen` is `None` for a notification that needs a subscription, and is on no open one.
fn notification_not_subscribed(message: &Message, listen: Option<&Call>, cx: &Context, out: &mut Findings) {
    let (rule, method, session) = (Rule::NotificationNotSubscribed, message.method(), cx.session);
    let Some(listen) = listen else {
        let has_none = !session.subscriptions.has_listened && session.heard_all_from(Side::Client);
        let how = match cx.exchange {
            _ if !message.location.revisions.is_stateless() => return out.abstained(rule),
            Some(exchange) if !exchange.calls.is_empty() => "on the stream of an ordinary request",
            None if has_none => "although the client has no subscription",
            _ => return,
        };
        out.report(rule, message, format!("{} was sent {how}", quote(method)))
            .clause_if(cx.exchange.is_some(), "http.stream-notifications-related")
            .at_most(cx.presumed_stateless_duty(message));
        return;
    };
    let Some(filter) = listen.request.param("notifications") else { return };
    let asked = filter_member(method).and_then(|member| filter.get(member));
    let is_asked = match (method, message.param("taskId")) {
        (UPDATED, _) => asked.is_some_and(|uris| uris.items().next().is_some()),
        ("notifications/tasks", Some(task)) => subscribed_tasks(&listen.request).any(|id| id.same_as(task)),
        // Log messages, and progress on a subscription to tasks, have rules of their own.
        ("notifications/progress", _) if subscribed_tasks(&listen.request).next().is_none() => {
            message.param("progressToken").is_some_and(|token| listen.holds_token(token))
        }
        _ if filter_member(method).is_some() => asked.and_then(Value::as_bool) == Some(true),
        _ => return,
    };
    let text = || format!("subscription {} did not ask for {}", listen.id, quote(method));
    out.report_if(!is_asked, rule, message.at_path(&["method"]), text).related(listen.request.at(filter), "its filter");

    // What counts as part of a resource is the server's to say, so an unrelated URI is only likely wrong.
    if let Some(uri) = message.param("uri").filter(|_| is_asked && method == UPDATED)
        && let Some(name) = uri.as_str()
        && !asked.into_iter().flat_map(Value::items).filter_map(Value::as_str).any(|uri| name.starts_with(prefix(uri)))
    {
        let text = format!("subscription {} did not ask for updates of {}", listen.id, quote(name));
        out.report(rule, message.at(uri), text).related(listen.request.at(filter), "its filter").at_most(Level::Should);
    }
}

fn resource_update_unsubscribed(update: &Message, cx: &Context, out: &mut Findings) {
    let resources = &cx.session.subscriptions.resources;
    let is_all_seen = cx.session.heard_all_from(Side::Client) && !resources.forgot() && !update.location.approximate;
    let is_undeclared = update.faults.has_any(&[Rule::CapabilityNotDeclared, Rule::CapabilityFlagNotDeclared]);
    let Some(uri) = update.param("uri").filter(|_| is_all_seen && !is_undeclared) else { return };
    let Some(name) = uri.as_str() else { return };
    let is_subscribed = resources.iter().any(|(prefix, ended)| {
        name.starts_with(prefix) && ended.is_none_or(|ended| !cx.has_passed(timing::CROSSING, &ended))
    });
    let text = || format!("the server announced an update of {}, to which the client is not subscribed", quote(name));
    out.report_if(!is_subscribed, Rule::ResourceUpdateUnsubscribed, update.at(uri), text);
}
