//! The folders that a client offers, and its notifications when they change.

use std::collections::BTreeSet;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use url::Url;

use super::input::ask::{Ask, AskKind};
use super::registry::{PerSession, SkipPlainCalls};
use super::{Check, Findings};
use crate::capture::record::End;
use crate::protocol::Side;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, Evidence, Id, Locate, Message, Transport, WireLocation, timing};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

pub type Checks = SkipPlainCalls<PerSession<Changes>>;

pub fn roots_deprecated(ask: &Ask, out: &mut Findings) {
    let text = || "the server asks for roots, a deprecated feature";
    out.report_if(ask.kind == AskKind::Roots, Rule::RootsDeprecated, ask.place(), text);
}

pub fn judge_answer(message: &Message, answer: Value, out: &mut Findings) {
    for (value, uri) in uris(answer) {
        let is_file = uri.get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file://"));
        root_not_file_uri(message, value, uri, is_file, out);
        root_path_traversal(message, value, uri, is_file, out);
    }
}

fn root_not_file_uri(message: &Message, value: Value, uri: &str, is_file: bool, out: &mut Findings) {
    let is_reported = message.faults.has(Rule::UriInvalid) && Url::parse(uri).is_err();
    let text = || format!("the root {} is not a file:// URI", quote(uri));
    out.report_if(!is_file && !is_reported, Rule::RootNotFileUri, message.at(value), text);
}

fn root_path_traversal(message: &Message, value: Value, uri: &str, is_file: bool, out: &mut Findings) {
    let climbs = is_file && percent_decode_str(uri).decode_utf8_lossy().split(['/', '\\']).any(|part| part == "..");
    let text = || format!("the root {} has a `..` segment", quote(uri));
    out.report_if(climbs, Rule::RootPathTraversal, message.at(value), text);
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
        if notification.location.from == Side::Client && notification.method() == "notifications/roots/list_changed" {
            (self.announced, self.unannounced) = (Some(notification.location), None);
            roots_change_undeclared(notification, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let is_listing = call.sender() == Side::Server && response.method() == "roots/list";
        let is_valid = |result: &Value| is_listing && result.get("roots").is_some_and(Value::is_array);
        let Some(result) = response.result().filter(is_valid) else { return };
        let distinct: BTreeSet<u64> = uris(result).map(|(_, uri)| Id::digest(uri)).collect();
        let digest = distinct.into_iter().fold(0, u64::wrapping_add);
        let place = response.at_path(&["result", "roots"]).evidence();
        if let Some(earlier) = self.latest.replace(Listing { digest, asked: call.request.location, place }) {
            self.roots_changed_silently(RootsEvent::Listed(response, Box::new(earlier)), cx, out);
        }
    }

    fn stdio_end(&mut self, end: &End, _: WireLocation, cx: &Context, out: &mut Findings) {
        if end.by == Some(Side::Client) {
            self.roots_changed_silently(RootsEvent::Overdue, cx, out);
        }
    }

    fn tick(&mut self, cx: &Context, out: &mut Findings) {
        let deadline = self.unannounced.as_ref().map(|(place, _)| place.location.at + timing::CHANGE_NOTICE);
        if deadline.zip(cx.now).is_some_and(|(deadline, now)| now > deadline) {
            self.roots_changed_silently(RootsEvent::Overdue, cx, out);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.roots_changed_silently(RootsEvent::CaptureEnded, cx, out);
    }
}

enum RootsEvent<'a> {
    /// A response has replaced this earlier listing.
    Listed(&'a Message, Box<Listing>),
    Overdue,
    CaptureEnded,
}

impl Changes {
    fn roots_changed_silently(&mut self, event: RootsEvent, cx: &Context, out: &mut Findings) {
        let is_seen_since = |since: &WireLocation| !cx.session.missed_since(Side::Client, since);
        if let RootsEvent::Listed(response, old) = event {
            if announces_changes(response, cx) == Some(true) && !cx.session.shared && is_seen_since(&old.asked) {
                out.exercised(Rule::RootsChangedSilently, response);
                let is_announced = self.announced.is_some_and(|announced| !announced.precedes(&old.asked));
                if let Some(new) = self.latest.as_ref().filter(|new| new.digest != old.digest && !is_announced) {
                    self.unannounced = Some((new.place.clone(), old.place));
                }
            }
        } else if let Some((place, earlier)) = self.unannounced.take().filter(|(at, _)| is_seen_since(&at.location)) {
            // The notification may have been on its way when the capture ended. A transcript has no clock to tell.
            let is_certain =
                matches!(event, RootsEvent::Overdue) || cx.session.transport == Transport::Stdio && cx.now.is_none();
            out.report(Rule::RootsChangedSilently, place, "the roots changed without notifications/roots/list_changed")
                .related(earlier, "the roots before")
                .at_most(if is_certain { Level::Must } else { Level::Should });
        }
    }
}

fn roots_change_undeclared(notice: &Message, cx: &Context, out: &mut Findings) {
    let Some(is_declared) = announces_changes(notice, cx) else { return out.abstained(Rule::RootsChangeUndeclared) };
    let text = || "the client announces a change of roots without having declared roots.listChanged";
    out.report_if(!is_declared, Rule::RootsChangeUndeclared, notice.at_path(&["method"]), text);
}

fn announces_changes(message: &Message, cx: &Context) -> Option<bool> {
    let declared = cx.capabilities(Side::Client, message)?.path(&["roots", "listChanged"]);
    Some(declared.and_then(Value::as_bool) == Some(true))
}
