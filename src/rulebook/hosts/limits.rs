//! The things in a tool's name and schema on which a profile can set a limit, and how each is found.

use serde::Deserialize;

use super::size::Unit;
use super::{Fate, Harm, Reason, Report};
use crate::protocol::json_schema::{Dialect, check_schema, subschemas};
use crate::protocol::{Revision, Revisions};
use crate::rulebook::Rule;
use crate::syntax::json::{Kind, Value};
use crate::syntax::text::{quote, stray_character};

const COMBINATORS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
/// Zod gives every integer these bounds, which tell a model nothing.
const LARGEST_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    pub on: Trait,
    #[serde(default)]
    pub max: usize,
    /// The keywords that count as a constraint, or towards a schema's size.
    #[serde(default)]
    keywords: Vec<String>,
    /// Without these two, the tool is dropped.
    fate: Option<Fate>,
    harm: Option<Harm>,
    /// What comes of it, as a clause.
    so: Option<String>,
    report: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trait {
    ToolCount,
    ToolNameLength,
    /// The tool's name and the server's configured name together.
    QualifiedNameLength,
    ToolNamePunctuation,
    DescriptionLength,
    PropertyNameLength,
    PropertyNamePunctuation,
    /// Either of those two, in a schema with a top-level combinator.
    FlattenedPropertyName,
    TopLevelCombinator,
    CombinatorBesideProperties,
    /// The schema describes parameters whose names it does not list.
    ExtraParameters,
    ArrayWithoutItems,
    /// `items` is a list of schemas.
    Tuple,
    BooleanSchema,
    Reference,
    Const,
    TypeList,
    NullableType,
    EmptyEnumValue,
    Constraint,
    SchemaSize,
    /// It breaks JSON Schema 2020-12, and names no other dialect.
    InvalidSchema,
}

impl Trait {
    /// Returns the rule that reports harm from it, a topic, and the cure.
    fn about(self) -> (Rule, &'static str, &'static str) {
        const SHORTEN: &str = "Shorten the tool's name.";
        const PARAMETER: &str = "Name parameters with at most 64 letters, digits, `_`, `-` and `.`.";
        const LIST: &str = "List all the parameters under `properties`, and say in words which go together.";
        let (name, property) = (Rule::HostRefusesToolName, Rule::HostRefusesPropertyName);
        let (keyword, altered) = (Rule::HostRefusesSchemaKeyword, Rule::HostAltersTool);
        match self {
            Trait::ToolCount => {
                (Rule::HostRefusesToolCount, "number of tools", "Merge similar tools, or turn some off.")
            }
            Trait::ToolNameLength => (name, "length of a tool's name", SHORTEN),
            Trait::QualifiedNameLength => (name, "length of a tool's name", super::fate::SHORTEN_EITHER),
            Trait::ToolNamePunctuation => {
                (name, "punctuation in a tool's name", "Use only letters, digits, `_` and `-`.")
            }
            Trait::DescriptionLength => (altered, "long description", "Shorten it, or put what matters first."),
            Trait::PropertyNameLength => (property, "length of a parameter's name", PARAMETER),
            Trait::PropertyNamePunctuation => (property, "punctuation in a parameter's name", PARAMETER),
            Trait::FlattenedPropertyName => (property, "parameter left out", PARAMETER),
            Trait::TopLevelCombinator | Trait::CombinatorBesideProperties => {
                (Rule::HostRefusesTopLevelCombinator, "top-level combinator", LIST)
            }
            Trait::ExtraParameters => (altered, "unlisted parameters", "Put them in an object that is one parameter."),
            Trait::ArrayWithoutItems => {
                (Rule::HostRefusesArrayWithoutItems, "array without items", "Say what the array holds with `items`.")
            }
            Trait::Tuple => (keyword, "tuple", "Use an object with named properties."),
            Trait::BooleanSchema => (keyword, "boolean schema", "Give the value a schema that is an object."),
            Trait::Reference => (keyword, "$ref", "Inline the reference."),
            Trait::Const => (keyword, "const", "Write it as an `enum` of one."),
            Trait::TypeList | Trait::NullableType => {
                (keyword, "list of types", "Give it one type, and leave an optional parameter out of `required`.")
            }
            Trait::EmptyEnumValue => (keyword, "empty enum value", "Make the parameter optional instead."),
            Trait::Constraint => (altered, "constraint", "Give the value in that schema's `description` too."),
            Trait::SchemaSize => {
                (altered, "large schema", "Split the tool, or move text into the tool's own description.")
            }
            Trait::InvalidSchema => {
                (Rule::HostRefusesDefinition, "invalid schema", "Fix the schema, or name its dialect in `$schema`.")
            }
        }
    }
}

impl Limit {
    pub fn harm(&self) -> Harm {
        self.harm.unwrap_or(Harm::Failure)
    }

    /// `what` says what was found.
    pub fn reason(&'static self, what: &str, harm: Harm) -> Reason {
        let (rule, topic, cure) = self.on.about();
        // What does no harm is not refused, and has a finding of its own.
        let rule = if harm == Harm::None { Rule::HostAltersTool } else { rule };
        let topic = if harm == self.harm() { topic } else { "restated constraint" };
        let why = self.so.as_ref().map_or_else(|| what.to_owned(), |so| format!("{what}, {so}"));
        Reason {
            report: self.report.as_ref(),
            ..Reason::new(self.fate.unwrap_or(Fate::Dropped), harm, rule, topic, why, cure)
        }
    }

    /// Returns a reason for each place in the tool that is past this limit.
    pub fn reasons(&'static self, server: Option<&str>, tool: Value) -> Vec<Reason> {
        let reason = |(place, what): (Value, String)| self.reason(&what, self.harm()).at(place);
        match (self.on, tool.get("inputSchema")) {
            (Trait::ToolNameLength | Trait::QualifiedNameLength | Trait::ToolNamePunctuation, _) => {
                Vec::from_iter(self.in_name(server, tool).map(reason))
            }
            (Trait::DescriptionLength, _) => Vec::from_iter(self.in_description(tool).map(reason)),
            (_, None) => Vec::new(),
            (
                Trait::PropertyNameLength | Trait::PropertyNamePunctuation | Trait::FlattenedPropertyName,
                Some(schema),
            ) => self.in_parameters(schema).into_iter().map(reason).collect(),
            (Trait::Constraint, Some(schema)) => Vec::from_iter(self.constraint(schema)),
            (_, Some(schema)) => {
                let found = self.in_schema(schema).map(|(place, what)| (place, format!("its schema has {what}")));
                Vec::from_iter(found.map(reason))
            }
        }
    }

    fn excess(&self, length: usize) -> Option<String> {
        (length > self.max).then(|| format!("{length} characters, and at most {} fit", self.max))
    }

    fn in_name<'a>(&self, server: Option<&str>, tool: Value<'a>) -> Option<(Value<'a>, String)> {
        let (name, place) = tool.get_str("name").zip(tool.get("name"))?;
        let length = name.chars().count();
        let what = match self.on {
            Trait::ToolNamePunctuation => format!("its name contains {}", quote(stray_character(name, "_-")?)),
            Trait::ToolNameLength => format!("its name has {}", self.excess(length)?),
            _ => {
                let excess = self.excess(length + server.map_or(1, |server| server.chars().count()))?;
                format!("with {} its name has {excess}", super::fate::server_words(server))
            }
        };
        Some((place, what))
    }

    fn in_description<'a>(&self, tool: Value<'a>) -> Option<(Value<'a>, String)> {
        let description = tool.get("description")?;
        Some((
            description,
            format!("its description has {}", self.excess(Unit::Characters.of_text(description.as_str()?))?),
        ))
    }

    fn in_parameters<'a>(&self, schema: Value<'a>) -> Vec<(Value<'a>, String)> {
        if combinator(schema).is_some() != (self.on == Trait::FlattenedPropertyName) {
            return Vec::new();
        }
        let branches = COMBINATORS.into_iter().filter_map(|keyword| schema.get(keyword)).flat_map(Value::items);
        let properties = [schema].into_iter().chain(branches).filter_map(|part| part.get("properties"));
        let fault = |(name, property): (&str, Value<'a>)| {
            let length = || self.excess(name.chars().count()).map(|excess| format!("has {excess}"));
            let punctuation = || match stray_character(name, "_-.") {
                Some(character) => Some(format!("contains {}", quote(character))),
                None => name.is_empty().then(|| "has no name".to_owned()),
            };
            let fault = match self.on {
                Trait::PropertyNameLength => length(),
                Trait::PropertyNamePunctuation => punctuation(),
                _ => length().or_else(punctuation),
            };
            Some((property.key(), format!("its parameter {} {}", quote(name), fault?)))
        };
        properties.flat_map(Value::members).filter_map(fault).collect()
    }

    /// Returns the first constraint that only the keyword tells of, or else the first of all, which does no harm.
    fn constraint(&'static self, schema: Value) -> Option<Reason> {
        let members = subschemas(schema).flat_map(|part| part.members().map(move |member| (part, member)));
        let found = members.filter(|(_, (keyword, _))| self.keywords.iter().any(|listed| listed == keyword));
        let judged = found.map(|(part, (keyword, value))| {
            let says = |text: &str| text.contains(value.as_str().unwrap_or(value.raw())) || text.contains(keyword);
            let is_empty = value.is_null() || value.as_f64().is_some_and(|bound| bound.abs() >= LARGEST_SAFE_INTEGER);
            let is_restated = is_empty || part.get_str("description").is_some_and(says);
            (if is_restated { Harm::None } else { self.harm() }, keyword, value)
        });
        let (harm, keyword, value) = judged.min_by_key(|(harm, ..)| std::cmp::Reverse(*harm))?;
        Some(self.reason(&format!("its schema has `{keyword}`"), harm).at(value.key()))
    }

    fn in_schema<'a>(&self, schema: Value<'a>) -> Option<(Value<'a>, String)> {
        let keyword = |name| subschemas(schema).filter_map(move |part| part.get(name));
        let has_type = |types: Value, name| types.spells(name) || types.items().any(|one| one.spells(name));
        let has_members = |name| schema.get(name).filter(|value: &Value| value.keys().next().is_some());
        let (place, what) = match self.on {
            Trait::TopLevelCombinator => {
                return combinator(schema).map(|(name, value)| (value.key(), format!("`{name}` at its top level")));
            }
            Trait::CombinatorBesideProperties => {
                let (name, value) = has_members("properties").and(combinator(schema))?;
                return Some((value.key(), format!("a top-level `{name}` beside other parameters")));
            }
            Trait::SchemaSize => {
                let size = self.reducible_size(schema).filter(|size| *size > self.max)?;
                return Some((schema.key(), format!("{size} bytes, and at most {} fit", self.max)));
            }
            Trait::InvalidSchema => return invalid(schema),
            Trait::ExtraParameters => (
                has_members("additionalProperties").or(has_members("patternProperties")),
                "parameters whose names it does not list",
            ),
            Trait::ArrayWithoutItems => {
                let is_array = |part: &Value| part.get("type").is_some_and(|types| has_type(types, "array"));
                (
                    subschemas(schema).filter(is_array).find(|part| part.get("items").is_none()),
                    "an array without `items`",
                )
            }
            Trait::BooleanSchema => {
                let properties = keyword("properties").flat_map(Value::members).map(|(_, property)| property);
                (properties.chain(keyword("items")).find(|part| part.kind() == Kind::Bool), "a boolean for a schema")
            }
            Trait::Tuple => (keyword("items").find(|items| items.is_array()), "a list of schemas under `items`"),
            Trait::Reference => (keyword("$ref").next(), "a `$ref`"),
            Trait::Const => (keyword("const").next(), "a `const`"),
            Trait::TypeList => (keyword("type").find(|types| types.is_array()), "a list of types"),
            Trait::NullableType => (
                keyword("type").find(|types| types.items().count() == 2 && has_type(*types, "null")),
                "`null` in a list of types",
            ),
            Trait::EmptyEnumValue => (
                keyword("enum").flat_map(Value::items).find(|option| option.spells("")),
                "an empty string in an `enum`",
            ),
            _ => return None,
        };
        Some((place?, what.to_owned()))
    }

    /// Returns the bytes of the listed keywords, if the schema has anything that a host would take out to save some.
    fn reducible_size(&self, schema: Value) -> Option<usize> {
        const KEPT_DEPTH: usize = 3;
        let (mut pending, mut size, mut is_reducible) = (vec![(schema, 0)], 0, false);
        while let Some((part, depth)) = pending.pop() {
            size += 1;
            for (keyword, value) in part.members().filter(|(keyword, _)| self.keywords.iter().any(|it| it == keyword)) {
                let known = pending.len();
                size += keyword.len() + r#""":,"#.len();
                match keyword {
                    "properties" | "$defs" | "definitions" => {
                        size += 1 + value.keys().map(|key| Unit::Bytes.of_json(key) + 2).sum::<usize>();
                        pending.extend(value.members().map(|(_, named)| (named, depth + 1)));
                    }
                    "items" | "additionalProperties" if value.is_object() => pending.push((value, depth + 1)),
                    _ if COMBINATORS.contains(&keyword) => pending.extend(value.items().map(|it| (it, depth + 1))),
                    _ => size += Unit::Bytes.of_json(value),
                }
                is_reducible |= matches!(keyword, "description" | "$ref")
                    || COMBINATORS.contains(&keyword)
                    || depth >= KEPT_DEPTH && pending.len() > known;
            }
        }
        is_reducible.then_some(size)
    }
}

fn combinator(schema: Value<'_>) -> Option<(&str, Value<'_>)> {
    schema.members().find(|(keyword, _)| COMBINATORS.contains(keyword))
}

fn invalid(schema: Value<'_>) -> Option<(Value<'_>, String)> {
    let newest = Revisions::only(Revision::V2026_07_28);
    let is_checked = Dialect::candidates(schema, newest) == [Dialect::Draft2020];
    let fault = is_checked.then(|| check_schema(schema, newest))?.fault()?;
    // A null at the top level is taken out before the check.
    let is_taken_out = fault.at.is_null() && fault.pointer.matches('/').count() == 1;
    (!is_taken_out).then(|| (fault.at, format!("a fault under JSON Schema 2020-12: {}", fault.describe("inputSchema"))))
}
