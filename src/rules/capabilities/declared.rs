//! The server's features against the capabilities that it declared.

use std::rc::Rc;

use crate::protocol::names::code;
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Level, Rule};
use crate::rules::findings::Draft;
use crate::rules::tools::is_error;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ErrorCause, Evidence, Locate, Message, MessageKind};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// A feature of the server that a message uses, and what the server declared.
#[derive(Clone, Copy)]
pub struct Feature<'a> {
    capability: &'static str,
    /// The flag of the capability that has to be true.
    flag: Option<&'static str>,
    declared: Value<'a>,
    declared_in: &'a Message,
}

impl<'a> Feature<'a> {
    /// Returns `None` if the message needs no capability, or if the server's capabilities are unknown.
    pub fn of(message: &'a Message, cx: &Context<'a>) -> Option<Self> {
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
        let declared = cx.capabilities(Side::Server, message)?;
        let result = if revisions.is_stateless() { &cx.session.discovery } else { &cx.session.handshake.result };
        Some(Feature { capability, flag, declared, declared_in: result.as_ref()? })
    }

    pub fn has_capability(self) -> bool {
        self.declared.get(self.capability).is_some_and(|capability| !capability.is_null())
    }

    fn is_declared(self) -> bool {
        let is_set = |flag| self.declared.path(&[self.capability, flag]).and_then(Value::as_bool) == Some(true);
        self.flag.map_or_else(|| self.has_capability(), is_set)
    }

    /// The clause that has a server declare this capability.
    fn declaring_clause(self) -> &'static str {
        match self.capability {
            "tools" => "tools.capability-declared",
            "prompts" => "prompts.capability-declared",
            "resources" => "resources.capability-declared",
            "completions" => "completion.capability-declared",
            _ => "logging.capability-declared",
        }
    }

    fn name(self) -> String {
        self.flag.map_or(self.capability.to_owned(), |flag| format!("{}.{flag}", self.capability))
    }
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
        let feature = Feature::of(notification, cx);
        self.capability_not_declared(notification, feature, cx, out);
        capability_flag_not_declared(notification, feature, cx, out);
    }

    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if call.sender() == Side::Client {
            let feature = Feature::of(response, cx);
            self.capability_not_declared(response, feature, cx, out);
            capability_flag_not_declared(response, feature, cx, out);
            declared_capability_refused(response, feature, cx, out);
        }
    }
}

/// A discovery result holds for `ttlMs`, after which the server may have changed.
fn max_level(message: &Message, cx: &Context) -> Level {
    const SHORTEST_LIFE_MS: u64 = 60_000;
    let Some(discovery) = cx.session.discovery.as_ref().filter(|_| message.location.revisions.is_stateless()) else {
        return Level::Must;
    };
    let ttl = discovery.result().and_then(|result| u64::try_from(result.get("ttlMs")?.as_i64()?).ok());
    let life = std::time::Duration::from_millis(ttl.unwrap_or(0).max(SHORTEST_LIFE_MS));
    if cx.has_passed(life, &discovery.location) { Level::Should } else { Level::Must }
}

fn undeclared_capability_used(request: &Message, cx: &Context, out: &mut Findings) {
    let (rule, is_stateless) = (Rule::UndeclaredCapabilityUsed, request.location.revisions.is_stateless());
    // Discovery is optional, and among several clients this one may not have asked.
    let feature = Feature::of(request, cx).filter(|_| !(is_stateless && cx.session.shared));
    let Some(feature) = feature else { return out.abstained(rule) };
    if feature.is_declared() {
        return out.exercised(rule, request);
    }
    let (method, name) = (quote(request.method()), feature.name());
    let text = format!("the client sent {method} although the server did not declare `{name}`");
    out.report(rule, request.at_path(&["method"]), text)
        .topic(name)
        .related(feature.declared_in.at(feature.declared), "what the server declared")
        .at_most(if is_stateless && feature.capability != "prompts" { Level::Advice } else { Level::Must });
}

impl Declared {
    fn capability_not_declared(&mut self, sent: &Message, used: Option<Feature>, cx: &Context, out: &mut Findings) {
        let rule = Rule::CapabilityNotDeclared;
        if let Some(log) = self.early_log.take_if(|_| sent.kind.is_response() && sent.method() == "initialize")
            && let Some(declared) = sent.result().and_then(|result| result.get("capabilities"))
            && declared.is_object()
        {
            let text = || "the server sent `notifications/message` without declaring `logging`";
            out.report_if(declared.get("logging").is_none(), rule, log.under(sent.location.revisions), text)
                .topic("logging")
                .clause("logging.capability-declared")
                .related(sent.at(declared), "what it declared");
        }
        // The Python SDK says so when it drops a message, which is the fault to report.
        let is_drop_notice = || sent.param("logger").and_then(Value::as_str) == Some("mcp.server.exception_handler");
        match used.filter(|_| sent.kind != MessageKind::Error) {
            Some(feature) if !feature.has_capability() && (is_drop_notice() || sent.result().is_some_and(is_error)) => {
                out.abstained(rule)
            }
            Some(feature) if !feature.has_capability() => {
                report_undeclared(rule, sent, feature, cx, out).clause(feature.declaring_clause());
            }
            Some(Feature { flag: None, .. }) => out.exercised(rule, sent),
            _ => out.abstained(rule),
        }
    }
}

fn capability_flag_not_declared(message: &Message, feature: Option<Feature>, cx: &Context, out: &mut Findings) {
    match feature.filter(|feature| feature.flag.is_some() && feature.has_capability() && message.error().is_none()) {
        Some(feature) if feature.is_declared() => out.exercised(Rule::CapabilityFlagNotDeclared, message),
        Some(feature) => _ = report_undeclared(Rule::CapabilityFlagNotDeclared, message, feature, cx, out),
        None => {}
    }
}

fn report_undeclared<'a>(
    rule: Rule,
    message: &Message,
    feature: Feature,
    cx: &Context,
    out: &'a mut Findings,
) -> Draft<'a> {
    // An empty list, or a level that is merely accepted, offers the client nothing to miss.
    let is_blank = |(name, value): (&str, Value)| {
        let value = value.get("values").unwrap_or(value);
        matches!(name, "_meta" | "resultType" | "ttlMs" | "cacheScope")
            || value.is_array() && value.items().next().is_none()
    };
    let offers_nothing = message.result().is_some_and(|result| result.members().all(is_blank));
    let (verb, name) = (if message.kind == MessageKind::Result { "served" } else { "sent" }, feature.name());
    out.report(rule, message, format!("the server {verb} {} without declaring `{name}`", quote(message.method())))
        .topic(name)
        .related(feature.declared_in.at(feature.declared), "what it declared")
        .at_most(if offers_nothing { Level::Should } else { max_level(message, cx) })
}

fn declared_capability_refused(response: &Message, feature: Option<Feature>, cx: &Context, out: &mut Findings) {
    let (rule, method) = (Rule::DeclaredCapabilityRefused, response.method());
    let is_main_list = matches!(method, "tools/list" | "prompts/list" | "resources/list");
    let Some(feature) = feature.filter(|_| is_main_list) else { return out.abstained(rule) };
    let is_http_refusal = cx.is_refused() && response.location.revisions.within(Revisions::HANDSHAKE);
    let request = response.request.as_deref().filter(|sent| cx.is_valid(sent) && !is_http_refusal);
    let Some(request) = request.filter(|_| feature.is_declared()) else { return };
    // The rules of HTTP and of the lifecycle judge a refusal that comes before any handler.
    let is_from_handler =
        || !cx.is_refused() && response.faults.is_empty() && ErrorCause::of(response) == ErrorCause::Unknown;
    let (verb, level) = match response.error_code() {
        None => return out.exercised(rule, response),
        Some(code::METHOD_NOT_FOUND) => ("does not know", max_level(response, cx)),
        // A server may also use these codes for credentials that it does not accept.
        Some(code::INVALID_REQUEST | code::INVALID_PARAMS)
            if request.is_bare() && response.location.revisions.is_stateless() && is_from_handler() =>
        {
            ("refuses a valid", Level::Should)
        }
        Some(_) => return out.abstained(rule),
    };
    out.report(rule, response, format!("the server declared `{}`, but {verb} {}", feature.capability, quote(method)))
        .topic(feature.capability)
        .related(feature.declared_in.at(feature.declared), "what it declared")
        .at_most(level)
        .clause_if(feature.capability == "prompts", "prompts.list-answered")
        .clause_if(feature.capability == "resources", "resources.list-answered");
}
