//! Parsers that keep positions and report what lenient ones hide.

pub mod challenge;
pub mod chunked;
pub mod csp;
pub mod duration;
pub mod equal;
mod fingerprint;
pub mod html;
pub mod json;
pub mod media;
pub mod pattern;
pub mod pseudonym;
pub mod sse;
pub mod text;
pub mod token;

pub use fingerprint::fingerprint;
