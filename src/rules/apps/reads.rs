//! The answer to a read of a view.

use std::rc::Rc;

use url::Url;

use super::placement::Placement;
use super::{Read, hosts, is_view_type, loads, metadata};
use crate::protocol::names::code;
use crate::protocol::{Side, apps};
use crate::rulebook::{Level, Rule};
use crate::rules::definitions::{listed, name_of};
use crate::rules::refusal::verdict_code;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ListKind, Message, timing};
use crate::syntax::html::Page;
use crate::syntax::json::{Index, Value};
use crate::syntax::text::{nearest, quote};

#[derive(Default)]
pub struct Reads {
    placement: Placement,
}

impl Check for Reads {
    fn answer(&mut self, response: &Rc<Message>, call: &Call, cx: &Context, out: &mut Findings) {
        if let Some(read) = Read::of(response, cx) {
            self.judge(&read, call, cx, out);
        } else if let Some(kind @ (ListKind::Resources | ListKind::Templates)) = ListKind::listed_by(response.method())
        {
            for entry in listed(response, kind).into_iter().flat_map(Value::items) {
                if let Some(uri) = entry.get_str(kind.members().1).filter(|uri| uri.starts_with(apps::SCHEME)) {
                    metadata::judge(uri, entry, response, out);
                }
            }
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.placement.judge_unread(cx, out);
    }
}

impl Reads {
    #[cold]
    fn judge(&mut self, read: &Read, call: &Call, cx: &Context, out: &mut Findings) {
        view_unreadable(read, call, cx, out);
        view_content_missing(read, call, cx, out);
        let Some(item) = read.item.filter(|_| read.is_view()) else { return };
        view_uri_mismatch(read, item, out);
        let is_csp_sound = metadata::judge(read.uri, item, read.response, out);
        hosts::claude_view_domain_wrong(read, cx, out);
        let Some(document) = apps::document(item) else { return };
        let page = Page::parse(&document);
        let is_html = view_not_html(read, item, &document, &page, out);
        let blocked = if is_html { loads::blocked(&page, &read.policy()) } else { Vec::new() };
        let is_csp_astray = self.placement.judge(read, &blocked, cx, out);
        if is_html {
            loads::view_load_blocked(read, &page, &blocked, !is_csp_sound || is_csp_astray, out);
            loads::view_load_relative(read, &page, &blocked, out);
        }
    }
}

/// Returns how firmly the server is held to a view that a tool named before it was read.
fn promise(read: &Read, call: &Call, cx: &Context) -> Option<Level> {
    let (tools, asked) = (cx.session.catalog.listing(ListKind::Tools), &call.request.location);
    let tool = read.tool.filter(|_| call.cancelled.get().is_none())?;
    if tools.pages.is_empty() {
        // Another session may have other tools.
        let listed = &tool.message.location;
        return (listed.precedes(asked) && !cx.has_passed(timing::DEPLOYMENT, listed)).then_some(Level::Should);
    }
    (tools.was_asked_before(asked) && !tools.may_be_stale(asked)).then_some(Level::Must)
}

fn view_unreadable(read: &Read, call: &Call, cx: &Context, out: &mut Findings) {
    let (rule, response) = (Rule::ViewUnreadable, read.response);
    let lacks_resources = cx.capabilities(Side::Server, response).is_some_and(|all| all.get("resources").is_none());
    let tool = read.tool.filter(|_| cx.is_valid(&call.request) && !lacks_resources);
    let Some((tool, level)) = tool.zip(promise(read, call, cx)) else { return out.abstained(rule) };
    if response.result_type() == Some("complete") {
        return out.exercised(rule, response);
    }
    let unknown_method = response.error_code().filter(|code| *code == code::METHOD_NOT_FOUND);
    let Some(code) = verdict_code(response, cx).or(unknown_method) else { return out.abstained(rule) };
    let resources = cx.session.catalog.listing(ListKind::Resources).entries();
    let others = resources.filter_map(|(_, entry)| entry.value().get_str("uri"));
    let others = Vec::from_iter(others.filter(|uri| uri.starts_with(apps::SCHEME) && read.listed.is_none()));
    let meant = nearest(read.uri, others.iter().copied()).or(others.first().copied().filter(|_| others.len() == 1));
    let hint = meant.map(|meant| format!("; the server lists {}", quote(meant))).unwrap_or_default();
    let text =
        format!("tool {} names {}, but reading it gets error {code}{hint}", name_of(tool.value()), read.subject());
    out.report(rule, response.at_path(&["error"]), text)
        .topic(read.uri)
        .related(tool.message.at(apps::view_reference(tool.value()).unwrap_or(tool.value())), "the tool's view")
        .at_most(level)
        // In real traffic an internal error may pass.
        .should_unless(code != code::INTERNAL_ERROR || cx.is_probed);
}

fn view_content_missing(read: &Read, call: &Call, cx: &Context, out: &mut Findings) {
    let (rule, response) = (Rule::ViewContentMissing, read.response);
    let is_reported =
        response.faults.has_any(&[Rule::RequiredMemberMissing, Rule::MemberWrongType, Rule::Base64Invalid]);
    let level = if read.item.is_some() { read.is_view().then_some(Level::Must) } else { promise(read, call, cx) };
    let Some(level) = level.filter(|_| !is_reported && response.result_type() == Some("complete")) else {
        return out.abstained(rule);
    };
    let lacks = if read.item.is_some() { "neither a `text` nor a `blob` in Base64" } else { "empty `contents`" };
    let is_missing = read.item.and_then(apps::document).is_none();
    let text = || format!("{} is served with {lacks}", read.subject());
    out.report_if(is_missing, rule, response.at_path(&["result", "contents"]), text).topic(read.uri).at_most(level);
}

fn view_uri_mismatch(read: &Read, item: Value, out: &mut Findings) {
    let Some((place, given)) = item.get("uri").zip(item.get_str("uri")) else { return };
    let is_respelled = || Url::parse(read.uri).is_ok_and(|asked| asked.as_str() == given);
    let text = || format!("reading {} returns {} instead", read.subject(), quote(given));
    out.report_if(given != read.uri, Rule::ViewUriMismatch, read.response.at(place), text).at_most(if is_respelled() {
        Level::Advice
    } else {
        Level::Must
    });
}

/// Returns true if the document is HTML.
fn view_not_html(read: &Read, item: Value, document: &[u8], page: &Page, out: &mut Findings) -> bool {
    let text = String::from_utf8_lossy(document);
    let text = text.trim_start_matches('\u{feff}').trim();
    let is_url = || !text.contains(char::is_whitespace) && Url::parse(text).is_ok();
    let (what, level) = match page.has_tags {
        _ if text.is_empty() => ("is empty", Level::Must),
        _ if text.starts_with(['{', '[', '"']) && Index::of(text).is_some() => ("is JSON, not HTML", Level::Must),
        false if is_url() => ("is a URL, not HTML", Level::Must),
        false => ("has no HTML tag", Level::Should),
        true => ("has no doctype, so a browser may lay it out in quirks mode", Level::Advice),
    };
    let is_html = level == Level::Advice;
    // What has another type need not be HTML, and its type is the fault.
    if !is_html && item.get_str("mimeType").is_some_and(|given| !is_view_type(given) && !given.contains("html")) {
        out.abstained(Rule::ViewNotHtml);
        return false;
    }
    let place = read.response.at(item.get("text").or(item.get("blob")).unwrap_or(item));
    out.report_if(!is_html || !page.has_doctype, Rule::ViewNotHtml, place, || format!("{} {what}", read.subject()))
        .topic(if is_html { "doctype" } else { "" })
        .at_most(level);
    is_html
}
