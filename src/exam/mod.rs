//! Servers that put a client through scenarios. They only make traffic: the ordinary rules judge
//! its capture, in which the task and its goals are recorded as actions.

mod candidate;
mod http;
mod scenario;
mod scenarios;
mod server;
mod site;
mod sitting;
mod stage;

use self::http::{Reply, Request};
pub use candidate::Candidate;
pub use scenario::{Area, Paper};
use scenario::{BOTH, HANDSHAKE, STATELESS, Scenario};
pub use scenarios::papers;
use server::{Server, Tool};
pub use sitting::{Briefing, Sitting};
use stage::{Goal, Stage, Step};

use crate::sync::lock;

/// 32 hex digits that a client cannot guess.
fn random() -> String {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new()).map(|bytes| bytes.expose());
    format!("{:032x}", u128::from_be_bytes(bytes.unwrap_or_default()))
}
