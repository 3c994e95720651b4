//! The capture: its records, and how they are redacted, written, read and imported.

pub mod codec;
pub mod correlation;
pub mod file;
pub mod folder;
pub mod follow;
mod format;
pub mod har_extension;
pub(crate) mod import;
pub mod injection;
pub mod input;
pub mod latest;
pub mod lines;
pub mod lock;
pub mod origin;
pub mod prescan;
pub mod process;
pub mod provocation;
pub mod read_ahead;
pub mod reader;
pub mod record;
pub mod recorder;
pub mod redact;
pub mod retention;
pub mod scope;
pub mod trim;
pub mod unrecorded;
