//! `--format github`: workflow commands, which GitHub Actions shows as annotations.

use super::{Report, Threshold, summary, words};
use crate::capture::record::Position;
use crate::engine::{Finding, Severity};
use crate::syntax::text::printable;

pub fn render(report: &Report, threshold: Threshold) -> String {
    // GitHub shows only the first ten of each severity, so what explains a red build comes first.
    let alerts = threshold.alerts(report).into_iter().map(|alert| format!("::error title=mcplint::{}\n", data(&alert)));
    let findings = words::worst_first(report).into_iter().map(|finding| annotation(report, finding));
    summary::outcomes(report, false) + &alerts.chain(findings).collect::<String>() + &summary::verdicts(report)
}

fn annotation(report: &Report, finding: &Finding) -> String {
    let command = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Advice => "notice",
    };
    let mut properties = format!("title={}", property(&format!("mcplint ({})", finding.rule.name)));
    let mut lines = vec![finding.message.clone()];
    if let Some(first) = finding.occurrences.first() {
        let (position, file) = (first.evidence.location.position, words::source(&report.sources, first.source));
        properties += &format!(",file={}", property(&file));
        if let Position::Line(line) = position {
            properties += &format!(",line={line}");
        }
        lines.push(format!(
            "{}: {}",
            words::place(&report.sources, first.source, position),
            words::sender(&first.evidence)
        ));
    }
    lines.extend([words::verdict_and_count(finding), format!("help: {}", finding.help)]);
    lines.extend(finding.link().map(|link| format!("see: {link}")));
    format!("::{command} {properties}::{}\n", Vec::from_iter(lines.iter().map(|line| data(line))).join("%0A"))
}

fn data(text: &str) -> String {
    super::escape::text_in_log(&printable(text)).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
