//! Merges the reports of a capture's launches, so that what an earlier run of the tests left there excuses nothing.

use crate::engine::Report;

/// Past this many, the oldest is taken to be over.
const MAX_RUNS: usize = 64;

#[derive(Clone, Default)]
pub struct TestRuns {
    over: Option<Report>,
    /// By the `parent` of their launches. The one that launched last comes last.
    recent: Vec<(Option<String>, Report)>,
}

impl TestRuns {
    pub fn add(&mut self, parent: Option<String>, mut report: Report) {
        if let Some(index) = self.recent.iter().position(|(known, _)| parent.is_some() && *known == parent) {
            let later = std::mem::replace(&mut report, self.recent.remove(index).1);
            report.merge(later);
        }
        self.recent.push((parent, report));
        if self.recent.len() > MAX_RUNS {
            self.over = self.over.take().into_iter().chain([self.recent.remove(0).1]).reduce(followed_by);
        }
    }

    pub fn into_report(self) -> Option<Report> {
        self.over.into_iter().chain(self.recent.into_iter().map(|(_, report)| report)).reduce(followed_by)
    }
}

fn followed_by(mut earlier: Report, mut later: Report) -> Report {
    let problems = later.outcomes.iter_mut().flat_map(|outcome| &mut outcome.problems);
    problems.filter_map(|problem| problem.excuse.as_mut()).for_each(|excuse| excuse.is_any_launch = false);
    earlier.merge(later);
    earlier
}
