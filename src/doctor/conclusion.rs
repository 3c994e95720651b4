//! Ends a server, and joins what its traffic showed with what its configuration did.

use super::fault::Fault;
use super::launch::Launch;
use super::title;
use super::visit::{Obstacle, State, Visit};
use crate::engine::{Finding, Outcome, OutcomeStatus, Problem, Report, Severity};
use crate::host_config::Host;
use crate::probe::Options;
use crate::protocol::Side;
use crate::report::doctor::{ServerCheck, ToolCheck};
use crate::report::outcomes;
use crate::rulebook::Rule;
use crate::rulebook::hosts::text_tokens;
use crate::state::Stage;
use crate::syntax::text::{quote, tidy};

const LONGEST_SENTENCE: usize = 600;

pub fn conclude(visit: Visit) -> anyhow::Result<(Report, ServerCheck)> {
    let Visit { launch, context, state, listing, tools, obstacle } = visit;
    let (server, mut report) = match state {
        State::Open(session) => (Some(session.server()), session.close()?),
        State::Closed(report) => (None, *report),
    };
    let mut redactor = context.text_redactor();
    let mut safe = |text: &str| tidy(&redactor.redact_text(text.to_owned()), LONGEST_SENTENCE);

    // A redirect may have led to a second address, and the one that was configured comes first.
    report.outcomes.truncate(1);
    let unstarted = || Outcome { configured_name: launch.name.as_deref().map(&mut safe), ..Outcome::default() };
    let mut outcome = report.outcomes.pop().unwrap_or_else(unstarted);
    if let Some(problem) = outcome.problems.first_mut() {
        let (cause, cure) = explained(problem, &launch, obstacle, &context.options);
        let (cause, cure) = (safe(&cause), safe(&cure));
        for finding in report.findings.iter_mut().filter(|finding| finding.message == problem.cause) {
            (finding.message, finding.help) = (cause.clone(), cure.clone());
        }
        (problem.cause, problem.cure) = (cause, cure);
    }
    // A user who has silenced a rule accepts the fault, as long as the server opens.
    let is_reported = |fault: &Fault| report.findings.iter().any(|finding| finding.rule.index == fault.rule.index);
    let faults = launch.faults.iter().filter(|fault| !fault.is_doubtful && (server.is_none() || is_reported(fault)));
    let problems =
        faults.map(|fault| Problem { rule: Some(fault.rule), ..problem(safe(&fault.cause), safe(&fault.cure), true) });
    outcome.problems.splice(..0, Vec::from_iter(problems));

    let name = outcomes::short_title(&report, &outcome);
    if let Some(server) = server.as_ref().filter(|server| !server.view_uris().is_empty()) {
        super::fallback::check(&context, &launch.opening, server, &name, &mut report)?;
    }
    let has_list = server.is_some() && (listing.failure.is_none() || !listing.items.is_empty());
    let unread = listing.failure.map(|failure| format!("its tools could not be listed: {failure}"));
    let has_failed = outcome.status() == OutcomeStatus::Failed;
    if let Some(why) = launch.unknown.clone().or(unread).filter(|_| !has_failed).map(|why| safe(&why)) {
        let verb = if server.is_some() { "was not checked in full" } else { "was not started" };
        report.note_missed(0, &format!("{} {verb}", quote(&name)));
        outcome.problems.insert(0, problem(why, String::new(), false));
    } else if outcome.status() == OutcomeStatus::Unknown && outcome.problem().is_none() {
        report.note_missed(0, &format!("{} is not known to work", quote(&name)));
    }
    report.findings.iter_mut().filter(|found| is_void(found, &launch, &tools)).for_each(|found| {
        found.severity = Severity::Advice;
    });

    let check = ServerCheck {
        name,
        file: launch.entry.as_ref().map(|entry| entry.source.path.to_string_lossy().into_owned()),
        scope: launch.entry.as_ref().map(|entry| entry.scope.into()),
        transport: server.as_ref().map(|server| server.transport_name()),
        instructions: server.as_ref().and_then(|server| server.opening["instructions"].as_str()).map_or(0, text_tokens),
        capture: report.sources.first().cloned().unwrap_or_default(),
        findings: report.findings.clone(),
        outcome: outcome.clone(),
        has_list,
        tools,
    };
    report.outcomes.push(outcome);
    Ok((report, check))
}

fn problem(cause: String, cure: String, is_certain: bool) -> Problem {
    let (side, topic, stage) = (Side::Server, String::new(), Stage::Reach);
    Problem { rule: None, side, topic, source: 0, stage, cause, cure, is_certain, excuse: None }
}

/// The problem's cause and cure, with what is known of the host and of our own login.
fn explained(problem: &Problem, launch: &Launch, obstacle: Option<Obstacle>, options: &Options) -> (String, String) {
    let (cause, cure) = (problem.cause.clone(), problem.cure.clone());
    let has_token = options.headers.iter().any(|header| header.name == http::header::AUTHORIZATION);
    match obstacle {
        Some(Obstacle::Unauthorized(_)) if has_token => {
            let cause = "the server refuses its `Authorization` header (HTTP 401)";
            (cause.to_owned(), "Give it a token that is valid for this server.".to_owned())
        }
        Some(Obstacle::Unauthorized(_)) if options.login.is_none() => {
            let cure = "Log in from the host, or add a token to the headers. To check it here, add --login: the host's \
                        own login is not used.";
            ("the server needs a login (HTTP 401)".to_owned(), cure.to_owned())
        }
        Some(Obstacle::Unauthorized(why)) => (format!("{cause}; {why}"), cure),
        Some(Obstacle::Timeout) if problem.stage == Stage::Open => {
            let setting = match launch.host {
                Some(Host::ClaudeCode) => "`MCP_TIMEOUT`",
                Some(Host::Codex) => "`startup_timeout_sec` in its entry",
                Some(Host::Opencode | Host::Gemini) => "`timeout` in its entry",
                Some(Host::Qwen) => "`discoveryTimeoutMs` in its entry",
                _ => "--timeout",
            };
            (cause, format!("{cure} If it is only slow, raise {setting}."))
        }
        _ => (cause, withheld_variable(launch, &problem.cause).unwrap_or(cure)),
    }
}

/// The cure for a server whose `cause` names a variable that the host has, but does not pass on.
fn withheld_variable(launch: &Launch, cause: &str) -> Option<String> {
    let host = title(launch.host);
    let mut words = cause.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_withheld = |name: &&str| launch.host_variables.get(name).is_some() && launch.environment.get(name).is_none();
    let name = quote(words.find(|word| word.contains('_') && word.len() > 1 && is_withheld(word))?);
    Some(match launch.host {
        _ if launch.entry.is_none() => format!("{name} is set here, but is not passed on. Add it with --env."),
        Some(Host::Codex) => format!("{name} is set here, but Codex does not pass it on. Name it in `env_vars`."),
        _ => format!("{name} is set here, but {host} does not pass it on. Add it to `env` in the entry."),
    })
}

/// The rules of the area `hosts` know neither the entry's list of tools nor its own start-up limit.
fn is_void(finding: &Finding, launch: &Launch, tools: &[ToolCheck]) -> bool {
    let reasons = tools.iter().flat_map(|tool| &tool.fates).flat_map(|(_, fate)| &fate.reasons);
    let is_still_so = reasons.into_iter().any(|reason| finding.rule.is(reason.rule));
    match finding.rule.is(Rule::HostStartTooSlow) {
        true => launch.has_own_limit && finding.severity == Severity::Error,
        false => finding.rule.area == "hosts" && tools.iter().any(|tool| tool.is_left_out) && !is_still_so,
    }
}
