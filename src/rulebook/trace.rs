//! Lets the page tests see what a report does not show. In any other build it does nothing.

use super::RuleInfo;

#[cfg(test)]
thread_local! {
    /// The names of the rules that gave a verdict or abstained.
    pub static REACHED: std::cell::RefCell<std::collections::BTreeSet<&'static str>> = Default::default();
}

#[inline(always)]
pub fn reached(_rule: &'static RuleInfo) {
    #[cfg(test)]
    REACHED.with_borrow_mut(|rules| rules.insert(_rule.name));
}
