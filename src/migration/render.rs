//! Writes the checklist as text, Markdown or JSON.

use std::fmt::Write;

use serde_json::json;

use super::{Checklist, Item, TARGET};
use crate::engine::Severity;
use crate::protocol::Side;
use crate::report::escape;
use crate::report::summary::{BOLD, GOOD, style};
use crate::report::words::counted;

const NOTHING: &str = "This capture holds no traffic from before 2026-07-28, so it shows nothing to change.\n";

/// For each side that has any: a heading, and its items with the required ones first.
fn sections(left: &[Item]) -> impl Iterator<Item = (String, Vec<&Item>)> {
    Side::ALL.into_iter().filter_map(|side| {
        let mut items: Vec<&Item> = left.iter().filter(|item| item.side == side).collect();
        items.sort_by_key(|item| !item.required);
        let required = items.iter().filter(|item| item.required).count() as u64;
        (!items.is_empty()).then(|| (format!("The {side} needs {} for {TARGET}", counted(required, "change")), items))
    })
}

/// Says what was left off the list, or that there was nothing to put on it.
fn closing(left: &[Item], done: &[Item]) -> String {
    let of_side = |side: Side| {
        let steps = Vec::from_iter(done.iter().filter(|item| item.side == side).map(|item| item.step)).join(", ");
        let said = format!("The {side} also speaks {TARGET} in this capture, so these steps are done: {steps}.\n");
        Some(said).filter(|_| !steps.is_empty())
    };
    match (left, done) {
        ([], []) => NOTHING.to_owned(),
        ([], _) => {
            String::from_iter(Side::ALL.into_iter().filter_map(of_side)) + "This capture shows nothing to change.\n"
        }
        _ => Side::ALL.into_iter().filter_map(of_side).collect(),
    }
}

fn title(item: &Item) -> String {
    format!("{}{}", if item.required { "" } else { "Optional: " }, item.title)
}

fn seen(item: &Item) -> String {
    format!("seen {}, first at {}", counted(item.count, "time"), item.first)
}

pub fn text(list: &Checklist) -> String {
    let (mut text, (left, done)) = (String::new(), list.items());
    for (heading, items) in sections(&left) {
        let _ = writeln!(text, "{BOLD}{heading}{BOLD:#}\n");
        for item in items {
            let _ = writeln!(text, "[ ] {BOLD}{}{BOLD:#}", title(item));
            for (paint, label, lines) in
                [(style(Severity::Error), "before", &item.before), (GOOD, "after ", &item.after)]
            {
                let _ = writeln!(text, "    {paint}{label}{paint:#} {}", lines.replace('\n', "\n           "));
            }
            let _ = writeln!(text, "    {}; see {}\n", seen(item), item.spec);
        }
    }
    text += &closing(&left, &done);
    if !left.is_empty() {
        text += "Only what this capture shows is listed, so record every feature that you use.\n";
    }
    text
}

pub fn concise(list: &Checklist) -> String {
    let (left, done) = list.items();
    let line = |item: &Item| format!("{} [{}]: {} ({})\n", item.side, item.step, title(item), seen(item));
    String::from_iter(sections(&left).flat_map(|(_, items)| items).map(line)) + &closing(&left, &done)
}

/// Wire text goes only into indented code blocks, which nothing inside them can end.
pub fn markdown(list: &Checklist) -> String {
    let (mut text, (left, done)) = (String::new(), list.items());
    for (heading, items) in sections(&left) {
        let _ = writeln!(text, "## {heading}\n");
        for item in items {
            let _ = writeln!(text, "- [ ] [{}]({}) ({})\n", title(item).replace('*', "\\*"), item.spec, seen(item));
            for (label, lines) in [("Before", &item.before), ("After", &item.after)] {
                let _ = writeln!(text, "  {label}:\n\n      {}\n", lines.replace('\n', "\n      "));
            }
        }
    }
    text + &closing(&left, &done)
}

pub fn json(list: &Checklist) -> String {
    let (left, done) = list.items();
    let done =
        Vec::from_iter(done.iter().map(|item| json!({"step": item.step, "side": item.side, "title": item.title})));
    escape::json(&json!({"version": 1, "target": TARGET, "steps": left, "done": done}))
}
