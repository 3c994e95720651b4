//! Each server's outcome, in words and as JSON. Every format leads with it.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::words::{self, counted};
use crate::engine::{Outcome, OutcomeStatus, Report};
use crate::rulebook::Rule;
use crate::state::{CallCounts, ListKind, Stage};
use crate::syntax::duration::spoken;
use crate::syntax::text::shorten;

const LONGEST_ADDRESS: usize = 80;
const NOUNS: [&str; ListKind::ALL.len()] = ["tool", "prompt", "resource", "resource template"];

/// Those that failed first, then those in doubt.
pub fn worst_first(report: &Report) -> Vec<&Outcome> {
    let mut outcomes = Vec::from_iter(&report.outcomes);
    outcomes.sort_by_key(|outcome| match outcome.status() {
        OutcomeStatus::Failed => 0,
        OutcomeStatus::Unknown => 1,
        OutcomeStatus::Worked => 2,
    });
    outcomes
}

/// Its name or else, for one that has none, its address or its file.
pub fn name(report: &Report, outcome: &Outcome) -> String {
    let file = || words::source(&report.sources, outcome.source);
    outcome.shown_name().cloned().or_else(|| outcome.address.clone()).unwrap_or_else(file)
}

/// A command without the folders of its absolute paths, or a URL.
fn short_address(outcome: &Outcome) -> Option<String> {
    let base = |word| Path::new(word).file_name().filter(|_| Path::new(word).is_absolute())?.to_str();
    let words = Vec::from_iter(outcome.address.as_ref()?.split(' ').map(|word| base(word).unwrap_or(word)));
    Some(shorten(&words.join(" "), LONGEST_ADDRESS).into_owned())
}

/// Such as "notes 1.0 (node server.js)".
pub fn title(report: &Report, outcome: &Outcome) -> String {
    let Some(name) = outcome.shown_name() else {
        return short_address(outcome).unwrap_or_else(|| name(report, outcome));
    };
    let version = outcome.version.as_ref().map(|version| format!(" {version}"));
    let address = short_address(outcome).map(|address| format!(" ({address})"));
    format!("{name}{}{}", version.unwrap_or_default(), address.unwrap_or_default())
}

pub fn short_title(report: &Report, outcome: &Outcome) -> String {
    outcome.shown_name().cloned().or_else(|| short_address(outcome)).unwrap_or_else(|| name(report, outcome))
}

/// Such as "worked" or "failed to open".
pub fn status(outcome: &Outcome) -> &'static str {
    match (outcome.status(), outcome.stage()) {
        (OutcomeStatus::Worked, _) => "worked",
        (OutcomeStatus::Unknown, _) => "is not known to work",
        (OutcomeStatus::Failed, Stage::Reach) => "could not be reached",
        (OutcomeStatus::Failed, Stage::Login) => "failed at the login",
        (OutcomeStatus::Failed, Stage::Open) => "failed to open",
        (OutcomeStatus::Failed, Stage::List) => "failed to list",
        (OutcomeStatus::Failed, Stage::Call) => "failed in use",
    }
}

/// Why it is not known to have worked.
pub fn reason(outcome: &Outcome) -> Option<&str> {
    match (outcome.status(), outcome.problem()) {
        (OutcomeStatus::Worked, _) => None,
        (_, Some(problem)) => Some(&problem.cause),
        _ if outcome.is_saved_list() => Some("only a saved list of its tools was checked"),
        _ if outcome.opened.is_none() => Some("no answer to `initialize` or `server/discover` was seen"),
        _ if !outcome.is_usable => Some("its first answer is invalid, and the client stopped there"),
        _ if outcome.calls.is_none_or(|calls| calls == CallCounts::default()) => {
            Some("no successful list request was seen")
        }
        _ => Some("no successful call was seen"),
    }
}

/// Such as "Server notes 1.0 failed to open: no answer to `initialize` in 30 s".
pub fn sentence(report: &Report, outcome: &Outcome) -> String {
    let reason = reason(outcome).map(|reason| format!(": {reason}"));
    format!("Server {} {}{}", title(report, outcome), status(outcome), reason.unwrap_or_default())
}

/// How far things got, such as "opened 2025-11-25 in 12 ms; listed 3 tools; calls: 2 succeeded".
pub fn steps(outcome: &Outcome) -> String {
    if let Some(tools) = outcome.listed[ListKind::Tools as usize].filter(|_| outcome.is_saved_list()) {
        return format!("lists {}", counted(tools, "tool"));
    }
    let mut steps = Vec::new();
    if outcome.launches > 1 {
        steps.push(format!("{} launches", outcome.launches));
    }
    if outcome.is_logged_in {
        steps.push("logged in".to_owned());
    }
    let lists =
        Vec::from_iter(outcome.listed.iter().zip(NOUNS).filter_map(|(count, noun)| Some(counted((*count)?, noun))));
    let listed = (!lists.is_empty()).then(|| format!("listed {}", lists.join(", ")));
    if outcome.is_excerpt {
        let calls = outcome.calls.filter(|counts| *counts != CallCounts::default()).map(calls);
        steps.extend(
            [Some("opening not shown".to_owned()), listed, calls, outcome.ending.clone()].into_iter().flatten(),
        );
        return steps.join("; ");
    }
    let Some(opened) = outcome.opened else {
        let has_exited = outcome.problem().and_then(|it| it.rule).is_some_and(|rule| rule.is(Rule::ServerExited));
        let is_command = outcome.address.as_ref().is_some_and(|it| it.contains(' ') || !it.contains("://"));
        let step = match (is_command, outcome.is_reached) {
            _ if has_exited => "exited before it opened",
            (true, true) => "started, but not opened",
            (true, false) => "not started",
            (false, true) => "reached, but not opened",
            (false, false) => "not reached",
        };
        steps.extend([step.to_owned()].into_iter().chain(outcome.ending.clone().filter(|_| !has_exited)));
        return steps.join("; ");
    };
    let revision = opened.revision.map(|revision| format!(" {revision}")).unwrap_or_default();
    let took = opened.took.map(|took| format!(" in {}", spoken(took))).unwrap_or_default();
    steps.push(format!("opened{revision}{took}"));
    steps.push(listed.unwrap_or_else(|| "listed nothing".to_owned()));
    steps.extend(outcome.calls.map(calls));
    steps.extend(outcome.ending.clone());
    steps.join("; ")
}

fn calls(calls: CallCounts) -> String {
    let CallCounts { succeeded, tool_errors, invalid, needs_input, failed, timed_out, cancelled, unanswered, unseen } =
        calls;
    let counts = [
        (succeeded, "succeeded"),
        (tool_errors, "gave a tool's error"),
        (invalid, "gave an invalid result"),
        (needs_input, "asked for input"),
        (failed, "failed"),
        (timed_out, "timed out"),
        (cancelled, "cancelled"),
        (unanswered, "unanswered"),
        (unseen, "not recorded"),
    ];
    let counts =
        Vec::from_iter(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    if counts.is_empty() { "no calls".to_owned() } else { format!("calls: {}", counts.join(", ")) }
}

/// Such as "1 server failed", for a title. `None` if all worked.
pub fn headline(report: &Report) -> Option<String> {
    let failed = report.outcomes.iter().filter(|outcome| outcome.status() == OutcomeStatus::Failed).count();
    match (failed, report.outcomes.len()) {
        (0, _) => (!report.missed().is_empty()).then(|| "incomplete".to_owned()),
        (_, 1) => Some("the server failed".to_owned()),
        (failed, all) => Some(format!("{failed} of {all} servers failed")),
    }
}

/// Says what mcplint could not judge, if anything.
pub fn incomplete(report: &Report) -> Option<String> {
    let missed = Some(report.missed()).filter(|missed| !missed.is_empty())?;
    Some(format!("the run is incomplete, since {}", missed.join(", and ")))
}

pub fn json(report: &Report) -> Value {
    let of = |outcome: &Outcome| {
        let (status, problem) = (outcome.status(), outcome.problem());
        let failure = problem.filter(|_| status == OutcomeStatus::Failed);
        let opened = outcome.opened.map(|opened| {
            json!({ "revision": opened.revision, "milliseconds": opened.took.map(|took| took.as_millis() as u64) })
        });
        let listed = ListKind::ALL.into_iter().zip(outcome.listed);
        let listed = listed.filter_map(|(kind, count)| Some((kind.members().0.to_owned(), json!(count?))));
        let mut fields = json!({
            "server": name(report, outcome),
            "status": status,
            "stage": outcome.stage(),
            "cause": failure.map(|failure| failure.cause.replace('`', "")),
            "help": failure.map(|failure| &failure.cure),
            "doubt": reason(outcome).filter(|_| status == OutcomeStatus::Unknown).map(|doubt| doubt.replace('`', "")),
            "configuredName": outcome.configured_name,
            "serverName": outcome.name,
            "version": outcome.version,
            "address": outcome.address,
            "reached": outcome.is_reached,
            "loggedIn": outcome.is_logged_in,
            "opened": opened,
            "listed": Map::from_iter(listed),
            "calls": outcome.calls,
            "ending": outcome.ending,
        });
        if !outcome.hosts.is_empty() {
            fields["hosts"] = super::hosts::json(outcome);
        }
        fields
    };
    report.outcomes.iter().map(of).collect()
}
