//! `mcplint rules --coverage`: how much of the specification the rules decide.

use std::fmt::Write;

use serde_json::{Value, json};
use strum::{Display, EnumIter, IntoEnumIterator};

use super::summary::BOLD;
use crate::rulebook::Level;
use crate::rulebook::ledger::{CLAUSES, Clause};

#[derive(Clone, Copy, PartialEq, Eq, Display, EnumIter)]
#[strum(serialize_all = "kebab-case")]
enum Status {
    Decided,
    /// Rules report it, but never as strongly as the specification asks.
    Lower,
    Waived,
    Open,
    NotOnWire,
}

impl Status {
    fn of(clause: &Clause) -> Status {
        let own = Level::ALL.into_iter().find(|level| level.name() == clause.level).unwrap_or(Level::Advice);
        match reported_level(clause) {
            _ if !clause.is_wire_visible() => Status::NotOnWire,
            Some(level) if level >= own => Status::Decided,
            Some(_) => Status::Lower,
            None if clause.waiver().is_some() => Status::Waived,
            None => Status::Open,
        }
    }
}

/// The strongest level that any of its rules has in any of its revisions.
fn reported_level(clause: &Clause) -> Option<Level> {
    clause.rules().flat_map(|rule| clause.revisions.iter().filter_map(|revision| rule.level(revision.into()))).max()
}

const COLUMNS: [&str; 8] =
    ["inventory", "level", "on the wire", "decided", "lower", "waived", "open", "not on the wire"];
const KEY: &str = "`decided` clauses have a rule at their own level, and `lower` ones only at a weaker level.\n\
                   `waived` ones have a reason why no rule can decide them, and `open` ones have neither.\n";

fn table() -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for clauses in CLAUSES.chunk_by(|a, b| a.id.inventory == b.id.inventory) {
        for level in [Level::Must, Level::Should] {
            let statuses: Vec<Status> =
                clauses.iter().filter(|clause| clause.level == level.name()).map(Status::of).collect();
            let count = |wanted: Status| statuses.iter().filter(|status| **status == wanted).count();
            let visible = statuses.len() - count(Status::NotOnWire);
            let inventory = clauses.first().map_or("", |clause| clause.id.inventory);
            let heads = [inventory.to_owned(), level.name().to_uppercase(), visible.to_string()];
            rows.push(heads.into_iter().chain(Status::iter().map(|status| count(status).to_string())).collect());
        }
    }
    rows
}

/// The clauses on the wire that are not decided, by status, each with the reason.
fn shortfalls() -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let kinds = [(Status::Lower, "Reported below their own level"), (Status::Waived, "Waived"), (Status::Open, "Open")];
    let listed = kinds.into_iter().map(|(status, title)| {
        let clauses = CLAUSES.iter().filter(|clause| Status::of(clause) == status);
        (title, clauses.map(shortfall).collect::<Vec<_>>())
    });
    listed.filter(|(_, lines)| !lines.is_empty())
}

fn shortfall(clause: &Clause) -> String {
    let reason = match reported_level(clause) {
        Some(level) => {
            format!("as {level}, by {}", clause.rules().map(|rule| rule.name).collect::<Vec<_>>().join(", "))
        }
        None => clause.waiver().unwrap_or(clause.obligation).to_owned(),
    };
    format!("{}/{} ({}): {reason}", clause.id.inventory, clause.id.id, clause.level)
}

pub fn text() -> String {
    let mut text = String::new();
    for (title, lines) in shortfalls() {
        let _ = writeln!(text, "{BOLD}{title}{BOLD:#}\n  {}\n", lines.join("\n  "));
    }
    for row in std::iter::once(COLUMNS.map(str::to_owned).to_vec()).chain(table()) {
        for (at, (cell, column)) in row.iter().zip(COLUMNS).enumerate() {
            let _ = match at {
                0 => write!(text, "{cell:<13}"),
                1 => write!(text, "  {cell:<6}"),
                _ => write!(text, "  {cell:>0$}", column.len()),
            };
        }
        text.push('\n');
    }
    format!("{text}\n{KEY}")
}

pub fn markdown() -> String {
    let mut text = format!("# Clause coverage\n\n| {} |\n|{}\n", COLUMNS.join(" | "), " --- |".repeat(COLUMNS.len()));
    text.extend(table().iter().map(|row| format!("| {} |\n", row.join(" | "))));
    let _ = write!(text, "\n{KEY}");
    text.extend(shortfalls().map(|(title, lines)| format!("\n## {title}\n\n- {}\n", lines.join("\n- "))));
    text
}

pub fn json() -> String {
    let clause = |clause: &Clause| {
        json!({
            "inventory": clause.id.inventory,
            "id": clause.id.id,
            "rules": Value::from_iter(clause.rules().map(|rule| rule.name)),
            "links": Value::Object(clause.revisions.iter().map(|one| (one.name().into(), clause.link(one).into())).collect()),
            "waived": clause.waiver(),
            "level": clause.level,
            "reported": reported_level(clause),
            "status": Status::of(clause).to_string(),
        })
    };
    format!("{:#}\n", json!({ "version": 1, "clauses": Value::from_iter(CLAUSES.iter().map(clause)) }))
}
