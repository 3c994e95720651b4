//! `doctor` shows no secret of an entry, replaces no file of one, and is gentle with a slow server.

use super::*;

#[test]
fn a_secret_in_the_wrong_place_of_an_entry_is_not_shown() {
    let (home, key) = (Home::new(), "qzqz8f7e6d5c4b3a2918");
    let mut echoing = home.server("echoing", &[&format!("get.{key}")]);
    echoing["args"] = json!(["echoing", format!("--db=postgres://app:{key}@db/app")]);
    home.claude_code(json!({
        "echoing": echoing,
        "url": {"command": format!("http://127.0.0.1:1/s/{key}/mcp")},
        "braces": home.entry("braces", json!({"env": {"API_KEY": format!("${{{key}}}")}})),
    }));
    let run = home.run("doctor claude-code");
    let written = run.stdout + &String::from_iter(home.captures().iter().map(|it| fs::read_to_string(it).unwrap()));
    assert!(written.contains("its `command` is a URL") && !written.contains("qzqz"), "{written}");

    let headers = json!({format!("Authorization: Bearer {key}"): ""});
    home.claude_code(json!({"header": {"type": "http", "url": "http://127.0.0.1:1/mcp", "headers": headers}}));
    let run = home.run("attach claude-code");
    let said = run.stdout + &run.stderr;
    assert!(said.contains("cannot carry the header `Authorization:`"), "{said}");
}

#[test]
fn no_report_replaces_a_file_that_an_entry_names() {
    let home = Home::new();
    let members = json!({"cwd": "sub", "args": ["--db=db.txt", "${workspaceFolder}/a.txt"], "envFile": "env.txt"});
    home.write("project/.vscode/mcp.json", json!({"servers": {"notes": home.entry("notes", members)}}));
    for name in ["env.txt", "a.txt", "sub/db.txt"] {
        home.write(&format!("project/{name}"), "A=1");
        let run = home.run(&format!("doctor vscode -o {name}"));
        assert!(run.code == 2 && run.stderr.contains("both an input"), "{name}: {}", run.stderr);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_that_is_slow_to_start_is_started_once() {
    let home = Home::new();
    home.claude_code(json!({"slow": home.server("slow", &["find"])}));
    home.first("slow", "echo >>\"$own.launches\"; sleep 5");
    assert_eq!(outcome(&home.doctor("claude-code").1, "slow")["status"], "worked");
    assert_eq!(fs::read_to_string(home.path.join("bin/slow.launches")).unwrap(), "\n");
}

#[test]
fn a_server_that_is_slow_to_answer_keeps_its_first_connection() {
    let home = Home::new();
    home.claude_code(json!({"slow": home.server("slow", &["find"])}));
    let slow = r#"read() { command read "$@" && case $line in *'"initialize"'*) sleep 5 ;; esac; }"#;
    home.first("slow", slow);
    let (code, report) = home.doctor("claude-code");
    assert_eq!((code, &outcome(&report, "slow")["opened"]["revision"]), (0, &json!("2025-11-25")));
    let [capture] = &home.captures()[..] else { panic!("no single capture") };
    assert!(!fs::read_to_string(capture).unwrap().contains("server/discover"));
}
