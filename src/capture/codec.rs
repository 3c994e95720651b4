//! Writes and reads the common records several times faster than `serde` does.
//!
//! The derives in [`super::record`] define the format. Only the one form that they give to an
//! common record is known here, and anything else is left to them.

mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::parse_fast;
pub use write::write;
