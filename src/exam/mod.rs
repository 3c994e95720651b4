//! Servers that put a client through scenarios. They only make traffic: the ordinary rules judge
//! its capture, in which the task and its goals are recorded as actions.

mod client_process;
mod fixture;
mod handler;
mod http;
mod scenario;
mod scenarios;
mod server;
mod session;

use self::http::Request;
pub use self::http::{Content, Reply, Stream, StreamItem};
pub use client_process::{ClientProcess, exit_words};
pub use fixture::fresh_value;
use fixture::{Fixture, Goal, Step};
pub use handler::ReplyBody;
use scenario::Scenario;
pub use scenario::{Area, BOTH, HANDSHAKE, STATELESS, ScenarioCase};
pub use scenarios::cases;
use server::{Server, Tool};
pub use session::{ClientSetup, ExamSession};

use crate::sync::lock;

/// 32 hex digits that a client cannot guess.
fn random() -> String {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new()).map(|bytes| bytes.expose());
    format!("{:032x}", u128::from_be_bytes(bytes.unwrap_or_default()))
}
