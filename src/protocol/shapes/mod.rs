//! The shape of every message in every revision, and the walker that holds JSON against it.
//! `docs/shapes.md` lists where these tables differ from the official schemas.

mod asking;
mod common;
mod content;
mod fault;
mod features;
mod formats;
mod keys;
mod lifecycle;
mod messages;
mod table;
mod tasks;
mod walk;

pub use fault::{Confidence, Fault, Mistake, Mistakes};
#[cfg(fuzzing)]
pub use formats::Format;
pub use messages::{answer_to, delivered_by, error_with, params_of, result_of};
pub use table::Shape;
pub use walk::Walk;
