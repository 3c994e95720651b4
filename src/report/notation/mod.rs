//! Puts the notation of a rule's examples into words, for `mcplint explain`.

mod actions;
mod login;

use std::sync::LazyLock;

use regex::Regex;

/// As wide as `client: `, so that headers and bodies line up under their message.
const DETAIL_INDENT: &str = "        ";

/// Says what the examples in `markdown` leave out.
pub fn introduction(markdown: &str) -> String {
    let mut text = "Each example shows only what matters. The opening exchange, `jsonrpc` and the other required \
        members and headers are sent too, but not shown."
        .to_owned();
    if markdown.contains("(absent)") {
        text += " A member or header that is marked `(absent)` is not sent.";
    }
    if markdown.contains("\noauth ") {
        text += " A login is correct up to each step that is shown. The lines under a step say what differs there.";
    }
    text
}

/// The lines of one example, as a user reads them.
pub fn in_words(lines: &[&str]) -> Vec<String> {
    let (mut shown, mut indent) = (Vec::new(), "");
    for step in lines.chunk_by(|_, next| next.starts_with(' ')) {
        if step[0] == "end" {
            indent = "";
            continue;
        }
        let words = step_in_words(step[0], &step[1..]).unwrap_or_else(|| vec![step.join(" ")]);
        shown.extend(words.iter().map(|line| format!("{indent}{}", spell_out(line))));
        if step[0].starts_with("repeat ") {
            indent = "  ";
        }
    }
    shown
}

fn step_in_words(line: &str, details: &[&str]) -> Option<Vec<String>> {
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    let first = match word {
        "" => return Some(Vec::new()),
        "oauth" => return login::in_words(&format!("{rest} {}", details.join(" "))),
        "-->" => format!("client: {}", named_request(rest)),
        "<--" if rest.starts_with(|first: char| first.is_ascii_digit()) => match rest.strip_suffix(" stream") {
            Some(status) => format!("server: HTTP {status}, which opens an event stream"),
            None => format!("server: HTTP {rest}"),
        },
        "<--" => format!("server: {rest}"),
        "-->!" => format!("client, exact text: {rest}"),
        "<--!" => format!("server, exact text: {rest}"),
        "stderr" => format!("server, on stderr: {rest}"),
        "mcplint" => actions::in_words(rest)?,
        _ => event(word, rest)?,
    };
    let detail = |line: &&str| match line.trim_start().strip_prefix("! ") {
        Some(body) => format!("{DETAIL_INDENT}exact body: {body}"),
        None => format!("{DETAIL_INDENT}{}", line.strip_prefix("    ").unwrap_or(line.trim_start())),
    };
    Some([first].into_iter().chain(details.iter().map(detail)).collect())
}

fn named_request(text: &str) -> String {
    match text.split_once(" as ").filter(|_| !text.starts_with(['{', '['])) {
        Some((request, name)) => format!("{request} (the \"{name}\" request)"),
        None => text.to_owned(),
    }
}

/// A line that is not a message.
fn event(word: &str, rest: &str) -> Option<String> {
    Some(match (word, rest.split_once(' ').unwrap_or((rest, ""))) {
        ("#", _) => rest.to_owned(),
        ("client" | "server", _) if rest.starts_with('{') => format!("The {word} declares the capabilities {rest}."),
        ("no", ("opening", _)) => "The usual opening exchange is not sent.".to_owned(),
        ("opening", _) => "The client opens a connection in the usual way.".to_owned(),
        ("joined", ("late", _)) => "The recording begins in the middle of the session.".to_owned(),
        ("revision", _) => format!("The next messages are in {rest}."),
        ("wait", _) => format!("Time passes: {rest}."),
        ("gap", _) => "Some traffic is missing from the recording here.".to_owned(),
        ("repeat", _) => format!("This happens {rest} times:"),
        ("probed", _) => "The client is `mcplint probe`.".to_owned(),
        ("oversized", _) => format!("The server writes a line of {rest} MiB."),
        ("sessionless", _) => "The server issues no session id.".to_owned(),
        ("connection", _) => format!("The next requests use the TCP connection \"{rest}\"."),
        ("header", _) => format!("The next requests have the header {rest}"),
        ("on", _) => format!("The next lines belong to the \"{rest}\" request."),
        (_, ("closes", _)) => format!("The {word} closes the stream."),
        ("client", ("signals", signal)) => format!("The client sends the server signal {signal}."),
        ("server", ("exits", code)) => format!("The server exits with code {code}."),
        ("server", ("dies", signal)) => format!("The server is killed by signal {signal}."),
        ("server", ("drops", _)) => "The server drops the connection.".to_owned(),
        ("server", ("is", "down")) => "The server cannot be reached.".to_owned(),
        ("server", ("at", url)) => format!("The server is at {url}"),
        ("server", ("address", address)) => format!("The server's host name resolves to {address}"),
        _ => return None,
    })
}

/// Replaces the signs that stand for other text.
fn spell_out(line: &str) -> String {
    static PRODUCT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\((\d+) × ([^)]*)\)").expect("the pattern is valid"));
    let line = line.replace('⏎', "<LF>").replace('¿', "<invalid UTF-8>").replace("$n", "<1, 2, …>");
    PRODUCT.replace_all(&line, "<$1 times $2>").into_owned()
}

#[cfg(test)]
mod tests {
    use super::super::prose::{self, Block};
    use super::*;

    #[test]
    fn every_line_of_every_example_has_words() {
        for rule in crate::rulebook::all() {
            for block in prose::blocks(rule.examples()) {
                let Block::Verbatim { lines, .. } = block else { continue };
                for step in lines.chunk_by(|_, next| next.starts_with(' ')).filter(|step| step[0] != "end") {
                    assert!(step_in_words(step[0], &step[1..]).is_some(), "{}: {}", rule.name, step[0]);
                }
            }
        }
    }
}
