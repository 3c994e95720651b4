//! What a probe says of its tool calls: that it made none, or what its budget left out.

use serde_json::{Value, json};

use super::probe::{ProbeResults, ToolCalls};
use super::words::counted;

pub fn json(calls: &ToolCalls) -> Value {
    json!({
        "budget": calls.budget,
        "planned": calls.planned,
        "made": calls.made,
        "casesCutShort": calls.cases_cut_short,
        "calledTools": calls.called,
    })
}

/// Returns notes of one plain sentence each.
pub fn notes(probe: &ProbeResults) -> impl Iterator<Item = String> {
    let none_called = why_none_is_allowed(probe).map(|why| format!("No tool was called: {why}"));
    none_called.into_iter().chain(left_out(probe))
}

/// For `--dry-run`.
pub fn plan(probe: &ProbeResults) -> String {
    let ToolCalls { budget, planned, .. } = probe.calls;
    match (why_none_is_allowed(probe), budget) {
        (Some(why), _) => format!("No tool will be called: {why}\n"),
        (None, Some(budget)) if planned > budget => format!(
            "These cases take about {planned} tool calls, and only {budget} will be made, spread over the tools; see --max-calls\n"
        ),
        (None, _) if planned > 0 => format!("These cases take up to about {}\n", counted(planned as u64, "tool call")),
        (None, _) => String::new(),
    }
}

pub fn why_none_is_allowed(ProbeResults { calls, skipped_tools, .. }: &ProbeResults) -> Option<String> {
    (calls.allowed.is_empty() && !skipped_tools.is_empty()).then(|| match calls.barred_read_only {
        _ if skipped_tools.values().all(|why| why.contains("--skip-tool")) => {
            "--skip-tool excludes every tool".to_owned()
        }
        0 => "none is marked as safe to call; name the safe ones with --allow-tool".to_owned(),
        count => format!(
            "none is marked both read-only and closed-world; --allow-read-only would call {count} of {}",
            skipped_tools.len()
        ),
    })
}

fn left_out(ProbeResults { calls, .. }: &ProbeResults) -> Option<String> {
    let (allowed, called) = (calls.allowed.len(), calls.called.len());
    let Some(budget) = calls.budget.filter(|_| calls.is_over_budget) else {
        return (allowed > 0 && called == 0).then(|| "No tool was called by the cases that ran".to_owned());
    };
    let reach = match called {
        0 => "No tool was called".to_owned(),
        _ => format!(
            "{} reached {called} of {}",
            counted(calls.made as u64, "call"),
            counted(allowed as u64, "allowed tool")
        ),
    };
    let cut = match calls.cases_cut_short {
        0 => String::new(),
        count => format!(", and {} ran only in part", counted(count as u64, "case")),
    };
    Some(format!(
        "{reach}{cut}: the budget is {budget} calls (--max-calls), and all cases would take about {}",
        calls.planned
    ))
}
