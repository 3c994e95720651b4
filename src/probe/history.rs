//! What each attempt of a run sent and got, kept beside the report for the case files and for `replay`.

use super::answer::{self, Answer};
use super::case_file::Observed;
use super::merge::sanitize;
use super::plan::OPENING;
use super::runner::JobResult;
use super::session::Attempt;
use super::{Era, Merged, Outcome};
use crate::protocol::Revision;
use crate::report::probe::CaseName;

pub struct History {
    connections: Vec<Connection>,
    /// How the run's first case ended, whatever it found.
    pub(super) first_outcome: Option<Outcome>,
}

struct Connection {
    era: usize,
    capture: Option<String>,
    /// Set if it was opened in an older revision than its era's newest.
    older_revision: Option<Revision>,
    /// Each attempt, with the name of its case.
    attempts: Vec<(String, Attempt)>,
}

impl History {
    pub fn of(eras: &[Era], done: &[JobResult]) -> History {
        let mut connections = Vec::new();
        for (job, era) in done.iter().filter_map(|job| Some((job, eras.get(job.era)?))) {
            let named = |attempt: &Attempt| {
                let case = attempt.case.and_then(|index| era.cases.get(index));
                (sanitize(case.map_or(OPENING, |case| &case.name)), attempt.clone())
            };
            connections.extend(job.sessions.iter().map(|result| Connection {
                era: job.era,
                capture: result.closed.report.sources.first().cloned(),
                older_revision: Some(result.revision).filter(|revision| *revision != era.server.revision),
                attempts: result.attempts.iter().map(named).collect(),
            }));
        }
        let first_outcome = done.iter().flat_map(|job| &job.outcomes).next().map(|(_, outcome)| outcome.clone());
        History { connections, first_outcome }
    }

    /// Adds to each case file how its requests were answered.
    pub fn annotate(&self, Merged { report, files }: &mut Merged) {
        for (finding, file) in report.findings.iter().zip(files) {
            let Some(seen) = finding.occurrences.first() else { continue };
            let capture = report.sources.get(seen.source);
            let Some(connection) = self.connections.iter().find(|it| it.capture.as_ref() == capture) else { continue };
            let own = connection.attempts.iter().find(|(case, it)| *case == file.case && it.input == file.input);
            let mut answers = answer::count(own.iter().flat_map(|(_, attempt)| &attempt.requests));
            if let Some(method) = seen.evidence.method.as_ref().filter(|method| answers.contains_key(*method)) {
                answers.retain(|other, _| other == method);
            }
            let siblings = report.findings.iter().filter(|other| file.is_of(other.rule) && !file.is_shown_by(other));
            let siblings = siblings.filter(|other| has_any(report.cases_of(other), &[&file.case, OPENING]));
            file.observed = Some(Observed {
                answers,
                plain_call: file.case.split_once(':').and_then(|(_, tool)| self.plain_call(connection.era, tool)),
                other_topics: siblings.map(|other| other.topic.clone()).collect(),
                opened_in: connection.older_revision.filter(|_| file.case == OPENING).map(|it| it.name().to_owned()),
            });
        }
    }

    /// The attempts at `case`, on the last connection that made any.
    pub(super) fn attempts(&self, case: &str) -> Vec<&Attempt> {
        let mut by_connection = self.connections.iter().rev().map(|connection| {
            Vec::from_iter(connection.attempts.iter().filter(|(name, _)| name == case).map(|(_, attempt)| attempt))
        });
        by_connection.find(|attempts| !attempts.is_empty()).unwrap_or_default()
    }

    fn plain_call(&self, era: usize, tool: &str) -> Option<Answer> {
        let case = format!("conformance/tool-call:{tool}");
        let mut attempts = self.connections.iter().filter(|it| it.era == era).flat_map(|it| &it.attempts);
        let first = attempts.find(|(name, _)| *name == case)?.1.requests.first()?;
        Some(first.answer.unwrap_or(Answer::None))
    }
}

pub fn has_any(cases: &[CaseName], names: &[&str]) -> bool {
    cases.iter().any(|case| names.contains(&case.name.as_str()))
}
