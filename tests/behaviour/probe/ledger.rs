//! No clause that needs a provocation is forgotten.

use std::collections::BTreeSet;

use super::{each, report_of, tables};
use crate::support::mcplint;

#[test]
fn every_provoked_clause_of_a_server_has_a_case_or_a_reason() {
    let coverage = report_of(&mcplint().args(["rules", "--coverage", "--format", "json"]).output().unwrap());
    let mut decided = coverage["clauses"].clone();
    decided.as_array_mut().unwrap().retain(|clause| clause["waived"].is_null());
    let decided = BTreeSet::from_iter(each(&decided, "id"));
    let ledgers = [
        include_str!("../../../rules/ledger/2026-07-28.tsv"),
        include_str!("../../../rules/ledger/handshake-era.tsv"),
        include_str!("../../../rules/ledger/apps.tsv"),
    ];
    let rows = ledgers.iter().flat_map(|ledger| ledger.lines()).map(|row| Vec::from_iter(row.split('\t')));
    let provoked =
        BTreeSet::from_iter(rows.filter(|row| row.contains(&"provoked") && !row.contains(&"client")).map(|row| row[0]));

    let mut listed = BTreeSet::new();
    let entries = include_str!("provoked.txt").lines().filter(|line| !line.starts_with('#'));
    for (case, clauses) in entries.filter_map(|line| line.split_once(": ")) {
        listed.extend(clauses.split(' '));
        let Some((suite, name)) = case.split_once('/') else { continue };
        let mut faults = tables().into_iter().filter(|table| table.suite == suite).flat_map(|table| table.faults);
        assert!(faults.any(|fault| fault.case == name), "there is no case {case}");
    }
    let forgotten = Vec::from_iter(provoked.intersection(&decided).filter(|id| !listed.contains(*id)));
    assert_eq!(forgotten, Vec::<&&str>::new());
    assert_eq!(Vec::from_iter(listed.difference(&provoked)), Vec::<&&str>::new());
}
