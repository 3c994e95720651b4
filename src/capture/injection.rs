//! The subjects of `inject` actions. The detail of each is the `--inject` value that asked for it.

/// Recorded once at the start, so that a fault that never fires can be told.
pub const PLAN: &str = "plan";
pub const DROP: &str = "drop";
pub const DELAY: &str = "delay";
pub const EXPIRE: &str = "expire";
pub const UNAUTHORIZED: &str = "401";
pub const UNAVAILABLE: &str = "503";
