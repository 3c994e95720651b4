//! The capture: its records, and how they are redacted, written, read and imported.

pub mod input;
pub mod record;
pub mod redact;
