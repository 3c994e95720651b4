//! Wire text, and the name of a file, stay text in every format.

use serde_json::json;

use super::{Folder, Run, assert_holds, preamble};
use crate::support::traffic;

const PAYLOADS: [&str; 7] = [
    "<img src=x onerror=a()>\"'&",
    "</pre>]]><!--<b>",
    "\n::stop-commands::x\r::error::y",
    "##[error]x ##vso[task.x]%0A",
    "\x1b[2J\x1b]0;x\x07\u{9b}\x7f\u{202e}\u{ffff}\0",
    "`[a](https://b.test)`|![c](d)",
    "``` {0} **x** \\",
];
#[cfg(unix)]
const NAME: &str = "::x,y=<img src=x>]]>##[error]%0A\n\x1b[2J`|[a](b).jsonl";
#[cfg(not(unix))]
const NAME: &str = "x,y=##[error]%0A`[a](b).jsonl";

/// Each payload is a peer's name, a tool's, a key, a stray line and a line of stderr.
fn lint(format: &str) -> Run {
    let mut records = preamble() + &traffic::opening().replace("notes\\\"", "<img src=x>|##[error]\\\"");
    for (payload, id) in PAYLOADS.into_iter().zip(10..) {
        let result = json!({"content": [{"type": payload}], "_meta": {payload: 1}});
        records += &traffic::call(100, id, payload, "x");
        records += &traffic::message(101, "server", json!({"id": id, "result": result}));
        records += &traffic::frame(102, "server", "line", payload);
        records += &traffic::frame(103, "server", "stderr", payload);
    }
    let folder = Folder::with("");
    folder.write(NAME, &records);
    let run = folder.run(&["lint", NAME, "--format", format, "--report", "again.txt"]);
    assert_eq!(run.code, 1, "{}", run.stderr);
    run
}

#[test]
fn no_format_holds_an_escape_code_or_a_workflow_command() {
    for format in ["text", "concise", "json", "sarif", "junit", "github", "markdown", "html"] {
        let Run { stdout, stderr, .. } = lint(format);
        assert_holds(&stdout, &["img src=x"]);
        for line in stdout.split('\n').chain(stderr.split('\n')) {
            let is_raw = |c: char| c.is_control() && c != '\t' || matches!(c, '\u{202e}' | '\u{ffff}');
            assert!(!line.contains(is_raw) && !line.contains("##[") && !line.contains("##vso["), "{format}: {line}");
            let is_ours = format == "github" && line.contains(" title=mcplint (");
            assert!(is_ours || !line.trim_start().starts_with("::"), "{format}: {line}");
        }
    }
}

#[test]
fn json_loses_nothing_by_it() {
    let report = lint("json").json();
    let findings = report["findings"].as_array().unwrap().iter();
    let pointers = findings.flat_map(|found| found["occurrences"].as_array().unwrap()).map(|seen| &seen["pointer"]);
    let pointers = Vec::from_iter(pointers.map(|pointer| pointer.as_str().unwrap()));
    for payload in [PAYLOADS[3], PAYLOADS[4]] {
        assert!(pointers.iter().any(|pointer| pointer.ends_with(payload)), "{payload:?} in {pointers:?}");
    }
}

#[test]
fn markup_gains_no_element() {
    for (format, escaped) in [("junit", ["&lt;img src=x", "]]&gt;"]), ("html", ["&#60;img src=x", "]]&#62;"])] {
        let text = lint(format).stdout;
        assert_holds(&text, &escaped);
        assert!(!["<img", "<!--", "]]>"].iter().any(|markup| text.contains(markup)), "{text}");
    }
}

#[test]
fn an_annotation_gains_no_property_and_no_line() {
    let (text, findings) =
        (lint("github").stdout, lint("sarif").json()["runs"][0]["results"].as_array().unwrap().len());
    let shape =
        regex::Regex::new(r"(?m)^::(error|warning|notice) title=[^:,]+,file=[^:,]+,line=\d+,col=\d+::").unwrap();
    assert_eq!(shape.find_iter(&text).count(), findings, "{text}");
    assert_holds(&text, &["%250A"]);
}

#[test]
fn markdown_has_markup_only_inside_code() {
    let text = lint("markdown").stdout;
    let inert = regex::Regex::new(r"(?m)^```text\n\|.*\n\|.*\n```$|\\[[:punct:]]|`[^`\n]+`").unwrap();
    let ours = regex::Regex::new(r"\[source\]\(<https://[^>]+>\)|</?(details|summary)>").unwrap();
    let live = ours.replace_all(&inert.replace_all(&text, ""), "").into_owned();
    assert!(!live.contains(['<', '[', '`']) && !live.contains("**x**"), "{live}");
    assert!(
        live.lines().filter(|line| line.starts_with('|')).all(|row| [4, 7].contains(&row.matches('|').count())),
        "{live}"
    );
}

#[test]
fn sarif_gains_no_link_and_no_placeholder() {
    let log = lint("sarif").json();
    for result in log["runs"][0]["results"].as_array().unwrap() {
        let places = result["relatedLocations"].as_array().unwrap().iter().chain([&result["locations"][0]]);
        for place in places.clone().chain([result]) {
            let text = place["message"]["text"].as_str().unwrap();
            assert!(!text.contains("](") && !text.replace("{{", "").contains('{'), "{text}");
        }
        for uri in places.map(|place| place["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap()) {
            assert!(uri.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '%' | '.')), "{uri}");
        }
    }
}
