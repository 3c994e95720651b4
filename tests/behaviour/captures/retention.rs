//! Retention removes only what mcplint wrote, under the name that mcplint gave it.

use super::*;

const HEADER: &str = "{\"type\":\"capture\",\"version\":1,\"creator\":{\"name\":\"mcplint\",\"version\":\"0\"},\
                      \"source\":\"exam\",\"case\":\"tools/call@2025-11-25\"}\n";
const CASE: &str = r#"{"mcplintCase":1,"rule":"server-crashed"}"#;

#[test]
fn a_renamed_capture_stays() {
    let project = Project::new();
    project.write(".mcplint/settings.toml", "retention.captures = 0");
    let renamed = ["KEEP-20260101-000000-1", "KEEP-wrap-20260101-000000-1", "wrap-20260101-000000-+1", "wrap.bug"];
    for stem in renamed.iter().chain(&["wrap-20260101-000000-1", "proxy-20260101-000000-1", "demo-20260101-000000-1"]) {
        project.write(&format!(".mcplint/captures/{stem}.jsonl"), HEADER);
    }
    project.write(".mcplint/captures/wrap-20260101-000000-1.jsonl.trimming", HEADER);
    project.run("mcplint wrap -- true");
    let mut left = project.names(".mcplint/captures");
    left.retain(|name| name.contains("20260101") || name.contains("bug"));
    assert_eq!(left, renamed.map(|stem| format!("{stem}.jsonl")));
}

#[test]
fn an_oversized_capture_does_not_evict_the_others() {
    let project = Project::new();
    project.write(".mcplint/settings.toml", "retention.megabytes = 1");
    let path = |number| format!(".mcplint/captures/wrap-20260101-000000-{number}.jsonl");
    for (number, size) in [(1, 100), (2, 2 << 20), (3, 100), (4, 2 << 20)] {
        project.write(&path(number), &(HEADER.to_owned() + &" ".repeat(size)));
    }
    project.run("mcplint wrap -- true");
    assert_eq!([1, 2, 3].map(|number| project.path(&path(number)).exists()), [true, false, true]);
}

#[test]
fn a_folder_that_was_renamed_or_holds_a_users_file_stays() {
    let project = Project::new();
    let ours = [
        ("capture-1.jsonl", HEADER),
        ("server-crashed.json", CASE),
        ("server-crashed.2.json", CASE),
        ("tools-call@2025-11-25.jsonl", HEADER),
        ("tools-call@2025-11-25.log", "the client's output"),
        ("wrap-20200101-000000-1.jsonl", HEADER),
    ];
    let plant = |folder: &str| {
        ours.iter().for_each(|(name, text)| project.write(&format!(".mcplint/runs/{folder}/{name}"), text));
    };
    let mut kept = ["KEEP-run-20200101-000000-1", "run-1-bug", "run-20200101-000000-1-keep"].map(String::from).to_vec();
    kept.iter().for_each(|folder| plant(folder));
    let theirs = [
        ("notes.md", "mine"),
        ("notes.json", "{}"),
        ("my.log", "mine"),
        (".hidden", "mine"),
        ("capture-2.jsonl", "mine"),
        ("KEEP-capture-1.jsonl", HEADER),
        ("best-case.json", CASE),
        ("more/capture-1.jsonl", HEADER),
    ];
    for (number, (name, text)) in theirs.iter().enumerate() {
        let folder = format!("run-20200102-000000-{number}");
        plant(&folder);
        project.write(&format!(".mcplint/runs/{folder}/{name}"), text);
        kept.push(folder);
    }
    (10..40).for_each(|number| plant(&format!("run-20200103-000000-{number}")));
    kept.extend((21..40).map(|number| format!("run-20200103-000000-{number}")));
    kept.sort();

    project.run("mcplint run -- true");
    assert_eq!(project.names(".mcplint/runs"), kept);
    assert!(kept.iter().all(|folder| project.names(&format!(".mcplint/runs/{folder}")).len() >= ours.len()));
}
