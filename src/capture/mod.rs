//! The capture: its records, and how they are redacted, written, read and imported.

mod import;
pub mod input;
mod lines;
pub mod reader;
pub mod record;
pub mod redact;
