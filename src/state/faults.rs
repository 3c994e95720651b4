//! The rules that a message or an exchange has broken so far, so that later rules can build on them or keep quiet.
//!
//! A rule that reads them names the rules that it depends on under `after` on its page.

use std::cell::{OnceCell, RefCell};

use crate::protocol::Revisions;
use crate::rulebook::{RULES, Rule, RuleInfo};

#[derive(Debug, Default)]
pub struct Faults {
    broken: OnceCell<RefCell<Vec<usize>>>,
    /// The rules that were asked about. One that is found broken afterwards ran too late.
    #[cfg(test)]
    asked: RefCell<Vec<Rule>>,
}

impl Faults {
    pub fn add(&self, rule: &RuleInfo) {
        // A house rule never changes what the specification's rules say.
        if rule.is_house_rule() {
            return;
        }
        let mut broken = self.broken.get_or_init(RefCell::default).borrow_mut();
        if !broken.contains(&rule.index) {
            broken.push(rule.index);
            #[cfg(test)]
            assert!(
                self.asked.borrow().iter().all(|asked| *asked as usize != rule.index),
                "{} ran after a rule that depends on it",
                rule.name
            );
        }
    }

    #[inline]
    pub fn has(&self, rule: Rule) -> bool {
        self.has_any(&[rule])
    }

    #[inline]
    pub fn has_any(&self, rules: &[Rule]) -> bool {
        #[cfg(test)]
        self.asked.borrow_mut().extend(rules);
        self.has_any_so_far(rules)
    }

    /// [`Faults::has_any`] for a caller that asks again once the later rules have run.
    #[inline]
    pub fn has_any_so_far(&self, rules: &[Rule]) -> bool {
        #[cold]
        #[inline(never)]
        fn search(broken: &RefCell<Vec<usize>>, rules: &[Rule]) -> bool {
            rules.iter().any(|rule| broken.borrow().contains(&(*rule as usize)))
        }
        self.broken.get().is_some_and(|broken| search(broken, rules))
    }

    pub fn is_empty(&self) -> bool {
        self.broken.get().is_none()
    }

    /// Returns true if any of them is a MUST in `revisions`, so that a refusal may be deserved.
    pub fn has_must_violation(&self, revisions: Revisions) -> bool {
        self.first_must(revisions).is_some()
    }

    pub fn first_must(&self, revisions: Revisions) -> Option<&'static RuleInfo> {
        self.broken.get()?.borrow().iter().map(|index| &RULES[*index]).find(|rule| rule.must.overlaps(revisions))
    }

    /// Returns true if a rule found something that no report may show, even if that finding was excused.
    pub fn holds_secret(&self) -> bool {
        self.has_any(&[
            Rule::SecretInReply,
            Rule::LogHoldsSecret,
            Rule::LogHoldsPersonalData,
            Rule::ResourcePathTraversal,
            Rule::ResourceUriUnchecked,
        ])
    }
}
