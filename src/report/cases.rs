//! The cases of a probe: which ran, which did not and why, and which showed a finding.

use std::collections::BTreeMap;
use std::fmt::Write;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::probe::{CaseName, CaseStatus, ProbeResults};
use super::words::{self, counted};
use super::{Report, tool_calls};
use crate::engine::Finding;
use crate::syntax::text::printable;

/// How many cases or tools a sentence names.
const MENTIONED: usize = 4;

pub fn json(probe: &ProbeResults) -> Value {
    let case = |(case, outcome): &(CaseName, CaseStatus)| {
        let mut fields = json!({ "case": case.name });
        describe(case, &mut fields);
        fields["status"] = json!(outcome.to_string());
        if let CaseStatus::Skipped(reason) = outcome {
            fields["reason"] = json!(reason);
        }
        fields
    };
    let tools = probe.skipped_tools.iter().map(|(name, reason)| json!({ "name": name, "reason": reason }));
    let mut fields = json!({
        "seed": probe.seed,
        "cases": Value::from_iter(probe.cases.iter().map(case)),
        "skippedTools": Value::from_iter(tools),
        "toolCalls": tool_calls::json(&probe.calls),
    });
    probe.replayed.iter().for_each(|replayed| fields["replay"] = json!(replayed));
    fields
}

/// The folder of a saved case differs from run to run, so only its name is given.
pub fn describe(case: &CaseName, fields: &mut Value) {
    (fields["revision"], fields["transport"]) = (json!(case.revision), json!(case.transport));
    if let Some(name) = case.file.as_ref().and_then(|file| file.file_name()) {
        fields["caseFile"] = json!(name.to_string_lossy());
    }
}

/// The cases that showed a finding, and where the first is saved, each with a label.
pub fn shown_by(finding: &Finding, cases: &[CaseName]) -> impl Iterator<Item = (&'static str, String)> {
    let names = IndexSet::<&str>::from_iter(cases.iter().map(|case| case.name.as_str()));
    let has_more = names.len() > MENTIONED || finding.count > cases.len() as u64;
    let names = Vec::from_iter(names.into_iter().take(MENTIONED)).join(", ");
    let shown = cases.first().map(|_| ("case", if has_more { format!("{names} and others") } else { names }));
    let file = cases.first().and_then(|case| case.file.as_ref());
    shown.into_iter().chain(file.map(|file| ("saved", printable(&file.to_string_lossy()).into_owned())))
}

/// Returns the notes on the cases that ran, on those that were skipped, and on the tools.
pub fn notes(report: &Report) -> Vec<String> {
    let Some(probe) = &report.probe else { return Vec::new() };
    let tools = tool_calls::why_none_is_allowed(probe).is_none().then(|| skipped_tools(probe)).flatten();
    [extent(report, probe)]
        .into_iter()
        .chain(skipped_cases(probe))
        .chain(tools)
        .chain(tool_calls::notes(probe))
        .collect()
}

fn extent(report: &Report, probe: &ProbeResults) -> String {
    let count = |is: fn(&CaseStatus) -> bool| probe.cases.iter().filter(|(_, status)| is(status)).count() as u64;
    let late = count(|status| matches!(status, CaseStatus::OutOfTime));
    let skipped = count(|status| matches!(status, CaseStatus::Skipped(_)));
    let mut text = format!("{} ran", counted(probe.cases.len() as u64 - late - skipped, "case"));
    if report.revisions.newest().is_some() {
        let _ = write!(text, " in MCP {}", words::revisions(report.revisions));
    }
    if late > 0 {
        let _ = write!(text, "; {late} ran out of time");
    }
    if skipped > 0 {
        let _ = write!(text, "; {skipped} {} skipped", if skipped == 1 { "was" } else { "were" });
    }
    text
}

/// Names the cases that were skipped for the most common reason.
fn skipped_cases(probe: &ProbeResults) -> Option<String> {
    let mut by_reason = BTreeMap::<&str, IndexSet<&str>>::new();
    for (case, status) in &probe.cases {
        if let CaseStatus::Skipped(reason) = status {
            by_reason.entry(reason).or_default().insert(&case.name);
        }
    }
    let (reason, names) = by_reason.iter().max_by_key(|(_, names)| names.len())?;
    let names = words::some_of(names.iter(), MENTIONED);
    let others = if by_reason.len() > 1 { " --format json gives the reasons for the other skipped cases." } else { "" };
    Some(format!("Skipped {names}: {reason}.{others}"))
}

fn skipped_tools(probe: &ProbeResults) -> Option<String> {
    let mut by_reason = BTreeMap::<&str, Vec<String>>::new();
    probe.skipped_tools.iter().for_each(|(name, reason)| by_reason.entry(reason).or_default().push(name.clone()));
    let note = |(reason, names): (&str, Vec<String>)| {
        let hint = match reason {
            _ if reason.contains("--") => "",
            _ if reason.contains("openWorldHint") => "; see --allow-read-only",
            _ => "; see --allow-tool",
        };
        let count = counted(names.len() as u64, "tool");
        format!("{count} not called ({reason}{hint}): {}", words::some_of(names.iter(), MENTIONED))
    };
    Some(Vec::from_iter(by_reason.into_iter().map(note)).join("; ")).filter(|text| !text.is_empty())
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
