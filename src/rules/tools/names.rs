//! The names that a server lists, and calls to names that it does not.

use std::collections::HashMap;
use std::rc::Rc;

use super::{is_error, texts};
use crate::protocol::json_schema::subschemas;
use crate::rulebook::Rule;
use crate::rules::definitions::{Settled, listed, name_of};
use crate::rules::{Check, Findings};
use crate::state::{Context, ListKind, Listing, Message};
use crate::syntax::json::Value;
use crate::syntax::text::{nearest, quote};

const LONGEST_NAME: usize = 128;
/// A misspelling is looked for among this many tools.
const COMPARED_NAMES: usize = 512;

#[derive(Default)]
pub struct Names {
    settled: Settled,
}

impl Check for Names {
    fn message(&mut self, message: &Rc<Message>, _: &Context, out: &mut Findings) {
        let Some(tools) = listed(message, ListKind::Tools) else { return };
        duplicates(tools, message, out);
        self.settled.judge_each(tools, message.location.revisions, out, |tool, out| {
            malformed(tool, message, out);
            sensitive_headers(tool, message, out);
        });
    }

    fn request(&mut self, request: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some((name, tools)) = named_tool(request, cx) else { return };
        out.report_if(tools.lacks(name), Rule::ToolNotListed, request.at_path(&["params", "name"]), || {
            let hint = nearest(name, names(tools)).map(|near| format!("; did you mean {}?", quote(near)));
            format!("the client calls {}, which the server does not list{}", quote(name), hint.unwrap_or_default())
        });
    }

    fn outcome(&mut self, request: &Message, result: Value, message: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let Some((name, tools)) = named_tool(request, cx) else { return };
        let place = message.at(result);
        if !tools.lacks(name) {
            let rules = [Rule::ToolNameCaseIgnored, Rule::UnknownToolServed, Rule::UnknownToolAsResult];
            return rules.into_iter().for_each(|rule| out.exercised(rule, place));
        }
        let (rule, outcome) = match names(tools).find(|listed| listed.eq_ignore_ascii_case(name)) {
            _ if is_error(result) || texts(result).any(|text| text.starts_with("Unknown tool")) => {
                (Rule::UnknownToolAsResult, "is refused in a result instead of a JSON-RPC error".to_owned())
            }
            Some(twin) => (Rule::ToolNameCaseIgnored, format!("succeeds as if it were {}", quote(twin))),
            None => (Rule::UnknownToolServed, "succeeds".to_owned()),
        };
        out.report(rule, place, format!("a call to {}, which the server does not list, {outcome}", quote(name)))
            .related(request.at_path(&["params", "name"]), "the call");
    }
}

/// The name in a call, if the whole list as it then stood is known.
fn named_tool<'a>(request: &'a Message, cx: &Context<'a>) -> Option<(&'a str, &'a Listing)> {
    let name = request.target().filter(|_| request.method() == "tools/call")?;
    Some((name, cx.session.catalog.whole_at(ListKind::Tools, &request.location)?))
}

fn names(tools: &Listing) -> impl Iterator<Item = &str> {
    tools.entries().take(COMPARED_NAMES).filter_map(|(_, tool)| tool.value().get_str("name"))
}

fn malformed(tool: Value, message: &Message, out: &mut Findings) -> Option<()> {
    let (name, place) = (tool.get_str("name")?, message.at(tool.get("name")?));
    let length = name.chars().count();
    out.report_if(!(1..=LONGEST_NAME).contains(&length), Rule::ToolNameLength, place, || {
        format!("a tool's name has {length} characters; 1 to {LONGEST_NAME} are allowed")
    });
    let stray = name.matches(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).next();
    out.report_if(stray.is_some(), Rule::ToolNameCharacters, place, || {
        format!("the tool name {} contains {}", quote(name), quote(stray.unwrap_or_default()))
    });
    Some(())
}

/// Within one page only: a list that changes between pages may repeat an entry.
fn duplicates(tools: Value, message: &Message, out: &mut Findings) {
    let mut seen = HashMap::with_capacity_and_hasher(tools.items().count(), foldhash::fast::RandomState::default());
    for (name, place) in tools.items().filter_map(|tool| tool.get("name")).filter_map(|at| Some((at.as_str()?, at))) {
        if let Some(earlier) = seen.insert(name, place) {
            out.report(Rule::ToolNameDuplicate, message.at(place), format!("two tools are named {}", quote(name)))
                .related(message.at(earlier), "the first");
        }
    }
    out.exercised(Rule::ToolNameDuplicate, message);
}

fn sensitive_headers(tool: Value, message: &Message, out: &mut Findings) {
    let objects = tool.get("inputSchema").into_iter().flat_map(subschemas);
    for (name, property) in objects.filter_map(|object| object.get("properties")).flat_map(Value::members) {
        let Some(header) = property.get("x-mcp-header") else { continue };
        let is_sensitive = sounds_sensitive(name) || property.get_str("format") == Some("password");
        out.report_if(is_sensitive, Rule::SensitiveParameterInHeader, message.at(header), || {
            format!("tool {} has its parameter {} copied into an HTTP header", name_of(tool), quote(name))
        });
    }
}

/// By its ending, so that `password_policy` and `page_token` do not count.
fn sounds_sensitive(name: &str) -> bool {
    const ENDINGS: &str = "password passwd passphrase secret apikey secretkey privatekey accesskey accesstoken \
        authtoken apitoken bearertoken refreshtoken credential credentials cardnumber socialsecuritynumber";
    let letters = name.to_ascii_lowercase().replace(['_', '-', '.'], "");
    ["token", "ssn", "cvv"].contains(&letters.as_str()) || ENDINGS.split(' ').any(|ending| letters.ends_with(ending))
}
