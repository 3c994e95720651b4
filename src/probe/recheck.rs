//! Runs a saved case again, and decides whether its finding is fixed.

mod kinds;

use std::collections::BTreeMap;

use super::answer::{self, Answer, Answers, Sent};
use super::client::DOWN;
use super::fuzz::{Arguments, Caller};
use super::history::{History, has_any};
use super::plan::OPENING;
use super::{Case, CaseFile, Outcome, Probe, Server, Stop, Tool};
use crate::report::Report;
use crate::rulebook::{Rule, RuleInfo};
use crate::syntax::text::quote;
use kinds::{ATTACK_CASES, CORRECT_CASES, FIXED_BY_OMISSION, FIXED_BY_REFUSAL, SHOWN_BY_FAILURE};

pub enum Verdict {
    Fixed,
    /// The very same finding is back.
    Recurs,
    /// The finding has given way to something that is no better.
    Failed(String),
    /// The run does not show either.
    Unknown(String),
}

pub struct Recheck<'a> {
    file: &'a CaseFile,
    rule: &'static RuleInfo,
    /// The worst answer that is a proper way to deal with the case's requests.
    acceptable: Answer,
    is_same_transport: bool,
    /// Why the case does not apply to this server.
    skipped: Option<String>,
}

impl<'a> Recheck<'a> {
    /// Also returns the case to run.
    pub fn plan(file: &'a CaseFile, rule: &'static RuleInfo, server: &Server) -> anyhow::Result<(Recheck<'a>, Case)> {
        let mut case = file.case_for(server)?;
        let tool = server.tools.iter().find(|tool| case.demand.tool.as_ref() == Some(&tool.name));
        // A schema that now forbids the saved arguments makes it right to refuse them.
        let is_forbidden = tool.filter(|_| !file.input.is_null()).is_some_and(|tool| {
            Arguments::of(tool.schema(), server.revision.into()).is_some_and(|schema| !schema.is_valid(&file.input))
        });
        let acceptable = match case.kind() {
            kind if CORRECT_CASES.contains(&kind) && !is_forbidden => Answer::Result,
            kind if ATTACK_CASES.contains(&kind) => Answer::InternalError,
            _ => Answer::Error,
        };
        let (is_same_transport, skipped) = (file.transport == server.transport_name(), case.skipped.clone());
        let recheck = Recheck { file, rule, acceptable, is_same_transport, skipped };
        if let Some(tool) = tool.filter(|_| case.kind() != "conformance/tool-call" && recheck.tool_worked()).cloned() {
            let run = case.run;
            case.run = Box::new(move |probe, input| run(probe, input).and_then(|()| control_call(probe, &tool)));
        }
        Ok((recheck, case))
    }

    pub fn verdict(&self, report: &Report, history: &History) -> Verdict {
        let (file, attempts) = (self.file, history.attempts(&self.file.case));
        let found = Vec::from_iter(report.findings.iter().filter(|finding| file.is_of(finding.rule)));
        let tally = report.coverage.iter().find(|tally| file.is_of(tally.rule));
        // A finding that an exception or the baseline accepts is still there.
        if found.iter().any(|it| file.is_shown_by(it)) || found.is_empty() && tally.is_some_and(|tally| tally.failed) {
            return Verdict::Recurs;
        }
        if attempts.iter().any(|attempt| attempt.is_fatal) {
            return Verdict::Failed("the server now exits or stops answering during the case".to_owned());
        }
        match self.skipped.clone().map(|why| Err(Stop::Skipped(why))).or(history.first_outcome.clone()) {
            Some(Ok(())) => {}
            Some(Err(Stop::Skipped(why))) => return Verdict::Unknown(format!("the case could not run: {why}")),
            Some(Err(Stop::Down)) => return Verdict::Unknown(format!("the case could not run: {DOWN}")),
            Some(Err(Stop::Gone)) => return Verdict::Unknown("the connection was lost during the case".to_owned()),
            _ => return Verdict::Unknown("the case was stopped before its end; see --total-timeout".to_owned()),
        }
        let (controls, requests): (Vec<&Sent>, Vec<&Sent>) =
            attempts.iter().flat_map(|attempt| &attempt.requests).partition(|sent| sent.is_control);
        let now = answer::count(requests.iter().copied());
        let is_refused = self.is_fixed_by_refusal(&requests, history);
        if let Some(verdict) =
            self.compare_answers(&now, is_refused).or_else(|| self.judge_control(controls.first()?, &requests))
        {
            return verdict;
        }
        let is_new = |topic: &String| match &file.observed {
            Some(observed) => !observed.other_topics.contains(topic),
            None => file.case != OPENING,
        };
        if let Some(other) = found.iter().find(|it| is_new(&it.topic) && has_any(report.cases_of(it), &[&file.case])) {
            return Verdict::Failed(format!("the rule is now broken in another way: {}", other.message));
        }
        if report.summary.unchecked > 0 || !report.missed().is_empty() {
            return Verdict::Unknown("some of the traffic could not be judged".to_owned());
        }
        if tally.is_some() || is_refused || self.is_fixed_by_omission() || self.has_begun_to_succeed(&now) {
            return Verdict::Fixed;
        }
        Verdict::Unknown(match self.is_same_transport {
            true => "the case ran, but the server sent nothing that the rule judges".to_owned(),
            false => format!("the rule had nothing to judge; the case was saved over {}", quote(&file.transport)),
        })
    }

    /// Returns a verdict if a request that showed the finding has turned into a failure, or was not sent again.
    fn compare_answers(&self, now: &Answers, is_refused: bool) -> Option<Verdict> {
        let is_unanswered = |method: &&str| now.get(*method).is_some_and(|got| got.contains_key(&Answer::None));
        let mut calls = ["tools/call", "resources/read", "prompts/get"].into_iter();
        let Some(observed) = &self.file.observed else {
            // Many servers that declare resources have no templates to list.
            let mut failing = now.iter().filter(|(method, _)| *method != "resources/templates/list");
            let (method, best) = failing.find_map(|(method, got)| {
                let best = *got.keys().next()?;
                let is_excused = self.is_in(SHOWN_BY_FAILURE) && (best < Answer::None || !self.must_be_served());
                (best > self.acceptable && !is_excused).then_some((method, best))
            })?;
            let (method, gets) = (quote(method), best.words());
            return Some(Verdict::Unknown(format!(
                "{method} {gets}, and the case file does not say whether it did before; run `mcplint probe` again"
            )));
        };
        let failed = |method: &str, got: Answer| Verdict::Failed(format!("{} now {}", quote(method), got.words()));
        for (method, before) in &observed.answers {
            match now.get(method) {
                Some(got) => {
                    if let Some(worse) = self.worsening(before, got) {
                        return Some(failed(method, worse));
                    }
                }
                None if before.contains_key(&Answer::Result) && !is_refused && !self.is_fixed_by_omission() => {
                    let why = format!("the case no longer sends {}, which caused the finding", quote(method));
                    return Some(Verdict::Unknown(why));
                }
                None => {}
            }
        }
        // A crash that has become a hang is no better.
        let is_own = |method: &&str| observed.answers.is_empty() || observed.answers.contains_key(*method);
        let hung = calls.find(|method| self.must_be_served() && is_own(method) && is_unanswered(method));
        hung.map(|method| failed(method, Answer::None))
    }

    /// Returns the unacceptable answer that has taken the place of a better one.
    fn worsening(&self, before: &BTreeMap<Answer, usize>, now: &BTreeMap<Answer, usize>) -> Option<Answer> {
        let split = |counts: &BTreeMap<Answer, usize>, at: Answer| -> (usize, usize) {
            (counts.range(..at).map(|(_, count)| count).sum(), counts.range(at..).map(|(_, count)| count).sum())
        };
        now.keys().rev().copied().filter(|answer| *answer > self.acceptable).find(|answer| {
            let ((better_before, bad_before), (better, bad)) = (split(before, *answer), split(now, *answer));
            better < better_before && bad > bad_before
        })
    }

    /// A tool that fails whatever it is given has not learned to refuse.
    fn judge_control(&self, control: &Sent, requests: &[&Sent]) -> Option<Verdict> {
        let answer = control.answer.filter(|answer| *answer != Answer::Result)?;
        let is_known_to_work = self.file.observed.as_ref().is_some_and(|it| it.plain_call == Some(Answer::Result));
        if is_known_to_work || answer > Answer::Error {
            return Some(Verdict::Failed(format!("a plain call of the tool now {} too", answer.words())));
        }
        let why = "the tool gives the same error for plain arguments, so it may have ignored the case's arguments";
        (requests.last()?.failure_hash == control.failure_hash).then(|| Verdict::Unknown(why.to_owned()))
    }

    /// Returns false if the case file shows that the tool did not work, or gives no reason to think that it did.
    fn tool_worked(&self) -> bool {
        let Some(observed) = &self.file.observed else { return !self.is_in(SHOWN_BY_FAILURE) };
        let has_succeeded = observed.answers.values().any(|got| got.contains_key(&Answer::Result));
        observed.plain_call.map_or(has_succeeded, |answer| answer == Answer::Result)
    }

    /// A rule about errors has nothing to judge once the request that it was found in succeeds, as it should.
    fn has_begun_to_succeed(&self, now: &Answers) -> bool {
        let failures = |got: &BTreeMap<Answer, usize>| got.range(Answer::Error..).next().is_some();
        let succeeds = |method: &String| now.get(method).is_some_and(|got| !failures(got));
        self.must_be_served()
            && match &self.file.observed {
                Some(observed) => observed.answers.iter().any(|(method, got)| failures(got) && succeeds(method)),
                None => self.is_in(SHOWN_BY_FAILURE) && !now.is_empty() && now.keys().all(succeeds),
            }
    }

    /// Without the list of tools, the rules would not know a refusal in the wrong form.
    fn is_fixed_by_refusal(&self, requests: &[&Sent], history: &History) -> bool {
        let mut opening = history.attempts(OPENING).into_iter().flat_map(|attempt| &attempt.requests);
        let is_refusal = |answer| (Answer::Error..=self.acceptable).contains(&answer);
        self.is_in(FIXED_BY_REFUSAL)
            && requests.last().and_then(|sent| sent.answer).is_some_and(is_refusal)
            && opening.all(|sent| sent.method != "tools/list" || sent.answer == Some(Answer::Result))
    }

    /// On another transport, silence may only mean that the rule does not apply.
    fn is_fixed_by_omission(&self) -> bool {
        self.is_in(FIXED_BY_OMISSION) && self.is_same_transport || self.is_in(&[Rule::SseTransportDeprecated])
    }

    fn must_be_served(&self) -> bool {
        self.acceptable == Answer::Result
    }

    fn is_in(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|rule| self.rule.is(*rule))
    }
}

/// Calls the tool with plain arguments if the case's own call has failed.
fn control_call(probe: &mut Probe, tool: &Tool) -> Outcome {
    let has_failed = probe.requests.last().is_some_and(|sent| sent.answer > Some(Answer::Result));
    let Some(arguments) = tool.arguments().filter(|_| has_failed) else { return Ok(()) };
    let first = probe.requests.len();
    let outcome = Caller::of(tool).call(probe, arguments);
    probe.requests.iter_mut().skip(first).for_each(|sent| sent.is_control = true);
    outcome.map(drop)
}
