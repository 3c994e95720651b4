use serde_json::{Value, json};

use super::{Folder, assert_holds};
use crate::support::traffic::{self, RULE};

fn server(folder: &Folder, flags: &str) -> Value {
    folder.lint(&format!("--format json --side server {flags}")).json()["scores"][0].clone()
}

#[test]
fn a_score_follows_from_the_exercised_rules() {
    let report = Folder::faulty().lint("--format json").json();
    let count = |level: &str, statuses: &[&str]| {
        let is_counted = |tally: &&Value| statuses.iter().any(|status| tally["status"] == *status);
        let tallies = report["coverage"].as_array().unwrap().iter().filter(is_counted);
        tallies.filter(|tally| tally["side"] == "server" && tally["level"] == level).count()
    };
    let (musts, shoulds) = (count("must", &["passed", "failed"]), count("should", &["passed"]));
    let [client, server] = [&report["scores"][0], &report["scores"][1]];
    assert_eq!(server["must"], json!({"passed": musts - 1, "exercised": musts}));
    assert_eq!([&server["base"], &server["strict"]], [70 * (musts - 1) / musts + 30, 0]);
    assert_eq!(server["exercised"], musts + shoulds);
    assert!(server["applicable"].as_u64() > server["exercised"].as_u64());
    assert_eq!([&client["score"], &client["strict"]], [100, 100]);
    let weak = server["areas"].as_array().unwrap().iter().filter(|area| area["score"] != 100);
    assert_eq!(Vec::from_iter(weak.map(|area| &area["area"])), ["progress"]);
}

#[test]
fn the_summary_and_the_badge_show_it_beside_how_much_was_exercised() {
    let folder = Folder::faulty();
    let scored = server(&folder, "");
    let (mark, exercised, all) = (format!("C {}", scored["score"]), &scored["exercised"], &scored["applicable"]);
    let text = folder.lint("--badge badge.svg").stdout;
    assert_holds(
        &text,
        &[&format!("score   {mark}; an error allows at most a C; "), &format!("{exercised} of {all} rules exercised")],
    );
    assert_holds(&text, &["score   A 100; "]);
    assert_holds(
        &folder.read("badge.svg"),
        &[">MCP server<", &format!(">{mark}<"), &format!(">{exercised}/{all} rules<")],
    );
}

#[test]
fn neither_a_baseline_nor_a_severity_moves_it() {
    let folder = Folder::faulty();
    folder.write("mild.toml", &format!("[severity]\n{RULE} = \"advice\"\n"));
    let plain = server(&folder, "");
    assert_eq!(server(&folder, "--baseline known.json --update-baseline"), plain);
    assert_eq!(server(&folder, "--config mild.toml"), plain);
}

#[test]
fn min_score_gates_each_judged_side() {
    let folder = Folder::faulty();
    let score = server(&folder, "")["score"].as_u64().unwrap();
    let gated = |flags: &str| folder.lint(&format!("--fail-on never {flags}"));
    assert_eq!(gated(&format!("--min-score {score}")).code, 0);
    assert_eq!(gated("--min-score 100 --side client").code, 0);
    for format in ["junit", "github", "markdown", "html"] {
        let run = gated(&format!("--min-score {} --format {format}", score + 1));
        assert_eq!(run.code, 1);
        for text in [run.stdout, run.stderr] {
            assert_holds(&text, &[&format!("the server scores {score}, below the minimum of {}", score + 1)]);
        }
    }
    folder.write("high.toml", "min-score = 100\n");
    assert_eq!([gated("--config high.toml").code, gated("--config high.toml --min-score 0").code], [1, 0]);
    folder.write("high.toml", "min-score = 101\n");
    assert_holds(&gated("--config high.toml").stderr, &["from 0 to 100"]);
}

#[test]
fn min_score_is_not_met_by_having_no_score() {
    let run = Folder::with(&traffic::calls(&[1])).lint("--min-score 50 --select sampling");
    assert_eq!(run.code, 2);
    assert_holds(&run.stderr, &["no MUST or SHOULD was exercised"]);
}
