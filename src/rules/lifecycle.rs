mod eras;
mod handshake;
mod ping;
mod stateless;
mod versions;

use super::Registry;

pub fn register(checks: &mut Registry) {
    checks.per_run::<stateless::SelfDescription>();
    checks.per_session::<handshake::Order>();
    checks.per_run::<versions::Negotiation>();
    checks.per_session::<eras::Eras>();
    checks.per_session::<ping::Pings>();
}
