//! The answer for each tool: what becomes of it in each leading host, why, and the cure.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::summary::{BOLD, GOOD, style};
use super::{Report, escape, outcomes, words};
use crate::engine::{Finding, HostTools, Outcome, Severity};
use crate::rulebook::hosts::{Fate, Harm, Reason, ToolFate};
use crate::syntax::text::quote;

const SHOWN_ROWS: usize = 30;
const SHOWN_NAMES: usize = 6;
/// Past this, a usual name of the server can push a tool's name over the tightest limit.
const LONG_NAME: usize = 32;
const FATES: [Fate; 5] = [Fate::ServerDown, Fate::Dropped, Fate::Altered, Fate::Renamed, Fate::Fine];

pub fn json(outcome: &Outcome) -> Value {
    let of_host = |HostTools { host, tools }: &HostTools| json!({ "host": host.name, "title": host.title, "measured": host.measured, "tools": tools });
    outcome.hosts.iter().map(of_host).collect()
}

/// A table for each server and leading host.
pub fn text(report: &Report) -> String {
    let mut text = String::new();
    for outcome in outcomes::worst_first(report) {
        for own in outcome.hosts.iter().filter(|own| !own.tools.is_empty()) {
            let server = (report.outcomes.len() > 1).then(|| format!(" of {}", outcomes::short_title(report, outcome)));
            text += &heading(&server.unwrap_or_default(), own);
            text += &rows(&own.tools);
            let is_renamed = own.tools.iter().flat_map(|tool| &tool.reasons).any(|reason| reason.fate == Fate::Renamed);
            let is_long = own.tools.iter().any(|tool| tool.tool.len() > LONG_NAME);
            if (is_renamed || is_long) && outcome.configured_name.is_none() {
                text += "  The server's configured name is not known, so `s` stands for it. A longer one leaves less room.\n";
            }
        }
    }
    escape::text_in_log(&text)
}

/// Returns true if the finding is folded away because it is only about other hosts than the leading ones.
pub fn is_folded(finding: &Finding) -> bool {
    finding.is_pedantic && finding.rule.area == "hosts" && !finding.hosts.is_empty()
}

/// The one line that stands for those findings.
pub fn others_line(report: &Report) -> String {
    let folded = report.findings.iter().filter(|finding| is_folded(finding));
    let names =
        Vec::from_iter(BTreeSet::from_iter(folded.flat_map(|finding| finding.hosts.iter().copied()))).join(", ");
    let line = format!("{BOLD}other hosts{BOLD:#}: something is lost in {names}; --host or --strict shows what\n");
    if names.is_empty() { names } else { line }
}

fn heading(server: &str, HostTools { host, tools }: &HostTools) -> String {
    let basis = host.measured.as_ref().map_or("(from bug reports, not measured)", |measured| &measured.version);
    let count = |fate: Fate| match tools.iter().filter(|tool| tool.fate == fate).count() {
        0 => None,
        count @ 2.. if fate == Fate::ServerDown => Some(format!("{count} take the server down")),
        count => Some(format!("{count} {}", fate.words())),
    };
    let counts = Vec::from_iter(FATES.into_iter().filter_map(count)).join(", ");
    let tokens = match tools.iter().map(|tool| tool.tokens as u64).sum() {
        0 => "the model sees none".to_owned(),
        tokens => format!("about {}", words::counted(tokens, "token")),
    };
    format!("{BOLD}Tools{server} in {}{BOLD:#} {basis}: {counts}; {tokens}\n", host.title)
}

/// Tools with the same reason share a row. No line begins with wire text, which a CI runner might obey.
fn rows(tools: &[ToolFate]) -> String {
    let mut rows = IndexMap::<&str, (&Reason, Vec<&str>)>::new();
    for (tool, reason) in tools.iter().flat_map(|tool| tool.reasons.iter().map(move |reason| (tool, reason))) {
        // What else would happen to a lost tool is of no interest yet.
        if reason.fate.is_lost() || !tool.fate.is_lost() {
            rows.entry(&reason.why).or_insert((reason, Vec::new())).1.push(&tool.tool);
        }
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_key(|(reason, _)| (Reverse((reason.fate, reason.harm)), reason.topic));
    let mut text = String::new();
    for (index, (reason, names)) in rows.iter().enumerate().take(SHOWN_ROWS) {
        let paint = style(match reason.harm {
            Harm::None => Severity::Advice,
            Harm::Minor => Severity::Warning,
            Harm::Loss | Harm::Failure => Severity::Error,
        });
        let label = if reason.fate == Fate::ServerDown { "fatal" } else { reason.fate.words() };
        let basis = if reason.report.is_some() { " (by a bug report)" } else { "" };
        let _ = writeln!(text, "  {paint}{label:<7}{paint:#}  {}: {}{basis}", listed(names), reason.why);
        let next = rows.get(index + 1).filter(|_| index + 1 < SHOWN_ROWS);
        if !reason.is_bystander && next.is_none_or(|(next, _)| next.cure != reason.cure) {
            let _ = writeln!(text, "           {BOLD}help{BOLD:#}: {}", reason.cure);
        }
    }
    if let Some(more) = rows.len().checked_sub(SHOWN_ROWS).filter(|more| *more > 0) {
        let _ = writeln!(text, "  … and {more} more, which --format json lists");
    }
    let fine = Vec::from_iter(tools.iter().filter(|tool| tool.fate == Fate::Fine).map(|tool| tool.tool.as_str()));
    if !rows.is_empty() && !fine.is_empty() {
        let _ = writeln!(text, "  {GOOD}fine{GOOD:#}     {}", listed(&fine));
    }
    text
}

fn listed(names: &[&str]) -> String {
    words::some_of(names.iter().map(|name| quote(name)), SHOWN_NAMES)
}
