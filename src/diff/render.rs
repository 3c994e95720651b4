//! Writes a comparison as text, Markdown or JSON.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use serde_json::json;

use super::{Comparison, Difference, prose};
use crate::engine::Severity;
use crate::report::escape;
use crate::report::summary::{BOLD, style};
use crate::report::words::{counted, where_they_part};
use crate::syntax::text::tidy;

const SHOWN_CHARS: usize = 160;

/// Returns the lines below a difference's subject, each with its sign.
fn lines(difference: &Difference) -> Vec<(char, String)> {
    let mut lines = description(difference).unwrap_or_else(|| values(difference).collect());
    lines.extend(difference.reason.map(|reason| ('=', reason.to_owned())));
    lines
}

fn description(difference: &Difference) -> Option<Vec<(char, String)>> {
    let member = difference.subject.rsplit(['.', ' ']).next()?;
    let text = |value: &Option<String>| value.as_ref().map_or(Some(String::new()), |it| serde_json::from_str(it).ok());
    let (before, after): (String, String) = (text(&difference.before)?, text(&difference.after)?);
    matches!(member, "description" | "instructions").then(|| prose::lines(&before, &after)).filter(|it| !it.is_empty())
}

fn values(Difference { before, after, .. }: &Difference) -> impl Iterator<Item = (char, String)> {
    let [old, new] = where_they_part([before, after].map(|value| value.as_deref().unwrap_or_default()), SHOWN_CHARS);
    [before.is_some().then_some(('-', old)), after.is_some().then_some(('+', new))].into_iter().flatten()
}

fn subject(difference: &Difference) -> String {
    let subject = tidy(&difference.subject, SHOWN_CHARS);
    // A CI runner takes a line that begins so for a command.
    if subject.trim_start().starts_with("::") { format!("`{subject}`") } else { subject }
}

fn sections(comparison: &Comparison) -> impl Iterator<Item = (String, &[Difference])> {
    comparison
        .differences
        .chunk_by(|a, b| a.section == b.section)
        .map(|group| (format!("{:?}", group[0].section), group))
}

fn closing(comparison: &Comparison) -> String {
    let breaking = comparison.differences.iter().filter(|difference| difference.breaking).count();
    let notes: String = comparison.notes.iter().map(|note| format!("note: {note}\n")).collect();
    match comparison.differences.len() {
        0 => format!("No differences.\n{notes}"),
        all => format!("{}, {breaking} breaking.\n{notes}", counted(all as u64, "difference")),
    }
}

pub fn text(comparison: &Comparison) -> String {
    let mut text = String::new();
    for (title, differences) in sections(comparison) {
        let _ = writeln!(text, "{BOLD}{title}{BOLD:#}");
        for difference in differences {
            let mark = if difference.breaking {
                format!(" {0}(breaking){0:#}", style(Severity::Error))
            } else {
                String::new()
            };
            let _ = writeln!(text, "  {}{mark}", subject(difference));
            for (sign, value) in lines(difference) {
                let paint = match sign {
                    '-' => AnsiColor::Red.on_default(),
                    '+' => AnsiColor::Green.on_default(),
                    _ => Style::new(),
                };
                let _ = writeln!(text, "    {paint}{sign} {value}{paint:#}");
            }
        }
        text.push('\n');
    }
    text + &closing(comparison)
}

/// One line for each difference.
pub fn concise(comparison: &Comparison) -> String {
    let line = |difference: &Difference| {
        let mark = if difference.breaking { " (breaking)" } else { "" };
        let values = String::from_iter(values(difference).map(|(sign, value)| format!(" {sign} {value}")));
        format!("{:?}: {}{mark}:{values}\n", difference.section, subject(difference))
    };
    String::from_iter(comparison.differences.iter().map(line)) + &closing(comparison)
}

/// Every line of wire text starts with a sign, so none can close the fence.
pub fn markdown(comparison: &Comparison) -> String {
    let mut text = String::new();
    for (title, differences) in sections(comparison) {
        let _ = writeln!(text, "## {title}\n\n```diff");
        for difference in differences {
            let _ =
                writeln!(text, "@@ {}{} @@", subject(difference), if difference.breaking { " (breaking)" } else { "" });
            text.extend(lines(difference).into_iter().map(|(sign, value)| format!("{sign} {value}\n")));
        }
        text.push_str("```\n\n");
    }
    text + &String::from_iter(closing(comparison).lines().map(|line| escape::markdown_with_code(line) + "\n\n"))
}

pub fn json(comparison: &Comparison) -> String {
    escape::json(&json!({"version": 1, "differences": comparison.differences, "notes": comparison.notes}))
}
