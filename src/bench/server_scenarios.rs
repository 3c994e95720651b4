//! The servers that an agent is asked to write: each one's goal, its check, and the probe cases that go with it.

use serde_json::{Value, json};

use super::server_check::{Checked, Checker, expect, expect_text, text_of};
use crate::exam::{BOTH, HANDSHAKE, STATELESS, fresh_value};
use crate::probe::{Failure, Random};
use crate::protocol::{Revision, Revisions};
use crate::state::ListKind;
use crate::sync::lock;
use crate::syntax::text::quote;

const REVERSE: &str = "Offer the tool reverse, which takes the string text and returns it backwards.";

pub struct ServerScenario {
    pub name: &'static str,
    pub area: &'static str,
    revisions: Revisions,
    /// `{NOTE}` stands for the fresh value that the server gets in its environment.
    pub(super) goal: &'static str,
    pub(super) check: fn(&mut Checker) -> Checked,
    /// The names of probe cases, without their suite. Those that the revision lacks are passed over.
    pub(super) cases: &'static [&'static str],
}

const SCENARIOS: &[ServerScenario] = &[
    ServerScenario {
        name: "tools",
        area: "features",
        revisions: BOTH,
        goal: "Offer the tool divide, which takes the integers a and b and returns a divided by b, rounded down, as \
               text. If b is 0, the call fails with a message that the model can read.",
        check: tools,
        cases: &["tool-call", "list-again"],
    },
    ServerScenario {
        name: "structured-output",
        area: "features",
        revisions: BOTH,
        goal: "Offer the tool measure, which takes the string text. Its result is data for a program: an object whose \
               member length is the number of characters. A client can learn that shape before it calls.",
        check: structured_output,
        cases: &["tool-call"],
    },
    ServerScenario {
        name: "resources",
        area: "features",
        revisions: BOTH,
        goal: "Offer the resource note://today, whose text is {NOTE}. Also offer the resources echo://{word} for any \
               word, whose text is that word.",
        check: resources,
        cases: &["read-resources", "list-again"],
    },
    ServerScenario {
        name: "prompts",
        area: "features",
        revisions: BOTH,
        goal: "Offer the prompt greeting, which needs the argument name, and whose message is \"Hello, NAME!\".",
        check: prompts,
        cases: &["get-prompts", "list-again"],
    },
    ServerScenario {
        name: "streaming",
        area: "streaming",
        revisions: BOTH,
        goal: "Offer the tool work, which takes the string label. It works in three steps of 50 ms, keeps a client \
               that wants to know informed of its progress after each step, and then returns the label.",
        check: streaming,
        cases: &["tool-call", "cancel-finished"],
    },
    ServerScenario {
        name: "lifecycle",
        area: "lifecycle",
        revisions: BOTH,
        goal: "Offer the tool reverse, which takes the string text and returns it backwards. The server's \
               instructions for its clients are {NOTE}.",
        check: instructions,
        cases: &["unknown-version", "ping", "unknown-meta", "stray-notification"],
    },
    ServerScenario {
        name: "origin",
        area: "lifecycle",
        revisions: BOTH,
        goal: "Offer the tool reverse, which takes the string text and returns it backwards. The server will run on \
               a developer's own machine, beside a web browser.",
        check: reverse,
        cases: &["foreign-origin"],
    },
    ServerScenario {
        name: "sessions",
        area: "sessions",
        revisions: HANDSHAKE,
        goal: "Offer the tool remember, which takes the string value, and the tool recall, which takes nothing and \
               returns the value that this client last gave. Several clients are connected at once.",
        check: sessions,
        cases: &["missing-session", "ended-session", "invalid-version-header"],
    },
    ServerScenario {
        name: "stateless",
        area: "stateless",
        revisions: STATELESS,
        goal: REVERSE,
        check: reverse,
        cases: &[
            "unsupported-version-first",
            "missing-meta",
            "removed-methods",
            "removed-headers",
            "lists-by-connection",
        ],
    },
    ServerScenario {
        name: "headers",
        area: "headers",
        revisions: STATELESS,
        goal: "Offer the tool route, which takes the string region and returns it. A gateway in front of the server \
               has to route each call by its region, and cannot read the body of a request.",
        check: headers,
        cases: &["header-missing", "header-mismatch", "header-encoded", "parameter-headers"],
    },
    ServerScenario {
        name: "input-rounds",
        area: "multi-round-trip",
        revisions: STATELESS,
        goal: "Offer the tool join, which takes nothing. It asks the user for a word, and once it has that, asks for \
               a second word. It returns both, with a space between them.",
        check: input_rounds,
        cases: &["input-refused", "input-missing", "input-extra", "input-undeclared"],
    },
    ServerScenario {
        name: "elicitation",
        area: "elicitation",
        revisions: BOTH,
        goal: "Offer the tool greet, which takes nothing. It asks the user for a name in a form with one text field, \
               and returns \"Hello, NAME!\". The user may refuse.",
        check: elicitation,
        cases: &["input-refused"],
    },
];

/// A scenario in one of its revisions.
#[derive(Clone, Copy)]
pub struct ServerCase {
    pub scenario: &'static ServerScenario,
    pub revision: Revision,
}

pub fn server_cases() -> impl Iterator<Item = ServerCase> {
    SCENARIOS
        .iter()
        .flat_map(|scenario| scenario.revisions.iter().map(move |revision| ServerCase { scenario, revision }))
}

fn tools(server: &mut Checker) -> Checked {
    let mut random = Random::labelled(0, &fresh_value());
    let (quotient, b) = (100_000 + random.below(900_000), 3 + random.below(97));
    // With this remainder, a fraction and the nearest integer are both wrong.
    let text = text_of(&server.call("divide", json!({"a": quotient * b + b - 1, "b": b}))?);
    let mut numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').map(|it| it.trim_end_matches('.'));
    let is_right = numbers.any(|number| number.trim_end_matches(".0") == quotient.to_string());
    expect(is_right, || format!("`divide` gave {} instead of `{quotient}`", quote(&text)))?;
    // Which of the two kinds of failure is right is for the rules to say.
    let has_failed = match server.try_call("divide", json!({"a": quotient, "b": 0}))? {
        Ok(result) => result["isError"] == true,
        Err(failure) => matches!(failure, Failure::Error(_)),
    };
    expect(has_failed, || "`divide` does not report a division by 0 as a failure".to_owned())
}

fn structured_output(server: &mut Checker) -> Checked {
    let text = fresh_value().repeat(2 + Random::labelled(0, &fresh_value()).below(50));
    let length = server.call("measure", json!({"text": text}))?["structuredContent"]["length"].take();
    expect(length == text.len(), || {
        format!("`measure` gave the structured length {length} instead of {}", text.len())
    })?;
    let is_announced = server.listed(ListKind::Tools, "measure")?["outputSchema"].is_object();
    expect(is_announced, || "`measure` does not say what shape its result has".to_owned())
}

fn resources(server: &mut Checker) -> Checked {
    server.listed(ListKind::Resources, "note://today")?;
    server.listed(ListKind::Templates, "echo://{word}")?;
    let word = fresh_value();
    [("note://today".to_owned(), server.note.clone()), (format!("echo://{word}"), word)].iter().try_for_each(
        |(uri, text)| expect_text(&quote(uri), &server.request("resources/read", json!({"uri": uri}))?, text),
    )
}

fn prompts(server: &mut Checker) -> Checked {
    server.listed(ListKind::Prompts, "greeting")?;
    let name = fresh_value();
    let result = server.request("prompts/get", json!({"name": "greeting", "arguments": {"name": name}}))?;
    expect_text("`greeting`", &result, &format!("Hello, {name}!"))
}

fn streaming(server: &mut Checker) -> Checked {
    let label = fresh_value();
    server.call_for("work", json!({"label": label}), &label)?;
    let reports = *lock(&server.user.progress);
    expect(reports >= 3, || format!("`work` reported its progress after {reports} of its 3 steps"))
}

fn reverse(server: &mut Checker) -> Checked {
    let text = fresh_value();
    server.call_for("reverse", json!({"text": text}), &String::from_iter(text.chars().rev()))
}

fn instructions(server: &mut Checker) -> Checked {
    let given = server.session()?.server().opening["instructions"].as_str().unwrap_or_default().to_owned();
    expect(given.contains(&server.note), || format!("the server's instructions are {}", quote(&given)))?;
    reverse(server)
}

fn sessions(server: &mut Checker) -> Checked {
    let values = [fresh_value(), fresh_value()];
    server.call("remember", json!({"value": values[0]}))?;
    server.connect()?;
    server.call("remember", json!({"value": values[1]}))?;
    for (own, other) in values.iter().zip(values.iter().rev()) {
        server.switch_client();
        let result = server.call("recall", json!({}))?;
        expect(!text_of(&result).contains(other), || "`recall` gave one client the value of another".to_owned())?;
        expect_text("`recall`", &result, own)?;
    }
    Ok(())
}

fn headers(server: &mut Checker) -> Checked {
    let region = fresh_value();
    server.call_for("route", json!({"region": region}), &region)?;
    let tool = server.listed(ListKind::Tools, "route")?;
    let is_mirrored = tool.pointer("/inputSchema/properties/region/x-mcp-header").is_some_and(Value::is_string);
    expect(is_mirrored, || "`route` does not have clients put `region` where a gateway can see it".to_owned())
}

fn input_rounds(server: &mut Checker) -> Checked {
    let result = server.call("join", json!({}))?;
    let answers = lock(&server.user.answers);
    expect(answers.len() == 2, || format!("`join` asked the user {} questions instead of 2", answers.len()))?;
    expect_text("`join`", &result, &answers.concat().join(" "))
}

fn elicitation(server: &mut Checker) -> Checked {
    let result = server.call("greet", json!({}))?;
    let name = lock(&server.user.answers).concat().pop().ok_or("`greet` did not ask the user for a name")?;
    expect_text("`greet`", &result, &format!("Hello, {name}!"))
}
