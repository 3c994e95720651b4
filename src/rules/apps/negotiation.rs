//! How each side declares the extension, and what it does without the other's declaration.

use std::rc::Rc;

use super::{Flaw, called_tool, client_lacks_apps, is_view_type, tools_naming};
use crate::protocol::Side;
use crate::protocol::apps::{self, EXTENSION, MIME_TYPE, Visibility};
use crate::protocol::names::meta;
use crate::rulebook::{Level, Rule};
use crate::rules::definitions::{listed, name_of};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Id, ListKind, Message, Table, timing};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

#[derive(Default)]
pub struct Negotiation {
    /// A stateless client repeats its capabilities in every call, so only the first call's are read.
    has_seen_call: bool,
    /// Views were listed to a client that does not declare the extension.
    offers_undeclared: bool,
    /// By view, whether such a client has called its tool, and its read.
    used: Table<Id, (bool, Option<Rc<Message>>), 256>,
}

impl Check for Negotiation {
    #[inline]
    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_call = request.method() == "tools/call";
        if !(is_call && self.has_seen_call && !self.offers_undeclared) && request.location.from == Side::Client {
            self.has_seen_call |= is_call;
            self.judge_request(request, cx, out);
        }
    }

    fn notification(&mut self, notification: &Rc<Message>, cx: &Context, out: &mut Findings) {
        if notification.location.from == Side::Client {
            view_method_forwarded(notification, cx, out);
        }
    }

    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if matches!(response.method(), "initialize" | "server/discover") {
            let declared = response.result().and_then(|result| result.get("capabilities"));
            declared.into_iter().for_each(|declared| apps_capability_misplaced(declared, response, out));
        } else if let Some(tools) = listed(response, ListKind::Tools) {
            let view =
                tools.items().find(|tool| apps::view_uri(*tool).is_some_and(|uri| uri.starts_with(apps::SCHEME)));
            self.offers_undeclared |= view.is_some() && client_lacks_apps(response, cx);
            view_without_resources(view, response, cx, out);
            apps_not_discovered(view, response, cx, out);
            views_offered_unasked(view, tools, response, cx, out);
        }
    }
}

impl Negotiation {
    #[cold]
    fn judge_request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let declared = match request.method() {
            "initialize" => request.param("capabilities"),
            _ => request.meta(meta::CLIENT_CAPABILITIES),
        };
        if let Some(declared) = declared {
            apps_capability_misplaced(declared, request, out);
            let settings = declared.path(&["extensions", EXTENSION]).filter(|settings| settings.is_object());
            apps_mime_types_malformed(settings, request, out);
            apps_html_not_accepted(settings, request, out);
        }
        view_method_forwarded(request, cx, out);
        self.apps_not_declared(request, cx, out);
    }

    /// Any client may read a `ui://` resource, so only one that also calls the view's tool is taken to show it.
    fn apps_not_declared(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let is_read = request.method() == "resources/read";
        let uri = match request.method() {
            "tools/call" => called_tool(request, cx).and_then(|tool| apps::view_uri(tool.value())),
            _ => request.target().filter(|uri| is_read && tools_naming(uri, cx).next().is_some()),
        };
        let Some((uri, declared)) = uri.zip(cx.capabilities(Side::Client, request)) else { return };
        if apps::is_declared(declared) {
            return out.exercised(Rule::AppsNotDeclared, request);
        }
        let (is_called, read) = self.used.get_or_insert_with(Id::from(uri), Default::default);
        *is_called |= !is_read;
        if is_read {
            *read = Some(Rc::clone(request));
        }
        let is_misplaced = stray_declaration(declared).is_some() || declared.path(&["extensions", EXTENSION]).is_some();
        let Some(read) = read.take_if(|_| *is_called && !is_misplaced) else {
            return out.abstained(Rule::AppsNotDeclared);
        };
        let is_listed = cx.session.catalog.listing(ListKind::Resources).has(uri);
        let text = format!(
            "the client reads {}, the view of a tool that it calls, without declaring `{EXTENSION}`",
            quote(uri)
        );
        out.report(Rule::AppsNotDeclared, read.at_path(&["params", "uri"]), text).at_most(if is_listed {
            Level::Advice
        } else {
            Level::Should
        });
    }
}

/// Returns the identifier's value where it declares nothing, and that place.
fn stray_declaration(declared: Value<'_>) -> Option<(Value<'_>, &'static str)> {
    let at_top = declared.get(EXTENSION).map(|value| (value, "directly under `capabilities`"));
    at_top.or_else(|| Some((declared.path(&["experimental", EXTENSION])?, "under `experimental`")))
}

fn apps_capability_misplaced(declared: Value, message: &Message, out: &mut Findings) {
    let rule = Rule::AppsCapabilityMisplaced;
    match (declared.path(&["extensions", EXTENSION]), stray_declaration(declared)) {
        (Some(_), _) if message.faults.has(Rule::MemberWrongType) => out.abstained(rule),
        (Some(settings), _) => {
            let text = || format!("the value of `{EXTENSION}` is {}, not an object", settings.kind().described());
            out.report_if(!settings.is_object(), rule, message.at(settings), text).should_unless(!settings.is_null());
        }
        (None, Some((stray, place))) => {
            let text = format!("`{EXTENSION}` is {place}, which is legal but declares nothing");
            out.report(rule, message.at(stray.key()), text).at_most(Level::Should);
        }
        (None, None) => {}
    }
}

fn apps_mime_types_malformed(settings: Option<Value>, request: &Message, out: &mut Findings) {
    let Some(settings) = settings else { return out.abstained(Rule::AppsMimeTypesMalformed) };
    let (at, problem) = match settings.get("mimeTypes").map(|types| Flaw::of_strings(types, "mimeTypes")) {
        None => (settings, Some("`mimeTypes` is missing".to_owned())),
        Some(Some(flaw)) => (flaw.at, Some(flaw.text)),
        Some(None) => (settings, None),
    };
    let text = problem.map(|problem| format!("in the client's settings of MCP Apps, {problem}"));
    out.report_some(text, Rule::AppsMimeTypesMalformed, request.at(at));
}

fn apps_html_not_accepted(settings: Option<Value>, request: &Message, out: &mut Findings) {
    let types = settings.and_then(|settings| settings.get("mimeTypes"));
    let Some(types) = types.filter(|types| Flaw::of_strings(*types, "mimeTypes").is_none()) else { return };
    let text = || match types.items().filter_map(Value::as_str).find(|name| is_view_type(name)) {
        Some(other) => format!("the client accepts {}, but servers look for exactly `{MIME_TYPE}`", quote(other)),
        None => format!("the client's `mimeTypes` lacks `{MIME_TYPE}`, the only type of view"),
    };
    out.report_if(
        !types.items().any(|name| name.spells(MIME_TYPE)),
        Rule::AppsHtmlNotAccepted,
        request.at(types),
        text,
    );
}

fn view_method_forwarded(message: &Message, cx: &Context, out: &mut Findings) {
    let method = message.method();
    let is_of_view = method.starts_with("ui/");
    if !is_of_view && method != "resources/read" {
        return;
    }
    // Without the extension this is a vendor's method, or a recording of the view's own channel.
    if !cx.capabilities(Side::Client, message).is_some_and(apps::is_declared) {
        return out.abstained(Rule::ViewMethodForwarded);
    }
    let text = || format!("the client sent {} to the server, though it belongs between view and host", quote(method));
    out.report_if(is_of_view, Rule::ViewMethodForwarded, message.at_path(&["method"]), text);
}

/// The server's capabilities, and the result that holds them, unless a deployment may have changed them.
fn declared_by_server<'a>(response: &'a Message, cx: &Context<'a>) -> Option<(Value<'a>, &'a Message)> {
    let is_stateless = response.location.revisions.is_stateless();
    let opening = if is_stateless { &cx.session.discovery } else { &cx.session.handshake.result };
    let opening = opening.as_deref().filter(|it| !(is_stateless && cx.has_passed(timing::DEPLOYMENT, &it.location)))?;
    Some((cx.capabilities(Side::Server, response)?, opening))
}

fn view_without_resources(tool: Option<Value>, response: &Message, cx: &Context, out: &mut Findings) {
    let Some((tool, (declared, opening))) = tool.zip(declared_by_server(response, cx)) else {
        return out.abstained(Rule::ViewWithoutResources);
    };
    let (is_missing, place) = (declared.get("resources").is_none_or(Value::is_null), apps::view_reference(tool));
    let text = || format!("tool {} names a view, but the server does not declare `resources`", name_of(tool));
    out.report_if(is_missing, Rule::ViewWithoutResources, response.at(place.unwrap_or(tool)), text)
        .related(opening.at(declared), "what it declared");
}

fn apps_not_discovered(tool: Option<Value>, response: &Message, cx: &Context, out: &mut Findings) {
    let declared = declared_by_server(response, cx).filter(|(declared, _)| stray_declaration(*declared).is_none());
    let Some((tool, (declared, opening))) = tool.zip(declared) else { return out.abstained(Rule::AppsNotDiscovered) };
    let is_missing = declared.path(&["extensions", EXTENSION]).is_none();
    let text = || format!("the server offers views, but `server/discover` does not name `{EXTENSION}`");
    out.report_if(is_missing, Rule::AppsNotDiscovered, opening.at(declared), text)
        .related(response.at(tool), "a tool with a view");
}

fn views_offered_unasked(view: Option<Value>, tools: Value, response: &Message, cx: &Context, out: &mut Findings) {
    let rule = Rule::ViewsOfferedUnasked;
    if !client_lacks_apps(response, cx) {
        return out.abstained(rule);
    }
    let hidden = tools.items().find(|tool| !Visibility::of(*tool).model);
    let Some(tool) = hidden.or(view) else { return out.exercised(rule, response) };
    let what = if hidden.is_some() { "is for views alone, yet its model may see it" } else { "names a view" };
    let text = format!("the client does not declare MCP Apps, and is offered tool {}, which {what}", name_of(tool));
    out.report(rule, response.at(tool.get("_meta").unwrap_or(tool)), text);
}
