//! Builds a value for a schema, and notes where each part of it stands.

use serde_json::{Map, Value as Json};

use super::numbers::Numbers;
use super::role::Role;
use super::shape::{Reader, Shape};
use super::texts::{OUR_NAME, Texts};
use crate::probe::Random;

/// Subschemas read for one set of arguments. Past this or `MAX_DEPTH`, optional members are left out, and a tool whose
/// required ones do not fit is skipped.
const MAX_STEPS: usize = 4000;
const MAX_DEPTH: usize = 12;
/// Below this, only what the schema demands is built.
const OPTIONAL_DEPTH: usize = 4;
/// A tool that demands a longer array is skipped.
pub const MAX_ITEMS: usize = 64;
const MAX_OPTIONAL_MEMBERS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    /// What the schema demands.
    Least,
    /// Every member, and an item in every array.
    Full,
    /// Some of each, with awkward values.
    Mixed,
}

/// A part of the arguments.
pub struct Slot<'a> {
    pub pointer: String,
    /// The name of the member, or of the array that holds the item.
    pub name: &'a str,
    pub shape: Shape<'a>,
    pub role: Role,
}

struct Builder<'a> {
    reader: Reader<'a>,
    fill: Fill,
    slots: Vec<Slot<'a>>,
}

/// The arguments, and their parts with parents first.
pub fn build(schema: &Json, fill: Fill, rng: Option<Random>) -> Option<(Json, Vec<Slot<'_>>)> {
    let mut builder = Builder { reader: Reader { root: schema, steps: MAX_STEPS, rng }, fill, slots: Vec::new() };
    let shape = builder.reader.shape(&[schema])?;
    builder.slots.push(Slot { pointer: String::new(), name: "", shape: shape.clone(), role: Role::Other });
    Some((builder.object(&shape, "", 0)?, builder.slots))
}

impl<'a> Builder<'a> {
    fn value(&mut self, schemas: &[&'a Json], name: &'a str, pointer: String, depth: usize) -> Option<Json> {
        let shape = self.reader.shape(schemas).filter(|_| depth <= MAX_DEPTH)?;
        let (role, known) = (Role::within(name, &shape), self.slots.len());
        self.slots.push(Slot { pointer: pointer.clone(), name, shape: shape.clone(), role });
        let value = self.shaped(&shape, role, name, &pointer, depth);
        if value.is_none() {
            self.slots.truncate(known);
        }
        value
    }

    fn shaped(&mut self, shape: &Shape<'a>, role: Role, name: &'a str, pointer: &str, depth: usize) -> Option<Json> {
        if let Some(listed) = shape.listed() {
            return match role {
                Role::Delay => listed.iter().min_by_key(|delay| delay.as_u64()).cloned(),
                _ => self.reader.choose(listed).cloned(),
            };
        }
        let is_mixed = self.fill == Fill::Mixed;
        match self.reader.choose(shape.types())? {
            "object" => self.object(shape, pointer, depth),
            "array" => self.array(shape, name, pointer, depth),
            "boolean" => Some((self.reader.pick(2) == 1).into()),
            "null" => Some(Json::Null),
            _ if role == Role::Handle => shape.get("default").cloned(),
            "integer" | "number" => {
                let numbers = Numbers::of(shape, role);
                self.reader
                    .choose([numbers.plain()].into_iter().chain(numbers.edges().into_iter().filter(|_| is_mixed)))
            }
            _ => {
                let texts = Texts::of(shape, role);
                let plain = texts.plain(&mut self.reader)?;
                let is_free = is_mixed && shape.get("pattern").or(shape.get("format")).is_none();
                self.reader
                    .choose([plain].into_iter().chain(texts.edges().into_iter().filter(|_| is_free)))
                    .map(Json::from)
            }
        }
    }

    fn object(&mut self, shape: &Shape<'a>, pointer: &str, depth: usize) -> Option<Json> {
        let mut members = Map::new();
        for name in shape.required() {
            self.add(&mut members, shape, name, pointer, depth)?;
        }
        let fewest = shape.at_least("minProperties").unwrap_or_default() as usize;
        for name in shape.declared().take(MAX_OPTIONAL_MEMBERS) {
            if self.is_delay(shape, name) || members.len() < fewest || self.wants_optional(depth) {
                self.add(&mut members, shape, name, pointer, depth);
            }
        }
        let is_map = shape.get("additionalProperties").is_some_and(Json::is_object) && members.is_empty();
        if members.len() < fewest || is_map && self.wants_optional(depth) {
            self.add(&mut members, shape, OUR_NAME, pointer, depth);
        }
        Some(members.into())
    }

    fn add(
        &mut self,
        members: &mut Map<String, Json>,
        of: &Shape<'a>,
        name: &'a str,
        at: &str,
        depth: usize,
    ) -> Option<()> {
        if !members.contains_key(name) {
            let value = self.value(&of.member(name), name, child(at, name), depth + 1)?;
            members.insert(name.to_owned(), value);
        }
        Some(())
    }

    fn array(&mut self, shape: &Shape<'a>, name: &'a str, pointer: &str, depth: usize) -> Option<Json> {
        let fewest = (shape.at_least("minItems").unwrap_or_default() as usize).max(shape.tuple().len());
        let most = shape.at_most("maxItems").map_or(MAX_ITEMS, |most| MAX_ITEMS.min(most as usize));
        let wanted = if self.wants_optional(depth) { 1 + self.reader.pick(3) } else { 0 };
        let is_set = shape.get("uniqueItems").is_some_and(|unique| *unique == true);
        let mut items = Vec::new();
        for index in 0..wanted.max(fewest).min(most) {
            let known = self.slots.len();
            let item = self.value(&shape.item(index), name, format!("{pointer}/{index}"), depth + 1);
            let item = item
                .and_then(|item| if is_set && items.contains(&item) { self.unlike(&items, known) } else { Some(item) });
            match item {
                Some(item) => items.push(item),
                None => {
                    self.slots.truncate(known);
                    break;
                }
            }
        }
        (items.len() >= fewest).then_some(items.into())
    }

    /// Another value for the slot at `index`, which is none of `taken`.
    fn unlike(&self, taken: &[Json], index: usize) -> Option<Json> {
        let slot = self.slots.get(index)?;
        let others = match taken.first()? {
            _ if slot.shape.listed().is_some() => slot.shape.listed()?.to_vec(),
            Json::Number(_) => Numbers::of(&slot.shape, slot.role).edges(),
            Json::String(text) if text.ends_with(OUR_NAME) => vec![format!("m{}{text}", taken.len()).into()],
            _ => Vec::new(),
        };
        others.into_iter().find(|other| !taken.contains(other))
    }

    /// Left out, it would have the tool's own default, which may be long.
    fn is_delay(&mut self, object: &Shape<'a>, name: &str) -> bool {
        self.reader
            .shape(&object.member(name))
            .is_some_and(|shape| shape.is_number() && Role::within(name, &shape) == Role::Delay)
    }

    fn wants_optional(&mut self, depth: usize) -> bool {
        // Half of the budget is kept for what is required.
        let has_room = depth < OPTIONAL_DEPTH && self.reader.steps > MAX_STEPS / 2;
        has_room && (self.fill == Fill::Full || self.fill == Fill::Mixed && self.reader.pick(3) > 0)
    }
}

pub fn child(pointer: &str, name: &str) -> String {
    format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"))
}
