//! `--format github`: workflow commands, which GitHub Actions shows as annotations.

use super::location::{Location, Locations, STDIN};
use super::{Report, Threshold, known, ranking, summary, words};
use crate::engine::{Finding, Severity};
use crate::syntax::text::printable;

pub fn render(report: &Report, threshold: Threshold, locations: &Locations) -> String {
    // GitHub shows only the first ten of each severity, so what explains a red build comes first.
    let alerts = threshold.alerts(report).into_iter().map(|alert| format!("::error title=mcplint::{}\n", data(&alert)));
    let findings = ranking::by_harm(report).into_iter().map(|finding| annotation(report, finding, locations));
    summary::outcomes(report, false) + &alerts.chain(findings).collect::<String>() + &summary::verdicts(report)
}

fn annotation(report: &Report, finding: &Finding, locations: &Locations) -> String {
    let command = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Advice => "notice",
    };
    let mut properties = format!("title={}", property(&format!("mcplint ({})", finding.rule.name)));
    let mut lines = vec![finding.message.clone()];
    if let Some(first) = finding.occurrences.first() {
        properties += &place(&locations.of(report, first.source, &first.evidence));
        let place = words::place(&report.sources, first.source, first.evidence.location.position);
        lines.push(format!("{place}: {}", words::sender(&first.evidence)));
    }
    lines.extend([words::verdict_and_count(report, finding), format!("help: {}", finding.help)]);
    lines.extend(known::note(report, finding).map(|note| format!("note: {note}")));
    lines.extend(finding.link().map(|link| format!("see: {link}")));
    format!("::{command} {properties}::{}\n", Vec::from_iter(lines.iter().map(|line| data(line))).join("%0A"))
}

fn place(location: &Location) -> String {
    if location.name == STDIN {
        return String::new();
    }
    let column = location.region.map_or(1, |region| region.start.column);
    let within = location.line().map(|line| format!(",line={line},col={column}")).unwrap_or_default();
    format!(",file={}{within}", property(location.path.as_ref().unwrap_or(&location.name)))
}

fn data(text: &str) -> String {
    super::escape::text_in_log(&printable(text)).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
