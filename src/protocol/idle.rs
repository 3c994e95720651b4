//! The idle timeouts of common proxies, load balancers and gateways.

use std::time::Duration;

const COMMON_SECONDS: [f64; 12] = [29., 30., 55., 60., 90., 100., 120., 125., 230., 240., 300., 350.];

/// Returns true if a connection that ended after this much silence was most likely cut for being idle.
pub fn is_common_timeout(silence: Duration) -> bool {
    COMMON_SECONDS.iter().any(|limit| (limit - 0.3..limit + 1.0).contains(&silence.as_secs_f64()))
}
