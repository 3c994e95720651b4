//! The list of scenarios, and how it answers to the ledger.

use std::collections::BTreeSet;

use super::{Room, assert_refused, items, json, text};

const LEDGERS: [(&str, &str); 2] = [
    ("2026-07-28", include_str!("../../../rules/ledger/2026-07-28.tsv")),
    ("2025-11-25", include_str!("../../../rules/ledger/handshake-era.tsv")),
];
const AUTHORIZATION_LEDGER: &str = include_str!("../../../rules/ledger/authorization.tsv");
/// The revision, the clause and why no scenario reaches it.
const UNREACHED: &str = include_str!("unreached.tsv");

/// The clauses of 2025-11-25 and 2026-07-28 that bind a client and show only when provoked.
fn provoked_client_clauses() -> BTreeSet<(&'static str, &'static str)> {
    let of_ledger = |(revision, ledger): (&'static str, &'static str)| {
        let header = Vec::from_iter(ledger.lines().next().unwrap().split('\t'));
        ledger.lines().skip(1).filter_map(move |row| {
            let field = |name| row.split('\t').nth(header.iter().position(|column| *column == name)?);
            let applies = field("revisions").is_none_or(|revisions| revisions.contains(revision));
            (applies && field("seen")? == "provoked" && field("side")? != "server").then_some((revision, field("id")?))
        })
    };
    LEDGERS.into_iter().flat_map(of_ledger).collect()
}

#[test]
fn every_provoked_client_clause_has_a_scenario_or_a_reason() {
    let listed = Room::new().listed();
    let claims =
        listed.iter().flat_map(|one| items(&one["clauses"]).iter().map(|id| (text(&one["revision"]), text(id))));
    let reached = BTreeSet::from_iter(claims);
    let excuses = UNREACHED.lines().map(|row| Vec::from_iter(row.split('\t')));
    let excused = BTreeSet::from_iter(excuses.filter(|row| !row[2].is_empty()).map(|row| (row[0], row[1])));
    assert_eq!(&provoked_client_clauses() - &reached, excused);
    let ledgers = [LEDGERS[0].1, LEDGERS[1].1, AUTHORIZATION_LEDGER];
    for (_, id) in reached {
        assert!(ledgers.iter().any(|ledger| ledger.contains(&format!("\n{id}\t"))), "{id} is in no ledger");
    }
}

#[test]
fn names_are_unique_and_the_manual_has_each() {
    let (listed, manual) = (Room::new().listed(), include_str!("../../../docs/exam-scenarios.md"));
    assert_eq!(BTreeSet::from_iter(listed.iter().map(|one| text(&one["name"]))).len(), listed.len());
    for one in listed.iter().filter(|one| one["area"] != "authorization") {
        let (name, revision) = text(&one["name"]).split_once('@').unwrap();
        assert_eq!(revision, one["revision"]);
        assert!(manual.contains(&format!("| `{name}`")), "docs/exam-scenarios.md lacks {name}");
    }
}

#[test]
fn scenarios_are_chosen_by_name_area_and_revision() {
    let chosen = |flags: &[&str]| {
        let listing = json(&Room::new().exam(&["--list", "--format", "json"]).args(flags).output().unwrap());
        Vec::from_iter(items(&listing["scenarios"]).iter().map(|one| text(&one["name"]))).join(" ")
    };
    assert_eq!(chosen(&["--scenario", "tools_call"]), "tools_call@2025-11-25 tools_call@2026-07-28");
    assert_eq!(chosen(&["--scenario", "Tools_Call@2026-07-28"]), "tools_call@2026-07-28");
    assert_eq!(chosen(&["--area", "stateless,headers", "--revision", "2025-11-25"]), "sessionless@2025-11-25");
}

#[test]
fn the_revision_chooses_scenarios_and_does_not_forbid_falling_back() {
    let output = Room::new().sit(&["--scenario", "era-fallback", "--revision", "2026-07-28"], "");
    assert_eq!(output.status.code(), Some(0), "{output:?}");
}

#[test]
fn a_job_that_cannot_be_done_exits_with_2_and_says_why() {
    let cases: [(&[&str], &str); 7] = [
        (&["--", "./no-such-client"], "cannot start the client `./no-such-client`"),
        (&[], "name the client's command after --"),
        (&["--scenario", "tool_call", "--", "x"], "did you mean `tools_call`?"),
        (&["--area", "headers", "--revision", "2025-11-25", "--", "x"], "no scenario fits"),
        (&["--timeout", "0", "--", "x"], "seconds above 0"),
        (&["--serve", "sse-retry", "--stdio"], "serve it without --stdio"),
        (&["--list", "--format", "sarif"], "only the formats text, json and markdown"),
    ];
    for (flags, complaint) in cases {
        assert_refused(&Room::new().exam(flags).output().unwrap(), complaint);
    }
}
