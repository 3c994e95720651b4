//! The cases of a probe: which ran, which did not and why, and which showed a finding.

use std::collections::BTreeMap;
use std::fmt::Write;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::probe::{CaseName, CaseStatus, ProbeResults};
use super::words::counted;
use super::{Report, tool_calls};
use crate::engine::Finding;
use crate::syntax::text::printable;

/// How many cases or tools a sentence names.
const MENTIONED: usize = 4;

fn status(status: &CaseStatus) -> &'static str {
    match status {
        CaseStatus::Planned => "planned",
        CaseStatus::Passed => "passed",
        CaseStatus::Failed => "failed",
        CaseStatus::Skipped(_) => "skipped",
        CaseStatus::OutOfTime => "out of time",
    }
}

pub fn json(probe: &ProbeResults) -> Value {
    let case = |(case, outcome): &(CaseName, CaseStatus)| {
        let mut fields = json!({ "case": case.name });
        describe(case, &mut fields);
        fields["status"] = json!(status(outcome));
        if let CaseStatus::Skipped(reason) = outcome {
            fields["reason"] = json!(reason);
        }
        fields
    };
    let tools = probe.skipped_tools.iter().map(|(name, reason)| json!({ "name": name, "reason": reason }));
    json!({
        "seed": probe.seed,
        "cases": Value::from_iter(probe.cases.iter().map(case)),
        "skippedTools": Value::from_iter(tools),
        "toolCalls": tool_calls::json(&probe.calls),
    })
}

/// The folder of a saved case differs from run to run, so only its name is given.
pub fn describe(case: &CaseName, fields: &mut Value) {
    (fields["revision"], fields["transport"]) = (json!(case.revision), json!(case.transport));
    if let Some(name) = case.file.as_ref().and_then(|file| file.file_name()) {
        fields["caseFile"] = json!(name.to_string_lossy());
    }
}

/// Labelled lines for under a finding.
pub fn shown_by(finding: &Finding, cases: &[CaseName]) -> impl Iterator<Item = (&'static str, String)> {
    let names = cases.iter().map(|case| format!("{} ({})", case.name, case.revision));
    let shown = cases.first().map(|_| ("case", some_of(names, finding.count as usize)));
    let file = cases.first().and_then(|case| case.file.as_ref());
    shown.into_iter().chain(file.map(|file| ("saved", printable(&file.to_string_lossy()).into_owned())))
}

/// Returns notes of one plain sentence each.
pub fn notes(report: &Report) -> Vec<String> {
    let Some(probe) = &report.probe else { return Vec::new() };
    let mut counts = BTreeMap::new();
    probe.cases.iter().for_each(|(_, outcome)| *counts.entry(status(outcome)).or_insert(0) += 1);
    let counts = Vec::from_iter(counts.iter().map(|(status, count)| format!("{count} {status}")));
    let mut notes = vec![format!("{}: {}", counted(probe.cases.len() as u64, "case"), counts.join(", "))];

    let mut by_reason = BTreeMap::<&str, IndexSet<&str>>::new();
    for (case, outcome) in &probe.cases {
        if let CaseStatus::Skipped(reason) = outcome {
            let names = by_reason.entry(reason).or_default();
            let name = case.name.split_once('/').map_or(&*case.name, |(_, name)| name);
            names.insert(name);
        }
    }
    let listed = |names: &IndexSet<&str>| some_of(names.iter().map(|name| (*name).to_owned()), names.len());
    notes.extend(by_reason.iter().map(|(reason, names)| format!("skipped, since {reason}: {}", listed(names))));
    notes.extend(tool_notes(probe).into_iter().chain(tool_calls::notes(probe)));
    notes
}

fn tool_notes(probe: &ProbeResults) -> Vec<String> {
    let mut by_reason = BTreeMap::<&str, Vec<String>>::new();
    probe.skipped_tools.iter().for_each(|(name, reason)| by_reason.entry(reason).or_default().push(name.clone()));
    let note = |(reason, names): (&str, Vec<String>)| {
        let hint = match reason {
            _ if reason.contains("--") => "",
            _ if reason.contains("openWorldHint") => "; see --allow-read-only",
            _ => "; see --allow-tool",
        };
        let count = names.len();
        format!("{} not called ({reason}{hint}): {}", counted(count as u64, "tool"), some_of(names.into_iter(), count))
    };
    by_reason.into_iter().map(note).collect()
}

/// For `--dry-run`.
pub fn plan(probe: &ProbeResults) -> String {
    let (mut text, mut era) = (String::new(), None);
    for (case, outcome) in &probe.cases {
        if era.replace((case.revision, case.transport)) != Some((case.revision, case.transport)) {
            let _ = writeln!(text, "MCP {} over {}", case.revision, case.transport);
        }
        let _ = match outcome {
            CaseStatus::Skipped(reason) => writeln!(text, "  skip {}: {reason}", case.name),
            _ => writeln!(text, "  run  {}", case.name),
        };
    }
    text.extend(probe.skipped_tools.iter().map(|(name, reason)| format!("Will not call {name}: {reason}\n")));
    text + &tool_calls::plan(probe)
}

fn some_of(names: impl Iterator<Item = String>, count: usize) -> String {
    let names = Vec::from_iter(names.take(MENTIONED)).join(", ");
    if count > MENTIONED { format!("{names} and {} more", count - MENTIONED) } else { names }
}
