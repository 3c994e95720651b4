//! The subjects of the actions in which an exam's capture states its task.

/// The detail is `SCENARIO@REVISION`.
pub const TASK: &str = "exam-task";
/// The detail is what the client has to do, worded to follow "the client did not".
pub const GOAL: &str = "exam-goal";
/// The detail repeats that of a [`GOAL`].
pub const GOAL_REACHED: &str = "exam-goal-reached";
/// The detail is a value that the client has to send, a space, and how it gets that value.
pub const CODE: &str = "exam-code";
/// The detail is a value that the client has to discard, a space, and where that value stands.
pub const DECOY: &str = "exam-decoy";
/// The detail is a tool that never answers, and on which the client is told to give up.
pub const TIMEOUT: &str = "exam-timeout";
/// The detail says why the client's time is over.
pub const END: &str = "exam-end";
