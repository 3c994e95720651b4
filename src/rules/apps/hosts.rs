//! Legal views that Claude or ChatGPT does not show as meant.

use super::{Read, openai_template};
use crate::capture::record::PSEUDONYM_PREFIX;
use crate::protocol::apps;
use crate::protocol::locality::is_internal;
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::definitions::name_of;
use crate::state::{Context, Message, Transport};
use crate::syntax::fingerprint;
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const CLAUDE_SUFFIX: &str = ".claudemcpcontent.com";
const CLAUDE_HASH_BYTES: usize = 16;
const LONGEST_STATUS: usize = 64;

pub fn judge_tool(tool: Value, message: &Message, out: &mut Findings) {
    view_only_for_chatgpt(tool, message, out);
    chatgpt_status_too_long(tool, message, out);
}

fn view_only_for_chatgpt(tool: Value, message: &Message, out: &mut Findings) {
    let Some(uri) = openai_template(tool).or(apps::view_reference(tool)) else { return };
    let text = || format!("tool {} names its view only with `{}`", name_of(tool), apps::OPENAI_TEMPLATE);
    out.report_if(apps::view_uri(tool).is_none(), Rule::ViewOnlyForChatgpt, message.at(uri), text);
}

fn chatgpt_status_too_long(tool: Value, message: &Message, out: &mut Findings) {
    for key in apps::OPENAI_STATUSES {
        let Some(status) = tool.path(&["_meta", key]) else { continue };
        let length = status.as_str().unwrap_or_default().chars().count();
        let text = || {
            format!("`{key}` of tool {} has {length} characters, and ChatGPT allows {LONGEST_STATUS}", name_of(tool))
        };
        out.report_if(length > LONGEST_STATUS, Rule::ChatgptStatusTooLong, message.at(status), text);
    }
}

pub fn claude_view_domain_wrong(read: &Read, cx: &Context, out: &mut Findings) {
    let rule = Rule::ClaudeViewDomainWrong;
    let domain = read.ui().and_then(|ui| ui.get("domain")).filter(|domain| domain.as_str().is_some());
    let Some((domain, given)) = domain.and_then(|domain| Some((domain, domain.as_str()?))) else {
        return out.exercised(rule, read.response);
    };
    // It may have come from the listing.
    let place = match read.listed.filter(|listed| std::ptr::eq(listed.value().document(), domain.document())) {
        Some(listed) => listed.message.at(domain),
        None => read.response.at(domain),
    };
    let is_hash = |hash: &str| {
        hash.len() == 2 * CLAUDE_HASH_BYTES && hash.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let Some(hash) = given.strip_suffix(CLAUDE_SUFFIX).filter(|hash| is_hash(hash)) else {
        let text = format!(
            "{} has the `domain` {}, which is not in the form that Claude demands",
            read.subject(),
            quote(given)
        );
        out.report(rule, place, text).topic("form");
        return;
    };
    // Claude reaches a private address only through a tunnel, whose URL is the one that it hashes.
    let url = match cx.session.transport {
        Transport::StreamableHttp => cx.exchange.and_then(|exchange| exchange.url.as_ref()),
        Transport::Stdio | Transport::HttpSse => None,
    };
    let url =
        url.filter(|url| url.scheme() == "https" && !is_internal(url) && !url.as_str().contains(PSEUDONYM_PREFIX));
    let Some(url) = url else { return out.undecided(rule) };
    let wanted = fingerprint(url.as_str(), CLAUDE_HASH_BYTES);
    // A URL without a path gains a slash on the wire, whichever way the user typed it.
    let is_bare_origin =
        url.path() == "/" && hash == fingerprint(url.as_str().trim_end_matches('/'), CLAUDE_HASH_BYTES);
    let text = || {
        format!(
            "{} has a `domain` for another URL; for this one Claude expects `{wanted}{CLAUDE_SUFFIX}`",
            read.subject()
        )
    };
    out.report_if(hash != wanted && !is_bare_origin, rule, place, text).topic("hash");
}
