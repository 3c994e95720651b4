mod declared;
mod methods;

use super::Registry;

pub fn register(checks: &mut Registry) {
    checks.per_session::<methods::Methods>();
    checks.per_session::<declared::Declared>();
}
