//! What a tool with a view returns.

use std::rc::Rc;

use super::{called_tool, client_lacks_apps, is_view_block, openai_template};
use crate::capture::provocation;
use crate::capture::record::Action;
use crate::protocol::apps::{self, Visibility};
use crate::rulebook::Rule;
use crate::rules::definitions::listed;
use crate::rules::tools::tool_of;
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, Id, Kept, ListKind, Message, Table, WireLocation};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Results {
    /// Some tool of the run has a view. Until then a result costs only a look at its blocks.
    has_views: bool,
    /// The tools that have a view when the prober declares the extension.
    with_view: Table<Id, (), 1024>,
}

impl Check for Results {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if listed(response, ListKind::Tools).is_some_and(|all| all.items().any(|tool| apps::view_uri(tool).is_some())) {
            self.has_views = true;
            view_server_needs_apps(client_lacks_apps(response, cx).then_some(Ok(())), response.location, out);
        }
    }

    #[inline]
    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let holds_view =
            || !message.is_plain_call && result.get("content").is_some_and(|blocks| blocks.items().any(is_view_block));
        if request.method() == "tools/call" && (self.has_views || holds_view()) {
            self.judge(request, result, message, cx, out);
        }
    }

    fn action(&mut self, action: &Action, location: WireLocation, _: &Context, out: &mut Findings) {
        if let Some(how) = action.detail.as_deref().filter(|_| action.subject == provocation::NO_FALLBACK) {
            view_server_needs_apps(Some(Err(how)), location, out);
        }
        if let Some(tool) = action.detail.as_deref().filter(|_| action.subject == provocation::HAS_VIEW) {
            self.has_views = true;
            self.with_view.insert(Id::from(tool), ());
        }
    }
}

/// `served` is how a client without the extension fared, if there was one.
fn view_server_needs_apps(served: Option<Result<(), &str>>, place: WireLocation, out: &mut Findings) {
    match served {
        Some(served) => _ = out.report_some(served.err(), Rule::ViewServerNeedsApps, place),
        None => out.abstained(Rule::ViewServerNeedsApps),
    }
}

impl Results {
    #[cold]
    fn judge(&self, request: &Message, result: Value, message: &Message, cx: &Context, out: &mut Findings) {
        let Some(tool) = called_tool(request, cx).filter(|_| result.is_object()) else { return };
        let returned = Returned { request, result, message, tool };
        let names_view = apps::view_uri(tool.value()).is_some();
        returned.view_not_named(names_view, out);
        if names_view {
            returned.view_result_empty(cx, out);
        }
        if names_view || request.target().is_some_and(|name| self.with_view.contains(&Id::from(name))) {
            returned.view_fallback_missing(names_view, cx, out);
        }
    }
}

struct Returned<'a> {
    request: &'a Message,
    result: Value<'a>,
    message: &'a Message,
    tool: &'a Kept,
}

impl<'a> Returned<'a> {
    /// The blocks of its content, without text that is blank.
    fn blocks(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let is_blank = |block: &Value| block.get_str("text").is_some_and(|text| text.trim().is_empty());
        self.result.get("content").into_iter().flat_map(Value::items).filter(move |block| !is_blank(block))
    }

    /// No model reads the result of a tool that only views call, and the core's rules report a wrong shape.
    fn is_exempt(&self) -> bool {
        !Visibility::of(self.tool.value()).model
            || self.message.faults.has_any(&[Rule::RequiredMemberMissing, Rule::MemberWrongType])
    }

    fn content(&self) -> Value<'a> {
        self.result.get("content").unwrap_or(self.result)
    }

    fn view_result_empty(&self, cx: &Context, out: &mut Findings) {
        if self.is_exempt() {
            return out.abstained(Rule::ViewResultEmpty);
        }
        let may_be_stale = cx.session.catalog.listing(ListKind::Tools).may_be_stale(&self.request.location);
        let text = || format!("tool {} has a view, and returns no `content` for the model", tool_of(self.request));
        out.report_if(self.blocks().next().is_none(), Rule::ViewResultEmpty, self.message.at(self.content()), text)
            .related(self.tool, "the tool")
            .should_unless(!may_be_stale);
    }

    fn view_fallback_missing(&self, names_view: bool, cx: &Context, out: &mut Findings) {
        let is_empty = self.blocks().next().is_none();
        if !client_lacks_apps(self.request, cx) || self.is_exempt() || is_empty && names_view {
            return out.abstained(Rule::ViewFallbackMissing);
        }
        let what = if is_empty { "no `content`" } else { "nothing but a view" };
        let text = || format!("tool {} returns {what} to a client that does not show views", tool_of(self.request));
        out.report_if(
            self.blocks().all(is_view_block),
            Rule::ViewFallbackMissing,
            self.message.at(self.content()),
            text,
        );
    }

    fn view_not_named(&self, names_view: bool, out: &mut Findings) {
        let Some(block) = self.blocks().find(|block| is_view_block(*block)) else {
            return out.abstained(Rule::ViewNotNamed);
        };
        let is_named = names_view || openai_template(self.tool.value()).is_some();
        let text =
            || format!("tool {} returns a `ui://` resource, but names no view in its `_meta`", tool_of(self.request));
        out.report_if(!is_named, Rule::ViewNotNamed, self.message.at(block), text);
    }
}
