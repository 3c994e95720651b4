//! What ChatGPT's directory asks of a view, in either dialect.

use url::Url;

use crate::protocol::apps::{self, OPENAI_CSP, ViewPolicy};
use crate::rulebook::Rule;
use crate::rules::Findings;
use crate::rules::apps::{Read, is_openai_template, loads, names_other_template};
use crate::state::{Context, Kept};
use crate::syntax::csp::Source;
use crate::syntax::html::Page;
use crate::syntax::json::Value;
use crate::syntax::text::quote;

const OPENAI_DOMAIN: &str = "openai/widgetDomain";

pub fn judge(read: &Read, cx: &Context, out: &mut Findings) {
    // A tool may have one view for ChatGPT, and another for every other host.
    let is_for_others = read.tool.is_some_and(|tool| names_other_template(tool.value(), read.uri));
    if let Some(item) = read.item.filter(|_| read.is_view() && !is_for_others || is_openai_template(read.uri, cx)) {
        chatgpt_view_domain_missing(read, item, out);
        chatgpt_view_csp_inexact(read, item, out);
    }
}

/// Returns a key of the view's `_meta` that is ChatGPT's own.
fn alias<'a>(read: &Read<'a>, key: &str) -> Option<Value<'a>> {
    [read.item, read.listed.map(Kept::value)].into_iter().flatten().find_map(|holder| holder.path(&["_meta", key]))
}

fn chatgpt_view_domain_missing(read: &Read, item: Value, out: &mut Findings) {
    let domain = alias(read, OPENAI_DOMAIN).or(read.ui().and_then(|ui| ui.get("domain"))).and_then(Value::as_str);
    let is_origin = |given| Url::parse(given).is_ok_and(|url| url.scheme() == "https" && url.path() == "/");
    let problem = match domain {
        None => Some("has no `domain`".to_owned()),
        Some("https://web-sandbox.oaiusercontent.com") => Some("has ChatGPT's shared `domain`, not its own".to_owned()),
        Some(given) => {
            (!is_origin(given)).then(|| format!("has the `domain` {}, which is not an https origin", quote(given)))
        }
    };
    let text = problem.map(|problem| format!("{} {problem}", read.subject()));
    out.report_some(text, Rule::ChatgptViewDomainMissing, read.response.at(item.get("_meta").unwrap_or(item)));
}

/// An entry that no tag needs may serve a script, so none is reported as unused.
fn chatgpt_view_csp_inexact(read: &Read, item: Value, out: &mut Findings) {
    let standard = read.ui().and_then(|ui| ui.get("csp")).filter(|csp| csp.is_object());
    let legacy = alias(read, OPENAI_CSP).filter(|csp| csp.is_object());
    let entries = standard.or(legacy).into_iter().flat_map(Value::members).flat_map(|(_, list)| list.items());
    let open = entries.filter_map(Value::as_str).find(|entry| Source::parse(entry).is_some_and(|it| it.is_open()));
    // The area `apps` holds a view of the extension to its own `csp`.
    let undeclared = || {
        let policy = match standard {
            Some(_) => (!read.is_view()).then(|| read.policy())?,
            None => legacy_policy(legacy?),
        };
        let page = Page::parse(&apps::document(item)?);
        let first = loads::blocked(&page, &policy).into_iter().find(loads::Blocked::is_undeclared)?;
        Some(format!("loads {}, which its CSP does not list", first.described()))
    };
    let problem = match (standard.or(legacy), open) {
        (None, _) => Some("declares no `csp`".to_owned()),
        (_, Some(entry)) => Some(format!("allows {} instead of the exact domains", quote(entry))),
        _ => undeclared(),
    };
    let text = problem.map(|problem| format!("{} {problem}", read.subject()));
    out.report_some(text, Rule::ChatgptViewCspInexact, read.response.at(item.get("_meta").unwrap_or(item)));
}

/// That dialect has no list for `base`, so any origin of its resources is taken to do.
fn legacy_policy(csp: Value) -> ViewPolicy {
    let list =
        |name| csp.get(name).into_iter().flat_map(Value::items).filter_map(Value::as_str).map(str::to_owned).collect();
    ViewPolicy {
        connect_domains: list("connect_domains"),
        resource_domains: list("resource_domains"),
        frame_domains: list("frame_domains"),
        base_uri_domains: list("resource_domains"),
        ..ViewPolicy::default()
    }
}
