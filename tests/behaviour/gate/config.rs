use serde_json::json;

use super::{BACKWARDS, Project, backwards, call, faulty_call, faulty_listing, repository_file, transcript};

#[test]
fn the_nearest_file_above_applies_unless_another_or_none_is_asked_for() {
    let project = Project::new();
    project.write("mcplint.toml", "ignore = 'progress'");
    project.write("a/b/run.txt", backwards());
    project.write("a/other.toml", "fail-on = 'never'");
    let lint = |flags: &str| project.run_in("a/b", &format!("lint run.txt --format json {flags}"));
    lint("").finds(0, &[]);
    lint("--no-config").finds(1, &[BACKWARDS]);
    lint("--config ../other.toml").finds(0, &[BACKWARDS]);
    lint("--config absent.toml").refuses("absent.toml does not exist");
    project.write("a/mcplint.toml", "");
    lint("").finds(1, &[BACKWARDS]);
}

#[test]
fn flags_win() {
    let project = Project::of(backwards());
    for (setting, flags, codes) in [
        ("fail-on = 'never'", "--fail-on error", [0, 1]),
        ("side = 'client'", "--side server", [0, 1]),
        ("ignore = 'progress-not-increasing'", "--select progress", [0, 1]),
        ("select = 'progress-not-increasing'", "--ignore progress", [1, 0]),
        ("revision = '2026-07-28'\nselect = 'tools'", "--revision 2025-06-18", [1, 0]),
        ("baseline = 'absent.json'", "--no-baseline", [2, 1]),
    ] {
        project.write("mcplint.toml", setting);
        assert_eq!([project.lint("").code, project.lint(flags).code], codes, "{setting}");
    }
}

#[test]
fn a_severity_changes_the_exit_code_but_not_the_level() {
    let project = Project::of(backwards());
    project.write("mcplint.toml", "[severity]\nprogress-not-increasing = 'warning'\nprogress = 'advice'");
    let run = project.lint("");
    run.finds(0, &[BACKWARDS]);
    assert_eq!([run.each("/findings", "severity"), run.each("/findings", "level")], [["warning"], ["must"]]);
}

#[test]
fn an_exception_covers_only_its_tools_and_methods_and_is_owned_up_to() {
    let project =
        Project::of(transcript(2, &[faulty_listing(&["old_a", "new"]), faulty_call("old_a"), faulty_call("new")]));
    let left = |filter: &str| {
        project.write("mcplint.toml", format!("[[exception]]\nrule = 'shape'\nreason = 'Goes in May'\n{filter}"));
        project.lint("").report()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found["count"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(
        ["", "method = 'tools/list'", "tool = 'old_*'", "tool = 'old_*'\nmethod = '*/call'"].map(left),
        [0, 2, 2, 3]
    );
    let said = "an exception covers 1 occurrence of required-member-missing by the server: Goes in May";
    assert!(project.run("lint run.txt").stdout.contains(said));
}

#[test]
fn limits_move_the_advice() {
    let project =
        Project::of(transcript(2, &[call("a", json!({"content": [{"type": "text", "text": "x".repeat(2000)}]}))]));
    project.lint("").finds(0, &[]);
    project.write("mcplint.toml", "[limits]\nresult-bytes = 1000");
    project.lint("").finds(0, &["result-huge"]);
}

#[test]
fn redaction_holds_for_every_reader_and_flags_add_to_it() {
    let project = Project::of(transcript(2, &[call("a", json!({"content": "acct_4711 pin_99"}))]));
    project.write("mcplint.toml", r"redact.patterns = ['acct_\d+']");
    for command in ["lint run.txt", "watch --headless run.txt", "export run.txt --format messages"] {
        let shown = project.run(command).stdout;
        assert!(shown.contains("pin_99") && !shown.contains("acct_4711"), "{shown}");
    }
    let shown = project.run("export run.txt --format messages --redact-pattern pin_..").stdout;
    assert!(shown.contains("content") && !shown.contains("pin_99") && !shown.contains("acct_4711"), "{shown}");
    assert!(project.run("lint run.txt --keep-secrets").stdout.contains("acct_4711"));
}

#[cfg(unix)]
#[test]
fn wrap_redacts_as_configured_and_outlives_a_broken_file() {
    let project = Project::new();
    project.write("secret", "acct_4711\n");
    project.write("mcplint.toml", r"redact.patterns = ['acct_\d+']");
    assert_eq!(project.run("wrap --capture run.jsonl -- cat secret").stdout, "acct_4711\n");
    assert!(project.read("run.jsonl").contains("redacted-") && !project.read("run.jsonl").contains("acct_4711"));

    project.write("mcplint.toml", "redact.pattern = 'x'");
    let run = project.run("wrap --capture other.jsonl -- cat secret");
    assert_eq!((run.code, &*run.stdout), (0, "acct_4711\n"));
    assert!(run.stderr.contains("unrecorded") && !project.0.path().join("other.jsonl").exists());
}

#[test]
fn a_mistake_gets_its_position_and_the_next_step() {
    let project = Project::of(backwards());
    for (text, complaint) in [
        ("\nfail_on = 'never'", "mcplint.toml:2:1: unknown key `fail_on`; did you mean `fail-on`?"),
        ("[limits]\n  tool = 1", ":2:3: unknown key `tool`; did you mean `tools`?"),
        (
            "ignore = [\n 'tools', 'stray-ouptut']",
            ":2:11: unknown rule or area `stray-ouptut`; did you mean `stray-output`?",
        ),
        ("[severity]\nsecurty = 'error'", ":2:1: unknown rule or area `securty`; did you mean `security`?"),
        ("[severity]\nsecurity = 'warn'", ":2:12: unknown severity `warn`; did you mean `warning`?"),
        ("[[exception]]\nrule = 'tools'", ":1:1: this table lacks the key `reason`"),
        ("[[exception]]\nrule = 'tools'\nreason = ' '", ":3:10: this is empty"),
        ("[exception]\nrule = 'tools'", "[[exception]]"),
        ("revision = 2026-07-28", ":1:12: invalid type: map, expected text in quotes"),
        ("limits.tools = 0", "expected a whole number above 0"),
        ("```toml\n```", "Markdown fence"),
        ("side = “server”", "use straight quotes"),
        (r#"redact.patterns = ["\d"]"#, "'single quotes'"),
        ("redact.paths = ['params']", ":1:17: this is not a JSONPath"),
        ("version = 2\nnovelty = 1", ":1:11: it is in version 2"),
    ] {
        project.write("mcplint.toml", text);
        project.lint("").refuses(complaint);
    }
}

#[test]
fn init_writes_a_starter_that_works_as_it_is_and_with_every_setting_on() {
    let project = Project::of(backwards());
    project.write("new/run.txt", backwards());
    assert_eq!(project.run_in("new", "init").code, 0);
    project.run_in("new", "lint run.txt --format json").finds(1, &[BACKWARDS]);
    project.run_in("new", "init").refuses("mcplint.toml exists");

    project.write("mcplint.toml", project.read("new/mcplint.toml").replace("\n# ", "\n"));
    project.lint("--no-baseline").finds(1, &["required-revision-unused"]);
}

#[test]
fn files_of_version_1_mean_the_same_however_they_are_saved() {
    let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let ways: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n\r\n").into(),
        utf16,
    ];
    let project = Project::of(backwards());
    for save in ways {
        for name in ["config-v1.toml", "baseline-v1.json", "house-rules-v1.toml"] {
            project.write(&format!("ci/{name}"), save(&repository_file(&format!("tests/samples/{name}"))));
        }
        let run = project.lint("--config ci/config-v1.toml");
        run.finds(0, &[]);
        assert_eq!(run.each("/excepted", "reason"), ["The café's oven has nothing to say"]);
        assert_eq!(run.each("/baseline/accepted", "rule"), [BACKWARDS]);
        assert_eq!(run.each("/baseline/untested", "target"), ["crème"]);
    }
    project.write("mcplint.toml", b"# caf\xe9");
    project.lint("").refuses("save it as UTF-8");
}
