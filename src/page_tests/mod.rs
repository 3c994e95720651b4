//! Runs the conversations on the rule pages. `docs/adding-a-rule.md` describes their notation.
//!
//! `RULE=progress` limits a run to one area or rule, `SHOW=1` prints every finding, and
//! `SAVE=FOLDER` writes each conversation there as a capture.

mod example;
mod fill;
mod functions;
mod http;
mod ledger;
mod legal_traffic;
mod oauth;
mod partial_views;
mod script;
mod wording;

use crate::capture::record::{Entry, Event, Position, Record};
use crate::engine::{Engine, Finding, Policy, Report};
use crate::protocol::Revision;
use crate::rulebook::{Level, RULES, Rule, RuleInfo, trace};
use example::{Example, Verdict};

fn selected_rules() -> impl Iterator<Item = &'static RuleInfo> {
    let wanted = std::env::var("RULE").ok();
    for name in wanted.iter().flat_map(|names| names.split(',')) {
        assert!(RULES.iter().any(|rule| name == rule.name || name == rule.area), "no rule or area is called `{name}`");
    }
    RULES.iter().filter(move |rule| {
        wanted.as_ref().is_none_or(|names| names.split(',').any(|name| name == rule.name || name == rule.area))
    })
}

fn judge<'a>(records: impl IntoIterator<Item = &'a Record>) -> Report {
    judge_under(Policy::default(), records)
}

fn judge_under<'a>(policy: Policy, records: impl IntoIterator<Item = &'a Record>) -> Report {
    let mut engine = Engine::new("example".into()).with_policy(policy);
    for (line, record) in (1..).zip(records) {
        engine.feed(Entry { position: Position::Line(line), offset: None, record: record.clone() });
    }
    engine.finish()
}

/// Some rules run only when the settings ask for them.
fn judge_example(example: &Example) -> Report {
    let revision = example.rule.is(Rule::RequiredRevisionUnused).then_some(Revision::V2026_07_28);
    let directories = ["claude-directory", "chatgpt-directory"].map(str::to_owned).into_iter();
    let hosts = directories
        .filter(|_| example.rule.area == crate::rulebook::directories::AREA)
        .chain(example.hosts.clone())
        .collect();
    judge_under(Policy { revision, hosts, ..Policy::default() }, &example.records())
}

fn describe(finding: &Finding) -> String {
    format!("{} ({} {}): {}", finding.rule.name, finding.side, finding.level, finding.message)
}

fn assert_none(problems: &[String]) {
    assert!(problems.is_empty(), "{} problems:\n{}\n", problems.len(), problems.join("\n"));
}

fn problems_of(example: &Example, report: &Report) -> Vec<String> {
    let is_own = |rule: &RuleInfo| rule.name == example.rule.name;
    let own = report.findings.iter().find(|finding| is_own(finding.rule));
    let mut problems = match (example.verdict, own) {
        (Verdict::Fail, None) => vec!["the rule did not fire".to_owned()],
        (Verdict::Fail, Some(finding)) if example.level.is_some_and(|level| level != finding.level) => {
            vec![format!("wrong level: {}", describe(finding))]
        }
        (Verdict::Pass | Verdict::NearMiss, Some(finding)) => vec![format!("false alarm: {}", describe(finding))],
        (Verdict::Pass, None) if !report.coverage.iter().any(|tally| is_own(tally.rule)) => {
            vec!["the rule was not exercised".to_owned()]
        }
        (Verdict::NearMiss, None) if !trace::REACHED.with_borrow(|rules| rules.contains(example.rule.name)) => {
            vec!["the rule was not reached: it neither gave a verdict nor called `abstained`".to_owned()]
        }
        _ => Vec::new(),
    };
    let others = report.findings.iter().filter(|finding| !is_own(finding.rule) && finding.level == Level::Must);
    let undeclared = others.filter(|finding| !example.also.contains(&finding.rule.name));
    problems.extend(undeclared.map(|finding| format!("not under `also=`: {}", describe(finding))));
    problems.extend(report.missed().into_iter().filter(|why| why.contains("crashed")));
    problems
}

#[test]
fn examples_do_what_their_pages_say() {
    let mut problems = Vec::new();
    for example in selected_rules().flat_map(Example::all_of) {
        trace::REACHED.take();
        let report = judge_example(&example);
        if std::env::var_os("SHOW").is_some() {
            report.findings.iter().for_each(|finding| println!("{example}: {}", describe(finding)));
        }
        if let Some(folder) = std::env::var_os("SAVE") {
            example.save_in(folder.as_ref());
        }
        problems.extend(problems_of(&example, &report).iter().map(|problem| format!("{example}: {problem}")));
    }
    assert_none(&problems);
}

#[test]
fn pages_are_complete() {
    let mut problems = Vec::new();
    for rule in selected_rules() {
        let examples = Example::all_of(rule);
        let has = |verdict| examples.iter().any(|example| example.verdict == verdict);
        let parts = [
            ("an explanation", !rule.explanation().is_empty()),
            ("a `## Fix`", !rule.fix().is_empty()),
            ("a `fail` example", has(Verdict::Fail)),
            ("a `pass` example", has(Verdict::Pass)),
            ("a `near-miss` example", has(Verdict::NearMiss)),
            ("a clause or a `source`", !rule.clauses.is_empty() || rule.source.is_some()),
        ];
        problems.extend(
            parts.iter().filter(|(_, present)| !present).map(|(part, _)| format!("{} lacks {part}", rule.name)),
        );
    }
    assert_none(&problems);
}

/// A capture may start and stop anywhere in a conversation.
#[test]
fn legal_examples_stay_clean_when_joined_late_or_cut_off() {
    const MOST_CUTS: usize = 24;
    let mut problems = Vec::new();
    let examples = selected_rules().flat_map(Example::all_of);
    for example in examples.filter(|example| example.verdict != Verdict::Fail && example.also.is_empty()) {
        let records = example.records();
        let mut late = records[0].clone();
        if let Event::Capture(preamble) = &mut late.event {
            preamble.from_start = false;
        }
        let cuts = (2..records.len()).step_by(records.len().div_ceil(MOST_CUTS));
        let reports = cuts.flat_map(|cut| {
            let joined = judge([&late].into_iter().chain(&records[cut..]));
            [("cut off before", cut, judge(&records[..cut])), ("joined at", cut, joined)]
        });
        let mut alarms = reports.filter_map(|(how, cut, report)| {
            let alarm = report.findings.iter().find(|finding| finding.level == Level::Must)?;
            Some(format!("{example}, {how} record {cut} of {}: {}", records.len(), describe(alarm)))
        });
        problems.extend(alarms.next());
    }
    assert_none(&problems);
}
