//! A weather tool, with one bug at a time.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::fixture::{Era, Fixture, Listening, Then, Turn};
use super::{Fault, On, Setup, Table, Transport, each};

const IMPATIENT: &[&str] = &["--timeout", "0.5"];

pub const TABLE: Table = Table {
    suite: "fuzz",
    tools,
    sound,
    faults: &[
        Fault::new("valid-arguments", "valid-arguments-refused", |turn| {
            if forecast(turn, |arguments| arguments.get("days").is_none()) {
                turn.say("Input validation error: 'days' is a required property", true);
            }
        }),
        Fault::new("valid-arguments", "tool-internal-error", |turn| {
            if forecast(turn, |arguments| arguments.get("stations").is_none()) {
                turn.say("Cannot read properties of undefined (reading 'length')", true);
            }
        }),
        Fault::new("valid-arguments", "server-crashed", |turn| {
            if forecast(turn, |arguments| arguments.get("days").and(arguments.get("stations")).is_some()) {
                turn.then = Then::Exit;
            }
        }),
        Fault::new("boundary-arguments", "server-crashed", |turn| {
            if forecast(turn, |arguments| arguments["days"] == 14) {
                turn.then = Then::Exit;
            }
        }),
        Fault::new("boundary-arguments", "tool-internal-error", |turn| {
            if forecast(turn, |arguments| arguments["stations"] == json!([])) {
                turn.fail(-32603, "Internal error");
            }
        }),
        Fault::new("boundary-arguments", "request-timed-out", |turn| {
            if forecast(turn, |arguments| arguments["city"] == "") {
                turn.then = Then::Ignore;
            }
        })
        .on(On::STDIO)
        .args(IMPATIENT),
        Fault::new("boundary-arguments", "server-stalled", |turn| {
            if forecast(turn, |arguments| arguments["days"] == 0) {
                turn.then = Then::Stall;
            }
        })
        .on(On::STDIO)
        .args(IMPATIENT),
        Fault::new("invalid-arguments", "tool-arguments-unchecked", |turn| {
            if forecast(turn, |arguments| arguments["days"] == 15) {
                turn.say("Rain", false);
            }
        }),
        Fault::new("invalid-arguments", "tool-internal-error", |turn| {
            if forecast(turn, |arguments| arguments.get("city").is_none()) {
                turn.fail(-32603, "Internal error");
            }
        }),
    ],
};

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "type": "object",
        "properties": {
            "city": {"type": "string", "maxLength": 40},
            "days": {"type": "integer", "minimum": 0, "maximum": 14},
            "stations": {"type": "array", "items": {"type": "string", "pattern": "^[A-Z]{4}$"}},
        },
        "required": ["city"],
    })
});

fn tools() -> Vec<Value> {
    vec![read_only("forecast", "Gives the weather.", SCHEMA.clone())]
}

pub fn read_only(name: &str, description: &str, schema: Value) -> Value {
    let hints = json!({"readOnlyHint": true, "openWorldHint": false});
    json!({"name": name, "description": description, "inputSchema": schema, "annotations": hints})
}

fn sound(turn: &mut Turn) {
    static VALIDATOR: LazyLock<jsonschema::Validator> = LazyLock::new(|| jsonschema::validator_for(&SCHEMA).unwrap());
    match turn.calls("forecast").cloned() {
        Some(arguments) if !VALIDATOR.is_valid(&arguments) => turn.say("The arguments do not fit the schema", true),
        Some(arguments) if arguments.get("stations").is_some() => turn.say("No such station", true),
        Some(_) => turn.say("Rain", false),
        None => {}
    }
}

fn forecast(turn: &Turn, is_it: impl Fn(&Value) -> bool) -> bool {
    turn.calls("forecast").is_some_and(is_it)
}

#[test]
fn each_fault_is_found() {
    super::check(&TABLE);
}

/// The only one in the folder.
pub fn saved_case(folder: &Path) -> PathBuf {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let cases = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|extension| extension == "json")));
    assert_eq!(cases.len(), 1, "{cases:?}");
    cases[0].clone()
}

#[test]
fn a_bug_that_needs_two_arguments_is_shrunk_to_them() {
    let served = Setup::with(&TABLE, "valid-arguments", "server-crashed").serve(Transport::Stdio);
    let report = served.report(&["--suites", "fuzz", "--save", "cases"]);
    assert_eq!(each(&report["findings"], "rule"), ["server-crashed"]);
    let case = std::fs::read(saved_case(&served.home.path().join("cases"))).unwrap();
    let input = &serde_json::from_slice::<Value>(&case).unwrap()["input"];
    assert_eq!((&input["city"], &input["stations"]), (&json!("mcplint.invalid"), &json!([])), "{input}");
}

#[test]
fn a_slow_tool_is_skipped_and_not_blamed() {
    let never_finish = |turn: &mut Turn| {
        if turn.calls("forecast").is_some() {
            turn.then = Then::Ignore;
        }
    };
    let listening = Listening::start(Fixture::new(Era::Handshake, tools(), vec![never_finish]));
    let home = tempfile::tempdir().unwrap();
    let flags = ["--format", "json", "--timeout", "1", "--case", "fuzz/*:forecast"];
    let output = crate::support::isolated(home.path()).args(["probe", &listening.url("/mcp")]).args(flags).output();
    let report = super::report_of(&output.unwrap());
    assert_eq!(report["findings"], json!([]));
    assert_eq!(each(&report["probe"]["cases"], "status"), ["skipped"; 3]);
}
