//! The headers that repeat what a request's body, or its handshake, already says.

mod annotations;
mod mirrors;
mod validation;
mod version;

use super::Registry;

pub fn register(checks: &mut Registry) {
    checks.per_run::<version::VersionHeader>();
    checks.per_run::<annotations::Annotations>();
    checks.per_session::<validation::Validation>();
}
