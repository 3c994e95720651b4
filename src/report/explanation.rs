//! `mcplint explain`: one rule's page, for a terminal.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::prose::{self, Block};
use super::summary::{self, BOLD};
use super::{notation, words};
use crate::engine::Severity;
use crate::protocol::Revision;
use crate::rulebook::RuleInfo;

pub fn render(rule: &RuleInfo, width: usize) -> String {
    let flowed = |markdown: &str| prose::reflow(markdown, width).join("\n");
    let mut text = format!("{BOLD}{}{BOLD:#}\n{}\n\n", rule.name, flowed(rule.summary));
    let _ = writeln!(
        text,
        "  side   {}\n  level  {}\n  area   {}",
        words::sides(rule),
        words::levels_by_revision(rule),
        rule.area
    );
    text.push_str(&format!("  class  {}\n", words::class(rule)));
    let _ = writeln!(text, "\n{}\n\n{BOLD}Fix{BOLD:#}\n\n{}", flowed(rule.explanation()), flowed(rule.fix()));
    if !rule.is_house_rule() {
        let _ = writeln!(text, "\n{BOLD}Examples{BOLD:#}\n\n{}", flowed(&notation::introduction(rule.examples())));
    }
    for block in prose::blocks(rule.examples()) {
        let _ = match block {
            Block::Text(caption) => writeln!(text, "\n{}", flowed(&caption)),
            Block::Verbatim { mark, lines } => {
                writeln!(text, "\n  {}\n    {}", heading(mark), notation::in_words(&lines).join("\n    "))
            }
        };
    }
    text + &sources(rule, width)
}

/// Such as "Breaks the rule (Streamable HTTP, 2025-11-25)".
fn heading(mark: &str) -> String {
    const LEGAL: Style = AnsiColor::Green.on_default().bold();
    let mut words = mark.split_whitespace();
    let (paint, verdict) = match words.next() {
        Some("fail") => (summary::style(Severity::Error), "Breaks the rule"),
        Some("pass") => (LEGAL, "Follows the rule"),
        Some("near-miss") => (LEGAL, "Close, but legal"),
        _ => return String::new(),
    };
    let setting = words.filter_map(|word| match word {
        "http" => Some("Streamable HTTP".to_owned()),
        "sse" => Some("HTTP+SSE".to_owned()),
        "all" => Some("every revision".to_owned()),
        "level=should" => Some("reported as a SHOULD".to_owned()),
        "level=advice" => Some("reported as advice".to_owned()),
        word => match word.strip_prefix("host=") {
            Some(host) => Some(format!("with --host {host}")),
            None => Revision::parse(word).map(|revision| revision.name().to_owned()),
        },
    });
    match setting.collect::<Vec<_>>().join(", ") {
        setting if setting.is_empty() => format!("{paint}{verdict}{paint:#}"),
        setting => format!("{paint}{verdict}{paint:#} ({setting})"),
    }
}

fn sources(rule: &RuleInfo, width: usize) -> String {
    let mut text = String::new();
    for clause in rule.clauses.iter().filter_map(|id| id.clause()) {
        let Some(revision) = clause.revisions.newest() else { continue };
        let obligation = prose::reflow(&format!("- {}: {}", clause.level.to_uppercase(), clause.obligation), width);
        let _ = writeln!(text, "{}\n  {}", obligation.join("\n"), clause.link(revision));
    }
    text.extend(rule.source.map(|source| format!("- {source}\n")));
    if text.is_empty() { text } else { format!("\n{BOLD}Sources{BOLD:#}\n\n{text}") }
}
