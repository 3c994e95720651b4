//! What a host leaves out of a tool's result, on its way to the model.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Deserialize;

use super::size::Unit;
use super::{Harm, Host};
use crate::protocol::apps;
use crate::rulebook::Rule;
use crate::syntax::json::{Document, Kind, Value};
use crate::syntax::pseudonym;

/// The values of `structuredContent` that are searched for in a text. Later ones are taken to be like those.
const SEARCHED_VALUES: usize = 256;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Results {
    structured: Structured,
    /// The call fails if `structuredContent` is not an object.
    #[serde(default)]
    needs_object: bool,
    /// A first text that is JSON stands in for a missing `structuredContent`.
    #[serde(default)]
    parses_text: bool,
    #[serde(default)]
    rounds_integers: bool,
    /// The types of content that never reach the model.
    #[serde(default)]
    drops: Vec<String>,
    size: Size,
}

/// What the host does with `structuredContent`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Structured {
    Ignored,
    IfNoContent,
    Added,
    ReplacesText,
    ReplacesContent,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Size {
    max: usize,
    unit: Unit,
    /// Up to this size, the cut depends on the model.
    #[serde(default)]
    certain_above: usize,
    max_lines: Option<usize>,
    /// For a result with several texts.
    max_of_several: Option<usize>,
    /// For a result with `isError`, which without this is not judged.
    max_of_error: Option<usize>,
    /// The key in a tool's `_meta` that sets another `max`.
    raised_by: Option<String>,
    /// What the model gets instead.
    leaves: String,
}

pub struct Loss<'a> {
    pub rule: Rule,
    pub harm: Harm,
    /// Losses of one rule, topic and host have the same harm.
    pub topic: &'static str,
    /// What the host does, in words that follow its title.
    pub does: String,
    pub cure: String,
    pub place: Value<'a>,
}

impl<'a> Loss<'a> {
    pub fn new(rule: Rule, harm: Harm, topic: &'static str, does: &str, cure: &str, place: Value<'a>) -> Loss<'a> {
        Loss { rule, harm, topic, does: does.to_owned(), cure: cure.to_owned(), place }
    }
}

/// A result as one host passes it on.
struct Delivery<'a> {
    result: Value<'a>,
    /// `structuredContent`, if the model gets it.
    data: Option<Value<'a>>,
    /// The blocks that the model gets, and those that it does not.
    kept: Vec<Value<'a>>,
    dropped: Vec<Value<'a>>,
    /// The strings in the kept blocks that are text.
    texts: Vec<Value<'a>>,
}

impl Host {
    /// Returns what the model does not get of a `tools/call` result. `tool` is the definition, if that is known.
    pub fn losses<'a>(&self, result: Value<'a>, tool: Option<Value>) -> Vec<Loss<'a>> {
        let Some(results) = self.results.as_ref().filter(|_| tool.is_none_or(super::is_for_model)) else {
            return Vec::new();
        };
        let is_error = result.get("isError").and_then(Value::as_bool) == Some(true);
        if let Some(refusal) = results.refusal(result).filter(|_| !is_error) {
            return vec![refusal];
        }
        let delivery = results.deliver(result, is_error);
        let mut losses = Vec::from_iter(results.size.cut(&delivery, tool, is_error));
        if !is_error {
            // The data of a tool with a view is meant for that view.
            let lost_data = delivery.lost_data().filter(|_| tool.and_then(apps::view_uri).is_none());
            // A text and its data that were equal may differ once their secrets are replaced.
            let is_sure = |loss: &Loss| loss.harm == Harm::Failure || !result.raw().contains(pseudonym::PREFIX);
            losses.extend(delivery.lost_blocks(results).into_iter().chain(lost_data).filter(is_sure));
            losses.extend(delivery.rounded().filter(|_| results.rounds_integers));
        }
        losses
    }
}

impl Results {
    fn refusal<'a>(&self, result: Value<'a>) -> Option<Loss<'a>> {
        let (place, kind, what) = match result.get("structuredContent") {
            Some(data) => (data, data.kind(), "`structuredContent` is"),
            None if self.parses_text => {
                let text = result.get("content")?.items().next()?.get("text")?;
                // An object is what the host expects, so only other texts need parsing.
                let json = text.as_str().filter(|text| !text.trim_start().starts_with('{'))?;
                (text, Document::parse(json.to_owned()).ok()?.root().kind(), "its first text, read as JSON, is")
            }
            None => return None,
        };
        (self.needs_object && kind != Kind::Object).then(|| {
            let does = format!("turns the result into an error: {what} {}, and not an object", kind.described());
            let cure = r#"Add a `structuredContent` that is an object, such as `{"result": …}`."#;
            Loss::new(Rule::HostRefusesResult, Harm::Failure, "not an object", &does, cure, place)
        })
    }

    fn deliver<'a>(&self, result: Value<'a>, is_error: bool) -> Delivery<'a> {
        let blocks = result.get("content").into_iter().flat_map(Value::items);
        let data = result.get("structuredContent").filter(|data| match self.structured {
            _ if data.is_null() => false,
            Structured::Ignored => false,
            Structured::IfNoContent => !is_error && blocks.clone().next().is_none(),
            Structured::ReplacesText => !is_error,
            Structured::Added | Structured::ReplacesContent => true,
        });
        let is_dropped = |block: &Value| match (self.structured, block.get_str("type").unwrap_or_default()) {
            (Structured::ReplacesContent, _) | (Structured::ReplacesText, "text") if data.is_some() => true,
            (_, kind) => self.drops.iter().any(|dropped| dropped == kind),
        };
        let (dropped, kept): (Vec<_>, Vec<_>) = blocks.partition(is_dropped);
        let texts = kept.iter().filter_map(|block| block.get("text").or_else(|| block.path(&["resource", "text"])));
        Delivery { result, data, texts: texts.collect(), kept, dropped }
    }
}

impl<'a> Delivery<'a> {
    fn strings(&self) -> impl Iterator<Item = &'a str> {
        self.texts.iter().filter_map(|text| text.as_str())
    }

    fn says(&self, words: &str) -> bool {
        self.strings().any(|text| text.contains(words))
    }

    fn is_empty(&self) -> bool {
        let is_blank = |block: &Value| block.get_str("text").is_some_and(|text| text.trim().is_empty());
        self.data.is_none() && self.kept.iter().all(is_blank)
    }

    /// Returns the first block whose content is nowhere in what the model gets.
    fn lost_blocks(&self, results: &Results) -> Option<Loss<'a>> {
        let is_copy =
            |block: &Value| block.get("text").zip(self.data).is_some_and(|(text, data)| text.holds_json_of(data));
        let mut candidates = self.dropped.iter().copied().filter(|block| !is_copy(block)).peekable();
        candidates.peek()?;
        let known = BTreeSet::from_iter(self.data.into_iter().flat_map(Value::descendants).filter_map(spelling));
        let is_known = |text: &str| {
            let has_all = |json: Document| values(json.root()).all(|value| known.contains(&value));
            text.trim().is_empty() || known.contains(text) || Document::parse(text.to_owned()).is_ok_and(has_all)
        };
        let (block, kind) = candidates.find_map(|block| {
            let (kind, text) = (block.get_str("type")?, block.get("resource").unwrap_or(block).get_str("text"));
            let uri = block.get_str("uri");
            let is_kept = text.is_some_and(is_known) || uri.is_some_and(|uri| known.contains(uri) || self.says(uri));
            (!is_kept).then_some((block, kind))
        })?;
        let rule = Rule::HostDropsContent;
        if !results.drops.iter().any(|dropped| dropped == kind) {
            let lost = if kind == "text" { "the text" } else { "all other content" };
            let does = format!("gives the model `structuredContent`, and drops {lost} beside it");
            let cure = "Put all that the model needs into `structuredContent`, or leave `structuredContent` out.";
            return Some(Loss::new(rule, Harm::Loss, "content beside data", &does, cure, block));
        }
        let (lost, cure) = match kind {
            "resource_link" => ("a resource link", "Give the link's URI in a text block too."),
            _ => ("audio", "Say in a text block what the audio holds."),
        };
        Some(match self.is_empty() {
            true => Loss::new(
                rule,
                Harm::Failure,
                "empty result",
                &format!("drops {lost}, so the result arrives empty"),
                cure,
                block,
            ),
            false => {
                Loss::new(rule, Harm::Loss, "type of content", &format!("drops {lost} from the result"), cure, block)
            }
        })
    }

    fn lost_data(&self) -> Option<Loss<'a>> {
        let data = self.result.get("structuredContent").filter(|_| self.data.is_none())?;
        if self.texts.iter().any(|text| text.holds_json_of(data)) {
            return None;
        }
        let documents = Vec::from_iter(self.strings().filter_map(|text| Document::parse(text.to_owned()).ok()));
        let in_json = documents.iter().flat_map(|json| values(json.root()));
        let known = BTreeSet::from_iter(in_json.chain(self.strings().map(Cow::Borrowed)));
        let mut missing = values(data).filter(|value| !known.contains(value)).take(SEARCHED_VALUES).peekable();
        missing.peek()?;
        let (harm, topic, does) = if self.is_empty() {
            (Harm::Failure, "empty result", "ignores `structuredContent`, so the result arrives empty")
        } else if missing.all(|value| self.says(&value)) {
            (Harm::None, "data as prose", "ignores `structuredContent`, so the model gets its values only as prose")
        } else {
            (Harm::Loss, "data beside text", "gives the model the text, and drops the data in `structuredContent`")
        };
        let cure = "Send the JSON of `structuredContent` in a text block too.";
        Some(Loss::new(Rule::HostDropsContent, harm, topic, does, cure, data.key()))
    }

    fn rounded(&self) -> Option<Loss<'a>> {
        let integer = rounded_integer(self.data?)?;
        let (harm, topic, does) = match self.says(integer.raw()) {
            true => (Harm::Minor, "two integers", "gives the model a large integer twice, once rounded and once exact"),
            false => {
                (Harm::Loss, "large integer", "rounds an integer in `structuredContent` that a double cannot hold")
            }
        };
        Some(Loss::new(Rule::HostRoundsInteger, harm, topic, does, "Send integers beyond 2^53 as strings.", integer))
    }
}

impl Size {
    fn cut<'a>(&self, delivery: &Delivery<'a>, tool: Option<Value>, is_error: bool) -> Option<Loss<'a>> {
        let raised = || usize::try_from(tool?.get("_meta")?.get(self.raised_by.as_ref()?)?.as_i64()?).ok();
        let max = match self.max_of_several.filter(|_| delivery.texts.len() > 1) {
            _ if is_error => self.max_of_error?,
            several => several.or_else(raised).unwrap_or(self.max),
        };
        // Nothing grows on its way, so most results need no measuring.
        if delivery.result.span().len() <= max.min(self.max_lines.unwrap_or(max)) {
            return None;
        }
        let of_data = delivery.data.map_or(0, |data| {
            // Data is not added to a text that already is its compact JSON.
            let size = self.unit.of_json(data);
            let is_copy =
                |text: &Value| text.as_str().map(|it| self.unit.of_text(it)) == Some(size) && text.holds_json_of(data);
            if delivery.texts.iter().any(is_copy) { 0 } else { size }
        });
        let size = of_data + delivery.strings().map(|text| self.unit.of_text(text)).sum::<usize>();
        let lines = || delivery.strings().map(|text| text.split('\n').count()).sum::<usize>();
        let (size, max, unit) = match self.max_lines.filter(|most| size <= max && lines() > *most) {
            Some(most) => (lines(), most, "lines"),
            None => (size, max, self.unit.into()),
        };
        let (harm, topic, when) = match size > self.certain_above {
            true => (Harm::Loss, "size", ""),
            false => (Harm::Minor, "size for some models", "for some models "),
        };
        let leaves = if is_error { "only a part" } else { self.leaves.as_str() };
        let does = format!("cuts a result of {size} {unit}: {when}at most {max} fit, and the model gets {leaves}");
        let raise = self.raised_by.as_ref().map(|key| format!(", or set `{key}` in the tool's `_meta`"));
        let cure = format!("Return less, with a filter or in pages{}.", raise.unwrap_or_default());
        (size > max).then(|| Loss::new(Rule::HostCutsResult, harm, topic, &does, &cure, delivery.result.key()))
    }
}

/// Returns a string's text, or another scalar as it would be printed.
fn spelling(value: Value<'_>) -> Option<Cow<'_, str>> {
    match value.kind() {
        Kind::Array | Kind::Object | Kind::Null => None,
        Kind::Number if value.raw().contains(['.', 'e', 'E']) => Some(value.as_f64()?.to_string().into()),
        _ => Some(value.as_str().unwrap_or(value.raw()).into()),
    }
}

/// Yields the scalars in `json`, without the names of its members.
fn values(json: Value<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    let children = json.descendants().flat_map(|node| node.members().map(|(_, value)| value).chain(node.items()));
    [json].into_iter().chain(children).filter_map(spelling)
}

/// Returns the first integer of which JavaScript would print other digits than were sent.
#[inline]
pub fn rounded_integer(data: Value<'_>) -> Option<Value<'_>> {
    const ALWAYS_EXACT_DIGITS: usize = 15;
    let is_long = |value: &Value| value.kind() == Kind::Number && value.span().len() > ALWAYS_EXACT_DIGITS;
    data.descendants().find(|value| is_long(value) && is_inexact_integer(value.raw()))
}

#[inline(never)]
fn is_inexact_integer(number: &str) -> bool {
    !number.contains(['.', 'e', 'E']) && number.parse().is_ok_and(|double: f64| double.to_string() != number)
}
