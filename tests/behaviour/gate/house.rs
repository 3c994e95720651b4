use serde_json::{Value, json};

use super::{Project, backwards, repository_file, transcript};

const RULES: &str = "--house-rules rules.toml --select house";

fn rule(rest: &str) -> String {
    format!("[[rule]]\nname = 'ours'\nmessage = 'Do it our way'\non = 'request'\n{rest}")
}

#[test]
fn a_house_rule_shows_like_a_built_in_one() {
    let project = Project::of(backwards());
    project.write("rules.toml", repository_file("tests/samples/house-rules-v1.toml"));
    let run = project.lint(RULES);
    run.finds(1, &["result-empty"]);
    let found = &run.report()["findings"][0];
    assert_eq!([&found["level"], &found["severity"], &found["side"]], ["advice", "error", "server"]);
    assert_eq!([&found["help"], &found["spec"]], ["Return a line of text.", "https://example.com/guide"]);
    assert_eq!(run.each("/findings/0/occurrences", "pointer"), ["/result/content"]);

    project.write("mcplint.toml", "house-rules = 'rules.toml'\nseverity.house = 'warning'");
    assert_eq!(project.lint(RULES).each("/findings", "severity"), ["warning"]);
    assert!(project.run("lint run.txt").stdout.contains("the server breaks a house rule"));
    assert!(project.run("rules").stdout.contains("house\n  result-empty"));
    assert!(project.run("explain result-empty").stdout.contains("Return a line of text."));
}

#[test]
fn a_house_rule_moves_no_score() {
    let project = Project::of(backwards());
    project.write("rules.toml", repository_file("tests/samples/house-rules-v1.toml"));
    let scores = |flags| project.lint(flags).report()["scores"].take();
    assert_eq!(scores("--ignore progress --house-rules rules.toml"), scores("--ignore progress"));
}

#[test]
fn the_example_rules_judge_definitions_and_calls() {
    let project = Project::new();
    project.write("rules.toml", repository_file("examples/house-rules/tools.toml"));
    let lint = |argument: Value, confirm: bool, result: Value| {
        let schema = json!({"type": "object", "properties": {"confirm": argument}});
        let tool = json!({"name": "drop", "description": "Drops the table.", "inputSchema": schema, "annotations": {"destructiveHint": true}});
        let params = json!({"name": "drop", "arguments": {"confirm": confirm}});
        project.write(
            "run.txt",
            transcript(2, &[("tools/list", json!({}), json!({"tools": [tool]})), ("tools/call", params, result)]),
        );
        project.lint(RULES)
    };
    let (described, done) = (|| json!({"description": "Really"}), || json!({"content": []}));
    lint(described(), true, done()).finds(0, &[]);
    lint(described(), false, json!({"content": [], "isError": true})).finds(0, &[]);
    lint(json!({}), true, done()).finds(1, &["tool-undocumented"]);
    let run = lint(described(), false, done());
    run.finds(1, &["destructive-call-unconfirmed"]);
    assert_eq!(run.each("/findings/0/occurrences", "pointer"), ["/params/arguments/confirm"]);
    assert_eq!(run.each("/findings", "side"), ["server"]);
}

#[test]
fn a_rule_abstains_where_what_it_names_is_unknown() {
    let project = Project::of(backwards());
    project.write("run.har", repository_file("tests/samples/session.har"));
    let outcomes = |file: &str, rest: &str| {
        project.write("rules.toml", rule(rest));
        project.run(&format!("lint {file} --format json {RULES}")).each("/coverage", "status")
    };
    let needing = |header: &str| format!("path = '$.headers.request'\nschema.required = ['{header}']");
    assert_eq!(outcomes("run.har", &needing("accept")), ["passed"]);
    assert_eq!(outcomes("run.har", &needing("traceparent")), ["failed"]);
    assert!(outcomes("run.txt", &needing("traceparent")).is_empty());
    // The tools were never listed.
    assert!(outcomes("run.txt", "when = '!$.tool.title'\npath = '$.message'\nschema = false").is_empty());
    assert_eq!(outcomes("run.txt", "path = '$.message'\nschema = '{\"maxProperties\": 1}'"), ["failed"]);
}

#[test]
fn a_rule_that_could_not_work_is_refused() {
    let project = Project::of(backwards());
    let with_schema = |schema: &str| rule(&format!("path = '$.message'\nschema = {schema}"));
    for (text, complaint) in [
        (rule("path = '$.params.name'\nschema = true"), "rules.toml:5:8: paths start at `$.message`"),
        (rule("when = '$.tool ='"), ":5:8: this is not a JSONPath condition"),
        (rule("method = 'tool/call'"), ":5:10: did you mean `tools/call`?"),
        (rule("methods = 'ping'"), ":5:1: unknown key `methods`; did you mean `method`?"),
        (rule("path = '$.headers.request'\nschema.required = ['X-Tenant']"), "in lower case"),
        (with_schema("{ maxlength = 1 }"), "did you mean `maxLength`?"),
        (with_schema("{ type = 'text' }"), ":6:10: `schema/type`"),
        (with_schema("{ pattern = '(' }"), "cannot be applied"),
        (with_schema("{ '$ref' = 'other.json' }"), "cannot be applied"),
        (with_schema("true").replace("ours", "stray-output"), ":2:8: `stray-output` names another rule"),
        (with_schema("true\n").repeat(2), ":8:8: `ours` names another rule"),
    ] {
        project.write("rules.toml", text);
        project.lint(RULES).refuses(complaint);
    }
}
