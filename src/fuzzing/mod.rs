//! What the targets under `fuzz/` call. Each takes any bytes, and panics if a promise is broken.

#[cfg(feature = "cli")]
mod files;
#[cfg(feature = "cli")]
mod grammars;
mod json;
#[cfg(feature = "cli")]
mod relay;
mod streams;
mod text;

#[cfg(feature = "cli")]
pub use files::{capture, engine, import};
#[cfg(feature = "cli")]
pub use grammars::grammars;
pub use json::json;
#[cfg(feature = "cli")]
pub use relay::relay;
pub use streams::streams;
pub use text::text;
