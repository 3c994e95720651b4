//! What follows `doctor`'s table: the lost tools, the names that collide, the failures and the other findings.

use indexmap::{IndexMap, IndexSet};

use super::{Checkup, ServerCheck, short};
use crate::engine::{Finding, OutcomeStatus, Severity};
use crate::report::outcomes;
use crate::report::words::{self, listed};
use crate::rulebook::hosts::{Fate, Reason};
use crate::rulebook::{Rule, RuleInfo};
use crate::syntax::text::quote;

pub struct Remark {
    pub severity: Severity,
    /// The server that it is about, if it is about one.
    pub server: Option<String>,
    pub text: String,
    pub cure: String,
}

/// The sections that are not empty, each with its heading.
pub fn sections(checkup: &Checkup) -> Vec<(&'static str, Vec<Remark>)> {
    let each = |remarks: &dyn Fn(&ServerCheck) -> Vec<Remark>| Vec::from_iter(checkup.servers.iter().flat_map(remarks));
    let shared = checkup.shared.iter().map(|names| Remark {
        severity: Severity::Advice,
        server: None,
        text: names.cause.clone(),
        cure: String::new(),
    });
    let mut collisions = each(&|server| losses(checkup, server, true));
    collisions.extend(shared);
    let mut sections = vec![
        ("Lost tools", each(&|server| losses(checkup, server, false))),
        ("Names that collide", collisions),
        ("Failures", each(&|server| problems(server, OutcomeStatus::Failed))),
        ("Not known to work", each(&|server| problems(server, OutcomeStatus::Unknown))),
        ("Other findings", other_findings(checkup)),
    ];
    sections.retain(|(_, remarks)| !remarks.is_empty());
    sections
}

/// Tools that the same hosts lose in the same way share a remark, which gives the first one's reason.
fn losses(checkup: &Checkup, server: &ServerCheck, are_collisions: bool) -> Vec<Remark> {
    let mut by_tool = IndexMap::<(usize, &str, &str), (&Reason, IndexSet<&str>)>::new();
    for (host, tool) in server.tools.iter().flat_map(|tool| &tool.fates) {
        let own = tool.reasons.iter().filter(|reason| reason.is_loss && !reason.is_bystander);
        for reason in own.filter(|reason| reason.rival.is_some() == are_collisions) {
            let key = (reason.rule as usize, reason.fate.words(), tool.tool.as_str());
            by_tool.entry(key).or_insert((reason, IndexSet::new())).1.insert(&host.title);
        }
    }
    /// A rule's index, the fate that it gives, and the hosts in which it does.
    type Kind<'a> = (usize, &'a str, Vec<&'a str>);
    let mut kinds = IndexMap::<Kind, (&Reason, Vec<&str>)>::new();
    for ((rule, fate, tool), (reason, hosts)) in by_tool {
        kinds.entry((rule, fate, Vec::from_iter(hosts))).or_insert((reason, Vec::new())).1.push(tool);
    }
    let remark = |((.., hosts), (reason, tools)): (Kind, (&Reason, Vec<&str>))| {
        let mut tools = tools.into_iter().map(quote);
        let (first, others) = (tools.next().unwrap_or_default(), Vec::from_iter(tools));
        let verb = if reason.fate == Fate::ServerDown { "" } else { "is " };
        let hosts = if checkup.hosts.len() == 1 { String::new() } else { format!(" in {}", listed(hosts)) };
        let others = if others.is_empty() { String::new() } else { format!("; likewise {}", listed(others)) };
        Remark {
            severity: if checkup.has_host() { Severity::Error } else { Severity::Advice },
            server: Some(short(&server.name)),
            text: format!("{first} {verb}{}{hosts}: {}{others}", reason.fate.words(), reason.why),
            cure: reason.cure.clone(),
        }
    };
    kinds.into_iter().map(remark).collect()
}

/// The first problem's cure is the one to try, since the others may follow from it.
fn problems(server: &ServerCheck, status: OutcomeStatus) -> Vec<Remark> {
    let outcome = &server.outcome;
    let Some(reason) = outcomes::reason(outcome).filter(|_| outcome.status() == status) else { return Vec::new() };
    let others = outcome.problems.iter().filter(|problem| problem.is_certain && problem.cause != reason);
    vec![Remark {
        severity: if status == OutcomeStatus::Failed { Severity::Error } else { Severity::Warning },
        server: Some(short(&server.name)),
        text: others.fold(reason.to_owned(), |text, other| format!("{text}; also, {}", other.cause)),
        cure: outcome.problem().map(|problem| problem.cure.clone()).unwrap_or_default(),
    }]
}

/// The errors and warnings that neither the table nor another section has.
fn untold(server: &ServerCheck) -> impl Iterator<Item = &Finding> {
    let shown = server.outcome.problems.iter().filter(|problem| problem.is_certain).chain(server.outcome.problem());
    let reasons = server.tools.iter().flat_map(|tool| &tool.fates).flat_map(|(_, tool)| &tool.reasons);
    let of_losses = reasons.filter(|reason| reason.is_loss).map(|reason| reason.rule);
    let of_tools = of_losses.chain([Rule::ToolNameShared, Rule::ToolLostToOtherServer]).map(<&RuleInfo>::from);
    let told =
        IndexSet::<usize>::from_iter(shown.filter_map(|problem| problem.rule).chain(of_tools).map(|it| it.index));
    server.findings.iter().filter(move |finding| {
        finding.severity > Severity::Advice && !told.contains(&finding.rule.index) && !is_slow_start(finding)
    })
}

/// A finding that several servers have is told for the first.
fn other_findings(checkup: &Checkup) -> Vec<Remark> {
    let mut kinds = IndexMap::<(usize, usize, &str), (&Finding, IndexSet<String>)>::new();
    for server in &checkup.servers {
        for finding in untold(server) {
            let key = (finding.rule.index, finding.severity as usize, finding.topic.as_str());
            kinds.entry(key).or_insert((finding, IndexSet::new())).1.insert(short(&server.name));
        }
    }
    let mut kinds = Vec::from_iter(kinds.into_values());
    kinds.sort_by_key(|(finding, _)| std::cmp::Reverse(words::harm(finding)));
    let remark = |(finding, servers): (&Finding, IndexSet<String>)| {
        let mut servers = servers.into_iter();
        let (server, others) = (servers.next(), Vec::from_iter(servers));
        let others = if others.is_empty() { String::new() } else { format!("; likewise {}", listed(others)) };
        let times = if finding.count > 1 { format!(" ×{}", finding.count) } else { String::new() };
        let text = format!("{} ({} {}{times}){others}", finding.message, finding.severity, finding.rule.name);
        Remark { severity: finding.severity, server, text, cure: finding.help.clone() }
    };
    kinds.into_iter().map(remark).collect()
}

/// Returns true if the server opens too late only for a headless run. That is common, so the table marks it.
pub fn is_slow_start(finding: &Finding) -> bool {
    finding.rule.is(Rule::HostStartTooSlow) && finding.severity == Severity::Warning
}
