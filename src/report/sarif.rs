//! `--format sarif`: SARIF 2.1.0, with the properties that GitHub code scanning reads.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use url::Url;

use super::location::{Locations, Point, Region};
use super::threshold::NO_TRAFFIC;
use super::{Report, escape, json as report_json, known, outcomes, ranking, words};
use crate::capture::record::Position;
use crate::engine::{Finding, Severity};
use crate::protocol::Revision;
use crate::rulebook::{Class, RuleInfo};
use crate::state::Evidence;
use crate::syntax::text::{printable, shorten};

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
/// GitHub takes 1024 characters.
const LONGEST_DESCRIPTION: usize = 1000;
const NOT_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn render(report: &Report, locations: &Locations) -> String {
    let mut rules = Vec::from_iter(report.coverage.iter().map(|tally| tally.rule));
    rules.dedup_by_key(|rule| rule.index);
    let notice = |level, text: &str| json!({ "level": level, "message": message(text) });
    let silence = (!report.has_verdict()).then(|| notice("error", NO_TRAFFIC));
    let incomplete =
        outcomes::incomplete(report).map(|why| notice(if report.is_inconclusive() { "error" } else { "note" }, &why));
    let servers =
        outcomes::worst_first(report).into_iter().map(|outcome| notice("note", &outcomes::sentence(report, outcome)));
    let is_successful = report.has_verdict() && !report.is_inconclusive();
    let notes =
        ranking::pedantic_line(report).into_iter().chain(words::notes(report)).chain(super::checklist::notes(report));
    let notices =
        Value::from_iter(servers.chain(incomplete).chain(notes.map(|note| notice("note", &note))).chain(silence));
    let results = |findings: Vec<&Finding>| {
        Value::from_iter(findings.into_iter().map(|finding| result(report, finding, &rules, locations)))
    };
    let driver = json!({
        "name": "mcplint",
        "version": env!("CARGO_PKG_VERSION"),
        "semanticVersion": env!("CARGO_PKG_VERSION"),
        "rules": Value::from_iter(rules.iter().map(|rule| descriptor(report, rule))),
    });
    let run = json!({
        "tool": { "driver": driver },
        "invocations": [{ "executionSuccessful": is_successful, "toolExecutionNotifications": notices }],
        "columnKind": "utf16CodeUnits",
        "results": results(ranking::by_harm(report)),
        "properties": {
            "outcomes": outcomes::json(report),
            "scores": report_json::scores(report),
            // GitHub opens an alert for every result, whatever its `kind` or its `suppressions`.
            "pedantic": results(ranking::pedantic(report)),
        },
    });
    escape::json(&json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] }))
}

fn descriptor(report: &Report, rule: &RuleInfo) -> Value {
    let severity = Severity::of(rule, words::strongest_level(rule));
    let why = rule.explanation().split("\n\n").next().filter(|why| !why.is_empty()).unwrap_or(rule.summary);
    let link = Revision::ALL.into_iter().rev().find_map(|revision| Url::parse(&rule.link(revision)?).ok());
    let source = link.as_ref().map(|link| format!("\n\n<{link}>")).unwrap_or_default();
    let help = format!("{}\n\n{}{source}", rule.explanation(), rule.fix());
    let page = format!("{}\n\n## Fix\n\n{}{source}", rule.explanation(), rule.fix());
    let mut descriptor = json!({
        "id": rule.name,
        "name": rule.name,
        "shortDescription": { "text": rule.summary },
        "fullDescription": { "text": shorten(&why.replace('\n', " "), LONGEST_DESCRIPTION) },
        "help": { "text": help, "markdown": page },
        "defaultConfiguration": { "level": level(severity) },
        "properties": {
            "tags": ["mcp", rule.area],
            "problem.severity": if severity == Severity::Advice { "recommendation" } else { level(severity) },
        },
    });
    if rule.class == Class::Security {
        // GitHub goes by this figure instead of a result's level, so it follows the findings: high, medium or low.
        let own = report.findings.iter().filter(|finding| finding.rule.index == rule.index);
        let figure = match own.map(|finding| finding.severity).max().unwrap_or(severity) {
            Severity::Error => "7.0",
            Severity::Warning => "4.0",
            Severity::Advice => "1.0",
        };
        descriptor["properties"]["security-severity"] = json!(figure);
        if rule.area != "security" {
            descriptor["properties"]["tags"] = json!(["mcp", rule.area, "security"]);
        }
    }
    if let Some(link) = link {
        descriptor["helpUri"] = json!(link.as_str());
    }
    descriptor
}

fn level(severity: Severity) -> &'static str {
    if severity == Severity::Advice { "note" } else { severity.into() }
}

fn result(report: &Report, finding: &Finding, rules: &[&RuleInfo], locations: &Locations) -> Value {
    let mut places = finding.occurrences.iter().enumerate().flat_map(|(index, seen)| {
        let label = if index == 0 { words::sender(&seen.evidence) } else { seen.message.clone() };
        let related = seen.related.iter().filter(move |_| index == 0).map(|(place, label)| (place, label.clone()));
        let places = std::iter::once((&seen.evidence, label)).chain(related);
        places.map(|(evidence, label)| location(report, locations, seen.source, evidence, &label))
    });
    let first = places.next();
    let numbered = places.zip(1..).map(|(mut place, id): (Value, u32)| {
        place["id"] = json!(id);
        place
    });
    let entry = finding.occurrences.first().map(|first| first.evidence.location.position);
    let entry = entry.filter(|at| matches!(at, Position::Entry(_))).map(|at| format!("{at}; "));
    let known = known::note(report, finding).map(|note| format!("; {note}")).unwrap_or_default();
    let verdict = words::verdict_and_count(report, finding);
    let text = format!("{} ({}{verdict}{known})", finding.message, entry.unwrap_or_default());
    let fingerprint = fingerprint(report, finding);
    json!({
        "ruleId": finding.rule.name,
        "ruleIndex": rules.iter().position(|rule| rule.index == finding.rule.index),
        "level": level(finding.severity),
        "message": message(&text),
        "locations": Vec::from_iter(first),
        "relatedLocations": Value::from_iter(numbered),
        "occurrenceCount": finding.count,
        // GitHub reads only the first, and would otherwise hash the capture's line with its ids and times.
        "partialFingerprints": { "primaryLocationLineHash": fingerprint, "mcplint/v1": fingerprint },
        "properties": { "side": finding.side, "revision": finding.revision, "level": finding.level, "help": finding.help },
    })
}

/// Holds nothing of where or when. Findings that differ only in level or doubt are numbered.
fn fingerprint(report: &Report, finding: &Finding) -> String {
    let rank = |finding: &Finding| (finding.is_pedantic, finding.revision, finding.level, finding.is_doubtful);
    let is_earlier_twin = |other: &&Finding| {
        (other.rule.index, other.side, &other.topic) == (finding.rule.index, finding.side, &finding.topic)
            && rank(other) < rank(finding)
    };
    let hex = crate::syntax::fingerprint(format!("{}\n{}\n{}", finding.rule.name, finding.side, finding.topic), 8);
    format!("{hex}:{}", 1 + report.findings.iter().filter(is_earlier_twin).count())
}

fn location(report: &Report, locations: &Locations, source: usize, evidence: &Evidence, label: &str) -> Value {
    let position = evidence.location.position;
    let location = locations.of(report, source, evidence);
    // GitHub needs a whole region, even in a file that could not be read again.
    let start = Point { line: location.line().unwrap_or(1), column: 1 };
    let Region { start, end } = location.region.unwrap_or(Region { start, end: start });
    let mut artifact = json!({ "uri": uri(location.path.as_ref().unwrap_or(&location.name)) });
    if location.path.is_some_and(|path| Path::new(&path).is_relative()) {
        artifact["uriBaseId"] = json!("%SRCROOT%");
    }
    let mut name = position.to_string();
    name.extend(evidence.header.iter().chain([&evidence.pointer]).map(|part| format!(" {}", shorten(part, 200))));
    json!({
        "physicalLocation": {
            "artifactLocation": artifact,
            "region": { "startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column },
        },
        "logicalLocations": [{ "fullyQualifiedName": printable(name.trim_end()) }],
        "message": message(label),
        "properties": { "excerpt": evidence.excerpt.text },
    })
}

fn uri(name: &str) -> String {
    Url::from_file_path(Path::new(name)).map(|url| reencoded(&url)).unwrap_or_else(|()| {
        let path = name.replace(std::path::MAIN_SEPARATOR, "/");
        utf8_percent_encode(path.trim_start_matches("./"), NOT_IN_PATH).to_string()
    })
}

/// A browser's URL may hold these, but a URI may not.
fn reencoded(url: &Url) -> String {
    const LAX: &AsciiSet = &AsciiSet::EMPTY.add(b'[').add(b']').add(b'|').add(b'^');
    utf8_percent_encode(url.as_str(), LAX).to_string()
}

/// In SARIF even plain text has placeholders in braces, and links as in Markdown.
fn message(text: &str) -> Value {
    let literal = |text: &str| text.replace('{', "{{").replace('}', "}}").replace("](", "] (");
    json!({ "text": literal(&printable(text)), "markdown": literal(&escape::markdown_with_code(text)) })
}
