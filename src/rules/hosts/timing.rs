//! Tools that come too late for a leading host: from a slow start, or after the first listing.

use std::rc::Rc;
use std::time::Duration;

use super::verdicts::{Verdict, Verdicts};
use crate::protocol::Side;
use crate::rulebook::Rule;
use crate::rulebook::hosts::{Harm, Host, Loss};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ListKind, Message};
use crate::syntax::duration::spoken;

#[derive(Default)]
pub struct Timing;

impl Check for Timing {
    #[inline]
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if cx.leading_hosts().next().is_some() && matches!(response.method(), "initialize" | "server/discover") {
            host_start_too_slow(response, call, cx, out);
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.method() == ListKind::Tools.changed_notification() && notification.location.from == Side::Server
        {
            host_ignores_list_change(notification, cx, out);
        }
    }
}

#[cold]
fn host_start_too_slow(response: &Message, call: &Call, cx: &Context, out: &mut Findings) {
    let rule = Rule::HostStartTooSlow;
    // A client that has given up makes the opening fail, which has a finding of its own.
    if cx.now.is_none() || response.location.approximate || call.cancelled.get().is_some() {
        return out.abstained(rule);
    }
    let took = response.location.at.saturating_sub(call.request.location.at);
    let is_stateless = response.method() == "server/discover" && response.result().is_some();
    let judge = |host: &'static Host| {
        let is_past = |limit: &Duration| took > *limit;
        let limit = host.start.limit(cx.exchange.is_some(), is_stateless).filter(is_past);
        // A probe's report must not depend on how busy the machine is.
        let wait = host.first_request_wait().filter(is_past).filter(|_| !cx.is_probed);
        let (topic, harm, does) = match (limit, wait) {
            // The client is still there, so its user may have raised the limit.
            (Some(limit), _) => ("limit", Harm::Loss, format!("gives up on a server after {}", spoken(limit))),
            (None, Some(wait)) => {
                let does =
                    format!("in a headless run asks the model after {}, without the server's tools", spoken(wait));
                ("first request", if cx.asks_for(host) { Harm::Minor } else { Harm::None }, does)
            }
            (None, None) => return None,
        };
        let does = format!("{does}, and this one took {} to open", spoken(took));
        let cure = "Answer the opening first and do slow work later, and install the server before the host starts it.";
        let loss = Loss::new(rule, harm, topic, &does, cure, response.value());
        Some(Verdict { host, loss, report: None, message: response })
    };
    Verdicts { all: cx.leading_hosts().filter_map(judge).collect(), message: response, cx }.give(rule, out);
}

fn host_ignores_list_change(notification: &Message, cx: &Context, out: &mut Findings) {
    let rule = Rule::HostIgnoresListChange;
    if cx.leading_hosts().next().is_none() || cx.session.catalog.listing(ListKind::Tools).pages.is_empty() {
        return out.abstained(rule);
    }
    let does = "keeps the tools of its first listing, so the model does not get this change";
    let cure = "List every tool from the start, and let a call fail while its tool cannot be used.";
    let loss = || Loss::new(rule, Harm::Minor, "list change", does, cure, notification.value());
    let verdict = |host| Verdict { host, loss: loss(), report: None, message: notification };
    let all = cx.leading_hosts().filter(|host| host.ignores_list_changes).map(verdict).collect();
    Verdicts { all, message: notification, cx }.give(rule, out);
}
