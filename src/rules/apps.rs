//! MCP Apps: the extension's capability, the tools that name a view, and the views themselves.

mod hosts;
pub mod loads;
mod metadata;
mod negotiation;
mod placement;
mod reads;
mod results;
mod tools;
mod types;

use super::registry::{PerRun, PerSession, SkipPlainCalls, registry};
use crate::protocol::{Side, apps};
use crate::state::{Context, Kept, ListKind, Message};
use crate::syntax::json::Value;
use crate::syntax::media::essence;
use crate::syntax::text::{nearest, quote};

pub type Checks = registry![
    PerSession<negotiation::Negotiation>,
    SkipPlainCalls<PerRun<tools::Tools>>,
    SkipPlainCalls<PerSession<types::Types>>,
    SkipPlainCalls<PerRun<reads::Reads>>,
    PerRun<results::Results>,
];

/// The answer to a `resources/read` of a `ui://` URI.
pub struct Read<'a> {
    pub uri: &'a str,
    pub response: &'a Message,
    /// The item of `contents` that a host shows.
    pub item: Option<Value<'a>>,
    /// The first tool that names it as its view.
    pub tool: Option<&'a Kept>,
    /// Its entry in `resources/list`.
    pub listed: Option<&'a Kept>,
}

impl<'a> Read<'a> {
    #[inline]
    pub fn of(response: &'a Message, cx: &Context<'a>) -> Option<Read<'a>> {
        let uri = (response.method() == "resources/read").then(|| response.target())??;
        uri.starts_with(apps::SCHEME).then(|| Read {
            uri,
            response,
            item: response.result().and_then(|result| apps::view_item(result, uri)),
            tool: tools_naming(uri, cx).next(),
            listed: cx.session.catalog.listing(ListKind::Resources).get(uri).map(|listed| &listed.definition),
        })
    }

    /// Returns true if a tool names it, or if it has the type of a view.
    pub fn is_view(&self) -> bool {
        self.tool.is_some() || self.item.and_then(|item| item.get_str("mimeType")).is_some_and(is_view_type)
    }

    /// The `ui` that a host goes by.
    pub fn ui(&self) -> Option<Value<'a>> {
        [self.item, self.listed.map(Kept::value)].into_iter().flatten().filter_map(apps::ui).find(|ui| ui.is_object())
    }

    pub fn policy(&self) -> apps::ViewPolicy {
        apps::ViewPolicy::of(self.item, self.listed.map(Kept::value))
    }

    /// Such as "the view `ui://shop/cart`".
    pub fn subject(&self) -> String {
        format!("the view {}", quote(self.uri))
    }
}

/// The listed tools, unless the server has changed them since.
fn current_tools<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a Kept> + use<'a> {
    let listing = cx.session.catalog.listing(ListKind::Tools);
    listing.is_current().then(|| listing.entries()).into_iter().flatten().map(|(_, tool)| tool)
}

/// A session that has listed no tools goes by what the server told another.
fn tools_naming<'a>(uri: &'a str, cx: &Context<'a>) -> impl Iterator<Item = &'a Kept> + use<'a> {
    let tools = cx.session.catalog.listing(ListKind::Tools);
    let of_others = if tools.pages.is_empty() && tools.changed.is_none() { &cx.endpoint.view_tools[..] } else { &[] };
    current_tools(cx).chain(of_others).filter(move |tool| apps::view_uri(tool.value()) == Some(uri))
}

/// Returns true if a tool names `uri` in the dialect of OpenAI's Apps SDK.
pub fn is_openai_template(uri: &str, cx: &Context) -> bool {
    current_tools(cx).any(|tool| openai_template(tool.value()).is_some_and(|named| named.spells(uri)))
}

/// Returns true if `tool` gives ChatGPT another view than `uri`.
pub fn names_other_template(tool: Value, uri: &str) -> bool {
    openai_template(tool).is_some_and(|named| !named.spells(uri))
}

fn openai_template(tool: Value<'_>) -> Option<Value<'_>> {
    tool.path(&["_meta", apps::OPENAI_TEMPLATE]).filter(|uri| uri.as_str().is_some())
}

/// The definition of the tool that `call` names, as it was listed before the call.
pub fn called_tool<'a>(call: &Message, cx: &Context<'a>) -> Option<&'a Kept> {
    let listing = cx.session.catalog.listing(ListKind::Tools);
    Some(&listing.get(call.target()?).filter(|_| listing.was_asked_before(&call.location))?.definition)
}

/// Returns true if a block of a tool's result embeds or links to a `ui://` resource.
#[inline]
pub fn is_view_block(block: Value) -> bool {
    block.get("resource").unwrap_or(block).get_str("uri").is_some_and(|uri| uri.starts_with(apps::SCHEME))
}

/// Returns true only if the client's capabilities are known.
fn client_lacks_apps<'a>(message: &'a Message, cx: &Context<'a>) -> bool {
    cx.capabilities(Side::Client, message).is_some_and(|declared| !apps::is_declared(declared))
}

/// Returns true for any spelling of the media type of a view.
fn is_view_type(media_type: &str) -> bool {
    let is_profile = |(name, value): (&str, &str)| {
        name.trim().eq_ignore_ascii_case("profile") && value.trim().trim_matches('"').eq_ignore_ascii_case("mcp-app")
    };
    essence(media_type).eq_ignore_ascii_case("text/html")
        && media_type.split(';').skip(1).filter_map(|parameter| parameter.split_once('=')).any(is_profile)
}

/// Yields each key of `object` that stands for one of `known` which it lacks, with that one.
fn misspelled<'a>(object: Value<'a>, known: &'a [&'a str]) -> impl Iterator<Item = (Value<'a>, &'a str)> {
    let unknown = object.keys().filter(move |key| !known.iter().any(|name| key.spells(name)));
    let guesses = unknown.filter_map(move |key| Some((key, nearest(key.as_str()?, known.iter().copied())?)));
    guesses.filter(move |(_, meant)| object.get(meant).is_none())
}

/// A fault in the shape of some metadata.
struct Flaw<'a> {
    at: Value<'a>,
    /// The member that is wrong, as the extension spells it.
    member: &'a str,
    text: String,
    /// A misspelled name is legal, and a null is usually taken for an absent member.
    is_certain: bool,
}

impl<'a> Flaw<'a> {
    fn wrong_type(at: Value<'a>, member: &'a str, wanted: &str) -> Flaw<'a> {
        let text = format!("{} is {}, not {wanted}", quote(member), at.kind().described());
        Flaw { at, member, text, is_certain: !at.is_null() }
    }

    fn misspelled((key, member): (Value<'a>, &'a str)) -> Flaw<'a> {
        let text = format!("hosts do not read {}; did you mean `{member}`?", quote(key.as_str().unwrap_or_default()));
        Flaw { at: key, member, text, is_certain: false }
    }

    /// The flaw of a member that has to be an array of strings.
    fn of_strings(list: Value<'a>, member: &'a str) -> Option<Flaw<'a>> {
        if !list.is_array() {
            return Some(Flaw::wrong_type(list, member, "an array"));
        }
        let at = list.items().find(|item| item.as_str().is_none())?;
        let text = format!("an entry of `{member}` is {}, not a string", at.kind().described());
        Some(Flaw { at, member, text, is_certain: true })
    }
}
