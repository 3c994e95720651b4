//! What a form asks for, and whether its answer fits.

use std::collections::BTreeSet;

use crate::protocol::json_schema::{Verdict, validate};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::input::ask::Ask;
use crate::rules::shape::is_malformed;
use crate::state::Message;
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// Endings of a field's name, in lower case and without separators.
const SECRETS: &str = "password passwd passphrase apikey apitoken accesstoken authtoken bearertoken refreshtoken \
    clientsecret apisecret secretkey secretaccesskey privatekey seedphrase creditcard creditcardnumber cvv cvc \
    githubtoken";
/// Whole names that also have harmless meanings.
const POSSIBLE_SECRETS: [&str; 6] = ["token", "secret", "pin", "credentials", "cardnumber", "ssn"];
/// Beginnings of a name that asks about a secret, not for it.
const INDIRECT: [&str; 7] = ["path", "file", "name", "idof", "which", "reason", "labelfor"];
const INVITATIONS: [&str; 8] = ["](http", "href=", "click", "visit", "go to ", "open ", "follow ", "sign in at"];

pub fn judge(ask: &Ask, out: &mut Findings) {
    form_has_link(ask, ask.param("message"), out);
    for (name, field) in fields(ask) {
        form_asks_secret(ask, name, field, out);
        form_has_link(ask, field.get("description").filter(|_| field.get_str("format") != Some("uri")), out);
        enum_names_legacy(ask, name, field, out);
    }
}

fn enum_names_legacy(ask: &Ask, name: &str, field: Value, out: &mut Findings) {
    let labels = field.get("enumNames").map(Value::key);
    let text = || format!("{} labels its options with enumNames, which is a legacy form", quote(name));
    out.report_if(labels.is_some(), Rule::EnumNamesLegacy, ask.at_or_place(labels), text);
}

fn fields<'a>(ask: &Ask<'a>) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone + use<'a> {
    ask.param("requestedSchema").and_then(|schema| schema.get("properties")).into_iter().flat_map(Value::members)
}

fn form_asks_secret(ask: &Ask, name: &str, field: Value, out: &mut Findings) {
    let letters_of = |text: &str| -> String {
        text.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect()
    };
    let (letters, title) = (letters_of(name), letters_of(field.get_str("title").unwrap_or_default()));
    let is_card_number = ["cvv", "cvc", "cardnumber"].iter().any(|end| letters.ends_with(end));
    let can_hold_it = match field.get_str("type") {
        Some("integer" | "number") => is_card_number,
        kind => kind == Some("string"),
    };
    let is_free_text = can_hold_it && field.get("enum").or(field.get("oneOf")).is_none();
    let is_direct = !INDIRECT.iter().any(|start| letters.starts_with(start));
    let is_named_secret = is_direct && SECRETS.split(' ').any(|end| letters.ends_with(end) || title == end);
    let is_certain = is_named_secret || field.get_str("format") == Some("password");
    let is_secret = is_free_text && (is_certain || POSSIBLE_SECRETS.contains(&letters.as_str()));
    out.report_if(is_secret, Rule::FormAsksSecret, ask.at(field.key()), || {
        format!("the form field {} {} for a secret", quote(name), if is_certain { "asks" } else { "may ask" })
    })
    .at_most(if is_certain { Level::Must } else { Level::Advice });
}

/// A URL that is only mentioned, as in "fetch https://example.com?", is not meant to be clicked.
fn form_has_link(ask: &Ask, value: Option<Value>, out: &mut Findings) {
    const NEAR_BYTES: usize = 40;
    let Some(value) = value else { return };
    let text = value.as_str().unwrap_or_default();
    let invites = text.match_indices("://").any(|(at, _)| {
        let before = text[text.floor_char_boundary(at.saturating_sub(NEAR_BYTES))..at].to_lowercase();
        (before.ends_with("http") || before.ends_with("https")) && INVITATIONS.iter().any(|word| before.contains(word))
    });
    out.report_if(invites, Rule::FormHasLink, ask.at(value), || "the form invites the user to follow a link");
}

pub fn judge_answer(ask: &Ask, message: &Message, answer: Value, out: &mut Findings) {
    elicitation_answer_invalid(ask, message, answer, out)
        .inspect(|content| form_defaults_dropped(ask, message, *content, out));
}

/// Returns the content of an accepted form that fits its schema, or the whole answer if it needs none.
fn elicitation_answer_invalid<'a>(
    ask: &Ask,
    message: &Message,
    answer: Value<'a>,
    out: &mut Findings,
) -> Option<Value<'a>> {
    if ask.mode() != "form" || answer.get_str("action") != Some("accept") || is_malformed(message) {
        out.abstained(Rule::ElicitationAnswerInvalid);
        return None;
    }
    let (schema, content) = (ask.param("requestedSchema")?, answer.get("content").filter(|content| !content.is_null()));
    let (place, keyword, problem) = match content.map(|content| validate(schema, content, message.location.revisions)) {
        Some(Verdict::Valid) => (answer, schema, None),
        Some(Verdict::Invalid(fault)) => (fault.at, fault.keyword_in(schema), Some(fault.describe("content"))),
        Some(Verdict::Undecided) => {
            out.unvalidated += 1;
            return None;
        }
        None => {
            let required = schema.get("required").and_then(|names| names.items().next()?.as_str());
            (answer, schema, required.map(|name| format!("there is no content, though {} is required", quote(name))))
        }
    };
    let is_invalid = problem.is_some();
    let text = || format!("the accepted form does not fit its requestedSchema: {}", problem.unwrap_or_default());
    out.report_if(is_invalid, Rule::ElicitationAnswerInvalid, message.at(place), text)
        .related(ask.at(keyword), "the part of the schema that it fails");
    (!is_invalid).then_some(content.unwrap_or(answer))
}

/// A user may clear a field or two, but an answer with nothing in it never had the defaults.
fn form_defaults_dropped(ask: &Ask, message: &Message, content: Value, out: &mut Findings) {
    const SEVERAL: usize = 3;
    let defaults = fields(ask).filter(|(_, field)| field.get("default").is_some_and(|value| !value.is_null())).count();
    if defaults >= SEVERAL {
        let given: BTreeSet<&str> = content.members().map(|(name, _)| name).collect();
        let is_empty = !fields(ask).any(|(name, _)| given.contains(name));
        let text = || format!("the accepted form is empty, though {defaults} of its fields have defaults");
        out.report_if(is_empty, Rule::FormDefaultsDropped, message.at(content), text).related(ask.place(), "the form");
    }
}
