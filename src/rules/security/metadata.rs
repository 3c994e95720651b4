//! The text with which a server describes itself, which hosts hand to the model and seldom show.

use std::rc::Rc;

use super::patterns::INJECTIONS;
use crate::rulebook::Rule;
use crate::rules::definitions::{Settled, listed, name_of};
use crate::rules::{Check, Findings};
use crate::state::{Call, Context, ListKind, Message};
use crate::syntax::json::Value;
use crate::syntax::text::{is_invisible, quote};

#[derive(Default)]
pub struct Metadata {
    settled: [Settled; ListKind::ALL.len()],
}

impl Check for Metadata {
    fn answer(&mut self, response: &Rc<Message>, _: &Call, _: &Context, out: &mut Findings) {
        if let Some(kind) = ListKind::listed_by(response.method()) {
            let Some(page) = listed(response, kind) else { return };
            self.settled[kind as usize].judge_each(page, response.location.revisions, out, |definition, out| {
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
    let texts = || metadata.descendants().filter_map(|value| Some((value, value.as_str()?)));
    // A description may quote such a phrase as an example of what its tool detects.
    let injection = |text| INJECTIONS.find(text, |found| !is_quoted(found, text));
    match texts().find_map(|(value, text)| Some((value, injection(text)?))) {
        Some((value, (aim, words))) => {
            let text = format!("{} tells the model {aim}: {}", subject(), quote(words));
            out.report(Rule::InstructionsInjected, message.at(value), text);
        }
        None => out.exercised(Rule::InstructionsInjected, message),
    }
    match texts().find_map(|(value, text)| Some((value, hidden_character(text)?))) {
        Some((value, hidden)) => {
            let text = format!("{} contains the invisible character U+{:04X}", subject(), u32::from(hidden));
            out.report(Rule::HiddenCharacters, message.at(value), text);
        }
        None => out.exercised(Rule::HiddenCharacters, message),
    }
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
