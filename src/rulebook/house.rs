//! The user's own rules, which are numbered after the built-in ones.

use std::sync::OnceLock;

use super::{RULES, RuleInfo};

pub const AREA: &str = "house";

static ADOPTED: OnceLock<Vec<&'static RuleInfo>> = OnceLock::new();

/// Registers the user's rules, once for the process. Their indexes must go on from those of [`RULES`].
pub fn adopt(rules: Vec<&'static RuleInfo>) {
    ADOPTED.get_or_init(|| rules);
}

/// Every rule, by index.
pub fn all() -> impl Iterator<Item = &'static RuleInfo> + Clone {
    RULES.iter().chain(ADOPTED.get().into_iter().flatten().copied())
}
