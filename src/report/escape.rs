//! Keeps wire text from being taken for markup, or for a command to a CI runner.

use std::fmt::Write;

use serde_json::Value;

use crate::syntax::text::{is_invisible, printable};

/// The runners of GitHub and Azure obey these anywhere in a line of output. `hash` is another
/// spelling of `#`.
fn in_log(document: &str, hash: &str) -> String {
    document.replace("##[", &format!("#{hash}[")).replace("##vso[", &format!("#{hash}vso["))
}

pub fn text_in_log(text: &str) -> String {
    in_log(text, "\\#")
}

pub fn markup_in_log(document: &str) -> String {
    in_log(document, "&#35;")
}

/// A runner also takes a line that begins with `::` for a command.
pub fn html_in_log(page: &str) -> String {
    let is_command = |line: &str| line.trim_start().starts_with("::");
    let defused = |line: &str| line.replacen(':', "&#58;", usize::from(is_command(line)));
    markup_in_log(&page.split_inclusive('\n').map(defused).collect::<String>())
}

/// Indented, and with escapes for all that a terminal or a runner would act on.
pub fn json(document: &Value) -> String {
    json_text(&format!("{document:#}\n"))
}

/// The escapes of [`json`], in a document whose only white space is spaces and line feeds.
pub fn json_text(document: &str) -> String {
    let mut text = String::new();
    for c in document.chars() {
        if c != '\n' && is_invisible(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(text, "\\u{unit:04x}");
            }
        } else {
            text.push(c);
        }
    }
    in_log(&text, "\\u0023")
}

pub enum Span<'a> {
    Plain(&'a str),
    /// Never empty, and holds no backtick.
    Code(&'a str),
}

/// Takes apart a message that quotes in backticks. A quoted value may hold some too, so neither
/// kind of span can be trusted.
pub fn spans(mut text: &str) -> Vec<Span<'_>> {
    let mut spans = Vec::new();
    while let Some((plain, rest)) = text.split_once('`')
        && let Some((code, rest)) = rest.split_once('`')
    {
        spans.extend([Span::Plain(plain), if code.is_empty() { Span::Plain("``") } else { Span::Code(code) }]);
        text = rest;
    }
    spans.push(Span::Plain(text));
    spans
}

/// Inline Markdown that shows just this text. It must not begin a line.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            // An escaped backtick could still pair with that of a code span.
            '`' => escaped.push_str("&#96;"),
            '\\' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' | '@' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}

/// As [`markdown`], but what stands in backticks is code. Not for the cell of a table.
pub fn markdown_with_code(text: &str) -> String {
    let span = |span| match span {
        Span::Plain(plain) => markdown(plain),
        Span::Code(code) => format!("`{}`", printable(code)),
    };
    spans(text).into_iter().map(span).collect()
}
