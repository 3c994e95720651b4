use std::collections::BTreeSet;

use crate::protocol::json_schema::{Verdict, validate};
use crate::rulebook::{Level, Rule};
use crate::rules::Findings;
use crate::rules::input::ask::Ask;
use crate::state::Message;
use crate::syntax::json::Value;
use crate::syntax::text::quote;

/// Endings of a field's name, in lower case and without separators.
const SECRETS: [&str; 20] = [
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "apitoken",
    "accesstoken",
    "authtoken",
    "bearertoken",
    "refreshtoken",
    "clientsecret",
    "apisecret",
    "secretkey",
    "secretaccesskey",
    "privatekey",
    "seedphrase",
    "creditcard",
    "creditcardnumber",
    "cvv",
    "cvc",
    "githubtoken",
];
/// Whole names that also have harmless meanings.
const POSSIBLE_SECRETS: [&str; 6] = ["token", "secret", "pin", "credentials", "cardnumber", "ssn"];
/// Beginnings of a name that asks about a secret, not for it.
const INDIRECT: [&str; 7] = ["path", "file", "nameof", "idof", "which", "reason", "labelfor"];
const INVITATIONS: [&str; 8] = ["](http", "href=", "click", "visit", "go to ", "open ", "follow ", "sign in at"];

pub fn judge(ask: &Ask, out: &mut Findings) {
    if let Some(message) = ask.param("message") {
        has_link(ask, message, out);
    }
    for (name, field) in fields(ask) {
        asks_secret(ask, name, field, out);
        if let Some(description) = field.get("description").filter(|_| field.get_str("format") != Some("uri")) {
            has_link(ask, description, out);
        }
        match field.get("enumNames") {
            Some(labels) => {
                let message = format!("{} labels its options with enumNames, which is a legacy form", quote(name));
                out.report(Rule::EnumNamesLegacy, ask.at(labels.key()), message);
            }
            None => out.exercised(Rule::EnumNamesLegacy, ask.at(field)),
        }
    }
}

fn fields<'a>(ask: &Ask<'a>) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone + use<'a> {
    ask.param("requestedSchema").and_then(|schema| schema.get("properties")).into_iter().flat_map(Value::members)
}

fn asks_secret(ask: &Ask, name: &str, field: Value, out: &mut Findings) {
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    let is_free_text = field.get_str("type") == Some("string") && field.get("enum").or(field.get("oneOf")).is_none();
    let is_certain = field.get_str("format") == Some("password")
        || SECRETS.iter().any(|end| letters.ends_with(end)) && !INDIRECT.iter().any(|start| letters.starts_with(start));
    let is_secret = is_free_text && (is_certain || POSSIBLE_SECRETS.contains(&letters.as_str()));
    out.report_if(is_secret, Rule::FormAsksSecret, ask.at(field.key()), || {
        format!("the form field {} {} for a secret", quote(name), if is_certain { "asks" } else { "may ask" })
    })
    .at_most(if is_certain { Level::Must } else { Level::Advice });
}

/// A URL that is only mentioned, as in "fetch https://example.com?", is not meant to be clicked.
fn has_link(ask: &Ask, value: Value, out: &mut Findings) {
    const NEAR_BYTES: usize = 40;
    let text = value.as_str().unwrap_or_default();
    let invites = text.match_indices("://").any(|(at, _)| {
        let before = text[text.floor_char_boundary(at.saturating_sub(NEAR_BYTES))..at].to_lowercase();
        (before.ends_with("http") || before.ends_with("https")) && INVITATIONS.iter().any(|word| before.contains(word))
    });
    out.report_if(invites, Rule::FormHasLink, ask.at(value), || "the form invites the user to follow a link");
}

pub fn judge_answer(ask: &Ask, message: &Message, answer: Value, out: &mut Findings) -> Option<()> {
    let schema = ask.param("requestedSchema")?;
    let content = answer.get("content").filter(|content| !content.is_null());
    let (place, problem) = match content {
        Some(content) => match validate(schema, content, message.location.revisions) {
            Verdict::Valid => (content, None),
            Verdict::Invalid(fault) => (fault.at, Some(fault.describe("content"))),
            Verdict::Undecided => {
                out.unvalidated += 1;
                return None;
            }
        },
        None => {
            let required = schema.get("required").and_then(|names| names.items().next()?.as_str());
            (answer, required.map(|name| format!("there is no content, though {} is required", quote(name))))
        }
    };
    let is_invalid = problem.is_some();
    out.report_if(is_invalid, Rule::ElicitationAnswerInvalid, message.at(place), || {
        format!("the accepted form does not fit its requestedSchema: {}", problem.unwrap_or_default())
    })
    .related(ask.at(schema), "the schema");
    if !is_invalid {
        defaults_dropped(ask, message, content.unwrap_or(answer), out);
    }
    Some(())
}

/// A user may clear a field or two, but an answer with nothing in it never had the defaults.
fn defaults_dropped(ask: &Ask, message: &Message, content: Value, out: &mut Findings) {
    const SEVERAL: usize = 3;
    let defaults = fields(ask).filter(|(_, field)| field.get("default").is_some_and(|value| !value.is_null())).count();
    if defaults >= SEVERAL {
        let given: BTreeSet<&str> = content.members().map(|(name, _)| name).collect();
        let is_empty = !fields(ask).any(|(name, _)| given.contains(name));
        out.report_if(is_empty, Rule::FormDefaultsDropped, message.at(content), || {
            format!("the accepted form is empty, though {defaults} of its fields have defaults")
        })
        .related(ask.place(), "the form");
    }
}
