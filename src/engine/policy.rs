//! How much each breach matters to this user. Its level is the specification's, and never changes.

use super::report::Severity;
use crate::rules::Breach;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The hosts that the server has to work in, by name. Their limits are errors.
    pub hosts: Vec<String>,
}

impl Policy {
    pub fn severity(&self, breach: &Breach) -> Severity {
        let breaks_a_host =
            self.hosts.iter().any(|name| breach.hosts.iter().any(|host| host.eq_ignore_ascii_case(name)));
        if breaks_a_host { Severity::Error } else { breach.level.into() }
    }
}
