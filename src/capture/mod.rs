//! The capture: its records, and how they are redacted, written, read and imported.

pub mod ahead;
pub mod cue;
pub mod file;
pub mod folder;
pub mod follow;
mod import;
pub mod injection;
pub mod input;
mod lines;
pub mod outline;
pub mod process;
pub mod provocation;
pub mod reader;
pub mod record;
pub mod recorder;
pub mod redact;
pub mod retention;
pub mod scope;
pub mod spelling;
pub mod trim;
pub mod unrecorded;
