use std::rc::Rc;

use percent_encoding::percent_decode_str;
use url::{ParseError, Url};

use super::refusal::verdict_code;
use super::registry::PerSession;
use super::security::withheld;
use super::{Check, Findings};
use crate::protocol::markers::CANARY;
use crate::protocol::names::code;
use crate::rulebook::{Level, Rule};
use crate::state::{Call, Context, ErrorCause, Id, ListKind, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const REMEMBERED_LINKS: usize = 1024;

pub type Checks = PerSession<Resources>;

#[derive(Default)]
pub struct Resources {
    /// URIs that results link to or embed. They exist without being listed.
    linked: Table<Id, (), REMEMBERED_LINKS>,
}

impl Check for Resources {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        let Some(uri) = (call.request.method() == "resources/read").then(|| call.request.target()).flatten() else {
            return;
        };
        let contents = response.result().and_then(|result| result.get("contents")).filter(|list| list.is_array());
        match contents {
            None => wrong_not_found_code(response, uri, cx, out),
            Some(contents) if contents.items().next().is_none() => {
                return self.empty_contents(response, &call.request, uri, cx, out);
            }
            Some(_) => out.exercised(Rule::MissingResourceReadAsEmpty, response),
        }
        if !self.is_offered(uri, cx) && (contents.is_some() || response.error().is_some()) {
            malformed_uri(response, uri, contents.is_some(), out);
            path_traversal(response, uri, contents, out);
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
        self.linked.contains(&Id::from(uri)) || cx.session.catalog.listing(ListKind::Resources).has(uri)
    }

    /// A resource that exists may be empty, so this is certain only when the listings rule it out.
    fn empty_contents(&self, response: &Message, request: &Message, uri: &str, cx: &Context, out: &mut Findings) {
        let whole = |kind| cx.session.catalog.whole_at(kind, &request.location);
        let may_expand_to_it = |template: &str| uri.starts_with(template.split('{').next().unwrap_or_default());
        let fits_no_template = whole(ListKind::Templates).is_some_and(|templates| {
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

fn wrong_not_found_code(response: &Message, uri: &str, cx: &Context, out: &mut Findings) {
    let Some(code) = verdict_code(response, cx) else { return };
    let (expected, level) = match (response.location.revisions.is_stateless(), code) {
        // A retired code is a mistake of its own.
        (true, code::RESOURCE_NOT_FOUND) => return,
        (true, _) => (code::INVALID_PARAMS, cx.stateless_duty(response).unwrap_or(Level::Advice)),
        // What is no URI is an invalid parameter, whatever the error's words.
        (false, code::INVALID_PARAMS) if Url::parse(uri).is_err() => return,
        // What later revisions ask for, and what servers of both eras send to everyone.
        (false, code::INVALID_PARAMS) => (code::RESOURCE_NOT_FOUND, Level::Advice),
        (false, _) => (code::RESOURCE_NOT_FOUND, Level::Should),
    };
    let is_wrong =
        if code == expected { Some(false) } else { ErrorCause::of(response).is(ErrorCause::ResourceMissing) };
    out.report_if_likely(is_wrong, Rule::ResourceNotFoundCode, response.at_path(&["error", "code"]), || {
        format!("the server says that {} does not exist with error {code} instead of {expected}", quote(uri))
    })
    .at_most(level);
}

/// Only a URI without a scheme: lenient parsers repair nearly anything else.
fn malformed_uri(response: &Message, uri: &str, is_served: bool, out: &mut Findings) {
    if Url::parse(uri) == Err(ParseError::RelativeUrlWithoutBase) {
        out.report_if(is_served, Rule::ResourceUriUnchecked, withheld(response, response.value()), || {
            format!("the server returns contents for {}, which is not a URI", quote(uri))
        });
    }
}

fn path_traversal(response: &Message, uri: &str, contents: Option<Value>, out: &mut Findings) {
    let Some(path) = uri.get(..5).filter(|scheme| scheme.eq_ignore_ascii_case("file:")).and(uri.get(5..)) else {
        return;
    };
    let path = percent_decode_str(path).decode_utf8_lossy();
    let steps = path.split(['/', '\\']).filter(|step| !matches!(*step, "" | "."));
    // The contents of our own file tell more than the path does, and `security::markers` looks for them.
    if !steps.clone().any(|step| step == "..") || path.contains(CANARY) {
        return;
    }
    let depth =
        steps.clone().try_fold(0usize, |depth, step| if step == ".." { depth.checked_sub(1) } else { Some(depth + 1) });
    let mut texts = contents.into_iter().flat_map(Value::items).filter_map(|item| item.get_str("text"));
    let is_system_file = path.ends_with("/etc/passwd") && texts.any(|text| text.contains("root:"));
    let escaped = contents.is_some() && (depth.is_none() || is_system_file);
    out.report_if(escaped, Rule::ResourcePathTraversal, withheld(response, response.value()), || {
        format!("the server returns contents for {}, which climbs out of its directory", quote(uri))
    })
    .at_most(if is_system_file { Level::Must } else { Level::Should });
}
