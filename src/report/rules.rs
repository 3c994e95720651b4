//! `mcplint rules`: the rule book as a list.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use super::summary::{self, BOLD};
use super::words;
use crate::protocol::Revision;
use crate::rulebook::{self, RuleInfo};

fn areas() -> Vec<(&'static str, Vec<&'static RuleInfo>)> {
    let rules = Vec::from_iter(rulebook::all());
    rules.chunk_by(|a, b| a.area == b.area).filter_map(|rules| Some((rules.first()?.area, rules.to_vec()))).collect()
}

pub fn text() -> String {
    let mut text = String::new();
    for (area, rules) in areas() {
        let names = rules.iter().map(|rule| rule.name.len()).max().unwrap_or(0);
        let sides = rules.iter().map(|rule| words::sides(rule).len()).max().unwrap_or(0);
        let _ = writeln!(text, "{BOLD}{area}{BOLD:#}");
        for rule in rules {
            let level = words::strongest_level(rule);
            let (paint, side, class) = (summary::style(level.into()), words::sides(rule), rule.class);
            let RuleInfo { name, summary, .. } = rule;
            let _ = writeln!(text, "  {name:names$}  {paint}{level:6}{paint:#}  {class:11}  {side:sides$}  {summary}");
        }
        text.push('\n');
    }
    let count = words::counted(rulebook::all().count() as u64, "rule");
    format!("{text}{count}, each at its strongest level. `mcplint explain RULE` says more about one.\n")
}

pub fn json() -> String {
    let rule = |rule: &RuleInfo| {
        let level = |revision: Revision| Some((revision.name().to_owned(), json!(rule.level(revision.into())?)));
        let newest = rule.must.or(rule.should).or(rule.advice).newest();
        json!({
            "name": rule.name,
            "area": rule.area,
            "class": rule.class.to_string(),
            "summary": rule.summary,
            "sides": rule.sides,
            "levels": Map::from_iter(Revision::ALL.into_iter().filter_map(level)),
            "help": rule.help(),
            "spec": newest.and_then(|revision| rule.link(revision)),
            "clauses": Value::from_iter(rule.clauses.iter().map(|id| json!({ "inventory": id.inventory, "id": id.id }))),
        })
    };
    format!("{:#}\n", json!({ "version": 1, "rules": Value::from_iter(rulebook::all().map(rule)) }))
}

/// `docs/rule-reference.md`.
pub fn markdown() -> String {
    let mut text = String::from(
        "# Rule reference\n\n\
         Each name leads to the rule's page, which `mcplint explain RULE` also prints. A rule's code is the \
         function of its name in the linked file. This list is \
         [made from those pages](adding-a-rule.md).\n",
    );
    for (area, rules) in areas() {
        let _ = writeln!(
            text,
            "\n## {area}\n\n| Rule | Side | Level | Class | Mistake | Code |\n| --- | --- | --- | --- | --- | --- |"
        );
        for rule in rules {
            let (name, side, levels) = (rule.name, words::sides(rule), words::levels_by_revision(rule));
            let summary = rule.summary.replace('|', "\\|");
            let title = if rule.is_house_rule() {
                format!("`{name}`")
            } else {
                format!("[`{name}`](../rules/{area}/{name}.md)")
            };
            let code = rule.code.map(|path| format!("[`{}`](../{path})", path.trim_start_matches("src/rules/")));
            let _ = writeln!(
                text,
                "| {title} | {side} | {levels} | {} | {summary} | {} |",
                rule.class,
                code.unwrap_or_default()
            );
        }
    }
    text
}
