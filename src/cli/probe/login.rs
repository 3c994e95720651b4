//! The login that comes before a probe, on a connection of its own.

use std::sync::Arc;

use crate::engine::{Finding, Report};
use crate::probe::{ClientSession, Detected, NoUser, Opening, ProbeContext, Stop};
use crate::rulebook::RuleInfo;
use crate::state::ListKind;

/// Returns the report of that connection, or why the probe cannot go on.
pub fn log_in(context: &Arc<ProbeContext>) -> anyhow::Result<Result<Report, Detected>> {
    let opening = Opening { limit: context.timeout(), ..Opening::default() };
    let (why, report) = match ClientSession::open(context, &opening, Arc::new(NoUser))? {
        Ok(mut session) => {
            // Some servers guard only their lists, or only their tools.
            session.list(ListKind::Tools);
            let logged_in = session.probe().log_in_unasked();
            match (logged_in, session.close()?) {
                (Ok(()), report) => return Ok(Ok(report)),
                (Err(Stop::Skipped(why)), report) => (why, report),
                (Err(_), report) => ("stopped before the login was done".to_owned(), report),
            }
        }
        Err(unopened) => (unopened.why, unopened.report),
    };
    Ok(Err(Detected::Nothing { why: context.text_redactor().redact_text(why), report: Box::new(report) }))
}

/// Adds the verdicts on the login. All else that its connection showed, the probe's own cases show too.
pub fn add_verdicts(report: &mut Report, mut login: Report) {
    let is_of_login = |rule: &RuleInfo| rule.area == "authorization";
    let (findings, source) = (std::mem::take(&mut login.findings), report.sources.len());
    login.coverage.retain(|tally| is_of_login(tally.rule));
    login.outcomes.clear();
    report.merge(login);
    for mut finding in findings.into_iter().filter(|finding| is_of_login(finding.rule)) {
        let is_same =
            |it: &Finding| (it.rule.index, it.side, &it.topic) == (finding.rule.index, finding.side, &finding.topic);
        if !report.findings.iter().any(is_same) {
            finding.occurrences.iter_mut().for_each(|seen| seen.source += source);
            report.findings.push(Finding { index: report.findings.len(), ..finding });
        }
    }
}
