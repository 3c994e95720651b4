//! The edits that put `mcplint wrap` in front of a stdio server, and take it out.

use super::executable::is_mcplint;
use super::members::{Edit, Layout, quoted};
use super::servers::{NAME_OPTION, Server};
use super::tree::Node;

/// Which of the words is the program behind `mcplint wrap`, and whether those before it are as `attach` writes them.
/// A launcher such as `env` or `npx` may come first.
pub fn program(words: &[&Node]) -> Option<(usize, bool)> {
    let texts = Vec::from_iter(words.iter().map(|word| word.text().unwrap_or_default()));
    let wrap = texts.iter().position(|word| *word == "wrap")?;
    texts[..wrap].iter().rfind(|word| !word.starts_with('-')).filter(|word| is_mcplint(word))?;
    let index = wrap + texts[wrap..].iter().position(|word| *word == "--")? + 1;
    let is_plain = wrap == 1 && (index == 3 || index == 4 && texts[2].starts_with(NAME_OPTION));
    words.get(index)?.text().map(|_| (index, is_plain))
}

pub fn attach(server: &Server, mcplint: &str, layout: Layout) -> Vec<Edit> {
    let insert = |at: usize, inserted: String| (at..at, inserted);
    let Some(command) = server.node.get("command") else { return Vec::new() };
    let wrap = format!("\"wrap\", {}, \"--\"", server.name_option());
    if let Some([program, ..]) = command.list() {
        return vec![insert(program.span.start, format!("{}, {wrap}, ", quoted(mcplint)))];
    }
    let prefix = format!("{wrap}, {}", layout.raw(command));
    let arguments = match server.node.get("args") {
        // The padding tells a list that we added from one that was there but empty.
        None => insert(
            command.key.start,
            layout.member("args", &format!("[ {prefix} ]")) + &layout.separator(server.node, command),
        ),
        Some(list) => match list.list() {
            Some([first, ..]) => insert(first.span.start, prefix + ", "),
            _ => insert(list.span.start + 1, prefix),
        },
    };
    vec![(command.span.clone(), quoted(mcplint)), arguments]
}

pub fn restore(server: &Server, layout: Layout) -> Vec<Edit> {
    let (words, text) = (server.words(), layout.text);
    let Some(((index, _), command)) = program(&words).zip(server.node.get("command")) else { return Vec::new() };
    let (first, program) = (words[1].span.start, words[index]);
    let Some(list) = server.node.get("args").filter(|_| command.list().is_none()) else {
        return vec![(words[0].span.start..program.span.start, String::new())];
    };
    let as_added = format!("[ {} ]{}", &text[first..program.span.end], layout.separator(server.node, command));
    let removed = match words.get(index + 1) {
        Some(next) => first..next.span.start,
        None if text.get(list.span.start..command.key.start) == Some(&as_added) => list.key.start..command.key.start,
        None => {
            let rest = &text[program.span.end..];
            first..text.len() - rest.trim_start().strip_prefix(',').unwrap_or(rest).len()
        }
    };
    vec![(command.span.clone(), layout.raw(program).to_owned()), (removed, String::new())]
}
