//! What a server offers, as text.

use std::fmt::Write;

use serde_json::Value;

use super::arguments::{alternatives, choices, types};
use crate::state::ListKind;
use crate::syntax::json::unquoted;
use crate::syntax::text::{printable, tidy};

const DESCRIPTION_CHARS: usize = 200;
const MENTIONED_CHOICES: usize = 8;

/// Each tool and prompt is shown as it would be called, with its optional arguments in brackets.
pub fn render(lists: &Value) -> String {
    let mut text = String::new();
    for (kind, heading) in ListKind::ALL.into_iter().zip(["Tools", "Prompts", "Resources", "Resource templates"]) {
        let (member, key) = kind.members();
        let Some(items) = lists[member].as_array().filter(|items| !items.is_empty()) else { continue };
        let _ = writeln!(text, "{}{heading}", if text.is_empty() { "" } else { "\n" });
        for item in items {
            let usage = String::from_iter(arguments(item).iter().map(|argument| format!(" {argument}")));
            let _ = writeln!(text, "  {}{}", printable(item[key].as_str().unwrap_or_default()), printable(&usage));
            let description = item["description"].as_str().and_then(|text| text.trim().lines().next());
            if let Some(description) = description {
                let _ = writeln!(text, "      {}", tidy(description, DESCRIPTION_CHARS));
            }
        }
    }
    text
}

fn arguments(item: &Value) -> Vec<String> {
    let usage = |name: &str, value: String, is_required: bool| match is_required {
        true => format!("{name}={value}"),
        false => format!("[{name}={value}]"),
    };
    let schema = &item["inputSchema"];
    let of_tool = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, property)| usage(name, placeholder(property, schema), is_required(schema, name)));
    let of_prompt = item["arguments"].as_array().into_iter().flatten().map(|argument| {
        usage(argument["name"].as_str().unwrap_or_default(), "STRING".to_owned(), argument["required"] == true)
    });
    of_tool.chain(of_prompt).collect()
}

pub fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

/// The choices of a value, or else its types.
pub fn placeholder(property: &Value, root: &Value) -> String {
    let schemas = alternatives(root, [property]);
    let mut words = Vec::from_iter(choices(&schemas).into_iter().map(unquoted));
    if words.len() > MENTIONED_CHOICES {
        words.truncate(MENTIONED_CHOICES);
        words.push("…".to_owned());
    }
    if words.is_empty() {
        words.extend(types(&schemas).into_iter().filter(|name| *name != "null").map(str::to_uppercase));
    }
    if words.is_empty() { "VALUE".to_owned() } else { words.join("|") }
}
