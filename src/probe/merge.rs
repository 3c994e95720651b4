//! Makes one report of many captures, with nothing in it that depends on timing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::client::{Closed, DOWN};
use super::plan::OPENING;
use super::record::{Bug, Observation, is_unprompted};
use super::runner::JobResult;
use super::session::SessionResult;
use super::{CaseFile, Era, Outcome, Server, Stop, crashes, mask};
use crate::capture::redact::Redactor;
use crate::engine::{Finding, LISTED_OCCURRENCES, Occurrence, Problem, Report, Severity, Tally};
use crate::protocol::{Revisions, Side};
use crate::report;
use crate::report::probe::{CaseName, CaseStatus, ProbeResults};
use crate::rulebook::{Class, Rule, RuleInfo};
use crate::state::Stage;
use crate::syntax::text::tidy;

/// Stands for the case in which the server sent something of its own accord, which may be any.
const UNPROMPTED: &str = "conformance/unprompted";

pub struct Merged {
    pub report: report::Report,
    /// A case file for each finding.
    pub(super) files: Vec<CaseFile>,
}

/// The era, and the index of the case in it; `None` for the opening.
type CaseKey = (usize, Option<usize>);

/// One case's reproduction of a bug.
struct Hit {
    place: CaseKey,
    is_unprompted: bool,
    input: Value,
    observation: Observation,
}

#[derive(Default)]
struct Gathered {
    report: Option<Report>,
    hits: BTreeMap<(Bug, Side), Vec<Hit>>,
    outcomes: BTreeMap<CaseKey, Outcome>,
    volatile: Vec<String>,
}

pub fn merge(eras: &[Era], done: Vec<JobResult>, seed: u64) -> Merged {
    let mut gathered = Gathered::default();
    for JobResult { era, sessions, outcomes } in done {
        gathered.outcomes.extend(outcomes.into_iter().map(|(case, outcome)| ((era, Some(case)), outcome)));
        sessions.into_iter().for_each(|result| gathered.add(eras, era, result));
    }
    let Gathered { report, hits, outcomes, volatile } = gathered;
    let mut report = report.unwrap_or_else(|| Report::new(String::new()));
    let failed = BTreeSet::from_iter(hits.values().flat_map(|hits| failed_by(hits)));
    let mut results = list_cases(eras, seed, |place, name| {
        if failed.contains(&(place.0, place.1.filter(|_| name != OPENING))) {
            CaseStatus::Failed
        } else {
            status(outcomes.get(&place))
        }
    });
    let late = results.cases.iter().filter(|(_, status)| *status == CaseStatus::OutOfTime).count();
    if late > 0 {
        let advice = "raise --total-timeout, or choose fewer --suites";
        report.note_missed(0, &format!("{late} of the cases ran out of time; {advice}"));
    }

    let has_stalled = hits.values().flatten().any(|hit| crashes::is_stall(hit.observation.finding.rule));
    let mut bugs = Vec::from_iter(hits.into_values().map(one_for_each_case));
    // A list that never came is a failure, which its timeout only repeats.
    let is_of = |hit: &Hit, rule: Rule| hit.observation.finding.rule.is(rule);
    let method = |hit: &Hit| hit.observation.occurrence.evidence.method.clone();
    let lost = BTreeSet::from_iter(bugs.iter().flatten().filter(|hit| is_of(hit, Rule::ListFailed)).map(method));
    bugs.retain(|hits| !hits.iter().all(|hit| is_of(hit, Rule::RequestTimedOut) && lost.contains(&method(hit))));
    bugs.sort_by_key(|hits| hits.first().map(Hit::order));
    let mut files = Vec::new();
    report.findings.clear();
    for (finding, cases, file) in bugs.into_iter().filter_map(|hits| fold(hits, eras, &volatile, seed)) {
        report.findings.push(Finding { index: files.len(), ..finding });
        results.cases_by_finding.push(cases);
        files.push(file);
    }
    // An error, such as a crash, already fails the run and says why the server is gone.
    let is_down = outcomes.values().any(|outcome| *outcome == Err(Stop::Down));
    if is_down && report.findings.iter().all(|finding| finding.severity < Severity::Error) {
        report.note_missed(0, &format!("some cases did not run: {DOWN}"));
    }
    // A stall that has become part of a crash is no verdict of its own.
    if has_stalled && !report.findings.iter().any(|finding| crashes::is_stall(finding.rule)) {
        report.coverage.retain(|tally| !crashes::is_stall(tally.rule));
    }
    merge_outcome(&mut report, &volatile);
    let notes = std::mem::take(&mut report.notes);
    notes.iter().for_each(|note| report.note(mask::with_ids(note, &volatile)));
    let mut report = report::Report::from(report);
    report.probe = Some(results);
    Merged { report, files }
}

/// The engine judges each connection alone, but a probe is of one server, and its own rules tell a crash.
fn merge_outcome(report: &mut Report, volatile: &[String]) {
    report.outcomes.sort_by_key(|outcome| outcome.opened.is_none());
    report.outcomes.truncate(1);
    let Some(outcome) = report.outcomes.first_mut() else { return };
    outcome.problems.retain(|problem| problem.rule.is_some_and(is_about_server));
    outcome.problems.iter_mut().for_each(|problem| problem.cause = mask::with_ids(&problem.cause, volatile));
    for crash in report.findings.iter().filter(|finding| finding.rule.class == Class::Crash) {
        outcome.add_problem(Problem::of_finding(crash, Stage::Call));
    }
}

/// The server has opened before any case runs, so a connection that fails later follows from what a case did.
fn is_about_server(rule: &RuleInfo) -> bool {
    rule.area != "connection"
        || [Rule::ListFailed, Rule::NothingOffered, Rule::EndpointRedirected].iter().any(|kept| rule.is(*kept))
}

impl Merged {
    /// Writes a case file for each finding, named after its rule.
    pub fn save(&mut self, folder: &Path, redactor: &mut Redactor) -> anyhow::Result<()> {
        let first_cases = self.report.probe.iter_mut().flat_map(|probe| &mut probe.cases_by_finding);
        for (case, file) in first_cases.filter_map(|cases| cases.first_mut()).zip(&self.files) {
            case.file = Some(file.save(folder, redactor)?);
        }
        Ok(())
    }
}

impl Gathered {
    fn add(&mut self, eras: &[Era], era: usize, SessionResult { closed, attempts, .. }: SessionResult) {
        let Closed { mut report, observations, traffic, volatile } = closed;
        let source = self.report.as_ref().map_or(0, |report| report.sources.len());
        for mut observation in observations.into_iter().filter(|seen| is_about_server(seen.finding.rule)) {
            let Some(attempt) = attempts.get(observation.segment) else { continue };
            observation.occurrence.source = source;
            let is_unprompted = is_unprompted(&observation.finding, &observation.occurrence.evidence);
            let case = attempt.case.and_then(|case| eras.get(era)?.cases.get(case));
            let shared = case.and_then(|case| crashes::shared_bug(&observation.finding, &case.name));
            let key = (shared.unwrap_or_else(|| observation.bug()), observation.finding.side);
            let hit = Hit { place: (era, attempt.case), is_unprompted, input: attempt.input.clone(), observation };
            self.hits.entry(key).or_default().push(hit);
        }
        (report.summary.exchanges, report.summary.messages) = (traffic.exchanges, traffic.messages);
        // That rule passes only when an answer happens to cross the cancellation.
        let is_by_chance = |tally: &Tally| tally.rule.is(Rule::CancellationIgnored) && !tally.failed;
        report.coverage.retain(|tally| is_about_server(tally.rule) && !is_by_chance(tally));
        let excused = &mut report.excused;
        excused.baselined.values_mut().chain(excused.excepted.values_mut()).for_each(|count| *count = 1);
        match &mut self.report {
            Some(merged) => merged.merge(report),
            None => self.report = Some(report),
        }
        self.volatile.extend(volatile);
    }
}

impl Hit {
    /// Where it stands in the report, which for an unprompted one says nothing of its case.
    fn order(&self) -> (usize, bool, Option<usize>) {
        (self.place.0, self.is_unprompted, self.place.1.filter(|_| !self.is_unprompted))
    }
}

/// A bug that the opening already shows may be in every reply, and fails no other case of that era.
fn failed_by(hits: &[Hit]) -> BTreeSet<CaseKey> {
    // Every server on the official Apps SDK draws this advice, which says nothing of its views or its fallback.
    let is_remark = |finding: &Finding| finding.is_pedantic && finding.rule.area == "apps";
    let prompted = hits.iter().filter(|hit| !hit.is_unprompted && !is_remark(&hit.observation.finding));
    let places = BTreeSet::from_iter(prompted.map(|hit| hit.place));
    places.iter().copied().filter(|(era, case)| case.is_none() || !places.contains(&(*era, None))).collect()
}

/// The gravest first, and of each case the one with the smallest input. The first lists the revisions of all.
fn one_for_each_case(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_by_cached_key(|hit| {
        let Observation { finding, occurrence, .. } = &hit.observation;
        let size = if hit.is_unprompted { 0 } else { hit.input.to_string().len() };
        let wording = (mask::varying(&occurrence.message), occurrence.evidence.pointer.clone());
        (
            Reverse((!finding.is_pedantic, finding.severity, finding.level, !crashes::is_stall(finding.rule))),
            hit.order(),
            Reverse(finding.revision),
            size,
            wording,
        )
    });
    if hits.first().is_some_and(|hit| !hit.observation.finding.is_pedantic) {
        hits.retain(|hit| !hit.observation.finding.is_pedantic);
    }
    if let Some((first, others)) = hits.split_first_mut() {
        let finding = &mut first.observation.finding;
        // Which connections an unprompted one shows on is a matter of timing.
        let alike = others.iter().filter(|hit| !hit.is_unprompted && hit.observation.finding.level == finding.level);
        finding.revisions =
            alike.fold(finding.revision.into(), |all: Revisions, hit| all.or(hit.observation.finding.revisions));
    }
    let mut seen = BTreeSet::new();
    hits.retain(|hit| seen.insert(hit.order()));
    hits
}

fn fold(hits: Vec<Hit>, eras: &[Era], volatile: &[String], seed: u64) -> Option<(Finding, Vec<CaseName>, CaseFile)> {
    let named = |(era, case): CaseKey| {
        let era = eras.get(era)?;
        Some(name_in(&era.server, case.and_then(|case| era.cases.get(case)).map_or(OPENING, |case| &case.name)))
    };
    let occurrence = |hit: &Hit| {
        let mut seen = hit.observation.occurrence.clone();
        seen.evidence.target = seen.evidence.target.map(|target| mask::with_ids(&target, volatile));
        let mut case = named(hit.place)?;
        if hit.is_unprompted {
            case.name = UNPROMPTED.to_owned();
        }
        Some((Occurrence { message: mask::with_ids(&seen.message, volatile), ..seen }, case))
    };
    let (first, count) = (hits.first()?, hits.len() as u64);
    let (occurrences, cases): (Vec<_>, _) = hits.iter().take(LISTED_OCCURRENCES).filter_map(occurrence).unzip();
    let mut message = occurrences.first()?.message.clone();
    if first.observation.finding.rule.class == Class::Crash {
        message +=
            &crashes::other_triggers(&first.observation.finding, hits.iter().map(|hit| &hit.observation.finding));
    }
    let help = mask::with_ids(&first.observation.finding.help, volatile);
    let finding = Finding { message, count, occurrences, ..first.observation.finding.clone() };
    let help = if finding.help == finding.rule.help() { finding.help.clone() } else { help };
    let file = CaseFile::of(&finding, named(first.place)?, seed, first.input.clone());
    Some((Finding { help, ..finding }, cases, file))
}

/// Every case and every tool that is left alone. `status` is asked about the cases that are to run.
pub fn list_cases(eras: &[Era], seed: u64, status: impl Fn(CaseKey, &str) -> CaseStatus) -> ProbeResults {
    let mut probe = ProbeResults { seed, ..ProbeResults::default() };
    for (number, Era { server, cases, .. }) in eras.iter().enumerate() {
        for (index, case) in cases.iter().enumerate() {
            let status =
                case.skipped.clone().map_or_else(|| status((number, Some(index)), &case.name), CaseStatus::Skipped);
            probe.cases.push((name_in(server, &case.name), status));
        }
        probe.skipped_tools.extend(server.tools.iter().filter_map(|tool| Some((sanitize(&tool.name), tool.barred?))));
    }
    probe
}

fn name_in(server: &Server, name: &str) -> CaseName {
    CaseName { name: sanitize(name), revision: server.revision, transport: server.transport_name(), file: None }
}

/// A case's name may end in a tool's, which is the server's text.
pub fn sanitize(name: &str) -> String {
    tidy(name, 200)
}

fn status(outcome: Option<&Outcome>) -> CaseStatus {
    match outcome {
        Some(Ok(())) => CaseStatus::Passed,
        Some(Err(Stop::Skipped(reason))) => CaseStatus::Skipped(mask::varying(reason)),
        Some(Err(Stop::Gone)) => CaseStatus::Skipped("the connection was lost".to_owned()),
        Some(Err(Stop::Down)) => CaseStatus::Skipped(DOWN.to_owned()),
        Some(Err(Stop::OutOfTime)) | None => CaseStatus::OutOfTime,
    }
}
