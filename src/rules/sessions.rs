//! `Mcp-Session-Id`: how it is made, sent back and retired.

mod echo;
mod expiry;
mod issue;

use super::Registry;

pub fn register(checks: &mut Registry) {
    checks.per_run::<issue::Issue>();
    checks.per_run::<echo::Echo>();
    checks.per_run::<expiry::Expiry>();
}
