//! Which changes to a schema `diff` calls breaking. `tests/interop/test_lock.py` does the same with real SDKs' schemas.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Map, Value, json};

use crate::support::isolated;

/// Compares each pair as the `member` of a tool of its own, and returns each pair's paths and verdicts.
fn compare(member: &str, pairs: &[(Value, Value)]) -> Vec<BTreeMap<String, bool>> {
    let folder = tempfile::tempdir().unwrap();
    for (file, is_new) in [("old", false), ("new", true)] {
        let tool = |(index, (old, new)): (usize, &(Value, Value))| {
            (index.to_string(), json!({member: if is_new { new } else { old }}))
        };
        let tools = Map::from_iter(pairs.iter().enumerate().map(tool));
        let lock = json!({"mcplintLockVersion": 1, "revision": "2025-11-25", "capabilities": {}, "tools": tools});
        fs::write(folder.path().join(file), lock.to_string()).unwrap();
    }
    let output = isolated(folder.path()).args(["diff", "old", "new", "--format", "json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let mut found = vec![BTreeMap::new(); pairs.len()];
    for difference in report["differences"].as_array().unwrap() {
        let (tool, path) = difference["subject"].as_str().unwrap().split_once(' ').unwrap();
        let path = path.strip_prefix(member).unwrap().trim_start_matches('.').to_owned();
        *found[tool.parse::<usize>().unwrap()].entry(path).or_default() |= difference["breaking"] == true;
    }
    found
}

fn breaks(found: &BTreeMap<String, bool>) -> bool {
    found.values().any(|breaking| *breaking)
}

fn model(tag: &str, field: &Value) -> Value {
    json!({"type": "object", "properties": {"kind": {"const": tag}, "field": field}, "required": ["kind"]})
}

fn tree(leaf: &Value) -> Value {
    let node = json!({"type": "object", "properties": {"leaf": leaf, "kids": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}});
    json!({"$defs": {"Node": node}, "$ref": "#/$defs/Node"})
}

#[test]
fn a_wider_schema_is_safe_as_input_and_breaks_as_output() {
    let optional = |schema: Value| json!({"anyOf": [schema, {"type": "null"}]});
    let by_reference =
        |values: Value| json!({"$defs": {"E": {"enum": values}}, "anyOf": [{"$ref": "#/$defs/E"}, {"type": "null"}]});
    let (text, short) = (json!({"type": "string"}), json!({"type": "string", "maxLength": 3}));
    let cases = [
        (optional(json!({"enum": ["a"]})), optional(json!({"enum": ["a", "b"]})), "enum"),
        (by_reference(json!(["a"])), by_reference(json!(["a", "b"])), "enum"),
        (json!({"const": "a"}), json!({"anyOf": [{"const": "a"}, {"const": "b"}]}), "enum"),
        (text.clone(), optional(text.clone()), "type"),
        (optional(json!({"type": "integer"})), json!({"type": ["number", "null"]}), "type"),
        (json!({"exclusiveMinimum": 0}), json!({"minimum": 0}), "minimum"),
        (json!({"multipleOf": 4}), json!({"multipleOf": 2}), "multipleOf"),
        (json!({"type": "string", "format": "uuid"}), text.clone(), "format"),
        (
            json!({"additionalProperties": short}),
            json!({"additionalProperties": text}),
            "additionalProperties.maxLength",
        ),
        (json!({"propertyNames": {"enum": ["a"]}}), json!({"propertyNames": text}), "propertyNames.enum"),
        (
            json!({"items": [short], "additionalItems": false}),
            json!({"prefixItems": [text], "items": false}),
            "prefixItems.0.maxLength",
        ),
        (tree(&short), tree(&text), "properties.leaf.maxLength"),
        (json!({"oneOf": [model("a", &text)]}), json!({"oneOf": [model("b", &text), model("a", &text)]}), "[b]"),
        (
            json!({"oneOf": [model("a", &short), model("b", &short)]}),
            json!({"oneOf": [model("b", &text), model("a", &short)]}),
            "[b].properties.field.maxLength",
        ),
    ];
    let widened = Vec::from_iter(cases.iter().map(|(narrow, wide, _)| (narrow.clone(), wide.clone())));
    let narrowed = Vec::from_iter(cases.iter().map(|(narrow, wide, _)| (wide.clone(), narrow.clone())));
    for (member, widening_breaks) in [("inputSchema", false), ("outputSchema", true)] {
        for (found, (narrow, _, path)) in compare(member, &widened).into_iter().zip(&cases) {
            assert_eq!(found, BTreeMap::from([((*path).to_owned(), widening_breaks)]), "{member} {narrow}");
        }
        for (found, (narrow, ..)) in compare(member, &narrowed).iter().zip(&cases) {
            assert_eq!((found.len(), breaks(found)), (1, !widening_breaks), "{member} {narrow} {found:?}");
        }
    }
}

#[test]
fn another_spelling_is_a_difference_that_breaks_nothing() {
    let renamed = tree(&json!({})).to_string().replace("Node", "Tree").replace("$defs", "definitions");
    let pairs = [
        (tree(&json!({})), serde_json::from_str(&renamed).unwrap()),
        (json!({"type": ["string", "null"]}), json!({"anyOf": [{"type": "null"}, {"type": "string"}]})),
        (json!({"type": "integer", "exclusiveMinimum": 0}), json!({"type": "integer", "minimum": 1})),
        (json!({"allOf": [{"$ref": "#/$defs/a~1b"}], "$defs": {"a/b": {"const": 1}}}), json!({"enum": [1.0]})),
    ];
    for found in ["inputSchema", "outputSchema"].into_iter().flat_map(|member| compare(member, &pairs)) {
        assert!(!found.is_empty() && !breaks(&found), "{found:?}");
    }
}

#[test]
fn a_new_property_is_safe_only_where_nobody_relied_on_its_absence() {
    let object = |others: Value, names: &[&str]| {
        let properties = Map::from_iter(names.iter().map(|name| ((*name).to_owned(), json!({"type": "string"}))));
        json!({"type": "object", "properties": properties, "additionalProperties": others})
    };
    let grown = |others: Value| (object(others.clone(), &["a"]), object(others, &["a", "b"]));
    let was_a_map = (json!({"items": {"type": "object"}}), json!({"items": object(json!(true), &["a"])}));
    let pairs = [grown(json!(true)), grown(json!(false)), grown(json!({"type": "number"})), was_a_map];
    let verdicts = |member| Vec::from_iter(compare(member, &pairs).iter().map(breaks));
    assert_eq!(verdicts("inputSchema"), [false, false, true, true]);
    assert_eq!(verdicts("outputSchema"), [false, false, true, false]);
}

#[test]
fn what_cannot_be_shown_to_be_safe_breaks_both_ways() {
    let with = |schema: Value, limit: u64| {
        let mut schema = schema;
        schema["$defs"] = json!({"D": {"$anchor": "d", "maximum": limit}});
        schema
    };
    let behind = |schema: Value| (with(schema.clone(), 1), with(schema, 2));
    let endless = |limit: u64| json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}], "maximum": limit});
    let pairs = [
        behind(json!({"not": {"$ref": "#/$defs/D"}})),
        behind(json!({"$ref": "#d"})),
        behind(json!({"oneOf": [{"$ref": "#/$defs/D"}, {"minimum": 0}]})),
        behind(json!({"patternProperties": {"^a": {"$ref": "#/$defs/D"}}})),
        (json!({"pattern": "^a"}), json!({"pattern": "^b"})),
        (json!({"type": "string", "nullable": true}), json!({"type": "string"})),
        (json!({"maximum": 9007199254740993u64}), json!({"maximum": 9007199254740992u64})),
        (endless(1), endless(2)),
    ];
    for member in ["inputSchema", "outputSchema"] {
        for (found, (old, _)) in compare(member, &pairs).iter().zip(&pairs) {
            assert!(breaks(found), "{member} {old} {found:?}");
        }
    }
}

/// Makes the same choices from the same seed, except for one that is shifted.
struct Choices {
    state: u64,
    until_shift: u64,
}

impl Choices {
    fn below(&mut self, count: u64) -> u64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.until_shift = self.until_shift.wrapping_sub(1);
        ((self.state >> 33) + u64::from(self.until_shift == 0)) % count
    }

    fn schema(&mut self, depth: u64) -> Value {
        let inner = |choices: &mut Choices| choices.schema(depth + 1);
        match self.below(if depth < 2 { 14 } else { 6 }) {
            0 => json!({"type": (["string", "integer", "number", "null"][self.below(4) as usize])}),
            1 => json!({"enum": ([json!("a"), json!(1), json!(null), json!(1.5)][..=self.below(4) as usize])}),
            2 => json!({"type": "integer", (["minimum", "exclusiveMinimum"][self.below(2) as usize]): self.below(3)}),
            3 => json!({"type": ["number", "string"], "maximum": self.below(3), "maxLength": self.below(3)}),
            4 => json!(self.below(3) > 0),
            5 => json!({"const": (["a", "bb"][self.below(2) as usize])}),
            6 => json!({"anyOf": Vec::from_iter((0..=self.below(3)).map(|_| inner(self)))}),
            7 => json!({"oneOf": [inner(self), inner(self)]}),
            8 => json!({"allOf": [inner(self), inner(self)]}),
            9 => {
                json!({"type": "array", "prefixItems": [inner(self)], "items": inner(self), "maxItems": self.below(3)})
            }
            10 => json!({"not": inner(self)}),
            11 => json!({"type": "array", "items": {"anyOf": [{"$ref": "#"}, inner(self)]}}),
            12 => {
                json!({"properties": {"a": inner(self), "b": inner(self)}, "required": (["a", "b"][..self.below(3) as usize])})
            }
            _ => json!({"properties": {"a": inner(self), "b": {}}, "additionalProperties": inner(self)}),
        }
    }
}

#[test]
fn a_validator_agrees_with_every_change_that_is_called_safe() {
    let plain = json!([null, true, -1, 0, 1, 1.5, 2, 3, "", "a", "bb", "ccc", [], {}]);
    let holders = |it: &Value| {
        [json!([it]), json!([1, it]), json!([[it]]), json!({"a": it}), json!({"b": it}), json!({"a": "a", "c": it})]
    };
    let values =
        Vec::from_iter(plain.as_array().unwrap().iter().flat_map(|it| holders(it).into_iter().chain([it.clone()])));
    // An object without `properties` would gain some, which is safe only by convention at the top.
    let schema =
        |seed, until_shift| json!({"type": "array", "prefixItems": [Choices { state: seed, until_shift }.schema(0)]});
    let pairs = Vec::from_iter(
        (0..1200).map(|seed| (schema(seed, 0), schema(seed, 1 + seed % 5))).filter(|(old, new)| old != new),
    );
    let (as_input, as_output) = (compare("inputSchema", &pairs), compare("outputSchema", &pairs));
    let mut safe = 0;
    for (((old, new), input), output) in pairs.iter().zip(&as_input).zip(&as_output) {
        let [before, after] = [old, new].map(|schema| jsonschema::validator_for(schema).unwrap());
        for value in values.iter().map(|value| json!([value])) {
            let (was_valid, is_valid) = (before.is_valid(&value), after.is_valid(&value));
            assert!(breaks(input) || is_valid || !was_valid, "input {value}\n{old}\n{new}");
            assert!(breaks(output) || was_valid || !is_valid, "output {value}\n{old}\n{new}");
        }
        safe += usize::from(!breaks(input)) + usize::from(!breaks(output));
    }
    assert!(safe > pairs.len() / 4, "only {safe} changes of {} pairs were safe", pairs.len());
}
