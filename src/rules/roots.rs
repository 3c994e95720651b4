//! The folders that a client offers, and its word when they change.

use std::collections::BTreeSet;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use url::Url;

use super::registry::PerSession;
use super::{Check, Findings};
use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, Evidence, Id, Locate, Message, Transport, WireLocation, timing};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

pub type Checks = PerSession<Changes>;

pub fn judge_answer(message: &Message, answer: Value, out: &mut Findings) {
    for (value, uri) in uris(answer) {
        let is_file = uri.get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file://"));
        let is_reported = message.faults.has(Rule::UriInvalid) && Url::parse(uri).is_err();
        out.report_if(!is_file && !is_reported, Rule::RootNotFileUri, message.at(value), || {
            format!("the root {} is not a file:// URI", quote(uri))
        });
        let climbs = is_file && percent_decode_str(uri).decode_utf8_lossy().split(['/', '\\']).any(|part| part == "..");
        out.report_if(climbs, Rule::RootPathTraversal, message.at(value), || {
            format!("the root {} has a `..` segment", quote(uri))
        });
    }
}

fn uris(answer: Value<'_>) -> impl Iterator<Item = (Value<'_>, &str)> {
    let values = answer.get("roots").into_iter().flat_map(Value::items).filter_map(|root| root.get("uri"));
    values.filter_map(|value| Some((value, value.as_str()?)))
}

struct Listing {
    digest: u64,
    asked: WireLocation,
    place: Evidence,
}

#[derive(Default)]
pub struct Changes {
    latest: Option<Listing>,
    announced: Option<WireLocation>,
    /// A listing that differs from the one before it, and that one.
    unannounced: Option<(Evidence, Evidence)>,
}

impl Check for Changes {
    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from != Side::Client || notification.method() != "notifications/roots/list_changed" {
            return;
        }
        (self.announced, self.unannounced) = (Some(notification.location), None);
        if let Some(is_declared) = announces_changes(notification, cx) {
            out.report_if(
                !is_declared,
                Rule::RootsChangeUndeclared,
                notification.at_path(&["method"]),
                || "the client announces a change of roots without having declared roots.listChanged",
            );
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() == Side::Server && response.method() == "roots/list" {
            self.note_listing(response, call.request.location, cx, out);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        let is_overdue =
            |(place, _): &(Evidence, _)| cx.now.is_some_and(|now| now > place.location.at + timing::CHANGE_NOTICE);
        if self.unannounced.as_ref().is_some_and(is_overdue) {
            self.changed_silently(Level::Must, cx, out);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        // On HTTP the notification may have been on its way when the capture ended.
        let level = if cx.session.transport == Transport::Stdio { Level::Must } else { Level::Should };
        self.changed_silently(level, cx, out);
    }
}

impl Changes {
    fn note_listing(
        &mut self,
        response: &Message,
        asked: WireLocation,
        cx: &Context,
        out: &mut Findings,
    ) -> Option<()> {
        let result = response.result().filter(|result| result.get("roots").is_some_and(Value::is_array))?;
        let distinct: BTreeSet<u64> = uris(result).map(|(_, uri)| Id::digest(uri)).collect();
        let digest = distinct.into_iter().fold(0, u64::wrapping_add);
        let place = response.at_path(&["result", "roots"]).evidence();
        let earlier = self.latest.replace(Listing { digest, asked, place: place.clone() })?;
        if announces_changes(response, cx)?
            && !cx.session.shared
            && !cx.session.missed_since(Side::Client, &earlier.asked)
        {
            out.exercised(Rule::RootsChangedSilently, response);
            if digest != earlier.digest && self.announced.is_none_or(|announced| announced.precedes(&earlier.asked)) {
                self.unannounced = Some((place, earlier.place));
            }
        }
        Some(())
    }

    fn changed_silently(&mut self, level: Level, cx: &Context, out: &mut Findings) {
        if let Some((place, earlier)) = self.unannounced.take()
            && !cx.session.missed_since(Side::Client, &place.location)
        {
            out.report(Rule::RootsChangedSilently, place, "the roots changed without notifications/roots/list_changed")
                .related(earlier, "the roots before")
                .at_most(level);
        }
    }
}

fn announces_changes(message: &Message, cx: &Context) -> Option<bool> {
    let declared = cx.capabilities(Side::Client, message)?.path(&["roots", "listChanged"]);
    Some(declared.and_then(Value::as_bool) == Some(true))
}
