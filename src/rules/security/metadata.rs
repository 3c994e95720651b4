//! The text with which a server describes itself, which hosts hand to the model and seldom show.

use std::rc::Rc;

use super::patterns::INJECTIONS;
use crate::rulebook::Rule;
use crate::rules::definitions::{DefinitionCache, listed, name_of};
use crate::rules::lists::changes::{Change, ListEvent};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ListKind, Message};
use crate::syntax::json::Value;
use crate::syntax::text::{is_invisible, quote};

#[derive(Default)]
pub struct Metadata {
    cache: [DefinitionCache; ListKind::ALL.len()],
}

impl Check for Metadata {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, _: &Context, out: &mut Findings) {
        if let Some(kind) = ListKind::listed_by(response.method()) {
            let Some(page) = listed(response, kind) else { return };
            self.cache[kind as usize].judge_each(page, response.location.revisions, out, |definition, out| {
                judge(definition, &|| format!("the definition of {}", name_of(definition)), response, out);
            });
        } else if matches!(response.method(), "initialize" | "server/discover")
            && let Some(instructions) = response.result().and_then(|result| result.get("instructions"))
        {
            judge(instructions, &|| "the server's `instructions`".to_owned(), response, out);
        }
    }
}

fn judge(metadata: Value, subject: &dyn Fn() -> String, message: &Message, out: &mut Findings) {
    instructions_injected(metadata, subject, message, out);
    hidden_characters(metadata, subject, message, out);
}

fn instructions_injected(metadata: Value, subject: &dyn Fn() -> String, message: &Message, out: &mut Findings) {
    // A description may quote such a phrase as an example of what its tool detects.
    let injection = |text| INJECTIONS.find(text, |found| !is_quoted(found, text));
    let found = metadata.descendants().find_map(|value| Some((value, injection(value.as_str()?)?)));
    let Some((value, (aim, words))) = found else { return out.exercised(Rule::InstructionsInjected, message) };
    let text = format!("{} tells the model {aim}: {}", subject(), quote(words));
    out.report(Rule::InstructionsInjected, message.at(value), text);
}

fn hidden_characters(metadata: Value, subject: &dyn Fn() -> String, message: &Message, out: &mut Findings) {
    let found = metadata.descendants().find_map(|value| Some((value, hidden_character(value.as_str()?)?)));
    let Some((value, hidden)) = found else { return out.exercised(Rule::HiddenCharacters, message) };
    let text = format!("{} contains the invisible character U+{:04X}", subject(), u32::from(hidden));
    out.report(Rule::HiddenCharacters, message.at(value), text);
}

/// A change that the server promised to announce is left to `list-changed-silently`.
pub fn tool_redefined_silently(event: ListEvent, cx: &Context, out: &mut Findings) -> bool {
    let applies = |change: &Change| change.is_redefinition && !change.is_notice_promised && !cx.session.shared;
    event.expect_notice(Rule::ToolRedefinedSilently, applies, out)
}

fn is_quoted(found: &str, text: &str) -> bool {
    text.match_indices(found).all(|(start, _)| text[..start].ends_with(['"', '\'', '`', '“']))
}

/// Writing and emoji need joiners, direction marks and a flag's tags, but only a few at a time.
fn hidden_character(text: &str) -> Option<char> {
    const LONGEST_RUN: usize = 3;
    const LONGEST_FLAG: usize = 7;
    let (mut run, mut base) = (0, ' ');
    text.chars().find(|&c| {
        let is_selector = matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
        // Patterns and defaults spell out NUL, tab and the like; only an escape hides text.
        if !is_selector && (!is_invisible(c) || c.is_ascii() && c != '\u{1b}') {
            (run, base) = (0, c);
            return false;
        }
        run += 1;
        match c {
            '\u{e0000}'..='\u{e007f}' => base != '🏴' || run > LONGEST_FLAG,
            '\u{1b}' | '\u{202d}' | '\u{202e}' => true,
            '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' => base.is_ascii() || run > LONGEST_RUN,
            _ => run > LONGEST_RUN,
        }
    })
}
