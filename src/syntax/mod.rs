//! Parsers that keep positions and report what lenient ones hide.

pub mod challenge;
pub mod json;
pub mod media;
pub mod pattern;
pub mod sse;
pub mod text;
