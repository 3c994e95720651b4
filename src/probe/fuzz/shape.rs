//! A schema with its references followed and one arm of each union chosen.

use serde_json::{Map, Value as Json};

use crate::probe::Random;
use crate::protocol::json_schema::pointer_in;

/// References and combinators, one inside the other, for one value.
const MAX_INDIRECTION: usize = 16;

/// What a schema asks of a value. It only guides: the validator has the last word.
#[derive(Clone, Default)]
pub struct Shape<'a> {
    /// All of these apply.
    parts: Vec<&'a Map<String, Json>>,
}

/// Reads one tool's schema within a budget, since a few references can stand for billions of values.
pub struct Reader<'a> {
    pub root: &'a Json,
    pub steps: usize,
    /// Without a generator, the first arm that is not `null` is taken.
    pub rng: Option<Random>,
}

impl<'a> Reader<'a> {
    /// `None` if the schemas allow nothing, refer outside themselves or cost too much.
    pub fn shape(&mut self, schemas: &[&'a Json]) -> Option<Shape<'a>> {
        let mut shape = Shape::default();
        self.spend(1)?;
        schemas.iter().try_for_each(|schema| self.gather(schema, &mut shape, MAX_INDIRECTION))?;
        Some(shape)
    }

    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.saturating_sub(steps);
        (self.steps > 0).then_some(())
    }

    /// Returns a number below `choices`, which is 0 without `rng`.
    pub fn pick(&mut self, choices: usize) -> usize {
        self.rng.as_mut().map_or(0, |rng| rng.below(choices.max(1)))
    }

    pub fn choose<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices = Vec::from_iter(choices);
        let index = self.pick(choices.len());
        choices.into_iter().nth(index)
    }

    fn gather(&mut self, schema: &'a Json, shape: &mut Shape<'a>, levels: usize) -> Option<()> {
        let levels = levels.checked_sub(1)?;
        self.spend(1)?;
        let Json::Object(keywords) = schema else { return (*schema == true).then_some(()) };
        shape.parts.push(keywords);
        if let Some(uri) = keywords.get("$ref") {
            self.gather(self.root.pointer(&pointer_in(uri.as_str()?)?)?, shape, levels)?;
        }
        let listed = |keyword| keywords.get(keyword).and_then(Json::as_array);
        listed("allOf").into_iter().flatten().try_for_each(|part| self.gather(part, shape, levels))?;
        for arms in ["anyOf", "oneOf"].into_iter().filter_map(listed) {
            let (null, others): (Vec<_>, Vec<_>) = arms.iter().partition(|arm| arm["type"] == "null");
            let arm = self.choose(others.into_iter().chain(null))?;
            self.gather(arm, shape, levels)?;
        }
        Some(())
    }
}

impl<'a> Shape<'a> {
    pub fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Json> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    pub fn get(&self, keyword: &str) -> Option<&'a Json> {
        self.all(keyword).next()
    }

    pub fn text(&self, keyword: &str) -> Option<&'a str> {
        self.get(keyword)?.as_str()
    }

    /// The strictest value of a keyword such as `minLength`.
    pub fn at_least(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Json::as_f64).reduce(f64::max)
    }

    pub fn at_most(&self, keyword: &str) -> Option<f64> {
        self.all(keyword).filter_map(Json::as_f64).reduce(f64::min)
    }

    /// The values of `const` or `enum`, if it has either.
    pub fn listed(&self) -> Option<&'a [Json]> {
        self.get("const").map(std::slice::from_ref).or_else(|| Some(self.get("enum")?.as_array()?))
    }

    /// The types that it allows, with `null` last. Without `type`, the one that its keywords are about.
    pub fn types(&self) -> Vec<&'a str> {
        let implied = [("properties", "object"), ("required", "object"), ("items", "array"), ("minimum", "number")];
        let mut types = match self.get("type") {
            Some(Json::String(only)) => vec![only.as_str()],
            Some(Json::Array(several)) => several.iter().filter_map(Json::as_str).collect(),
            _ => vec![implied.iter().find(|(keyword, _)| self.get(keyword).is_some()).map_or("string", |(_, of)| of)],
        };
        types.sort_by_key(|name| *name == "null");
        types
    }

    pub fn is_number(&self) -> bool {
        matches!(self.types().first(), Some(&("integer" | "number")))
    }

    pub fn allows_null(&self) -> bool {
        let mut arms = self.all("anyOf").chain(self.all("oneOf")).filter_map(Json::as_array).flatten();
        self.types().contains(&"null") || arms.any(|arm| arm["type"] == "null")
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> {
        self.all("required").filter_map(Json::as_array).flatten().filter_map(Json::as_str)
    }

    pub fn declared(&self) -> impl Iterator<Item = &'a str> {
        self.all("properties").filter_map(Json::as_object).flat_map(Map::keys).map(String::as_str)
    }

    /// The schemas that apply to a member.
    pub fn member(&self, name: &str) -> Vec<&'a Json> {
        let declared: Vec<_> = self.all("properties").filter_map(|properties| properties.get(name)).collect();
        if declared.is_empty() { self.all("additionalProperties").collect() } else { declared }
    }

    /// The schemas of a tuple's places.
    pub fn tuple(&self) -> &'a [Json] {
        self.get("prefixItems").or(self.get("items")).and_then(Json::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn item(&self, index: usize) -> Vec<&'a Json> {
        match self.tuple().get(index) {
            Some(place) => vec![place],
            None => self.all("items").filter(|items| !items.is_array()).collect(),
        }
    }
}
