//! The published JSON Schemas say what the binary accepts.

use serde_json::Value;

use super::{Project, repository_file};

fn schema(name: &str) -> Value {
    serde_json::from_str(&repository_file(&format!("docs/schemas/{name}.json"))).unwrap()
}

/// The binary lists what it knows when it meets something like none of it.
fn known(flag: &str, toml: &str) -> Vec<String> {
    let project = Project::new();
    project.write("tried.toml", toml);
    let complaint = project.run(&format!("rules {flag} tried.toml")).stderr;
    complaint.split_once("use one of").expect(&complaint).1.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

#[test]
fn they_list_the_keys_and_choices_that_the_binary_knows() {
    let settings = [
        ("zzzz = 1", "/properties"),
        ("[[exception]]\nzzzz = 1", "/properties/exception/items/properties"),
        ("limits.zzzz = 1", "/properties/limits/properties"),
        ("redact.zzzz = 1", "/properties/redact/properties"),
        ("fail-on = 'zzzz'", "/properties/fail-on/enum"),
        ("side = 'zzzz'", "/properties/side/anyOf/0/enum"),
        ("revision = 'zzzz'", "/properties/revision/enum"),
        ("host = 'zzzz'", "/properties/host/anyOf/0/enum"),
        ("severity.tools = 'zzzz'", "/properties/severity/additionalProperties/enum"),
    ];
    let house = [
        ("zzzz = 1", "/properties"),
        ("[[rule]]\nzzzz = 1", "/properties/rule/items/properties"),
        ("[[rule]]\non = 'zzzz'", "/properties/rule/items/properties/on/anyOf/0/enum"),
    ];
    for (name, flag, cases) in [("mcplint", "--config", &settings[..]), ("house-rules", "--house-rules", &house)] {
        for (toml, pointer) in cases {
            let published: Vec<String> = match schema(name).pointer(pointer).unwrap() {
                Value::Object(keys) => keys.keys().cloned().collect(),
                choices => serde_json::from_value(choices.clone()).unwrap(),
            };
            assert_eq!(published, known(flag, toml), "{name}{pointer}");
        }
    }
}

#[test]
fn they_accept_the_starter_the_samples_and_the_examples() {
    for (name, path) in [
        ("mcplint", "src/config/starter.toml"),
        ("mcplint", "tests/samples/config-v1.toml"),
        ("mcplint", "examples/python/mcplint.toml"),
        ("house-rules", "tests/samples/house-rules-v1.toml"),
        ("house-rules", "examples/house-rules/tools.toml"),
    ] {
        let file: Value = toml::from_str(&repository_file(path).replace("\n# ", "\n")).unwrap();
        jsonschema::validate(&schema(name), &file).unwrap_or_else(|error| panic!("{path}: {error}"));
    }
}
