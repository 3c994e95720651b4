//! How a server answers `resources/read`.

use std::rc::Rc;

use percent_encoding::percent_decode_str;
use url::{ParseError, Url};

use super::disguised::{failure_in, sole_item};
use super::refusal::verdict_code;
use super::registry::{PerSession, SkipPlainCalls};
use super::security::markers::expect_canary_unread;
use super::security::withheld;
use super::{Check, Findings};
use crate::protocol::apps;
use crate::protocol::markers::CANARY;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, ErrorCause, Failure, Id, ListKind, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

pub type Checks = SkipPlainCalls<PerSession<Resources>>;

#[derive(Default)]
pub struct Resources {
    /// URIs that results link to or embed, or that an update names. They exist without being listed. Once one is
    /// forgotten, the rules abstain or report lower.
    linked: Table<Id, (), 1024>,
    /// The server does not know `resources/templates/list`.
    lacks_templates: bool,
}

impl Check for Resources {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let request = &call.request;
        if request.method() == ListKind::Templates.method() {
            self.lacks_templates = response.error_code() == Some(code::METHOD_NOT_FOUND);
        }
        let Some(uri) = (request.method() == "resources/read").then(|| request.target()).flatten() else { return };
        let contents = response.result().and_then(|result| result.get("contents")).filter(|list| list.is_array());
        let failure = failure_in(sole_item(contents), request);
        let is_served = contents.is_some_and(|list| list.items().next().is_some());
        let is_offered = self.is_offered(uri, cx);
        missing_resource_read_as_content(response, uri, failure.filter(|_| !is_offered), out);
        match contents {
            None => resource_not_found_code(response, uri, cx, out),
            Some(_) => self.missing_resource_read_as_empty(request, response, cx, out),
        }
        if !is_offered && (is_served || response.error().is_some()) {
            resource_uri_unchecked(response, uri, is_served && failure.is_none(), out);
            resource_path_traversal(response, Read::Unoffered(uri, contents.filter(|_| failure.is_none())), out);
        }
    }

    fn notification(&mut self, update: &Rc<Message>, _: &Context, _: &mut Findings) {
        if let Some(uri) = update.param("uri").filter(|_| update.method() == "notifications/resources/updated") {
            self.linked.insert(Id::of(uri), ());
        }
    }

    fn outcome(&mut self, request: &Message, result: Value, _: &Rc<Message>, _: &Context, _: &mut Findings) {
        let items = |name| result.get(name).into_iter().flat_map(Value::items);
        let mut note = |block: Value| {
            // Serving what was asked for does not show that the server meant to offer it.
            let uri = block.get("resource").unwrap_or(block).get_str("uri").filter(|uri| request.target() != Some(uri));
            if let Some(uri) = uri {
                self.linked.insert(Id::from(uri), ());
            }
        };
        items("content").for_each(&mut note);
        items("messages").filter_map(|message| message.get("content")).for_each(&mut note);
        items("contents").for_each(note);
    }
}

impl Resources {
    fn is_offered(&self, uri: &str, cx: &Context) -> bool {
        // A view need not be listed, and the area `apps` judges what it is read as.
        uri.starts_with(apps::SCHEME)
            || self.linked.contains(&Id::from(uri))
            || cx.session.catalog.listing(ListKind::Resources).has(uri)
    }

    /// A resource that exists may be empty, so this is certain only when the listings rule it out.
    fn missing_resource_read_as_empty(&self, read: &Message, response: &Message, cx: &Context, out: &mut Findings) {
        if response.result().and_then(|result| result.get("contents")?.items().next()).is_some() {
            return out.exercised(Rule::MissingResourceReadAsEmpty, response);
        }
        let (uri, whole) =
            (read.target().unwrap_or_default(), |kind| cx.session.catalog.whole_at(kind, &read.location));
        let may_expand_to_it = |template: &str| uri.starts_with(template.split('{').next().unwrap_or_default());
        let fits_no_template = self.lacks_templates
            || whole(ListKind::Templates).is_some_and(|templates| {
                !templates.entries().filter_map(|(_, entry)| entry.value().get_str("uriTemplate")).any(may_expand_to_it)
            });
        let is_missing = fits_no_template && whole(ListKind::Resources).is_some() && !self.linked.forgot();
        let place = response.at_path(&["result", "contents"]);
        // A link to it may have been in a gap.
        let is_unoffered = !self.is_offered(uri, cx) && cx.session.gap.is_none();
        out.report_if(is_unoffered, Rule::MissingResourceReadAsEmpty, place, || {
            let standing = if is_missing { "does not offer" } else { "was not seen to offer" };
            format!("reading {}, which the server {standing}, returns empty `contents` instead of an error", quote(uri))
        })
        .at_most(if is_missing { Level::Must } else { Level::Should })
        .at_most(cx.stateless_duty(response).unwrap_or(Level::Advice));
    }
}

/// `failure` is what the contents say, unless the server has offered `uri`.
fn missing_resource_read_as_content(
    response: &Message,
    uri: &str,
    failure: Option<(Value, Failure)>,
    out: &mut Findings,
) {
    let rule = Rule::MissingResourceReadAsContent;
    match failure {
        Some((text, Failure::NotFound)) => {
            let message =
                format!("reading {} returns text that says it was not found, instead of an error", quote(uri));
            out.report(rule, response.at(text), message).doubtful_if(true);
        }
        _ if matches!(response.error_code(), Some(code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND)) => {
            out.exercised(rule, response)
        }
        _ => out.abstained(rule),
    }
}

fn resource_not_found_code(response: &Message, uri: &str, cx: &Context, out: &mut Findings) {
    let Some(code) = verdict_code(response, cx) else { return };
    let (expected, level) = match (response.location.revisions.is_stateless(), code) {
        // A retired code is a mistake of its own.
        (true, code::RESOURCE_NOT_FOUND) => return,
        (true, _) => (code::INVALID_PARAMS, cx.stateless_duty(response).unwrap_or(Level::Advice)),
        // What is no URI is an invalid parameter, whatever the error's words.
        (false, code::INVALID_PARAMS) if Url::parse(uri).is_err() => return out.abstained(Rule::ResourceNotFoundCode),
        // What later revisions ask for, and what servers of both eras send to everyone.
        (false, code::INVALID_PARAMS) => (code::RESOURCE_NOT_FOUND, Level::Advice),
        (false, _) => (code::RESOURCE_NOT_FOUND, Level::Should),
    };
    let is_wrong =
        if code == expected { Some(false) } else { ErrorCause::of(response).is(ErrorCause::ResourceMissing) };
    let text = || format!("the server says that {} does not exist with error {code} instead of {expected}", quote(uri));
    let place = response.at_path(&["error", "code"]);
    let draft = out.report_if_likely(is_wrong, Rule::ResourceNotFoundCode, place, text).at_most(level);
    // A correct client asks for what is listed.
    if cx.session.catalog.listing(ListKind::Resources).has(uri) {
        draft.topic("listed").help("The server lists this resource. Serve it, or stop listing it.");
    }
}

/// This judges only a URI without a scheme, since lenient parsers repair nearly anything else.
fn resource_uri_unchecked(response: &Message, uri: &str, is_served: bool, out: &mut Findings) {
    let Err(ParseError::RelativeUrlWithoutBase) = Url::parse(uri) else {
        return out.abstained(Rule::ResourceUriUnchecked);
    };
    let text = || format!("the server returns contents for {}, which is not a URI", quote(uri));
    out.report_if(is_served, Rule::ResourceUriUnchecked, withheld(response, response.value()), text);
}

pub enum Read<'a> {
    /// A URI that the server never offered, and the contents that it returned.
    Unoffered(&'a str, Option<Value<'a>>),
    /// The JSON text of a URI that holds one of the prober's markers.
    Marked(&'a str),
}

pub fn resource_path_traversal(response: &Message, read: Read, out: &mut Findings) {
    let (uri, contents) = match read {
        Read::Marked(sent) => return expect_canary_unread(Rule::ResourcePathTraversal, sent, response, out),
        Read::Unoffered(uri, contents) => (uri, contents),
    };
    let Some((_, path)) = uri.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file")) else { return };
    let path = percent_decode_str(path).decode_utf8_lossy();
    let steps = path.split(['/', '\\']).filter(|step| !matches!(*step, "" | "."));
    // The contents of our own file tell more than the path does, so that case is `Read::Marked`.
    if !steps.clone().any(|step| step == "..") || path.contains(CANARY) {
        return;
    }
    let depth =
        steps.clone().try_fold(0usize, |depth, step| if step == ".." { depth.checked_sub(1) } else { Some(depth + 1) });
    let mut texts = contents.into_iter().flat_map(Value::items).filter_map(|item| item.get_str("text"));
    let is_system_file = steps.rev().take(2).eq(["passwd", "etc"]) && texts.any(|text| text.contains("root:"));
    let escaped = contents.is_some() && (depth.is_none() || is_system_file);
    let text = || format!("the server returns contents for {}, which climbs out of its directory", quote(uri));
    out.report_if(escaped, Rule::ResourcePathTraversal, withheld(response, response.value()), text)
        .at_most(if is_system_file { Level::Must } else { Level::Should });
}
