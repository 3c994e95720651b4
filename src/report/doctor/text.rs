//! `doctor`'s text report, which is made to fit one screen.

use std::collections::BTreeSet;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::remarks::{self, Remark};
use super::{Checkup, HEADINGS};
use crate::engine::{OutcomeStatus, Severity};
use crate::report::summary::{self, BOLD, GOOD};
use crate::report::{Report, checklist, escape, ranking, words};
use crate::syntax::text::printable;

const INDENT: &str = "    ";

pub fn render(report: &Report, checkup: &Checkup) -> String {
    let mut lines = Vec::from_iter(title(checkup));
    let rows = table(checkup);
    let table_at = lines.len();
    lines.extend(checkup.dearest_line());
    lines.extend(checkup.skipped_lines());
    let mut cures = BTreeSet::new();
    for (heading, remarks) in remarks::sections(checkup) {
        lines.push(format!("{BOLD}{heading}{BOLD:#}"));
        for Remark { severity, server, text, cure } in remarks {
            let paint = summary::style(severity);
            let server = server.map(|server| format!("{paint}{server}{paint:#}: ")).unwrap_or_default();
            lines.push(format!("  {server}{}", printable(&text)));
            if !cure.is_empty() && cures.insert(cure.clone()) {
                lines.push(format!("{INDENT}{BOLD}help{BOLD:#}: {}", printable(&cure)));
            }
        }
    }
    let paint = summary::style(Severity::Warning);
    lines.extend(report.missed().iter().map(|why| format!("{paint}Incomplete{paint:#}: {}", printable(why))));
    lines.extend(words::notes(report).iter().map(|note| format!("{BOLD}note{BOLD:#}: {}", printable(note))));
    lines.extend(checklist::text(report).lines().map(str::to_owned));
    lines.push(ending(report, checkup));
    let mut lines = Vec::from_iter(lines.iter().flat_map(|line| wrap(line, checkup.width.unwrap_or(usize::MAX))));
    lines.splice(table_at..table_at, rows);
    escape::text_in_log(&String::from_iter(lines.iter().map(|line| defused(line) + "\n")))
}

fn title(checkup: &Checkup) -> Option<String> {
    let host = checkup.started_as.map(|host| format!("{BOLD}{host}{BOLD:#}"));
    let files = (!checkup.files.is_empty()).then(|| words::listed(checkup.files.iter().map(|file| printable(file))));
    let other = checkup.hosts.first().filter(|host| Some(host.title.as_str()) != checkup.started_as);
    let other = other.map(|host| format!(", with the tools as {} takes them", host.title)).unwrap_or_default();
    match (host, files) {
        (Some(host), Some(files)) => Some(format!("The servers of {host} in {files}{other}")),
        (None, Some(files)) => Some(format!("The servers in {files}{other}")),
        (Some(host), None) => Some(format!("As in {host}{other}")),
        (None, None) => None,
    }
}

fn table(checkup: &Checkup) -> Vec<String> {
    let rows = Vec::from_iter([HEADINGS.map(str::to_owned)].into_iter().chain(checkup.rows()));
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or_default();
    let widths = [0, 1, 2, 3, 4].map(width);
    let line = |(number, row): (usize, &[String; 5])| {
        let server = number.checked_sub(1).and_then(|index| checkup.servers.get(index));
        let cell = |(column, text): (usize, &String)| {
            let paint = match server.map(|server| server.outcome.status()) {
                None => BOLD,
                Some(_) if column != 1 => Style::new(),
                Some(OutcomeStatus::Worked) => GOOD,
                Some(OutcomeStatus::Failed) => summary::style(Severity::Error),
                Some(OutcomeStatus::Unknown) => summary::style(Severity::Warning),
            };
            let padding = " ".repeat(widths[column] - text.width());
            if column < 2 {
                format!("{paint}{text}{paint:#}{padding}")
            } else {
                format!("{padding}{paint}{text}{paint:#}")
            }
        };
        let is_slow = server.is_some_and(|server| server.findings.iter().any(remarks::is_slow_start));
        let mark = is_slow.then(|| format!("{0}slow for a headless run{0:#}", summary::style(Severity::Warning)));
        Vec::from_iter(row.iter().enumerate().map(cell).chain(mark)).join("  ")
    };
    rows.iter().enumerate().map(line).collect()
}

fn ending(report: &Report, checkup: &Checkup) -> String {
    let findings = ranking::by_harm(report);
    let has_advice = findings.iter().any(|finding| finding.severity == Severity::Advice);
    let is_lost_somewhere = checkup.servers.iter().flat_map(|server| &server.tools).flat_map(|tool| &tool.fates);
    let next = match is_lost_somewhere.into_iter().any(|(_, tool)| tool.reasons.iter().any(|reason| reason.is_loss)) {
        true if !checkup.has_host() => "; --host makes that host's losses errors",
        _ if has_advice => "; --format concise lists them all",
        _ => "",
    };
    format!("{BOLD}Found{BOLD:#} {}{next}", words::outcome(findings.into_iter()).replace("no findings", "no problem"))
}

/// Breaks a line at spaces. A word that is wider than the terminal stays whole.
fn wrap(line: &str, width: usize) -> Vec<String> {
    let visible = |text: &str| anstream::adapter::strip_str(text).to_string().width();
    let (mut lines, mut used) = (Vec::<String>::new(), 0);
    for word in line.split(' ') {
        match lines.last_mut() {
            Some(last) if used + 1 + visible(word) <= width => {
                used += 1 + visible(word);
                last.extend([" ", word]);
            }
            last => {
                let start = format!("{}{word}", if last.is_some() { INDENT } else { "" });
                used = visible(&start);
                lines.push(start);
            }
        }
    }
    lines
}

/// A CI runner obeys a line that begins with `::`.
fn defused(line: &str) -> String {
    let is_command = anstream::adapter::strip_str(line).to_string().trim_start().starts_with("::");
    line.replacen("::", "\\::", usize::from(is_command))
}
