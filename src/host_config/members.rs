//! Adds a member to a JSON file and removes it again, leaving every other byte.

use anyhow::{Context, ensure};

use super::tree::{Node, Syntax};

/// Makes the objects on the way to it. Their padding tells them from objects that were there but empty.
pub fn insert(text: &str, path: &[&str], value: &serde_json::Value) -> anyhow::Result<String> {
    let root = Node::parse(text, Syntax::Json)?;
    let (mut object, mut rest) = (&root, path);
    while let Some((inner, after)) = rest.split_first().and_then(|(name, after)| Some((object.get(name)?, after))) {
        (object, rest) = (inner, after);
    }
    let (name, below) = rest.split_first().context("it has that entry already")?;
    ensure!(object.is_table(), "it is not laid out as the host writes it; mend it, or start the host once");
    let member = |name: &str, value: String| format!("{}: {value}", serde_json::Value::from(name));
    let value = below.iter().rev().fold(value.to_string(), |value, name| format!("{{ {} }}", member(name, value)));
    let (at, separator) = match object.members().first() {
        Some((_, first)) => (first.key_start, ", "),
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
    let own = members[index].1.key_start..members[index].1.span.end;
    let removed = match (members[..index].last(), members.get(index + 1)) {
        (_, Some((_, next))) => own.start..next.key_start,
        (Some((_, previous)), None) => previous.span.end..own.end,
        _ if !above.is_empty() && text[object.span.clone()] == format!("{{ {} }}", &text[own.clone()]) => {
            return remove(text, above);
        }
        _ => own,
    };
    let edited = [&text[..removed.start], &text[removed.end..]].concat();
    Node::parse(&edited, Syntax::Json).map(|_| edited)
}
