//! Makes one report of many captures, with nothing in it that depends on timing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::client::Closed;
use super::plan::OPENING;
use super::record::{Bug, Sighting, is_unprompted};
use super::runner::Done;
use super::sitting::Minutes;
use super::{CaseFile, Era, Outcome, Server, Stop, mask};
use crate::capture::redact::Redactor;
use crate::engine::{CaseName, CaseStatus, Finding, LISTED_OCCURRENCES, Occurrence, Probed, Problem, Report};
use crate::protocol::Side;
use crate::rulebook::{Harm, Rule, RuleInfo};
use crate::state::Stage;
use crate::syntax::text::{printable, shorten};

/// Stands for the case in which the server sent something of its own accord, which may be any.
const UNPROMPTED: &str = "conformance/unprompted";

pub struct Settled {
    pub report: Report,
    /// One for each finding.
    pub(super) files: Vec<CaseFile>,
}

/// The era, and the index of the case in it; `None` for the opening.
type Where = (usize, Option<usize>);

/// A bug as one case showed it.
struct Showing {
    place: Where,
    is_unprompted: bool,
    input: Value,
    sighting: Sighting,
}

#[derive(Default)]
struct Gathered {
    report: Option<Report>,
    showings: BTreeMap<(Bug, Side), Vec<Showing>>,
    outcomes: BTreeMap<Where, Outcome>,
    volatile: Vec<String>,
}

pub fn settle(eras: &[Era], done: Vec<Done>, seed: u64) -> Settled {
    let mut gathered = Gathered::default();
    for Done { era, minutes, outcomes } in done {
        gathered.outcomes.extend(outcomes.into_iter().map(|(case, outcome)| ((era, Some(case)), outcome)));
        minutes.into_iter().for_each(|minutes| gathered.add(era, minutes));
    }
    let Gathered { report, showings, outcomes, volatile } = gathered;
    let mut report = report.unwrap_or_else(|| Report::new(String::new()));
    let failed = BTreeSet::from_iter(showings.values().flat_map(|showings| failed_by(showings)));
    report.probed = Some(account(eras, seed, |place, name| {
        if failed.contains(&(place.0, place.1.filter(|_| name != OPENING))) {
            CaseStatus::Failed
        } else {
            status(outcomes.get(&place))
        }
    }));

    let mut bugs = Vec::from_iter(showings.into_values().map(one_for_each_case));
    bugs.sort_by_key(|showings| showings.first().map(Showing::order));
    let mut files = Vec::new();
    report.findings.clear();
    for (finding, file) in bugs.into_iter().filter_map(|showings| fold(showings, eras, &volatile, seed)) {
        report.findings.push(Finding { index: files.len(), ..finding });
        files.push(file);
    }
    settle_outcome(&mut report, &volatile);
    let notes = std::mem::take(&mut report.notes);
    notes.iter().for_each(|note| report.note(mask::with_ids(note, &volatile)));
    Settled { report, files }
}

/// The engine judges each connection alone, but a probe is of one server, and its own rules tell a crash.
fn settle_outcome(report: &mut Report, volatile: &[String]) {
    report.outcomes.sort_by_key(|outcome| outcome.opened.is_none());
    report.outcomes.truncate(1);
    let Some(outcome) = report.outcomes.first_mut() else { return };
    outcome.problems.retain(|problem| problem.rule.is_some_and(is_about_server));
    outcome.problems.iter_mut().for_each(|problem| problem.cause = mask::with_ids(&problem.cause, volatile));
    for crash in report.findings.iter().filter(|finding| finding.rule.harm == Some(Harm::Crash)) {
        outcome.add_problem(Problem::of_finding(crash, Stage::Call));
    }
}

/// The server has opened before any case runs, so a connection that fails later follows from what a case did.
fn is_about_server(rule: &RuleInfo) -> bool {
    rule.area != "connection"
        || [Rule::ListFailed, Rule::NothingOffered, Rule::EndpointRedirected]
            .iter()
            .any(|kept| *kept as usize == rule.index)
}

impl Settled {
    /// Writes a case file for each finding, named after its rule.
    pub fn save(&mut self, folder: &Path, redactor: &mut Redactor) -> anyhow::Result<()> {
        for (finding, file) in self.report.findings.iter_mut().zip(&self.files) {
            let path = file.save(folder, redactor)?;
            if let Some(case) = finding.occurrences.first_mut().and_then(|first| first.case.as_mut()) {
                case.file = Some(path);
            }
        }
        Ok(())
    }
}

impl Gathered {
    fn add(&mut self, era: usize, Minutes { closed, attempts, .. }: Minutes) {
        let Closed { mut judged, traffic, volatile } = closed;
        let source = self.report.as_ref().map_or(0, |report| report.sources.len());
        for mut sighting in judged.sightings.into_iter().filter(|seen| is_about_server(seen.finding.rule)) {
            let Some(attempt) = attempts.get(sighting.stretch) else { continue };
            sighting.occurrence.source = source;
            let is_unprompted = is_unprompted(&sighting.finding, &sighting.occurrence.evidence);
            let key = (sighting.bug(), sighting.finding.side);
            let showing = Showing { place: (era, attempt.case), is_unprompted, input: attempt.input.clone(), sighting };
            self.showings.entry(key).or_default().push(showing);
        }
        (judged.report.summary.exchanges, judged.report.summary.messages) = (traffic.exchanges, traffic.messages);
        judged.report.coverage.retain(|tally| is_about_server(tally.rule));
        let excused = &mut judged.report.excused;
        excused.baselined.values_mut().chain(excused.excepted.values_mut()).for_each(|count| *count = 1);
        match &mut self.report {
            Some(report) => report.merge(judged.report),
            None => self.report = Some(judged.report),
        }
        self.volatile.extend(volatile);
    }
}

impl Showing {
    /// Where it stands in the report, which for an unprompted one says nothing of its case.
    fn order(&self) -> (usize, bool, Option<usize>) {
        (self.place.0, self.is_unprompted, self.place.1.filter(|_| !self.is_unprompted))
    }
}

/// A bug that the opening already shows may be in every reply, and fails no other case of that era.
fn failed_by(showings: &[Showing]) -> BTreeSet<Where> {
    let prompted = showings.iter().filter(|showing| !showing.is_unprompted);
    let places = BTreeSet::from_iter(prompted.map(|showing| showing.place));
    places.iter().copied().filter(|(era, case)| case.is_none() || !places.contains(&(*era, None))).collect()
}

/// The gravest first, and of each case the one with the smallest input.
fn one_for_each_case(mut showings: Vec<Showing>) -> Vec<Showing> {
    showings.sort_by_cached_key(|showing| {
        let Sighting { finding, occurrence, .. } = &showing.sighting;
        let size = if showing.is_unprompted { 0 } else { showing.input.to_string().len() };
        let wording = (mask::varying(&occurrence.message), occurrence.evidence.pointer.clone());
        (Reverse((finding.severity, finding.level)), showing.order(), Reverse(finding.revision), size, wording)
    });
    let mut seen = BTreeSet::new();
    showings.retain(|showing| seen.insert(showing.order()));
    showings
}

fn fold(showings: Vec<Showing>, eras: &[Era], volatile: &[String], seed: u64) -> Option<(Finding, CaseFile)> {
    let named = |(era, case): Where| {
        let era = eras.get(era)?;
        Some(name_in(&era.server, case.and_then(|case| era.cases.get(case)).map_or(OPENING, |case| &case.name)))
    };
    let occurrence = |showing: &Showing| {
        let mut seen = showing.sighting.occurrence.clone();
        seen.evidence.target = seen.evidence.target.map(|target| mask::with_ids(&target, volatile));
        let mut case = named(showing.place)?;
        if showing.is_unprompted {
            case.name = UNPROMPTED.to_owned();
        }
        Some(Occurrence { message: mask::with_ids(&seen.message, volatile), case: Some(Box::new(case)), ..seen })
    };
    let (first, count) = (showings.first()?, showings.len() as u64);
    let occurrences = Vec::from_iter(showings.iter().take(LISTED_OCCURRENCES).filter_map(occurrence));
    let message = occurrences.first()?.message.clone();
    let help = mask::with_ids(&first.sighting.finding.help, volatile);
    let finding = Finding { message, count, occurrences, ..first.sighting.finding.clone() };
    let help = if finding.help == finding.rule.help() { finding.help.clone() } else { help };
    let file = CaseFile::of(&finding, named(first.place)?, seed, first.input.clone());
    Some((Finding { help, ..finding }, file))
}

/// Every case and every tool that is left alone. `status` is asked about the cases that are to run.
pub fn account(eras: &[Era], seed: u64, status: impl Fn(Where, &str) -> CaseStatus) -> Probed {
    let mut probed = Probed { seed, cases: Vec::new(), skipped_tools: BTreeMap::new(), calls: Default::default() };
    for (number, Era { server, cases, .. }) in eras.iter().enumerate() {
        for (index, case) in cases.iter().enumerate() {
            let status =
                case.skipped.clone().map_or_else(|| status((number, Some(index)), &case.name), CaseStatus::Skipped);
            probed.cases.push((name_in(server, &case.name), status));
        }
        probed.skipped_tools.extend(server.tools.iter().filter_map(|tool| Some((tidy(&tool.name), tool.barred?))));
    }
    probed
}

fn name_in(server: &Server, name: &str) -> CaseName {
    CaseName { name: tidy(name), revision: server.revision, transport: server.transport_name(), file: None }
}

/// A case's name may end in a tool's, which is the server's text.
pub fn tidy(name: &str) -> String {
    printable(&shorten(name, 200)).into_owned()
}

fn status(outcome: Option<&Outcome>) -> CaseStatus {
    match outcome {
        Some(Ok(())) => CaseStatus::Passed,
        Some(Err(Stop::Skipped(reason))) => CaseStatus::Skipped(mask::varying(reason)),
        Some(Err(Stop::Gone)) => CaseStatus::Skipped("the connection was lost".to_owned()),
        Some(Err(Stop::OutOfTime)) | None => CaseStatus::OutOfTime,
    }
}
