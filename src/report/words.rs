//! Wording that the views share.

use std::cmp::Reverse;
use std::fmt;

use crate::capture::record::Position;
use crate::engine::{Finding, Occurrence, Peer, Report, Severity};
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::{Class, Level, RuleInfo};
use crate::state::Evidence;
use crate::syntax::text::{printable, shorten, tidy};

/// `1 message`, `2 messages`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as "a, b and c". Of a long list it gives the start, and counts the rest.
pub fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    const SHOWN: usize = 6;
    let mut items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    let last = match items.len() {
        count if count > SHOWN => format!("{} more", items.drain(SHOWN - 1..).count()),
        _ => items.pop().unwrap_or_default(),
    };
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

/// The first `most` names, and a count of the rest.
pub fn some_of(names: impl ExactSizeIterator<Item = impl fmt::Display>, most: usize) -> String {
    let rest = names.len().saturating_sub(most);
    let shown = Vec::from_iter(names.take(most).map(|name| name.to_string())).join(", ");
    if rest > 0 { format!("{shown} and {rest} more") } else { shown }
}

/// Shortens two versions of a text to `chars` each. Long ones are shown from just before where they part.
pub fn where_they_part(versions: [&str; 2], chars: usize) -> [String; 2] {
    let shared = versions[0].chars().zip(versions[1].chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > chars / 2 { shared - chars / 4 } else { 0 };
    versions.map(|text| {
        let rest = String::from_iter((skipped > 0).then_some('…').into_iter().chain(text.chars().skip(skipped)));
        tidy(&rest, chars)
    })
}

/// How many of `findings` there are of each severity that occurs, worst first.
pub fn tallies<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> Vec<(Severity, String)> {
    let tally =
        |of: Severity| match findings.clone().filter(|finding| finding.severity == of && !finding.is_pedantic).count()
            as u64
        {
            0 => None,
            count if of == Severity::Advice => Some((of, format!("{count} advice"))),
            count => Some((of, counted(count, of.into()))),
        };
    [Severity::Error, Severity::Warning, Severity::Advice].into_iter().filter_map(tally).collect()
}

/// Such as "2 errors, 1 warning".
pub fn outcome<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> String {
    let tallies = Vec::from_iter(tallies(findings).into_iter().map(|(_, tally)| tally));
    if tallies.is_empty() { "no findings".to_owned() } else { tallies.join(", ") }
}

pub fn headline(report: &super::Report) -> String {
    if report.scorecards.is_comparison() {
        return format!("{} results", if report.scorecards.agents.is_empty() { "exam" } else { "benchmark" });
    }
    if let Some(total) = report.scorecards.own.as_ref().map(super::exam::Total::of) {
        return format!("{} of {} passed", total.passed, counted(total.scenarios.into(), "scenario"));
    }
    let findings =
        if report.has_verdict() { outcome(report.findings.iter()) } else { "nothing was checked".to_owned() };
    Vec::from_iter(super::outcomes::headline(report).into_iter().chain([findings])).join("; ")
}

/// Orders findings, the most harmful last.
pub fn harm(finding: &Finding) -> impl Ord + use<> {
    let is = |class| finding.rule.class == class;
    (!finding.is_pedantic, finding.severity, is(Class::Failure), is(Class::Crash), is(Class::Security))
}

pub fn worst_first(report: &Report) -> Vec<&Finding> {
    let mut findings = Vec::from_iter(&report.findings);
    findings.sort_by_key(|finding| Reverse(harm(finding)));
    findings
}

/// Such as "13 messages in 4 exchanges, MCP 2025-11-25".
pub fn traffic(report: &Report) -> String {
    let summary = report.summary;
    let mut line = counted(summary.messages, "message");
    if summary.exchanges > 0 {
        line += &format!(" in {}", counted(summary.exchanges, "exchange"));
    }
    if report.revisions.newest().is_some() {
        line += &format!(", MCP {}", revisions(report.revisions));
    }
    if summary.unchecked > 0 {
        line += &format!("; {} went unchecked", counted(summary.unchecked, "message"));
    }
    line
}

/// What was kept out of the findings, and what limited the judging.
pub fn notes(report: &super::Report) -> Vec<String> {
    [super::cases::notes(report), super::excused::notes(report), report.notes.clone()].concat()
}

/// Who is at fault, and by whose word.
pub fn verdict(finding: &Finding) -> String {
    let (side, revision) = (finding.side, revisions(finding.revisions));
    let verdict = match finding.level {
        Level::Must if super::exam::is_unfinished_task(finding.rule) => {
            format!("the exam demands this of the {side}, as a MUST of its own")
        }
        Level::Must => format!("the {side} breaks a MUST of {revision}"),
        Level::Should => format!("the {side} breaks a SHOULD of {revision}"),
        Level::Advice if finding.rule.is_house_rule() => format!("the {side} breaks a house rule"),
        Level::Advice if matches!(finding.rule.class, Class::Failure | Class::Disruption) => {
            "this gets in the user's way, whether or not it breaks the specification".to_owned()
        }
        Level::Advice if finding.severity > Severity::Advice && finding.rule.area == "hosts" => {
            format!("the host demands this of the {side}; the specification does not")
        }
        Level::Advice if finding.severity > Severity::Advice => {
            format!("your settings demand this of the {side}; the specification does not")
        }
        Level::Advice => format!("advice for the {side}, not a rule of the specification"),
    };
    if finding.is_pedantic { format!("{verdict}; pedantic, as it harms no correct client") } else { verdict }
}

/// How often a probe meets a fault depends on its own cases, so it gets no count.
pub fn verdict_and_count(report: &super::Report, finding: &Finding) -> String {
    let verdict = verdict(finding);
    if finding.count > 1 && report.probe.is_none() {
        format!("{verdict}; seen {} times", finding.count)
    } else {
        verdict
    }
}

/// Where to read more, if that is a web page. A house rule may name anything.
pub fn web_link(finding: &Finding) -> Option<String> {
    let link = url::Url::parse(&finding.link()?).ok()?;
    matches!(link.scheme(), "http" | "https").then(|| link.into())
}

/// Such as "from the server, in tools/call search".
pub fn sender(evidence: &Evidence) -> String {
    let from = evidence.location.from;
    match (&evidence.method, &evidence.target) {
        (Some(method), Some(target)) => format!("from the {from}, in {method} {}", shorten(target, 40)),
        (Some(method), None) => format!("from the {from}, in {method}"),
        (None, _) => format!("from the {from}"),
    }
}

/// The fault and what it conflicts with, in the order in which they crossed the wire. Each comes with whether it is
/// the fault, and with its label.
pub fn places(occurrence: &Occurrence) -> Vec<(&Evidence, bool, String)> {
    let related = occurrence.related.iter().map(|(evidence, label)| (evidence, false, label.clone()));
    let mut places = Vec::from_iter(related.chain([(&occurrence.evidence, true, sender(&occurrence.evidence))]));
    places.sort_by_key(|(evidence, ..)| evidence.location.sequence);
    places
}

pub fn source(sources: &[String], index: usize) -> String {
    printable(sources.get(index).map_or("", String::as_str)).into_owned()
}

/// The one file that was judged, or how many.
pub fn sources(report: &super::Report) -> String {
    let (sources, is_exam) = (&report.sources, report.is_exam());
    let noun = if is_exam { "case" } else { "file" };
    // Each launch in a file is a source.
    let count = 1 + sources.windows(2).filter(|pair| is_exam || pair[0] != pair[1]).count() as u64;
    if count == 1 && !sources.is_empty() { source(sources, 0) } else { counted(count.min(sources.len() as u64), noun) }
}

/// Such as "notes.jsonl:10" or "session.har, entry 3".
pub fn place(sources: &[String], index: usize, at: Position) -> String {
    match at {
        Position::Line(line) => format!("{}:{line}", source(sources, index)),
        entry => format!("{}, {entry}", source(sources, index)),
    }
}

/// The implementations seen on `side`; empty if none named itself.
pub fn peers(peers: &[Peer], side: Side) -> String {
    let named = peers.iter().filter(|peer| peer.side == side);
    Vec::from_iter(named.map(|peer| format!("{} {}", peer.name, peer.version).trim_end().to_owned())).join(", ")
}

/// The same for a heading. Several servers have a line each in the outcomes already.
pub fn implementations(report: &Report, side: Side) -> String {
    match report.outcomes.len() {
        count @ 2.. if side == Side::Server => format!("all {count}"),
        _ => peers(&report.peers, side),
    }
}

pub fn revisions(revisions: Revisions) -> String {
    revisions.iter().map(|revision| revision.name()).collect::<Vec<_>>().join(", ")
}

pub fn sides(rule: &RuleInfo) -> String {
    match rule.sides {
        [Side::Client, Side::Server] => "both".to_owned(),
        sides => sides.iter().map(|side| side.name()).collect::<Vec<_>>().join(", "),
    }
}

/// The levels that a rule has, strongest first, and in which revisions.
pub fn levels(rule: &RuleInfo) -> impl Iterator<Item = (Level, Revisions)> {
    let levels = [(Level::Must, rule.must), (Level::Should, rule.should), (Level::Advice, rule.advice)];
    levels.into_iter().filter(|(_, revisions)| *revisions != Revisions::NONE)
}

/// What a violation does to the user.
pub fn class(rule: &RuleInfo) -> &'static str {
    match rule.class {
        Class::Failure => "failure: an error, which gives an F",
        Class::Disruption => "disruption: a warning at least",
        Class::Crash => "crash: as an error it gives an F",
        Class::Security => "security: as an error it gives an F",
        Class::Conformance => "conformance: a MUST is an error, and a SHOULD a warning",
        Class::Pedantic => "pedantic: shown only with --strict, unless real traffic breaks a MUST",
    }
}

pub fn strongest_level(rule: &RuleInfo) -> Level {
    levels(rule).next().map_or(Level::Advice, |(level, _)| level)
}

/// Such as "must since 2025-06-18; should in 2025-03-26".
pub fn levels_by_revision(rule: &RuleInfo) -> String {
    levels(rule).map(|(level, revisions)| format!("{level} {}", span(revisions))).collect::<Vec<_>>().join("; ")
}

fn span(revisions: Revisions) -> String {
    let [oldest, .., newest] = Revision::ALL;
    match (revisions.iter().next().unwrap_or(oldest), revisions.newest().unwrap_or(newest)) {
        (first, last) if first == last => format!("in {first}"),
        (first, last) if first == oldest && last == newest => "in every revision".to_owned(),
        (first, last) if first == oldest => format!("until {last}"),
        (first, last) if last == newest => format!("since {first}"),
        (first, last) => format!("from {first} to {last}"),
    }
}
