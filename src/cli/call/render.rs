//! Prints a result on stdout, for a person or for the next program in a pipe.

use std::io::IsTerminal;

use serde_json::{Value, json};

use super::listing;
use super::request::Request;
use crate::cli::output::{print, print_warning};
use crate::probe::{Completed, Failure, ProbeContext};
use crate::report::escape;
use crate::report::words::counted;
use crate::syntax::json::Document;
use crate::syntax::text::{is_invisible, printable};

/// Deeper JSON is not indented further.
const MAX_INDENT: usize = 32;

pub fn print_outcome(
    request: &Request,
    outcome: &Result<Completed, Failure>,
    context: &ProbeContext,
    as_json: bool,
) -> anyhow::Result<()> {
    let text = match outcome {
        Ok(completed) if as_json => completed.text.clone(),
        Ok(completed) => as_text(request, completed),
        Err(Failure::Error(error)) if as_json => json!({"error": error}).to_string(),
        Err(failure) if as_json => json!({"error": {"message": failure.to_string()}}).to_string(),
        Err(_) => return Ok(()),
    };
    // The rest of the result is the user's own data, which has to reach a pipe as it is.
    let redacted = (context.redactor)().redact_learned(text.clone());
    if redacted != text {
        print_warning("the result repeats a credential that mcplint sent, which is replaced; --keep-secrets shows it");
    }
    if as_json {
        return print(&escape::json_text(&indented(&redacted)));
    }
    let defused = defused(&redacted);
    if defused != redacted && !std::io::stdout().is_terminal() {
        print_warning("control characters in the result are spelled out; --format json has the exact text");
    }
    print(&defused)
}

fn as_text(request: &Request, Completed { result, text }: &Completed) -> String {
    let items = |name: &str| result[name].as_array().map_or(&[][..], Vec::as_slice).iter();
    let message =
        |message: &Value| format!("{}: {}", message["role"].as_str().unwrap_or("?"), block(&message["content"]));
    let parts: Vec<String> = match request {
        Request::List => return listing::render(result),
        Request::Tool(..) => items("content").map(block).collect(),
        Request::Prompt(..) => items("messages").map(message).collect(),
        Request::Resource(_) => items("contents").map(contents).collect(),
    };
    if parts.is_empty() {
        let document = Document::parse(text.clone()).ok();
        let structured = document.as_ref().and_then(|document| document.root().get("structuredContent"));
        let is_just_empty = result["content"].is_array() && structured.is_none();
        return if is_just_empty { String::new() } else { indented(structured.map_or(text, |value| value.raw())) };
    }
    parts.into_iter().map(|part| if part.ends_with('\n') { part } else { part + "\n" }).collect()
}

fn block(block: &Value) -> String {
    let text = |name: &str| block[name].as_str();
    match (text("type"), text("text"), text("data")) {
        (Some("text"), Some(text), _) => text.to_owned(),
        (Some(kind @ ("image" | "audio")), _, Some(data)) => binary(kind, block, data),
        (Some("resource_link"), ..) => format!("[link to {}]", text("uri").unwrap_or_default()),
        (Some("resource"), ..) => contents(&block["resource"]),
        _ => block.to_string(),
    }
}

fn contents(item: &Value) -> String {
    match (item["text"].as_str(), item["blob"].as_str()) {
        (Some(text), _) => text.to_owned(),
        (_, Some(blob)) => binary(item["uri"].as_str().unwrap_or("data"), item, blob),
        _ => item.to_string(),
    }
}

fn binary(what: &str, item: &Value, base64: &str) -> String {
    let size = counted(base64.trim_end_matches('=').len() as u64 * 3 / 4, "byte");
    format!("[{what}, {}, {size}; --format json has the data]", item["mimeType"].as_str().unwrap_or("no type"))
}

/// Spells out what a terminal or a CI runner would act on. Lines and tabs stay.
fn defused(text: &str) -> String {
    let (is_terminal, is_runner) = (std::io::stdout().is_terminal(), std::env::var_os("GITHUB_ACTIONS").is_some());
    // The joiners are part of emoji and of several scripts.
    let is_active = |c: char| match c {
        '\t' | '\u{200c}' | '\u{200d}' => false,
        _ => c.is_control() || is_terminal && is_invisible(c),
    };
    let mut shown = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let body = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
        if is_runner && body.trim_start().starts_with("::") {
            shown.push('\\');
        }
        for c in body.chars() {
            if is_active(c) { shown.push_str(&printable(c.encode_utf8(&mut [0; 4]))) } else { shown.push(c) }
        }
        shown.push_str(&line[body.len()..]);
    }
    escape::text_in_log(&shown)
}

/// Changes only the white space, so that every number keeps its digits.
fn indented(json: &str) -> String {
    let (mut text, mut depth, mut is_in_string, mut is_escaped) = (String::new(), 0usize, false, false);
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MAX_INDENT)));
    let mut previous = ' ';
    for c in json.chars() {
        if is_in_string {
            (is_in_string, is_escaped) = (is_escaped || c != '"', !is_escaped && c == '\\');
            text.push(c);
        } else if !c.is_ascii_whitespace() {
            let (has_opened, closes) = (matches!(previous, '{' | '['), matches!(c, '}' | ']'));
            depth = (depth + usize::from(has_opened)).saturating_sub(usize::from(closes));
            if has_opened != closes || previous == ',' {
                text += &new_line(depth);
            } else if previous == ':' {
                text.push(' ');
            }
            text.push(c);
            (previous, is_in_string) = (c, c == '"');
        }
    }
    text + "\n"
}
