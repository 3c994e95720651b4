//! A fault of the configuration, on its way into the capture.

use crate::capture::record::{Action, ActionKind};
use crate::protocol::doctor::DOUBTFUL;
use crate::rulebook::{Rule, RuleInfo};

#[derive(Clone)]
pub struct Fault {
    pub rule: &'static RuleInfo,
    /// It may be harmless, so it is only a warning.
    pub is_doubtful: bool,
    pub cause: String,
    /// If it is empty, the rule's page gives it.
    pub cure: String,
}

impl Fault {
    pub fn new(rule: Rule, cause: impl Into<String>, cure: impl Into<String>) -> Fault {
        Fault { rule: rule.into(), is_doubtful: false, cause: cause.into(), cure: cure.into() }
    }

    pub fn invalid(cause: impl Into<String>, cure: impl Into<String>) -> Fault {
        Fault::new(Rule::EntryInvalid, cause, cure)
    }

    pub fn doubtful_if(self, is_doubtful: bool) -> Fault {
        Fault { is_doubtful, ..self }
    }

    pub fn action(&self) -> Action {
        let subject = format!("{}{}", if self.is_doubtful { DOUBTFUL } else { "" }, self.rule.name);
        let action = Action::new(ActionKind::Provoke, &subject, Some(self.cause.clone()));
        Action { after: Some(self.cure.clone()).filter(|cure| !cure.is_empty()), ..action }
    }
}

/// The action that says that a kind of fault was looked for.
pub fn looked_for(subject: &str) -> Action {
    Action::new(ActionKind::Provoke, subject, None)
}
