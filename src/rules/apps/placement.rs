//! A view's policy in a place where a host does not look for it.

use super::loads::Blocked;
use super::{Read, client_lacks_apps, current_tools, tools_naming};
use crate::protocol::apps;
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::definitions::name_of;
use crate::state::{Context, Id, Kept, ListKind, Locate, Message, Table};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Placement {
    /// The views that were read, by endpoint.
    read: Table<(u64, Id), (), 1024>,
}

/// A member of a policy that asks for something, and that the view's own `ui` lacks.
struct Stray<'a> {
    member: &'static str,
    value: Value<'a>,
    message: &'a Message,
}

impl<'a> Stray<'a> {
    /// The first that `holder` has and `own` lacks.
    fn among(
        members: &[&'static str],
        holder: Option<Value<'a>>,
        own: Option<Value>,
        message: &'a Message,
    ) -> Option<Self> {
        let lacking = members.iter().filter(|member| own.and_then(|own| own.get(member)).is_none_or(Value::is_null));
        let mut strays = lacking.filter_map(|member| Some(Stray { member, value: holder?.get(member)?, message }));
        strays.find(|stray| stray.asks_for_something())
    }

    fn asks_for_something(&self) -> bool {
        match self.member {
            "csp" => {
                self.value.members().any(|(name, list)| !name.starts_with("redirect") && list.items().next().is_some())
            }
            _ => self.value.keys().next().is_some() || self.value.as_str().is_some(),
        }
    }

    /// Such as ", so a host blocks the script `https://cdn.example.com/app.js`".
    fn consequence(&self, blocked: &[Blocked]) -> String {
        let first = blocked.iter().find(|blocked| self.member == "csp" && blocked.list().is_some());
        first.map(|blocked| format!(", so a host blocks {}", blocked.described())).unwrap_or_default()
    }

    /// Baselines and replays know a probe's finding by its case, so there it points at the read.
    fn report(&self, rule: Rule, text: String, read: Option<&Read>, level: Level, cx: &Context, out: &mut Findings) {
        let stray = self.message.at(self.value.key()).evidence();
        let own = read.and_then(|read| Some(read.response.at(read.item?).evidence()));
        let draft = match own.filter(|own| own.location != stray.location) {
            Some(own) if cx.is_probed => out.report(rule, own, text).related(stray, "it is here"),
            Some(own) => out.report(rule, stray, text).related(own, "hosts look for it here"),
            None => out.report(rule, stray, text),
        };
        draft.topic(self.member).at_most(level);
    }
}

impl Placement {
    /// Returns true if the view has a `csp` that no host of the extension reads, which then explains what is blocked.
    pub fn judge(&mut self, read: &Read, blocked: &[Blocked], cx: &Context, out: &mut Findings) -> bool {
        self.read.insert((cx.endpoint.number, Id::from(read.uri)), ());
        let mut is_on_tool = false;
        for tool in tools_naming(read.uri, cx) {
            is_on_tool |= view_policy_on_tool(tool, Some(read), blocked, cx, out);
        }
        view_policy_not_on_item(read, blocked, is_on_tool, cx, out) || is_on_tool
    }

    /// The prober reads views on one of its connections, and the others say nothing new.
    pub fn judge_unread(&self, cx: &Context, out: &mut Findings) {
        let is_read = |tool: &Kept| {
            apps::view_uri(tool.value()).is_some_and(|uri| self.read.contains(&(cx.endpoint.number, Id::from(uri))))
        };
        for tool in current_tools(cx).filter(|tool| !cx.is_probed && !self.read.forgot() && !is_read(tool)) {
            view_policy_on_tool(tool, None, &[], cx, out);
        }
    }
}

/// Returns true if it reports a `csp`.
fn view_policy_on_tool(
    tool: &Kept,
    read: Option<&Read>,
    blocked: &[Blocked],
    cx: &Context,
    out: &mut Findings,
) -> bool {
    let (rule, uri) = (Rule::ViewPolicyOnTool, apps::view_uri(tool.value()));
    let Some(ui) = apps::ui(tool.value()) else { return false };
    let listed = uri.and_then(|uri| cx.session.catalog.listing(ListKind::Resources).get(uri));
    let own = read.map_or_else(|| apps::ui(listed?.definition.value()), Read::ui);
    let Some(stray) = Stray::among(&["csp", "permissions"], Some(ui), own, &tool.message) else {
        out.exercised(rule, tool);
        return false;
    };
    let (name, member) = (name_of(tool.value()), stray.member);
    let lack = read.map(|read| format!(", and {} has none{}", read.subject(), stray.consequence(blocked)));
    let text = format!("tool {name} has `{member}`, which hosts ignore on a tool{}", lack.unwrap_or_default());
    // The view may repeat it, which a client that shows no views never finds out.
    let matters = read.is_some() || uri.is_some() && !client_lacks_apps(&tool.message, cx);
    stray.report(rule, text, read, if matters { Level::Should } else { Level::Advice }, cx, out);
    member == "csp"
}

/// Returns true if it reports a `csp` that is not in force.
fn view_policy_not_on_item(
    read: &Read,
    blocked: &[Blocked],
    is_reported: bool,
    cx: &Context,
    out: &mut Findings,
) -> bool {
    const ALL: &[&str] = &["csp", "permissions", "domain"];
    let (rule, response, Some(item)) = (Rule::ViewPolicyNotOnItem, read.response, read.item) else { return false };
    let own = apps::ui(item).filter(|ui| ui.is_object());
    let in_listing = read.listed.and_then(|entry| Stray::among(ALL, apps::ui(entry.value()), own, &entry.message));
    let among = |members, holder| Stray::among(members, holder, read.ui(), response);
    let for_chatgpt = || {
        let stray = Stray { member: "csp", value: item.path(&["_meta", apps::OPENAI_CSP])?, message: response };
        let is_alone = read.ui().and_then(|ui| ui.get("csp")).is_none();
        (is_alone && stray.asks_for_something()).then_some(stray)
    };
    let is_fallback = in_listing.is_some() && own.is_none();
    let listing = if is_fallback { "which some hosts do not read" } else { "whose `ui` the read's own replaces" };
    let places = [
        (in_listing, format!("only in `resources/list`, {listing}")),
        (
            among(ALL, response.result().and_then(apps::ui)),
            "on the result instead of the item in `contents`".to_owned(),
        ),
        (among(&ALL[..1], item.get("_meta")), "directly under `_meta` instead of `_meta.ui`".to_owned()),
        (among(ALL, item.path(&["meta", "ui"])), "under `meta` instead of `_meta`".to_owned()),
        (for_chatgpt(), format!("only as `{}`, which is ChatGPT's own", apps::OPENAI_CSP)),
    ];
    let mut found = places.into_iter().filter_map(|(stray, place)| Some((stray?, place)));
    let Some((stray, place)) = found.find(|(stray, _)| !(is_reported && stray.member == "csp")) else {
        out.exercised(rule, response);
        return false;
    };
    let consequence = if is_fallback { String::new() } else { stray.consequence(blocked) };
    let text = format!("{} has its `{}` {place}{consequence}", read.subject(), stray.member);
    stray.report(rule, text, Some(read), Level::Should, cx, out);
    stray.member == "csp" && !is_fallback
}
