//! The server's features against the capabilities that it declared.

use std::rc::Rc;

use crate::protocol::names::code;
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, Locate, Message, MessageKind};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// A capability of the server, and the flag in it that has to be true.
#[derive(Clone, Copy)]
struct Need {
    capability: &'static str,
    flag: Option<&'static str>,
}

impl Need {
    fn of(message: &Message) -> Option<Need> {
        let revisions = message.location.revisions;
        let (capability, flag) = match message.method() {
            "tools/list" | "tools/call" => ("tools", None),
            "prompts/list" | "prompts/get" => ("prompts", None),
            "resources/list" | "resources/templates/list" | "resources/read" => ("resources", None),
            "completion/complete" if !revisions.contains(Revision::V2024_11_05) => ("completions", None),
            "logging/setLevel" if revisions.is_handshake() => ("logging", None),
            "resources/subscribe" | "resources/unsubscribe" if revisions.is_handshake() => {
                ("resources", Some("subscribe"))
            }
            "notifications/message" => ("logging", None),
            "notifications/resources/updated" => ("resources", Some("subscribe")),
            "notifications/tools/list_changed" => ("tools", Some("listChanged")),
            "notifications/prompts/list_changed" => ("prompts", Some("listChanged")),
            "notifications/resources/list_changed" => ("resources", Some("listChanged")),
            _ => return None,
        };
        Some(Need { capability, flag })
    }

    fn has_capability(self, declared: Value) -> bool {
        declared.get(self.capability).is_some_and(|capability| !capability.is_null())
    }

    fn is_met(self, declared: Value) -> bool {
        match self.flag {
            Some(flag) => declared.path(&[self.capability, flag]).and_then(Value::as_bool) == Some(true),
            None => self.has_capability(declared),
        }
    }

    fn name(self) -> String {
        self.flag.map_or(self.capability.to_owned(), |flag| format!("{}.{flag}", self.capability))
    }
}

/// Whether `request` is for a feature that the server is known not to have declared.
pub fn is_undeclared(request: &Message, cx: &Context) -> bool {
    Need::of(request)
        .zip(cx.capabilities(Side::Server, request))
        .is_some_and(|(need, declared)| !need.has_capability(declared))
}

#[derive(Default)]
pub struct Declared {
    /// The first log message that came before the result of `initialize`.
    early_log: Option<Evidence>,
}

impl Check for Declared {
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if request.location.from == Side::Client {
            undeclared_capability_used(request, cx, out);
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from != Side::Server {
            return;
        }
        let handshake = &cx.session.handshake;
        if notification.method() == "notifications/message" && handshake.request.is_some() && handshake.result.is_none()
        {
            self.early_log.get_or_insert_with(|| notification.evidence());
        }
        capability_not_declared(notification, cx, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() != Side::Client {
            return;
        }
        if response.method() == "initialize" {
            self.logged_early(response, out);
        } else if response.kind == MessageKind::Result {
            capability_not_declared(response, cx, out);
        }
        declared_capability_refused(response, cx, out);
    }
}

impl Declared {
    fn logged_early(&mut self, response: &Message, out: &mut Findings) -> Option<()> {
        let log = self.early_log.take()?;
        let declared = response.result()?.get("capabilities").filter(|declared| declared.is_object())?;
        out.report_if(
            declared.get("logging").is_none(),
            Rule::CapabilityNotDeclared,
            log.under(response.location.revisions),
            || "the server sent `notifications/message` without declaring `logging`",
        )
        .topic("logging")
        .related(response.at(declared), "what it declared");
        Some(())
    }
}

/// Where the capabilities in force for `message` were declared.
fn declaration<'a>(message: &Message, declared: Value<'a>, cx: &Context<'a>) -> Option<impl Locate + use<'a>> {
    let is_stateless = message.location.revisions.is_stateless();
    let result = if is_stateless { &cx.session.discovery } else { &cx.session.handshake.result };
    Some(result.as_ref()?.at(declared))
}

/// A discovery result holds for `ttlMs`, after which the server may have changed.
fn firmness(message: &Message, cx: &Context) -> Level {
    const SHORTEST_LIFE_MS: u64 = 60_000;
    let Some(discovery) = cx.session.discovery.as_ref().filter(|_| message.location.revisions.is_stateless()) else {
        return Level::Must;
    };
    let ttl = discovery.result().and_then(|result| u64::try_from(result.get("ttlMs")?.as_i64()?).ok());
    let life = std::time::Duration::from_millis(ttl.unwrap_or(0).max(SHORTEST_LIFE_MS));
    if cx.has_passed(life, &discovery.location) { Level::Should } else { Level::Must }
}

fn undeclared_capability_used(request: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let (need, declared) = (Need::of(request)?, cx.capabilities(Side::Server, request)?);
    let is_stateless = request.location.revisions.is_stateless();
    // Discovery is optional, and among several clients this one may not have asked.
    if is_stateless && cx.session.shared {
        return None;
    }
    if need.is_met(declared) {
        out.exercised(Rule::UndeclaredCapabilityUsed, request);
        return None;
    }
    let text =
        format!("the client sent {} although the server did not declare `{}`", quote(request.method()), need.name());
    out.report(Rule::UndeclaredCapabilityUsed, request.at_path(&["method"]), text)
        .topic(need.name())
        .related(declaration(request, declared, cx)?, "what the server declared")
        .at_most(if is_stateless && need.capability != "prompts" { Level::Advice } else { Level::Must });
    Some(())
}

fn capability_not_declared(message: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    let (need, declared) = (Need::of(message)?, cx.capabilities(Side::Server, message)?);
    let rule = match need.flag {
        Some(_) if need.has_capability(declared) => Rule::CapabilityFlagNotDeclared,
        _ => Rule::CapabilityNotDeclared,
    };
    if need.is_met(declared) {
        out.exercised(rule, message);
        return None;
    }
    let is_result = message.kind == MessageKind::Result;
    // An empty list, or a level that is merely accepted, offers the client nothing to miss.
    let offers_nothing = is_result
        && message.result()?.members().all(|(name, value)| {
            matches!(name, "_meta" | "resultType" | "ttlMs" | "cacheScope")
                || value.is_array() && value.items().next().is_none()
        });
    let verb = if is_result { "served" } else { "sent" };
    out.report(
        rule,
        message,
        format!("the server {verb} {} without declaring `{}`", quote(message.method()), need.name()),
    )
    .topic(need.name())
    .related(declaration(message, declared, cx)?, "what it declared")
    .at_most(if offers_nothing { Level::Should } else { firmness(message, cx) });
    Some(())
}

fn declared_capability_refused(response: &Message, cx: &Context, out: &mut Findings) -> Option<()> {
    if !matches!(response.method(), "tools/list" | "prompts/list" | "resources/list") {
        return None;
    }
    let (need, declared) = (Need::of(response)?, cx.capabilities(Side::Server, response)?);
    let is_foreign_refusal = cx.is_refused() && response.location.revisions.within(Revisions::HANDSHAKE);
    if need.is_met(declared) && cx.is_valid(response.request.as_ref()?) && !is_foreign_refusal {
        let is_unknown = response.error_code() == Some(code::METHOD_NOT_FOUND);
        out.report_if(is_unknown, Rule::DeclaredCapabilityRefused, response, || {
            format!("the server declared `{}`, but does not know {}", need.capability, quote(response.method()))
        })
        .topic(need.capability)
        .related(declaration(response, declared, cx)?, "what it declared")
        .at_most(firmness(response, cx));
    }
    Some(())
}
