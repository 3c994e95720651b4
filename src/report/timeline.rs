//! A bounded sample of the traffic itself, for reports that show it.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::state::WireLocation;

/// These limits apply separately to the steps that findings cite, and to the others. Later steps are left out, and
/// later texts too.
const MAX_STEPS: usize = 2000;
const MAX_TEXT_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    Request,
    /// With the sequence number of the request that it answers.
    Response {
        request: Option<u64>,
    },
    Notification,
    /// A batch, or what stands where a message belongs but is none.
    Other,
    /// A request line or a status line, and the headers.
    Head,
    /// A line of stderr, or the body of an exchange that is not MCP.
    Text,
}

/// One thing that crossed the wire.
#[derive(Clone, Debug)]
pub struct Step {
    pub location: WireLocation,
    pub kind: StepKind,
    pub label: String,
    /// How it tells of a failure, such as "error -32602" or "HTTP 500".
    pub failure: Option<String>,
    /// When its request was sent, and when it arrived; the same time if it answers none. `None` without a clock.
    pub span: Option<(Duration, Duration)>,
    /// `None` if there was no room for it.
    pub text: Option<String>,
    pub is_cited: bool,
}

/// It has room for `SCALE` times what one report shows.
#[derive(Clone, Debug, Default)]
pub struct Timeline<const SCALE: usize = 1> {
    /// By the index of their source, and their sequence in it.
    pub steps: BTreeMap<(usize, u64), Step>,
    /// How many there were, kept or not.
    pub seen: u64,
    /// The number of steps and of bytes kept: first of the uncited steps, then of the cited.
    used: [(usize, usize); 2],
}

impl<const SCALE: usize> Timeline<SCALE> {
    /// Adds the step if there is room, and gives it back if not.
    pub fn add(&mut self, source: usize, mut step: Step) -> Option<Step> {
        let (steps, bytes) = &mut self.used[usize::from(step.is_cited)];
        if *steps >= SCALE * MAX_STEPS {
            return Some(step);
        }
        step.text = step.text.filter(|text| *bytes + text.len() <= SCALE * MAX_TEXT_BYTES);
        *steps += 1;
        *bytes += step.text.as_ref().map_or(0, String::len);
        self.steps.insert((source, step.location.sequence), step);
        None
    }

    pub fn is_whole(&self) -> bool {
        self.steps.len() as u64 == self.seen
    }

    pub(super) fn merge(&mut self, other: Timeline, first_source: usize) {
        self.seen += other.seen;
        for ((source, _), step) in other.steps {
            self.add(first_source + source, step);
        }
    }
}
