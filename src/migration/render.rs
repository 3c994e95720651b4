use std::fmt::Write;

use serde_json::json;

use super::{Checklist, Item, TARGET};
use crate::engine::Severity;
use crate::protocol::Side;
use crate::report::escape;
use crate::report::summary::{BOLD, GOOD, style};
use crate::report::words::{counted, position};

const NOTHING: &str = "This capture holds no handshake-era traffic, so it shows nothing to change.\n";

/// For each side that has any: a heading, and its items with the required ones first.
fn sections(list: &Checklist) -> impl Iterator<Item = (String, Vec<&Item>)> {
    Side::ALL.into_iter().filter_map(|side| {
        let mut items: Vec<&Item> = list.0.iter().filter(|item| item.side == side).collect();
        items.sort_by_key(|item| !item.required);
        let required = items.iter().filter(|item| item.required).count() as u64;
        (!items.is_empty()).then(|| (format!("The {side} needs {} for {TARGET}", counted(required, "change")), items))
    })
}

fn title(item: &Item) -> String {
    format!("{}{}", if item.required { "" } else { "Optional: " }, item.title)
}

fn seen(item: &Item) -> String {
    format!("seen {}, first at {}", counted(item.count, "time"), position(item.first))
}

pub fn text(list: &Checklist) -> String {
    let mut text = String::new();
    for (heading, items) in sections(list) {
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
    if text.is_empty() {
        NOTHING.to_owned()
    } else {
        text + "Only what this capture shows is listed, so record every feature that you use.\n"
    }
}

/// Wire text goes only into indented code blocks, which nothing inside them can end.
pub fn markdown(list: &Checklist) -> String {
    let mut text = String::new();
    for (heading, items) in sections(list) {
        let _ = writeln!(text, "## {heading}\n");
        for item in items {
            let _ = writeln!(text, "- [ ] [{}]({}) ({})\n", title(item).replace('*', "\\*"), item.spec, seen(item));
            for (label, lines) in [("Before", &item.before), ("After", &item.after)] {
                let _ = writeln!(text, "  {label}:\n\n      {}\n", lines.replace('\n', "\n      "));
            }
        }
    }
    if text.is_empty() { NOTHING.to_owned() } else { text }
}

pub fn json(list: &Checklist) -> String {
    escape::json(&json!({"version": 1, "target": TARGET, "steps": list.0}))
}
