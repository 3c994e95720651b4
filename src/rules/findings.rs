//! The one interface through which rules give their verdicts.

use std::collections::{BTreeMap, BTreeSet};

use crate::capture::record::Action;
use crate::protocol::{Revision, Revisions, Side};
use crate::rulebook::hosts::Harm;
use crate::rulebook::{Level, RULES, Rule, RuleInfo, trace};
use crate::state::{Evidence, Injected, Locate, WireLocation};

/// Per rule and hook call. Further ones are counted but not described.
const DESCRIBED_AT_ONCE: usize = 20;
/// The same, for [`Findings::is_thorough`].
const THOROUGHLY_DESCRIBED: usize = 1000;

/// One violation of a rule.
#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: &'static RuleInfo,
    pub level: Level,
    pub side: Side,
    /// The newest that the traffic may be in; the rule holds in the others too.
    pub revision: Revision,
    /// Violations of one rule fold into one finding per topic.
    pub topic: String,
    /// See [`Draft::cause`].
    pub cause: Option<String>,
    pub message: String,
    /// Replaces the fix on the rule's page.
    pub help: Option<String>,
    /// The ids that were given to [`Draft::clause`].
    pub clauses: Vec<&'static str>,
    pub evidence: Evidence,
    pub related: Vec<(Evidence, String)>,
    /// The hosts whose limit it is, by name.
    pub hosts: Vec<&'static str>,
    /// What it costs in a host that the user has asked for, or that is the client.
    pub harm: Option<Harm>,
    /// It concerns only other hosts than those.
    pub is_for_other_hosts: bool,
    /// The traffic leaves it in doubt, so it is a warning at most.
    pub is_doubtful: bool,
    /// It harms no correct client. The engine's policy decides this, and never a rule.
    pub is_pedantic: bool,
    /// Above 1 when it also stands for violations that were not described.
    pub count: u64,
}

impl Violation {
    /// Adds the other reading, for a server that has not shown its era and would be right under 2025-03-26.
    pub fn name_both_eras(&mut self) {
        let is_new_duty = self.revision.is_stateless() && self.rule.level(Revision::V2025_03_26.into()).is_none();
        if self.side == Side::Server && is_new_duty {
            self.message += ": either the server speaks 2026-07-28 and has this wrong, or it speaks only 2025-03-26, \
                             which ignores the version header";
        }
    }

    pub fn is_injected(&self, injected: &Injected) -> bool {
        let mut places = self.related.iter().map(|(place, _)| place).chain([&self.evidence]);
        places.any(|place| injected.explains(self.rule, self.side, place.location.exchange))
    }
}

/// A verdict that waits until it is known which revisions to give it under.
pub struct Deferred {
    pub rule: &'static RuleInfo,
    pub location: WireLocation,
    /// See [`Draft::only_in`].
    pub only_in: Revisions,
    /// `None` if the rule held.
    pub violation: Option<Box<Violation>>,
}

/// One verdict of a watched rule, for a view that tells whether a fault is gone.
#[derive(Clone, Copy, Debug)]
pub struct Judgement {
    pub rule: usize,
    /// The side, the record and its revisions. `None` if the rule could not decide.
    pub subject: Option<(Side, u64, Revisions)>,
    pub has_held: bool,
}

/// Where checks put their verdicts.
///
/// A verdict is dropped unless its rule applies in every revision that its place may be in, so a
/// check need not ask. It counts against the rule's side or, for a rule of several, the place's.
#[derive(Default)]
pub struct Findings {
    pub violations: Vec<Violation>,
    /// By rule and side, the strongest level at which the rule had something to judge.
    pub coverage: Vec<[Option<(&'static RuleInfo, Level)>; 3]>,
    /// The rules that met a case which they could not decide. They do not count as passed.
    pub undecided: BTreeSet<usize>,
    /// Whether any rule was exercised since this was last cleared.
    pub any_exercised: bool,
    /// Describe far more violations than a report lists, since each may be excused on its own.
    pub is_thorough: bool,
    /// Values that were to be held against a JSON Schema, and could not be.
    pub unvalidated: u64,
    /// If this is `Some`, verdicts are only collected here, and count once [`Findings::release`] is given them.
    pub deferred: Option<Vec<Deferred>>,
    /// A verdict that one of these injections explains counts for nothing.
    injected: Injected,
    noted: Noted,
    /// The rules whose every verdict goes to `judgements`. They are never in `noted`, so the others cost no more.
    watched: BTreeSet<usize>,
    pub judgements: Vec<Judgement>,
    /// By rule, how many of `violations` are its own, and where the last of them is.
    described: BTreeMap<usize, (usize, usize)>,
}

/// By built-in rule and accused side, the revisions in which it is known to be in `coverage` already.
struct Noted([[Option<Revisions>; 3]; RULES.len()]);

impl Default for Noted {
    fn default() -> Noted {
        Noted([[None; 3]; RULES.len()])
    }
}

impl Findings {
    /// Notes that the rule had all it needed to judge `place`.
    #[inline]
    pub fn exercised(&mut self, rule: impl Into<&'static RuleInfo>, place: impl Locate) {
        let (rule, WireLocation { revisions, accused, .. }) = (rule.into(), place.location());
        if self.noted.0.get(rule.index).is_some_and(|noted| noted[accused as usize] == Some(revisions)) {
            self.any_exercised = true;
        } else {
            self.note_held(rule, place);
        }
    }

    /// Every rule has a copy of what `exercised` does itself, so the rest is here.
    #[cold]
    #[inline(never)]
    fn note_held(&mut self, rule: &'static RuleInfo, place: impl Locate) {
        if self.deferred.is_some() {
            self.defer(rule, place.location(), None);
        } else {
            self.note_exercised(rule, place.location(), true);
        }
    }

    /// `rules` holds indices, and only ever grows.
    pub fn watch(&mut self, rules: &[usize]) {
        if rules.len() > self.watched.len() {
            self.watched.extend(rules);
            self.noted = Noted::default();
        }
    }

    pub fn injected(&self) -> &Injected {
        &self.injected
    }

    pub fn note_injection(&mut self, action: &Action, exchange: Option<u64>) {
        self.injected.note(action, exchange);
        self.noted = Noted::default();
    }

    /// Reports a violation at `place`. Wire text in `message` goes through [`crate::syntax::text::quote`].
    #[cold]
    pub fn report(
        &mut self,
        rule: impl Into<&'static RuleInfo>,
        place: impl Locate,
        message: impl Into<String>,
    ) -> Draft<'_> {
        self.describe(rule.into(), &place, message.into())
    }

    /// [`Findings::report`] if `broken`, and otherwise [`Findings::exercised`].
    #[inline]
    pub fn report_if<M: Into<String>>(
        &mut self,
        broken: bool,
        rule: impl Into<&'static RuleInfo>,
        place: impl Locate,
        message: impl FnOnce() -> M,
    ) -> Draft<'_> {
        if broken {
            return self.report(rule, place, message());
        }
        self.exercised(rule, place);
        Draft(None, self.deferred.as_mut().and_then(|all| all.last_mut()).map(|last| &mut last.only_in))
    }

    /// [`Findings::report_if`] for a rule that is broken if there is a `problem`, which is then the message.
    #[inline]
    pub fn report_some(&mut self, problem: Option<impl Into<String>>, rule: Rule, place: impl Locate) -> Draft<'_> {
        self.report_if(problem.is_some(), rule, place, || problem.map(Into::into).unwrap_or_default())
    }

    /// [`Findings::report_if`] for a verdict that rests on an error's words, of which `None` means that they do not tell.
    pub fn report_if_likely<M: Into<String>>(
        &mut self,
        broken: Option<bool>,
        rule: Rule,
        place: impl Locate,
        message: impl FnOnce() -> M,
    ) -> Draft<'_> {
        let Some(broken) = broken else {
            self.undecided(rule);
            return Draft(None, None);
        };
        self.report_if(broken, rule, place, message).doubtful_if(true)
    }

    /// Notes that the rule may have been broken, but the traffic does not tell.
    pub fn undecided(&mut self, rule: Rule) {
        self.abstained(rule);
        self.undecided.insert(rule as usize);
        if self.watched.contains(&(rule as usize)) {
            self.judgements.push(Judgement { rule: rule as usize, subject: None, has_held: false });
        }
    }

    /// Notes that the rule looked at a case and declined to judge it, which shows that a `near-miss` example reached it.
    #[inline]
    pub fn abstained(&mut self, rule: Rule) {
        trace::reached(rule.into());
    }

    /// Gives a verdict that another `Findings` deferred, as if its place were in `revisions`.
    pub fn release(&mut self, verdict: &Deferred, revisions: Revisions) {
        match &verdict.violation {
            _ if !revisions.within(verdict.only_in) => {}
            None => self.exercised(verdict.rule, verdict.location.under(revisions)),
            Some(kept) => {
                self.report(verdict.rule, (&kept.evidence).under(revisions), "").at_most(kept.level).edit(|new| {
                    let Violation { level, side, revision, .. } = *new;
                    *new = Violation { level, side, revision, evidence: new.evidence.clone(), ..(**kept).clone() };
                });
            }
        }
    }

    #[inline(never)]
    fn defer(&mut self, rule: &'static RuleInfo, location: WireLocation, found: Option<Box<Violation>>) -> Draft<'_> {
        trace::reached(rule);
        let all = self.deferred.get_or_insert_default();
        all.push(Deferred { rule, location, only_in: Revisions::ALL, violation: found });
        all.last_mut().map_or(Draft(None, None), |last| Draft(last.violation.as_deref_mut(), Some(&mut last.only_in)))
    }

    #[cold]
    #[inline(never)]
    fn note_exercised(
        &mut self,
        rule: &'static RuleInfo,
        place: WireLocation,
        has_held: bool,
    ) -> Option<(Level, Side)> {
        let WireLocation { revisions, accused, exchange, sequence, .. } = place;
        trace::reached(rule);
        let level = rule.level(revisions)?;
        let side = match rule.sides {
            [only] => *only,
            _ => accused,
        };
        if self.injected.explains(rule, side, exchange) {
            return Some((level, side));
        }
        if self.coverage.len() <= rule.index {
            self.coverage.resize(rule.index + 1, [None; 3]);
        }
        let (_, strongest) = self.coverage[rule.index][side as usize].get_or_insert((rule, level));
        *strongest = level.max(*strongest);
        if self.watched.contains(&rule.index) {
            self.judgements.push(Judgement { rule: rule.index, subject: Some((side, sequence, revisions)), has_held });
        } else if let Some(noted) = self.noted.0.get_mut(rule.index).filter(|_| self.injected.is_empty()) {
            noted[accused as usize] = Some(revisions);
        }
        self.any_exercised = true;
        Some((level, side))
    }

    #[cold]
    fn describe(&mut self, rule: &'static RuleInfo, place: &dyn Locate, message: String) -> Draft<'_> {
        let location @ WireLocation { revisions, accused, .. } = place.location();
        let violation = |level, side, revision| Violation {
            rule,
            level,
            side,
            revision,
            topic: String::new(),
            cause: None,
            message,
            help: None,
            clauses: Vec::new(),
            evidence: place.evidence(),
            related: Vec::new(),
            hosts: Vec::new(),
            harm: None,
            is_for_other_hosts: false,
            is_doubtful: false,
            is_pedantic: false,
            count: 1,
        };
        if self.deferred.is_some() {
            // The release decides these three.
            let found = violation(Level::Must, accused, Revision::ALL[0]);
            return self.defer(rule, location, Some(Box::new(found)));
        }
        let Some(((level, side), revision)) = self.note_exercised(rule, location, false).zip(revisions.newest()) else {
            return Draft(None, None);
        };
        if self.violations.is_empty() {
            self.described.clear();
        }
        let most = if self.is_thorough { THOROUGHLY_DESCRIBED } else { DESCRIBED_AT_ONCE };
        let (described, last) = self.described.entry(rule.index).or_default();
        if let Some(last_described) = self.violations.get_mut(*last).filter(|_| *described == most) {
            last_described.count += 1;
            return Draft(None, None);
        }
        (*described, *last) = (*described + 1, self.violations.len());
        self.violations.push(violation(level, side, revision));
        Draft(self.violations.last_mut(), None)
    }
}

/// Adds to a violation that was just reported.
pub struct Draft<'a>(Option<&'a mut Violation>, Option<&'a mut Revisions>);

impl Draft<'_> {
    /// Cites the earlier message or header that it conflicts with.
    pub fn related(self, place: impl Locate, label: &str) -> Self {
        self.edit(|violation| violation.related.push((place.evidence(), label.to_owned())))
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        self.edit(|violation| violation.help = Some(help.into()))
    }

    /// Names the broken clause, which gives the finding's link. Call it once for each id that the clause has: the
    /// first that is in the finding's revision counts, and with none the page's first clause does.
    pub fn clause(self, id: &'static str) -> Self {
        self.edit(|violation| {
            let rule = violation.rule;
            debug_assert!(rule.clauses.iter().any(|claimed| claimed.id == id), "{} does not claim {id}", rule.name);
            violation.clauses.push(id);
        })
    }

    /// [`Draft::clause`], if `is_broken`.
    pub fn clause_if(self, is_broken: bool, id: &'static str) -> Self {
        if is_broken { self.clause(id) } else { self }
    }

    /// Keeps it apart from violations of the rule that have another cause. A topic is the same in
    /// every run: a member or method name, never an id.
    pub fn topic(self, topic: impl Into<String>) -> Self {
        self.edit(|violation| violation.topic = topic.into())
    }

    /// Folds it with the rule's other violations of this cause, whatever their topics. Baselines still go by the topic.
    pub fn cause(self, cause: impl Into<String>) -> Self {
        self.edit(|violation| violation.cause = Some(cause.into()))
    }

    /// Replaces the message, if there are `words`. They are made only for a violation that is described.
    pub fn reworded(self, words: impl FnOnce(&Evidence) -> Option<String>) -> Self {
        self.edit(|violation| {
            if let Some(words) = words(&violation.evidence) {
                violation.message = words;
            }
        })
    }

    pub fn hosts(self, names: Vec<&'static str>) -> Self {
        self.edit(|violation| violation.hosts = names)
    }

    pub fn harm(self, harm: Harm) -> Self {
        self.edit(|violation| violation.harm = Some(harm))
    }

    pub fn for_other_hosts_if(self, is_for_other_hosts: bool) -> Self {
        self.edit(|violation| violation.is_for_other_hosts = is_for_other_hosts)
    }

    pub fn doubtful_if(self, is_doubtful: bool) -> Self {
        self.edit(|violation| violation.is_doubtful = is_doubtful)
    }

    /// Lowers the level, for a case that the specification leaves in doubt.
    pub fn at_most(self, level: Level) -> Self {
        self.edit(|violation| violation.level = violation.level.min(level))
    }

    /// Lowers the level to a SHOULD, unless the case is certain.
    pub fn should_unless(self, is_certain: bool) -> Self {
        self.at_most(if is_certain { Level::Must } else { Level::Should })
    }

    /// Limits a deferred verdict, passed or failed, to fewer revisions than its rule has. Any other rule can read
    /// the revisions from its place.
    pub fn only_in(mut self, revisions: Revisions) -> Self {
        self.1.iter_mut().for_each(|only_in| **only_in = revisions);
        self
    }

    fn edit(mut self, change: impl FnOnce(&mut Violation)) -> Self {
        #[cold]
        #[inline(never)]
        fn apply(violation: &mut Violation, change: impl FnOnce(&mut Violation)) {
            change(violation);
        }
        if let Some(violation) = self.0.as_deref_mut() {
            apply(violation, change);
        }
        self
    }
}
