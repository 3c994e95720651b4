//! The names that a server lists, and calls to names that it does not.

use std::collections::HashMap;
use std::rc::Rc;

use super::reports_failure;
use crate::protocol::json_schema::subschemas;
use crate::rulebook::Rule;
use crate::rules::definitions::{DefinitionCache, listed, name_of};
use crate::rules::{Check, Findings};
use crate::state::{Context, ListKind, Listing, Locate, Message};
use crate::syntax::json::Value;
use crate::syntax::text::{nearest, quote, stray_character};

const LONGEST_NAME: usize = 128;
/// A misspelling is looked for among this many tools.
const COMPARED_NAMES: usize = 512;

#[derive(Default)]
pub struct Names {
    cache: DefinitionCache,
}

impl Check for Names {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        let Some(tools) = listed(message, ListKind::Tools) else { return };
        tool_name_duplicate(tools, message, out);
        self.cache.judge_each(tools, message.location.revisions, out, |tool, out| {
            tool_name_length(tool, message, out);
            tool_name_characters(tool, message, out);
            sensitive_parameter_in_header(tool, message, out);
        });
    }

    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        ToolCall::of(request, cx).inspect(|call| call.tool_not_listed(out));
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some(call) = ToolCall::of(request, cx) else { return };
        call.unknown_tool_as_result(result, message, out);
        call.tool_name_case_ignored(result, message, out);
        call.unknown_tool_served(result, message, out);
    }
}

struct ToolCall<'a> {
    request: &'a Message,
    name: &'a str,
    /// The whole list as the call found it, if that is known, and whether `name` is missing from it.
    tools: Option<(&'a Listing, bool)>,
}

impl<'a> ToolCall<'a> {
    fn of(request: &'a Message, cx: &Context<'a>) -> Option<ToolCall<'a>> {
        let name = request.target().filter(|_| request.method() == "tools/call")?;
        let tools = cx.session.catalog.whole_at(ListKind::Tools, &request.location);
        Some(ToolCall { request, name, tools: tools.map(|tools| (tools, tools.lacks(name))) })
    }

    fn tool_not_listed(&self, out: &mut Findings) {
        let Some((tools, is_unlisted)) = self.tools else { return out.abstained(Rule::ToolNotListed) };
        out.report_if(is_unlisted, Rule::ToolNotListed, self.request.at_path(&["params", "name"]), || {
            let hint = nearest(self.name, names(tools)).map(|near| format!("; did you mean {}?", quote(near)));
            format!("the client calls {}, which the server does not list{}", quote(self.name), hint.unwrap_or_default())
        });
    }

    fn unknown_tool_as_result(&self, result: Value, message: &Message, out: &mut Findings) {
        let refused =
            |_| reports_failure(result).then(|| "is refused in a result instead of a JSON-RPC error".to_owned());
        self.report_unlisted(Rule::UnknownToolAsResult, message.at(result), refused, out);
    }

    fn tool_name_case_ignored(&self, result: Value, message: &Message, out: &mut Findings) {
        let served_as =
            |twin: &str| (!reports_failure(result)).then(|| format!("succeeds as if it were {}", quote(twin)));
        self.report_unlisted(Rule::ToolNameCaseIgnored, message.at(result), |twin| served_as(twin?), out);
    }

    fn unknown_tool_served(&self, result: Value, message: &Message, out: &mut Findings) {
        let served = |twin: Option<&str>| (twin.is_none() && !reports_failure(result)).then(|| "succeeds".to_owned());
        self.report_unlisted(Rule::UnknownToolServed, message.at(result), served, out);
    }

    /// Reports what `find` says of a call to an unlisted tool. It gets the listed name that differs only in case, if any.
    fn report_unlisted(
        &self,
        rule: Rule,
        at: impl Locate,
        find: impl Fn(Option<&'a str>) -> Option<String>,
        out: &mut Findings,
    ) {
        let Some((tools, is_unlisted)) = self.tools else { return out.abstained(rule) };
        if !is_unlisted {
            out.exercised(rule, at);
        } else if let Some(outcome) = find(names(tools).find(|listed| listed.eq_ignore_ascii_case(self.name))) {
            let text = format!("a call to {}, which the server does not list, {outcome}", quote(self.name));
            out.report(rule, at, text).related(self.request.at_path(&["params", "name"]), "the call");
        }
    }
}

fn names(tools: &Listing) -> impl Iterator<Item = &str> {
    tools.entries().take(COMPARED_NAMES).filter_map(|(_, tool)| tool.value().get_str("name"))
}

fn tool_name_length(tool: Value, message: &Message, out: &mut Findings) {
    let Some((length, name)) = tool.get_str("name").map(|name| name.chars().count()).zip(tool.get("name")) else {
        return;
    };
    let text = || format!("a tool's name has {length} characters; 1 to {LONGEST_NAME} are allowed");
    out.report_if(!(1..=LONGEST_NAME).contains(&length), Rule::ToolNameLength, message.at(name), text);
}

fn tool_name_characters(tool: Value, message: &Message, out: &mut Findings) {
    let Some((name, value)) = tool.get_str("name").zip(tool.get("name")) else { return };
    let stray = stray_character(name, "_-.");
    let text = || format!("the tool name {} contains {}", quote(name), quote(stray.unwrap_or_default()));
    out.report_if(stray.is_some(), Rule::ToolNameCharacters, message.at(value), text);
}

/// This looks within one page only, since a list that changes between pages may repeat an entry.
fn tool_name_duplicate(tools: Value, message: &Message, out: &mut Findings) {
    let mut seen = HashMap::with_capacity_and_hasher(tools.items().count(), foldhash::fast::RandomState::default());
    for (name, place) in tools.items().filter_map(|tool| tool.get("name")).filter_map(|at| Some((at.as_str()?, at))) {
        if let Some(earlier) = seen.insert(name, place) {
            out.report(Rule::ToolNameDuplicate, message.at(place), format!("two tools are named {}", quote(name)))
                .related(message.at(earlier), "the first");
        }
    }
    out.exercised(Rule::ToolNameDuplicate, message);
}

fn sensitive_parameter_in_header(tool: Value, message: &Message, out: &mut Findings) {
    let objects = tool.get("inputSchema").into_iter().flat_map(subschemas);
    for (name, property) in objects.filter_map(|object| object.get("properties")).flat_map(Value::members) {
        let Some(header) = property.get("x-mcp-header") else { continue };
        let is_sensitive = sounds_sensitive(name) || property.get_str("format") == Some("password");
        let text = || format!("tool {} has its parameter {} copied into an HTTP header", name_of(tool), quote(name));
        out.report_if(is_sensitive, Rule::SensitiveParameterInHeader, message.at(header), text);
    }
}

/// Only the ending is compared, so that `password_policy` and `page_token` do not count.
fn sounds_sensitive(name: &str) -> bool {
    const ENDINGS: &str = "password passwd passphrase secret apikey secretkey privatekey accesskey accesstoken \
        authtoken apitoken bearertoken refreshtoken credential credentials cardnumber socialsecuritynumber";
    let letters = name.to_ascii_lowercase().replace(['_', '-', '.'], "");
    ["token", "ssn", "cvv"].contains(&letters.as_str()) || ENDINGS.split(' ').any(|ending| letters.ends_with(ending))
}
