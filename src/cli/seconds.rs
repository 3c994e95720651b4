//! The value of a flag that gives a time limit.

use std::time::Duration;

const LONGEST: f64 = 86_400.0;

pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= LONGEST);
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds above 0 and up to 86400, such as 10 or 0.5")
}
