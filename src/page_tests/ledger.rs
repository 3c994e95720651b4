//! Keeps the ledger honest: no clause is forgotten, and none is claimed without a demonstration.

use super::example::{Example, Verdict};
use super::{assert_none, judge_example, selected_rules};
use crate::report::exam::is_unfinished_task;
use crate::rulebook::ledger::{CLAUSES, Clause, ClauseId};
use crate::rulebook::{Level, RuleInfo};

fn is_demonstrated(rule: &RuleInfo, clause: &Clause, examples: &[Example]) -> bool {
    let failing = examples.iter().filter(|example| example.verdict == Verdict::Fail);
    failing.into_iter().any(|example| {
        let report = judge_example(example);
        report.findings.iter().filter(|finding| finding.rule.name == rule.name).any(|finding| {
            let mut claimed = rule
                .clauses
                .iter()
                .filter_map(|id| id.clause())
                .filter(|other| other.revisions.overlaps(finding.revisions));
            let is_meant = example.shows.contains(&clause.id.id) || claimed.all(|other| other.id == clause.id);
            let is_its_side = clause.side == "both" || clause.side == finding.side.name();
            is_meant && is_its_side && clause.revisions.overlaps(finding.revisions)
        })
    })
}

#[test]
fn every_claimed_clause_has_a_failing_example() {
    let mut problems = Vec::new();
    for rule in selected_rules() {
        let examples = Example::all_of(rule);
        for id in rule.clauses {
            let problem = match id.clause() {
                None => "is in no inventory",
                Some(clause) if clause.waiver().is_some() => "is also waived",
                Some(clause) if !is_demonstrated(rule, clause, &examples) => {
                    "has no failing example of its side and revision that `shows=` it"
                }
                Some(_) => continue,
            };
            problems.push(format!("{}: {}/{} {problem}", rule.name, id.inventory, id.id));
        }
    }
    assert_none(&problems);
}

#[test]
fn a_finding_links_to_the_clause_that_its_example_shows() {
    let mut problems = Vec::new();
    let examples = selected_rules().flat_map(Example::all_of);
    for example in examples.filter(|example| example.verdict == Verdict::Fail && !example.shows.is_empty()) {
        let (rule, report) = (example.rule, judge_example(&example));
        let own: Vec<_> = report.findings.iter().filter(|finding| finding.rule.name == rule.name).collect();
        let shown = rule.clauses.iter().filter(|id| example.shows.contains(&id.id)).filter_map(|id| id.clause());
        let pairs = shown.flat_map(|clause| own.iter().map(move |finding| (clause, finding)));
        let links: Vec<_> = pairs
            .filter(|(clause, finding)| clause.revisions.contains(finding.revision))
            .map(|(clause, finding)| (clause.link(finding.revision), finding.link().unwrap_or_default()))
            .collect();
        if let Some((wanted, given)) = links.first().filter(|_| links.iter().all(|(wanted, given)| wanted != given)) {
            problems.push(format!("{example}: shows {} at {wanted}, but links to {given}", example.shows.join(",")));
        }
    }
    assert_none(&problems);
}

#[test]
fn a_link_follows_its_clause_to_where_each_revision_has_it() {
    let clause = ClauseId { inventory: "handshake-era", id: "basic.result-object" }.clause().unwrap();
    let links = clause.revisions.iter().map(|revision| clause.link(revision));
    let places: Vec<_> = links.map(|link| link.split_once("/basic").unwrap().1.to_owned()).collect();
    assert_eq!(places, ["/messages#responses", "#responses", "#responses", "#result-responses"]);
}

#[test]
fn no_rule_is_stricter_than_its_clauses() {
    let mut problems = Vec::new();
    // Finishing is a MUST of the exam's own.
    for rule in selected_rules().filter(|rule| !is_unfinished_task(rule)) {
        for revision in rule.must.or(rule.should).iter() {
            let is_backed = rule.clauses.iter().filter_map(|id| id.clause()).any(|clause| {
                let is_strong_enough = clause.level == "must"
                    || clause.level == "should" && rule.level(revision.into()) == Some(Level::Should);
                clause.revisions.contains(revision) && is_strong_enough
            });
            if !is_backed {
                problems.push(format!("{}: no clause backs its level in {revision}", rule.name));
            }
        }
    }
    assert_none(&problems);
}

#[test]
fn every_wire_visible_clause_has_a_rule_or_a_waiver() {
    let open = CLAUSES
        .iter()
        .filter(|clause| clause.is_wire_visible() && clause.waiver().is_none() && clause.rules().next().is_none());
    assert_none(
        &open.map(|clause| format!("{}/{} ({})", clause.id.inventory, clause.id.id, clause.level)).collect::<Vec<_>>(),
    );
}
