//! The formats that a report, and the rule book, can be written in.

pub mod badge;
pub mod cases;
pub mod coverage;
pub mod escape;
pub mod exam;
pub mod excused;
pub mod explanation;
pub mod github;
#[cfg(feature = "cli")]
pub mod html;
pub mod json;
#[cfg(feature = "cli")]
pub mod junit;
pub mod markdown;
pub mod outcomes;
pub mod prose;
pub mod rules;
pub mod sarif;
pub mod score;
pub mod summary;
pub mod text;
pub mod threshold;
pub mod tool_calls;
pub mod words;

pub use threshold::Threshold;
