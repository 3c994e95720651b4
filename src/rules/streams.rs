//! Event streams: their framing, their ends, resumption, and what may travel on which.

mod closing;
mod framing;
mod placement;
mod resumption;

use super::Registry;

pub fn register(checks: &mut Registry) {
    checks.per_run::<framing::Framing>();
    checks.per_session::<placement::Placement>();
    checks.per_session::<resumption::Resumption>();
    checks.per_session::<closing::Closing>();
}
