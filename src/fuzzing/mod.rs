//! What the targets under `fuzz/` call. Each takes any bytes, and panics if a promise is broken.

mod files;
mod grammars;
mod json;
mod relay;
mod streams;

pub use files::{capture, engine, import};
pub use grammars::grammars;
pub use json::json;
pub use relay::relay;
pub use streams::streams;
