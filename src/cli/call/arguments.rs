//! Turns `--args` and `NAME=VALUE` words into JSON, with the types that a schema gives them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use crate::cli::output::shown;
use crate::protocol::{Revisions, json_schema};
use crate::syntax::json::{Document, Kind};
use crate::syntax::text::{nearest, quote};

/// A larger file of arguments is refused.
const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;
/// The most subschemas that are read for one value, which also ends a cycle of references.
const MAX_ALTERNATIVES: usize = 256;
/// How many names a message lists.
const MENTIONED: usize = 12;

/// The arguments as the user wrote them. The pairs are laid over the JSON.
#[derive(Clone, Default)]
pub struct Given {
    json: Map<String, Value>,
    pairs: Vec<(String, Written)>,
}

#[derive(Clone)]
enum Written {
    Text(String),
    Json(Value),
}

/// An argument that the schema does not name.
pub struct Unknown {
    pub message: String,
    /// The schema forbids it, or it is spelled much like one that was left out.
    pub is_mistake: bool,
}

impl Given {
    /// No error repeats a value, which may be a secret.
    pub fn read<'a>(json: Option<&str>, pairs: impl Iterator<Item = &'a str>) -> anyhow::Result<Given> {
        let json = match json.map(|json| parse(&json_text(json)?).context("cannot read --args")).transpose()? {
            None => Map::new(),
            Some(Value::Object(members)) => members,
            Some(_) => bail!("--args takes a JSON object, as in --args '{{\"query\": \"printer\"}}'"),
        };
        let pair = |word: &str| {
            let (name, text) = word.split_once('=').filter(|(name, _)| !matches!(*name, "" | ":")).context(
                "write each argument as NAME=VALUE, in quotes if it has spaces; a server's command goes after --",
            )?;
            Ok(match name.strip_suffix(':') {
                Some(name) => {
                    (name.to_owned(), Written::Json(parse(text).context(format!("cannot read {}", quote(name)))?))
                }
                None => (name.to_owned(), Written::Text(text.to_owned())),
            })
        };
        Ok(Given { json, pairs: pairs.map(pair).collect::<anyhow::Result<_>>()? })
    }

    /// Only the pairs whose names `is_wanted` takes.
    pub fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Given {
        Given { json: Map::new(), pairs: self.pairs.iter().filter(|(name, _)| is_wanted(name)).cloned().collect() }
    }

    /// A name that is repeated fills an array, and one with dots leads into objects.
    pub fn typed(&self, root: &Value) -> Result<Value, String> {
        let (mut arguments, mut seen) = (Value::Object(self.json.clone()), BTreeSet::new());
        for (name, written) in &self.pairs {
            let (mut slot, mut schemas, mut rest) = (&mut arguments, alternatives(root, [root]), name.as_str());
            while !rest.is_empty() {
                let is_named = |key: &str| schemas.iter().any(|schema| schema["properties"].get(key).is_some());
                let nested = rest.split_once('.').filter(|(first, _)| !is_named(rest) && is_named(first));
                let (key, further) = nested.unwrap_or((rest, ""));
                if !slot.is_object() {
                    *slot = json!({});
                }
                let members = schemas.iter().filter_map(|schema| {
                    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|it| it.is_object()))
                });
                (schemas, rest) = (alternatives(root, members), further);
                slot = &mut slot[key];
            }
            let value = match written {
                Written::Text(text) => convert(text, &schemas, root).map_err(|why| format!("{} {why}", quote(name)))?,
                Written::Json(value) => value.clone(),
            };
            match (seen.insert(name), slot, value) {
                (true, slot, value) => *slot = value,
                (false, Value::Array(items), Value::Array(more)) => items.extend(more),
                _ => return Err(format!("{} is given twice, and takes one value", quote(name))),
            }
        }
        Ok(arguments)
    }
}

fn json_text(flag: &str) -> anyhow::Result<String> {
    let Some(path) = flag.strip_prefix('@') else { return Ok(flag.to_owned()) };
    let (mut text, unreadable) = (String::new(), || format!("cannot read {} (check the path)", shown(path.as_ref())));
    let file: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path).with_context(unreadable)?) };
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    decoder.strip_bom(true).build(file).take(MAX_FILE_BYTES + 1).read_to_string(&mut text).with_context(unreadable)?;
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "the arguments are larger than {} MiB", MAX_FILE_BYTES >> 20);
    Ok(text)
}

/// An integer that would be rounded on its way to the server is refused.
fn parse(text: &str) -> anyhow::Result<Value> {
    let value = serde_json::from_str(text).map_err(|error| anyhow!("it is not JSON: {error}"))?;
    let is_rounded = |digits: &str| {
        !digits.contains(['.', 'e', 'E']) && digits.parse::<i64>().is_err() && digits.parse::<u64>().is_err()
    };
    if let Ok(document) = Document::parse(text.to_owned()) {
        let mut all = document.root().descendants().chain([document.root()]);
        ensure!(!all.any(|it| it.kind() == Kind::Number && is_rounded(it.raw())), "it has an integer of over 64 bits");
    }
    Ok(value)
}

/// The schemas themselves, and all that they lead to by `$ref`, `anyOf`, `oneOf` and `allOf`.
pub fn alternatives<'a>(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    let (mut found, mut next) = (Vec::from_iter(schemas), 0);
    while let Some(schema) = found.get(next).copied().filter(|_| found.len() < MAX_ALTERNATIVES) {
        found.extend(schema["$ref"].as_str().and_then(|uri| root.pointer(&json_schema::pointer_in(uri)?)));
        found.extend(["anyOf", "oneOf", "allOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten());
        next += 1;
    }
    found
}

/// The values of `type`, without repeats.
pub fn types<'a>(schemas: &[&'a Value]) -> Vec<&'a str> {
    let stated = schemas.iter().flat_map(|schema| match &schema["type"] {
        Value::Array(several) => &several[..],
        one => std::slice::from_ref(one),
    });
    indexmap::IndexSet::<&str>::from_iter(stated.filter_map(Value::as_str)).into_iter().collect()
}

/// The values of `enum` and `const`.
pub fn choices<'a>(schemas: &[&'a Value]) -> Vec<&'a Value> {
    let of = |schema: &&'a Value| schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    schemas.iter().flat_map(of).collect()
}

/// As the error, what the value should have been.
pub fn convert(text: &str, schemas: &[&Value], root: &Value) -> Result<Value, String> {
    convert_within(text, schemas, root, true)
}

fn convert_within(text: &str, schemas: &[&Value], root: &Value, may_wrap: bool) -> Result<Value, String> {
    if choices(schemas).iter().any(|choice| *choice == text) {
        return Ok(text.into());
    }
    let types = types(schemas);
    let takes = |name| types.contains(&name);
    let is_flag = takes("boolean") && ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
    let parsed = parse(&if is_flag { text.to_ascii_lowercase() } else { text.to_owned() }).ok();
    let fits = |value: &Value| match value {
        // Quotes that got past the shell are part of the text, and so is the word `null` where text is taken.
        Value::String(_) => false,
        _ if types.is_empty() => true,
        Value::Null => takes("null") && !takes("string"),
        Value::Bool(_) => takes("boolean"),
        Value::Number(number) => takes("number") || takes("integer") && !number.is_f64(),
        Value::Array(_) => takes("array"),
        Value::Object(_) => takes("object"),
    };
    match parsed.filter(fits) {
        Some(value) => Ok(value),
        None if types.is_empty() || takes("string") => Ok(text.into()),
        None if takes("array") && may_wrap && !text.starts_with('[') => {
            let items = alternatives(root, schemas.iter().filter_map(|schema| schema.get("items")));
            convert_within(text, &items, root, false).map(|item| json!([item]))
        }
        None => {
            let wanted = Vec::from_iter(types.iter().map(|name| quote(name))).join(" or ");
            Err(format!("takes a JSON {wanted}; to send another type, write NAME:=JSON"))
        }
    }
}

pub fn unknown(arguments: &Value, schema: &Value) -> Vec<Unknown> {
    let schemas = alternatives(schema, [schema]);
    let declared = Vec::from_iter(schemas.iter().filter_map(|schema| schema["properties"].as_object()));
    let is_open = |schema: &&Value| {
        schema.get("patternProperties").is_some() || schema.get("additionalProperties").is_some_and(|it| it != false)
    };
    if declared.is_empty() || schemas.iter().any(is_open) {
        return Vec::new();
    }
    let known = Vec::from_iter(declared.iter().flat_map(|properties| properties.keys().map(String::as_str)));
    let left_out = Vec::from_iter(known.iter().copied().filter(|name| arguments.get(name).is_none()));
    let given = arguments.as_object().into_iter().flat_map(Map::keys);
    let describe = |name: &String| Unknown {
        message: format!("there is no argument {}{}", quote(name), advice(name, &known)),
        is_mistake: schema["additionalProperties"] == false || nearest(name, left_out.iter().copied()).is_some(),
    };
    given.filter(|name| !known.contains(&name.as_str())).map(describe).collect()
}

/// Says how `value`, which is called `whole`, fails the schema. It quotes none of the value.
pub fn misfit(value: &Value, schema: &Value, whole: &str) -> Option<String> {
    let [value, schema] = [value, schema].map(|json| Document::parse(json.to_string()).ok());
    let (value, schema) = (value?, schema.filter(|schema| schema.root().is_object())?);
    Some(json_schema::validate(schema.root(), value.root(), Revisions::ALL).fault()?.describe(whole))
}

/// Completes a sentence that says that there is no such `name`.
pub fn advice(name: &str, known: &[&str]) -> String {
    let mut holding = known.iter().copied().filter(|it| it.to_lowercase().contains(&name.to_lowercase()));
    let only_holder = holding.next().filter(|_| holding.next().is_none() && name.len() > 2);
    if let Some(meant) = nearest(name, known.iter().copied()).or(only_holder) {
        return format!("; did you mean {}?", quote(meant));
    }
    let listed = Vec::from_iter(known.iter().take(MENTIONED).map(|name| quote(name))).join(", ");
    match known.len() {
        0 => "; it takes none".to_owned(),
        count if count > MENTIONED => format!("; it has {listed} and {} more", count - MENTIONED),
        _ => format!("; it has {listed}"),
    }
}
