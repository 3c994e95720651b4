use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::shrink::smaller;
use super::{Arguments, Role};
use crate::probe::Random;
use crate::protocol::Revisions;

fn object(properties: Json) -> Json {
    let required = Vec::from_iter(properties.as_object().unwrap().keys().cloned());
    json!({"type": "object", "properties": properties, "required": required})
}

/// The valid arguments and the invalid ones.
fn generated(schema: &Json, seed: u64) -> Option<(Vec<Json>, Vec<Json>)> {
    let (arguments, rng) = (Arguments::of(schema, Revisions::STATELESS)?, &mut Random::new(seed));
    Some(([arguments.ordinary(rng), arguments.boundary(rng)].concat(), arguments.invalid(rng)))
}

/// The values that the only member of the arguments takes.
fn values(name: &str, schema: Json) -> (Vec<Json>, Vec<Json>) {
    let (valid, invalid) = generated(&object(json!({name: schema})), 1).expect("arguments");
    let of = |all: Vec<Json>| all.into_iter().filter_map(|arguments| arguments.get(name).cloned()).collect();
    (of(valid), of(invalid))
}

#[test]
fn every_kind_of_schema_gets_arguments_that_a_format_checking_validator_agrees_on() {
    let formats = ["date-time", "date", "time", "duration", "email", "uuid", "uri", "hostname", "json-pointer"];
    let mut schemas = Vec::from(formats.map(|format| json!({"type": "string", "format": format})));
    schemas.extend([
        json!({"const": 7}),
        json!({"enum": ["c", "f", null]}),
        json!({"type": ["null", "integer"], "exclusiveMinimum": 1900, "multipleOf": 25}),
        json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
        json!({"type": "string", "pattern": "^[A-Z]{2}-\\d{4}(x|y)?$"}),
        json!({"type": "string", "pattern": "^[a-z]+$", "minLength": 2, "maxLength": 5}),
        json!({"type": "string", "minLength": 40}),
        json!({"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": true}),
        json!({"type": "array", "prefixItems": [{"type": "boolean"}, {"type": "number"}], "items": false}),
        json!({"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 1}),
        json!({"oneOf": [object(json!({"kind": {"const": "a"}})), object(json!({"kind": {"const": "b"}}))]}),
        json!({"allOf": [object(json!({"a": {"type": "integer"}})), object(json!({"b": {"type": "boolean"}}))]}),
        json!({"enum": [1, 2], "not": {"const": 1}}),
        json!({"$ref": "#/$defs/a%20tree"}),
    ]);
    for member in schemas {
        let mut schema = object(json!({"value": member}));
        let children = json!({"type": "array", "items": {"$ref": "#/$defs/a%20tree"}});
        schema["$defs"] = json!({"a tree": object(json!({"children": children}))});
        let judge = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        let (valid, invalid) = generated(&schema, 1).unwrap_or_else(|| panic!("nothing for {member}"));
        assert!(judge.is_valid(&valid[0]), "{} for {member}", valid[0]);
        assert!(invalid.len() > 1 && invalid.iter().all(|arguments| !judge.is_valid(arguments)), "{member}");
    }
}

#[test]
fn bounds_are_met_and_passed_by_one_step() {
    let (valid, invalid) = values("days", json!({"type": "integer", "minimum": -3, "maximum": 14}));
    assert!([-3, 0, 14].iter().all(|edge| valid.contains(&json!(edge))), "{valid:?}");
    assert!([json!(-4), json!(15), json!(1.5), Json::Null].iter().all(|wrong| invalid.contains(wrong)), "{invalid:?}");

    let lengths = |all: &[Json]| Vec::from_iter(all.iter().filter_map(|text| Some(text.as_str()?.len())));
    let (valid, invalid) = values("title", json!({"type": "string", "minLength": 2, "maxLength": 20}));
    assert!(lengths(&valid).contains(&2) && lengths(&valid).contains(&20), "{valid:?}");
    assert_eq!(lengths(&invalid), [21, 1]);
}

#[test]
fn no_number_asks_for_much_work() {
    let (valid, invalid) = values("count", json!({"type": "integer", "maximum": 1_000_000_000}));
    assert!(valid.iter().chain(&invalid).filter_map(Json::as_f64).all(|count| count.abs() < 300.0));

    let seconds = json!({"type": "number", "default": 10, "maximum": 60, "description": "How many seconds to run"});
    let (valid, invalid) = values("length", seconds.clone());
    assert!(valid.iter().chain(&invalid).filter_map(Json::as_f64).all(|length| length <= 0.0));

    let optional = json!({"properties": {"duration": seconds, "steps": {"type": "integer"}}});
    let (valid, invalid) = generated(&optional, 1).unwrap();
    assert!(
        valid.iter().chain(&invalid).all(|arguments| arguments.get("duration").is_some()),
        "the default would apply"
    );
}

#[test]
fn no_string_names_a_real_place_whatever_the_schema_suggests() {
    let suggestions = [
        json!({"type": "string"}),
        json!({"type": "string", "default": "example.com", "examples": ["/etc/hosts"]}),
        json!({"type": "string", "pattern": "^https?://"}),
        json!({"type": "string", "pattern": "^(10\\.0\\.0\\.1|/etc/hosts|a\\.example)$"}),
        json!({"type": "string", "format": "ipv4"}),
        json!({"type": "string", "maxLength": 20}),
    ];
    for name in ["hostName", "base_url", "outputPath", "anything"] {
        for suggestion in &suggestions {
            let (valid, invalid) = generated(&object(json!({name: suggestion})), 1).unwrap_or_default();
            for text in valid.iter().chain(&invalid).filter_map(|arguments| arguments[name].as_str()) {
                let is_ours = text.trim_end_matches('/').ends_with("mcplint.invalid");
                assert!(is_ours || text.is_empty() && name == "anything", "{text:?} as {name} for {suggestion}");
            }
        }
    }
    assert!(generated(&object(json!({"port": {"type": "integer"}})), 1).is_none());
    assert_eq!(["report_url_path", "URL", "support"].map(Role::of), [Role::Path, Role::Url, Role::Other]);
}

#[test]
fn exploding_schemas_are_given_up() {
    let doubling = (0..40).map(|level| {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        (level.to_string(), object(json!({"a": next, "b": next, "c": next, "d": next})))
    });
    let schemas = [
        json!({"$ref": "#"}),
        json!({"$ref": "#/$defs/0", "$defs": Json::from_iter(doubling)}),
        object(json!({"next": {"$ref": "#"}})),
        object(json!({"many": {"type": "array", "minItems": 1e15}})),
        object(json!({"long": {"type": "string", "minLength": 1e15}})),
        object(json!({"long": {"type": "string", "pattern": "^((a{999}){999}){999}$"}})),
        object(json!({"far": {"$ref": "https://schemas.invalid/a.json"}})),
    ];
    for schema in schemas {
        assert!(generated(&schema, 1).is_none(), "{schema:.80}");
    }
}

#[test]
fn the_seed_decides() {
    let schema = json!({"properties": Json::from_iter((0..30).map(|n| (format!("m{n}"), json!({"type": "integer"}))))});
    assert_eq!(generated(&schema, 1), generated(&schema, 1));
    assert_ne!(generated(&schema, 1), generated(&schema, 2));
}

#[test]
fn shrinking_keeps_only_what_fails() {
    let fails =
        |arguments: &Json| arguments["rows"].as_array().is_some_and(|rows| rows.iter().any(|row| row["n"] == 0));
    let rows = json!([{"n": 2}, {"n": 0, "note": "x"}, {"n": 3}]);
    let mut failing = json!({"title": "odd", "extra": true, "delay": 0, "rows": rows});
    while let Some(step) = smaller(&failing, &json!({"title": "plain"})).into_iter().find(fails) {
        failing = step;
    }
    assert_eq!(failing, json!({"title": "plain", "delay": 0, "rows": [{"n": 0}]}));
}

fn any_schema() -> impl Strategy<Value = Json> {
    let keywords = "type properties items required enum const anyOf allOf $ref pattern minimum maximum multipleOf \
                    minLength maxLength minItems maxItems uniqueItems additionalProperties prefixItems a";
    let keyword = proptest::sample::select(Vec::from_iter(keywords.split_whitespace()));
    let leaves =
        json!(["object", "array", "string", "integer", "#", "a", "(", true, false, null, 0, -1, 3, 1e-300, 1e308]);
    proptest::sample::select(leaves.as_array().unwrap().clone()).prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
            proptest::collection::vec((keyword.clone(), inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn any_schema_gives_few_small_objects_or_nothing(member in any_schema(), seed: u64) {
        let (valid, invalid) = generated(&json!({"properties": {"a": member}}), seed).unwrap_or_default();
        prop_assert!(valid.len() + invalid.len() <= 48);
        prop_assert!(valid.iter().chain(&invalid).all(|made| made.is_object() && made.to_string().len() < 1 << 20));
    }
}
