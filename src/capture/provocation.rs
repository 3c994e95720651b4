//! The subjects of the actions that `probe` records in every suite.

/// A case begins; the detail is its name.
pub const CASE: &str = "case";
/// The next request only asks whether the server is alive.
pub const CHECKING: &str = "checking";
/// That request got no answer in twice the timeout.
pub const STALLED: &str = "stalled";
/// The process has exited unasked, or nothing listens at the URL any more.
pub const GONE: &str = "gone";
/// The request whose id is the detail got no answer in time, though the server is alive.
pub const TIMED_OUT: &str = "timed-out";
/// The request whose id is the detail is cheap, and was left behind by two later round trips.
pub const OVERTAKEN: &str = "overtaken";
/// The tool that is the detail has a view for a client that declares MCP Apps.
pub const HAS_VIEW: &str = "has-view";
/// A server with views broke for a client without MCP Apps, in another capture. The detail says how.
pub const NO_FALLBACK: &str = "no-fallback";
/// The user stopped the client while it was waiting for an answer.
pub const INTERRUPTED: &str = "interrupted";
