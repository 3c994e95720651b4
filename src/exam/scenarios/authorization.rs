//! Logging in.

use crate::exam::Scenario;

pub(super) const SCENARIOS: &[Scenario] = &[];
