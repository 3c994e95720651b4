//! What exceptions and the baseline kept out of the findings, which every report has to own up to.

use serde_json::{Value, json};

use super::words::counted;
use crate::engine::Report;

/// Further stale entries are only counted. JSON lists them all.
const LISTED_STALE: usize = 20;

/// Returns notes of one plain sentence each.
pub fn notes(Report { excused, coverage, .. }: &Report) -> Vec<String> {
    let excepted = excused.excepted.iter().map(|((rule, side, reason), count)| {
        format!("an exception covers {} of {rule} by the {side}: {reason}", counted(*count, "occurrence"))
    });
    let mut notes: Vec<String> = excepted.collect();
    if !excused.baselined.is_empty() {
        let (faults, count) = (excused.baselined.len() as u64, excused.baselined.values().sum());
        notes.push(format!(
            "the baseline accepts {} ({})",
            counted(faults, "known fault"),
            counted(count, "occurrence")
        ));
    }
    let stale = excused.unmet(coverage).stale;
    notes
        .extend(stale.iter().take(LISTED_STALE).map(|entry| format!("in the baseline, but no longer occurs: {entry}")));
    if !stale.is_empty() && excused.baseline.as_ref().is_some_and(|baseline| !baseline.is_being_updated) {
        notes.push(format!("--update-baseline drops {}", counted(stale.len() as u64, "stale fault")));
    }
    notes
}

pub fn excepted(report: &Report) -> Value {
    let excepted = report.excused.excepted.iter();
    excepted
        .map(|((rule, side, reason), count)| json!({ "rule": rule, "side": side, "reason": reason, "count": count }))
        .collect()
}

/// Null without a baseline.
pub fn baseline(Report { excused, coverage, .. }: &Report) -> Value {
    if excused.baseline.is_none() {
        return Value::Null;
    }
    let accepted = excused.baselined.iter().map(|(entry, count)| {
        let mut fields = json!(entry);
        fields["count"] = json!(count);
        fields
    });
    let unmet = excused.unmet(coverage);
    json!({ "accepted": Value::from_iter(accepted), "stale": unmet.stale, "untested": unmet.untested })
}
