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
