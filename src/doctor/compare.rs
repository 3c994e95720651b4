//! What becomes of each tool once a host has those of all its servers.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::fault::{Fault, looked_for};
use super::visit::Visit;
use crate::protocol::doctor::TOOLS_COMPARED;
use crate::report::doctor::{SharedNames, ToolCheck};
use crate::report::words::listed;
use crate::rulebook::Rule;
use crate::rulebook::hosts::{Fate, Host as Profile, Listing, ToolFate, tool_tokens};
use crate::syntax::json::Document;
use crate::syntax::text::quote;

/// A server's tools without their secrets: those of its first page, and the rest.
struct Pages {
    server: Option<String>,
    documents: Vec<Document>,
}

impl Pages {
    fn of(visit: &Visit, is_kept: impl Fn(usize) -> bool) -> Pages {
        let (listing, mut redactor) = (&visit.listing, visit.context.text_redactor());
        let mut pages = [Vec::new(), Vec::new()];
        for (index, tool) in listing.items.iter().enumerate().filter(|(index, _)| is_kept(*index)) {
            pages[usize::from(index >= listing.first_page)].push(tool.clone());
        }
        let pages = pages.into_iter().enumerate().filter(|(number, page)| *number == 0 || !page.is_empty());
        let parse = |(_, page)| Document::parse(redactor.redact_text(Value::Array(page).to_string())).ok();
        Pages { server: visit.launch.name.clone(), documents: pages.filter_map(parse).collect() }
    }

    fn fates(&self, host: &'static Profile) -> Vec<ToolFate> {
        host.fates(self.server.as_deref(), &Vec::from_iter(self.documents.iter().map(Document::root)))
    }
}

/// Fills in each visit's tools, and records in the captures what only all of them together show. Without `asked`
/// hosts, every measured one is consulted, and no loss is an error.
pub fn compare(visits: &mut [Visit], asked: &[&'static Profile]) -> Vec<SharedNames> {
    let measured = || Profile::all().iter().filter(|host| host.measured.is_some()).collect();
    let hosts: Vec<&'static Profile> = if asked.is_empty() { measured() } else { asked.to_vec() };
    let admitted = Vec::from_iter(visits.iter_mut().map(|visit| admit(visit, &hosts)));
    let roots = Vec::from_iter(admitted.iter().map(|pages| Vec::from_iter(pages.documents.iter().map(Document::root))));
    let listings = admitted.iter().zip(&roots).map(|(own, pages)| Listing { server: own.server.as_deref(), pages });
    let listings = Vec::from_iter(listings);
    for host in hosts {
        for ((visit, pages), fates) in visits.iter_mut().zip(&admitted).zip(host.fates_together(&listings)) {
            if !asked.is_empty() && listings.len() > 1 {
                lost_to_others(host, &pages.fates(host), &fates).into_iter().for_each(|fault| record(visit, &fault));
            }
            let tools = visit.tools.iter_mut().filter(|tool| !tool.is_left_out);
            tools.zip(fates).for_each(|(tool, fate)| tool.fates.push((host, fate)));
        }
    }
    if visits.len() > 1 {
        visits.iter_mut().filter_map(Visit::session).for_each(|session| session.record(looked_for(TOOLS_COMPARED)));
    }
    let shared = shared_names(visits, asked.first().copied());
    for (last, names) in &shared {
        record(&mut visits[*last], &Fault::new(Rule::ToolNameShared, &names.cause, ""));
    }
    shared.into_iter().map(|(_, names)| names).collect()
}

fn record(visit: &mut Visit, fault: &Fault) {
    visit.session().into_iter().for_each(|session| session.record(fault.action()));
}

/// Lists the visit's tools, and returns those that its entry lets through. A tool that makes the host refuse the
/// whole list does so before any is left out.
fn admit(visit: &mut Visit, hosts: &[&'static Profile]) -> Pages {
    let all = Pages::of(visit, |_| true);
    let names = visit.listing.items.iter().map(|tool| tool["name"].as_str().unwrap_or_default());
    let mut is_admitted = Vec::from_iter(names.map(|name| visit.launch.admits(name)));
    let is_filtered = is_admitted.contains(&false);
    for host in hosts.iter().filter(|_| is_filtered) {
        let fates = is_admitted.iter_mut().zip(all.fates(host));
        fates.for_each(|(is_admitted, tool)| *is_admitted |= tool.fate == Fate::ServerDown);
    }
    let tools = all.documents.iter().flat_map(|page| page.root().items()).zip(&is_admitted);
    let check = |(tool, is_admitted): (crate::syntax::json::Value, &bool)| ToolCheck {
        name: tool.get_str("name").unwrap_or_default().to_owned(),
        size: tool_tokens(tool),
        is_left_out: !is_admitted,
        fates: Vec::new(),
    };
    visit.tools = tools.map(check).collect();
    if is_filtered { Pages::of(visit, |index| is_admitted[index]) } else { all }
}

fn lost_to_others(host: &Profile, alone: &[ToolFate], together: &[ToolFate]) -> Option<Fault> {
    let pairs = alone.iter().zip(together).filter(|(alone, together)| together.fate.is_lost() && !alone.fate.is_lost());
    let lost = Vec::from_iter(pairs.map(|(_, tool)| tool));
    let reason = lost.first()?.reasons.first()?;
    let cause = format!("{} drops {}: {}", host.title, listed(lost.iter().map(|lost| quote(&lost.tool))), reason.why);
    Some(Fault::new(Rule::ToolLostToOtherServer, cause, &reason.cure))
}

/// Groups the names by the servers that have them, and gives the index of the last of those. A tool that `host`
/// drops is reported as lost instead.
fn shared_names(visits: &[Visit], host: Option<&Profile>) -> Vec<(usize, SharedNames)> {
    let mut owners = IndexMap::<&str, IndexSet<usize>>::new();
    for (index, visit) in visits.iter().enumerate() {
        for tool in visit.tools.iter().filter(|tool| tool.is_seen(host.is_some())) {
            owners.entry(&tool.name).or_default().insert(index);
        }
    }
    let mut groups = BTreeMap::<Vec<usize>, Vec<String>>::new();
    for (name, servers) in owners.into_iter().filter(|(_, servers)| servers.len() > 1) {
        groups.entry(Vec::from_iter(servers)).or_default().push(name.to_owned());
    }
    let group = |(indexes, tools): (Vec<usize>, Vec<String>)| {
        let servers = Vec::from_iter(indexes.iter().filter_map(|index| visits[*index].launch.name.clone()));
        let quoted = |names: &[String]| listed(names.iter().map(|name| quote(name)));
        let all = if servers.len() == 2 { "both" } else { "all" };
        let is_renamed = |host: &&Profile| host.model_name("a", "tool") != host.model_name("b", "tool");
        let kept = host.filter(is_renamed).map(|host| format!("; {} keeps them apart", host.title)).unwrap_or_default();
        let cause = format!("{} {all} have {}{kept}", quoted(&servers), quoted(&tools));
        Some((*indexes.last()?, SharedNames { servers, tools, cause }))
    };
    groups.into_iter().filter_map(group).collect()
}
