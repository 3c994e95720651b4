//! Formats durations for a finding's message.

use std::time::Duration;

/// Such as "120 ms", "3.3 s" or "30 s".
pub fn spoken(duration: Duration) -> String {
    match duration.as_millis() {
        0..1000 => format!("{} ms", duration.as_millis().max(1)),
        1000..9950 => format!("{:.1} s", duration.as_secs_f64()).replace(".0 ", " "),
        9950..600_000 => format!("{:.0} s", duration.as_secs_f64()),
        _ => format!("{} min", duration.as_secs() / 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longer_times_get_fewer_digits() {
        let words = [0, 120, 1000, 3260, 9990, 29_997, 3_600_000].map(|millis| spoken(Duration::from_millis(millis)));
        assert_eq!(words, ["1 ms", "120 ms", "1 s", "3.3 s", "10 s", "30 s", "60 min"]);
    }
}
