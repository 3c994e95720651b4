//! Spaces requests out, across all connections of a run.

use std::num::NonZero;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

pub struct RateLimit {
    interval: Duration,
    state: Mutex<State>,
}

struct State {
    next: Instant,
    waited: Duration,
}

impl RateLimit {
    pub fn per_second(requests: NonZero<u32>) -> RateLimit {
        let state = Mutex::new(State { next: Instant::now(), waited: Duration::ZERO });
        RateLimit { interval: Duration::from_secs(1) / requests.get(), state }
    }

    /// Sleeps until the rate allows another request. Threads get their turns in the order in which they asked.
    pub fn wait(&self) {
        let (mut state, now) = (lock(&self.state), Instant::now());
        let delay = state.next.saturating_duration_since(now);
        state.next = now + delay + self.interval;
        // The rest of the delay is another thread's, and has been counted.
        state.waited += delay.min(self.interval);
        drop(state);
        std::thread::sleep(delay);
    }

    /// How much longer the run has taken because of the limit.
    pub fn waited(&self) -> Duration {
        lock(&self.state).waited
    }
}
