//! A view's media type and its `ui://` scheme, which go together.

use std::rc::Rc;

use super::{Read, client_lacks_apps, is_openai_template, is_view_type, openai_template, tools_naming};
use crate::protocol::apps::{self, MIME_TYPE, SCHEME};
use crate::rulebook::{Level, Rule};
use crate::rules::definitions::{listed, name_of};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Evidence, ListKind, Locate, Message, Table};
use crate::syntax::json::Value;
use crate::syntax::media::essence;
use crate::syntax::text::{quote, shorten};

const LONGEST_KEPT: usize = 2048;

#[derive(Default)]
pub struct Types {
    /// Those that came before the tools, which say whether they are views. By URI, and whether it was a read. A
    /// forgotten one's type is not judged.
    waiting: Table<(String, bool), Typed, 256>,
}

/// The media type of a `ui://` resource, in a listing or in a read.
struct Typed {
    uri: String,
    media_type: Option<String>,
    is_read: bool,
    place: Evidence,
}

impl Check for Types {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if let Some(kind) = ListKind::listed_by(response.method()) {
            self.judge_listing(kind, response, cx, out);
        } else if let Some(Read { uri, item: Some(item), .. }) = Read::of(response, cx) {
            self.judge(Typed::of(uri, item, true, response), cx, out);
        }
    }

    fn finish(&mut self, cx: &Context, out: &mut Findings) {
        self.waiting.iter().for_each(|(_, typed)| typed.view_scheme_reused(false, cx, out));
    }
}

impl Types {
    fn judge_listing(&mut self, kind: ListKind, response: &Message, cx: &Context, out: &mut Findings) {
        for entry in listed(response, kind).into_iter().flat_map(Value::items) {
            match (kind, entry.get(kind.members().1)) {
                (ListKind::Tools, _) if !self.waiting.is_empty() => self.settle(entry, cx, out),
                (ListKind::Resources | ListKind::Templates, Some(uri)) => {
                    if entry.get_str("mimeType").is_some_and(is_view_type) {
                        view_uri_not_ui(uri, None, response, out);
                    }
                    if let Some(uri) = uri.as_str().filter(|uri| uri.starts_with(SCHEME)) {
                        self.judge(Typed::of(uri, entry, false, response), cx, out);
                    }
                }
                _ => {}
            }
        }
    }

    fn judge(&mut self, typed: Typed, cx: &Context, out: &mut Findings) {
        let tools = cx.session.catalog.listing(ListKind::Tools);
        if typed.media_type.as_deref().is_some_and(is_view_type) || tools_naming(&typed.uri, cx).next().is_some() {
            typed.judge_as_view(cx, out);
        } else if tools.is_whole() && tools.is_current() {
            typed.view_scheme_reused(is_openai_template(&typed.uri, cx), cx, out);
        } else {
            self.waiting.insert((typed.uri.clone(), typed.is_read), typed);
        }
    }

    /// Judges what waited for `tool`.
    fn settle(&mut self, tool: Value, cx: &Context, out: &mut Findings) {
        for is_read in [false, true] {
            let mut take = |uri: Option<&str>| self.waiting.remove(&(uri?.to_owned(), is_read));
            take(apps::view_uri(tool)).iter().for_each(|typed| typed.judge_as_view(cx, out));
            take(openai_template(tool).and_then(Value::as_str));
        }
    }
}

impl Typed {
    fn of(uri: &str, holder: Value, is_read: bool, message: &Message) -> Typed {
        let kept = |text| shorten(text, LONGEST_KEPT).into_owned();
        let place = message.at(holder.get("mimeType").or(holder.get("uri")).unwrap_or(holder)).evidence();
        Typed { uri: kept(uri), media_type: holder.get_str("mimeType").map(kept), is_read, place }
    }

    fn judge_as_view(&self, cx: &Context, out: &mut Findings) {
        self.view_scheme_reused(self.media_type.as_deref() != Some(MIME_TYPE), cx, out);
        if self.is_read { self.view_type_wrong(out) } else { self.view_listed_type_wrong(out) }
    }

    fn expect_view_type(&self, rule: Rule, verb: &str, out: &mut Findings) {
        let given = self.media_type.as_deref();
        let is_equal = given.is_some_and(is_view_type);
        let text = || match given {
            None => format!("the view {} is {verb} without a `mimeType`", quote(&self.uri)),
            Some(given) => {
                let remark = match dialect(given) {
                    _ if is_equal => ", which hosts compare letter for letter".to_owned(),
                    Some(dialect) => format!("; that is the type of {dialect}"),
                    None => String::new(),
                };
                format!("the view {} is {verb} as {}, not `{MIME_TYPE}`{remark}", quote(&self.uri), quote(given))
            }
        };
        out.report_if(given != Some(MIME_TYPE), rule, &self.place, text).at_most(if is_equal {
            Level::Advice
        } else {
            Level::Must
        });
    }

    fn view_type_wrong(&self, out: &mut Findings) {
        self.expect_view_type(Rule::ViewTypeWrong, "served", out);
    }

    fn view_listed_type_wrong(&self, out: &mut Findings) {
        if self.media_type.is_none() {
            return out.abstained(Rule::ViewListedTypeWrong);
        }
        self.expect_view_type(Rule::ViewListedTypeWrong, "listed", out);
    }

    /// `is_claimed` says that a tool names it, in either dialect, so that other rules judge its type.
    fn view_scheme_reused(&self, is_claimed: bool, cx: &Context, out: &mut Findings) {
        let opening = cx.session.catalog.listing(ListKind::Tools).pages.first();
        // A server may have withheld from the prober the tool that names it.
        let may_be_view = cx.is_probed && opening.is_some_and(|page| client_lacks_apps(page, cx));
        let Some(given) = self.media_type.as_deref().filter(|_| !is_claimed && !may_be_view) else {
            return out.abstained(Rule::ViewSchemeReused);
        };
        let text = || {
            let remark = dialect(given).map(|dialect| format!(", as in {dialect}")).unwrap_or_default();
            format!(
                "{} has the type {}{remark}, so a host of MCP Apps does not show it",
                quote(&self.uri),
                quote(given)
            )
        };
        out.report_if(!is_view_type(given), Rule::ViewSchemeReused, &self.place, text);
    }
}

/// The earlier user of `ui://` that has this media type.
fn dialect(media_type: &str) -> Option<&'static str> {
    match essence(media_type).to_ascii_lowercase().as_str() {
        "text/html+skybridge" => Some("OpenAI's Apps SDK"),
        "text/html+mcp" => Some("a draft of MCP Apps"),
        "text/html" | "text/uri-list" => Some("MCP-UI"),
        other => other.starts_with("application/vnd.mcp-ui.").then_some("MCP-UI"),
    }
}

/// `uri` is the view of `tool` or, without one, that of a listed resource with the type of a view.
pub(super) fn view_uri_not_ui(uri: Value, tool: Option<Value>, message: &Message, out: &mut Findings) {
    let Some(given) = uri.as_str() else { return };
    let text = || match tool {
        Some(tool) => format!("tool {} names the view {}, which is not a `{SCHEME}` URI", name_of(tool), quote(given)),
        None => format!("{} has the type of a view, but is not a `{SCHEME}` URI", quote(given)),
    };
    out.report_if(!given.starts_with(SCHEME), Rule::ViewUriNotUi, message.at(uri), text)
        .clause_if(tool.is_none(), "apps.listed-uri-scheme");
}
