//! The counter behind the rules about floods.

use std::time::Duration;

use super::WireLocation;

/// Counts messages in windows of a fixed length.
#[derive(Default)]
pub struct Burst {
    began: Duration,
    count: u32,
}

impl Burst {
    /// How many the current window holds, with this one.
    pub fn count(&mut self, location: &WireLocation, window: Duration) -> u32 {
        if self.count == 0 || location.approximate || location.at.saturating_sub(self.began) > window {
            *self = Burst { began: location.at, count: 0 };
        }
        self.count = self.count.saturating_add(1);
        self.count
    }
}
