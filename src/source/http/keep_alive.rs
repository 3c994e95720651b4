//! How long a connection to a server may be used again.
//!
//! A request that crosses the server's close of an idle connection is lost, and may not be sent twice.
//! So a connection is given up well before the server would close it.

use std::time::{Duration, Instant};

pub const HEADER: &str = "keep-alive";
/// For a server that names no timeout. Gunicorn's is two seconds, and one second is the least that most can be set to.
const DEFAULT_IDLE: Duration = Duration::from_millis(750);
/// A load balancer may pass on the server's timeout, and have a shorter one itself.
const MAX_IDLE: Duration = Duration::from_secs(4);
/// Covers the response's and the next request's time in transit.
const MARGIN: Duration = Duration::from_secs(1);

/// When to stop using a connection on which a response's head, with these `Keep-Alive` values, has just arrived.
///
/// It counts from the head, because the server may have finished the body long before a slow client has read it.
pub fn deadline<'a>(values: impl Iterator<Item = &'a str>) -> Instant {
    Instant::now() + idle_limit(values)
}

fn idle_limit<'a>(values: impl Iterator<Item = &'a str>) -> Duration {
    let parameters = values.flat_map(|list| list.split([',', ';'])).filter_map(|parameter| parameter.split_once('='));
    let limits = parameters.filter_map(|(name, value)| {
        let (name, number) = (name.trim(), value.trim().trim_matches('"').parse::<f64>().ok()?);
        if name.eq_ignore_ascii_case("timeout") {
            let timeout = Duration::try_from_secs_f64(number).ok()?;
            let short = if timeout < MARGIN { Duration::ZERO } else { DEFAULT_IDLE };
            Some(timeout.saturating_sub(MARGIN).clamp(short, MAX_IDLE))
        } else {
            (name.eq_ignore_ascii_case("max") && number == 0.0).then_some(Duration::ZERO)
        }
    });
    limits.min().unwrap_or(DEFAULT_IDLE)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_connection_is_given_up_before_the_server_would() {
        for (value, milliseconds) in [
            ("", 750),
            ("timeout=soon", 750),
            ("max=5", 750),
            ("timeout=0", 0),
            ("timeout=1", 750),
            ("timeout=2", 1000),
            ("max=100 , Timeout = \"3\"", 2000),
            ("timeout=2.5;max=9", 1500),
            ("timeout=72", 4000),
            ("timeout=72, timeout=2", 1000),
            ("timeout=5, max=0", 0),
        ] {
            assert_eq!(idle_limit([value].into_iter()).as_millis(), milliseconds, "{value}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_value_gives_a_bounded_limit(value in "((timeout|max|)=?(-|\"|inf|NaN|1e999|[0-9.]{0,25}){0,2}[,; ]?){0,3}") {
            prop_assert!(idle_limit([value.as_str()].into_iter()) <= MAX_IDLE);
        }
    }
}
