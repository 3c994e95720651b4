//! `--format json`. Fields may be added, but never removed or changed.

use serde_json::{Value, json};

use super::probe::CaseName;
use super::score::{self, Score, SideScore};
use super::{Report, cases, checklist, escape, exam, excused, known, outcomes};
use crate::capture::record::Position;
use crate::engine::{Finding, Occurrence, Severity, Tally};
use crate::state::Evidence;

const VERSION: u32 = 1;

pub fn render(report: &Report) -> String {
    let mut document = json!({
        "version": VERSION,
        "outcomes": outcomes::json(report),
        "incomplete": report.missed(),
        "summary": {
            "exchanges": report.summary.exchanges,
            "messages": report.summary.messages,
            "unchecked": report.summary.unchecked,
            "errors": report.count(Severity::Error),
            "warnings": report.count(Severity::Warning),
            "advice": report.count(Severity::Advice),
            "pedantic": report.findings.iter().filter(|finding| finding.is_pedantic).count(),
        },
        "findings": Value::from_iter(report.findings.iter().map(|found| finding(report, found))),
        "excepted": excused::excepted(report),
        "baseline": excused::baseline(report),
        "scores": scores(report),
        "peers": report.peers,
        "revisions": Vec::from_iter(report.revisions.iter()),
        "coverage": Value::from_iter(report.coverage.iter().map(tally)),
        "notes": Vec::from_iter(report.notes.iter().cloned().chain(outcomes::incomplete(report))),
    });
    if let Some(probe) = &report.probe {
        document["probe"] = cases::json(probe);
    }
    if !report.directories.is_empty() {
        document["checklists"] = checklist::json(report);
    }
    if let Some(checkup) = &report.checkup {
        document["doctor"] = checkup.json();
    }
    exam::extend_json(&mut document, report);
    escape::json(&document)
}

pub fn scores(report: &Report) -> Value {
    let of_side = |SideScore { side, score, areas, .. }: SideScore| {
        let mut fields = figures(json!({ "side": side }), &score);
        let exercised = areas.iter().filter(|(_, score)| score.exercised() > 0);
        fields["areas"] = exercised.map(|(area, score)| figures(json!({ "area": area }), score)).collect();
        fields
    };
    score::by_side(report).into_iter().map(of_side).collect()
}

fn figures(mut fields: Value, score: &Score) -> Value {
    fields["score"] = json!(score.capped());
    fields["grade"] = json!(score.grade());
    fields["base"] = json!(score.base());
    fields["cap"] = json!(score.cap);
    fields["strict"] = json!(score.strict());
    fields["must"] = json!(score.must);
    fields["should"] = json!(score.should);
    fields["exercised"] = json!(score.exercised());
    fields["applicable"] = json!(score.applicable);
    fields
}

fn finding(report: &Report, finding: &Finding) -> Value {
    let occurrences = finding.occurrences.iter().enumerate();
    let occurrences = occurrences.map(|(at, seen)| occurrence(report, seen, report.cases_of(finding).get(at)));
    let mut fields = json!({
        "rule": finding.rule.name,
        "area": finding.rule.area,
        "level": finding.level,
        "severity": finding.severity,
        "pedantic": finding.is_pedantic,
        "side": finding.side,
        "revision": finding.revision,
        "revisions": Vec::from_iter(finding.revisions.iter()),
        "message": finding.message,
        "help": finding.help,
        "known": known::json(report, finding),
        "spec": finding.link(),
        "count": finding.count,
        "occurrences": Value::from_iter(occurrences),
    });
    if !finding.hosts.is_empty() {
        fields["hosts"] = json!(finding.hosts);
    }
    fields
}

fn occurrence(report: &Report, occurrence: &Occurrence, probe_case: Option<&CaseName>) -> Value {
    let source = report.sources.get(occurrence.source);
    let case = probe_case.map(|case| &case.name).or(source.filter(|_| report.is_exam()));
    let mut fields = place(&occurrence.evidence, case);
    if report.sources.len() > 1 && case.is_none() {
        fields["file"] = json!(source);
    }
    if let Some(server) = &occurrence.server {
        fields["server"] = json!(server);
    }
    probe_case.iter().for_each(|case| cases::describe(case, &mut fields));
    fields["message"] = json!(occurrence.message);
    if !occurrence.related.is_empty() {
        let related = occurrence.related.iter().map(|(evidence, label)| {
            let mut fields = place(evidence, case);
            fields["message"] = json!(label);
            fields
        });
        fields["related"] = related.collect();
    }
    fields
}

/// A case is named without a line, since the order of its records may differ from run to run.
fn place(evidence: &Evidence, case: Option<&String>) -> Value {
    let mut fields = match (case, evidence.location.position) {
        (Some(case), _) => json!({ "case": case }),
        (None, Position::Line(line)) => json!({ "line": line }),
        (None, Position::Entry(entry)) => json!({ "entry": entry }),
    };
    fields["pointer"] = json!(evidence.pointer);
    for (name, value) in [("header", &evidence.header), ("method", &evidence.method), ("target", &evidence.target)] {
        if let Some(value) = value {
            fields[name] = json!(value);
        }
    }
    fields
}

fn tally(tally: &Tally) -> Value {
    let status = if tally.failed { "failed" } else { "passed" };
    json!({ "rule": tally.rule.name, "side": tally.side, "level": tally.level, "status": status })
}
