//! What hosts do to the tools that a server lists.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::verdicts::{Verdict, Verdicts};
use crate::rulebook::Rule;
use crate::rulebook::hosts::{Cause, Fate, Harm, Host, Loss, Reason};
use crate::rules::definitions::{DefinitionCache, listed, name_of};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ListKind, Message, ToolList};
use crate::syntax::json::Value;

#[derive(Default)]
pub struct Tools {
    /// By the client's host, since that is told of more than the others are.
    caches: BTreeMap<Option<&'static str>, DefinitionCache>,
    list: ToolList,
}

impl Check for Tools {
    #[inline]
    fn answer(&mut self, response: &Rc<Message>, _: &Call, cx: &Context, out: &mut Findings) {
        if let Some(tools) = listed(response, ListKind::Tools) {
            self.judge(tools, response, cx, out);
        }
    }
}

impl Tools {
    #[inline(never)]
    fn judge(&mut self, tools: Value, page: &Rc<Message>, cx: &Context, out: &mut Findings) {
        let (server, mut all) = (cx.configured_name, Vec::new());
        let cursor = page.request.as_ref().and_then(|request| request.param("cursor"));
        let is_first = cursor.is_none_or(Value::is_null);
        let cache = self.caches.entry(cx.session.host.map(|host| host.name.as_str())).or_default();
        cache.judge_each(tools, page.location.revisions, out, |tool, _| {
            for host in Host::all().iter().filter(|host| is_first || host.reads_every_page()) {
                let reasons = host.own_reasons(server, tool, if cx.leads(host) { Harm::None } else { Harm::Loss });
                all.extend(reasons.into_iter().map(|reason| verdict(host, reason, tool, page)));
            }
        });
        if self.list.update(page, cx) {
            Host::all().iter().for_each(|host| all.extend(of_list(host, &self.list, server)));
        }
        let mut listed = Listed(Verdicts { all, message: page, cx });
        listed.host_refuses_definition(out);
        listed.host_tool_names_collide(out);
        listed.host_refuses_tool_name(out);
        listed.host_refuses_property_name(out);
        listed.host_refuses_top_level_combinator(out);
        listed.host_refuses_array_without_items(out);
        listed.host_refuses_schema_keyword(out);
        listed.host_refuses_tool_count(out);
        listed.host_ignores_next_page(is_first, out);
        listed.host_alters_tool(out);
        listed.host_renames_tool(out);
    }
}

fn verdict<'a>(host: &'static Host, reason: Reason, tool: Value<'a>, page: &'a Message) -> Verdict<'a> {
    let Reason { fate, harm, rule, why, cure, report, topic, place, .. } = reason;
    let verb = match fate {
        _ if report.is_some() => "is reported to fail on",
        Fate::ServerDown => "loses all of the server's tools because of",
        Fate::Dropped => "drops",
        Fate::Renamed => "renames",
        Fate::Altered | Fate::Fine => "alters",
    };
    let does = format!("{verb} the tool {}: {why}", name_of(tool));
    let place = place.map_or(tool, |place| tool.document().value(place));
    Verdict { host, loss: Loss { rule, harm, topic, does, cure, place }, report, message: page }
}

/// Returns the verdicts that take the whole list to give.
fn of_list<'a>(host: &'static Host, list: &'a ToolList, server: Option<&str>) -> Vec<Verdict<'a>> {
    let tools = list.pages().flat_map(|(page, tools)| tools.items().map(move |tool| (page, tool)));
    let (mut all, mut is_counted) = (Vec::new(), false);
    for ((page, tool), reasons) in tools.zip(host.list_reasons(server, &list.arrays())) {
        for reason in reasons.into_iter().filter(|reason| !reason.is_bystander) {
            match reason.cause {
                Cause::Tool => all.push(verdict(host, reason, tool, page)),
                Cause::Count if !std::mem::replace(&mut is_counted, true) => {
                    let Some((last, tools)) = list.pages().last() else { continue };
                    let does = format!("is reported to fail on the list: {}", reason.why);
                    let on_tool = verdict(host, reason, tools, last);
                    all.push(Verdict { loss: Loss { does, ..on_tool.loss }, ..on_tool });
                }
                Cause::Count | Cause::Page => {}
            }
        }
    }
    all
}

struct Listed<'a>(Verdicts<'a>);

impl Listed<'_> {
    fn host_refuses_definition(&mut self, out: &mut Findings) {
        let Verdicts { all, message, cx } = &mut self.0;
        let illegal = [
            Rule::OptionalMemberNull,
            Rule::MemberWrongType,
            Rule::RequiredMemberMissing,
            Rule::ValueNotAllowed,
            Rule::InputSchemaNotObject,
            Rule::OutputSchemaNotObject,
            Rule::SchemaInvalid,
        ];
        // Another finding tells of the fault, and only a leading host's loss adds to that.
        if message.faults.has_any(&illegal) {
            all.retain(|verdict| verdict.loss.rule != Rule::HostRefusesDefinition || cx.leads(verdict.host));
        }
        self.0.give(Rule::HostRefusesDefinition, out);
    }

    fn host_tool_names_collide(&mut self, out: &mut Findings) {
        let Verdicts { all, cx, .. } = &mut self.0;
        // A name that is listed twice breaks the specification, and has a finding of its own.
        all.retain(|verdict| verdict.loss.topic != "duplicate" || cx.leads(verdict.host));
        self.0.give(Rule::HostToolNamesCollide, out);
    }

    fn host_refuses_tool_name(&self, out: &mut Findings) {
        self.0.give(Rule::HostRefusesToolName, out);
    }

    fn host_refuses_property_name(&self, out: &mut Findings) {
        self.0.give(Rule::HostRefusesPropertyName, out);
    }

    fn host_refuses_top_level_combinator(&self, out: &mut Findings) {
        self.0.give(Rule::HostRefusesTopLevelCombinator, out);
    }

    fn host_refuses_array_without_items(&self, out: &mut Findings) {
        self.0.give(Rule::HostRefusesArrayWithoutItems, out);
    }

    fn host_refuses_schema_keyword(&self, out: &mut Findings) {
        self.0.give(Rule::HostRefusesSchemaKeyword, out);
    }

    fn host_refuses_tool_count(&self, out: &mut Findings) {
        self.0.give(Rule::HostRefusesToolCount, out);
    }

    fn host_ignores_next_page(&mut self, is_first: bool, out: &mut Findings) {
        let (rule, Verdicts { all, message, cx }) = (Rule::HostIgnoresNextPage, &mut self.0);
        let cursor = message.result().and_then(|result| result.get("nextCursor"));
        let cursor = cursor.filter(|cursor| is_first && cursor.as_str().is_some_and(|text| !text.is_empty()));
        // As the client, the host shows this fault itself, and `next-page-ignored` reports it.
        let is_predicted = |host: &&Host| cx.session.host != Some(*host) || cx.asks_for(host);
        let hosts = Host::all().iter().filter(|host| !host.reads_every_page()).filter(is_predicted);
        all.extend(hosts.filter_map(|host| {
            let does = "reads only the first page of `tools/list`, so it drops the tools of the others";
            let loss = Loss::new(rule, Harm::Loss, "pages", does, "List all tools on one page.", cursor?.key());
            Some(Verdict { host, loss, report: None, message })
        }));
        self.0.give(rule, out);
    }

    fn host_alters_tool(&self, out: &mut Findings) {
        self.0.give(Rule::HostAltersTool, out);
    }

    fn host_renames_tool(&self, out: &mut Findings) {
        self.0.give(Rule::HostRenamesTool, out);
    }
}
