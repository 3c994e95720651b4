//! The `_meta.ui` of a tool.

use std::rc::Rc;

use super::types::view_uri_not_ui;
use super::{Flaw, client_lacks_apps, hosts, misspelled};
use crate::protocol::apps::{self, FLAT_KEY};
use crate::protocol::json_schema::{self, Verdict};
use crate::rulebook::{Level, Rule};
use crate::rules::definitions::{listed, name_of};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ListKind, Message};
use crate::syntax::json::{Document, Value};
use crate::syntax::text::quote;

const MEMBERS: [&str; 3] = ["resourceUri", "visibility", "entrypoints"];

#[derive(Default)]
pub struct Tools;

impl Check for Tools {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        let Some(tools) = listed(response, ListKind::Tools) else { return };
        let has_view_uri = memchr::memmem::find(tools.bytes(), b"\"ui:").is_some();
        for definition in tools.items() {
            let (meta, stray) = (definition.get("_meta"), has_view_uri.then(|| stray_view(definition)).flatten());
            let [ui, flat] = ["ui", FLAT_KEY].map(|name| meta?.get(name));
            let tool = Tool { definition, ui, flat, stray, message: response };
            meta.into_iter().for_each(|_| hosts::judge_tool(definition, response, out));
            if ui.or(flat).or(stray).is_none() {
                continue;
            }
            tool.tool_ui_malformed(cx, out);
            if let Some(uri) = apps::view_reference(definition) {
                view_uri_not_ui(uri, Some(definition), response, out);
            }
            tool.view_key_deprecated(out);
            tool.view_keys_disagree(out);
            tool.tool_visibility_invalid(out);
            tool.tool_entrypoints_malformed(out);
            tool.entrypoint_needs_arguments(out);
        }
    }
}

/// Returns the key, such as `_meta.resourceUri`, that names the tool's only view where no host looks for it.
fn stray_view(tool: Value<'_>) -> Option<Value<'_>> {
    let is_stray = |key: &Value| {
        key.named().as_str().is_some_and(|uri| uri.starts_with(apps::SCHEME))
            && key
                .as_str()
                .is_some_and(|name| name.to_ascii_lowercase().replace(['_', '-'], "").ends_with("resourceuri"))
    };
    let parts = tool.members().filter(|(name, _)| !name.ends_with("Schema")).map(|(_, part)| part);
    let holders = [tool].into_iter().chain(parts.flat_map(Value::descendants));
    holders.flat_map(Value::keys).find(is_stray).filter(|_| apps::view_uri(tool).is_none())
}

struct Tool<'a> {
    definition: Value<'a>,
    ui: Option<Value<'a>>,
    flat: Option<Value<'a>>,
    stray: Option<Value<'a>>,
    message: &'a Message,
}

impl<'a> Tool<'a> {
    fn member(&self, name: &str) -> Option<Value<'a>> {
        self.ui?.get(name)
    }

    fn report(&self, rule: Rule, flaw: Option<Flaw>, out: &mut Findings) {
        let Some(Flaw { at, member, text, is_certain }) = flaw else { return out.exercised(rule, self.message) };
        let text = format!("in the `_meta` of tool {}, {text}", name_of(self.definition));
        out.report(rule, self.message.at(at), text).topic(member).should_unless(is_certain);
    }

    fn tool_ui_malformed(&self, cx: &Context, out: &mut Findings) {
        let not_object = self.ui.filter(|ui| !ui.is_object()).map(|ui| {
            // Outside the extension, `ui` is a key like any other.
            let is_meant = ui.raw().contains("ui:") || !client_lacks_apps(self.message, cx);
            Flaw { is_certain: is_meant && !ui.is_null(), ..Flaw::wrong_type(ui, "ui", "an object") }
        });
        let not_string = [(self.member("resourceUri"), "resourceUri"), (self.flat, FLAT_KEY)].into_iter().find_map(
            |(uri, member)| Some(Flaw::wrong_type(uri.filter(|uri| uri.as_str().is_none())?, member, "a string")),
        );
        let renamed = || {
            let ui = self.ui?;
            let is_uri = |key: &Value| key.named().as_str().is_some_and(|uri| uri.starts_with(apps::SCHEME));
            let holder = ui.keys().find(is_uri).filter(|_| apps::view_uri(self.definition).is_none());
            holder.map(|key| (key, "resourceUri")).or_else(|| misspelled(ui, &MEMBERS).next()).map(Flaw::misspelled)
        };
        let misplaced = self.stray.map(|at| {
            let text = format!(
                "`ui.resourceUri` is missing, and hosts do not read {} here",
                quote(at.as_str().unwrap_or_default())
            );
            Flaw { at, member: "resourceUri", text, is_certain: false }
        });
        self.report(Rule::ToolUiMalformed, not_object.or(not_string).or_else(renamed).or(misplaced), out);
    }

    fn view_key_deprecated(&self, out: &mut Findings) {
        let alone = self.flat.filter(|_| self.member("resourceUri").is_none());
        let text = || format!("tool {} names its view only with the deprecated `{FLAT_KEY}`", name_of(self.definition));
        let place = self.message.at(alone.map_or(self.definition, Value::key));
        out.report_if(alone.is_some(), Rule::ViewKeyDeprecated, place, text);
    }

    fn view_keys_disagree(&self, out: &mut Findings) {
        let with_text = |uri: Option<Value<'a>>| uri.and_then(|uri| Some((uri, uri.as_str()?)));
        let Some(((nested, one), (flat, other))) = with_text(self.member("resourceUri")).zip(with_text(self.flat))
        else {
            return out.abstained(Rule::ViewKeysDisagree);
        };
        let text = || format!("tool {} names two views, {} and {}", name_of(self.definition), quote(one), quote(other));
        out.report_if(one != other, Rule::ViewKeysDisagree, self.message.at(flat), text)
            .related(self.message.at(nested), "what newer hosts read");
    }

    fn tool_visibility_invalid(&self, out: &mut Findings) {
        let (rule, member) = (Rule::ToolVisibilityInvalid, "visibility");
        let Some(list) = self.member(member) else { return out.abstained(rule) };
        if list.is_array() && list.items().next().is_none() {
            let text = format!("tool {} has an empty `visibility`, so nobody may call it", name_of(self.definition));
            out.report(rule, self.message.at(list), text).topic("empty").at_most(Level::Advice);
            return;
        }
        let unknown = || {
            let at = list.items().find(|name| !name.spells("model") && !name.spells("app"))?;
            let text = format!("`visibility` has {}, which is neither `model` nor `app`", quote(at.as_str()?));
            Some(Flaw { at, member, text, is_certain: true })
        };
        self.report(rule, Flaw::of_strings(list, member).or_else(unknown), out);
    }

    fn tool_entrypoints_malformed(&self, out: &mut Findings) {
        let member = "entrypoints";
        let Some(list) = self.member(member) else { return };
        let flaw = if !list.is_array() {
            Some(Flaw::wrong_type(list, member, "an array"))
        } else if let Some(at) = list.items().find(|entry| entry.get_str("type").is_none()) {
            let text = "an entry of `entrypoints` is not an object with a string `type`".to_owned();
            Some(Flaw { at, member, text, is_certain: true })
        } else if list.items().next().is_some() && apps::view_uri(self.definition).is_none() {
            let text = "`entrypoints` has no effect, as the tool names no view".to_owned();
            Some(Flaw { at: list, member, text, is_certain: false })
        } else {
            None
        };
        self.report(Rule::ToolEntrypointsMalformed, flaw, out);
    }

    fn entrypoint_needs_arguments(&self, out: &mut Findings) {
        let rule = Rule::EntrypointNeedsArguments;
        let mut entries = self.member("entrypoints").into_iter().flat_map(Value::items);
        let entry = entries.find(|entry| matches!(entry.get_str("type"), Some("global" | "thread")));
        let Some((entry, schema)) = entry.zip(self.definition.get("inputSchema")) else { return out.abstained(rule) };
        let Ok(nothing) = Document::parse("{}".to_owned()) else { return };
        match json_schema::validate(schema, nothing.root(), self.message.location.revisions) {
            Verdict::Valid => out.exercised(rule, self.message),
            Verdict::Undecided => out.undecided(rule),
            Verdict::Invalid(fault) => {
                let (name, problem) = (name_of(self.definition), fault.describe("arguments"));
                let text = format!("a host opens tool {name} with `{{}}`, but then {problem}");
                out.report(rule, self.message.at(fault.keyword_in(schema)), text)
                    .related(self.message.at(entry), "the entrypoint");
            }
        }
    }
}
