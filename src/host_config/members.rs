//! Adds, renames and removes the members of a file, leaving every other byte.

use std::ops::Range;

use anyhow::{Context, ensure};

use super::tree::{Node, Syntax};

/// Replaces a span of the file.
pub type Edit = (Range<usize>, String);

/// A file's text, for edits that follow its layout.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub text: &'a str,
    pub syntax: Syntax,
}

impl<'a> Layout<'a> {
    /// The value as it is spelled.
    pub fn raw(self, node: &Node) -> &'a str {
        &self.text[node.span.clone()]
    }

    /// Returns true unless it is a TOML table with a line for each member.
    pub fn is_inline(self, table: &Node) -> bool {
        self.raw(table).starts_with('{')
    }

    pub fn member(self, key: &str, value: &str) -> String {
        if self.syntax == Syntax::Json { format!("\"{key}\": {value}") } else { format!("{key} = {value}") }
    }

    /// What goes between `member` of `table` and a new one, so that both are laid out as `member` was.
    pub fn separator(self, table: &Node, member: &Node) -> String {
        let lead = self.text[..member.key.start].rsplit('\n').next().unwrap_or_default();
        let line_break = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        match self.syntax {
            Syntax::Toml if !self.is_inline(table) => format!("{line_break}{lead}"),
            Syntax::Json if lead.trim().is_empty() => format!(",{line_break}{lead}"),
            _ => ", ".to_owned(),
        }
    }

    /// The key keeps its kind of quotes.
    pub fn rename(self, member: &Node, key: &str) -> Edit {
        let is_word = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let key = match self.text[member.key.clone()].chars().next() {
            Some(quote @ ('"' | '\'')) if !key.contains(['"', '\'', '\\']) => format!("{quote}{key}{quote}"),
            _ if is_word => key.to_owned(),
            _ => quoted(key),
        };
        (member.key.clone(), key)
    }

    /// Removes the members with these keys and one separator for each. Comments stay.
    pub fn removals(self, table: &Node, keys: &[&str]) -> Vec<Edit> {
        let (members, mut edits, mut is_any_kept) = (table.members(), Vec::new(), false);
        for (index, (key, member)) in members.iter().enumerate() {
            if !keys.contains(&key.as_str()) {
                is_any_kept = true;
                continue;
            }
            let (start, end) = (member.key.start, member.span.end);
            let previous = members[..index].last().map(|(_, previous)| previous.span.end).filter(|_| is_any_kept);
            let previous = previous.filter(|at| self.text.get(*at..start).is_some_and(|gap| gap.trim() == ","));
            let after_comma = self.text[end..].trim_start().strip_prefix(',').map(str::trim_start);
            let span = match (previous, after_comma) {
                _ if !self.is_inline(table) => {
                    let before = self.text[..start].rsplit_once('\n').unwrap_or_default().0;
                    before.trim_end_matches('\r').len()..end
                }
                (Some(previous), _) => previous..end,
                (None, Some(rest)) => start..self.text.len() - rest.len(),
                (None, None) => start..end,
            };
            edits.push((span, String::new()));
        }
        edits
    }
}

/// As a string of JSON or TOML.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// For JSON. Makes the objects on the way to it. Their padding tells them from objects that were there but empty.
pub fn insert(text: &str, path: &[&str], value: &serde_json::Value) -> anyhow::Result<String> {
    let root = Node::parse(text, Syntax::Json)?;
    let (mut object, mut rest) = (&root, path);
    while let Some((inner, after)) = rest.split_first().and_then(|(name, after)| Some((object.get(name)?, after))) {
        (object, rest) = (inner, after);
    }
    let (name, below) = rest.split_first().context("it has that entry already")?;
    ensure!(object.is_table(), "it is not laid out as the host writes it; fix it, or start the host once");
    let member = |name: &str, value: String| format!("{}: {value}", serde_json::Value::from(name));
    let value = below.iter().rev().fold(value.to_string(), |value, name| format!("{{ {} }}", member(name, value)));
    let (at, separator) = match object.members().first() {
        Some((_, first)) => (first.key.start, ", "),
        None => (object.span.start + 1, ""),
    };
    Ok([&text[..at], &member(name, value), separator, &text[at..]].concat())
}

/// Also removes the objects that [`insert`] made for it.
pub fn remove(text: &str, path: &[&str]) -> anyhow::Result<String> {
    let root = Node::parse(text, Syntax::Json)?;
    let Some((name, above)) = path.split_last() else { return Ok(text.to_owned()) };
    let object = above.iter().try_fold(&root, |object, name| object.get(name));
    let (object, members) = object.map(|object| (object, object.members())).context("it lacks that entry")?;
    let index = members.iter().rposition(|(key, _)| key == name).context("it lacks that entry")?;
    let own = members[index].1.key.start..members[index].1.span.end;
    let removed = match (members[..index].last(), members.get(index + 1)) {
        (_, Some((_, next))) => own.start..next.key.start,
        (Some((_, previous)), None) => previous.span.end..own.end,
        _ if !above.is_empty() && text[object.span.clone()] == format!("{{ {} }}", &text[own.clone()]) => {
            return remove(text, above);
        }
        _ => own,
    };
    let edited = [&text[..removed.start], &text[removed.end..]].concat();
    Node::parse(&edited, Syntax::Json).map(|_| edited)
}
