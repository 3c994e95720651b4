//! The arguments that one tool is tried with. Most differ from the least valid ones in a single value.

use serde_json::{Value as Json, json};

use super::numbers::Numbers;
use super::role::Role;
use super::texts::{OUR_NAME, Texts};
use super::validity::Validator;
use super::values::{Fill, MAX_ITEMS, Slot, build};
use crate::probe::Random;
use crate::protocol::Revisions;

/// For arguments that the validator accepts, when the first guess breaks a keyword such as `not`.
const ATTEMPTS: u64 = 12;
const MIXED: usize = 4;
/// Sets of arguments for one tool, by kind. If there are more, the seed chooses among them.
const MAX_ORDINARY: usize = 8;
const MAX_BOUNDARY: usize = 16;
const MAX_INVALID: usize = 20;
/// The parts of the arguments that are varied, outermost first. The rest keep a plain value.
const MAX_SLOTS: usize = 48;
const MAX_LISTED: usize = 6;

/// A plain object that `schema` is not known to refuse, for the cases that only need a call or a form to succeed.
pub fn fitting(schema: &Json) -> Option<Json> {
    let validator = Validator::new(schema, Revisions::ALL)?;
    let fits = |value: &Json| validator.is_valid(value) != Some(false);
    let mut candidates = attempts(schema, Fill::Least).chain([(json!({}), Vec::new())]);
    let (mut plain, slots) = candidates.find(|(value, _)| fits(value))?;
    // A call that takes a moment can be caught running.
    for slot in slots.iter().filter(|slot| slot.role == Role::Delay) {
        let with = |moment: Json| {
            let mut longer = plain.clone();
            *longer.pointer_mut(&slot.pointer).filter(|delay| **delay == 0)? = moment;
            Some(longer).filter(fits)
        };
        plain = with(json!(0.2)).or_else(|| with(json!(1))).unwrap_or(plain);
    }
    Some(plain)
}

fn attempts(schema: &Json, fill: Fill) -> impl Iterator<Item = (Json, Vec<Slot<'_>>)> {
    let rngs = [None].into_iter().chain((1..ATTEMPTS).map(|seed| Some(Random::new(seed))));
    rngs.filter_map(move |rng| build(schema, fill, rng))
}

/// What can be sent to one tool.
pub struct Arguments<'a> {
    schema: &'a Json,
    validator: Validator,
    /// Valid, with as little in it as will do.
    pub least: Json,
    full: Json,
    slots: Vec<Slot<'a>>,
}

impl<'a> Arguments<'a> {
    /// `None` if no harmless arguments were found that are certainly valid.
    pub fn of(schema: &'a Json, revisions: Revisions) -> Option<Arguments<'a>> {
        let validator = Validator::new(schema, revisions)?;
        let valid = |fill| attempts(schema, fill).find(|(value, _)| validator.is_valid(value) == Some(true));
        let (least, _) = valid(Fill::Least).or_else(|| valid(Fill::Full))?;
        // Members may exclude each other, and each is tried on its own anyway.
        let (full, mut slots) = valid(Fill::Full).or_else(|| build(schema, Fill::Full, None))?;
        slots.sort_by_key(|slot| slot.pointer.matches('/').count());
        slots.truncate(MAX_SLOTS);
        Some(Arguments { schema, validator, least, full, slots })
    }

    pub fn is_valid(&self, arguments: &Json) -> bool {
        self.validator.is_valid(arguments) == Some(true)
    }

    /// The strings that take any text.
    pub fn free_texts(&self) -> impl Iterator<Item = &Slot<'a>> {
        let is_text = |slot: &Slot| self.full.pointer(&slot.pointer).is_some_and(Json::is_string);
        self.slots
            .iter()
            .filter(move |slot| is_text(slot) && slot.shape.listed().is_none() && slot.role != Role::Handle)
    }

    /// The least arguments, with `value` in `slot`.
    pub fn with(&self, slot: &Slot, value: Json) -> Option<Json> {
        let mut arguments = self.least.clone();
        if let Some(step) = slot.pointer.split('/').nth(1) {
            let name = step.replace("~1", "/").replace("~0", "~");
            arguments.as_object_mut()?.insert(name.clone(), self.full.get(&name)?.clone());
        }
        *arguments.pointer_mut(&slot.pointer)? = value;
        Some(arguments)
    }

    /// The least arguments, each member on its own, and then mixtures.
    pub fn ordinary(&self, rng: &mut Random) -> Vec<Json> {
        let mut candidates = vec![self.least.clone()];
        candidates.extend(self.varied(|slot, value| Vec::from_iter((!slot.pointer.is_empty()).then(|| value.clone()))));
        let mut chosen = self.choose(candidates, true, MAX_ORDINARY, rng);
        let mixed = (0..MIXED).filter_map(|_| build(self.schema, Fill::Mixed, Some(Random::new(rng.next()))));
        for (mixture, _) in mixed {
            if !chosen.contains(&mixture) && self.is_valid(&mixture) {
                chosen.push(mixture);
            }
        }
        chosen
    }

    pub fn boundary(&self, rng: &mut Random) -> Vec<Json> {
        let candidates = self.varied(edges).filter(|arguments| *arguments != self.least);
        self.choose(candidates.collect(), true, MAX_BOUNDARY, rng)
    }

    /// The plainest faults first.
    pub fn invalid(&self, rng: &mut Random) -> Vec<Json> {
        self.choose(self.varied(plain_faults).chain(self.varied(subtle_faults)).collect(), false, MAX_INVALID, rng)
    }

    fn varied(&self, variants: fn(&Slot, &Json) -> Vec<Json>) -> impl Iterator<Item = Json> {
        self.slots.iter().flat_map(move |slot| {
            let variants = self.full.pointer(&slot.pointer).map(|value| variants(slot, value));
            variants.into_iter().flatten().filter_map(|variant| self.with(slot, variant))
        })
    }

    /// Those that the validator confirms, in order. If they are too many, the first stays and `rng` picks the rest.
    fn choose(&self, candidates: Vec<Json>, are_valid: bool, most: usize, rng: &mut Random) -> Vec<Json> {
        let mut waiting = Vec::from_iter(candidates.into_iter().enumerate());
        let mut kept: Vec<(usize, Json)> = Vec::new();
        while kept.len() < most && !waiting.is_empty() {
            let next = if kept.is_empty() { 0 } else { rng.below(waiting.len()) };
            let (place, arguments) = waiting.remove(next);
            if kept.iter().all(|(_, other)| *other != arguments)
                && self.validator.is_valid(&arguments) == Some(are_valid)
            {
                kept.push((place, arguments));
            }
        }
        kept.sort_by_key(|(place, _)| *place);
        kept.into_iter().map(|(_, arguments)| arguments).collect()
    }
}

/// Values that the slot probably allows.
fn edges(slot: &Slot, value: &Json) -> Vec<Json> {
    let Slot { shape, role, .. } = slot;
    let others: Vec<Json> = match (shape.listed(), value) {
        _ if *role == Role::Handle => Vec::new(),
        (Some(listed), _) => listed.iter().take(MAX_LISTED).filter(|_| *role != Role::Delay).cloned().collect(),
        (_, Json::Bool(flag)) => vec![(!flag).into()],
        (_, Json::Number(_)) => Numbers::of(shape, *role).edges(),
        (_, Json::String(_)) => Texts::of(shape, *role).edges().into_iter().map(Json::from).collect(),
        (_, Json::Array(items)) => {
            let lengths = [shape.at_least("minItems").unwrap_or_default(), shape.at_most("maxItems").unwrap_or(2.0)];
            lengths.into_iter().filter_map(|length| resized(items, length)).collect()
        }
        _ => Vec::new(),
    };
    others.into_iter().chain(shape.allows_null().then_some(Json::Null)).collect()
}

/// Faults that no conversion explains.
fn plain_faults(slot: &Slot, value: &Json) -> Vec<Json> {
    let Slot { shape, role, .. } = slot;
    let mut faults = match value {
        _ if *role == Role::Handle => Vec::new(),
        _ if shape.listed().is_some() => vec![OUR_NAME.into()],
        Json::Number(_) => Numbers::of(shape, *role).outside(),
        Json::String(_) => Texts::of(shape, *role).outside().into_iter().map(Json::from).collect(),
        Json::Array(items) => {
            let lengths = [shape.at_least("minItems").map(|n| n - 1.0), shape.at_most("maxItems").map(|n| n + 1.0)];
            lengths.into_iter().filter_map(|length| resized(items, length?)).collect()
        }
        Json::Object(members) => {
            let without = |name: &str| {
                let kept = |other: &str| other != name && is_needed(slot, other);
                members.iter().filter(|(other, _)| kept(other)).map(|(key, value)| (key, value.clone())).collect()
            };
            shape.required().take(MAX_SLOTS).map(without).collect()
        }
        _ => Vec::new(),
    };
    if !slot.pointer.is_empty() {
        faults.push(if value.is_string() { json!({"mcplint": true}) } else { OUR_NAME.into() });
    }
    faults
}

/// Faults that a server may convert or drop, but must survive.
fn subtle_faults(slot: &Slot, value: &Json) -> Vec<Json> {
    let mut faults = Vec::from_iter((!slot.pointer.is_empty()).then_some(Json::Null));
    match value {
        Json::Number(number) if slot.role == Role::Other => faults.extend(number.as_f64().map(|n| json!(n + 0.5))),
        Json::Object(members) => {
            let needed = members.iter().filter(|(name, _)| is_needed(slot, name));
            let needed = needed.map(|(name, value)| (name.as_str(), value.clone()));
            faults.push(needed.chain([("mcplint", true.into())]).collect());
        }
        _ => {}
    }
    faults
}

fn is_needed(object: &Slot, name: &str) -> bool {
    object.shape.required().any(|required| required == name) || Role::of(name) == Role::Delay
}

fn resized(items: &[Json], length: f64) -> Option<Json> {
    (0.0..=MAX_ITEMS as f64).contains(&length).then(|| items.iter().cycle().take(length as usize).cloned().collect())
}
