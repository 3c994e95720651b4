//! The checklist of each directory that `--host` names. It never says that a review will pass.

use std::fmt::Write;

use anstyle::Style;
use serde_json::{Value, json};
use strum::{Display, EnumIter, IntoEnumIterator};

use super::escape;
use super::summary::{self, BOLD, GOOD};
use crate::engine::{Report, Severity};
use crate::rulebook::Level;
use crate::rulebook::directories::{Directory, Item, Source};

pub const CAVEAT: &str = "This covers only what the traffic shows, and does not say that a review will pass.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Failed,
    Met,
    /// The wire can show it, but this run did not.
    #[strum(to_string = "not seen")]
    NotSeen,
    #[strum(to_string = "cannot judge")]
    CannotJudge,
}

pub struct Row {
    pub status: Status,
    pub item: &'static Item,
    pub source: &'static Source,
    /// The item's rules that were broken.
    broken: Vec<&'static str>,
}

impl Row {
    /// The item, and what to look at if it is not met.
    pub fn text(&self) -> String {
        match (self.status, &self.item.needs) {
            (Status::Failed, _) => format!("{} (see `{}`)", self.item.text, self.broken.join("`, `")),
            (Status::NotSeen, Some(needs)) => format!("{} (needs {needs})", self.item.text),
            _ => self.item.text.clone(),
        }
    }

    /// Such as "read 2026-12-31, second-hand".
    pub fn dating(&self) -> String {
        dating(self.source)
    }
}

fn dating(source: &Source) -> String {
    format!("read {}{}", source.date, if source.second_hand { ", second-hand" } else { "" })
}

/// The worst first.
pub fn rows(report: &Report, directory: &'static Directory) -> Vec<Row> {
    let row = |(item, source): (&'static Item, &'static Source)| {
        let tallies = report.coverage.iter().filter(|tally| item.rules.iter().any(|name| name == tally.rule.name));
        let failed = tallies.clone().filter(|tally| tally.is_error || tally.failed && tally.level > Level::Advice);
        let broken = Vec::from_iter(failed.map(|tally| tally.rule.name));
        let status = match item.rules.first() {
            None => Status::CannotJudge,
            Some(_) if !broken.is_empty() => Status::Failed,
            Some(_) if item.every.is_some_and(|subject| report.unseen.has_any(subject)) => Status::NotSeen,
            Some(first) if tallies.clone().any(|tally| tally.rule.name == first) => Status::Met,
            Some(_) => Status::NotSeen,
        };
        Row { status, item, source, broken }
    };
    let mut rows = Vec::from_iter(directory.items().map(row));
    rows.sort_by_key(|row| row.status);
    rows
}

/// Such as "Checklist for Claude's directory: 2 failed, 5 met, 3 not seen, 7 that mcplint cannot judge".
pub fn headline(report: &Report, directory: &'static Directory) -> String {
    let rows = rows(report, directory);
    let counts = Vec::from_iter(Status::iter().map(|status| {
        let subject = if status == Status::CannotJudge { "that mcplint " } else { "" };
        format!("{} {subject}{status}", rows.iter().filter(|row| row.status == status).count())
    }));
    format!("Checklist for {}: {}", directory.title, counts.join(", "))
}

/// One line for each directory, for the formats that have no room for more.
pub fn notes(report: &Report) -> impl Iterator<Item = String> {
    report.directories.iter().map(|directory| format!("{}. {CAVEAT}", headline(report, directory)))
}

pub fn text(report: &Report) -> String {
    let mut text = String::new();
    for directory in &report.directories {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}", headline(report, directory));
        for row in rows(report, directory) {
            let paint = match row.status {
                Status::Failed => summary::style(Severity::Error),
                Status::Met => GOOD,
                Status::NotSeen | Status::CannotJudge => Style::new(),
            };
            let number = 1 + directory.sources.iter().take_while(|source| source.url != row.source.url).count();
            let mark = if row.source.second_hand { ", second-hand" } else { "" };
            let _ = writeln!(text, "  {paint}{:<12}{paint:#} {} [{number}{mark}]", row.status, row.text());
        }
        for (number, source) in (1..).zip(&directory.sources) {
            let _ = writeln!(text, "  [{number}] {} ({})", source.url, dating(source));
        }
        let _ = writeln!(text, "  {CAVEAT}");
    }
    text
}

pub fn markdown(report: &Report) -> String {
    let mut text = String::new();
    for directory in &report.directories {
        let _ = writeln!(text, "## {}\n\n| Status | Item | Source |\n| --- | --- | --- |", headline(report, directory));
        for row in rows(report, directory) {
            let (status, item) = (row.status, escape::markdown_with_code(&row.text()));
            let _ = writeln!(text, "| {status} | {item} | [{}](<{}>) |", row.dating(), row.source.url);
        }
        let _ = writeln!(text, "\n{CAVEAT}\n");
    }
    text
}

pub fn json(report: &Report) -> Value {
    let item = |Row { status, item, source, broken }: Row| {
        json!({
            "item": item.text,
            "status": status.to_string(),
            "rules": item.rules,
            "broken": broken,
            "needs": item.needs.as_ref().filter(|_| status == Status::NotSeen),
            "source": {"url": source.url, "date": source.date, "secondHand": source.second_hand},
        })
    };
    let checklists = report.directories.iter().map(|directory| {
        let items = Value::from_iter(rows(report, directory).into_iter().map(item));
        json!({"host": directory.name, "title": directory.title, "note": CAVEAT, "items": items})
    });
    checklists.collect()
}
